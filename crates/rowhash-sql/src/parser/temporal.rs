//! The syntax of dates, times and intervals.
//!
//! Invariant: an interval's fields are one of the 13 that Teradata has. The text of a literal is
//! read later, by rowhash-expr.

use rowhash_core::exact::Extension;
use rowhash_core::temporal::{FRACTION_MAX, IntervalType, Unit};
use rowhash_core::{Code, DataType, Result};

use super::Parser;
use crate::ast::{Expr, ExprKind, Operator, Temporal, Zone};
use crate::lexer::Kind;

/// Of an INTERVAL with no fields, which then holds the time between any two dates.
const DAYS_DIGITS: u8 = 7;

impl Parser<'_> {
    /// Takes a literal, an EXTRACT or a function of the clock such as CURRENT_TIME(0), if one comes next.
    pub(super) fn temporal(&mut self) -> Result<Option<Temporal>> {
        let words = "CURDATE CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURTIME DATE EXTRACT INTERVAL NOW \
                     PERIOD TIME TIMESTAMP";
        if !self.token.is_any(words) {
            return Ok(None);
        }
        let next = self.peek(1);
        let (quoted, called) = (next.kind == Kind::Text, next.is("("));
        let signed = (next.is("-") || next.is("+")) && self.peek(2).kind == Kind::Text;
        Ok(Some(if quoted && self.eat("DATE") {
            Temporal::Date(self.text()?)
        } else if quoted && self.eat("TIME") {
            Temporal::Time(self.text()?)
        } else if quoted && self.eat("TIMESTAMP") {
            Temporal::Timestamp(self.text()?)
        } else if (quoted || signed || next.kind == Kind::Number) && self.sees("INTERVAL") {
            self.interval_literal()?
        } else if called && self.eat("EXTRACT") {
            self.parenthesized(Self::extract)?
        } else if (quoted || called) && self.sees("PERIOD") {
            return Err(self.token.at.unsupported("PERIOD"));
        } else if self.eat("CURRENT_DATE") || self.eat("CURDATE ( )") {
            Temporal::Now(DataType::Date)
        } else if self.eat("CURRENT_TIME") || self.eat("CURTIME ( )") {
            Temporal::Now(DataType::Time { precision: self.fraction(0)?, zoned: true })
        } else if self.eat("CURRENT_TIMESTAMP") || self.eat("NOW ( )") {
            Temporal::Now(DataType::Timestamp { precision: self.fraction(FRACTION_MAX)?, zoned: true })
        } else {
            return Ok(None);
        }))
    }

    /// Whether AT, OVERLAPS or an interval qualifier follows `operand` and belongs to it.
    pub(super) fn sees_temporal_suffix(&self, operand: &Expr) -> bool {
        self.token.is("AT") || self.token.is("OVERLAPS") || self.sees_qualifier(operand)
    }

    /// Whether `operand` is a difference that what comes next makes an interval.
    pub(super) fn sees_qualifier(&self, operand: &Expr) -> bool {
        matches!(operand.kind, ExprKind::Binary { operator: Operator::Subtract, .. })
            && Unit::ALL.iter().any(|unit| self.token.is(unit.name()))
    }

    pub(super) fn temporal_suffix(&mut self, operand: Expr) -> Result<Temporal> {
        if self.eat("AT") {
            return Ok(Temporal::At { operand, zone: self.zone()?, cast_to: None });
        }
        if self.eat("OVERLAPS") {
            return Ok(Temporal::Overlaps([span(operand)?, span(self.nested(Self::primary)?)?]));
        }
        let ExprKind::Binary { left, right, .. } = operand.kind else {
            unreachable!("a qualifier follows a difference")
        };
        Ok(Temporal::Difference { left, right, fields: self.interval_fields()? })
    }

    /// Applies the AT of `CAST(operand AS type AT zone)`, if one comes next.
    pub(super) fn cast_zone(&mut self, operand: Expr, cast_to: Option<DataType>) -> Result<Expr> {
        let at = self.token.at;
        if !self.eat("AT") {
            return Ok(operand);
        }
        self.deepen()?;
        let zoned = Temporal::At { operand, zone: self.zone()?, cast_to };
        Ok(Expr { kind: ExprKind::Temporal(zoned.into()), at })
    }

    /// Takes TIME, TIMESTAMP or INTERVAL as a type, if one comes next.
    pub(super) fn temporal_type(&mut self) -> Result<Option<DataType>> {
        if self.sees("PERIOD") {
            return Err(self.token.at.unsupported("the type PERIOD"));
        }
        let at = self.token.at;
        if self.eat("INTERVAL") {
            if self.exact || Unit::ALL.iter().any(|unit| self.token.is(unit.name())) {
                return Ok(Some(DataType::Interval(self.interval_fields()?)));
            }
            let (precision, fraction) = (DAYS_DIGITS, FRACTION_MAX);
            let widest = IntervalType { first: Unit::Day, last: Unit::Second, precision, fraction };
            return Ok(Some(DataType::Interval(widest)));
        }
        let Some(dated) = self.choose(&[("TIME", false), ("TIMESTAMP", true)]) else { return Ok(None) };
        let precision = self.fraction(FRACTION_MAX)?;
        let zoned = self.eat("WITH TIME ZONE");
        if !zoned && self.eat("WITHOUT TIME ZONE") {
            self.extension(Extension::ForeignTypeName, at)?;
        }
        Ok(Some(if dated {
            DataType::Timestamp { precision, zoned }
        } else {
            DataType::Time { precision, zoned }
        }))
    }

    /// What follows AT. A postfix cast or another AT after it belongs to the whole expression.
    fn zone(&mut self) -> Result<Zone> {
        if self.eat("LOCAL") {
            return Ok(Zone::Local);
        }
        if self.eat("SOURCE TIME ZONE") {
            return Ok(Zone::Source);
        }
        self.eat("TIME ZONE");
        let at = self.token.at;
        let negative = self.choose(&[("-", true), ("+", false)]) == Some(true);
        let zone = self.nested(Self::primary)?;
        Ok(Zone::Given(if negative { Expr { kind: ExprKind::Negate(zone.into()), at } } else { zone }))
    }

    fn interval_literal(&mut self) -> Result<Temporal> {
        let at = self.advance().at;
        let negative = self.choose(&[("-", true), ("+", false)]) == Some(true);
        let hint = "Write the number in quotes and the unit after it, as in INTERVAL '3' DAY.";
        let text = self.text().map_err(|error| error.hint(hint))?;
        let fields = self.interval_fields().map_err(|error| error.hint(hint))?;
        let digits = text.trim_start_matches([' ', '-', '+']).bytes().take_while(u8::is_ascii_digit).count();
        if digits > IntervalType::PRECISION_MAX.into() {
            self.extension(Extension::LongInterval, at)?;
        }
        Ok(Temporal::Interval { negative, text, fields })
    }

    fn interval_fields(&mut self) -> Result<IntervalType> {
        let at = self.token.at;
        let first = self.unit()?;
        let (mut last, mut precision, mut fraction) = (first, 2, FRACTION_MAX);
        if self.sees_digits() {
            self.advance();
            let fits = |digits: &u8| (1..=IntervalType::LONG_PRECISION_MAX).contains(digits);
            precision = self.number("a precision from 1 to 4", fits)?;
            if precision > IntervalType::PRECISION_MAX {
                self.extension(Extension::LongInterval, at)?;
            }
            if first == Unit::Second && self.eat(",") {
                fraction = self.fraction_digits()?;
            }
            self.expect(")")?;
        }
        if self.eat("TO") {
            last = self.unit()?;
            if last <= first || (first <= Unit::Month) != (last <= Unit::Month) {
                let message = format!("there is no interval {} TO {}", first.name(), last.name());
                return Err(at.error(Code::Syntax, message).hint(
                    "An interval is YEAR TO MONTH, or goes from DAY, HOUR or MINUTE to a smaller unit.",
                ));
            }
            if last == Unit::Second {
                fraction = self.fraction(fraction)?;
            }
        }
        Ok(IntervalType { first, last, precision, fraction: if last == Unit::Second { fraction } else { 0 } })
    }

    fn unit(&mut self) -> Result<Unit> {
        self.choose(&Unit::ALL.map(|unit| (unit.name(), unit)))
            .ok_or_else(|| self.unexpected("YEAR, MONTH, DAY, HOUR, MINUTE or SECOND"))
    }

    /// Whether a parenthesis opens a precision, and not a postfix cast.
    fn sees_digits(&self) -> bool {
        self.token.is("(") && self.peek(1).kind == Kind::Number
    }

    fn fraction(&mut self, default: u8) -> Result<u8> {
        if self.sees_digits() { self.parenthesized(Self::fraction_digits) } else { Ok(default) }
    }

    fn fraction_digits(&mut self) -> Result<u8> {
        self.number("a precision from 0 to 6", |&digits| digits <= FRACTION_MAX)
    }

    fn extract(&mut self) -> Result<Temporal> {
        let of_zone = self.choose(&[("TIMEZONE_HOUR", Unit::Hour), ("TIMEZONE_MINUTE", Unit::Minute)]);
        let unit = of_zone.map_or_else(|| self.unit(), Ok)?;
        self.expect("FROM")?;
        let operand = self.expression()?;
        Ok(if of_zone.is_some() {
            Temporal::ExtractZone { unit, operand }
        } else {
            Temporal::Extract { unit, operand }
        })
    }
}

/// One side of OVERLAPS.
fn span(side: Expr) -> Result<[Expr; 2]> {
    let pair = if let ExprKind::Row(items) = side.kind { items.try_into().ok() } else { None };
    pair.ok_or_else(|| {
        side.at
            .error(Code::Syntax, "each side of OVERLAPS is a pair in parentheses")
            .hint("Write (start, end) or (start, interval).")
    })
}
