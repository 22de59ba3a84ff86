//! Replies for rowhash's own shell, which must print what an embedded session would.
//!
//! PostgreSQL's forms lose a time's zone, an interval's fields, a column's FORMAT and most of what a statement
//! did. So a client that starts with [`OPTION`] gets the engine's own [`Part`]s, in Base64, as the rows of one
//! text column. Both ends of that are here. Its requests are all Teradata SQL, apart from those below and in [`utility`],
//! which start as no SQL can.
//!
//! Invariant: the client sends no parts, so the server has nothing more to distrust.

pub mod utility;

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use bytes::{BufMut, BytesMut};
use pgwire::messages::PgWireBackendMessage as Message;
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};
use pgwire::messages::response::CommandComplete;
use rowhash_core::vector::{BATCH_ROWS, Pool};
use rowhash_core::{Code, ColumnDef, DataType, Error, Result, Rows, TableDef, Value, Values, Vector};
use rowhash_engine::{Activity, Cursor, Load, Outcome, Reply, ResultSet, Session};
use serde::{Deserialize, Serialize};

use crate::wire::Wire;

/// The startup packet's `options`. The parts have no stable form, so both ends must be of one version.
pub const OPTION: &str = concat!("-c rowhash.native=", env!("CARGO_PKG_VERSION"));
/// The request that only asks whether a transaction is open.
pub const STATUS: &str = "\u{1}status";
/// Followed by a name, the request for a [`Target`]. It must come outside a transaction.
pub const TARGET: &str = "\u{1}target ";
/// In front of a request, it asks for a lone query's rows a page at a time.
pub const PAGED: &str = "\u{1}paged ";
/// The request for the next page. Any other request gives up the rest.
pub const MORE: &str = "\u{1}more";

const PAGE_BYTES: usize = 4 << 20;
const TEXT_OID: u32 = 25;
const ROW_BYTES_MAX: usize = 3 << 18;

/// What a loader needs to know of a table.
#[derive(Serialize, Deserialize)]
pub struct Target {
    pub table: Box<TableDef>,
    /// For each column, its DEFAULT as of now, or else NULL.
    pub defaults: Vec<Value>,
}

impl Target {
    pub fn of(load: &Load) -> Result<Self> {
        let table = Box::new(TableDef::clone(load.table()));
        let default = |(position, column): (usize, &ColumnDef)| {
            if column.default.is_some() { load.default(position) } else { Ok(Value::Null) }
        };
        Ok(Self { defaults: table.columns.iter().enumerate().map(default).collect::<Result<_>>()?, table })
    }
}

/// A step of a request's replies.
pub enum Piece {
    /// A result begins. This has its columns and no rows.
    Start(ResultSet),
    /// At least one more row of that result.
    Rows(Vec<Vector>),
    Done(Activity),
}

impl Piece {
    pub fn add_to(self, outcomes: &mut Vec<Outcome>) {
        match (self, outcomes.last_mut()) {
            (Self::Start(result), _) => outcomes.push(Outcome::Rows(result)),
            (Self::Rows(chunk), Some(Outcome::Rows(result))) => result.chunks.push(chunk),
            (Self::Rows(_), _) => {}
            (Self::Done(activity), _) => outcomes.push(Outcome::Done(activity)),
        }
    }
}

/// The reply to a request, or a page of it.
#[derive(Default)]
pub struct Answer {
    pub pieces: Vec<Piece>,
    pub target: Option<Target>,
    /// What a [`utility::Call`] gave.
    pub reply: Option<utility::Reply>,
    pub in_transaction: bool,
    pub has_more: bool,
}

#[derive(Serialize, Deserialize)]
enum Part {
    /// Starts a result: its titles and types, and its formats.
    Result(Vec<(String, DataType)>, Vec<Option<String>>),
    /// Each column, with its NULLs.
    Chunk(Vec<(Column, Option<Vec<bool>>)>),
    Done(Activity),
    Target(Target),
    Reply(utility::Reply),
    End {
        in_transaction: bool,
        has_more: bool,
    },
}

#[derive(Serialize, Deserialize)]
enum Column {
    Bool(Vec<bool>),
    Int(Vec<i64>),
    Wide(Vec<i128>),
    Float(Vec<f64>),
    Text { offsets: Vec<usize>, bytes: Vec<u8> },
}

pub(crate) fn is_asked(startup: &BTreeMap<String, String>) -> bool {
    startup.get("options").is_some_and(|options| options == OPTION)
}

/// Runs `request` to its end, or leaves the rest of its rows in `paused`. The caller sends any error, and then
/// ReadyForQuery.
pub(crate) fn answer(
    wire: &mut Wire,
    session: &mut Session,
    paused: &mut Option<Cursor>,
    request: &str,
) -> Result<()> {
    begin(wire)?;
    if let Some(cursor) = paused.take().filter(|_| request == MORE) {
        *paused = send_rows(wire, session, cursor, PAGE_BYTES)?;
    } else if let Some(table) = request.strip_prefix(TARGET) {
        // It starts a load and gives it up, so it takes the rights that a load does.
        let target = Target::of(&session.load(table)?)?;
        send(wire, &Part::Target(target))?;
    } else if request.starts_with(utility::CALL) {
        utility::answer(wire, session, request)?;
    } else if request != STATUS {
        let paged = request.strip_prefix(PAGED);
        let replies = session.start_text(paged.unwrap_or(request))?;
        session.release();
        // Other statements must not commit before the rows are known to be sound.
        let bytes_max = if paged.is_some() && replies.len() == 1 { PAGE_BYTES } else { usize::MAX };
        for reply in replies {
            *paused = send_reply(wire, session, reply, bytes_max)?;
        }
        session.finish()?;
    }
    end(wire, session.in_transaction(), paused.is_some())
}

fn begin(wire: &mut Wire) -> Result<()> {
    let field = FieldDescription::new("part".into(), 0, 0, TEXT_OID, -1, -1, 0);
    wire.send(Message::RowDescription(RowDescription::new(vec![field])))
}

fn end(wire: &mut Wire, in_transaction: bool, has_more: bool) -> Result<()> {
    send(wire, &Part::End { in_transaction, has_more })?;
    wire.send(Message::CommandComplete(CommandComplete::new("SELECT".into())))
}

fn send_reply(
    wire: &mut Wire,
    session: &mut Session,
    reply: Reply,
    bytes_max: usize,
) -> Result<Option<Cursor>> {
    match reply {
        Reply::Done(activity) => send(wire, &Part::Done(activity)).map(|()| None),
        Reply::Rows(cursor) => {
            send(wire, &Part::Result(cursor.columns.to_vec(), cursor.formats.to_vec()))?;
            send_rows(wire, session, cursor, bytes_max)
        }
    }
}

/// Gives the cursor back if it stops at `bytes_max`.
fn send_rows(
    wire: &mut Wire,
    session: &mut Session,
    mut cursor: Cursor,
    bytes_max: usize,
) -> Result<Option<Cursor>> {
    let mut bytes = 0;
    while let Some(chunk) = session.fetch(&mut cursor)? {
        let len = chunk[0].len();
        for start in (0..len).step_by(BATCH_ROWS) {
            let rows = Rows::Range(start as u32..len.min(start + BATCH_ROWS) as u32);
            let part = Part::Chunk(chunk.iter().map(|vector| pack(vector.take(&rows))).collect());
            let part = postcard::to_stdvec(&part).expect("a Vec takes any bytes");
            bytes += part.len();
            send_bytes(wire, &part)?;
        }
        if bytes >= bytes_max {
            return Ok(Some(cursor));
        }
    }
    Ok(None)
}

fn send(wire: &mut Wire, part: &Part) -> Result<()> {
    send_bytes(wire, &postcard::to_stdvec(part).expect("a Vec takes any bytes"))
}

fn send_bytes(wire: &mut Wire, part: &[u8]) -> Result<()> {
    part.chunks(ROW_BYTES_MAX).try_for_each(|piece| {
        let (text, mut row) = (BASE64.encode(piece), BytesMut::new());
        row.put_u32(text.len() as u32);
        row.put_slice(text.as_bytes());
        wire.send(Message::DataRow(DataRow::new(row, 1)))?;
        wire.flush_if_full()
    })
}

/// A NULL's slot holds some other value, which the user may have no right to, so it is blanked.
fn pack(Vector { values, nulls }: Vector) -> (Column, Option<Vec<bool>>) {
    fn blanked<T: Default>(values: impl IntoIterator<Item = T>, nulls: &Option<Vec<bool>>) -> Vec<T> {
        let is_null = |row: usize| nulls.as_ref().is_some_and(|nulls| nulls[row]);
        values.into_iter().enumerate().map(|(row, it)| if is_null(row) { T::default() } else { it }).collect()
    }
    let column = match values {
        Values::Bool(values) => Column::Bool(blanked(values, &nulls)),
        Values::Int(values, _) => Column::Int(blanked(values, &nulls)),
        Values::Wide(values) => Column::Wide(blanked(values, &nulls)),
        Values::Float(values) => Column::Float(blanked(values, &nulls)),
        Values::Text(texts) => {
            let pool = Pool::from_iter(blanked(texts.iter(), &nulls));
            Column::Text { offsets: pool.offsets().into(), bytes: pool.bytes().into() }
        }
    };
    (column, nulls)
}

fn unpack((column, nulls): (Column, Option<Vec<bool>>)) -> Vector {
    let vector = match column {
        Column::Bool(values) => Values::Bool(values).into(),
        Column::Int(values) => Vector::ints(values),
        Column::Wide(values) => Values::Wide(values).into(),
        Column::Float(values) => Values::Float(values).into(),
        Column::Text { offsets, bytes } => Values::Text(Pool::from_parts(offsets, bytes).into()).into(),
    };
    vector.with_nulls(nulls)
}

/// The client's end: reads the rows of a reply.
pub fn read(rows: impl Iterator<Item = impl AsRef<str>>) -> Result<Answer> {
    let unreadable = || Error::new(Code::Protocol, "the server's reply cannot be read");
    let (mut bytes, mut answer) = (Vec::new(), Answer::default());
    for row in rows {
        BASE64.decode_vec(row.as_ref(), &mut bytes).map_err(|_| unreadable())?;
    }
    let mut rest = &bytes[..];
    loop {
        let part;
        (part, rest) = postcard::take_from_bytes(rest).map_err(|_| unreadable())?;
        match part {
            Part::Result(columns, formats) => answer.pieces.push(Piece::Start(ResultSet {
                columns: columns.into(),
                formats: formats.into(),
                chunks: Vec::new(),
                profile: None,
            })),
            Part::Chunk(columns) => {
                answer.pieces.push(Piece::Rows(columns.into_iter().map(unpack).collect()))
            }
            Part::Done(activity) => answer.pieces.push(Piece::Done(activity)),
            Part::Target(target) => answer.target = Some(target),
            Part::Reply(reply) => answer.reply = Some(reply),
            Part::End { in_transaction, has_more } => {
                return Ok(Answer { in_transaction, has_more, ..answer });
            }
        }
    }
}
