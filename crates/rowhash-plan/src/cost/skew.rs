//! Keeps the heavy values and the NULLs of a join key from piling up on one AMP. See [`Split`].
//!
//! A side whose unmatched rows are passed on can be duplicated only if one AMP alone can tell that a row has no
//! match. That holds when equal keys are all it takes: the first heavy row then goes to the AMP of its hash,
//! where the original of its partner is.

use std::rc::Rc;

use rowhash_core::ColumnId;

use super::estimate::HeavyValues;
use super::node::Node;
use super::{JoinSpec, Planner};
use crate::Geography;
use crate::logical::JoinKind;
use crate::steps::{Fate, Heavy, Split};

/// A value with fewer rows than this holds no AMP up.
const HEAVY_ROWS_MIN: f64 = 1000.0;
/// What it costs an AMP to take in a row and join it, while the others wait.
const PILED_ROW_COST: f64 = 12.0;

/// The two sides of a join that are to meet by the hash of some of its equalities.
pub struct Meeting<'a> {
    spec: &'a JoinSpec,
    sides: [Side<'a>; 2],
    strict_fields: Vec<usize>,
    /// Whether rows match whenever they agree in the key.
    key_decides: bool,
    amps: f64,
}

struct Side<'a> {
    node: &'a Rc<Node>,
    key: Vec<ColumnId>,
    /// Whether it is hashed on the key already.
    stays: bool,
    has_nulls: bool,
    /// Row hashes, each with its rows. The heaviest is first.
    heavy: Vec<(u32, f64)>,
}

/// What each side's exchange does with the heavy values, and what is lost by those that still pile up.
pub struct Treatment {
    heavy: [Vec<Heavy>; 2],
    pub cost: f64,
}

impl<'a> Meeting<'a> {
    pub fn new(
        spec: &'a JoinSpec,
        nodes: [&'a Rc<Node>; 2],
        equalities: &[usize],
        stays: [bool; 2],
        planner: &Planner,
    ) -> Self {
        let Planner { estimator, settings, columns, .. } = planner;
        let fields = || equalities.iter().map(|&at| &spec.equalities[at]);
        let strict_fields: Vec<usize> =
            fields().enumerate().filter(|(_, field)| !field.nulls_equal).map(|(at, _)| at).collect();
        // The rounds of a recursion run on one node, and most have few rows.
        let is_treated = estimator.amp_count() > 1 && !nodes.iter().any(|node| node.repeats);
        // Forcing redistribution forces all that belongs to it.
        let rows_min = if settings.geography == Some(Geography::Redistribute) { 0.0 } else { HEAVY_ROWS_MIN };
        let sides = [0, 1].map(|side| {
            let node = nodes[side];
            let key: Vec<ColumnId> = fields().map(|field| field.operand(side, node)).collect();
            let values = |key: &[ColumnId]| estimator.heavy_values(key, &strict_fields, columns);
            let values = match equalities {
                _ if !is_treated || node.rows < rows_min => HeavyValues::default(),
                // Of columns that earlier joins have made equal, one may be unique and another heavy.
                &[only] => (spec.equalities[only].sides[side].iter())
                    .map(|&id| values(&[id]))
                    .find(|values| !values.is_empty())
                    .unwrap_or_default(),
                _ => values(&key),
            };
            let heavy = values.iter().map(|&(hash, share)| (hash, share * node.rows));
            Side {
                node,
                stays: stays[side],
                has_nulls: is_treated && strict_fields.iter().any(|&at| estimator.has_nulls(key[at])),
                heavy: heavy.filter(|&(_, rows)| rows >= rows_min).collect(),
                key,
            }
        });
        let key_decides = spec.residual.is_empty()
            && spec.kind.test().is_none()
            && equalities.iter().copied().eq(0..spec.equalities.len());
        Self { spec, sides, strict_fields, key_decides, amps: estimator.amp_count() as f64 }
    }

    /// What it costs that all of a left row's pairs with a duplicated heavy value are made on that row's AMP.
    pub fn cost_of_repeats(&self) -> f64 {
        // One right row settles a left row's existence.
        if self.spec.kind.is_existence() {
            return 0.0;
        }
        let is_rare_on_left = |hash| !self.sides[0].heavy.iter().any(|it| it.0 == hash);
        let reached = self.spec.equalities.iter().map(|equality| equality.pass[1]).fold(1.0, f64::min);
        self.cost_of(1, is_rare_on_left) * reached
    }

    /// The left side on its way to an index, whose entries cannot be duplicated, and what its heavy values then cost.
    pub fn probes(&self) -> (Rc<Node>, f64) {
        let plain = Treatment { heavy: Default::default(), cost: self.cost_of(0, |_| true) };
        (self.redistribute(0, &plain, true), plain.cost)
    }

    /// Hashing every value, and sparing the heavy ones if that can be done. If `must_split`, only the last of these.
    pub fn treatments(&self, must_split: bool) -> impl Iterator<Item = Treatment> {
        let mut heavy = [Vec::<Heavy>::new(), Vec::new()];
        for &(hash, _) in self.sides.iter().flat_map(|side| &side.heavy) {
            if !heavy[1].iter().any(|known| known.hash == hash)
                && let Some(fates) = self.fates(hash)
            {
                for (heavy, [first, repeats]) in heavy.iter_mut().zip(fates) {
                    heavy.push(Heavy { hash, first, repeats });
                }
            }
        }
        let split = (!heavy[1].is_empty()).then_some(heavy);
        let plain = (split.is_none() || !must_split).then(Default::default);
        plain.into_iter().chain(split).map(|heavy: [Vec<Heavy>; 2]| {
            let is_left_alone = |hash| !heavy[1].iter().any(|treated| treated.hash == hash);
            // The cores share the rows of a side that stays, however they lie.
            let moving = (0..2).filter(|&side| !self.sides[side].stays);
            let cost = moving.map(|side| self.cost_of(side, is_left_alone)).sum();
            Treatment { heavy, cost }
        })
    }

    /// The time that the other AMPs lose waiting for the one with the heaviest value that `counts`.
    fn cost_of(&self, side: usize, counts: impl Fn(u32) -> bool) -> f64 {
        let Side { node, heavy, .. } = &self.sides[side];
        // The joined rows are piled up too, for whatever is done with them next.
        let width: f64 = self.sides.iter().map(|side| side.node.width).sum();
        let per_row = (self.amps - 1.0) * (PILED_ROW_COST + 2.0 * width) + node.links().to_all(node.width);
        heavy.iter().find(|(hash, _)| counts(*hash)).map_or(0.0, |(_, rows)| rows * per_row)
    }

    /// For each side, the fates of a value's first row and of its repeats.
    fn fates(&self, hash: u32) -> Option<[[Fate; 2]; 2]> {
        use Fate::{Dropped, Duplicated, Hashed, Kept};
        let (kind, sides) = (&self.spec.kind, &self.sides);
        let rows = [0, 1].map(|side| sides[side].heavy.iter().find(|it| it.0 == hash).map_or(0.0, |it| it.1));
        // Rows that are on the AMP of their hash gain nothing by staying.
        let gains = |side: usize| rows[side] > 0.0 && !sides[side].stays;
        if kind.is_existence() {
            return match (gains(0), self.key_decides) {
                (true, true) => Some([[Kept; 2], [Duplicated, Dropped]]),
                (false, true) => gains(1).then_some([[Hashed; 2], [Hashed, Dropped]]),
                (true, false) => (rows[1] * self.amps <= rows[0]).then_some([[Kept; 2], [Duplicated; 2]]),
                (false, false) => None,
            };
        }
        let kept = |side: usize| match kind {
            _ if !gains(side) => None,
            _ if !self.keeps_unmatched(1 - side) => Some([Kept; 2]),
            JoinKind::Left | JoinKind::Full if self.key_decides => Some([Hashed, Kept]),
            _ => None,
        };
        // The copies are no more than the pairs that they make, unless a second pair is an error.
        let fits = *kind != JoinKind::Single || rows[1] * self.amps <= rows[0];
        let left = kept(0).filter(|_| fits).map(|fates| [fates, [Duplicated; 2]]);
        let right = kept(1).map(|fates| [[Duplicated; 2], fates]);
        if rows[0] >= rows[1] { left.or(right) } else { right.or(left) }
    }

    fn keeps_unmatched(&self, side: usize) -> bool {
        match self.spec.kind {
            JoinKind::Inner | JoinKind::Semi => false,
            JoinKind::Full => true,
            _ => side == 0,
        }
    }

    /// Whether the side can be joined as it lies.
    pub fn stays(&self, side: usize, treatment: &Treatment) -> bool {
        self.sides[side].stays && treatment.heavy[side].iter().all(is_hashed)
    }

    pub fn redistribute(&self, side: usize, treatment: &Treatment, sorted: bool) -> Rc<Node> {
        let Side { node, ref key, stays, has_nulls, .. } = self.sides[side];
        let heavy = Vec::from_iter(treatment.heavy[side].iter().copied().filter(|heavy| !is_hashed(heavy)));
        let nulls = match self.keeps_unmatched(side) {
            _ if !has_nulls && heavy.is_empty() => Fate::Hashed,
            false => Fate::Dropped,
            true if stays && heavy.is_empty() => Fate::Hashed,
            true => Fate::Kept,
        };
        let partner_rows = |heavy: &Heavy| {
            let own = self.sides[side].heavy.iter().find(|it| it.0 == heavy.hash);
            own.filter(|_| heavy.repeats == Fate::Duplicated).map_or(1.0, |it| it.1)
        };
        let duplicated: f64 =
            heavy.iter().filter(|heavy| heavy.has(Fate::Duplicated)).map(partner_rows).sum();
        // Only an outer join must tell a NULL from a heavy value with the same hash.
        let strict_fields =
            if has_nulls || self.keeps_unmatched(side) { self.strict_fields.clone() } else { Vec::new() };
        let split = (nulls != Fate::Hashed).then_some(Split { heavy, strict_fields, nulls });
        Node::split(node, key.clone(), sorted, split, duplicated * (self.amps - 1.0))
    }
}

fn is_hashed(heavy: &Heavy) -> bool {
    [heavy.first, heavy.repeats] == [Fate::Hashed; 2]
}
