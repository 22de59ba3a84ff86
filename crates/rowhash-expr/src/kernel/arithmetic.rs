//! Sums, products and quotients.
//!
//! Invariant: an unchecked loop runs only when the operands' bounds prove that every result fits
//! both 64 bits and its type.

use ethnum::U256;
use rowhash_core::{Bounds, Code, DataType, Error, Result, Values, Vector, simd};

use super::{Operands, by_row, count, ten_to, zip};
use crate::Arithmetic::{self, Add, Divide, Modulo, Multiply, Power, Subtract};

/// The least and the greatest value.
pub type Interval = (i128, i128);

pub fn apply(op: Arithmetic, operands: Operands, types: &[DataType], to: DataType) -> Result<Vector> {
    match op {
        _ if to == DataType::Float => float(op, operands),
        _ if to == DataType::Number => floating_number(op, operands),
        Add | Subtract | Multiply => exact(op, operands, to),
        Divide => quotient(operands, dividend_shift(types[0], types[1], to), to),
        Modulo | Power => remainder(operands, to),
    }
}

/// The power of ten by which a dividend is multiplied, for the quotient to have the scale of `to`.
pub fn dividend_shift(dividend: DataType, divisor: DataType, to: DataType) -> u8 {
    let [dividend, divisor, to] = [dividend, divisor, to].map(|data_type| data_type.scale().unwrap_or(0));
    to + divisor - dividend
}

fn checked(op: Arithmetic, a: i128, b: i128) -> Option<i128> {
    match op {
        Add => a.checked_add(b),
        Subtract => a.checked_sub(b),
        _ => a.checked_mul(b),
    }
}

/// Where a sum, difference or product lies, if that is certainly within `limits`.
pub fn interval(op: Arithmetic, left: Interval, right: Interval, limits: Interval) -> Option<Interval> {
    let (mut min, mut max) = (i128::MAX, i128::MIN);
    for (a, b) in [(left.0, right.0), (left.0, right.1), (left.1, right.0), (left.1, right.1)] {
        let corner = checked(op, a, b)?;
        (min, max) = (min.min(corner), max.max(corner));
    }
    (limits.0 <= min && max <= limits.1).then_some((min, max))
}

/// Adds, subtracts or multiplies held values.
pub fn exact(op: Arithmetic, operands: Operands, to: DataType) -> Result<Vector> {
    if let (Values::Int(left, left_bounds), Values::Int(right, right_bounds)) =
        (operands.values(0), operands.values(1))
    {
        let proven = unchecked(op, (left, *left_bounds), (right, *right_bounds), to)
            .or_else(|| unchecked(op, (left, Bounds::of(left)), (right, Bounds::of(right)), to));
        if let Some(values) = proven {
            return Ok(operands.finish(values));
        }
    }
    let (left, right) = (operands.exacts(0), operands.exacts(1));
    operands.make_exact(to, |row| Ok(checked(op, left(row), right(row))))
}

fn unchecked(
    op: Arithmetic,
    left: (&[i64], Bounds),
    right: (&[i64], Bounds),
    to: DataType,
) -> Option<Values> {
    let ((left, left_bounds), (right, right_bounds)) = (left, right);
    let wide = |bounds: Bounds| (bounds.min.into(), bounds.max.into());
    let (min, max) = interval(op, wide(left_bounds), wide(right_bounds), to.range()?)?;
    let bounds = Bounds { min: min.try_into().ok()?, max: max.try_into().ok()? };
    let values = match op {
        Add => zip(left, right, i64::wrapping_add),
        Subtract => zip(left, right, i64::wrapping_sub),
        // Most processors have a vector instruction only for 32-bit factors.
        _ if left_bounds.union(right_bounds).magnitude() < 1 << 31 => {
            zip(left, right, |a, b| i64::from(a as i32) * i64::from(b as i32))
        }
        _ => zip(left, right, i64::wrapping_mul),
    };
    Some(Values::Int(values, bounds))
}

/// `left * 10^shift / right`: rounded half to even for a DECIMAL, truncated for an integer.
pub fn quotient(operands: Operands, shift: u8, to: DataType) -> Result<Vector> {
    let quick = match to.is_integer() {
        true => in_floats(&operands, shift, to, |a, b| (a / b).trunc()),
        false => in_floats(&operands, shift, to, |a, b| a / b),
    };
    if let Some(values) = quick {
        return Ok(operands.finish(values));
    }
    let (left, right, rounds) = (operands.exacts(0), operands.exacts(1), !to.is_integer());
    operands.make_exact(to, |row| {
        let (dividend, divisor) = (left(row), nonzero(right(row))?);
        let size = divisor.unsigned_abs();
        Ok(divide(dividend.unsigned_abs(), shift, size).and_then(|(whole, rest)| {
            let up = rounds && 2 * rest + whole % 2 > size;
            let rounded = i128::try_from(whole).ok()?.checked_add(up.into())?;
            Some(if (dividend < 0) == (divisor < 0) { rounded } else { -rounded })
        }))
    })
}

/// Divides in floating point, which vectorises, and rounds the results half to even. `None` unless
/// no divisor is zero, the operands are small and every result fits.
///
/// Below 2^51 this is exact: a quotient that is not a multiple of one half is further from one than
/// rounding can move it.
fn in_floats(operands: &Operands, shift: u8, to: DataType, f: impl Fn(f64, f64) -> f64) -> Option<Values> {
    /// With this added, a float's low bits are a small integer in two's complement.
    const BIAS: f64 = (3_u64 << 51) as f64;
    let (Values::Int(left, _), Values::Int(right, _)) = (operands.values(0), operands.values(1)) else {
        return None;
    };
    // NULLIFZERO leaves its zeros in the slots of its NULLs.
    let nulls = operands.vector(1).nulls.as_ref();
    let filled = nulls.map(|nulls| simd::zip(right, nulls, |divisor, null| if null { 1 } else { divisor }));
    let right = filled.as_ref().unwrap_or(right);
    let (unit, divisors) = (10_u64.checked_pow(shift.into())?, Bounds::of(right));
    if divisors.min <= 0 && count(&simd::map(right, |divisor| divisor == 0)) > 0
        || Bounds::of(left).magnitude().checked_mul(unit)?.max(divisors.magnitude()) >= 1 << 51
    {
        return None;
    }
    let (bias, unit) = (BIAS.to_bits() as i64, unit as f64);
    let float = move |int: i64| f64::from_bits((int + bias) as u64) - BIAS;
    let results = zip(left, right, move |a, b| (f(float(a) * unit, float(b)) + BIAS).to_bits() as i64 - bias);
    let bounds = Bounds::of(&results);
    holds(to, bounds).then_some(Values::Int(results, bounds))
}

/// Whether an exact type has room for every value within `bounds`.
pub fn holds(data_type: DataType, bounds: Bounds) -> bool {
    data_type.range().is_some_and(|(min, max)| min <= i128::from(bounds.min) && i128::from(bounds.max) <= max)
}

/// The quotient and remainder of `dividend * 10^shift`, at the narrowest width that holds it.
#[inline(always)]
fn divide(dividend: u128, shift: u8, divisor: u128) -> Option<(u128, u128)> {
    let shifted = (shift <= DataType::PRECISION_MAX).then(|| dividend.checked_mul(ten_to(shift) as u128));
    match shifted.flatten() {
        Some(shifted) if (shifted | divisor) >> 64 == 0 => {
            let (shifted, divisor) = (shifted as u64, divisor as u64);
            Some(((shifted / divisor).into(), (shifted % divisor).into()))
        }
        Some(shifted) => Some((shifted / divisor, shifted % divisor)),
        // A dividend past 256 bits over a divisor of 38 digits has more than 38 digits.
        None => {
            let shifted = U256::new(10).pow(shift.into()).checked_mul(dividend.into())?;
            let (whole, rest) = shifted.div_rem(divisor.into());
            Some((whole.try_into().ok()?, rest.as_u128()))
        }
    }
}

/// Takes the sign of the dividend.
fn remainder(operands: Operands, to: DataType) -> Result<Vector> {
    if let Some(values) = in_floats(&operands, 0, to, |a, b| a - (a / b).trunc() * b) {
        return Ok(operands.finish(values));
    }
    let (left, right) = (operands.exacts(0), operands.exacts(1));
    operands.make_exact(to, |row| {
        let (dividend, divisor) = (left(row), nonzero(right(row))?);
        let divided = divide(dividend.unsigned_abs(), 0, divisor.unsigned_abs());
        Ok(divided.map(|(_, rest)| rest as i128 * dividend.signum()))
    })
}

fn nonzero<T: PartialEq + Default>(divisor: T) -> Result<T> {
    if divisor == T::default() {
        return Err(Error::new(Code::DivisionByZero, "division by zero")
            .hint("Divide by NULLIFZERO(x) to get NULL instead."));
    }
    Ok(divisor)
}

fn floating_number(op: Arithmetic, operands: Operands) -> Result<Vector> {
    let (left, right) = (operands.numbers(0), operands.numbers(1));
    operands.make_number(|row| {
        let (left, right) = (left(row), right(row));
        Ok(match op {
            Add => left.checked_add(right),
            Subtract => left.checked_add(right.negated()),
            Multiply => left.checked_mul(right),
            Divide => left.checked_div(nonzero(right)?),
            Modulo => left.checked_rem(nonzero(right)?),
            Power => unreachable!("a power is a FLOAT"),
        })
    })
}

fn float(op: Arithmetic, operands: Operands) -> Result<Vector> {
    let (Values::Float(left), Values::Float(right)) = (operands.values(0), operands.values(1)) else {
        unreachable!("a FLOAT result has FLOAT operands")
    };
    let results = match op {
        Add => zip(left, right, |a, b| a + b),
        Subtract => zip(left, right, |a, b| a - b),
        Multiply => zip(left, right, |a, b| a * b),
        Divide => zip(left, right, |a, b| a / b),
        Modulo => zip(left, right, |a, b| a % b),
        Power => zip(left, right, f64::powf),
    };
    if count(&simd::map(&results, f64::is_finite)) == results.len() {
        return Ok(operands.finish(Values::Float(results)));
    }
    let (left, right) = (by_row(left), by_row(right));
    operands.make_float(|row| match op {
        Divide | Modulo => nonzero(right(row)).map(|_| results[row]),
        Power if results[row].is_nan() || (left(row) == 0.0 && right(row) < 0.0) => {
            Err(Error::new(Code::BadPower, format!("{} ** {} has no value", left(row), right(row))))
        }
        _ => Ok(results[row]),
    })
}
