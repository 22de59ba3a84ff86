//! The views of collected statistics. They all have the columns of StatsV, and differ in their rows.

use std::sync::Arc;

use rowhash_core::collected::{Collected, Counts, Statistic, Subject};
use rowhash_core::{DataType, TableDef};
use rowhash_plan::Listing;
use rowhash_plan::describe::statistics::{SUBJECTS, subjects};
use rowhash_plan::describe::{CODE, COUNT, Lister, MOMENT, SHORT, SIZE, indexes};

use super::{Dictionary, TERADATA_VERSION};

/// Teradata numbers a table's columns from here.
const FIRST_FIELD_ID: usize = 1025;

struct Row<'a> {
    table: &'a TableDef,
    collected: &'a Collected,
    /// `None` for the table's summary.
    statistic: Option<&'a Statistic>,
    /// The number of the index on just its columns.
    index: Option<i64>,
}

pub fn all(dictionary: &Dictionary) -> Listing {
    list(dictionary, |_| true)
}

pub fn of_columns(dictionary: &Dictionary) -> Listing {
    list(dictionary, |row| row.has_columns(|count| count == 1))
}

pub fn of_column_sets(dictionary: &Dictionary) -> Listing {
    list(dictionary, |row| row.has_columns(|count| count > 1))
}

pub fn of_indexes(dictionary: &Dictionary) -> Listing {
    list(dictionary, |row| row.index.is_some())
}

impl Row<'_> {
    fn has_columns(&self, so_many: fn(usize) -> bool) -> bool {
        self.statistic.is_some_and(|Statistic { subjects, .. }| {
            so_many(subjects.len()) && !subjects.iter().any(|it| matches!(it, Subject::Expression { .. }))
        })
    }

    fn count(&self, count: fn(&Counts) -> u64) -> Option<i64> {
        self.statistic.map(|statistic| count(&statistic.counts) as i64)
    }

    fn collected_at(&self) -> i64 {
        self.statistic.map_or(self.collected.collected, |statistic| statistic.collected)
    }
}

fn list(dictionary: &Dictionary, is_listed: fn(&Row) -> bool) -> Listing {
    let snapshot = &dictionary.catalog.snapshot;
    let tables: Vec<(&TableDef, Arc<Collected>)> =
        dictionary.tables().filter_map(|table| Some((table, snapshot.collected(table.id)?))).collect();
    let mut rows = Vec::new();
    for (table, collected) in &tables {
        let indexes = indexes(table);
        let index = |statistic: &Statistic| {
            let is_on = |columns: &[usize]| {
                statistic.is_of(&Vec::from_iter(columns.iter().copied().map(Subject::Column)))
            };
            indexes
                .iter()
                .find(|index| index.database.is_none() && is_on(&index.columns))
                .map(|index| index.number)
        };
        let statistics = [None].into_iter().chain(collected.statistics.iter().map(Some));
        let row = |statistic| Row { table, collected, statistic, index: Option::and_then(statistic, index) };
        rows.extend(statistics.map(row).filter(is_listed));
    }
    let (names, signature) = (dictionary.names, DataType::var_char(256));
    let percent = |row: &Row| row.statistic?.sample_percent;
    let lister = Lister::new(&rows)
        .column("DatabaseName", names, |row| &row.table.database)
        .column("TableName", names, |row| &row.table.name)
        .column("ColumnName", SUBJECTS, |row| Some(subjects(row.statistic?, row.table)))
        .column("FieldIdList", DataType::var_char(1000), |row| {
            let ids = row.statistic?.columns_read().map(|at| (FIRST_FIELD_ID + at).to_string());
            Some(Vec::from_iter(ids).join(","))
        })
        .column("StatsName", names, |row| row.statistic?.name.as_ref())
        .column("ExpressionCount", SHORT, |row| row.statistic.map_or(0, |it| it.subjects.len() as i64))
        .column("StatsId", COUNT, |row| row.statistic.map_or(0, |it| i64::from(it.id)))
        .column("StatsType", CODE, |row| {
            row.table.derivation.as_ref().map_or("T", |index| if index.is_hash_index { "N" } else { "I" })
        })
        .constant("StatsSource", CODE, "I")
        .constant("ValidStats", CODE, "Y")
        .constant("DBSVersion", DataType::var_char(32), TERADATA_VERSION)
        .column("IndexNumber", SHORT, |row| row.index)
        .column("SampleSignature", signature, |row| {
            percent(row).map_or("Global Default".into(), |percent| format!("USP00n{percent:07.2}"))
        })
        .column("SampleSizePct", DataType::Decimal { precision: 5, scale: 2 }, |row| {
            (percent(row).unwrap_or(100.0) * 100.0).round() as i64
        })
        .constant("ThresholdSignature", signature, "Global Default")
        .nulls("MaxIntervals", SHORT)
        .nulls("MaxValueLength", COUNT)
        .column("RowCount", SIZE, |row| row.count(|it| it.rows).unwrap_or(row.collected.rows as i64))
        .column("UniqueValueCount", SIZE, |row| row.count(|it| it.distinct))
        .column("PNullUniqueValueCount", SIZE, |row| row.count(|it| it.partly_null_values))
        .column("NullCount", SIZE, |row| row.count(|it| it.nulls))
        .column("AllNullCount", SIZE, |row| row.count(|it| it.all_nulls))
        .column("HighModeFreq", SIZE, |row| row.count(|it| it.mode))
        .column("PNullHighModeFreq", SIZE, |row| row.count(|it| it.partly_null_mode))
        .constant("StatsSkipCount", COUNT, 0)
        .column("CreateTimeStamp", MOMENT, |row| row.statistic.map_or(row.collected.created, |it| it.created))
        .column("LastCollectTimeStamp", MOMENT, Row::collected_at)
        .column("LastAlterTimeStamp", MOMENT, Row::collected_at)
        .nulls("BLCCompRatio", COUNT);
    dictionary.finish(lister)
}
