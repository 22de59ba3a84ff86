//! Sums, differences and products of times and intervals, and OVERLAPS.
//!
//! Invariant: an interval that results has room for four digits in its first field, and is cut
//! towards zero to its last.

use ethnum::I256;
use rowhash_core::DataType::{self, BigInt, Date, Integer, Interval, Null, Time, Timestamp};
use rowhash_core::calendar::Civil;
use rowhash_core::temporal::{DAY, FRACTION_MAX, IntervalType, Moment, Unit};
use rowhash_core::{Code, Error, Result, Value, Values, Vector};

use super::moments::{self, join, split};
use super::typing::{fraction, has_date, has_time, restyled, spanning, without_zone};
use super::{check, common_type, implicit, invalid_operation, overflow};
use crate::Arithmetic::{self, Add, Divide, Multiply, Subtract};
use crate::kernel::arithmetic::exact;
use crate::kernel::{Operands, ten_to};
use crate::recipe::Recipe;
use crate::{Expr, Function, Op, Scalar, build};

/// What adding months does when the new month is too short for the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingDay {
    MonthEnd,
    /// As `MonthEnd`, and the end of a month always leads to the end of another.
    StaysAtMonthEnd,
    Fails,
}

impl MissingDay {
    /// `None` outside the calendar.
    #[inline]
    pub fn add_months(self, day: i32, months: i64) -> Result<Option<i32>> {
        let from = Civil::of(day);
        let Some(to) = from.plus_months(months) else { return Ok(None) };
        let day = match self {
            Self::Fails if to.day > to.days_in_month() => {
                return Err(Error::new(
                    Code::InvalidDate,
                    format!("invalid date: the interval leads from {from} to {to}"),
                )
                .hint("ADD_MONTHS gives the last day of the month instead."));
            }
            Self::StaysAtMonthEnd if from.day == from.days_in_month() => to.days_in_month(),
            _ => to.day.min(to.days_in_month()),
        };
        Ok(Civil { day, ..to }.days())
    }
}

/// For operands of which at least one is temporal.
pub(crate) fn arithmetic(operator: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
    let _recording = Recipe::TemporalArithmetic(operator).record([&left, &right]);
    let (a, b) = (left.data_type, right.data_type);
    let is_factor = |data_type: DataType| data_type.is_numeric() || data_type.is_text() || data_type == Null;
    let hint = match (a, operator, b) {
        (Interval(a), Add | Subtract, Interval(b)) if a.counts_months() == b.counts_months() => {
            return Ok(checked_sum(operator, [left, right], Interval(spanning(a, b).widened())));
        }
        (Interval(_), Add | Subtract, Interval(_)) => {
            "A month has no fixed number of days. Add each to a date in turn."
        }
        (Interval(fields), Multiply | Divide, _) if is_factor(b) => {
            return scaled(operator, left, right, fields.widened());
        }
        (_, Multiply, Interval(fields)) if is_factor(a) => {
            return scaled(operator, right, left, fields.widened());
        }
        (Null, Add | Subtract, own) | (own, Add | Subtract, Null) => {
            return Ok(Expr::literal(Value::Null, own));
        }
        (Interval(fields), Add | Subtract, number) | (number, Add | Subtract, Interval(fields))
            if number.is_numeric() =>
        {
            check(a, b)?;
            let to = Interval(fields.widened());
            return Ok(checked_sum(operator, [implicit(left, to)?, implicit(right, to)?], to));
        }
        (_, Add | Subtract, Interval(fields)) => return shifted(operator, left, right, fields),
        (Interval(fields), Add, _) => return shifted(operator, right, left, fields),
        (Time { .. } | Timestamp { .. } | Date, Subtract, Time { .. } | Timestamp { .. } | Date) => {
            "Say which fields the difference has, as in (a - b) DAY(4) TO SECOND."
        }
        _ => "Add or subtract an interval, as in x + INTERVAL '1' HOUR.",
    };
    Err(invalid_operation(format!("{a} {operator} {b} has no meaning")).hint(hint))
}

pub(crate) fn negate(operand: Expr) -> Result<Expr> {
    let _recording = Recipe::NegateInterval.record([&operand]);
    change_sign("NEGATE", operand, i64::wrapping_neg)
}

pub(crate) fn abs(operand: Expr) -> Result<Expr> {
    change_sign("ABS", operand, i64::wrapping_abs)
}

fn change_sign(
    name: &'static str,
    operand: Expr,
    change: impl Fn(i64) -> i64 + Send + Sync + 'static,
) -> Result<Expr> {
    let to @ Interval(_) = operand.data_type else {
        return Err(invalid_operation(format!("{} has no sign", operand.data_type)));
    };
    Ok(Scalar::new(name, "interval", false, move |operands, _| Ok(moments::map(operands, &change)))
        .call([operand], to))
}

fn name(operator: Arithmetic) -> &'static str {
    match operator {
        Add => "ADD",
        Subtract => "SUBTRACT",
        Multiply => "MULTIPLY",
        _ => "DIVIDE",
    }
}

/// Adds or subtracts held values, unchecked where their bounds allow.
fn checked_sum(operator: Arithmetic, args: [Expr; 2], to: DataType) -> Expr {
    let kernel = move |operands: Operands, to| {
        exact(operator, operands, to).map_err(|error| overflow(to).at_row(error.row().unwrap_or(0)))
    };
    Scalar::new(name(operator), "held", true, kernel).call(args, to)
}

/// A date or time plus or minus an interval.
fn shifted(operator: Arithmetic, start: Expr, length: Expr, fields: IntervalType) -> Result<Expr> {
    let start = match start.data_type {
        text if text.is_text() && fields.last <= Unit::Day => implicit(start, Date)?,
        text if text.is_text() => implicit(start, Timestamp { precision: FRACTION_MAX, zoned: false })?,
        _ => start,
    };
    let from = start.data_type;
    if (fields.first <= Unit::Day && !has_date(from)) || (fields.last > Unit::Day && !has_time(from)) {
        let hint = if from == Date {
            "CAST the date to TIMESTAMP first."
        } else {
            "An interval for a TIME starts at HOUR."
        };
        return Err(invalid_operation(format!("{from} lacks a field of INTERVAL {fields}")).hint(hint));
    }
    if fields.counts_months() {
        let length = if operator == Subtract { negate(length)? } else { length };
        let months = IntervalType {
            first: Unit::Month,
            last: Unit::Month,
            precision: IntervalType::LONG_PRECISION_MAX,
            fraction: 0,
        };
        return Ok(add_months(
            start,
            implicit(implicit(length, Interval(months))?, BigInt)?,
            MissingDay::Fails,
        ));
    }
    if from == Date {
        return build::arithmetic(operator, start, implicit(length, Integer)?);
    }
    let to = restyled(from, fraction(from).max(fields.fraction), from.is_zoned());
    if let Timestamp { zoned: false, .. } = to {
        return Ok(checked_sum(operator, [start, length], to));
    }
    let sign = if operator == Subtract { -1 } else { 1 };
    let kernel = move |operands: Operands, to| {
        let (start, length) = (moments::read(&operands, 0, from), operands.ints(1));
        moments::make(operands, to, |row| {
            Ok(Moment { utc: start(row).utc + sign * length(row), ..start(row) })
        })
    };
    Ok(Scalar::new(name(operator), from, true, kernel).call([start, length], to))
}

/// Moves a DATE or TIMESTAMP by an integer number of months, in its own zone.
pub fn add_months(start: Expr, months: Expr, missing_day: MissingDay) -> Expr {
    let from = start.data_type;
    let (name, for_dates) = match missing_day {
        MissingDay::MonthEnd => ("ADD_MONTHS", Some(Function::AddMonths)),
        MissingDay::Fails => ("ADD_MONTH_INTERVAL", Some(Function::AddMonthInterval)),
        MissingDay::StaysAtMonthEnd => ("OADD_MONTHS", None),
    };
    if let (Date, Some(function)) = (from, for_dates) {
        return Expr::new(Op::Call(function), vec![start, months], Date).fold_root();
    }
    let kernel = move |operands: Operands, to| {
        let (start, months) = (moments::read(&operands, 0, from), operands.ints(1));
        moments::make(operands, to, |row| {
            let (start, months) = (start(row), months(row));
            let (day, time) = split(start.local());
            let day = missing_day.add_months(day, months)?.ok_or_else(|| overflow(to))?;
            Ok(Moment::from_local(join(day, time), start.offset))
        })
    };
    Scalar::new(name, from, true, kernel).call([start, months], from)
}

/// `expr` as a number with a fixed point, and its decimals.
pub fn fixed_point(expr: Expr) -> Result<(Expr, u8)> {
    let number = build::number(expr)?;
    match number.data_type.scale() {
        Some(scale) => Ok((number, scale)),
        None => {
            Ok((implicit(number, DataType::Decimal { precision: DataType::PRECISION_MAX, scale: 18 })?, 18))
        }
    }
}

/// `a * b / divisor`, cut towards zero, if it fits.
#[inline]
pub fn ratio(a: i64, b: i128, divisor: i128) -> Option<i64> {
    match i128::from(a).checked_mul(b) {
        Some(product) if divisor == 1 => product.try_into().ok(),
        Some(product) => product.checked_div(divisor)?.try_into().ok(),
        None => (I256::from(a) * I256::from(b) / I256::from(divisor)).try_into().ok(),
    }
}

/// An interval for each row, from its number of steps; `None` is an overflow.
pub fn make_steps(
    operands: Operands,
    fields: IntervalType,
    mut steps: impl FnMut(usize) -> Result<Option<i64>>,
) -> Result<Vector> {
    let (step, most) = (fields.step(), (fields.greatest() / fields.step()) as u64);
    let mut fitted = |row| {
        steps(row)?.filter(|steps| steps.unsigned_abs() <= most).ok_or_else(|| overflow(Interval(fields)))
    };
    let held = operands.each(|row| Ok(fitted(row)? * step))?;
    Ok(operands.finish(Vector::ints(held).values))
}

/// An interval times or divided by a number.
fn scaled(operator: Arithmetic, length: Expr, factor: Expr, fields: IntervalType) -> Result<Expr> {
    let (factor, scale) = fixed_point(factor)?;
    let kernel = move |operands: Operands, _| {
        let (length, factor, unit, step) =
            (operands.ints(0), operands.exacts(1), ten_to(scale), fields.step());
        make_steps(operands, fields, |row| match (length(row) / step, factor(row)) {
            (steps, factor) if operator == Multiply => Ok(ratio(steps, factor, unit)),
            (_, 0) => Err(Error::new(Code::DivisionByZero, "division by zero")),
            (steps, divisor) => Ok(ratio(steps, unit, divisor)),
        })
    };
    Ok(Scalar::new(name(operator), scale, true, kernel).call([length, factor], Interval(fields)))
}

/// `(left - right) fields`. Both are first cut to the last field, so it counts the boundaries crossed.
pub fn difference(left: Expr, right: Expr, fields: IntervalType) -> Result<Expr> {
    let _recording = Recipe::Difference(fields).record([&left, &right]);
    let (a, b, to) = (left.data_type, right.data_type, Interval(fields));
    let [left, right] = match (a, b) {
        (Null, _) | (_, Null) => return Ok(Expr::literal(Value::Null, to)),
        (Interval(_), Interval(_)) => return implicit(arithmetic(Subtract, left, right)?, to),
        _ if a.is_text() && (has_date(b) || has_time(b)) => [implicit(left, b)?, right],
        _ if b.is_text() && (has_date(a) || has_time(a)) => [left, implicit(right, a)?],
        _ => [left, right],
    };
    let (a, b) = (left.data_type, right.data_type);
    if !(has_date(a) && has_date(b)
        || matches!((a, b), (Time { .. }, Time { .. })) && fields.first >= Unit::Day)
    {
        return Err(invalid_operation(format!("{a} - {b} cannot be an {to}")).hint(
            "A unit after a difference makes it an interval. Write AS before a unit that is an alias.",
        ));
    }
    let kernel = move |operands: Operands, _| {
        let (left, right) = (moments::read(&operands, 0, a), moments::read(&operands, 1, b));
        let step = fields.step();
        let steps = |moment: Moment| match fields.counts_months() {
            true => Civil::of(moment.utc.div_euclid(DAY) as i32).month_number() / step,
            false => moment.utc.div_euclid(step),
        };
        make_steps(operands, fields, |row| Ok(Some(steps(left(row)) - steps(right(row)))))
    };
    Ok(Scalar::new("DIFFERENCE", format!("{a} {b} {fields}"), true, kernel).call([left, right], to))
}

/// Whether two spans, each a start and an end in any order, have a moment in common. A span holds its
/// start but not its end, unless the two are the same.
pub fn overlaps(left: [Expr; 2], right: [Expr; 2]) -> Result<Expr> {
    let _recording = Recipe::Overlaps.record(left.iter().chain(&right));
    let ends: Vec<_> = left.into_iter().chain(right).collect();
    let mut types = ends.iter().map(|end| end.data_type).filter(|&own| own != Null && !own.is_text());
    let first = types.next().unwrap_or(Date);
    let shared = types.try_fold(first, |all, own| if all == own { Ok(all) } else { common_type(all, own) });
    let Some(shared) = shared.ok().filter(|&shared| has_date(shared) || has_time(shared)) else {
        return Err(invalid_operation("OVERLAPS compares spans of dates, of times or of timestamps".into()));
    };
    let shared = without_zone(shared);
    let args = ends.into_iter().map(|end| implicit(end, shared)).collect::<Result<Vec<_>>>()?;
    let kernel = |args: &[&Vector], _| {
        let end = |at: usize, row: usize| {
            let Values::Int(values, _) = &args[at].values else { unreachable!("the operand has no zone") };
            let row = row.min(values.len() - 1);
            (!args[at].is_null(row)).then_some(values[row])
        };
        let rows = 0..args.iter().map(|arg| arg.len()).max().unwrap_or(1);
        let answers = rows.map(|row| spans_overlap([end(0, row), end(1, row)], [end(2, row), end(3, row)]));
        let (values, nulls) = answers.map(|answer| (answer == Some(true), answer.is_none())).unzip();
        Ok(Vector::from(Values::Bool(values)).with_nulls(Some(nulls)))
    };
    Ok(Scalar::lenient("OVERLAPS", "", false, kernel).call(args, DataType::Boolean))
}

/// A span with one NULL starts at the other value, and its end is unknown.
fn spans_overlap(left: [Option<i64>; 2], right: [Option<i64>; 2]) -> Option<bool> {
    let ordered = |span: [Option<i64>; 2]| match span {
        [Some(a), Some(b)] => Some((i64::min(a, b), Some(i64::max(a, b)))),
        [a, b] => Some((a.or(b)?, None)),
    };
    let (left, right) = (ordered(left)?, ordered(right)?);
    let ((early_start, early_end), (late_start, late_end)) = (left.min(right), left.max(right));
    if early_start < late_start && late_start < early_end? {
        return Some(true);
    }
    early_end.and(late_end).map(|_| early_start == late_start)
}
