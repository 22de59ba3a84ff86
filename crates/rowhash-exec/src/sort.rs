//! Sorting rows: by ORDER BY keys, by row hash, and into numbered groups.
//!
//! An ORDER BY of many rows is done twice over, each time on few enough rows to stay in cache, and on any core:
//!
//! ```text
//! runs, sorted as the rows come    slices, sorted as they are read
//!   a c f | k m | r t z
//!   b d   | g h p | s        =>      a b c d e f | g h j k m p | r s t u z
//!   e     | j   | u
//! ```
//!
//! A run that finds no memory goes to a file, and nothing else changes.

pub mod chunks;
mod digits;
mod intake;
mod order;
mod radix;
mod runs;
mod slices;
#[cfg(test)]
mod tests;

use std::ops::Range;

use rowhash_core::{HashRange, simd};
use rowhash_plan::logical::LimitSize;

pub use self::digits::{float_of, ordered_bits};
pub use self::intake::Intake;
pub use self::order::{Key, Order};
pub use self::runs::{Run, Sorter};
pub use self::slices::{Slice, Slices};

/// Fewer rows than this are not worth another core.
pub const SHARE_ROWS_MIN: usize = 1 << 14;
/// The memory that sorting takes.
pub const SORT_BYTES_PER_ROW: usize = 40;

/// A stable counting sort: the rows in order of their number, and where each number's rows start.
pub fn group_by_number(numbers: &[u32], count: usize) -> (Vec<u32>, Vec<u32>) {
    // Counted two places along, so that placing the rows leaves the starts behind.
    let mut starts = vec![0_u32; count + 2];
    numbers.iter().for_each(|&number| starts[number as usize + 2] += 1);
    let mut total = 0;
    for start in &mut starts {
        total += *start;
        *start = total;
    }
    let mut order = vec![0; numbers.len()];
    for (row, &number) in numbers.iter().enumerate() {
        let next = &mut starts[number as usize + 1];
        order[*next as usize] = row as u32;
        *next += 1;
    }
    starts.pop();
    (order, starts)
}

/// The rows in order of their hashes, which lie within `range`: a radix sort, low digits first.
pub fn by_hash(hashes: &[u32], range: HashRange) -> Vec<u32> {
    let mut order: Vec<u32> = (0..hashes.len() as u32).collect();
    if hashes.len() < 1000 {
        order.sort_unstable_by_key(|&row| hashes[row as usize]);
        return order;
    }
    let bits = u32::BITS - ((range.last - range.first) | 1).leading_zeros();
    let digit_bits = bits.div_ceil(bits.div_ceil(13));
    for shift in (0..bits).step_by(digit_bits as usize) {
        let digits =
            simd::map(&order, |row| (hashes[row as usize] - range.first) >> shift & ((1 << digit_bits) - 1));
        order = simd::gather(&order, &group_by_number(&digits, 1 << digit_bits).0);
    }
    order
}

/// How many of `len` rows a limit keeps, before ties.
pub fn rows_within(size: LimitSize, len: usize) -> usize {
    len.min(match size {
        LimitSize::Rows(count) => usize::try_from(count).unwrap_or(usize::MAX),
        // In whole billionths, since the nearest float to 1.1 is a little more than 1.1.
        LimitSize::Percent(percent) => {
            (len as u128 * (percent * 1e9).round() as u128).div_ceil(100_000_000_000) as usize
        }
    })
}

/// The first of `rows` that `holds` is false of, or their end.
pub fn partition_point(rows: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (rows.start, rows.end);
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
