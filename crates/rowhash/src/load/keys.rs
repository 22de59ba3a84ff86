//! Finds the rows of a load that repeat a key or lack a parent, so that they can go to the error table.
//!
//! A write finds such a row only after sorting, and no longer knows its line. So when it has failed, the keys alone
//! are loaded into a volatile table with each row's number, and queries name the rows at fault.
//!
//! Invariant: of rows with one key the first in the input is kept, unless the table already has that key.

use rowhash_core::table::Enforcement;
use rowhash_core::{Code, ColumnDef, DataType, Error, Result, TableDef, TableKind, Value, Vector};

use super::sieve::{Job, Known};
use super::{Input, design, run};
use crate::connection::{Connection, Piece, identifier, sql_name};

pub fn is_fault_of_keys(error: &Error) -> bool {
    use Code::*;
    let codes =
        [DuplicateUniquePrimaryKey, DuplicateUniqueSecondaryKey, DuplicateRow, NoParentRow, ConditionalAbort];
    codes.contains(&error.code())
}

/// What rows must satisfy together.
struct Rule<'a> {
    /// Positions in the table.
    columns: Vec<usize>,
    /// The table that must have each key, as SQL names it, and its columns. Without one no key may repeat.
    parent: Option<(String, &'a [String])>,
    error: Error,
}

/// Foreign keys come first, so that a row does not lose its key to one that is then left out.
fn rules(table: &TableDef) -> Vec<Rule<'_>> {
    let names =
        |columns: &[usize]| Vec::from_iter(columns.iter().map(|&at| &*table.columns[at].name)).join(", ");
    // A parent in the same table may be among the new rows.
    let references = table.references.iter().filter(|it| it.enforcement != Enforcement::Soft);
    let references =
        references.filter(|it| (&it.parent_database, &it.parent) != (&table.database, &table.name));
    let parents = references.map(|it| Rule {
        columns: it.columns.clone(),
        parent: Some((
            [&it.parent_database, &it.parent].map(|name| identifier(name)).join("."),
            &it.parent_columns,
        )),
        error: Error::new(
            Code::NoParentRow,
            format!("table \"{}\" has no row for its ({})", it.parent, names(&it.columns)),
        ),
    });
    let primary = match (&table.primary_index, table.kind) {
        (index, _) if index.unique => Some((index.columns.clone(), Code::DuplicateUniquePrimaryKey)),
        (_, TableKind::SetByDefault) => Some(((0..table.columns.len()).collect(), Code::DuplicateRow)),
        _ => None,
    };
    let secondary = table
        .indexes
        .iter()
        .filter(|it| it.unique)
        .map(|it| (it.columns.clone(), Code::DuplicateUniqueSecondaryKey));
    let keys = primary.into_iter().chain(secondary).map(|(columns, code)| {
        let error =
            Error::new(code, format!("a stored or earlier row has the same ({:.500})", names(&columns)));
        Rule { columns, parent: None, error }
    });
    // The load has yet to give an identity column its values.
    parents
        .chain(keys)
        .filter(|rule| rule.columns.iter().all(|&at| table.columns[at].identity.is_none()))
        .collect()
}

/// `job` is the load's own, but for where it appends. Call it outside a transaction.
pub(super) fn faults(connection: &mut dyn Connection, inputs: &[Input], job: Job) -> Result<Known> {
    let (table, rules) = (&*job.target.table, rules(&job.target.table));
    let mut used = Vec::from_iter(rules.iter().flat_map(|rule| rule.columns.iter().copied()));
    used.sort_unstable();
    used.dedup();
    let columns = used.iter().map(|&at| ColumnDef::new(format!("c{at}"), table.columns[at].data_type));
    let columns = [ColumnDef::new("n", DataType::BigInt)].into_iter().chain(columns).collect();
    let keys = design::volatile("keys.of.load", columns);

    connection.execute("BT")?;
    run(connection, &design::create_statement(&keys))?;
    connection.fill(&keys, &|append| {
        let append = |mut rows: Vec<Vector>| {
            let numbers = rows.pop();
            append(numbers.into_iter().chain(used.iter().map(|&at| rows[at].clone())).collect())
        };
        super::load_all(inputs, Job { append: &append, is_numbered: true, ..job })
    })?;
    let mut known = Known::default();
    for (number, rule) in rules.iter().enumerate() {
        let query = rule.query(table, &sql_name(&keys));
        connection.stream(&query, &mut |piece| {
            let Piece::Rows(chunk) = piece else { return Ok(()) };
            let row = |row| {
                if let Value::Exact(row) = chunk[0].value(row) { Some((row as u64, number)) } else { None }
            };
            known.rows.extend((0..chunk[0].len()).filter_map(row));
            Ok(())
        })?;
        if number + 1 < rules.len() {
            run(
                connection,
                &format!("DELETE FROM {} WHERE n IN (SELECT n FROM ({query}) faults)", sql_name(&keys)),
            )?;
        }
    }
    // That takes the volatile table with it.
    connection.execute("ROLLBACK")?;
    known.rows.sort_unstable();
    Ok(Known { errors: rules.into_iter().map(|rule| rule.error).collect(), ..known })
}

impl Rule<'_> {
    /// For the numbers of the rows of `keys` that break it.
    fn query(&self, table: &TableDef, keys: &str) -> String {
        let list = |item: &dyn Fn(usize) -> String, between: &str| {
            Vec::from_iter(self.columns.iter().map(|&at| item(at))).join(between)
        };
        let Some((parent, names)) = &self.parent else {
            let (new, stored) =
                (list(&|at| format!("c{at}"), ", "), list(&|at| identifier(&table.columns[at].name), ", "));
            return format!(
                "SELECT n FROM (SELECT n, {new} FROM {keys} UNION ALL SELECT 0, {stored} FROM {}) both_rows \
                 QUALIFY ROW_NUMBER() OVER (PARTITION BY {new} ORDER BY n) > 1",
                sql_name(table)
            );
        };
        let equal =
            self.columns.iter().zip(*names).map(|(at, name)| format!("p.{} = k.c{at}", identifier(name)));
        let (equal, known) =
            (Vec::from_iter(equal).join(" AND "), list(&|at| format!("c{at} IS NOT NULL"), " AND "));
        format!(
            "SELECT n FROM {keys} k WHERE {known} AND NOT EXISTS (SELECT 1 FROM {parent} p WHERE {equal})"
        )
    }
}
