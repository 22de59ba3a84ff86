//! Finds the faults of a procedure when it is created.
//!
//! Invariant: it refuses only what would fail when it ran. Tables and rights that are missing may yet come.

use std::sync::Arc;

use rowhash_core::{Code, ColumnDef, Result};
use rowhash_sql::ast::{
    CursorSource, Operand, OperandSource, Procedure, Statement, Step, StepKind, Variable,
};

use super::{Variables, bind_in_procedure, bind_operand};
use crate::Catalog;

const CERTAIN: [Code; 9] = [
    Code::Syntax,
    Code::Unsupported,
    Code::NoSuchColumn,
    Code::NoSuchQualifiedColumn,
    Code::AmbiguousColumn,
    Code::NotGrouped,
    Code::TooFewValues,
    Code::TooManyValues,
    Code::BadCallArguments,
];

#[derive(Clone)]
struct Check<'a> {
    procedure: &'a Procedure,
    catalog: &'a dyn Catalog,
    variables: Arc<Variables>,
    /// Whether its tables will be those that there are now.
    knows_tables: bool,
}

pub fn body(
    procedure: &Procedure,
    catalog: &dyn Catalog,
    variables: Arc<Variables>,
    is_at_home: bool,
) -> Result<()> {
    Check { procedure, catalog, variables, knows_tables: is_at_home && !procedure.may_define }
        .step(&procedure.body)
}

impl Check<'_> {
    fn steps(&self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&self, step: &Step) -> Result<()> {
        match &step.kind {
            StepKind::Sql(statement) => self.statement(statement).map(drop),
            StepKind::SelectInto(query, into) => self.statement(query).and(self.assigned(into)),
            StepKind::Set(variable, value) => self.assigned([variable]).and(self.operands([value])),
            StepKind::Block(block) => {
                let inner =
                    Self { variables: self.variables.with_block(block, self.catalog)?, ..self.clone() };
                inner.steps(&block.defaults)?;
                block.cursors.iter().try_for_each(|&cursor| inner.cursor(cursor).map(drop))?;
                block.handlers.iter().try_for_each(|handler| inner.step(&handler.action))?;
                inner.steps(&block.body)
            }
            StepKind::Request(steps) => self.steps(steps),
            StepKind::Choice { tests, branches, otherwise } => {
                self.operands(tests)?;
                branches.iter().chain(otherwise).try_for_each(|steps| self.steps(steps))
            }
            StepKind::Loop { only_while, body, until } => {
                self.operands(only_while.iter().chain(until)).and_then(|()| self.steps(body))
            }
            StepKind::For { row, cursor, body } => match self.cursor(*cursor)? {
                Some(columns) => {
                    Self { variables: self.variables.with_row(row, columns), ..self.clone() }.steps(body)
                }
                None => Ok(()),
            },
            StepKind::Open { using, .. } | StepKind::Execute { using, .. } => self.operands(using),
            StepKind::Fetch { into, .. } => self.assigned(into),
            StepKind::Prepare(_, text) | StepKind::Immediate(text) => self.operands([text]),
            StepKind::Signal { items, .. } => self.operands(items.iter().map(|(_, value)| value)),
            StepKind::Diagnostics { number, items } => {
                self.operands(number).and(self.assigned(items.iter().map(|(variable, _)| variable)))
            }
            StepKind::Leave(_) | StepKind::Iterate(_) | StepKind::Close(_) | StepKind::Deallocate(_) => {
                Ok(())
            }
        }
    }

    /// Gives the columns of a query, if they can be known.
    fn statement(&self, statement: &Statement) -> Result<Option<Vec<ColumnDef>>> {
        if !self.knows_tables {
            return Ok(None);
        }
        match bind_in_procedure(statement, self.catalog, &self.variables, true) {
            Ok(bound) => Ok(bound.action.query().map(|query| {
                query
                    .outputs
                    .iter()
                    .map(|(id, name)| ColumnDef::new(name, query.columns.data_type(*id)))
                    .collect()
            })),
            Err(error) if CERTAIN.contains(&error.code()) => Err(error),
            Err(_) => Ok(None),
        }
    }

    fn cursor(&self, cursor: usize) -> Result<Option<Vec<ColumnDef>>> {
        match &self.procedure.cursors[cursor].source {
            CursorSource::Query(query) => self.statement(query),
            CursorSource::Prepared(_) => Ok(None),
        }
    }

    fn operands<'o>(&self, operands: impl IntoIterator<Item = &'o Operand>) -> Result<()> {
        operands.into_iter().try_for_each(|operand| match &operand.source {
            OperandSource::Query(query) => self.statement(query).map(drop),
            OperandSource::Plain(value) => match bind_operand(value, self.catalog, &self.variables, None) {
                Err(error) if CERTAIN.contains(&error.code()) => Err(error),
                _ => Ok(()),
            },
        })
    }

    fn assigned<'v>(&self, variables: impl IntoIterator<Item = &'v Variable>) -> Result<()> {
        variables
            .into_iter()
            .try_for_each(|it| self.variables.assignable(it.qualifier.as_ref(), &it.name).map(drop))
    }
}
