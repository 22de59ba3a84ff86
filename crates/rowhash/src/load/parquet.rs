//! Reads a Parquet file, a row group to each thread and a batch at a time.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_schema::{DataType as ArrowType, Field, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::column::page::PageReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use rowhash_core::{ColumnDef, DataType, Error, Result, TableDef};
use rowhash_engine::arrow;
use rowhash_expr::input::ANY_TEXT;

use super::columns::{self, Sources};
use super::design::Sample;
use super::sieve::{Fault, Job};
use super::source::Reader;
use super::{LoadOptions, Source, Stage, bad_input, batches, in_parallel};

/// Under this key an export records each column's type, as JSON, since Parquet's own say less.
pub const TYPES_KEY: &str = "rowhash.types";

const BATCH_ROWS_MAX: usize = 16 * 1024;
/// Wide rows come fewer to a batch, so that it takes about this much memory.
const BATCH_BYTES: usize = 8 << 20;

/// The primary index is chosen from the first batch of this many row groups.
const GROUPS_SAMPLED: usize = 16;

pub struct ParquetFile<'a> {
    name: String,
    file: Stored,
    options: &'a LoadOptions,
    metadata: ArrowReaderMetadata,
    names: Vec<String>,
}

#[derive(Clone)]
struct Stored(Reader, u64);

impl Length for Stored {
    fn len(&self) -> u64 {
        self.1
    }
}

impl ChunkReader for Stored {
    type T = BufReader<Reader>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.0.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length as u64 > self.1.saturating_sub(start) {
            return Err(ParquetError::EOF("a page runs past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        self.0.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl<'a> ParquetFile<'a> {
    pub fn open(source: Source, options: &'a LoadOptions) -> Result<Self> {
        let (file, path) = (Stored(source.at(0), source.len()), &source.name);
        let reading = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = decode(path, || ArrowReaderMetadata::load(&file, reading))?;
        // The library panics at these.
        let is_negative = |chunk: &ColumnChunkMetaData| {
            chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).min(chunk.compressed_size())
                < 0
        };
        if metadata.metadata().row_groups().iter().flat_map(|group| group.columns()).any(is_negative) {
            return Err(damaged(path, "a column has a negative offset or length"));
        }
        for field in metadata.schema().fields() {
            let place = || format!("{path}, column \"{}\"", field.name());
            arrow::data_type(field.data_type()).map_err(|error| error.within(place()))?;
        }
        let names = metadata.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok(Self { name: source.name, file, options, metadata, names })
    }

    /// Those of a new table.
    pub fn columns(&self) -> Vec<ColumnDef> {
        let pairs = self.metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let recorded = pairs.filter(|pair| pair.key == TYPES_KEY).find_map(|pair| pair.value.as_deref());
        let recorded: HashMap<String, DataType> =
            recorded.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let column = |field: &Arc<Field>| {
            let own = || arrow::data_type(field.data_type()).expect("opening it has tried each type");
            let data_type = match recorded.get(field.name()).copied().unwrap_or_else(own) {
                DataType::Boolean => DataType::ByteInt,
                DataType::Null => ANY_TEXT,
                other => other,
            };
            ColumnDef::new(field.name(), data_type)
        };
        self.metadata.schema().fields().iter().map(column).collect()
    }

    pub fn sample(&self, sample: &mut Sample) -> Result<()> {
        let groups = self.metadata.metadata().num_row_groups();
        for group in (0..groups).step_by(groups.div_ceil(GROUPS_SAMPLED).max(1)) {
            let mut batches = self.batches(group, TimeUnit::Microsecond)?;
            let Some(batch) = decode(&self.name, || batches.next().transpose())? else { continue };
            sample.add((group * BATCH_ROWS_MAX) as u64, batch.num_rows(), &self.names, |position, rows| {
                let array = batch.column(position);
                let is_hashed = |it: &DataType| !matches!(it, DataType::Boolean | DataType::Null);
                let data_type = arrow::data_type(array.data_type()).ok().filter(is_hashed)?;
                Some((arrow::to_vector(array).ok()?.take(rows), data_type))
            });
        }
        Ok(())
    }

    pub fn sources(&self, table: &TableDef) -> Result<Sources> {
        columns::by_name(table, &self.names, |_| self.options.ignores_extra_columns)
            .map_err(|error| error.within(&self.name))
    }

    pub fn load(&self, job: &Job) -> Result<()> {
        let (sources, progress) = (self.sources(&job.target.table)?, &self.options.progress);
        let row_groups = self.metadata.metadata().row_groups();
        let bytes = |group: usize| row_groups[group].columns().iter().map(|it| it.compressed_size() as u64);
        let total = (0..row_groups.len()).flat_map(bytes).fold(0, u64::saturating_add);
        progress.iter().for_each(|progress| progress.start(Stage::Load, &self.name, total));
        let first_rows = row_groups.iter().scan(1_u64, |next, group| {
            let after = next.saturating_add_signed(group.num_rows());
            Some(std::mem::replace(next, after))
        });
        in_parallel(first_rows.enumerate(), |(group, first_row)| {
            self.load_group(job, &sources, group, first_row)?;
            progress.iter().for_each(|progress| progress.advance(bytes(group).fold(0, u64::saturating_add)));
            Ok(())
        })
    }

    /// `old_timestamps` is the unit in which to read INT96 columns.
    fn batches(&self, group: usize, old_timestamps: TimeUnit) -> Result<ParquetRecordBatchReader> {
        let (file, stored) = (self.file.clone(), self.metadata.metadata());
        decode(&self.name, || {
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

    fn load_group(&self, job: &Job, sources: &[Option<usize>], group: usize, first_row: u64) -> Result<()> {
        let chunks = self.metadata.metadata().row_group(group).columns();
        let old: Vec<_> =
            (0..chunks.len()).filter(|&at| chunks[at].column_type() == PhysicalType::INT96).collect();
        // As nanoseconds, INT96 wraps round after the year 2262. As microseconds, it drops digits silently.
        let mut finer = (!old.is_empty()).then(|| self.batches(group, TimeUnit::Nanosecond)).transpose()?;
        let (mut batches, mut rows) = (self.batches(group, TimeUnit::Microsecond)?, 0);
        while let Some(batch) = decode(&self.name, || batches.next().transpose())? {
            let finer = decode(&self.name, || finer.as_mut().and_then(Iterator::next).transpose())?;
            let faults =
                finer.iter().flat_map(|finer| old.iter().flat_map(|&at| nanoseconds(&batch, finer, at)));
            let first_row = first_row.saturating_add_signed(rows);
            batches::append(job, &batch, sources, &self.name, first_row, faults.collect())?;
            rows += batch.num_rows() as i64;
        }
        match self.metadata.metadata().row_group(group).num_rows() {
            promised if promised == rows => Ok(()),
            promised => Err(damaged(&self.name, format!("a row group of {promised} rows holds {rows}"))),
        }
    }
}

/// The rows whose microseconds in `batch` are not their nanoseconds in `finer`.
fn nanoseconds(batch: &RecordBatch, finer: &RecordBatch, column: usize) -> Vec<Fault> {
    let coarse = batch.column(column).as_primitive::<TimestampMicrosecondType>().iter();
    let fine = finer.column(column).as_primitive::<TimestampNanosecondType>().iter();
    let rows = coarse.zip(fine).enumerate();
    let rows = rows.filter(|&(_, (coarse, fine))| coarse.map(|it| it.wrapping_mul(1000)) != fine);
    rows.map(|(row, _)| Fault { row, column: Some(column), error: arrow::nanoseconds() }).collect()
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
fn value_bytes(file: &Stored, field: &Field, chunk: &ColumnChunkMetaData) -> Result<usize, ParquetError> {
    let mean = |bytes: i64| (bytes / chunk.num_values().max(1)).max(0) as usize;
    let text_bytes = match (field.data_type(), chunk.unencoded_byte_array_data_bytes()) {
        (&ArrowType::FixedSizeBinary(length), _) => length as usize,
        (ArrowType::Utf8 | ArrowType::Binary, Some(bytes)) => mean(bytes),
        // Only the dictionary tells how much text its codes stand for.
        (ArrowType::Utf8 | ArrowType::Binary, None) if chunk.dictionary_page_offset().is_some() => {
            let mut pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, 0, None)?;
            pages.get_next_page()?.map_or(0, |page| page.buffer().len() / page.num_values().max(1) as usize)
        }
        _ => 0,
    };
    Ok(size_of::<u64>() + text_bytes.max(mean(chunk.uncompressed_size())))
}

/// Calls the Parquet library, which does not promise that a damaged file cannot make it panic.
fn decode<T, E: Display>(path: &str, call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(|cause| damaged(path, cause)),
        Err(_) => Err(damaged(path, "its contents are damaged")),
    }
}

fn damaged(path: &str, cause: impl Display) -> Error {
    bad_input(format!("cannot read {path} as Parquet: {cause}"))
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

            let first = ParquetFile::open(Source::open(file.path(), None).unwrap(), &LoadOptions::default())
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
