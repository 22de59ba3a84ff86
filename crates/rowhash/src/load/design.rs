//! Designs a table for files that have none.
//!
//! Invariant: the table loses nothing. It is MULTISET, and the types of text come from every row of every file.
//! Only the primary index is chosen from a sample.

pub use rowhash_advisor::keys::Sample;
use rowhash_core::{ColumnDef, DataType, Lifetime, Result, TableDef, TableKind};

use super::text::Found;
use super::{Input, bad_input};
use crate::connection::{identifier, sql_name};

/// A table with no columns yet, from `table` or `database.table`.
pub fn named(written: &str) -> Result<TableDef> {
    if written.trim().is_empty() {
        return Err(bad_input("a table needs a name"));
    }
    let (database, name) = written.split_once('.').unwrap_or(("", written));
    Ok(TableDef { database: database.into(), ..TableDef::new(name, TableKind::Multiset, Vec::new()) })
}

/// One that lasts until it is dropped or its session ends.
pub fn volatile(name: &str, columns: Vec<ColumnDef>) -> TableDef {
    let lifetime = Lifetime::Volatile { preserves_rows: true };
    TableDef { lifetime, ..TableDef::new(name, TableKind::Multiset, columns) }
}

/// Gives `table` its columns and its primary index.
pub fn table(table: TableDef, inputs: &mut [Input]) -> Result<TableDef> {
    // A file that is queried in place need not be sorted.
    let mut sample = (table.lifetime == Lifetime::Permanent).then(Sample::default);
    let mut table = with_columns(table, inputs, sample.as_mut())?;
    table.primary_index.columns = sample.map_or_else(Vec::new, |sample| sample.even_index(&table.columns));
    Ok(table)
}

/// The first file has the columns, but JSON may add to them.
pub fn with_columns(
    mut table: TableDef,
    inputs: &mut [Input],
    mut sample: Option<&mut Sample>,
) -> Result<TableDef> {
    if let Some(Input::Parquet(file)) = inputs.first() {
        table.columns = file.columns();
        sample.map(|sample| file.sample(sample)).transpose()?;
    } else {
        let mut found = Vec::<Found>::new();
        for (number, input) in inputs.iter_mut().enumerate() {
            let Input::Text(file) = input else { continue };
            for (name, more) in file.survey(None, sample.as_deref_mut())? {
                match super::columns::find(&table, &name).filter(|_| number > 0) {
                    Some(position) => found[position].merge(more),
                    None if number == 0 || file.is_json() => {
                        table.columns.push(ColumnDef::new(name, DataType::Null));
                        found.push(more);
                    }
                    None => {}
                }
            }
        }
        table.columns.iter_mut().zip(found).for_each(|(column, found)| column.data_type = found.data_type());
    }
    if table.columns.is_empty() {
        return Err(bad_input("the input has no columns to create the table from"));
    }
    Ok(table)
}

/// The SQL that creates a table made here.
pub fn create_statement(table: &TableDef) -> String {
    let column = |column: &ColumnDef| format!("    {} {}", identifier(&column.name), column.data_type);
    let columns = Vec::from_iter(table.columns.iter().map(column)).join(",\n");
    let index = table.primary_index.columns.iter().map(|&at| identifier(&table.columns[at].name));
    let (name, index) = (sql_name(table), Vec::from_iter(index).join(", "));
    let unique = if table.primary_index.unique { "UNIQUE " } else { "" };
    let index =
        if index.is_empty() { "NO PRIMARY INDEX".into() } else { format!("{unique}PRIMARY INDEX ({index})") };
    let (lifetime, ending) = match table.lifetime {
        Lifetime::Permanent => ("", ""),
        _ => ("VOLATILE ", " ON COMMIT PRESERVE ROWS"),
    };
    format!("CREATE MULTISET {lifetime}TABLE {name} (\n{columns}\n) {index}{ending};")
}
