//! Proposes a physical design for a workload, by costing it under other designs with the real optimizer.
//!
//! ```text
//! workload     the statements' texts, from a script or the query log
//! statements   those, bound
//! usage        what each does with the columns, which tells what is worth trying
//! measure      how evenly each such key would spread its table, from the stored rows
//! what_if      the catalog as it would be after some DDL
//! cost         the workload's cost under that catalog
//! primary      the search for all tables' primary indexes together
//! indexes      the search for secondary and join indexes on top of those
//! summary      the join indexes that could serve a query
//! ```
//!
//! Invariant: nothing is changed, and no statement of the workload is run. Every proposal has been bound for the
//! session's user, after those before it.

mod cost;
mod indexes;
mod measure;
mod primary;
mod statements;
mod summary;
mod usage;
mod what_if;
mod workload;

use std::collections::BTreeMap;

use rowhash_core::{Code, Error, Lifetime, Result, TableDef};
use rowhash_engine::{Outcome, ResultSet, Session};
use rowhash_plan::describe::sql_name;
use serde::Serialize;

use self::cost::{Costs, Scales};
use self::measure::Measures;
use self::statements::{STATEMENTS_MAX, Statement};
use self::what_if::Stored;
pub use self::workload::Workload;

/// Starts the advisor's own queries, which are no part of a workload that is read from the log.
const OWN_MARK: &str = "/* advise */";

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub amps: usize,
    /// The whole workload as the tables are, and with every proposal applied.
    #[serde(flatten)]
    pub change: Change,
    /// In the order in which to apply them.
    pub proposals: Vec<Proposal>,
    /// The dearest first.
    pub statements: Vec<Weighed>,
    pub skipped: Vec<Skipped>,
    pub notes: Vec<String>,
}

/// The optimizer's estimates, for all the runs of some statements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    /// Of one core.
    pub cost_ms: f64,
    /// From one AMP to another.
    pub rows_moved: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Change {
    pub before: Figures,
    pub after: Figures,
    /// Negative if more would move.
    pub rows_no_longer_moved: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Proposal {
    pub kind: Kind,
    /// As SQL names them. Only a join index has several.
    pub tables: Vec<String>,
    /// Those that the index is on, or for a join index those that it copies.
    pub columns: Vec<String>,
    pub unique: bool,
    /// The whole workload without it, and with it. Both have all the other primary indexes, and the proposals
    /// before this one.
    #[serde(flatten)]
    pub change: Change,
    /// The numbers of the statements that gain a twentieth or more, with the greatest gain first.
    pub helps: Vec<usize>,
    /// For a primary index, the table's skew factor before and after.
    pub skew: Option<[f64; 2]>,
    pub notes: Vec<String>,
    /// One statement, with its semicolon.
    pub sql: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    PrimaryIndex,
    SecondaryIndex,
    JoinIndex,
}

#[derive(Clone, Debug, Serialize)]
pub struct Weighed {
    /// Its place in the workload, from 1.
    pub number: usize,
    pub text: String,
    /// With those of the statements that differ from it only in their literals, and that it stands for.
    pub runs: u64,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    pub number: usize,
    pub text: String,
    pub reason: String,
}

/// Advises with the session's rights, and stops if it is interrupted. It reads the columns that could be keys.
pub fn advise(session: &mut Session, workload: &Workload) -> Result<Advice> {
    let interrupt = session.interrupt().clone();
    let weigh = |stored: Stored| statements::weigh(stored, workload, &interrupt);
    let wanted = session.with_catalog(|stored| Ok(measure::wanted(stored, &weigh(stored)?.0)))?;
    let measures = Measures::take(session, wanted)?;
    // Nothing was locked meanwhile, so the statements are bound anew.
    session.with_catalog(|stored| {
        let (mut statements, skipped) = weigh(stored)?;
        if statements.is_empty() {
            return Err(nothing_to_weigh(&skipped));
        }
        let mut notes = Vec::new();
        if statements.len() > STATEMENTS_MAX || workload.is_partial() {
            statements.truncate(STATEMENTS_MAX);
            notes.push(format!("Only {} of the statements were weighed.", statements.len()));
        }
        let scales = Scales::new(stored, &statements, &interrupt);
        let mut design = measures.design();
        let before = scales.costs(&design)?;
        let mut proposals = primary::propose(&scales, &measures, &mut design, &mut notes)?;
        proposals.extend(indexes::propose(&scales, &measures, &mut design, &mut notes)?);
        let after = scales.costs(&design)?;
        Ok(Advice {
            amps: stored.amp_map().amp_count(),
            change: before.change(&after, 0..statements.len()),
            proposals,
            statements: weighed(workload, &statements, &before, &after),
            skipped,
            notes,
        })
    })
}

fn nothing_to_weigh(skipped: &[Skipped]) -> Error {
    let error =
        Error::new(Code::BadInput, "the workload has no query or change of a table that can be weighed");
    match skipped.first() {
        Some(Skipped { number, reason, .. }) => error.detail(format!("Statement {number}: {reason}")),
        None => error,
    }
}

/// The statements of a macro count as the one that executes it.
fn weighed(workload: &Workload, statements: &[Statement], before: &Costs, after: &Costs) -> Vec<Weighed> {
    let mut parts = BTreeMap::<usize, Vec<usize>>::new();
    statements.iter().enumerate().for_each(|(at, it)| parts.entry(it.number).or_default().push(at));
    let mut all = Vec::from_iter(workload.entries.iter().filter_map(|entry| {
        let change = before.change(after, parts.remove(&entry.number)?.into_iter());
        Some(Weighed { number: entry.number, text: entry.text.clone(), runs: entry.runs, change })
    }));
    all.sort_by(|a, b| b.change.before.cost_ms.total_cmp(&a.change.before.cost_ms));
    all
}

fn select(session: &mut Session, query: &str) -> Result<ResultSet> {
    match session.execute(&format!("{OWN_MARK} {query}"))?.pop() {
        Some(Outcome::Rows(rows)) => Ok(rows),
        _ => unreachable!("a query gives rows"),
    }
}

/// A temporary table has other rows in every session.
fn is_advised_on(table: &TableDef) -> bool {
    table.lifetime == Lifetime::Permanent && table.derivation.is_none()
}

fn table_name(table: &TableDef) -> String {
    format!("{}.{}", sql_name(&table.database), sql_name(&table.name))
}

fn column_names(table: &TableDef, columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&at| table.columns[at].name.clone()).collect()
}

/// As SQL lists them.
fn column_list(table: &TableDef, columns: &[usize]) -> String {
    Vec::from_iter(columns.iter().map(|&at| sql_name(&table.columns[at].name))).join(", ")
}

/// `wanted`, cut to leave room for the number that it gets if it is taken.
fn free_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let stem = format!("{wanted:.*}", rowhash_sql::NAME_CHARACTERS_MAX - 16);
    let mut names = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}_{n}") });
    names.find(|name| !is_taken(name)).expect("the names have no end")
}
