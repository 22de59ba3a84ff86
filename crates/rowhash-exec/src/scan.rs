//! Reads a morsel, dropping rows as early and as cheaply as it can.
//!
//! Blocks whose bounds fail a test are not read at all. On the rest, tests on one column run first, on stored
//! codes, in whichever order has lately dropped rows at the least cost. The survivors are gathered into full
//! batches before anything is decoded.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rowhash_core::hash::RowHasher;
use rowhash_core::simd::{self, Level};
use rowhash_core::vector::{BATCH_ROWS, IntSet, IntTest, Pool, Texts};
use rowhash_core::{
    Batch, Bounds, ColumnId, Layout, Result, Rows, Source, Value, Values, Vector, VectorBuilder,
};
use rowhash_expr::{Comparison, Evaluator, Expr, Op};
use rowhash_plan::steps::Input;

use crate::key_filter::{KeySet, exact_set};
use crate::morsel::{Morsel, Piece, Store, batches};
use crate::run::Context;
use crate::sort::chunks::parts;
use crate::spool;
use crate::stage::{Next, all_of};

const REORDER_EVERY_CHUNKS: usize = 16;
/// While few rows pass, so many batches are tested at once, which leaves the later tests enough to repay starting.
const SPARSE_BATCHES: usize = 4;
/// A key filter is given up once it has let through this share of this many rows.
const USELESS_PASS: f64 = 0.9;
const TRIAL_ROWS: f64 = 30_000.0;

#[derive(Default)]
pub struct Scan {
    tests: Vec<Test>,
    residual: Option<Evaluator>,
    chunks: usize,
    is_sparse: bool,
}

struct Test {
    column: ColumnId,
    kind: TestKind,
    cost: f64,
    seen: f64,
    passed: f64,
}

enum TestKind {
    Int(IntTest),
    Keys(KeySet, RowHasher),
    /// With the codes that pass, for the dictionary last met.
    Text(Evaluator, Option<(Arc<Pool>, IntTest)>),
}

impl Scan {
    pub fn new(input: &Input, context: &Context) -> Self {
        let (mut ranges, mut texts, mut residual) =
            (Vec::<(ColumnId, Bounds)>::new(), Vec::<(ColumnId, Vec<Expr>)>::new(), Vec::new());
        let mut tests = Vec::new();
        let mut add = |column, kind, cost| tests.push(Test { column, kind, cost, seen: 1.0, passed: 0.5 });
        for condition in &input.conditions {
            if let Some((column, bounds)) = as_range(condition) {
                match ranges.iter_mut().find(|(id, _)| *id == column) {
                    Some((_, all)) => {
                        *all = Bounds { min: all.min.max(bounds.min), max: all.max.min(bounds.max) }
                    }
                    None => ranges.push((column, bounds)),
                }
            } else if let Some((column, set)) = as_set(condition) {
                add(column, TestKind::Int(IntTest::In(set.into())), 0.2);
            } else if let Some(column) = text_column(condition, context) {
                match texts.iter_mut().find(|(id, _)| *id == column) {
                    Some((_, all)) => all.push(condition.clone()),
                    None => texts.push((column, vec![condition.clone()])),
                }
            } else {
                residual.push(condition.clone());
            }
        }
        ranges
            .into_iter()
            .for_each(|(column, bounds)| add(column, TestKind::Int(IntTest::Between(bounds)), 0.1));
        texts.into_iter().for_each(|(column, all)| {
            add(column, TestKind::Text(Evaluator::new(&Expr::and(all)), None), 0.15)
        });
        for filter in context.key_filters(input) {
            let (keys, hasher) = context.key_test(filter);
            let cost = keys.cost();
            add(filter.column, TestKind::Keys(keys, hasher), cost);
        }
        Self { tests, residual: all_of(residual), chunks: 0, is_sparse: false }
    }

    /// Pushes the morsel's rows that pass, and returns how many it looked at.
    pub fn run<'a>(
        &mut self,
        morsel: &Morsel<'a>,
        context: &Context,
        next: &mut Next<'_, 'a>,
    ) -> Result<u64> {
        let mut read = 0;
        for pieces in morsel.pieces.chunk_by(|a, b| a.is_spilled() && b.is_spilled()) {
            let piece = &pieces[0];
            if piece.is_spilled() {
                read += self.run_spilled(pieces, context, next)?;
                continue;
            }
            let range = piece.rows_in(morsel.hashes)?;
            let ranges = self.prune(piece.store, range.clone())?;
            let skipped = range.len() - ranges.iter().map(Range::len).sum::<usize>();
            context.meters.skippable.fetch_add(skipped as u64, Relaxed);
            let mut gathered: Vec<u32> = Vec::new();
            for mut range in ranges {
                while !range.is_empty() {
                    next.interrupt.check()?;
                    if next.is_satisfied() {
                        return Ok(read);
                    }
                    let len = range.len().min(if self.is_sparse { SPARSE_BATCHES } else { 1 } * BATCH_ROWS);
                    let chunk = Rows::Range(range.start..range.start + len as u32);
                    (range.start, read) = (range.start + len as u32, read + len as u64);
                    let rows = self.test(piece.store, chunk)?;
                    self.is_sparse = 2 * SPARSE_BATCHES * rows.len() < len;
                    self.gather(piece.store, rows, &mut gathered, next)?;
                }
            }
            self.emit(piece.store, Rows::List(gathered), next)?;
        }
        Ok(read)
    }

    /// Adds `rows` to those `gathered`, and passes on each batch that is full.
    fn gather<'a>(
        &mut self,
        store: Store<'a>,
        rows: Rows,
        gathered: &mut Vec<u32>,
        next: &mut Next<'_, 'a>,
    ) -> Result<()> {
        if gathered.len() + rows.len() > BATCH_ROWS {
            self.emit(store, Rows::List(std::mem::take(gathered)), next)?;
        }
        match rows {
            _ if rows.len() > BATCH_ROWS => {
                parts(&rows, BATCH_ROWS).try_for_each(|rows| self.emit(store, rows, next))?
            }
            Rows::List(rows) if gathered.is_empty() => *gathered = rows,
            Rows::List(rows) => gathered.extend(rows),
            Rows::Range(rows) if !gathered.is_empty() => gathered.extend(rows),
            whole => self.emit(store, whole, next)?,
        }
        Ok(())
    }

    /// Its batches own their columns, since the rows are in memory only for a while.
    fn run_spilled(&mut self, pieces: &[Piece], context: &Context, next: &mut Next) -> Result<u64> {
        let mut read = 0;
        spool::read(pieces, context, |chunk, rows| {
            read += rows.len() as u64;
            for rows in batches(rows) {
                let rows = self.test(Store::Chunk(chunk), rows)?;
                self.pass_on(chunk.copy(&rows), next)?;
            }
            Ok(!next.is_satisfied())
        })?;
        Ok(read)
    }

    /// The parts of `rows` that the bounds of their blocks do not rule out.
    fn prune(&mut self, store: Store, rows: Range<u32>) -> Result<Vec<Range<u32>>> {
        let (count, mut ranges) = (rows.len(), Vec::from_iter((!rows.is_empty()).then_some(rows)));
        for test in &mut self.tests {
            let column = store.column(test.column);
            if !ranges.is_empty()
                && let Some(blocks) = column.blocks()?
                && let Some(test) = test.on_codes(column, count)?
            {
                ranges = blocks.keep(&test, &ranges);
            }
        }
        Ok(ranges)
    }

    fn test(&mut self, store: Store, mut rows: Rows) -> Result<Rows> {
        self.chunks += 1;
        if self.chunks.is_multiple_of(REORDER_EVERY_CHUNKS) || self.chunks < 4 {
            self.tests.retain(|test| !test.is_useless());
            self.tests.sort_by(|a, b| a.cost_of_dropping().total_cmp(&b.cost_of_dropping()));
            let first = self
                .tests
                .iter()
                .enumerate()
                .min_by(|a, b| a.1.cost_as_first().total_cmp(&b.1.cost_as_first()));
            if let Some((at, _)) = first {
                self.tests[..=at].rotate_right(1);
            }
        }
        for test in &mut self.tests {
            if rows.is_empty() {
                break;
            }
            let column = store.column(test.column);
            test.seen += rows.len() as f64;
            if test.passes_all(column)? {
                test.passed += rows.len() as f64;
                continue;
            }
            let kept = test.select(column, &rows)?;
            test.passed += kept.len() as f64;
            if kept.len() < rows.len() {
                rows = Rows::List(kept);
            }
        }
        Ok(rows)
    }

    fn emit<'a>(&mut self, store: Store<'a>, rows: Rows, next: &mut Next<'_, 'a>) -> Result<()> {
        self.pass_on(store.batch(store.live(rows)), next)
    }

    fn pass_on<'a>(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        if let Some(residual) = self.residual.as_mut().filter(|_| !batch.is_empty()) {
            let kept = residual.select(&mut batch)?;
            batch = batch.filter(kept);
        }
        next.push(batch)
    }
}

impl Test {
    fn cost_of_dropping(&self) -> f64 {
        self.cost / (1.001 - self.passed / self.seen)
    }

    /// The first test reads rows that lie together. The next must pick out those that pass, which only the widest
    /// instructions do cheaply.
    fn cost_as_first(&self) -> f64 {
        let picking = if simd::level() == Level::Avx512 { 0.0 } else { 1.2 };
        self.cost_of_dropping() + picking * self.passed / self.seen
    }

    fn is_useless(&self) -> bool {
        matches!(self.kind, TestKind::Keys(..))
            && self.seen > TRIAL_ROWS
            && self.passed > USELESS_PASS * self.seen
    }

    /// As a range does that covers a whole partition.
    fn passes_all(&self, column: &dyn Source) -> Result<bool> {
        let TestKind::Int(IntTest::Between(wanted)) = &self.kind else { return Ok(false) };
        Ok(column.bounds_of_all()?.is_some_and(|all| wanted.min <= all.min && all.max <= wanted.max))
    }

    fn select(&mut self, column: &dyn Source, rows: &Rows) -> Result<Vec<u32>> {
        if let Some(test) = self.on_codes(column, rows.len())? {
            return column.select(&test, rows);
        }
        match &mut self.kind {
            TestKind::Int(test) => column.select(test, rows),
            TestKind::Keys(keys, hasher) => keys.select(column, rows, hasher),
            TestKind::Text(evaluator, _) => {
                self.cost = 20.0;
                Ok(rows.pick(&passing(evaluator, self.column, column.read(rows)?)?))
            }
        }
    }

    /// The same test on what the column stores, if there is one that is worth making for so many rows.
    fn on_codes(&mut self, column: &dyn Source, rows: usize) -> Result<Option<Cow<'_, IntTest>>> {
        let (evaluator, known) = match &mut self.kind {
            TestKind::Int(test) => return Ok(Some(Cow::Borrowed(test))),
            TestKind::Keys(KeySet::Values(set), _) => return Ok(Some(Cow::Owned(IntTest::In(set.clone())))),
            TestKind::Keys(..) => return Ok(None),
            TestKind::Text(evaluator, known) => (evaluator, known),
        };
        let Some(pool) = column.dictionary()? else { return Ok(None) };
        if !known.as_ref().is_some_and(|(known, _)| Arc::ptr_eq(known, pool)) {
            if pool.len() > 8 * rows {
                return Ok(None);
            }
            let mut codes = IntSet::new(Bounds { min: 0, max: pool.len() as i64 });
            let entries = Texts { pool: pool.clone(), codes: (0..pool.len() as u32).collect() };
            let passed = passing(evaluator, self.column, Values::Text(entries).into())?;
            passed.into_iter().for_each(|code| codes.insert(code.into()));
            (*known, self.cost) = (Some((pool.clone(), IntTest::In(codes.into()))), 0.15);
        }
        Ok(known.as_ref().map(|(_, test)| Cow::Borrowed(test)))
    }
}

fn passing(evaluator: &mut Evaluator, column: ColumnId, values: Vector) -> Result<Vec<u32>> {
    let mut batch = Batch::new(values.len());
    batch.add(column, values);
    evaluator.select(&mut batch)
}

/// The range of a comparison between a column of at most 64 bits and a constant.
fn as_range(condition: &Expr) -> Option<(ColumnId, Bounds)> {
    let (column, comparison, constant) = match (&condition.op, &condition.args[..]) {
        (Op::Compare(comparison), [a, b]) if b.as_literal().is_some() => (a, *comparison, b),
        (Op::Compare(comparison), [a, b]) => (b, comparison.flipped(), a),
        _ => return None,
    };
    let (&Value::Exact(value), (_, greatest)) = (constant.as_literal()?, column.data_type.range()?) else {
        return None;
    };
    let (value, _) = (i64::try_from(value).ok()?, i64::try_from(greatest).ok()?);
    let (min, max) = match comparison {
        Comparison::Eq => (value, value),
        Comparison::Lt => (i64::MIN, value.checked_sub(1)?),
        Comparison::Le => (i64::MIN, value),
        Comparison::Gt => (value.checked_add(1)?, i64::MAX),
        Comparison::Ge => (value, i64::MAX),
        Comparison::Ne => return None,
    };
    Some((column.as_column()?, Bounds { min, max }))
}

fn as_set(condition: &Expr) -> Option<(ColumnId, IntSet)> {
    let (Op::InList(values), [column]) = (&condition.op, &condition.args[..]) else { return None };
    let id = column.as_column().filter(|_| column.data_type.layout() == Layout::Exact)?;
    Some((id, exact_set(&VectorBuilder::from_values(Layout::Exact, values.iter()))?))
}

/// The one column of a condition that may be tried on every entry of that column's dictionary.
fn text_column(condition: &Expr, context: &Context) -> Option<ColumnId> {
    let columns = condition.columns();
    let column = *columns.first()?;
    let is_text = context.data_type(column).layout() == Layout::Text;
    (is_text && columns.iter().all(|&id| id == column) && !condition.can_fail() && !condition.is_volatile())
        .then_some(column)
}
