//! Loads files into a server's table. They are read and converted here, and go as one COPY.
//!
//! The rows travel as text, which unlike PostgreSQL's binary forms keeps a time's zone.
//!
//! Invariant: the table is created and filled in one transaction, and an error names the file's own line.

use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use rowhash_core::object::{DBC, same};
use rowhash_core::{Code, DataType, Error, Result, TableDef, TableKind, Value, Values, Vector};
use rowhash_engine::Loaded;

use super::infer::{self, identifier};
use super::{Input, LoadOptions, LoadReport, Sink, fill, notes, open_all};
use crate::remote::{self, Remote};
use crate::text::plain;

impl Remote {
    /// As [`super::load_files`], outside any transaction. It works on the threads of rayon's current pool.
    pub fn load_files(
        &mut self,
        table: &str,
        files: &[impl AsRef<Path>],
        options: &LoadOptions,
    ) -> Result<LoadReport> {
        if self.in_transaction() {
            return Err(Error::new(Code::Unsupported, "files cannot be loaded inside a transaction"));
        }
        let target = self.target(table)?;
        let existing = target.as_ref().map(|it| TableDef {
            database: it.database.clone(),
            ..TableDef::new(&it.name, TableKind::Multiset, it.columns.clone())
        });
        let inputs = open_all(files, existing.as_ref(), options)?;
        let (table, name, created) = match existing {
            Some(table) => {
                let name = format!("{}.{}", identifier(&table.database), identifier(&table.name));
                (table, name, None)
            }
            None => {
                let (database, name) =
                    table.split_once('.').map_or((None, table), |(first, rest)| (Some(first), rest));
                let table = infer::table(name, &inputs)?;
                // Without a database's name the table goes to the session's default.
                let name = database.into_iter().chain([name]).map(identifier).collect::<Vec<_>>().join(".");
                let shown = database.filter(|name| !same(name, DBC)).unwrap_or(DBC).into();
                let created = infer::create_statement(&TableDef { database: shown, ..table.clone() });
                (table, name, Some(created))
            }
        };
        let defaults = target.as_ref().map_or(&[][..], |target| &target.defaults);
        let job =
            Job { statement: format!("COPY {name} FROM STDIN"), table: &table, defaults, inputs: &inputs };

        self.execute("BT")?;
        let create =
            created.iter().try_for_each(|_| self.execute(&infer::create_named(&table, &name)).map(drop));
        let loaded = create.map_err(without_position).and_then(|()| job.copy(self));
        let loaded = loaded.and_then(|loaded| self.execute("ET").map(|_| loaded)).map_err(|error| {
            let is_back = self.execute("ROLLBACK").is_ok();
            let may_differ =
                is_back && error.row().is_some() && target.as_ref().is_some_and(|it| it.has_rules);
            may_differ.then(|| job.first_fault(self)).flatten().unwrap_or(error)
        })?;
        Ok(LoadReport { loaded, created, notes: notes(&inputs) })
    }
}

struct Job<'a> {
    statement: String,
    table: &'a TableDef,
    defaults: &'a [Value],
    inputs: &'a [Input<'a>],
}

impl Job<'_> {
    fn copy(&self, remote: &mut Remote) -> Result<Loaded> {
        let copied = remote.copy_in(&self.statement, |writer| {
            let writer = Mutex::new(writer);
            self.read(&|rows| write(&mut **writer.lock().expect("writing does not panic"), rows))
        });
        let (rows, notice) = copied.map_err(|error| self.unplaced(error))?;
        let duplicates =
            notice.split_once("left out ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        Ok(Loaded { rows, duplicates: duplicates.unwrap_or(0) })
    }

    /// The server refuses a row long after it was read, and pieces reach it in any order. So to find the first
    /// fault and its line, each piece is tried alone and rolled back.
    fn first_fault(&self, remote: &mut Remote) -> Option<Error> {
        let remote = Mutex::new(remote);
        let try_piece = |rows: &[u8]| {
            let mut remote = remote.lock().expect("a request does not panic");
            remote.execute("BT")?;
            let copied = remote.copy_in(&self.statement, |writer| write(writer, rows));
            remote.execute("ROLLBACK")?;
            copied.err().map(|error| self.unplaced(error)).filter(|it| it.row().is_some()).map_or(Ok(()), Err)
        };
        self.read(&try_piece).err()
    }

    fn read(&self, send: &(dyn Fn(&[u8]) -> Result<()> + Sync)) -> Result<()> {
        fill(self.inputs, &Lines { job: self, send })
    }

    /// Turns the line that an error of COPY starts with into its row.
    fn unplaced(&self, error: Error) -> Error {
        let (headline, detail, hint) = error.parts();
        let unplaced = || {
            let rest =
                headline.split_once("] COPY ")?.1.strip_prefix(&self.table.name)?.strip_prefix(", line ")?;
            let (line, message) = rest.split_once(": ")?;
            let row = line.split(',').next()?.parse::<usize>().ok()?.checked_sub(1)?;
            Some(remote::annotated(Error::new(error.code(), message).at_row(row), detail, hint))
        };
        unplaced().unwrap_or_else(|| error.clone())
    }
}

/// Writes rows in COPY's text format.
struct Lines<'a> {
    job: &'a Job<'a>,
    send: &'a (dyn Fn(&[u8]) -> Result<()> + Sync),
}

impl Sink for Lines<'_> {
    fn table(&self) -> &TableDef {
        self.job.table
    }

    fn default(&self, position: usize) -> Result<Value> {
        Ok(self.job.defaults.get(position).cloned().unwrap_or(Value::Null))
    }

    fn append(&self, columns: Vec<Vector>) -> Result<()> {
        let mut lines = Vec::new();
        for row in 0..columns[0].len() {
            for (vector, column) in columns.iter().zip(&self.job.table.columns) {
                field(&mut lines, vector, row, column.data_type);
                lines.push(b'\t');
            }
            *lines.last_mut().expect("a table has a column") = b'\n';
        }
        (self.send)(&lines)
    }
}

fn field(line: &mut Vec<u8>, vector: &Vector, row: usize, data_type: DataType) {
    match &vector.values {
        _ if vector.is_null(row) => line.extend_from_slice(br"\N"),
        Values::Text(texts) if data_type.is_text() => {
            let mut rest = texts.get(row);
            while let Some(at) = rest.iter().position(|&byte| byte == b'\\' || byte < b' ') {
                line.extend_from_slice(&rest[..at]);
                write!(line, "\\{:03o}", rest[at]).expect("a Vec takes any bytes");
                rest = &rest[at + 1..];
            }
            line.extend_from_slice(rest);
        }
        _ => {
            if data_type.is_bytes() {
                line.extend_from_slice(br"\\x");
            }
            plain(line, vector, row, data_type);
        }
    }
}

fn write(writer: &mut impl Write, rows: &[u8]) -> Result<()> {
    /// Each write is one message, which must be within the server's limit.
    const MESSAGE_BYTES: usize = 256 << 10;
    rows.chunks(MESSAGE_BYTES)
        .try_for_each(|piece| writer.write_all(piece))
        .map_err(|cause| cause.downcast().map_or_else(|cause| remote::lost(&cause), remote::error))
}

/// The user has not seen the statement that the position is in.
fn without_position(mut error: Error) -> Error {
    error.take_position();
    error
}
