//! Lets a request read a file where it names a table, as in `SELECT * FROM 'sales.csv'`.
//!
//! The file becomes a volatile table for the length of the request, and the request is rewritten to name that.
//!
//! Invariant: only the program that calls this opens a file. The engine knows nothing of it, so no client of a
//! server can have one read.

use std::path::Path;

use rowhash_core::object::same;
use rowhash_core::{Code, Result, TableDef};
use rowhash_engine::Session;
use rowhash_sql::{Lexer, NAME_CHARACTERS_MAX, Token, TokenKind};

use super::{Input, LoadOptions, design, fill, run, without_defaults};
use crate::connection::{identifier, sql_name};

/// Calls `work` with a request that names no file. `note` hears how the files were read.
pub fn with_files<T>(
    session: &mut Session,
    request: &str,
    note: &dyn Fn(&str),
    work: impl FnOnce(&mut Session, &str) -> Result<T>,
) -> Result<T> {
    let files = if request.contains('\'') { files_in(request)? } else { Vec::new() };
    if files.is_empty() {
        return work(session, request);
    }
    let mut tables = Vec::<(String, TableDef)>::new();
    let (mut rewritten, mut copied) = (String::new(), 0);
    let read = files.iter().try_for_each(|token| {
        let path = token.unquoted();
        let at = match tables.iter().position(|(known, _)| *known == path) {
            Some(at) => at,
            None => {
                read(session, &path, &mut tables, note)
                    .map_err(|it| it.at(token.at.line, token.at.column))?;
                tables.len() - 1
            }
        };
        rewritten.extend([&request[copied..token.offset], &identifier(&tables[at].1.name)]);
        copied = token.end();
        Ok(())
    });
    let outcome = read.and_then(|()| work(session, &(rewritten + &request[copied..])));
    // A cancel has had its effect. Only a rollback can then stop this, and that has taken the table with it.
    outcome.as_ref().err().inspect(|_| session.interrupt().clear());
    tables.iter().for_each(|(_, table)| _ = session.execute(&format!("DROP TABLE {}", sql_name(table))));
    outcome
}

/// Adds the file's table to `tables` as soon as it exists.
fn read(
    session: &mut Session,
    path: &str,
    tables: &mut Vec<(String, TableDef)>,
    note: &dyn Fn(&str),
) -> Result<()> {
    // A name as long as the path leaves the positions of errors as they were.
    let is_name = path.contains('.')
        && path.chars().count() <= NAME_CHARACTERS_MAX
        && !tables.iter().any(|(_, table)| same(&table.name, path));
    let name: String = if is_name { path.into() } else { format!("file.{}", tables.len() + 1) };
    let options = LoadOptions::default();
    let mut inputs = [Input::open(Path::new(path), None, &options)?];
    if let [Input::Text(file)] = &mut inputs {
        file.keep_doubtful_values_as_text();
    }
    let target = without_defaults(design::table(design::volatile(&name, Vec::new()), &mut inputs)?);
    run(session, &design::create_statement(&target.table))?;
    tables.push((path.into(), TableDef::clone(&target.table)));
    fill(session, &target, &inputs, None, None)?;
    inputs[0].notes().iter().for_each(|text| note(text));
    Ok(())
}

/// How far a level of parentheses has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clause {
    /// No statement has begun, so a FROM is that of TRIM or EXTRACT.
    None,
    Other,
    From,
}

/// The string literals that stand where only a table can.
fn files_in(request: &str) -> Result<Vec<Token<'_>>> {
    let (mut files, mut outer, mut clause) = (Vec::new(), Vec::new(), Clause::None);
    let (mut wants_table, mut is_stored, mut previous) = (false, false, None::<Token>);
    for token in Lexer::new(request) {
        let follows = |words| previous.is_some_and(|previous: Token| previous.is_any(words));
        if wants_table && token.kind == TokenKind::Text && token.text.ends_with('\'') {
            if is_stored {
                return Err(token.at.error(Code::Unsupported, "a stored definition cannot read a file"));
            }
            files.push(token);
        }
        is_stored |= follows("CREATE REPLACE RECURSIVE JOIN") && token.is_any("VIEW MACRO PROCEDURE INDEX");
        let opens_list = token.is("FROM") && !follows("DISTINCT") || token.is("USING") && is_merge(request);
        wants_table = match token.text {
            "(" => {
                outer.push(std::mem::replace(
                    &mut clause,
                    if wants_table { Clause::From } else { Clause::None },
                ));
                wants_table
            }
            ")" => {
                clause = outer.pop().unwrap_or(Clause::None);
                false
            }
            "," => clause == Clause::From,
            _ if token.is("JOIN") => clause == Clause::From,
            _ if opens_list && clause != Clause::None => {
                clause = Clause::From;
                true
            }
            ";" => {
                clause = Clause::None;
                false
            }
            _ => {
                let ends = "WHERE GROUP HAVING QUALIFY ORDER SAMPLE UNION INTERSECT MINUS EXCEPT SET VALUES";
                if token.is_any("SELECT SEL UPDATE UPD DELETE DEL MERGE")
                    || clause == Clause::From && token.is_any(ends)
                {
                    clause = Clause::Other;
                }
                false
            }
        };
        previous = Some(token);
    }
    Ok(files)
}

fn is_merge(request: &str) -> bool {
    Lexer::new(request).token().is("MERGE")
}
