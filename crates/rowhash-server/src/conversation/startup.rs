//! Takes the settings of the startup message, and tells the client that it is ready.

use std::collections::BTreeMap;

use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::startup::BackendKeyData;
use rowhash_core::{Code, Error, Result};

use super::Conversation;
use super::settings::is_utc;

/// What drivers ask for when their user has named no database, beside the user's own name.
const STAND_IN_DATABASES: [&str; 2] = ["postgres", "rowhash"];

impl Conversation<'_> {
    pub(super) fn start(&mut self, startup: &BTreeMap<String, String>, key: BackendKeyData) -> Result<()> {
        self.choose_database()?;
        let options = options(startup.get("options").map_or("", String::as_str))?;
        let named = startup.iter().filter(|(name, _)| {
            !["user", "database", "options", "replication"].contains(&name.as_str())
                && !name.starts_with("_pq_.")
        });
        for (name, value) in
            options.into_iter().chain(named.map(|(name, value)| (name.clone(), value.clone())))
        {
            let name = name.to_lowercase();
            // pgjdbc always sends its own zone. ParameterStatus tells it the true one.
            if name != "timezone" || is_utc(&value) {
                self.set(&name, &[value], false)?;
            }
        }
        self.finish()?;
        self.settings.make_initial(&self.session.state().database);
        self.report_settings()?;
        self.wire.send(Backend::BackendKeyData(key))?;
        self.ready()
    }

    fn choose_database(&mut self) -> Result<()> {
        let name = self.database;
        if name.eq_ignore_ascii_case(&self.session.state().user) {
            return Ok(());
        }
        match self.use_database(name) {
            Err(error) if error.code() == Code::NoSuchDatabase && STAND_IN_DATABASES.contains(&name) => {
                Ok(())
            }
            outcome => outcome.and_then(|()| self.finish()),
        }
    }
}

/// The settings in `-c name=value` and `--name=value` switches, in which a backslash escapes the next character.
fn options(text: &str) -> Result<Vec<(String, String)>> {
    let (mut words, mut characters) = (vec![String::new()], text.chars());
    while let Some(character) = characters.next() {
        let word = words.last_mut().expect("there is always one");
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(String::new()),
            _ => word.push(character),
        }
    }
    let mut words = words.iter().filter(|word| !word.is_empty());
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let setting = match word.as_str() {
            "-c" => words.next().map(String::as_str),
            _ => word.strip_prefix("-c").or(word.strip_prefix("--")),
        };
        let Some((name, value)) = setting.and_then(|setting| setting.split_once('=')) else {
            let message = format!("the startup option \"{word:.128}\" is not a setting");
            return Err(Error::new(Code::Syntax, message).hint("Write it as -c name=value."));
        };
        settings.push((name.replace('-', "_"), value.into()));
    }
    Ok(settings)
}
