//! Prepared statements: what a Parse message makes.
//!
//! Invariant: a text's parse and plans are shared by the statements made from it, but each Parse describes it afresh.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use pgwire::messages::extendedquery::Parse;
use rowhash_core::pg_type::PgType;
use rowhash_core::{Code, DataType, Error, Result};
use rowhash_engine::{Parameter, Prepared};

use super::Conversation;
use super::answer::Columns;
use super::command::Command;
use super::named::Handle;
use super::route::{self, Route};
use crate::sqlstate::placed_after;
use crate::values::declared_type;

const GENERATION_TEXTS_MAX: usize = 64;
/// A longer text is mostly data, and seldom comes again.
const RECENT_TEXT_BYTES_MAX: usize = 8 << 10;
/// What the engine takes a parameter for if neither the client nor its place says.
const UNKNOWN: DataType = DataType::var_char(DataType::LENGTH_MAX);

pub struct Parsed {
    pub text: String,
    /// Of the statement in the text.
    pub range: Range<usize>,
    /// `None` if there is no statement.
    pub route: Option<Route>,
    pub prepared: Option<RefCell<Prepared>>,
}

pub struct Statement {
    pub parsed: Rc<Parsed>,
    /// As the client declared them, with 0 for those that it did not. A catalog query has them all.
    pub oids: Vec<u32>,
    /// One for each oid, for the engine.
    pub types: Vec<Option<DataType>>,
    pub columns: Option<Columns>,
    /// It is a CALL with a dynamic result set, which it may leave out or choose as it runs.
    pub is_dynamic: bool,
    /// As the client was last told, of it or of one of its portals. pgjdbc reads later portals by that.
    pub told: RefCell<Option<Columns>>,
}

/// Two generations of texts. One that is used moves to the newer, and the older goes when the newer is full.
#[derive(Default)]
pub struct Recent {
    newer: HashMap<String, Rc<Parsed>>,
    older: HashMap<String, Rc<Parsed>>,
}

impl Handle for Rc<Statement> {
    const NOUN: &'static str = "prepared statement";
    const COUNT_MAX: usize = 10_000;
    const MISSING: Code = Code::NoSuchStatement;
    const EXISTS: Code = Code::StatementExists;

    fn bytes(&self) -> usize {
        self.parsed.text.len() + self.oids.len() * size_of::<(u32, Option<DataType>)>()
    }
}

impl Statement {
    /// Whether a value has needed another type than its parameter was described with.
    pub fn is_refined_by(&self, parameters: &[Parameter]) -> bool {
        parameters
            .iter()
            .zip(&self.types)
            .any(|(parameter, &described)| Some(parameter.data_type()) != described)
    }

    pub fn described_oids(&self) -> Vec<u32> {
        let oid = |(index, &declared): (usize, &u32)| match self.types.get(index) {
            Some(&Some(data_type)) if declared == 0 => PgType::of(data_type).oid,
            _ => declared,
        };
        self.oids.iter().enumerate().map(oid).collect()
    }
}

impl Parsed {
    /// Counts an error's position in the whole text, given one that counts in the statement's body.
    pub fn placed(&self, error: Error) -> Error {
        let offset = self.route.as_ref().map_or(0, |route| route.body().0);
        placed_after(&self.text[..self.range.start + offset], error)
    }

    pub fn body(&self) -> Option<&Route> {
        self.route.as_ref().map(|route| route.body().1)
    }

    /// DDL is never planned the same way twice, and may hold a password.
    fn is_worth_keeping(&self) -> bool {
        let is_common =
            |command| ["SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "EXECUTE", "CALL"].contains(&command);
        self.text.len() <= RECENT_TEXT_BYTES_MAX
            && self.prepared.as_ref().is_some_and(|prepared| prepared.borrow().commands().all(is_common))
    }
}

impl Recent {
    fn get(&mut self, text: &str) -> Option<Rc<Parsed>> {
        self.newer.get(text).cloned().or_else(|| self.older.remove(text).inspect(|parsed| self.put(parsed)))
    }

    fn put(&mut self, parsed: &Rc<Parsed>) {
        if self.newer.len() == GENERATION_TEXTS_MAX {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(parsed.text.clone(), parsed.clone());
    }
}

impl Conversation<'_> {
    pub(super) fn parse(&mut self, message: Parse) -> Result<()> {
        let name = message.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        }
        let parsed = match self.recent.get(&message.query) {
            Some(parsed) => parsed,
            None => self.parse_text(message.query)?,
        };
        self.subject = Some(parsed.clone());
        let (oids, told) = (message.type_oids, RefCell::default());
        let mut statement =
            Statement { parsed, oids, types: Vec::new(), columns: None, is_dynamic: false, told };
        self.describe_statement(&mut statement).map_err(|error| statement.parsed.placed(error))?;
        statement.told.replace(statement.columns.clone());
        self.statements.insert(name, statement.into())
    }

    fn parse_text(&mut self, text: String) -> Result<Rc<Parsed>> {
        let mut parsed = Parsed { text, range: 0..0, route: None, prepared: None };
        let outcome = self.fill(&mut parsed);
        let parsed = self.subject.insert(parsed.into()).clone();
        outcome?;
        if parsed.is_worth_keeping() {
            self.recent.put(&parsed);
        }
        Ok(parsed)
    }

    fn fill(&self, parsed: &mut Parsed) -> Result<()> {
        parsed.range = match route::only_statement(&parsed.text) {
            Some(range) => range,
            None => match &route::statements(&parsed.text)[..] {
                [] => return Ok(()),
                [range] => range.clone(),
                _ => {
                    return Err(Error::new(
                        Code::Syntax,
                        "cannot insert multiple commands into a prepared statement",
                    )
                    .hint("Send them one by one, as a simple query, or in a macro."));
                }
            },
        };
        let route = parsed.route.insert(Route::within(&parsed.text, parsed.range.clone())?);
        if let (offset, Route::Engine) = route.body() {
            let prepared = self.session.prepare(&parsed.text[parsed.range.start + offset..parsed.range.end]);
            parsed.prepared = Some(prepared.map_err(|error| parsed.placed(error))?.into());
        }
        Ok(())
    }

    fn describe_statement(&mut self, statement: &mut Statement) -> Result<()> {
        let Statement { parsed, oids, types, columns, is_dynamic, .. } = statement;
        let Some(route) = &parsed.route else { return Ok(()) };
        self.admit(route)?;
        if let Some(prepared) = &parsed.prepared {
            *types = oids.iter().map(|&oid| declared_type(oid)).collect::<Result<_>>()?;
            (*columns, *is_dynamic) = self.describe_parameters(&mut prepared.borrow_mut(), oids, types)?;
        } else if let Some(Route::Catalog(query)) = parsed.body() {
            let (described, fields) = self.ask(|asker| query.describe(asker, oids))?;
            (*oids, *columns) = (described, Some(Columns::Listed(fields.into())));
        } else {
            *columns = self.columns_of_command(route)?;
        }
        if matches!(route, Route::Declare(..)) {
            *columns = None;
        }
        Ok(())
    }

    /// Gives every parameter a type. Also says whether the result is dynamic.
    fn describe_parameters(
        &mut self,
        prepared: &mut Prepared,
        oids: &mut Vec<u32>,
        types: &mut Vec<Option<DataType>>,
    ) -> Result<(Option<Columns>, bool)> {
        let used = prepared.parameter_count();
        let description = self.session.describe(prepared, &types[..used.min(types.len())])?;
        // Once it had run, its changes would have been committed.
        if description.results > Some(1) {
            return Err(super::extended::several_results());
        }
        let count = used.max(oids.len());
        oids.resize(count, 0);
        types.resize(count, None);
        for index in 0..count {
            // A declared interval learns its fields from its place.
            let data_type =
                description.parameters.get(index).copied().flatten().or(types[index]).unwrap_or(UNKNOWN);
            if types[index] != Some(data_type) {
                (oids[index], types[index]) = (0, Some(data_type));
            }
        }
        Ok((description.columns.map(Columns::Typed), description.results.is_some()))
    }

    /// A FETCH has the columns of whichever cursor has the name now, if one has.
    pub(super) fn columns_of_command(&mut self, route: &Route) -> Result<Option<Columns>> {
        Ok(match route {
            Route::Command(Command::Show(name)) => Some(self.show(name.as_deref())?.columns),
            Route::Command(Command::Fetch { cursor, is_move: false, .. }) => {
                self.portals.get(cursor).ok().and_then(|portal| portal.columns().cloned())
            }
            _ => None,
        })
    }
}
