//! Replies for rowhash's own shell, which must print what an embedded session would.
//!
//! PostgreSQL's forms lose a time's zone, an interval's fields, a column's FORMAT and most of what a statement
//! did. So a client that starts with [`OPTION`] gets the engine's own [`Part`]s, in Base64, as the rows of one
//! text column. Both ends of that are here. Its requests are all Teradata SQL, apart from the two below,
//! which start as no SQL can.
//!
//! Invariant: the client sends no parts, so the server has nothing more to distrust.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use bytes::{BufMut, BytesMut};
use pgwire::messages::PgWireBackendMessage as Message;
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};
use pgwire::messages::response::CommandComplete;
use rowhash_core::vector::{BATCH_ROWS, Pool};
use rowhash_core::{Code, ColumnDef, DataType, Error, Result, Rows, Value, Values, Vector};
use rowhash_engine::{Activity, Outcome, Reply, ResultSet, Session};
use serde::{Deserialize, Serialize};

use crate::wire::Wire;

/// The startup packet's `options`. The parts have no stable form, so both ends must be of one version.
pub const OPTION: &str = concat!("-c rowhash.native=", env!("CARGO_PKG_VERSION"));
/// The request that only asks whether a transaction is open.
pub const STATUS: &str = "\u{1}status";
/// Followed by a name, the request for a [`Target`]. It must come outside a transaction.
pub const TARGET: &str = "\u{1}target ";

const TEXT_OID: u32 = 25;
const ROW_BYTES_MAX: usize = 3 << 18;

/// What a loader needs to know of a table.
#[derive(Serialize, Deserialize)]
pub struct Target {
    pub database: String,
    pub name: String,
    pub columns: Vec<ColumnDef>,
    /// For each column, its DEFAULT as of now, or else NULL.
    pub defaults: Vec<Value>,
    /// Whether it can refuse a row whose values have the right types, by that row alone.
    pub has_rules: bool,
}

/// The whole reply to a request.
#[derive(Default)]
pub struct Answer {
    pub outcomes: Vec<Outcome>,
    pub target: Option<Target>,
    pub in_transaction: bool,
}

#[derive(Serialize, Deserialize)]
enum Part {
    /// Starts a result: its titles and types, and its formats.
    Result(Vec<(String, DataType)>, Vec<Option<String>>),
    /// Each column, with its NULLs.
    Chunk(Vec<(Column, Option<Vec<bool>>)>),
    Done(Activity),
    Target(Target),
    End {
        in_transaction: bool,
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

/// Runs `request` to its end. The caller sends any error, and then ReadyForQuery.
pub(crate) fn answer(wire: &mut Wire, session: &mut Session, request: &str) -> Result<()> {
    let field = FieldDescription::new("part".into(), 0, 0, TEXT_OID, -1, -1, 0);
    wire.send(Message::RowDescription(RowDescription::new(vec![field])))?;
    if let Some(table) = request.strip_prefix(TARGET) {
        send(wire, &Part::Target(target(session, table)?))?;
    } else if request != STATUS {
        let replies = session.start_text(request)?;
        session.release();
        for reply in replies {
            send_reply(wire, session, reply)?;
        }
        session.finish()?;
    }
    send(wire, &Part::End { in_transaction: session.in_transaction() })?;
    wire.send(Message::CommandComplete(CommandComplete::new("SELECT".into())))
}

/// It starts a load and gives it up, so it takes the rights that a load does.
fn target(session: &mut Session, name: &str) -> Result<Target> {
    let load = session.load(name)?;
    let table = load.table();
    let has_not_null = table.columns.iter().any(|column| !column.nullable);
    let default = |(position, column): (usize, &ColumnDef)| {
        if column.default.is_some() { load.default(position) } else { Ok(Value::Null) }
    };
    Ok(Target {
        database: table.database.clone(),
        name: table.name.clone(),
        columns: table.columns.clone(),
        defaults: table.columns.iter().enumerate().map(default).collect::<Result<_>>()?,
        has_rules: has_not_null || !table.checks.is_empty() || !table.partitioning.is_empty(),
    })
}

fn send_reply(wire: &mut Wire, session: &mut Session, reply: Reply) -> Result<()> {
    let mut cursor = match reply {
        Reply::Done(activity) => return send(wire, &Part::Done(activity)),
        Reply::Rows(cursor) => cursor,
    };
    send(wire, &Part::Result(cursor.columns.to_vec(), cursor.formats.to_vec()))?;
    while let Some(chunk) = session.fetch(&mut cursor)? {
        let len = chunk[0].len();
        for start in (0..len).step_by(BATCH_ROWS) {
            let rows = Rows::Range(start as u32..len.min(start + BATCH_ROWS) as u32);
            let columns = chunk.iter().map(|vector| pack(vector.take(&rows)));
            send(wire, &Part::Chunk(columns.collect()))?;
        }
    }
    Ok(())
}

fn send(wire: &mut Wire, part: &Part) -> Result<()> {
    postcard::to_stdvec(part).expect("a Vec takes any bytes").chunks(ROW_BYTES_MAX).try_for_each(|piece| {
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
        match (part, answer.outcomes.last_mut()) {
            (Part::Result(columns, formats), _) => answer.outcomes.push(Outcome::Rows(ResultSet {
                columns: columns.into(),
                formats: formats.into(),
                chunks: Vec::new(),
                profile: None,
            })),
            (Part::Chunk(columns), Some(Outcome::Rows(result))) => {
                result.chunks.push(columns.into_iter().map(unpack).collect());
            }
            (Part::Chunk(_), _) => return Err(unreadable()),
            (Part::Done(activity), _) => answer.outcomes.push(Outcome::Done(activity)),
            (Part::Target(target), _) => answer.target = Some(target),
            (Part::End { in_transaction }, _) => return Ok(Answer { in_transaction, ..answer }),
        }
    }
}
