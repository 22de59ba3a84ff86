//! Chooses secondary and join indexes, once the primary indexes are settled.
//!
//! Each *idea* is first tried on just the statements that suggested it. Those that pay there are costed with the whole
//! workload, which brings in their upkeep, and taken one at a time, the best first.
//!
//! Invariant: an index is costed on top of all that are proposed before it, so no gain is counted twice.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowhash_core::{Result, TableDef};
use rowhash_plan::describe::sql_name;
use rowhash_plan::{Catalog, Settings};

use super::cost::{Costs, Scales, answer_rows, entry_cost, stored_bytes};
use super::measure::Measures;
use super::statements::Statement;
use super::summary::{Rows, Summary};
use super::usage::{Key, Link};
use super::what_if::{Design, WhatIf};
use super::{Kind, Proposal, column_list, column_names, free_name, is_advised_on, table_name};

const PROPOSALS_MAX: usize = 20;
const PLANS_MAX: usize = 50_000;
/// A smaller table is scanned in about the time that any step takes to start.
const ROWS_MIN: u64 = 10_000;
/// An index is one more thing to keep, so it must save this share of the statements whose cost it changes,
const GAIN_MIN: f64 = 0.25;
/// and this share of the whole workload.
const WHOLE_GAIN_MIN: f64 = 0.01;
/// Totals with more rows than this share of their largest table would save too little if the estimate is low.
const TOTALS_SHARE_MAX: f64 = 0.25;
/// A join index ties its tables down, so a secondary index that saves this share as much comes first.
const JOIN_INDEX_WORTH: f64 = 0.9;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Idea {
    Secondary { key: Key, by_values: bool },
    Join(Summary),
}

/// An idea, applied to a design.
struct Trial {
    design: Design,
    price: f64,
    kind: Kind,
    sql: String,
    tables: Vec<String>,
    columns: Vec<String>,
    unique: bool,
    notes: Vec<String>,
}

impl Trial {
    fn merit(&self, saving: f64) -> f64 {
        saving * if self.kind == Kind::JoinIndex { JOIN_INDEX_WORTH } else { 1.0 } - self.price
    }
}

struct Search<'a> {
    scales: &'a Scales<'a>,
    measures: &'a Measures,
    design: &'a mut Design,
    now: Costs,
}

/// Changes `design` to have them.
pub fn propose<'a>(
    scales: &'a Scales<'a>,
    measures: &'a Measures,
    design: &'a mut Design,
    notes: &mut Vec<String>,
) -> Result<Vec<Proposal>> {
    let mut search = Search { scales, measures, now: scales.costs(design)?, design };
    let (start, least) = (scales.plans_made(), WHOLE_GAIN_MIN * search.now.total());
    let (mut queue, mut proposals) = (Vec::new(), Vec::new());
    let mut ideas = Vec::from_iter(
        search
            .ideas()
            .into_iter()
            .map(|(idea, users)| (users.iter().map(|&at| search.now.of(at)).sum::<f64>(), idea, users)),
    );
    ideas.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (cost, idea, users) in ideas.into_iter().take_while(|(cost, ..)| *cost > least) {
        if scales.plans_made() - start > PLANS_MAX {
            notes.push(format!("The search for other indexes stopped after {PLANS_MAX} plans."));
            break;
        }
        let Some(trial) = search.trial(&idea).filter(|trial| trial.price < cost) else { continue };
        let saving = cost - scales.cost_of(&trial.design, &users)?;
        queue.extend((saving > trial.price.max(least)).then_some((trial.merit(saving), idea)));
    }
    // A gain seldom grows as other indexes come, so an idea that still beats the others' old gains is the best.
    let mut costed_with = BTreeMap::new();
    while proposals.len() < PROPOSALS_MAX {
        queue.sort_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, idea)) = queue.pop() else { break };
        let Some(trial) = search.trial(&idea) else { continue };
        let after = scales.costs(&trial.design)?;
        let saving = search.now.saving(&after);
        if saving.nanos <= trial.price.max(least).max(GAIN_MIN * saving.of_affected) {
            continue;
        }
        let (gain, is_fresh) = (trial.merit(saving.nanos), costed_with.insert(idea.clone(), proposals.len()));
        if is_fresh != Some(proposals.len()) && queue.last().is_some_and(|(next, _)| *next > gain) {
            queue.push((gain, idea));
            continue;
        }
        let Trial { design, kind, sql, tables, columns, unique, notes, .. } = trial;
        proposals.push(Proposal {
            tables,
            columns,
            unique,
            notes,
            ..scales.proposal(kind, &sql, &search.now, &after)
        });
        (*search.design, search.now) = (design, after);
    }
    Ok(proposals)
}

impl Search<'_> {
    /// Each with the statements that it is for.
    fn ideas(&self) -> BTreeMap<Idea, Vec<usize>> {
        let (mut ideas, mut kinds) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<Rows, Vec<_>>::new());
        for (at, statement @ Statement { usage, .. }) in self.scales.statements.iter().enumerate() {
            let sought = usage.links.iter().flat_map(Link::keys).chain(usage.fixed.iter().cloned());
            let sought = BTreeSet::from_iter(sought.filter(|key| self.could_index(key)));
            let listed = usage.listed.iter().filter(|key| self.could_index(key));
            let ranged = usage.ranged.iter().filter(|key| self.is_large(key));
            let by_hash = sought.iter().chain(listed).map(|key| (key, false));
            for (key, by_values) in BTreeSet::from_iter(by_hash.chain(ranged.map(|key| (key, true)))) {
                ideas.entry(Idea::Secondary { key: key.clone(), by_values }).or_default().push(at);
            }
            let copies = sought.iter().filter_map(|key| self.copy_by(key, statement));
            for summary in copies.chain(usage.summaries.iter().cloned()) {
                kinds.entry(summary.rows.clone()).or_default().push((summary, at));
            }
        }
        for wanted in kinds.values() {
            let all = wanted.iter().fold(wanted[0].0.clone(), |all, (summary, _)| all.united(summary));
            for summary in BTreeSet::from_iter(wanted.iter().map(|(summary, _)| summary).chain([&all])) {
                let users = wanted.iter().filter(|(own, _)| summary.covers(own)).map(|&(_, at)| at);
                ideas.insert(Idea::Join(summary.clone()), BTreeSet::from_iter(users).into_iter().collect());
            }
        }
        ideas
    }

    fn table(&self, key: &Key) -> &Arc<TableDef> {
        self.design.table(&self.scales.tables[&key.table])
    }

    fn is_large(&self, key: &Key) -> bool {
        is_advised_on(self.table(key)) && self.scales.stored.stats(key.table).rows >= ROWS_MIN
    }

    fn could_index(&self, key: &Key) -> bool {
        self.is_large(key) && Key::primary(self.table(key)) != *key
    }

    /// The columns that a statement reads of a table, under another primary index.
    fn copy_by(&self, key: &Key, statement: &Statement) -> Option<Summary> {
        self.measures.get(key).filter(|measure| measure.is_sound)?;
        let placed_by = key.columns.iter().map(|&at| (key.table, at)).collect();
        Some(Summary {
            rows: Rows { tables: [key.table].into(), placed_by, ..Rows::default() },
            columns: statement.usage.tables[&key.table].1.iter().map(|&at| (key.table, at)).collect(),
            ..Summary::default()
        })
    }

    /// `None` if the user could not make it.
    fn trial(&self, idea: &Idea) -> Option<Trial> {
        match idea {
            Idea::Secondary { key, by_values } => self.secondary(key, *by_values),
            Idea::Join(summary) => self.join(summary),
        }
    }

    fn secondary(&self, key: &Key, by_values: bool) -> Option<Trial> {
        let (stored, old) = (self.scales.stored, self.table(key));
        let could_be_unique = !by_values && self.measures.get(key).is_some_and(|measure| measure.is_unique);
        let unique = could_be_unique && !self.scales.is_changed(old.id);
        let (name, list) = (table_name(old), column_list(old, &key.columns));
        let order = if by_values { format!(" ORDER BY VALUES ({list})") } else { String::new() };
        let sql = format!("CREATE {}INDEX ({list}){order} ON {name}", if unique { "UNIQUE " } else { "" });
        let (new, mut design) = (WhatIf::new(stored, self.design).altered(&sql).ok()?, self.design.clone());
        let making = stored.stats(old.id).rows as f64 * entry_cost(key.columns.len());
        let price =
            self.scales.price(making, stored_bytes(stored, &new) - stored_bytes(stored, old), &self.now);
        design.put(new);
        Some(Trial {
            design,
            price,
            kind: Kind::SecondaryIndex,
            sql,
            tables: vec![name],
            columns: column_names(old, &key.columns),
            unique,
            notes: self.scales.note_on_uniqueness(old.id, could_be_unique, unique).into_iter().collect(),
        })
    }

    fn join(&self, summary: &Summary) -> Option<Trial> {
        let (stored, catalog) = (self.scales.stored, WhatIf::new(self.scales.stored, self.design));
        let tables = Vec::from_iter(summary.rows.tables.iter().map(|id| self.scales.tables[id].clone()));
        let largest = tables.iter().max_by_key(|table| stored.stats(table.id).rows)?;
        let mut changed = self.scales.statements.iter().flat_map(|statement| &statement.changed);
        let loses_rows = changed.any(|(table, removes)| *removes && summary.rows.tables.contains(&table.id));
        let most = stored.stats(largest.id).rows;
        if most < ROWS_MIN || summary.is_fragile && loses_rows {
            return None;
        }
        let text = summary.text(&tables);
        // An index is filled from the tables themselves.
        let settings = Settings { without_join_indexes: true, ..Settings::default() };
        let (program, filling) =
            catalog.bind(&text.query).ok()?.query()?.clone().costed(&catalog, &settings).ok()?;
        let rows = answer_rows(&program);
        let wanted = match summary.rows.placed_by.first() {
            Some(&(_, at)) => format!("{}_by_{}", largest.name, largest.columns[at].name),
            None if rows > TOTALS_SHARE_MAX * most as f64 => return None,
            None => format!("{}_totals", largest.name),
        };
        let name = free_name(&wanted, |name| catalog.object(Some(&largest.database), name).is_some());
        let (database, name) = (sql_name(&largest.database), sql_name(&name));
        let sql = format!("CREATE JOIN INDEX {database}.{name} AS\n{}{}", text.query, text.placement);
        let source = |name: &str| text.names.iter().find(|(own, _)| own == name)?.1;
        let (design, index) = catalog.with_join_index(&sql, rows as u64, source).ok()?;
        let bytes = stored_bytes(&WhatIf::new(stored, &design), &index);
        let price = self.scales.price(filling + rows * entry_cost(index.columns.len()), bytes, &self.now);
        let note = format!(
            "Its row count would be about {}. While it exists, its tables cannot be dropped, renamed or filled by FastLoad.",
            crate::keys::thousands(rows as u64)
        );
        Some(Trial {
            design,
            price,
            kind: Kind::JoinIndex,
            sql,
            tables: tables.iter().map(|table| table_name(table)).collect(),
            columns: text
                .names
                .iter()
                .filter(|(_, source)| source.is_some())
                .map(|(it, _)| it.clone())
                .collect(),
            unique: false,
            notes: vec![note],
        })
    }
}
