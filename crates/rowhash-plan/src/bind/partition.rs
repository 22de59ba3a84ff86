//! How PARTITION BY is stored, and the derived columns PARTITION and PARTITION#Ln.
//!
//! Invariant: a table that is partitioned by rows has [`Clustering::Partitions`], with codes for each such level.

use rowhash_core::clustering::{self, LevelCodes};
use rowhash_core::table::PartitionLevel;
use rowhash_core::{Clustering, Code, DataType, Error, Result, TableDef, Value};
use rowhash_expr::{Expr, partition};

use super::check;
use crate::Catalog;
use crate::bands::Level;

/// The most partitions of an expression other than RANGE_N and CASE_N.
const PARTITIONS_MAX: u64 = 65_535;
/// Codes that are kept free for ADD RANGE at each end, if the key has room: 179 years of days.
const SPARE_CODES: u64 = 1 << 16;
const COMBINED_MAX: u64 = i64::MAX as u64;

/// The table's levels that are not by COLUMN, for `request` if there is one.
pub fn levels(table: &TableDef, request: Option<&dyn Catalog>) -> Result<Vec<Level>> {
    let rules = check::rules(&table.columns, &[], &table.partitioning, request)?;
    Ok(rules.into_iter().map(|rule| Level::new(rule.condition)).collect())
}

/// Gives a table that has no row yet the clustering that its partitioning implies.
pub fn declare(table: &mut TableDef) -> Result<()> {
    let levels = levels(table, None)?;
    if levels.is_empty() {
        table.clustering.take_if(|it| matches!(it, Clustering::Partitions { .. }));
        return Ok(());
    }
    if product(sizes(table, levels.iter().map(|level| codes(level, 0).count()))).is_none() {
        let message = format!("the levels of PARTITION BY make more than {COMBINED_MAX} partitions together");
        return Err(Error::new(Code::BadPartitioning, message).hint("Use fewer levels, or wider ranges."));
    }
    let with_spare =
        |shift: u32| Vec::from_iter(levels.iter().map(|level| codes(level, SPARE_CODES >> shift)));
    let fits = |codes: &Vec<LevelCodes>| product(codes.iter().map(|level| level.radix)).is_some();
    let roomiest = (0..u64::BITS).map(with_spare).find(fits).expect("they fit with none to spare");
    let mut columns = check::partitioning_columns(table)?;
    columns.sort_unstable();
    columns.dedup();
    let splits_equals = levels.iter().any(Level::splits_equals);
    table.clustering = Some(Clustering::Partitions { columns, levels: roomiest, splits_equals });
    Ok(())
}

fn product(factors: impl IntoIterator<Item = u64>) -> Option<u64> {
    factors.into_iter().try_fold(1, u64::checked_mul).filter(|&product| product <= COMBINED_MAX)
}

fn codes(level: &Level, spare: u64) -> LevelCodes {
    let (ranges, leftovers, origin) = match &level.numbering {
        Some(it) => (it.count, it.leftover_count(), if it.spans.is_empty() { 0 } else { spare }),
        None => (PARTITIONS_MAX, 0, 0),
    };
    LevelCodes { ranges, leftovers, origin, radix: ranges + leftovers + 2 * origin }
}

/// The most partitions of each level that is not by COLUMN: its `counts`, and those after ADD.
fn sizes(table: &TableDef, counts: impl Iterator<Item = u64>) -> Vec<u64> {
    let by_row = table.partitioning.iter().filter(|level| !level.by_column);
    by_row.zip(counts).map(|(level, count)| count.saturating_add(level.spare.unwrap_or(0))).collect()
}

/// How many combined partitions the table has, and how many with those after ADD.
pub fn combined(table: &TableDef) -> [u64; 2] {
    let counts = || table.level_codes().iter().map(LevelCodes::count);
    [counts().product(), sizes(table, counts()).into_iter().product()]
}

/// The level that `name` stands for, if it is a derived column: 0 for PARTITION.
pub(super) fn level_named(name: &str) -> Option<usize> {
    let (word, suffix) = name.split_at_checked("PARTITION".len())?;
    let level = if suffix.is_empty() { Some(0) } else { level_suffix(suffix) };
    level.filter(|_| word.eq_ignore_ascii_case("PARTITION"))
}

fn level_suffix(suffix: &str) -> Option<usize> {
    let digits = suffix.strip_prefix("#L").or(suffix.strip_prefix("#l"))?;
    digits.parse().ok().filter(|level| (1..=check::LEVELS_MAX).contains(level) && !digits.starts_with('0'))
}

/// The derived column for a `level` from 1, or PARTITION itself for 0. `key` is the row's band key, if it has one.
pub fn number(table: &TableDef, level: usize, key: Option<Expr>) -> Expr {
    let codes = table.level_codes();
    let is_declared = level.max(1) <= table.partitioning.len();
    let Some(key) = key.filter(|_| is_declared) else {
        return Expr::literal(Value::Exact(is_declared.into()), DataType::Integer);
    };
    if level == 0 {
        let weights = clustering::weights(&sizes(table, codes.iter().map(LevelCodes::count)));
        return partition::number(key, codes.into(), weights, String::new());
    }
    let own = (!table.partitioning[level - 1].by_column).then(|| by_row(&table.partitioning[..level - 1]));
    let weights = (0..codes.len()).map(|at| u64::from(own == Some(at))).collect();
    partition::number(key, codes.into(), weights, format!("#L{level}"))
}

/// How many of `levels` are not by COLUMN.
pub(super) fn by_row(levels: &[PartitionLevel]) -> usize {
    levels.iter().filter(|level| !level.by_column).count()
}
