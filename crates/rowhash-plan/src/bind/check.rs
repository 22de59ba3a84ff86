//! CHECK constraints and partitioning expressions, which the catalog keeps as text.
//!
//! Invariant: such an expression depends on its row and on nothing else, but for the width of a
//! hash bucket, which never changes, and in a CHECK the time.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use rowhash_core::object::DatabaseDef;
use rowhash_core::table::PartitionLevel;
use rowhash_core::{
    AmpMap, BucketBits, Check, Code, ColumnDef, ColumnId, DataType, Error, Result, TableDef, TableId,
    TableStats, Vector,
};
use rowhash_expr::{CastKind, Expr, build};
use rowhash_sql::ast::{self, Position, RowExpression};

use super::names::NameIndex;
use super::scope::{Block, Relation};
use super::{At, Binder, limits};
use crate::{Catalog, Object, SessionState};

const CHECKS_MAX: usize = TableDef::COLUMNS_MAX;
pub(super) const LEVELS_MAX: usize = 62;

/// Something that no row may make false, or a level of partitioning in which each needs a place.
pub struct Rule {
    /// As messages show it.
    pub name: String,
    pub code: Code,
    /// For [`Code::NoPartition`], the partition's number. A column's id is its position in the table.
    pub condition: Expr,
    /// Whether the condition is right only if it was bound for the request that uses it.
    pub needs_request: bool,
    /// Where the text names a column.
    pub(super) mentions: Vec<(Position, ColumnId)>,
}

/// The table's CHECKs and then its row partitioning, for `request` if there is one.
pub fn checks(table: &TableDef, request: Option<&dyn Catalog>) -> Result<Vec<Rule>> {
    rules(&table.columns, &table.checks, &table.partitioning, request)
}

pub(super) fn shown(check: &Check) -> String {
    match &check.name {
        Some(name) => format!("CONSTRAINT \"{name}\" CHECK ({:.200})", check.sql),
        None => format!("CHECK ({:.200})", check.sql),
    }
}

pub(super) fn stored(written: &ast::Check, table: &TableDef) -> Result<Check> {
    let name = written.name.as_ref().map(|name| name.text.clone());
    Ok(Check { name, sql: text(&written.condition, table)? })
}

pub(super) fn stored_level(written: &ast::PartitionLevel, table: &TableDef) -> Result<PartitionLevel> {
    let ast::PartitionLevel { expression, by_column, spare } = written;
    Ok(PartitionLevel { sql: text(expression, table)?, by_column: *by_column, spare: *spare })
}

fn text(written: &RowExpression, table: &TableDef) -> Result<String> {
    let is_column = |word: &ast::Name| table.column(&word.text).is_some();
    match written.session_words.iter().find(|word| !is_column(word)) {
        Some(word) => Err(word.at.unsupported(&format!("{} in a CHECK or in PARTITION BY", word.text))),
        None => Ok(written.unqualified(&table.database, &table.name)),
    }
}

/// Refuses a table whose constraints and partitioning do not fit its columns or each other.
pub(super) fn validate(table: &TableDef, at: Position) -> Result<()> {
    limits::check(table.checks.len(), CHECKS_MAX, "CHECK constraints on a table", at)?;
    limits::check(table.references.len(), CHECKS_MAX, "foreign keys in a table", at)?;
    limits::check(table.partitioning.len(), LEVELS_MAX, "levels of partitioning", at)?;
    let names = (table.checks.iter().map(|check| &check.name))
        .chain(table.references.iter().map(|reference| &reference.name))
        .chain(table.indexes.iter().map(|index| &index.name))
        .chain([&table.primary_index.name]);
    let mut seen = NameIndex::default();
    if let Some(name) = names.flatten().find(|name| !seen.add(name, 0)) {
        let message = format!("the table has two constraints or indexes named \"{name}\"");
        return Err(at.error(Code::Syntax, message));
    }
    checks(table, None).at(at).map(drop)
}

/// The positions of the columns that decide a row's partition.
pub(super) fn partitioning_columns(table: &TableDef) -> Result<Vec<usize>> {
    let rules = rules(&table.columns, &[], &table.partitioning, None)?;
    Ok(rules.iter().flat_map(|rule| &rule.mentions).map(|(_, id)| id.0 as usize).collect())
}

/// The table's CHECKs and partitioning, with the new name of each column that has one in `names`.
pub(super) fn renamed(table: &TableDef, names: &[Option<&str>]) -> Result<(Vec<Check>, Vec<PartitionLevel>)> {
    let (mut checks, mut levels) = (table.checks.clone(), table.partitioning.clone());
    let by_row = levels.iter_mut().filter(|level| !level.by_column).map(|level| &mut level.sql);
    for (sql, rule) in
        checks.iter_mut().map(|check| &mut check.sql).chain(by_row).zip(self::checks(table, None)?)
    {
        let mentions: HashMap<_, _> = rule.mentions.into_iter().collect();
        *sql = rowhash_sql::replace_names(sql, |at| names[mentions.get(&at)?.0 as usize]);
    }
    Ok((checks, levels))
}

/// One for each of `checks`, and then one for each of `levels` that is not by column.
pub(super) fn rules(
    columns: &[ColumnDef],
    checks: &[Check],
    levels: &[PartitionLevel],
    request: Option<&dyn Catalog>,
) -> Result<Vec<Rule>> {
    let checks = checks.iter().map(|check| (&check.sql, shown(check), Code::CheckViolated));
    let levels = levels.iter().filter(|level| !level.by_column);
    let levels =
        levels.map(|level| (&level.sql, format!("PARTITION BY {:.200}", level.sql), Code::NoPartition));
    let parse = |(sql, name, code): (&String, _, _)| Ok((rowhash_sql::parse_expression(sql)?, name, code));
    let parsed = checks.chain(levels).map(parse).collect::<Result<Vec<_>>>()?;
    if parsed.is_empty() {
        return Ok(Vec::new());
    }
    let catalog = NoTables { request, is_clock_read: Cell::new(false), is_map_read: Cell::new(false) };
    let mut binder = Binder::new(&catalog, &[]);
    let named = columns.iter().map(|column| {
        let attributes = Some(column.attributes.clone().into());
        (column.name.clone(), binder.columns.add_with(&column.name, column.data_type, attributes))
    });
    let relations = vec![Relation::new(String::new(), None, named.collect())];
    binder.blocks.push(Block {
        relations,
        bars_aggregates: Some("a table's definition"),
        ..Block::default()
    });
    let bound = parsed.iter().map(|(written, name, code)| {
        binder.block().mentions = Some(Vec::new());
        let condition = match code {
            Code::NoPartition => binder.expr(written).and_then(whole),
            _ => binder.condition(written),
        };
        let reads_clock = catalog.is_clock_read.take();
        // Before any error of the expression's own, which would rest on a made-up time.
        if reads_clock && *code == Code::NoPartition {
            let error =
                Error::new(Code::Unsupported, "the current date or time in PARTITION BY is not supported");
            return Err(error.hint("Write a literal."));
        }
        Ok(Rule {
            condition: condition.map_err(|mut error| {
                // It would count from the start of the stored text, and not of the request.
                error.take_position();
                error.within(name)
            })?,
            name: name.clone(),
            code: *code,
            needs_request: catalog.is_map_read.take() || reads_clock,
            mentions: binder.block().mentions.take().unwrap_or_default(),
        })
    });
    bound.collect()
}

fn whole(number: Expr) -> Result<Expr> {
    if number.data_type.is_integer() {
        Ok(number)
    } else {
        build::cast(number, DataType::BigInt, CastKind::Implicit)
    }
}

/// Shows a request's time and hash map, and nothing else of its catalog.
struct NoTables<'a> {
    request: Option<&'a dyn Catalog>,
    is_clock_read: Cell<bool>,
    is_map_read: Cell<bool>,
}

impl Catalog for NoTables<'_> {
    fn database(&self, _: &str) -> Option<Arc<DatabaseDef>> {
        None
    }

    fn objects(&self, _: Option<&str>) -> Vec<Object> {
        Vec::new()
    }

    fn session(&self) -> &SessionState {
        static STATE: LazyLock<SessionState> = LazyLock::new(Default::default);
        &STATE
    }

    fn now(&self) -> i64 {
        self.is_clock_read.set(true);
        self.request.map_or(0, Catalog::now)
    }

    fn object(&self, _: Option<&str>, _: &str) -> Option<Object> {
        None
    }

    fn amp_map(&self) -> &Arc<AmpMap> {
        static MAP: LazyLock<Arc<AmpMap>> =
            LazyLock::new(|| AmpMap::new(1, BucketBits::Sixteen).expect("one AMP is allowed").into());
        self.is_map_read.set(true);
        self.request.map_or(&MAP, Catalog::amp_map)
    }

    fn stats(&self, _: TableId) -> Arc<TableStats> {
        Arc::default()
    }

    fn sample(&self, _: TableId, _: usize) -> Result<Arc<Vector>> {
        Err(Error::new(Code::Internal, "a CHECK reads no table"))
    }
}
