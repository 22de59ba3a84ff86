//! Ranks the primary indexes that files could be loaded under.
//!
//! Invariant: the advisor is given the very vectors that a load would append, so what it predicts is what a load
//! stores.

use std::path::Path;

use rowhash_advisor::keys::{Advice, Options, Profile, Sample};
use rowhash_core::{Code, Error, PrimaryIndex, Result, TableDef, Vector};
use rowhash_engine::{RowRules, Session};

use super::sieve::Job;
use super::{Input, LoadOptions, design, load_all, run, without_defaults};
use crate::connection::Connection;

/// Reads `files` as [`super::load_files`] would for `table`, and stores nothing. The DDL creates a table that is
/// missing, and alters one that exists. Beside the advice come the readings that the files' owner may not expect.
pub fn advise_files(
    session: &mut Session,
    table: &str,
    files: &[impl AsRef<Path>],
    reading: &LoadOptions,
    options: &Options,
) -> Result<(Advice, Vec<String>)> {
    if session.in_transaction() {
        return Err(Error::new(Code::Unsupported, "files cannot be advised on inside a transaction"));
    }
    let (database, existing) = (session.database().clone(), session.target(table)?);
    let (map, is_new) = (options.map(&database)?, existing.is_none());
    let known = existing.as_ref().map(|target| &*target.table);
    let inputs = files.iter().map(|path| Input::open(path.as_ref(), known, reading));
    let (mut inputs, mut sample) = (inputs.collect::<Result<Vec<_>>>()?, Sample::default());
    let target = match existing {
        Some(target) => {
            inputs.iter().try_for_each(|input| input.check_columns(&target.table))?;
            database
                .install(|| inputs.iter_mut().try_for_each(|it| survey(it, &target.table, &mut sample)))?;
            target
        }
        None => {
            let table = TableDef { primary_index: PrimaryIndex::none(), ..design::named(table)? };
            let table = database.install(|| design::with_columns(table, &mut inputs, Some(&mut sample)))?;
            inputs.iter().try_for_each(|input| input.check_columns(&table))?;
            try_to_create(session, &table)?;
            without_defaults(table)
        }
    };

    let profile = Profile::new(&database, &target.table, &map, &sample, options)?;
    let append = |mut rows: Vec<Vector>| {
        let mut positions = 0..;
        rows.retain(|_| positions.next().is_some_and(|at| profile.columns().binary_search(&at).is_ok()));
        profile.add(&rows);
        Ok(())
    };
    let rules = RowRules::of(&target.table)?;
    database.install(|| load_all(&inputs, Job::new(&target, &rules, &append)))?;
    let mut advice = profile.finish();
    if let Some(best) = advice.candidates.first().filter(|_| is_new) {
        let primary_index = PrimaryIndex::on(best.positions.clone(), best.suits_unique_index());
        advice.ddl = design::create_statement(&TableDef { primary_index, ..*target.table });
    }
    Ok((advice, inputs.iter().flat_map(Input::notes).collect()))
}

fn survey(input: &mut Input, table: &TableDef, sample: &mut Sample) -> Result<()> {
    match input {
        Input::Parquet(file) => file.sample(sample),
        Input::Text(file) => file.survey(Some(table), Some(sample)).map(drop),
    }
}

/// Names and columns that a load would be refused for must not end up in DDL to paste.
fn try_to_create(session: &mut Session, table: &TableDef) -> Result<()> {
    let trial = design::volatile(&table.name, table.columns.clone());
    let trial = TableDef { primary_index: PrimaryIndex::none(), ..trial };
    session.execute("BT")?;
    let created = run(session, &design::create_statement(&trial));
    session.execute("ROLLBACK").and(created)
}
