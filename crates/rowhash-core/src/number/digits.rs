//! The decimal digits of integers and FLOATs. Eight are worked out at once, in the bytes of a word.

const EIGHT_DIGITS: u64 = 100_000_000;
const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);

/// For `exponent` up to 38.
#[inline]
pub fn ten_to(exponent: u8) -> i128 {
    const POWERS: [i128; 39] = {
        let (mut powers, mut exponent) = ([1; 39], 1);
        while exponent < powers.len() {
            powers[exponent] = powers[exponent - 1] * 10;
            exponent += 1;
        }
        powers
    };
    POWERS[usize::from(exponent)]
}

/// Zero has none.
#[inline]
pub fn digit_count(value: i128) -> u32 {
    let size = value.unsigned_abs();
    // 1233 / 4096 is just under the logarithm of 2, so this is the count or one less.
    let least = ((u128::BITS - size.leading_zeros()) * 1233) >> 12;
    least + u32::from(size >= ten_to(least as u8) as u128)
}

/// The digits of a number under 10^8, one to a byte and the first in the lowest.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let fours = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = ((fours * 5243) >> 19) & 0x7F_0000_007F;
    let pairs = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | ((pairs - 10 * tens) << 8)
}

/// The decimal digits of a number's size, written at the end of `buffer`. Zero has none. Zeros may be
/// written before them.
#[inline]
pub fn write_digits(value: i128, buffer: &mut [u8; 39]) -> &[u8] {
    const UNIT: u128 = (EIGHT_DIGITS * EIGHT_DIGITS) as u128;
    let (mut wide, mut end) = (value.unsigned_abs(), buffer.len());
    let mut write = |eight: u64| {
        let (digits, count) = ((eight_digits(eight) | ZEROS).to_le_bytes(), end.min(8));
        match buffer[..end].last_chunk_mut() {
            Some(room) => *room = digits,
            None => buffer[..end].copy_from_slice(&digits[8 - count..]),
        }
        end -= count;
    };
    while wide >> 64 > 0 {
        let high = wide / UNIT;
        let low = (wide - high * UNIT) as u64;
        write(low % EIGHT_DIGITS);
        write(low / EIGHT_DIGITS);
        wide = high;
    }
    let mut narrow = wide as u64;
    while narrow > 0 {
        write(narrow % EIGHT_DIGITS);
        narrow /= EIGHT_DIGITS;
    }
    &buffer[39 - digit_count(value) as usize..]
}

/// Appends a number's digits, with zeros in front to make at least `count`.
#[inline(always)]
pub fn push_digits(value: u64, count: usize, out: &mut Vec<u8>) {
    if value >= EIGHT_DIGITS || count > 8 {
        push_leading_digits(value / EIGHT_DIGITS, count.saturating_sub(8), out);
        return out.extend_from_slice(&(eight_digits(value % EIGHT_DIGITS) | ZEROS).to_le_bytes());
    }
    let digits = eight_digits(value);
    let skipped = (digits.trailing_zeros() as usize / 8).min(8 - count);
    let end = out.len() + 8 - skipped;
    out.extend_from_slice(&(digits | ZEROS).unbounded_shr(8 * skipped as u32).to_le_bytes());
    out.truncate(end);
}

#[inline(never)]
fn push_leading_digits(value: u64, count: usize, out: &mut Vec<u8>) {
    push_digits(value, count, out);
}

/// Appends `held / 10^scale`, with at least `whole_digits` before any point.
#[inline(always)]
pub fn push_decimal(held: i64, scale: u8, whole_digits: usize, out: &mut Vec<u8>) {
    if held < 0 {
        out.push(b'-');
    }
    let size = held.unsigned_abs();
    if scale == 0 {
        return push_digits(size, 1, out);
    }
    let unit = u64::try_from(ten_to(scale)).unwrap_or(u64::MAX);
    push_digits(size / unit, whole_digits, out);
    out.push(b'.');
    push_digits(size % unit, scale.into(), out);
}

/// A size that is not zero without its trailing zeros, and their count.
///
/// A multiple of an odd number, times that number's inverse, is the quotient. Anything else gives more than
/// any quotient.
#[inline]
pub(super) fn without_zeros(mut size: u128) -> (u128, u32) {
    /// A count, the inverse of that power of 5, and the greatest quotient by it.
    const fn step(count: u32) -> (u32, u128, u128) {
        let power = 5_u128.pow(count);
        let mut inverse = power;
        while inverse.wrapping_mul(power) != 1 {
            inverse = inverse.wrapping_mul(2_u128.wrapping_sub(inverse.wrapping_mul(power)));
        }
        (count, inverse, u128::MAX / power)
    }
    const STEPS: [(u32, u128, u128); 6] = [step(32), step(16), step(8), step(4), step(2), step(1)];
    let divided = |size: u128, (count, inverse, greatest): (u32, u128, u128)| {
        let quotient = (size >> count).wrapping_mul(inverse);
        ((size.trailing_zeros() >= count) & (quotient <= greatest)).then_some(quotient)
    };
    let mut zeros = 0;
    if divided(size, STEPS[5]).is_some() {
        for step in STEPS {
            if let Some(quotient) = divided(size, step) {
                (size, zeros) = (quotient, zeros + step.0);
            }
        }
    }
    (size, zeros)
}

/// The shortest digits that read back as this finite FLOAT, and the power of ten of the last.
pub fn float_parts(value: f64) -> (i128, i32) {
    if value == 0.0 {
        return (0, 0);
    }
    let mut buffer = zmij::Buffer::new();
    let printed = buffer.format_finite(value.abs());
    let (mut size, mut exponent, mut is_fraction) = (0_u64, 0, false);
    for (at, byte) in printed.bytes().enumerate() {
        match byte {
            b'.' => is_fraction = true,
            b'e' => {
                exponent += printed[at + 1..].parse::<i32>().expect("an exponent is a number");
                break;
            }
            _ => (size, exponent) = (size * 10 + u64::from(byte - b'0'), exponent - i32::from(is_fraction)),
        }
    }
    while size.is_multiple_of(10) {
        (size, exponent) = (size / 10, exponent + 1);
    }
    (if value < 0.0 { -i128::from(size) } else { size.into() }, exponent)
}
