//! What EXPLAIN says of secondary indexes.

use rowhash_core::ColumnId;
use rowhash_expr::Expr;

use super::Narrator;
use crate::steps::{Join, Purpose, Relation, Step, TableAccess, Via};
use crate::walk::equality;

pub fn reach(step: &Step) -> &'static str {
    let has_entry = |relation: &Relation| {
        matches!(relation, Relation::Table(TableAccess { via: Some(Via::Unique { .. }), .. }))
    };
    match step.single_amp {
        true if step.feeds.iter().any(|feed| has_entry(&feed.input.relation)) => "a two-AMP",
        true => "a single-AMP",
        false => "an all-AMPs",
    }
}

impl Narrator<'_> {
    /// How an access goes by way of an index. It takes out the conditions that the index serves.
    pub(super) fn way(&self, access: &TableAccess, via: &Via, conditions: &mut Vec<Expr>) -> String {
        let (Via::Unique { number, .. } | Via::Entries { number, .. }) = via;
        let index =
            access.base().indexes.iter().find(|index| index.number == *number).expect("it is the table's");
        let leading = match via {
            Via::Unique { .. } => &index.columns[..],
            Via::Entries { .. } => access.table.clustering.as_ref().map_or(&[][..], |it| it.columns()),
        };
        let leads = |id: &ColumnId| access.columns.iter().any(|(own, at)| own == id && leading.contains(at));
        let is_served = |condition: &mut Expr| {
            condition.columns().iter().all(leads) && (!index.unique || equality(condition).is_some())
        };
        let served: Vec<_> = conditions.extract_if(.., is_served).collect();
        let name = format!("{}index # {number}", if index.unique { "unique " } else { "" });
        let way = if served.is_empty() {
            name
        } else if served.iter().all(|condition| equality(condition).is_some()) {
            format!("{name} \"{}\"", self.sql(&served))
        } else {
            format!("a traversal of {name} with a range constraint of {}", self.conditions(&served))
        };
        let ending = match via {
            Via::Unique { .. } => "",
            Via::Entries { purpose: Purpose::Covering, .. } => " without accessing the base table",
            Via::Entries { .. } => " extracting row ids only",
        };
        format!(" by way of {way}{ending}")
    }

    /// Whether one side is the entries that the other probes.
    pub(super) fn is_nested(&self, join: &Join) -> bool {
        let is_key = |id: &ColumnId| join.keys.iter().any(|key| [key.left, key.right].contains(id));
        self.program.tables().any(|access| {
            matches!(access.via, Some(Via::Entries { purpose: Purpose::NestedJoin, .. }))
                && access.columns.iter().any(|(id, _)| is_key(id))
        })
    }

    pub(super) fn row_id_join(&self, join: &Join, outer: &str, form: &str) -> String {
        let is_other = |it: &&Expr| !join.row_id().is_some_and(|id| it.columns().contains(&id));
        let others = Vec::from_iter(join.residual.iter().filter(is_other).chain(join.kind.test()).cloned());
        let condition = match others.is_empty() {
            true => String::new(),
            false => format!(", with a join condition of {}", self.conditions(&others)),
        };
        let (read, table) = (self.input(&join.right, true), self.relation(&join.right.relation));
        format!(
            "We read {read}. The row ids and {table} are {outer}joined using {form} row id join{condition}."
        )
    }
}
