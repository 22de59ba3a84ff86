//! What a statement changes: a table, named outright or through a view.
//!
//! Invariant: a view is changed only if each of its rows is exactly one row of one table.

use std::sync::Arc;

use foldhash::HashMap;
use rowhash_core::object::ViewDef;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, ColumnId, Result, TableDef};
use rowhash_expr::{Expr, build};
use rowhash_sql::ast::{Name, Position, TableName};

use super::gate::Gate;
use crate::Object;
use crate::bind::{Binder, Modify, limits, names};
use crate::logical::{JoinKind, Plan};
use crate::walk::substitute;

/// The most operators in the condition of a view WITH CHECK OPTION, once its columns are spelled out.
const CONDITION_SIZE_MAX: usize = 1 << 12;

pub struct Target {
    pub table: Arc<TableDef>,
    view: Option<View>,
    pub(super) gates: Vec<Gate>,
}

struct View {
    name: String,
    /// Each with its position in the table, unless it is computed.
    columns: Vec<(String, Option<usize>)>,
    /// WITH CHECK OPTION, over `ColumnId(position)`.
    condition: Option<Expr>,
}

impl Binder<'_> {
    /// Each of `needs` must be held, if only on some of its columns.
    pub(in crate::bind) fn target(&mut self, name: &TableName, needs: Rights) -> Result<Target> {
        let (object, at) = (self.object(name, needs)?, name.name.at);
        let target = match &object {
            Object::Table(table) => {
                crate::bind::At::at(crate::bind::join_index::require_table(table), at)?;
                let gate = (!self.access.is_exempt()).then(|| self.own_gate(object.clone()));
                Target { table: table.clone(), view: None, gates: gate.into_iter().collect() }
            }
            Object::View(view) => self.view_target(&object, view, at)?,
            Object::Listing(_) => {
                return Err(at.error(Code::NoRight, format!("{} cannot be changed", name.name)));
            }
            Object::Macro(_) => {
                return Err(at.error(Code::NotATable, format!("{} is not a table", name.name)));
            }
        };
        needs.privileges().try_for_each(|need| self.permit(&target, need.right, &[], at))?;
        Ok(target)
    }

    fn view_target(&mut self, object: &Object, view: &ViewDef, at: Position) -> Result<Target> {
        self.checks_view_rows = false;
        self.reached = (!self.access.is_exempt()).then(Vec::new);
        let (plan, named) = self.view(view, at)?;
        self.note_reach(object, &named);
        let reached = self.reached.take();
        let not_updatable = || {
            at.error(Code::ViewNotUpdatable, format!("view \"{}\" cannot be changed", view.name)).hint(
                "Only a view of one table can be, with no DISTINCT, aggregate, window or set operation.",
            )
        };
        let (mut node, mut conditions, mut computed) = (&plan, Vec::new(), Vec::new());
        let (table, scanned) = loop {
            node = match node {
                Plan::Scan { table, columns, .. } => break (table.clone(), columns),
                Plan::Filter { input, conditions: more } => {
                    conditions.extend(more.iter().cloned());
                    input
                }
                Plan::Compute { input, columns } => {
                    computed.extend(columns.iter().rev());
                    input
                }
                Plan::Join { kind: JoinKind::Single | JoinKind::Mark { .. }, left, .. } => left,
                _ => return Err(not_updatable()),
            };
        };
        let (positions, copies): (HashMap<_, _>, _) = (scanned.iter().copied().collect(), copies(&plan));
        let position = |id| positions.get(&original(&copies, id)).copied();
        let columns: Vec<_> = named.into_iter().map(|(name, id)| (name, position(id))).collect();
        let mut gates = Vec::new();
        if let Some(reached) = reached {
            gates.extend(reached.into_iter().filter_map(|reach| reach.gate(position)));
            // Otherwise some view between this one and the table might have no gate.
            if !gates.iter().any(Gate::is_table) || columns.iter().all(|(_, position)| position.is_none()) {
                return Err(not_updatable());
            }
        }
        let condition = (self.checks_view_rows && !conditions.is_empty())
            .then(|| over_positions(Expr::and(conditions), &computed, &positions, at))
            .transpose()?;
        Ok(Target { table, view: Some(View { name: view.name.clone(), columns, condition }), gates })
    }
}

/// Whether a row of the table is in the view, which is never unknown. Each of `computed` may use
/// those after it.
fn over_positions(
    mut condition: Expr,
    computed: &[&(ColumnId, Expr)],
    positions: &HashMap<ColumnId, usize>,
    at: Position,
) -> Result<Expr> {
    for (made, value) in computed {
        substitute(&mut condition, |id| (id == *made).then(|| value.clone()));
        let mut size = 0;
        condition.walk(&mut |_| size += 1);
        limits::check(size, CONDITION_SIZE_MAX, "operators in WITH CHECK OPTION", at)?;
    }
    if !condition.columns().iter().all(|id| positions.contains_key(id)) {
        return Err(at.unsupported("changing a view that has a subquery and WITH CHECK OPTION"));
    }
    condition.replace(&mut |expr| {
        Some(Expr::column(ColumnId(positions[&expr.as_column()?] as u32), expr.data_type))
    });
    Ok(Expr::and([build::not(build::is_null(condition.clone()))?, condition]))
}

/// Each computed column of `plan` that only gives another a new name or attributes, with that other.
pub fn copies(plan: &Plan) -> HashMap<ColumnId, ColumnId> {
    let mut copies = HashMap::default();
    plan.walk(&mut |node| {
        if let Plan::Compute { columns, .. } = node {
            copies.extend(columns.iter().filter_map(|(id, value)| Some((*id, value.as_column()?))));
        }
    });
    copies
}

pub fn original(copies: &HashMap<ColumnId, ColumnId>, mut id: ColumnId) -> ColumnId {
    while let Some(&source) = copies.get(&id) {
        id = source;
    }
    id
}

impl Target {
    /// The position in the table of the column at `place` among those that the statement sees.
    pub fn position(&self, place: usize) -> Option<usize> {
        self.view.as_ref().map_or(Some(place), |view| view.columns[place].1)
    }

    /// The positions in the table of the columns `listed`, or else of all that the statement sees.
    pub fn positions(&self, listed: &[Name], at: Position) -> Result<Vec<usize>> {
        let Some(view) = &self.view else {
            return places(listed, self.table.columns.iter().map(|column| &*column.name));
        };
        let mut positions = Vec::new();
        for place in places(listed, view.columns.iter().map(|(name, _)| &**name))? {
            let (name, position) = &view.columns[place];
            let fault = match position {
                Some(position) if positions.contains(position) => "stands for the same column as another",
                Some(position) => {
                    positions.push(*position);
                    continue;
                }
                None => "is computed",
            };
            let message = format!("column \"{name}\" of view \"{}\" {fault}, and takes no value", view.name);
            return Err(at.error(Code::ViewNotUpdatable, message));
        }
        Ok(positions)
    }

    /// Makes the new rows of `modify` keep to the view's WITH CHECK OPTION.
    pub fn restrict(&self, modify: Modify) -> Modify {
        let view_condition =
            self.view.as_ref().and_then(|view| Some((view.name.clone(), view.condition.clone()?)));
        Modify { view_condition, ..modify }
    }
}

fn places<'a>(listed: &[Name], columns: impl Iterator<Item = &'a str> + Clone) -> Result<Vec<usize>> {
    if listed.is_empty() { Ok((0..columns.count()).collect()) } else { names::places(listed, columns) }
}
