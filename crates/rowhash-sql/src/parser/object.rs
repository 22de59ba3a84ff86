//! Views, macros and comments, and DROP and RENAME of any object.
//!
//! Invariant: the text kept of a view or macro parses to the same tree again.

use rowhash_core::exact::Extension;
use rowhash_core::{Code, Result};

use super::Parser;
use crate::ast::{
    Argument, ColumnDefinition, Definition, Elements, Execute, Macro, ObjectKind, Phrases, Statement,
    Subject, TableName, View,
};
use crate::lexer::{Kind, Lexer, Token};

pub(super) const KINDS: &[(&str, ObjectKind)] = &[
    ("TABLE", ObjectKind::Table),
    ("VIEW", ObjectKind::View),
    ("MACRO", ObjectKind::Macro),
    ("PROCEDURE", ObjectKind::Procedure),
];
const PARAMETERS_MAX: usize = 2048;
const COMMENT_CHARACTERS_MAX: usize = 255;

impl Parser<'_> {
    /// From its first word.
    pub(super) fn object_definition(&mut self) -> Result<Definition> {
        let verb = self.advance();
        if verb.is("DROP") {
            return self.drop_object();
        }
        if verb.is("RENAME") {
            let (kind, from) = (self.object_kind("RENAME ")?, self.table_name()?);
            if !self.eat("AS") {
                self.expect("TO")?;
            }
            return Ok(Definition::Rename { kind, from, to: self.table_name()? });
        }
        let mut replace = verb.is("REPLACE");
        if verb.is("CREATE") && self.sees("OR REPLACE") {
            if self.exact {
                return Err(self.unexpected("VIEW or MACRO").hint("Write REPLACE alone."));
            }
            replace = self.eat("OR REPLACE");
        }
        let is_recursive = !verb.is("CM") && self.eat("RECURSIVE");
        if verb.is("CV") || !verb.is("CM") && self.eat("VIEW") {
            Ok(Definition::View { view: self.view(verb, is_recursive)?, replace })
        } else if verb.is("CM") || !is_recursive && self.eat("MACRO") {
            let name = self.table_name()?;
            Ok(Definition::Macro { name, definition: self.macro_definition(verb)?, replace })
        } else if !is_recursive && self.eat("PROCEDURE") {
            let name = self.table_name()?;
            Ok(Definition::Procedure { name, definition: self.procedure(verb)?.into(), replace })
        } else {
            self.refuse_object(&format!("{} ", verb.text.to_uppercase()))?;
            Err(self.unexpected(if replace { "VIEW or MACRO" } else { "TABLE, VIEW, MACRO or DATABASE" }))
        }
    }

    fn object_kind(&mut self, verb: &str) -> Result<ObjectKind> {
        self.refuse_object(verb)?;
        self.choose(KINDS).ok_or_else(|| self.unexpected("TABLE, VIEW or MACRO"))
    }

    fn drop_object(&mut self) -> Result<Definition> {
        if self.eat("TEMPORARY TABLE") {
            return self.table_name().map(Definition::DropTemporary);
        }
        let (kind, if_exists) = (self.object_kind("DROP ")?, self.drop_if_exists()?);
        let name = self.table_name()?;
        Ok(Definition::Drop { kind, name, if_exists, all: kind == ObjectKind::Table && self.eat("ALL") })
    }

    pub(super) fn drop_if_exists(&mut self) -> Result<bool> {
        let at = self.token.at;
        if self.eat("IF EXISTS") { self.extension(Extension::IfExists, at).map(|()| true) } else { Ok(false) }
    }

    /// From `first` to here. It is kept, so it cannot rest on the request's parameters.
    pub(super) fn definition_text(&self, first: Token) -> Result<String> {
        let text = &self.request[first.offset..self.consumed];
        if Lexer::new(text).any(|token| token.is_parameter()) {
            return Err(first.at.error(
                Code::Syntax,
                "a view, a macro, a procedure or USING cannot hold a ? or $n parameter",
            ));
        }
        Ok(text.into())
    }

    fn view(&mut self, first: Token, is_recursive: bool) -> Result<View> {
        let name = self.table_name()?;
        let columns = if is_recursive { self.list(Self::name)? } else { self.column_names()? };
        self.expect("AS")?;
        let mut locking = self.modifiers()?;
        let is_enclosed = self.sees("(") && self.peek(1).is_any("LOCKING LOCK") && self.eat("(");
        locking.extend(self.modifiers()?);
        let query = self.query()?;
        if is_enclosed {
            self.expect(")")?;
        }
        let has_check_option = self.eat("WITH CHECK OPTION");
        let text = self.definition_text(first)?;
        Ok(View { name, columns, is_recursive, locking, query, has_check_option, text })
    }

    fn macro_definition(&mut self, first: Token) -> Result<Macro> {
        // Each level would keep its own copy of the text.
        if self.is_in_macro {
            return Err(first.at.unsupported("a macro that defines a macro"));
        }
        let parameters = if self.eat("( )") || !self.sees("(") {
            Vec::new()
        } else {
            self.parenthesized(Self::variables)?
        };
        self.expect("AS (")?;
        let at = self.token.at;
        self.is_in_macro = true;
        let body = self.statements(|token| token.is(")"), |parser| parser.nested(Self::statement))?;
        self.is_in_macro = false;
        if body.is_empty() {
            return Err(at.error(Code::Syntax, "a macro needs at least one statement"));
        }
        self.expect(")")?;
        Ok(Macro { parameters, body, text: self.definition_text(first)? })
    }

    /// All of a request that starts with USING.
    pub(super) fn using(&mut self) -> Result<Statement> {
        let first = self.advance();
        let parameters =
            if self.sees("(") { self.parenthesized(Self::variables)? } else { self.variables()? };
        let body = self.statements(|token| token.kind == Kind::End, Self::statement)?;
        if body.is_empty() {
            return Err(self.unexpected("a statement"));
        }
        Ok(Statement::Using(Macro { parameters, body, text: self.definition_text(first)? }))
    }

    fn variables(&mut self) -> Result<Vec<ColumnDefinition>> {
        let variables = self.separated(",", Self::variable)?;
        match variables.get(PARAMETERS_MAX) {
            Some(extra) => Err(extra.name.at.too_many(PARAMETERS_MAX, "parameters")),
            None => Ok(variables),
        }
    }

    /// As a column is declared, or as `name (type, attributes)`.
    fn variable(&mut self) -> Result<ColumnDefinition> {
        if self.peek(1).is("(") {
            let (name, mut phrases) = (self.name()?, Phrases::default());
            self.advance();
            phrases.data_type = Some(self.data_type()?);
            while self.eat(",") || self.attribute(&mut phrases)? {}
            self.expect(")")?;
            return Ok(ColumnDefinition {
                name,
                phrases,
                nullable: None,
                default: None,
                identity: None,
                compress: None,
            });
        }
        let mut others = Elements::default();
        let variable = self.column_definition(&mut others)?;
        let Elements { keys, checks, references, .. } = others;
        if keys.len() + checks.len() + references.len() > 0 || variable.identity.is_some() {
            return Err(variable
                .name
                .at
                .error(Code::Syntax, "a parameter cannot have a constraint or an identity"));
        }
        Ok(variable)
    }

    /// After its first word.
    pub(super) fn execute(&mut self) -> Result<Execute> {
        self.refuse("FUNCTION")?;
        let name = self.table_name()?;
        let arguments =
            if self.eat("( )") || !self.sees("(") { Vec::new() } else { self.list(Self::argument)? };
        if let Some(odd) = arguments.iter().find(|other| other.name.is_some() != arguments[0].name.is_some())
        {
            return Err(odd
                .at
                .error(Code::Syntax, "either all the arguments of a macro have names or none has"));
        }
        Ok(Execute { name, arguments })
    }

    fn argument(&mut self) -> Result<Argument> {
        let at = self.token.at;
        let mut name = None;
        if matches!(self.token.kind, Kind::Word | Kind::QuotedName) && self.peek(1).is("=") {
            name = Some(self.any_name()?);
            self.advance();
        }
        let is_empty = self.sees(",") || self.sees(")");
        Ok(Argument { name, value: (!is_empty).then(|| self.expression()).transpose()?, at })
    }

    /// After its first word.
    pub(super) fn comment(&mut self) -> Result<Statement> {
        self.eat("ON");
        let subject = self.subject()?;
        if !self.eat_any("AS IS") && self.token.kind != Kind::Text {
            return Ok(Statement::Comment(subject));
        }
        let (at, text) = (self.token.at, self.text()?);
        if text.chars().count() > COMMENT_CHARACTERS_MAX {
            return Err(at.too_many(COMMENT_CHARACTERS_MAX, "characters in a comment"));
        }
        Ok(Statement::Define(Definition::Comment { subject, text }.into()))
    }

    fn subject(&mut self) -> Result<Subject> {
        if self.eat("ROLE") {
            return self.name().map(Subject::Role);
        }
        self.refuse_object("COMMENT ON ")?;
        if self.eat_any("DATABASE USER") {
            return self.name().map(Subject::Database);
        }
        if let Some(kind) = self.choose(KINDS) {
            return Ok(Subject::Object(Some(kind), self.table_name()?));
        }
        let is_column = self.eat("COLUMN");
        let written = self.table_name()?;
        if self.eat(".") {
            return Ok(Subject::Column(written, self.any_name()?));
        }
        let (name, object) = (written.name.clone(), Subject::Object(None, written.clone()));
        Ok(match written.database.map(|table| TableName { database: None, name: table }) {
            Some(table) if is_column => Subject::Column(table, name),
            Some(table) => Subject::Either([object, Subject::Column(table, name)].into()),
            None if is_column => return Err(self.unexpected("'.' and a column")),
            None => Subject::Either([Subject::Database(name), object].into()),
        })
    }
}
