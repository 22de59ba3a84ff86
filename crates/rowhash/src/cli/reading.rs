//! The options by which `load` and `advise` read files, and their progress bar.

use std::sync::Arc;

use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use indicatif::{ProgressBar, ProgressStyle};
use rowhash::LoadOptions;
use rowhash::load::{DateOrder, DecimalMark, Progress, Stage};

use super::output;

#[derive(Args)]
pub struct Reading {
    /// Of text with no byte-order mark, such as windows-1252 or shift_jis [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// The character between fields, or "tab" [default: from the first lines]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Double quotes are data, and enclose no field
    #[arg(long)]
    no_quotes: bool,
    /// The first line names the columns
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first line is a row, and columns are in the table's order
    #[arg(long)]
    no_header: bool,
    /// Lines above the header or the first row [default: any title that is found]
    #[arg(long, value_name = "N")]
    skip: Option<u64>,
    /// The decimal mark, which settles 1,234 [default: from the other numbers]
    #[arg(long, value_enum, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// The order that settles 03/04/2021 [default: from the other dates]
    #[arg(long, value_enum, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// Read a year of two digits as this year or one of the 99 after it
    #[arg(long, value_name = "YEAR", value_parser = clap::value_parser!(u16).range(1000..=9900))]
    years_from: Option<u16>,
    /// A word that stands for NULL; may be repeated
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    null: Vec<String>,
    /// What a row with no values is [default: skip, but null in a file of one column]
    #[arg(long, value_enum, value_name = "ACTION")]
    empty_rows: Option<EmptyRows>,
    /// Leave out the file's columns that the table lacks
    #[arg(long)]
    ignore_extra_columns: bool,
    /// Keep the apostrophe of text such as '=1+1, with which an export guards a formula
    #[arg(long)]
    keep_apostrophes: bool,
    /// Read "" as the empty string even in a file that quotes every field
    #[arg(long)]
    keep_empty_strings: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum EmptyRows {
    Skip,
    Null,
}

impl Reading {
    /// Calls `work` while a progress bar shows. `verb` is what it says of a file's last pass.
    pub fn with_options<T>(&self, verb: &'static str, work: impl FnOnce(LoadOptions) -> T) -> T {
        let bar = Arc::new(Bar::new(verb));
        let outcome = work(self.options(bar.clone()));
        bar.0.finish_and_clear();
        outcome
    }

    fn options(&self, bar: Arc<Bar>) -> LoadOptions {
        LoadOptions {
            encoding: self.encoding,
            header: (self.header || self.no_header).then_some(self.header),
            delimiter: self.delimiter,
            has_no_quoting: self.no_quotes,
            skip: self.skip,
            decimal_mark: self.decimal,
            date_order: self.date_order,
            years_from: self.years_from,
            nulls: self.null.clone(),
            keeps_empty_rows: self.empty_rows.map(|rows| rows == EmptyRows::Null),
            ignores_extra_columns: self.ignore_extra_columns,
            keeps_apostrophes: self.keep_apostrophes,
            keeps_empty_strings: self.keep_empty_strings,
            progress: if bar.0.is_hidden() { None } else { Some(bar) },
            ..LoadOptions::default()
        }
    }
}

/// It is drawn on standard error, if that is a terminal.
struct Bar(ProgressBar, &'static str);

impl Bar {
    fn new(verb: &'static str) -> Self {
        let template = "{spinner} {prefix} {wide_bar} {bytes}/{total_bytes} {elapsed}";
        Self(
            ProgressBar::no_length().with_style(ProgressStyle::with_template(template).expect("it is valid")),
            verb,
        )
    }
}

impl Progress for Bar {
    fn start(&self, stage: Stage, file: &str, bytes: u64) {
        let verb = if stage == Stage::Survey { "Surveying" } else { self.1 };
        self.0.set_length(bytes);
        self.0.set_position(0);
        self.0.set_prefix(format!("{verb} {}", output::visible(file)));
        // Rows are sorted and stored after the last byte is read.
        self.0.enable_steady_tick(std::time::Duration::from_millis(100));
    }

    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }
}

pub fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("expected a name such as windows-1252, latin1, utf-16le or gbk")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected \"tab\", or one ASCII character that is not a quote or a line break"),
    }
}
