//! The rows whose partition an ALTER TABLE takes away, and the statements that see to them.
//!
//! Invariant: a column's id is its position in the table, and the band key is the one stored before the change.

use std::sync::Arc;

use rowhash_core::{ColumnId, DataType, TableDef};
use rowhash_expr::Expr;

use crate::bind::{Matched, Modify, RowSource, Verb};
use crate::logical::{Columns, Plan, Query, ROW_ADDRESS};

#[derive(Clone, Debug, Default)]
pub struct Strays {
    /// Conditions on rows that have no partition any more, and are to be deleted.
    pub(super) lost: Vec<Expr>,
    /// The table that takes those rows first, and a value for each of its columns.
    pub(super) saved: Option<(Arc<TableDef>, Vec<Expr>)>,
    /// Conditions on rows that must be given their band key afresh.
    pub(super) moved: Vec<Expr>,
}

impl Strays {
    pub fn saved_in(&self) -> Option<&Arc<TableDef>> {
        self.saved.as_ref().map(|(table, _)| table)
    }

    /// What to run in order while the table has its `old` definition.
    pub fn before(&self, old: &Arc<TableDef>, exact: bool) -> Vec<Modify> {
        let each = self.lost.iter().flat_map(|lost| {
            let save = |(table, values): &(Arc<TableDef>, Vec<Expr>)| {
                Modify::bulk(table.clone(), query(old, lost.clone(), values.clone()), exact)
            };
            self.saved.iter().map(save).chain([change(
                old,
                lost.clone(),
                Verb::Delete,
                Matched::Delete,
                None,
            )])
        });
        each.collect()
    }

    /// What to run once it has the `new`. A row that is assigned its own value is stored again where it now belongs.
    pub fn after(&self, new: &Arc<TableDef>) -> Option<Modify> {
        let position = self.moved.first().map(|_| new.clustering_columns().first().copied().unwrap_or(0))?;
        let own = Expr::column(ColumnId(position as u32), new.columns[position].data_type);
        let matched = Matched::Update { assigned: vec![position] };
        Some(change(new, Expr::or(self.moved.iter().cloned()), Verb::Update, matched, Some(own)))
    }
}

fn change(
    table: &Arc<TableDef>,
    condition: Expr,
    verb: Verb,
    matched: Matched,
    value: Option<Expr>,
) -> Modify {
    let address = Expr::column(ColumnId(table.stored_width() as u32), DataType::BigInt);
    let source =
        RowSource::Query(query(table, condition, [address].into_iter().chain(value).collect()).into());
    Modify { verb, matched: Some(matched), inserts: false, ..Modify::insert(table.clone(), source) }
}

/// The row's address has the id after that of its band key.
fn query(table: &Arc<TableDef>, condition: Expr, values: Vec<Expr>) -> Query {
    let mut columns = Columns::default();
    let own = table.columns.iter().map(|column| (&*column.name, column.data_type));
    let all = own.chain([("PARTITION", DataType::BigInt), ("ROWID", DataType::BigInt)]);
    let ids = all.map(|(name, data_type)| columns.add(name, data_type));
    let scanned = ids.zip((0..table.stored_width()).chain([ROW_ADDRESS])).collect();
    let scan = Plan::Scan { table: table.clone(), alias: table.name.clone(), columns: scanned };
    let computed =
        Vec::from_iter(values.into_iter().map(|value| (columns.add("value", value.data_type), value)));
    let outputs = computed.iter().map(|(id, _)| (*id, String::new())).collect();
    let plan = scan.filter(condition.into_conjuncts()).compute(computed);
    Query { plan, shared: Vec::new(), outputs, order: Vec::new(), limit: None, amp: None, columns }
}
