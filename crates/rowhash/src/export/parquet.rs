//! Rows as Parquet, a row group at a time.

use std::collections::BTreeMap;
use std::io::{self, Write};

use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use rowhash_core::vector::Pool;
use rowhash_core::{DataType, Values, Vector};
use rowhash_engine::arrow;
use rowhash_expr::input::ANY_TEXT;

use crate::load::TYPES_KEY;
use crate::text::plain;

/// Groups of these sizes bound the memory of the writer, and give a reader's threads one each.
const GROUP_ROWS_MAX: usize = 1 << 18;
const GROUP_BYTES_MAX: usize = 64 << 20;

pub struct Groups<W: Write + Send> {
    writer: ArrowWriter<W>,
    schema: SchemaRef,
    types: Vec<DataType>,
    /// With the types that they have in the file.
    columns: Vec<(String, DataType)>,
}

impl<W: Write + Send> Groups<W> {
    pub fn start(out: W, columns: &[(String, DataType)]) -> io::Result<Self> {
        let types = columns.iter().map(|&(_, data_type)| data_type).collect();
        let recorded = serde_json::to_string(&BTreeMap::from_iter(columns.iter().cloned()))?;
        // Parquet's interval lacks microseconds and a sign, and text needs no padding.
        let stored = |data_type: DataType| match data_type {
            DataType::Interval(_) | DataType::Char { .. } => ANY_TEXT,
            other => other,
        };
        let columns =
            Vec::from_iter(columns.iter().map(|(title, data_type)| (title.clone(), stored(*data_type))));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(Some(vec![KeyValue::new(TYPES_KEY.into(), recorded)]));
        let schema = arrow::schema(&columns);
        let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties.build())).map_err(cause)?;
        Ok(Self { writer, schema, types, columns })
    }

    pub fn write(&mut self, mut chunk: Vec<Vector>) -> io::Result<()> {
        for (vector, &data_type) in chunk.iter_mut().zip(&self.types) {
            if let DataType::Interval(_) = data_type {
                let mut pool = Pool::default();
                (0..vector.len())
                    .for_each(|row| _ = pool.push_with(|out| plain(out, vector, row, data_type)));
                vector.values = Values::Text(pool.into());
            }
        }
        let batch = arrow::to_batch(&self.schema, &self.columns, &chunk).map_err(io::Error::other)?;
        self.writer.write(&batch).map_err(cause)?;
        if self.writer.in_progress_rows() >= GROUP_ROWS_MAX || self.writer.memory_size() >= GROUP_BYTES_MAX {
            self.writer.flush().map_err(cause)?;
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<W> {
        self.writer.into_inner().map_err(cause)
    }
}

/// A failure to write stays what it was, so that a closed pipe can be told.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}
