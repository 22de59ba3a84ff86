//! Runs a request once for each record, or each pack of records, as BTEQ's REPEAT does.
//!
//! A commit for each would wait for the disk each time, so neighbours share one. If one of them fails, all are
//! rolled back, and those before it run again without it.
//!
//! Invariant: the table and the errors are what the requests would give one by one, and only what has
//! committed is reported as done.

use std::ops::Range;

use rowhash_core::{Code, Error, Result, Rows, Value, Vector};
use rowhash_plan::{Modify, RowSource};
use serde::{Deserialize, Serialize};

use super::insertion::Insertion;
use super::records::{RecordFormat, Records, Split, Using};
use crate::write::repeats;
use crate::{Activity, Loaded, Outcome, Parameter, Prepared, Reply, Session, dml};

/// The records that share a transaction when they run one at a time.
const GROUP_RECORDS: usize = 256;
/// How often a request that has lost a deadlock is run again.
const RETRIES: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Iteration {
    /// It starts with USING.
    pub request: String,
    pub format: RecordFormat,
    /// The records of one request, which succeed or fail together.
    pub pack: usize,
    pub stops: Stops,
}

impl Iteration {
    /// Of the records in a pack. Packs do not reach across a multiple of it.
    pub const RECORDS_MAX: usize = 1 << 14;
}

/// The errors after which no more requests are run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stops {
    pub at_most_errors: bool,
    /// The numbers for which the opposite holds.
    pub except: Vec<u16>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Iterated {
    /// In order.
    pub requests: Vec<Repeated>,
    /// The last of them has ended the repetition.
    pub has_stopped: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Repeated {
    /// So many requests in a row, each of which did this.
    Done { times: u64, activities: Vec<Activity> },
    /// A request, by the line at fault and the lines of its first and last records.
    Failed { error: Error, line: u64, lines: (u64, u64) },
}

/// What became of a request. A failure has its record.
type Fate = Result<Vec<Activity>, (usize, Error)>;

struct Run<'a> {
    session: &'a mut Session,
    iteration: &'a Iteration,
    using: &'a Using,
    prepared: Prepared,
    split: Split<'a>,
    pack: usize,
    /// For each request.
    fates: Vec<Option<Fate>>,
    /// The request after the last that may run.
    end: usize,
    /// The requests' rows, if they are inserts of values.
    rows: Option<Converted>,
}

struct Converted {
    insertion: Insertion,
    columns: Vec<Vector>,
}

impl Session {
    /// Runs a request that [only changes rows](Using::only_changes_rows) for each pack of the records.
    pub fn iterate(&mut self, iteration: &Iteration, records: &Records) -> Result<Iterated> {
        let using = Using::new(&iteration.request, &iteration.format)?;
        if !using.only_changes_rows() {
            return Err(Error::new(Code::BadInput, "only changes to rows can share a transaction"));
        }
        let (mut all, pack) = (Iterated::default(), iteration.pack.clamp(1, Iteration::RECORDS_MAX));
        using.split(records, Iteration::RECORDS_MAX, |split| {
            if !all.has_stopped {
                let (prepared, end) = (self.prepare(&iteration.request)?, split.lines.len().div_ceil(pack));
                let (session, using, fates) = (&mut *self, &using, vec![None; end]);
                let mut run =
                    Run { session, iteration, using, prepared, split, pack, fates, end, rows: None };
                run.all();
                run.report(&mut all);
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// Runs any request that starts with USING for one record.
    pub fn run_with_record(&mut self, iteration: &Iteration, record: &Records) -> Result<Vec<Outcome>> {
        let (using, mut values) = (Using::new(&iteration.request, &iteration.format)?, Vec::new());
        let read = using.split(record, 1, |split| parameters(&using, &split, 0).map(|it| values = it));
        read.map_err(|error| self.refuse(&iteration.request, error))?;
        let mut prepared = self.prepare(&iteration.request)?;
        self.run(&mut prepared, &values)
    }

    /// Fails a request that cannot start, and with it any transaction.
    fn refuse(&mut self, request: &str, error: Error) -> Error {
        self.open(request);
        self.abandon(&error);
        error
    }
}

fn parameters(using: &Using, split: &Split, record: usize) -> Result<Vec<Parameter>> {
    if let Ok(at) = split.faults.binary_search_by_key(&record, |fault| fault.record) {
        return Err(split.faults[at].error.clone());
    }
    let value = |at| split.field(at).get(record).map_or(Value::Null, |text| Value::Text(text.into()));
    Ok(using
        .fields
        .iter()
        .enumerate()
        .map(|(at, field)| Parameter::new(value(at), field.data_type))
        .collect())
}

impl Run<'_> {
    fn all(&mut self) {
        if let Err(error) = self.convert() {
            return self.fail(0, (0, error));
        }
        let is_many = self.split.lines.len() > GROUP_RECORDS;
        let mut start = if is_many && self.session.in_transaction() { self.up_to_first_failure() } else { 0 };
        // Inside BT nothing commits, and the first failure ends the transaction.
        while start < self.end && self.session.in_transaction() {
            if let Err((request, failure)) = self.one_by_one(start..start + 1) {
                self.fail(request, failure);
            }
            start += 1;
        }
        for at in 0..self.split.faults.len() {
            let (record, error) = (self.split.faults[at].record, self.split.faults[at].error.clone());
            if (start..self.end).contains(&(record / self.pack)) && self.fates[record / self.pack].is_none() {
                self.fail(record / self.pack, (record, error));
            }
        }
        if is_many && !self.at_once(&self.pending(start..self.end)) {
            self.all_but_repeats(self.pending(start..self.end));
        }
        // Where failures are many, little is tried that must be rolled back.
        let most = GROUP_RECORDS.div_ceil(self.pack);
        let mut group = most;
        while start < self.end {
            let next = self.settle(start..self.end.min(start + group));
            (group, start) = (most.min(2 * (next - start)), next);
        }
    }

    /// Inside BT, inserts the rows of the requests that are sure to succeed, and gives the next.
    fn up_to_first_failure(&mut self) -> usize {
        let faulty = self.split.faults.first().map_or(self.end, |fault| fault.record / self.pack);
        let sound = Vec::from_iter(0..faulty);
        let inserted = self.repeats(&sound).and_then(|repeats| {
            let sure = repeats.map_or(0, |repeats| repeats.first().copied().unwrap_or(faulty));
            self.insert(&sound[..sure]).map(|()| sure)
        });
        match inserted.and_then(|sure| self.session.finish().map(|()| sure)) {
            Ok(sure) => {
                self.note_inserted(&sound[..sure]);
                sure
            }
            Err(error) => {
                self.fail(0, (0, error));
                self.end = 1;
                1
            }
        }
    }

    /// Settles the requests that repeat no row. They do not depend on the others, which can therefore come later.
    fn all_but_repeats(&mut self, mut requests: Vec<usize>) {
        let found = self.repeats(&requests).and_then(|repeats| self.session.finish().map(|()| repeats));
        let Ok(Some(repeats)) = found else { return };
        let codes = [Code::DuplicateUniquePrimaryKey, Code::DuplicateRow];
        let stops = codes.into_iter().any(|code| self.stops_at(&Error::new(code, "")));
        let end = repeats.first().copied().filter(|_| stops).unwrap_or(self.end);
        requests.retain(|request| *request < end && repeats.binary_search(request).is_err());
        self.at_once(&requests);
    }

    /// Those of the requests that have a row which [repeats another](repeats::find), if that can be told. It leaves
    /// the session's request open.
    fn repeats(&mut self, requests: &[usize]) -> Result<Option<Vec<usize>>> {
        let Some((converted, rows)) = self.rows.as_ref().zip(self.rows_of(requests)) else { return Ok(None) };
        let Insertion { locking, constraints, .. } = &converted.insertion;
        self.session.open(&self.iteration.request);
        let found = self.session.attempt(|session| {
            let transaction = session.transaction()?;
            transaction.start_statement(locking)?;
            repeats::find(transaction, constraints, rows)
        })?;
        // Only the last request can have fewer records than a pack.
        Ok(found.map(|rows| rows.into_iter().map(|row| requests[row as usize / self.pack]).collect()))
    }

    /// Binds the request, and evaluates it for all the records if it can be.
    fn convert(&mut self) -> Result<()> {
        let using = self.using;
        self.session.open(&self.iteration.request);
        let insertion = self.session.attempt(|session| {
            session.admit(&using.body()[0])?;
            Insertion::of(session.transaction()?, using)
        })?;
        self.session.finish()?;
        self.rows =
            insertion.and_then(|it| Some(Converted { columns: it.rows(&mut self.split)?, insertion: it }));
        Ok(())
    }

    /// Commits the requests up to the first that fails, and gives the one after that.
    fn settle(&mut self, mut requests: Range<usize>) -> usize {
        let (mut failed, mut retries) = (None, 0);
        while !self.at_once(&self.pending(requests.clone())) {
            match self.one_by_one(requests.clone()) {
                Ok(()) => break,
                Err((_, (_, error)))
                    if matches!(error.code(), Code::Deadlock | Code::Restarted) && retries < RETRIES =>
                {
                    retries += 1;
                }
                Err((request, failure)) => (requests.end, failed) = (request, Some(failure)),
            }
        }
        let next = requests.end + usize::from(failed.is_some());
        if let Some(failure) = failed.filter(|_| requests.end < self.end) {
            self.fail(requests.end, failure);
        }
        next
    }

    fn fail(&mut self, request: usize, failure: (usize, Error)) {
        if self.stops_at(&failure.1) {
            self.end = self.end.min(request + 1);
        }
        self.fates[request] = Some(Err(failure));
    }

    /// An error that is not about the record's values would only come again.
    fn stops_at(&self, error: &Error) -> bool {
        let Stops { at_most_errors, except } = &self.iteration.stops;
        !error.code().is_about_values() || *at_most_errors != except.contains(&error.number())
    }

    fn records(&self, request: usize) -> Range<usize> {
        request * self.pack..self.split.lines.len().min((request + 1) * self.pack)
    }

    fn pending(&self, requests: Range<usize>) -> Vec<usize> {
        requests.filter(|&request| self.fates[request].is_none()).collect()
    }

    /// `None` unless they are inserts of values, and there are any.
    fn rows_of(&self, requests: &[usize]) -> Option<Vec<Vector>> {
        let columns = &self.rows.as_ref().filter(|_| !requests.is_empty())?.columns;
        let row_of = |record| (record - self.split.faults.partition_point(|it| it.record < record)) as u32;
        let rows =
            Rows::List(requests.iter().flat_map(|&request| self.records(request)).map(row_of).collect());
        Some(columns.iter().map(|column| column.take(&rows)).collect())
    }

    /// Commits the rows of these requests with one statement, and says whether that has settled them.
    fn at_once(&mut self, requests: &[usize]) -> bool {
        let Some(&first) = requests.first() else { return true };
        if self.rows.is_none() || requests.len() * self.pack == 1 {
            return false;
        }
        match self.insert(requests).map(|()| self.session.finish()) {
            Err(error) if error.code() != Code::Cancelled => return false,
            Ok(Err(error)) if error.code() == Code::Restarted => return false,
            Err(error) | Ok(Err(error)) => self.fail(first, (first * self.pack, error)),
            Ok(Ok(())) => self.note_inserted(requests),
        }
        true
    }

    /// It leaves the session's request open.
    fn insert(&mut self, requests: &[usize]) -> Result<()> {
        let Some((converted, rows)) = self.rows.as_ref().zip(self.rows_of(requests)) else { return Ok(()) };
        let modify = Modify { source: RowSource::Values(rows), ..converted.insertion.modify.clone() };
        self.session.open(&self.iteration.request);
        self.session.attempt(|session| {
            let transaction = session.transaction()?;
            transaction.start_statement(&converted.insertion.locking)?;
            let activity = dml::run(transaction, &modify, None, &[])?;
            transaction.context.watch.count(Some(activity), activity.rows());
            transaction.confirm()
        })
    }

    fn note_inserted(&mut self, requests: &[usize]) {
        for &request in requests {
            let loaded = Loaded { rows: self.records(request).len() as u64, duplicates: 0 };
            self.fates[request] = Some(Ok(vec![Activity::Inserted(loaded)]));
        }
    }

    /// Runs these requests in one transaction. A failure, which comes with its request, leaves nothing of any.
    fn one_by_one(&mut self, requests: Range<usize>) -> Result<(), (usize, (usize, Error))> {
        let (requests, mut done) = (self.pending(requests), Vec::new());
        for &request in &requests {
            let mut totals = Vec::new();
            for record in self.records(request) {
                let replies = match parameters(self.using, &self.split, record) {
                    Ok(parameters) => self.session.start(&mut self.prepared, &parameters),
                    Err(error) => Err(self.session.refuse(&self.iteration.request, error)),
                };
                add(&mut totals, replies.map_err(|error| (request, (record, error)))?);
            }
            done.push(totals);
        }
        // Whether a failed commit took effect may be unknown, so it is charged to the first, and none runs again.
        self.session.finish().map_err(|error| (requests[0], (requests[0] * self.pack, error)))?;
        requests.into_iter().zip(done).for_each(|(request, totals)| self.fates[request] = Some(Ok(totals)));
        Ok(())
    }

    fn report(mut self, report: &mut Iterated) {
        for (request, fate) in std::mem::take(&mut self.fates).into_iter().enumerate() {
            // What comes after a stop counts only if it has already committed.
            let Some(fate) = fate.filter(|fate| request < self.end || fate.is_ok()) else { continue };
            let (records, line) = (self.records(request), |record: usize| self.split.line(record));
            let (first, last) = (line(records.start), line(records.end - 1));
            match (fate, report.requests.last_mut()) {
                (Ok(new), Some(Repeated::Done { times, activities })) if new == *activities => {
                    *times += 1;
                }
                (Ok(activities), _) => {
                    report.requests.push(Repeated::Done { times: 1, activities });
                }
                (Err((record, error)), _) => {
                    report.has_stopped |=
                        self.stops_at(&error) || self.end * self.pack < self.split.lines.len();
                    report.requests.push(Repeated::Failed {
                        error,
                        line: line(record),
                        lines: (first, last),
                    });
                }
            }
        }
    }
}

/// Adds what each statement did for one record to what it did for the others of a pack.
fn add(totals: &mut Vec<Activity>, replies: Vec<Reply>) {
    let parts = |activity| match activity {
        Activity::Inserted(loaded) => [loaded.rows, 0, 0],
        Activity::Updated(rows) => [0, rows, 0],
        Activity::Deleted(rows) => [0, 0, rows],
        Activity::Merged { inserted, updated, deleted } => [inserted, updated, deleted],
        _ => [0; 3],
    };
    for (at, reply) in replies.into_iter().enumerate() {
        let Reply::Done(more) = reply else { unreachable!("a change to rows has no result") };
        let Some(total) = totals.get_mut(at) else {
            totals.push(more);
            continue;
        };
        let [inserted, updated, deleted] =
            std::array::from_fn(|kind| parts(*total)[kind] + parts(more)[kind]);
        *total = match (*total, more) {
            (Activity::Inserted(_), Activity::Inserted(_)) => {
                Activity::Inserted(Loaded { rows: inserted, duplicates: 0 })
            }
            (Activity::Updated(_), Activity::Updated(_)) => Activity::Updated(updated),
            (Activity::Deleted(_), Activity::Deleted(_)) => Activity::Deleted(deleted),
            _ => Activity::Merged { inserted, updated, deleted },
        };
    }
}
