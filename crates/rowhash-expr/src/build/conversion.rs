//! CAST, the postfix form and assignment: conversions, and the FORMAT that governs each.
//!
//! Invariant: a conversion to or from text goes by the FORMAT of the side that is not text. A phrase
//! that converts nothing only labels its operand, so a column stays a column.

use rowhash_core::{Attributes, CharacterSet, Code, Collation, ColumnDef, DataType, Error, Result, Value};

use super::{node, text, text_collation, varchar};
use crate::cast::{self, Converter, Format, Rules};
use crate::kernel::Operands;
use crate::recipe::Recipe;
use crate::{CastKind, Expr, Op, Scalar};

/// The phrases of `CAST(x AS ...)` or of `x (...)`: a type, attributes or both.
#[derive(Clone, Debug, Default)]
pub struct Conversion {
    pub data_type: Option<DataType>,
    pub collation: Option<Collation>,
    pub attributes: Attributes,
}

/// Converts `expr`, or refuses if no value of its type could be converted.
pub fn cast(expr: Expr, to: DataType, kind: CastKind) -> Result<Expr> {
    cast_by(expr, to, None, kind)
}

/// As an implicit [`cast`], where text is read by `format`.
pub(crate) fn read_as(expr: Expr, to: DataType, format: Option<&str>) -> Result<Expr> {
    cast_by(expr, to, format, CastKind::Implicit)
}

pub(crate) fn cast_by(expr: Expr, to: DataType, target_format: Option<&str>, kind: CastKind) -> Result<Expr> {
    let from = expr.data_type;
    cast::check(from, to)?;
    let Some(format) = governing_format(&expr, to, target_format) else {
        return Ok(if from == to { expr } else { node(Op::Cast(kind), vec![expr], to) });
    };
    let _recording = Recipe::Cast { to, format: target_format.map(str::to_owned), kind }.record([&expr]);
    let converter = Converter::new(from, to, Some(format), rules(&expr, kind))?;
    let can_fail = from.is_text() || kind == CastKind::Assign;
    let kernel = move |operands: Operands, _| converter.run(operands.vector(0));
    Ok(Scalar::new("CAST", format!("{from} {kind:?} {format}"), can_fail, kernel).call([expr], to))
}

fn governing_format<'a>(expr: &'a Expr, to: DataType, target_format: Option<&'a str>) -> Option<&'a str> {
    match (expr.data_type.is_text(), to.is_text()) {
        (true, false) => target_format,
        (false, true) if expr.data_type != DataType::Null => expr.format(),
        _ => None,
    }
}

fn rules(expr: &Expr, kind: CastKind) -> Rules {
    Rules { kind, lossless: false, constant: expr.as_literal().is_some() }
}

/// `CAST(expr AS phrases)` if `kind` is `Explicit`; the postfix form if it is `Implicit`.
pub fn converted(expr: Expr, phrases: Conversion, kind: CastKind) -> Result<Expr> {
    with_phrases(expr, phrases, |expr, to, format| cast_by(expr, to, format, kind))
}

/// TRYCAST: NULL where CAST would fail.
pub fn try_cast(expr: Expr, phrases: Conversion) -> Result<Expr> {
    with_phrases(expr, phrases, try_cast_by)
}

pub(crate) fn try_cast_by(expr: Expr, to: DataType, format: Option<&str>) -> Result<Expr> {
    let _recording = Recipe::TryCast { to, format: format.map(str::to_owned) }.record([&expr]);
    let (from, format) = (expr.data_type, governing_format(&expr, to, format));
    let converter = Converter::new(from, to, format, rules(&expr, CastKind::Explicit))?;
    // It is not strict: the planner may take a strict function of a value to have a value.
    let scalar = Scalar::lenient("TRYCAST", format!("{from} {format:?}"), false, move |args, _| {
        converter.run_or_null(args[0])
    });
    Ok(scalar.call([expr], to))
}

fn with_phrases(
    mut expr: Expr,
    phrases: Conversion,
    convert: impl FnOnce(Expr, DataType, Option<&str>) -> Result<Expr>,
) -> Result<Expr> {
    let Conversion { data_type, collation, attributes: mut new } = phrases;
    let mut old = expr.attributes.as_deref().cloned().unwrap_or_default();
    if let Some(to) = data_type {
        // In `n (CHAR(5), FORMAT '9(5)')` the format can only be the number's.
        if to.is_text()
            && !expr.data_type.is_text()
            && let Some(format) = new.format.take_if(|format| check_format(format, to).is_err())
        {
            expr = expr.with_attributes(Attributes { format: Some(format), ..Attributes::default() });
        }
        expr = convert(expr, to, new.format.as_deref())?;
        old = Attributes { title: old.title, ..Attributes::default() };
    }
    if let Some(collation) = collation {
        expr = with_collation(expr, collation)?;
    }
    if new.uppercase || new.character_set.is_some() {
        if data_type.is_some_and(|to| !to.is_text()) {
            let message = format!("UPPERCASE and CHARACTER SET describe text, not {}", expr.data_type);
            return Err(Error::new(Code::Syntax, message));
        }
        expr = constrained(text(expr)?, &new);
    }
    // A number that a phrase has turned into text leaves its FORMAT behind.
    let kept_format = old.format.filter(|format| check_format(format, expr.data_type).is_ok());
    new.format.as_deref().map_or(Ok(()), |format| check_format(format, expr.data_type))?;
    Ok(expr.with_attributes(Attributes {
        format: new.format.or(kept_format),
        title: new.title.or(old.title),
        character_set: new.character_set.or(old.character_set),
        uppercase: new.uppercase || old.uppercase,
    }))
}

/// `expr` as a value of `column`: read by the column's FORMAT, with its UPPERCASE and character set
/// applied. Only if `exact` is long text cut.
pub fn assign(expr: Expr, column: &ColumnDef, exact: bool) -> Result<Expr> {
    let to = column.data_type;
    let kind = if exact && (to.is_text() || to.is_bytes()) { CastKind::Implicit } else { CastKind::Assign };
    let value = cast_by(expr, to, column.attributes.format.as_deref(), kind)?;
    Ok(if to.is_text() { constrained(value, &column.attributes) } else { value })
}

/// Text under the UPPERCASE and CHARACTER SET of `attributes`.
pub(crate) fn constrained(text: Expr, attributes: &Attributes) -> Expr {
    let (latin, uppercase) = (attributes.character_set == Some(CharacterSet::Latin), attributes.uppercase);
    let is_ascii = matches!(text.as_literal(), Some(Value::Text(text)) if text.is_ascii());
    if !uppercase && (!latin || is_ascii) {
        return text;
    }
    let _recording = Recipe::Constrained(attributes.clone()).record([&text]);
    let (name, data_type) = (if uppercase { "UPPERCASE" } else { "LATIN" }, text.data_type);
    let kernel = move |operands: Operands, _| cast::constrain(operands.vector(0).clone(), latin, uppercase);
    Scalar::new(name, latin, latin, kernel).call([text], data_type)
}

/// The `(CASESPECIFIC)` and `(NOT CASESPECIFIC)` phrases.
pub fn with_collation(expr: Expr, collation: Collation) -> Result<Expr> {
    let expr = text(expr)?;
    let to = match expr.data_type {
        DataType::Char { length, .. } => DataType::Char { length, collation },
        other => varchar(cast::text_width(other, None), collation),
    };
    cast(expr, to, CastKind::Implicit)
}

/// The VARCHAR that holds `expr` as its FORMAT writes it.
pub(super) fn text_type(expr: &Expr) -> Result<DataType> {
    let from = expr.data_type;
    let format = expr.format().filter(|_| !from.is_text()).map(|format| Format::parse(format, from));
    Ok(varchar(cast::text_width(from, format.transpose()?.as_ref()), text_collation(from)))
}

/// The FORMAT of a type that declares none.
pub fn default_format(data_type: DataType) -> String {
    cast::default_format(data_type)
}

/// Refuses a FORMAT that is not one for this type.
pub fn check_format(format: &str, data_type: DataType) -> Result<()> {
    Format::parse(format, data_type).map(drop)
}
