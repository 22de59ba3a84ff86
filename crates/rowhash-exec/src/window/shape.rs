//! What a window's calls need of its rows: in which order, and with which edges marked.

use rowhash_core::{ColumnId, DataType, Interrupt, Layout, Result, Rows, Values, Vector, simd};
use rowhash_plan::logical::Columns;
use rowhash_plan::window::{FrameEnd, Window, WindowCall, WindowFunction};

use crate::cores;
use crate::sort::{Key, Order};
use crate::spool::Chunk;

/// The memory that a call takes for each row.
const CALL_BYTES_PER_ROW: usize = 16;

pub struct Shape<'a> {
    pub window: &'a Window,
    pub types: &'a Columns,
    /// The input columns that later operators need.
    pub passed_on: &'a [ColumnId],
    pub partition: Vec<Key>,
    /// Within a partition.
    pub order: Vec<Key>,
    /// Rows are grouped at each *level* by so many keys of the order. The first is 0, for whole partitions.
    pub levels: Vec<usize>,
    /// The order of the percentiles, if they are to be selected from rows that are not sorted.
    pub selects_by: Option<Key>,
}

impl<'a> Shape<'a> {
    pub fn new(window: &'a Window, passed_on: &'a [ColumnId], types: &'a Columns) -> Self {
        let mut order = Key::all(&window.order, types);
        let is_selectable = |key: &mut Key| {
            let is_served = |call: &WindowCall| match call.function {
                WindowFunction::Percentile(..) => call.arguments == [key.column],
                function => function.ignores_order(),
            };
            window.order.len() == 1
                && window.reset.is_none()
                && fits_a_word(types.data_type(key.column))
                && window.calls.iter().all(is_served)
        };
        let selects_by = order.pop_if(is_selectable);
        let with_peers = window.calls.iter().filter(|call| has_peers(call.function));
        let mut levels = Vec::from_iter(with_peers.map(|call| call.peer_keys).chain([0]));
        levels.sort_unstable();
        levels.dedup();
        let key = |&column| Key { column, descending: false, collation: types.data_type(column).collation() };
        let partition = window.partition.iter().map(key).collect();
        Self { window, types, passed_on, partition, order, levels, selects_by }
    }

    pub fn call_bytes_per_row(&self) -> usize {
        CALL_BYTES_PER_ROW * self.window.calls.len()
    }

    /// The column that `evaluate` makes of each call and its position, perhaps on several cores.
    pub fn results(
        &self,
        is_shared: bool,
        interrupt: &Interrupt,
        evaluate: impl Fn(usize, &WindowCall) -> Result<Vector> + Sync,
    ) -> Result<Vec<(ColumnId, Vector)>> {
        let column = |(at, call): (usize, &WindowCall)| {
            interrupt.check()?;
            let result = evaluate(at, call).map_err(|error| error.within(self.types.name(call.output)))?;
            Ok((call.output, result))
        };
        let calls = self.window.calls.iter().enumerate();
        if is_shared { cores::map(calls, column) } else { calls.map(column).collect() }
    }

    /// The level of a call's peers, or 0 if it knows of none.
    pub fn level(&self, call: &WindowCall) -> usize {
        self.levels.binary_search(&call.peer_keys).unwrap_or(0)
    }

    /// For each level, which of some sorted `rows` start a group. The first always does.
    pub fn edges(&self, chunk: &Chunk, partition: &[Key], rows: &Rows) -> Vec<Vec<bool>> {
        let mut edges = match self.window.reset.map(|id| chunk.column(id).take(rows)) {
            Some(reset) => match (reset.values, reset.nulls) {
                (Values::Bool(holds), None) => holds,
                (Values::Bool(holds), Some(nulls)) => simd::zip(&holds, &nulls, |holds, null| holds & !null),
                _ => unreachable!("RESET WHEN is a condition"),
            },
            None => vec![false; rows.len()],
        };
        edges[0] = true;
        let deeper = self.levels.windows(2).map(|ends| &self.order[ends[0]..ends[1]]);
        let of_level = |keys| {
            Order::new(chunk, keys).mark_changes(rows, &mut edges);
            edges.clone()
        };
        [partition].into_iter().chain(deeper).map(of_level).collect()
    }
}

fn has_peers(function: WindowFunction) -> bool {
    matches!(function, WindowFunction::Rank | WindowFunction::DenseRank)
        || function.frame().is_some_and(|frame| [frame.start, frame.end].contains(&FrameEnd::Peers))
}

fn fits_a_word(data_type: DataType) -> bool {
    let is_narrow = |(least, greatest)| least >= i128::from(i64::MIN) && greatest <= i128::from(i64::MAX);
    match data_type.layout() {
        Layout::Float => true,
        Layout::Exact => data_type.range().is_some_and(is_narrow),
        _ => false,
    }
}
