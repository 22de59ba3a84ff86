//! The statements that a design is to serve, and how often each runs.
//!
//! Invariant: statements that differ only in their literals are kept as a few of them, which share all the runs.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use foldhash::HashMap;
use rowhash_core::{Code, Error, Result};
use rowhash_engine::Session;
use rowhash_sql::ast::{Setting, Statement};
use rowhash_sql::{Lexer, TokenKind};
use serde::{Deserialize, Serialize};

use super::{OWN_MARK, select};

/// A literal can be rare or common, so one statement does not speak for all of its form.
const VARIANTS_MAX: usize = 4;
/// All of them are bound and kept in memory.
const ENTRIES_MAX: usize = 20_000;
/// In a database's directory.
const KEPT_FILE: &str = "query-log.json";
const KEPT_BYTES_MAX: usize = 8 << 20;
/// The log keeps 10,000 bytes of a request, less any part of a character.
const CUT_BYTES: usize = 10_000 - 3;

#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub(super) entries: Vec<Entry>,
    /// Nobody chose its statements, so those that neither read nor change rows need no mention.
    pub(super) is_logged: bool,
    /// By default database and text without literals: its entries, and how many others have been added to them.
    forms: HashMap<(Option<String>, String), (Vec<usize>, usize)>,
    added: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Where it first came, from 1.
    #[serde(skip)]
    pub number: usize,
    /// `None` for the session's own default.
    pub database: Option<String>,
    pub text: String,
    pub runs: u64,
    /// The log has only the start of it.
    pub is_cut: bool,
}

impl Workload {
    /// From a script, in which a DATABASE statement sets the default database of those after it.
    pub fn parse(script: &str) -> Self {
        let (mut workload, mut database) = (Self::default(), None);
        for statement in rowhash_sql::split(script).statements {
            database = new_default(statement.text).or(database);
            workload.add(database.clone(), statement.text, 1, false);
        }
        workload
    }

    /// The requests that succeeded, of those that the query log shows to the session's user.
    pub fn logged(session: &mut Session) -> Result<Self> {
        let request =
            "SELECT DefaultDatabase, QueryText FROM DBC.QryLogV WHERE ErrorCode = 0 ORDER BY QueryID";
        let mut workload = Self { is_logged: true, ..Self::default() };
        for row in select(session, request)?.iter() {
            let (database, text): (String, String) = (row.get(0)?, row.get(1)?);
            if text.starts_with(OWN_MARK) {
                continue;
            }
            let statements = rowhash_sql::split(&text).statements;
            for (statement, place) in statements.iter().zip(1..) {
                let is_cut = place == statements.len() && text.len() >= CUT_BYTES;
                workload.add(Some(database.clone()), statement.text, 1, is_cut);
            }
        }
        Ok(workload)
    }

    /// What [`Self::keep`] has left in a database's directory, if anything.
    pub fn kept(directory: &Path) -> Result<Self> {
        let (path, mut workload) = (directory.join(KEPT_FILE), Self { is_logged: true, ..Self::default() });
        let file = match File::open(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(workload),
            file => file.map_err(|cause| Error::io("open", &path, &cause))?,
        };
        let entries =
            serde_json::from_reader(BufReader::new(file.take(KEPT_BYTES_MAX as u64))).map_err(|cause| {
                Error::new(Code::Damaged, format!("{} is not a query log: {cause}", path.display()))
                    .hint("Delete it. Only advice rests on it.")
            })?;
        workload.add_all(entries);
        Ok(workload)
    }

    /// Adds it to what a database's directory has, since the query log ends with its process. The oldest make way.
    pub fn keep(mut self, directory: &Path) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.entries.sort_by_key(|entry| Reverse(entry.runs));
        let mut all = Self::default();
        all.add_all(self.entries);
        // One that cannot be read is replaced.
        all.add_all(Self::kept(directory).unwrap_or_default().entries);
        let mut bytes = "[\n]\n".len();
        let lines = all.entries.iter().map(|entry| serde_json::to_string(entry).expect("it is plain data"));
        let lines = Vec::from_iter(lines.take(ENTRIES_MAX).take_while(|line| {
            bytes += line.len() + ",\n".len();
            bytes <= KEPT_BYTES_MAX
        }));
        let (path, new) = (directory.join(KEPT_FILE), directory.join(format!("{KEPT_FILE}.new")));
        let write = || {
            // What a crash left could have another mode. Literals are for the owner alone, as the rows are.
            let _ = fs::remove_file(&new);
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&new)?;
            file.write_all(format!("[\n{}\n]\n", lines.join(",\n")).as_bytes())?;
            file.sync_all()?;
            fs::rename(&new, &path)
        };
        write().map_err(|cause| Error::io("write", &path, &cause))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// As many as can be weighed, in the order in which they came.
    pub(super) fn most_run(&self) -> Vec<&Entry> {
        let mut entries = Vec::from_iter(&self.entries);
        entries.sort_by_key(|entry| Reverse(entry.runs));
        entries.truncate(ENTRIES_MAX);
        entries.sort_by_key(|entry| entry.number);
        entries
    }

    pub(super) fn is_partial(&self) -> bool {
        self.entries.len() > ENTRIES_MAX
    }

    fn add_all(&mut self, entries: Vec<Entry>) {
        entries.into_iter().for_each(|it| self.add(it.database, &it.text, it.runs, it.is_cut));
    }

    fn add(&mut self, database: Option<String>, text: &str, runs: u64, is_cut: bool) {
        self.added += 1;
        let (variants, others) = self.forms.entry((database.clone(), form(text))).or_default();
        let same = variants.iter().copied().find(|&at| self.entries[at].text == text);
        let at = same.unwrap_or_else(|| {
            if variants.len() == VARIANTS_MAX {
                *others += 1;
                return variants[*others % VARIANTS_MAX];
            }
            variants.push(self.entries.len());
            self.entries.push(Entry { number: self.added, database, text: text.into(), runs: 0, is_cut });
            self.entries.len() - 1
        });
        self.entries[at].runs = self.entries[at].runs.saturating_add(runs);
    }
}

fn form(text: &str) -> String {
    let mut form = String::with_capacity(text.len());
    for token in Lexer::new(text) {
        form.push_str(if matches!(token.kind, TokenKind::Number | TokenKind::Text) {
            "?"
        } else {
            token.text
        });
        form.push(' ');
    }
    form.make_ascii_uppercase();
    form
}

fn new_default(text: &str) -> Option<String> {
    // Anything longer is something else, and may be too deep to parse on this stack.
    let is_short = Lexer::new(text).nth(4).is_none();
    match is_short.then(|| rowhash_sql::parse(text))?.ok()?.pop()? {
        Statement::Set(Setting::Database(name)) => Some(name.text),
        _ => None,
    }
}
