//! TOP: keeps the first rows in an order, without sorting or even fetching the rest.
//!
//! Rows are held until there are twice too many, and the first are then selected. The last of those is the cutoff
//! for the rows to come. If they outgrow their memory, a partial TOP passes them on, and a final one sorts them in runs.

use std::cmp::Ordering;
use std::sync::atomic::AtomicU64;

use rowhash_core::vector::{BATCH_ROWS, PoolMemo};
use rowhash_core::{Batch, ColumnId, Interrupt, Result, Rows, Values, Vector, simd};
use rowhash_plan::logical::{Columns, LimitSize};
use rowhash_plan::steps::{Phase, Top};

use crate::cores;
use crate::host::{Charge, Peak};
use crate::sort::chunks::{arranged, compacted};
use crate::sort::{Intake, Key, Order, SHARE_ROWS_MIN, SORT_BYTES_PER_ROW, Slice, Sorter, rows_within};
use crate::spool::{Chunk, ChunkBuilder};
use crate::stage::{Next, Stage};

/// Rows are sorted in runs long before their positions would overflow.
const HELD_ROWS_MAX: usize = 1 << 30;

pub struct TopRows<'a> {
    top: &'a Top,
    rows: ChunkBuilder,
    /// The rows that found no room.
    intake: Intake<'a>,
    /// The number of rows wanted; all, for a percentage.
    wanted: usize,
    /// The size at which to cut back again.
    room: usize,
    cutoff: Option<Cutoff>,
    /// Where any rows will do, how many have been passed on.
    passed: Option<usize>,
    peak: Peak<'a>,
    memory: &'a Charge,
}

/// The keys of the last row kept. No row that sorts after it can be wanted.
struct Cutoff {
    keys: Chunk,
    /// For each key, how a dictionary's entries compare with it.
    memos: Vec<PoolMemo<i8>>,
}

impl<'a> TopRows<'a> {
    pub fn new(
        top: &'a Top,
        columns: &[ColumnId],
        types: &Columns,
        memory: &'a Charge,
        spilled: &'a AtomicU64,
    ) -> Self {
        let wanted = match top.limit.size {
            LimitSize::Rows(count) => usize::try_from(count).unwrap_or(usize::MAX),
            LimitSize::Percent(_) => usize::MAX,
        };
        Self {
            top,
            rows: ChunkBuilder::new(columns, types),
            intake: Intake::new(Sorter::new(Key::all(&top.order, types), memory, 0), spilled),
            wanted,
            room: wanted.saturating_mul(2),
            cutoff: None,
            passed: (top.order.is_empty() && !top.limit.with_ties && wanted < usize::MAX).then_some(0),
            peak: Peak::new(memory),
            memory,
        }
    }

    /// Gives up the rows that are held, and says which of them are the first and which is the last of those.
    fn first_rows(&mut self, interrupt: &Interrupt) -> Result<(Chunk, Vec<u32>, Option<u32>)> {
        let (chunk, limit) = (self.rows.take(), self.top.limit);
        let order = Order::new(&chunk, self.intake.sorter.keys());
        let (rows, last) = order.first(rows_within(limit.size, chunk.len), limit.with_ties, interrupt)?;
        Ok((chunk, rows, last))
    }

    fn cut_back(&mut self, interrupt: &Interrupt) -> Result<()> {
        let (chunk, rows, last) = self.first_rows(interrupt)?;
        let keys = self.intake.sorter.keys();
        self.cutoff = last.map(|last| Cutoff {
            keys: Key::of_rows(keys, &chunk, vec![last]),
            memos: keys.iter().map(|_| PoolMemo::default()).collect(),
        });
        self.room = 2 * rows.len() + BATCH_ROWS / 8;
        self.rows.append(&mut chunk.batch().filter(rows))
    }

    fn make_room(&mut self, next: &mut Next) -> Result<()> {
        let chunk = self.rows.take();
        self.peak = Peak::new(self.memory);
        match self.top.phase {
            Phase::Partial => next.push_columns(&chunk.columns, chunk.len),
            _ => self.intake.add(chunk, next.interrupt),
        }
    }

    fn flush(&mut self, next: &mut Next) -> Result<()> {
        let interrupt = next.interrupt;
        if self.intake.is_empty() {
            let (chunk, rows, _) = self.first_rows(interrupt)?;
            let mut kept = arranged(chunk, &Rows::List(rows), compacted);
            // Nothing relies on this, but a reader expects it of a few rows.
            if self.top.phase != Phase::Partial && kept.len < SHARE_ROWS_MIN {
                let rows = Order::new(&kept, self.intake.sorter.keys()).sorted(interrupt)?;
                kept = arranged(kept, &rows, |column| column);
            }
            return next.push_columns(&kept.columns, kept.len);
        }
        self.make_room(next)?;
        let mut slices = self.intake.finish(interrupt)?;
        slices.limit(self.top.limit, interrupt)?;
        let make = |at| Ok(slices.slice(at, interrupt)?.map(Slice::arranged));
        cores::ahead(slices.count(), self.intake.sorter.helpers(), make, |slice| {
            slice.map_or(Ok(()), |(chunk, _charge)| next.push_columns(&chunk.columns, chunk.len))
        })
    }
}

impl Cutoff {
    /// The rows that come before it. A key is fetched only for those that tie in the earlier ones.
    fn contenders(&mut self, batch: &mut Batch, keys: &[Key], with_ties: bool) -> Result<Vec<u32>> {
        let (mut before, mut tied) = (Vec::new(), Rows::all(batch.len()));
        for (at, (&key, memo)) in keys.iter().zip(&mut self.memos).enumerate() {
            let values = match &tied {
                Rows::Range(_) => batch.column(key.column)?,
                Rows::List(rows) => batch.take(rows.clone()).column(key.column)?,
            };
            let signs = signs(key, &values, self.keys.column(key.column), memo);
            if at + 1 == keys.len() {
                before.extend(simd::select(&tied, &simd::map(&signs, |sign| sign < i8::from(with_ties))));
                break;
            }
            if signs.iter().fold(true, |all_after, &sign| all_after & (sign > 0)) {
                break;
            }
            before.extend(simd::select(&tied, &simd::map(&signs, |sign| sign < 0)));
            tied = Rows::List(simd::select(&tied, &simd::map(&signs, |sign| sign == 0)));
            if tied.is_empty() {
                break;
            }
        }
        if keys.is_empty() && with_ties {
            return Ok(tied.iter().collect());
        }
        before.sort();
        Ok(before)
    }
}

/// How each value compares with the only one of `last`, as an [`Ordering`].
fn signs(key: Key, values: &Vector, last: &Vector, memo: &mut PoolMemo<i8>) -> Vec<i8> {
    fn of<T: Copy + PartialOrd>(values: &[T], last: T) -> Vec<i8> {
        simd::map(values, move |value| i8::from(value > last) - i8::from(value < last))
    }
    let mut signs = match (&values.values, &last.values) {
        _ if last.is_null(0) => vec![Ordering::Greater as i8; values.len()],
        // Most batches have nothing near the cutoff.
        (Values::Int(all, _), Values::Int(last, _)) if let Some(sign) = common_sign(all, last[0]) => {
            vec![sign as i8; all.len()]
        }
        (Values::Int(values, _), Values::Int(last, _)) => of(values, last[0]),
        (Values::Float(values), Values::Float(last)) => of(values, last[0]),
        (Values::Bool(values), Values::Bool(last)) => of(values, last[0]),
        (Values::Text(texts), Values::Text(last)) => {
            memo.map(texts, |text| key.collation.compare(text, last.get(0)) as i8)
        }
        _ => of(&values.widened(), last.widened()[0]),
    };
    if let Some(nulls) = &values.nulls {
        let of_null = if last.is_null(0) { Ordering::Equal } else { Ordering::Less } as i8;
        signs = simd::zip(&signs, nulls, move |sign, null| if null { of_null } else { sign });
    }
    if key.descending { simd::map(&signs, |sign| -sign) } else { signs }
}

fn common_sign(values: &[i64], last: i64) -> Option<Ordering> {
    let (less, greater) = simd::dispatch(
        #[inline(always)]
        || {
            let (mut less, mut greater) = (0, 0);
            for &value in values {
                (less, greater) = (less + usize::from(value < last), greater + usize::from(value > last));
            }
            (less, greater)
        },
    );
    if less == values.len() {
        Some(Ordering::Less)
    } else {
        (greater == values.len()).then_some(Ordering::Greater)
    }
}

impl<'a> Stage<'a> for TopRows<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        if let Some(passed) = &mut self.passed {
            let count = batch.len().min(self.wanted - *passed);
            *passed += count;
            return next.push(batch.filter((0..count as u32).collect()));
        }
        if let Some(cutoff) = &mut self.cutoff {
            let rows = cutoff.contenders(&mut batch, self.intake.sorter.keys(), self.top.limit.with_ties)?;
            batch = batch.filter(rows);
        }
        if batch.is_empty() {
            return Ok(());
        }
        self.rows.append(&mut batch)?;
        let (rows, bytes) = (self.rows.len(), self.rows.bytes());
        // Cutting back copies them.
        let needed = 2 * bytes + SORT_BYTES_PER_ROW * rows;
        let is_full = match self.intake.is_empty() {
            true => {
                self.intake.sorter.is_too_much(rows, bytes) && !self.peak.fits(needed) || rows > HELD_ROWS_MAX
            }
            false => self.intake.sorter.is_enough(rows, bytes),
        };
        if is_full && rows <= self.room {
            return self.make_room(next);
        }
        self.peak.reach(needed)?;
        if rows > self.room { self.cut_back(next.interrupt) } else { Ok(()) }
    }

    fn needs_whole_morsel(&self) -> bool {
        true
    }

    fn end_morsel(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        if self.top.phase == Phase::Partial {
            return Ok(());
        }
        (self.cutoff, self.passed) = (None, self.passed.map(|_| 0));
        self.flush(next)
    }

    fn finish(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        self.flush(next)
    }

    fn is_satisfied(&self) -> bool {
        self.passed == Some(self.wanted)
    }
}
