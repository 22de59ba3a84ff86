//! A program as data from which to draw it.
//!
//! Invariant: it tells only what EXPLAIN does, and numbers the steps alike.

use std::sync::Arc;

use serde::Serialize;

use super::{Confidence, Narrator, change, program_steps, qualified};
use crate::logical::Columns;
use crate::steps::{Aggregation, Input, Numbering, Operator, Phase, Placement, Program, Relation, Step};
use crate::{Action, Bound, Catalog, Profile};

#[derive(Debug, Serialize)]
pub struct Outline {
    pub amps: usize,
    /// The first fills Spool 1.
    pub steps: Vec<OutlineStep>,
    /// What the statement does with the last spool, unless it returns it.
    pub change: Option<String>,
    /// Tells its program from others that the statement runs, such as those that keep a join index.
    #[serde(skip)]
    columns: Arc<Columns>,
}

#[derive(Debug, Serialize)]
pub struct OutlineStep {
    /// As EXPLAIN has it, where locking is a step too.
    pub number: usize,
    pub text: String,
    /// A word or two for each operator.
    pub work: Vec<String>,
    pub tables: Vec<String>,
    /// Those whose rows it reads.
    pub spools: Vec<usize>,
    /// Those whose keys filter its scans.
    pub filters: Vec<usize>,
    pub movement: &'static str,
    /// The columns that its rows are redistributed by.
    pub key: Option<String>,
    pub single_amp: bool,
    pub estimated_rows: u64,
    pub confidence: String,
    pub actual: Option<Actual>,
}

#[derive(Debug, Serialize)]
pub struct Actual {
    pub seconds: f64,
    pub rows_read: u64,
    pub rows_skipped: u64,
    pub rows_moved: u64,
    pub bytes_sent: u64,
    pub read_per_amp: Vec<u64>,
    pub rows_per_amp: Vec<u64>,
}

impl Outline {
    /// `program` is that of the statement's query.
    pub fn of(statement: &Bound, program: &Program, catalog: &dyn Catalog) -> Self {
        let statement = match &statement.action {
            Action::Explain { explained, .. } => explained,
            _ => statement,
        };
        let (mut texts, change) =
            (program_steps(statement, program, None, catalog), change(&statement.action));
        texts.truncate(texts.len() - usize::from(change.is_some()));
        let before = texts.len() - program.steps.len();
        let told = texts.drain(before..).zip(Confidence::of_steps(program, catalog));
        let steps = told.zip(&program.steps).enumerate().map(|(at, (((text, _), confidence), step))| {
            let narrator = Narrator { program, at, first_number: before + 1, last_uses: &[] };
            narrator.outline(step, &text, confidence)
        });
        Self {
            amps: program.amp_map.amp_count(),
            steps: steps.collect(),
            change: change.map(|change| change.trim_start_matches("do a ").into()),
            columns: program.columns.clone(),
        }
    }

    /// Takes in what a program did, if that is its own.
    pub fn measure(&mut self, program: &Program, profile: &Profile) {
        if !Arc::ptr_eq(&self.columns, &program.columns) {
            return;
        }
        let padded =
            |counts: &[u64]| Vec::from_iter((0..self.amps).map(|amp| *counts.get(amp).unwrap_or(&0)));
        for (step, measured) in self.steps.iter_mut().zip(&profile.steps) {
            step.actual = Some(Actual {
                seconds: measured.time.as_secs_f64(),
                rows_read: measured.rows_read,
                rows_skipped: measured.rows_skipped,
                rows_moved: measured.rows_moved,
                bytes_sent: measured.bytes_sent,
                read_per_amp: padded(&measured.read_per_amp),
                rows_per_amp: padded(&measured.rows_per_amp),
            });
        }
    }
}

impl Narrator<'_> {
    fn outline(&self, step: &Step, text: &str, confidence: Confidence) -> OutlineStep {
        let table = |input: &Input| match &input.relation {
            Relation::Table(access) => Some(qualified(access.base())),
            Relation::Values(..) => Some(self.relation(&input.relation)),
            Relation::OneRow | Relation::Spool(_) => None,
        };
        let spool = |input: &Input| match input.relation {
            Relation::Spool(spool) => Some(spool.0 + 1),
            _ => None,
        };
        let mut work = Vec::from_iter((step.feeds.len() > 1).then(|| "union".to_owned()));
        work.extend(step.all_operators().filter_map(|operator| self.work(operator)));
        let (movement, key) = match &step.placement {
            Placement::Local | Placement::Loose => ("local", None),
            Placement::Round { .. } => ("round", None),
            Placement::Duplicated => ("duplicated", None),
            Placement::Hashed { key, .. } if key.is_empty() => ("gathered", None),
            Placement::Hashed { .. } if !step.placement.moves() => ("local", None),
            Placement::Hashed { key, split, .. } => {
                let is_split = split.as_ref().is_some_and(super::split::has_parts);
                (if is_split { "split" } else { "redistributed" }, Some(self.names(key)))
            }
            Placement::Answer { order, .. } => {
                work.extend((!order.is_empty()).then(|| "sort".into()));
                ("answer", None)
            }
        };
        work.dedup();
        OutlineStep {
            number: self.first_number + self.at,
            text: format!("We {text}"),
            work,
            tables: step.inputs().filter_map(table).collect(),
            spools: step.inputs().filter_map(spool).collect(),
            filters: step.inputs().flat_map(|input| &input.key_filters).map(|it| it.spool.0 + 1).collect(),
            movement,
            key,
            single_amp: step.single_amp,
            estimated_rows: step.estimated_rows.round() as u64,
            confidence: confidence.to_string(),
            actual: None,
        }
    }

    fn work(&self, operator: &Operator) -> Option<String> {
        let words = match operator {
            Operator::Join(join) => {
                let (outer, form) = Self::join_kind(join);
                let form = form.split_once(' ').map_or(String::new(), |(_, kind)| format!("{kind} "));
                let method = if join.row_id().is_some() { "row id" } else { self.join_method(join) };
                return Some(format!("{outer}{form}{method} join"));
            }
            Operator::Aggregate(Aggregation { phase: Phase::Partial, .. }) => "subtotals",
            Operator::Aggregate(Aggregation { phase: Phase::Local, .. }) => "local sum",
            Operator::Aggregate(_) => "global sum",
            Operator::Top(..) => "top",
            Operator::Window(..) | Operator::Number(Numbering::Consecutive, _) => "window",
            Operator::Sample(_) => "sample",
            Operator::Filter(_)
            | Operator::Contenders(_)
            | Operator::Compute(_)
            | Operator::Rename(_)
            | Operator::Number(..) => {
                return None;
            }
        };
        Some(words.into())
    }
}
