//! The ways to run one join: its method, and how matching rows come to share an AMP.

use std::rc::Rc;

use rowhash_core::ColumnId;
use rowhash_expr::Expr;

use super::Planner;
use super::node::{Cost, Node, STEP_COST, Spread, Work, probe_cost};
use super::skew::Meeting;
use crate::logical::JoinKind;
use crate::{Geography, JoinMethod};

/// A key filter that lets more than this share of rows through is not worth testing.
const FILTER_PASS_MAX: f64 = 0.8;
/// No estimate tells how deep a recursion goes, so its joins are chosen to bear many rounds.
const ROUNDS_FEARED: f64 = 1000.0;

/// One join, before anything is chosen.
pub struct JoinSpec {
    pub kind: JoinKind,
    pub equalities: Vec<Equality>,
    pub residual: Vec<Expr>,
    /// The equalities are those of a mark's test.
    pub null_aware: bool,
    pub rows: f64,
}

#[derive(Clone)]
pub struct Equality {
    /// The left operand and the right, each with the columns known to equal it.
    pub sides: [Vec<ColumnId>; 2],
    pub nulls_equal: bool,
    /// The share of each side's rows whose value the other side has.
    pub pass: [f64; 2],
    /// Two rows have the same value with a chance of one in this many.
    pub domain: f64,
}

pub struct JoinChoice {
    pub spec: Rc<JoinSpec>,
    pub method: JoinMethod,
    pub left: Rc<Node>,
    /// A spool, or for a merge join perhaps a scan.
    pub right: Rc<Node>,
    /// For a merge join, the equalities that both sides are hashed on.
    pub hashed_on: Vec<usize>,
    /// Whether `left` is a spool that is filled first, so that its keys can filter the right side.
    pub left_first: bool,
}

impl JoinSpec {
    /// The equalities by which the other side's keys may filter `side` (0 or 1).
    pub fn legal_filters(&self, side: usize) -> impl Iterator<Item = &Equality> {
        let drops_unmatched = match self.kind {
            JoinKind::Inner | JoinKind::Semi => true,
            JoinKind::Full => false,
            _ => side == 1 && !self.null_aware,
        };
        self.equalities.iter().filter(move |e| drops_unmatched && !e.nulls_equal)
    }

    /// Those that are expected to be of use.
    fn filters_for(&self, side: usize) -> impl Iterator<Item = &Equality> {
        self.legal_filters(side).filter(move |equality| equality.filters(side))
    }

    /// The equalities that cover the key on which `node`, as `side`, is hashed.
    fn covering(&self, node: &Node, side: usize) -> Option<Vec<usize>> {
        let equality = |field: &Vec<ColumnId>| {
            self.equalities
                .iter()
                .position(|equality| equality.sides[side].iter().any(|id| field.contains(id)))
        };
        let mut found: Vec<usize> = node.spread.key.as_ref()?.iter().map(equality).collect::<Option<_>>()?;
        found.sort();
        Some(found)
    }

    /// Offers each way to join `left` to `right` that is legal and that the session's settings allow.
    pub fn choices(
        self: &Rc<Self>,
        left: &Rc<Node>,
        right: &Rc<Node>,
        planner: &Planner,
        offer: &mut impl FnMut(Rc<Node>),
    ) {
        let settings = planner.settings;
        let in_rounds = left.network.is_spread() && (left.repeats || right.repeats);
        let mut choose = |method, left: &Rc<Node>, right: &Rc<Node>, hashed_on: &[usize], skew_cost| {
            let left = &if in_rounds { Node::for_rounds(left) } else { left.clone() };
            let mut offer_with = |left, left_first| {
                let (spec, right, hashed_on) = (self.clone(), right.clone(), hashed_on.to_vec());
                offer(JoinChoice { spec, method, left, right, hashed_on, left_first }.into_node(skew_cost));
            };
            offer_with(left.clone(), false);
            if matches!(right.work, Work::Spool(..))
                && left.repeats <= right.repeats
                && self.filters_for(1).next().is_some()
            {
                offer_with(
                    if matches!(left.work, Work::Spool(..)) { left.clone() } else { Node::hold(left) },
                    true,
                );
            }
        };
        let all: Vec<usize> = (0..self.equalities.len()).collect();
        let must_split = settings.geography == Some(Geography::Redistribute);
        if self.kind == JoinKind::Full {
            // Unmatched right rows are found morsel by morsel, and only a spool has every morsel.
            let stays = [(left, 0), (right, 1)].map(|(node, side)| {
                node.spread.sparse.is_none() && self.covering(node, side).as_ref() == Some(&all)
            });
            let meeting = Meeting::new(self, [left, right], &all, stays, planner);
            return meeting.treatments(must_split).for_each(|treatment| {
                let [left, right] = [0, 1].map(|side| meeting.redistribute(side, &treatment, true));
                choose(JoinMethod::Merge, &left, &right, &all, treatment.cost);
            });
        }
        if all.is_empty() || settings.join_method == Some(JoinMethod::Product) {
            return choose(JoinMethod::Product, left, &Node::duplicate(right), &[], 0.0);
        }
        let allows = |method| settings.join_method.is_none_or(|forced| forced == method);
        let must_duplicate =
            self.null_aware || settings.geography == Some(Geography::Duplicate) && allows(JoinMethod::Hash);
        if must_duplicate || allows(JoinMethod::Hash) && settings.geography.is_none() {
            let skew_cost = Meeting::new(self, [left, right], &all, [true; 2], planner).cost_of_repeats();
            choose(JoinMethod::Hash, left, &Node::duplicate(right), &[], skew_cost);
        }
        if must_duplicate {
            return;
        }
        let (mut left_key, mut right_key) = (self.covering(left, 0), self.covering(right, 1));
        let is_table = matches!(right.work, Work::Scan { .. }) && right.spread.sorted && !in_rounds;
        // No spool is hashed to the AMPs of a sparse map, so a side stays there only if the other does.
        if let Some(key) = left_key.as_ref().filter(|_| left.spread.sparse.is_some() && left_key == right_key)
            && left.spread.sparse == right.spread.sparse
        {
            if allows(JoinMethod::Merge) && is_table && left.spread.sorted {
                choose(JoinMethod::Merge, left, right, key, 0.0);
            }
            if allows(JoinMethod::Hash) {
                choose(JoinMethod::Hash, left, &Node::hold(right), &[], 0.0);
            }
        }
        left_key.take_if(|_| left.spread.sparse.is_some());
        right_key.take_if(|_| right.spread.sparse.is_some());
        let mut keys: Vec<&Vec<usize>> = left_key.iter().chain(&right_key).collect();
        keys.dedup();
        if keys.is_empty() {
            keys.push(&all);
        }
        for key in keys {
            let stays = [&left_key, &right_key].map(|own| own.as_ref() == Some(key));
            let meeting = Meeting::new(self, [left, right], key, stays, planner);
            for treatment in meeting.treatments(must_split) {
                let [left_stays, right_stays] = [0, 1].map(|side| meeting.stays(side, &treatment));
                let place = |node, side, stays, sorted| {
                    if stays { Rc::clone(node) } else { meeting.redistribute(side, &treatment, sorted) }
                };
                if allows(JoinMethod::Merge) {
                    let left = place(left, 0, left_stays && left.spread.sorted, true);
                    // Left as it is, a table would have each left row sought in all its bands.
                    if right_stays && is_table && right.spread.more_runs > 0.0 {
                        choose(JoinMethod::Merge, &left, &place(right, 1, false, true), key, treatment.cost);
                    }
                    let right = place(right, 1, right_stays && is_table, true);
                    choose(JoinMethod::Merge, &left, &right, key, treatment.cost);
                }
                if allows(JoinMethod::Hash) {
                    let right = if right_stays { Node::hold(right) } else { place(right, 1, false, false) };
                    choose(JoinMethod::Hash, &place(left, 0, left_stays, false), &right, &[], treatment.cost);
                }
            }
        }
    }
}

impl Equality {
    /// Whether the other side's keys are expected to drop enough of `side`.
    pub fn filters(&self, side: usize) -> bool {
        self.pass[side] <= FILTER_PASS_MAX
    }

    /// The column to read on one side: the driver's if possible, since that frees the others.
    pub fn operand(&self, side: usize, node: &Node) -> ColumnId {
        *self.sides[side].iter().find(|id| node.is_driven_by(id)).unwrap_or(&self.sides[side][0])
    }
}

impl JoinChoice {
    /// `skew_cost` is the time that AMPs lose waiting for the one with a heavy value.
    pub(super) fn into_node(self, skew_cost: f64) -> Rc<Node> {
        let width = self.left.width + if self.spec.kind.is_existence() { 0.0 } else { self.right.width };
        let (rows, spread, cost) = (self.spec.rows, self.spread(), self.cost().plus(skew_cost, 0.0));
        let repeats = self.left.repeats || self.right.repeats;
        // The left side would be read again in each round of a recursion, however few rows that has.
        let cost = if repeats && !self.left.repeats {
            cost.plus((self.left.cost.total() + self.left.rows + STEP_COST) * ROUNDS_FEARED, 0.0)
        } else {
            cost
        };
        let network = self.left.network;
        Rc::new(Node { work: Work::Join(self), rows, spread, repeats, network, cost, width })
    }

    fn spread(&self) -> Spread {
        let mut spread = self.left.spread.clone();
        if self.spec.kind == JoinKind::Full {
            spread.key = None;
        } else if self.spec.kind == JoinKind::Inner
            && let Some(key) = &mut spread.key
        {
            for Equality { sides: [left, right], .. } in &self.spec.equalities {
                if let Some(at) = key.iter().position(|field| left.iter().any(|id| field.contains(id))) {
                    Rc::make_mut(key)[at].extend(right);
                }
            }
        }
        spread
    }

    /// The cost and rows of one side, less what the other side's keys filter out of it.
    fn after_filters(&self, side: usize) -> (Cost, f64) {
        let node = [&self.left, &self.right][side];
        let is_filtered = matches!(self.right.work, Work::Spool(..)) && self.left_first == (side == 1);
        let reaching = self
            .spec
            .filters_for(side)
            .filter(|e| is_filtered && e.sides[side].iter().any(|id| node.is_driven_by(id)));
        let Some(best) = reaching.min_by(|a, b| a.pass[side].total_cmp(&b.pass[side])) else {
            return (node.cost.clone(), node.rows);
        };
        let (keys, pass) = ([&self.right, &self.left][side], best.pass[side]);
        let filtered = || node.cost.pruned(&best.sides[side], keys.rows).filtered(pass);
        if !node.cost.has_crossed || keys.is_duplicated() {
            (filtered(), node.rows * pass)
        } else if node.repays_keys(keys.rows, pass) {
            (filtered().plus(node.network.key_filter(keys.rows), 0.0), node.rows * pass)
        } else {
            (node.cost.clone(), node.rows)
        }
    }

    fn cost(&self) -> Cost {
        let ((left, left_rows), (right, right_rows)) = (self.after_filters(0), self.after_filters(1));
        let output = self.spec.rows * (1.0 + 0.5 * self.spec.residual.len() as f64);
        let keys = self.spec.equalities.len() as f64;
        match (self.method, &self.right.work) {
            (JoinMethod::Product, _) => left.plus(right.total(), left_rows * right_rows * 1.5 + output),
            (JoinMethod::Hash, _) => {
                let probe = probe_cost(right_rows) * (0.5 + 0.5 * keys);
                // A duplicated table is built on each node, by one core while the others wait.
                let builders = if self.right.is_duplicated() { 2 * self.left.links().nodes } else { 1 };
                let build = (2.0 + probe) * builders as f64;
                left.plus(right.total() + right_rows * build, left_rows * probe + output)
            }
            (JoinMethod::Merge, work) => {
                let (fixed, stored_rows, test_cost) = match *work {
                    Work::Scan { stored_rows, test_cost, .. } => (0.0, stored_rows, test_cost),
                    _ => (right.total(), right_rows, 0.0),
                };
                let domain: f64 = self.hashed_on.iter().map(|&at| self.spec.equalities[at].domain).product();
                let pairs = left_rows * (stored_rows / domain).max(1.0);
                // Sparse probes each miss the cache, in the hashes and in every column read.
                let [own, others] = [&self.left, &self.right].map(|side| side.spread.more_runs + 1.0);
                let seek = others * (2.5 + (0.15 * stored_rows / others / (left_rows / own)).min(25.0));
                left.plus(fixed, left_rows * seek + pairs * (1.0 + 3.0 * test_cost) + output)
            }
        }
    }
}
