//! Window functions over a partition of several pages, one page at a time and in any order.
//!
//! The pages that are inside all the frames of a page's rows are never read. Each stands in as one row, its total:
//!
//! ```text
//! pages      |. . . .|. . . .|. . . .|. . . .|
//! frames          [-------------------------)
//!                   [-------------------------)
//! computed on     . .    T       T    . . . .
//! ```
//!
//! A "place" counts the partition's rows from 0.

use std::ops::Range;

use rowhash_core::{ColumnId, Result, Rows, Value, Vector, VectorBuilder, simd};
use rowhash_plan::logical::Columns;
use rowhash_plan::window::{Frame, FrameEnd, WindowCall, WindowFunction};

use super::frames;
use super::pages::{Page, Pages};
use super::selection::Selector;
use super::sequence::{Sequence, add_tiles};
use super::values::{self, Counted, NOWHERE, pick, running};
use crate::aggregate::total_overflow;
use crate::sort::chunks::{compacted, part};
use crate::spool::Chunk;

/// A frame of no more rows than this is not worth the pages' totals.
const NARROW_ROWS_MAX: u64 = 256;

/// What one call needs to know of a page without reading it.
pub struct Total {
    /// How many of its first argument's values are not NULL.
    present: usize,
    /// Its function of the whole page, if its frame is wide. `None` also if that overflows.
    value: Option<Vector>,
}

impl Total {
    pub fn new(call: &WindowCall, page: &Chunk, types: &Columns) -> Self {
        let values = call.arguments.first().map(|&id| page.column(id));
        let nulls = values.and_then(|values| values.nulls.as_ref());
        let whole = [(0, page.len as u32)];
        let value = values.filter(|_| is_wide(call)).and_then(|values| match call.function {
            WindowFunction::Sum(_) => frames::unchecked_sum(&whole, values),
            function => frames::evaluate(function, &whole, Some(values), types.data_type(call.output)).ok(),
        });
        let present = page.len - nulls.map_or(0, |nulls| nulls.iter().filter(|&&null| null).count());
        Self { present, value: value.map(compacted) }
    }
}

fn is_wide(call: &WindowCall) -> bool {
    call.function.frame().is_some_and(|frame| match (frame.start, frame.end) {
        (FrameEnd::Rows(from), FrameEnd::Rows(to)) => to.abs_diff(from) >= NARROW_ROWS_MAX,
        _ => true,
    })
}

pub struct Long<'a> {
    all: &'a Pages<'a>,
    pages: &'a [Page],
    /// Of each page, and then the number of rows.
    starts: Vec<i64>,
    levels: Vec<Level>,
    calls: Vec<Known>,
}

struct Level {
    /// The pages that start with a new group, and then the number of pages.
    openers: Vec<usize>,
    /// For each page, how many groups end before it.
    groups_before: Vec<i64>,
}

/// What has been found out for one call.
struct Known {
    /// As [`Long::starts`], counting only values that are not NULL.
    present_before: Vec<i64>,
    /// The total of each page, or else the one result of the partition, or else nothing.
    values: Vector,
    /// The pages whose totals overflow.
    overflowing: Vec<usize>,
}

impl<'a> Long<'a> {
    pub fn new(all: &'a Pages<'a>, pages: &'a [Page]) -> Result<Self> {
        let level = |level: usize| {
            let opens = |at: usize| pages.get(at).is_none_or(|page| page.opens <= level);
            let ended = |at: usize| (pages[at].later_groups[level] + usize::from(opens(at + 1))) as i64;
            Level {
                openers: (0..=pages.len()).filter(|&at| opens(at)).collect(),
                groups_before: running((0..pages.len()).map(ended), i64::wrapping_add),
            }
        };
        let starts = running(pages.iter().map(|page| page.len as i64), i64::wrapping_add);
        let levels = (0..all.shape.levels.len()).map(level).collect();
        let (mut long, mut selector) =
            (Self { all, pages, starts, levels, calls: Vec::new() }, Selector::default());
        let calls = all.shape.window.calls.iter().enumerate();
        long.calls = calls.map(|(at, call)| long.find_out(at, call, &mut selector)).collect::<Result<_>>()?;
        Ok(long)
    }

    fn find_out(&self, at: usize, call: &WindowCall, selector: &mut Selector) -> Result<Known> {
        let Self { all, pages, .. } = *self;
        let (totals, layout) =
            (pages.iter().map(|page| &page.totals[at]), all.shape.types.data_type(call.output).layout());
        let present_before = running(totals.clone().map(|total| total.present as i64), i64::wrapping_add);
        let (null, mut overflowing) = (Vector::repeat(&Value::Null, layout, 1), Vec::new());
        let values = match call.function {
            WindowFunction::Percentile(fraction, which) => {
                let (column, count) = (call.arguments[0], present_before[pages.len()] as u64);
                match (values::percentile_number(count, fraction, which), all.shape.selects_by) {
                    (None, _) => null,
                    (Some(number), Some(key)) => {
                        let number = if key.descending { count - 1 - number } else { number };
                        selector.nth(number, layout, pages.len(), |at| all.column(&pages[at], column))?
                    }
                    (Some(number), None) => {
                        let (mut value, number) = (VectorBuilder::new(layout), number as i64);
                        self.read(column, &present_before, number..number + 1, |read| value.append(read))?;
                        value.finish()
                    }
                }
            }
            // The list so far is the first text of the next page.
            WindowFunction::List => pages.iter().try_fold(null, |list, page| {
                let after_list =
                    |id| Ok(VectorBuilder::concat(layout, [&list, &*all.column(page, id)?].into_iter()));
                let [texts, separators]: [Result<_>; 2] =
                    [call.arguments[0], call.arguments[1]].map(after_list);
                let whole = Sequence::of_one_partition(page.len + 1);
                values::list(&whole, &texts?, &separators?).map(|lists| lists.take(&Rows::all(1)))
            })?,
            _ if is_wide(call) && !call.arguments.is_empty() => {
                overflowing.extend((0..pages.len()).filter(|&page| pages[page].totals[at].value.is_none()));
                VectorBuilder::concat(layout, totals.map(|total| total.value.as_ref().unwrap_or(&null)))
            }
            _ => null,
        };
        Ok(Known { present_before, values, overflowing })
    }

    /// Reads the values with some `numbers`. They are counted by `before`, with NULLs or without.
    fn read(
        &self,
        column: ColumnId,
        before: &[i64],
        numbers: Range<i64>,
        mut take: impl FnMut(&Vector),
    ) -> Result<()> {
        let first = before.partition_point(|&before| before <= numbers.start) - 1;
        for (page, &[start, end]) in self.pages[first..].iter().zip(before[first..].array_windows()) {
            let wanted = numbers.start.max(start) - start..numbers.end.min(end) - start;
            if start >= numbers.end {
                break;
            } else if wanted.is_empty() {
                continue;
            }
            let (values, wanted) =
                (self.all.column(page, column)?, wanted.start as usize..wanted.end as usize);
            match &values.nulls {
                _ if wanted.len() == page.len => take(&values),
                Some(nulls) if end - start < page.len as i64 => {
                    let present = Rows::List(simd::positions(&simd::map(nulls, |null| !null)));
                    take(&values.take(&part(&present, wanted)));
                }
                _ => take(&values.take(&part(&Rows::all(page.len), wanted))),
            }
        }
        Ok(())
    }

    /// The places of the pages that share a group with `page`, or its own.
    fn reach(&self, level: usize, page: usize) -> Range<i64> {
        let openers = &self.levels[level].openers;
        let next = openers.partition_point(|&opener| opener <= page);
        self.starts[openers[next - 1]]..self.starts[openers[next]]
    }

    /// The column of the call at position `at`, for one page, whose own groups are in `sequence`.
    pub fn evaluate(&self, at: usize, page: usize, sequence: &Sequence) -> Result<Vector> {
        let (call, known, len) = (&self.all.shape.window.calls[at], &self.calls[at], self.pages[page].len);
        let (level, start) = (self.all.shape.level(call), self.starts[page]);
        let after = |before: i64, numbers: Vec<i64>| Vector::ints(simd::map(&numbers, move |it| before + it));
        Ok(match call.function {
            WindowFunction::RowNumber => {
                Vector::ints(simd::collect((0..len).map(move |row| start + row as i64 + 1)))
            }
            WindowFunction::Rank => after(self.reach(level, page).start, sequence.ranks(level, false)),
            WindowFunction::DenseRank => {
                after(self.levels[level].groups_before[page], sequence.ranks(level, true))
            }
            WindowFunction::Ntile(tiles) => {
                let mut numbers = Vec::with_capacity(len);
                add_tiles(self.starts[self.pages.len()], tiles, start..start + len as i64, &mut numbers);
                Vector::ints(numbers)
            }
            WindowFunction::Percentile(..) => known.values.take(&Rows::List(vec![0; len])),
            WindowFunction::List => {
                let place = |row| if start == 0 && row == 0 { 0 } else { NOWHERE };
                pick(&known.values, &Vec::from_iter((0..len).map(place)))
            }
            WindowFunction::Shift { rows, ignore_nulls } => {
                let before = if ignore_nulls && rows != 0 { &known.present_before } else { &self.starts };
                self.shift(call, page, rows, before)?
            }
            function => {
                let frame = function.frame().expect("the others have frames");
                let edge = |end, is_last| self.frame_ends(end, is_last, level, page, sequence);
                self.framed(call, known, &edge(frame.start, false), &edge(frame.end, true))?
            }
        })
    }

    fn shift(&self, call: &WindowCall, page: usize, rows: i64, before: &[i64]) -> Result<Vector> {
        let own = call.arguments.iter().map(|&id| self.all.column(&self.pages[page], id));
        let (own, len) = (own.collect::<Result<Vec<_>>>()?, self.pages[page].len);
        let counted = Counted::new(&own[0], before[page + 1] - before[page] < len as i64);
        let number = |row: usize| before[page] + counted.shifted(row as u32, rows);
        let [first, end] = [number(0), number(len - 1) + 1].map(|it| it.clamp(0, before[self.pages.len()]));
        let layout = self.all.shape.types.data_type(call.output).layout();
        let mut values = VectorBuilder::new(layout);
        self.read(call.arguments[0], before, first..end, |read| values.append(read))?;
        values.append(&Vector::repeat(&Value::Null, layout, usize::from(first == end)));
        let place = |row| {
            Some(number(row)).filter(|it| (first..end).contains(it)).map_or(NOWHERE, |it| (it - first) as u32)
        };
        Ok(values::pick_or(&values.finish(), (0..len).map(place).collect(), own.get(1).map(AsRef::as_ref)))
    }

    /// For each of a page's rows, the first place of its frame, or the one after the last.
    fn frame_ends(
        &self,
        end: FrameEnd,
        is_last: bool,
        level: usize,
        page: usize,
        sequence: &Sequence,
    ) -> Vec<i64> {
        let (start, len, size) = (self.starts[page], self.pages[page].len, self.starts[self.pages.len()]);
        let reach = if end == FrameEnd::Peers { self.reach(level, page) } else { 0..size };
        match end {
            FrameEnd::Rows(rows) => {
                let first = start + rows + i64::from(is_last);
                simd::collect((0..len).map(move |row| (first + row as i64).max(0).min(size)))
            }
            FrameEnd::Peers if reach.end - reach.start == len as i64 => {
                let peers = sequence.frames(Frame { start: end, end }, level);
                simd::map(&peers, move |(from, to)| start + i64::from(if is_last { to } else { from }))
            }
            _ => vec![if is_last { reach.end } else { reach.start }; len],
        }
    }

    fn framed(&self, call: &WindowCall, known: &Known, from: &[i64], to: &[i64]) -> Result<Vector> {
        let (is_count, last) = (matches!(call.function, WindowFunction::Count(_)), from.len() - 1);
        if is_count && known.present_before.last() == self.starts.last() {
            return Ok(Vector::ints(simd::zip(from, to, |from, to| to - from)));
        }
        let data_type = self.all.shape.types.data_type(call.output);
        let mut values = VectorBuilder::new(data_type.layout());
        let read = |places, values: &mut VectorBuilder| {
            self.read(call.arguments[0], &self.starts, places, |read| match &read.nulls {
                _ if !is_count => values.append(read),
                Some(nulls) => values.append(&Vector::ints(simd::map(nulls, |null| i64::from(!null)))),
                None => values.append(&Vector::ints(vec![1; read.len()])),
            })
        };
        let inside = self.starts.partition_point(|&start| start < from[last])
            ..self.starts.partition_point(|&start| start <= to[0]) - 1;
        let (first, mut rest, mut saved) = (from[0], from[0], 0);
        if is_wide(call) && !inside.is_empty() {
            if known.overflowing.iter().any(|page| inside.contains(page)) {
                return Err(total_overflow(data_type));
            }
            read(first..self.starts[inside.start], &mut values)?;
            values.append(&known.values.take(&Rows::Range(inside.start as u32..inside.end as u32)));
            rest = self.starts[inside.end];
            saved = rest - self.starts[inside.start] - inside.len() as i64;
        }
        read(rest..to[last], &mut values)?;
        values.append(&Vector::repeat(&Value::Null, data_type.layout(), usize::from(first == to[last])));

        let spans = simd::zip(from, to, move |from, to| ((from - first) as u32, (to - first - saved) as u32));
        if is_count {
            return Ok(frames::sum(&spans, &values.finish(), data_type)?.with_nulls(None));
        }
        frames::evaluate(call.function, &spans, Some(&values.finish()), data_type)
    }
}
