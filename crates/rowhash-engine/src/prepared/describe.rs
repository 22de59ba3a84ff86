//! What a request takes and gives, found without running it.
//!
//! Invariant: nothing is locked, and the plans that are made stay with the request for its next run.

use std::sync::Arc;

use rowhash_core::temporal::{IntervalType, Unit};
use rowhash_core::{DataType, Result};
use rowhash_plan::{Action, infer_parameters};
use rowhash_sql::ast::Statement;

use super::Prepared;
use super::macros::{Calls, is_settled};
use super::plans::Basis;
use super::procedure::output_columns;
use crate::transaction::Transaction;
use crate::{Description, Session};

/// Sets of given types. The oldest makes way.
const DESCRIPTIONS_MAX: usize = 8;

pub(super) type Columns = Option<Arc<[(String, DataType)]>>;

pub struct Described {
    given: Vec<Option<DataType>>,
    basis: Basis,
    description: Description,
}

impl Prepared {
    pub(crate) fn describe(
        &mut self,
        session: &mut Session,
        given: &[Option<DataType>],
    ) -> Result<Description> {
        self.follow_mode(session)?;
        // These must be described even in a failed transaction, which they may end.
        if self.statements.iter().all(|(statement, _)| matches!(statement, Statement::Control(_))) {
            return Ok(Description { parameters: Vec::new(), columns: None, results: None });
        }
        let transaction = session.transaction()?;
        self.described.retain(|old| old.basis.holds(transaction));
        if let Some(old) = self.described.iter().find(|old| old.given == given) {
            return Ok(old.description.clone());
        }
        let basis = Basis::of(transaction);
        let parameters = self.parameter_types(transaction, given)?;
        let text = DataType::var_char(DataType::LENGTH_MAX);
        self.types = parameters.iter().map(|known| known.unwrap_or(text)).collect();
        let columns = self.first_columns(session, &mut Calls::new(&mut Vec::new()))?;
        let mut description = Description { parameters, columns, results: None };
        if let [(statement @ Statement::Call(_), plans)] = &mut self.statements[..]
            && let Action::Call(call) =
                plans.current(session.transaction()?, statement, &self.types, None.into())?.action()
            && let Some(procedure) = call.definition.procedure.as_ref().filter(|it| it.result_sets > 0)
        {
            description.results =
                Some(usize::from(procedure.result_sets) + usize::from(!call.outputs.is_empty()));
            description.columns = description.columns.or_else(|| session.result_columns(&call.definition));
        }
        if self.described.len() == DESCRIPTIONS_MAX {
            self.described.remove(0);
        }
        self.described.push(Described { given: given.to_vec(), basis, description: description.clone() });
        Ok(description)
    }

    fn parameter_types(
        &self,
        transaction: &Transaction,
        given: &[Option<DataType>],
    ) -> Result<Vec<Option<DataType>>> {
        // A client declares an interval without its fields, so its place must give those.
        let is_settled = |data_type: &DataType| !matches!(data_type, DataType::Interval(_));
        let mut types: Vec<_> = (0..self.types.len()).map(|at| given.get(at)?.filter(is_settled)).collect();
        self.sizes.0.keys().for_each(|&at| _ = types[at].get_or_insert(DataType::BigInt));
        for (statement, _) in &self.statements {
            if types.contains(&None) {
                transaction.database().plan(|| {
                    infer_parameters(statement, &transaction.catalog(), &mut types);
                    Ok(())
                })?;
            }
        }
        for (found, given) in types.iter_mut().zip(given) {
            let Some(DataType::Interval(fields)) = *given else { continue };
            *found = Some(DataType::Interval(match *found {
                Some(DataType::Interval(implied)) => implied,
                // The days that are added to a DATE.
                Some(DataType::Integer) => {
                    IntervalType { first: Unit::Day, last: Unit::Day, fraction: 0, ..fields }
                }
                _ => fields,
            }));
        }
        Ok(types)
    }

    /// Plans the statements up to the first that gives rows.
    fn first_columns(&mut self, session: &mut Session, calls: &mut Calls) -> Result<Columns> {
        let (within, mut follows_definition) = (self.within.as_deref(), false);
        for (statement, plans) in &mut self.statements {
            follows_definition |= statement.is_definition();
            if statement.is_definition() || matches!(statement, Statement::Control(_)) {
                continue;
            }
            let home = within.filter(|within| is_settled(within, statement));
            let columns = session.in_database_of(home, |session| {
                let kept = plans.current(session.transaction()?, statement, &self.types, within.into())?;
                match kept.action() {
                    Action::Execute { definition, .. } => {
                        session.with_body(definition, calls, |session, body, calls| {
                            body.first_columns(session, calls)
                        })
                    }
                    Action::Call(call) => Ok(output_columns(&call.definition, &call.outputs)),
                    _ => Ok(kept.columns()),
                }
            });
            plans.drop_fleeting();
            match columns {
                Ok(None) => {}
                // It may need what that definition would have made.
                Err(_) if follows_definition => break,
                found => return found,
            }
        }
        Ok(None)
    }
}
