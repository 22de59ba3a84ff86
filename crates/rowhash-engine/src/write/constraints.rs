//! What each row must satisfy by itself: NOT NULL, CHECK and having a partition.
//!
//! Invariant: a row breaks a CHECK only if the condition is false, not if it is unknown.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rowhash_core::hash::RowHasher;
use rowhash_core::table::Reference;
use rowhash_core::{
    Batch, Code, ColumnId, Error, Layout, Result, Rows, Source, TableDef, Values, Vector, simd,
};
use rowhash_expr::{Evaluator, Expr};
use rowhash_plan::{Catalog, Matched, Modify};

use super::band_keys::BandKeys;
use super::chunk::Chunk;
use super::held::{Held, Updates};
use super::index::{self, Index};
use super::{pages, reference};
use crate::lock;
use crate::transaction::Transaction;

/// Clones are cheap, and any thread may use one.
#[derive(Clone)]
pub struct Constraints {
    pub table: Arc<TableDef>,
    pub indexes: Arc<[Arc<dyn Index>]>,
    /// The enforced foreign keys whose values can change.
    pub references: Arc<[Reference]>,
    checks: Arc<[Check]>,
    band_keys: Arc<BandKeys>,
    /// The table has NO PRIMARY INDEX, and the rows are new: their last column is an AMP, and not the hash to keep.
    pub draws_hashes: bool,
    /// Whether they are right only if they were made for the request that uses them.
    pub needs_request: bool,
}

struct Check {
    /// As messages show it.
    name: String,
    code: Code,
    condition: Expr,
    idle: Mutex<Vec<Evaluator>>,
}

impl Constraints {
    /// For inserts.
    pub fn of(table: &Arc<TableDef>, request: Option<&dyn Catalog>) -> Result<Self> {
        Self::new(table, request, None, true, |_| true)
    }

    pub fn of_statement(modify: &Modify, request: Option<&dyn Catalog>) -> Result<Self> {
        let Modify { table, view_condition, .. } = modify;
        let view = view_condition.as_ref().map(|(view, condition)| {
            Check::new(format!("the CHECK OPTION of view \"{view}\""), Code::RangeViolated, condition.clone())
        });
        Self::new(table, request, view, modify.inserts, |position| match &modify.matched {
            Some(Matched::Update { assigned }) if !modify.inserts => assigned.contains(&position),
            _ => true,
        })
    }

    fn new(
        table: &Arc<TableDef>,
        request: Option<&dyn Catalog>,
        view: Option<Check>,
        inserts: bool,
        is_changed: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let rules = rowhash_plan::checks(table, request)?;
        let any_changed = |columns: &[usize]| columns.iter().any(|&position| is_changed(position));
        let needs_request = rules.iter().any(|rule| rule.needs_request);
        let (levels, rules): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|rule| rule.code == Code::NoPartition);
        let checks = rules.into_iter().map(|rule| Check::new(rule.name, rule.code, rule.condition));
        Ok(Self {
            table: table.clone(),
            indexes: index::all_of(table).into(),
            references: table.enforced_references().filter(|it| any_changed(&it.columns)).cloned().collect(),
            checks: checks.chain(view).collect(),
            band_keys: BandKeys::new(levels).into(),
            draws_hashes: inserts && table.has_no_index(),
            needs_request,
        })
    }

    /// For a subtable.
    pub(super) fn none(table: Arc<TableDef>) -> Self {
        Self {
            table,
            indexes: Arc::default(),
            references: Arc::default(),
            checks: Arc::default(),
            band_keys: Arc::default(),
            draws_hashes: false,
            needs_request: false,
        }
    }

    /// Takes the locks that a [`super::Writer`] needs on other tables.
    pub fn lock_parents(&self, transaction: &Transaction) -> Result<()> {
        reference::lock_parents(transaction, &self.table, self.references.iter())
    }

    pub fn misfit(&self) -> Error {
        Error::new(
            Code::BadInput,
            format!("the rows do not have the columns of table \"{}\"", self.table.name),
        )
    }

    /// Checks whole rows, and gives them their hashes and any band keys.
    /// Without a primary index they end in one more column, which is taken for the hash.
    pub(super) fn admit(&self, mut columns: Vec<Vector>) -> Result<Chunk> {
        let table = &self.table;
        let given = columns.pop_if(|_| table.has_no_index());
        let layouts = table.columns.iter().map(|column| column.data_type.layout());
        if !columns.iter().map(layout).eq(layouts) || columns.iter().any(|c| c.len() != columns[0].len()) {
            return Err(self.misfit());
        }
        let keys = self.check_whole(&columns)?;
        columns.extend(keys);
        if let Some(Vector { values: Values::Int(given, _), .. }) = given {
            return Ok(Chunk { hashes: simd::map(&given, |hash| hash as u32), columns });
        }
        let index = table.primary_index.columns.iter();
        let key: Vec<_> = index.clone().map(|&position| &columns[position]).collect();
        let hashes = RowHasher::new(index.map(|&position| table.columns[position].data_type)).hash(&key);
        Ok(Chunk { hashes, columns })
    }

    /// Those of whole rows of a table that is partitioned by rows.
    pub fn band_keys(&self, columns: &[Vector]) -> Result<Vector> {
        self.band_keys.of(&self.table, &mut batch(columns.iter().enumerate()))
    }

    /// Whether whole rows would be admitted.
    pub fn try_rows(&self, columns: &[Vector]) -> Result<()> {
        self.check_whole(columns).map(drop)
    }

    /// Gives any band keys. A view's condition comes last, since it may use PARTITION.
    fn check_whole(&self, columns: &[Vector]) -> Result<Option<Vector>> {
        let (own, of_view) =
            self.checks.split_at(self.checks.partition_point(|check| check.code == Code::CheckViolated));
        self.check_nulls(columns.iter().enumerate())?;
        self.check(own, columns.iter().enumerate())?;
        let keys = self.table.band_column().map(|_| self.band_keys(columns)).transpose()?;
        self.check(of_view, columns.iter().chain(&keys).enumerate())?;
        Ok(keys)
    }

    /// Checks stored rows as `updates` leave them.
    pub fn check_updates(&self, segment: &Held, Updates { rows, columns, values }: &Updates) -> Result<()> {
        let used = self.checks.iter().flat_map(|check| check.condition.columns()).map(|id| id.0 as usize);
        let others = Vec::from_iter(used.filter(|at| !columns.contains(at)).collect::<BTreeSet<_>>());
        let step = pages::page_rows(&self.table, &others);
        rows.chunks(step).zip((0..).step_by(step)).try_for_each(|(page, start)| {
            let part = |all: &Vector| all.take(&Rows::Range(start..start + page.len() as u32));
            let parts = (page.len() < rows.len()).then(|| Vec::from_iter(values.iter().map(part)));
            let stored = segment.read(page, &others)?;
            let given = columns.iter().copied().zip(parts.as_ref().unwrap_or(values));
            self.check_nulls(given.clone())?;
            self.check(&self.checks, given.chain(others.iter().copied().zip(&stored)))
        })
    }

    fn check_nulls<'a>(&self, given: impl Iterator<Item = (usize, &'a Vector)>) -> Result<()> {
        let TableDef { name: table, columns, .. } = &*self.table;
        let first_null = given
            .filter(|&(position, _)| !columns[position].nullable || columns[position].identity.is_some())
            .filter_map(|(position, vector)| {
                Some((vector.nulls.as_ref()?.iter().position(|&n| n)?, position))
            })
            .min();
        if let Some((row, position)) = first_null {
            let kind = if columns[position].nullable { "an identity column" } else { "NOT NULL" };
            let message = format!("column \"{}\" of table \"{table}\" is {kind}", columns[position].name);
            return Err(
                Error::new(Code::NullInNotNull, format!("{message}, and cannot take a NULL")).at_row(row)
            );
        }
        Ok(())
    }

    /// Checks rows by the `given` columns: at least one, and all that the conditions use.
    fn check<'a>(
        &self,
        checks: &[Check],
        given: impl Iterator<Item = (usize, &'a Vector)> + Clone,
    ) -> Result<()> {
        if checks.is_empty() {
            return Ok(());
        }
        let mut batch = batch(given);
        for check in checks {
            if let Some(row) = check.first_false(&mut batch)? {
                let message = format!("a row of table \"{}\" would break {}", self.table.name, check.name);
                return Err(Error::new(check.code, message).at_row(row));
            }
        }
        Ok(())
    }
}

/// A column's id is its position.
fn batch<'a>(given: impl Iterator<Item = (usize, &'a Vector)> + Clone) -> Batch<'a> {
    let len = given.clone().next().map_or(0, |(_, vector)| vector.len());
    let mut batch = Batch::new(len);
    batch.add_unread(given.map(|(at, vector)| (ColumnId(at as u32), vector as &dyn Source)), Rows::all(len));
    batch
}

impl Check {
    fn new(name: String, code: Code, condition: Expr) -> Self {
        Self { name, code, condition, idle: Mutex::default() }
    }

    fn first_false(&self, batch: &mut Batch) -> Result<Option<usize>> {
        let idle = lock(&self.idle).pop();
        let mut evaluator = idle.unwrap_or_else(|| Evaluator::new(&self.condition));
        let results = evaluator.evaluate(batch)?;
        lock(&self.idle).push(evaluator);
        // A condition that is a bare NULL has another layout.
        let Values::Bool(holds) = &results.values else { return Ok(None) };
        let failing = simd::positions(&simd::map(holds, |holds| !holds));
        Ok(failing.into_iter().map(|row| row as usize).find(|&row| !results.is_null(row)))
    }
}

fn layout(vector: &Vector) -> Layout {
    match vector.values {
        Values::Bool(_) => Layout::Bool,
        Values::Int(..) | Values::Wide(_) => Layout::Exact,
        Values::Float(_) => Layout::Float,
        Values::Text(_) => Layout::Text,
    }
}
