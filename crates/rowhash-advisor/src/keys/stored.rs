//! Advice on a table in a database.
//!
//! Invariant: the rows come by SELECT in the caller's session, so its rights, locks and cancels apply.

use std::sync::Arc;

use rayon::prelude::*;
use rowhash_core::browse::SeenDef;
use rowhash_core::object::same;
use rowhash_core::{Code, Error, Result, TableDef, Vector};
use rowhash_engine::{Reply, Session};

use super::{Advice, Options, Profile, Sample, listed, sql_name};

/// Rows are fetched until there is this much for the threads to share.
const WAVE_BYTES: usize = 8 << 20;

/// Ranks the primary indexes that `table` could have. Without `database` it is found as SQL would find it.
pub fn advise_table(
    session: &mut Session,
    database: Option<&str>,
    table: &str,
    options: &Options,
) -> Result<Advice> {
    let (table, engine) = (find(session, database, table)?, session.database().clone());
    let map = options.map(&engine)?;

    let mut sample = Sample::default();
    if !options.only_keys {
        let first = Vec::from_iter(0..table.columns.len().min(Sample::COLUMNS_MAX));
        let (names, mut number) = (names(&table, &first), 0);
        select(session, &table, &first, &format!(" SAMPLE {}", Sample::ROWS_MAX), |chunks| {
            for chunk in chunks {
                let column = |at: usize, rows: &_| Some((chunk[at].take(rows), table.columns[at].data_type));
                sample.add(number, chunk[0].len(), &names, column);
                number += chunk[0].len() as u64;
            }
        })?;
    }
    let profile = Profile::new(&engine, &table, &map, &sample, options)?;
    if !profile.columns().is_empty() {
        select(session, &table, profile.columns(), "", |chunks| {
            engine.install(|| chunks.par_iter().for_each(|chunk| profile.add(chunk)));
        })?;
    }
    Ok(profile.finish())
}

fn find(session: &mut Session, database: Option<&str>, name: &str) -> Result<Arc<TableDef>> {
    let visible = session.browse()?;
    session.finish()?;
    let (inventory, home) = (&visible.inventory, database.unwrap_or(&visible.default_database));
    let volatile = inventory.volatile_tables.iter().filter(|_| database.is_none());
    let others = inventory.databases.iter().filter(|it| same(&it.name, home)).flat_map(|it| &it.objects);
    let found = volatile.chain(others).find_map(|object| match &object.def {
        SeenDef::Table(table) if same(&table.name, name) => Some(table.clone()),
        _ => None,
    });
    found.ok_or_else(|| {
        Error::new(
            Code::NoSuchObject,
            format!("database \"{home}\" has no table \"{name}\" that you may see"),
        )
    })
}

fn names(table: &TableDef, columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&at| table.columns[at].name.clone()).collect()
}

/// Gives `take` the rows, some chunks at a time. The comment keeps the query out of a workload read from the log.
fn select(
    session: &mut Session,
    table: &TableDef,
    columns: &[usize],
    clause: &str,
    mut take: impl FnMut(&[Vec<Vector>]),
) -> Result<()> {
    let query =
        format!("/* advise */ SELECT {} FROM {}{clause}", listed(&names(table, columns)), sql_name(table));
    let reply = session.start_text(&query).map_err(|mut error| {
        error.take_position();
        error
    })?;
    session.release();
    let is_as_defined = |&(found, at): &(&(String, _), &usize)| found.1 == table.columns[*at].data_type;
    let mut cursor = match reply.into_iter().next() {
        Some(Reply::Rows(cursor)) if cursor.columns.iter().zip(columns).all(|it| is_as_defined(&it)) => {
            cursor
        }
        _ => {
            session.finish()?;
            let message = format!("table \"{}\" was altered as the advice began", table.name);
            return Err(Error::new(Code::BadInput, message).hint("Ask again."));
        }
    };
    let (mut chunks, mut bytes) = (Vec::new(), 0);
    while let Some(chunk) = session.fetch(&mut cursor)? {
        bytes += chunk.iter().map(Vector::bytes).sum::<usize>();
        chunks.push(chunk);
        if bytes >= WAVE_BYTES {
            take(&std::mem::take(&mut chunks));
            bytes = 0;
        }
    }
    take(&chunks);
    session.finish()
}
