//! Loads Arrow record batches, from a program or from a Parquet file.

use std::fmt::Display;

use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, DataType as ArrowType};
use rowhash_core::{DataType, Error, Result, Values, Vector};
use rowhash_engine::{Loaded, Session, arrow};

use super::{Sink, bad_input, columns, convert, in_parallel};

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
    database.install(|| {
        in_parallel(batches.enumerate(), |(number, batch)| {
            let place = format!("batch {number}");
            let batch = batch.map_err(|cause| bad_input(format!("cannot read {place}: {cause}")))?;
            let names: Vec<_> =
                batch.schema_ref().fields().iter().map(|field| field.name().clone()).collect();
            let sources = columns::by_name(load.table(), &names).map_err(|error| error.within(&place))?;
            append(&load, &batch, &sources, place, 0)
        })
    })?;
    load.commit()
}

/// `sources` has the batch's column for each of the table's. Errors name `origin`, and count rows
/// from `first_row`.
pub fn append(
    load: &dyn Sink,
    batch: &RecordBatch,
    sources: &[Option<usize>],
    origin: impl Display,
    first_row: i64,
) -> Result<()> {
    let place = |error: &Error| match error.row() {
        Some(row) => format!("{origin}, row {}", first_row.saturating_add(row as i64)),
        None => origin.to_string(),
    };
    let vectors =
        load.table().columns.iter().zip(sources).enumerate().map(|(position, (column, &source))| {
            let Some(source) = source else { return columns::filler(load, position, batch.num_rows()) };
            let (array, to) = (batch.column(source), column.data_type);
            let converted = arrow::to_vector(array).and_then(|mut vector| {
                if *array.data_type() == ArrowType::Float32 && to != DataType::Float {
                    keep_single_digits(&mut vector);
                }
                convert::from_typed(vector, arrow::data_type(array.data_type())?, column)
            });
            converted.map_err(|error| {
                let place = format!("{}, column \"{}\"", place(&error), column.name);
                error.within(place)
            })
        });
    load.append(vectors.collect::<Result<_>>()?).map_err(|error| match (error.row(), place(&error)) {
        (Some(_), place) => error.within(place),
        (None, _) => error,
    })
}

/// A single-precision 19.99 widens to 19.989999771118164. This makes it the FLOAT 19.99 instead.
fn keep_single_digits(vector: &mut Vector) {
    if let Values::Float(values) = &mut vector.values {
        for value in values.iter_mut().filter(|value| value.fract() != 0.0) {
            *value = (*value as f32).to_string().parse().expect("a printed number reads back");
        }
    }
}
