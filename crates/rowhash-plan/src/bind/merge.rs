//! MERGE: one join of the source to the table, of the kind that its branches need.
//!
//! Invariant: a value that can fail is worked out only for the rows of its own branch.

use rowhash_core::Result;
use rowhash_core::exact::Extension;
use rowhash_core::rights::Rights;
use rowhash_expr::{Expr, build};
use rowhash_sql::ast::{self, WhenMatched};

use super::update::{Changed, Found};
use super::{Binder, Computed, Matched, Modify, RowSource, Verb};
use crate::logical::{JoinKind, Plan};
use crate::walk::substitute;

impl<'a> Binder<'a> {
    pub(super) fn merge(mut self, merge: &'a ast::Merge) -> Result<Modify> {
        let matched = match merge.matched {
            Some(WhenMatched::Update(_)) => Rights::UPDATE,
            Some(WhenMatched::Delete) => Rights::DELETE,
            None => Rights::NONE,
        };
        let needs = if merge.not_matched.is_some() { matched | Rights::INSERT } else { matched };
        let mut found = self.scan_target(&merge.table, merge.alias.as_ref(), needs)?;
        let source = self.from(std::slice::from_ref(&merge.source))?;
        let mut on = self.clause(Some(&merge.on), Some("ON"))?;
        let mut changed = match &merge.matched {
            Some(WhenMatched::Update(set)) => Some(self.assignments(&found.target, set)?),
            Some(WhenMatched::Delete) => Some(Changed::DELETE),
            None => None,
        };
        if let Some(subquery) = self.take_subqueries().first() {
            return Err(subquery
                .at
                .unsupported("a subquery in a MERGE's ON or SET")
                .hint("Put it in USING."));
        }
        let mut inserted = None;
        if let Some(ast::WhenNotMatched { columns, values }) = &merge.not_matched {
            // There is no row of the table to see.
            let block = self.block();
            (block.hidden, block.bars_aggregates) = (1, Some("VALUES"));
            let lineup = self.lineup(&found.target, columns, values[0].at)?;
            inserted = Some(self.row_of_values(&lineup, values)?);
        }
        if self.exact() && !fixes_row_key(&found, &on, changed.as_ref(), inserted.as_deref())? {
            self.extension(Extension::LooseMerge, merge.on.at)?;
        }

        // With the constants in place of the source's columns, ON can pick one row hash.
        let constants = one_constant_row(&source);
        if let Some(constants) = constants {
            let updated = changed.iter_mut().flat_map(|changed| &mut changed.values);
            for expr in on.iter_mut().chain(updated).chain(inserted.iter_mut().flatten()) {
                substitute(expr, |id| constants.iter().find(|(made, _)| *made == id).map(|(_, c)| c.clone()));
                *expr = std::mem::replace(expr, build::null()).fold();
            }
        }
        let table = found.target.table.clone();
        match (changed, inserted) {
            (None, inserted) => {
                let values =
                    table.columns.iter().map(|column| &*column.name).zip(inserted.into_iter().flatten());
                let rows = self.rows_of(source.join(JoinKind::Anti, found.plan, on), values)?;
                Ok(found.target.restrict(Modify { verb: Verb::Merge, ..Modify::copy(table, rows) }))
            }
            (Some(changed), inserted) if constants.is_some() => {
                found.plan = found.plan.filter(on);
                let insert = inserted.map(|row| Modify::insert(table, RowSource::Expressions(vec![row])));
                let else_insert = insert.map(|insert| found.target.restrict(insert).into());
                Ok(Modify { else_insert, ..self.change(Verb::Merge, found, changed, None)? })
            }
            (Some(mut changed), mut inserted) => {
                let mut kind = JoinKind::Inner;
                if let Some(inserted) = &mut inserted {
                    kind = JoinKind::Left;
                    let is_new = build::is_null(self.columns.expr(found.address));
                    only_where(&is_new, inserted)?;
                    only_where(&build::not(is_new)?, &mut changed.values)?;
                }
                let found = Found { plan: source.join(kind, found.plan, on), ..found };
                self.change(Verb::Merge, found, changed, inserted)
            }
        }
    }
}

/// Teradata's rule: ON equates each column of the primary index and the partitioning with a value
/// from the source, and neither branch gives that column a value from elsewhere.
fn fixes_row_key(
    found: &Found,
    on: &[Expr],
    changed: Option<&Changed>,
    inserted: Option<&[Expr]>,
) -> Result<bool> {
    let is_fixed = |&position: &usize| {
        let Some(fixed) = found.fixed(position, on).map(Expr::columns) else { return false };
        let updated = changed.and_then(|Changed { matched, values }| match matched {
            Matched::Update { assigned } => assigned.binary_search(&position).ok().map(|at| &values[at]),
            Matched::Delete => None,
        });
        let is_itself =
            |value: &&Expr| value.as_column().is_some_and(|id| found.positions.get(&id) == Some(&position));
        let mut values =
            updated.filter(|value| !is_itself(value)).into_iter().chain(inserted.map(|row| &row[position]));
        values.all(|value| value.columns() == fixed)
    };
    Ok(found.row_key()?.is_some_and(|key| key.iter().all(is_fixed)))
}

/// The columns of a source that is one row of literals and parameters.
fn one_constant_row(source: &Plan) -> Option<&Computed> {
    let Plan::Compute { input, columns } = source else { return None };
    (matches!(**input, Plan::OneRow) && columns.iter().all(|(_, value)| value.args.is_empty()))
        .then_some(columns)
}

fn only_where(condition: &Expr, values: &mut [Expr]) -> Result<()> {
    for value in values.iter_mut().filter(|value| value.can_fail()) {
        *value = build::case(vec![(condition.clone(), std::mem::replace(value, build::null()))], None)?;
    }
    Ok(())
}
