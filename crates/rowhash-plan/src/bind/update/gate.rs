//! The rights needed to change a table: the user's on what the statement names, and through views, each
//! view's owner's on what that view rests on.
//!
//! Invariant: unless nothing is checked, a target has a gate for its table and for each view above it.

use rowhash_core::rights::Rights;
use rowhash_core::{ColumnId, Result};
use rowhash_sql::ast::Position;

use super::Target;
use crate::Object;
use crate::access::Holders;
use crate::bind::{At, Binder};

/// A table or view that the text of a view names, with the holders of the rights that count there.
pub struct Reach {
    holders: Holders,
    object: Object,
    columns: Vec<(String, ColumnId)>,
}

/// The same, with each column that stands for one of the target's table, and its position there.
pub struct Gate {
    holders: Holders,
    object: Object,
    columns: Vec<(String, usize)>,
}

impl Reach {
    /// `None` if its rows are not those of the target, as in a subquery.
    pub fn gate(self, position: impl Fn(ColumnId) -> Option<usize>) -> Option<Gate> {
        let Self { holders, object, columns } = self;
        let columns =
            Vec::from_iter(columns.into_iter().filter_map(|(name, id)| Some((name, position(id)?))));
        (!columns.is_empty()).then_some(Gate { holders, object, columns })
    }
}

impl Gate {
    pub fn is_table(&self) -> bool {
        matches!(self.object, Object::Table(_))
    }
}

impl Binder<'_> {
    pub(in crate::bind) fn note_reach(&mut self, object: &Object, columns: &[(String, ColumnId)]) {
        if let Some(reached) = &mut self.reached {
            let holders = self.access.holders().clone();
            reached.push(Reach { holders, object: object.clone(), columns: columns.into() });
        }
    }

    /// That of a table that the statement itself names.
    pub(super) fn own_gate(&self, object: Object) -> Gate {
        let columns = object.column_names().into_iter().map(String::from).zip(0..).collect();
        Gate { holders: self.access.holders().clone(), object, columns }
    }

    /// Requires `right` on the table's columns at `positions`. With none, on any of its columns.
    pub(in crate::bind) fn permit(
        &self,
        target: &Target,
        right: Rights,
        positions: &[usize],
        at: Position,
    ) -> Result<()> {
        if target.gates.is_empty() {
            return Ok(());
        }
        let mut is_changed = vec![false; target.table.columns.len()];
        positions.iter().for_each(|&position| is_changed[position] = true);
        // The innermost was noted first.
        target.gates.iter().rev().try_for_each(|Gate { holders, object, columns }| {
            let names =
                columns.iter().filter(|&&(_, position)| is_changed[position]).map(|(name, _)| &**name);
            Self::require_on_columns(&self.access.with(holders.clone()), right, object, names).at(at)
        })
    }
}
