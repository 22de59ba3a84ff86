//! The operands of expressions: literals, names, calls, CASE and whatever is in parentheses.
//!
//! Invariant: a word such as DATE or TRIM is special only before the token that makes it so;
//! anywhere else it is a name.

mod conversion;
mod literal;
mod partitioning;

use rowhash_core::Result;
use rowhash_core::exact::Extension;

use super::expression::Pending;
use super::{Parser, keywords};
use crate::ast::{ConversionForm, Expr, ExprKind, TableName, TrimSide};
use crate::lexer::Kind;

/// The databases in which Teradata keeps functions that it supplies.
const FUNCTION_LIBRARIES: &str = "TD_SYSFNLIB SYSLIB";

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Result<Expr> {
        let mut pending = Pending::new();
        let primary = self.primary_before(&mut pending)?;
        self.converted(primary, &mut pending)
    }

    /// An operand. If it may be a call or a name with a conversion, the conversion joins `pending`.
    pub(super) fn primary_before(&mut self, pending: &mut Pending) -> Result<Expr> {
        let at = self.token.at;
        let kind = match self.token.kind {
            _ if self.token.is_parameter() => {
                let token = self.advance();
                self.parameters.add(token).map(ExprKind::Parameter)
            }
            Kind::Number => self.number_literal(""),
            _ if self.sees_text_literal() => self.text_literal(),
            Kind::QuotedName => self.column(),
            Kind::Word => self.word(pending),
            _ if self.routine.is_some() && self.sees(":") && self.peek(2).is(".") => {
                self.expect(":").and_then(|()| self.column())
            }
            _ if self.sees(":") => self.expect(":").and_then(|()| self.any_name()).map(ExprKind::Variable),
            _ if self.sees_subquery() => self.subquery().map(ExprKind::Subquery),
            _ if self.sees("(") => {
                let mut items = self.list(Self::expression)?;
                if items.len() == 1 {
                    return Ok(items.remove(0));
                }
                Ok(ExprKind::Row(items))
            }
            _ => Err(self.unexpected("an expression")),
        };
        Ok(Expr { kind: kind?, at })
    }

    fn word(&mut self, pending: &mut Pending) -> Result<ExprKind> {
        if self.token.is_any(FUNCTION_LIBRARIES) && self.peek(1).is(".") && self.peek(3).is("(") {
            self.advance();
            self.advance();
        }
        let (at, next) = (self.token.at, self.peek(1));
        if let Some(analytic) = self.boxed(Self::analytic)? {
            Ok(ExprKind::Analytic(analytic))
        } else if let Some(temporal) = self.boxed(Self::temporal)? {
            Ok(ExprKind::Temporal(temporal))
        } else if self.eat("NULL") {
            Ok(ExprKind::Null)
        } else if let Some(value) = self.choose(&[("TRUE", true), ("FALSE", false)]) {
            self.extension(Extension::BooleanLiteral, at).map(|()| ExprKind::Boolean(value))
        } else if self.eat("CASE") {
            self.case()
        } else if self.eat("EXISTS") {
            self.subquery().map(ExprKind::Exists)
        } else if next.is("(") && (!keywords::is_reserved(self.token) || self.token.is_any("LEFT RIGHT")) {
            self.call_or_column(pending)
        } else if keywords::is_reserved(self.token) {
            Err(self.unexpected("an expression"))
        } else {
            self.column()
        }
    }

    /// Keeps a large node out of the frame of its caller, which recurses.
    #[inline(never)]
    fn boxed<T>(&mut self, parse: fn(&mut Self) -> Result<Option<T>>) -> Result<Option<Box<T>>> {
        Ok(parse(self)?.map(Box::new))
    }

    #[inline(never)]
    fn column(&mut self) -> Result<ExprKind> {
        let TableName { database: qualifier, name } = self.table_name()?;
        if qualifier.is_some() && self.token.is("(") && !self.sees_postfix_conversion() {
            return Err(name.at.unsupported(&format!("the user-defined function {name}")));
        }
        Ok(match qualifier {
            Some(database) if self.eat(".") => ExprKind::Column {
                table: Some(TableName { database: Some(database), name }.into()),
                name: self.any_name()?,
            },
            table => {
                ExprKind::Column { table: table.map(|name| TableName { database: None, name }.into()), name }
            }
        })
    }

    #[inline(never)]
    fn case(&mut self) -> Result<ExprKind> {
        let operand = if self.sees("WHEN") { None } else { Some(self.expression()?.into()) };
        self.expect("WHEN")?;
        let branches = self.separated("WHEN", |parser| {
            let when = parser.expression()?;
            parser.expect("THEN")?;
            Ok((when, parser.expression()?))
        })?;
        let otherwise = if self.eat("ELSE") { Some(self.expression()?.into()) } else { None };
        self.expect("END")?;
        Ok(ExprKind::Case { operand, branches, otherwise })
    }

    fn call(&mut self) -> Result<ExprKind> {
        let name = self.any_name()?.text.to_ascii_uppercase();
        self.parenthesized(|parser| match name.as_str() {
            "CAST" => parser.cast(ConversionForm::Cast),
            "TRYCAST" => parser.cast(ConversionForm::TryCast),
            "CASE_N" => parser.case_n(),
            "RANGE_N" => parser.range_n(),
            "HASHAMP" | "HASHBAKAMP" => parser.hash_amp(name),
            "POSITION" => parser.position(),
            "SUBSTRING" => parser.substring(),
            "TRANSLATE" | "TRANSLATE_CHK" => parser.translate(name),
            "TRIM" => parser.trim(),
            _ if parser.sees(")") => Ok(ExprKind::Call { name, arguments: Vec::new() }),
            _ => Ok(ExprKind::Call { name, arguments: parser.separated(",", Self::expression)? }),
        })
    }

    fn translate(&mut self, name: String) -> Result<ExprKind> {
        let mut arguments = vec![self.expression()?];
        self.expect("USING")?;
        let translation = self.any_name()?;
        let text = |text| Expr { kind: ExprKind::Text(text), at: translation.at };
        arguments.push(text(translation.text.to_ascii_uppercase()));
        if name == "TRANSLATE" && self.eat("WITH ERROR") {
            arguments.push(text("WITH ERROR".into()));
        }
        Ok(ExprKind::Call { name, arguments })
    }

    fn position(&mut self) -> Result<ExprKind> {
        let sought = self.operand()?;
        self.expect("IN")?;
        Ok(ExprKind::Call { name: "POSITION".into(), arguments: vec![sought, self.expression()?] })
    }

    fn substring(&mut self) -> Result<ExprKind> {
        let mut arguments = self.separated(",", Self::expression)?;
        if arguments.len() == 1 {
            self.expect("FROM")?;
            arguments.extend(self.separated("FOR", Self::expression)?);
        }
        Ok(ExprKind::Call { name: "SUBSTRING".into(), arguments })
    }

    fn trim(&mut self) -> Result<ExprKind> {
        let sides =
            [("BOTH", TrimSide::Both), ("LEADING", TrimSide::Leading), ("TRAILING", TrimSide::Trailing)];
        let side = self.choose(&sides).unwrap_or(TrimSide::Both);
        self.eat("FROM");
        let first = self.expression()?.into();
        Ok(if self.eat("FROM") {
            ExprKind::Trim { side, character: Some(first), operand: self.expression()?.into() }
        } else {
            ExprKind::Trim { side, character: None, operand: first }
        })
    }
}
