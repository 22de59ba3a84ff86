//! What collected statistics add to estimates: how many combinations of values there are, how many values an
//! expression has, and the rows of values too rare for the sample.
//!
//! They are scaled to what writing has since added, and passed over once the table has outgrown them.

use std::sync::Arc;

use rowhash_core::collected::{Collected, Counts, Statistic, Subject};
use rowhash_core::{ColumnId, TableDef, TableStats, Value};
use rowhash_expr::{Comparison, Expr, Op};

use super::Estimator;
use crate::describe::statistics::meaning;

/// Beyond this many times the rows that were measured, nothing is known of most rows.
const GROWTH_MAX: f64 = 4.0;
/// Writing's own distinct counts are this uncertain, for each column.
const SKETCH_ERROR: f64 = 1.15;

/// The scans whose tables have statistics.
#[derive(Clone, Default)]
pub struct Known(Vec<Scan>);

#[derive(Clone)]
struct Scan {
    number: usize,
    table: Arc<TableDef>,
    collected: Arc<Collected>,
    sets: Vec<Set>,
}

/// A statistic on columns that the scan reads.
#[derive(Clone)]
struct Set {
    ids: Vec<ColumnId>,
    /// Its place among the table's statistics.
    at: usize,
    /// The combinations without NULLs that there are now.
    values: f64,
    /// Whether the counts of rows still hold.
    is_current: bool,
}

/// A column and what it must equal: a value, or something that is not yet known.
type Fixed<'e> = (ColumnId, Option<&'e Value>);

impl Estimator<'_> {
    pub(super) fn learn_collected(
        &mut self,
        table: &Arc<TableDef>,
        columns: &[(ColumnId, usize)],
        scan: usize,
    ) {
        let Some(collected) = self.catalog.collected(table.id).filter(|_| self.origins.len() > scan) else {
            return;
        };
        let stats = self.catalog.stats(table.id);
        let id = |position: usize| Some(columns.iter().find(|(_, at)| *at == position)?.0);
        let set = |(at, statistic): (usize, &Statistic)| {
            let ids = statistic.columns()?.into_iter().map(id).collect::<Option<_>>()?;
            let is_current = statistic.counts.is_current(stats.rows) && growth(statistic, &stats) == 1.0;
            Some(Set { ids, at, values: values_now(statistic, &stats)?, is_current })
        };
        let mut sets: Vec<Set> = collected.statistics.iter().enumerate().filter_map(set).collect();
        sets.sort_by_key(|set| std::cmp::Reverse(set.ids.len()));
        // Once a column has changed, writing's own count is the better one.
        let single = sets.iter().filter(|set| set.ids.len() == 1 && set.is_current);
        self.domains.extend(single.map(|set| (set.ids[0], set.values)));
        self.known.0.push(Scan { number: scan, table: table.clone(), collected, sets });
    }

    fn scan_of(&self, id: ColumnId) -> Option<&Scan> {
        let origin = self.origins.get(&id)?;
        self.known.0.iter().find(|scan| scan.number == origin.scan)
    }

    /// The sets among `ids`, with the widest first.
    fn sets_among<'s>(&'s self, ids: &[ColumnId]) -> impl Iterator<Item = (&'s Set, &'s Counts)> {
        let scans = self.known.0.iter();
        let sets = scans
            .flat_map(|scan| scan.sets.iter().map(|set| (set, &scan.collected.statistics[set.at].counts)));
        sets.filter(move |(set, _)| set.ids.iter().all(|id| ids.contains(id)))
    }

    /// How many combinations of values some columns of one scan have, among `rows` rows.
    pub(super) fn combinations(&self, ids: &[ColumnId], rows: f64) -> f64 {
        let product =
            |ids: &[ColumnId]| ids.iter().map(|&id| self.domain(id).unwrap_or(rows.sqrt())).product::<f64>();
        let Some(scan) = self.scan_of(ids[0]) else { return product(ids) };
        let (mut rest, mut combinations) = (ids.to_vec(), 1.0);
        for (set, _) in self.sets_among(ids).filter(|(set, _)| set.ids.len() > 1) {
            if set.ids.iter().all(|id| rest.contains(id)) {
                rest.retain(|id| !set.ids.contains(id));
                // Conditions may have left fewer.
                combinations *= set.values.min(product(&set.ids));
            }
        }
        let wider = scan.sets.iter().filter(|set| ids.len() > 1 && ids.iter().all(|id| set.ids.contains(id)));
        wider.map(|set| set.values).fold(combinations * product(&rest), f64::min)
    }

    /// The combinations of some columns of one scan, if a statistic on several of them bears on that.
    pub fn counted_values(&self, ids: &[ColumnId]) -> Option<f64> {
        self.sets_among(ids).find(|(set, _)| set.ids.len() > 1)?;
        let rows = self.stored_rows(ids[0])?;
        Some(self.combinations(ids, rows).min(rows))
    }

    /// The distinct values of an expression that has statistics.
    pub(super) fn collected_domain(&self, expr: &Expr) -> Option<f64> {
        if self.known.0.is_empty() {
            return None;
        }
        let scan = self.scan_of(*expr.columns().first()?)?;
        let position = |id| Some(self.origins.get(&id).filter(|origin| origin.scan == scan.number)?.position);
        let is_it = |statistic: &&Statistic| {
            matches!(&statistic.subjects[..], [Subject::Expression { meaning: own, .. }]
                if *own == meaning(expr, &scan.table, position))
        };
        values_now(scan.collected.statistics.iter().find(is_it)?, &self.catalog.stats(scan.table.id))
    }

    /// The share of rows that meet `condition`, if it only fixes the columns of one current statistic.
    pub(super) fn counted_share(&self, condition: &Expr) -> Option<f64> {
        if self.known.0.is_empty() {
            return None;
        }
        let conditions =
            if condition.op == Op::And { &condition.args[..] } else { std::slice::from_ref(condition) };
        let fixed: Vec<Fixed> = conditions.iter().map(fixed).collect::<Option<_>>()?;
        let ids = Vec::from_iter(fixed.iter().map(|(id, _)| *id));
        let (set, counts) =
            self.sets_among(&ids).find(|(set, _)| set.is_current && set.ids.len() == ids.len())?;
        Some(share(set, counts, &fixed))
    }

    /// How many of a table's `rows` have the one value that `conditions` give to `key`.
    pub fn rows_with_value(&self, key: &[ColumnId], conditions: &[Expr], rows: f64) -> f64 {
        let fixes_key = |condition: &&Expr| fixed(condition).is_some_and(|(id, _)| key.contains(&id));
        let share = self
            .scan_of(key[0])
            .and_then(|_| self.counted_share(&Expr::and(conditions.iter().filter(fixes_key).cloned())));
        share.map_or_else(|| rows / self.groups(key, rows), |share| rows * share)
    }

    /// The share of rows that meet those of `conditions` that fix the columns of a statistic, and the others.
    pub(super) fn joint_share<'e>(&self, conditions: &'e [Expr]) -> (f64, Vec<&'e Expr>) {
        let all: Vec<Fixed> = conditions.iter().filter_map(fixed).collect();
        let ids = Vec::from_iter(all.iter().map(|(id, _)| *id));
        let Some((set, counts)) = self.sets_among(&ids).find(|(set, _)| set.ids.len() > 1) else {
            return (1.0, conditions.iter().collect());
        };
        let is_other = |condition: &&Expr| fixed(condition).is_none_or(|(id, _)| !set.ids.contains(&id));
        (share(set, counts, &all), conditions.iter().filter(is_other).collect())
    }
}

fn fixed(condition: &Expr) -> Option<Fixed<'_>> {
    let (Op::Compare(Comparison::Eq), [column, value]) = (&condition.op, &condition.args[..]) else {
        return None;
    };
    Some((column.as_column().filter(|_| value.columns().is_empty())?, value.as_literal()))
}

/// The share of rows in which the set's columns have the values that `fixed` gives them.
fn share(set: &Set, counts: &Counts, fixed: &[Fixed]) -> f64 {
    let (rows, with_values) = (counts.rows as f64, counts.rows.saturating_sub(counts.nulls) as f64);
    let value = |id: &ColumnId| fixed.iter().find(|(own, _)| own == id)?.1;
    let wanted = set.ids.iter().map(value).collect::<Option<Vec<&Value>>>().filter(|_| set.is_current);
    let Some(wanted) = wanted else { return with_values.max(1.0) / rows / set.values };
    let is_wanted = |values: &[Value]| {
        values.iter().zip(&wanted).zip(&counts.types).all(|((own, wanted), of)| match (own, wanted) {
            (Value::Text(own), Value::Text(wanted)) => of.collation().equal(own, wanted),
            _ => own == *wanted,
        })
    };
    let found = counts.frequent.iter().find(|(values, _)| is_wanted(values)).map(|(_, rows)| *rows as f64);
    let other_rows = with_values - counts.frequent.iter().map(|(_, rows)| *rows as f64).sum::<f64>();
    let other_values = (set.values - counts.frequent.len() as f64).max(1.0);
    found.unwrap_or(other_rows / other_values).max(0.5) / rows
}

/// By how much the columns' own distinct counts have grown or shrunk. It is 1 if that could be their error.
fn growth(statistic: &Statistic, stats: &TableStats) -> f64 {
    let growth = stats.sketched(statistic) / statistic.counts.sketched;
    let error = SKETCH_ERROR.powi(statistic.columns_read().count() as i32);
    if (error.recip()..=error).contains(&growth) { 1.0 } else { growth }
}

fn values_now(statistic: &Statistic, stats: &TableStats) -> Option<f64> {
    let (rows, then) = (stats.rows as f64, statistic.counts.rows as f64);
    let values = statistic.counts.values() as f64;
    // New rows bring new combinations about as often as the old ones did, or as their columns bring new values.
    let by_rows = 1.0 + (rows / then - 1.0) * values / then;
    let growth = growth(statistic, stats);
    let grown = values * if growth < 1.0 { growth } else { growth.max(by_rows) };
    (then > 0.0 && rows <= GROWTH_MAX * then && growth <= GROWTH_MAX).then(|| grown.min(rows).max(1.0))
}
