//! Runs a CALL. A procedure is parsed once for each session, and its tree is walked. Each of its statements and
//! expressions keeps its plan or its evaluator, and takes the variables as parameters.
//!
//! Invariant: however a procedure ends, the session has its caller's rights and default database again.

mod condition;
mod cursor;
mod flow;
mod sql;
mod value;

use std::sync::Arc;

use rowhash_core::object::MacroDef;
use rowhash_core::procedure::Security;
use rowhash_core::{Code, DataType, Error, Result, Value, Vector};
use rowhash_plan::{Acting, Call, CallOutput, SessionState, Variables};
use rowhash_sql::ast::{self, Definition, Recipient, Statement};

use self::condition::{Condition, Stop};
use self::cursor::{Opened, Returned};
use self::value::Sites;
use crate::session::Enclosure;
use crate::statement::evaluate;
use crate::{Activity, Reply, ResultSet, Session};

/// Teradata's.
const CALL_DEPTH_MAX: usize = 15;
const KEPT_MAX: usize = 32;

/// A session's recent procedures. The last used is last.
#[derive(Default)]
pub struct Procedures(Vec<Parsed>);

struct Parsed {
    definition: Arc<MacroDef>,
    is_exact: bool,
    tree: Box<ast::Procedure>,
    variables: Arc<Variables>,
    sites: Sites,
}

/// A CALL whose arguments have been computed.
pub struct Invocation {
    definition: Arc<MacroDef>,
    arguments: Vec<Value>,
    outputs: Arc<[CallOutput]>,
}

/// What a procedure leaves.
struct Ended {
    parameters: Vec<Value>,
    results: Vec<Returned>,
}

/// One run of a procedure.
struct Frame<'a> {
    session: &'a mut Session,
    enclosure: &'a mut Enclosure,
    /// How many procedures are running, with this one.
    depth: usize,
    tree: &'a ast::Procedure,
    sites: &'a mut Sites,
    variables: Arc<Variables>,
    /// One for each of `variables`.
    values: Vec<Value>,
    /// Those whose handlers are in force, with the innermost last.
    blocks: Vec<Entered<'a>>,
    /// For each cursor, the variables of the block that declares it, and its rows if it is open.
    cursors: Vec<(Arc<Variables>, Option<Opened>)>,
    /// Counts the cursors that have been opened.
    opened: u64,
    results: Vec<Returned>,
    /// The sites of the dynamic statements that this run has prepared.
    prepared: Vec<usize>,
    /// What the innermost running handler was started for.
    handled: Option<Condition>,
    /// What GET DIAGNOSTICS reads: the condition of the last SQL statement.
    last: Option<Condition>,
}

struct Entered<'a> {
    block: &'a ast::Block,
    site: usize,
    variables: Arc<Variables>,
}

impl Invocation {
    pub fn of(call: &Call, parameters: &[Value]) -> Result<Self> {
        let arguments =
            call.arguments.iter().map(|argument| evaluate(argument, parameters)).collect::<Result<_>>()?;
        Ok(Self { definition: call.definition.clone(), arguments, outputs: call.outputs.clone() })
    }
}

/// The columns of the row that has a CALL's OUT and INOUT parameters.
pub fn output_columns(definition: &MacroDef, outputs: &[CallOutput]) -> Option<Arc<[(String, DataType)]>> {
    let column =
        |output: &CallOutput| (output.title.clone(), definition.parameters[output.parameter].data_type);
    (!outputs.is_empty()).then(|| outputs.iter().map(column).collect())
}

impl Session {
    /// Gives the row of OUT and INOUT parameters, if there are any, and then the result sets. `within` is the macro
    /// that the CALL is part of, which can do only what its author could grant.
    pub(super) fn call(&mut self, invocation: Invocation, within: Option<&MacroDef>) -> Result<Vec<Reply>> {
        let (definition, outputs) = (invocation.definition.clone(), invocation.outputs.clone());
        let (mut enclosure, state) = (self.enclosure(), &self.context.session);
        let acting = within.and_then(|within| lent_by(state, within, None));
        let ended = self.in_place_of(acting, state.database.clone(), |session| {
            session.run_procedure(invocation, &mut enclosure, 1)
        });
        let Ended { parameters, results } = ended.map_err(|stop| {
            self.leave_enclosure(&enclosure);
            stop.into_condition().error
        })?;
        let row = output_columns(&definition, &outputs).map(|columns| {
            let declared = outputs
                .iter()
                .map(|output| (&parameters[output.parameter], &definition.parameters[output.parameter]));
            let chunk = declared
                .clone()
                .map(|(value, def)| Vector::repeat(value, def.data_type.layout(), 1))
                .collect();
            let formats = declared.map(|(_, def)| def.attributes.format.clone()).collect();
            ResultSet { columns, formats, chunks: vec![chunk], profile: None }.into()
        });
        let replies: Vec<_> =
            row.into_iter().chain(results.into_iter().map(|it| it.rows)).map(Reply::Rows).collect();
        Ok(if replies.is_empty() { vec![Reply::Done(Activity::NoEffect)] } else { replies })
    }

    fn run_procedure(
        &mut self,
        invocation: Invocation,
        enclosure: &mut Enclosure,
        depth: usize,
    ) -> Result<Ended, Stop> {
        let Invocation { definition, arguments, .. } = invocation;
        if depth > CALL_DEPTH_MAX {
            return Err(Error::new(
                Code::Limit,
                format!("CALLs may be nested at most {CALL_DEPTH_MAX} deep"),
            )
            .into());
        }
        let ended = self.in_procedure(&definition, enclosure, depth, |frame| {
            frame.values.extend(arguments);
            let tree = frame.tree;
            frame.step(&tree.body)?;
            let mut results = std::mem::take(&mut frame.results);
            results.retain(|result| depth == 1 || result.recipient == Recipient::Client);
            Ok(Ended { parameters: frame.values.split_off(Variables::STATUS_COUNT), results })
        });
        ended.map_err(|stop| {
            let mut condition = stop.into_condition();
            let place = format!("in procedure {}.{}", definition.database, definition.name);
            condition.error = condition.error.within(place);
            Stop::Raised(condition.into())
        })
    }

    /// The columns of the one result set that a procedure can give, if they are known before it runs.
    pub(super) fn result_columns(&mut self, definition: &Arc<MacroDef>) -> Option<Arc<[(String, DataType)]>> {
        let mut enclosure = self.enclosure();
        self.in_procedure(definition, &mut enclosure, 1, |frame| Ok(frame.only_result()?)).ok()?
    }

    /// Lends `work` a frame for the procedure, with the rights and the default database that its statements have.
    fn in_procedure<T>(
        &mut self,
        definition: &Arc<MacroDef>,
        enclosure: &mut Enclosure,
        depth: usize,
        work: impl FnOnce(&mut Frame) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let (mut parsed, state) = (self.parsed(definition)?, &self.context.session);
        let (acting, database) = match parsed.tree.security {
            Security::Invoker => (state.acting.clone(), &state.database),
            Security::Creator => (lent_by(state, definition, None), &definition.default_database),
            _ => (lent_by(state, definition, Some(&definition.database)), &definition.default_database),
        };
        let outcome = self.in_place_of(acting, database.clone(), |session| {
            let Parsed { tree, variables, sites, .. } = &mut parsed;
            let mut frame = Frame {
                session,
                enclosure,
                depth,
                cursors: tree.cursors.iter().map(|_| (variables.clone(), None)).collect(),
                tree,
                sites,
                variables: variables.clone(),
                values: vec![Value::Null; Variables::STATUS_COUNT],
                blocks: Vec::new(),
                opened: 0,
                results: Vec::new(),
                prepared: Vec::new(),
                handled: None,
                last: None,
            };
            frame.succeed(0);
            work(&mut frame)
        });
        let kept = &mut self.procedures.0;
        kept.drain(..kept.len().saturating_sub(KEPT_MAX - 1));
        kept.push(parsed);
        outcome
    }

    /// It is taken out of those that are kept, so a procedure that calls itself is parsed for each level.
    fn parsed(&mut self, definition: &Arc<MacroDef>) -> Result<Parsed> {
        let (kept, is_exact) = (&mut self.procedures.0, self.context.session.exact);
        let is_it = |it: &Parsed| Arc::ptr_eq(&it.definition, definition) && it.is_exact == is_exact;
        if let Some(place) = kept.iter().rposition(is_it) {
            return Ok(kept.remove(place));
        }
        match self.database.plan(|| rowhash_sql::parse_in_mode(&definition.text, is_exact))?.pop() {
            Some(Statement::Define(statement)) if matches!(*statement, Definition::Procedure { .. }) => {
                let Definition::Procedure { definition: tree, .. } = *statement else {
                    unreachable!("it has just matched")
                };
                let (variables, sites) = (Variables::of_procedure(definition), Sites::new(tree.sites));
                Ok(Parsed { definition: definition.clone(), is_exact, tree, variables, sites })
            }
            _ => Err(Error::new(Code::Damaged, "its text defines no procedure")),
        }
    }

    fn in_place_of<T>(
        &mut self,
        acting: Option<Acting>,
        database: String,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let state = &self.context.session;
        if state.acting == acting && state.database == database {
            return work(self);
        }
        let state = Arc::make_mut(&mut self.context.session);
        let own =
            (std::mem::replace(&mut state.acting, acting), std::mem::replace(&mut state.database, database));
        let outcome = work(self);
        let state = Arc::make_mut(&mut self.context.session);
        (state.acting, state.database) = own;
        outcome
    }
}

/// Users lend nothing to themselves, unless another's procedure stands between.
fn lent_by(session: &SessionState, definition: &MacroDef, owner: Option<&String>) -> Option<Acting> {
    let (user, id) = definition.author.clone()?;
    (session.acting.is_some() || id != session.user_id).then(|| Acting { user, id, owner: owner.cloned() })
}
