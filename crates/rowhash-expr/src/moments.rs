//! Variances, covariances and higher moments, from sums alone.
//!
//! Sums can be subtotalled, rolled up and slid along a window, but `n * SUM(x*x) - SUM(x)**2` loses
//! every digit when the values lie close together. So each power is cut into parts that are summed apart
//! without loss, and the subtraction is done in wider numbers.
//!
//! - An exact power is cut into limbs of 85 bits. The result is rounded once, at the end.
//! - A FLOAT power is cut into its first 26 bits, which add up exactly when the values are alike, and
//!   the rest. That leaves about 79 bits for the subtraction.

mod statistics;

use ethnum::{I256, U256};
use rowhash_core::{Bounds, DataType, Result, Values, Vector, simd};

use crate::build::{convert, number};
use crate::kernel::{Operands, by_row, count, zip};
use crate::recipe::Recipe;
use crate::{Expr, Scalar};

/// 2^41 limbs add up within DECIMAL(38,0).
const LIMB_BITS: u32 = 85;
const LIMBS_MAX: u32 = 3;
const LIMB: DataType = DataType::Decimal { precision: DataType::PRECISION_MAX, scale: 0 };

/// A sum of products. Each has a coefficient and the places of its factors, the count being first.
type Polynomial = &'static [(i128, &'static [usize])];

/// `values` as numbers of one kind: exact, if their products of `degree` factors fit the limbs.
pub fn operands(values: Vec<Expr>, degree: usize) -> Result<Vec<Expr>> {
    let values = values.into_iter().map(number).collect::<Result<Vec<_>>>()?;
    let fits = |value: &Expr| value.data_type.scale().is_some() && limbs(&vec![value; degree]) <= LIMBS_MAX;
    if values.iter().all(fits) {
        return Ok(values);
    }
    values.into_iter().map(|value| convert(value, DataType::Float)).collect()
}

/// With one factor, its sum. With `k`, the sum of the products of their distances from their means,
/// times `count ** (k - 1)`. Three or four factors must be the same value.
///
/// The result is a FLOAT in the units in which the factors are held, so it ignores their scales.
/// `sum` gives the SUM of an expression, with room for 38 digits.
pub fn central(factors: &[&Expr], count: Expr, sum: &mut dyn FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    let products = match factors {
        [_, _] => vec![&factors[..1], &factors[1..], factors],
        _ => (1..=factors.len()).map(|count| &factors[..count]).collect(),
    };
    // The arguments are the count and then the parts of each sum.
    let (mut arguments, mut starts) = (vec![count], vec![0, 1]);
    for product in products {
        for part in parts(product) {
            arguments.push(sum(part)?);
        }
        starts.push(arguments.len());
    }
    let is_square = factors.len().is_multiple_of(2) && factors[0] == factors[1];
    Ok(of_sums(factors.len(), is_square, starts, arguments))
}

/// The moment of `degree` factors. The parts of each sum begin among `arguments` at one of `starts`.
pub(crate) fn of_sums(degree: usize, is_square: bool, starts: Vec<usize>, arguments: Vec<Expr>) -> Expr {
    let _recording = Recipe::Moment { degree, is_square, starts: starts.clone() }.record(&arguments);
    let polynomial: Polynomial = match degree {
        1 => &[(1, &[1])],
        2 => &[(1, &[0, 3]), (-1, &[1, 2])],
        3 => &[(1, &[0, 0, 3]), (-3, &[0, 1, 2]), (2, &[1, 1, 1])],
        _ => &[(1, &[0, 0, 0, 4]), (-4, &[0, 0, 1, 3]), (6, &[0, 1, 1, 2]), (-3, &[1, 1, 1, 1])],
    };
    let detail = format!("{starts:?} {degree} {is_square}");
    let scalar = Scalar::new("MOMENT", detail, true, move |operands, _| {
        let sums = Sums {
            parts: (0..starts[starts.len() - 1]).map(|at| operands.values(at)).collect(),
            starts: &starts,
        };
        operands.make_float(|row| {
            let value =
                sums.evaluate::<i128>(polynomial, row).unwrap_or_else(|| sums.evaluate_wide(polynomial, row));
            Ok(if is_square && value < 0.0 { 0.0 } else { value })
        })
    });
    scalar.call(arguments, DataType::Float)
}

/// The statistic of this name, from the count and then the moments that it [needs](needed). `scales` are
/// those of its arguments.
pub fn statistic(name: &str, scales: [u8; 2], arguments: Vec<Expr>) -> Result<Expr> {
    let _recording = Recipe::Statistic { name: name.into(), scales }.record(&arguments);
    let (&(name, _, formula), detail) = (statistics::definition(name)?, format!("{scales:?}"));
    let units = scales.map(|scale| 10_i128.pow(scale.into()) as f64);
    let arguments =
        arguments.into_iter().map(|value| convert(value, DataType::Float)).collect::<Result<Vec<_>>>()?;
    let count = arguments.len();
    let scalar = Scalar::new(name, detail, true, move |operands, _| {
        let columns: Vec<_> = (0..count).map(|at| by_row(floats(operands.values(at)))).collect();
        let mut values = vec![0.0; count];
        let results = operands.each(|row| {
            values.iter_mut().zip(&columns).for_each(|(value, column)| *value = column(row));
            Ok(formula(values[0], &values[1..], units))
        })?;
        let nulls = simd::map(&results, |result| result.is_none());
        let vector = operands.make_float(|row| Ok(results[row].unwrap_or(0.0)))?;
        Ok(vector.with_nulls(nulls.contains(&true).then_some(nulls)))
    });
    Ok(scalar.call(arguments, DataType::Float))
}

/// The moments that a statistic is made of, each as the places of its factors among the arguments.
pub fn needed(name: &str) -> Result<&'static [&'static [usize]]> {
    Ok(statistics::definition(name)?.1)
}

fn floats(values: &Values) -> &[f64] {
    let Values::Float(values) = values else { unreachable!("the operand is a FLOAT") };
    values
}

fn limbs(factors: &[&Expr]) -> u32 {
    let bits =
        |factor: &&Expr| factor.data_type.range().map_or(0, |(_, max)| i128::BITS - max.leading_zeros());
    (factors.iter().map(bits).sum::<u32>() + 1).div_ceil(LIMB_BITS)
}

/// The parts of a product.
pub(crate) fn parts(factors: &[&Expr]) -> Vec<Expr> {
    let _recording = Recipe::Parts.record(factors.iter().copied());
    let (degree, arguments) = (factors.len(), || factors.iter().map(|&factor| factor.clone()));
    if factors[0].data_type == DataType::Float {
        let part =
            |rest| Scalar::new("PART", rest, true, move |operands, _| float_part(operands, degree, rest));
        return [false, true].map(|rest| part(rest).call(arguments(), DataType::Float)).into();
    }
    let limb = |limb| Scalar::new("LIMB", limb, false, move |operands, _| exact_part(operands, degree, limb));
    match limbs(factors) {
        1 if degree == 1 => arguments().collect(),
        count => (0..count).map(|place| limb(place).call(arguments(), LIMB)).collect(),
    }
}

fn float_part(operands: Operands, degree: usize, rest: bool) -> Result<Vector> {
    let mut products = simd::map(floats(operands.values(0)), |factor| Pair(factor, 0.0));
    for at in 1..degree {
        products =
            zip(&products, floats(operands.values(at)), |product, factor| product.product(Pair(factor, 0.0)));
    }
    let parts = simd::map(&products, move |Pair(high, low)| {
        let first = f64::from_bits(high.to_bits() & u64::MAX << 27);
        if rest { high - first + low } else { first }
    });
    if count(&simd::map(&parts, f64::is_finite)) < parts.len() {
        return operands.make_float(|row| Ok(parts[row]));
    }
    Ok(operands.finish(Values::Float(parts)))
}

/// A limb has the product's sign, so a small product has only a first limb.
fn exact_part(operands: Operands, degree: usize, limb: u32) -> Result<Vector> {
    let narrow = (0..degree).try_fold((vec![i64::from(limb == 0)], 1_u64), |(products, bound), at| {
        let Values::Int(values, bounds) = operands.values(at) else { return None };
        let bound = bound.checked_mul(bounds.magnitude()).filter(|&bound| bound < 1 << 63)?;
        Some((zip(&products, values, i64::wrapping_mul), bound))
    });
    if let Some((products, bound)) = narrow {
        let max = if limb == 0 { bound as i64 } else { 0 };
        return Ok(operands.finish(Values::Int(products, Bounds { min: -max, max })));
    }
    let factors: Vec<_> = (0..degree).map(|at| operands.exacts(at)).collect();
    operands.make_exact(LIMB, |row| {
        let (size, sign) =
            factors.iter().map(|factor| factor(row)).fold((U256::ONE, 1), |(size, sign), value| {
                (size.wrapping_mul(value.unsigned_abs().into()), sign * value.signum())
            });
        Ok(Some(sign * ((size >> (limb * LIMB_BITS)).as_i128() & ((1 << LIMB_BITS) - 1))))
    })
}

struct Sums<'a> {
    parts: Vec<&'a Values>,
    /// Where each sum's parts start, and then their number.
    starts: &'a [usize],
}

impl Sums<'_> {
    /// Terms may wrap around 256 bits as long as their total does not, which an estimate tells.
    fn evaluate_wide(&self, polynomial: Polynomial, row: usize) -> f64 {
        let estimate = self.evaluate::<Pair>(polynomial, row).unwrap_or(f64::NAN);
        let exact = (estimate.abs() < 1e76).then(|| self.evaluate::<I256>(polynomial, row));
        exact.flatten().unwrap_or(estimate)
    }

    /// `None` if `T` cannot hold it.
    fn evaluate<T: Wide>(&self, polynomial: Polynomial, row: usize) -> Option<f64> {
        let mut sums = [T::exact(0); 5];
        for (sum, ends) in sums.iter_mut().zip(self.starts.windows(2)) {
            for part in self.parts[ends[0]..ends[1]].iter().rev() {
                let shifted = || sum.times(T::exact(1 << LIMB_BITS));
                *sum = match part {
                    Values::Int(limbs, _) => shifted()?.plus(T::exact(by_row(limbs)(row).into()))?,
                    Values::Wide(limbs) => shifted()?.plus(T::exact(by_row(limbs)(row)))?,
                    _ => sum.plus(T::float(by_row(floats(part))(row))?)?,
                };
            }
        }
        let total = polynomial.iter().try_fold(T::exact(0), |total, &(coefficient, factors)| {
            total
                .plus(factors.iter().try_fold(T::exact(coefficient), |product, &at| product.times(sums[at]))?)
        });
        total.map(T::rounded)
    }
}

/// A number with more digits than a FLOAT. `None` is a result that it cannot hold.
trait Wide: Copy {
    fn exact(value: i128) -> Self;
    fn float(_value: f64) -> Option<Self> {
        None
    }
    fn plus(self, other: Self) -> Option<Self>;
    fn times(self, other: Self) -> Option<Self>;
    fn rounded(self) -> f64;
}

impl Wide for i128 {
    fn exact(value: i128) -> Self {
        value
    }
    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }
    fn times(self, other: Self) -> Option<Self> {
        self.checked_mul(other)
    }
    fn rounded(self) -> f64 {
        self as f64
    }
}

impl Wide for I256 {
    fn exact(value: i128) -> Self {
        value.into()
    }
    fn plus(self, other: Self) -> Option<Self> {
        Some(self.wrapping_add(other))
    }
    fn times(self, other: Self) -> Option<Self> {
        Some(self.wrapping_mul(other))
    }
    fn rounded(self) -> f64 {
        self.unsigned_abs().as_f64() * f64::from(self.signum128() as i8)
    }
}

/// A float, and what rounding took from it.
#[derive(Clone, Copy)]
struct Pair(f64, f64);

impl Pair {
    #[inline(always)]
    fn of_sum(a: f64, b: f64) -> Self {
        let sum = a + b;
        let from_b = sum - a;
        Self(sum, (a - (sum - from_b)) + (b - from_b))
    }

    #[inline(always)]
    fn product(self, other: Self) -> Self {
        let high = self.0 * other.0;
        Self::of_sum(high, self.0.mul_add(other.0, -high) + (self.0 * other.1 + self.1 * other.0))
    }
}

impl Wide for Pair {
    fn exact(value: i128) -> Self {
        Self(value as f64, (value - value as f64 as i128) as f64)
    }
    fn float(value: f64) -> Option<Self> {
        Some(Self(value, 0.0))
    }
    fn plus(self, other: Self) -> Option<Self> {
        let Self(high, low) = Self::of_sum(self.0, other.0);
        Some(Self::of_sum(high, low + (self.1 + other.1)))
    }
    fn times(self, other: Self) -> Option<Self> {
        Some(self.product(other))
    }
    fn rounded(self) -> f64 {
        self.0
    }
}
