//! SET, RESET and SHOW of PostgreSQL's settings.
//!
//! Invariant: SHOW and ParameterStatus give what is true. A setting is undone if its transaction is, and a local
//! one ends with it. `search_path` is the engine's default database, and is kept nowhere else.

mod table;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::{BufMut, BytesMut};
use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::data::{DataRow, FieldDescription};
use pgwire::messages::startup::ParameterStatus;
use rowhash_core::{Code, Error, Result};

use self::table::{SETTINGS, Setting};
pub use self::table::{is_known, is_utc};
use super::Conversation;
use super::answer::Rows;
use crate::sqlstate::unplaced;

const VALUE_BYTES_MAX: usize = 4096;
const VALUES_MAX: usize = 256;
const TEXT_OID: u32 = 25;
/// Schemas that drivers put in a search path, and that are not databases here.
const STAND_IN_SCHEMAS: [&str; 5] = ["", "$user", "public", "pg_catalog", "pg_temp"];

/// Those that have been set, by their names in lower case.
type Values = BTreeMap<String, String>;

#[derive(Default)]
pub struct Settings {
    /// What RESET goes back to.
    initial: Values,
    initial_database: String,
    /// The user's own default database.
    home_database: String,
    session: Values,
    /// Once the transaction has set anything.
    undo: Option<Undo>,
    /// The default database to go back to, as soon as the engine can be asked.
    owed_database: Option<String>,
    reported: BTreeMap<&'static str, String>,
    is_reported: bool,
    /// `statement_timeout`, which each statement needs.
    timeout: Option<Duration>,
}

#[derive(Default)]
struct Undo {
    session: Values,
    local: Values,
    database_on_rollback: Option<String>,
    database_on_commit: Option<String>,
    changes: u64,
}

impl Settings {
    pub fn new(database: &str) -> Self {
        Self { initial_database: database.into(), home_database: database.into(), ..Self::default() }
    }

    pub fn make_initial(&mut self, database: &str) {
        (self.initial, self.initial_database) = (self.session.clone(), database.into());
    }

    fn get(&self, name: &str) -> Option<&str> {
        let local = self.undo.as_ref().and_then(|undo| undo.local.get(name));
        local.or(self.session.get(name)).map(String::as_str)
    }

    /// The default is taken when a transaction starts.
    pub fn is_read_only(&self) -> bool {
        let at_start = self.undo.as_ref().map_or(&self.session, |undo| &undo.session);
        let default = at_start.get("default_transaction_read_only").map(String::as_str);
        self.get("transaction_read_only").or(default) == Some("on")
    }

    pub fn wants_notice(&self, is_warning: bool) -> bool {
        match self.get("client_min_messages") {
            Some("error") => false,
            Some("warning") => is_warning,
            _ => true,
        }
    }

    /// How many times the transaction has set something.
    pub fn changes(&self) -> u64 {
        self.undo.as_ref().map_or(0, |undo| undo.changes)
    }

    /// Must be called before each change.
    fn change(&mut self) -> &mut Undo {
        let undo = self.undo.get_or_insert_with(|| Undo { session: self.session.clone(), ..Undo::default() });
        undo.changes += 1;
        undo
    }

    fn put(&mut self, name: &str, value: Option<String>, is_local: bool) -> Result<()> {
        let undo = self.change();
        undo.local.remove(name);
        let values = if is_local { &mut undo.local } else { &mut self.session };
        if values.len() == VALUES_MAX && !values.contains_key(name) {
            return Err(Error::new(Code::Limit, format!("a session has at most {VALUES_MAX} settings")));
        }
        match value {
            Some(value) => values.insert(name.into(), value),
            None => values.remove(name),
        };
        Ok(())
    }
}

impl Conversation<'_> {
    /// With no `values`, to what it was at startup.
    pub(super) fn set(&mut self, name: &str, values: &[String], is_local: bool) -> Result<()> {
        let value = values.join(", ");
        if value.len() + name.len() > VALUE_BYTES_MAX {
            return Err(Error::new(Code::Limit, format!("a setting has at most {VALUE_BYTES_MAX} bytes")));
        }
        let setting = Setting::find(name)?;
        if name == "search_path" {
            return self.set_search_path(values, is_local);
        }
        let is_local = is_local || name == "transaction_read_only";
        let value = match self.settings.initial.get(name) {
            _ if !values.is_empty() => Some(setting.accept(&value)?),
            None if is_local => Some(setting.default.into()),
            initial => initial.cloned(),
        };
        self.settings.put(name, value, is_local)?;
        self.follow_settings();
        Ok(())
    }

    pub(super) fn set_read_only(&mut self, is_read_only: Option<bool>, is_for_session: bool) -> Result<()> {
        let name = if is_for_session { "default_transaction_read_only" } else { "transaction_read_only" };
        is_read_only.map_or(Ok(()), |is_read_only| self.set(name, &[is_read_only.to_string()], false))
    }

    pub(super) fn reset_settings(&mut self) -> Result<()> {
        self.settings.change().local.retain(|name, _| name == "transaction_read_only");
        self.settings.session = self.settings.initial.clone();
        self.follow_settings();
        self.set_search_path(&[], false)
    }

    fn set_search_path(&mut self, values: &[String], is_local: bool) -> Result<()> {
        // A startup message has the whole list in one value.
        let listed = |value: &'_ String| {
            value.split(',').map(|name| name.trim().trim_matches('"').to_owned()).collect()
        };
        let names: Vec<String> = if let [only] = values { listed(only) } else { values.into() };
        let mut names =
            names.into_iter().filter(|name| !STAND_IN_SCHEMAS.contains(&name.to_lowercase().as_str()));
        let database = match names.next() {
            Some(name) => name,
            None if values.is_empty() => self.settings.initial_database.clone(),
            None => self.settings.home_database.clone(),
        };
        if names.next().is_some() {
            self.notify(
                true,
                &format!("only \"{database}\" is searched: a session has one default database"),
            )?;
        }
        let before = self.session.state().database.clone();
        if before != database {
            self.use_database(&database)?;
        }
        let undo = self.settings.change();
        undo.database_on_rollback.get_or_insert_with(|| before.clone());
        undo.database_on_commit = is_local.then(|| undo.database_on_commit.take().unwrap_or(before));
        Ok(())
    }

    pub(super) fn use_database(&mut self, name: &str) -> Result<()> {
        self.session.start_text(&database_statement(name)).map(drop).map_err(unplaced)
    }

    pub(super) fn end_settings(&mut self, has_committed: bool) {
        let Some(undo) = self.settings.undo.take() else { return };
        self.settings.owed_database = undo.database_on_commit;
        if !has_committed {
            (self.settings.session, self.settings.owed_database) = (undo.session, undo.database_on_rollback);
        }
        self.follow_settings();
    }

    /// Between two transactions. The first may have committed, so a failure here must not be reported as its own.
    pub(super) fn restore_database(&mut self) -> Result<()> {
        let owed = self.settings.owed_database.take();
        let Some(name) = owed.filter(|name| *name != self.session.state().database) else { return Ok(()) };
        self.session.interrupt().clear();
        match self.session.execute(&database_statement(&name)) {
            Ok(_) => Ok(()),
            Err(error) => {
                self.notify(true, &format!("the default database cannot go back to \"{name}\": {error}"))
            }
        }
    }

    fn follow_settings(&mut self) {
        self.settings.is_reported = false;
        self.settings.timeout = self.settings.get("statement_timeout").and_then(table::duration);
        self.settings.timeout.take_if(|timeout| timeout.is_zero());
        self.session.set_read_only(self.settings.is_read_only());
    }

    /// Does `work` within `statement_timeout`.
    pub(super) fn timed(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let Some(timeout) = self.settings.timeout else { return work(self) };
        let deadline = Instant::now() + timeout;
        self.wire.set_deadline(Some(deadline));
        let outcome = rowhash_engine::catch_panic(|| work(self));
        self.wire.set_deadline(None);
        if Instant::now() < deadline {
            return outcome;
        }
        self.session.interrupt().clear();
        outcome.map_err(|error| match error.code() {
            Code::Cancelled => Error::new(Code::Cancelled, "the request was cancelled by statement timeout"),
            _ => error,
        })
    }

    fn value_of(&self, name: &str, setting: &Setting) -> String {
        let state = self.session.state();
        let switch = |is_on| if is_on { "on" } else { "off" };
        match name {
            "search_path" => &state.database,
            "session_authorization" => &state.user,
            "is_superuser" => switch(state.user.eq_ignore_ascii_case("dbc")),
            "transaction_read_only" => switch(self.settings.is_read_only()),
            _ => self.settings.get(name).unwrap_or(setting.default),
        }
        .into()
    }

    pub(super) fn all_settings(&self) -> Vec<(String, String)> {
        let ours = SETTINGS.iter().map(|it| (it.name.into(), self.value_of(&it.name.to_lowercase(), it)));
        let mut all: BTreeMap<String, String> = ours.collect();
        let set = self.settings.session.iter().chain(self.settings.undo.iter().flat_map(|undo| &undo.local));
        all.extend(
            set.filter(|(name, _)| name.contains('.')).map(|(name, value)| (name.clone(), value.clone())),
        );
        all.into_iter().collect()
    }

    pub(super) fn show(&self, name: Option<&str>) -> Result<Rows> {
        let Some(name) = name else {
            let rows = self.all_settings().into_iter().map(|(name, value)| text_row(&[&name, &value, ""]));
            return Ok(Rows::listed(
                ["name", "setting", "description"].map(text_field).into(),
                rows.collect(),
                "SHOW",
            ));
        };
        let setting = Setting::find(name)?;
        if name.contains('.') && self.settings.get(name).is_none() {
            return Err(table::unknown(name));
        }
        let title = if name.contains('.') { name } else { setting.name };
        Ok(Rows::listed(vec![text_field(title)], vec![text_row(&[&self.value_of(name, setting)])], "SHOW"))
    }

    /// Sends ParameterStatus for those that have changed.
    pub(super) fn report_settings(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.settings.is_reported, true) {
            return Ok(());
        }
        for setting in SETTINGS.iter().filter(|setting| setting.is_reported) {
            let value = self.value_of(&setting.name.to_lowercase(), setting);
            if self.settings.reported.insert(setting.name, value.clone()).as_ref() != Some(&value) {
                self.wire.send(Backend::ParameterStatus(ParameterStatus::new(setting.name.into(), value)))?;
            }
        }
        Ok(())
    }
}

fn database_statement(name: &str) -> String {
    format!("DATABASE \"{}\"", name.replace('"', "\"\""))
}

fn text_field(name: &str) -> FieldDescription {
    FieldDescription::new(name.into(), 0, 0, TEXT_OID, -1, -1, 0)
}

fn text_row(values: &[&str]) -> DataRow {
    let mut data = BytesMut::new();
    for value in values {
        data.put_u32(value.len() as u32);
        data.put_slice(value.as_bytes());
    }
    DataRow::new(data, values.len() as i16)
}
