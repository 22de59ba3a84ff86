//! Roots, logarithms, powers, trigonometry, WIDTH_BUCKET and RANDOM.
//!
//! Invariant: an argument outside a function's domain is an error, never a NaN or an infinity.

use rowhash_core::number::Number;
use rowhash_core::{Code, DataType, Error, Result, Value, Vector};

use super::{bad_input, partial};
use crate::build::function::{Args, Signature};
use crate::build::{self, convert};
use crate::kernel::Operands;
use crate::{Arithmetic, Expr, Scalar};

pub(super) const SIGNATURES: &[Signature] = &[
    (&["ACOS"], 1, 1, |args| within("ACOS", args, f64::acos, Code::BadArcArgument, |x| x.abs() <= 1.0)),
    (&["ACOSH"], 1, 1, |args| within("ACOSH", args, f64::acosh, Code::BadArcArgument, |x| x >= 1.0)),
    (&["ASIN"], 1, 1, |args| within("ASIN", args, f64::asin, Code::BadArcArgument, |x| x.abs() <= 1.0)),
    (&["ASINH"], 1, 1, |args| anywhere("ASINH", args, f64::asinh)),
    (&["ATAN"], 1, 1, |args| anywhere("ATAN", args, f64::atan)),
    (&["ATAN2"], 2, 2, |mut args| partial("ATAN2", [args.float()?, args.float()?], DataType::Float, atan2)),
    (&["ATANH"], 1, 1, |args| within("ATANH", args, f64::atanh, Code::BadArcArgument, |x| x.abs() < 1.0)),
    (&["COS"], 1, 1, |args| anywhere("COS", args, f64::cos)),
    (&["COSH"], 1, 1, |args| anywhere("COSH", args, f64::cosh)),
    (&["DEGREES"], 1, 1, |args| anywhere("DEGREES", args, f64::to_degrees)),
    (&["EXP"], 1, 1, |args| anywhere("EXP", args, f64::exp)),
    (&["LN"], 1, 1, |args| within("LN", args, f64::ln, Code::BadLn, |x| x > 0.0)),
    (&["LOG", "LOG10"], 1, 1, |args| within("LOG", args, f64::log10, Code::BadLogarithm, |x| x > 0.0)),
    (&["MOD"], 2, 2, |mut args| build::arithmetic(Arithmetic::Modulo, args.next(), args.next())),
    (&["PI"], 0, 0, |_| Ok(Expr::literal(Value::Float(std::f64::consts::PI), DataType::Float))),
    (&["POWER"], 2, 2, |mut args| {
        let (base, exponent) = (build::number(args.next())?, build::number(args.next())?);
        if base.data_type == DataType::Float || exponent.data_type == DataType::Float {
            return build::arithmetic(Arithmetic::Power, base, exponent);
        }
        partial(
            "POWER",
            [convert(base, DataType::Number)?, convert(exponent, DataType::Float)?],
            DataType::Number,
            power,
        )
    }),
    (&["RADIANS"], 1, 1, |args| anywhere("RADIANS", args, f64::to_radians)),
    (&["RANDOM"], 2, 2, random),
    (&["SIN"], 1, 1, |args| anywhere("SIN", args, f64::sin)),
    (&["SINH"], 1, 1, |args| anywhere("SINH", args, f64::sinh)),
    (&["SQRT"], 1, 1, |args| within("SQRT", args, f64::sqrt, Code::BadSquareRoot, |x| x >= 0.0)),
    (&["TAN"], 1, 1, |args| anywhere("TAN", args, f64::tan)),
    (&["TANH"], 1, 1, |args| anywhere("TANH", args, f64::tanh)),
    (&["WIDTH_BUCKET"], 4, 4, |mut args| {
        let args = [args.float()?, args.float()?, args.float()?, args.whole_or(0)?];
        partial("WIDTH_BUCKET", args, DataType::Integer, width_bucket)
    }),
];

fn anywhere(name: &'static str, args: Args, function: fn(f64) -> f64) -> Result<Expr> {
    within(name, args, function, Code::BadArgument, |_| true)
}

fn within(
    name: &'static str,
    mut args: Args,
    function: impl Fn(f64) -> f64 + Send + Sync + 'static,
    code: Code,
    in_domain: impl Fn(f64) -> bool + Send + Sync + 'static,
) -> Result<Expr> {
    let kernel = move |operands: Operands, _| {
        let argument = operands.floats(0);
        operands.make_float(|row| match argument(row) {
            x if in_domain(x) => Ok(function(x)),
            x => Err(Error::new(code, format!("{name} has no value for {x}"))),
        })
    };
    Ok(Scalar::new(name, "", true, kernel).call([args.float()?], DataType::Float))
}

/// The arguments are x, then y: the reverse of most languages.
fn atan2(operands: Operands) -> Result<Vector> {
    let (x, y) = (operands.floats(0), operands.floats(1));
    operands.make_float(|row| match (x(row), y(row)) {
        (0.0, 0.0) => Err(Error::new(Code::BadArcArgument, "ATAN2 has no value for 0 and 0")),
        // Adding zero turns -0 into 0, so that the angle is never minus pi.
        (x, y) => Ok((y + 0.0).atan2(x)),
    })
}

/// A whole exponent is applied in decimal; any other gives the 15 digits that a FLOAT is sure of.
fn power(operands: Operands) -> Result<Vector> {
    let (base, exponent) = (operands.numbers(0), operands.floats(1));
    operands.make_number(|row| {
        let (base, exponent) = (base(row), exponent(row));
        if base == Number::ZERO && exponent < 0.0 || base < Number::ZERO && exponent.fract() != 0.0 {
            return Err(Error::new(
                Code::BadPower,
                format!("{base} cannot be raised to the power {exponent}"),
            ));
        }
        if exponent.fract() == 0.0 && exponent.abs() <= f64::from(u32::MAX) {
            return Ok(whole_power(base, exponent as i64));
        }
        let rough = Some(base.to_f64().powf(exponent)).filter(|rough| rough.is_finite());
        Ok(rough.and_then(|rough| format!("{rough:.14E}").parse().ok()).and_then(Number::from_f64))
    })
}

fn whole_power(base: Number, exponent: i64) -> Option<Number> {
    let one = Number::new(1, 0);
    let power = (0..i64::BITS - exponent.abs().leading_zeros()).rev().try_fold(one, |power, bit| {
        let squared = power.checked_mul(power)?;
        if exponent.abs() >> bit & 1 == 1 { squared.checked_mul(base) } else { Some(squared) }
    });
    // The reciprocal of what is too great for a NUMBER is too small for one.
    if exponent < 0 { power.map_or(Some(Number::ZERO), |power| one.checked_div(power)) } else { power }
}

/// Bucket 0 and the one after the last hold what lies outside the bounds, which may descend.
fn width_bucket(operands: Operands) -> Result<Vector> {
    let (value, from, to, count) =
        (operands.floats(0), operands.floats(1), operands.floats(2), operands.ints(3));
    operands.make_exact(DataType::Integer, |row| {
        let (value, from, to, count) = (value(row), from(row), to(row), count(row));
        if from == to || count < 1 {
            return Err(bad_input("WIDTH_BUCKET needs two different bounds and 1 or more buckets".into()));
        }
        let before = (count as f64 * (value - from) / (to - from)).floor();
        Ok(Some(before.clamp(-1.0, count as f64) as i128 + 1))
    })
}

fn random(mut args: Args) -> Result<Expr> {
    let mut bound = || match args.next() {
        Expr { op: crate::Op::Literal(Value::Exact(bound)), data_type, .. }
            if data_type.scale() == Some(0) =>
        {
            i32::try_from(bound).ok().map(i64::from)
        }
        _ => None,
    };
    let Some((low, high)) = bound().zip(bound()).filter(|(low, high)| low <= high) else {
        return Err(Error::new(Code::Syntax, "the bounds must be INTEGER constants, the lower one first"));
    };
    let kernel = move |operands: Operands, _| {
        let mut generator = fastrand::Rng::new();
        Ok(Vector::ints((0..operands.len()).map(|_| generator.i64(low..=high)).collect()))
    };
    let bounds = [build::integer_literal(low), build::integer_literal(high)];
    Ok(Scalar::volatile("RANDOM", "", false, kernel).call(bounds, DataType::Integer))
}
