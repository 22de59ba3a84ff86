//! Which join keys have heavy values or NULLs. Heavy values are read off the sample.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use rowhash_core::hash::RowHasher;
use rowhash_core::{ColumnId, Rows, Vector};
use rowhash_expr::{Evaluator, Expr};

use super::Estimator;
use crate::logical::{Columns, JoinKind, Plan};
use crate::walk::ColumnSet;

/// A value is heavy if it alone has this part of what an AMP would get of an even key.
const AMP_SHARE_MIN: f64 = 0.25;
/// Fewer rows of a sample could agree by chance.
const SAMPLE_HITS_MIN: usize = 8;
/// An exchange looks for each in turn.
const VALUES_MAX: usize = 32;
/// With fewer rows of the sample passing a table's conditions, all of it is the better guide.
const PASSING_ROWS_MIN: usize = 32;
/// Generated SQL can define one column by another thousands of times over.
const DEFINITIONS_FOLLOWED_MAX: usize = 32;

/// The row hashes of a key's heavy values, each with its share of the rows. The heaviest is first.
pub type HeavyValues = Rc<[(u32, f64)]>;

/// Its columns, and the fields in which a NULL matches nothing.
type Key = (Vec<ColumnId>, Vec<usize>);

#[derive(Clone, Default)]
pub struct Skew {
    definitions: HashMap<ColumnId, Expr>,
    /// For a column of a union or a shared result, the one whose values stand for it.
    sources: HashMap<ColumnId, ColumnId>,
    never_null: ColumnSet,
    /// Columns whose repeats a grouping that has been planned does away with.
    grouped: ColumnSet,
    found: RefCell<HashMap<Key, HeavyValues>>,
}

impl Estimator<'_> {
    pub(super) fn learn_nulls(&mut self, plan: &Plan) {
        match plan {
            Plan::Scan { table, columns, .. } => {
                let stats = self.catalog.stats(table.id);
                let has_none = |at: usize| stats.columns.get(at).is_none_or(|column| column.nulls == 0);
                self.skew.never_null.extend(columns.iter().filter(|(_, at)| has_none(*at)).map(|(id, _)| id));
            }
            Plan::Join { kind: JoinKind::Left | JoinKind::Single, right, .. } => self.pad(right),
            Plan::Join { kind: JoinKind::Full, .. } => self.pad(plan),
            _ => {}
        }
    }

    fn pad(&mut self, plan: &Plan) {
        plan.outputs().iter().for_each(|id| _ = self.skew.never_null.remove(id));
    }

    pub(super) fn note_definition(&mut self, id: ColumnId, expr: &Expr) {
        let mut can_be_null = false;
        expr.walk(&mut |part| {
            can_be_null |= !part.op.is_strict()
                || part.as_column().is_some_and(|input| self.has_nulls(input))
                || part.as_literal() == Some(&rowhash_core::Value::Null);
        });
        self.skew.never_null.extend((!can_be_null).then_some(id));
        self.skew.definitions.insert(id, expr.clone());
    }

    pub(super) fn note_sources(&mut self, id: ColumnId, ids: &[ColumnId]) {
        if !ids.iter().any(|&source| self.has_nulls(source)) {
            self.skew.never_null.insert(id);
        }
        let rows = |source: &&ColumnId| self.stored_rows(**source).unwrap_or(0.0) as u64;
        let largest = ids.iter().rev().max_by_key(rows).copied();
        self.skew.sources.extend(largest.map(|source| (id, source)));
    }

    /// Must be called once a grouping's input has been planned.
    pub fn note_grouping(&mut self, keys: &[ColumnId]) {
        self.skew.grouped.extend(keys);
        self.skew.found.get_mut().clear();
    }

    /// Whether the column is expected to have any. It is only an estimate.
    pub fn has_nulls(&self, id: ColumnId) -> bool {
        !self.skew.never_null.contains(&id)
    }

    pub fn amp_count(&self) -> usize {
        self.catalog.amp_map().amp_count()
    }

    /// Rows with a NULL in one of `strict_fields` are left out.
    pub fn heavy_values(&self, key: &[ColumnId], strict_fields: &[usize], types: &Columns) -> HeavyValues {
        let mut found = self.skew.found.borrow_mut();
        let entry = found.entry((key.to_vec(), strict_fields.to_vec()));
        entry.or_insert_with(|| self.find_heavy(key, strict_fields, types).unwrap_or_default().into()).clone()
    }

    fn find_heavy(&self, key: &[ColumnId], strict: &[usize], types: &Columns) -> Option<Vec<(u32, f64)>> {
        let fields = key.iter().map(|&id| self.as_stored(id, types, &mut { DEFINITIONS_FOLLOWED_MAX }));
        let fields: Vec<Expr> = fields.collect::<Option<_>>()?;
        let read: Vec<ColumnId> = fields.iter().flat_map(Expr::columns).collect();
        let origin = self.origins.get(read.first()?)?;
        let stats = self.catalog.stats(origin.table);
        let is_unique = |field: &Expr| {
            let column = field.as_column().and_then(|id| stats.columns.get(self.origins.get(&id)?.position));
            column.is_some_and(|column| column.distinct >= stats.rows)
        };
        if fields.iter().any(is_unique) || fields.iter().any(Expr::has_parameters) {
            return None;
        }
        let mut sample = self.sample_of(read).ok()??;
        let hits_min = if sample.len() as u64 >= stats.rows { 2 } else { SAMPLE_HITS_MIN };
        if let Some(passing) = self.passing.get(&origin.scan).filter(|rows| rows.len() >= PASSING_ROWS_MIN) {
            sample = sample.take(passing.clone());
        }
        let values = fields.iter().map(|field| Evaluator::new(field).evaluate(&mut sample).ok());
        let values: Vec<Rc<Vector>> = values.collect::<Option<_>>()?;
        let matchable = (0..sample.len()).filter(|&row| !strict.iter().any(|&at| values[at].is_null(row)));
        let hashes = RowHasher::new(key.iter().map(|&id| types.data_type(id))).hash(&values);
        let mut hashes = Rows::List(matchable.map(|row| row as u32).collect()).take(&hashes);
        hashes.sort_unstable();
        let runs = hashes.chunk_by(|a, b| a == b).filter(|run| run.len() >= hits_min);
        let shares = runs.map(|run| (run[0], run.len() as f64 / sample.len() as f64));
        let mut heavy: Vec<_> =
            shares.filter(|(_, share)| share * self.amp_count() as f64 > AMP_SHARE_MIN).collect();
        heavy.sort_by(|a, b| b.1.total_cmp(&a.1));
        heavy.truncate(VALUES_MAX);
        Some(heavy)
    }

    /// The column in terms of stored ones, unless a grouping lies between.
    fn as_stored(&self, id: ColumnId, types: &Columns, allowance: &mut usize) -> Option<Expr> {
        *allowance = allowance.checked_sub(1).filter(|_| !self.skew.grouped.contains(&id))?;
        if self.origins.contains_key(&id) {
            return Some(types.expr(id));
        }
        if let Some(&source) = self.skew.sources.get(&id) {
            return self.as_stored(source, types, allowance);
        }
        let (mut expr, mut is_whole) = (self.skew.definitions.get(&id)?.clone(), true);
        expr.replace(&mut |part| {
            self.as_stored(part.as_column()?, types, allowance).or_else(|| {
                is_whole = false;
                None
            })
        });
        is_whole.then_some(expr)
    }
}
