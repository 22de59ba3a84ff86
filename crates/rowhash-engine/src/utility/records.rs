//! Splits lines into the fields that a USING clause declares.
//!
//! Invariant: a record gives exactly those fields, whole, or it has a fault.

use std::borrow::Cow;
use std::cell::OnceCell;

use rowhash_core::{Code, DataType, Error, Result};
use rowhash_expr::input::{ANY_TEXT, Dialect, Fields, Record, Span, Splitter, line_breaks, quoted};
use rowhash_sql::ast::Statement;
use serde::{Deserialize, Serialize};

/// Whole lines of a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Records {
    /// The number of the first, from 1.
    pub first: u64,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordFormat {
    /// `None` if each field is as wide as its CHAR type.
    pub delimited: Option<Delimited>,
    /// For each of the first so many fields, the text that stands for NULL.
    pub null_if: Vec<Option<String>>,
}

/// VARTEXT. An empty field is NULL.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delimited {
    pub delimiter: String,
    /// Whether a field may stand in double quotes.
    pub is_quoted: bool,
    /// What is taken off the start of each field, and off its end.
    pub trimmed: [Option<u8>; 2],
}

impl RecordFormat {
    /// The splitter takes a delimiter of one byte. NUL, which no record has, stands for any other.
    pub fn dialect(&self) -> Dialect {
        let (delimiter, quoted) = match &self.delimited {
            Some(it) if it.delimiter.len() == 1 => (it.delimiter.as_bytes()[0], it.is_quoted),
            _ => (0, false),
        };
        Dialect { delimiter, quoted, spaced: false }
    }

    pub fn check(&self) -> Result<()> {
        let Some(Delimited { delimiter, is_quoted, trimmed }) = &self.delimited else { return Ok(()) };
        let fault = if delimiter.is_empty() || delimiter.contains(['\0', '\r', '\n']) {
            "a delimiter cannot be empty or have a line break"
        } else if *is_quoted && (delimiter.len() > 1 || delimiter == "\"") {
            "with QUOTE, the delimiter must be one ASCII character, and no quote"
        } else if !trimmed.iter().flatten().all(u8::is_ascii) {
            "only an ASCII character can be trimmed"
        } else {
            return Ok(());
        };
        Err(Error::new(Code::BadInput, fault))
    }
}

/// A request that starts with USING, and the form of the records that give its values.
pub struct Using {
    pub(super) statement: Statement,
    format: RecordFormat,
    pub(super) fields: Vec<Field>,
}

pub(super) struct Field {
    pub name: String,
    /// Of its values as they are read.
    pub data_type: DataType,
    length: usize,
    null_if: Option<String>,
}

/// Why a record gives no row.
pub(super) struct Fault {
    /// Its place in the [`Split`].
    pub record: usize,
    pub field: Option<usize>,
    pub error: Error,
}

/// Some records. The fields of one that has a fault mean nothing.
pub(super) struct Split<'a> {
    /// The text, and then copies of the fields that had doubled quotes.
    bytes: Cow<'a, [u8]>,
    /// A field's values start at each multiple of `stride`.
    spans: Vec<Span>,
    stride: usize,
    /// Each record's place.
    pub lines: Vec<Span>,
    /// The number of the text's first line, and of each record's once that is asked for.
    first: u64,
    numbers: OnceCell<Vec<u64>>,
    /// In order.
    pub faults: Vec<Fault>,
}

impl Split<'_> {
    pub fn line(&self, record: usize) -> u64 {
        let numbers = self.numbers.get_or_init(|| {
            let numbers = self.lines.iter().scan((0, self.first), |(at, number), line| {
                *number = number.saturating_add(line_breaks(&self.bytes[*at..line.start()]));
                *at = line.start();
                Some(*number)
            });
            numbers.collect()
        });
        numbers[record]
    }

    pub fn field(&self, position: usize) -> Fields<'_> {
        Fields { bytes: &self.bytes, spans: &self.spans[position * self.stride..][..self.lines.len()] }
    }
}

impl Using {
    /// Refuses a field whose type cannot be read from such records.
    pub fn new(request: &str, format: &RecordFormat) -> Result<Self> {
        let statement = rowhash_sql::parse_in_mode(request, true)?.pop();
        let Some(Statement::Using(using)) = &statement else {
            return Err(Error::new(Code::BadInput, "a request that takes records must start with USING"));
        };
        format.check()?;
        let fields = using.parameters.iter().enumerate().map(|(position, parameter)| {
            let (name, declared) = (&parameter.name, parameter.phrases.data_type.unwrap_or(DataType::Null));
            let (data_type, length) = match (declared, format.delimited.is_some()) {
                (DataType::VarChar { length, .. } | DataType::VarByte { length }, true) => (declared, length),
                (DataType::Char { length, .. }, false) => (ANY_TEXT, length),
                (DataType::Date, false) => (ANY_TEXT, "YYYY-MM-DD".len() as u32),
                (_, is_delimited) => {
                    let (form, wanted) = if is_delimited { ("VARTEXT", "VARCHAR") } else { ("TEXT", "CHAR") };
                    let message = format!("field {name} is {declared}, which {form} records do not hold");
                    return Err(Error::new(Code::RecordMismatch, message).hint(format!(
                        "Declare it {wanted}. The request converts it to its column's type."
                    )));
                }
            };
            let null_if = format.null_if.get(position).cloned().flatten();
            Ok(Field { name: name.text.clone(), data_type, length: length as usize, null_if })
        });
        let fields = fields.collect::<Result<_>>()?;
        Ok(Self { statement: statement.expect("it has just matched"), format: format.clone(), fields })
    }

    pub(super) fn body(&self) -> &[Statement] {
        if let Statement::Using(using) = &self.statement { &using.body } else { &[] }
    }

    /// Whether it does nothing but change rows, so that [`crate::Session::iterate`] can run it.
    pub fn only_changes_rows(&self) -> bool {
        self.body().iter().all(|it| matches!(it.command(), "INSERT" | "UPDATE" | "DELETE" | "MERGE"))
    }

    /// Whether a line is no record. Where there is one field, an empty line is its NULL.
    #[inline]
    pub fn skips(&self, line: &[u8]) -> bool {
        match (line, &self.format.delimited) {
            // DOS ends a file with Ctrl-Z.
            (b"\x1A", _) => true,
            (_, None) => line.is_empty(),
            (_, Some(it)) => {
                let is_blank = |&byte: &u8| byte == b' ' && it.delimiter != " ";
                line.iter().all(is_blank) && self.fields.len() > 1
            }
        }
    }

    /// Gives `each` the records, `rows_max` at a time.
    pub(super) fn split(
        &self,
        records: &Records,
        rows_max: usize,
        mut each: impl FnMut(Split) -> Result<()>,
    ) -> Result<()> {
        let long = self.long_delimiter();
        let text = long.map_or(Cow::Borrowed(&*records.text), |long| records.text.replace(long, "\0").into());
        let (bytes, dialect, count) = (text.as_bytes(), self.format.dialect(), self.fields.len());
        let mut splitter = Splitter::new(bytes, dialect);
        let stride = (line_breaks(bytes) as usize + 1).min(rows_max.max(1));
        while splitter.position() < bytes.len() {
            let mut spans = vec![Span::NULL; stride * (count + 1)];
            let (mut lines, mut faults) = (Vec::with_capacity(stride), Vec::new());
            while lines.len() < stride {
                let row = lines.len();
                let Some(record) =
                    splitter.record(|field, span| spans[field.min(count) * stride + row] = span)
                else {
                    break;
                };
                let line = record.span.of(bytes).unwrap_or_default();
                if !self.skips(line) {
                    let read = match self.format.delimited {
                        Some(_) => self.check_count(&record, spans[count * stride + row]),
                        None => {
                            self.cut(&text, record.span, |field, span| spans[field * stride + row] = span)
                        }
                    };
                    faults.extend(read.err().map(|error| Fault { record: row, field: None, error }));
                    lines.push(record.span);
                }
            }
            let mut all = Cow::Borrowed(bytes);
            if dialect.quoted {
                for span in spans.iter_mut().filter(|span| !span.is_null() && span.start() >= bytes.len()) {
                    let start = all.len();
                    all.to_mut().extend_from_slice(splitter.text(*span).unwrap_or_default());
                    *span = Span::new(start, all.len());
                }
            }
            let (first, numbers) = (records.first, OnceCell::new());
            let mut split = Split { bytes: all, spans, stride, lines, first, numbers, faults };
            self.refine(&mut split);
            if !split.lines.is_empty() {
                each(split)?;
            }
        }
        Ok(())
    }

    fn long_delimiter(&self) -> Option<&str> {
        self.format.delimited.as_ref().map(|it| &*it.delimiter).filter(|delimiter| delimiter.len() > 1)
    }

    /// A record as the file has it.
    pub(super) fn text(&self, split: &Split, record: usize) -> String {
        let text = String::from_utf8_lossy(split.lines[record].of(&split.bytes).unwrap_or_default());
        self.long_delimiter().map_or_else(|| text.to_string(), |long| text.replace('\0', long))
    }

    /// A delimiter may follow the last field. `extra` is what then stands after it.
    #[inline]
    fn check_count(&self, record: &Record, extra: Span) -> Result<()> {
        let (found, wanted) = (record.fields, self.fields.len());
        if record.flaw.is_none() && (found == wanted || found == wanted + 1 && extra.is_null()) {
            return Ok(());
        }
        if record.flaw.is_some() {
            return Err(Error::new(Code::RecordMismatch, "a field does not end at its closing quote"));
        }
        let delimiter = self.format.delimited.as_ref().map_or("", |it| &it.delimiter);
        let hint = match found < wanted {
            true => format!("Check that {delimiter:?} separates them, and that no value has a line break."),
            false => {
                format!("If values in quotes have a {delimiter:?}, add QUOTE OPTIONAL after the delimiter.")
            }
        };
        Err(Error::new(Code::RecordMismatch, format!("expected {wanted} fields and found {found}"))
            .hint(hint))
    }

    /// Gives `take` the fields of a record of fixed width, which counts in characters.
    fn cut(&self, text: &str, record: Span, mut take: impl FnMut(usize, Span)) -> Result<()> {
        let (mut at, end) = (record.start(), record.start() + record.len());
        let (line, is_ascii) = (&text[at..end], text[at..end].is_ascii());
        let mismatch = || {
            let (found, wanted) =
                (line.chars().count(), self.fields.iter().map(|it| it.length).sum::<usize>());
            Error::new(Code::RecordMismatch, format!("expected {wanted} characters and found {found}"))
        };
        for (position, field) in self.fields.iter().enumerate() {
            let ends = || text[at..end].char_indices().map(|(at, _)| at).chain([end - at]);
            let length = if is_ascii { Some(field.length) } else { ends().nth(field.length) };
            let length = length.filter(|length| at + length <= end).ok_or_else(mismatch)?;
            take(position, Span::new(at, at + length));
            at += length;
        }
        if text[at..end].bytes().all(|byte| byte == b' ') { Ok(()) } else { Err(mismatch()) }
    }

    /// Applies TRIM and NULLIF, and refuses values that are longer than their fields.
    fn refine(&self, Split { bytes, spans, stride, lines, faults, .. }: &mut Split) {
        let (trimmed, is_quoted) =
            self.format.delimited.as_ref().map_or(([None; 2], false), |it| (it.trimmed, it.is_quoted));
        for (position, (field, spans)) in self.fields.iter().zip(spans.chunks_mut(*stride)).enumerate() {
            let spans = &mut spans[..lines.len()];
            if trimmed != [None; 2] || field.null_if.is_some() {
                spans.iter_mut().for_each(|span| *span = field.refined(bytes, *span, trimmed));
            } else if is_quoted {
                spans.iter_mut().filter(|span| span.is_empty()).for_each(|span| *span = Span::NULL);
            }
            if spans.iter().map(|span| span.len()).max() <= Some(field.length) {
                continue;
            }
            for (record, span) in spans.iter().enumerate().filter(|(_, span)| span.len() > field.length) {
                let value = span.of(bytes).unwrap_or_default();
                if field.data_type.is_bytes() || String::from_utf8_lossy(value).chars().count() > field.length
                {
                    let Field { name, data_type, .. } = field;
                    let message =
                        format!("{} is too long for field \"{name}\", a {data_type}", quoted(value));
                    let error = Error::new(Code::RecordMismatch, message);
                    faults.push(Fault { record, field: Some(position), error });
                }
            }
        }
        faults.sort_by_key(|fault| fault.record);
        faults.dedup_by_key(|fault| fault.record);
    }
}

impl Field {
    fn refined(&self, bytes: &[u8], span: Span, [leading, trailing]: [Option<u8>; 2]) -> Span {
        let Some(value) = span.of(bytes) else { return span };
        let start = value.iter().take_while(|&&byte| Some(byte) == leading).count();
        let end =
            value.len() - value[start..].iter().rev().take_while(|&&byte| Some(byte) == trailing).count();
        let is_null = |null: &String| null.as_bytes().trim_ascii_end() == value[start..end].trim_ascii_end();
        match start == end || self.null_if.as_ref().is_some_and(is_null) {
            true => Span::NULL,
            false => Span::new(span.start() + start, span.start() + end),
        }
    }
}
