//! The rows of several runs in order, as slices that can each be made alone, on any thread.
//!
//! The runs' fences are sorted, and some of them are chosen as *cuts*. A slice is what all the runs have between
//! two cuts, sorted again. Of equal rows those of an earlier run come first, so even they can be cut.
//!
//! Invariant: each row is in exactly one slice.

use std::cmp::Ordering;
use std::ops::Range;

use rowhash_core::{Interrupt, Result, Rows};
use rowhash_plan::logical::Limit;

use super::chunks::{arranged, compacted, concat};
use super::runs::{Piece, SLICE_BLOCKS};
use super::{Key, Order, Run, SORT_BYTES_PER_ROW, Sorter, partition_point, rows_within};
use crate::host::Charge;
use crate::spool::Chunk;

/// The size of a slice that stays in cache, if there are few runs.
const SLICE_ROWS: usize = 3 << 14;
const SLICE_BYTES: usize = 4 << 20;

pub struct Slices {
    runs: Vec<Run>,
    keys: Vec<Key>,
    cuts: Vec<Cut>,
    /// The keys of each cut.
    fences: Chunk,
    /// How many slices and rows are wanted, and the keys of the last row if its equals are too.
    count: usize,
    rows: usize,
    last: Option<Chunk>,
    charge: Charge,
}

struct Cut {
    /// The run whose fence it is.
    run: usize,
    /// How many fences of each run come before it.
    fences_before: Vec<u32>,
}

pub struct Slice {
    pub chunk: Chunk,
    /// In order. There is at least one.
    pub rows: Rows,
    /// How many rows come before the slice.
    start: usize,
    charge: Charge,
}

impl Slice {
    /// Its rows alone, in order, and what counts their memory.
    pub fn arranged(self) -> (Chunk, Charge) {
        (arranged(self.chunk, &self.rows, compacted), self.charge)
    }
}

impl Slices {
    pub fn new(sorter: &Sorter, runs: Vec<Run>, interrupt: &Interrupt) -> Result<Self> {
        Self::of_few(sorter, sorter.reduced(runs, interrupt)?, interrupt)
    }

    pub(super) fn of_few(sorter: &Sorter, runs: Vec<Run>, interrupt: &Interrupt) -> Result<Self> {
        let mut slices = Self {
            keys: sorter.keys.clone(),
            cuts: Vec::new(),
            fences: Chunk::default(),
            count: runs.len().min(1),
            rows: runs.iter().map(Run::len).sum(),
            last: None,
            charge: sorter.charge.sibling(),
            runs,
        };
        let is_long = |run: &Run| run.len() > SLICE_ROWS || sorter.is_too_much(run.len(), run.bytes);
        if slices.runs.len() > 1 || slices.runs.iter().any(is_long) {
            slices.cut(sorter.working_bytes(), interrupt)?;
        }
        Ok(slices)
    }

    fn cut(&mut self, working_bytes: usize, interrupt: &Interrupt) -> Result<()> {
        let (runs, sorting) = (&self.runs, self.charge.sibling());
        let all = concat(&Vec::from_iter(runs.iter().map(|run| (&run.fences, 0..run.fences.len))));
        sorting.add(all.held_bytes() + SORT_BYTES_PER_ROW * all.len)?;
        let owners =
            Vec::from_iter((0..).zip(runs).flat_map(|(at, run)| std::iter::repeat_n(at, run.fences.len)));
        let rows_min = SLICE_BLOCKS * runs.iter().map(|run| run.len() / run.fences.len).sum::<usize>();

        let (mut fences_before, mut chosen) = (vec![0_u32; runs.len()], Vec::new());
        let (mut rows, mut bytes) = (0, 0);
        for fence in Order::new(&all, &self.keys).sorted(interrupt)?.iter() {
            let at: usize = owners[fence as usize];
            if rows >= rows_min && (rows >= SLICE_ROWS || bytes >= SLICE_BYTES.min(working_bytes)) {
                self.cuts.push(Cut { run: at, fences_before: fences_before.clone() });
                chosen.push(fence);
                (rows, bytes) = (0, 0);
            }
            let (run, block) = (&runs[at], fences_before[at] as usize);
            let block_rows = run.starts[block + 1] - run.starts[block];
            (rows, bytes) = (rows + block_rows, bytes + block_rows * run.row_bytes);
            fences_before[at] += 1;
        }
        (self.count, self.fences) = (chosen.len() + 1, Key::of_rows(&self.keys, &all, chosen));
        self.charge.add(self.fences.held_bytes() + self.cuts.len() * size_of_val(&fences_before[..]))
    }

    /// Keeps only the first rows.
    pub fn limit(&mut self, Limit { size, with_ties }: Limit, interrupt: &Interrupt) -> Result<()> {
        let rows = rows_within(size, self.rows);
        let fewest_before = |cut: &Cut| {
            let whole = |(run, &fences): (&Run, &u32)| run.starts[fences.saturating_sub(1) as usize];
            self.runs.iter().zip(&cut.fences_before).map(whole).sum::<usize>()
        };
        let mut count = self.cuts.partition_point(|cut| fewest_before(cut) < rows) + usize::from(rows > 0);
        for at in (0..count).rev().filter(|_| with_ties) {
            let Some(slice) = self.slice(at, interrupt)?.filter(|slice| slice.start < rows) else { continue };
            let last =
                Key::of_rows(&self.keys, &slice.chunk, slice.rows.pick(&[(rows - 1 - slice.start) as u32]));
            if !self.cuts.is_empty() {
                let (cuts, last) = (Order::new(&self.fences, &self.keys), Order::new(&last, &self.keys));
                count = 1 + partition_point(0..self.cuts.len(), |cut| cuts.compare(cut, &last, 0).is_le());
            }
            self.last = Some(last);
            break;
        }
        (self.count, self.rows) = (count, rows);
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Without those that only tie with the last.
    pub fn row_count(&self) -> usize {
        self.rows
    }

    /// `None` if it has no rows.
    pub fn slice(&self, at: usize, interrupt: &Interrupt) -> Result<Option<Slice>> {
        interrupt.check()?;
        let (from, to) = (at.checked_sub(1), Some(at).filter(|&at| at < self.cuts.len()));
        let (mut blocks, mut start) = (Vec::new(), 0);
        let (charge, mut reading) = (self.charge.sibling(), 0);
        for (number, run) in self.runs.iter().enumerate() {
            let fences_before = |cut: usize| self.cuts[cut].fences_before[number] as usize;
            // A cut lies in the block of the last fence before it.
            let first = from.map_or(0, |cut| fences_before(cut).saturating_sub(1));
            let end = to.map_or(run.fences.len, fences_before);
            if first < end {
                start += run.starts[first];
                reading += (run.starts[end] - run.starts[first]) * run.row_bytes;
                blocks.push((number, first..end));
            }
        }
        charge.add(reading)?;
        let read = blocks.into_iter().map(|(number, blocks)| Ok((number, self.runs[number].read(blocks)?)));
        let read: Vec<(usize, Vec<Piece>)> = read.collect::<Result<_>>()?;

        let (mut pieces, mut sources): (Vec<(&Chunk, Range<usize>)>, _) = (Vec::new(), Vec::new());
        for (number, blocks) in &read {
            for (place, (chunk, mut rows)) in blocks.iter().map(Piece::rows).enumerate() {
                let before = |cut| self.first_after(cut, *number, chunk, rows.clone());
                let end = to.filter(|_| place + 1 == blocks.len()).map_or(rows.end, before);
                let first = from.filter(|_| place == 0).map_or(rows.start, before);
                (start, rows) = (start + first - rows.start, first..end);
                if rows.is_empty() {
                    continue;
                }
                sources.push(*number);
                match pieces.last_mut() {
                    Some((same, earlier)) if std::ptr::eq(*same, chunk) => earlier.end = rows.end,
                    _ => pieces.push((chunk, rows)),
                }
            }
        }
        if pieces.is_empty() || start >= self.rows && self.last.is_none() {
            return Ok(None);
        }
        let (chunk, is_sorted) = (concat(&pieces), sources.first() == sources.last());
        drop(read);
        let order = Order::new(&chunk, &self.keys);
        let rows = if is_sorted { Rows::all(chunk.len) } else { order.sorted(interrupt)? };
        let mut len = chunk.len.min(self.rows.saturating_sub(start));
        if let Some(last) = self.last.as_ref().map(|last| Order::new(last, &self.keys)) {
            let row = |place: usize| rows.pick(&[place as u32])[0] as usize;
            len = partition_point(len..chunk.len, |place| order.compare(row(place), &last, 0).is_eq());
        }
        let rows = match rows {
            Rows::Range(_) => Rows::all(len),
            Rows::List(mut rows) => {
                rows.truncate(len);
                Rows::List(rows)
            }
        };
        Ok((len > 0).then_some(Slice { chunk, rows, start, charge }))
    }

    /// The first of some `rows` of the run with this `number` that does not come before a cut.
    fn first_after(&self, cut: usize, number: usize, chunk: &Chunk, rows: Range<usize>) -> usize {
        let Cut { run, fences_before } = &self.cuts[cut];
        if fences_before[number] == 0 {
            return rows.start;
        }
        let (own, fences) = (Order::new(chunk, &self.keys), Order::new(&self.fences, &self.keys));
        partition_point(rows, |row| match own.compare(row, &fences, cut) {
            Ordering::Equal => number <= *run,
            ordering => ordering.is_lt(),
        })
    }
}
