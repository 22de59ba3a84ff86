//! A procedure's blocks, and what they declare: variables, conditions, cursors and handlers.
//!
//! Invariant: within a block, no condition has two handlers.

use rowhash_core::{Code, Result};

use super::{NAMES_MAX, variable_definition};
use crate::ast::{
    Block, Condition, CursorDefinition, CursorSource, Expr, ExprKind, Handled, Handler, Name, Recipient,
    Statement, Step, StepKind, Variable,
};
use crate::parser::Parser;

const CLASSES: &[(&str, Handled)] = &[
    ("SQLEXCEPTION", Handled::Exception),
    ("SQLWARNING", Handled::Warning),
    ("NOT FOUND", Handled::NotFound),
];

impl Parser<'_> {
    /// After BEGIN, up to and with its END.
    pub(super) fn block(&mut self, label: Option<Name>) -> Result<Box<Block>> {
        let (cursors, conditions) = (self.routine().cursor_names.0.len(), self.routine().conditions.0.len());
        let (variables, defaults, handlers, body) = Default::default();
        let mut block = Box::new(Block { label, variables, defaults, cursors: Vec::new(), handlers, body });
        while self.eat("DECLARE") {
            if self.peek(1).is("HANDLER") {
                self.handler(&mut block)?;
            } else if self.peek(1).is("CONDITION") {
                self.declare_condition(conditions)?;
            } else if self.peek(1).is_any("CURSOR NO SCROLL") {
                block.cursors.push(self.declare_cursor(cursors)?);
            } else {
                self.declare_variables(&mut block)?;
            }
            self.expect(";")?;
            while self.eat(";") {}
        }
        block.body = self.steps()?;
        self.routine().cursor_names.0.truncate(cursors);
        self.routine().conditions.0.truncate(conditions);
        self.expect("END").map(|()| block)
    }

    fn declare_variables(&mut self, block: &mut Block) -> Result<()> {
        let (names, mut phrases) = (self.separated(",", Self::name)?, self.variable_type()?);
        if self.eat("DEFAULT") {
            let mut first = Some(self.lone_operand()?);
            for name in &names {
                let value = first.take().unwrap_or_else(|| {
                    self.operand_of(Expr { kind: ExprKind::Variable(names[0].clone()), at: name.at }, false)
                });
                let variable = Variable { qualifier: None, name: name.clone(), site: self.site() };
                block.defaults.push(Step {
                    kind: StepKind::Set(variable, value),
                    site: self.site(),
                    at: name.at,
                });
            }
            while self.attribute(&mut phrases)? {}
        }
        block.variables.extend(names.into_iter().map(|name| variable_definition(name, phrases.clone())));
        let extra = block.variables.get(NAMES_MAX);
        extra.map_or(Ok(()), |extra| Err(extra.name.at.too_many(NAMES_MAX, "variables in a block")))
    }

    fn declare_condition(&mut self, own: usize) -> Result<()> {
        let name = self.name()?;
        self.expect("CONDITION")?;
        let state = self.eat("FOR").then(|| self.sqlstate()).transpose()?;
        let condition = Condition { state, declared: Some((self.site(), name.text.clone())) };
        self.routine().conditions.add(&name, condition, own, "condition")
    }

    fn sqlstate(&mut self) -> Result<String> {
        self.expect("SQLSTATE")?;
        self.eat("VALUE");
        let (at, state) = (self.token.at, self.text()?.to_ascii_uppercase());
        if state.len() != 5
            || !state.bytes().all(|byte| byte.is_ascii_alphanumeric())
            || state.starts_with("00")
        {
            return Err(
                at.error(Code::Syntax, "a SQLSTATE has five digits or letters, and does not start with 00")
            );
        }
        Ok(state)
    }

    /// A SQLSTATE, or the name of a condition.
    pub(super) fn signalled(&mut self) -> Result<Condition> {
        if self.sees("SQLSTATE") {
            return Ok(Condition { state: Some(self.sqlstate()?), declared: None });
        }
        let name = self.name()?;
        self.routine().conditions.find(&name, "condition")
    }

    fn handler(&mut self, block: &mut Block) -> Result<()> {
        self.refuse("UNDO HANDLER")?;
        let exits = self.choose(&[("EXIT", true), ("CONTINUE", false)]);
        let exits = exits.ok_or_else(|| self.unexpected("CONTINUE or EXIT"))?;
        self.expect("HANDLER FOR")?;
        let mut conditions: Vec<Handled> = Vec::new();
        self.separated(",", |parser| {
            let at = parser.token.at;
            let handled = match CLASSES.iter().find(|(phrase, _)| parser.eat(phrase)) {
                Some((_, class)) => class.clone(),
                None => Handled::One(parser.signalled()?),
            };
            let earlier = || block.handlers.iter().flat_map(|handler| &handler.conditions).chain(&conditions);
            if earlier().any(|other| *other == handled) {
                return Err(at.error(Code::Syntax, "this condition already has a handler in this block"));
            } else if earlier().count() == NAMES_MAX {
                return Err(at.too_many(NAMES_MAX, "conditions with handlers in a block"));
            }
            conditions.push(handled);
            Ok(())
        })?;
        block.handlers.push(Handler { exits, conditions, action: self.step()? });
        Ok(())
    }

    fn declare_cursor(&mut self, own: usize) -> Result<usize> {
        let name = self.name()?;
        let scrolls = self.choose(&[("SCROLL", true), ("NO SCROLL", false)]).unwrap_or(false);
        self.expect("CURSOR")?;
        let mut returns_to = None;
        if !self.eat("WITHOUT RETURN") && self.eat("WITH RETURN") {
            self.eat("ONLY");
            let recipient =
                self.choose(&[("TO CALLER", Recipient::Caller), ("TO CLIENT", Recipient::Client)]);
            returns_to = recipient.or(Some(Recipient::Caller));
        }
        self.expect("FOR")?;
        let source = match self.peek(1).is(";") {
            true => CursorSource::Prepared(self.dynamic_statement()?),
            false => self.cursor_query()?,
        };
        let cursor =
            CursorDefinition { name: name.text.clone(), source, scrolls, returns_to, site: self.site() };
        let number = self.add_cursor(cursor);
        self.routine().cursor_names.add(&name, number, own, "cursor").map(|()| number)
    }

    pub(super) fn cursor_query(&mut self) -> Result<CursorSource> {
        let (at, statement) = (self.token.at, self.with_locking()?);
        if !matches!(statement.unlocked(), Statement::Query(_)) {
            return Err(at.error(Code::Syntax, "a cursor is for a SELECT"));
        }
        _ = self.eat("FOR READ ONLY") || self.eat("FOR UPDATE");
        Ok(CursorSource::Query(statement.into()))
    }

    pub(super) fn add_cursor(&mut self, cursor: CursorDefinition) -> usize {
        self.routine().cursors.push(cursor);
        self.routine().cursors.len() - 1
    }
}
