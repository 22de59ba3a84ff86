//! Runs a program's steps in order, repeats those of a recursion, and keeps spools until their last use.

mod legs;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rowhash_core::hash::RowHasher;
use rowhash_core::{AmpId, Code, ColumnId, DataType, Error, Interrupt, Result};
use rowhash_plan::steps::{Input, KeyFilter, Operator, Placement, Relation, SpoolId};
use rowhash_plan::{JoinMethod, Profile, Program, StepProfile};

pub use self::legs::{Inbox, Legs, Tally};
use crate::host::{Charge, Host, Storage};
use crate::join::{Built, Room, Surplus};
use crate::key_filter::KeySet;
use crate::morsel::{MORSEL_ROWS, live_rows, morsels};
use crate::packet::Post;
use crate::route::Seat;
use crate::spool::{Exchange, Rounds, Spool};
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
    /// How many steps have run.
    done: usize,
    /// Present if other sites run the program too.
    legs: Option<Box<Legs>>,
    pub profile: Profile,
}

pub struct Held {
    pub spool: Spool,
    /// What the one join that reads the spool has made of it. All the rounds of a recursion share that.
    pub built: OnceLock<Built>,
    /// For both.
    pub charge: Charge,
}

impl Held {
    pub fn new(spool: Spool, charge: Charge) -> Result<Self> {
        charge.add(spool.bytes())?;
        Ok(Self { spool, built: OnceLock::new(), charge })
    }
}

impl Run {
    pub fn new(
        program: Arc<Program>,
        storage: Arc<dyn Storage>,
        host: Arc<dyn Host>,
        legs: Option<Box<Legs>>,
    ) -> Self {
        let count = program.steps.len();
        let mut freed_after = vec![Vec::new(); count];
        let last_uses = match &legs {
            Some(legs) => program.last_uses_in(legs.seat().route.order.iter().copied()),
            None => program.last_uses(),
        };
        for (spool, at) in last_uses.into_iter().enumerate().take(count - 1) {
            freed_after[at.max(spool)].push(SpoolId(spool));
        }
        let profile = Profile { steps: vec![StepProfile::default(); count] };
        let spools = (0..count).map(|_| None).collect();
        Self { program, storage, host, spools, freed_after, done: 0, legs, profile }
    }

    pub fn is_at_last_step(&self) -> bool {
        self.done + 1 == self.program.steps.len()
    }

    fn seat(&self) -> Option<Seat<'_>> {
        self.legs.as_deref().map(Legs::seat)
    }

    fn next(&self) -> usize {
        self.seat().map_or(self.done, |seat| seat.route.order[self.done])
    }

    /// Whether the answer is one site's part of an answer that is yet to be merged.
    pub fn is_part(&self) -> bool {
        self.seat().is_some_and(|seat| !seat.route.has_tail)
    }

    fn runs_here(&self, at: usize) -> bool {
        self.seat().is_none_or(|seat| seat.route.stops[at].runs_on.has(seat.site))
    }

    /// Runs the next step. One that crosses needs `post`.
    pub fn advance(&mut self, post: Option<&Post>) -> Result<()> {
        let at = self.next();
        if self.seat().is_some_and(|seat| seat.route.stops[at].crosses) {
            self.depart(at, post)?;
        } else {
            let mut spool = self.once(at, false)?;
            if let Placement::Round { seed } = self.program.steps[at].placement {
                spool = self.recur(seed, at, spool)?;
            }
            self.replace(SpoolId(at), spool)?;
        }
        self.freed_after[at].iter().for_each(|spool| self.spools[spool.0] = None);
        self.done += 1;
        self.make_room()
    }

    /// Spills waiting spools, largest first, if the next step's hash tables would then fit. That costs less than
    /// joining in partitions.
    fn make_room(&mut self) -> Result<()> {
        let memory = Charge::new(&self.host);
        if self.done == self.program.steps.len() {
            return Ok(());
        }
        let can_go = |(id, held): (usize, &Option<Held>)| {
            let held = held.as_ref().filter(|held| held.built.get().is_none() && !held.spool.is_sorted())?;
            Some((held.spool.bytes(), id)).filter(|(bytes, _)| *bytes > memory.working_bytes())
        };
        let mut spools = Vec::from_iter(self.spools.iter().enumerate().filter_map(can_go));
        spools.sort_unstable();
        let at = self.next();
        let step = &self.program.steps[at];
        // A spool that crosses comes only with its leg.
        if spools.is_empty()
            || !self.runs_here(at)
            || step.spools_used().any(|id| self.spools[id.0].is_none())
        {
            return Ok(());
        }
        let (started, meters) = (Instant::now(), self.meters());
        let most = memory.spare_bytes().saturating_add(spools.iter().map(|(bytes, _)| bytes).sum());
        let wanted = Room::within(most, step, &self.context(&meters)).bytes;
        while !memory.has_room_for(wanted)
            && let Some((_, id)) = spools.pop()
        {
            let held = self.spools[id].as_mut().expect("it was listed");
            held.spool.spill(self.host.interrupt(), &meters)?;
            held.charge.subtract(held.charge.bytes());
            held.charge.add(held.spool.bytes())?;
        }
        // They count for the step that has just run, since the last step's figures are made apart.
        let done = self.seat().map_or(self.done - 1, |seat| seat.route.order[self.done - 1]);
        self.profile.steps[done].add(&meters.profile(started.elapsed()));
        Ok(())
    }

    /// Whether the next step has so few rows that the caller's thread should run it. A wrong guess costs
    /// only speed.
    pub fn is_next_small(&self) -> Result<bool> {
        let (step, meters) = (&self.program.steps[self.next()], self.meters());
        if !self.runs_here(self.next()) {
            return Ok(true);
        }
        if matches!(step.placement, Placement::Round { .. }) || step.estimated_rows > SMALL_ROWS_MAX as f64 {
            return Ok(false);
        }
        let context = self.context(&meters);
        let rows_of = |input: &Input| match &input.relation {
            Relation::Table(access) if access.index_value.is_some() => {
                let morsels = morsels(input, false, MORSEL_ROWS, &context);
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
        let Self { program, storage, host, spools, legs, .. } = self;
        let (seat, legs) = (self.seat(), legs.as_deref());
        Context { program, storage: &**storage, interrupt: host.interrupt(), meters, seat, spools, legs }
    }

    fn once(&mut self, at: usize, is_repeated: bool) -> Result<Spool> {
        let (started, meters) = (Instant::now(), self.meters());
        let exchange = self.fill(at, &meters, None, is_repeated)?;
        let spool = exchange.finish(exchange.take_sent())?;
        self.profile.steps[at].add(&meters.profile(started.elapsed()));
        Ok(spool)
    }

    /// Runs a step's morsels, if it has any on this site.
    fn fill<'a>(
        &'a self,
        at: usize,
        meters: &'a Meters,
        post: Option<&'a Post<'a>>,
        is_repeated: bool,
    ) -> Result<Exchange<'a>> {
        let context = self.context(meters);
        let exchange = Exchange::new(SpoolId(at), &context, post);
        if self.runs_here(at) {
            Prepared::new(at, context)?.fill(&|| exchange.writer(), is_repeated)?;
        }
        Ok(exchange)
    }

    /// The rows of `seed` and of all the rounds, given those that the first has `made`.
    fn recur(&mut self, seed: SpoolId, last: usize, mut made: Spool) -> Result<Spool> {
        let (program, repeated) = (self.program.clone(), self.program.repeated_steps(seed, last));
        let (mut all, charge, meters) =
            (Rounds::new(&program.steps[last].columns, &program), Charge::new(&self.host), self.meters());
        let hint = "End it with a condition, such as one on a column that counts the rounds. Look for a cycle in the data.";
        for round in 1..=ROUNDS_MAX + 1 {
            let (is_last, rows) = (made.is_empty(), std::mem::take(&mut made));
            let again = || {
                let last_round = self.replace(seed, rows)?;
                all.add(last_round, &charge, &self.context(&meters))?;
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
        self.spools[id.0] = Some(Held::new(spool, Charge::new(&self.host))?);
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
    /// `None` if the program runs on one site.
    pub seat: Option<Seat<'a>>,
    spools: &'a [Option<Held>],
    legs: Option<&'a Legs>,
}

impl<'a> Context<'a> {
    pub fn held(&self, id: SpoolId) -> &'a Held {
        self.spools[id.0].as_ref().expect("a spool is kept until its last use")
    }

    pub fn spool(&self, id: SpoolId) -> &'a Spool {
        &self.held(id).spool
    }

    pub fn is_duplicated(&self, id: SpoolId) -> bool {
        self.program.steps[id.0].placement == Placement::Duplicated
    }

    pub fn data_type(&self, id: ColumnId) -> DataType {
        self.program.columns.data_type(id)
    }

    /// Whether it is for this site to read what an AMP has of a relation.
    pub fn has_rows_of(&self, relation: &Relation, amp: AmpId) -> bool {
        self.seat.is_none_or(|seat| match relation {
            Relation::OneRow | Relation::Values(..) => seat.is_hub(),
            Relation::Table(access) => seat.reads(access, amp),
            Relation::Spool(_) => true,
        })
    }

    /// How a feed's rows lie over the sites, if they were counted.
    pub fn tally(&self, step: usize, feed: usize) -> Option<&'a Tally> {
        self.legs?.tally(step, feed)
    }

    /// Those of an input's key filters whose keys are on this site, and few enough.
    pub fn key_filters<'i>(&self, input: &'i Input) -> impl Iterator<Item = &'i KeyFilter> {
        input.key_filters.iter().filter(|filter| {
            self.seat.is_none_or(|seat| seat.has_keys_of(filter.spool))
                && filter
                    .rows_max
                    .is_none_or(|max| live_rows(&Relation::Spool(filter.spool), self) < max as u64)
        })
    }

    /// A filter's keys, and a hasher for the column that it tests.
    pub fn key_test(&self, filter: &KeyFilter) -> (KeySet, RowHasher) {
        let keys = self.spool(filter.spool).keys(filter.key, self);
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
    pub bytes_sent: AtomicU64,
    pub spilled: AtomicU64,
    pub rows_per_amp: Vec<AtomicU64>,
    /// For the step's operators, and its spool so far.
    pub memory: Charge,
    pub surplus: Surplus,
}

impl Meters {
    pub fn new(amps: usize, memory: Charge) -> Self {
        let [read_per_amp, rows_per_amp] = [(); 2].map(|()| (0..amps).map(|_| AtomicU64::new(0)).collect());
        let [skippable, not_skipped, moved, bytes_sent, spilled] = Default::default();
        Self {
            read_per_amp,
            skippable,
            not_skipped,
            moved,
            bytes_sent,
            spilled,
            rows_per_amp,
            memory,
            surplus: Surplus::default(),
        }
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
            bytes_sent: self.bytes_sent.load(Relaxed),
            bytes_spilled: self.spilled.load(Relaxed),
            rows_per_amp,
        }
    }
}
