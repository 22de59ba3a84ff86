//! Runs a macro, or a request that starts with USING: its statements are a prepared request whose
//! parameters are the arguments.
//!
//! Invariant: they are part of the request that calls them, and so of its transaction.

use std::sync::Arc;

use rowhash_core::object::MacroDef;
use rowhash_core::{Code, Error, Result, Value};
use rowhash_sql::ast::{Definition, Statement};

use super::Prepared;
use crate::{Reply, Session};

const MACRO_DEPTH_MAX: usize = 16;
/// Macros that each call the next several times would otherwise run for ever.
const CALLS_MAX: usize = 10_000;

/// A statement of a request, with all the macros that it has led to.
pub struct Calls<'a> {
    pub replies: &'a mut Vec<Reply>,
    pub depth: usize,
    pub count: usize,
}

impl Calls<'_> {
    pub fn add(&mut self, session: &mut Session, statement: &Statement, reply: Reply) {
        if let Reply::Done(activity) = reply {
            session.note(activity);
        }
        session.commands.push(statement.command());
        self.replies.push(reply);
    }

    /// Must be called between statements, so that a query fails before what follows it can commit.
    pub fn compute_last(&mut self) -> Result<()> {
        let is_pending = |reply: &mut Reply| matches!(reply, Reply::Rows(cursor) if !cursor.is_computed());
        if let Some(Reply::Rows(cursor)) = self.replies.pop_if(is_pending) {
            self.replies.push(Reply::Rows(cursor.collect()?.into()));
        }
        Ok(())
    }
}

impl Session {
    pub(super) fn run_macro(
        &mut self,
        definition: &Arc<MacroDef>,
        arguments: Vec<Value>,
        calls: &mut Calls,
    ) -> Result<()> {
        (calls.depth, calls.count) = (calls.depth + 1, calls.count + 1);
        if calls.depth > MACRO_DEPTH_MAX || calls.count > CALLS_MAX {
            let message = format!("an EXEC may lead to at most {CALLS_MAX} others, {MACRO_DEPTH_MAX} deep");
            return Err(Error::new(Code::Limit, message));
        }
        let is_null = |&(_, value): &(_, &Value)| *value == Value::Null;
        if let Some((parameter, _)) = definition
            .parameters
            .iter()
            .zip(&arguments)
            .filter(is_null)
            .find(|(parameter, _)| !parameter.nullable)
        {
            let message = format!("parameter \"{}\" is NOT NULL, so it needs a value", parameter.name);
            return Err(Error::new(Code::NotNullOmitted, message));
        }
        let outcome = self.run_body(definition, arguments, calls);
        calls.depth -= 1;
        outcome.map_err(|mut error| match &*definition.name {
            "" => error,
            // Its text is the user's whole message.
            _ if error.code() == Code::ConditionalAbort => {
                error.take_position();
                error
            }
            name => error.within(format_args!("in macro {}.{name}", definition.database)),
        })
    }

    fn run_body(
        &mut self,
        definition: &Arc<MacroDef>,
        arguments: Vec<Value>,
        calls: &mut Calls,
    ) -> Result<()> {
        let is_exact = self.context.session.exact;
        let is_current = |body: &Prepared| {
            body.is_exact == is_exact
                && body.within.as_ref().is_some_and(|own| Arc::ptr_eq(own, definition) || own == definition)
        };
        let (text, mut body) = match self.macros.take(&definition.text).filter(|(_, body)| is_current(body)) {
            Some(cached) => cached,
            None => (definition.text.as_str().into(), self.database.plan(|| parse(definition, is_exact))?),
        };
        body.values = arguments;
        let mut outcome = Ok(());
        for index in 0..body.statements.len() {
            let statement = &body.statements[index].0;
            if outcome.is_err() {
                self.skip(statement);
                continue;
            }
            // DDL is about the database of whoever runs it. Other names were settled when the macro was made.
            let is_settled = !definition.name.is_empty()
                && !statement.is_definition()
                && self.context.session.database != definition.default_database;
            let own = is_settled.then(|| self.replace_database(definition.default_database.clone()));
            outcome = body.run(self, index, calls);
            // A macro's errors must say that they are its own, so only USING can leave rows to compute.
            if !definition.name.is_empty() || index + 1 < body.statements.len() {
                outcome = outcome.and_then(|()| calls.compute_last());
            }
            own.into_iter().for_each(|own| _ = self.replace_database(own));
        }
        if !body.has_definitions() {
            self.macros.put(text, body);
        }
        outcome
    }

    fn replace_database(&mut self, database: String) -> String {
        std::mem::replace(&mut Arc::make_mut(&mut self.context.session).database, database)
    }
}

fn parse(definition: &Arc<MacroDef>, is_exact: bool) -> Result<Prepared> {
    let body = match rowhash_sql::parse_in_mode(&definition.text, is_exact)?.pop() {
        Some(Statement::Using(request)) => request.body,
        Some(Statement::Define(statement)) if matches!(*statement, Definition::Macro { .. }) => {
            let Definition::Macro { definition, .. } = *statement else {
                unreachable!("it has just matched")
            };
            definition.body
        }
        _ => return Err(Error::new(Code::Damaged, "its text defines no macro")),
    };
    Ok(Prepared {
        types: definition.parameters.iter().map(|parameter| parameter.data_type).collect(),
        within: Some(definition.clone()),
        ..Prepared::new("", is_exact, body, 0)
    })
}
