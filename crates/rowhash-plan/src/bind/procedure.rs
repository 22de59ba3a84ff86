//! Stored procedures: their definition, their expressions, and the arguments that CALL gives them.
//!
//! Invariant: a variable reaches a statement as a parameter of its own type, never as text.

mod check;
mod variables;

use std::sync::Arc;

use rowhash_core::object::MacroDef;
use rowhash_core::procedure::{Mode, ProcedureDef, Security};
use rowhash_core::rights::Rights;
use rowhash_core::{Code, ColumnDef, Result, Value};
use rowhash_expr::Expr;
use rowhash_sql::ast::{self, ExprKind, Name, ObjectKind, Statement, TableName};

pub use self::variables::Variables;
use super::{Action, At, Binder, Bound, bind_statement, names};
use crate::{Catalog, Object, Target};

/// A CALL, with an argument for each parameter, in its type.
#[derive(Clone, Debug)]
pub struct Call {
    pub definition: Arc<MacroDef>,
    pub arguments: Vec<Expr>,
    pub outputs: Arc<[CallOutput]>,
}

/// Where the value of an OUT or INOUT parameter goes.
#[derive(Clone, Debug)]
pub struct CallOutput {
    pub parameter: usize,
    pub title: String,
    /// In a procedure, the caller's variable and its place.
    pub variable: Option<(usize, ColumnDef)>,
}

/// If `is_for_loop`, a query's columns keep their names, whatever their TITLE.
pub fn bind_in_procedure(
    statement: &Statement,
    catalog: &dyn Catalog,
    variables: &Variables,
    is_for_loop: bool,
) -> Result<Bound> {
    let types = variables.types();
    let binder =
        Binder { locals: Some(variables), ignores_titles: is_for_loop, ..Binder::new(catalog, &types) };
    bind_statement(statement, binder)
}

/// An expression that has no subquery, as a value for `variable` if there is one.
pub fn bind_operand(
    written: &ast::Expr,
    catalog: &dyn Catalog,
    variables: &Variables,
    variable: Option<&ColumnDef>,
) -> Result<Expr> {
    let mut binder = Binder { locals: Some(variables), ..Binder::new(catalog, &[]) };
    let value = binder.lone_value(written)?;
    match variable {
        Some(variable) => binder.assign(value, variable, written.at),
        None => Ok(value),
    }
}

impl<'a> Binder<'a> {
    pub(super) fn define_procedure(
        &self,
        database: String,
        name: &TableName,
        written: &ast::Procedure,
    ) -> Result<MacroDef> {
        let (session, at) = (self.catalog.session(), name.name.at);
        let (creator, id) = session.actor();
        if written.security == Security::Owner && !names::same(creator, &database) {
            self.access.require(Rights::CREATE_OWNER_PROCEDURE, Target::Database(&database)).at(at)?;
        }
        let default_database =
            if written.security == Security::Owner { &database } else { &session.database };
        let procedure = ProcedureDef {
            modes: written.parameters.iter().map(|&(mode, _)| mode).collect(),
            result_sets: written.result_sets,
            security: written.security,
        };
        let def = MacroDef {
            default_database: default_database.clone(),
            database,
            name: name.name.text.clone(),
            text: written.text.clone(),
            parameters: self.declared(written.parameters.iter().map(|(_, parameter)| parameter))?,
            author: Some((creator.into(), id)),
            sources: Vec::new(),
            procedure: Some(procedure),
            notes: self.notes(),
        };
        // Its tables are not those that the creator's session would find.
        let is_elsewhere = written.security == Security::Invoker || def.default_database != session.database;
        check::body(written, self.catalog, Variables::of_procedure(&def), !is_elsewhere).map(|()| def)
    }

    fn declared<'d>(
        &self,
        written: impl Iterator<Item = &'d ast::ColumnDefinition>,
    ) -> Result<Vec<ColumnDef>> {
        let mut seen = names::NameIndex::default();
        let declare = |(place, variable): (usize, &ast::ColumnDefinition)| {
            let name = &variable.name;
            if Variables::is_status(&name.text) || !seen.add(&name.text, place) {
                return Err(name
                    .at
                    .error(Code::DuplicateColumn, format!("there is already a variable {name}")));
            }
            self.column_definition(variable, None)
        };
        written.enumerate().map(declare).collect()
    }

    pub(super) fn call_procedure(
        mut self,
        ast::Call { name, arguments: written }: &'a ast::Call,
    ) -> Result<Action> {
        let found = self.resolve(name, Some(ObjectKind::Procedure), |_| Rights::EXECUTE_PROCEDURE)?;
        let Object::Macro(definition) = found else { unreachable!("only a procedure is of that kind") };
        let (parameters, name) = (&definition.parameters, &name.name);
        if written.len() != parameters.len() {
            let message =
                format!("procedure {name} takes {} arguments, not {}", parameters.len(), written.len());
            let hint = "An OUT parameter needs one too: any name will do.";
            return Err(name.at.error(Code::BadCallArguments, message).hint(hint));
        }
        let (mut arguments, mut outputs) = (Vec::new(), Vec::new());
        for (place, ((parameter, written), mode)) in
            parameters.iter().zip(written).zip(definition.modes()).enumerate()
        {
            arguments.push(match mode {
                Mode::Out => Expr::literal(Value::Null, parameter.data_type),
                _ => {
                    let value = self.lone_value(written)?;
                    self.argument(value, parameter).at(written.at)?
                }
            });
            if *mode != Mode::In {
                outputs.push(self.call_output(written, parameter, place, *mode)?);
            }
        }
        Ok(Action::Call(Call { definition, arguments, outputs: outputs.into() }))
    }

    fn call_output(
        &self,
        written: &ast::Expr,
        parameter: &ColumnDef,
        place: usize,
        mode: Mode,
    ) -> Result<CallOutput> {
        let refusal = |wanted: &str| {
            let message =
                format!("\"{}\" gives a value back, so its argument must be {wanted}", parameter.name);
            Err(written.at.error(Code::BadCallArguments, message))
        };
        let mut output = CallOutput { parameter: place, title: parameter.name.clone(), variable: None };
        match (self.locals, variable_name(written)) {
            (Some(locals), Some((qualifier, name))) => {
                let (place, variable) = locals.assignable(qualifier, name)?;
                output.variable = Some((place, variable.clone()));
            }
            (Some(_), None) => return refusal("a variable"),
            (None, _) if mode == Mode::InOut => {}
            (None, Some((_, name))) => output.title.clone_from(&name.text),
            (None, None) if matches!(written.kind, ExprKind::Null | ExprKind::Parameter(_)) => {}
            (None, None) => return refusal("a name, NULL or ?"),
        }
        Ok(output)
    }

    /// The variable of the procedure, if there is such a one.
    pub(super) fn local(&self, qualifier: Option<&Name>, name: &Name) -> Option<Expr> {
        let (place, variable) = self.locals?.find(qualifier, name)?;
        Some(Expr::parameter(place, variable.data_type).with_attributes(variable.attributes.clone()))
    }
}

fn variable_name(written: &ast::Expr) -> Option<(Option<&Name>, &Name)> {
    match &written.kind {
        ExprKind::Column { table, name } => Some((table.as_ref().map(|table| &table.name), name)),
        ExprKind::Variable(name) => Some((None, name)),
        _ => None,
    }
}
