//! Sorting rows: by ORDER BY keys, by row hash, and into numbered groups.

use std::cmp::Ordering;
use std::panic::{self, AssertUnwindSafe};

use rayon::prelude::*;
use rowhash_core::{Bounds, Collation, Error, HashRange, Interrupt, Result, Rows, Values, Vector, simd};
use rowhash_plan::logical::{Columns, Limit, LimitSize, SortKey};

use crate::cores;
use crate::spool::Chunk;

const PREFIX_BITS: u32 = 96;
/// Fewer rows than this are not worth another core.
pub const SHARE_ROWS_MIN: usize = 1 << 14;
/// So many integers are sorted in some tens of milliseconds, with no look at the interrupt.
const SHARE_ROWS_MAX: usize = 1 << 21;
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

/// An ORDER BY over the rows of one chunk.
pub struct Order<'a> {
    keys: Vec<(&'a Vector, bool, Collation)>,
    len: usize,
    interrupt: &'a Interrupt,
}

impl<'a> Order<'a> {
    pub fn new(chunk: &'a Chunk, keys: &[SortKey], types: &Columns, interrupt: &'a Interrupt) -> Self {
        let key = |key: &SortKey| {
            (chunk.column(key.column), key.descending, types.data_type(key.column).collation())
        };
        Self { keys: keys.iter().map(key).collect(), len: chunk.len, interrupt }
    }

    /// The rows in order, as far as `limit`. Runs of the given lengths, one for each AMP, are sorted
    /// apart and then merged.
    pub fn first_rows(&self, run_lengths: &[usize], limit: Option<Limit>) -> Result<Vec<u32>> {
        stoppable(|| self.sorted_rows(run_lengths, limit))
    }

    fn sorted_rows(&self, run_lengths: &[usize], limit: Option<Limit>) -> Vec<u32> {
        let (mut entries, settled, _) = self.entries();
        if settled == self.keys.len() {
            self.sort_and_merge(&mut entries, run_lengths, u128::cmp);
        } else {
            self.sort_and_merge(&mut entries, run_lengths, |a, b| self.compare_entries(settled, *a, *b));
        }
        let mut rows = simd::map(&entries, |entry| entry as u32);
        if let Some(Limit { size, with_ties }) = limit {
            let mut kept = rows_within(size, self.len);
            if with_ties && kept > 0 {
                kept += rows[kept..].partition_point(|&row| self.compare(0, rows[kept - 1], row).is_eq());
            }
            rows.truncate(kept);
        }
        rows
    }

    /// Sorts each run of `rows` on its own. `starts` ends with the number of rows.
    pub fn sort_runs(&self, rows: &mut Vec<u32>, starts: &[u32]) -> Result<()> {
        *rows = stoppable(|| self.sorted_runs(rows, starts))?;
        Ok(())
    }

    fn sorted_runs(&self, rows: &[u32], starts: &[u32]) -> Vec<u32> {
        let (entries, settled, free) = self.entries();
        let entry = |row: u32| entries[row as usize];
        if settled < self.keys.len() {
            let compare = |a: &u128, b: &u128| self.compare_entries(settled, *a, *b);
            simd::map(&self.sort_each(simd::map(rows, entry), starts, compare), |entry| entry as u32)
        } else if free < u64::BITS {
            simd::map(&self.sort_each(simd::map(rows, entry), starts, u128::cmp), |entry| entry as u32)
        } else {
            // Short keys leave the middle of an entry empty, and half the bytes sort much faster.
            let short = simd::map(rows, |row| (entry(row) >> 64) as u64 | u64::from(row));
            drop(entries);
            simd::map(&self.sort_each(short, starts, u64::cmp), |entry| entry as u32)
        }
    }

    /// For each of `rows`, whether it differs from the one before in the first `keys` keys.
    pub fn changes(&self, rows: &Rows, keys: usize) -> Vec<bool> {
        let mut changes = vec![false; rows.len()];
        for &(vector, _, collation) in &self.keys[..keys] {
            let key = vector.take(rows);
            let later = changes.iter_mut().skip(1);
            match (&key.values, &key.nulls) {
                (Values::Int(ints, _), None) => {
                    later.zip(ints.windows(2)).for_each(|(changed, pair)| *changed |= pair[0] != pair[1]);
                }
                _ => later.enumerate().filter(|(_, changed)| !**changed).for_each(|(before, changed)| {
                    *changed = key.compare_rows(before, &key, before + 1, collation).is_ne();
                }),
            }
        }
        changes
    }

    #[inline]
    fn compare_entries(&self, settled: usize, a: u128, b: u128) -> Ordering {
        (a >> 32).cmp(&(b >> 32)).then_with(|| self.compare(settled, a as u32, b as u32).then(a.cmp(&b)))
    }

    fn compare(&self, first_key: usize, a: u32, b: u32) -> Ordering {
        // Now and then is enough.
        if (a ^ b) as u8 == 0 {
            self.stop_if_asked();
        }
        let mut orderings = self.keys[first_key..].iter().map(|&(vector, descending, collation)| {
            let ordering = vector.compare_rows(a as usize, vector, b as usize, collation);
            if descending { ordering.reverse() } else { ordering }
        });
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// For each row, the leading bits of its keys above its position, so that most comparisons are of
    /// two integers. Also how many keys those bits hold whole, and how many bits are left over.
    fn entries(&self) -> (Vec<u128>, usize, u32) {
        let mut entries: Vec<u128> = (0..self.len as u128).collect();
        let mut free = PREFIX_BITS;
        for (settled, &(vector, descending, collation)) in self.keys.iter().enumerate() {
            self.stop_if_asked();
            let Some((mut codes, mut bits, is_whole)) = sortable(vector, collation) else {
                return (entries, settled, free);
            };
            if let Some(nulls) = &vector.nulls {
                codes = simd::zip(&codes, nulls, |code, null| if null { 0 } else { code | 1 << bits });
                bits += 1;
            }
            self.stop_if_asked();
            let (flip, cut) = (if descending { (1 << bits) - 1 } else { 0 }, bits.saturating_sub(free));
            free -= bits - cut;
            entries
                .iter_mut()
                .zip(codes)
                .for_each(|(entry, code)| *entry |= ((code ^ flip) >> cut).unbounded_shl(free + 32));
            if cut > 0 || !is_whole {
                return (entries, settled, free);
            }
        }
        (entries, self.keys.len(), free)
    }

    fn sort_each<T: Send>(
        &self,
        mut entries: Vec<T>,
        starts: &[u32],
        compare: impl Fn(&T, &T) -> Ordering + Sync,
    ) -> Vec<T> {
        let cores = cores::count();
        for ends in starts.windows(2) {
            self.sort_on_cores(&mut entries[ends[0] as usize..ends[1] as usize], cores, &compare);
        }
        entries
    }

    /// Splits at the median until each core has a part. Unlike a merge, this takes no more memory.
    fn sort_on_cores<T: Send>(
        &self,
        run: &mut [T],
        cores: usize,
        compare: &(impl Fn(&T, &T) -> Ordering + Sync),
    ) {
        self.stop_if_asked();
        if run.len() <= if cores < 2 { SHARE_ROWS_MAX } else { 2 * SHARE_ROWS_MIN } {
            run.sort_unstable_by(compare);
        } else if !run.is_sorted_by(|a, b| compare(a, b).is_le()) {
            let (low, _, high) = match run.len() {
                len if len < 8 * SHARE_ROWS_MAX => run.select_nth_unstable_by(len / 2, compare),
                len => run.select_nth_unstable_by(len / 2, self.watchful(compare)),
            };
            let sort = |half| self.sort_on_cores(half, cores.div_ceil(2), compare);
            cores::join(|| sort(low), || sort(high));
        }
    }

    fn sort_and_merge(
        &self,
        entries: &mut [u128],
        run_lengths: &[usize],
        compare: impl Fn(&u128, &u128) -> Ordering + Sync,
    ) {
        // A long run is sorted in shares, so that a skewed AMP does not set the pace.
        let (len, cores) = (entries.len(), cores::count());
        let share = len.div_ceil(cores).clamp(SHARE_ROWS_MIN, SHARE_ROWS_MAX);
        let mut rest = &mut *entries;
        let runs = run_lengths.iter().filter_map(|&len| rest.split_off_mut(..len));
        let runs: Vec<&mut [u128]> = runs.flat_map(|run| run.chunks_mut(share)).collect();
        let run_count = runs.len();
        cores::map::<_, _, ()>(runs, |run| self.sort_on_cores(run, 1, &compare));
        // A merge sort finds the sorted runs, and has only to merge them.
        match (run_count, cores) {
            (..2, _) => {}
            (_, 1) => entries.sort_by(self.watchful(&compare)),
            _ if len < 4 * SHARE_ROWS_MAX => entries.par_sort_by(&compare),
            _ => entries.par_sort_by(self.watchful(&compare)),
        }
    }

    fn watchful<T>(
        &self,
        compare: &(impl Fn(&T, &T) -> Ordering + Sync),
    ) -> impl Fn(&T, &T) -> Ordering + Sync {
        move |a, b| {
            self.stop_if_asked();
            compare(a, b)
        }
    }

    /// Unwinds to [`stoppable`], which is the only way out of the library's sorts. No panic hook runs.
    #[inline(always)]
    fn stop_if_asked(&self) {
        #[cold]
        fn stop(interrupt: &Interrupt) {
            if let Err(error) = interrupt.check() {
                panic::resume_unwind(Box::new(error));
            }
        }
        if self.interrupt.cause().is_some() {
            stop(self.interrupt);
        }
    }
}

fn stoppable<T>(sort: impl FnOnce() -> T) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(sort))
        .map_err(|payload| *payload.downcast::<Error>().unwrap_or_else(|other| panic::resume_unwind(other)))
}

/// Unsigned numbers that order as the values do, their width, and whether they lose nothing.
fn sortable(vector: &Vector, collation: Collation) -> Option<(Vec<u128>, u32, bool)> {
    Some(match &vector.values {
        Values::Bool(values) => (simd::map(values, u128::from), 1, true),
        Values::Int(values, _) => {
            let bounds = Bounds::of(values);
            (
                simd::map(values, |value| value.abs_diff(bounds.min).into()),
                u64::BITS - bounds.span().leading_zeros(),
                true,
            )
        }
        Values::Float(values) => {
            let ordered = |bits: u64| if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
            (simd::map(values, |value| ordered((value + 0.0).to_bits()).into()), u64::BITS, true)
        }
        // A dictionary is sorted once, and its ranks stand for the text.
        Values::Text(texts) if (1..=texts.codes.len() / 4).contains(&texts.pool.len()) => {
            let compare = |a: u32, b: u32| collation.compare(texts.pool.get(a), texts.pool.get(b));
            let mut codes: Vec<u32> = (0..texts.pool.len() as u32).collect();
            codes.sort_unstable_by(|&a, &b| compare(a, b));
            let (mut ranks, mut rank) = (vec![0_u32; codes.len()], 0);
            for pair in codes.windows(2) {
                rank += u32::from(compare(pair[0], pair[1]).is_ne());
                ranks[pair[1] as usize] = rank;
            }
            (
                simd::map(&texts.codes, |code| ranks[code as usize].into()),
                u32::BITS - rank.leading_zeros(),
                true,
            )
        }
        Values::Text(texts) => {
            let (mut scratch, mut longest) = (Vec::new(), 0);
            let prefixes = texts.iter().map(|text| {
                let (key, mut bytes) = (collation.key(text, &mut scratch), [collation.pad(); 16]);
                longest = key.len().max(longest);
                bytes.iter_mut().zip(key).for_each(|(byte, &own)| *byte = own);
                u128::from_be_bytes(bytes)
            });
            let prefixes: Vec<u128> = prefixes.collect();
            let bits = 8 * longest.clamp(1, PREFIX_BITS as usize / 8) as u32;
            (simd::map(&prefixes, |prefix| prefix >> (128 - bits)), bits, longest * 8 <= bits as usize)
        }
        Values::Wide(values) => {
            let least = *values.iter().min()?;
            let bits = u128::BITS - values.iter().max()?.abs_diff(least).leading_zeros();
            let cut = bits.saturating_sub(PREFIX_BITS);
            (simd::map(values, |value| value.abs_diff(least) >> cut), bits - cut, cut == 0)
        }
    })
}
