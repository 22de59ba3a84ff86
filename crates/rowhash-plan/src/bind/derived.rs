//! The derived columns PARTITION and PARTITION#Ln, which every stored table has and `*` leaves out.
//!
//! Invariant: a real column or an alias of the same name hides one, and a view has none.

use std::sync::Arc;

use rowhash_core::rights::Rights;
use rowhash_core::{ColumnId, DataType, Result, TableDef};
use rowhash_expr::Expr;
use rowhash_sql::ast::{Name, TableExpr};

use super::{At, Binder, names, partition, scope};
use crate::Object;
use crate::logical::Plan;

/// The table behind a relation.
#[derive(Clone)]
pub struct Stored {
    table: Arc<TableDef>,
    band_key: Option<ColumnId>,
}

impl Binder<'_> {
    /// Gives the latest relation its derived columns, if `object` is a table. `plan` is its rows.
    pub(super) fn with_derived_columns(&mut self, object: &Object, mut plan: Plan) -> Plan {
        let Object::Table(table) = object else { return plan };
        let mut band_key = None;
        if let Some(position) = table.band_column() {
            let mut scan = &mut plan;
            while let Plan::Compute { input, .. } = scan {
                scan = input;
            }
            let Plan::Scan { alias, columns, .. } = scan else { unreachable!("a table's rows are a scan") };
            let id = self.columns.add(format!("{alias}.PARTITION"), DataType::BigInt);
            columns.push((id, position));
            band_key = Some(id);
        }
        let block = self.block();
        block.inputs.extend(band_key);
        block.relations.last_mut().expect("it was just added").stored =
            Some(Stored { table: table.clone(), band_key });
        plan
    }

    /// For a name with no qualifier, which means the only table of the nearest SELECT that has any.
    pub(super) fn bare_derived_column(&mut self, name: &Name) -> Result<Option<Expr>> {
        for (level, block) in self.blocks.iter().enumerate().rev() {
            let places =
                (block.hidden..block.relations.len()).filter(|&at| block.relations[at].stored.is_some());
            match Vec::from_iter(places)[..] {
                [] => {}
                [place] => return self.derived_column(level, place, name),
                _ => return Err(scope::ambiguous(name).hint("Write the table's name before it.")),
            }
        }
        Ok(None)
    }

    /// Of the relation at `place` in the block at `level`.
    pub(super) fn derived_column(&mut self, level: usize, place: usize, name: &Name) -> Result<Option<Expr>> {
        let (block, relation) = (&self.blocks[level], &self.blocks[level].relations[place]);
        let (Some(Stored { table, band_key }), Some(which)) =
            (relation.stored.clone(), partition::level_named(&name.text))
        else {
            return Ok(None);
        };
        // A constant would not be NULL where the join finds no row.
        let is_nulled = block.from.iter().flat_map(TableExpr::leaves).any(|(leaf, is_nulled)| {
            is_nulled && leaf.name().is_some_and(|own| names::same(&own.text, &relation.name))
        });
        if is_nulled && (band_key.is_none() || which > table.partitioning.len()) {
            return Err(name
                .at
                .unsupported(&format!("{name} of an outer-joined table without such partitioning")));
        }
        let deciding = table.clustering_columns().iter().map(|&at| &*table.columns[at].name);
        Self::require_on_columns(&self.access, Rights::SELECT, &Object::Table(table.clone()), deciding)
            .at(name.at)?;
        let key = band_key.map(|id| self.use_column(level, id, name.at));
        Ok(Some(partition::number(&table, which, key)))
    }
}
