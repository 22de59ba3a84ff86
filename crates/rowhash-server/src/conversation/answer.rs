//! Sends what a statement gives: a description, rows and a command tag.
//!
//! Invariant: rows are computed no sooner than the client takes them, and the buffer holds only whole messages.

use std::rc::Rc;
use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::data::{DataRow, FieldDescription, NoData};
use pgwire::messages::extendedquery::PortalSuspended;
use rowhash_core::pg_type::PgType;
use rowhash_core::{Code, DataType, Error, Result, Vector};
use rowhash_engine::{Activity, Cursor, catch_panic};

use super::Conversation;
use crate::values::write_rows;

/// About how much is written between two looks at the buffer and at the interrupt.
const SLICE_BYTES: usize = 64 << 10;
const FIRST_SLICE_ROWS: usize = 16;
/// A socket takes this much without waiting for its reader.
const UNREAD_BYTES_MAX: usize = 8 << 10;

pub enum Answer {
    Rows(Rows),
    Done(Tag),
}

#[derive(Clone, Copy)]
pub struct Tag {
    words: &'static str,
    count: Option<u64>,
    /// The rows that a SET table left out.
    duplicates: u64,
}

#[derive(Clone)]
pub enum Columns {
    Typed(Arc<[(String, DataType)]>),
    Listed(Rc<[FieldDescription]>),
}

pub struct Rows {
    pub columns: Columns,
    pub source: Source,
    /// Of a BINARY cursor.
    pub is_binary: bool,
    /// How many have been sent or passed over.
    pub taken: u64,
    pub command: &'static str,
}

pub enum Source {
    Computed {
        cursor: Cursor,
        chunk: Vec<Vector>,
        next: usize,
    },
    /// Already in the formats of their columns.
    Listed(std::vec::IntoIter<DataRow>),
    /// Part of a declared cursor.
    Fetched {
        cursor: String,
        left: u64,
    },
    Ended,
}

/// How an answer is wanted.
pub struct Turn<'a> {
    pub formats: &'a [i16],
    pub rows_max: u64,
    /// No statement of the request follows this one.
    pub is_last: bool,
    /// No answer does either.
    pub ends_request: bool,
}

impl Tag {
    pub fn plain(words: &'static str) -> Self {
        Self { words, count: None, duplicates: 0 }
    }

    pub fn counted(words: &'static str, count: u64) -> Self {
        Self { words, count: Some(count), duplicates: 0 }
    }

    pub fn of(activity: Activity, command: &'static str) -> Self {
        match activity {
            Activity::Inserted(loaded) => {
                Self { duplicates: loaded.duplicates, ..Self::counted("INSERT 0", loaded.rows) }
            }
            Activity::Updated(_) | Activity::Deleted(_) | Activity::Merged { .. } => {
                Self::counted(command, activity.rows())
            }
            // An inner ET commits nothing.
            Activity::Ended => Self::plain("END"),
            _ => Self::plain(command),
        }
    }
}

impl Columns {
    pub fn len(&self) -> usize {
        match self {
            Self::Typed(columns) => columns.len(),
            Self::Listed(fields) => fields.len(),
        }
    }

    fn get(&self, index: usize) -> (&str, PgType) {
        match self {
            Self::Typed(columns) => (&columns[index].0, PgType::of(columns[index].1)),
            Self::Listed(fields) => {
                let field = &fields[index];
                (
                    &field.name,
                    PgType { oid: field.type_id, size: field.type_size, modifier: field.type_modifier },
                )
            }
        }
    }

    /// Whether a client that was told of one can read the rows of the other.
    pub fn agree(one: Option<&Self>, other: Option<&Self>) -> bool {
        match (one, other) {
            (Some(Self::Typed(one)), Some(Self::Typed(other))) if Arc::ptr_eq(one, other) => true,
            (Some(one), Some(other)) => {
                let pairs = (0..one.len()).map(|index| (one.get(index), other.get(index)));
                one.len() == other.len() && pairs.into_iter().all(|(a, b)| a.0 == b.0 && a.1.oid == b.1.oid)
            }
            (one, other) => one.is_none() && other.is_none(),
        }
    }
}

impl Rows {
    pub fn new(columns: Columns, source: Source, command: &'static str) -> Self {
        Self { columns, source, is_binary: false, taken: 0, command }
    }

    pub fn computed(cursor: Cursor, command: &'static str) -> Self {
        let columns = Columns::Typed(cursor.columns.clone());
        Self::new(columns, Source::Computed { cursor, chunk: Vec::new(), next: 0 }, command)
    }

    pub fn listed(fields: Vec<FieldDescription>, rows: Vec<DataRow>, command: &'static str) -> Self {
        Self::new(Columns::Listed(fields.into()), Source::Listed(rows.into_iter()), command)
    }
}

/// `formats` are a Bind message's: none, one for all, or one for each.
pub fn is_binary(formats: &[i16], index: usize) -> bool {
    formats.get(index).or(formats.first()) == Some(&1)
}

/// Appends a message whose length is known only once it is written.
fn put_message(out: &mut BytesMut, kind: u8, body: impl FnOnce(&mut BytesMut)) {
    out.put_slice(&[kind, 0, 0, 0, 0]);
    let start = out.len() - 4;
    body(out);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

impl Conversation<'_> {
    /// Written in place, as tags are, since pgwire's messages would copy each name.
    pub(super) fn send_description(&mut self, columns: Option<&Columns>, formats: &[i16]) -> Result<()> {
        let Some(columns) = columns else { return self.wire.send(Backend::NoData(NoData::new())) };
        put_message(self.wire.buffer(), b'T', |out| {
            out.put_u16(columns.len() as u16);
            for index in 0..columns.len() {
                let (name, PgType { oid, size, modifier }) = columns.get(index);
                out.extend(name.bytes().filter(|&byte| byte != 0));
                // The end of the name, and no table or column number.
                out.put_slice(&[0; 7]);
                out.put_u32(oid);
                out.put_i16(size);
                out.put_i32(modifier);
                out.put_i16(is_binary(formats, index).into());
            }
        });
        Ok(())
    }

    pub(super) fn send_answer(&mut self, answer: &mut Answer, turn: &Turn) -> Result<()> {
        let tag = match answer {
            Answer::Done(tag) => *tag,
            Answer::Rows(rows) => match (self.take_rows(rows, turn.rows_max, Some(turn))?, rows.command) {
                (count, _) if count == turn.rows_max => {
                    return self.wire.send(Backend::PortalSuspended(PortalSuspended::new()));
                }
                (_, command @ ("CALL" | "EXPLAIN" | "SHOW")) => Tag::plain(command),
                (count, command) => Tag::counted(command, count),
            },
        };
        if turn.ends_request {
            self.finish()?;
        }
        self.tell_of_duplicates(tag)?;
        put_message(self.wire.buffer(), b'C', |out| {
            out.put_slice(tag.words.as_bytes());
            if let Some(count) = tag.count {
                out.put_u8(b' ');
                out.put_slice(itoa::Buffer::new().format(count).as_bytes());
            }
            out.put_u8(0);
        });
        Ok(())
    }

    /// For a statement of a macro whose tag there is no room for.
    pub(super) fn tell_in_notice(&mut self, tag: Tag) -> Result<()> {
        self.tell_of_duplicates(tag)?;
        let count = tag.count.map_or(String::new(), |count| format!(" {count}"));
        self.notify(false, &format!("{}{count}", tag.words))
    }

    fn tell_of_duplicates(&mut self, tag: Tag) -> Result<()> {
        crate::sqlstate::left_out(tag.duplicates).map_or(Ok(()), |message| self.notify(false, &message))
    }

    /// Sends up to `wanted` rows, or with no `turn` passes over them. Gives how many there were.
    pub(super) fn take_rows(&mut self, rows: &mut Rows, wanted: u64, turn: Option<&Turn>) -> Result<u64> {
        let count = match &mut rows.source {
            Source::Computed { cursor, chunk, next } => {
                self.take_computed(cursor, chunk, next, wanted, turn)?
            }
            Source::Listed(listed) => {
                if let (Some(turn), Columns::Listed(fields)) = (turn, &rows.columns) {
                    check_formats(fields, turn.formats, rows.command)?;
                }
                let mut count = 0;
                for row in listed.take(wanted.try_into().unwrap_or(usize::MAX)) {
                    count += 1;
                    if let Some(turn) = turn {
                        self.wire.send(Backend::DataRow(row))?;
                        self.make_room(turn)?;
                    }
                }
                count
            }
            Source::Fetched { cursor, left } => {
                let wanted = wanted.min(*left);
                let count = self.with_cursor(cursor, |this, rows| this.take_rows(rows, wanted, turn))?;
                *left -= count;
                count
            }
            Source::Ended => 0,
        };
        rows.taken += count;
        if count < wanted {
            rows.source = Source::Ended;
        }
        Ok(count)
    }

    fn take_computed(
        &mut self,
        cursor: &mut Cursor,
        chunk: &mut Vec<Vector>,
        next: &mut usize,
        wanted: u64,
        turn: Option<&Turn>,
    ) -> Result<u64> {
        let formats = turn.map_or(&[][..], |turn| turn.formats);
        self.are_binary.clear();
        self.are_binary.extend((0..cursor.columns.len()).map(|index| is_binary(formats, index)));
        let (mut count, mut slice_rows) = (0, if turn.is_some() { FIRST_SLICE_ROWS } else { usize::MAX });
        while count < wanted {
            if *next == chunk.first().map_or(0, Vector::len) {
                let Some(fetched) = self.session.fetch(cursor)? else { break };
                (*chunk, *next) = (fetched, 0);
            }
            let length = (wanted - count).min(slice_rows.min(chunk[0].len() - *next) as u64) as usize;
            if let Some(turn) = turn {
                let (out, rows) = (self.wire.buffer(), *next..*next + length);
                let start = out.len();
                catch_panic(|| write_rows(&cursor.columns, &self.are_binary, chunk, rows, out))
                    .inspect_err(|_| out.truncate(start))?;
                slice_rows =
                    (length * SLICE_BYTES / (out.len() - start)).clamp(1, 8 * slice_rows.min(SLICE_BYTES));
                self.make_room(turn)?;
            }
            *next += length;
            count += length as u64;
        }
        Ok(count)
    }

    /// May wait for the client, so a request that will only read on gives up its locks first.
    fn make_room(&mut self, turn: &Turn) -> Result<()> {
        if self.wire.buffer().len() <= UNREAD_BYTES_MAX {
            return Ok(());
        }
        if turn.is_last {
            self.session.release();
        }
        self.wire.flush_if_full()?;
        self.session.interrupt().check()
    }
}

/// A cursor on the catalog was encoded when it was declared. SHOW gives text, which is the same in both formats.
fn check_formats(fields: &[FieldDescription], formats: &[i16], command: &str) -> Result<()> {
    let differs = |index: usize| is_binary(formats, index) != (fields[index].format_code == 1);
    if command == "FETCH" && (0..fields.len()).any(differs) {
        let message = "a cursor on the catalog cannot change between text and binary";
        return Err(Error::new(Code::Unsupported, message).hint("Declare it BINARY to fetch it in binary."));
    }
    Ok(())
}
