//! Rows as Parquet, a row group at a time.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};

use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use rowhash_core::vector::Pool;
use rowhash_core::{DataType, Values, Vector};
use rowhash_engine::arrow;
use rowhash_expr::input::ANY_TEXT;

use super::crew::{Chunk, Crew};
use crate::load::TYPES_KEY;
use crate::text::plain;

/// Groups of this size bound the memory of the writer, and give a reader's threads one each.
const GROUP_BYTES: usize = 16 << 20;
/// So many values decide whether a column of a group gets a dictionary.
const TRIAL_ROWS: usize = 2048;

pub struct Groups<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    crew: Crew<Vec<ArrowColumnChunk>>,
}

struct Encoder {
    schema: SchemaRef,
    types: Vec<DataType>,
    /// With the types that they have in the file.
    columns: Vec<(String, DataType)>,
}

impl<W: Write + Send> Groups<W> {
    pub fn start(out: W, columns: &[(String, DataType)], threads: Option<usize>) -> io::Result<Self> {
        let types = columns.iter().map(|&(_, data_type)| data_type).collect();
        let recorded = serde_json::to_string(&BTreeMap::from_iter(columns.iter().cloned()))?;
        // Parquet's interval lacks microseconds and a sign, and text needs no padding.
        let stored = |data_type: DataType| match data_type {
            DataType::Interval(_) | DataType::Char { .. } => ANY_TEXT,
            other => other,
        };
        let columns =
            Vec::from_iter(columns.iter().map(|(title, data_type)| (title.clone(), stored(*data_type))));
        let properties =
            properties().set_key_value_metadata(Some(vec![KeyValue::new(TYPES_KEY.into(), recorded)]));
        let encoder = Encoder { schema: arrow::schema(&columns), types, columns };
        let writer = ArrowWriter::try_new(out, encoder.schema.clone(), Some(properties.build()));
        let (writer, _) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(cause)?;
        Ok(Self { writer, crew: Crew::new(threads, GROUP_BYTES, move |chunks| encoder.group(chunks)) })
    }

    pub fn write(&mut self, chunk: Vec<Vector>) -> io::Result<()> {
        self.crew.push(chunk, &mut |group| append(&mut self.writer, group).map_err(cause))
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.crew.finish(&mut |group| append(&mut self.writer, group).map_err(cause))?;
        self.writer.into_inner().map_err(cause)
    }
}

fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
}

fn append<W: Write + Send>(
    writer: &mut SerializedFileWriter<W>,
    columns: Vec<ArrowColumnChunk>,
) -> Result<(), ParquetError> {
    let mut group = writer.next_row_group()?;
    columns.into_iter().try_for_each(|column| column.append_to_row_group(&mut group))?;
    group.close().map(drop)
}

impl Encoder {
    fn group(&self, chunks: &[Chunk]) -> io::Result<Vec<ArrowColumnChunk>> {
        // The library would fill a dictionary of a mebibyte before it gave that up.
        let properties =
            self.columns.iter().enumerate().fold(properties(), |properties, (at, (title, _))| {
                properties.set_column_dictionary_enabled(title.clone().into(), repeats(chunks, at))
            });
        let writers = ArrowWriter::try_new(io::sink(), self.schema.clone(), Some(properties.build()))
            .and_then(|writer| writer.into_serialized_writer()?.1.create_column_writers(0));
        let columns = writers.map_err(cause)?.into_iter().enumerate().map(|(at, mut writer)| {
            for chunk in chunks {
                let spelled = spelled(&chunk[at], self.types[at]);
                let array = arrow::to_array(spelled.as_ref().unwrap_or(&chunk[at]), self.columns[at].1)?;
                compute_leaves(self.schema.field(at), &array)?
                    .iter()
                    .try_for_each(|leaf| writer.write(leaf))?;
            }
            writer.close()
        });
        columns.collect::<Result<_, _>>().map_err(cause)
    }
}

/// Whether a tenth of a column's first values repeat earlier ones.
fn repeats(chunks: &[Chunk], column: usize) -> bool {
    let rows = chunks.iter().flat_map(|chunk| (0..chunk[column].len()).map(move |row| (&chunk[column], row)));
    let key = |(vector, row): (&Vector, usize)| match &vector.values {
        Values::Int(values, _) => values[row] as u64,
        Values::Wide(values) => values[row] as u64,
        Values::Float(values) => values[row].to_bits(),
        Values::Bool(values) => values[row].into(),
        Values::Text(texts) => BuildHasherDefault::<DefaultHasher>::new().hash_one(texts.get(row)),
    };
    let mut keys =
        Vec::from_iter(rows.filter(|(vector, row)| !vector.is_null(*row)).take(TRIAL_ROWS).map(key));
    let tried = keys.len();
    keys.sort_unstable();
    keys.dedup();
    10 * keys.len() <= 9 * tried
}

/// Intervals as text.
fn spelled(vector: &Vector, data_type: DataType) -> Option<Vector> {
    matches!(data_type, DataType::Interval(_)).then(|| {
        let mut pool = Pool::default();
        (0..vector.len()).for_each(|row| _ = pool.push_with(|out| plain(out, vector, row, data_type)));
        Vector { values: Values::Text(pool.into()), nulls: vector.nulls.clone() }
    })
}

/// A failure to write stays what it was, so that a closed pipe can be told.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}
