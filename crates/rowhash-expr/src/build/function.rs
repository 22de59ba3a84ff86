//! Calls by name, and the functions that the planner knows as variants of [`Function`].
//!
//! A new function is a row in one of the tables of `functions`, with its kernel beside it.

use std::sync::Arc;

use rowhash_core::DataType::{self, Byte, Integer};
use rowhash_core::{AmpMap, Attributes, Code, Collation, ColumnId, Error, Result, Value};

use super::{
    cast, coalesce, comparable, convert, integer_literal, node, number, padded, text, text_length,
    text_literal, varchar, whole,
};
pub use crate::functions::chain::{arithmetic_chain, concat_chain};
pub use crate::functions::character_set;
pub use crate::functions::choice::not_distinct;
pub use crate::functions::partition::{Range, case_n, range_n};
use crate::functions::{self, bytes};
use crate::recipe::Recipe;
use crate::{CastKind, Expr, Function, Op, TrimSide};

/// The names, the least and most arguments, and the constructor.
pub(crate) type Signature = (&'static [&'static str], usize, usize, fn(Args) -> Result<Expr>);

/// Other products' names for functions, which Teradata does not have.
const FOREIGN: [&str; 4] = ["IFNULL", "LOG10", "PI", "REPLACE"];

const TABLE_FUNCTIONS: [&str; 7] = [
    "CSV",
    "CSVLD",
    "JSON_TABLE",
    "NVP2JSON",
    "REGEXP_SPLIT_TO_TABLE",
    "STRTOK_SPLIT_TO_TABLE",
    "TD_UNPIVOT",
];
const UNSUPPORTED: [&str; 10] = [
    "BEGIN",
    "CARDINALITY",
    "END",
    "JSON_AGG",
    "JSON_COMPOSE",
    "LAST",
    "PERIOD",
    "STRING_CS",
    "SUBBITSTR",
    "XMLAGG",
];

const SIGNATURES: &[Signature] = &[
    (&["CHARACTER_LENGTH", "CHAR_LENGTH", "CHARACTERS", "CHARACTER", "CHARS", "CHAR"], 1, 1, |mut args| {
        apply(Function::CharacterLength, Integer, [padded(args.next())?])
    }),
    (&["COALESCE"], 1, usize::MAX, |args| coalesce(args.rest.collect())),
    (&["CONCAT"], 2, usize::MAX, |args| concat_all(args.rest.collect())),
    (&["HASHAMP"], 0, 1, |args| hash_amp(Function::HashAmp, args)),
    (&["HASHBAKAMP"], 0, 1, |args| hash_amp(Function::HashBakAmp, args)),
    (&["HASHBUCKET"], 0, 1, |mut args| match args.rest.next() {
        Some(hash) => apply(Function::HashBucket(args.map.clone()), Integer, [convert(hash, ROW_HASH)?]),
        None => Ok(Expr::literal(Value::Exact(args.map.last_bucket().0.into()), Integer)),
    }),
    (&["HASHROW"], 0, usize::MAX, |args| match args.rest.len() {
        0 => Ok(Expr::literal(Value::Text(vec![0xFF; 4]), ROW_HASH)),
        _ => apply(Function::HashRow, ROW_HASH, args.rest),
    }),
    (&["INDEX"], 2, 2, |mut args| index(args.next(), args.next())),
    (&["LOWER"], 1, 1, |mut args| change_case(Function::Lower, args.next())),
    (&["NULLIF"], 2, 2, |mut args| null_if(args.next(), args.next())),
    (&["NULLIFZERO"], 1, 1, |mut args| {
        keeping_format(args.next(), |value| null_if(value, integer_literal(0)))
    }),
    (&["POSITION"], 2, 2, |mut args| {
        let sought = args.next();
        index(args.next(), sought)
    }),
    (&["SUBSTR", "SUBSTRING"], 2, 3, |mut args| substring(args.next(), args.next(), args.rest.next())),
    (&["TRIM"], 1, 1, |mut args| trim(TrimSide::Both, args.next(), None)),
    (&["UPPER"], 1, 1, |mut args| change_case(Function::Upper, args.next())),
    (&["ZEROIFNULL"], 1, 1, |mut args| {
        keeping_format(args.next(), |value| {
            let zero = convert(integer_literal(0), value.data_type)?;
            coalesce(vec![value, zero])
        })
    }),
];

const ROW_HASH: DataType = Byte { length: 4 };

pub(crate) struct Args<'a> {
    pub rest: std::vec::IntoIter<Expr>,
    map: &'a Arc<AmpMap>,
    /// Reads the clock, after which the plan cannot be kept.
    pub now: &'a dyn Fn() -> i64,
}

impl Args<'_> {
    pub fn next(&mut self) -> Expr {
        self.rest.next().expect("the arguments were counted")
    }
}

fn signatures() -> impl Iterator<Item = &'static Signature> {
    let tables = [super::numeric::SIGNATURES, SIGNATURES, crate::temporal::SIGNATURES];
    tables.into_iter().chain(functions::TABLES.iter().copied()).flatten()
}

fn signature(name: &str) -> Option<&'static Signature> {
    signatures().find(|(names, ..)| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

pub fn is_function(name: &str) -> bool {
    signature(name).is_some()
}

/// Whether Teradata lacks the function of this name, in upper case.
pub fn is_foreign_function(name: &str) -> bool {
    FOREIGN.contains(&name)
}

fn unknown(name: &str) -> Error {
    if TABLE_FUNCTIONS.contains(&name) {
        return Error::new(Code::Unsupported, format!("the table function {name} is not supported"));
    } else if UNSUPPORTED.contains(&name) {
        return Error::new(Code::Unsupported, format!("the function {name} is not supported"));
    }
    let error = Error::new(Code::Syntax, format!("there is no function named {name}"));
    let names = signatures().flat_map(|(names, ..)| names.iter());
    match names.map(|known| (strsim::osa_distance(name, known), known)).min() {
        Some((distance, nearest)) if distance <= name.len().div_ceil(2) => {
            error.hint(format!("Did you mean {nearest}?"))
        }
        _ => error,
    }
}

/// Refuses a name, in upper case, that no function has.
pub fn check_function(name: &str) -> Result<()> {
    signature(name).map(drop).ok_or_else(|| unknown(name))
}

/// Calls a function by name, in any case. `POSITION(a IN b)` takes `a`, then `b`.
pub fn call(name: &str, args: Vec<Expr>, map: &Arc<AmpMap>, now: &dyn Fn() -> i64) -> Result<Expr> {
    let name = name.to_ascii_uppercase();
    let &(_, least, most, build) = signature(&name).ok_or_else(|| unknown(&name))?;
    if !(least..=most).contains(&args.len()) {
        let wanted = match most {
            1 if least == 1 => "1 argument".to_owned(),
            usize::MAX => format!("{least} or more arguments"),
            _ if least == most => format!("{least} arguments"),
            _ if least + 1 == most => format!("{least} or {most} arguments"),
            _ => format!("{least} to {most} arguments"),
        };
        return Err(Error::new(Code::Syntax, format!("{name} takes {wanted}, not {}", args.len())));
    }
    let recording = Recipe::Call(name.clone()).record(&args);
    build(Args { rest: args.into_iter(), map, now: &|| recording.note_clock(now()) })
        .map_err(|error| error.within(name))
}

fn apply(function: Function, data_type: DataType, args: impl IntoIterator<Item = Expr>) -> Result<Expr> {
    Ok(node(Op::Call(function), args.into_iter().collect(), data_type))
}

/// `left || right`.
pub fn concat(left: Expr, right: Expr) -> Result<Expr> {
    concat_all(vec![left, right])
}

/// Two or more values joined by `||`, as one node.
pub(crate) fn concat_all(parts: Vec<Expr>) -> Result<Expr> {
    if parts.iter().any(|part| part.data_type.is_bytes()) {
        return bytes::concat(parts);
    }
    let (mut args, mut length, mut collation) = (Vec::new(), 0, Collation::CaseBlind);
    for part in parts {
        let part = padded(part)?;
        length = (length + text_length(part.data_type)).min(DataType::LENGTH_MAX);
        collation = collation.with(part.data_type.collation());
        args.push(part);
    }
    apply(Function::Concat, varchar(length, collation), args)
}

fn index(subject: Expr, sought: Expr) -> Result<Expr> {
    if subject.data_type.is_bytes() {
        return bytes::index(subject, sought);
    }
    apply(Function::Index, Integer, [padded(subject)?, padded(sought)?])
}

/// `TRIM(side character FROM subject)`. Without a character it trims blanks.
pub fn trim(side: TrimSide, subject: Expr, character: Option<Expr>) -> Result<Expr> {
    if subject.data_type.is_bytes() {
        return bytes::trim(side, subject, character);
    }
    // CAST writes an integer without the blanks that would only be taken off again.
    if subject.data_type.is_integer()
        && subject.format().is_none()
        && character.is_none()
        && side != TrimSide::Trailing
    {
        let to = varchar(text_length(subject.data_type), Collation::CaseBlind);
        return cast(subject, to, CastKind::Explicit);
    }
    let drops_padding = character.is_none() && side != TrimSide::Leading;
    let subject = if drops_padding { text(subject)? } else { padded(subject)? };
    let character = character.map_or_else(|| text_literal(" "), padded)?;
    let data_type = varchar(text_length(subject.data_type), subject.data_type.collation());
    apply(Function::Trim(side), data_type, [subject, character])
}

fn substring(subject: Expr, start: Expr, count: Option<Expr>) -> Result<Expr> {
    let subject = if subject.data_type.is_bytes() { subject } else { padded(subject)? };
    let (start, count) = (whole(start)?, count.map(whole).transpose()?);
    let mut length = text_length(subject.data_type);
    if let Some(&Value::Exact(count)) = count.as_ref().and_then(Expr::as_literal) {
        length = count.clamp(0, length.into()) as u32;
    }
    if subject.data_type.is_bytes() {
        return Ok(bytes::substring(subject, start, count, length));
    }
    let collation = subject.data_type.collation();
    apply(Function::Substring, varchar(length, collation), [subject, start].into_iter().chain(count))
}

fn change_case(function: Function, subject: Expr) -> Result<Expr> {
    let subject = text(subject)?;
    apply(function, subject.data_type, [subject])
}

/// A function of a number whose result has that number's FORMAT.
fn keeping_format(value: Expr, function: fn(Expr) -> Result<Expr>) -> Result<Expr> {
    let format = value.format().filter(|_| value.data_type.is_numeric()).map(str::to_owned);
    Ok(function(number(value)?)?.with_attributes(Attributes { format, ..Attributes::default() }))
}

fn null_if(value: Expr, other: Expr) -> Result<Expr> {
    let stand_in =
        Expr { attributes: value.attributes.clone(), ..Expr::column(ColumnId(0), value.data_type) };
    let (_, other) = comparable(stand_in, other)?;
    apply(Function::NullIf, value.data_type, [value, other])
}

fn hash_amp(function: fn(Arc<AmpMap>) -> Function, mut args: Args) -> Result<Expr> {
    match args.rest.next() {
        Some(bucket) => apply(function(args.map.clone()), Integer, [whole(bucket)?]),
        None => Ok(Expr::literal(Value::Exact(args.map.amp_count() as i128 - 1), Integer)),
    }
}
