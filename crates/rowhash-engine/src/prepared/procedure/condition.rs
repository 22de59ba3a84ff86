//! A procedure's conditions: the status variables, handlers, SIGNAL and GET DIAGNOSTICS.
//!
//! Invariant: no handler runs for a cancel, or in a transaction that a failure has left half done.

use rowhash_core::procedure::sqlstate;
use rowhash_core::{Code, DataType, Error, Result, Value};
use rowhash_sql::ast::{self, Diagnostic, Handled, Handler, Operand, Position, Variable};

use super::Frame;
use super::flow::Flow;

const UNHANDLED: [Code; 4] = [Code::Cancelled, Code::SessionAborted, Code::ShuttingDown, Code::Internal];
/// Of a condition that was declared with none.
const USER_STATE: &str = "45000";

#[derive(Clone)]
pub struct Condition {
    pub error: Error,
    state: String,
    /// MESSAGE_TEXT, which does not say where it happened.
    message: String,
    /// CLASS_ORIGIN and SUBCLASS_ORIGIN, if SIGNAL has set them.
    origins: [Option<String>; 2],
    /// The site of its declaration, and its name.
    declared: Option<(usize, String)>,
    /// The depth of the procedure that declared it.
    depth: usize,
    /// It comes of an SQL statement, whose transaction must be rolled back.
    is_failure: bool,
}

/// Why a statement did not run to its end.
pub enum Stop {
    /// The handlers have yet to see it.
    Raised(Box<Condition>),
    /// It ends the procedure.
    Unhandled(Box<Condition>),
}

impl Stop {
    pub fn failure(error: Error) -> Self {
        Self::Raised(Condition { is_failure: true, ..error.into() }.into())
    }

    pub fn no_data() -> Self {
        Error::new(Code::NoData, "no row was found").into()
    }

    pub fn into_condition(self) -> Condition {
        let (Self::Raised(condition) | Self::Unhandled(condition)) = self;
        *condition
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Raised(Box::new(error.into()))
    }
}

impl From<Error> for Condition {
    fn from(error: Error) -> Self {
        let (state, message) = (sqlstate(error.code()), error.message().into());
        Self { error, state, message, origins: [None, None], declared: None, depth: 0, is_failure: false }
    }
}

impl Condition {
    fn class(&self) -> Handled {
        match &self.state[..2] {
            "01" => Handled::Warning,
            "02" => Handled::NotFound,
            _ => Handled::Exception,
        }
    }

    pub fn is_exception(&self) -> bool {
        self.class() == Handled::Exception
    }

    /// The handler for just this condition comes before that for its SQLSTATE, and that before the one for its class.
    fn handler<'h>(&self, handlers: &'h [Handler], depth: usize) -> Option<&'h Handler> {
        let rank = |handled: &Handled| match handled {
            Handled::One(one)
                if one.declared.is_some() && one.declared == self.declared && depth == self.depth =>
            {
                Some(0)
            }
            Handled::One(one) => (one.state.as_ref() == Some(&self.state)).then_some(1),
            class => (*class == self.class()).then_some(2),
        };
        let ranked =
            handlers.iter().filter_map(|it| Some((it.conditions.iter().filter_map(rank).min()?, it)));
        ranked.min_by_key(|&(rank, _)| rank).map(|(_, handler)| handler)
    }

    fn item(&self, item: Diagnostic) -> Value {
        let text = |text: &str| Value::Text(text.into());
        let origin = |at: usize| {
            let is_standard = matches!(self.state.as_bytes()[0], b'0'..=b'4' | b'A'..=b'H');
            text(self.origins[at].as_deref().unwrap_or(if is_standard { "ISO 9075" } else { "Teradata" }))
        };
        match item {
            Diagnostic::MessageText => text(&self.message),
            Diagnostic::MessageLength => Value::Exact(self.message.chars().count() as i128),
            Diagnostic::ReturnedSqlstate => text(&self.state),
            Diagnostic::ConditionIdentifier => {
                self.declared.as_ref().map_or(Value::Null, |(_, name)| text(name))
            }
            Diagnostic::ClassOrigin => origin(0),
            Diagnostic::SubclassOrigin => origin(1),
            _ => Value::Exact(1),
        }
    }
}

impl<'a> Frame<'a> {
    /// Must follow each SQL statement that raises no condition.
    pub(super) fn succeed(&mut self, activity_count: u64) {
        if self.last.take().is_some() || self.values[0] == Value::Null {
            (self.values[0], self.values[1]) = (Value::Text(b"00000".into()), Value::Exact(0));
        }
        self.values[2] = Value::Exact(activity_count.into());
    }

    /// `at` is the statement that raised it.
    pub(super) fn handle(&mut self, mut condition: Condition, at: Position) -> Result<Flow, Stop> {
        if condition.error.position().is_none() {
            condition.error = condition.error.at(at.line, at.column);
        }
        self.values[0] = Value::Text(condition.state.clone().into());
        (self.values[1], self.values[2]) = (Value::Exact(condition.error.number().into()), Value::Exact(0));
        self.last = Some(condition.clone());
        let mut entered = self.blocks.iter().enumerate().rev();
        let found = entered.find_map(|(level, it)| {
            let block: &'a ast::Block = it.block;
            Some((level, condition.handler(&block.handlers, self.depth)?))
        });
        let Some((level, handler)) = found.filter(|_| !UNHANDLED.contains(&condition.error.code())) else {
            return if condition.is_exception() {
                Err(Stop::Unhandled(condition.into()))
            } else {
                Ok(Flow::Next)
            };
        };
        if condition.is_failure && !self.session.recover(self.enclosure, &condition.error) {
            let hint =
                "No handler ran, since the caller's transaction was rolled back. Commit before the CALL.";
            condition.error = condition.error.hint(hint);
            return Err(Stop::Unhandled(condition.into()));
        }
        // The handler sees only what its block does, and the conditions that it raises go to the blocks around that.
        let blocks = self.blocks.split_off(level);
        let values = self.values.split_off(blocks[0].variables.count());
        let variables = std::mem::replace(&mut self.variables, blocks[0].variables.clone());
        let handled = self.handled.replace(Condition { is_failure: false, ..condition });
        let (flow, site) = (self.step(&handler.action), blocks[0].site);
        (self.variables, self.handled) = (variables, handled);
        self.values.extend(values);
        self.blocks.extend(blocks);
        let flow = flow?;
        self.succeed(0);
        Ok(if flow == Flow::Next && handler.exits { Flow::Leave(site) } else { flow })
    }

    pub(super) fn signal(
        &mut self,
        named: Option<&ast::Condition>,
        is_resignal: bool,
        items: &[(Diagnostic, Operand)],
    ) -> Result<(), Stop> {
        let mut condition = match (&self.handled, named) {
            (None, _) if is_resignal => {
                let error = Error::new(Code::Signalled, "RESIGNAL stands outside any handler");
                return Err(Stop::Raised(Condition { state: "0K000".into(), ..error.into() }.into()));
            }
            (_, Some(ast::Condition { state, declared })) => {
                let state = state.clone().unwrap_or(USER_STATE.into());
                let message = match declared {
                    Some((_, name)) => format!("condition \"{name}\" was signalled"),
                    None => format!("SQLSTATE {state} was signalled"),
                };
                let error = Error::new(Code::Signalled, message);
                Condition { state, declared: declared.clone(), depth: self.depth, ..error.into() }
            }
            (handled, None) => handled.clone().expect("only RESIGNAL needs no condition"),
        };
        for (item, value) in items {
            let Some(text) = self.text(value)? else { continue };
            match item {
                Diagnostic::ClassOrigin => condition.origins[0] = Some(text),
                Diagnostic::SubclassOrigin => condition.origins[1] = Some(text),
                _ => {
                    let error = Error::new(condition.error.code(), &text);
                    condition.error = error.detail(format!("Its SQLSTATE is {}.", condition.state));
                    condition.message = text;
                }
            }
        }
        Err(Stop::Raised(condition.into()))
    }

    pub(super) fn diagnostics(
        &mut self,
        number: Option<&Operand>,
        items: &[(Variable, Diagnostic)],
    ) -> Result<(), Stop> {
        if number.map(|number| self.value(number)).transpose()?.is_some_and(|(it, _)| it != Value::Exact(1)) {
            let error = Error::new(Code::BadArgument, "only the first condition has diagnostics");
            return Err(Stop::Raised(Condition { state: "35000".into(), ..error.into() }.into()));
        }
        for (variable, item) in items {
            // A handler often logs a row before it asks what it was started for.
            let condition = self.last.as_ref().or(self.handled.as_ref());
            let value = match item {
                Diagnostic::Number => Value::Exact(condition.is_some().into()),
                Diagnostic::More => Value::Text(b"N".into()),
                Diagnostic::RowCount => self.values[2].clone(),
                Diagnostic::TransactionActive => Value::Exact(self.session.has_open_transaction().into()),
                _ => condition.map_or(Value::Null, |condition| condition.item(*item)),
            };
            let is_text = matches!(value, Value::Text(_));
            let data_type = match value {
                Value::Null => DataType::Null,
                _ if is_text => DataType::var_char(DataType::LENGTH_MAX),
                _ => DataType::BigInt,
            };
            let (place, value) = self.converted(variable, value, (data_type, None), is_text)?;
            self.values[place] = value;
        }
        Ok(())
    }
}
