//! `rowhash advise --schema`: the types of files, from a script that was written for another database.
//!
//! Invariant: of the script, only CREATE TABLE runs, and that in a temporary database.

use std::path::Path;

use rowhash::{Code, Error, Result, Session};
use rowhash_core::object::same;
use rowhash_sql::{Lexer, Token};

/// Creates the script's tables, and gives the name of the `wanted` one, or else of the only one.
pub fn create(session: &mut Session, path: &Path, wanted: Option<&str>) -> Result<String> {
    let script = rowhash::load::Source::open(path, None)?.reader()?;
    let script = std::io::read_to_string(script).map_err(|cause| Error::io("read", path, &cause))?;
    let mut tables = Vec::new();
    for statement in rowhash_sql::split(&script).statements {
        let Some((database, table)) = created_by(statement.text) else { continue };
        if let Some(database) = database {
            // It may exist by now. If it cannot, CREATE TABLE says so.
            _ = session.execute(&format!("CREATE DATABASE {} AS PERM = 1e12", database.text));
        }
        session.execute(statement.text).map_err(|mut error| {
            error.take_position();
            error.within(format!("{}, table {}", path.display(), table.text))
        })?;
        let whole = Vec::from_iter(database.into_iter().chain([table]).map(|it| it.unquoted())).join(".");
        if wanted.is_none_or(|wanted| same(wanted, &whole) || same(wanted, &table.unquoted())) {
            tables.push(whole);
        }
    }
    let refuse = |what: String| Error::new(Code::BadInput, format!("{} creates {what}", path.display()));
    match (&mut tables[..], wanted) {
        ([only], _) => Ok(std::mem::take(only)),
        ([], None) => Err(refuse("no table".into())),
        ([], Some(wanted)) => Err(refuse(format!("no table \"{wanted}\""))),
        (all, _) => {
            Err(refuse(format!("several tables: {:.1000}", all.join(", "))).hint("Name one with --table."))
        }
    }
}

/// The database and the table that a CREATE TABLE names.
fn created_by(statement: &str) -> Option<(Option<Token<'_>>, Token<'_>)> {
    let mut tokens = Lexer::new(statement).filter(|it| !it.is_any("SET MULTISET GLOBAL TEMPORARY VOLATILE"));
    let first = tokens.next()?;
    if !(first.is("CT") || first.is("CREATE") && tokens.next()?.is("TABLE")) {
        return None;
    }
    let name = tokens.find(|it| !it.is_any("IF NOT EXISTS"))?;
    Some(if tokens.next()?.is(".") { (Some(name), tokens.next()?) } else { (None, name) })
}
