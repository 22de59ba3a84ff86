//! Variance, correlation, regression, skew and kurtosis, as formulas over central moments.

use rowhash_core::{Code, Error, Result};

/// The places of the arguments. A function of one has only the first.
const Y: usize = 0;
const X: usize = 1;

/// Takes the count, the moments, and what 1 is held as in each argument.
type Formula = fn(f64, &[f64], [f64; 2]) -> Option<f64>;

/// The name, the moments needed, each as the list of its factors, and the formula. The moments are those
/// of [`super::central`]: `[X]` is the sum, `[X, X]` is `n` times the sum of squared distances.
type Definition = (&'static str, &'static [&'static [usize]], Formula);

const CORRELATION: &[&[usize]] = &[&[Y, X], &[X, X], &[Y, Y]];

const DEFINITIONS: &[Definition] = &[
    ("VAR_POP", &[&[Y, Y]], |n, m, [y, _]| ratio(m[0], n * n * y * y)),
    ("VAR_SAMP", &[&[Y, Y]], |n, m, [y, _]| ratio(m[0], n * (n - 1.0) * y * y)),
    ("STDDEV_POP", &[&[Y, Y]], |n, m, [y, _]| Some(ratio(m[0], n * n)?.sqrt() / y)),
    ("STDDEV_SAMP", &[&[Y, Y]], |n, m, [y, _]| Some(ratio(m[0], n * (n - 1.0))?.sqrt() / y)),
    ("SKEW", &[&[Y, Y], &[Y, Y, Y]], |n, m, _| {
        ratio(ratio(m[1], m[0] * m[0].sqrt())? * (n * (n - 1.0)).sqrt(), n - 2.0)
    }),
    ("KURTOSIS", &[&[Y, Y], &[Y, Y, Y, Y]], |n, m, _| {
        let excess = (n + 1.0) * ratio(m[1], m[0] * m[0])? - 3.0 * (n - 1.0);
        ratio(excess * (n - 1.0), (n - 2.0) * (n - 3.0))
    }),
    ("COVAR_POP", &[&[Y, X]], |n, m, [y, x]| ratio(m[0], n * n * y * x)),
    ("COVAR_SAMP", &[&[Y, X]], |n, m, [y, x]| ratio(m[0], n * (n - 1.0) * y * x)),
    ("CORR", CORRELATION, |_, m, _| Some(ratio(m[0], root_of_product(m[1], m[2]))?.clamp(-1.0, 1.0))),
    ("REGR_R2", CORRELATION, |_, m, _| {
        Some(
            ratio(m[0], m[1]).map(|slope| ratio(m[0], m[2]).map_or(1.0, |inverse| slope * inverse))?.min(1.0),
        )
    }),
    ("REGR_COUNT", &[], |n, _, _| Some(n)),
    ("REGR_AVGX", &[&[X]], |n, m, [_, x]| ratio(m[0], n * x)),
    ("REGR_AVGY", &[&[Y]], |n, m, [y, _]| ratio(m[0], n * y)),
    ("REGR_SXX", &[&[X, X]], |n, m, [_, x]| ratio(m[0], n * x * x)),
    ("REGR_SXY", &[&[Y, X]], |n, m, [y, x]| ratio(m[0], n * y * x)),
    ("REGR_SYY", &[&[Y, Y]], |n, m, [y, _]| ratio(m[0], n * y * y)),
    ("REGR_SLOPE", &[&[Y, X], &[X, X]], |_, m, [y, x]| ratio(m[0] * x, m[1] * y)),
    ("REGR_INTERCEPT", &[&[Y, X], &[X, X], &[Y], &[X]], |n, m, [y, _]| {
        ratio(m[2] - ratio(m[0] * m[3], m[1])?, n * y)
    }),
];

pub fn definition(name: &str) -> Result<&'static Definition> {
    let unknown = || Error::new(Code::Unsupported, format!("the statistic {name} is not supported"));
    DEFINITIONS.iter().find(|(own, ..)| *own == name).ok_or_else(unknown)
}

fn ratio(dividend: f64, divisor: f64) -> Option<f64> {
    // Adding zero turns -0.0 into 0.0.
    (divisor != 0.0).then(|| dividend / divisor + 0.0)
}

/// One root is more accurate than two, as long as the product is in range.
fn root_of_product(a: f64, b: f64) -> f64 {
    if (a * b).is_normal() { (a * b).sqrt() } else { a.sqrt() * b.sqrt() }
}
