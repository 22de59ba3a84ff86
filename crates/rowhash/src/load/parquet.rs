//! Reads a Parquet file, a row group to each thread and a batch at a time.

use std::fmt::Display;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_schema::{DataType as ArrowType, Field, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::column::page::PageReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use rowhash_core::{DataType, Error, Result, TableDef};
use rowhash_engine::arrow;

use super::{Sink, bad_input, batches, columns, convert, in_parallel, open};

const BATCH_ROWS_MAX: usize = 16 * 1024;
/// Wide rows come fewer to a batch, so that it takes about this much memory.
const BATCH_BYTES: usize = 8 << 20;

pub struct ParquetFile<'a> {
    path: &'a Path,
    metadata: ArrowReaderMetadata,
    /// The name and type of each column.
    columns: Vec<(String, DataType)>,
}

impl<'a> ParquetFile<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let (file, options) = (open(path)?, ArrowReaderOptions::new().with_skip_arrow_metadata(true));
        let metadata = decode(path, || ArrowReaderMetadata::load(&file, options))?;
        // The library panics at these.
        let is_negative = |chunk: &ColumnChunkMetaData| {
            chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).min(chunk.compressed_size())
                < 0
        };
        if metadata.metadata().row_groups().iter().flat_map(|group| group.columns()).any(is_negative) {
            return Err(damaged(path, "a column has a negative offset or length"));
        }
        let columns = metadata.schema().fields().iter().map(|field| {
            let place = format!("{}, column \"{}\"", path.display(), field.name());
            Ok((
                field.name().clone(),
                arrow::data_type(field.data_type()).map_err(|error| error.within(place))?,
            ))
        });
        Ok(Self { path, columns: columns.collect::<Result<_>>()?, metadata })
    }

    /// The names and types for a new table.
    pub fn columns(&self) -> Vec<(String, DataType)> {
        let stored = |data_type| match data_type {
            DataType::Boolean => DataType::ByteInt,
            DataType::Null => convert::ANY_TEXT,
            other => other,
        };
        self.columns.iter().map(|(name, data_type)| (name.clone(), stored(*data_type))).collect()
    }

    pub fn sources(&self, table: &TableDef) -> Result<Vec<Option<usize>>> {
        let names: Vec<String> = self.columns.iter().map(|(name, _)| name.clone()).collect();
        columns::by_name(table, &names).map_err(|error| error.within(self.path.display()))
    }

    pub fn load(&self, load: &dyn Sink, sources: &[Option<usize>]) -> Result<()> {
        let row_groups = self.metadata.metadata().row_groups().iter();
        let first_rows = row_groups.scan(1_i64, |next, group| {
            let after = next.saturating_add(group.num_rows());
            Some(std::mem::replace(next, after))
        });
        in_parallel(first_rows.enumerate(), |(group, first_row)| {
            self.load_group(load, sources, group, first_row)
        })
    }

    /// `old_timestamps` is the unit in which to read INT96 columns.
    fn batches(&self, group: usize, old_timestamps: TimeUnit) -> Result<ParquetRecordBatchReader> {
        // Each thread opens the file, because clones of a handle share one offset.
        let (file, stored) = (open(self.path)?, self.metadata.metadata());
        decode(self.path, || {
            let (mut fields, mut row_bytes) = (Vec::new(), 1_usize);
            for (field, chunk) in
                self.metadata.schema().fields().iter().zip(stored.row_group(group).columns())
            {
                let field = cheapest(field, chunk, old_timestamps);
                row_bytes = row_bytes.saturating_add(value_bytes(&file, &field, chunk)?);
                fields.push(field);
            }
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            let metadata = ArrowReaderMetadata::try_new(stored.clone(), options)?;
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
            let rows = (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS_MAX);
            builder.with_row_groups(vec![group]).with_batch_size(rows).build()
        })
    }

    /// Compares a column's microseconds in `batch` with its nanoseconds in `finer`.
    fn refuse_nanoseconds(
        &self,
        batch: &RecordBatch,
        finer: &RecordBatch,
        column: usize,
        first_row: i64,
    ) -> Result<()> {
        let coarse = batch.column(column).as_primitive::<TimestampMicrosecondType>().iter();
        let fine = finer.column(column).as_primitive::<TimestampNanosecondType>().iter();
        match coarse.zip(fine).position(|(coarse, fine)| coarse.map(|it| it.wrapping_mul(1000)) != fine) {
            Some(row) => {
                let (path, row) = (self.path.display(), first_row.saturating_add(row as i64));
                Err(arrow::nanoseconds()
                    .within(format!("{path}, row {row}, column \"{}\"", self.columns[column].0)))
            }
            None => Ok(()),
        }
    }

    fn load_group(
        &self,
        load: &dyn Sink,
        sources: &[Option<usize>],
        group: usize,
        first_row: i64,
    ) -> Result<()> {
        let chunks = self.metadata.metadata().row_group(group).columns();
        let old: Vec<_> =
            (0..chunks.len()).filter(|&at| chunks[at].column_type() == PhysicalType::INT96).collect();
        // As nanoseconds, INT96 wraps round after the year 2262. As microseconds, it drops digits silently.
        let mut finer = (!old.is_empty()).then(|| self.batches(group, TimeUnit::Nanosecond)).transpose()?;
        let (mut batches, mut rows) = (self.batches(group, TimeUnit::Microsecond)?, 0);
        while let Some(batch) = decode(self.path, || batches.next().transpose())? {
            let first_row = first_row.saturating_add(rows);
            if let Some(finer) = decode(self.path, || finer.as_mut().and_then(Iterator::next).transpose())? {
                old.iter()
                    .try_for_each(|&column| self.refuse_nanoseconds(&batch, &finer, column, first_row))?;
            }
            batches::append(load, &batch, sources, self.path.display(), first_row)?;
            rows += batch.num_rows() as i64;
        }
        match self.metadata.metadata().row_group(group).num_rows() {
            promised if promised == rows => Ok(()),
            promised => Err(damaged(self.path, format!("a row group of {promised} rows holds {rows}"))),
        }
    }
}

/// The Arrow type that takes the least work to decode a column chunk into.
fn cheapest(field: &Field, chunk: &ColumnChunkMetaData, old_timestamps: TimeUnit) -> Field {
    // A chunk this small is dictionary codes throughout.
    let repeats = chunk.uncompressed_size() / 4 < chunk.num_values();
    field.clone().with_data_type(match (field.data_type(), chunk.column_type()) {
        (ArrowType::Utf8, _) if repeats => {
            ArrowType::Dictionary(ArrowType::Int32.into(), ArrowType::Utf8.into())
        }
        (&ArrowType::Decimal128(precision @ ..=18, scale), PhysicalType::INT32 | PhysicalType::INT64) => {
            ArrowType::Decimal64(precision, scale)
        }
        (_, PhysicalType::INT96) => ArrowType::Timestamp(old_timestamps, None),
        (other, _) => other.clone(),
    })
}

/// The mean memory that a chunk's values take once they are decoded as `field`.
fn value_bytes(file: &File, field: &Field, chunk: &ColumnChunkMetaData) -> Result<usize, ParquetError> {
    let mean = |bytes: i64| (bytes / chunk.num_values().max(1)).max(0) as usize;
    let text_bytes = match (field.data_type(), chunk.unencoded_byte_array_data_bytes()) {
        (&ArrowType::FixedSizeBinary(length), _) => length as usize,
        (ArrowType::Utf8 | ArrowType::Binary, Some(bytes)) => mean(bytes),
        // Only the dictionary tells how much text its codes stand for.
        (ArrowType::Utf8 | ArrowType::Binary, None) if chunk.dictionary_page_offset().is_some() => {
            let mut pages = SerializedPageReader::new(Arc::new(file.try_clone()?), chunk, 0, None)?;
            pages.get_next_page()?.map_or(0, |page| page.buffer().len() / page.num_values().max(1) as usize)
        }
        _ => 0,
    };
    Ok(size_of::<u64>() + text_bytes.max(mean(chunk.uncompressed_size())))
}

/// Calls the Parquet library, which does not promise that a damaged file cannot make it panic.
fn decode<T, E: Display>(path: &Path, call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(|cause| damaged(path, cause)),
        Err(_) => Err(damaged(path, "its contents are damaged")),
    }
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    bad_input(format!("cannot read {} as Parquet: {cause}", path.display()))
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
    use parquet::arrow::ArrowWriter;
    use parquet::file::properties::{EnabledStatistics, WriterProperties};

    use super::*;

    #[test]
    fn a_batch_of_wide_rows_stays_small_however_they_are_encoded() {
        let texts = (0..1000).map(|row| format!("{}{}", row % 3, "x".repeat(30_000)));
        let long: Vec<ArrayRef> = vec![Arc::new(StringArray::from_iter_values(texts))];
        let sevens: ArrayRef = Arc::new(Int64Array::from(vec![7; 3000]));
        let many = vec![sevens; 1000];
        let (none, all) = (EnabledStatistics::None, EnabledStatistics::Page);
        for (columns, dictionary, statistics) in
            [(&long, false, none), (&long, true, none), (&long, true, all), (&many, true, none)]
        {
            let named = columns.iter().enumerate().map(|(number, array)| (number.to_string(), array.clone()));
            let (rows, file) =
                (RecordBatch::try_from_iter(named).unwrap(), tempfile::NamedTempFile::new().unwrap());
            let properties = WriterProperties::builder()
                .set_dictionary_enabled(dictionary)
                .set_statistics_enabled(statistics);
            let mut writer =
                ArrowWriter::try_new(file.as_file(), rows.schema(), Some(properties.build())).unwrap();
            writer.write(&rows).unwrap();
            writer.close().unwrap();

            let first = ParquetFile::open(file.path())
                .unwrap()
                .batches(0, TimeUnit::Microsecond)
                .unwrap()
                .next()
                .unwrap()
                .unwrap();
            assert!((BATCH_BYTES / 2..2 * BATCH_BYTES).contains(&first.get_array_memory_size()));
        }
    }
}
