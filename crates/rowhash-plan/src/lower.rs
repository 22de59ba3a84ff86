//! Cuts the chosen plan into steps, and sends each join's keys down to the scans that feed it.
//!
//! A join's right side is spooled before its left side runs. That order is what lets the right
//! side's keys filter scans anywhere in the left, across other joins, exchanges and groupings.
//!
//! A node has only its own AMPs' keys of a spool that is not duplicated. So before such a filter passes an
//! exchange between nodes, its keys get a duplicated spool of their own, or it is given up.

use std::rc::Rc;

use rowhash_core::ColumnId;
use rowhash_expr::Expr;

use crate::JoinMethod;
use crate::cost::{Equality, JoinChoice, JoinSpec, Node, Work};
use crate::logical::{Columns, JoinKind};
use crate::steps::{Feed, Input, Join, JoinKey, KeyFilter, Operator, Placement, Relation, SpoolId, Step};
use crate::walk::{ColumnSet, rename, same_value};

/// With this many key filters on their way down, no more are sent on the mere chance that their keys are few.
const CHANCES_MAX: usize = 12;
/// A scan with so many rows for each key hardly notices a filter being made in vain.
const CHANCE_ROWS_PER_KEY: f64 = 64.0;

pub struct Lowering<'a> {
    steps: Vec<Step>,
    columns: &'a Columns,
    shared: Vec<SpoolId>,
    /// The seed of the recursion whose step is being lowered.
    last_round: Option<SpoolId>,
    /// A spool, one of its columns, and the duplicated spool of that column.
    sent_keys: Vec<(SpoolId, ColumnId, SpoolId)>,
}

/// A step that is still growing.
struct Stream {
    feeds: Vec<Feed>,
    aligned: bool,
    operators: Vec<Operator>,
    available: Vec<ColumnId>,
    single_amp: bool,
}

/// A key filter on its way down, to be applied to any of `columns`.
#[derive(Clone)]
struct Descending {
    columns: Vec<ColumnId>,
    spool: SpoolId,
    key: ColumnId,
    /// Whether the spool changes with each round of a recursion.
    repeats: bool,
    /// The share of rows that it is expected to let through.
    pass: f64,
    /// Whether it has passed an exchange, beyond which it needs the keys of all nodes.
    needs_all_keys: bool,
    /// As in [`KeyFilter`].
    rows_max: Option<usize>,
}

fn with(needed: &ColumnSet, more: impl IntoIterator<Item = ColumnId>) -> ColumnSet {
    needed.iter().copied().chain(more).collect()
}

/// The filters that may pass an operator which keeps or drops whole groups of equal `keys`.
fn on_keys(filters: &[Descending], keys: &[ColumnId]) -> Vec<Descending> {
    let mut filters = filters.to_vec();
    filters.iter_mut().for_each(|filter| filter.columns.retain(|id| keys.contains(id)));
    filters
}

impl Stream {
    fn new(input: Input, available: Vec<ColumnId>, single_amp: bool) -> Self {
        let feeds = vec![Feed { input, operators: Vec::new() }];
        Self { feeds, aligned: false, operators: Vec::new(), available, single_amp }
    }

    fn then(mut self, operator: Operator) -> Self {
        self.operators.push(operator);
        self
    }

    /// The input of a stream that is only a table or a spool.
    fn input(&mut self) -> &mut Input {
        &mut self.feeds[0].input
    }
}

impl<'a> Lowering<'a> {
    pub fn new(columns: &'a Columns) -> Self {
        Self { steps: Vec::new(), columns, shared: Vec::new(), last_round: None, sent_keys: Vec::new() }
    }

    /// Spools the next of the results that [`Work::Shared`] numbers.
    pub fn share(&mut self, node: &Node, needed: &ColumnSet) {
        let spool = self.spool(node, &node.spread.kept_in_place(), needed, &[]);
        self.shared.push(spool);
    }

    /// All the steps, the last of which leaves the `needed` columns of `node` as `placement` says.
    pub fn finish(mut self, node: &Node, needed: &ColumnSet, placement: &Placement) -> Vec<Step> {
        self.spool(node, placement, needed, &[]);
        self.steps
    }

    fn spool(
        &mut self,
        node: &Node,
        placement: &Placement,
        needed: &ColumnSet,
        filters: &[Descending],
    ) -> SpoolId {
        let key = if let Placement::Hashed { key, .. } = placement { &key[..] } else { &[] };
        // One round's keys must not make a spool that would serve all rounds be filled for each.
        let filters: Vec<_> =
            filters.iter().filter(|filter| node.repeats || !filter.repeats).cloned().collect();
        let mut stream = self.stream(node, &with(needed, key.iter().copied()), &filters);
        stream.available.retain(|id| needed.contains(id));
        self.end(stream, placement.clone(), node.rows)
    }

    fn end(&mut self, stream: Stream, placement: Placement, estimated_rows: f64) -> SpoolId {
        let Stream { feeds, aligned, operators, available: columns, single_amp } = stream;
        self.steps.push(Step { feeds, aligned, operators, columns, placement, single_amp, estimated_rows });
        SpoolId(self.steps.len() - 1)
    }

    fn start(
        &mut self,
        relation: Relation,
        available: Vec<ColumnId>,
        node: &Node,
        filters: &[Descending],
    ) -> Stream {
        let arrived = filters.iter().filter_map(
            |&Descending { ref columns, spool, key, needs_all_keys, rows_max, .. }| {
                let column = *columns.iter().find(|id| available.contains(id))?;
                Some(KeyFilter {
                    column,
                    spool: if needs_all_keys { self.send_keys(spool, key) } else { spool },
                    key,
                    rows_max,
                })
            },
        );
        let input = Input { relation, conditions: Vec::new(), key_filters: arrived.collect() };
        Stream::new(input, available, node.spread.single_amp)
    }

    fn read(&mut self, spool: SpoolId, node: &Node, filters: &[Descending]) -> Stream {
        self.start(Relation::Spool(spool), self.steps[spool.0].columns.clone(), node, filters)
    }

    /// A duplicated spool of one column of `spool`.
    fn send_keys(&mut self, spool: SpoolId, key: ColumnId) -> SpoolId {
        if let Some(&(.., sent)) = self.sent_keys.iter().find(|known| (known.0, known.1) == (spool, key)) {
            return sent;
        }
        let input =
            Input { relation: Relation::Spool(spool), conditions: Vec::new(), key_filters: Vec::new() };
        let rows = self.steps[spool.0].estimated_rows;
        let sent = self.end(Stream::new(input, vec![key], false), Placement::Duplicated, rows);
        self.sent_keys.push((spool, key, sent));
        sent
    }

    /// The filters that go on below `exchange`, a spool whose rows change node.
    fn across(&self, exchange: &Node, filters: &[Descending]) -> Vec<Descending> {
        let mut filters = filters.to_vec();
        filters.retain_mut(|filter| {
            let keys = &self.steps[filter.spool.0];
            if keys.placement == Placement::Duplicated || filter.needs_all_keys {
                return true;
            }
            filter.needs_all_keys = true;
            exchange.repays_keys(keys.estimated_rows, filter.pass)
        });
        filters
    }

    fn union(&mut self, inputs: &[Rc<Node>], needed: &ColumnSet, filters: &[Descending]) -> Stream {
        let (mut feeds, mut available) = (Vec::new(), Vec::new());
        for input in inputs {
            let mut stream = self.stream(input, needed, filters);
            // The feeds of an inner union can each have a copy of operators that keep no state.
            let is_stateless = |op: &Operator| {
                matches!(op, Operator::Filter(_) | Operator::Compute(_) | Operator::Rename(_))
            };
            if stream.feeds.len() > 1 && !stream.operators.iter().all(is_stateless) {
                let spool = self.end(stream, Placement::Loose, input.rows);
                stream = self.read(spool, input, &[]);
            }
            for mut feed in stream.feeds {
                feed.operators.extend(stream.operators.iter().cloned());
                feeds.push(feed);
            }
            available = stream.available;
        }
        Stream { feeds, aligned: false, operators: Vec::new(), available, single_amp: false }
    }

    fn stream(&mut self, node: &Node, needed: &ColumnSet, filters: &[Descending]) -> Stream {
        let ids = |columns: &[(ColumnId, usize)]| columns.iter().map(|(id, _)| *id).collect();
        match &node.work {
            Work::OneRow => self.start(Relation::OneRow, Vec::new(), node, &[]),
            Work::Values(listing, columns) => {
                self.start(Relation::Values(listing.clone(), columns.clone()), ids(columns), node, filters)
            }
            Work::Scan { access, conditions, .. } => {
                let mut stream =
                    self.start(Relation::Table(access.clone()), ids(&access.columns), node, filters);
                stream.input().conditions = conditions.clone();
                stream
            }
            Work::Spool(input, placement) => {
                let across =
                    (placement.moves() && node.links().is_spread()).then(|| self.across(node, filters));
                let spool = self.spool(input, placement, needed, across.as_deref().unwrap_or(filters));
                self.read(spool, node, &[])
            }
            Work::Shared(number) => self.read(self.shared[*number], node, filters),
            Work::LastRound => self.read(self.last_round.expect("it is in a recursion's step"), node, &[]),
            Work::Recursive { seed, step, columns } => {
                let seed = self.spool(seed, &Placement::Loose, columns, &[]);
                let around = self.last_round.replace(seed);
                let spool = self.spool(step, &Placement::Round { seed }, columns, &[]);
                self.last_round = around;
                self.read(spool, node, filters)
            }
            Work::Union(inputs) => Stream {
                aligned: node.spread.key.is_some() && inputs.iter().all(|input| input.streams_from_table()),
                ..self.union(inputs, needed, filters)
            },
            Work::Rename(input, columns) => {
                let columns: Vec<_> = columns.iter().copied().filter(|(id, _)| needed.contains(id)).collect();
                let mut filters = filters.to_vec();
                for filter in &mut filters {
                    let renamed = columns.iter().filter(|(id, _)| filter.columns.contains(id));
                    filter.columns = renamed.map(|(_, old)| *old).collect();
                }
                let mut stream = self.stream(input, &columns.iter().map(|(_, old)| *old).collect(), &filters);
                stream.available = columns.iter().map(|(id, _)| *id).collect();
                stream.then(Operator::Rename(columns))
            }
            Work::Window(input, window) => {
                let mut stream =
                    self.stream(input, &with(needed, window.used()), &on_keys(filters, &window.partition));
                stream.available.retain(|id| needed.contains(id));
                let columns = stream.available.clone();
                stream.available.extend(window.made());
                stream.then(Operator::Window(window.clone(), columns))
            }
            Work::Contenders(input, contenders) => {
                let used = contenders.partition.iter().copied().chain([contenders.key.column]);
                self.stream(input, &with(needed, used), &on_keys(filters, &contenders.partition))
                    .then(Operator::Contenders(contenders.clone()))
            }
            Work::Number(input, numbering, columns) => {
                let mut stream = self.stream(input, needed, &[]);
                stream.available.extend(columns);
                stream.then(Operator::Number(*numbering, columns.clone()))
            }
            Work::Sample(input, sample) => {
                let mut stream = self.stream(input, needed, &[]);
                stream.available.push(sample.sample_id);
                stream.then(Operator::Sample(sample.clone()))
            }
            Work::Filter(input, conditions) => {
                let needed = with(needed, conditions.iter().flat_map(Expr::columns));
                let mut stream = self.stream(input, &needed, filters);
                match (&input.work, &stream.operators[..]) {
                    // The scan of a shared result tries conditions and key filters in the best order.
                    (Work::Rename(read, _), [Operator::Rename(columns)])
                        if matches!(read.work, Work::Shared(_)) =>
                    {
                        let old = |id| columns.iter().find(|(new, _)| *new == id).map(|(_, old)| *old);
                        let mut conditions = conditions.clone();
                        conditions.iter_mut().for_each(|condition| rename(condition, old));
                        stream.input().conditions = conditions;
                        stream
                    }
                    _ => stream.then(Operator::Filter(conditions.clone())),
                }
            }
            Work::Compute(input, columns) => {
                let needed = with(needed, columns.iter().flat_map(|(_, expr)| expr.columns()));
                let mut filters = filters.to_vec();
                for (id, expr) in columns.iter().rev() {
                    let renamed = filters.iter_mut().filter(|filter| filter.columns.contains(id));
                    renamed.for_each(|filter| filter.columns.extend(same_value(expr)));
                }
                let mut stream = self.stream(input, &needed, &filters);
                stream.available.extend(columns.iter().map(|(id, _)| id));
                stream.then(Operator::Compute(columns.clone()))
            }
            Work::Aggregate(input, aggregation) => {
                let mut aggregation = aggregation.clone();
                aggregation.aggregates.retain(|aggregate| needed.contains(&aggregate.output));
                let keys = || aggregation.keys.iter().copied();
                let filters = on_keys(filters, &aggregation.keys);
                let used =
                    keys().chain(aggregation.aggregates.iter().filter_map(|aggregate| aggregate.argument));
                let mut stream = self.stream(input, &used.collect(), &filters);
                stream.available =
                    keys().chain(aggregation.aggregates.iter().map(|aggregate| aggregate.output)).collect();
                stream.then(Operator::Aggregate(aggregation))
            }
            Work::Top(input, top) => {
                let needed = with(needed, top.order.iter().map(|key| key.column));
                let mut stream = self.stream(input, &needed, &[]);
                stream.available.retain(|id| needed.contains(id));
                let columns = stream.available.clone();
                stream.then(Operator::Top(top.clone(), columns))
            }
            Work::Join(choice) => self.join(choice, needed, filters),
        }
    }

    /// The filters from above that each side of a join may have. A side whose rows decide whether
    /// others are unmatched gets none, or the operators in between would see rows that never were.
    fn inherited(spec: &JoinSpec, filters: &[Descending]) -> [Vec<Descending>; 2] {
        let mut filters = filters.to_vec();
        match spec.kind {
            JoinKind::Full => Default::default(),
            JoinKind::Inner | JoinKind::Semi => {
                // A filter holds for whatever this join equates with its column.
                for equality in spec.equalities.iter().filter(|equality| !equality.nulls_equal) {
                    let equal = || equality.sides.iter().flatten();
                    for filter in
                        filters.iter_mut().filter(|filter| equal().any(|id| filter.columns.contains(id)))
                    {
                        filter.columns.extend(equal());
                    }
                }
                [filters.clone(), filters]
            }
            _ => [filters, Vec::new()],
        }
    }

    fn join(&mut self, choice: &JoinChoice, needed: &ColumnSet, filters: &[Descending]) -> Stream {
        let JoinChoice { spec, method, hashed_on, .. } = choice;
        let nodes = [&choice.left, &choice.right];
        let operands = |equality: &Equality| [0, 1].map(|side| equality.operand(side, nodes[side]));
        let (mut keys, mut residual) = (Vec::new(), Vec::new());
        for (at, equality) in spec.equalities.iter().enumerate() {
            let ([left, right], nulls_equal) = (operands(equality), equality.nulls_equal);
            // A column may be in a hashed key twice.
            let times = if *method == JoinMethod::Hash {
                1
            } else {
                hashed_on.iter().filter(|&&on| on == at).count()
            };
            keys.extend(std::iter::repeat_n(JoinKey { left, right, nulls_equal }, times));
            if times == 0 && !spec.null_aware {
                residual.push(self.columns.equality(left, right, nulls_equal));
            }
        }
        residual.extend(spec.residual.iter().cloned());
        let fetched = with(needed, residual.iter().chain(spec.kind.test()).flat_map(Expr::columns));
        let needed = with(&fetched, spec.equalities.iter().flat_map(operands));

        let inherited = Self::inherited(spec, filters);
        let [first_side, second_side] = if choice.left_first { [0, 1] } else { [1, 0] };
        let mut first = self.stream(nodes[first_side], &needed, &inherited[first_side]);
        let mut filters = inherited[second_side].clone();
        if let Relation::Spool(spool) = first.input().relation {
            // Conditions and other joins' keys may leave far fewer rows than were estimated. But one node's count
            // says little, and another's keys are dear to send.
            let takes_chances = !nodes[first_side].network.is_spread() && filters.len() < CHANCES_MAX;
            let scanned = nodes[second_side].driver_rows();
            let sent = spec.legal_filters(second_side).filter(|it| takes_chances || it.filters(second_side));
            filters.extend(sent.map(|equality| {
                Descending {
                    columns: equality.sides[second_side].clone(),
                    spool,
                    key: operands(equality)[first_side],
                    repeats: nodes[first_side].repeats,
                    pass: equality.pass[second_side],
                    needs_all_keys: false,
                    rows_max: (!equality.filters(second_side))
                        .then_some((equality.domain / 2.0).max(scanned / CHANCE_ROWS_PER_KEY) as usize),
                }
            }));
        }
        let second = self.stream(nodes[second_side], &needed, &filters);
        let (mut left, mut right) = if choice.left_first { (first, second) } else { (second, first) };

        // The left side has been filtered on the keys already.
        right.input().key_filters.retain(|filter| !keys.iter().any(|key| key.right == filter.column));
        right.available.retain(|id| fetched.contains(id));
        left.available.retain(|id| fetched.contains(id));
        let left_columns = left.available.clone();
        match spec.kind {
            JoinKind::Mark { mark, .. } => left.available.push(mark),
            JoinKind::Semi | JoinKind::Anti => {}
            _ => left.available.extend(&right.available),
        }
        let (kind, method, null_aware) = (spec.kind.clone(), *method, spec.null_aware);
        let right_columns = right.available;
        let join = Join {
            kind,
            method,
            right: right.feeds.remove(0).input,
            keys,
            residual,
            null_aware,
            left_columns,
            right_columns,
        };
        left.then(Operator::Join(join.into()))
    }
}
