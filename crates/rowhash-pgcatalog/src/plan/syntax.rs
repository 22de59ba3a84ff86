//! Rewrites PostgreSQL's expressions as ones that DataFusion plans, mostly calls of our own functions.
//!
//! Invariant: each rewrite keeps the meaning, and copies no part of the query.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, CharacterLength, DataType, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, ObjectName, Query, Subscript,
    TableFactor, UnaryOperator, Value, VisitMut, VisitorMut,
};
use rowhash_core::{Code, Error, Result};

use super::parse::flow;
use super::{Parameter, clauses};
use crate::context::{unsupported, within};
use crate::functions::{CAST, VALUE_BYTES_MAX};
use crate::types::{NUMERIC, UNKNOWN, carried, type_named};

const PARAMETERS_MAX: usize = u16::MAX as usize;
/// Of a literal that replaces each match of a pattern.
const REPLACEMENT_BYTES_MAX: usize = 16;

/// Puts the parameters' values in their places. Gives the parameters' declared types, with 0 for none.
pub fn rewrite(query: &mut Query, parameters: &[Parameter], is_bound: bool) -> Result<Vec<u32>> {
    let types = parameters.iter().map(|it| if it.oid == UNKNOWN { 0 } else { it.oid }).collect();
    let mut rewriter = Rewriter { parameters, is_bound, types, depth: 0, parameter_bytes: 0 };
    query.visit(&mut rewriter).break_value().map_or(Ok(rewriter.types), Err)
}

struct Rewriter<'a> {
    parameters: &'a [Parameter],
    is_bound: bool,
    types: Vec<u32>,
    /// Of queries.
    depth: usize,
    parameter_bytes: usize,
}

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.depth += 1;
        flow(clauses::query(query, self.depth == 1))
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(clauses::table(factor))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(self.expr(take(expr)).map(|rewritten| *expr = rewritten))
    }
}

impl Rewriter<'_> {
    fn expr(&mut self, expr: Expr) -> Result<Expr> {
        Ok(match expr {
            Expr::Value(value) => match &value.value {
                Value::Placeholder(name) => self.parameter(name)?,
                _ => Expr::Value(value),
            },
            Expr::Identifier(name) if name.quote_style.is_none() && is_bare_function(&fold(&name)) => {
                call(&fold(&name), Vec::new())
            }
            Expr::CompoundIdentifier(parts) => column(parts),
            Expr::CompoundFieldAccess { root, access_chain } => access(*root, access_chain)?,
            // All text sorts as in the collation C.
            Expr::Collate { expr, collation } if matches!(&*last(&collation), "default" | "C" | "POSIX") => {
                *expr
            }
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, .. } => {
                cast_to(*expr, &data_type)?
            }
            Expr::TypedString(typed) => cast_to(Expr::Value(typed.value), &typed.data_type)?,
            Expr::Array(array) => call("$array", array.elem),
            Expr::BinaryOp { left, op, right } => match operator(op) {
                BinaryOperator::StringConcat => call("$join", vec![*left, *right]),
                op => Expr::BinaryOp { left, op, right },
            },
            Expr::AnyOp { left, compare_op, right, .. } => match operator(compare_op) {
                BinaryOperator::Eq => among(*left, *right),
                other => return Err(unsupported(format_args!("{other} ANY"))),
            },
            Expr::AllOp { left, compare_op, right } => match operator(compare_op) {
                BinaryOperator::NotEq => {
                    Expr::UnaryOp { op: UnaryOperator::Not, expr: among(*left, *right).into() }
                }
                other => return Err(unsupported(format_args!("{other} ALL"))),
            },
            mut like @ (Expr::Like { .. } | Expr::ILike { .. }) => {
                if let Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } =
                    &mut like
                    && let Some(escape) = escape_char.take()
                {
                    **pattern = call("$escaped", vec![take(pattern), Expr::Value(escape)]);
                }
                like
            }
            // DataFusion takes the pattern for a regular expression.
            Expr::SimilarTo { .. } => return Err(unsupported("SIMILAR TO")),
            Expr::Overlay { .. } | Expr::Cube(_) | Expr::Rollup(_) | Expr::GroupingSets(_) => {
                return Err(unsupported(expr));
            }
            Expr::Function(function) => self::function(function)?,
            other => other,
        })
    }

    fn parameter(&mut self, name: &str) -> Result<Expr> {
        let number = name.strip_prefix('$').and_then(|number| number.parse().ok());
        let count = if self.is_bound { self.parameters.len() } else { PARAMETERS_MAX };
        let number: usize = number
            .filter(|number| (1..=count).contains(number))
            .ok_or_else(|| Error::new(Code::ParameterCount, format!("there is no parameter {name}")))?;
        self.types.resize(self.types.len().max(number), 0);
        let text = self.parameters.get(number - 1).and_then(|it| it.text.clone());
        self.parameter_bytes += text.as_ref().map_or(0, String::len);
        within(self.parameter_bytes <= 4 * VALUE_BYTES_MAX, format_args!("have 1 MB of parameters"))?;
        let value = Expr::value(text.map_or(Value::Null, Value::SingleQuotedString));
        match self.types[number - 1] {
            0 if self.is_bound => Ok(value),
            0 => Ok(Expr::value(Value::Placeholder(format!("${number}")))),
            oid => carried(oid)
                .filter(|_| oid != NUMERIC)
                .map(|oid| cast(value, oid))
                .ok_or_else(|| unsupported(format_args!("a parameter of type {oid}"))),
        }
    }
}

pub fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// A name as PostgreSQL reads it.
pub fn fold(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

pub fn exact(name: impl Into<String>) -> Ident {
    Ident::with_quote('"', name)
}

pub fn last(name: &ObjectName) -> String {
    name.0.last().and_then(|part| part.as_ident()).map(fold).unwrap_or_default()
}

pub fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|it| FunctionArg::Unnamed(FunctionArgExpr::Expr(it))).collect();
    Expr::Function(Function {
        name: vec![exact(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub fn arguments(given: Vec<FunctionArg>) -> Result<Vec<Expr>> {
    let plain = |argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => Err(unsupported(format_args!("the argument {other}"))),
    };
    given.into_iter().map(plain).collect()
}

pub fn cast(value: Expr, oid: u32) -> Expr {
    call(&format!("{CAST}{oid}"), vec![value])
}

pub fn number(value: impl ToString) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

fn is_bare_function(name: &str) -> bool {
    matches!(name, "current_schema" | "current_role" | "current_catalog")
}

fn cast_to(value: Expr, data_type: &DataType) -> Result<Expr> {
    // A parameter would lose digits as a float.
    let is_parameter = matches!(&value, Expr::Value(it) if matches!(it.value, Value::Placeholder(_)));
    let oid =
        type_named(&data_type.to_string()).filter(|&oid| oid != NUMERIC || !is_parameter).and_then(carried);
    let value = cast(value, oid.ok_or_else(|| unsupported(format_args!("a cast to {data_type}")))?);
    Ok(match data_type {
        DataType::Varchar(Some(limit)) | DataType::CharacterVarying(Some(limit)) => match limit {
            CharacterLength::IntegerLength { length, .. } => call("left", vec![value, number(length)]),
            CharacterLength::Max => value,
        },
        _ if data_type.to_string().contains('(') => {
            return Err(unsupported(format_args!("a cast to {data_type}")));
        }
        _ => value,
    })
}

/// Each table has its name for an alias, so its schema goes.
fn column(mut parts: Vec<Ident>) -> Expr {
    parts.drain(..parts.len().saturating_sub(2));
    if parts.len() == 1 { Expr::Identifier(parts.remove(0)) } else { Expr::CompoundIdentifier(parts) }
}

fn access(root: Expr, chain: Vec<AccessExpr>) -> Result<Expr> {
    chain.into_iter().try_fold(root, |value, step| match (value, step) {
        (value, AccessExpr::Subscript(Subscript::Index { index })) => {
            Ok(call("$element", vec![value, index]))
        }
        (Expr::Identifier(table), AccessExpr::Dot(Expr::Identifier(name))) => Ok(column(vec![table, name])),
        (Expr::CompoundIdentifier(parts), AccessExpr::Dot(Expr::Identifier(name))) => {
            Ok(column([parts, vec![name]].concat()))
        }
        // The fields of the records of `_pg_expandarray`.
        (value, AccessExpr::Dot(Expr::Identifier(name))) if matches!(&*fold(&name), "x" | "n") => {
            Ok(call("$field", vec![value, number(u8::from(fold(&name) == "n"))]))
        }
        (_, step) => Err(unsupported(step)),
    })
}

/// Without any `OPERATOR(...)` around it.
fn operator(written: BinaryOperator) -> BinaryOperator {
    let BinaryOperator::PGCustomBinaryOperator(parts) = &written else { return written };
    use BinaryOperator::*;
    let known = [
        Eq,
        NotEq,
        Lt,
        LtEq,
        Gt,
        GtEq,
        Plus,
        Minus,
        StringConcat,
        PGRegexMatch,
        PGRegexIMatch,
        PGRegexNotMatch,
        PGRegexNotIMatch,
        PGLikeMatch,
        PGNotLikeMatch,
    ];
    known.into_iter().find(|it| parts.last() == Some(&it.to_string())).unwrap_or(written)
}

fn among(value: Expr, set: Expr) -> Expr {
    match set {
        Expr::Subquery(subquery) => Expr::InSubquery { expr: value.into(), subquery, negated: false },
        array => call("$any", vec![value, array]),
    }
}

/// If the function gives a set, the one that gives the same as an array.
pub fn array_form(name: &str) -> Option<&'static str> {
    match name {
        "generate_series" => Some("$series"),
        "generate_subscripts" => Some("$subscripts"),
        "_pg_expandarray" => Some("$expand"),
        "pg_partition_ancestors" => Some("$ancestors"),
        _ => None,
    }
}

fn function(mut function: Function) -> Result<Expr> {
    let name = last(&function.name);
    function.name = vec![exact(&name)].into();
    let list = match &mut function.args {
        FunctionArguments::None => return Ok(call(&name, Vec::new())),
        FunctionArguments::Subquery(query) if name == "array" => {
            let query = std::mem::replace(query, clauses::select(Vec::new()));
            return Ok(call("$collect", vec![Expr::Subquery(query)]));
        }
        FunctionArguments::Subquery(_) => return Err(unsupported(function)),
        FunctionArguments::List(list) => &mut list.args,
    };
    if let Some(array_form) = array_form(&name) {
        return Ok(call("unnest", vec![call(array_form, arguments(std::mem::take(list))?)]));
    }
    Ok(match &*name {
        "array_agg" | "string_agg" if function.over.is_some() => {
            return Err(unsupported(format_args!("{name} OVER")));
        }
        "array_agg" => call("$bounded", vec![Expr::Function(function)]),
        "string_agg" if list.len() == 2 => {
            let separator = arguments(list.split_off(1))?.remove(0);
            function.name = vec![exact("array_agg")].into();
            call("array_to_string", vec![call("$present", vec![Expr::Function(function)]), separator])
        }
        "regexp_replace" => {
            if list.get(2).is_some_and(|new| {
                !new.to_string().starts_with('\'') || new.to_string().len() > REPLACEMENT_BYTES_MAX
            }) {
                return Err(unsupported("regexp_replace with more than a short literal for the new text"));
            }
            call("$bounded", vec![Expr::Function(function)])
        }
        _ => Expr::Function(function),
    })
}
