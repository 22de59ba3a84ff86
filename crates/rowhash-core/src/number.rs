//! NUMBER with a floating point: its arithmetic, and the bytes that hold it.
//!
//! ```text
//! zero       80
//! 123.4      C2 02 18 29      the power of 100 plus C1, then 01 23 40, each plus 1
//! -123.4     3D 64 4E 3D 66   the first byte inverted, each pair taken from 101, then 102
//! ```
//!
//! Invariant: equal values have the same bytes, and bytes sort as the values do. So storage, sorting,
//! grouping and joins treat a NUMBER as they treat VARBYTE.

mod digits;

use std::cmp::Ordering;
use std::fmt;

use ethnum::{I256, U256};

use self::digits::without_zeros;
pub use self::digits::{digit_count, float_parts, push_decimal, push_digits, ten_to, write_digits};
use crate::Value;

const DIGITS_MAX: u32 = 38;
/// The powers of ten at which the first digit can stand.
const POWERS: std::ops::RangeInclusive<i64> = -130..=125;
const ZERO_BYTE: u8 = 0x80;
/// Ends a negative number, which must sort after those that go on with more digits.
const NEGATIVE_END: u8 = 102;

/// What becomes of the digits that a number has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfEven,
    HalfAway,
    Truncate,
    Floor,
    Ceiling,
}

impl Rounding {
    /// `value`, which has at most 38 digits, without its last `count` digits.
    #[inline]
    pub fn drop_digits(self, value: i128, count: u64) -> i128 {
        let size = value.unsigned_abs();
        let unit = if count > DIGITS_MAX.into() { u128::MAX } else { ten_to(count as u8) as u128 };
        let (kept, rest) = match (size | unit) >> 64 {
            0 => ((size as u64 / unit as u64).into(), (size as u64 % unit as u64).into()),
            _ => (size / unit, size % unit),
        };
        let up = match self {
            Self::HalfEven => 2 * rest + kept % 2 > unit,
            Self::HalfAway => 2 * rest >= unit,
            Self::Truncate => false,
            Self::Floor => rest > 0 && value < 0,
            Self::Ceiling => rest > 0 && value > 0,
        };
        (kept as i128 + i128::from(up)) * value.signum()
    }
}

/// `digits * 10^exponent`, with at most 38 digits, of which the last is not zero.
///
/// A result with more digits is rounded half away from zero. One that is too small becomes zero,
/// and one that is too large is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Number {
    digits: i128,
    exponent: i32,
}

impl Number {
    pub const ZERO: Self = Self { digits: 0, exponent: 0 };

    /// The value of an integer or a DECIMAL.
    #[inline]
    pub fn new(held: i128, scale: u8) -> Self {
        Self::from_parts(held, -i64::from(scale)).expect("39 digits are within the range")
    }

    #[inline]
    pub fn from_parts(mut digits: i128, mut exponent: i64) -> Option<Self> {
        if digits == 0 {
            return Some(Self::ZERO);
        }
        if let Ok(mut narrow) = i64::try_from(digits) {
            while narrow % 10 == 0 {
                (narrow, exponent) = (narrow / 10, exponent + 1);
            }
            digits = narrow.into();
        } else if digit_count(digits) > DIGITS_MAX {
            return Self::from_wide(digits < 0, digits.unsigned_abs().into(), exponent);
        } else {
            let (size, zeros) = without_zeros(digits.unsigned_abs());
            (digits, exponent) = (size as i128 * digits.signum(), exponent + i64::from(zeros));
        }
        match exponent + i64::from(digit_count(digits)) - 1 {
            first if POWERS.contains(&first) => Some(Self { digits, exponent: exponent as i32 }),
            first => (first < 0).then_some(Self::ZERO),
        }
    }

    fn from_wide(negative: bool, size: U256, exponent: i64) -> Option<Self> {
        let (high, _) = size.div_rem(wide_unit(DIGITS_MAX));
        let excess = match i128::try_from(high) {
            Ok(high) => digit_count(high),
            Err(_) => DIGITS_MAX + 1,
        };
        let unit = wide_unit(excess);
        let (kept, rest) = size.div_rem(unit);
        let rounded = kept.as_i128() + i128::from(rest * 2 >= unit);
        let (rounded, carry) =
            if rounded == ten_to(DIGITS_MAX as u8) { (1, DIGITS_MAX) } else { (rounded, 0) };
        Self::from_parts(if negative { -rounded } else { rounded }, exponent + i64::from(excess + carry))
    }

    /// Goes by the printed digits, so 0.1E0 becomes 0.1.
    pub fn from_f64(value: f64) -> Option<Self> {
        let (digits, exponent) = float_parts(value);
        Self::from_parts(digits, exponent.into())
    }

    /// The digits, and the power of ten of the last.
    pub fn parts(self) -> (i128, i32) {
        (self.digits, self.exponent)
    }

    /// The nearest FLOAT.
    pub fn to_f64(self) -> f64 {
        if self.digits.unsigned_abs() <= 1 << 53 && self.exponent.abs() <= 22 {
            let (digits, unit) = (self.digits as f64, ten_to(self.exponent.unsigned_abs() as u8) as f64);
            return if self.exponent < 0 { digits / unit } else { digits * unit };
        }
        format!("{}e{}", self.digits, self.exponent).parse().expect("digits and an exponent are a FLOAT")
    }

    /// As an exact type of this scale holds it, if 128 bits do.
    pub fn held(self, scale: u8, rounding: Rounding) -> Option<i128> {
        match self.exponent + i32::from(scale) {
            shift @ ..0 => Some(rounding.drop_digits(self.digits, shift.unsigned_abs().into())),
            shift => shifted(self.digits, shift as u32),
        }
    }

    /// With no digit more than `decimals` places after the point.
    pub fn round(self, decimals: i64, rounding: Rounding) -> Option<Self> {
        let last = -decimals.clamp(-1000, 1000);
        match last - i64::from(self.exponent) {
            ..=0 => Some(self),
            dropped => Self::from_parts(rounding.drop_digits(self.digits, dropped as u64), last),
        }
    }

    #[must_use]
    pub fn negated(self) -> Self {
        Self { digits: -self.digits, ..self }
    }

    #[must_use]
    pub fn abs(self) -> Self {
        Self { digits: self.digits.abs(), ..self }
    }

    #[inline]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let (high, low) = if self.exponent >= other.exponent { (self, other) } else { (other, self) };
        let gap = high.exponent.abs_diff(low.exponent);
        if let Some(sum) = shifted(high.digits, gap).and_then(|high| high.checked_add(low.digits)) {
            return Self::from_parts(sum, low.exponent.into());
        }
        if low.digits == 0 {
            return Some(high);
        }
        // What 76 digits have no room for can only break a tie, so one last digit stands for it.
        let shift = gap.min(2 * DIGITS_MAX - digit_count(high.digits));
        let low_digits = if shift == gap {
            low.digits
        } else {
            let [floor, ceiling] = [Rounding::Floor, Rounding::Ceiling]
                .map(|rounding| rounding.drop_digits(low.digits, (gap - shift + 1).into()));
            5 * (floor + ceiling)
        };
        let sum = I256::new(high.digits) * wide_unit(shift).as_i256() + low_digits;
        Self::from_wide(sum < 0, sum.unsigned_abs(), i64::from(high.exponent) - i64::from(shift))
    }

    #[inline]
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        let exponent = i64::from(self.exponent + other.exponent);
        match self.digits.checked_mul(other.digits) {
            Some(product) => Self::from_parts(product, exponent),
            None => {
                Self::from_wide((self.digits < 0) != (other.digits < 0), self.size() * other.size(), exponent)
            }
        }
    }

    pub fn checked_div(self, divisor: Self) -> Option<Self> {
        if self.digits == 0 || divisor.digits == 0 {
            return (divisor.digits != 0).then_some(Self::ZERO);
        }
        let (count, divisor_count) = (digit_count(self.digits), digit_count(divisor.digits));
        let filled = |number: Self, count: u32| number.digits.abs() * ten_to((DIGITS_MAX - count) as u8);
        // The quotient gets exactly 38 digits, and the remainder decides the rounding.
        let is_larger = filled(self, count) >= filled(divisor, divisor_count);
        let shift = DIGITS_MAX + divisor_count - count - u32::from(is_larger);
        let size = divisor.digits.unsigned_abs();
        let (quotient, rest) = divide(self.size() * wide_unit(shift), size);
        let rounded = (quotient + u128::from(2 * rest >= size)) as i128;
        let exponent = i64::from(self.exponent - divisor.exponent) - i64::from(shift);
        Self::from_parts(if (self.digits < 0) == (divisor.digits < 0) { rounded } else { -rounded }, exponent)
    }

    /// Exact, and with the sign of the dividend.
    pub fn checked_rem(self, divisor: Self) -> Option<Self> {
        if self.abs() < divisor.abs() {
            return Some(self);
        }
        let exponent = self.exponent.min(divisor.exponent);
        let modulus = divisor.size() * wide_unit(divisor.exponent.abs_diff(exponent).min(DIGITS_MAX));
        let (mut rest, mut zeros) = (self.size().checked_rem(modulus)?, self.exponent.abs_diff(exponent));
        while zeros > 0 {
            let step = zeros.min(DIGITS_MAX);
            (rest, zeros) = (rest * wide_unit(step) % modulus, zeros - step);
        }
        Self::from_wide(self.digits < 0, rest, exponent.into())
    }

    fn size(self) -> U256 {
        self.digits.unsigned_abs().into()
    }

    /// Appends the bytes that hold the number.
    pub fn encode(self, out: &mut Vec<u8>) {
        if self.digits == 0 {
            return out.push(ZERO_BYTE);
        }
        // The zeros round the digits fill up the first and last pairs.
        let mut buffer = [b'0'; 88];
        let count = write_digits(self.digits, buffer[1..].first_chunk_mut().expect("it has room")).len();
        let first = self.exponent + count as i32 - 1;
        let (negative, head) = (self.digits < 0, (first.div_euclid(2) + 0xC1) as u8);
        let count = count + usize::from(first % 2 == 0);
        let digits: &[u8; 48] = buffer[40 - count..].first_chunk().expect("it has room");
        let pairs: [u8; 24] = std::array::from_fn(|at| {
            let both = u16::from_le_bytes([digits[2 * at], digits[2 * at + 1]]);
            let pair = ((both & 0xF) * 10 + (both >> 8 & 0xF)) as u8;
            if negative { 101 - pair } else { pair + 1 }
        });
        out.push(if negative { !head } else { head });
        let end = out.len() + count.div_ceil(2);
        out.extend_from_slice(&pairs);
        out.truncate(end);
        if negative {
            out.push(NEGATIVE_END);
        }
    }

    /// The empty bytes in the slot of a NULL read as zero.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Self {
        let (head, negative, pairs) = match bytes {
            [head @ ..ZERO_BYTE, pairs @ .., NEGATIVE_END] => (!head, true, pairs),
            [head, pairs @ ..] => (*head, false, pairs),
            [] => return Self::ZERO,
        };
        let pair = |&byte: &u8| if negative { 101_u8.wrapping_sub(byte) } else { byte.wrapping_sub(1) };
        let Some((last, pairs)) = pairs.split_last() else { return Self::ZERO };
        let append = |size: i128, unit: i128, more: u8| size.wrapping_mul(unit).wrapping_add(more.into());
        // Eight pairs fit a word, where they add up sooner.
        let size = pairs.chunks(8).fold(0_i128, |size, few| {
            let word = few.iter().fold(0, |word, byte| word * 100 + u64::from(pair(byte)));
            size.wrapping_mul(ten_to(2 * few.len() as u8)).wrapping_add(word.into())
        });
        let exponent = 2 * (i32::from(head) - 0xC1 - pairs.len() as i32);
        let (size, exponent) = match pair(last) {
            last if last % 10 == 0 => (append(size, 10, last / 10), exponent + 1),
            last => (append(size, 100, last), exponent),
        };
        Self { digits: if negative { size.wrapping_neg() } else { size }, exponent }
    }

    pub fn value(self) -> Value {
        let mut bytes = Vec::new();
        self.encode(&mut bytes);
        Value::Text(bytes)
    }
}

#[inline]
fn shifted(digits: i128, zeros: u32) -> Option<i128> {
    if zeros > DIGITS_MAX { (digits == 0).then_some(0) } else { digits.checked_mul(ten_to(zeros as u8)) }
}

/// The quotient, which must fit, and the remainder.
#[inline]
fn divide(dividend: U256, divisor: u128) -> (u128, u128) {
    if divisor >> 64 > 0 {
        let (quotient, rest) = dividend.div_rem(divisor.into());
        return (quotient.as_u128(), rest.as_u128());
    }
    // Long division, with words for digits.
    let (high, low) = dividend.into_words();
    let upper = high << 64 | low >> 64;
    let lower = (upper % divisor) << 64 | u128::from(low as u64);
    (((upper / divisor) << 64) | (lower / divisor), lower % divisor)
}

/// For `exponent` up to 76.
fn wide_unit(exponent: u32) -> U256 {
    let half = |exponent: u32| U256::new(ten_to(exponent as u8) as u128);
    half(exponent / 2) * half(exponent.div_ceil(2))
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = |number: &Self| {
            let count = digit_count(number.digits);
            (number.exponent + count as i32, number.digits.abs() * ten_to((DIGITS_MAX - count) as u8))
        };
        let by_size =
            || if self.digits < 0 { size(other).cmp(&size(self)) } else { size(self).cmp(&size(other)) };
        self.digits.signum().cmp(&other.digits.signum()).then_with(by_size)
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// All the digits and no exponent, as in `-0.05` and `1200`.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, size) = (if self.digits < 0 { "-" } else { "" }, self.digits.unsigned_abs());
        let places = self.exponent.unsigned_abs() as usize;
        if self.exponent >= 0 {
            return write!(f, "{sign}{size}{:0<places$}", "");
        }
        let unit = if places > DIGITS_MAX as usize { u128::MAX } else { ten_to(places as u8) as u128 };
        write!(f, "{sign}{}.{:0places$}", size / unit, size % unit)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::Collation;

    fn number(digits: i128, exponent: i64) -> Number {
        Number::from_parts(digits, exponent).unwrap()
    }

    fn any(random: &mut Rng, digits_max: u8, exponents: std::ops::Range<i64>) -> Number {
        let limit = ten_to(random.u8(0..=digits_max));
        number(random.i128(1 - limit..limit), random.i64(exponents))
    }

    fn bytes(number: Number) -> Vec<u8> {
        let mut bytes = Vec::new();
        number.encode(&mut bytes);
        bytes
    }

    #[test]
    fn bytes_come_back_and_sort_as_the_values_do() {
        assert_eq!(bytes(number(1234, -1)), [0xC2, 0x02, 0x18, 0x29]);
        assert_eq!(bytes(number(-1234, -1)), [0x3D, 0x64, 0x4E, 0x3D, 0x66]);
        let mut random = Rng::with_seed(1);
        for round in 0..50_000 {
            let (digits, exponents) = if round % 2 == 0 { (38, -168..88) } else { (3, -2..2) };
            let [a, b] = [(); 2].map(|()| any(&mut random, digits, exponents.clone()));
            assert_eq!(Number::decode(&bytes(a)), a);
            assert_eq!(Collation::Binary.compare(&bytes(a), &bytes(b)), a.cmp(&b), "{a} {b}");
            assert!(a > b || a.to_f64() <= b.to_f64(), "{a} {b}");
            assert_eq!(a.to_string().parse(), Ok(a.to_f64()));
        }
    }

    #[test]
    fn arithmetic_is_exact_while_38_digits_hold_it() {
        let mut random = Rng::with_seed(2);
        for _ in 0..20_000 {
            let [a, b] = [(); 2].map(|()| any(&mut random, 18, -9..9));
            assert_eq!(a.checked_add(b).unwrap().checked_add(b.negated()), Some(a));
            let [held_a, held_b] = [a, b].map(|n| n.held(9, Rounding::Truncate).unwrap());
            assert_eq!(a.checked_rem(b), held_a.checked_rem(held_b).map(|rest| Number::new(rest, 9)));
            assert_eq!(a.checked_mul(b).unwrap().checked_div(b), (b != Number::ZERO).then_some(a));
        }
    }

    #[test]
    fn a_39th_digit_rounds_half_away_from_zero() {
        let (one, nines) = (number(1, 0), number(ten_to(38) - 1, 0));
        assert_eq!(
            number(-2, 0).checked_div(number(3, 0)).unwrap().to_string(),
            format!("-0.{}7", "6".repeat(37))
        );
        assert_eq!(nines.checked_add(number(5, -1)), Some(number(1, 38)));
        assert_eq!(nines.checked_add(number(-5, -1)), Some(nines));
        assert_eq!(nines.checked_add(number(-5 * ten_to(37) - 1, -38)), Some(number(ten_to(38) - 2, 0)));
        assert_eq!(nines.checked_mul(nines), Some(number(ten_to(38) - 2, 38)));
        assert_eq!(nines.checked_div(nines), Some(one));
        assert_eq!(one.checked_add(number(-1, -100)), Some(one));
        assert_eq!(number(1, 100).checked_rem(number(7, 0)), Some(number(4, 0)));
        assert_eq!([126, -131].map(|power| Number::from_parts(1, power)), [None, Some(Number::ZERO)]);
    }
}
