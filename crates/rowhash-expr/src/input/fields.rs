//! One column of a chunk's records, and the quick way from its text to a vector.
//!
//! Invariant: [`Fields::plain`] gives exactly what [`super::from_text`] would, or nothing.

use std::ops::Range;

use rowhash_core::calendar::Civil;
use rowhash_core::vector::Pool;
use rowhash_core::{ColumnDef, DataType, Values, Vector};

use super::ANY_TEXT;
use crate::cast_for_column;

/// A stretch of a chunk, or NULL.
#[derive(Clone, Copy)]
pub struct Span {
    start: u32,
    len: u32,
}

impl Span {
    pub const NULL: Self = Self { start: u32::MAX, len: 0 };

    #[inline(always)]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, len: (end - start) as u32 }
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.start == u32::MAX
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.start as usize
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len as usize
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn of(self, bytes: &[u8]) -> Option<&[u8]> {
        (!self.is_null()).then(|| &bytes[self.start()..self.start() + self.len()])
    }
}

/// The spans hold valid UTF-8.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub bytes: &'a [u8],
    pub spans: &'a [Span],
}

/// Up to 18 digits, with at most a minus in front and a point between them.
#[derive(Clone, Copy)]
pub struct PlainNumber {
    /// Without the point.
    pub value: i64,
    pub whole_digits: u8,
    pub decimals: u8,
}

const POWERS: [i64; 19] = {
    let (mut powers, mut at) = ([1; 19], 1);
    while at < powers.len() {
        powers[at] = 10 * powers[at - 1];
        at += 1;
    }
    powers
};
const ONES: u64 = u64::from_ne_bytes([1; 8]);

impl<'a> Fields<'a> {
    pub fn len(self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    /// `None` is NULL.
    #[inline(always)]
    pub fn get(self, row: usize) -> Option<&'a [u8]> {
        self.spans[row].of(self.bytes)
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Option<&'a [u8]>> + Clone {
        self.spans.iter().map(move |span| span.of(self.bytes))
    }

    /// Whether the file has the field in quotes.
    #[inline]
    pub fn is_quoted(self, row: usize) -> bool {
        self.bytes.get(self.spans[row].start().wrapping_sub(1)) == Some(&b'"')
    }

    #[must_use]
    pub fn part(self, rows: Range<usize>) -> Self {
        Self { spans: &self.spans[rows], ..self }
    }

    /// The text, with an entry of the pool for each row.
    pub fn texts(self) -> Vector {
        /// A copy of a fixed length is no call. The next field overwrites its excess.
        const STRIDE: usize = 32;
        let total: usize = self.spans.iter().map(|span| span.len()).sum();
        let (mut bytes, mut offsets, mut end) = (vec![0; total + STRIDE], vec![0; self.len() + 1], 0);
        for (span, offset) in self.spans.iter().zip(&mut offsets[1..]) {
            match self.bytes.get(span.start()..).and_then(<[u8]>::first_chunk::<STRIDE>) {
                Some(stride) if span.len() <= STRIDE => bytes[end..end + STRIDE].copy_from_slice(stride),
                _ => bytes[end..end + span.len()].copy_from_slice(span.of(self.bytes).unwrap_or_default()),
            }
            end += span.len();
            *offset = end;
        }
        bytes.truncate(total);
        Vector { values: Values::Text(Pool::from_parts(offsets, bytes).into()), nulls: self.nulls() }
    }

    /// The values, if all are plain numbers, ISO dates or text that the column takes as they are.
    pub fn plain(self, column: &ColumnDef) -> Option<Vector> {
        let (to, format) = (column.data_type, column.attributes.format.as_deref());
        if to.is_text() {
            return cast_for_column(&self.texts(), ANY_TEXT, column).ok();
        }
        if to == DataType::Date && format.is_none_or(|format| format.eq_ignore_ascii_case("YYYY-MM-DD")) {
            return self.ints(|span| self.iso_date(span).map(i64::from));
        }
        let (scale, (least, greatest)) = (to.scale().filter(|_| format.is_none())?, to.range()?);
        let vector = self.ints(|span| {
            let PlainNumber { value, decimals, .. } = self.plain_number(span)?;
            value.checked_mul(*POWERS.get(usize::from(scale.checked_sub(decimals)?))?)
        })?;
        let Values::Int(_, bounds) = vector.values else { return None };
        (least <= i128::from(bounds.min) && i128::from(bounds.max) <= greatest).then_some(vector)
    }

    #[inline(always)]
    fn ints(self, read: impl Fn(Span) -> Option<i64>) -> Option<Vector> {
        let mut values = vec![0; self.len()];
        for (value, &span) in values.iter_mut().zip(self.spans) {
            if !span.is_null() {
                *value = read(span)?;
            }
        }
        // A NULL's slot must not widen the bounds, by which the values are packed.
        let nulls = self.nulls();
        if let Some(nulls) = &nulls {
            let filler = nulls.iter().position(|&null| !null).map_or(0, |row| values[row]);
            values
                .iter_mut()
                .zip(nulls)
                .for_each(|(value, &null)| *value = if null { filler } else { *value });
        }
        Some(Vector::ints(values).with_nulls(nulls))
    }

    fn nulls(self) -> Option<Vec<bool>> {
        let has_null = self.spans.iter().fold(false, |found, span| found | span.is_null());
        has_null.then(|| self.spans.iter().map(|span| span.is_null()).collect())
    }

    /// The day that a field has as YYYY-MM-DD.
    #[inline(always)]
    pub fn iso_date(self, span: Span) -> Option<i32> {
        let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = span.of(self.bytes)? else { return None };
        let digits = u64::from_le_bytes([y1, y2, y3, y4, m1, m2, d1, d2]) ^ (ONES * u64::from(b'0'));
        let [century, _, year, _, month, _, day, _] = pairs(digits).to_le_bytes();
        let year = i32::from(century) * 100 + i32::from(year);
        (others(digits) == 0).then_some(Civil { year, month: month.into(), day: day.into() })?.days()
    }

    /// Up to eight characters are read as one word, with no branch on their count.
    #[inline(always)]
    pub fn plain_number(self, span: Span) -> Option<PlainNumber> {
        let is_negative = self.bytes.get(span.start()) == Some(&b'-');
        let (start, len) =
            (span.start() + usize::from(is_negative), span.len().checked_sub(is_negative.into())?);
        let (size, decimals) = match self.bytes.get(start..)?.first_chunk() {
            Some(&word) if (1..=8).contains(&len) => short_number(u64::from_le_bytes(word), len as u32)?,
            _ => long_number(&self.bytes[start..start + len])?,
        };
        let whole_digits = len as u8 - decimals - u8::from(decimals > 0);
        Some(PlainNumber { value: if is_negative { -size } else { size }, whole_digits, decimals })
    }
}

/// The high bit of each byte that is over 9. Those after the first may be wrong, but only by being set.
#[inline(always)]
fn others(digits: u64) -> u64 {
    (digits.wrapping_add(ONES * 0x76) | digits) & (ONES << 7)
}

/// Each two digits as a number, in the first one's byte.
#[inline(always)]
fn pairs(digits: u64) -> u64 {
    digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00FF_00FF_00FF_00FF
}

/// The value and the decimals of a word's first `len` characters.
#[inline(always)]
fn short_number(word: u64, len: u32) -> Option<(i64, u8)> {
    // The shift drops what follows the number, and gives it leading zeros.
    let (mut digits, mut decimals) = ((word ^ (ONES * u64::from(b'0'))) << (64 - 8 * len), 0);
    let flags = others(digits);
    if flags != 0 {
        let point = flags.trailing_zeros() & !7;
        decimals = 7 - point / 8;
        let is_point = (digits >> point) as u8 == b'.' ^ b'0';
        if !is_point || !flags.is_power_of_two() || decimals == 0 || decimals + 1 == len {
            return None;
        }
        digits = (digits & ((1 << point) - 1)) << 8 | digits & (u64::MAX << point << 8);
    }
    let fours = (pairs(digits).wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    Some(((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64, decimals as u8))
}

fn long_number(text: &[u8]) -> Option<(i64, u8)> {
    if text.len() > 18 || !text.last()?.is_ascii_digit() {
        return None;
    }
    let (mut size, mut decimals) = (0, 0);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => size = size * 10 + i64::from(byte - b'0'),
            b'.' if decimals == 0 && at > 0 => decimals = (text.len() - at - 1) as u8,
            _ => return None,
        }
    }
    Some((size, decimals))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::from_text;

    #[test]
    fn the_quick_way_agrees_with_the_general_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let decimal = |precision, scale| DataType::Decimal { precision, scale };
        let types = [DataType::ByteInt, DataType::BigInt, decimal(9, 3), decimal(38, 7), DataType::Date];
        let mut agreed = [0; 5];
        for _ in 0..20_000 {
            let mut text: Vec<u8> = match random.bool() {
                true => Civil::of(random.i32(-700_000..2_900_000)).to_string().into(),
                false => (0..random.usize(1..21)).map(|_| random.u8(b'0'..=b'9')).collect(),
            };
            for _ in 0..random.usize(..3) {
                let at = random.usize(..text.len());
                text[at] = *random.choice(b"....--+ /:,e09").unwrap();
            }
            let spans = [Span::new(0, text.len()), Span::NULL];
            text.extend((0..random.usize(..12)).map(|_| random.u8(..)));
            let fields = Fields { bytes: &text, spans: &spans };
            for (data_type, agreed) in types.into_iter().zip(&mut agreed) {
                let column = ColumnDef::new("c", data_type);
                let Some(quick) = fields.plain(&column) else { continue };
                let general = from_text(fields.iter(), &column).unwrap();
                assert_eq!([quick.value(0), quick.value(1)], [general.value(0), general.value(1)]);
                *agreed += 1;
            }
        }
        assert!(agreed.iter().all(|&count| count > 200), "{agreed:?}");
    }
}
