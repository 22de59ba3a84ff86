//! What a load may be told. Whatever is `None` is taken from each file.

use std::sync::Arc;

use clap::ValueEnum;
use encoding_rs::Encoding;

#[derive(Clone, Default)]
pub struct LoadOptions {
    pub format: Option<FileFormat>,
    /// Of text that has no byte-order mark. `None` is UTF-8.
    pub encoding: Option<&'static Encoding>,
    /// Whether the first line names the columns.
    pub header: Option<bool>,
    /// The ASCII character between fields.
    pub delimiter: Option<u8>,
    /// Whether a double quote is a character like any other.
    pub has_no_quoting: bool,
    /// The lines above the header or the first row.
    pub skip: Option<u64>,
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// The first of the hundred years that two digits stand for.
    pub years_from: Option<u16>,
    /// Words that stand for NULL.
    pub nulls: Vec<String>,
    /// Whether a record with no values is a row of NULLs. `None` makes it one only in a file of one column.
    pub keeps_empty_rows: Option<bool>,
    /// Whether columns that the table lacks are left unread, and are no error.
    pub ignores_extra_columns: bool,
    /// Whether `'=1+1` keeps the apostrophe with which an export guards a formula.
    pub keeps_apostrophes: bool,
    /// Whether `""` is the empty string even in a file that quotes every field.
    pub keeps_empty_strings: bool,
    /// The table for rows that do not fit. Without one they fail the load.
    pub error_table: Option<String>,
    pub progress: Option<Arc<dyn Progress>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum FileFormat {
    Csv,
    Tsv,
    /// One object on each line
    Jsonl,
    /// A list of objects
    Json,
    Parquet,
}

impl FileFormat {
    /// `extension` is in lower case.
    pub fn of_extension(extension: &str) -> Option<Self> {
        Some(match extension {
            "csv" | "tbl" | "psv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "jsonl" | "ndjson" => Self::Jsonl,
            "json" => Self::Json,
            "parquet" | "pq" => Self::Parquet,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DecimalMark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

/// Hears how a load gets on, from any thread.
pub trait Progress: Send + Sync {
    /// A pass begins over a file of this many bytes.
    fn start(&self, stage: Stage, file: &str, bytes: u64);

    fn advance(&self, bytes: u64);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Finding its types, or how it writes numbers and dates.
    Survey,
    Load,
}
