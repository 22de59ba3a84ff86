//! To which AMPs, and in which order, a query's rows go in a table that keeps their order of arrival.
//!
//! Invariant: rows for a table with NO PRIMARY INDEX have one more column, an AMP's number, unless the writer is
//! to deal them out.

use rowhash_core::{Code, DataType, Result, TableDef};
use rowhash_expr::{Expr, build};
use rowhash_sql::ast::{HashBy, Insert};

use super::{At, Binder};
use crate::logical::{Plan, Query, SortKey};

impl Binder<'_> {
    /// The rows of INSERT ... SELECT. `order` is that of its query, and so starts with the keys of HASH BY.
    pub(super) fn dealt_rows(
        self,
        insert: &Insert,
        table: &TableDef,
        plan: Plan,
        values: Vec<Expr>,
        mut order: Vec<SortKey>,
    ) -> Result<Query> {
        let name = &table.name;
        if let Some((_, at)) = insert.hash_by.filter(|_| !table.has_no_index()) {
            let message = format!("HASH BY is for a table with NO PRIMARY INDEX, and \"{name}\" has one");
            return Err(at
                .error(Code::Syntax, message)
                .hint("Leave it out: the index chooses each row's AMP."));
        }
        if let Some(at) = insert.local_order.filter(|_| !table.keeps_arrival_order()) {
            let message = format!("LOCAL ORDER BY cannot order \"{name}\", whose rows are in row-hash order");
            return Err(at
                .error(Code::Syntax, message)
                .hint("It needs NO PRIMARY INDEX or PRIMARY AMP INDEX."));
        }
        let mut values = Vec::from_iter(table.columns.iter().map(|column| &*column.name).zip(values));
        let title;
        if let Some((HashBy::Keys(count), at)) = insert.hash_by {
            let keys = Vec::from_iter(order.drain(..count).map(|key| key.column));
            title = Vec::from_iter(keys.iter().map(|&key| self.columns.name(key))).join(", ");
            let catalog = self.catalog;
            let call =
                |name, arguments| build::call(name, arguments, catalog.amp_map(), &|| catalog.now()).at(at);
            let hash = call("HASHROW", keys.iter().map(|&key| self.columns.expr(key)).collect())?;
            values.push((&title, call("HASHAMP", vec![call("HASHBUCKET", vec![hash])?])?));
        }
        let rows = self.rows_of(plan, values)?.sorted_for(table, order);
        Ok(if insert.hash_by.is_none() { rows.staying_for(table) } else { rows })
    }
}

impl Query {
    /// In `order`, if `table` would keep that.
    pub(super) fn sorted_for(self, table: &TableDef, order: Vec<SortKey>) -> Self {
        if table.keeps_arrival_order() { Self { order, ..self } } else { self }
    }

    /// Has each row stay on its AMP, if `table` lets it. Rows that come from no table are on no AMP.
    pub(super) fn staying_for(mut self, table: &TableDef) -> Self {
        let scans = |plan: &Plan| plan.contains(&|part| matches!(part, Plan::Scan { .. }));
        if table.has_no_index() && self.shared.iter().chain([&self.plan]).any(scans) {
            let amp = self.columns.add("AMP", DataType::Integer);
            self.outputs.push((amp, "AMP".into()));
            self.amp = Some(amp);
        }
        self
    }
}
