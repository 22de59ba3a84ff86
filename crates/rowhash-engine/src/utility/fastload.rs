//! FastLoad's two phases: records become rows or errors, and the rows enter the table.
//!
//! The last file of a job goes straight to the target, in the same step as END LOADING, so a job of one file writes
//! each row once. Earlier files wait in the [job's](super::job) second error table.
//!
//! Invariant: a step happens whole or not at all, and each record that it has read is then in exactly one of the
//! five counters' four parts. A step that reaches ERRLIMIT keeps only its errors.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use rowhash_core::vector::Pool;
use rowhash_core::{Code, Error, Result, TableDef, Values, Vector};
use serde::{Deserialize, Serialize};

use super::insertion::Insertion;
use super::job::{self, Job, PARCEL_BYTES, Tables};
use super::records::{Fault, RecordFormat, Records, Using};
use crate::transaction::Transaction;
use crate::write::{Constraints, Duplicates, Writer, identity};
use crate::{Activity, Database, Session};

/// Of the values that are converted at once.
const BATCH_VALUES: usize = 1 << 19;
/// Of the pieces that wait for a thread or have one.
const PIECES_MAX: usize = 256;
/// With fewer, the threads run dry while the reader waits for the oldest piece, or for a core.
const PIECES_PER_THREAD: usize = 8;

/// Gives a file's lines, about a megabyte at a time.
pub type Feed<'a> = &'a mut dyn FnMut() -> Result<Option<Records>>;

/// An INSERT, an END LOADING, or both.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Phase {
    pub job: Job,
    pub input: Option<Input>,
    pub ends: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    /// The fields as a USING clause, and then the INSERT.
    pub request: String,
    pub format: RecordFormat,
    /// The job stops when the first error table has this many rows.
    pub error_limit: u64,
    /// Whether a record that does not have the fields is an error like any other, or else ends the job.
    pub goes_on: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// This step's records, and those of them that went to the first error table.
    pub read: u64,
    pub rejected: u64,
    /// The first few of those errors, each with its line.
    pub examples: Vec<Error>,
    pub has_reached_limit: bool,
    /// If the job has ended.
    pub counters: Option<Counters>,
}

/// Of the whole job.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counters {
    pub read: u64,
    pub errors: [u64; 2],
    pub inserted: u64,
    pub duplicates: u64,
    /// Whether each error table was empty, and so has gone.
    pub are_dropped: [bool; 2],
}

impl Progress {
    const EXAMPLES_MAX: usize = 10;
}

impl Session {
    /// Takes a job that [has begun](Self::begin_loading) one step on.
    pub fn fast_load(&mut self, phase: &Phase, feed: Feed) -> Result<Progress> {
        let (database, job) = (self.database.clone(), &phase.job);
        let text = phase.input.as_ref().map_or("END LOADING", |input| &input.request);
        self.step(text, |transaction| {
            let mut tables = Tables::resume(transaction, job)?;
            let destination = if phase.ends { &tables.target } else { &tables.errors[1] };
            let (rows, mut progress) = (writer(&database, transaction, destination)?, Progress::default());
            if let Some(input) = &phase.input {
                if tables.loading.rejected == 0 {
                    // They are from a step that reached ERRLIMIT, and is now being done again.
                    job::run(transaction, &format!("DELETE FROM {}", job.errors[0]))?;
                }
                progress = acquire(transaction, &tables, input, &rows, feed)?;
            }
            if progress.has_reached_limit {
                tables.mark(transaction);
                return Ok(progress);
            }
            let waiting = tables.loading.accepted;
            tables.loading.accepted += progress.read - progress.rejected;
            tables.loading.rejected += progress.rejected;
            if phase.ends {
                progress.counters = Some(apply(transaction, job, &tables, rows, waiting > 0)?);
            } else {
                rows.finish(transaction, Duplicates::Refused)?;
                tables.mark(transaction);
            }
            Ok(progress)
        })
    }
}

fn writer<'a>(
    database: &'a Database,
    transaction: &Transaction,
    table: &Arc<TableDef>,
) -> Result<Writer<'a>> {
    Ok(Writer::new(database, transaction, Constraints::of(table, Some(&transaction.catalog()))?))
}

/// The first phase. This thread reads and keeps the errors in order, and the database's threads convert.
fn acquire(
    transaction: &Transaction,
    tables: &Tables,
    input: &Input,
    rows: &Writer,
    feed: Feed,
) -> Result<Progress> {
    let (database, using) = (transaction.database(), Using::new(&input.request, &input.format)?);
    let insertion = Insertion::of(transaction, &using)?.filter(|it| it.modify.table.id == tables.target.id);
    let insertion = insertion.ok_or_else(|| {
        Error::new(Code::BadInput, "FastLoad's INSERT must give one row of values to the table being loaded")
    })?;
    let convert = |records: Records| {
        let mut piece = Piece::default();
        let rows_max = BATCH_VALUES / (using.fields.len() + tables.target.columns.len());
        using.split(&records, rows_max, |mut split| {
            if let Some(mut columns) = insertion.rows(&mut split) {
                identity::generate(database.store(), &tables.target, &mut columns)?;
                rows.append(columns)?;
            }
            for Fault { record, field, error } in std::mem::take(&mut split.faults) {
                let (line, read) = (split.line(record), piece.read + record as u64 + 1);
                let field = field.map(|field| using.fields[field].name.clone());
                let mut parcel = using.text(&split, record).into_bytes();
                parcel.truncate(PARCEL_BYTES);
                piece.rejects.push(Reject { line, read, field, error, parcel });
            }
            piece.read += split.lines.len() as u64;
            Ok(())
        })?;
        Ok(piece)
    };

    let allowed = input.error_limit.saturating_sub(tables.loading.rejected).max(1);
    let table = writer(database, transaction, &tables.errors[0])?;
    let mut errors = Errors { table, allowed, goes_on: input.goes_on, progress: Progress::default() };
    let pieces_max = (PIECES_PER_THREAD * database.threads()).min(PIECES_MAX);
    database.scope(|scope| {
        let (convert, mut started, mut has_ended) =
            (&convert, VecDeque::<Receiver<Result<Piece>>>::new(), false);
        while !errors.progress.has_reached_limit {
            while !has_ended && started.len() < pieces_max {
                transaction.context.watch.interrupt.check()?;
                let records = feed()?;
                has_ended = records.is_none();
                if let Some(records) = records {
                    let (sender, receiver) = mpsc::sync_channel(1);
                    scope.spawn(move |_| _ = sender.send(convert(records)));
                    started.push_back(receiver);
                }
            }
            let Some(piece) = started.pop_front() else { break };
            // A sender is lost only to a panic, which the scope passes on.
            errors
                .add(piece.recv().unwrap_or_else(|_| Err(Error::new(Code::Internal, "a thread failed")))?)?;
        }
        Ok::<(), Error>(())
    })?;
    let Errors { table, progress, .. } = errors;
    table.finish(transaction, Duplicates::Refused).map(|_| progress)
}

/// What is left of some records once their rows are with the writer.
#[derive(Default)]
struct Piece {
    read: u64,
    rejects: Vec<Reject>,
}

struct Reject {
    line: u64,
    /// The piece's records up to and with it.
    read: u64,
    field: Option<String>,
    error: Error,
    parcel: Vec<u8>,
}

/// The first error table.
struct Errors<'a> {
    table: Writer<'a>,
    allowed: u64,
    goes_on: bool,
    progress: Progress,
}

impl Errors<'_> {
    fn add(&mut self, Piece { mut read, mut rejects }: Piece) -> Result<()> {
        let progress = &mut self.progress;
        let left = usize::try_from(self.allowed - progress.rejected).unwrap_or(usize::MAX);
        if rejects.len() >= left {
            rejects.truncate(left);
            (read, progress.has_reached_limit) = (rejects[left - 1].read, true);
        }
        let is_malformed = |reject: &&Reject| reject.error.code() == Code::RecordMismatch;
        if let Some(reject) = rejects.iter().find(is_malformed).filter(|_| !self.goes_on) {
            let detail = "With NOSTOP in SET RECORD, such records go to the first error table.";
            return Err(reject.error.clone().within(format_args!("record {}", reject.line)).detail(detail));
        }
        progress.read += read;
        progress.rejected += rejects.len() as u64;
        let examples = rejects.iter().take(Progress::EXAMPLES_MAX - progress.examples.len());
        progress.examples.extend(examples.map(|Reject { line, field, error, .. }| match field {
            Some(field) if error.code() != Code::RecordMismatch => {
                error.clone().within(format_args!("record {line}, field \"{field}\""))
            }
            _ => error.clone().within(format_args!("record {line}")),
        }));
        if rejects.is_empty() {
            return Ok(());
        }
        let texts = |pool: Pool| Vector::from(Values::Text(pool.into()));
        self.table.append(vec![
            Vector::ints(rejects.iter().map(|it| error_code(&it.error).into()).collect()),
            texts(rejects.iter().map(|it| it.field.as_deref().unwrap_or_default()).collect()),
            texts(rejects.iter().map(|it| &it.parcel).collect()),
        ])
    }
}

/// Teradata's load utilities have numbers of their own for these.
fn error_code(error: &Error) -> u16 {
    match error.code() {
        Code::BadCharacter | Code::BadCharacterInColumn => 2679,
        Code::NumericOverflow => 2683,
        Code::NullInNotNull => 2689,
        _ => error.number(),
    }
}

/// The second phase. `rows` has the last file's, and `has_more` says that others wait in the second error table.
fn apply(
    transaction: &mut Transaction,
    job: &Job,
    tables: &Tables,
    rows: Writer,
    has_more: bool,
) -> Result<Counters> {
    if has_more {
        let plan = job::plan(transaction, &format!("SELECT * FROM {}", job.errors[1]))?;
        let program = plan.program.as_ref().expect("a query has a program");
        let sink = |chunk: Vec<Vector>| if chunk[0].is_empty() { Ok(()) } else { rows.append(chunk) };
        transaction.view(program, None)?.run(program, &sink)?;
        job::run(transaction, &format!("DELETE FROM {}", job.errors[1]))?;
    }
    let clashes = writer(transaction.database(), transaction, &tables.errors[1])?;
    let loaded = rows.finish_diverting(transaction, &clashes)?;
    let clashes = clashes.finish(transaction, Duplicates::Refused)?.rows;
    transaction.context.watch.count(Some(Activity::Inserted(loaded)), loaded.rows);
    let mut are_dropped = [false; 2];
    for (table, is_dropped) in job.errors.iter().zip(&mut are_dropped) {
        *is_dropped = !job::has_rows(transaction, table)?;
        if *is_dropped {
            job::run(transaction, &format!("DROP TABLE {table}"))?;
        }
    }
    let (accepted, rejected) = (tables.loading.accepted, tables.loading.rejected);
    if loaded.rows + loaded.duplicates != accepted {
        let message = format!("table {} has lost or gained rows while the job was paused", job.errors[1]);
        return Err(Error::new(Code::BadErrorTables, message).hint("Drop all three tables, and start again."));
    }
    let (read, inserted, duplicates) = (accepted + rejected, loaded.rows, loaded.duplicates - clashes);
    Ok(Counters { read, errors: [rejected, clashes], inserted, duplicates, are_dropped })
}
