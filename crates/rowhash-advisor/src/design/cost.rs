//! What a workload costs under a design, and what a design costs to build and to store.
//!
//! Costs are the optimizer's: nanoseconds of one core. It leaves out what is the same in all of a statement's plans,
//! which is added here: starting, storing the changed rows, the upkeep of indexes, and waiting for a skewed AMP.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use rayon::prelude::*;
use rowhash_core::object::Source;
use rowhash_core::{Interrupt, Layout, Result, TableDef, TableId, TableKind, TableStats};
use rowhash_plan::join_index::Upkeep;
use rowhash_plan::steps::{Placement, Relation, Step};
use rowhash_plan::{Action, Catalog, Matched, Modify, Object, Program, RowSource, Settings};

use super::statements::{Statement, may_read};
use super::what_if::{Design, Stored};
use super::{Change, Figures, Kind, Proposal};

/// A workload is taken to recur, and a change must repay its making within so many rounds of it.
const ROUNDS_TO_REPAY: f64 = 1000.0;
/// To double the space of the workload's tables, a change must save this share of its cost.
const SPACE_PRICE: f64 = 0.5;

const REQUEST_COST: f64 = 2_000.0;
const ALL_AMPS_COST: f64 = 20_000.0;
const COMMIT_COST: f64 = 100_000.0;
/// To read a row of a table and pass it on.
const SCANNED_ROW_COST: f64 = 2.0;
/// To hash, sort and encode a value of a row that is stored.
pub const STORED_VALUE_COST: f64 = 40.0;
/// To compare a new row of a SET table with one that has its primary index value.
const DUPLICATE_TEST_COST: f64 = 5.0;
/// What each statement pays for an index that it changes. That of a unique or join index is on other AMPs, so the
/// commit has two phases.
const LOCAL_UPKEEP_COST: f64 = 10_000.0;
const FAR_UPKEEP_COST: f64 = 100_000.0;
/// To find a changed row's partner by its primary index, which is done for up to [`PROBED_ROWS_MAX`].
const PROBE_COST: f64 = 2_000.0;
const PROBED_ROWS_MAX: f64 = 512.0;

/// Of one run.
#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub nanos: f64,
    pub rows_moved: f64,
}

/// A statement's estimates, by what it can see of a design. Most designs look alike to most statements.
#[derive(Default)]
pub struct Memo(Mutex<HashMap<u64, Estimate>>);

impl Memo {
    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Estimate>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Of all the runs of each statement.
#[derive(Clone)]
pub struct Costs(Vec<Estimate>);

/// How two designs differ.
pub struct Saving {
    pub nanos: f64,
    /// What the statements whose cost differs cost before.
    pub of_affected: f64,
}

impl Costs {
    pub fn total(&self) -> f64 {
        self.0.iter().map(|it| it.nanos).sum()
    }

    pub fn of(&self, statement: usize) -> f64 {
        self.0[statement].nanos
    }

    pub fn change(&self, after: &Self, statements: impl Iterator<Item = usize> + Clone) -> Change {
        let [before, after] = [self, after].map(|costs| {
            let sum =
                |part: fn(&Estimate) -> f64| statements.clone().map(|at| part(&costs.0[at])).sum::<f64>();
            Figures {
                cost_ms: sum(|it| it.nanos).round() / 1e6,
                rows_moved: sum(|it| it.rows_moved).abs().round(),
            }
        });
        Change { before, after, rows_no_longer_moved: before.rows_moved - after.rows_moved }
    }

    pub fn saving(&self, after: &Self) -> Saving {
        let pairs = self.0.iter().zip(&after.0);
        let affected =
            pairs.filter(|(before, after)| (before.nanos - after.nanos).abs() > 0.001 * before.nanos);
        Saving { nanos: self.total() - after.total(), of_affected: affected.map(|(it, _)| it.nanos).sum() }
    }
}

/// Costs one workload under any design.
pub struct Scales<'a> {
    pub stored: Stored<'a>,
    pub statements: &'a [Statement],
    /// Those that the statements touch, as they are stored.
    pub tables: BTreeMap<TableId, Arc<TableDef>>,
    interrupt: &'a Interrupt,
    /// Of those tables.
    bytes: f64,
}

impl<'a> Scales<'a> {
    pub fn new(stored: Stored<'a>, statements: &'a [Statement], interrupt: &'a Interrupt) -> Self {
        let tables =
            BTreeMap::from_iter(statements.iter().flat_map(Statement::tables).map(|it| (it.id, it.clone())));
        let bytes = tables.values().map(|table| stored_bytes(stored, table).round()).sum::<f64>().max(1.0);
        Self { stored, statements, tables, interrupt, bytes }
    }

    pub fn costs(&self, design: &Design) -> Result<Costs> {
        self.statements.par_iter().map(|it| self.all_runs(design, it)).collect::<Result<_>>().map(Costs)
    }

    /// Of just some of the statements.
    pub fn cost_of(&self, design: &Design, statements: &[usize]) -> Result<f64> {
        let each = statements.par_iter().map(|&at| self.all_runs(design, &self.statements[at]));
        Ok(Costs(each.collect::<Result<_>>()?).total())
    }

    fn all_runs(&self, design: &Design, statement: &Statement) -> Result<Estimate> {
        self.interrupt.check()?;
        let Estimate { nanos, rows_moved } = of_statement(self.stored, design, statement)?;
        Ok(Estimate { nanos: nanos * statement.runs, rows_moved: rows_moved * statement.runs })
    }

    /// Searches are bounded by this and not by the clock, so that the same workload gets the same advice.
    pub fn plans_made(&self) -> usize {
        self.statements.iter().map(|statement| statement.memo.lock().len()).sum()
    }

    /// Whether a statement adds to the table or changes it. A new UNIQUE could then refuse that statement.
    pub fn is_changed(&self, table: TableId) -> bool {
        self.statements
            .iter()
            .flat_map(|statement| &statement.changed)
            .any(|(changed, _)| changed.id == table)
    }

    /// For an index on columns that nothing keeps unique.
    pub fn note_on_uniqueness(&self, table: TableId, has_no_repeat: bool, is_unique: bool) -> Option<String> {
        let consequence = match is_unique {
            true => "UNIQUE is a new rule, and will refuse a repeat",
            false if has_no_repeat && self.is_changed(table) => "If none ever will, UNIQUE may be faster",
            false => return None,
        };
        Some(format!("No row repeats this key today. {consequence}."))
    }

    /// With only its figures and its statement.
    pub fn proposal(&self, kind: Kind, sql: &str, before: &Costs, after: &Costs) -> Proposal {
        Proposal {
            kind,
            tables: Vec::new(),
            columns: Vec::new(),
            unique: false,
            change: before.change(after, 0..self.statements.len()),
            helps: self.gainers(before, after),
            skew: None,
            notes: Vec::new(),
            sql: format!("{sql};"),
        }
    }

    /// What a change must save in each round, if making it costs `making` and it adds `bytes`.
    pub fn price(&self, making: f64, bytes: f64, now: &Costs) -> f64 {
        making / ROUNDS_TO_REPAY + SPACE_PRICE * now.total() * bytes / self.bytes
    }

    /// The numbers of the statements that gain a twentieth or more, with the greatest gain first.
    pub fn gainers(&self, before: &Costs, after: &Costs) -> Vec<usize> {
        let gains = (0..self.statements.len()).map(|at| (at, before.of(at) - after.of(at)));
        let mut gains = Vec::from_iter(gains.filter(|&(at, gain)| gain > before.of(at) / 20.0));
        gains.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut seen = BTreeSet::new();
        gains.iter().map(|&(at, _)| self.statements[at].number).filter(|&it| seen.insert(it)).collect()
    }
}

pub fn of_statement(stored: Stored, design: &Design, statement: &Statement) -> Result<Estimate> {
    let seen = seen_by(statement, design, stored.amp_map().node_count() > 1);
    if let Some(known) = statement.memo.lock().get(&seen) {
        return Ok(*known);
    }
    let catalog = statement.catalog(stored, design);
    let action = statement.bind(&catalog)?;
    let (mut estimate, mut rows) = (Estimate { nanos: REQUEST_COST, rows_moved: 0.0 }, None);
    if let Some(query) = action.query() {
        let (program, nanos) = query.clone().costed(&catalog, &Settings::default())?;
        let is_wide = program.steps.iter().any(|step| !step.single_amp);
        let waits: f64 = program.steps.iter().map(|step| wait(step, &program, design, &catalog)).sum();
        estimate.nanos += nanos + waits + if is_wide { ALL_AMPS_COST } else { 0.0 };
        estimate.rows_moved = program.steps.iter().map(|step| rows_moved(step, &program)).sum();
        rows = Some(answer_rows(&program));
    }
    if let Action::Modify(modify) = &action {
        let rows = rows.unwrap_or(match &modify.source {
            RowSource::Values(columns) => columns[0].len() as f64,
            RowSource::Expressions(rows) => rows.len() as f64,
            _ => 0.0,
        });
        estimate.nanos += COMMIT_COST + writing(modify, rows, &catalog)?;
    }
    statement.memo.lock().insert(seen, estimate);
    Ok(estimate)
}

pub fn answer_rows(program: &Program) -> f64 {
    program.steps.last().map_or(0.0, |step| step.estimated_rows)
}

/// An index can serve or burden a statement only if that reads its columns or changes its table.
fn seen_by(statement: &Statement, design: &Design, is_spread: bool) -> u64 {
    let mut hasher = DefaultHasher::new();
    for stored in statement.tables() {
        let table = design.table(stored);
        let is_changed = statement.changed.as_ref().is_some_and(|(changed, _)| changed.id == table.id);
        let is_read = |at: &usize| statement.usage.tables.get(&table.id).is_some_and(|it| it.1.contains(at));
        // A join index can be joined back to its table by the primary index.
        let sees_all = is_changed || !stored.join_indexes.is_empty();
        let (primary, skew) = (&table.primary_index, design.skew(table.id).to_bits());
        let sees_primary = sees_all || is_spread || primary.columns.iter().all(is_read);
        sees_primary.then_some((&primary.columns, primary.unique, skew)).hash(&mut hasher);
        for index in table.indexes.iter().filter(|it| sees_all || it.columns.iter().any(is_read)) {
            (&index.columns, index.unique, index.order.is_some()).hash(&mut hasher);
        }
    }
    for derivation in design.new_join_indexes().flat_map(|index| &index.derivation) {
        let is = |table: &TableDef, source: &Source| {
            source.name == table.name && source.database == table.database
        };
        let is_read = |source| statement.tables().any(|table| is(table, source));
        let is_changed = |source| statement.changed.iter().any(|(table, _)| is(table, source));
        if derivation.sources.iter().all(is_read) || derivation.sources.iter().any(is_changed) {
            derivation.text.hash(&mut hasher);
        }
    }
    hasher.finish()
}

/// As EXPLAIN ANALYZE counts them.
fn rows_moved(step: &Step, program: &Program) -> f64 {
    let amps = program.amp_map.amp_count() as f64;
    match step.placement {
        Placement::Duplicated => step.estimated_rows * (amps - 1.0),
        Placement::Hashed { in_place: false, .. } => step.estimated_rows * (amps - 1.0) / amps,
        _ => 0.0,
    }
}

/// The cores of a node share a skewed table's rows, unless those of a hash must stay together. Nodes share nothing.
fn wait(step: &Step, program: &Program, design: &Design, catalog: &dyn Catalog) -> f64 {
    let feeds = step.feeds.iter().filter(|_| program.is_spread || step.needs_whole_hashes());
    let waits = feeds.map(|feed| match &feed.input.relation {
        Relation::Table(access) if access.index_value.is_none() => {
            let (table, skew) = (access.base().id, design.skew(access.base().id));
            catalog.stats(table).rows as f64 * SCANNED_ROW_COST * skew / (100.0 - skew)
        }
        _ => 0.0,
    });
    waits.sum()
}

/// The cost of storing so many changed `rows`, and of following them in each index.
fn writing(modify: &Modify, rows: f64, catalog: &dyn Catalog) -> Result<f64> {
    let table = &modify.table;
    // An updated row stays where it is, unless it gets another primary index value.
    let assigned = match &modify.matched {
        Some(Matched::Update { assigned }) if !modify.inserts => Some(assigned),
        _ => None,
    };
    let touches = |columns: &[usize]| assigned.is_none_or(|own| own.iter().any(|at| columns.contains(at)));
    let (moves, is_delete) = (touches(&table.primary_index.columns), modify.matched == Some(Matched::Delete));
    let values = match assigned {
        Some(assigned) if !moves => assigned.len(),
        _ if is_delete && !modify.inserts => 1,
        _ => table.columns.len(),
    };
    let mut cost = rows * values as f64 * STORED_VALUE_COST;
    if assigned.is_some() && moves {
        cost += FAR_UPKEEP_COST;
    }
    if table.kind != TableKind::Multiset && !table.primary_index.unique && !is_delete {
        let stats = catalog.stats(table.id);
        let alike = stats.rows as f64 / distinct(&stats, &table.primary_index.columns);
        cost += (rows * alike).min(stats.rows as f64) * DUPLICATE_TEST_COST;
    }
    let entries = |columns: usize| rows * if assigned.is_some() { 2.0 } else { 1.0 } * entry_cost(columns);
    for index in table.indexes.iter().filter(|index| moves || touches(&index.columns)) {
        cost += entries(index.columns.len()) + if index.unique { FAR_UPKEEP_COST } else { LOCAL_UPKEEP_COST };
    }
    for listed in &table.join_indexes {
        let Some(Object::Table(index)) = catalog.object(Some(&listed.database), &listed.name) else {
            continue;
        };
        let upkeep = Upkeep::new(&index, catalog)?;
        if !(touches(&upkeep.positions_in(table.id)) || moves && listed.uses_row_ids) {
            continue;
        }
        cost += FAR_UPKEEP_COST + entries(index.columns.len());
        let probes =
            upkeep.delta(table).filter(|_| rows <= PROBED_ROWS_MAX).map_or(Vec::new(), |it| it.probes);
        // The size of a table that the user may not read must not show in a figure.
        for other in upkeep.tables().iter().filter(|it| it.id != table.id && may_read(catalog, it)) {
            cost += match probes.iter().any(|probe| probe.table.id == other.id) {
                true => rows * PROBE_COST,
                false => catalog.stats(other.id).rows as f64 * SCANNED_ROW_COST,
            };
        }
    }
    Ok(cost)
}

/// To store a row of an index, which has a row ID beside its `columns`.
pub fn entry_cost(columns: usize) -> f64 {
    (columns + 2) as f64 * STORED_VALUE_COST
}

/// At most so many combinations of values.
pub fn distinct(stats: &TableStats, columns: &[usize]) -> f64 {
    let each = columns.iter().filter_map(|&at| stats.columns.get(at)).map(|it| it.distinct.max(1) as f64);
    each.product::<f64>().min(stats.rows as f64).max(1.0)
}

/// About how large a table is, with its secondary indexes.
pub fn stored_bytes(catalog: &dyn Catalog, table: &TableDef) -> f64 {
    const ROW_ID_BYTES: f64 = 4.0;
    const COMPRESSED_SHARE: f64 = 0.5;
    let stats = catalog.stats(table.id);
    let value = |at: usize| {
        let Some(column) = stats.columns.get(at) else { return 0.0 };
        let packed = |values: u64| (values as f64 + 1.0).log2() / 8.0;
        match (column.bounds, table.columns[at].data_type.layout()) {
            (Some(bounds), _) => packed(bounds.span()),
            (_, Layout::Text) => {
                let share_new = column.distinct as f64 / stats.rows.max(1) as f64;
                packed(column.distinct) + f64::from(column.text_bytes) * COMPRESSED_SHARE * share_new.min(1.0)
            }
            _ => 8.0,
        }
    };
    let indexed = table.indexes.iter().flat_map(|index| index.columns.iter().copied());
    let values: f64 = (0..table.columns.len()).chain(indexed).map(value).sum();
    stats.rows as f64 * (values + ROW_ID_BYTES * (1 + table.indexes.len()) as f64)
}
