//! 64-bit integers as `min + code * step`, with codes no wider than the values need.
//!
//! The step is the values' common divisor, which drops the unused digits of a DECIMAL. A code of more
//! than 32 bits is split across two packed arrays, so that the same kernels serve every width.

use rowhash_core::vector::IntTest;
use rowhash_core::{Bounds, Rows, simd};
use serde::{Deserialize, Serialize};

use super::{Packed, Reader, put};

/// How codes stand for values.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Frame {
    bounds: Bounds,
    step: u32,
}

impl Frame {
    /// Each code is a value's distance from the least.
    pub fn unit(bounds: Bounds) -> Self {
        Self { bounds, step: 1 }
    }

    fn of(values: &[i64]) -> Self {
        let bounds = Bounds::of(values);
        let mut divisor = bounds.span();
        for value in values {
            if divisor <= 1 {
                break;
            }
            divisor = gcd(value.abs_diff(bounds.min), divisor);
        }
        Self { bounds, step: u32::try_from(divisor).unwrap_or(1).max(1) }
    }

    #[inline(always)]
    fn code(self, value: i64) -> u64 {
        let distance = value.wrapping_sub(self.bounds.min) as u64;
        if self.step == 1 { distance } else { distance / u64::from(self.step) }
    }

    #[inline(always)]
    fn value(self, code: u64) -> i64 {
        self.bounds.min.wrapping_add(code.wrapping_mul(self.step.into()) as i64)
    }

    /// Those of `rows` that pass, given a way to get their codes, which must fit 32 bits. The codes
    /// are not fetched if the bounds decide.
    pub fn select(self, test: &IntTest, rows: &Rows, codes: impl FnOnce() -> Vec<u32>) -> Vec<u32> {
        let wanted = test.bounds();
        let (min, max) = (wanted.min.max(self.bounds.min), wanted.max.min(self.bounds.max));
        if min > max {
            return Vec::new();
        }
        let (first, last) = (min.abs_diff(self.bounds.min).div_ceil(self.step.into()), self.code(max));
        match test {
            _ if first > last => Vec::new(),
            IntTest::Between(_) if (Bounds { min, max }) == self.bounds => match rows {
                Rows::Range(range) => simd::collect(range.clone()),
                Rows::List(list) => list.clone(),
            },
            IntTest::Between(_) => simd::select_between(rows, &codes(), first as u32, last as u32),
            // With both spans under 2^31, no value outside the set can wrap round into it.
            IntTest::In(set) if self.bounds.span() < 1 << 31 => {
                let mut distances = codes();
                if self.step > 1 {
                    distances = simd::map(&distances, move |code| code.wrapping_mul(self.step));
                }
                let offset = self.bounds.min.wrapping_sub(wanted.min) as u32;
                simd::select_members(rows, &distances, set.words(), offset)
            }
            IntTest::In(set) => {
                simd::select(rows, &simd::map(&codes(), |code| set.contains(self.value(code.into()))))
            }
        }
    }
}

pub struct Ints {
    frame: Frame,
    low: Packed,
    high: Packed,
}

impl Ints {
    /// Gives the values' bounds.
    pub fn encode(out: &mut Vec<u8>, values: &[i64]) -> Bounds {
        let frame = Frame::of(values);
        let width = Packed::width_for(frame.code(frame.bounds.max));
        put(out, &frame);
        Packed::encode(out, width.min(32), values, |value| frame.code(value) as u32);
        Packed::encode(out, width.saturating_sub(32), values, |value| (frame.code(value) >> 32) as u32);
        frame.bounds
    }

    pub fn parse(reader: &mut Reader, rows: u32) -> Option<Self> {
        let frame = reader.take().filter(|frame: &Frame| frame.step > 0)?;
        Some(Self { frame, low: Packed::parse(reader, rows)?, high: Packed::parse(reader, rows)? })
    }

    pub fn bounds(&self) -> Bounds {
        self.frame.bounds
    }

    #[inline]
    pub fn get(&self, row: u32) -> i64 {
        self.frame.value(join(self.low.get(row), self.high.get(row)))
    }

    pub fn prefetch(&self, row: u32) {
        self.low.prefetch(row);
        self.high.prefetch(row);
    }

    pub fn read(&self, rows: &Rows) -> Vec<i64> {
        let frame = self.frame;
        if self.high.width() == 0 {
            return self.low.map(rows, move |code| frame.value(code.into()));
        }
        simd::zip(&self.low.codes(rows), &self.high.codes(rows), move |low, high| {
            frame.value(join(low, high))
        })
    }

    /// Those of `rows` that pass; `None` if the codes are too wide to test as they are.
    pub fn select(&self, test: &IntTest, rows: &Rows) -> Option<Vec<u32>> {
        (self.high.width() == 0).then(|| self.frame.select(test, rows, || self.low.codes(rows)))
    }
}

#[inline(always)]
fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
