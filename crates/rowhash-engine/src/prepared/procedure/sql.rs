//! The SQL statements of a procedure, whether they are in its text or made as it runs.
//!
//! Invariant: both kinds have the same rights and the same transactions. Dynamic SQL sees no variable.

use rowhash_core::{Code, DataType, Error, Result, Value};
use rowhash_plan::{Action, Control};
use rowhash_sql::ast::{Operand, Statement, Variable};

use super::condition::Stop;
use super::cursor::Opened;
use super::value::conversion;
use super::{Ended, Frame, Invocation};
use crate::prepared::plans::Plans;
use crate::prepared::{Parameter, Prepared};
use crate::session::Enclosure;
use crate::statement::{Within, evaluate};
use crate::{Reply, Session};

const DYNAMIC: &str = "in dynamic SQL";

/// A statement, with all that it is planned and run with.
struct Ready<'a> {
    statement: &'a Statement,
    plans: &'a mut Plans,
    within: Within<'a>,
    types: &'a [DataType],
    values: &'a [Value],
}

enum Done {
    Reply(Reply),
    /// The frame must do the rest.
    Call(Invocation),
    Control(Control),
}

impl Ready<'_> {
    /// The transaction is left to the caller.
    fn start(&mut self, session: &mut Session) -> Result<Done> {
        let Self { statement, plans, within, types, values } = self;
        session.admit(statement)?;
        match statement {
            Statement::Control(control) => Ok(Done::Control(*control)),
            Statement::Call(_) => {
                match plans.current(session.transaction()?, statement, types, *within)?.action() {
                    Action::Call(call) => Invocation::of(call, values).map(Done::Call),
                    _ => unreachable!("that is what a CALL is bound to"),
                }
            }
            _ => plans.start(session, statement, types, values, *within).map(Done::Reply),
        }
    }

    fn run(mut self, session: &mut Session, enclosure: &mut Enclosure) -> Result<Done, Stop> {
        session.in_enclosure(enclosure, |session| self.start(session)).map_err(Stop::failure)
    }
}

fn rows(done: Done) -> Opened {
    let Done::Reply(Reply::Rows(cursor)) = done else { unreachable!("a query gives rows") };
    Opened::new(cursor)
}

impl Frame<'_> {
    pub(super) fn control(&mut self, control: Control) -> Result<(), Stop> {
        self.session.control_in(self.enclosure, control).map_err(Stop::failure)
    }

    fn run_written(&mut self, statement: &Statement, site: usize, is_for_loop: bool) -> Result<Done, Stop> {
        let plans = &mut self.sites.at(site, &self.variables).plans;
        let within = Within::Procedure { variables: &self.variables, is_for_loop };
        Ready { statement, plans, within, types: &[], values: &self.values }.run(self.session, self.enclosure)
    }

    pub(super) fn query(&mut self, query: &Statement, site: usize) -> Result<Opened, Stop> {
        self.run_written(query, site, false).map(rows)
    }

    /// The query of a FOR loop.
    pub(super) fn named_query(&mut self, query: &Statement, site: usize) -> Result<Opened, Stop> {
        self.run_written(query, site, true).map(rows)
    }

    pub(super) fn sql(&mut self, statement: &Statement, site: usize) -> Result<(), Stop> {
        let done = self.run_written(statement, site, false)?;
        let count = self.complete(done)?;
        self.succeed(count);
        let is_search = match statement.unlocked() {
            Statement::Update(update) => update.target.filter.is_some(),
            Statement::Delete(target) => target.filter.is_some(),
            _ => false,
        };
        if is_search && count == 0 { Err(Stop::no_data()) } else { Ok(()) }
    }

    /// Gives the activity count.
    fn complete(&mut self, done: Done) -> Result<u64, Stop> {
        match done {
            Done::Reply(Reply::Done(activity)) => Ok(activity.rows()),
            Done::Reply(Reply::Rows(_)) => unreachable!("a statement that gives rows has been refused"),
            Done::Control(control) => self.control(control).map(|()| 0),
            Done::Call(invocation) => self.call(invocation).map(|()| 0),
        }
    }

    fn call(&mut self, invocation: Invocation) -> Result<(), Stop> {
        let (definition, outputs) = (invocation.definition.clone(), invocation.outputs.clone());
        let Ended { parameters, results } =
            self.session.run_procedure(invocation, self.enclosure, self.depth + 1)?;
        let mut assigned = Vec::new();
        for output in outputs.iter() {
            if let Some((place, variable)) = &output.variable {
                let from = (definition.parameters[output.parameter].data_type, None);
                let expr = conversion(from, variable, self.session.state().exact)?;
                assigned.push((*place, evaluate(&expr, &parameters[output.parameter..])?));
            }
        }
        assigned.into_iter().for_each(|(place, value)| self.values[place] = value);
        Ok(self.pass_on(results)?)
    }

    pub(super) fn select_into(
        &mut self,
        query: &Statement,
        into: &[Variable],
        site: usize,
    ) -> Result<(), Stop> {
        let mut rows = self.query(query, site)?;
        if rows.has_several().map_err(Stop::failure)? {
            let hint = "Read them with a cursor or a FOR loop.";
            return Err(Error::new(Code::SeveralRows, "SELECT INTO found more than one row")
                .hint(hint)
                .into());
        }
        self.store_row(&mut rows, into).map(|()| self.succeed(1))
    }

    pub(super) fn prepare(&mut self, site: usize, text: &Operand) -> Result<(), Stop> {
        self.prepared.retain(|&other| other != site);
        self.parse_dynamic(site, text)?;
        self.prepared.push(site);
        self.succeed(0);
        Ok(())
    }

    /// The same text as last time keeps its plans.
    fn parse_dynamic(&mut self, site: usize, text: &Operand) -> Result<(), Stop> {
        let text = self
            .text(text)?
            .ok_or_else(|| Error::new(Code::Syntax, "the text of the dynamic SQL is NULL"))?;
        let kept = self.sites.dynamic(site, &self.variables);
        if kept.take_if(|kept| kept.text() != text).is_some() || kept.is_none() {
            *kept = Some(self.session.prepare(&text).map_err(|error| Stop::failure(error.within(DYNAMIC)))?);
        }
        Ok(())
    }

    pub(super) fn deallocate(&mut self, site: usize) -> Result<(), Stop> {
        self.require_prepared(site)?;
        self.prepared.retain(|&other| other != site);
        self.succeed(0);
        Ok(())
    }

    fn require_prepared(&self, site: usize) -> Result<()> {
        let refusal = || Error::new(Code::NoSuchStatement, "the dynamic statement has not been prepared");
        self.prepared.contains(&site).then_some(()).ok_or_else(refusal)
    }

    pub(super) fn execute(&mut self, site: usize, using: &[Operand]) -> Result<(), Stop> {
        self.require_prepared(site)?;
        self.with_dynamic(site, using, Self::run_dynamic)
    }

    pub(super) fn immediate(&mut self, text: &Operand, site: usize) -> Result<(), Stop> {
        self.parse_dynamic(site, text)?;
        self.with_dynamic(site, &[], Self::run_dynamic)
    }

    pub(super) fn dynamic_query(&mut self, site: usize, using: &[Operand]) -> Result<Opened, Stop> {
        self.require_prepared(site)?;
        self.with_dynamic(site, using, |frame, request| match &request.statements[..] {
            [(only, _)] if matches!(only.unlocked(), Statement::Query(_)) => {
                frame.run_part(request, 0).map(rows)
            }
            _ => Err(Error::new(Code::Syntax, "a cursor is for one SELECT").into()),
        })
    }

    /// Lends `work` the dynamic statement, with these values for its parameters.
    fn with_dynamic<T>(
        &mut self,
        site: usize,
        using: &[Operand],
        work: impl FnOnce(&mut Self, &mut Prepared) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let parameter =
            |operand| self.value(operand).map(|(value, data_type)| Parameter::new(value, data_type));
        let parameters = using.iter().map(parameter).collect::<Result<Vec<_>, _>>()?;
        let mut request = self.sites.dynamic(site, &self.variables).take().expect("it has been parsed");
        let ready = request.set(&parameters).and_then(|()| request.follow_sizes(self.session, &parameters));
        let outcome = ready.map_err(Stop::from).and_then(|()| work(self, &mut request));
        *self.sites.dynamic(site, &self.variables) = Some(request);
        outcome.map_err(|stop| {
            let mut condition = stop.into_condition();
            condition.error = condition.error.within(DYNAMIC);
            Stop::Raised(condition.into())
        })
    }

    fn run_part(&mut self, request: &mut Prepared, index: usize) -> Result<Done, Stop> {
        let Prepared { statements, types, values, .. } = request;
        let (statement, plans) = &mut statements[index];
        Ready { statement, plans, within: Within::Request, types, values }.run(self.session, self.enclosure)
    }

    /// Several statements are one request, and so one transaction.
    fn run_dynamic(&mut self, request: &mut Prepared) -> Result<(), Stop> {
        if let Some(what) =
            request.statements.iter().find_map(|(statement, _)| statement.barred_from_procedures())
        {
            return Err(Error::new(Code::Syntax, format!("a procedure cannot run {what}")).into());
        }
        let is_plain = |(statement, _): &(Statement, _)| {
            !matches!(statement, Statement::Control(_) | Statement::Call(_))
        };
        let (is_unit, mut count) =
            (request.statements.len() > 1 && request.statements.iter().all(is_plain), 0);
        if is_unit {
            self.control(Control::Begin)?;
        }
        for index in 0..request.statements.len() {
            let done = self.run_part(request, index)?;
            count = self.complete(done)?;
        }
        if is_unit {
            self.control(Control::End)?;
        }
        self.succeed(count);
        Ok(())
    }
}
