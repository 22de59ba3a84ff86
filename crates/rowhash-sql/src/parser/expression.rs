//! Operators and predicates, by precedence climbing.
//!
//! Invariant: precedence is Teradata's, so a sign binds tighter than `**`, and `||` looser than `+`.
//! A postfix conversion is looser still, but tighter than a comparison. A run of operators of one
//! precedence is not a high tree however long it is.

use rowhash_core::exact::Extension;
use rowhash_core::{Code, Result};

use super::Parser;
use crate::ast::{Conversion, Expr, ExprKind, Operator, Position, Set, Test};
use crate::lexer::Kind;

const CHAIN_TERMS_MAX: usize = 20_000;

/// Postfix conversions that have been read, and wait for the whole operation that they follow.
pub(super) type Pending = Vec<(Box<Conversion>, Position)>;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Whole,
    Or,
    And,
    Predicate,
    Concatenation,
    Sum,
    Product,
    Power,
}

const OPERATORS: &[(&str, Operator, Level)] = &[
    ("||", Operator::Concatenate, Level::Concatenation),
    ("!!", Operator::Concatenate, Level::Concatenation),
    ("¦¦", Operator::Concatenate, Level::Concatenation),
    ("+", Operator::Add, Level::Sum),
    ("-", Operator::Subtract, Level::Sum),
    ("*", Operator::Multiply, Level::Product),
    ("/", Operator::Divide, Level::Product),
    ("MOD", Operator::Modulo, Level::Product),
    ("**", Operator::Power, Level::Power),
];

const COMPARISONS: &[(&str, Test)] = &[
    ("=", Test::Eq),
    ("EQ", Test::Eq),
    ("<>", Test::Ne),
    ("!=", Test::Ne),
    ("^=", Test::Ne),
    ("NOT =", Test::Ne),
    ("NE", Test::Ne),
    ("<", Test::Lt),
    ("LT", Test::Lt),
    ("<=", Test::Le),
    ("LE", Test::Le),
    (">", Test::Gt),
    ("GT", Test::Gt),
    (">=", Test::Ge),
    ("GE", Test::Ge),
];

const QUANTIFIERS: &[(&str, bool)] = &[("ALL", true), ("ANY", false), ("SOME", false)];

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.tighter_than(Level::Whole).and_then(|expr| self.titled(expr))
    }

    /// An expression that stops at any predicate, as the operand of one does.
    pub(super) fn operand(&mut self) -> Result<Expr> {
        self.tighter_than(Level::Predicate)
    }

    fn tighter_than(&mut self, floor: Level) -> Result<Expr> {
        self.nested(|parser| {
            parser.converted_operation(Level::Predicate).and_then(|left| parser.tested(left, floor))
        })
    }

    /// `left` with the predicates, ANDs and ORs that follow it. Like the other functions that are not
    /// inlined, it keeps its locals off the stack while an operand nests.
    #[inline(never)]
    fn tested(&mut self, mut left: Expr, floor: Level) -> Result<Expr> {
        while let Some(level) = self.level().filter(|&level| level > floor) {
            let at = self.token.at;
            self.deepen()?;
            let kind = match level {
                Level::Or => ExprKind::Or(self.chain(left, level)?),
                Level::And => ExprKind::And(self.chain(left, level)?),
                Level::Predicate => self.predicate(left.into())?,
                _ => return Err(self.unexpected("the end of the condition")),
            };
            left = Expr { kind, at };
        }
        Ok(left)
    }

    /// An operand with its sign and its suffixes, but no operator.
    pub(super) fn prefixed(&mut self) -> Result<Expr> {
        self.converted_operation(Level::Power)
    }

    /// Operations tighter than `floor`, with the conversions that follow them.
    fn converted_operation(&mut self, floor: Level) -> Result<Expr> {
        let mut pending = Pending::new();
        let value = self.operation(floor, &mut pending)?;
        self.converted(value, &mut pending)
    }

    fn operation(&mut self, floor: Level, pending: &mut Pending) -> Result<Expr> {
        self.signed(pending).and_then(|left| self.operators(left, floor, pending))
    }

    #[inline(never)]
    fn operators(&mut self, mut left: Expr, floor: Level, pending: &mut Pending) -> Result<Expr> {
        while let Some(level) = self.level().filter(|&level| level > floor) {
            left = self.operator_run(left, level, pending)?;
            if pending.is_empty() && self.sees_qualifier(&left) {
                left = self.postfixed(left, pending)?;
            }
        }
        Ok(left)
    }

    /// `first` and all the operators of `level` that follow it.
    fn operator_run(&mut self, first: Expr, level: Level, pending: &mut Pending) -> Result<Expr> {
        let mut rest = Vec::new();
        while self.level() == Some(level) {
            let token = self.advance();
            if rest.len() == CHAIN_TERMS_MAX {
                return Err(token.at.too_many(CHAIN_TERMS_MAX, "operators in a row"));
            }
            let &(_, operator, _) =
                OPERATORS.iter().find(|(word, ..)| token.is(word)).expect("it has a level");
            rest.push((operator, token.at, self.nested(|parser| parser.operation(level, pending))?));
        }
        for _ in 0..rest.len().min(2) {
            self.deepen()?;
        }
        Ok(joined(first, rest))
    }

    pub(super) fn converted(&mut self, mut operand: Expr, pending: &mut Pending) -> Result<Expr> {
        for (conversion, at) in pending.drain(..) {
            self.deepen()?;
            operand = Expr { kind: ExprKind::Convert { operand: operand.into(), conversion }, at };
        }
        Ok(operand)
    }

    /// The level of the operator that comes next, if one does.
    fn level(&self) -> Option<Level> {
        if self.token.is(",") || self.token.is(")") {
            None
        } else if self.token.is("OR") {
            Some(Level::Or)
        } else if self.token.is("AND") {
            Some(Level::And)
        } else if let Some(&(.., level)) = OPERATORS.iter().find(|(word, ..)| self.token.is(word)) {
            Some(level)
        } else {
            let compares = COMPARISONS.iter().any(|(phrase, _)| self.token.is(phrase));
            (compares || self.token.is_any("BETWEEN IN IS LIKE NOT")).then_some(Level::Predicate)
        }
    }

    fn chain(&mut self, first: Expr, level: Level) -> Result<Vec<Expr>> {
        let mut operands = vec![first];
        while self.level() == Some(level) {
            self.advance();
            operands.push(self.tighter_than(level)?);
        }
        Ok(operands)
    }

    fn predicate(&mut self, left: Box<Expr>) -> Result<ExprKind> {
        let at = self.token.at;
        if self.token.is("!=") {
            self.extension(Extension::BangEquals, at)?;
        }
        if let Some(test) = self.choose(COMPARISONS) {
            return self.test(left, |_| Ok(test));
        }
        let is = self.eat("IS");
        let mut negated = self.eat("NOT");
        let kind = if self.eat("IN") {
            match self.choose(QUANTIFIERS) {
                // The quantifier applies to the negation, as in `<> ALL`.
                Some(all) => {
                    let test = if std::mem::take(&mut negated) { Test::Ne } else { Test::Eq };
                    ExprKind::Quantified { test, left, all, set: self.set_of_values(false)? }
                }
                None => {
                    ExprKind::Quantified { test: Test::Eq, left, all: false, set: self.set_of_values(true)? }
                }
            }
        } else if is && self.eat("DISTINCT FROM") {
            self.extension(Extension::ForeignFunction, at)?;
            negated = !negated;
            ExprKind::NotDistinct(left, self.operand()?.into())
        } else if is && let Some(truth) = self.choose(&[("TRUE", true), ("FALSE", false)]) {
            self.extension(Extension::ConditionAsValue, at)?;
            let literal = |value| Expr { kind: ExprKind::Boolean(value), at };
            let when = if truth { *left } else { Expr { kind: ExprKind::Not(left), at } };
            ExprKind::Case {
                operand: None,
                branches: vec![(when, literal(true))],
                otherwise: Some(literal(false).into()),
            }
        } else if is {
            self.expect("NULL")?;
            ExprKind::IsNull(left)
        } else if self.eat("BETWEEN") {
            let low = self.operand()?.into();
            self.expect("AND")?;
            ExprKind::Between { operand: left, low, high: self.operand()?.into() }
        } else if self.eat("LIKE") {
            return self.test(left, |parser| Ok(Test::Like { negated, escape: parser.escape()? }));
        } else {
            return Err(self.unexpected("BETWEEN, IN or LIKE"));
        };
        Ok(if negated { ExprKind::Not(Expr { kind, at }.into()) } else { kind })
    }

    /// The right side of a comparison or LIKE. The test comes last, because ESCAPE does.
    fn test(&mut self, left: Box<Expr>, test: impl FnOnce(&mut Self) -> Result<Test>) -> Result<ExprKind> {
        Ok(match self.choose(QUANTIFIERS) {
            Some(all) => {
                ExprKind::Quantified { left, all, set: self.set_of_values(false)?, test: test(self)? }
            }
            None => ExprKind::Test { left, right: self.operand()?.into(), test: test(self)? },
        })
    }

    fn escape(&mut self) -> Result<Option<char>> {
        if !self.eat("ESCAPE") {
            return Ok(None);
        }
        let at = self.token.at;
        self.text()?
            .parse()
            .map(Some)
            .map_err(|_| at.error(Code::Syntax, "ESCAPE takes exactly one character"))
    }

    fn set_of_values(&mut self, takes_ranges: bool) -> Result<Set> {
        if self.sees_subquery() {
            return self.subquery().map(Set::Query);
        }
        let (mut items, mut ranges) = (Vec::new(), Vec::new());
        if self.sees("(") {
            self.list(|parser| {
                let mut item = parser.expression()?;
                if takes_ranges && parser.eat("TO") {
                    ranges.push([item, parser.operand()?]);
                } else if let ExprKind::Or(values) = &mut item.kind
                    && matches!(values[0].kind, ExprKind::Number(_) | ExprKind::Text(_))
                {
                    // OR may stand for the comma between literals.
                    items.append(values);
                } else {
                    items.push(item);
                }
                Ok(())
            })?;
        } else {
            items.push(self.operand()?);
        }
        if !ranges.is_empty() {
            return Ok(Set::Ranges { values: items, ranges });
        }
        Ok(match <[Expr; 1]>::try_from(items) {
            // More parentheses do not make the subquery a scalar one.
            Ok([Expr { kind: ExprKind::Subquery(query), .. }]) => Set::Query(query),
            Ok(one) => Set::List(one.into()),
            Err(several) => Set::List(several),
        })
    }

    fn signed(&mut self, pending: &mut Pending) -> Result<Expr> {
        if self.token.is("NOT") || self.token.is("+") || self.token.is("-") {
            return self.prefix_operation(pending);
        }
        self.primary_before(pending).and_then(|primary| self.postfixed(primary, pending))
    }

    #[inline(never)]
    fn prefix_operation(&mut self, pending: &mut Pending) -> Result<Expr> {
        let at = self.token.at;
        let kind = if self.eat("NOT") {
            ExprKind::Not(self.tighter_than(Level::And)?.into())
        } else if self.eat("+") {
            return self.nested(|parser| parser.signed(pending));
        } else {
            self.advance();
            if self.token.kind == Kind::Number {
                // The sign is part of the literal, so that -2147483648 is an INTEGER.
                let kind = self.number_literal("-")?;
                return self.postfixed(Expr { kind, at }, pending);
            }
            ExprKind::Negate(self.nested(|parser| parser.signed(pending))?.into())
        };
        Ok(Expr { kind, at })
    }

    /// Takes the suffixes of an operand. Conversions at their end are left in `pending`, unless an
    /// operator follows: Teradata asks for parentheses there, and the nearest operand is what is meant.
    fn postfixed(&mut self, mut operand: Expr, pending: &mut Pending) -> Result<Expr> {
        loop {
            self.postfix_conversions(pending)?;
            let at = self.token.at;
            if !self.token.is("::") && !self.sees_temporal_suffix(&operand) {
                let operator_follows = !pending.is_empty() && self.level() > Some(Level::Predicate);
                return if operator_follows { self.converted(operand, pending) } else { Ok(operand) };
            }
            operand = self.converted(operand, pending)?;
            let kind = if self.eat("::") {
                self.extension(Extension::DoubleColon, at)?;
                self.double_colon(operand)?
            } else {
                ExprKind::Temporal(self.temporal_suffix(operand)?.into())
            };
            self.deepen()?;
            operand = Expr { kind, at };
        }
    }
}

fn joined(first: Expr, mut rest: Vec<(Operator, Position, Expr)>) -> Expr {
    let Some((operator, at, right)) = rest.pop() else { return first };
    let left = match rest[..] {
        [_, .., (_, at, _)] => Expr { kind: ExprKind::Chain { first: first.into(), rest }, at },
        _ => joined(first, rest),
    };
    Expr { kind: ExprKind::Binary { operator, left: left.into(), right: right.into() }, at }
}
