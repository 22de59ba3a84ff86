//! The error table: a row for each record that a load could not store.
//!
//! A session runs one load at a time, so the rows wait in a temporary file until the main one has ended.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::sync::Mutex;

use rowhash_core::vector::Pool;
use rowhash_core::{Code, ColumnDef, DataType, Error, Result, TableDef, Values, Vector};
use rowhash_expr::input::ANY_TEXT;

use super::{bad_input, design, lock, run};
use crate::connection::Connection;

const COLUMNS: [(&str, DataType); 6] = [
    ("FileName", DataType::var_char(4096)),
    ("LineNumber", DataType::BigInt),
    ("ColumnName", DataType::var_char(128)),
    ("ErrorCode", DataType::Integer),
    ("ErrorText", DataType::var_char(1024)),
    ("RecordText", ANY_TEXT),
];

pub struct Reject {
    pub file: String,
    /// What `line` counts, such as "line" or "row".
    pub unit: &'static str,
    pub line: u64,
    pub column: Option<String>,
    /// It does not name the place.
    pub error: Error,
    pub record: Vec<u8>,
}

impl Reject {
    pub fn located(&self) -> Error {
        let Self { file, unit, line, column, error, .. } = self;
        let column = column.as_ref().map_or(String::new(), |name| format!(", column \"{name}\""));
        error.clone().within(format!("{file}, {unit} {line}{column}"))
    }
}

#[derive(Clone, Debug)]
pub struct Rejected {
    pub rows: u64,
    /// The fault of the first of them.
    pub first: Error,
}

pub struct Rejects {
    table: TableDef,
    exists: bool,
    waiting: Mutex<Option<Waiting>>,
}

struct Waiting {
    /// Batches of the table's rows, each after its length.
    file: File,
    batches: usize,
    first: (String, u64, Error),
}

impl Rejects {
    pub fn new(connection: &mut dyn Connection, name: &str) -> Result<Self> {
        let existing = connection.target(name)?.map(|target| *target.table);
        let mut new = design::named(name)?;
        new.columns = COLUMNS.map(|(name, data_type)| ColumnDef::new(name, data_type)).into();
        new.primary_index.columns = vec![0, 1];
        let is_fit = |table: &TableDef| table.columns.iter().map(|it| (&*it.name, it.data_type)).eq(COLUMNS);
        if !existing.iter().all(is_fit) {
            return Err(bad_input(format!("table \"{name}\" exists, and is not an error table"))
                .hint("Name a table that does not exist, or one that an earlier load made."));
        }
        Ok(Self { exists: existing.is_some(), table: existing.unwrap_or(new), waiting: Mutex::default() })
    }

    /// There is at least one, and they are in the order of their lines.
    pub fn add(&self, rejects: &[Reject]) -> Result<()> {
        let texts = |position: usize, text: fn(&Reject) -> String| {
            let DataType::VarChar { length, .. } = COLUMNS[position].1 else { unreachable!("it is text") };
            let cut = |reject| String::from_iter(text(reject).chars().take(length as usize));
            Vector::from(Values::Text(Pool::from_iter(rejects.iter().map(cut)).into()))
        };
        let columns = [
            texts(0, |it| it.file.clone()),
            Vector::ints(rejects.iter().map(|it| it.line as i64).collect()),
            texts(2, |it| it.column.clone().unwrap_or_default())
                .with_nulls(Some(rejects.iter().map(|it| it.column.is_none()).collect())),
            Vector::ints(rejects.iter().map(|it| it.error.number().into()).collect()),
            texts(4, |it| it.error.parts().0.split_once("] ").unwrap_or_default().1.into()),
            texts(5, |it| escaped(&it.record)),
        ];
        let mut bytes = Vec::new();
        columns.iter().for_each(|column| column.encode(&mut bytes));

        let (mut waiting, earliest) = (lock(&self.waiting), &rejects[0]);
        let first = (earliest.file.clone(), earliest.line, earliest.located());
        let waiting = match &mut *waiting {
            Some(waiting) => waiting,
            None => waiting.insert(Waiting {
                file: tempfile::tempfile().map_err(failed)?,
                batches: 0,
                first: first.clone(),
            }),
        };
        // The files are read in turn, and the pieces of one in any order.
        if first.0 == waiting.first.0 && first.1 < waiting.first.1 {
            waiting.first = first;
        }
        waiting.batches += 1;
        waiting.file.write_all(&[&bytes.len().to_le_bytes()[..], &bytes].concat()).map_err(failed)
    }

    pub fn clear(&self) {
        *lock(&self.waiting) = None;
    }

    /// Moves the rows to the table, which is created if need be. Without any it does nothing.
    pub fn store(&self, connection: &mut dyn Connection) -> Result<Option<Rejected>> {
        let Some(Waiting { file, batches, first }) = lock(&self.waiting).take() else { return Ok(None) };
        if !self.exists {
            run(connection, &design::create_statement(&self.table))?;
        }
        let loaded = connection.fill(&self.table, &|append| {
            let mut reader = BufReader::new(&file);
            reader.rewind().map_err(failed)?;
            (0..batches).try_for_each(|_| {
                let mut length = [0; size_of::<usize>()];
                reader.read_exact(&mut length).map_err(failed)?;
                let mut bytes = vec![0; usize::from_le_bytes(length)];
                reader.read_exact(&mut bytes).map_err(failed)?;
                let mut rest = &bytes[..];
                append(COLUMNS.iter().map(|_| Vector::decode(&mut rest)).collect::<Result<_>>()?)
            })
        })?;
        Ok(Some(Rejected { rows: loaded.rows, first: first.2 }))
    }
}

/// Text in which each byte that is not UTF-8 reads as `\xE9` does.
fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for stretch in bytes.utf8_chunks() {
        text.push_str(stretch.valid());
        stretch.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02X}"));
    }
    text
}

fn failed(cause: io::Error) -> Error {
    Error::new(Code::Io, format!("cannot keep the bad rows in a temporary file: {cause}"))
        .hint("Set TMPDIR to a directory that has room.")
}
