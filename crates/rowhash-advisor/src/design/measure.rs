//! How the keys that a workload uses would spread their tables, and which of them are unique.
//!
//! The optimizer's statistics only choose what to measure. Invariant: skew and uniqueness come from all the rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowhash_core::{Code, DataType, Result, TableDef, TableId};
use rowhash_engine::Session;

use super::cost::distinct;
use super::statements::{STATEMENTS_MAX, Statement};
use super::usage::Key;
use super::what_if::{Design, Stored};
use super::{column_list, column_names, is_advised_on, select, table_name};
use crate::keys::{self, Candidate, Grade};

/// Of one table: those of its dearest statements.
const KEYS_MAX: usize = 16;
/// Beyond what chance explains.
const SKEW_MAX: f64 = 15.0;
/// Fewer values may happen to fill these AMPs evenly, but would not fill one more.
const VALUES_PER_AMP_MIN: f64 = 100.0;
/// A small table cannot have that many, and needs only one value for so many rows.
const ROWS_PER_VALUE_MAX: f64 = 100.0;
/// A smaller table may lie as it likes.
const POOR_ROWS_MIN: u64 = 1000;

pub struct Measure {
    pub skew: f64,
    /// It has enough values, and spreads them evenly.
    pub is_sound: bool,
    /// No row repeats it or has a NULL in it.
    pub is_unique: bool,
}

/// A table, with the keys to measure.
pub type Wanted = (Arc<TableDef>, Vec<Key>);

#[derive(Default)]
pub struct Measures {
    keys: BTreeMap<Key, Measure>,
    /// The skew of each table as it is, and whether that is reason enough to change it.
    current: BTreeMap<TableId, (f64, bool)>,
}

/// The tables that could have another design. `statements` have the dearest first.
pub fn wanted(stored: Stored, statements: &[Statement]) -> Vec<Wanted> {
    let mut tables = BTreeMap::<TableId, (&Arc<TableDef>, BTreeMap<Key, f64>)>::new();
    for statement in statements.iter().take(STATEMENTS_MAX) {
        for table in statement.tables().filter(|it| is_advised_on(it) && stored.stats(it.id).rows > 1) {
            tables.entry(table.id).or_insert((table, BTreeMap::new()));
        }
        for key in statement.usage.keys() {
            let Some((_, weights)) = tables.get_mut(&key.table) else { continue };
            *weights.entry(key).or_default() += statement.weight;
        }
    }
    let choose = |(table, weights): (&Arc<TableDef>, BTreeMap<Key, f64>)| {
        let (stats, amps) = (stored.stats(table.id), stored.amp_map().of(table).amps().count());
        let is_fit = |key: &Key| {
            key.columns.iter().all(|&at| table.columns[at].data_type != DataType::Float)
                && has_enough_values(distinct(&stats, &key.columns), stats.rows as f64, amps as f64)
        };
        let mut weights = Vec::from_iter(weights.into_iter().filter(|(key, _)| is_fit(key)));
        weights.sort_by(|a, b| b.1.total_cmp(&a.1));
        let used = weights.into_iter().take(KEYS_MAX).map(|(key, _)| key);
        (table.clone(), used.chain(Key::declared(table)).collect())
    };
    tables.into_values().map(choose).collect()
}

fn has_enough_values(values: f64, rows: f64, amps: f64) -> bool {
    values >= (VALUES_PER_AMP_MIN * amps.max(4.0)).min(rows / ROWS_PER_VALUE_MAX)
}

fn is_sound(candidate: &Candidate) -> bool {
    let (rows, amps) =
        (candidate.rows_per_amp.iter().sum::<u64>() as f64, candidate.rows_per_amp.len() as f64);
    let by_chance = 100.0 * (1.0 - rows / amps / keys::busiest_by_chance(rows, amps));
    has_enough_values(candidate.distinct as f64, rows, amps) && candidate.skew <= SKEW_MAX + by_chance
}

impl Measures {
    pub fn take(session: &mut Session, wanted: Vec<Wanted>) -> Result<Self> {
        let mut measures = Self::default();
        for (table, keys) in wanted {
            let keys = keys.iter().map(|key| column_names(&table, &key.columns)).collect();
            let mut candidates =
                rank(session, &table, keys::Options { keys, only_keys: true, ..<_>::default() })?;
            if let Some(own) = candidates.iter().find(|it| it.current) {
                let is_poor = !is_sound(own) && own.rows_per_amp.iter().sum::<u64>() >= POOR_ROWS_MIN;
                measures.current.insert(table.id, (own.skew, is_poor));
                // The workload names no key that would do, so any column may be the one.
                if is_poor && !candidates.iter().any(is_sound) {
                    let all = rank(session, &table, keys::Options::default())?;
                    candidates.extend(all.into_iter().find(|it| is_sound(it) && it.grade != Grade::Poor));
                }
            }
            // Should the table have been altered meanwhile, it has another id, and nothing asks for these.
            for candidate in
                candidates.iter().filter(|it| it.positions.iter().all(|&at| at < table.columns.len()))
            {
                let key = Key::new(table.id, candidate.positions.iter().copied());
                let is_unique = candidate.unique
                    && candidate.nulls == 0
                    && (!candidate.is_estimated("unique") || has_no_repeat(session, &table, &key)?);
                measures
                    .keys
                    .insert(key, Measure { skew: candidate.skew, is_sound: is_sound(candidate), is_unique });
            }
        }
        Ok(measures)
    }

    /// The tables as they are.
    pub fn design(&self) -> Design {
        let mut design = Design::default();
        self.current.iter().for_each(|(&table, &(skew, _))| design.set_skew(table, skew));
        design
    }

    pub fn get(&self, key: &Key) -> Option<&Measure> {
        self.keys.get(key)
    }

    pub fn of_table(&self, table: TableId) -> impl Iterator<Item = (&Key, &Measure)> {
        self.keys.range(Key::new(table, [])..).take_while(move |(key, _)| key.table == table)
    }

    /// Whether its primary index spreads it so badly that it should have another, whatever the queries.
    pub fn is_poor(&self, table: TableId) -> bool {
        self.current.get(&table).is_some_and(|&(_, is_poor)| is_poor)
    }
}

fn rank(session: &mut Session, table: &TableDef, options: keys::Options) -> Result<Vec<Candidate>> {
    Ok(keys::advise_table(session, Some(&table.database), &table.name, &options)?.candidates)
}

/// Without the memory to tell, a key is taken to have repeats.
fn has_no_repeat(session: &mut Session, table: &TableDef, key: &Key) -> Result<bool> {
    let (name, columns) = (table_name(table), column_list(table, &key.columns));
    match select(
        session,
        &format!("SELECT TOP 1 COUNT(*) FROM {name} GROUP BY {columns} HAVING COUNT(*) > 1"),
    ) {
        Err(error) if error.code() == Code::OutOfSpool && !session.in_transaction() => Ok(false),
        repeats => Ok(repeats?.is_empty()),
    }
}
