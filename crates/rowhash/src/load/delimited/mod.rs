//! Reads CSV, TSV and their kin, a chunk to each thread.

mod chunks;
mod layout;
mod records;

use std::io::{Seek, SeekFrom};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rowhash_core::{Error, Result, TableDef};

use self::chunks::Chunks;
use self::layout::Layout;
use self::records::{Field, Records};
use super::infer::Seen;
use super::{LoadOptions, Sink, bad_input, columns, convert, in_parallel, open};

pub struct DelimitedFile<'a> {
    path: &'a Path,
    layout: Layout,
    /// Whether the file's contents, and not an option, showed that it has no header.
    found_headless: bool,
    empty_rows: AtomicU64,
}

impl<'a> DelimitedFile<'a> {
    pub fn open(
        path: &'a Path,
        extension: &str,
        table: Option<&TableDef>,
        options: &LoadOptions,
    ) -> Result<Self> {
        let layout = Layout::of(path, extension, table, options)?;
        let found_headless = layout.header.is_none() && options.header.is_none();
        Ok(Self { path, layout, found_headless, empty_rows: AtomicU64::new(0) })
    }

    /// The names for a new table's columns.
    pub fn names(&self) -> Vec<String> {
        let numbered = || (1..=self.layout.columns).map(|number| format!("column{number}")).collect();
        self.layout.header.clone().unwrap_or_else(numbered)
    }

    pub fn sources(&self, table: &TableDef) -> Result<Vec<Option<usize>>> {
        let sources = match (&self.layout.header, self.layout.columns, table.columns.len()) {
            (Some(names), ..) => columns::by_name(table, names),
            (None, found, wanted) if found == wanted => Ok((0..found).map(Some).collect()),
            (None, found, wanted) => {
                Err(bad_input(format!("the file has {found} columns and the table {wanted}")))
            }
        };
        sources.map_err(|error| error.within(self.path.display()))
    }

    /// Adds every field to what has been seen of its column.
    pub fn survey(&self, sources: &[Option<usize>], seen: &mut [Seen]) -> Result<()> {
        let all = Mutex::new(seen);
        self.for_each_chunk(|records, fields| {
            for (column, &source) in sources.iter().flatten().enumerate() {
                let mut seen = Seen::default();
                fields[source]
                    .iter()
                    .filter_map(|&field| records.text(field))
                    .for_each(|text| seen.add(text));
                all.lock().expect("merging does not panic")[column].merge(seen);
            }
            Ok(())
        })
    }

    pub fn load(&self, load: &dyn Sink, sources: &[Option<usize>]) -> Result<()> {
        self.for_each_chunk(|records, fields| {
            let (mut vectors, mut faults) = (Vec::new(), Vec::new());
            for (position, (column, &source)) in load.table().columns.iter().zip(sources).enumerate() {
                let Some(source) = source else {
                    vectors.push(columns::filler(load, position, fields[0].len())?);
                    continue;
                };
                match convert::from_text(fields[source].iter().map(|&field| records.text(field)), column) {
                    Ok(vector) => vectors.push(vector),
                    Err(error) => faults.push((error.row().unwrap_or(0), source, column, error)),
                }
            }
            if let Some((row, source, column, error)) =
                faults.into_iter().min_by_key(|fault| (fault.0, fault.1))
            {
                return Err(error.within(format!(
                    "{}, column \"{}\"",
                    records.place(fields[source][row]),
                    column.name
                )));
            }
            let empty = (0..fields[0].len()).filter(|&row| {
                vectors.iter().zip(sources).all(|(vector, source)| source.is_none() || vector.is_null(row))
            });
            self.empty_rows.fetch_add(empty.count() as u64, Ordering::Relaxed);
            load.append(vectors).map_err(|error| match error.row() {
                Some(row) => error.within(records.place(fields[0][row])),
                None => error,
            })
        })
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let (path, empty_rows) = (self.path.display(), self.empty_rows.load(Ordering::Relaxed));
        let headless =
            self.found_headless.then(|| format!("{path} has no header, so its columns went in by position."));
        let empty =
            (empty_rows > 0).then(|| format!("{path} has rows that are NULL in every column: {empty_rows}."));
        headless.into_iter().chain(empty)
    }

    /// Calls `work` from every thread with a chunk and the fields of each of its columns.
    fn for_each_chunk(&self, work: impl Fn(&Records, &[Vec<Field>]) -> Result<()> + Sync) -> Result<()> {
        let Layout { separator, start: (offset, line), .. } = self.layout;
        let mut file = open(self.path)?;
        file.seek(SeekFrom::Start(offset)).map_err(|cause| Error::io("read", self.path, &cause))?;
        in_parallel(Chunks::new(self.path, file, separator, line), |chunk| {
            let mut records = Records::new(self.path, chunk?, separator)?;
            let fields = self.fields_by_column(&mut records)?;
            if fields[0].is_empty() { Ok(()) } else { work(&records, &fields) }
        })
    }

    fn fields_by_column(&self, records: &mut Records) -> Result<Vec<Vec<Field>>> {
        let Layout { columns, trailing_delimiter, .. } = self.layout;
        let (mut fields, mut record) = (vec![Vec::new(); columns], Vec::new());
        while records.read(&mut record)? {
            let ends_empty = record[record.len() - 1].is_null();
            if record.len() == columns + usize::from(trailing_delimiter)
                && (ends_empty || !trailing_delimiter)
            {
                fields.iter_mut().zip(&record).for_each(|(column, &field)| column.push(field));
            } else if !records.is_blank(&record) {
                return Err(self.ragged(record.len(), ends_empty).within(records.place(record[0])));
            }
        }
        Ok(fields)
    }

    #[cold]
    fn ragged(&self, fields: usize, ends_empty: bool) -> Error {
        let Layout { columns, trailing_delimiter, separator, .. } = self.layout;
        let found = fields - usize::from(trailing_delimiter && ends_empty);
        let message = match found == columns {
            true => "the row does not end with a delimiter, as the first row does".to_owned(),
            false => format!("expected {columns} fields and found {found}"),
        };
        let delimiter = char::from(separator.delimiter);
        bad_input(message)
            .hint(format!("Quote values that contain {delimiter:?}, or name another with --delimiter."))
    }
}
