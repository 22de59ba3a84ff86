//! A candidate physical plan, with its size, its cost and how its rows lie over the AMPs.
//!
//! Costs are nanoseconds of one core. Only their ratios matter.

use std::rc::Rc;
use std::sync::Arc;

use rowhash_core::ColumnId;
use rowhash_expr::Expr;

use super::{JoinChoice, Network};
use crate::Listing;
use crate::logical::LimitSize;
use crate::steps::{Aggregation, Numbering, Phase, Placement, Sample, Split, TableAccess, Top};
use crate::walk::{ColumnSet, same_value};
use crate::window::{Contenders, Window};

/// What starting any step costs, whatever its size.
pub const STEP_COST: f64 = 20_000.0;
/// How many rounds a recursion is taken to have.
const ROUNDS_GUESS: f64 = 10.0;

pub struct Node {
    pub work: Work,
    pub rows: f64,
    pub spread: Spread,
    /// Whether it depends on the last round of a recursion, and so runs again in each.
    pub repeats: bool,
    pub network: Network,
    pub(super) cost: Cost,
    /// The cost of copying one row.
    pub(super) width: f64,
}

pub enum Work {
    OneRow,
    Values(Arc<Listing>, Vec<(ColumnId, usize)>),
    Scan {
        access: TableAccess,
        conditions: Vec<Expr>,
        stored_rows: f64,
        test_cost: f64,
    },
    Filter(Rc<Node>, Vec<Expr>),
    Compute(Rc<Node>, Vec<(ColumnId, Expr)>),
    Aggregate(Rc<Node>, Aggregation),
    Top(Rc<Node>, Top),
    /// Ends a step.
    Spool(Rc<Node>, Placement),
    /// The spool of the shared result with this number.
    Shared(usize),
    /// Passes on only these columns, each a new id and then the old one.
    Rename(Rc<Node>, Vec<(ColumnId, ColumnId)>),
    /// The inputs all have the same columns.
    Union(Vec<Rc<Node>>),
    Window(Rc<Node>, Window),
    Contenders(Rc<Node>, Contenders),
    Number(Rc<Node>, Numbering, Vec<ColumnId>),
    Sample(Rc<Node>, Sample),
    /// The seed, the step and the last round all have `columns`.
    Recursive {
        seed: Rc<Node>,
        step: Rc<Node>,
        columns: ColumnSet,
    },
    LastRound,
    Join(JoinChoice),
}

#[derive(Clone, Default)]
pub struct Spread {
    /// Each morsel holds whole hashes of this key. A field lists the columns known to equal it.
    pub key: Option<Rc<[Vec<ColumnId>]>>,
    /// If a sparse map gives those hashes their AMPs: how many it has, and the name that chooses them.
    pub sparse: Option<Rc<(u16, Vec<u8>)>>,
    /// Whether rows come in the order of that hash, or nearly. Only speed rests on this.
    pub sorted: bool,
    /// Whether there is just one morsel.
    pub single_amp: bool,
    /// How often that order starts again on an AMP, as it does in each band of a table.
    pub more_runs: f64,
}

impl Spread {
    /// Whether rows that agree on `columns` are in one morsel.
    pub fn keeps_together(&self, columns: impl Fn(&ColumnId) -> bool) -> bool {
        self.single_amp
            || self.key.as_ref().is_some_and(|key| key.iter().all(|field| field.iter().any(&columns)))
    }

    /// The placement that leaves each row where it is, and keeps all that is known of that.
    pub fn kept_in_place(&self) -> Placement {
        if self.key.is_some() || self.single_amp { Placement::Local } else { Placement::Loose }
    }

    fn is_as_useful_as(&self, other: &Self) -> bool {
        match (&self.key, &other.key) {
            (_, None) => true,
            (None, _) => false,
            (Some(own), Some(key)) => {
                own.len() == key.len()
                    && self.sparse == other.sparse
                    && own.iter().zip(key.iter()).all(|(own, field)| own.contains(&field[0]))
                    && self.sorted >= other.sorted
            }
        }
    }
}

/// A cost in two parts, because a join above may yet send a key filter down to the *driver*: the
/// scan whose rows stream through this plan.
#[derive(Clone, Default)]
pub struct Cost {
    pub fixed: f64,
    /// The part that shrinks with the driver's rows.
    pub flow: f64,
    pub driver_rows: f64,
    pub driver_columns: Rc<[ColumnId]>,
    /// Whether the driver's rows have changed node since the scan.
    pub has_crossed: bool,
    /// If the driver is in several bands on each AMP.
    pub banded: Option<Rc<Banded>>,
}

pub struct Banded {
    /// A key filter on one of these passes bands over.
    pub columns: Vec<ColumnId>,
    pub bands: f64,
    /// The part of `fixed` that is for the rows in them.
    pub cost: f64,
}

impl Cost {
    pub fn total(&self) -> f64 {
        self.fixed + self.flow
    }

    #[must_use]
    pub fn plus(&self, fixed: f64, flow: f64) -> Self {
        Self { fixed: self.fixed + fixed, flow: self.flow + flow, ..self.clone() }
    }

    /// After a key filter on one of `columns`, whose `keys` lie in as many bands at most.
    #[must_use]
    pub fn pruned(&self, columns: &[ColumnId], keys: f64) -> Self {
        let banded = self.banded.as_ref().filter(|it| it.columns.iter().any(|id| columns.contains(id)));
        let Some(Banded { bands, cost, .. }) = banded.map(Rc::as_ref) else { return self.clone() };
        let skipped = 1.0 - (keys / bands).min(1.0);
        Self { fixed: self.fixed - skipped * (cost + self.driver_rows * 0.4), banded: None, ..self.clone() }
    }

    /// After a key filter that lets `pass` of the driver's rows through.
    #[must_use]
    pub fn filtered(&self, pass: f64) -> Self {
        Self {
            fixed: self.fixed + self.driver_rows * 0.4,
            flow: self.flow * pass,
            driver_rows: self.driver_rows * pass,
            ..self.clone()
        }
    }
}

/// The cost of finding a key among `entries`, which rises as the table outgrows each cache.
pub fn probe_cost(entries: f64) -> f64 {
    match entries {
        ..5e4 => 1.5,
        ..2e6 => 4.0,
        _ => 12.0,
    }
}

impl Node {
    /// Rows that cost nothing more to have.
    fn given(work: Work, rows: f64, spread: Spread, width: f64, network: Network) -> Self {
        Self { work, rows: rows.max(1.0), spread, repeats: false, network, cost: Cost::default(), width }
    }

    /// Rows that no AMP stores.
    pub(super) fn constant(work: Work, rows: f64, width: f64, network: Network) -> Rc<Self> {
        Rc::new(Self::given(work, rows, Spread { single_amp: true, ..Spread::default() }, width, network))
    }

    pub(super) fn scan(
        access: TableAccess,
        conditions: Vec<Expr>,
        spread: Spread,
        [stored_rows, rows]: [f64; 2],
        test_cost: f64,
        width: f64,
        network: Network,
    ) -> Rc<Self> {
        let rows = rows.max(1.0);
        let cost = Cost {
            fixed: stored_rows * 0.1,
            flow: stored_rows * test_cost + rows * 0.15 * access.columns.len() as f64,
            driver_rows: rows,
            driver_columns: access.columns.iter().map(|(id, _)| *id).collect(),
            has_crossed: false,
            banded: (spread.more_runs > 0.0).then(|| {
                let columns = access.columns.iter().map(|(id, _)| *id).filter(|&id| access.is_banded_by(id));
                Banded { columns: columns.collect(), bands: spread.more_runs + 1.0, cost: stored_rows * 0.1 }
                    .into()
            }),
        };
        Rc::new(Self {
            cost,
            ..Self::given(
                Work::Scan { access, conditions, stored_rows, test_cost },
                rows,
                spread,
                width,
                network,
            )
        })
    }

    pub(super) fn filter(input: &Rc<Self>, conditions: Vec<Expr>, kept: f64) -> Rc<Self> {
        let node = input.then(Work::Filter(input.clone(), conditions), 1.0);
        Rc::new(Self { rows: (input.rows * kept).max(1.0), ..node })
    }

    pub(super) fn compute(input: &Rc<Self>, columns: Vec<(ColumnId, Expr)>, width: f64) -> Rc<Self> {
        let copies: Vec<_> = columns.iter().filter_map(|(id, expr)| Some((*id, same_value(expr)?))).collect();
        let mut node = input.then(Work::Compute(input.clone(), columns), 0.5);
        for (id, copied) in copies {
            let fields = node.spread.key.iter_mut().flat_map(|key| Rc::make_mut(key).iter_mut());
            fields.filter(|field| field.contains(&copied)).for_each(|field| field.push(id));
            if node.is_driven_by(&copied) {
                node.cost.driver_columns = node.cost.driver_columns.iter().copied().chain([id]).collect();
            }
        }
        Rc::new(Self { width: input.width + width, ..node })
    }

    pub(super) fn rename(input: &Rc<Self>, columns: Vec<(ColumnId, ColumnId)>, width: f64) -> Rc<Self> {
        let renamed = |ids: &[ColumnId]| -> Vec<ColumnId> {
            columns.iter().filter(|(_, old)| ids.contains(old)).map(|(id, _)| *id).collect()
        };
        let key = input.spread.key.as_ref().and_then(|key| {
            key.iter().map(|field| Some(renamed(field)).filter(|field| !field.is_empty())).collect()
        });
        let driver_columns = renamed(&input.cost.driver_columns).into();
        let mut node = input.then(Work::Rename(input.clone(), columns), 0.0);
        (node.spread.key, node.cost.driver_columns, node.width) = (key, driver_columns, width);
        Rc::new(node)
    }

    /// `key` is what all the inputs are hashed on, if anything.
    pub(super) fn union(inputs: Vec<Rc<Self>>, key: Option<Rc<[Vec<ColumnId>]>>) -> Rc<Self> {
        let sum = |part: fn(&Self) -> f64| inputs.iter().map(|input| part(input)).sum();
        let largest =
            inputs.iter().max_by(|a, b| a.cost.flow.total_cmp(&b.cost.flow)).expect("a union has inputs");
        let cost = Cost {
            fixed: sum(|input| input.cost.fixed),
            flow: sum(|input| input.cost.flow),
            driver_rows: sum(|input| input.cost.driver_rows),
            ..largest.cost.clone()
        };
        let sorted = key.is_some() && inputs.iter().all(|input| input.spread.sorted);
        let (rows, width, repeats) =
            (sum(|input| input.rows), largest.width, inputs.iter().any(|input| input.repeats));
        let (sparse, network) = (largest.spread.sparse.clone().filter(|_| key.is_some()), largest.network);
        let spread = Spread { key, sparse, sorted, ..Spread::default() };
        Rc::new(Self { work: Work::Union(inputs), rows, spread, repeats, network, cost, width })
    }

    pub(super) fn window(input: &Rc<Self>, window: Window, width: f64) -> Rc<Self> {
        let mut node =
            input.then(Work::Window(input.clone(), window.clone()), 20.0 + input.width + 2.0 * width);
        let in_partition = node.cost.driver_columns.iter().filter(|id| window.partition.contains(id));
        node.cost.driver_columns = in_partition.copied().collect();
        node.spread.sorted = false;
        Rc::new(Self { width: input.width + width, ..node })
    }

    /// It leaves the estimate of rows alone, since the condition above the window will cut that.
    pub(super) fn contenders(input: &Rc<Self>, contenders: Contenders) -> Rc<Self> {
        Rc::new(input.then(Work::Contenders(input.clone(), contenders), 2.0))
    }

    pub fn number(input: &Rc<Self>, numbering: Numbering, columns: Vec<ColumnId>) -> Rc<Self> {
        let width = input.width + 1.5 * columns.len() as f64;
        // Each node must know where its numbers start, so the rows are counted first.
        let is_counted =
            numbering == Numbering::Consecutive && input.network.is_spread() && !input.spread.single_amp;
        let input = &if is_counted { Self::countable(input) } else { input.clone() };
        Rc::new(Self {
            width,
            ..input.then(Work::Number(input.clone(), numbering, columns), 1.0).unfiltered()
        })
    }

    pub(super) fn sample(input: &Rc<Self>, sample: Sample, rows: f64) -> Rc<Self> {
        let counted = Self::countable(input);
        Rc::new(Self {
            rows: rows.max(1.0),
            ..counted.then(Work::Sample(counted.clone(), sample), 1.0).unfiltered()
        })
    }

    /// The same rows, in a table or spool.
    fn countable(input: &Rc<Self>) -> Rc<Self> {
        if input.is_whole_table() { input.clone() } else { Self::hold(input) }
    }

    /// The same rows, for the rounds of a recursion to read. Those run on one node, to which only a spool
    /// of their own can be sent.
    pub(super) fn for_rounds(input: &Rc<Self>) -> Rc<Self> {
        let is_there = input.repeats || !input.network.is_spread() || matches!(input.work, Work::Spool(..));
        if is_there { input.clone() } else { Self::hold(input) }
    }

    pub(super) fn last_round(seed: &Self) -> Rc<Self> {
        Rc::new(Self {
            repeats: true,
            ..Self::given(Work::LastRound, seed.rows, Spread::default(), seed.width, seed.network)
        })
    }

    pub(super) fn recursive(seed: Rc<Self>, step: Rc<Self>, columns: ColumnSet) -> Rc<Self> {
        let (rows, width, repeats) = (seed.rows + ROUNDS_GUESS * step.rows, seed.width, seed.repeats);
        let network = seed.network;
        let cost = Cost { fixed: seed.cost.total() + ROUNDS_GUESS * step.cost.total(), ..Cost::default() };
        Rc::new(Self {
            cost,
            repeats,
            ..Self::given(Work::Recursive { seed, step, columns }, rows, Spread::default(), width, network)
        })
    }

    /// For work that no key filter can pass.
    fn unfiltered(self) -> Self {
        Self { cost: Cost { fixed: self.cost.total(), ..Cost::default() }, ..self }
    }

    pub(super) fn aggregate(input: &Rc<Self>, aggregation: Aggregation, groups: f64, width: f64) -> Rc<Self> {
        let (spread, held) = match aggregation.phase {
            Phase::Partial => (Spread::default(), groups),
            // One morsel's groups stay in cache.
            _ => (input.spread.clone(), 0.0),
        };
        let per_row = probe_cost(held) * (1.0 + 0.3 * aggregation.aggregates.len() as f64);
        let equated = Vec::from_iter(
            aggregation
                .keys
                .iter()
                .copied()
                .filter(|key| !input.is_driven_by(key) && input.equals_driver(key)),
        );
        let mut node = input.then(Work::Aggregate(input.clone(), aggregation), per_row);
        if !equated.is_empty() {
            node.cost.driver_columns = node.cost.driver_columns.iter().copied().chain(equated).collect();
        }
        Rc::new(Self { rows: groups, spread, width, ..node })
    }

    pub(super) fn top(input: Rc<Self>, top: Top) -> Rc<Self> {
        let rows = match top.limit.size {
            LimitSize::Rows(rows) => input.rows.min(rows as f64),
            LimitSize::Percent(percent) => input.rows * percent / 100.0,
        };
        let spread = Spread { single_amp: input.spread.single_amp, ..Spread::default() };
        Rc::new(Self {
            rows: rows.max(1.0),
            spread,
            ..input.then(Work::Top(input.clone(), top), 1.0).unfiltered()
        })
    }

    /// A spool that leaves each row where it is.
    pub(super) fn hold(input: &Rc<Self>) -> Rc<Self> {
        Rc::new(input.spool(input.spread.kept_in_place(), input.width))
    }

    /// A reader of the shared result that `input` makes, with these `columns`.
    pub(super) fn shared(input: &Self, number: usize, columns: &ColumnSet) -> Rc<Self> {
        let Self { rows, width, network, .. } = *input;
        let cost = Cost {
            fixed: rows * 0.1,
            flow: rows,
            driver_rows: rows,
            driver_columns: columns.iter().copied().collect(),
            ..Cost::default()
        };
        Rc::new(Self {
            cost,
            ..Self::given(Work::Shared(number), rows, input.spread.clone(), width, network)
        })
    }

    pub(super) fn duplicate(input: &Rc<Self>) -> Rc<Self> {
        let per_row = 1.5 * input.width + input.links().to_all(input.width);
        Rc::new(Self { spread: Spread::default(), ..input.spool(Placement::Duplicated, per_row) })
    }

    /// Hashes rows on `key`; with no key, gathers them on one AMP.
    pub(super) fn redistribute(input: &Rc<Self>, key: Vec<ColumnId>, sorted: bool) -> Rc<Self> {
        Self::split(input, key, sorted, None, 0.0)
    }

    /// The same, but for the rows that `split` treats apart. It makes so many `copies` of rows.
    pub(super) fn split(
        input: &Rc<Self>,
        key: Vec<ColumnId>,
        sorted: bool,
        split: Option<Split>,
        copies: f64,
    ) -> Rc<Self> {
        let in_place =
            input.spread.key.as_ref().filter(|_| input.spread.sparse.is_none()).is_some_and(|fields| {
                fields.len() == key.len() && fields.iter().zip(&key).all(|(field, id)| field.contains(id))
            });
        let fields = || key.iter().map(|&id| vec![id]).collect();
        let spread = Spread {
            key: if in_place { input.spread.key.clone() } else { (!key.is_empty()).then(fields) },
            sparse: None,
            sorted,
            single_amp: key.is_empty(),
            more_runs: 0.0,
        };
        let per_row = 5.0 + 1.5 * input.width + if sorted { 7.0 + 0.5 * input.width } else { 0.0 };
        let per_row = per_row + if in_place { 0.0 } else { input.links().to_one(input.width) };
        let spread = if split.as_ref().is_some_and(Split::scatters) { Spread::default() } else { spread };
        let per_row = per_row + 0.3 * split.as_ref().map_or(0, |split| split.heavy.len()) as f64;
        let node = input.spool(Placement::Hashed { key, sorted, in_place, split }, per_row);
        Rc::new(Self { spread, cost: node.cost.plus(copies * per_row, 0.0), ..node })
    }

    fn spool(self: &Rc<Self>, placement: Placement, per_row: f64) -> Self {
        let crosses = placement.moves() && self.links().is_spread();
        let mut node = self.then(Work::Spool(self.clone(), placement), per_row);
        node.cost.fixed += STEP_COST + if crosses { self.network.crossing() } else { 0.0 };
        node.cost.has_crossed |= crosses;
        node
    }

    /// What these rows cross if they change AMP. The rounds of a recursion cross nothing.
    pub fn links(&self) -> Network {
        if self.repeats { Network { nodes: 1 } } else { self.network }
    }

    /// Whether a filter of so many keys, which lets `pass` of the rows through, repays sending it to the
    /// nodes that make this spool.
    pub fn repays_keys(&self, keys: f64, pass: f64) -> bool {
        self.cost.flow * (1.0 - pass) > self.network.key_filter(keys)
    }

    /// `work` on this node's rows, leaving them as they are.
    fn then(&self, work: Work, per_row: f64) -> Self {
        let cost = self.cost.plus(0.0, self.rows * per_row);
        Self {
            work,
            rows: self.rows,
            spread: self.spread.clone(),
            repeats: self.repeats,
            network: self.network,
            cost,
            width: self.width,
        }
    }

    pub fn total_cost(&self) -> f64 {
        self.cost.total()
    }

    pub fn driver_rows(&self) -> f64 {
        self.cost.driver_rows
    }

    /// What it would add to keep the rows in a spool.
    pub fn spooling_cost(&self) -> f64 {
        STEP_COST + self.rows * self.width
    }

    pub fn is_duplicated(&self) -> bool {
        matches!(self.work, Work::Spool(_, Placement::Duplicated))
    }

    pub(super) fn is_whole_table(&self) -> bool {
        matches!(&self.work, Work::Scan { conditions, .. } if conditions.is_empty())
    }

    /// Whether its step reads a table on all AMPs, which can be cut into any ranges of hashes.
    pub fn streams_from_table(&self) -> bool {
        match &self.work {
            Work::Scan { access, .. } => access.index_value.is_none(),
            Work::Join(choice) => choice.left.streams_from_table(),
            Work::Filter(input, _)
            | Work::Compute(input, _)
            | Work::Rename(input, _)
            | Work::Aggregate(input, _)
            | Work::Window(input, _)
            | Work::Contenders(input, _)
            | Work::Number(input, ..)
            | Work::Sample(input, _) => input.streams_from_table(),
            _ => false,
        }
    }

    /// Whether a key filter on `column` would reach the driver.
    pub fn is_driven_by(&self, column: &ColumnId) -> bool {
        self.cost.driver_columns.contains(column)
    }

    /// Whether an inner join equates `column` with one of the driver's, and so passes its key filters on.
    fn equals_driver(&self, column: &ColumnId) -> bool {
        match &self.work {
            Work::Spool(input, _) | Work::Filter(input, _) | Work::Compute(input, _) => {
                input.equals_driver(column)
            }
            Work::Join(JoinChoice { spec, left, .. }) => {
                let mut equalities = spec.legal_filters(0).filter(|it| it.sides[1].contains(column));
                equalities.any(|it| it.sides[0].iter().any(|id| left.is_driven_by(id)))
                    || left.equals_driver(column)
            }
            _ => false,
        }
    }
}

/// Equal plans, of which none is both dearer and no better spread than another.
#[derive(Clone, Default)]
pub struct Candidates(Vec<Rc<Node>>);

impl From<Rc<Node>> for Candidates {
    fn from(node: Rc<Node>) -> Self {
        Self(vec![node])
    }
}

impl Candidates {
    pub fn add(&mut self, node: Rc<Node>) {
        let beats = |a: &Node, b: &Node| {
            // Any spread can be had for the price of an exchange.
            let exchange = STEP_COST
                + a.links().crossing()
                + a.rows * (12.0 + 2.0 * a.width + a.links().to_one(a.width));
            a.cost.total() + if a.spread.is_as_useful_as(&b.spread) { 0.0 } else { exchange }
                <= b.cost.total()
        };
        if !self.0.iter().any(|other| beats(other, &node)) {
            self.0.retain(|other| !beats(&node, other));
            self.0.push(node);
        }
    }

    /// Adds a candidate whose merit may show only in what is done with it.
    pub fn add_alternative(&mut self, node: Rc<Node>) {
        self.0.push(node);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rc<Node>> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn cheapest(&self) -> &Rc<Node> {
        self.iter()
            .min_by(|a, b| a.cost.total().total_cmp(&b.cost.total()))
            .expect("every plan has a candidate")
    }

    #[must_use]
    pub fn map(&self, next: impl FnMut(&Rc<Node>) -> Rc<Node>) -> Self {
        let mut mapped = Self::default();
        self.iter().map(next).for_each(|node| mapped.add(node));
        mapped
    }
}
