//! COPY to and from the client.
//!
//! ```text
//! statement, options   what the client asked for
//! receive              cuts the input into pieces of whole rows (cut), and hands them to the database's threads,
//!                      which find the fields (delimited, tuples) and convert each column (columns)
//! send                 writes a query's rows
//! ```
//!
//! Invariant: data travels only over the connection. No statement names a file or a program of the server's.

mod columns;
mod cut;
mod delimited;
mod encoding;
mod options;
mod receive;
mod send;
mod statement;
mod tuples;

use pgwire::messages::data::{DataRow, FieldDescription};
use rowhash_core::{Code, Error, Result};
use rowhash_engine::{Reply, Session};
use rowhash_expr::input::ANY_TEXT;

use self::columns::Fields;
use self::options::{Format, Options};
use crate::sqlstate::placed_after;
use crate::wire::Wire;

pub struct Copy {
    action: Action,
    options: Options,
}

enum Action {
    Load(Table),
    /// A query, and the text before it if the client wrote it.
    Send(String, Option<String>),
}

struct Table {
    database: Option<String>,
    name: String,
    /// Empty for all of them.
    columns: Vec<String>,
}

impl Copy {
    /// `statement` starts with the word COPY.
    pub fn parse(statement: &str) -> Result<Self> {
        statement::parse(statement)
    }

    /// As part of the open request, from CopyInResponse or CopyOutResponse to CopyDone. Gives the count for the
    /// command tag. After an error the caller drops the client's remaining COPY messages. If it `is_last` in its
    /// request, a slow reader holds no lock.
    pub fn run(&self, wire: &mut Wire, session: &mut Session, is_last: bool) -> Result<u64> {
        let (query, prefix) = match &self.action {
            Action::Load(table) => return receive::rows(table, &self.options, wire, session),
            Action::Send(query, prefix) => (query, prefix),
        };
        let replies = session.start_text(query).map_err(|mut error| match prefix {
            Some(prefix) => placed_after(prefix, error),
            None => {
                error.take_position();
                error
            }
        })?;
        let Ok([Reply::Rows(mut cursor)]) = <[Reply; 1]>::try_from(replies) else {
            return Err(Error::new(Code::Syntax, "COPY takes a query that gives rows"));
        };
        if is_last {
            session.release();
        }
        // A cursor whose rows are all computed does not look for a cancel.
        let columns = cursor.columns.clone();
        send::rows(&columns, &self.options, wire, || {
            session.interrupt().check().and_then(|()| session.fetch(&mut cursor))
        })
    }

    /// The query of a COPY TO, and the format code of its values.
    pub fn query(&self) -> Option<(&str, i16)> {
        let Action::Send(query, _) = &self.action else { return None };
        Some((query, (self.options.format == Format::Binary).into()))
    }

    /// As [`Self::run`], when `pg_catalog` has answered [`Self::query`].
    pub fn send_listed(&self, fields: &[FieldDescription], rows: &[DataRow], wire: &mut Wire) -> Result<u64> {
        let mut values = Vec::from_iter(fields.iter().map(|_| Fields::default()));
        for row in rows {
            let mut rest = &row.data[..];
            for column in &mut values {
                column.push(tuples::field(&mut rest).expect("the row is whole"));
            }
        }
        // The values are in their form already, and text is written as it is.
        let columns = Vec::from_iter(fields.iter().map(|field| (field.name.clone(), ANY_TEXT)));
        let mut chunk = Some(values.into_iter().map(Fields::into_vector).collect());
        send::rows(&columns, &self.options, wire, || Ok(chunk.take()))
    }
}

fn bad_input(message: impl Into<String>) -> Error {
    Error::new(Code::BadInput, message)
}

/// An error in the data, with its place in a piece.
struct Fault {
    error: Error,
    /// Of a byte in the line; for binary data, the count of rows before.
    offset: usize,
    /// Among the columns that the data has.
    column: Option<usize>,
}

impl Fault {
    /// The offset of an error that is no one row's, such as a full disk.
    const NOWHERE: usize = usize::MAX;
}
