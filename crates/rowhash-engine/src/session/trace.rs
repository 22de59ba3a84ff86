//! Writes the steps that a session has run to its trace table, each on the AMP that ran it.
//!
//! They are written at the start of the next statement, in its transaction, since a cursor may still be running
//! them when their own ends.
//!
//! Invariant: rows that are to outlast their transaction are kept until one that has written them commits.

use rowhash_amp::TransactionId;
use rowhash_core::{DataType, Lifetime, Result, TableDef, TableId, Value, Vector, VectorBuilder};
use rowhash_plan::describe::Cell;
use rowhash_plan::{Modify, RowSource, Trace};

use crate::dml;
use crate::monitor::{Share, TracedStep};
use crate::transaction::Transaction;

#[derive(Default)]
pub struct Tracer {
    /// What was in force for the last statement.
    trace: Option<Trace>,
    transaction: Option<TransactionId>,
    /// The last sequence number of each AMP.
    sequences: Vec<i32>,
    /// Whole rows and their AMPs, which `transaction` has written.
    uncommitted: Vec<(TableId, Vec<Vector>)>,
}

impl Tracer {
    /// Must come before each statement. If the rows cannot be written, they are given up.
    #[inline]
    pub fn catch_up(&mut self, transaction: &mut Transaction) -> Result<()> {
        let is_idle =
            self.trace.is_none() && self.uncommitted.is_empty() && transaction.session().trace.is_none();
        if is_idle { Ok(()) } else { self.write(transaction) }
    }

    pub fn note_commit(&mut self, id: TransactionId) {
        if self.transaction == Some(id) {
            self.uncommitted.clear();
        }
    }

    #[cold]
    fn write(&mut self, transaction: &mut Transaction) -> Result<()> {
        let (snapshot, session) = (transaction.snapshot(), transaction.session());
        // What a procedure does with its creator's rights is not for its caller to see.
        let next = session.trace.clone().filter(|_| session.acting.is_none());
        let steps = transaction.context.watch.take_steps(next.is_some());
        let is_same = self.transaction.replace(transaction.id()) == Some(transaction.id());
        let mut waiting = if is_same { Vec::new() } else { std::mem::take(&mut self.uncommitted) };
        if let Some(trace) = std::mem::replace(&mut self.trace, next)
            && let Some(table) = snapshot.tables.get(&trace.table)
            && !steps.is_empty()
            && (is_same || preserves_rows(&table.def))
        {
            waiting.push((trace.table, self.rows(&table.def, &trace.mask, &steps)));
        }
        for (id, mut rows) in waiting {
            let Some(table) = snapshot.tables.get(&id).map(|table| &table.def) else { continue };
            // A reconfiguration may have taken their AMPs away.
            let (amps, count) = (rows.pop().expect("AMPs come last"), transaction.amp_map().amp_count());
            rows.push(Vector::exact(amps.widened().iter().map(|amp| amp % count as i128).collect()));
            transaction.start_statement(&[])?;
            dml::run(
                transaction,
                &Modify::insert(table.clone(), RowSource::Values(rows.clone())),
                None,
                &[],
            )?;
            self.uncommitted.extend(preserves_rows(table).then_some((id, rows)));
        }
        Ok(())
    }

    fn rows(&mut self, table: &TableDef, mask: &str, steps: &[TracedStep]) -> Vec<Vector> {
        let types = table.columns.iter().map(|column| column.data_type);
        let (mut columns, mut amps) = (vec![Vec::new(); table.columns.len()], Vec::new());
        for (step, share) in steps.iter().flat_map(|step| step.shares.iter().map(move |share| (step, share)))
        {
            let Share { amp, rows_read, rows_written } = *share;
            self.sequences.resize(self.sequences.len().max(amp.index() + 1), 0);
            let sequence = &mut self.sequences[amp.index()];
            *sequence = sequence.wrapping_add(1);
            let mut texts = [&*step.title, mask].into_iter();
            let mut numbers = [step.number.into(), rows_read, rows_written, step.query_id].into_iter();
            let rest = types.clone().skip(2).map(|data_type| match data_type {
                DataType::Char { .. } | DataType::VarChar { .. } => texts.next().value(data_type),
                DataType::Timestamp { precision, zoned: false } => {
                    let unit = 10_i64.pow(6 - u32::from(precision));
                    Value::Exact((step.start - step.start.rem_euclid(unit)).into())
                }
                _ if data_type.scale() == Some(0) => {
                    let fits = |number: &i128| data_type.range().is_some_and(|(_, most)| *number <= most);
                    numbers.next().map(i128::from).filter(fits).map_or(Value::Null, Value::Exact)
                }
                _ => Value::Null,
            });
            let row = [Value::Text(amp.0.to_be_bytes().into()), Value::Exact((*sequence).into())];
            columns
                .iter_mut()
                .zip(row.into_iter().chain(rest))
                .for_each(|(column, value)| column.push(value));
            amps.push(amp.0.into());
        }
        let vectors = types.zip(&columns).map(|(of, values)| VectorBuilder::from_values(of.layout(), values));
        vectors.chain([Vector::ints(amps)]).collect()
    }
}

fn preserves_rows(table: &TableDef) -> bool {
    table.lifetime == Lifetime::GlobalTemporary { preserves_rows: true }
}
