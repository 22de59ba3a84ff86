//! COPY FROM STDIN. The connection's thread reads and cuts, and the database's threads convert.
//!
//! Invariant: all of the rows are stored or none, and the error is that of the first piece to have one. No
//! thread of the database waits for the client, and only a few pieces are in memory at once.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver};

use pgwire::messages::copy::CopyInResponse;
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use rowhash_core::object::same;
use rowhash_core::{Code, ColumnDef, Error, Interrupt, Result, Value, Vector};
use rowhash_engine::{Load, Session};
use rowhash_expr::input::{line_breaks, quoted};

use super::cut::{Cutter, Piece};
use super::delimited::{Nulls, Splitter};
use super::options::{Format, Header, Options};
use super::tuples::Tuples;
use super::{Fault, Table, bad_input, columns};
use crate::sqlstate::{left_out, notice};
use crate::wire::{Waiting, Wire};

/// Of the pieces that wait for a thread or have one.
const PIECES_MAX: usize = 32;
/// Of the values that are converted at once. The columns that the data lacks count too.
const BATCH_VALUES: usize = 1 << 19;

pub fn rows(table: &Table, options: &Options, wire: &mut Wire, session: &mut Session) -> Result<u64> {
    let (database, interrupt) = (session.database().clone(), session.interrupt().clone());
    let load = start_load(table, session)?;
    let reader = Reader::new(&load, &table.columns, options, &interrupt)?;
    let (format, count) = (options.format == Format::Binary, reader.columns.len());
    wire.send(Backend::CopyInResponse(CopyInResponse::new(
        format.into(),
        count as i16,
        vec![format.into(); count],
    )))?;

    let pieces_max = (database.threads() + 1).min(PIECES_MAX);
    database.scope(|scope| {
        let (reader, mut started) = (&reader, VecDeque::<Receiver<Result<()>>>::new());
        // A sender is lost only to a panic, which the scope passes on.
        let wait = |piece: Receiver<Result<()>>| {
            piece.recv().unwrap_or_else(|_| Err(Error::new(Code::Internal, "a thread failed")))
        };
        let mut failure = None;
        let received = reader.receive(wire, |piece| {
            if started.len() == pieces_max {
                started
                    .pop_front()
                    .map_or(Ok(()), wait)
                    .inspect_err(|error| failure = Some(error.clone()))?;
            }
            let (sender, receiver) = mpsc::sync_channel(1);
            scope.spawn(move |_| _ = sender.send(reader.append(piece)));
            started.push_back(receiver);
            Ok(())
        });
        failure.map_or_else(|| started.into_iter().try_for_each(wait).and(received), Err)
    })?;

    let replaced = reader.columns.iter().find(|column| column.identity.is_some_and(|rule| rule.always));
    let replaced = replaced.map(|it| {
        format!("Column \"{}\" is GENERATED ALWAYS, so the data's values for it were replaced.", it.name)
    });
    let loaded = load.commit()?;
    for message in replaced.into_iter().filter(|_| loaded.rows > 0).chain(left_out(loaded.duplicates)) {
        wire.send(notice(false, &message))?;
    }
    Ok(loaded.rows)
}

fn start_load<'a>(table: &Table, session: &'a mut Session) -> Result<Load<'a>> {
    let written =
        table.database.as_ref().map_or(table.name.clone(), |database| format!("{database}.{}", table.name));
    let load = session.load(&written)?;
    // A load takes one name, which for a.b and "a.b" is the same.
    if !same(&load.table().name, &table.name) {
        return Err(Error::new(
            Code::NoSuchObject,
            format!("COPY cannot tell \"{written}\" from a table with a dot in its name"),
        )
        .hint("Write both the database and the table, each in its own quotes."));
    }
    Ok(load)
}

/// All that a thread needs to turn a piece into rows of the table.
struct Reader<'a> {
    load: &'a Load<'a>,
    options: &'a Options,
    interrupt: &'a Interrupt,
    /// Those that the data has, in its order.
    columns: Vec<ColumnDef>,
    nulls: Vec<Nulls>,
    /// For each of the table's columns.
    sources: Vec<Source>,
}

enum Source {
    Data(usize),
    Default(Value),
}

impl<'a> Reader<'a> {
    fn new(
        load: &'a Load<'a>,
        names: &[String],
        options: &'a Options,
        interrupt: &'a Interrupt,
    ) -> Result<Self> {
        let table = load.table();
        let mut positions =
            if names.is_empty() { Vec::from_iter(0..table.columns.len()) } else { Vec::new() };
        for name in names {
            let missing = || {
                Error::new(Code::NoSuchColumn, format!("table \"{}\" has no column \"{name}\"", table.name))
            };
            let position = table.column(name).ok_or_else(missing)?;
            if positions.contains(&position) {
                return Err(Error::new(
                    Code::DuplicateColumn,
                    format!("COPY names the column \"{name}\" twice"),
                ));
            }
            positions.push(position);
        }
        let source = |position| match positions.iter().position(|&it| it == position) {
            Some(column) => Ok(Source::Data(column)),
            None => load.default(position).map(Source::Default),
        };
        let columns =
            Vec::from_iter(positions.iter().map(|&position| columns::for_reading(&table.columns[position])));
        let names = Vec::from_iter(columns.iter().map(|column| &*column.name));
        let forced = options.force_null.among(&names)?.into_iter().zip(options.force_not_null.among(&names)?);
        let nulls =
            forced.map(|(null, not_null)| Nulls { when_quoted: null, when_bare: !not_null }).collect();
        let sources = (0..table.columns.len()).map(source).collect::<Result<_>>()?;
        Ok(Self { load, options, interrupt, columns, nulls, sources })
    }

    /// Gives each piece to `start`, until CopyDone.
    fn receive(&self, wire: &mut Wire, mut start: impl FnMut(Piece) -> Result<()>) -> Result<()> {
        let mut cutter = Cutter::new(self.options, self.columns.len());
        loop {
            let message = wire.receive(Waiting::InRequest)?;
            self.interrupt.check()?;
            match message {
                Frontend::CopyData(message) => {
                    let piece =
                        cutter.add(&message.data).map_err(|fault| self.located(fault, &cutter.rest))?;
                    piece.map_or(Ok(()), &mut start)?;
                }
                Frontend::CopyDone(_) => return start(cutter.rest),
                Frontend::CopyFail(failure) => {
                    let message = format!("the client gave up the COPY: {}", failure.message);
                    return Err(Error::new(Code::Cancelled, message));
                }
                // A client of the extended protocol sends these before it can know that the statement is a COPY.
                Frontend::Flush(_) | Frontend::Sync(_) => {}
                _ => {
                    return Err(Error::new(
                        Code::Protocol,
                        "the client sent another message before it ended the COPY",
                    ));
                }
            }
        }
    }

    fn append(&self, mut piece: Piece) -> Result<()> {
        let appended = match self.options.format {
            Format::Binary => self.append_binary(&piece),
            _ => self.options.encoding.decode(&mut piece.bytes).and_then(|()| self.append_text(&piece)),
        };
        appended.map_err(|fault| self.located(fault, &piece))?;
        self.interrupt.check()
    }

    fn batch_rows(&self) -> usize {
        (BATCH_VALUES / self.sources.len()).min(1 << 16)
    }

    fn append_text(&self, piece: &Piece) -> Result<(), Fault> {
        let mut splitter = Splitter::new(piece, self.options);
        if piece.is_first
            && self.options.header != Header::Absent
            && let Some(names) = splitter.names(self.columns.len() + 1)?
            && self.options.header == Header::Matching
        {
            self.match_header(&Vec::from_iter(names.iter())).map_err(|error| Fault {
                error,
                offset: 0,
                column: None,
            })?;
        }
        while self.interrupt.cause().is_none() {
            let (fields, starts) = splitter.rows(&self.nulls, self.batch_rows())?;
            if starts.is_empty() {
                break;
            }
            let converted = fields
                .into_iter()
                .zip(&self.columns)
                .map(|(fields, column)| columns::from_text(fields, column));
            self.store(converted, |row| starts[row])?;
        }
        Ok(())
    }

    fn append_binary(&self, piece: &Piece) -> Result<(), Fault> {
        let mut tuples = Tuples::new(piece, self.columns.len())?;
        while self.interrupt.cause().is_none() {
            let (fields, before) = tuples.rows(self.batch_rows())?;
            if fields[0].is_empty() {
                break;
            }
            let converted =
                fields.iter().zip(&self.columns).map(|(fields, column)| columns::from_binary(fields, column));
            self.store(converted, |row| before + row)?;
        }
        Ok(())
    }

    fn match_header(&self, names: &[&[u8]]) -> Result<()> {
        let wanted = Vec::from_iter(self.columns.iter().map(|column| &*column.name));
        let message = match names
            .iter()
            .zip(&wanted)
            .find(|(name, wanted)| !same(&String::from_utf8_lossy(name), wanted))
        {
            Some((name, wanted)) => {
                format!("the header has {} in the place of column \"{wanted}\"", quoted(name))
            }
            None if names.len() < wanted.len() => "the header has too few names".into(),
            None if names.len() > wanted.len() => "the header has too many names".into(),
            None => return Ok(()),
        };
        Err(bad_input(message)
            .detail(format!("The columns are {}.", wanted.join(", ")))
            .hint("Check DELIMITER, or list the file's columns after the table's name."))
    }

    /// `offset` gives the place of a row.
    fn store(
        &self,
        converted: impl Iterator<Item = Result<Vector>>,
        offset: impl Fn(usize) -> usize,
    ) -> Result<(), Fault> {
        let fault = |error: Error, column| Fault { offset: offset(error.row().unwrap_or(0)), error, column };
        let (mut vectors, mut faults) = (Vec::new(), Vec::new());
        for (column, vector) in converted.enumerate() {
            vectors.push(vector.map_err(|error| faults.push(fault(error, Some(column)))).ok());
        }
        faults.into_iter().min_by_key(|fault| fault.offset).map_or(Ok(()), Err)?;
        let rows = vectors[0].as_ref().map_or(0, Vector::len);
        let columns =
            self.sources.iter().zip(&self.load.table().columns).map(|(source, column)| match source {
                Source::Data(at) => vectors[*at].take().expect("no column is named twice"),
                Source::Default(value) => Vector::repeat(value, column.data_type.layout(), rows),
            });
        self.load.append(columns.collect()).map_err(|error| match error.row() {
            Some(_) => fault(error, None),
            None => Fault { error, offset: Fault::NOWHERE, column: None },
        })
    }

    fn located(&self, Fault { error, offset, column }: Fault, piece: &Piece) -> Error {
        let (unit, before) = match self.options.format {
            _ if offset == Fault::NOWHERE => return error,
            Format::Binary => ("row", offset as u64),
            _ => ("line", line_breaks(&piece.bytes[..offset])),
        };
        let column = column.map_or(String::new(), |at| format!(", column \"{}\"", self.columns[at].name));
        error.within(format_args!("COPY {}, {unit} {}{column}", self.load.table().name, piece.line + before))
    }
}
