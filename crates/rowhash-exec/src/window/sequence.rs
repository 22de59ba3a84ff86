//! A morsel's rows in window order: where partitions and runs of peers begin, and what follows from
//! that alone.
//!
//! A "place" counts rows in this order, across all the partitions.

use std::ops::Range;
use std::sync::OnceLock;

use rowhash_core::{Bounds, Interrupt, Result, Rows, Values, Vector, simd};
use rowhash_plan::logical::Columns;
use rowhash_plan::window::{Frame, FrameEnd, Window};

use crate::sort::{Order, group_by_number};
use crate::spool::Chunk;

/// The places that one row sees: from the first up to, but without, the second. Invariant: from one
/// place to the next, neither end moves back.
pub type Span = (u32, u32);

pub struct Sequence<'a> {
    /// The row of the chunk at each place.
    rows: Rows,
    /// Where each partition starts, and then the number of rows.
    starts: Vec<u32>,
    order: Order<'a>,
    /// For each number of keys, the same for the runs of rows that agree in them.
    peer_starts: Vec<OnceLock<Vec<u32>>>,
}

impl<'a> Sequence<'a> {
    /// `numbers` gives each row's partition, of which there are `count`.
    pub fn new(
        chunk: &'a Chunk,
        window: &Window,
        types: &Columns,
        numbers: &[u32],
        count: usize,
        interrupt: &'a Interrupt,
    ) -> Result<Self> {
        let len = chunk.len as u32;
        let (mut rows, mut starts) =
            if count > 1 { group_by_number(numbers, count) } else { ((0..len).collect(), vec![0, len]) };
        let order = Order::new(chunk, &window.order, types, interrupt);
        if !window.order.is_empty() && count < chunk.len {
            order.sort_runs(&mut rows, &starts)?;
        }
        if let Some(reset) = window.reset.map(|id| chunk.column(id)) {
            let Values::Bool(holds) = &reset.values else { unreachable!("RESET WHEN is a condition") };
            starts =
                split(&starts, simd::map(&rows, |row| holds[row as usize] && !reset.is_null(row as usize)));
        }
        Ok(Self {
            rows: Rows::List(rows),
            starts,
            order,
            peer_starts: vec![OnceLock::new(); window.order.len() + 1],
        })
    }

    pub fn into_rows(self) -> Vec<u32> {
        let Rows::List(rows) = self.rows else { unreachable!("it was made as a list") };
        rows
    }

    /// A column of the chunk, by place.
    pub fn arrange(&self, column: &Vector) -> Vector {
        column.take(&self.rows)
    }

    /// Something for each place, which `fill` appends one partition at a time.
    pub fn by_partition<T>(&self, mut fill: impl FnMut(Range<u32>, &mut Vec<T>)) -> Vec<T> {
        let mut all = Vec::with_capacity(self.rows.len());
        self.starts.windows(2).for_each(|ends| fill(ends[0]..ends[1], &mut all));
        all
    }

    /// As [`Self::by_partition`], for each run of peers. `fill` also gets the start of its partition.
    fn by_peers<T>(&self, keys: usize, mut fill: impl FnMut(u32, Range<u32>, &mut Vec<T>)) -> Vec<T> {
        let starts =
            self.peer_starts[keys].get_or_init(|| split(&self.starts, self.order.changes(&self.rows, keys)));
        let mut runs = starts.windows(2).peekable();
        self.by_partition(|partition, all| {
            while let Some(ends) = runs.next_if(|ends| ends[0] < partition.end) {
                fill(partition.start, ends[0]..ends[1], all);
            }
        })
    }

    /// Counts of rows, as a vector.
    fn numbers(&self, numbers: Vec<i64>) -> Vector {
        let longest = self.starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        Values::Int(numbers, Bounds { min: 1, max: longest.into() }).into()
    }

    pub fn row_numbers(&self) -> Vector {
        self.numbers(self.by_partition(|partition, all| all.extend(1..partition.len() as i64 + 1)))
    }

    pub fn ranks(&self, keys: usize, dense: bool) -> Vector {
        let mut rank = 0;
        self.numbers(self.by_peers(keys, |start, peers, all| {
            rank = if dense && peers.start > start { rank + 1 } else { i64::from(peers.start - start) + 1 };
            all.extend(peers.map(|_| rank));
        }))
    }

    pub fn tiles(&self, tiles: u32) -> Vector {
        self.numbers(self.by_partition(|partition, all| {
            let len = partition.len() as u32;
            for tile in 1..=tiles.min(len) {
                let size = len / tiles + u32::from(tile <= len % tiles);
                all.extend((0..size).map(|_| i64::from(tile)));
            }
        }))
    }

    /// What each place sees.
    pub fn frames(&self, frame: Frame, keys: usize) -> Vec<Span> {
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
            let peers = self
                .by_peers(keys, |_, peers, all| all.extend(peers.clone().map(|_| (peers.start, peers.end))));
            for (span, peers) in spans.iter_mut().zip(peers) {
                span.0 = if frame.start == FrameEnd::Peers { peers.0 } else { span.0 };
                span.1 = if frame.end == FrameEnd::Peers { peers.1 } else { span.1 };
            }
        }
        spans
    }
}

/// `starts`, with the places for which `also` is true.
fn split(starts: &[u32], mut also: Vec<bool>) -> Vec<u32> {
    also.push(true);
    starts.iter().for_each(|&start| also[start as usize] = true);
    simd::positions(&also)
}
