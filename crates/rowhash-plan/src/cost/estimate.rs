//! How many rows and how many distinct values.
//!
//! Distinct counts come from loading. A condition on one table is simply tried on that table's
//! sample, which needs no histogram and sees frequent values, LIKE and correlated columns alike.
//! COLLECT STATISTICS adds what neither can tell.

mod collected;
mod skew;

use std::cell::RefCell;

use foldhash::{HashMap, HashSet};
use rowhash_core::hash::RowHasher;
use rowhash_core::vector::{IntTest, Pool};
use rowhash_core::{Batch, Bounds, Collation, ColumnId, DataType, Result, Rows, TableDef, TableId, Vector};
use rowhash_expr::{Comparison, Evaluator, Expr, Op};

use self::collected::Known;
pub use self::skew::HeavyValues;
use self::skew::Skew;
use crate::Catalog;
use crate::logical::{AggregateFunction, Plan};
use crate::walk::{equal_columns, same_value};

/// Fewer matches than this in a sample say only that the condition is rare.
const SAMPLE_HITS_MIN: usize = 4;
/// A join column that spans more of the other's range than this is taken to be spread over all of it.
const COVERED_SHARE_MAX: f64 = 0.25;
/// Testing this many pairs costs about as much as another join key does.
const PAIRS_FREE: f64 = 1e5;
const PAIRS_PER_ROW_MAX: f64 = 4.0;
const LISTING_SAMPLE_ROWS: usize = 2048;
/// Guesses, for what neither the sample nor a distinct count covers.
const EQUAL_GUESS: f64 = 0.02;
const RANGE_GUESS: f64 = 0.25;
const OTHER_GUESS: f64 = 0.5;

#[derive(Clone, Copy)]
struct Origin {
    /// Two scans of one table are different rows.
    scan: usize,
    table: TableId,
    position: usize,
}

#[derive(Clone)]
pub struct Estimator<'a> {
    pub catalog: &'a dyn Catalog,
    origins: HashMap<ColumnId, Origin>,
    /// How many distinct values each column's rows are drawn from.
    domains: HashMap<ColumnId, f64>,
    /// The mean length of text columns that have too many values for a dictionary.
    long_text_bytes: HashMap<ColumnId, f64>,
    effective_values: RefCell<HashMap<ColumnId, f64>>,
    bounds: HashMap<ColumnId, Bounds>,
    /// For each scan with conditions, the rows of its sample that meet them.
    passing: HashMap<usize, Vec<u32>>,
    /// Samples of the columns that no AMP stores, each with the first id of its listing.
    listed: HashMap<ColumnId, (ColumnId, Vector)>,
    known: Known,
    skew: Skew,
}

impl<'a> Estimator<'a> {
    pub fn new(catalog: &'a dyn Catalog) -> Self {
        Self {
            catalog,
            origins: HashMap::default(),
            domains: HashMap::default(),
            long_text_bytes: HashMap::default(),
            effective_values: RefCell::default(),
            listed: HashMap::default(),
            bounds: HashMap::default(),
            passing: HashMap::default(),
            known: Known::default(),
            skew: Skew::default(),
        }
    }

    /// Takes in the statistics of every column of `plan`.
    pub fn learn(&mut self, plan: &Plan) -> Result<()> {
        plan.children().into_iter().try_for_each(|child| self.learn(child))?;
        self.learn_nulls(plan);
        match plan {
            Plan::Scan { table, columns, .. } => {
                let (stats, scan) = (self.catalog.stats(table.id), self.origins.len());
                for &(id, position) in columns.iter().filter(|(_, position)| *position < table.columns.len())
                {
                    self.origins.insert(id, Origin { scan, table: table.id, position });
                    let Some(column) = stats.columns.get(position) else { continue };
                    self.bounds.extend(column.bounds.map(|bounds| (id, bounds)));
                    let is_key = table.primary_index.unique && table.primary_index.columns == [position];
                    self.domains.insert(id, if is_key { stats.rows } else { column.distinct }.max(1) as f64);
                    if column.text_bytes > 0 && column.distinct > Pool::DICTIONARY_ENTRIES_MAX as u64 {
                        self.long_text_bytes.insert(id, column.text_bytes.into());
                    }
                }
                self.learn_collected(table, columns, scan);
            }
            Plan::Aggregate { aggregates, .. } => {
                for aggregate in aggregates {
                    if let (AggregateFunction::Min | AggregateFunction::Max, Some(argument)) =
                        (aggregate.function, aggregate.argument)
                    {
                        self.domains.extend(self.domain(argument).map(|domain| (aggregate.output, domain)));
                    }
                }
            }
            Plan::Compute { columns, .. } => columns.iter().for_each(|(id, expr)| self.define(*id, expr)),
            Plan::Shared { columns, .. } => {
                columns.iter().for_each(|(id, shared)| self.unite(*id, &[*shared]))
            }
            Plan::Union { columns, .. } => columns.iter().for_each(|(id, ids)| self.unite(*id, ids)),
            Plan::Sample { sizes, sample_id, .. } => self.domains.extend([(*sample_id, sizes.len() as f64)]),
            Plan::Values { listing, columns } => {
                for &(id, position) in columns {
                    let (_, data_type, values) = &listing.columns[position];
                    // An odd stride keeps clear of most cycles, and so does one that is not a week.
                    let stride = (values.len().div_ceil(LISTING_SAMPLE_ROWS)..)
                        .find(|n| n % 2 == 1 && n % 7 != 0)
                        .unwrap_or(1);
                    let sample = values.take(&Rows::List((0..values.len() as u32).step_by(stride).collect()));
                    let distinct = count_distinct(&sample, *data_type);
                    self.domains.insert(
                        id,
                        if distinct * 2 < sample.len() { distinct } else { distinct * stride }.max(1) as f64,
                    );
                    self.listed.insert(id, (columns[0].0, sample));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes that `id` has the values of all of `ids`. They are taken to overlap, unless they are constants.
    pub fn unite(&mut self, id: ColumnId, ids: &[ColumnId]) {
        self.note_sources(id, ids);
        let largest = ids.iter().try_fold(1.0, |largest: f64, &id| Some(largest.max(self.domain(id)?)));
        self.domains.extend(largest.map(|largest| (id, largest.max(ids.len() as f64))));
        let bounds: Option<Vec<Bounds>> = ids.iter().map(|id| self.bounds.get(id).copied()).collect();
        self.bounds
            .extend(bounds.and_then(|all| all.into_iter().reduce(Bounds::union)).map(|bounds| (id, bounds)));
        let longest = ids.iter().filter_map(|id| self.long_text_bytes.get(id).copied()).reduce(f64::max);
        self.long_text_bytes.extend(longest.map(|bytes| (id, bytes)));
    }

    /// Notes that `id` is computed, and so has no more values than its inputs have combinations.
    pub fn define(&mut self, id: ColumnId, expr: &Expr) {
        if expr.is_volatile() {
            return;
        }
        if let Some(copied) = same_value(expr) {
            return self.unite(id, &[copied]);
        }
        self.note_definition(id, expr);
        let combinations: Option<f64> = expr.columns().iter().map(|&input| self.domain(input)).product();
        self.domains.extend(self.collected_domain(expr).or(combinations).map(|domain| (id, domain)));
    }

    /// Refines the domain of a computed grouping key: a function such as EXTRACT merges many values.
    pub fn sample_domain(&mut self, id: ColumnId, expr: &Expr) -> Result<()> {
        let sample = self.sample_for(expr)?.filter(|_| self.collected_domain(expr).is_none());
        let Some(mut sample) = sample else { return Ok(()) };
        let Ok(values) = Evaluator::new(expr).evaluate(&mut sample) else { return Ok(()) };
        let distinct = count_distinct(&values, expr.data_type);
        if distinct * 2 < sample.len() {
            self.domains.insert(id, distinct as f64);
        }
        Ok(())
    }

    pub fn table_rows(&self, table: &TableDef) -> f64 {
        self.catalog.stats(table.id.base()).rows.max(1) as f64
    }

    /// The rows of the table that a column is stored in.
    pub fn stored_rows(&self, id: ColumnId) -> Option<f64> {
        self.origins.get(&id).map(|origin| self.catalog.stats(origin.table).rows.max(1) as f64)
    }

    /// Whether `condition` equates two stored columns that few pairs of rows agree in, so that a join
    /// on it needs no other key.
    pub fn is_key_enough(&self, condition: &Expr) -> bool {
        let sizes = equal_columns(condition).and_then(|[a, b]| {
            Some((self.stored_rows(a)?, self.stored_rows(b)?, self.domain(a)?.max(self.domain(b)?)))
        });
        sizes.is_some_and(|(a, b, domain)| a * b / domain <= PAIRS_FREE + PAIRS_PER_ROW_MAX * (a + b))
    }

    pub fn domain(&self, id: ColumnId) -> Option<f64> {
        self.domains.get(&id).copied()
    }

    /// How many equally common values would make two rows agree as often as this column's do: far
    /// fewer than it has if a few are very frequent, and infinity if the sample cannot tell.
    pub fn effective_values(&self, id: ColumnId) -> f64 {
        *self.effective_values.borrow_mut().entry(id).or_insert_with(|| {
            let sample = self
                .origins
                .get(&id)
                .and_then(|origin| self.catalog.sample(origin.table, origin.position).ok());
            let Some(sample) = sample else { return f64::INFINITY };
            // Only an index column matters here, and the sample has its equal values side by side.
            let rows: Vec<usize> = (0..sample.len()).collect();
            let runs =
                rows.chunk_by(|&a, &b| sample.compare_rows(a, &sample, b, Collation::CaseBlind).is_eq());
            let pairs = |rows: usize| (rows * rows.saturating_sub(1)) as f64;
            pairs(sample.len()).max(1.0) / runs.map(|run| pairs(run.len())).sum::<f64>()
        })
    }

    pub fn narrow(&mut self, id: ColumnId, fraction: f64) {
        self.domains.entry(id).and_modify(|domain| *domain = (*domain * fraction).max(1.0));
    }

    /// The distinct values of `keys` among `rows` rows.
    pub fn groups(&self, keys: &[ColumnId], rows: f64) -> f64 {
        let (mut combinations, mut by_scan) = (1.0, Vec::<(usize, Vec<ColumnId>, f64)>::new());
        for &key in keys {
            // A column with no statistics is usually a total, and totals repeat.
            let domain = self.domain(key).unwrap_or(rows.sqrt());
            let Some((origin, stored)) = self.origins.get(&key).zip(self.stored_rows(key)) else {
                combinations *= domain;
                continue;
            };
            match by_scan.iter_mut().find(|(scan, ..)| *scan == origin.scan) {
                Some((_, own, _)) => own.push(key),
                None => by_scan.push((origin.scan, vec![key], stored)),
            }
        }
        // The columns of one table have no more combinations than it has rows.
        let of_scan =
            |(_, own, stored): &(usize, Vec<ColumnId>, f64)| self.combinations(own, rows).min(*stored);
        combinations *= by_scan.iter().map(of_scan).product::<f64>();
        combinations.min(rows).max(1.0)
    }

    /// The domain of `id` in a join to `others`, if those cover only a small part of its range. A calendar
    /// spans centuries, but both a table of sales and a condition on the year keep to the same few.
    pub fn domain_among(&self, id: ColumnId, others: impl Iterator<Item = ColumnId>) -> Option<f64> {
        let (origin, own) = (self.origins.get(&id)?, self.bounds.get(&id)?);
        let passing = self.passing.get(&origin.scan)?;
        let narrowest =
            others.filter_map(|other| self.bounds.get(&other)).min_by_key(|bounds| bounds.span())?;
        let covered = (narrowest.span() as f64 + 1.0) / (own.span() as f64 + 1.0);
        if covered > COVERED_SHARE_MAX {
            return None;
        }
        let sample =
            self.catalog.sample(origin.table, origin.position).ok()?.take(&Rows::List(passing.clone()));
        let within = IntTest::Between(*narrowest).select(&sample, &Rows::all(sample.len())).len();
        // Where the sample says little, the rows that a query asks for are taken to exist.
        let share = (within as f64 + 1.0) / (sample.len() as f64 + 1.0);
        let distinct = self.catalog.stats(origin.table).columns[origin.position].distinct as f64;
        Some((distinct * covered / share).clamp(1.0, self.domain(id)?))
    }

    /// The fraction of a table that `conditions` keep. Those on a single column also narrow its domain.
    pub fn filter_scan(&mut self, conditions: &[Expr]) -> Result<f64> {
        let all = Expr::and(conditions.to_vec());
        let tried = self.try_on_sample(&all)?;
        let kept = self.share_passing(&all, tried.as_ref())?;
        if let Some(((passing, _), origin)) =
            tried.zip(all.columns().first().and_then(|id| self.origins.get(id)))
        {
            self.passing.insert(origin.scan, passing);
        }
        let mut by_column: HashMap<ColumnId, Vec<Expr>> = HashMap::default();
        for condition in conditions {
            let columns = condition.columns();
            if let Some(&column) = columns.first().filter(|first| columns.iter().all(|id| id == *first)) {
                by_column.entry(column).or_default().push(condition.clone());
            }
        }
        let mut fractions = Vec::new();
        for (column, own) in by_column {
            fractions.push((
                column,
                if own.len() == conditions.len() { kept } else { self.selectivity(&Expr::and(own))? },
            ));
        }
        fractions.into_iter().for_each(|(column, fraction)| self.narrow(column, fraction));
        Ok(kept)
    }

    /// The fraction of rows for which `condition` is true.
    pub fn selectivity(&self, condition: &Expr) -> Result<f64> {
        if condition.op == Op::Tentative {
            return self.selectivity(&condition.args[0]);
        }
        self.share_passing(condition, self.try_on_sample(condition)?.as_ref())
    }

    /// The rows of a sample that meet `condition`, and how many were tried.
    fn try_on_sample(&self, condition: &Expr) -> Result<Option<(Vec<u32>, usize)>> {
        // An error is for the rows of the real run to raise, or not.
        let select =
            |mut sample: Batch| Some((Evaluator::new(condition).select(&mut sample).ok()?, sample.len()));
        Ok(self.sample_for(condition)?.and_then(select))
    }

    fn share_passing(&self, condition: &Expr, tried: Option<&(Vec<u32>, usize)>) -> Result<f64> {
        if let Some(share) = self.counted_share(condition) {
            return Ok(share);
        }
        let Some((passing, tried)) = tried else { return self.by_form(condition) };
        let share = |hits: f64| hits / *tried as f64;
        Ok(match passing.len() {
            hits @ SAMPLE_HITS_MIN.. => share(hits as f64),
            hits => self.by_form(condition)?.clamp(share(hits as f64 / 2.0), share(hits as f64 + 0.7)),
        })
    }

    fn by_form(&self, condition: &Expr) -> Result<f64> {
        let args = condition.args.iter();
        let equal = || {
            let domains = args.clone().filter_map(|arg| self.domain(*arg.columns().first()?));
            domains.reduce(f64::max).map_or(EQUAL_GUESS, f64::recip)
        };
        Ok(match &condition.op {
            Op::And => {
                let (share, rest) = self.joint_share(&condition.args);
                share * rest.into_iter().map(|arg| self.selectivity(arg)).product::<Result<f64>>()?
            }
            Op::Or => 1.0 - args.map(|arg| Ok(1.0 - self.selectivity(arg)?)).product::<Result<f64>>()?,
            Op::Not => (1.0 - self.selectivity(&condition.args[0])?).max(EQUAL_GUESS),
            Op::Compare(Comparison::Eq) | Op::NotDistinct => equal(),
            Op::Compare(Comparison::Ne) => (1.0 - equal()).max(OTHER_GUESS),
            Op::InList(values) => (equal() * values.len() as f64).min(1.0),
            Op::Compare(_) | Op::Like { .. } | Op::IsNull => RANGE_GUESS,
            Op::Literal(_) => 1.0,
            _ => OTHER_GUESS,
        })
    }

    /// The sampled values of the columns of `expr`, if they are all stored columns of one scan.
    fn sample_for(&self, expr: &Expr) -> Result<Option<Batch<'static>>> {
        if expr.has_parameters() { Ok(None) } else { self.sample_of(expr.columns()) }
    }

    fn sample_of(&self, mut ids: Vec<ColumnId>) -> Result<Option<Batch<'static>>> {
        ids.sort();
        ids.dedup();
        if let Some(listed) = ids.iter().map(|id| self.listed.get(id)).collect::<Option<Vec<_>>>()
            && let [(listing, first), rest @ ..] = &listed[..]
            && rest.iter().all(|(other, _)| other == listing)
        {
            let mut sample = Batch::new(first.len());
            ids.iter().zip(&listed).for_each(|(&id, (_, values))| sample.add(id, values.clone()));
            return Ok(Some(sample).filter(|sample| !sample.is_empty()));
        }
        let Some(origins) = ids.iter().map(|id| self.origins.get(id)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        if origins.windows(2).any(|pair| pair[0].scan != pair[1].scan) {
            return Ok(None);
        }
        let mut sample = None;
        for (id, origin) in ids.into_iter().zip(origins) {
            let values = self.catalog.sample(origin.table, origin.position)?;
            sample.get_or_insert_with(|| Batch::new(values.len())).add(id, (*values).clone());
        }
        Ok(sample.filter(|sample| !sample.is_empty()))
    }

    /// Nanoseconds to decode and copy one value.
    pub fn copy_cost(&self, id: ColumnId) -> f64 {
        self.long_text_bytes.get(&id).map_or(1.5, |bytes| 12.0 + 0.3 * bytes)
    }

    /// Nanoseconds to test one stored row.
    pub fn test_cost(&self, condition: &Expr) -> f64 {
        condition
            .columns()
            .iter()
            .map(|id| self.long_text_bytes.get(id).map_or(0.15, |bytes| 5.0 + 0.2 * bytes))
            .sum()
    }
}

fn count_distinct(values: &Vector, data_type: DataType) -> usize {
    RowHasher::new([data_type]).hash(&[values]).into_iter().collect::<HashSet<_>>().len()
}
