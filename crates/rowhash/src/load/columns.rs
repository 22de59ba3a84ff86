//! Matches an input's columns with a table's, by name.
//!
//! Invariant: no column is left unread unless the caller allows it, and the input may lack only those that the
//! table fills itself: an identity column, or one with a DEFAULT.

use rowhash_core::{Error, Result, TableDef};
use rowhash_expr::input::quoted;

use super::bad_input;

/// For each of the table's columns, the position of the input's that fills it.
pub type Sources = Vec<Option<usize>>;

/// `may_stay_unread` is given the position of a name that the table lacks.
pub fn by_name(
    table: &TableDef,
    names: &[String],
    may_stay_unread: impl Fn(usize) -> bool,
) -> Result<Sources> {
    let sources = present(table, names, may_stay_unread)?;
    let mut columns = table.columns.iter().zip(&sources);
    match columns.find(|(it, source)| source.is_none() && it.default.is_none() && it.identity.is_none()) {
        Some((column, _)) => Err(mismatch(table, format!("the input has no column \"{}\"", column.name))),
        None => Ok(sources),
    }
}

/// As [`by_name`], for an input that may lack any column.
pub fn present(
    table: &TableDef,
    names: &[String],
    may_stay_unread: impl Fn(usize) -> bool,
) -> Result<Sources> {
    let mut sources = vec![None; table.columns.len()];
    for (position, name) in names.iter().enumerate() {
        let shown = || quoted(name.as_bytes());
        match find(table, name) {
            Some(column) if sources[column].replace(position).is_some() => {
                return Err(bad_input(format!("the input has two columns named {}", shown())));
            }
            None if !may_stay_unread(position) => {
                let message = format!("the input's column {} is not in table \"{}\"", shown(), table.name);
                return Err(mismatch(table, message).hint("To leave it out, add --ignore-extra-columns."));
            }
            _ => {}
        }
    }
    Ok(sources)
}

/// The column of that name, or else the only one that differs in nothing but blanks, underscores and hyphens.
pub fn find(table: &TableDef, name: &str) -> Option<usize> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|&c| !c.is_whitespace() && c != '_' && c != '-').flat_map(char::to_lowercase)
    }
    table.column(name).or_else(|| {
        let mut alike =
            (0..table.columns.len()).filter(|&at| letters(&table.columns[at].name).eq(letters(name)));
        alike.next().filter(|_| alike.next().is_none())
    })
}

fn mismatch(table: &TableDef, message: String) -> Error {
    let columns = Vec::from_iter(table.columns.iter().map(|column| column.name.as_str()));
    bad_input(message).detail(format!("The table's columns are {}.", columns.join(", ")))
}
