//! What HELP STATISTICS and SHOW STATISTICS print.

use rowhash_core::collected::{Collected, Counts, Statistic, Subject};
use rowhash_core::object::DBC;
use rowhash_core::{ColumnId, DataType, TableDef, Value};
use rowhash_expr::Expr;
use rowhash_sql::ast::StatisticsOf;

use super::definition::name;
use super::{Lister, MOMENT, quoted};
use crate::Listing;

pub const SUBJECTS: DataType = DataType::var_char(10_000);

/// See [`Subject::Expression`]. `position` gives that of a column in `table`.
pub(crate) fn meaning(expr: &Expr, table: &TableDef, position: impl Fn(ColumnId) -> Option<usize>) -> String {
    let column = |id| position(id).and_then(|at| table.columns.get(at));
    expr.display(&|id| column(id).map_or(String::new(), |column| quoted(&column.name)))
}

pub(crate) fn subject_sql(subject: &Subject, table: &TableDef) -> String {
    match subject {
        Subject::Column(at) => name(&table.columns[*at].name),
        Subject::Partition(sql) | Subject::Expression { sql, .. } => sql.clone(),
    }
}

/// As the dictionary lists them.
pub fn subjects(statistic: &Statistic, table: &TableDef) -> String {
    let plain = |subject: &Subject| match subject {
        Subject::Column(at) => table.columns[*at].name.clone(),
        other => subject_sql(other, table),
    };
    Vec::from_iter(statistic.subjects.iter().map(plain)).join(",")
}

/// With `has_summary`, the first row is `*`, and has the count of rows.
pub(crate) fn help(table: &TableDef, collected: &Collected, has_summary: bool) -> Listing {
    let summary = has_summary.then(|| (collected.collected, collected.rows, "*".to_owned()));
    let each = collected.statistics.iter().map(|it| (it.collected, it.counts.distinct, subjects(it, table)));
    let rows = Vec::from_iter(summary.into_iter().chain(each));
    let clock = |moment: i64| seconds(moment).display(MOMENT).to_string();
    Lister::new(&rows)
        .column("Date", DataType::fixed_char(8), |row| clock(row.0)[2..10].replace('-', "/"))
        .column("Time", DataType::fixed_char(8), |row| clock(row.0)[11..].to_owned())
        .column("Unique Values", DataType::var_char(20), |row| crate::explain::number(row.1))
        .column("Column Names", SUBJECTS, |row| &row.2)
        .finish(DBC, "HELP")
}

/// Statements that collect them again.
pub(crate) fn show(
    table: &TableDef,
    collected: &Collected,
    of: &StatisticsOf,
    with_values: bool,
) -> Vec<String> {
    let temporary = if of.is_temporary { "TEMPORARY " } else { "" };
    let on = format!("ON {temporary}{}.{}", name(&table.database), name(&table.name));
    let ended = |head: String, values: &dyn Fn() -> Vec<String>| match with_values {
        true => format!("{head}\n    VALUES\n    (\n{}\n    );", values().join(",\n")),
        false => format!("{head};"),
    };
    let target = |statistic: &Statistic| {
        let subjects = Vec::from_iter(statistic.subjects.iter().map(|it| subject_sql(it, table))).join(", ");
        let named = statistic.name.as_ref().map_or(String::new(), |own| format!(" AS {}", name(own)));
        format!("    COLUMN ({subjects}){named}")
    };
    let mut statements = Vec::new();
    if collected.statistics.is_empty() || with_values && of.targets.is_empty() {
        let values = || vec![moment(collected.collected), item("NumOfRows", collected.rows)];
        statements.push(ended(format!("COLLECT SUMMARY STATISTICS\n    {on}"), &values));
    }
    for alike in collected.statistics.chunk_by(|a, b| !with_values && a.sample_percent == b.sample_percent) {
        let using = alike[0].sample_percent.map_or(String::new(), |it| format!(" USING SAMPLE {it} PERCENT"));
        let targets = Vec::from_iter(alike.iter().map(target)).join(",\n");
        statements
            .push(ended(format!("COLLECT STATISTICS{using}\n{targets}\n    {on}"), &|| values(&alike[0])));
    }
    statements
}

fn values(Statistic { counts, collected, sample_percent, .. }: &Statistic) -> Vec<String> {
    let Counts { types, frequent, .. } = counts;
    let summary = [
        moment(*collected),
        item("NumOfBiasedValues", frequent.len()),
        item("SamplePercent", sample_percent.unwrap_or(100.0)),
        item("NumOfNulls", counts.nulls),
        item("NumOfAllNulls", counts.all_nulls),
        item("NumOfPartialNullVals", counts.partly_null_values),
        item("PartialNullHMF", counts.partly_null_mode),
        item("HighModeFreq", counts.mode),
        item("NumOfDistinctVals", counts.distinct),
        item("NumOfRows", counts.rows),
    ];
    let biased = frequent.iter().zip(1..).map(|((values, rows), number): (_, usize)| {
        let values = Vec::from_iter(values.iter().zip(types).map(|(value, of)| value.literal(*of)));
        item(&format!("BiasedValAndFreq[{number}]"), format!("{}, {rows}", values.join(", ")))
    });
    summary.into_iter().chain(biased).collect()
}

fn item(label: &str, value: impl std::fmt::Display) -> String {
    format!("    /* {label:<21} */ {value}")
}

fn moment(at: i64) -> String {
    item("TimeStamp", seconds(at).literal(MOMENT))
}

fn seconds(moment: i64) -> Value {
    super::listing::Cell::value(moment, MOMENT)
}
