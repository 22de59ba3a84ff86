//! Reads delimited text and JSON, a chunk to each thread.
//!
//! ```text
//! layout, json   where the fields are
//! seen           a survey of every field: for a new table's types, or when a value is in doubt
//! verdict        what the survey says of each column's spelling
//! spelling       fields as values
//! ```
//!
//! A file for a table that exists is first read with no survey. If it then has a value such as 03/04/2021 or 2,5,
//! the load is rolled back and starts again after one.

mod json;
mod layout;
mod seen;
mod spelling;
mod verdict;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use memchr::{memchr2, memmem};
use rowhash_core::object::name_key;
use rowhash_core::{Result, Rows, TableDef, Vector, VectorBuilder};
use rowhash_expr::input::{ANY_TEXT, Chunk, Chunks, Dialect, Fields, Records, Span, line_breaks, quoted};

use self::layout::Layout;
pub use self::seen::Found;
use self::seen::Seen;
use self::spelling::Spelling;
use self::verdict::{Column, Judge};
use super::batches::name_of;
use super::columns::{self, Sources};
use super::design::Sample;
use super::rejects::Reject;
use super::sieve::{Fault, Job, Sieve};
use super::{FileFormat, LoadOptions, Source, Stage, bad_input, in_parallel, lock};
use crate::export::{NULL_ROW, is_guarded};

const QUOTE_HINT: &str =
    "Double each quote inside a quoted field. If the file's quotes are all data, add --no-quotes.";

pub struct TextFile<'a> {
    source: Source,
    options: &'a LoadOptions,
    form: Form,
    keeps_empty_rows: bool,
    is_lenient: bool,
    /// By the key of a column's name, once the file has been surveyed.
    spellings: Option<HashMap<Vec<u8>, Spelling>>,
    has_doubts: AtomicBool,
    notes: Vec<String>,
    counts: Counts,
}

enum Form {
    Delimited(Layout),
    JsonLines,
    /// A list, or objects of several lines each.
    JsonDocument,
}

#[derive(Default)]
struct Counts {
    skipped_rows: AtomicU64,
    null_rows: AtomicU64,
    unguarded: AtomicU64,
    quoted_nulls: AtomicU64,
    /// A line of the last chunk: its last row's, if that looks like a row of totals.
    last_row: Mutex<(u64, bool)>,
}

/// A chunk's rows.
struct Batch<'a> {
    records: Records,
    names: Cow<'a, [String]>,
    /// In JSON, for each column, the rows that lack its key.
    absent: Vec<Vec<u32>>,
}

impl<'a> TextFile<'a> {
    pub fn open(
        source: Source,
        format: FileFormat,
        table: Option<&TableDef>,
        options: &'a LoadOptions,
    ) -> Result<Self> {
        let form = match format {
            FileFormat::Csv | FileFormat::Tsv => {
                Form::Delimited(Layout::of(&source, format, table, options)?)
            }
            _ => match source.opening(source.reader()?, 4 << 10)? {
                opening if opening.is_empty() && table.is_none() => {
                    return Err(bad_input("the file is empty").within(&source.name));
                }
                opening if json::is_document(&opening) => Form::JsonDocument,
                _ => Form::JsonLines,
            },
        };
        let layout = if let Form::Delimited(layout) = &form { Some(layout) } else { None };
        // Nothing else can stand for NULL in a file of one column.
        let is_single = layout.is_some_and(|layout| match (&layout.names[..], table) {
            ([name], Some(table)) => columns::find(table, name).is_some_and(|at| table.columns[at].nullable),
            (names, _) => names.len() == 1,
        });
        // With semicolons, even 1.234 may be a thousand.
        let has_doubts =
            layout.is_some_and(|it| it.dialect.delimiter == b';') && options.decimal_mark.is_none();
        Ok(Self {
            keeps_empty_rows: options.keeps_empty_rows.unwrap_or(is_single),
            has_doubts: has_doubts.into(),
            is_lenient: false,
            spellings: None,
            notes: Vec::new(),
            counts: Counts::default(),
            source,
            options,
            form,
        })
    }

    /// For a new table: where no option could settle a doubt, the column is text.
    pub fn keep_doubtful_values_as_text(&mut self) {
        self.is_lenient = true;
    }

    pub fn is_json(&self) -> bool {
        self.layout().is_none()
    }

    fn layout(&self) -> Option<&Layout> {
        if let Form::Delimited(layout) = &self.form { Some(layout) } else { None }
    }

    pub fn has_doubts(&self) -> bool {
        self.spellings.is_none() && self.has_doubts.load(Relaxed)
    }

    /// Forgets a load that was rolled back.
    pub fn start_again(&mut self, wants_survey: bool) {
        (self.counts, self.has_doubts) = (Counts::default(), wants_survey.into());
    }

    pub fn check_columns(&self, table: &TableDef) -> Result<()> {
        self.layout().map_or(Ok(()), |layout| self.sources(table, &layout.names).map(drop))
    }

    fn sources(&self, table: &TableDef, names: &[String]) -> Result<Sources> {
        let is_lenient = self.options.ignores_extra_columns;
        let sources = match self.layout() {
            Some(layout) => columns::by_name(table, names, |at| is_lenient || layout.are_unnamed[at]),
            None => columns::present(table, names, |_| is_lenient),
        };
        sources.map_err(|error| error.within(&self.source.name))
    }

    /// Reads every field, to learn how the file is spelled. Gives the columns that a new table would have.
    pub fn survey(
        &mut self,
        table: Option<&TableDef>,
        sample: Option<&mut Sample>,
    ) -> Result<Vec<(String, Found)>> {
        // With each column, where it was first met.
        let all = Mutex::new(HashMap::<Vec<u8>, ((u64, usize), String, Seen)>::new());
        let (sample, given, is_json) =
            (sample.map(Mutex::new), Spelling::given(self.options), self.is_json());
        self.for_each_batch(Stage::Survey, |Batch { records, names, .. }| {
            for (column, name) in names.iter().enumerate() {
                let (place, seen) =
                    ((records.first_line(), column), Seen::of(&records, column, is_json, given));
                let mut all = lock(&all);
                let known = all.entry(name_key(name)).or_insert((place, name.clone(), Seen::default()));
                if known.0.0 == place.0 && known.0.1 != column {
                    let message = format!("the input has two columns named {}", quoted(name.as_bytes()));
                    return Err(bad_input(message).within(&self.source.name));
                }
                if place < known.0 {
                    (known.0, known.1) = (place, name.clone());
                }
                known.2.merge(seen);
            }
            if let Some(sample) = &sample {
                lock(sample).add(records.first_line(), records.len(), &names, |column, rows| {
                    let fields = records.fields(column);
                    Some((Fields { spans: &rows.take(fields.spans), ..fields }.texts(), ANY_TEXT))
                });
            }
            match records.misfits.first().filter(|_| table.is_none() && self.options.error_table.is_none()) {
                Some(misfit) => Err(misfit.error.clone().within(records.place(misfit.line))),
                None => Ok(()),
            }
        })?;
        let mut all = Vec::from_iter(std::mem::take(&mut *lock(&all)).into_values());
        all.sort_by_key(|&(place, ..)| place);
        let is_unnamed = |column: usize| self.layout().is_some_and(|layout| layout.are_unnamed[column]);
        let columns = Vec::from_iter(all.iter().filter_map(|((_, column), name, seen)| {
            let target = match table {
                Some(table) => Some(&table.columns[columns::find(table, name)?]),
                None if is_unnamed(*column) && seen.filled == 0 => return None,
                None => None,
            };
            Some(Column { name, seen, target })
        }));
        let (origin, delimiter) = (self.origin(), self.layout().map(|layout| layout.dialect.delimiter));
        let judge = Judge { origin: &origin, given, delimiter, is_lenient: self.is_lenient };
        let verdicts = judge.decide(&columns, &mut self.notes)?;
        let judged = || columns.iter().map(|column| column.name).zip(&verdicts);
        self.spellings = Some(judged().map(|(name, verdict)| (name_key(name), verdict.spelling)).collect());
        Ok(judged().map(|(name, verdict)| (name.into(), verdict.found)).collect())
    }

    pub fn load(&self, job: &Job) -> Result<()> {
        let table = &job.target.table;
        let fixed = self.layout().map(|layout| self.sources(table, &layout.names)).transpose()?;
        self.for_each_batch(Stage::Load, |batch| {
            let sources = fixed.clone().map_or_else(|| self.sources(table, &batch.names), Ok)?;
            self.store(job, &batch, &sources)
        })
    }

    fn store(
        &self,
        job: &Job,
        Batch { records, names, absent }: &Batch,
        sources: &[Option<usize>],
    ) -> Result<()> {
        let (table, mut sieve) = (&job.target.table, Sieve::new(job, records.first_line(), records.len()));
        let mut vectors = Vec::new();
        for (position, (column, &source)) in table.columns.iter().zip(sources).enumerate() {
            let Some(source) = source else {
                vectors.push(job.filler(position, records.len()));
                continue;
            };
            let surveyed =
                self.spellings.as_ref().and_then(|all| all.get(&name_key(&names[source])).copied());
            let mut spelling = surveyed.unwrap_or(Spelling::given(self.options));
            if self.is_json() {
                (spelling.mark, spelling.is_json) = (self.options.decimal_mark, true);
            }
            let (fields, layout) = (records.fields(source), column.data_type.layout());
            let doubt = || self.has_doubts.store(true, Relaxed);
            let mut vector =
                sieve.convert(source, layout, |rows| spelling.read(fields.part(rows), column, &doubt))?;
            if let Some(absent) = absent.get(source).filter(|it| !it.is_empty() && column.default.is_some()) {
                let mut rows = Vec::from_iter(0..records.len() as u32);
                absent.iter().for_each(|&row| rows[row as usize] = records.len() as u32);
                vector = VectorBuilder::concat(layout, [&vector, &job.filler(position, 1)].into_iter())
                    .take(&Rows::List(rows));
            }
            vectors.push(vector);
        }
        if self.has_doubts() {
            return Err(bad_input("the file's numbers or dates cannot be read without a survey")
                .within(&self.source.name));
        }
        self.refuse_unread_values(&mut sieve, records, sources);
        self.count_null_rows(&vectors, sources);
        self.note_last_row(records, names.len());

        let reject = |line, column, error, record: &[u8]| Reject {
            file: self.source.name.clone(),
            unit: self.unit(),
            line,
            column,
            error,
            record: record.into(),
        };
        let misfits = records.misfits.iter().map(|it| reject(it.line, None, it.error.clone(), &it.record));
        sieve.finish(vectors, misfits.collect(), |Fault { row, column, error }| {
            let line = column.map_or_else(|| records.line(row), |column| records.line_of_field(column, row));
            reject(
                line,
                column.and_then(|column| name_of(table, sources, column)),
                error,
                records.record(row),
            )
        })
    }

    /// A column that has no name must have no values either.
    fn refuse_unread_values(&self, sieve: &mut Sieve, records: &Records, sources: &[Option<usize>]) {
        let Some(layout) = self.layout().filter(|_| !self.options.ignores_extra_columns) else { return };
        for column in
            (0..layout.names.len()).filter(|&at| layout.are_unnamed[at] && !sources.contains(&Some(at)))
        {
            for (row, field) in records.fields(column).iter().enumerate() {
                let Some(text) = field.filter(|text| !text.trim_ascii().is_empty()) else { continue };
                let message =
                    format!("field {} has the value {}, and belongs to no column", column + 1, quoted(text));
                let error = bad_input(message).hint("To leave it out, add --ignore-extra-columns.");
                sieve.refuse(Fault { row, column: Some(column), error });
            }
        }
    }

    fn count_null_rows(&self, vectors: &[Vector], sources: &[Option<usize>]) {
        let read =
            || vectors.iter().zip(sources).filter(|(_, source)| source.is_some()).map(|(vector, _)| vector);
        if read().all(|vector| vector.nulls.is_some()) {
            let rows = (0..vectors[0].len()).filter(|&row| read().all(|vector| vector.is_null(row)));
            self.counts.null_rows.fetch_add(rows.count() as u64, Relaxed);
        }
    }

    fn note_last_row(&self, records: &Records, columns: usize) {
        let Some(row) = records.len().checked_sub(1).filter(|_| !self.is_json()) else { return };
        let first = (0..columns).find_map(|column| records.fields(column).get(row)).unwrap_or_default();
        let is_total = spelling::is_total(&String::from_utf8_lossy(first.trim_ascii()));
        let mut last = lock(&self.counts.last_row);
        *last = (*last).max((if is_total { records.line(row) } else { records.first_line() }, is_total));
    }

    pub fn notes(&self) -> Vec<String> {
        let Counts { skipped_rows, null_rows, unguarded, quoted_nulls, last_row } = &self.counts;
        let (line, is_total) = *lock(last_row);
        let total = is_total.then(|| {
            format!("{} {line} looks like a row of totals, and was read as any other.", self.origin())
        });
        let counted = [
            (skipped_rows, "empty rows, which were skipped", ""),
            (
                null_rows,
                "rows that are NULL in every column",
                if self.keeps_empty_rows { " --empty-rows skip leaves out empty ones." } else { "" },
            ),
            (
                unguarded,
                "formulas guarded by an apostrophe, which was taken off",
                " --keep-apostrophes keeps it.",
            ),
            (
                quoted_nulls,
                "every field in quotes, so its empty ones are NULL",
                " --keep-empty-strings keeps them.",
            ),
        ];
        let counted = counted.into_iter().filter(|(count, ..)| count.load(Relaxed) > 0);
        let counted = counted.map(|(count, what, more)| {
            format!("{} has {what}: {}.{more}", self.source.name, count.load(Relaxed))
        });
        self.layout()
            .iter()
            .flat_map(|layout| &layout.notes)
            .chain(&self.notes)
            .cloned()
            .chain(counted)
            .chain(total)
            .collect()
    }

    fn unit(&self) -> &'static str {
        if matches!(self.form, Form::JsonDocument) { "object" } else { "line" }
    }

    fn origin(&self) -> String {
        format!("{}, {}", self.source.name, self.unit())
    }

    /// Calls `work` from every thread.
    fn for_each_batch(&self, stage: Stage, work: impl Fn(Batch) -> Result<()> + Sync) -> Result<()> {
        let mut reader = self.source.pass(stage, self.options.progress.as_ref())?;
        let lines = Dialect { delimiter: b',', quoted: false, spaced: false };
        let (dialect, (offset, line)) = self.layout().map_or((lines, (0, 1)), |it| (it.dialect, it.start));
        io::copy(&mut reader.by_ref().take(offset), &mut io::sink())
            .map_err(|it| self.source.unreadable(&it))?;
        if let Form::JsonDocument = self.form {
            reader = Box::new(json::OnLines::new(reader));
        }
        in_parallel(Chunks::new(&self.origin(), reader, dialect, line), |chunk| {
            let chunk = chunk?;
            self.refuse_undecoded(&chunk)?;
            let mut batch = match self.layout() {
                None => json::split(chunk)?,
                Some(Layout { names, .. }) => Batch {
                    records: Records::split_by(chunk, dialect, names.len(), self.keeps_empty_rows)?,
                    names: names.into(),
                    absent: Vec::new(),
                },
            };
            let uncounted = Counts::default();
            let counts = if stage == Stage::Load { &self.counts } else { &uncounted };
            counts.skipped_rows.fetch_add(batch.records.blank_lines, Relaxed);
            self.clean(&mut batch, counts);
            for misfit in
                batch.records.misfits.iter_mut().filter(|it| it.error.message().starts_with("a quoted field"))
            {
                misfit.error = misfit.error.clone().hint(QUOTE_HINT);
            }
            work(batch)
        })
    }

    /// The decoder writes U+FFFD for bytes that are not of the encoding.
    fn refuse_undecoded(&self, chunk: &Chunk) -> Result<()> {
        let found = self
            .source
            .encoding
            .and_then(|it| Some((it, memmem::find(&chunk.bytes, "\u{FFFD}".as_bytes())?)));
        found.map_or(Ok(()), |(encoding, at)| {
            let place = format!("{} {}", chunk.origin, chunk.line + line_breaks(&chunk.bytes[..at]));
            Err(bad_input(format!("the text is not {}", encoding.name()))
                .hint("Check --encoding.")
                .within(place))
        })
    }

    /// Makes NULLs of what stands for them, and undoes what an export added.
    fn clean(&self, Batch { records, names, .. }: &mut Batch, counts: &Counts) {
        let LoadOptions { nulls, keeps_apostrophes, keeps_empty_strings, .. } = self.options;
        let is_empty_null = !keeps_empty_strings && self.layout().is_some_and(|layout| layout.quotes_all);
        let is_delimited = !self.is_json();
        let has_marks = || is_delimited && memchr2(b'\'', b'\\', records.fields(0).bytes).is_some();
        if nulls.is_empty() && !is_empty_null && !has_marks() {
            return;
        }
        for column in 0..names.len() {
            let (fields, mut unguarded, mut quoted_nulls) = (records.fields(column), 0, 0);
            let change = |(row, &span): (usize, &Span)| {
                let text = span.of(fields.bytes)?;
                let is_alone = || (1..names.len()).all(|other| records.fields(other).spans[row].is_null());
                match text.first() {
                    _ if nulls.iter().any(|word| word.as_bytes() == text.trim_ascii()) => {}
                    None if is_empty_null => quoted_nulls += 1,
                    Some(b'\'') if is_delimited && !keeps_apostrophes && is_guarded(text) => {
                        unguarded += 1;
                        return Some((row, Span::new(span.start() + 1, span.start() + span.len())));
                    }
                    Some(b'\\')
                        if column == 0 && text == NULL_ROW && !fields.is_quoted(row) && is_alone() => {}
                    _ => return None,
                }
                Some((row, Span::NULL))
            };
            for (row, span) in Vec::from_iter(fields.spans.iter().enumerate().filter_map(change)) {
                records.replace(column, row, span);
            }
            counts.unguarded.fetch_add(unguarded, Relaxed);
            counts.quoted_nulls.fetch_add(quoted_nulls, Relaxed);
        }
    }
}
