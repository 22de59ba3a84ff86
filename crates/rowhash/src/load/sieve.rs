//! Parts a batch's sound rows from its bad ones.
//!
//! A conversion or a rule takes a whole vector and stops at a fault. So a range that fails is halved until each
//! part passes or is one row, and a batch with no fault costs nothing more.
//!
//! Invariant: every row of a batch is appended or rejected, or the batch fails with the fault on its first line.

use std::ops::Range;

use rowhash_core::{Error, Layout, Result, Rows, Value, Vector, VectorBuilder};
use rowhash_engine::RowRules;

use super::rejects::{Reject, Rejects};
use crate::connection::{Append, Target};

/// Where a load's rows go.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub target: &'a Target,
    pub rules: &'a RowRules,
    pub append: &'a Append<'a>,
    pub rejects: Option<&'a Rejects>,
    pub known: Option<&'a Known>,
    /// Of the file that is being read.
    pub file_number: u64,
    /// Whether each row's number is appended as one more column.
    pub is_numbered: bool,
}

/// Faults that no row shows by itself.
#[derive(Default)]
pub struct Known {
    /// Each row's number, ascending, and the position of its error.
    pub rows: Vec<(u64, usize)>,
    pub errors: Vec<Error>,
}

impl<'a> Job<'a> {
    pub fn new(target: &'a Target, rules: &'a RowRules, append: &'a Append<'a>) -> Self {
        Self { target, rules, append, rejects: None, known: None, file_number: 0, is_numbered: false }
    }

    /// The values for a column that the input lacks.
    pub fn filler(&self, position: usize, rows: usize) -> Vector {
        let layout = self.target.table.columns[position].data_type.layout();
        Vector::repeat(&self.target.defaults[position], layout, rows)
    }
}

pub struct Fault {
    pub row: usize,
    /// Among the input's, if the fault is one column's.
    pub column: Option<usize>,
    pub error: Error,
}

pub struct Sieve<'a> {
    job: &'a Job<'a>,
    /// Rows' numbers ascend through the input, and are the same whenever it is read.
    first_number: u64,
    rows: usize,
    faults: Vec<Fault>,
}

impl<'a> Sieve<'a> {
    /// The next batch of the file starts at least `rows` lines later.
    pub fn new(job: &'a Job<'a>, first_line: u64, rows: usize) -> Self {
        const LINE_BITS: u32 = 40;
        let (first_number, mut faults) = (job.file_number << LINE_BITS | first_line, Vec::new());
        if let Some(Known { rows: known, errors }) = job.known {
            let [start, end] =
                [0, rows as u64].map(|row| known.partition_point(|it| it.0 < first_number + row));
            faults.extend(known[start..end].iter().map(|&(number, error)| Fault {
                row: (number - first_number) as usize,
                column: None,
                error: errors[error].clone(),
            }));
        }
        Self { job, first_number, rows, faults }
    }

    pub fn refuse(&mut self, fault: Fault) {
        self.faults.push(fault);
    }

    /// What `convert` makes of each row of the input's `column`, with NULL for those that it refuses. An error
    /// that has no row is returned.
    pub fn convert(
        &mut self,
        column: usize,
        layout: Layout,
        convert: impl Fn(Range<usize>) -> Result<Vector>,
    ) -> Result<Vector> {
        let mut parts = Vec::new();
        let wants_all = self.job.rejects.is_some();
        halve(self.rows, wants_all, convert, |rows, converted| {
            parts.push(converted.unwrap_or_else(|error| {
                self.faults.push(Fault { row: rows.start, column: Some(column), error });
                Vector::repeat(&Value::Null, layout, rows.len())
            }));
        })?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { VectorBuilder::concat(layout, parts.iter()) })
    }

    /// Appends the rows that are sound. `rejects` has the records that were no rows to begin with.
    pub fn finish(
        mut self,
        mut columns: Vec<Vector>,
        mut rejects: Vec<Reject>,
        describe: impl Fn(Fault) -> Reject,
    ) -> Result<()> {
        let Job { rules, append, rejects: error_table, .. } = self.job;
        let take = |columns: &[Vector], rows: Rows| Vec::from_iter(columns.iter().map(|it| it.take(&rows)));
        let check = |rows: Range<usize>| match rows.len() == self.rows {
            true => rules.check(&columns),
            false => rules.check(&take(&columns, Rows::Range(rows.start as u32..rows.end as u32))),
        };
        halve(self.rows, error_table.is_some(), check, |rows, checked| {
            self.faults.extend(checked.err().map(|error| Fault { row: rows.start, column: None, error }));
        })?;
        // A value that was refused is NULL by now, so a rule's fault in the same row may be false.
        self.faults.sort_by_key(|fault| (fault.row, fault.column.unwrap_or(usize::MAX)));
        self.faults.dedup_by_key(|fault| fault.row);

        let kept = (!self.faults.is_empty()).then(|| {
            let mut bad = self.faults.iter().map(|fault| fault.row as u32).peekable();
            Vec::from_iter((0..self.rows as u32).filter(|row| bad.next_if_eq(row).is_none()))
        });
        rejects.extend(self.faults.into_iter().map(&describe));
        rejects.sort_by_key(|reject| reject.line);
        match (error_table, rejects.first()) {
            (_, None) => {}
            (None, Some(first)) => return Err(first.located()),
            (Some(table), _) => table.add(&rejects)?,
        }
        if self.job.is_numbered {
            columns.push(Vector::ints((self.first_number as i64..).take(self.rows).collect()));
        }
        if let Some(kept) = &kept {
            columns = take(&columns, Rows::List(kept.clone()));
        }
        if columns[0].is_empty() {
            return Ok(());
        }
        append(columns).map_err(|error| match error.row() {
            Some(row) => {
                let row = kept.map_or(row, |kept| kept[row] as usize);
                describe(Fault { row, column: None, error }).located()
            }
            None => error,
        })
    }
}

/// Gives `take` the outcome of each part of the rows, in order. A part that fails is one row, unless only the
/// first fault is wanted: it then has all the rows from that one on.
fn halve<T>(
    rows: usize,
    wants_all: bool,
    attempt: impl Fn(Range<usize>) -> Result<T>,
    mut take: impl FnMut(Range<usize>, Result<T>),
) -> Result<()> {
    let mut waiting = Vec::from_iter((rows > 0).then_some(0..rows));
    while let Some(part) = waiting.pop() {
        match attempt(part.clone()) {
            Err(error) if error.row().is_none() => return Err(error),
            Err(_) if part.len() > 1 => {
                let middle = part.start.midpoint(part.end);
                waiting.extend([middle..part.end, part.start..middle]);
            }
            Err(error) if !wants_all => {
                take(part.start..rows, Err(error));
                break;
            }
            outcome => take(part, outcome),
        }
    }
    Ok(())
}
