//! COLLECT, DROP, HELP and SHOW STATISTICS: which statistics are meant, and the queries that measure them.
//!
//! Invariant: the right to collect tells a user counts, and never a value. To choose an expression or to see
//! values takes SELECT.

use std::sync::Arc;

use rowhash_core::collected::{Collected, Statistic, Subject};
use rowhash_core::rights::Rights;
use rowhash_core::{Code, ColumnId, DataType, Error, Lifetime, LockMode, Result, TableDef};
use rowhash_sql::ast::{
    CollectStatistics, Measured, Name, Position, RowExpression, Statement, StatisticsOf, StatisticsSubject,
    StatisticsTarget,
};

use super::resolve::ANY;
use super::{Action, At, Binder, Bound, LockTarget, Locking, limits, names};
use crate::describe::quoted;
use crate::describe::statistics::{self, meaning, subject_sql};
use crate::logical::{Aggregate, AggregateFunction, Plan, Query};
use crate::{Access, Listing, Object, Target};

/// COLLECT or DROP STATISTICS.
#[derive(Clone, Debug)]
pub struct Collection {
    pub table: Arc<TableDef>,
    /// Whether the statistics are of rows that only this session has.
    pub is_private: bool,
    pub change: StatisticsChange,
}

#[derive(Clone, Debug)]
pub enum StatisticsChange {
    /// `rows` counts the table's. A global temporary table itself has none.
    Collect { rows: Option<Box<Query>>, measures: Vec<Measure> },
    /// With no subjects, all go, and the count of rows with them.
    Drop(Vec<Vec<Subject>>),
}

#[derive(Clone, Debug)]
pub struct Measure {
    /// As yet without an id, times and counts.
    pub statistic: Statistic,
    /// Gives each combination of the subjects' values, and then the number of its rows.
    pub query: Query,
    /// The part of the rows that the query reads.
    pub share: f64,
}

impl Binder<'_> {
    pub(super) fn collect_statistics(&self, collect: &CollectStatistics) -> Result<Bound> {
        let CollectStatistics { of, sample, like } = collect;
        let (table, at) = (self.stored_table(&of.table, Rights::STATISTICS)?, of.table.name.at);
        let old = self.catalog.collected(table.id).unwrap_or_default();
        let wanted = match like {
            _ if of.is_summary => Vec::new(),
            _ if !of.targets.is_empty() => self.targets(&of.targets, &table, &old)?,
            Some(like) => self.statistics_like(like, &table)?,
            None => self.existing(of, &table)?.statistics,
        };
        let added = wanted.iter().filter(|statistic| old.find(&statistic.subjects).is_none()).count();
        limits::check(old.statistics.len() + added, Collected::STATISTICS_MAX, "statistics on a table", at)?;
        require_distinct_names(&wanted, &old, at)?;
        let measure = |mut statistic: Statistic| {
            let percent =
                sample.map_or(statistic.sample_percent, |it| Some(it.percent).filter(|&it| it < 100.0));
            if sample.is_some_and(|sample| !sample.is_once) {
                statistic.sample_percent = percent;
            }
            let query = self.counting(&table, &statistic.subjects, percent, at)?;
            Ok(Measure { statistic, query, share: percent.map_or(1.0, |percent| percent / 100.0) })
        };
        let measures = wanted.into_iter().map(measure).collect::<Result<_>>()?;
        let has_rows = of.is_temporary || !matches!(table.lifetime, Lifetime::GlobalTemporary { .. });
        let rows = has_rows.then(|| self.counting(&table, &[], None, at).map(Box::new)).transpose()?;
        // As in Teradata, it neither waits for writers nor holds them up.
        let locking = vec![Locking { target: LockTarget::Row, mode: LockMode::Access, nowait: false }];
        Ok(Bound { locking, action: action(of, table, StatisticsChange::Collect { rows, measures }) })
    }

    pub(super) fn drop_statistics(&self, of: &StatisticsOf) -> Result<Action> {
        let table = self.stored_table(&of.table, Rights::STATISTICS)?;
        let named = self.existing(of, &table)?.statistics.into_iter().filter(|_| !of.targets.is_empty());
        Ok(action(of, table, StatisticsChange::Drop(named.map(|statistic| statistic.subjects).collect())))
    }

    pub(super) fn help_statistics(&self, of: &StatisticsOf) -> Result<Listing> {
        let table = self.stored_table(&of.table, ANY)?;
        Ok(statistics::help(&table, &self.existing(of, &table)?, of.targets.is_empty()))
    }

    pub(super) fn show_statistics(&self, of: &StatisticsOf, with_values: bool) -> Result<Vec<String>> {
        let table = self.stored_table(&of.table, ANY)?;
        if with_values && !of.is_summary {
            self.require_whole_select(&table, of.table.name.at)?;
        }
        Ok(statistics::show(&table, &self.existing(of, &table)?, of, with_values))
    }

    /// A join index has its tables' values, and goes on getting them after its owner has lost the right to them.
    fn require_whole_select(&self, table: &Arc<TableDef>, at: Position) -> Result<()> {
        let sources = table.derivation.iter().flat_map(|derivation| &derivation.sources);
        let bases = sources.filter_map(|source| self.catalog.object(Some(&source.database), &source.name));
        let mut objects = [Object::Table(table.clone())].into_iter().chain(bases);
        objects.try_for_each(|object| self.access.require(Rights::SELECT, Target::Object(&object)).at(at))
    }

    /// The table's statistics, less those that are not named, if any are. All that are named must exist.
    fn existing(&self, of: &StatisticsOf, table: &Arc<TableDef>) -> Result<Collected> {
        let missing = |at: Position, what: &str| {
            let message = format!("there are no statistics defined for {what}table \"{}\"", table.name);
            at.error(Code::NoStatistics, message)
                .hint("COLLECT STATISTICS COLUMN (...) ON the table defines them.")
        };
        let all = self.catalog.collected(table.id).ok_or_else(|| missing(of.table.name.at, ""))?;
        let mut statistics = Vec::new();
        for target in &of.targets {
            let found = all.find(&self.subjects(target, table, &all)?);
            statistics.push(found.ok_or_else(|| missing(target.at, "these columns of "))?.clone());
        }
        let is_whole = statistics.is_empty() && !of.is_summary;
        Ok(if is_whole { Collected::clone(&all) } else { Collected { statistics, ..*all } })
    }

    /// Each has the name and the sample that it had before, unless it is given another name.
    fn targets(
        &self,
        targets: &[StatisticsTarget],
        table: &Arc<TableDef>,
        old: &Collected,
    ) -> Result<Vec<Statistic>> {
        limits::check(targets.len(), Collected::STATISTICS_MAX, "statistics on a table", targets[0].at)?;
        let mut wanted: Vec<Statistic> = Vec::new();
        for target in targets {
            let subjects = self.subjects(target, table, old)?;
            let earlier = wanted.extract_if(.., |other| other.is_of(&subjects)).last();
            let known = earlier.or_else(|| old.find(&subjects).cloned());
            let mut statistic = known.unwrap_or(Statistic { subjects, ..Statistic::default() });
            statistic.name = target.name.as_ref().map(|name| name.text.clone()).or(statistic.name);
            if let Some(name) = target.name.as_ref().filter(|name| table.column(&name.text).is_some()) {
                return Err(name
                    .at
                    .error(Code::Syntax, format!("{name} is a column, and cannot name a statistic")));
            }
            if statistic.name.is_none()
                && statistic.subjects.iter().any(|it| matches!(it, Subject::Expression { .. }))
            {
                let error = target.at.error(Code::Syntax, "statistics on an expression need a name");
                return Err(error.hint("Write COLUMN (expression) AS name."));
            }
            wanted.push(statistic);
        }
        Ok(wanted)
    }

    /// Those of another table, for the columns of `table` that have the same names.
    fn statistics_like(&self, like: &StatisticsOf, table: &Arc<TableDef>) -> Result<Vec<Statistic>> {
        let (source, at) = (self.stored_table(&like.table, ANY)?, like.table.name.at);
        let mut statistics = self.existing(like, &source)?.statistics;
        for subject in statistics.iter_mut().flat_map(|statistic| &mut statistic.subjects) {
            *subject = match &*subject {
                Subject::Column(position) => {
                    let name = Name { text: source.columns[*position].name.clone(), at };
                    Subject::Column(column(&name, table)?)
                }
                Subject::Expression { sql, .. } => self.expression_subject(sql.clone(), table, at)?,
                Subject::Partition(_) => continue,
            };
        }
        Ok(statistics)
    }

    fn subjects(
        &self,
        target: &StatisticsTarget,
        table: &Arc<TableDef>,
        old: &Collected,
    ) -> Result<Vec<Subject>> {
        let is_named =
            |own: &Option<String>, name: &Name| own.as_ref().is_some_and(|own| names::same(own, &name.text));
        let written = match &target.measured {
            Measured::Subjects(written) => written,
            Measured::Index(name) => {
                let secondary = table.indexes.iter().map(|index| (&index.name, &index.columns));
                let mut indexes =
                    secondary.chain([(&table.primary_index.name, &table.primary_index.columns)]);
                let missing =
                    || name.at.error(Code::NoSuchIndex, format!("the table has no index named {name}"));
                let (_, columns) = indexes.find(|(own, _)| is_named(own, name)).ok_or_else(missing)?;
                return Ok(columns.iter().copied().map(Subject::Column).collect());
            }
        };
        if let [StatisticsSubject::Name(name)] = &written[..]
            && table.column(&name.text).is_none()
            && let Some(named) = old.statistics.iter().find(|statistic| is_named(&statistic.name, name))
        {
            return Ok(named.subjects.clone());
        }
        let mut subjects: Vec<Subject> = Vec::new();
        for subject in written {
            let subject = match subject {
                StatisticsSubject::Name(name) => Subject::Column(column(name, table)?),
                StatisticsSubject::Partition(name) => Subject::Partition(name.text.to_uppercase()),
                StatisticsSubject::Expression(written) => self.written_expression(written, table)?,
            };
            if subjects.iter().any(|other| other.is_same(&subject)) {
                let message = format!("{} is listed twice", subject_sql(&subject, table));
                return Err(target.at.error(Code::Syntax, message));
            }
            subjects.push(subject);
        }
        Ok(subjects)
    }

    fn written_expression(&self, written: &RowExpression, table: &Arc<TableDef>) -> Result<Subject> {
        if let Some(word) = written.session_words.iter().find(|word| table.column(&word.text).is_none()) {
            return Err(word.at.error(Code::Syntax, format!("a statistic cannot use {}", word.text)));
        }
        self.expression_subject(written.unqualified(&table.database, &table.name), table, written.at)
    }

    fn expression_subject(&self, sql: String, table: &Arc<TableDef>, at: Position) -> Result<Subject> {
        self.require_whole_select(table, at)?;
        let query = self.selecting(table, &format!("({sql}\n)"), None, at)?;
        let mut value = query.columns.expr(query.outputs[0].0);
        let mut plan = &query.plan;
        while let Plan::Compute { input, columns } = plan {
            for (id, expr) in columns.iter().rev() {
                crate::walk::substitute(&mut value, |used| (used == *id).then(|| expr.clone()));
            }
            plan = input;
        }
        let Plan::Scan { columns: scanned, .. } = plan else {
            return Err(at.error(Code::Syntax, "a statistic cannot use an aggregate or a window function"));
        };
        let position = |id: ColumnId| Some(scanned.iter().find(|(own, _)| *own == id)?.1);
        let positions =
            value.columns().into_iter().map(|id| position(id).filter(|&at| at < table.columns.len()));
        let mut columns: Vec<usize> = positions.flatten().collect();
        columns.sort_unstable();
        columns.dedup();
        Ok(match (value.as_column(), &columns[..]) {
            (Some(_), &[only]) => Subject::Column(only),
            _ => Subject::Expression { meaning: meaning(&value, table, position), sql, columns },
        })
    }

    /// See [`Measure::query`].
    fn counting(
        &self,
        table: &TableDef,
        subjects: &[Subject],
        percent: Option<f64>,
        at: Position,
    ) -> Result<Query> {
        let items = subjects.iter().map(|subject| match subject {
            Subject::Partition(_) if table.partitioning.is_empty() => "0".into(),
            Subject::Expression { sql, .. } => format!("({sql}\n)"),
            _ => subject_sql(subject, table),
        });
        let items = Vec::from_iter(items.chain(subjects.is_empty().then(|| "0".into()))).join(", ");
        let mut query = self.selecting(table, &items, percent, at)?;
        query.outputs.truncate(subjects.len());
        let mut keys: Vec<ColumnId> = query.outputs.iter().map(|(id, _)| *id).collect();
        keys.sort();
        keys.dedup();
        let output = query.columns.add("rows", DataType::BigInt);
        let count = Aggregate { output, function: AggregateFunction::Count, argument: None, distinct: false };
        query.plan = query.plan.take().aggregate(keys, vec![count]);
        query.outputs.push((output, "rows".into()));
        Ok(query)
    }

    /// Binds `items` as a select list on the table, whatever the user may read.
    fn selecting(&self, table: &TableDef, items: &str, percent: Option<f64>, at: Position) -> Result<Query> {
        let sample = percent.map_or(String::new(), |percent| format!(" SAMPLE {:.6}", percent / 100.0));
        let bind = || {
            let statements =
                rowhash_sql::parse(&format!("SELECT {items} FROM {}{sample}", quoted(&table.name)))?;
            let [Statement::Query(query)] = &statements[..] else { unreachable!("it is one query") };
            let (access, view_database) = (Access::exempt(self.catalog), Some(table.database.clone()));
            Binder { access, view_database, is_exact: false, reads_join_indexes: true, ..self.apart(&[]) }
                .query(query)
        };
        // Its positions are of text that the user never wrote.
        bind().map_err(|mut error: Error| {
            error.take_position();
            error.at(at.line, at.column)
        })
    }
}

fn column(name: &Name, table: &TableDef) -> Result<usize> {
    Ok(names::places(std::slice::from_ref(name), table.columns.iter().map(|column| &*column.name))?[0])
}

fn action(of: &StatisticsOf, table: Arc<TableDef>, change: StatisticsChange) -> Action {
    let is_private = match table.lifetime {
        Lifetime::Permanent => false,
        Lifetime::Volatile { .. } => true,
        Lifetime::GlobalTemporary { .. } => of.is_temporary,
    };
    Action::Statistics(Collection { table, is_private, change })
}

fn require_distinct_names(wanted: &[Statistic], old: &Collected, at: Position) -> Result<()> {
    let kept = old.statistics.iter().filter(|old| !wanted.iter().any(|new| new.is_of(&old.subjects)));
    let mut seen = names::NameIndex::default();
    match kept.chain(wanted).filter_map(|statistic| statistic.name.as_ref()).find(|name| !seen.add(name, 0)) {
        Some(name) => Err(at
            .error(Code::Syntax, format!("other statistics of the table are already named \"{name}\""))
            .hint("Choose another name, or DROP STATISTICS first.")),
        None => Ok(()),
    }
}
