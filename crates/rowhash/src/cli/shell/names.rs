//! The names that completion offers, read from the dictionary when they are first wanted.
//!
//! Invariant: nothing is asked of a session that is in a transaction, which a failure would roll back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rowhash::{Activity, Outcome};
use rowhash_core::object::{DBC, name_key};

use super::Requests;

/// Other sessions make tables too.
const FRESH: Duration = Duration::from_secs(30);
/// The dictionary does not list its own views. These are the ones most asked for.
const DBC_VIEWS: &str = "AllRightsV AllSpaceV ColumnsV DatabasesV DiskSpaceV IndicesV NodesV QryLogV SessionInfoV \
    TableSizeV TablesV UserRightsV UsersV";

#[derive(Default)]
pub struct Names {
    pub databases: Vec<String>,
    default_database: String,
    /// By the keys of the database and the name. A volatile table is in no database.
    objects: BTreeMap<[Vec<u8>; 2], Object>,
    read_at: Option<Instant>,
}

pub struct Object {
    pub name: String,
    /// TableKind.
    pub kind: char,
    /// Its full name, in quotes.
    quoted: String,
    columns: Vec<String>,
}

impl Names {
    /// Must be given the outcomes of each statement, or none if it failed.
    pub fn follow(&mut self, outcomes: &[Outcome]) {
        use Activity::{Begun, Committed, Deleted, Inserted, Merged, Updated};
        let changes_no_name = |outcome: &Outcome| {
            matches!(
                outcome,
                Outcome::Rows(_)
                    | Outcome::Done(
                        Begun | Committed | Deleted(_) | Inserted(_) | Merged { .. } | Updated(_)
                    )
            )
        };
        if !outcomes.iter().all(changes_no_name) {
            self.read_at = None;
        }
    }

    pub fn refresh(&mut self, session: &mut dyn Requests) {
        if session.in_transaction() || self.read_at.is_some_and(|at| at.elapsed() < FRESH) {
            return;
        }
        *self = Self { read_at: Some(Instant::now()), ..Self::default() };
        self.databases = ask(session, "SELECT DatabaseName FROM DBC.DatabasesV").concat();
        self.default_database = ask(session, "SELECT DATABASE").concat().concat();
        DBC_VIEWS.split(' ').for_each(|view| self.add(DBC, view, 'V'));
        ask(session, "HELP VOLATILE TABLE").iter().for_each(|row| self.add("", &row[0], 'T'));
        for row in ask(session, "SELECT DatabaseName, TableName, TableKind FROM DBC.TablesV") {
            self.add(&row[0], &row[1], row[2].chars().next().unwrap_or('T'));
        }
        for mut row in ask(session, "SELECT DatabaseName, TableName, ColumnName FROM DBC.ColumnsV") {
            if let Some(object) = self.objects.get_mut(&[name_key(&row[0]), name_key(&row[1])]) {
                object.columns.extend(row.pop());
            }
        }
    }

    fn add(&mut self, database: &str, name: &str, kind: char) {
        let parts = [database, name].into_iter().filter(|part| !part.is_empty());
        let quoted = Vec::from_iter(parts.map(quote)).join(".");
        let object = Object { name: name.into(), kind, quoted, columns: Vec::new() };
        self.objects.insert([database, name].map(name_key), object);
    }

    /// The keys of the databases in which a name is sought, in turn.
    fn places(&self, database: Option<&str>) -> Vec<Vec<u8>> {
        database
            .map_or_else(|| vec![name_key(""), name_key(&self.default_database)], |name| vec![name_key(name)])
    }

    /// With no database, those whose names need none.
    pub fn objects(&self, database: Option<&str>) -> impl Iterator<Item = &Object> {
        let places = self.places(database);
        self.objects.iter().filter(move |([place, _], _)| places.contains(place)).map(|(_, object)| object)
    }

    pub fn columns(&mut self, database: Option<&str>, name: &str, session: &mut dyn Requests) -> &[String] {
        let mut keys = self.places(database).into_iter().map(|place| [place, name_key(name)]);
        let key = keys.find(|key| self.objects.contains_key(key));
        let Some(object) = key.and_then(|key| self.objects.get_mut(&key)) else { return &[] };
        // Volatile tables and the dictionary's own views are not in DBC.ColumnsV.
        if object.columns.is_empty() && !session.in_transaction() {
            let rows = ask(session, &format!("HELP TABLE {}", object.quoted));
            object.columns = rows.into_iter().map(|mut row| row.swap_remove(0)).collect();
        }
        &object.columns
    }
}

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A request that fails gives no rows. Completion is no place to report that.
fn ask(session: &mut dyn Requests, request: &str) -> Vec<Vec<String>> {
    let Some(Outcome::Rows(result)) = session.execute(request).ok().and_then(|mut outcomes| outcomes.pop())
    else {
        return Vec::new();
    };
    let texts = |row: Vec<rowhash::Value>| {
        row.iter().zip(&*result.columns).map(|(value, (_, of))| value.display(*of).to_string()).collect()
    };
    result.rows().map(texts).collect()
}
