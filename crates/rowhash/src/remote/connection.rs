//! Many rows to and from a server. A result comes in pages, and a load goes as one COPY.
//!
//! A load's rows travel as text, which unlike PostgreSQL's binary forms keeps a time's zone.

use std::io::Write;
use std::sync::Mutex;

use rowhash_core::{Code, DataType, Error, Result, TableDef, Values, Vector};
use rowhash_engine::{Loaded, Outcome};
use rowhash_server::native;

use super::Remote;
use crate::connection::{Append, Connection, Piece, Target, sql_name};
use crate::text::plain;

impl Connection for Remote {
    fn execute(&mut self, request: &str) -> Result<Vec<Outcome>> {
        self.execute(request)
    }

    fn stream(&mut self, request: &str, take: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
        let mut answer = self.request(&format!("{}{request}", native::PAGED))?;
        loop {
            answer.pieces.into_iter().try_for_each(&mut *take)?;
            if !answer.has_more {
                return Ok(());
            }
            answer = self.request(native::MORE)?;
        }
    }

    fn is_closed(&self) -> bool {
        self.is_closed()
    }

    fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    fn target(&mut self, table: &str) -> Result<Option<Target>> {
        match self.request(&format!("{}{table}", native::TARGET)) {
            Err(error) if error.code() == Code::NoSuchObject => Ok(None),
            answer => Ok(answer?.target),
        }
    }

    /// It works on the threads of rayon's current pool.
    fn fill(&mut self, table: &TableDef, work: &(dyn Fn(&Append) -> Result<()> + Sync)) -> Result<Loaded> {
        let take_notice = || std::mem::take(&mut *self.notice.lock().expect("nothing panics with it"));
        take_notice();
        let statement = format!("COPY {} FROM STDIN", sql_name(table));
        let writer = Mutex::new(self.client.copy_in(&statement).map_err(super::error)?);
        work(&|columns| {
            let lines = lines(table, &columns);
            write(&mut *writer.lock().expect("writing does not panic"), &lines)
        })?;
        let finished = writer.into_inner().expect("writing does not panic").finish();
        let rows = finished.map_err(|cause| unplaced(table, super::error(cause)))?;
        let notice = take_notice();
        let duplicates =
            notice.split_once("left out ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        Ok(Loaded { rows, duplicates: duplicates.unwrap_or(0) })
    }
}

/// Takes out the line that an error of COPY starts with, which is no line of the user's file.
fn unplaced(table: &TableDef, error: Error) -> Error {
    let (headline, detail, hint) = error.parts();
    let unplaced = || {
        let rest = headline.split_once("] COPY ")?.1.strip_prefix(&table.name)?.strip_prefix(", line ")?;
        Some(super::annotated(Error::new(error.code(), rest.split_once(": ")?.1), detail, hint))
    };
    unplaced().unwrap_or_else(|| error.clone())
}

/// Rows in COPY's text format.
fn lines(table: &TableDef, columns: &[Vector]) -> Vec<u8> {
    let mut lines = Vec::new();
    for row in 0..columns[0].len() {
        for (vector, column) in columns.iter().zip(&table.columns) {
            field(&mut lines, vector, row, column.data_type);
            lines.push(b'\t');
        }
        *lines.last_mut().expect("a table has a column") = b'\n';
    }
    lines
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
        .map_err(|cause| cause.downcast().map_or_else(|cause| super::lost(&cause), super::error))
}
