//! Which bands of a clustered table a scan's conditions reach: partition elimination, and its like for tables in
//! value or hash order.
//!
//! It is worked out at each execution, when parameters and the keys of joins are known.
//!
//! Invariant: a scan still tests every condition, so passing a band over is never required.

mod axis;
mod level;
mod set;

use rowhash_core::clustering::{self, LevelCodes};
use rowhash_core::{Bounds, Clustering, ColumnId, TableDef};
use rowhash_expr::Expr;
use serde::{Deserialize, Serialize};

use self::level::Question;
pub use self::level::{Level, TRIED_MAX};
pub(crate) use self::set::Set;
use crate::steps::TableAccess;
use crate::walk::rename;

/// Some of a table's band keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bands {
    keys: Set,
    /// For each level, its partitions that are among them.
    levels: Vec<(LevelCodes, Set)>,
}

impl Bands {
    /// Those in which a row may meet all of `conditions`. `None` if they are all.
    pub fn reached(access: &TableAccess, conditions: impl IntoIterator<Item = Expr>) -> Option<Self> {
        let condition = Expr::and(conditions.into_iter().map(|condition| access.by_position(condition)));
        Some(Self::of(&access.table, &access.levels, &condition)).filter(|bands| !bands.is_all())
    }

    /// The same, for a condition whose column ids are positions.
    pub(crate) fn of(table: &TableDef, levels: &[Level], condition: &Expr) -> Self {
        let question = Question { table, condition, is_true: true };
        let keys = match &table.clustering {
            None => Set::all(),
            Some(Clustering::Values(position)) => question.values_of(&question.column(*position)),
            Some(Clustering::Partitions { .. }) => question.values_of(&question.column(table.columns.len())),
            Some(hashed @ Clustering::Hash(positions)) => match question.combinations(positions) {
                Some(values) if values[0].is_empty() => Set::default(),
                Some(values) => Set::of(hashed.keys(table, &values).into_iter().map(i128::from)),
                None => Set::all(),
            },
        };
        let partitions = levels.iter().enumerate().map(|(at, level)| level.partitions(at, question));
        Self { keys, levels: table.level_codes().iter().copied().zip(partitions).collect() }
    }

    /// The partitions in which every row meets all of `conditions`, if there are any.
    pub fn filled(access: &TableAccess, conditions: &[Expr]) -> Option<Self> {
        let table = &*access.table;
        let whole = |codes: &LevelCodes| (*codes, Set::range(1, codes.count().into()));
        let mut levels = Vec::from_iter(table.level_codes().iter().map(whole));
        for condition in conditions {
            let condition = &access.by_position(condition.clone());
            let question = Question { table, condition, is_true: false };
            let (at, left) = access.levels.iter().enumerate().find_map(|(at, level)| {
                let left = levels[at].1.and(&level.partitions(at, question).complement());
                (!left.is_empty()).then_some((at, left))
            })?;
            levels[at].1 = left;
        }
        (!levels.is_empty()).then(|| Self { keys: Set::all(), levels })
    }

    fn is_all(&self) -> bool {
        self.keys.is_all() && self.levels.iter().all(|(codes, set)| set.len() == u128::from(codes.count()))
    }

    pub(crate) fn key_count(&self) -> u128 {
        self.keys.len()
    }

    /// How many combined partitions they are, unless the table has none.
    pub fn partition_count(&self) -> Option<u64> {
        (!self.levels.is_empty()).then(|| self.levels.iter().map(|(_, set)| set.len() as u64).product())
    }

    pub(crate) fn partitions(&self, level: usize) -> &Set {
        &self.levels[level].1
    }

    /// Whether a segment with these bounds may have rows in them.
    pub fn touch(&self, band: Bounds) -> bool {
        // The extreme keys also stand for NULL and for all that is beyond 64 bits.
        let first = if band.min == i64::MIN { i128::MIN } else { band.min.into() };
        let last = if band.max == i64::MAX { i128::MAX } else { band.max.into() };
        self.keys.touches(first, last) && self.at_each_level(band, Set::touches)
    }

    /// Whether all of its rows are, for those of [`Self::filled`].
    pub fn hold(&self, band: Bounds) -> bool {
        self.at_each_level(band, Set::holds)
    }

    /// Tries `test` on the least and greatest partition that a band may have at each level.
    fn at_each_level(&self, band: Bounds, test: fn(&Set, i128, i128) -> bool) -> bool {
        let (mut first, mut last) = (band.min as u64, band.max as u64);
        self.levels.iter().rev().all(|(codes, set)| {
            let [(higher_first, low), (higher_last, high)] = [first, last].map(|key| codes.split(key));
            (first, last) = (higher_first, higher_last);
            let (low, high) =
                if first == last { (codes.number(low), codes.number(high)) } else { (1, codes.count()) };
            test(set, low.max(1).into(), high.max(1).into())
        })
    }
}

impl TableAccess {
    /// Whether the column decides a row's band.
    pub fn is_banded_by(&self, column: ColumnId) -> bool {
        let decides =
            |at: usize| self.table.clustering_columns().contains(&at) || self.table.band_column() == Some(at);
        self.table.clustering.is_some() && self.columns.iter().any(|&(id, at)| id == column && decides(at))
    }

    /// Those of `conditions` that could rule bands out.
    pub fn narrowing<'a>(&self, conditions: &'a [Expr]) -> impl Iterator<Item = &'a Expr> {
        let is_narrowing =
            |condition: &&Expr| condition.columns().into_iter().any(|id| self.is_banded_by(id));
        conditions.iter().filter(move |condition| self.table.clustering.is_some() && is_narrowing(condition))
    }

    /// About how many bands an AMP cuts so many rows into.
    pub(crate) fn band_count(&self, rows: f64) -> f64 {
        let most = match &self.table.clustering {
            None => 1.0,
            Some(Clustering::Partitions { levels, .. }) => {
                levels.iter().map(|it| it.count() as f64).product()
            }
            Some(_) => f64::MAX,
        };
        (rows / clustering::BAND_ROWS as f64).clamp(1.0, most)
    }

    fn by_position(&self, mut condition: Expr) -> Expr {
        let position =
            |id| self.columns.iter().find(|(own, _)| *own == id).map_or(u32::MAX, |&(_, at)| at as u32);
        rename(&mut condition, |id| Some(ColumnId(position(id))));
        condition
    }
}
