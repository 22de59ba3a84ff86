//! Macros and USING: their parameters, and the arguments that EXEC gives them.
//!
//! Invariant: an argument reaches the macro's statements as a value of its parameter's type, never as text.

use std::cell::RefCell;

use rowhash_core::object::{MacroDef, Source};
use rowhash_core::rights::{Id, Rights};
use rowhash_core::{Code, ColumnDef, Error, Result};
use rowhash_expr::{Expr, build};
use rowhash_sql::ast::{self, Name, ObjectKind, Statement, TableName};

use super::names::{self, NameIndex};
use super::scope::Block;
use super::{Action, At, Binder, Bound, bind_statement};
use crate::logical::Plan;
use crate::{Access, Catalog, Object, Target};

const QUERY_LOG: &str = "QryLog";
const SESSIONS: &str = "SessionInfo";

/// Adds what the statement reads to `sources`, if they are given.
pub fn bind_body(
    statement: &Statement,
    catalog: &dyn Catalog,
    access: Access,
    definition: &MacroDef,
    sources: Option<&RefCell<Vec<Source>>>,
) -> Result<Bound> {
    let types: Vec<_> = definition.parameters.iter().map(|parameter| parameter.data_type).collect();
    let inner =
        if let Statement::Locking { statement: Some(inner), .. } = statement { inner } else { statement };
    // The others find their target among the tables that they read, and need all its columns.
    let only_reads = matches!(inner, Statement::Query(_) | Statement::Insert(_));
    let without_columns = |source: &Source| Source { columns: Vec::new(), ..source.clone() };
    let names_only: Vec<_> = definition.sources.iter().filter(|_| !only_reads).map(without_columns).collect();
    let frozen = if only_reads { &definition.sources } else { &names_only };
    bind_statement(
        statement,
        Binder { access, variables: &definition.parameters, frozen, sources, ..Binder::new(catalog, &types) },
    )
}

/// The names of the views with requests' texts from which the statement stores rows.
fn stored_logs(statement: &Statement, bound: &Bound) -> Vec<&'static str> {
    let mut found = Vec::new();
    let queries = bound.action.query().filter(|_| statement.writes()).into_iter();
    for plan in queries.flat_map(|query| query.shared.iter().chain([&query.plan])) {
        plan.walk(&mut |node| {
            if let Plan::Values { listing, .. } = node {
                found.extend([QUERY_LOG, SESSIONS].into_iter().filter(|it| listing.name.starts_with(it)));
            }
        });
    }
    found
}

/// Those views show what the user who runs a macro may see, which it must not copy out for a writer who may not.
pub fn require_no_leak(
    statement: &Statement,
    bound: &Bound,
    catalog: &dyn Catalog,
    definition: &MacroDef,
) -> Result<()> {
    let sees_all = |access: Access| access.has(Rights::MONITOR_SESSION, Target::System);
    let tells_more = |view: &&str| *view == QUERY_LOG || sees_all(Access::of_session(catalog));
    let writer = definition.author.as_ref().map_or(&definition.notes.creator, |(name, _)| name);
    match stored_logs(statement, bound).into_iter().find(tells_more) {
        Some(view)
            if !names::same(writer, &catalog.session().user)
                && !sees_all(Access::of_user(catalog, writer)) =>
        {
            let message =
                format!("the macro's author needs MONSESSION to store another user's rows of DBC.{view}V");
            Err(Error::new(Code::NoRight, message))
        }
        _ => Ok(()),
    }
}

impl<'a> Binder<'a> {
    /// `:name`
    pub(super) fn variable(&mut self, name: &'a Name) -> Result<Expr> {
        if let Some(locals) = self.locals {
            return self.local(None, name).ok_or_else(|| locals.missing("variable", name));
        }
        let Some(index) = self.variables.iter().position(|variable| names::same(&variable.name, &name.text))
        else {
            let error = name.at.error(Code::Syntax, format!("there is no parameter {name}"));
            let error = error.hint("Declare it in CREATE MACRO or USING.");
            return Err(names::with_nearest(
                error,
                name,
                self.variables.iter().map(|variable| &*variable.name),
            ));
        };
        let ColumnDef { data_type, attributes, .. } = &self.variables[index];
        Ok(Expr::parameter(index, *data_type).with_attributes(attributes.clone()))
    }

    /// An expression that stands outside any query.
    pub(super) fn lone_value(&mut self, written: &'a ast::Expr) -> Result<Expr> {
        self.blocks.push(Block { bars_aggregates: Some("this statement"), ..Block::default() });
        let value = self.expr(written)?;
        if !self.take_subqueries().is_empty() {
            return Err(written.at.error(Code::Syntax, "a subquery cannot stand here"));
        }
        self.blocks.pop();
        Ok(value)
    }

    fn anonymous(&mut self, written: &'a ast::Macro) -> Result<MacroDef> {
        let (mut parameters, mut seen) = (Vec::new(), NameIndex::default());
        for (place, parameter) in written.parameters.iter().enumerate() {
            let name = &parameter.name;
            if !seen.add(&name.text, place) {
                return Err(name
                    .at
                    .error(Code::DuplicateColumn, format!("there are two parameters named {name}")));
            }
            parameters.push(self.column_definition(parameter, None)?);
        }
        let default_database = self.catalog.session().database.clone();
        Ok(MacroDef { text: written.text.clone(), default_database, parameters, ..MacroDef::default() })
    }

    pub(super) fn define_macro(
        &mut self,
        database: String,
        name: &TableName,
        written: &'a ast::Macro,
    ) -> Result<MacroDef> {
        let def = self.anonymous(written)?;
        // As in Teradata, DDL, CALL and EXEC are checked only when they run. What follows may need what they make.
        let is_checked = |statement: &&Statement| {
            !statement.is_definition() && !matches!(statement, Statement::Call(_) | Statement::Execute(_))
        };
        let (sources, checked) = (RefCell::default(), written.body.iter().take_while(is_checked).count());
        let mut is_open = checked < written.body.len() || written.body.iter().any(grows_with_rights);
        for statement in &written.body[..checked] {
            let bound = bind_body(
                statement,
                self.catalog,
                self.access.clone(),
                &def,
                Some(&sources).filter(|_| checked == written.body.len()),
            )?;
            is_open |= !stored_logs(statement, &bound).is_empty();
        }
        // Otherwise whoever may create a macro in a database could use all of that database's rights.
        let (author, id) = self.catalog.session().actor();
        Ok(MacroDef {
            author: (is_open && id != Id::DBC).then(|| (author.into(), id)),
            database,
            name: name.name.text.clone(),
            sources: sources.take(),
            notes: self.notes(),
            ..def
        })
    }

    /// The request's parameters are the arguments.
    pub(super) fn using(mut self, written: &'a ast::Macro) -> Result<Action> {
        let definition = self.anonymous(written)?;
        let mut arguments = Vec::new();
        for (index, (parameter, written)) in definition.parameters.iter().zip(&written.parameters).enumerate()
        {
            let value = match self.parameter_types.get(index) {
                None => build::null(),
                Some(_) => self.parameter(index, written.name.at)?,
            };
            arguments.push(self.argument(value, parameter).at(written.name.at)?);
        }
        Ok(Action::Execute { definition: definition.into(), arguments })
    }

    pub(super) fn execute(mut self, ast::Execute { name, arguments }: &'a ast::Execute) -> Result<Action> {
        let Object::Macro(definition) = self.resolve(name, Some(ObjectKind::Macro), |_| Rights::EXECUTE)?
        else {
            unreachable!("only a macro is of that kind")
        };
        let (parameters, name) = (&definition.parameters, &name.name);
        let mut given = vec![None; parameters.len()];
        let is_positional = arguments.first().is_some_and(|first| first.name.is_none());
        if is_positional && arguments.len() != parameters.len() {
            let code = if arguments.len() < parameters.len() {
                Code::TooFewArguments
            } else {
                Code::TooManyArguments
            };
            let message =
                format!("macro {name} takes {} arguments, not {}", parameters.len(), arguments.len());
            return Err(name
                .at
                .error(code, message)
                .hint("An argument left empty takes its default, as in (1, , 3)."));
        }
        let index = NameIndex::of(parameters.iter().map(|parameter| &*parameter.name));
        for (place, argument) in arguments.iter().enumerate() {
            let place = match argument.name.as_ref().map(|named| (named, index.find(&named.text))) {
                None => place,
                Some((_, Some(names::Found::One(place)))) => place,
                Some((named, _)) => {
                    let error =
                        named.at.error(Code::NoSuchColumn, format!("macro {name} has no parameter {named}"));
                    return Err(names::with_nearest(
                        error,
                        named,
                        parameters.iter().map(|parameter| &*parameter.name),
                    ));
                }
            };
            if given[place].replace(argument).is_some() {
                return Err(argument.at.error(Code::Syntax, "this parameter already has an argument"));
            }
        }
        let mut arguments = Vec::new();
        for (parameter, argument) in parameters.iter().zip(given) {
            arguments.push(match argument.and_then(|argument| argument.value.as_ref()) {
                Some(written) => {
                    let value = self.lone_value(written)?;
                    self.argument(value, parameter).at(written.at)?
                }
                None => self.default_or_null(parameter, name.at)?,
            });
        }
        Ok(Action::Execute { definition, arguments })
    }

    pub(super) fn argument(&self, value: Expr, parameter: &ColumnDef) -> Result<Expr> {
        self.expect(&value, parameter.data_type);
        build::assign(value, parameter, self.exact())
            .map_err(|error| error.within(format_args!("the argument for \"{}\"", parameter.name)))
    }
}

/// Whether more rights would make it do more, rather than only keep it from being refused.
fn grows_with_rights(statement: &Statement) -> bool {
    match statement {
        Statement::Locking { statement, .. } => statement.as_deref().is_some_and(grows_with_rights),
        other => matches!(other, Statement::Describe(_) | Statement::Comment(_) | Statement::AbortSession(_)),
    }
}
