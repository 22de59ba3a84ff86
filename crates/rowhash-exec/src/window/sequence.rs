//! Whole partitions in window order: where they and their runs of peers begin, and the functions over them.
//!
//! A "place" counts rows in this order, across all the partitions.

use std::ops::Range;

use rowhash_core::{Result, Vector, simd};
use rowhash_plan::window::{Frame, FrameEnd, WindowCall, WindowFunction};

use super::shape::Shape;
use super::{frames, selection, values};
use crate::sort::partition_point;

/// The places that one row sees: from the first up to, but without, the second. Invariant: from one
/// place to the next, neither end moves back.
pub type Span = (u32, u32);

pub struct Sequence {
    /// For each level, where its groups start, and then the number of rows.
    starts: Vec<Vec<u32>>,
    len: usize,
}

impl Sequence {
    /// From each level's [edges](Shape::edges).
    pub fn new(edges: Vec<Vec<bool>>) -> Self {
        let len = edges[0].len();
        let starts = |mut edges: Vec<bool>| {
            edges[0] = true;
            let mut starts = simd::positions(&edges);
            starts.push(len as u32);
            starts
        };
        Self { starts: edges.into_iter().map(starts).collect(), len }
    }

    pub fn of_one_partition(len: usize) -> Self {
        Self { starts: vec![vec![0, len as u32]], len }
    }

    /// One call's column, from its arguments by place.
    pub fn evaluate(
        &self,
        shape: &Shape,
        call: &WindowCall,
        arguments: &[impl AsRef<Vector>],
    ) -> Result<Vector> {
        let (arguments, level) = (Vec::from_iter(arguments.iter().map(AsRef::as_ref)), shape.level(call));
        Ok(match call.function {
            WindowFunction::RowNumber => {
                Vector::ints(self.by_partition(|partition, all| all.extend(1..partition.len() as i64 + 1)))
            }
            WindowFunction::Rank => Vector::ints(self.ranks(level, false)),
            WindowFunction::DenseRank => Vector::ints(self.ranks(level, true)),
            WindowFunction::Ntile(tiles) => Vector::ints(self.by_partition(|partition, all| {
                add_tiles(partition.len() as i64, tiles, 0..partition.len() as i64, all);
            })),
            WindowFunction::Shift { rows, ignore_nulls } => {
                values::shift(self, &arguments, rows, ignore_nulls)
            }
            WindowFunction::List => values::list(self, arguments[0], arguments[1])?,
            WindowFunction::Percentile(fraction, which) => match shape.selects_by {
                Some(key) => selection::percentile(self, arguments[0], fraction, which, key.descending),
                None => values::percentile(self, arguments[0], fraction, which),
            },
            function => {
                let spans = self.frames(function.frame().expect("the others have frames"), level);
                frames::evaluate(
                    function,
                    &spans,
                    arguments.first().copied(),
                    shape.types.data_type(call.output),
                )?
            }
        })
    }

    /// Something for each place, which `fill` appends one partition at a time.
    pub fn by_partition<T>(&self, mut fill: impl FnMut(Range<u32>, &mut Vec<T>)) -> Vec<T> {
        let mut all = Vec::with_capacity(self.len);
        self.starts[0].windows(2).for_each(|ends| fill(ends[0]..ends[1], &mut all));
        all
    }

    /// For each place, the number of its group at a level, from 0. Runs of peers are often short, and this has no
    /// loop whose end would be hard to foresee.
    fn groups(&self, level: usize) -> Vec<u32> {
        let (mut groups, starts, mut group) = (vec![0; self.len], &self.starts[level], 0);
        starts[1..starts.len() - 1].iter().for_each(|&start| groups[start as usize] = 1);
        for slot in &mut groups {
            group += *slot;
            *slot = group;
        }
        groups
    }

    pub fn ranks(&self, level: usize, dense: bool) -> Vec<i64> {
        let groups = self.groups(level);
        let numbers = if dense { groups } else { simd::gather(&self.starts[level], &groups) };
        self.by_partition(|partition, all| {
            let numbers = &numbers[partition.start as usize..partition.end as usize];
            let first = numbers[0];
            all.extend(numbers.iter().map(|number| i64::from(number - first) + 1));
        })
    }

    /// What each place sees.
    pub fn frames(&self, frame: Frame, level: usize) -> Vec<Span> {
        let has_peers = frame.start == FrameEnd::Peers || frame.end == FrameEnd::Peers;
        let mut spans = self.by_partition(|partition, all| {
            let (first, end) = (i64::from(partition.start), i64::from(partition.end));
            // An unbounded end is one too far off to be reached.
            let offset = |end, far| if let FrameEnd::Rows(rows) = end { rows } else { far };
            let (from, to) = (offset(frame.start, first - end), offset(frame.end, end - first) + 1);
            let clamp = move |place: i64| place.max(first).min(end) as u32;
            all.extend((first..end).map(|place| (clamp(place + from), clamp(place + to))));
        });
        if has_peers {
            let starts = &self.starts[level];
            for (span, group) in spans.iter_mut().zip(self.groups(level)) {
                span.0 = if frame.start == FrameEnd::Peers { starts[group as usize] } else { span.0 };
                span.1 = if frame.end == FrameEnd::Peers { starts[group as usize + 1] } else { span.1 };
            }
        }
        spans
    }
}

/// Appends the tile of some `places` of a partition of `len` rows.
pub fn add_tiles(len: i64, tiles: u32, mut places: Range<i64>, all: &mut Vec<i64>) {
    let (size, longer) = (len / i64::from(tiles), len % i64::from(tiles));
    let end_of = |tile: i64| tile * size + tile.min(longer);
    let mut tile = partition_point(1..tiles as usize, |tile| end_of(tile as i64) <= places.start) as i64;
    while !places.is_empty() {
        let end = end_of(tile).min(places.end);
        all.extend((places.start..end).map(|_| tile));
        (places.start, tile) = (end, tile + 1);
    }
}
