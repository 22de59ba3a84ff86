//! CREATE, MODIFY, DELETE and DROP of a database or user.
//!
//! Invariant: a password reaches no message, and no text that is kept.

use rowhash_core::rights::Secret;
use rowhash_core::{Code, Result};

use super::{Parser, password};
use crate::ast::{DatabaseOptions, Definition, Expr, RoleChoice};
use crate::lexer::{Kind, Lexer};

const PASSWORD_BYTES_MAX: usize = 1024;

/// The words of the options that only protect Teradata's disks.
const PROTECTIONS: &str = "AFTER BEFORE DUAL JOURNAL LOCAL NO NOT PROTECTION";

/// Each takes one value, and tunes the disks or acts at a logon.
const SETTINGS: [&str; 10] = [
    "ACCOUNT",
    "COLLATION",
    "DATEFORM",
    "DEFAULT CHARACTER SET",
    "DEFAULT JOURNAL TABLE",
    "DEFAULT MAP",
    "PROFILE",
    "STARTUP",
    "TIME ZONE",
    "TRANSFORM",
];

impl Parser<'_> {
    /// Takes such a statement if one comes next.
    pub(super) fn database_definition(&mut self) -> Result<Option<Definition>> {
        let verb = self.token;
        let mut is_user = false;
        if verb.is("ALTER") && self.peek(1).is_any("DATABASE USER") {
            let error = verb.at.error(Code::Syntax, "a database or user is changed with MODIFY, not ALTER");
            return Err(error.hint("Write MODIFY USER name AS and the options."));
        }
        if !self.eat("CD") {
            if !verb.is_any("CREATE DEL DELETE DROP MODIFY") || !self.peek(1).is_any("DATABASE USER") {
                return Ok(None);
            }
            self.advance();
            is_user = self.advance().is("USER");
        }
        let if_exists = verb.is("DROP") && self.drop_if_exists()?;
        let name = self.name()?;
        Ok(Some(if verb.is("DROP") {
            Definition::DropDatabase { name, if_exists }
        } else if verb.is_any("DEL DELETE") {
            self.eat("ALL");
            Definition::DeleteDatabase(name)
        } else if verb.is("MODIFY") {
            self.expect("AS")?;
            Definition::ModifyDatabase { name, is_user, options: self.database_options()? }
        } else {
            let owner = self.eat("FROM").then(|| self.name()).transpose()?;
            if self.exact {
                self.expect("AS")?
            } else {
                _ = self.eat("AS")
            }
            Definition::CreateDatabase { name, is_user, owner, options: self.database_options()? }
        }))
    }

    fn database_options(&mut self) -> Result<DatabaseOptions> {
        let mut rest = [self.token].into_iter().chain(self.lexer.clone()).take_while(|token| !token.is(";"));
        let (mut options, word) = (DatabaseOptions::default(), rest.find(|token| token.is("PASSWORD")));
        // The text of these is kept, and a password must not be.
        if let Some(word) = word.filter(|_| self.is_in_macro || Lexer::new(self.request).token().is("USING"))
        {
            return Err(word.at.unsupported("a password in a macro or after USING"));
        }
        while !self.at_statement_end() {
            let at = self.token.at;
            match self.database_option(&mut options) {
                // What does not fit may be the rest of the password.
                Err(_) if word.is_some_and(|word| word.offset <= self.token.offset) => {
                    return Err(password::unreadable(at));
                }
                other => other?,
            }
            self.eat(",");
        }
        Ok(options)
    }

    fn database_option(&mut self, options: &mut DatabaseOptions) -> Result<()> {
        if self.eat_any("PERM PERMANENT") {
            options.perm = Some(self.bytes_of_space()?);
        } else if self.eat("SPOOL") {
            options.spool = Some(self.bytes_of_space()?);
        } else if self.eat_any("TEMP TEMPORARY") {
            options.temporary = Some(self.bytes_of_space()?);
        } else if let Some(is_on) = self.choose(&[("FALLBACK", true), ("NO FALLBACK", false)]) {
            options.fallback = Some(is_on);
        } else if self.eat("PASSWORD") {
            self.eat("=");
            options.password = Some(self.password()?);
            self.eat("FOR USER");
        } else if self.eat("DEFAULT DATABASE") {
            self.eat("=");
            options.default_database = Some((!self.eat("NULL")).then(|| self.name()).transpose()?);
        } else if self.eat("DEFAULT ROLE") {
            self.eat("=");
            options.default_role = Some(self.role_choice()?);
        } else if SETTINGS.iter().any(|setting| self.eat(setting)) {
            self.eat("=");
            self.option_value()?;
        } else if self.eat("DROP DEFAULT JOURNAL TABLE") {
            self.eat("=").then(|| self.option_value()).transpose()?;
        } else if self.eat("OVERRIDE") {
            self.eat("NOT");
            self.expect("ON ERROR")?;
        } else if !self.eat_any(PROTECTIONS) && !self.eat("RELEASE PASSWORD LOCK") {
            return Err(self.unexpected("an option such as PERM = 1e9"));
        }
        Ok(())
    }

    /// NULL is none.
    fn password(&mut self) -> Result<Option<Secret>> {
        let first = self.token;
        self.option_value()?;
        let written = &self.request[first.offset..self.consumed];
        let password = match first.kind {
            _ if written.eq_ignore_ascii_case("NULL") => return Ok(None),
            Kind::QuotedName | Kind::Text if written == first.text && written.ends_with(&written[..1]) => {
                let quote = &written[..1];
                written[1..written.len() - 1].replace(&quote.repeat(2), quote)
            }
            // A parameter's value would be expected, and its marker stored.
            _ if first.is_parameter() || written.starts_with([':', '(']) || written.contains(['"', '\'']) => {
                String::new()
            }
            // A comment would cut it short.
            _ if ["--", "/*"].iter().any(|mark| self.request[self.consumed..].starts_with(mark)) => {
                String::new()
            }
            _ => written.to_owned(),
        };
        if !(1..=PASSWORD_BYTES_MAX).contains(&password.len()) {
            return Err(password::unreadable(first.at));
        }
        Ok(Some(Secret(password)))
    }

    pub(super) fn role_choice(&mut self) -> Result<RoleChoice> {
        Ok(if self.eat("ALL") {
            RoleChoice::All
        } else if self.eat_any("NONE NULL") {
            RoleChoice::None
        } else {
            RoleChoice::One(self.name()?)
        })
    }

    fn bytes_of_space(&mut self) -> Result<Expr> {
        self.eat("=");
        let bytes = self.expression()?;
        self.eat("BYTES");
        if self.eat("SKEW =") {
            self.option_value()?;
            self.eat("PERCENT");
        }
        Ok(bytes)
    }

    /// Passes over what is in parentheses, or else over tokens with no blank between them.
    fn option_value(&mut self) -> Result<()> {
        let is_over = |parser: &Self| parser.at_statement_end() || parser.token.kind == Kind::Unclosed;
        if is_over(self) || self.sees(",") {
            return Err(self.unexpected("a value"));
        }
        let is_list = self.advance().is("(");
        while !is_over(self) && (is_list || self.token.offset == self.consumed && !self.sees(",")) {
            self.advance();
        }
        if is_list { self.expect(")") } else { Ok(()) }
    }
}
