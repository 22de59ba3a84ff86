//! Runs COLLECT and DROP STATISTICS, and keeps a table's statistics with it through ALTER TABLE.
//!
//! They are catalog entries apart from the table's definition, so collecting changes nothing that a running
//! statement relies on.
//!
//! Invariant: whoever changes a table's statistics holds the lock on its name.

mod tally;

use std::sync::{Arc, Mutex};

use rowhash_core::collected::{Collected, Counts, Subject};
use rowhash_core::{Code, Error, Lifetime, Result, TableDef, Vector};
use rowhash_plan::logical::Query;
use rowhash_plan::{Catalog, Collection, Measure, StatisticsChange, optimize};

use self::tally::Tally;
use crate::snapshot::{Entry, listed_in};
use crate::transaction::Transaction;
use crate::{Activity, lock};

pub fn run(
    transaction: &Transaction,
    Collection { table, is_private, change }: &Collection,
) -> Result<Activity> {
    if !is_private {
        transaction.lock_name(listed_in(table), &table.name)?;
    }
    transaction.require_unchanged(table)?;
    let (old, now) = (stored(transaction, table, *is_private), transaction.context.now);
    let mut collected = old.map_or(Collected { created: now, ..Collected::default() }, Arc::unwrap_or_clone);
    let collected = match change {
        StatisticsChange::Drop(dropped) if dropped.is_empty() => None,
        StatisticsChange::Drop(dropped) => {
            collected
                .statistics
                .retain(|statistic| !dropped.iter().any(|subjects| statistic.is_of(subjects)));
            Some(collected)
        }
        StatisticsChange::Collect { rows, measures } => {
            let all = rows.as_ref().map(|query| count(transaction, query)).transpose()?;
            (collected.rows, collected.collected) = (all.map_or(0, |all| all.rows()), now);
            for Measure { statistic, query, share } in measures {
                let mut new = statistic.clone();
                new.counts = match rows {
                    Some(_) => count(transaction, query)?.counts((*share < 1.0).then_some(collected.rows)),
                    None => Counts::default(),
                };
                new.counts.sketched = transaction.catalog().stats(table.id).sketched(&new);
                new.collected = now;
                let next_id = collected.statistics.last().map_or(1, |last| last.id + 1);
                let old = collected.statistics.iter_mut().find(|old| old.is_of(&new.subjects));
                (new.id, new.created) = old.as_ref().map_or((next_id, now), |old| (old.id, old.created));
                match old {
                    Some(old) => *old = new,
                    None => collected.statistics.push(new),
                }
            }
            Some(collected)
        }
    };
    let collected = collected.map(Arc::new);
    transaction.enter(Entry::Statistics { table: table.id, collected, is_private: *is_private });
    Ok(Activity::Defined)
}

/// What a session has found in its own rows must never become shared.
fn stored(transaction: &Transaction, table: &TableDef, is_private: bool) -> Option<Arc<Collected>> {
    let snapshot = transaction.snapshot();
    if is_private { snapshot.collected(table.id) } else { snapshot.shared_collected(table.id) }
}

fn count(transaction: &Transaction, query: &Query) -> Result<Tally> {
    let settings = &transaction.session().settings;
    let program =
        transaction.database().plan(|| optimize(query.clone(), &transaction.catalog(), settings))?;
    let subjects = &query.outputs[..query.outputs.len() - 1];
    let tally = Mutex::new(Tally::new(subjects.iter().map(|(id, _)| query.columns.data_type(*id)).collect()));
    let add = |columns: Vec<Vector>| {
        lock(&tally).add(&columns);
        Ok(())
    };
    transaction.view(&program, None)?.run(&program, &add)?;
    Ok(std::mem::take(&mut *lock(&tally)))
}

/// Gives `new` the statistics of `old`. `sources` has, for each of its columns, that one's position in `old`.
pub fn carry_over(
    transaction: &Transaction,
    old: &TableDef,
    new: &TableDef,
    sources: &[Option<usize>],
) -> Result<()> {
    // A session's own statistics of a global temporary table go with its rows.
    let is_private = matches!(old.lifetime, Lifetime::Volatile { .. });
    let Some(before) = stored(transaction, old, is_private) else { return Ok(()) };
    let mut collected = Collected::clone(&before);
    for statistic in &mut collected.statistics {
        for subject in &mut statistic.subjects {
            let is_text = matches!(subject, Subject::Expression { .. });
            for position in subject.columns_mut() {
                let was = &old.columns[*position];
                let now = sources.iter().position(|source| *source == Some(*position));
                let Some(now) = now.filter(|&now| !is_text || new.columns[now].name == was.name) else {
                    let message =
                        format!("column \"{}\" has statistics, and cannot be dropped or renamed", was.name);
                    return Err(Error::new(Code::ColumnHasStatistics, message)
                        .hint("DROP STATISTICS first. SHOW STATISTICS ON the table lists them."));
                };
                if !new.columns[now].data_type.hashes_like(was.data_type) {
                    statistic.counts.frequent.clear();
                }
                *position = now;
            }
        }
    }
    if new.id != old.id || collected != *before {
        transaction.enter(Entry::Statistics { table: new.id, collected: Some(collected.into()), is_private });
    }
    Ok(())
}

/// Gives a table's copy the same statistics, less those on expressions whose columns it has renamed.
pub fn copy(transaction: &Transaction, source: &TableDef, new: &TableDef, has_rows: bool) {
    let Some(mut collected) = transaction.snapshot().collected(source.id).map(Arc::unwrap_or_clone) else {
        return;
    };
    let is_alike = |at: usize| source.columns[at].data_type.hashes_like(new.columns[at].data_type);
    let is_renamed = |subject: &Subject| {
        matches!(subject, Subject::Expression { columns, .. }
            if columns.iter().any(|&at| source.columns[at].name != new.columns[at].name))
    };
    collected.statistics.retain(|statistic| !statistic.subjects.iter().any(is_renamed));
    for statistic in &mut collected.statistics {
        if !has_rows || !statistic.columns_read().all(is_alike) {
            statistic.counts = Counts::default();
        }
    }
    collected.rows *= u64::from(has_rows);
    let is_private = matches!(new.lifetime, Lifetime::Volatile { .. });
    transaction.enter(Entry::Statistics { table: new.id, collected: Some(collected.into()), is_private });
}
