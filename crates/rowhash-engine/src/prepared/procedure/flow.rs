//! Walks a procedure's statements.
//!
//! Invariant: each way out of a block or loop takes its variables out of sight, and closes its cursors.

use std::sync::Arc;

use rowhash_core::{Code, Error, Result, Value};
use rowhash_plan::{Control, Variables};
use rowhash_sql::ast::{Block, Name, Operand, Step, StepKind};

use super::condition::Stop;
use super::{Entered, Frame};
use crate::Database;

/// Where to go on from a statement. The numbers are the sites of blocks and loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    Leave(usize),
    Iterate(usize),
}

impl<'a> Frame<'a> {
    /// Runs it, and the handler of any condition that it raises.
    pub(super) fn step(&mut self, step: &'a Step) -> Result<Flow, Stop> {
        // A thread with a small stack gets a large one once, rather than one for each query.
        stacker::maybe_grow(Database::STACK_BYTES / 2, 2 * Database::STACK_BYTES, || {
            match self.perform(step) {
                Ok(Flow::Leave(site)) if site == step.site => Ok(Flow::Next),
                Err(Stop::Raised(condition)) => self.handle(*condition, step.at),
                other => other,
            }
        })
    }

    fn steps(&mut self, steps: &'a [Step]) -> Result<Flow, Stop> {
        for step in steps {
            let flow = self.step(step)?;
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn perform(&mut self, step: &'a Step) -> Result<Flow, Stop> {
        match &step.kind {
            StepKind::Block(block) => return self.block(block, step.site),
            StepKind::Choice { tests, branches, otherwise } => {
                return self.choice(tests, branches, otherwise.as_deref());
            }
            StepKind::Loop { only_while, body, until } => {
                return self.repeat(only_while.as_ref(), body, until.as_ref(), step.site);
            }
            StepKind::For { row, cursor, body } => return self.for_each_row(row, *cursor, body, step.site),
            StepKind::Leave(site) => return Ok(Flow::Leave(*site)),
            StepKind::Iterate(site) => return Ok(Flow::Iterate(*site)),
            StepKind::Request(steps) => self.request(steps),
            StepKind::Sql(statement) => self.sql(statement, step.site),
            StepKind::SelectInto(query, into) => self.select_into(query, into, step.site),
            StepKind::Set(variable, value) => self.set(variable, value),
            StepKind::Open { cursor, using } => self.open(*cursor, using),
            StepKind::Fetch { cursor, is_first, into } => self.fetch(*cursor, *is_first, into),
            StepKind::Close(cursor) => self.close(*cursor),
            StepKind::Prepare(statement, text) => self.prepare(*statement, text),
            StepKind::Execute { statement, using } => self.execute(*statement, using),
            StepKind::Deallocate(statement) => self.deallocate(*statement),
            StepKind::Immediate(text) => self.immediate(text, step.site),
            StepKind::Signal { condition, is_resignal, items } => {
                self.signal(condition.as_ref(), *is_resignal, items)
            }
            StepKind::Diagnostics { number, items } => self.diagnostics(number.as_ref(), items),
        }
        .map(|()| Flow::Next)
    }

    pub(super) fn block_variables(&mut self, block: &Block, site: usize) -> Result<Arc<Variables>> {
        let (kept, outer) = (&mut self.sites.at(site, &self.variables).inner, &self.variables);
        if let Some(inner) = kept {
            return Ok(inner.clone());
        }
        let inner = outer.with_block(block, &self.session.transaction()?.catalog())?;
        Ok(kept.insert(inner).clone())
    }

    /// Does `work` with more variables in sight, which start as NULL.
    fn with_variables<T>(&mut self, inner: Arc<Variables>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.values.resize(inner.count(), Value::Null);
        let outer = std::mem::replace(&mut self.variables, inner);
        let outcome = work(self);
        self.values.truncate(outer.count());
        self.variables = outer;
        outcome
    }

    fn block(&mut self, block: &'a Block, site: usize) -> Result<Flow, Stop> {
        let variables = self.block_variables(block, site)?;
        block.cursors.iter().for_each(|&cursor| self.cursors[cursor] = (variables.clone(), None));
        let flow = self.with_variables(variables.clone(), |frame| {
            let flow = frame.steps(&block.defaults)?;
            if flow != Flow::Next {
                return Ok(flow);
            }
            frame.blocks.push(Entered { block, site, variables });
            let flow = frame.steps(&block.body);
            frame.blocks.pop();
            flow
        })?;
        block.cursors.iter().try_for_each(|&cursor| self.retire(cursor))?;
        Ok(flow)
    }

    fn request(&mut self, steps: &'a [Step]) -> Result<(), Stop> {
        self.control(Control::Begin)?;
        for step in steps {
            match self.perform(step) {
                Err(Stop::Raised(condition)) if !condition.is_exception() => {}
                other => _ = other?,
            }
        }
        self.control(Control::End)
    }

    /// The number that a test gives, if it is met.
    fn test(&mut self, test: &Operand) -> Result<Option<usize>, Stop> {
        Ok(if let (Value::Exact(number), _) = self.value(test)? { Some(number as usize) } else { None })
    }

    fn choice(
        &mut self,
        tests: &[Operand],
        branches: &'a [Vec<Step>],
        otherwise: Option<&'a [Step]>,
    ) -> Result<Flow, Stop> {
        for test in tests {
            if let Some(branch) = self.test(test)? {
                return self.steps(&branches[branch]);
            }
        }
        let unmet = || Error::new(Code::CaseNotFound, "no WHEN of this CASE is met, and it has no ELSE");
        self.steps(otherwise.ok_or_else(unmet)?)
    }

    /// Runs a loop's body once. It gives a flow if that ends the loop.
    fn round(&mut self, body: &'a [Step], site: usize) -> Result<Option<Flow>, Stop> {
        self.session.interrupt().check()?;
        Ok(Some(self.steps(body)?).filter(|&flow| flow != Flow::Next && flow != Flow::Iterate(site)))
    }

    fn repeat(
        &mut self,
        only_while: Option<&Operand>,
        body: &'a [Step],
        until: Option<&Operand>,
        site: usize,
    ) -> Result<Flow, Stop> {
        while only_while.map_or(Ok(Some(0)), |test| self.test(test))?.is_some() {
            if let Some(flow) = self.round(body, site)? {
                return Ok(flow);
            }
            if until.map_or(Ok(None), |test| self.test(test))?.is_some() {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn for_each_row(
        &mut self,
        row: &Name,
        cursor: usize,
        body: &'a [Step],
        site: usize,
    ) -> Result<Flow, Stop> {
        let mut rows = self.rows_of(cursor, &[], true)?;
        let (columns, first) = (rows.columns(), self.variables.count());
        let kept = &mut self.sites.at(site, &self.variables).inner;
        kept.take_if(|inner| inner.own() != columns);
        let inner = kept.get_or_insert_with(|| self.variables.with_row(row, columns)).clone();
        self.with_variables(inner, |frame| {
            while let Some(values) = rows.next_row()? {
                frame.values.splice(first.., values);
                if let Some(flow) = frame.round(body, site)? {
                    return Ok(flow);
                }
            }
            Ok(Flow::Next)
        })
    }
}
