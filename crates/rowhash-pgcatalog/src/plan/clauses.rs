//! Rewrites the clauses of a query: the names of its columns, and functions in FROM.

use std::collections::HashSet;
use std::sync::LazyLock;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Ident, LimitClause, OrderByKind, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableAliasColumnDef, TableFactor, TrimWhereField,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use rowhash_core::Result;

use super::NAME_END;
use super::syntax::{arguments, array_form, call, cast, exact, fold, last, number, take};
use crate::context::unsupported;
use crate::system::system;
use crate::types::{INT8, type_named};

const NO_NAME: &str = "?column?";

pub fn query(query: &mut Query, is_outermost: bool) -> Result<()> {
    if let Some(fetch) = query.fetch.take_if(|fetch| !fetch.with_ties && !fetch.percent) {
        let offset = match query.limit_clause.take() {
            Some(LimitClause::LimitOffset { offset, .. }) => offset,
            _ => None,
        };
        let limit = Some(fetch.quantity.unwrap_or_else(|| number(1)));
        query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    }
    if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &mut query.limit_clause {
        for count in limit.iter_mut().chain(offset.iter_mut().map(|offset| &mut offset.value)) {
            *count = cast(take(count), INT8);
        }
    }
    // DataFusion cannot sort by `t.a` beside an output column `a`.
    let mut clashes = HashSet::new();
    if let Some(OrderByKind::Expressions(keys)) =
        query.order_by.as_ref().map(|it| &it.kind).filter(|_| is_outermost)
    {
        clashes.extend(
            keys.iter()
                .filter(|key| !matches!(key.expr, Expr::Identifier(_)))
                .filter_map(|it| name_of(&it.expr)),
        );
    }
    body(&mut query.body, is_outermost, &clashes)
}

fn body(set: &mut SetExpr, is_outermost: bool, clashes: &HashSet<String>) -> Result<()> {
    match set {
        SetExpr::Select(select) if select.into.is_none() && select.top.is_none() => {
            name_columns(select, is_outermost, clashes);
            Ok(())
        }
        SetExpr::SetOperation { left, right, .. } => {
            body(left, is_outermost, clashes).and_then(|()| body(right, is_outermost, clashes))
        }
        SetExpr::Query(_) | SetExpr::Values(_) => Ok(()),
        _ => Err(unsupported("anything but a plain SELECT")),
    }
}

/// Gives each column PostgreSQL's name for it, with an ending if DataFusion would take it for another.
fn name_columns(select: &mut Select, is_outermost: bool, clashes: &HashSet<String>) {
    let is_wildcard =
        |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
    let has_wildcard = is_outermost && select.projection.iter().any(is_wildcard);
    let mut taken = HashSet::new();
    for (at, item) in select.projection.iter_mut().enumerate() {
        let (expr, name, is_column) = match item {
            SelectItem::UnnamedExpr(expr) => {
                let name = name_of(expr).unwrap_or_else(|| NO_NAME.into());
                let is_column = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
                let is_column = is_column && !name.starts_with("current_");
                (expr, name, is_column)
            }
            SelectItem::ExprWithAlias { expr, alias } => (expr, fold(alias), false),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                table.0.drain(..table.0.len() - 1);
                continue;
            }
            _ => continue,
        };
        let is_unique =
            taken.insert(name.clone()) && if is_column { !has_wildcard } else { !clashes.contains(&name) };
        if !(is_column && is_unique) {
            let alias = exact(if is_unique { name } else { format!("{name}{NAME_END}{at}") });
            *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
        }
    }
}

fn name_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(fold(name)),
        Expr::CompoundIdentifier(parts) => parts.last().map(fold),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field =
                |step: &AccessExpr| if let AccessExpr::Dot(field) = step { name_of(field) } else { None };
            access_chain.iter().rev().find_map(field).or_else(|| name_of(root))
        }
        Expr::Function(function) => Some(last(&function.name)),
        Expr::Nested(expr) | Expr::Collate { expr, .. } => name_of(expr),
        Expr::Cast { expr, data_type, .. } => {
            let mut value = expr;
            while let Expr::Cast { expr, .. } = &**value {
                value = expr;
            }
            name_of(value).or_else(|| {
                let oid = type_named(data_type.to_string().trim_end_matches("[]"))?;
                Some(system().types.get(&oid)?.name.to_string())
            })
        }
        Expr::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::UnnamedExpr(expr) => name_of(expr),
            SelectItem::ExprWithAlias { alias, .. } => Some(fold(alias)),
            _ => None,
        },
        Expr::Case { else_result, .. } => else_result.as_deref().and_then(name_of).or(Some("case".into())),
        Expr::Exists { .. } => Some("exists".into()),
        Expr::Array(_) => Some("array".into()),
        Expr::Position { .. } => Some("position".into()),
        Expr::Trim { trim_where: None | Some(TrimWhereField::Both), .. } => Some("btrim".into()),
        Expr::Substring { .. } => Some("substring".into()),
        _ => None,
    }
}

/// A query with no FROM.
pub fn select(columns: Vec<(Expr, Ident)>) -> Box<Query> {
    static PATTERN: LazyLock<Box<Query>> = LazyLock::new(|| {
        Parser::new(&PostgreSqlDialect {})
            .try_with_sql("SELECT 1")
            .and_then(|mut it| it.parse_query())
            .expect("it is SQL")
    });
    let mut query = PATTERN.clone();
    if let SetExpr::Select(select) = &mut *query.body {
        select.projection =
            columns.into_iter().map(|(expr, alias)| SelectItem::ExprWithAlias { expr, alias }).collect();
    }
    query
}

/// Gives a table an alias, and makes a function into a lateral subquery that calls it.
pub fn table(factor: &mut TableFactor) -> Result<()> {
    let named = |name: &str| TableAlias { explicit: true, name: exact(name), columns: Vec::new(), at: None };
    let (name, given, alias, has_ordinality) = match factor {
        TableFactor::Table { name, alias, args, sample: None, with_ordinality, .. } => {
            let (name, has_schema) = (last(name), name.0.len() > 1);
            // The library has this function as a table.
            let Some(given) = args.take().filter(|_| name != "pg_get_keywords") else {
                *alias = alias.take().or_else(|| has_schema.then(|| named(&name)));
                return Ok(());
            };
            (name, arguments(given.args)?, alias.take(), *with_ordinality)
        }
        TableFactor::Function { name, args, alias, with_ordinality, .. } => {
            (last(name), arguments(std::mem::take(args))?, alias.take(), *with_ordinality)
        }
        TableFactor::UNNEST { alias, array_exprs, with_ordinality, with_offset: false, .. } => {
            ("unnest".into(), std::mem::take(array_exprs), alias.take(), *with_ordinality)
        }
        TableFactor::Derived { sample: None, .. } | TableFactor::NestedJoin { .. } => return Ok(()),
        other => return Err(unsupported(other)),
    };
    let mut alias = alias.unwrap_or_else(|| named(&name));
    let (mut name, mut has_ordinality) = (name, has_ordinality);
    if name == "_pg_expandarray" {
        (name, has_ordinality) = ("unnest".into(), true);
        alias.columns.extend(["x", "n"].map(TableAliasColumnDef::from_name));
    }
    let arrays = match array_form(&name) {
        Some(array_form) => vec![call(array_form, given)],
        None if name == "unnest" => given,
        None if !has_ordinality => {
            let column = alias.columns.pop().map_or(alias.name.clone(), |column| column.name);
            let subquery = select(vec![(call(&name, given), column)]);
            *factor = TableFactor::Derived { lateral: true, subquery, alias: Some(alias), sample: None };
            return Ok(());
        }
        None => return Err(unsupported(format_args!("{name} WITH ORDINALITY"))),
    };
    let ordinals = has_ordinality.then(|| (call("$ordinals", arrays.clone()), exact("ordinality")));
    let mut declared = std::mem::take(&mut alias.columns).into_iter().map(|column| column.name);
    let columns = arrays.into_iter().map(|array| (array, alias.name.clone())).chain(ordinals);
    let subquery = select(
        columns.map(|(array, name)| (call("unnest", vec![array]), declared.next().unwrap_or(name))).collect(),
    );
    *factor = TableFactor::Derived { lateral: true, subquery, alias: Some(alias), sample: None };
    Ok(())
}
