//! Chooses the primary indexes of all tables together.
//!
//! A join stops moving rows only when both of its tables are placed by it, so changing one table at a time would find
//! nothing. A *move* therefore changes one table, or the two tables of a join, or a table and all that join to it by
//! one key. Each round costs every move, and then makes those that still pay, the best first.
//!
//! Invariant: every move that is made lowers the sum of the workload's cost and the prices of the changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowhash_core::{Code, Result, TableDef, TableId};

use super::cost::{Costs, STORED_VALUE_COST, Scales, stored_bytes};
use super::measure::Measures;
use super::usage::Key;
use super::what_if::{Design, WhatIf};
use super::{Kind, Proposal, column_list, column_names, table_name};

const ROUNDS_MAX: usize = 6;
const PLANS_MAX: usize = 100_000;
/// A poor index is replaced unless that adds more than this share to the cost of the statements on its table.
const POOR_TOLL: f64 = 0.1;

/// A primary index that a table could have instead.
struct Choice {
    /// As the statement leaves it.
    table: Arc<TableDef>,
    sql: String,
    skew: f64,
    /// The same columns without UNIQUE, if that is a rule which the table does not have yet.
    lenient: Option<Box<Choice>>,
}

/// For each table that changes, its new key.
type Keys = BTreeMap<TableId, Key>;
/// `None` leaves the table as it is stored.
type Move = BTreeMap<TableId, Option<Key>>;

struct Search<'a> {
    scales: &'a Scales<'a>,
    measures: &'a Measures,
    start: &'a Design,
    choices: BTreeMap<Key, Choice>,
}

/// Changes `design` to have them.
pub fn propose(
    scales: &Scales,
    measures: &Measures,
    design: &mut Design,
    notes: &mut Vec<String>,
) -> Result<Vec<Proposal>> {
    let mut search = Search { scales, measures, start: design, choices: BTreeMap::new() };
    scales.tables.values().for_each(|table| notes.extend(search.add_choices(table)));
    let mut keys = search.descend()?;
    if scales.plans_made() > PLANS_MAX {
        notes.push(format!("The search for primary indexes stopped after {PLANS_MAX} plans."));
    }
    search.simplify(&mut keys)?;
    let (chosen, mut proposals) = (search.design(&keys), Vec::new());
    let after = scales.costs(&chosen)?;
    for key in keys.values() {
        let before = search.costs(&moved(&keys, &[(key.table, None)].into()))?;
        proposals.push(search.proposal(key, &before, &after));
    }
    proposals.sort_by(|a, b| b.change.before.cost_ms.total_cmp(&a.change.before.cost_ms));
    for table in scales.tables.values().filter(|it| measures.is_poor(it.id) && !keys.contains_key(&it.id)) {
        let (name, skew) = (table_name(table), design.skew(table.id));
        notes
            .push(format!("{name} keeps a primary index that spreads it poorly, with a skew of {skew:.0}%."));
    }
    *design = chosen;
    Ok(proposals)
}

fn moved(keys: &Keys, change: &Move) -> Keys {
    let kept = keys.iter().filter(|(table, _)| !change.contains_key(table)).map(|(_, key)| key);
    kept.chain(change.values().flatten()).map(|key| (key.table, key.clone())).collect()
}

/// Whether a secondary index keeps it unique already.
fn is_declared(table: &TableDef, key: &Key) -> bool {
    Key::declared(table).any(|own| own == *key)
}

impl Search<'_> {
    /// Says why, if the table can have no other.
    fn add_choices(&mut self, table: &Arc<TableDef>) -> Option<String> {
        let (catalog, name) = (WhatIf::new(self.scales.stored, self.start), table_name(table));
        let sound = Vec::from_iter(self.measures.of_table(table.id).filter(|(_, measure)| measure.is_sound));
        let mut ranges = self.scales.statements.iter().flat_map(|statement| &statement.usage.ranged);
        // The optimizer does not count the blocks that such a range skips.
        if table.keeps_arrival_order() && !sound.is_empty() && ranges.any(|key| key.table == table.id) {
            return Some(format!(
                "{name} keeps its rows in order of arrival, which its range conditions may need."
            ));
        }
        let (count, mut refusal) = (self.choices.len(), None);
        for (key, measure) in sound {
            let mut choice = |unique: &str| {
                let sql = format!(
                    "ALTER TABLE {name} MODIFY {unique} PRIMARY INDEX ({})",
                    column_list(table, &key.columns)
                );
                let table = catalog.altered(&sql).map_err(|error| refusal = Some(error)).ok()?;
                Some(Choice { table, sql, skew: measure.skew, lenient: None })
            };
            let is_own = *key == Key::primary(table) && !table.primary_index.is_amp_only;
            let is_declared = is_declared(table, key);
            let may_be_unique = is_declared || measure.is_unique && !self.scales.is_changed(table.id);
            let strict = (may_be_unique && !(is_own && table.primary_index.unique)).then(|| choice("UNIQUE"));
            let lenient = (!is_own).then(|| choice("NOT UNIQUE")).flatten();
            let choice = match strict.flatten() {
                Some(strict) => {
                    Some(Choice { lenient: lenient.filter(|_| !is_declared).map(Box::new), ..strict })
                }
                None => lenient,
            };
            self.choices.extend(choice.map(|choice| (key.clone(), choice)));
        }
        // A partitioning refuses only UNIQUE, which is no obstacle.
        let refusal =
            refusal.filter(|error| self.choices.len() == count && error.code() != Code::BadPartitioning)?;
        Some(format!("{name} cannot be given another primary index: {}.", refusal.message()))
    }

    fn moves(&self) -> BTreeSet<Move> {
        // A table that has the key already can take part by staying.
        let part = |key: &Key| match self.choices.contains_key(key) {
            true => Some((key.table, Some(key.clone()))),
            false => (*key == Key::primary(&self.scales.tables[&key.table])).then_some((key.table, None)),
        };
        let mut moves = BTreeSet::new();
        for key in self.choices.keys() {
            moves.extend([Some(key.clone()), None].map(|to| Move::from([(key.table, to)])));
        }
        let mut stars = BTreeMap::<Key, Move>::new();
        // The dearest statements come first, and so choose each table's key in a star.
        for link in self.scales.statements.iter().flat_map(|statement| &statement.usage.links) {
            let [a, b] = link.keys();
            let Some((first, second)) = part(&a).zip(part(&b)).filter(|_| a.table != b.table) else {
                continue;
            };
            for (centre, own, other) in [(a, &first, &second), (b, &second, &first)] {
                let star = stars.entry(centre).or_insert_with(|| [own.clone()].into());
                star.entry(other.0).or_insert_with(|| other.1.clone());
            }
            moves.insert([first, second].into());
        }
        moves.extend(stars.into_values());
        moves
    }

    fn descend(&self) -> Result<Keys> {
        let (moves, mut keys) = (self.moves(), Keys::new());
        let mut now = self.costs(&keys)?;
        for _ in 0..ROUNDS_MAX {
            let mut paying = Vec::new();
            for change in moves.iter().take_while(|_| self.scales.plans_made() <= PLANS_MAX) {
                paying.extend(self.attempt(&keys, &now, change)?.map(|(gain, ..)| (gain, change)));
            }
            if paying.is_empty() {
                break;
            }
            paying.sort_by(|a, b| b.0.total_cmp(&a.0));
            // A table that has moved waits for the next round, since its other moves were costed for another design.
            let mut settled = BTreeSet::new();
            for (_, change) in paying {
                let changes = |(table, key): &(&TableId, &Option<Key>)| keys.get(table) != key.as_ref();
                if change.iter().filter(changes).all(|(table, _)| !settled.contains(table))
                    && let Some((_, next, costs)) = self.attempt(&keys, &now, change)?
                {
                    settled.extend(change.keys().copied());
                    (keys, now) = (next, costs);
                }
            }
        }
        Ok(keys)
    }

    /// What a move gains beyond its price, and where it leads, if it is worth making.
    fn attempt(&self, keys: &Keys, now: &Costs, change: &Move) -> Result<Option<(f64, Keys, Costs)>> {
        let next = moved(keys, change);
        if next == *keys {
            return Ok(None);
        }
        let costs = self.costs(&next)?;
        let dearer =
            change.keys().map(|&it| self.price(it, next.get(&it), now) - self.price(it, keys.get(&it), now));
        let gain = now.total() - costs.total() - dearer.sum::<f64>();
        let mends = change.keys().any(|it| self.measures.is_poor(*it) && !keys.contains_key(it));
        // Many small differences between estimates are no reason to move every row.
        let shows = mends || !self.scales.gainers(now, &costs).is_empty();
        Ok((gain > 0.0 && shows).then_some((gain, next, costs)))
    }

    /// What it is worth, in each round of the workload, not to give a table this key. `None` is its own.
    fn price(&self, id: TableId, key: Option<&Key>, now: &Costs) -> f64 {
        let (Scales { stored, tables, .. }, is_poor) = (self.scales, self.measures.is_poor(id));
        let Some(Choice { table, skew, .. }) = key.map(|key| &self.choices[key]) else {
            let statements = self.scales.statements.iter().enumerate().filter(|_| is_poor);
            let own = statements.filter(|(_, statement)| statement.tables().any(|table| table.id == id));
            return POOR_TOLL * own.map(|(at, _)| now.of(at)).sum::<f64>();
        };
        let bytes = stored_bytes(*stored, table);
        let making = (stored.stats(id).rows * table.columns.len() as u64) as f64 * STORED_VALUE_COST;
        // A skewed table fills its fullest AMP as a larger one would.
        let filled = |bytes: f64, skew: f64| bytes * 100.0 / (100.0 - skew);
        match is_poor {
            true => self.scales.price(0.0, filled(bytes, *skew) - bytes, now),
            false => {
                let old = filled(stored_bytes(*stored, &tables[&id]), self.start.skew(id));
                self.scales.price(making, (filled(bytes, *skew) - old).max(0.0), now)
            }
        }
    }

    /// Whether a secondary index on `key`, added to the design `without` it, would serve every statement as well.
    fn is_needless(&self, key: &Key, without: &Keys, now: &Costs) -> Result<bool> {
        let (mut design, table) = (self.design(without), &self.scales.tables[&key.table]);
        let serves = |design: &Design| Ok(self.scales.gainers(&self.scales.costs(design)?, now).is_empty());
        if serves(&design)? {
            return Ok(true);
        }
        let is_unique =
            self.measures.get(key).is_some_and(|it| it.is_unique) && !self.scales.is_changed(table.id);
        let (unique, columns) = (if is_unique { "UNIQUE" } else { "" }, column_list(table, &key.columns));
        let sql = format!("CREATE {unique} INDEX ({columns}) ON {}", table_name(table));
        let Ok(indexed) = WhatIf::new(self.scales.stored, &design).altered(&sql) else { return Ok(false) };
        design.put(indexed);
        serves(&design)
    }

    /// Drops each change, and each UNIQUE, that no statement would miss.
    fn simplify(&mut self, keys: &mut Keys) -> Result<()> {
        for (table, key) in keys.clone() {
            let (now, without) = (self.costs(keys)?, moved(keys, &[(table, None)].into()));
            if !self.measures.is_poor(table) && self.is_needless(&key, &without, &now)? {
                *keys = without;
            } else if let Some(lenient) = self.choices.get_mut(&key).and_then(|choice| choice.lenient.take())
            {
                let strict = self.choices.insert(key.clone(), *lenient).expect("it was there");
                if !self.scales.gainers(&self.costs(keys)?, &now).is_empty() {
                    self.choices.insert(key, strict);
                }
            }
        }
        Ok(())
    }

    fn design(&self, keys: &Keys) -> Design {
        let mut design = self.start.clone();
        for Choice { table, skew, .. } in keys.values().map(|key| &self.choices[key]) {
            design.put(table.clone());
            design.set_skew(table.id, *skew);
        }
        design
    }

    fn costs(&self, keys: &Keys) -> Result<Costs> {
        self.scales.costs(&self.design(keys))
    }

    fn proposal(&self, key: &Key, before: &Costs, after: &Costs) -> Proposal {
        let (old, Choice { table, sql, skew, .. }) = (&self.scales.tables[&key.table], &self.choices[key]);
        let (was, unique) = (column_list(old, &old.primary_index.columns), table.primary_index.unique);
        let could_be_unique = self.measures.get(key).is_some_and(|it| it.is_unique);
        let mut notes = Vec::new();
        if self.measures.is_poor(old.id) {
            notes.push(format!("({was}) has too few values, or spreads them unevenly."));
        }
        if old.primary_index.unique {
            notes.push(format!("({was}) stays unique, by a secondary index."));
        }
        if !is_declared(old, key) {
            notes.extend(self.scales.note_on_uniqueness(old.id, could_be_unique, unique));
        }
        Proposal {
            tables: vec![table_name(table)],
            columns: column_names(table, &key.columns),
            unique,
            skew: Some([self.start.skew(table.id), *skew]),
            notes,
            ..self.scales.proposal(Kind::PrimaryIndex, sql, before, after)
        }
    }
}
