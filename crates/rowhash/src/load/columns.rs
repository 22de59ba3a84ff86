//! Matches an input's columns with a table's, by name.
//!
//! Invariant: no column is left unread, and the input may lack only those that the table fills itself:
//! an identity column, or one with a DEFAULT.

use rowhash_core::{Error, Result, TableDef, Vector};

use super::{Sink, bad_input, quoted};

/// For each of the table's columns, the position of its name in `names`.
pub fn by_name(table: &TableDef, names: &[String]) -> Result<Vec<Option<usize>>> {
    let mismatch = |message: String| -> Error {
        let columns: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
        bad_input(message).detail(format!("The table's columns are {}.", columns.join(", ")))
    };
    let mut sources = vec![None; table.columns.len()];
    for (position, name) in names.iter().enumerate() {
        let shown = quoted(name.as_bytes());
        let Some(column) = table.column(name) else {
            return Err(mismatch(format!("the input's column {shown} is not in table \"{}\"", table.name)));
        };
        if sources[column].replace(position).is_some() {
            return Err(bad_input(format!("the input has two columns named {shown}")));
        }
    }
    let found = sources.into_iter().zip(&table.columns).map(|(source, column)| {
        if source.is_none() && column.default.is_none() && column.identity.is_none() {
            return Err(mismatch(format!("the input has no column \"{}\"", column.name)));
        }
        Ok(source)
    });
    found.collect()
}

/// The values for a column that the input lacks.
pub fn filler(load: &dyn Sink, position: usize, rows: usize) -> Result<Vector> {
    Ok(Vector::repeat(&load.default(position)?, load.table().columns[position].data_type.layout(), rows))
}
