//! What the optimizer is told of a table: statistics that writes add to, and a sample of its rows.
//!
//! Both are worked out once, and again only when the table has changed by more than an eighth.
//!
//! Invariant: the sampled columns of one [`Survey`] are all of the same rows.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rowhash_amp::{Shard, TransactionId};
use rowhash_core::{AmpMap, NodeId, Result, TableDef, TableStats, Vector, VectorBuilder};
use rowhash_plan::bands::Level;

use crate::census::live_rows;
use crate::statistics::Statistics;
use crate::{lock, sample};

/// Fewer new rows than this are not worth saving statistics for before the next checkpoint.
const SAVED_ROWS_MIN: u64 = 1024;

/// Other nodes' rows are counted again after every change if they are fewer than this, since each then matters.
const FAR_ROWS_FEW: u64 = 1024;
/// Otherwise a table that keeps changing is counted this often.
const RECOUNT: Duration = Duration::from_secs(1);

pub struct Estimates(Mutex<State>);

struct State {
    statistics: Statistics,
    /// How many rows the statistics had measured when they were last saved.
    saved_rows: u64,
    findings: Option<Arc<Findings>>,
    far: Option<Arc<FarRows>>,
    levels: Option<BoundLevels>,
}

/// A table's PARTITION BY, with what it was bound for.
struct BoundLevels {
    table: Arc<TableDef>,
    map: Arc<AmpMap>,
    levels: Arc<[Level]>,
}

/// How many of a table's rows each other node had.
pub struct FarRows {
    of_nodes: BTreeMap<NodeId, u64>,
    stamp: Stamp,
    counted: Instant,
    measured_rows: u64,
}

/// While it stays the same, so do the rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub epoch: u64,
    pub version: u64,
    pub own_changes: Option<(TransactionId, u64)>,
}

/// Gives whole rows from other nodes, as many as are asked of each.
pub type DrawFar<'a> = &'a dyn Fn(Vec<(NodeId, usize)>) -> Vec<Vec<Vector>>;

impl FarRows {
    pub fn total(&self) -> u64 {
        self.of_nodes.values().sum()
    }
}

/// What was found in a table at one moment.
struct Findings {
    stats: Arc<TableStats>,
    measured_rows: u64,
    /// Tells the shards that were sampled from any others, without keeping their files.
    fingerprint: u64,
    /// For each column, drawn when first asked for.
    samples: Vec<OnceLock<Arc<Vector>>>,
    far_samples: OnceLock<Vec<Vec<Vector>>>,
}

/// A table's rows at one moment, and what the optimizer makes of them.
pub struct Survey {
    table: Arc<TableDef>,
    shards: Vec<Shard>,
    far: Option<Arc<FarRows>>,
    findings: Arc<Findings>,
    /// The table changes a little at a time, so a sample can be kept only if it is drawn whole.
    is_changing: bool,
}

impl Estimates {
    pub fn new(statistics: Statistics) -> Self {
        Self(Mutex::new(State {
            saved_rows: statistics.rows(),
            statistics,
            findings: None,
            far: None,
            levels: None,
        }))
    }

    /// Says whether the statistics are now worth saving.
    pub fn update(&self, add: impl FnOnce(&mut Statistics)) -> bool {
        let state = &mut *lock(&self.0);
        add(&mut state.statistics);
        let (rows, saved) = (state.statistics.rows(), state.saved_rows);
        rows.abs_diff(saved) >= SAVED_ROWS_MIN && has_drifted(saved, rows)
    }

    /// Gives the statistics that it had.
    pub fn replace(&self, statistics: Statistics) -> Statistics {
        let new = State { statistics, saved_rows: 0, findings: None, far: None, levels: None };
        std::mem::replace(&mut *lock(&self.0), new).statistics
    }

    /// For a change to many values that leaves the row count as it was.
    pub fn forget_sample(&self) {
        lock(&self.0).findings = None;
    }

    /// Kept, since parsing and binding them is a large part of a simple plan.
    pub fn levels(
        &self,
        table: &Arc<TableDef>,
        map: &Arc<AmpMap>,
        bind: impl FnOnce() -> Result<Arc<[Level]>>,
    ) -> Result<Arc<[Level]>> {
        let is_current = |it: &&BoundLevels| Arc::ptr_eq(&it.table, table) && Arc::ptr_eq(&it.map, map);
        if let Some(known) = lock(&self.0).levels.as_ref().filter(is_current) {
            return Ok(known.levels.clone());
        }
        let levels = bind()?;
        lock(&self.0).levels =
            Some(BoundLevels { table: table.clone(), map: map.clone(), levels: levels.clone() });
        Ok(levels)
    }

    pub fn to_save(&self) -> Statistics {
        let state = &mut *lock(&self.0);
        state.saved_rows = state.statistics.rows();
        state.statistics.clone()
    }

    /// Calls `count` only if what it last gave may be far out. That gives `None` if a node does not answer.
    pub fn far_rows(
        &self,
        stamp: Stamp,
        count: impl FnOnce() -> Option<BTreeMap<NodeId, u64>>,
    ) -> Arc<FarRows> {
        let state = lock(&self.0);
        let (known, measured_rows) = (state.far.clone(), state.statistics.rows());
        drop(state);
        let is_near = |known: &Arc<FarRows>| {
            known.stamp == stamp
                || known.stamp.epoch == stamp.epoch
                    && known.total() >= FAR_ROWS_FEW
                    && known.counted.elapsed() < RECOUNT
                    && !has_drifted(known.measured_rows, measured_rows)
        };
        known.filter(is_near).unwrap_or_else(|| {
            let made =
                |of_nodes| Arc::new(FarRows { of_nodes, stamp, counted: Instant::now(), measured_rows });
            let counted = count().map(made).inspect(|far| lock(&self.0).far = Some(far.clone()));
            counted.unwrap_or_else(|| made(BTreeMap::new()))
        })
    }

    /// `shards` are those on this node.
    pub fn survey(&self, table: &Arc<TableDef>, shards: Vec<Shard>, far: Option<Arc<FarRows>>) -> Survey {
        let (mut rows, mut hasher) = (far.as_ref().map_or(0, |far| far.total()), DefaultHasher::new());
        far.as_ref().map(|far| far.stamp).hash(&mut hasher);
        for shard in &shards {
            rows += live_rows(shard);
            shard.len().hash(&mut hasher);
            shard.iter().for_each(|live| (live.segment.id(), live.len()).hash(&mut hasher));
        }
        let (fingerprint, state) = (hasher.finish(), &mut *lock(&self.0));
        let measured_rows = state.statistics.rows();
        let recent = state.findings.take().filter(|findings| {
            !has_drifted(findings.stats.rows, rows) && !has_drifted(findings.measured_rows, measured_rows)
        });
        let is_changing = recent.as_ref().is_some_and(|findings| findings.fingerprint != fingerprint);
        let usable =
            recent.filter(|findings| !is_changing || findings.samples.iter().all(|s| s.get().is_some()));
        let findings = usable.unwrap_or_else(|| {
            let stats = state.statistics.summary(table, rows).into();
            Arc::new(Findings {
                stats,
                measured_rows,
                fingerprint,
                samples: vec![OnceLock::new(); table.columns.len()],
                far_samples: OnceLock::new(),
            })
        });
        state.findings = Some(findings.clone());
        Survey { table: table.clone(), shards, far, findings, is_changing }
    }
}

fn has_drifted(then: u64, now: u64) -> bool {
    then.abs_diff(now) > then / 8
}

impl Survey {
    /// The rows of each AMP on this node in turn.
    pub fn shards(&self) -> &[Shard] {
        &self.shards
    }

    pub fn stats(&self) -> Arc<TableStats> {
        self.findings.stats.clone()
    }

    /// Of the rows on this node.
    pub fn sample(&self, column: usize) -> Result<Arc<Vector>> {
        self.sample_with(column, &|_| Vec::new())
    }

    pub(crate) fn sample_with(&self, column: usize, draw_far: DrawFar) -> Result<Arc<Vector>> {
        if self.is_changing && self.findings.samples[column].get().is_none() {
            (0..self.table.columns.len()).try_for_each(|column| self.draw(column, draw_far).map(drop))?;
        }
        self.draw(column, draw_far)
    }

    fn draw(&self, column: usize, draw_far: DrawFar) -> Result<Arc<Vector>> {
        let (kept, layout) = (&self.findings.samples[column], self.table.columns[column].data_type.layout());
        if let Some(sample) = kept.get() {
            return Ok(sample.clone());
        }
        let sample = match &self.far {
            None => sample::draw(&self.shards, column, layout, sample::ROWS)?,
            Some(far) => {
                let near_rows: u64 = self.shards.iter().map(|shard| live_rows(shard)).sum();
                let share = |rows: u64| {
                    (rows * sample::ROWS as u64).div_ceil((near_rows + far.total()).max(1)) as usize
                };
                let near = sample::draw(&self.shards, column, layout, share(near_rows))?;
                let wanted = || far.of_nodes.iter().map(|(&node, &rows)| (node, share(rows))).collect();
                let far = self.findings.far_samples.get_or_init(|| draw_far(wanted()));
                VectorBuilder::concat(layout, far.iter().map(|columns| &columns[column]).chain([&near]))
            }
        };
        Ok(kept.get_or_init(|| sample.into()).clone())
    }
}
