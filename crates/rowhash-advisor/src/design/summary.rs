//! The join indexes that could serve a query, and their SQL.
//!
//! An index keeps no condition but its joins. It has the columns of the others instead, and so serves any literal.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use rowhash_core::{ColumnId, DataType, TableDef, TableId};
use rowhash_expr::{Arithmetic, Comparison, Expr, Op};
use rowhash_plan::describe::sql_name;
use rowhash_plan::join_index::Flat;
use rowhash_plan::logical::{Aggregate, AggregateFunction, Columns, Plan};

use super::table_name;
use super::what_if::Column;

/// What a join index holds. With no totals it has every row.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Summary {
    pub rows: Rows,
    pub columns: BTreeSet<Column>,
    /// As SQL.
    pub totals: BTreeSet<String>,
    /// It has a total that must be found anew from the tables when a row goes.
    pub is_fragile: bool,
}

/// Summaries that agree in this can be united.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rows {
    pub tables: BTreeSet<TableId>,
    pub joins: BTreeSet<[Column; 2]>,
    /// The primary index. It is empty for totals, which are placed by all their columns.
    pub placed_by: Vec<Column>,
}

impl Summary {
    /// For a grouping: the totals of its whole join, and those of just the table that they come from.
    pub fn of_grouping(
        input: &Plan,
        keys: &[ColumnId],
        totals: &[Aggregate],
        columns: &Columns,
    ) -> Vec<Self> {
        let Some(flat) = Flat::of(input) else { return Vec::new() };
        let is_scan = |leaf: &usize| matches!(flat.leaves[*leaf], Plan::Scan { .. });
        let scans = Vec::from_iter(flat.block.members.iter().copied().filter(is_scan));
        let choices = scans.iter().map(std::slice::from_ref).chain((scans.len() > 1).then_some(&scans[..]));
        choices.filter_map(|leaves| Self::over(&flat, leaves, keys, totals, columns)).collect()
    }

    fn over(
        flat: &Flat,
        leaves: &[usize],
        keys: &[ColumnId],
        totals: &[Aggregate],
        columns: &Columns,
    ) -> Option<Self> {
        let (mut summary, mut tables, mut own) = (Self::default(), Vec::new(), HashMap::default());
        for &leaf in leaves {
            let Plan::Scan { table, columns, .. } = &flat.leaves[leaf] else { return None };
            let is_stored = columns.iter().all(|(_, at)| *at < table.columns.len());
            (is_stored && summary.rows.tables.insert(table.id)).then_some(())?;
            own.extend(columns.iter().map(|&(id, at)| (id, (table.id, at))));
            tables.push(table.clone());
        }
        let mut used = Vec::from_iter(keys.iter().flat_map(|&key| flat.value(key, columns).columns()));
        for condition in &flat.block.conditions {
            let side = |at: usize| own.get(&condition.args[at].as_column()?).copied();
            let is_equality = condition.op == Op::Compare(Comparison::Eq);
            match is_equality.then(|| side(0).zip(side(1))).flatten() {
                Some((a, b)) if a.0 != b.0 => _ = summary.rows.joins.insert([a.min(b), a.max(b)]),
                _ => used.extend(condition.columns()),
            }
        }
        for mut outer in flat.block.outers.clone() {
            outer.for_each_condition(&mut |condition| used.extend(condition.columns()));
        }
        summary.totals.insert("COUNT(*)".into());
        for total in totals {
            let Some(value) = total.argument.map(|id| flat.value(id, columns)) else { continue };
            let is_own = value.columns().iter().all(|id| own.contains_key(id));
            let function = match total.function {
                _ if total.distinct || !is_own || !is_safe(&value) => None,
                AggregateFunction::Count => Some("COUNT"),
                AggregateFunction::Sum => Some("SUM"),
                AggregateFunction::Min => Some("MIN"),
                AggregateFunction::Max => Some("MAX"),
                AggregateFunction::SumCounts | AggregateFunction::AnyValue => return None,
            };
            let is_sum = total.function == AggregateFunction::Sum;
            match function {
                Some(function) => {
                    let argument = value.display(&|id| reference(&tables, own[&id]));
                    summary.totals.insert(format!("{function}({argument})"));
                    summary.is_fragile |=
                        function != "COUNT" && !(is_sum && value.data_type.scale().is_some());
                }
                None if is_sum && !total.distinct => return None,
                // These can be had from the groups' keys.
                None => used.extend(value.columns()),
            }
        }
        summary.columns = used.iter().filter_map(|id| own.get(id).copied()).collect();
        (summary.rows.joins.len() + 1 >= tables.len()).then_some(summary)
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.rows == other.rows
            && other.columns.is_subset(&self.columns)
            && other.totals.is_subset(&self.totals)
    }

    #[must_use]
    pub fn united(mut self, other: &Self) -> Self {
        self.columns.extend(&other.columns);
        self.totals.extend(other.totals.iter().cloned());
        self.is_fragile |= other.is_fragile;
        self
    }

    /// `tables` are its own.
    pub fn text(&self, tables: &[Arc<TableDef>]) -> Text {
        let (mut names, mut items) = (Vec::<(String, Option<Column>)>::new(), Vec::new());
        let mut add = |sql: String, wanted: &str, source| {
            let is_taken =
                |name: &str| names.iter().any(|(other, _)| rowhash_core::object::same(other, name));
            let name = super::free_name(wanted, is_taken);
            items.push(if sql == sql_name(&name) { sql } else { format!("{sql} AS {}", sql_name(&name)) });
            names.push((name, source));
        };
        for &column in &self.columns {
            add(reference(tables, column), name_of(tables, column), Some(column));
        }
        for total in &self.totals {
            let function = total.split('(').next().unwrap_or_default().to_ascii_lowercase();
            add(
                total.clone(),
                &if total == "COUNT(*)" { "row_count".into() } else { function + "_of" },
                None,
            );
        }
        let references = self.columns.iter().map(|&column| reference(tables, column));
        let joins = self.rows.joins.iter().map(|pair| pair.map(|it| reference(tables, it)).join(" = "));
        let placing = names.iter().filter(|(_, source)| {
            source.is_some_and(|it| !self.totals.is_empty() || self.rows.placed_by.contains(&it))
        });
        let placing = placing.take(TableDef::INDEX_COLUMNS_MAX).map(|(name, _)| sql_name(name));
        let query = [
            clause("SELECT ", items, ", ", ""),
            clause("\nFROM ", tables.iter().map(|table| table_name(table)), ", ", ""),
            clause("\nWHERE ", joins, " AND ", ""),
            clause("\nGROUP BY ", references.filter(|_| !self.totals.is_empty()), ", ", ""),
        ];
        Text { query: query.concat(), placement: clause("\nPRIMARY INDEX (", placing, ", ", ")"), names }
    }
}

pub struct Text {
    pub query: String,
    pub placement: String,
    /// Of the index's columns, each with what it copies.
    pub names: Vec<(String, Option<Column>)>,
}

/// Empty if there are no items.
fn clause(start: &str, items: impl IntoIterator<Item = String>, separator: &str, end: &str) -> String {
    let items = Vec::from_iter(items);
    if items.is_empty() { String::new() } else { format!("{start}{}{end}", items.join(separator)) }
}

fn name_of(tables: &[Arc<TableDef>], (id, at): Column) -> &str {
    &tables.iter().find(|table| table.id == id).expect("it is one of them").columns[at].name
}

fn reference(tables: &[Arc<TableDef>], column: Column) -> String {
    let name = name_of(tables, column);
    let mut owners = tables.iter().filter(|table| table.column(name).is_some());
    match (owners.clone().count(), owners.find(|table| table.id == column.0)) {
        (2.., Some(table)) => format!("{}.{}", sql_name(&table.name), sql_name(name)),
        _ => sql_name(name),
    }
}

/// An index computes it for every row, also those that the query leaves out, and an error would then refuse them.
/// Only sums and products of wide numbers are trusted not to overflow.
fn is_safe(value: &Expr) -> bool {
    let is_wide = matches!(value.data_type, DataType::Float | DataType::Decimal { precision: 15.., .. });
    let is_plain = match value.op {
        Op::Parameter(_) => return false,
        Op::Arithmetic(op) => {
            is_wide && matches!(op, Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply)
        }
        Op::Cast(_) => is_wide && value.args[0].data_type.is_numeric(),
        Op::Case | Op::Coalesce => true,
        _ => false,
    };
    if is_plain { value.args.iter().all(is_safe) } else { !value.can_fail() && !value.has_parameters() }
}
