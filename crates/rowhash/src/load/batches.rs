//! Loads Arrow record batches, from a program or from a Parquet file.

use std::ops::Range;

use arrow_array::{Array, RecordBatch};
use arrow_schema::{ArrowError, DataType as ArrowType};
use rowhash_core::{ColumnDef, DataType, Result, Rows, TableDef, Values, Vector};
use rowhash_engine::{Loaded, RowRules, Session, arrow};
use rowhash_expr::input::from_typed;

use super::rejects::Reject;
use super::sieve::{Fault, Job, Sieve};
use super::{bad_input, columns, in_parallel};
use crate::connection::Target;

/// Appends all of `batches` to a table, or none of them, in the session's transaction if one is open.
///
/// Columns match by name, in any case and order. A value that its column would cut or round is an
/// error. The database's threads take a batch each, so batches of 8 to 64 thousand rows are best.
///
/// ```
/// use std::sync::Arc;
///
/// use rowhash::arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
/// use rowhash::{Database, Options, load_batches};
///
/// let mut session = Database::temporary(&Options::default())?.session();
/// session.execute("CREATE TABLE item (id BIGINT, price DECIMAL(8,2))")?;
///
/// let ids: ArrayRef = Arc::new(Int32Array::from(vec![1, 2]));
/// let prices: ArrayRef = Arc::new(StringArray::from(vec!["19.99", "5"]));
/// let batch = RecordBatch::try_from_iter([("id", ids), ("price", prices)]);
/// assert_eq!(load_batches(&mut session, "item", [batch])?.rows, 2);
/// # Ok::<(), rowhash::Error>(())
/// ```
pub fn load_batches(
    session: &mut Session,
    table: &str,
    batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>, IntoIter: Send>,
) -> Result<Loaded> {
    let (database, batches) = (session.database().clone(), batches.into_iter());
    let load = session.load(table)?;
    let (target, rules) = (Target::of(&load)?, RowRules::of(load.table())?);
    let store = |columns| load.append(columns);
    let job = Job::new(&target, &rules, &store);
    database.install(|| {
        in_parallel(batches.enumerate(), |(number, batch)| {
            let place = format!("batch {number}");
            let batch = batch.map_err(|cause| bad_input(format!("cannot read {place}: {cause}")))?;
            let names = Vec::from_iter(batch.schema_ref().fields().iter().map(|field| field.name().clone()));
            let sources =
                columns::by_name(&target.table, &names, |_| false).map_err(|it| it.within(&place))?;
            append(&job, &batch, &sources, &place, 0, Vec::new())
        })
    })?;
    load.commit()
}

/// `sources` has the batch's column for each of the table's. Errors name `origin`, and count rows
/// from `first_row`. `faults` are those that are known already.
pub fn append(
    job: &Job,
    batch: &RecordBatch,
    sources: &[Option<usize>],
    origin: &str,
    first_row: u64,
    faults: Vec<Fault>,
) -> Result<()> {
    let (table, mut sieve) = (&job.target.table, Sieve::new(job, first_row, batch.num_rows()));
    faults.into_iter().for_each(|fault| sieve.refuse(fault));
    let vectors = table.columns.iter().zip(sources).enumerate().map(|(position, (column, &source))| {
        let Some(source) = source else { return Ok(job.filler(position, batch.num_rows())) };
        convert(&mut sieve, source, batch.column(source), column)
            .map_err(|error| error.within(format!("{origin}, column \"{}\"", column.name)))
    });
    let vectors = vectors.collect::<Result<_>>()?;
    sieve.finish(vectors, Vec::new(), |Fault { row, column, error }| Reject {
        file: origin.into(),
        unit: "row",
        line: first_row.saturating_add(row as u64),
        column: column.and_then(|column| name_of(table, sources, column)),
        error,
        record: record(batch, row),
    })
}

fn convert(sieve: &mut Sieve, source: usize, array: &dyn Array, column: &ColumnDef) -> Result<Vector> {
    let from = arrow::data_type(array.data_type())?;
    let read = |rows: Range<usize>| {
        let mut vector = arrow::to_vector(&array.slice(rows.start, rows.len()))?;
        if *array.data_type() == ArrowType::Float32 && column.data_type != DataType::Float {
            keep_single_digits(&mut vector);
        }
        Ok(vector)
    };
    read(0..array.len()).and_then(|vector| from_typed(vector, from, column)).or_else(|_| {
        let vector = sieve.convert(source, from.layout(), read)?;
        let part = |rows: Range<usize>| vector.take(&Rows::Range(rows.start as u32..rows.end as u32));
        sieve.convert(source, column.data_type.layout(), |rows| from_typed(part(rows), from, column))
    })
}

/// The table's name for a column of the input.
pub fn name_of(table: &TableDef, sources: &[Option<usize>], column: usize) -> Option<String> {
    sources.iter().position(|&source| source == Some(column)).map(|at| table.columns[at].name.clone())
}

/// A row as SQL would list its values, with `?` for one that has no literal.
fn record(batch: &RecordBatch, row: usize) -> Vec<u8> {
    let literals = batch.columns().iter().map(|array| {
        let value = arrow::to_vector(&array.slice(row, 1)).ok()?.value(0);
        Some(value.literal(arrow::data_type(array.data_type()).ok()?))
    });
    Vec::from_iter(literals.map(|literal| literal.unwrap_or("?".into()))).join(", ").into()
}

/// A single-precision 19.99 widens to 19.989999771118164. This makes it the FLOAT 19.99 instead.
fn keep_single_digits(vector: &mut Vector) {
    if let Values::Float(values) = &mut vector.values {
        for value in values.iter_mut().filter(|value| value.fract() != 0.0) {
            *value = (*value as f32).to_string().parse().expect("a printed number reads back");
        }
    }
}
