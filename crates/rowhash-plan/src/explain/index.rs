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

    /// The method of a join to an index's entries, or from them to their rows.
    pub(super) fn indexed_method(&self, join: &Join) -> Option<&'static str> {
        let is_probed = |access: &&TableAccess| {
            matches!(access.via, Some(Via::Entries { purpose: Purpose::NestedJoin, .. }))
                && access
                    .columns
                    .iter()
                    .any(|(id, _)| join.keys.iter().any(|key| [key.left, key.right].contains(id)))
        };
        match join.row_id() {
            Some(_) => Some("row id"),
            None => self.program.tables().find(is_probed).map(|_| "nested"),
        }
    }
}
