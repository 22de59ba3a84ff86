//! Runs a program's steps in order, repeats those of a recursion, and keeps spools until their last use.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rowhash_core::hash::RowHasher;
use rowhash_core::{Code, ColumnId, DataType, Error, Interrupt, Result};
use rowhash_plan::steps::{Input, KeyFilter, Operator, Placement, Relation, SpoolId};
use rowhash_plan::{JoinMethod, Profile, Program, StepProfile};

use crate::host::{Charge, Host, Storage};
use crate::join::Built;
use crate::key_filter::KeySet;
use crate::morsel::{MORSEL_ROWS, live_rows, morsels};
use crate::spool::{Rounds, Spool};
use crate::step::Prepared;

/// Stops a recursion that never ends and yet grows too slowly for the spool limit.
const ROUNDS_MAX: usize = 250_000;
/// A step that reads and makes no more rows than this is done before other threads would be of use.
const SMALL_ROWS_MAX: u64 = 4096;
/// The same for the pairs of its product joins.
const SMALL_PAIRS_MAX: u64 = 1 << 16;

pub struct Run {
    pub program: Arc<Program>,
    storage: Arc<dyn Storage>,
    pub host: Arc<dyn Host>,
    spools: Vec<Option<Held>>,
    freed_after: Vec<Vec<SpoolId>>,
    /// The first step that has not run.
    next: usize,
    pub profile: Profile,
}

pub struct Held {
    pub spool: Spool,
    /// What the one join that reads the spool has made of it. All the rounds of a recursion share that.
    pub built: OnceLock<Built>,
    /// For both.
    pub charge: Charge,
}

impl Run {
    pub fn new(program: Arc<Program>, storage: Arc<dyn Storage>, host: Arc<dyn Host>) -> Self {
        let count = program.steps.len();
        let mut freed_after = vec![Vec::new(); count];
        for (spool, at) in program.last_uses().into_iter().enumerate().take(count - 1) {
            freed_after[at.max(spool)].push(SpoolId(spool));
        }
        let profile = Profile { steps: vec![StepProfile::default(); count] };
        let spools = (0..count).map(|_| None).collect();
        Self { program, storage, host, spools, freed_after, next: 0, profile }
    }

    pub fn is_at_last_step(&self) -> bool {
        self.next + 1 == self.program.steps.len()
    }

    /// Runs the next step.
    pub fn advance(&mut self) -> Result<()> {
        let at = self.next;
        let mut spool = self.once(at, false)?;
        if let Placement::Round { seed } = self.program.steps[at].placement {
            spool = self.recur(seed, at, spool)?;
        }
        self.replace(SpoolId(at), spool)?;
        self.freed_after[at].iter().for_each(|spool| self.spools[spool.0] = None);
        self.next += 1;
        Ok(())
    }

    /// Runs the last step, and gives up its spool.
    pub fn finish(mut self) -> Result<(Held, Profile)> {
        self.advance()?;
        Ok((self.spools.pop().flatten().expect("nothing frees the last spool"), self.profile))
    }

    /// Whether the next step has so few rows that the caller's thread should run it. A wrong guess costs
    /// only speed.
    pub fn is_next_small(&self) -> Result<bool> {
        let (step, meters) = (&self.program.steps[self.next], self.meters());
        if matches!(step.placement, Placement::Round { .. }) || step.estimated_rows > SMALL_ROWS_MAX as f64 {
            return Ok(false);
        }
        let context = self.context(&meters);
        let rows_of = |input: &Input| match &input.relation {
            Relation::Table(access) if access.index_value.is_some() => {
                let morsels = morsels(&input.relation, false, MORSEL_ROWS, &context);
                let ranges =
                    morsels.iter().flat_map(|it| it.pieces.iter().map(|piece| piece.rows_in(it.hashes)));
                ranges.map(|rows| Ok(rows?.len() as u64)).sum()
            }
            relation => Ok(live_rows(relation, &context)),
        };
        let mut rows = step.feeds.iter().map(|feed| rows_of(&feed.input)).sum::<Result<u64>>()?;
        let mut pairs = rows;
        // A merge join reads only the rows that the left side reaches.
        for join in
            step.all_operators().filter_map(Operator::as_join).filter(|it| it.method != JoinMethod::Merge)
        {
            let right = rows_of(&join.right)?;
            rows += right;
            pairs = pairs.saturating_mul(if join.method == JoinMethod::Product { right } else { 1 });
        }
        Ok(rows <= SMALL_ROWS_MAX && pairs <= SMALL_PAIRS_MAX)
    }

    pub fn meters(&self) -> Meters {
        Meters::new(self.program.amp_map.amp_count(), Charge::new(&self.host))
    }

    pub fn context<'a>(&'a self, meters: &'a Meters) -> Context<'a> {
        let Self { program, storage, host, spools, .. } = self;
        Context { program, storage: &**storage, interrupt: host.interrupt(), meters, spools }
    }

    fn once(&mut self, at: usize, is_repeated: bool) -> Result<Spool> {
        let (started, meters) = (Instant::now(), self.meters());
        let spool = Prepared::new(&self.program.steps[at], self.context(&meters))?.spool(is_repeated)?;
        self.profile.steps[at].add(&meters.profile(started.elapsed()));
        Ok(spool)
    }

    /// The rows of `seed` and of all the rounds, given those that the first has `made`.
    fn recur(&mut self, seed: SpoolId, last: usize, mut made: Spool) -> Result<Spool> {
        let (program, repeated) = (self.program.clone(), self.program.repeated_steps(seed, last));
        let (mut all, charge) =
            (Rounds::new(&program.steps[last].columns, &program), Charge::new(&self.host));
        let hint = "End it with a condition, such as one on a column that counts the rounds. Look for a cycle in the data.";
        for round in 1..=ROUNDS_MAX + 1 {
            let (is_last, rows) = (made.is_empty(), std::mem::take(&mut made));
            let again = || {
                charge.add(all.add(self.replace(seed, rows)?)?)?;
                if !is_last {
                    for &at in &repeated[..repeated.len() - 1] {
                        let spool = self.once(at, true)?;
                        self.replace(SpoolId(at), spool)?;
                    }
                    made = self.once(last, true)?;
                }
                Ok(())
            };
            again().map_err(|error: Error| match error.code() {
                Code::OutOfSpool => {
                    error.detail(format!("A recursive query was in round {}.", round + 1)).hint(hint)
                }
                _ => error,
            })?;
            if is_last {
                return Ok(all.finish());
            }
        }
        let message = format!("the recursive query has not ended after {ROUNDS_MAX} rounds");
        Err(Error::new(Code::Limit, message).hint(hint))
    }

    /// Gives back what the spool held before.
    fn replace(&mut self, id: SpoolId, spool: Spool) -> Result<Spool> {
        let old = self.spools[id.0].take().map(|old| old.spool).unwrap_or_default();
        let charge = Charge::new(&self.host);
        charge.add(spool.bytes())?;
        self.spools[id.0] = Some(Held { spool, built: OnceLock::new(), charge });
        Ok(old)
    }
}

/// What a step can see.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub program: &'a Program,
    pub storage: &'a dyn Storage,
    pub interrupt: &'a Interrupt,
    pub meters: &'a Meters,
    spools: &'a [Option<Held>],
}

impl<'a> Context<'a> {
    pub fn held(&self, id: SpoolId) -> &'a Held {
        self.spools[id.0].as_ref().expect("a spool is kept until its last use")
    }

    pub fn spool(&self, id: SpoolId) -> &'a Spool {
        &self.held(id).spool
    }

    pub fn data_type(&self, id: ColumnId) -> DataType {
        self.program.columns.data_type(id)
    }

    /// A filter's keys, and a hasher for the column that it tests.
    pub fn key_test(&self, filter: &KeyFilter) -> (KeySet, RowHasher) {
        let keys = self.spool(filter.spool).keys(filter.key, self.data_type(filter.key));
        (keys.clone(), RowHasher::new([self.data_type(filter.column)]))
    }
}

/// A step's counts. Workers add to them about once a morsel.
pub struct Meters {
    pub read_per_amp: Vec<AtomicU64>,
    /// Rows that could have been read, and those of them that were.
    pub skippable: AtomicU64,
    pub not_skipped: AtomicU64,
    pub moved: AtomicU64,
    pub rows_per_amp: Vec<AtomicU64>,
    /// For the step's operators, and its spool so far.
    pub memory: Charge,
}

impl Meters {
    fn new(amps: usize, memory: Charge) -> Self {
        let [read_per_amp, rows_per_amp] = [(); 2].map(|()| (0..amps).map(|_| AtomicU64::new(0)).collect());
        let [skippable, not_skipped, moved] = Default::default();
        Self { read_per_amp, skippable, not_skipped, moved, rows_per_amp, memory }
    }

    pub fn profile(&self, time: Duration) -> StepProfile {
        let [read_per_amp, rows_per_amp] = [&self.read_per_amp, &self.rows_per_amp]
            .map(|counts| Vec::from_iter(counts.iter().map(|count| count.load(Relaxed))));
        StepProfile {
            time,
            rows_read: read_per_amp.iter().sum(),
            read_per_amp,
            rows_skipped: self.skippable.load(Relaxed).saturating_sub(self.not_skipped.load(Relaxed)),
            rows_moved: self.moved.load(Relaxed),
            rows_per_amp,
        }
    }
}
