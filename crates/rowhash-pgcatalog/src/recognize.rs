//! Tells a client's catalog query from a user's own statement.
//!
//! Invariant: only the names of relations and of called functions count. Strings, comments, columns and
//! aliases never do.

use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Word};

use crate::system::{PG_CATALOG, system};

#[derive(Clone)]
pub enum Reads {
    Catalog,
    /// With a name of each kind.
    Both {
        catalog: String,
        own: String,
    },
}

/// Besides those whose names start with `pg_`. Teradata has none of them.
const FUNCTIONS: &str = "version current_schema current_schemas current_database current_setting set_config \
    format_type obj_description col_description shobj_description quote_ident quote_literal to_regclass to_regtype \
    to_regnamespace to_regrole to_regproc has_table_privilege has_any_column_privilege has_schema_privilege \
    has_database_privilege";
const OBJECT_TYPES: [&str; 5] = ["regclass", "regtype", "regnamespace", "regrole", "regproc"];

pub fn reads(statement: &str) -> Option<Reads> {
    if !is_query(statement.as_bytes()) || !has_telltale(statement.as_bytes()) {
        return None;
    }
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, statement).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let scan = Scan::of(&tokens);
    let is_local = |name: &[String]| matches!(name, [only] if scan.common_tables.contains(only));
    let (catalog, own): (Vec<_>, Vec<_>) =
        scan.relations.iter().filter(|name| !is_local(name)).partition(|name| is_catalog(name));
    match (catalog.first(), own.first()) {
        (Some(catalog), Some(own)) => Some(Reads::Both { catalog: catalog.join("."), own: own.join(".") }),
        (Some(_), None) => Some(Reads::Catalog),
        (None, Some(_)) => None,
        (None, None) => scan.calls_postgres.then_some(Reads::Catalog),
    }
}

fn starts_with(text: &[u8], prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

fn ends_with(text: &[u8], suffix: &str) -> bool {
    text.len().checked_sub(suffix.len()).is_some_and(|at| starts_with(&text[at..], suffix))
}

fn is_query(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    matches!(text.first(), Some(b'(' | b'-' | b'/')) || starts_with(text, "sel") || starts_with(text, "with")
}

/// A quick test that every catalog query passes, and little else does.
fn has_telltale(text: &[u8]) -> bool {
    memchr::memchr3_iter(b'_', b'(', b':', text).any(|at| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        match (text[at], before.last().map(u8::to_ascii_lowercase)) {
            (b'(', _) => ends_with(before.trim_ascii_end(), "version"),
            (b':', _) => starts_with(after, ":reg"),
            (_, Some(b'g')) => ends_with(before, "pg"),
            (_, Some(b'n')) => ends_with(before, "information"),
            (_, Some(b't')) if ends_with(before, "current") => {
                ["schema", "database", "setting", "catalog"].iter().any(|it| starts_with(after, it))
            }
            (_, Some(b't')) => starts_with(after, "config") || ends_with(before, "format"),
            (_, Some(b'o')) => starts_with(after, "reg"),
            (_, Some(b's')) => ends_with(before, "has"),
            (_, Some(b'e')) => ends_with(before, "quote"),
            (_, Some(b'j' | b'l')) => starts_with(after, "description"),
            _ => false,
        }
    })
}

fn is_catalog(name: &[String]) -> bool {
    match name {
        [.., schema, _] => schema == "pg_catalog" || schema == "information_schema",
        [only] => only.starts_with("pg_") && system().relation(PG_CATALOG, only).is_some(),
        [] => false,
    }
}

#[derive(Default)]
struct Scan {
    relations: Vec<Vec<String>>,
    common_tables: std::collections::HashSet<String>,
    calls_postgres: bool,
}

/// Where the scan is, within one pair of brackets.
#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    /// No query has started, so a FROM is that of EXTRACT or its like.
    #[default]
    Outside,
    BeforeCommonTable,
    With,
    Query,
    BeforeRelation,
    From,
}

impl Scan {
    fn of(tokens: &[Token]) -> Self {
        let (mut scan, mut place, mut outer) = (Self::default(), Place::Outside, Vec::new());
        let (mut at, mut has_from, mut has_bare_call) = (0, false, false);
        while let Some(token) = tokens.get(at) {
            let before = at.checked_sub(1).map(|before| &tokens[before]);
            let follows = |keyword| matches!(before, Some(Token::Word(word)) if word.keyword == keyword);
            at += 1;
            let word = match token {
                Token::Word(word) => word,
                Token::LParen | Token::LBracket => {
                    let is_relation = place == Place::BeforeRelation;
                    outer.push(if is_relation { Place::From } else { place });
                    place = if is_relation { place } else { Place::Outside };
                    continue;
                }
                Token::RParen | Token::RBracket => {
                    place = outer.pop().unwrap_or_default();
                    continue;
                }
                Token::Comma if place == Place::From => {
                    place = Place::BeforeRelation;
                    continue;
                }
                Token::Comma if place == Place::With => {
                    place = Place::BeforeCommonTable;
                    continue;
                }
                _ => continue,
            };
            let mut name = vec![fold(word)];
            while let Some([Token::Period, Token::Word(part)]) = tokens.get(at..at + 2) {
                name.push(fold(part));
                at += 2;
            }
            let is_word = name.len() == 1 && word.quote_style.is_none() && !follows(Keyword::AS);
            let is_call = tokens.get(at) == Some(&Token::LParen);
            place = match (if is_word { &*name[0] } else { "" }, place) {
                ("select" | "sel" | "values", _) => Place::Query,
                ("with", Place::Outside | Place::BeforeRelation) => Place::BeforeCommonTable,
                ("recursive", Place::BeforeCommonTable) | ("lateral" | "only", Place::BeforeRelation) => {
                    place
                }
                ("from", Place::Query) if !follows(Keyword::DISTINCT) => Place::BeforeRelation,
                ("join", Place::From) => Place::BeforeRelation,
                (
                    "where" | "group" | "having" | "qualify" | "window" | "order" | "limit" | "sample"
                    | "union" | "intersect" | "except" | "minus",
                    Place::From,
                ) => Place::Query,
                (_, Place::BeforeCommonTable) => {
                    scan.common_tables.extend(name);
                    Place::With
                }
                (_, Place::BeforeRelation) if !is_call => {
                    scan.relations.push(name);
                    Place::From
                }
                (bare, _) => {
                    has_bare_call |= matches!(bare, "current_schema" | "current_catalog");
                    let is_type = before == Some(&Token::DoubleColon);
                    scan.calls_postgres |= match &name[..] {
                        [only] if is_type => OBJECT_TYPES.contains(&&**only),
                        [only] if is_call => {
                            // An alias with a list of columns follows AS or a bracket.
                            let is_alias = follows(Keyword::AS) || before == Some(&Token::RParen);
                            !is_alias
                                && (only.starts_with("pg_") || FUNCTIONS.split(' ').any(|it| it == only))
                        }
                        [_] => false,
                        _ if is_type => OBJECT_TYPES.contains(&&*name[name.len() - 1]),
                        _ => is_call && is_catalog(&name),
                    };
                    if place == Place::BeforeRelation { Place::From } else { place }
                }
            };
            has_from |= place == Place::BeforeRelation;
        }
        // With a FROM, such a word could be a column.
        scan.calls_postgres |= has_bare_call && !has_from;
        scan
    }
}

fn fold(word: &Word) -> String {
    word.value.to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_on_the_catalog_alone_are_recognized() {
        let functions = FUNCTIONS.split(' ').map(|name| format!("SELECT {name} (1)"));
        let queries = [
            "select * from pg_class",
            "/* x */ (SELECT 1 FROM INFORMATION_SCHEMA.TABLES t JOIN (pg_am a CROSS JOIN pg_type) ON true)",
            "with a(x) as (select 1), b as (select oid from pg_catalog.pg_type) select * from a, b, unnest(x) u",
            "select trim(both 'x' from relname), a is distinct from b from pg_class order by a, b",
            "select current_schema",
            "select 'orders'::regclass",
            "select pg_catalog.version()",
        ];
        for query in functions.chain(queries.map(String::from)) {
            assert!(matches!(reads(&query), Some(Reads::Catalog)), "{query}");
        }
    }

    #[test]
    fn what_only_looks_like_the_catalog_is_the_users() {
        for query in [
            "select 'from pg_class', 'version()' -- from pg_class",
            "select pg_class, version(), current_schema from t pg_type",
            "select * from pg_orders, sales.pg_class",
            "with pg_class as (select 1 as a) select * from pg_class",
            "select 1 as current_schema, 2 as pg_class",
            "select current_schema from (select 1) version(current_schema)",
            "select extract(year from pg_class) from (select date as pg_class) d",
            "insert into t select * from pg_class",
            "select current_user, current_date",
        ] {
            assert!(reads(query).is_none(), "{query}");
        }
    }

    #[test]
    fn a_mix_is_named() {
        let mix = reads("sel * from t where a in (select relname from pg_class)");
        assert!(matches!(mix, Some(Reads::Both { catalog, own }) if catalog == "pg_class" && own == "t"));
    }
}
