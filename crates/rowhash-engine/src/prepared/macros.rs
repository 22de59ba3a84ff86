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
    replies: &'a mut Vec<Reply>,
    depth: usize,
    count: usize,
}

impl<'a> Calls<'a> {
    pub fn new(replies: &'a mut Vec<Reply>) -> Self {
        Self { replies, depth: 0, count: 0 }
    }

    pub fn add(&mut self, session: &mut Session, statement: &Statement, reply: Reply) {
        if let Reply::Done(activity) = reply {
            session.context.watch.count(Some(activity), activity.rows());
        }
        session.commands.push(statement.command());
        self.replies.push(reply);
    }

    /// Must be called between statements, so that a query fails before what follows it can commit.
    pub fn compute_last(&mut self) -> Result<()> {
        let is_pending = |reply: &mut Reply| matches!(reply, Reply::Rows(cursor) if !cursor.is_computed());
        if let Some(Reply::Rows(cursor)) = self.replies.pop_if(is_pending) {
            self.replies.push(Reply::Rows(cursor.computed()?));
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
        self.with_body(definition, calls, |session, body, calls| {
            body.values = arguments;
            let mut outcome = Ok(());
            for index in 0..body.statements.len() {
                let statement = &body.statements[index].0;
                if outcome.is_err() {
                    session.skip(statement);
                    continue;
                }
                let home = is_settled(definition, statement).then_some(&**definition);
                outcome = session.in_database_of(home, |session| body.run(session, index, calls));
                // A macro's errors must say that they are its own, so only USING can leave rows to compute.
                if !definition.name.is_empty() || index + 1 < body.statements.len() {
                    outcome = outcome.and_then(|()| calls.compute_last());
                }
            }
            outcome
        })
    }

    /// Lends the macro's statements to `work`, as one more of `calls`.
    pub(super) fn with_body<T>(
        &mut self,
        definition: &Arc<MacroDef>,
        calls: &mut Calls,
        work: impl FnOnce(&mut Self, &mut Prepared, &mut Calls) -> Result<T>,
    ) -> Result<T> {
        (calls.depth, calls.count) = (calls.depth + 1, calls.count + 1);
        if calls.depth > MACRO_DEPTH_MAX || calls.count > CALLS_MAX {
            let message = format!("an EXEC may lead to at most {CALLS_MAX} others, {MACRO_DEPTH_MAX} deep");
            return Err(Error::new(Code::Limit, message));
        }
        let outcome = self.body(definition).and_then(|(text, mut body)| {
            let outcome = work(self, &mut body, calls);
            if !body.has_definitions() {
                self.macros.put(text, body);
            }
            outcome
        });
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

    fn body(&mut self, definition: &Arc<MacroDef>) -> Result<(Box<str>, Prepared)> {
        let is_exact = self.context.session.exact;
        let is_current = |body: &Prepared| {
            body.is_exact == is_exact
                && body.within.as_ref().is_some_and(|own| Arc::ptr_eq(own, definition) || own == definition)
        };
        Ok(match self.macros.take(&definition.text).filter(|(_, body)| is_current(body)) {
            Some(cached) => cached,
            None => (definition.text.as_str().into(), self.database.plan(|| parse(definition, is_exact))?),
        })
    }

    /// Does `work` under the default database that the macro, if any, was made in.
    pub(super) fn in_database_of<T>(
        &mut self,
        home: Option<&MacroDef>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let other =
            home.map(|home| &home.default_database).filter(|&it| *it != self.context.session.database);
        let own = other.map(|other| self.replace_database(other.clone()));
        let outcome = work(self);
        own.into_iter().for_each(|own| _ = self.replace_database(own));
        outcome
    }

    fn replace_database(&mut self, database: String) -> String {
        std::mem::replace(&mut Arc::make_mut(&mut self.context.session).database, database)
    }
}

/// DDL is about the database of whoever runs it. Other names were settled when the macro was made.
pub fn is_settled(definition: &MacroDef, statement: &Statement) -> bool {
    !definition.name.is_empty() && !statement.is_definition()
}

impl Prepared {
    /// The statements of a macro, or of a request that starts with USING.
    pub fn body_of(definition: &MacroDef, is_exact: bool) -> Result<Vec<Statement>> {
        match rowhash_sql::parse_in_mode(&definition.text, is_exact)?.pop() {
            Some(Statement::Using(request)) => Ok(request.body),
            Some(Statement::Define(statement)) if matches!(*statement, Definition::Macro { .. }) => {
                let Definition::Macro { definition, .. } = *statement else {
                    unreachable!("it has just matched")
                };
                Ok(definition.body)
            }
            _ => Err(Error::new(Code::Damaged, "its text defines no macro")),
        }
    }
}

fn parse(definition: &Arc<MacroDef>, is_exact: bool) -> Result<Prepared> {
    let body = Prepared::body_of(definition, is_exact)?;
    Ok(Prepared {
        types: definition.parameters.iter().map(|parameter| parameter.data_type).collect(),
        within: Some(definition.clone()),
        ..Prepared::new("", is_exact, body, 0)
    })
}
