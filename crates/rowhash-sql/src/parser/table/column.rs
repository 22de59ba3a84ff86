//! A column's definition: its name, its type, and phrases in any order.
//!
//! Invariant: only a literal is taken for a constant DEFAULT, so no value is frozen by mistake.

use rowhash_core::exact::Extension;
use rowhash_core::{Code, DataType, Result};

use super::{BARRED_FROM_ROWS, CONSTRAINTS};
use crate::ast::{
    ColumnDefinition, Compress, DefaultPhrase, Elements, Expr, ExprKind, IdentityPhrase, Key, Name, Phrases,
    Position,
};
use crate::lexer::{Kind, Lexer};
use crate::parser::Parser;

/// The first words of the phrases.
const PHRASES: &str = "CASESPECIFIC CHECK COMPRESS CONSTRAINT CS DEFAULT FORMAT GENERATED NO NOT NULL PRIMARY \
    REFERENCES TITLE UC UNIQUE UPPERCASE WITH";

const SERIALS: &[(&str, DataType)] =
    &[("SMALLSERIAL", DataType::SmallInt), ("SERIAL", DataType::Integer), ("BIGSERIAL", DataType::BigInt)];

impl Parser<'_> {
    /// Constraints on the column go to `table`.
    pub(in crate::parser) fn column_definition(&mut self, table: &mut Elements) -> Result<ColumnDefinition> {
        let name = self.name()?;
        let is_untyped = self.token.kind != Kind::Word
            || self.token.is_any(PHRASES)
            || self.sees("CHARACTER SET")
            || self.sees("CHAR SET");
        let mut phrases = Phrases::default();
        let (at, mut identity) = (self.token.at, None);
        if let Some(data_type) = self.choose(SERIALS) {
            self.extension(Extension::ForeignTypeName, at)?;
            (phrases.data_type, identity) = (Some(data_type), Some(plain_identity(false, at)));
        } else if !is_untyped {
            self.type_phrase(&mut phrases)?;
        }
        let mut column =
            ColumnDefinition { name, phrases, nullable: None, default: None, identity, compress: None };
        while self.column_constraint(&column.name, table)? || self.column_phrase(&mut column)? {}
        Ok(column)
    }

    fn column_constraint(&mut self, column: &Name, table: &mut Elements) -> Result<bool> {
        let at = self.token.at;
        let name = self.constraint_name()?;
        let columns = || vec![Name { text: column.text.clone(), at }];
        if self.sees("CHECK") {
            table.checks.push(self.check(name)?);
        } else if self.sees("REFERENCES") {
            table.references.push(self.reference(name, columns())?);
        } else if let Some(kind) = self.choose(CONSTRAINTS) {
            table.keys.push(Key::new(kind, name, columns(), at));
        } else {
            // Other dialects let NOT NULL and DEFAULT have a name too.
            return Ok(name.is_some());
        }
        Ok(true)
    }

    fn column_phrase(&mut self, column: &mut ColumnDefinition) -> Result<bool> {
        let at = self.token.at;
        if let Some(nullable) = self.choose(&[("NOT NULL", false), ("NULL", true)]) {
            if column.nullable.replace(nullable) == Some(!nullable) {
                return Err(at.error(Code::Syntax, "a column cannot be both NULL and NOT NULL"));
            }
        } else if self.eat("WITH DEFAULT") {
            once(&mut column.default, DefaultPhrase::OfType, "DEFAULT", at)?;
        } else if self.eat("DEFAULT") {
            once(&mut column.default, self.default_phrase()?, "DEFAULT", at)?;
        } else if self.eat("GENERATED") {
            once(&mut column.identity, self.identity(at)?, "GENERATED", at)?;
        } else if self.eat("NO COMPRESS") {
            once(&mut column.compress, Compress::No, "COMPRESS", at)?;
        } else if self.eat("COMPRESS") {
            once(&mut column.compress, self.compressed_values()?, "COMPRESS", at)?;
        } else {
            self.refuse("AS VALIDTIME")?;
            self.refuse("AS TRANSACTIONTIME")?;
            return Ok(self.auto_compress() || self.attribute(&mut column.phrases)?);
        }
        Ok(true)
    }

    fn sees_literal(&self) -> bool {
        let is_signed = self.sees("-") || self.sees("+");
        let (first, second) = (self.peek(usize::from(is_signed)), self.peek(usize::from(is_signed) + 1));
        matches!(first.kind, Kind::Number | Kind::Text)
            || first.is_any("INTERVAL NULL")
            || first.is_any("DATE TIME TIMESTAMP") && second.kind == Kind::Text
            || first.text.starts_with('_') && second.kind == Kind::Text
    }

    fn default_phrase(&mut self) -> Result<DefaultPhrase> {
        let (at, is_literal) = (self.token.at, self.sees_literal());
        let (value, text) = self.with_text(Self::column_value)?;
        if let Some(barred) = Lexer::new(text).find(|t| t.is_parameter() || t.is_any(BARRED_FROM_ROWS)) {
            return Err(at.error(Code::Syntax, format!("a DEFAULT cannot use {}", barred.text)));
        }
        Ok(if is_literal { DefaultPhrase::Literal(value) } else { DefaultPhrase::Function(text.into()) })
    }

    /// SHOW TABLE prints a FLOAT with a blank for the sign of its exponent, as in `1.50E 002`.
    fn column_value(&mut self) -> Result<Expr> {
        let (at, sign) = (self.token.at, usize::from(self.sees("-")));
        let (mantissa, exponent) = (self.peek(sign), self.peek(sign + 1));
        if mantissa.kind == Kind::Number && mantissa.text.ends_with('E') && exponent.kind == Kind::Number {
            let digits: String = (0..sign + 2).map(|_| self.advance().text).collect();
            if digits.parse::<f64>().is_err() {
                return Err(at.error(Code::Syntax, format!("expected a number, found {digits:.40}")));
            }
            return Ok(Expr { kind: ExprKind::Number(digits), at });
        }
        self.nested(Self::prefixed)
    }

    /// Values, a pair of functions, or both.
    fn compressed_values(&mut self) -> Result<Compress> {
        let (values, text) = self.with_text(|parser| {
            let mut values = Vec::new();
            loop {
                if parser.eat("USING") {
                    parser.table_name()?;
                } else if parser.sees("(") {
                    values.extend(parser.list(Self::column_value)?);
                } else if parser.sees_literal() {
                    values.push(parser.column_value()?);
                }
                if !parser.eat_any("COMPRESS DECOMPRESS") {
                    return Ok(values);
                }
            }
        })?;
        Ok(Compress::Values { text: text.into(), values })
    }

    fn identity(&mut self, at: Position) -> Result<IdentityPhrase> {
        let always = self.choose(&[("ALWAYS", true), ("BY DEFAULT", false)]);
        let always = always.ok_or_else(|| self.unexpected("ALWAYS or BY DEFAULT"))?;
        if self.sees("AS ROW") || self.sees("AS (") {
            return Err(at.unsupported("a generated column other than an identity"));
        }
        self.expect("AS IDENTITY")?;
        let mut identity = plain_identity(always, at);
        if self.eat("(") {
            while !self.eat(")") {
                self.identity_option(&mut identity)?;
                self.eat(",");
            }
        }
        Ok(identity)
    }

    fn identity_option(&mut self, identity: &mut IdentityPhrase) -> Result<()> {
        let at = self.token.at;
        if let Some(cycle) = self.choose(&[("CYCLE", true), ("NO CYCLE", false)]) {
            identity.cycle = cycle;
            return Ok(());
        }
        if self.eat("NO MINVALUE") || self.eat("NO MAXVALUE") {
            return Ok(());
        }
        let IdentityPhrase { start, increment, min, max, .. } = identity;
        let options =
            [("START WITH", start), ("INCREMENT BY", increment), ("MINVALUE", min), ("MAXVALUE", max)];
        let Some((phrase, slot)) = options.into_iter().find(|(phrase, _)| self.eat(phrase)) else {
            return Err(self.unexpected("START WITH, INCREMENT BY, MINVALUE, MAXVALUE or CYCLE"));
        };
        let sign = self.choose(&[("-", -1), ("+", 1)]).unwrap_or(1);
        once(slot, sign * self.number::<i128>("a whole number", |_| true)?, phrase, at)
    }
}

fn plain_identity(always: bool, at: Position) -> IdentityPhrase {
    IdentityPhrase { always, start: None, increment: None, min: None, max: None, cycle: false, at }
}

fn once<T>(slot: &mut Option<T>, value: T, phrase: &str, at: Position) -> Result<()> {
    match slot.replace(value) {
        Some(_) => Err(at.error(Code::Syntax, format!("a column has only one {phrase}"))),
        None => Ok(()),
    }
}
