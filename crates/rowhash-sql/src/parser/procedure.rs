//! CREATE PROCEDURE and CALL, and the names that are in sight inside a procedure.
//!
//! Invariant: the text kept of a procedure parses to the same tree again.

mod declaration;
mod step;

use rowhash_core::object::same;
use rowhash_core::procedure::{Mode, Security};
use rowhash_core::{Code, Result};

use super::Parser;
use crate::ast::{
    Call, ColumnDefinition, Condition, CursorDefinition, Expr, Name, Operand, OperandSource, Phrases,
    Procedure, Query, SelectItem, Statement, Variable,
};
use crate::lexer::{Lexer, Token};

const PARAMETERS_MAX: usize = 256;
const RESULT_SETS_MAX: u8 = 15;
/// Of each kind, in sight at once. Each use of one looks through them.
const NAMES_MAX: usize = 2048;

const MODES: &[(&str, Mode)] = &[("IN", Mode::In), ("OUT", Mode::Out), ("INOUT", Mode::InOut)];
const SECURITIES: &[(&str, Security)] = &[
    ("DEFINER", Security::Definer),
    ("CREATOR", Security::Creator),
    ("OWNER", Security::Owner),
    ("INVOKER", Security::Invoker),
];
/// They promise something, and change nothing.
const PROMISES: [&str; 6] = [
    "LANGUAGE SQL",
    "CONTAINS SQL",
    "READS SQL DATA",
    "MODIFIES SQL DATA",
    "DETERMINISTIC",
    "NOT DETERMINISTIC",
];

/// What is known so far of the procedure being parsed.
#[derive(Default)]
pub(super) struct Routine {
    sites: usize,
    cursors: Vec<CursorDefinition>,
    may_define: bool,
    /// Each label's site, and whether it is a loop's.
    labels: Sight<(usize, bool)>,
    cursor_names: Sight<usize>,
    conditions: Sight<Condition>,
    statements: Sight<usize>,
    /// The level of the SELECT that may have an INTO, and then what that names.
    into_depth: Option<usize>,
    into: Vec<Variable>,
}

/// Names, with the innermost last.
struct Sight<T>(Vec<(String, T)>);

impl<T> Default for Sight<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> Sight<T> {
    fn find(&self, name: &Name, noun: &str) -> Result<T> {
        let found = self.0.iter().rfind(|(known, _)| same(known, &name.text));
        let missing = || name.at.error(Code::Syntax, format!("there is no {noun} {name} here"));
        found.map(|(_, meaning)| meaning.clone()).ok_or_else(missing)
    }

    /// It may hide only those before `own`.
    fn add(&mut self, name: &Name, meaning: T, own: usize, noun: &str) -> Result<()> {
        if self.0[own..].iter().any(|(known, _)| same(known, &name.text)) {
            return Err(name.at.error(Code::Syntax, format!("there is already a {noun} {name}")));
        }
        if self.0.len() == NAMES_MAX {
            return Err(name.at.too_many(NAMES_MAX, &format!("{noun}s")));
        }
        self.0.push((name.text.clone(), meaning));
        Ok(())
    }
}

impl Parser<'_> {
    /// After its first word.
    pub(super) fn procedure_call(&mut self) -> Result<Call> {
        let name = self.table_name()?;
        let is_bare = self.eat("( )") || !self.sees("(");
        Ok(Call { name, arguments: if is_bare { Vec::new() } else { self.list(Self::expression)? } })
    }

    /// After its name. `first` is the statement's first word.
    pub(super) fn procedure(&mut self, first: Token) -> Result<Procedure> {
        if self.is_in_macro || self.routine.is_some() {
            return Err(first.at.unsupported("CREATE PROCEDURE inside a macro or procedure"));
        }
        let parameters = if self.eat("( )") { Vec::new() } else { self.list(Self::procedure_parameter)? };
        if let Some((_, extra)) = parameters.get(PARAMETERS_MAX) {
            return Err(extra.name.at.too_many(PARAMETERS_MAX, "parameters"));
        }
        let (mut result_sets, mut security) = (0, Security::Definer);
        loop {
            if self.eat("DYNAMIC RESULT SETS") {
                result_sets = self.number("a number from 0 to 15", |&count| count <= RESULT_SETS_MAX)?;
            } else if self.eat("SQL SECURITY") {
                let expected = "DEFINER, CREATOR, OWNER or INVOKER";
                security = self.choose(SECURITIES).ok_or_else(|| self.unexpected(expected))?;
            } else if !PROMISES.iter().any(|promise| self.eat(promise)) {
                break;
            }
        }
        if self.token.is_any("EXTERNAL LANGUAGE") || self.sees("NO SQL") || self.sees("PARAMETER STYLE") {
            return Err(self.token.at.unsupported("an external procedure"));
        }
        self.routine = Some(Box::default());
        let body = self.step()?;
        let Routine { sites, cursors, may_define, .. } = *self.routine.take().expect("it was just put there");
        let text = self.definition_text(first)?;
        Ok(Procedure { parameters, result_sets, security, body, cursors, sites, may_define, text })
    }

    fn procedure_parameter(&mut self) -> Result<(Mode, ColumnDefinition)> {
        let (mode, name) = (self.choose(MODES).unwrap_or(Mode::In), self.name()?);
        Ok((mode, variable_definition(name, self.variable_type()?)))
    }

    fn variable_type(&mut self) -> Result<Phrases> {
        let mut phrases = Phrases::default();
        self.type_phrase(&mut phrases)?;
        while self.attribute(&mut phrases)? {}
        Ok(phrases)
    }

    fn routine(&mut self) -> &mut Routine {
        self.routine.as_mut().expect("this is the body of a procedure")
    }

    fn site(&mut self) -> usize {
        self.routine().sites += 1;
        self.routine().sites - 1
    }

    /// Takes the INTO of a procedure's SELECT, if that comes next.
    pub(super) fn select_into(&mut self) -> Result<bool> {
        let is_allowed = self.routine.as_ref().is_some_and(|routine| routine.into_depth == Some(self.depth));
        if !(is_allowed && self.eat("INTO")) {
            return Ok(false);
        }
        let into = self.separated(",", Self::assigned)?;
        let routine = self.routine();
        (routine.into, routine.into_depth) = (into, None);
        Ok(true)
    }

    fn assigned(&mut self) -> Result<Variable> {
        self.eat(":");
        let written = self.table_name()?;
        Ok(Variable { qualifier: written.database, name: written.name, site: self.site() })
    }

    fn lone_operand(&mut self) -> Result<Operand> {
        let (expr, has_subquery) = self.lone_expression()?;
        Ok(self.operand_of(expr, has_subquery))
    }

    /// With whether it has a subquery.
    fn lone_expression(&mut self) -> Result<(Expr, bool)> {
        let (start, expr) = (self.token.offset, self.expression()?);
        Ok((expr, Lexer::new(&self.request[start..self.consumed]).any(|token| token.is_any("SEL SELECT"))))
    }

    fn operand_of(&mut self, expr: Expr, has_subquery: bool) -> Operand {
        let source = if has_subquery {
            let (at, item) = (expr.at, SelectItem::Expr { expr, alias: None, text: "value".into() });
            OperandSource::Query(Statement::Query(Query::of_items(vec![item], at)).into())
        } else {
            OperandSource::Plain(expr.into())
        };
        Operand { source, site: self.site() }
    }

    /// The site of the dynamic statement whose name comes next. Its first mention declares it.
    fn dynamic_statement(&mut self) -> Result<usize> {
        let name = self.name()?;
        self.routine().statements.find(&name, "statement").or_else(|_| {
            let site = self.site();
            self.routine().statements.add(&name, site, 0, "dynamic statement").map(|()| site)
        })
    }
}

fn variable_definition(name: Name, phrases: Phrases) -> ColumnDefinition {
    ColumnDefinition { name, phrases, nullable: None, default: None, identity: None, compress: None }
}
