//! RANGE_N and CASE_N, which number the ranges or conditions that a value falls in, and PARTITION.
//!
//! Invariant: the ranges ascend without overlap, so one binary search finds a value's. EACH is never
//! written out: the place inside a range is computed.

use std::cmp::Ordering;

use rowhash_core::calendar::Civil;
use rowhash_core::clustering::{self, LevelCodes};
use rowhash_core::temporal::Unit;
use rowhash_core::{Code, DataType, Error, Layout, Result, Value, Vector};
use serde::{Deserialize, Serialize};

use crate::kernel::{Operands, bools, by_row};
use crate::recipe::Recipe;
use crate::{Expr, Function, Op, Scalar, build};

pub const MICROSECONDS_PER_DAY: i128 = 86_400_000_000;

/// `low AND high EACH step`, of constants. A bound of `None` is `*`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Range {
    pub low: Option<Expr>,
    /// `None` if the range ends just before the next.
    pub high: Option<Option<Expr>>,
    pub step: Option<Expr>,
}

/// The places after the last range or condition, from 1, of what matches nothing and what is unknown.
pub type Leftovers = [Option<u8>; 2];

pub fn case_n(conditions: Vec<Expr>, leftovers: Leftovers) -> Expr {
    let _recording = Recipe::CaseN(leftovers).record(&conditions);
    let [unmatched, unknown] = numbers(conditions.len() as i128, leftovers);
    let kernel = move |conditions: &[&Vector], _| {
        let len = conditions.iter().map(|condition| condition.len()).max().unwrap_or(1);
        let mut places = vec![unmatched; len];
        // The first condition that is not FALSE decides, so it is applied last.
        for (at, condition) in conditions.iter().enumerate().rev() {
            let (holds, is_null) =
                (by_row(bools(condition)), by_row(condition.nulls.as_deref().unwrap_or(&[false])));
            for (row, place) in places.iter_mut().enumerate() {
                *place = if is_null(row) {
                    unknown
                } else if holds(row) {
                    at as i64 + 1
                } else {
                    *place
                };
            }
        }
        Ok(vector(places))
    };
    Scalar::lenient("CASE_N", format!("{leftovers:?}"), false, kernel).call(conditions, DataType::Integer)
}

/// The numbers of the leftovers, with 0 for NULL.
fn numbers(count: i128, leftovers: Leftovers) -> [i64; 2] {
    leftovers.map(|place| place.map_or(0, |place| count as i64 + i64::from(place)))
}

fn vector(places: Vec<i64>) -> Vector {
    let nulls = places.contains(&0).then(|| places.iter().map(|&place| place == 0).collect());
    Vector::ints(places).with_nulls(nulls)
}

/// A range in the operand's own values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    pub low: Option<Value>,
    /// `None` if the span is open, or ends where the next begins.
    pub high: Option<Value>,
    pub step: Step,
    /// The partitions before it.
    pub before: i128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    None,
    Held(i128),
    /// `day` is the held length of a day.
    Months {
        count: i128,
        day: i128,
    },
}

impl Step {
    /// How many whole steps lie between two held values.
    pub fn between(self, low: i128, value: i128) -> i128 {
        match self {
            Self::None => 0,
            Self::Held(size) => ((value - low) as u64 / size as u64).into(),
            Self::Months { count, day } => {
                let ((first, start), (last, end)) = (month_of(low, day), month_of(value, day));
                (last - first - i128::from(end < start)) / count
            }
        }
    }

    /// The held value that lies so many steps after `low`, within its range.
    pub fn after(self, low: i128, steps: i128) -> i128 {
        match self {
            Self::None => low,
            Self::Held(size) => low + steps * size,
            Self::Months { count, day } => {
                let date = Civil::of(low.div_euclid(day) as i32).plus_months((steps * count) as i64);
                let days = date.and_then(Civil::days).expect("the range has such a day");
                i128::from(days) * day + low.rem_euclid(day)
            }
        }
    }
}

/// What a partitioning expression is made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Numbering {
    /// Those of RANGE_N. CASE_N has none, and its arguments are its conditions.
    pub spans: Vec<Span>,
    /// The partitions before the leftovers.
    pub count: u64,
    pub leftovers: Leftovers,
}

impl Numbering {
    /// `None` unless `expr` is a call of RANGE_N or CASE_N.
    pub fn of(expr: &Expr) -> Option<Self> {
        let Op::Call(Function::Scalar(scalar)) = &expr.op else { return None };
        let ((spans, count), leftovers) = match (scalar.name(), scalar.recipe()?) {
            ("RANGE_N", Recipe::RangeN(ranges, leftovers)) => {
                (spans(&expr.args[0], ranges.clone()).ok()?, leftovers)
            }
            ("CASE_N", Recipe::CaseN(leftovers)) => ((Vec::new(), expr.args.len() as i128), leftovers),
            _ => return None,
        };
        Some(Self { spans, count: count as u64, leftovers: *leftovers })
    }

    /// The partition of what matches nothing, and that of what is unknown.
    pub fn leftover_numbers(&self) -> [Option<u64>; 2] {
        let [unmatched, unknown] =
            self.leftovers.map(|place| place.map(|place| self.count + u64::from(place)));
        [unmatched, if let [Span { low: None, high: None, .. }] = self.spans[..] { Some(1) } else { unknown }]
    }

    pub fn leftover_count(&self) -> u64 {
        self.leftovers.into_iter().flatten().max().map_or(0, u64::from)
    }
}

/// A derived column, from a stored band key: 1, and each level's partitions before the row's own times its weight.
/// `suffix` follows PARTITION in its name.
pub fn number(key: Expr, levels: Vec<LevelCodes>, weights: Vec<u64>, suffix: String) -> Expr {
    let detail = format!("{suffix} {levels:?} {weights:?}");
    let _recording = Recipe::Partition(levels.clone(), weights.clone(), suffix).record([&key]);
    let before: u64 = levels.iter().zip(&weights).map(|(level, weight)| (level.count() - 1) * weight).sum();
    let kernel = move |operands: Operands, to| {
        let key = operands.exacts(0);
        let number = |row| clustering::partitions_before(&levels, &weights, key(row) as i64) + 1;
        operands.make_exact(to, |row| Ok(Some(number(row).into())))
    };
    let to = if before < i32::MAX as u64 { DataType::Integer } else { DataType::BigInt };
    Scalar::new("PARTITION", detail, false, kernel).call([key], to)
}

/// What [`number`] was given, if it made `expr`.
pub fn number_parts(expr: &Expr) -> Option<(&[LevelCodes], &[u64], &str)> {
    let Op::Call(Function::Scalar(scalar)) = &expr.op else { return None };
    let Recipe::Partition(levels, weights, suffix) = scalar.recipe()? else { return None };
    Some((levels, weights, suffix))
}

/// The months since the year 0, and the day and time within the month.
fn month_of(held: i128, day: i128) -> (i128, (u32, i64)) {
    let (held, day) = (held as i64, day as i64);
    let civil = Civil::of(held.div_euclid(day) as i32);
    (12 * i128::from(civil.year) + i128::from(civil.month), (civil.day, held.rem_euclid(day)))
}

fn invalid(message: &str) -> Error {
    Error::new(Code::Syntax, format!("in RANGE_N, {message}"))
}

pub fn range_n(operand: Expr, ranges: Vec<Range>, leftovers: Leftovers) -> Result<Expr> {
    let _recording = Recipe::RangeN(ranges.clone(), leftovers).record([&operand]);
    let operand = match operand.data_type {
        DataType::Timestamp { precision, zoned: true } => {
            build::convert(operand, DataType::Timestamp { precision, zoned: false })?
        }
        DataType::Date | DataType::Timestamp { .. } => operand,
        data_type if data_type.is_text() || data_type.is_integer() => operand,
        data_type if data_type.scale() == Some(0) || data_type == DataType::Null => {
            build::convert(operand, DataType::BigInt)?
        }
        other => {
            return Err(invalid(&format!(
                "the value must be an integer, a DATE, a TIMESTAMP or text, not {other}"
            )));
        }
    };
    let (spans, count) = spans(&operand, ranges)?;
    let greatest = count + leftovers.into_iter().flatten().max().map_or(0, i128::from);
    let holds = |data_type: &DataType| data_type.range().is_some_and(|(_, limit)| greatest <= limit);
    let to = [DataType::Integer, DataType::BigInt].into_iter().find(holds);
    let to = to.ok_or_else(|| invalid("there are more ranges than a BIGINT can number"))?;
    let [unmatched, mut unknown] = numbers(count, leftovers);
    if let [Span { low: None, high: None, .. }] = spans[..] {
        unknown = 1;
    }
    let (data_type, detail) = (operand.data_type, format!("{spans:?} {leftovers:?}"));
    let kernel = move |args: &[&Vector], _| {
        let operands = Operands::new([args[0]]);
        let places: Vec<_> = if data_type.layout() == Layout::Text {
            let (value, collation) = (operands.texts(0), data_type.collation());
            let order = |bound: &Value, row| match bound {
                Value::Text(bound) => collation.compare(bound, value(row)),
                _ => unreachable!("the bounds are text"),
            };
            operands.each(|row| {
                Ok(find(&spans, |bound| order(bound, row)).map_or(unmatched, |span| span.before as i64 + 1))
            })?
        } else {
            let value = operands.exacts(0);
            operands.each(|row| {
                let value = value(row);
                let place = |span: &Span| {
                    span.before + span.step.between(span.low.as_ref().map_or(0, held), value) + 1
                };
                Ok(find(&spans, |bound| held(bound).cmp(&value)).map_or(unmatched, |span| place(span) as i64))
            })?
        };
        Ok(vector(match &args[0].nulls {
            Some(nulls) => {
                crate::kernel::zip(&places, nulls, |place, null| if null { unknown } else { place })
            }
            None => places,
        }))
    };
    Ok(Scalar::lenient("RANGE_N", detail, false, kernel).call([operand], to))
}

fn held(value: &Value) -> i128 {
    if let Value::Exact(held) = *value { held } else { unreachable!("the bounds are exact") }
}

/// `order` compares a bound with the value.
fn find(spans: &[Span], order: impl Fn(&Value) -> Ordering) -> Option<&Span> {
    let started = spans.partition_point(|span| span.low.as_ref().is_none_or(|low| order(low).is_le()));
    spans[..started].last().filter(|span| span.high.as_ref().is_none_or(|high| order(high).is_ge()))
}

/// The spans, and the number of partitions in them.
fn spans(operand: &Expr, ranges: Vec<Range>) -> Result<(Vec<Span>, i128)> {
    let order = |a: &Value, b: &Value| match (a, b) {
        (Value::Text(a), Value::Text(b)) => operand.data_type.collation().compare(a, b),
        _ => held(a).cmp(&held(b)),
    };
    let (mut spans, last) = (Vec::<Span>::new(), ranges.len() - 1);
    for (at, Range { low, high, step }) in ranges.into_iter().enumerate() {
        match high {
            _ if low.is_none() && at > 0 => return Err(invalid("only the first range can start with *")),
            None if at == last => return Err(invalid("the last range needs an end")),
            Some(None) if at < last => return Err(invalid("only the last range can end with *")),
            _ if step.is_some() && (low.is_none() || matches!(high, Some(None))) => {
                return Err(invalid("a range with * cannot have EACH"));
            }
            _ => {}
        }
        let [low, high] =
            [low, high.flatten()].map(|written| written.map(|written| bound(operand, written)).transpose());
        let (low, high) = (low?, high?);
        let previous = spans.last().and_then(|span| span.high.as_ref().or(span.low.as_ref()));
        if previous.zip(low.as_ref()).is_some_and(|(previous, low)| order(previous, low).is_ge())
            || low.as_ref().zip(high.as_ref()).is_some_and(|(low, high)| order(low, high).is_gt())
        {
            return Err(invalid("the ranges must ascend without overlap"));
        }
        let step = step.map_or(Ok(Step::None), |step| step_of(operand.data_type, &step))?;
        if let (Step::Months { day, .. }, Some(low)) = (step, &low)
            && month_of(held(low), day).1.0 > 28
        {
            return Err(invalid("a range with a step of months or years must start by the 28th of a month"));
        }
        spans.push(Span { low, high, step, before: 0 });
    }
    let mut count = 0;
    for at in 0..spans.len() {
        spans[at].before = count;
        count += 1;
        if let Span { low: Some(low), high, step: step @ (Step::Held(_) | Step::Months { .. }), .. } =
            &spans[at]
        {
            let next = || spans[at + 1].low.as_ref().map_or(0, held) - 1;
            count += step.between(held(low), high.as_ref().map_or_else(next, held));
        }
    }
    Ok((spans, count))
}

fn bound(operand: &Expr, written: Expr) -> Result<Value> {
    let converted = match operand.data_type {
        data_type if data_type.is_text() => build::text(written)?,
        data_type if data_type.is_integer() && written.data_type.scale().is_some_and(|scale| scale > 0) => {
            return Err(invalid("a bound of an integer must be whole"));
        }
        data_type if data_type.is_integer() => build::convert(written, DataType::BigInt)?,
        DataType::Timestamp { .. } => {
            build::convert(written, DataType::Timestamp { precision: 6, zoned: false })?
        }
        data_type => build::convert(written, data_type)?,
    };
    if !converted.columns().is_empty() || converted.has_parameters() || converted.is_volatile() {
        return Err(invalid("a bound must be a constant"));
    }
    // A constant that is not folded has an error to raise.
    match crate::Evaluator::new(&converted).evaluate(&mut rowhash_core::Batch::new(1))?.value(0) {
        Value::Null => Err(invalid("a bound cannot be NULL")),
        value => Ok(value),
    }
}

fn step_of(operand: DataType, step: &Expr) -> Result<Step> {
    let Some(&Value::Exact(size @ 1..=0x7FFF_FFFF_FFFF_FFFF)) = step.as_literal() else {
        return Err(invalid("EACH needs a constant greater than zero"));
    };
    let day = if operand == DataType::Date { 1 } else { MICROSECONDS_PER_DAY };
    match (operand, step.data_type) {
        (_, written) if operand.is_integer() && written.scale() == Some(0) => Ok(Step::Held(size)),
        (DataType::Date | DataType::Timestamp { .. }, DataType::Interval(fields))
            if fields.last <= Unit::Month =>
        {
            Ok(Step::Months { count: size, day })
        }
        (DataType::Date, DataType::Interval(fields)) if fields.last == Unit::Day => {
            Ok(Step::Held(size / MICROSECONDS_PER_DAY))
        }
        (DataType::Timestamp { .. }, DataType::Interval(_)) => Ok(Step::Held(size)),
        (_, written) => Err(invalid(&format!("{written} is no step for a range of {operand}"))),
    }
}
