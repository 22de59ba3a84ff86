//! Sums up the groups of a statistic as they go by, in any order, and keeps only the commonest.

use std::cmp::Reverse;

use rowhash_core::collected::Counts;
use rowhash_core::{DataType, Value, Values, Vector};

const FREQUENT_MAX: usize = 100;
/// Longer values are counted but not kept, since every node has the catalog in memory.
const VALUE_BYTES_MAX: usize = 256;
/// A value with more rows than this in a sample says nothing of the values that the sample missed.
const RARE_ROWS_MAX: u64 = 50;

#[derive(Default)]
pub struct Tally {
    counts: Counts,
    /// How many groups have one row.
    singles: u64,
    /// A group with no more rows than this cannot be among the commonest.
    floor: u64,
    common: Common,
}

/// The groups that have more than [`RARE_ROWS_MAX`] rows.
#[derive(Default)]
struct Common {
    rows: u64,
    values: u64,
    partly_null_values: u64,
}

impl Tally {
    pub fn new(types: Vec<DataType>) -> Self {
        Self { counts: Counts { types, ..Counts::default() }, ..Self::default() }
    }

    pub fn rows(&self) -> u64 {
        self.counts.rows
    }

    /// The last of `columns` has each group's rows.
    pub fn add(&mut self, columns: &[Vector]) {
        let Some((Vector { values: Values::Int(sizes, _), .. }, key)) = columns.split_last() else {
            unreachable!("a count is a BIGINT")
        };
        for (group, rows) in sizes.iter().map(|&rows| rows as u64).enumerate() {
            let (counts, nulls) = (&mut self.counts, key.iter().filter(|field| field.is_null(group)).count());
            counts.rows += rows;
            counts.distinct += 1;
            self.singles += u64::from(rows == 1);
            if rows > RARE_ROWS_MAX {
                self.common.rows += rows;
                self.common.values += 1;
                self.common.partly_null_values += u64::from(0 < nulls && nulls < key.len());
            }
            if nulls == 0 {
                counts.mode = counts.mode.max(rows);
                if rows > self.floor {
                    self.keep(key, group, rows);
                }
                continue;
            }
            counts.nulls += rows;
            if nulls == key.len() {
                counts.all_nulls += rows;
            } else {
                counts.partly_null_values += 1;
                counts.partly_null_mode = counts.partly_null_mode.max(rows);
            }
        }
    }

    fn keep(&mut self, key: &[Vector], group: usize, rows: u64) {
        let bytes =
            |field: &Vector| if let Values::Text(texts) = &field.values { texts.get(group).len() } else { 0 };
        let frequent = &mut self.counts.frequent;
        if key.iter().map(bytes).sum::<usize>() <= VALUE_BYTES_MAX {
            frequent.push((key.iter().map(|field| field.value(group)).collect(), rows));
        }
        if frequent.len() >= 2 * FREQUENT_MAX {
            frequent.sort_by_key(|(_, rows)| Reverse(*rows));
            self.floor = frequent[FREQUENT_MAX].1;
            frequent.truncate(FREQUENT_MAX);
        }
    }

    /// If the groups were of a sample, `table_rows` are those that it stands for.
    pub fn counts(self, table_rows: Option<u64>) -> Counts {
        let Self { mut counts, singles, floor, common } = self;
        let Counts { frequent, types, .. } = &mut counts;
        let text = |values: &[Value]| {
            Vec::from_iter(values.iter().zip(&*types).map(|(value, of)| value.literal(*of)))
        };
        frequent.sort_by_cached_key(|(values, rows)| (Reverse(*rows), text(values)));
        // Of groups that tie for the last places, none is more worth keeping than another.
        let floor = frequent.get(FREQUENT_MAX).map_or(floor, |(_, rows)| floor.max(*rows));
        frequent.retain(|(_, rows)| *rows > floor.max(u64::from(table_rows.is_some())));
        let Some(rows) = table_rows else { return counts };
        if counts.rows == 0 {
            return Counts { types: counts.types, ..Counts::default() };
        }
        // Haas and Stokes's first-order jackknife: the more values were seen just once, the more went unseen. It
        // takes all to be about as frequent, so the common ones are left out.
        let share = counts.rows as f64 / rows.max(counts.rows) as f64;
        let values_per_seen =
            1.0 / (1.0 - (1.0 - share) * singles as f64 / (counts.rows - common.rows).max(1) as f64);
        let scale = |count: &mut u64, by: f64| *count = (*count as f64 * by).round() as u64;
        let Counts {
            distinct, partly_null_values, nulls, all_nulls, mode, partly_null_mode, frequent, ..
        } = &mut counts;
        for (count, common) in [(distinct, common.values), (partly_null_values, common.partly_null_values)] {
            *count = common + ((*count - common) as f64 * values_per_seen).round() as u64;
        }
        let modes = [mode, partly_null_mode].into_iter().filter(|rows| **rows > 1);
        let sizes =
            [nulls, all_nulls].into_iter().chain(modes).chain(frequent.iter_mut().map(|(_, rows)| rows));
        sizes.for_each(|count| scale(count, share.recip()));
        Counts { rows, ..counts }
    }
}
