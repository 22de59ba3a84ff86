//! The extended query messages, and the portals that Bind makes.
//!
//! Invariant: rows are sent only if they have the columns that the client was told of.

use std::rc::Rc;

use bytes::Bytes;
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, ParseComplete, TARGET_TYPE_BYTE_PORTAL as PORTAL,
    TARGET_TYPE_BYTE_STATEMENT as STATEMENT,
};
use pgwire::messages::response::EmptyQueryResponse;
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use rowhash_core::{Code, Error, Result};
use rowhash_engine::Parameter;
use rowhash_pgcatalog::Argument;

use super::Conversation;
use super::answer::{Answer, Columns, Rows, Source, Tag, Turn, is_binary};
use super::command::Command;
use super::named::Handle;
use super::perform::Call;
use super::route::Route;
use super::statement::Statement;
use crate::sqlstate::{placed_after, unplaced};
use crate::values;

pub struct Portal {
    pub stage: Stage,
    pub formats: Vec<i16>,
    pub life: Life,
    pub bytes: usize,
}

pub enum Stage {
    Bound(Bound),
    Started(Rows),
    /// It has been run so as to be described, and gave no rows.
    Answered(Tag),
    /// It has run, and gave no rows.
    Done,
}

pub struct Bound {
    statement: Rc<Statement>,
    /// The engine takes these, and the catalog the values as they came.
    parameters: Vec<Parameter>,
    values: Vec<Option<Bytes>>,
    value_formats: Vec<i16>,
    /// As the client was last told.
    columns: Option<Columns>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Transaction,
    /// WITH HOLD, in the transaction that declared it.
    Holding,
    Session,
}

impl Handle for Portal {
    const NOUN: &'static str = "portal";
    const COUNT_MAX: usize = 256;
    const MISSING: Code = Code::NoSuchPortal;
    const EXISTS: Code = Code::PortalExists;

    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Portal {
    pub fn is_suspended(&self) -> bool {
        matches!(&self.stage, Stage::Started(rows) if !matches!(rows.source, Source::Ended))
    }

    pub fn columns(&self) -> Option<&Columns> {
        match &self.stage {
            Stage::Bound(bound) => bound.columns.as_ref(),
            Stage::Started(rows) => Some(&rows.columns),
            Stage::Answered(_) | Stage::Done => None,
        }
    }
}

impl Conversation<'_> {
    pub(super) fn extended(&mut self, message: Frontend) -> Result<()> {
        match message {
            Frontend::Parse(parse) => {
                self.timed(|this| this.parse(parse))?;
                self.wire.send(Backend::ParseComplete(ParseComplete::new()))
            }
            Frontend::Bind(bind) => {
                self.bind(bind)?;
                self.wire.send(Backend::BindComplete(BindComplete::new()))
            }
            Frontend::Describe(describe) if describe.target_type == STATEMENT => {
                let statement = self.statements.get(describe.name.as_deref().unwrap_or(""))?.clone();
                let columns = self.current_columns(&statement, None)?;
                statement.told.replace(columns.clone());
                self.wire.send(Backend::ParameterDescription(ParameterDescription::new(
                    statement.described_oids(),
                )))?;
                self.send_description(columns.as_ref(), &[])
            }
            Frontend::Describe(describe) if describe.target_type == PORTAL => {
                self.describe_portal(describe.name.unwrap_or_default())
            }
            Frontend::Execute(execute) => {
                let rows_max = if execute.max_rows > 0 { execute.max_rows as u64 } else { u64::MAX };
                self.timed(|this| this.execute(execute.name.unwrap_or_default(), rows_max))
            }
            Frontend::Close(close) if [STATEMENT, PORTAL].contains(&close.target_type) => {
                let name = close.name.as_deref().unwrap_or("");
                match close.target_type {
                    STATEMENT => drop(self.statements.remove(name)),
                    _ => drop(self.portals.remove(name)),
                }
                self.wire.send(Backend::CloseComplete(CloseComplete::new()))
            }
            _ => Err(protocol("the message is about neither a statement nor a portal".into())),
        }
    }

    fn bind(&mut self, bind: Bind) -> Result<()> {
        let statement = self.statements.get(bind.statement_name.as_deref().unwrap_or(""))?.clone();
        let (values, value_formats) = (bind.parameters, bind.parameter_format_codes);
        let (given, wanted) = (values.len(), statement.oids.len());
        if given != wanted {
            return Err(protocol(format!("Bind gives {given} parameters, and the statement takes {wanted}")));
        }
        check_formats(&value_formats, Some(wanted), "parameters")?;
        check_formats(
            &bind.result_column_format_codes,
            statement.columns.as_ref().map(Columns::len),
            "columns",
        )?;
        statement.parsed.route.iter().try_for_each(|route| self.admit(route))?;
        let mut parameters = Vec::with_capacity(statement.types.len());
        for (index, &data_type) in statement.types.iter().flatten().enumerate() {
            let (value, is_binary) = (values[index].as_deref(), is_binary(&value_formats, index));
            let parameter = values::parameter(value, is_binary, statement.oids[index], data_type);
            parameters
                .push(parameter.map_err(|error| error.within(format_args!("parameter {}", index + 1)))?);
        }
        let value_bytes =
            |value: &Option<Bytes>| size_of::<Parameter>() + value.as_ref().map_or(0, Bytes::len);
        let bytes = statement.bytes() + values.iter().map(value_bytes).sum::<usize>();
        let values = if statement.parsed.prepared.is_some() { Vec::new() } else { values };
        let columns = statement.told.borrow().clone();
        let bound = Bound { columns, statement, parameters, values, value_formats };
        let formats = bind.result_column_format_codes;
        let portal = Portal { stage: Stage::Bound(bound), formats, life: Life::Transaction, bytes };
        self.portals.insert(bind.portal_name.unwrap_or_default(), portal)
    }

    fn describe_portal(&mut self, name: String) -> Result<()> {
        let mut portal = self.take_portal(&name)?;
        if let Stage::Bound(bound) = &mut portal.stage {
            bound.columns = self.current_columns(&bound.statement, Some(&bound.parameters))?;
            bound.statement.told.replace(bound.columns.clone());
            // Only running it tells its columns, and the client has already asked for that.
            if bound.statement.is_dynamic && self.wire.next_executes(&name) {
                let mut stage = Stage::Done;
                self.timed(|this| {
                    stage = match this.run_portal(bound, &portal.formats)? {
                        Answer::Rows(rows) => Stage::Started(rows),
                        Answer::Done(tag) => Stage::Answered(tag),
                    };
                    Ok(())
                })?;
                portal.stage = stage;
            }
        }
        self.send_description(portal.columns(), &portal.formats)?;
        self.portals.insert(name, portal)
    }

    /// A failure has closed the portals of its transaction, and is the better reason to give.
    fn take_portal(&mut self, name: &str) -> Result<Portal> {
        if !matches!(self.portals.get(name), Ok(Portal { stage: Stage::Bound(_), .. })) {
            self.admit(&Route::Engine)?;
        }
        self.portals.take(name)
    }

    /// What the statement would give now. A parameter's value can refine its type, and so the columns.
    fn current_columns(
        &mut self,
        statement: &Statement,
        parameters: Option<&[Parameter]>,
    ) -> Result<Option<Columns>> {
        let parsed = &statement.parsed;
        let prepared = match (&parsed.route, &parsed.prepared) {
            (Some(Route::Engine), Some(prepared)) => &mut *prepared.borrow_mut(),
            (Some(route @ Route::Command(_)), _) => return self.columns_of_command(route),
            _ => return Ok(statement.columns.clone()),
        };
        self.subject = Some(parsed.clone());
        let used = prepared.parameter_count();
        let mut describe = |types: &[_]| match self.session.describe(prepared, &types[..used]) {
            Ok(description) => Ok(description.columns.map(Columns::Typed)),
            Err(error) => Err(parsed.placed(error)),
        };
        let is_as_parsed =
            |columns: &Option<Columns>| Columns::agree(columns.as_ref(), statement.columns.as_ref());
        let refined = parameters.filter(|parameters| statement.is_refined_by(parameters));
        let columns = match refined {
            Some(parameters) => {
                describe(&parameters.iter().map(|it| Some(it.data_type())).collect::<Vec<_>>())?
            }
            None => describe(&statement.types)?,
        };
        if is_as_parsed(&columns) || refined.is_some() && is_as_parsed(&describe(&statement.types)?) {
            return Ok(columns);
        }
        Err(result_changed())
    }

    fn execute(&mut self, name: String, rows_max: u64) -> Result<()> {
        let mut portal = self.take_portal(&name)?;
        let mut answer = match std::mem::replace(&mut portal.stage, Stage::Done) {
            Stage::Started(rows) => Answer::Rows(rows),
            Stage::Answered(tag) => Answer::Done(tag),
            Stage::Bound(bound) if bound.statement.parsed.route.is_none() => {
                self.wire.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new()))?;
                return self.portals.insert(name, Portal { stage: Stage::Bound(bound), ..portal });
            }
            Stage::Bound(bound) => self.start_portal(&bound, &portal.formats)?,
            Stage::Done => return Err(protocol(format!("portal \"{name:.128}\" has already been run"))),
        };
        let is_last = self.wire.next_is_sync();
        self.send_answer(
            &mut answer,
            &Turn { formats: &portal.formats, rows_max, is_last, ends_request: is_last },
        )?;
        if let Answer::Rows(rows) = answer {
            portal.stage = Stage::Started(rows);
        }
        self.portals.insert(name, portal)
    }

    /// For a FETCH or MOVE on a portal that has been bound and not executed, as asyncpg sends.
    pub(super) fn start_for_fetch(&mut self, portal: &mut Portal) -> Result<()> {
        if let Stage::Bound(bound @ Bound { columns: Some(_), .. }) = &portal.stage {
            let subject = self.subject.take();
            let answer = self.start_portal(bound, &portal.formats).map_err(unplaced);
            self.subject = subject;
            if let Answer::Rows(rows) = answer? {
                portal.stage = Stage::Started(rows);
            }
        }
        Ok(())
    }

    fn run_portal(&mut self, bound: &Bound, formats: &[i16]) -> Result<Answer> {
        let Statement { parsed, oids, .. } = &*bound.statement;
        let route = parsed.route.as_ref().expect("an empty statement is not started");
        self.subject = Some(parsed.clone());
        let arguments: Vec<_> = (0..bound.values.len())
            .map(|index| Argument {
                oid: oids[index],
                is_binary: is_binary(&bound.value_formats, index),
                bytes: bound.values[index].as_deref(),
            })
            .collect();
        let (text, prepared) = (&parsed.text[parsed.range.clone()], parsed.prepared.as_ref());
        let (parameters, is_last) = (&bound.parameters, self.wire.next_is_sync());
        let call = Call { text, prepared, parameters, arguments: &arguments, formats, is_last };
        self.perform(route, &call)
            .map_err(|error| placed_after(&parsed.text[..parsed.range.start], error))?;
        self.only_answer()
    }

    fn start_portal(&mut self, bound: &Bound, formats: &[i16]) -> Result<Answer> {
        let (answer, route) = (self.run_portal(bound, formats)?, &bound.statement.parsed.route);
        let columns = if let Answer::Rows(rows) = &answer { Some(&rows.columns) } else { None };
        // A FETCH may be parsed before its cursor is declared.
        let is_untold =
            bound.columns.is_none() && matches!(route, Some(Route::Command(Command::Fetch { .. })));
        if is_untold || Columns::agree(columns, bound.columns.as_ref()) {
            return Ok(answer);
        }
        if bound.statement.is_dynamic {
            let message = "the procedure has run, but its result set is not the one that was described";
            let hint = "Send the CALL as a simple query, or describe its portal before each Execute.";
            return if columns.is_none() {
                Ok(answer)
            } else {
                Err(Error::new(Code::Unsupported, message).hint(hint))
            };
        }
        if bound.statement.parsed.prepared.is_none() || bound.parameters.is_empty() {
            return Err(result_changed());
        }
        // This fails if it is the tables that have changed.
        self.current_columns(&bound.statement, None)?;
        Err(Error::new(Code::TypeMismatch, "a parameter's value would change the type of a column")
            .hint("CAST the parameter to the type that it needs."))
    }

    /// Execute has room for one answer. Of a macro's, that is its rows, or else its last.
    fn only_answer(&mut self) -> Result<Answer> {
        let mut results =
            self.answers.iter().enumerate().filter(|(_, answer)| matches!(answer, Answer::Rows(_)));
        let chosen = results.next().map_or(self.answers.len().saturating_sub(1), |(index, _)| index);
        if results.next().is_some() {
            return Err(several_results());
        }
        let answer = self.answers.remove(chosen).unwrap_or(Answer::Done(Tag::plain("EXECUTE")));
        while let Some(Answer::Done(tag)) = self.answers.pop_front() {
            self.tell_in_notice(tag)?;
        }
        Ok(answer)
    }
}

fn check_formats(formats: &[i16], count: Option<usize>, things: &str) -> Result<()> {
    if let Some(code) = formats.iter().find(|code| !matches!(code, 0 | 1)) {
        return Err(protocol(format!("the format code {code} is neither text nor binary")));
    }
    match count {
        Some(count) if formats.len() > 1 && formats.len() != count => {
            Err(protocol(format!("Bind gives {} formats for {count} {things}", formats.len())))
        }
        _ => Ok(()),
    }
}

pub fn several_results() -> Error {
    Error::new(Code::Unsupported, "a prepared statement cannot give more than one result")
        .hint("Send it as a simple query, without parameters (preferQueryMode=simple in JDBC).")
}

fn protocol(message: String) -> Error {
    Error::new(Code::Protocol, message)
}

/// Drivers look for these words.
fn result_changed() -> Error {
    Error::new(Code::ResultChanged, "cached plan must not change result type")
        .detail("The statement no longer gives the columns that it had when it was prepared.")
        .hint("Prepare it again.")
}
