//! Lets requests that differ only in their literals share a plan.
//!
//! A request's *shape* is its text with `?` for each literal after WHERE, SET or VALUES. The shape is prepared
//! once, and the literals are its parameters.
//!
//! Invariant: a shape runs only where [`fit`] shows that it means what the text does. In any doubt, and if any
//! value fails to convert, the text is planned as it stands, so every error is the text's own.

pub mod fit;

use rowhash_core::temporal::FRACTION_MAX;
use rowhash_core::{DataType, Result, Value};
use rowhash_expr::{Expr, Op, build, temporal};
use rowhash_sql::{Lexer, Token, TokenKind};

use self::fit::Fit;
use super::{Prepared, RequestCache};
use crate::{Reply, Session};

/// A session's recent shapes. One that cannot serve has no statements.
#[derive(Default)]
pub struct Shapes {
    recent: RequestCache,
    /// Of the request in progress. They are kept to save allocating them.
    text: String,
    literals: Vec<(Value, DataType)>,
}

impl Session {
    /// `None`, with nothing done, if the request must be planned as it stands.
    pub(super) fn run_shape(&mut self, text: &str) -> Option<Result<Vec<Reply>>> {
        self.shapes.lift(text, self.context.now)?;
        let is_exact = self.context.session.exact;
        let Shapes { recent, text, .. } = &mut self.shapes;
        let (key, mut shape) = match recent.take(text).filter(|(_, shape)| shape.is_exact == is_exact) {
            Some(cached) => cached,
            None => (self.shapes.text.as_str().into(), self.prepare_shape()),
        };
        let replies = shape.take_literals(self).then(|| shape.run_statements(self, Ok(())));
        self.shapes.recent.put(key, shape);
        replies
    }

    fn prepare_shape(&self) -> Prepared {
        let count = self.shapes.literals.len();
        let is_plain = |shape: &Prepared| matches!(&shape.statements[..], [(only, _)] if fit::plain_parameters(only) == count);
        let shape = self.prepare(&self.shapes.text).ok().filter(is_plain);
        shape.unwrap_or_else(|| Prepared::new("", self.context.session.exact, Vec::new(), 0))
    }
}

impl Prepared {
    /// Makes the session's literals this shape's parameters, and says whether it may then run.
    fn take_literals(&mut self, session: &mut Session) -> bool {
        if self.statements.is_empty() {
            return false;
        }
        for (at, (value, data_type)) in session.shapes.literals.iter_mut().enumerate() {
            (self.values[at], self.types[at]) = (std::mem::replace(value, Value::Null), widest(*data_type));
        }
        for is_widened in [true, false] {
            let (statement, plans) = &mut self.statements[0];
            let Ok(transaction) = session.transaction() else { return false };
            let Ok(kept) = plans.current(transaction, statement, &self.types, None.into()) else {
                return false;
            };
            match kept.fit() {
                Fit::Never => self.statements.clear(),
                Fit::NotTheseTypes => {}
                Fit::Plain { needs_own_types: true, .. } if is_widened => {
                    self.types.iter_mut().zip(&session.shapes.literals).for_each(|(to, (_, own))| *to = *own);
                    continue;
                }
                Fit::Plain { conversions, .. } => return conversions.succeed(&self.values),
            }
            break;
        }
        false
    }
}

/// Each literal has the smallest type that holds it, and a row of them would seldom have the same types twice.
fn widest(data_type: DataType) -> DataType {
    match data_type {
        DataType::ByteInt | DataType::SmallInt => DataType::Integer,
        DataType::Decimal { precision: ..18, scale } => DataType::Decimal { precision: 18, scale },
        DataType::VarChar { .. } => DataType::var_char(DataType::LENGTH_MAX),
        other => other,
    }
}

impl Shapes {
    /// Finds the request's shape and literals, unless its words show that it is not about one row.
    fn lift(&mut self, request: &str, now: i64) -> Option<()> {
        self.text.clear();
        self.literals.clear();
        let mut tokens = Lexer::new(request);
        let mut before = tokens.next().filter(|first| is_among(first, VERBS))?;
        let is_insert = is_among(&before, &["INSERT", "INS"]);
        let (mut copied, mut is_lifting) = (0, false);
        while let Some(token) = tokens.next() {
            let mut last = token;
            match token.kind {
                _ if token.is_parameter() || is_among(&token, MANY_ROWS) || before.is(";") => return None,
                // Most likely a second row.
                TokenKind::Symbol if is_insert && token.is("(") && before.is(",") => return None,
                TokenKind::Symbol if is_insert && token.is("(") => is_lifting = true,
                _ if !is_lifting => is_lifting = is_among(&token, &["WHERE", "SET"]),
                _ => {
                    if let Some(literal) = literal(&before, &mut last, &mut tokens, now) {
                        let Expr { op: Op::Literal(value), data_type, .. } = literal.ok()? else {
                            return None;
                        };
                        self.literals.push((value, data_type));
                        self.text.push_str(&request[copied..token.offset]);
                        self.text.push('?');
                        copied = last.end();
                    }
                }
            }
            before = last;
        }
        self.text.push_str(&request[copied..]);
        (!self.literals.is_empty()).then_some(())
    }
}

const VERBS: &[&str] =
    &["SELECT", "UPDATE", "INSERT", "DELETE", "SEL", "UPD", "INS", "DEL", "LOCKING", "LOCK"];
/// They only save parsing a shape that would be of no use.
const MANY_ROWS: &[&str] = &["GROUP", "ORDER", "JOIN", "OR", "UNION"];

fn is_among(token: &Token, words: &[&str]) -> bool {
    token.kind == TokenKind::Word && words.iter().any(|word| token.is(word))
}

/// The literal that starts with `token`, if one does. `token` then becomes its last.
fn literal<'a>(
    before: &Token,
    token: &mut Token<'a>,
    rest: &mut Lexer<'a>,
    now: i64,
) -> Option<Result<Expr>> {
    let first = *token;
    let mut text = || {
        rest.clone().next().filter(is_text)?;
        *token = rest.token();
        Some(token.unquoted())
    };
    Some(match first.kind {
        TokenKind::Number => number(first.text, "")?,
        TokenKind::Text if is_text(&first) => build::text_literal(&first.unquoted()),
        // After another operator a minus is a sign, and part of the literal.
        TokenKind::Symbol if first.is("-") && before.kind == TokenKind::Symbol && !before.is(")") => {
            let signed =
                number(rest.clone().next().filter(|next| next.kind == TokenKind::Number)?.text, "-")?;
            *token = rest.token();
            signed
        }
        TokenKind::Word if first.is("DATE") => temporal::date_literal(&text()?),
        TokenKind::Word if first.is("TIME") => temporal::time_literal(&text()?),
        TokenKind::Word if first.is("TIMESTAMP") => temporal::timestamp_literal(&text()?),
        // A plan that reads the clock itself would serve only once.
        TokenKind::Word if first.is("CURRENT_DATE") => temporal::now(now, DataType::Date),
        TokenKind::Word if first.is("CURRENT_TIMESTAMP") && !rest.clone().token().is("(") => {
            temporal::now(now, DataType::Timestamp { precision: FRACTION_MAX, zoned: true })
        }
        _ => return None,
    })
}

/// Whether it is text with no suffix.
fn is_text(token: &Token) -> bool {
    token.kind == TokenKind::Text && token.text.ends_with('\'')
}

/// `None` for what the parser would refuse.
fn number(digits: &str, sign: &str) -> Option<Result<Expr>> {
    if let Ok(whole) = digits.parse::<i64>() {
        return Some(Ok(build::integer_literal(if sign.is_empty() { whole } else { -whole })));
    }
    digits.parse::<f64>().ok().map(|_| build::number_literal(&[sign, digits].concat()))
}
