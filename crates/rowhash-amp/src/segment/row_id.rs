//! The two halves of each row's ID, as columns.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use rowhash_core::{Bounds, Result, Rows, Source, Vector};

use super::column::{KeyColumn, keys_of};
use super::file::SegmentFile;
use super::{Body, Segment};

/// In the order of [`rowhash_core::table::ROW_ID`].
pub type RowIdColumns = [Box<dyn Source + Send>; 2];

struct Uniqueness(Arc<SegmentFile>);

impl Source for Uniqueness {
    fn read(&self, rows: &Rows) -> Result<Vector> {
        Ok(Vector::ints(self.0.uniqueness()?.read(rows)))
    }
}

impl Segment {
    /// The one of `rows`, which have one hash, that has this uniqueness value, or else none of them.
    pub fn row_among(&self, rows: Range<u32>, uniqueness: i64) -> Result<Range<u32>> {
        Ok(match &self.body {
            _ if rows.is_empty() => rows,
            Body::Memory(plain, _) => bisect(rows, uniqueness, |row| plain.uniqueness[row as usize]),
            Body::Stored(stored) => {
                let values = stored.base.uniqueness()?;
                bisect(rows, uniqueness, |row| values.get(row))
            }
        })
    }

    pub(super) fn row_id_columns(&self) -> &RowIdColumns {
        self.row_id_columns.get_or_init(|| -> RowIdColumns {
            match &self.body {
                Body::Memory(plain, _) => {
                    let [keys, uniqueness] =
                        [keys_of(&plain.hashes), plain.uniqueness.clone()].map(Vector::ints);
                    [Box::new(keys), Box::new(uniqueness)]
                }
                Body::Stored(stored) => {
                    let keys = KeyColumn::new(stored.base.clone(), Bounds { min: 0, max: KEY_MAX });
                    [Box::new(keys), Box::new(Uniqueness(stored.base.clone()))]
                }
            }
        })
    }
}

fn bisect(Range { mut start, mut end }: Range<u32>, wanted: i64, value: impl Fn(u32) -> i64) -> Range<u32> {
    while start < end {
        let middle = start.midpoint(end);
        match value(middle).cmp(&wanted) {
            Ordering::Less => start = middle + 1,
            Ordering::Equal => return middle..middle + 1,
            Ordering::Greater => end = middle,
        }
    }
    start..start
}

/// The greatest number that [`rowhash_core::hash::key_of`] gives.
const KEY_MAX: i64 = (1 << 32) - 6;
