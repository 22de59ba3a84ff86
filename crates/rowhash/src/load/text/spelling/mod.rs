//! Numbers and dates as people and spreadsheets write them, rewritten as SQL reads them.
//!
//! Invariant: a value that has two readings is never read without a [`Spelling`] that picks one.

pub mod dates;
pub mod numbers;

use rowhash_core::vector::Pool;
use rowhash_core::{Code, ColumnDef, DataType, Error, Result, Vector};
use rowhash_expr::input::{Fields, from_text, quoted};

use self::dates::Lack;
use crate::load::{DateOrder, DecimalMark, LoadOptions};

/// How a column is written, as far as that is known.
#[derive(Clone, Copy)]
pub struct Spelling {
    pub mark: Option<DecimalMark>,
    pub order: Option<DateOrder>,
    /// Whether the user gave the order, which then outranks a column's FORMAT.
    pub is_order_given: bool,
    pub years_from: Option<u16>,
    /// In JSON only a string can have a decimal comma.
    pub is_json: bool,
}

impl Spelling {
    pub fn given(options: &LoadOptions) -> Self {
        let LoadOptions { decimal_mark: mark, date_order: order, years_from, .. } = *options;
        Self { mark, order, is_order_given: order.is_some(), years_from, is_json: false }
    }

    /// Converts fields to a column's type. `doubt` is called for a value that a fuller spelling would explain.
    pub fn read(self, fields: Fields, column: &ColumnDef, doubt: &dyn Fn()) -> Result<Vector> {
        let to = column.data_type;
        // SQL would read its years as 19xx, so such a FORMAT gives only the order.
        if let Some(own) = order_with_short_year(column) {
            let order = self.order.filter(|_| self.is_order_given).or(Some(own));
            return Self { order, is_order_given: true, ..self }.read(fields, &ColumnDef::new("", to), doubt);
        }
        let is_overruled = match to {
            _ if to.is_numeric() => self.mark == Some(DecimalMark::Comma),
            _ => self.is_order_given && has_own_order(column),
        };
        let as_written = (!is_overruled)
            .then(|| fields.plain(column).map_or_else(|| from_text(fields.iter(), column), Ok));
        let is_time = matches!(to, DataType::Date | DataType::Time { .. } | DataType::Timestamp { .. });
        match as_written {
            Some(Ok(vector)) => Ok(vector),
            Some(Err(error)) if has_own_order(column) => {
                Err(error.hint("The column's FORMAT says how to read it, unless you add --date-order."))
            }
            Some(Err(error)) if !to.is_numeric() && !is_time => Err(error),
            _ => self.read_rewritten(fields, column, doubt),
        }
    }

    fn read_rewritten(self, fields: Fields, column: &ColumnDef, doubt: &dyn Fn()) -> Result<Vector> {
        let (to, mut pool, mut rewritten) = (column.data_type, Pool::default(), Vec::new());
        for (row, field) in fields.iter().enumerate() {
            let text = str::from_utf8(field.unwrap_or_default()).unwrap_or_default().trim();
            rewritten.clear();
            let is_rewritten = match to {
                _ if text.is_empty() => Ok(true),
                _ if to.is_numeric() => {
                    let mark = self.mark.filter(|_| !self.is_json || fields.is_quoted(row));
                    Self { mark, ..self }.number(text, to, &mut rewritten, doubt)
                }
                _ => self.time(text, to, &mut rewritten, doubt),
            };
            let is_rewritten = is_rewritten.map_err(|error| error.at_row(row))?;
            pool.push(if is_rewritten { &rewritten } else { text.as_bytes() });
        }
        from_text(pool.iter().map(Some), &ColumnDef::new("", to)).map_err(|error| {
            let text = error.row().map_or(&[][..], |row| pool.get(row as u32));
            match hint(str::from_utf8(text).unwrap_or_default(), to) {
                Some(hint) => error.hint(hint),
                None => error,
            }
        })
    }

    fn number(self, text: &str, to: DataType, out: &mut Vec<u8>, doubt: &dyn Fn()) -> Result<bool> {
        let truth = ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text));
        if let Some(truth) = truth.filter(|_| to == DataType::ByteInt) {
            out.push(b'0' + truth as u8);
            return Ok(true);
        }
        let shown = || quoted(text.as_bytes());
        let refuse = |message| Err(Error::new(Code::BadCharacterInColumn, message).hint(DECIMAL_HINT));
        let reads = |mark| numbers::rewrite(text, mark, &mut Vec::new()).is_some();
        match self.mark {
            None if text.contains(',') && reads(DecimalMark::Comma) => {
                doubt();
                refuse(format!("{} has a comma, which may or may not be its decimal mark", shown()))
            }
            mark if let Some(shape) = numbers::rewrite(text, mark.unwrap_or(DecimalMark::Point), out) => {
                // Only a survey shows that the column has no other currency.
                if shape.currencies != 0 {
                    doubt();
                }
                Ok(true)
            }
            Some(DecimalMark::Comma) if text.contains(['.', ',']) => {
                refuse(format!("{} is not a number with a decimal comma", shown()))
            }
            Some(DecimalMark::Point) if reads(DecimalMark::Comma) => {
                refuse(format!("{} is not a number with a decimal point", shown()))
            }
            None if reads(DecimalMark::Comma) => {
                doubt();
                Ok(false)
            }
            _ => Ok(false),
        }
    }

    fn time(self, text: &str, to: DataType, out: &mut Vec<u8>, doubt: &dyn Fn()) -> Result<bool> {
        let unparted = || dates::six_digits(text).filter(|_| self.is_order_given);
        let Some(written) = dates::parse(text).or_else(unparted) else { return Ok(false) };
        let shown = || quoted(text.as_bytes());
        let code = if to == DataType::Date { Code::InvalidDateInColumn } else { Code::InvalidTimestamp };
        match written.day.map(|day| day.civil(self)).transpose() {
            Ok(day) => written.write(day, out),
            Err(Lack::Order) => {
                doubt();
                let message = format!("{} does not show the order of its day and month", shown());
                return Err(Error::new(code, message).hint(ORDER_HINT));
            }
            Err(Lack::Century) => {
                return Err(
                    Error::new(code, format!("{} has a year of two digits", shown())).hint(CENTURY_HINT)
                );
            }
            Err(Lack::Day) => {
                let first = match self.order {
                    Some(DateOrder::Dmy) => " with the day first",
                    Some(DateOrder::Mdy) => " with the month first",
                    _ => "",
                };
                return Err(Error::new(code, format!("{} is not a valid date{first}", shown())));
            }
        }
        Ok(true)
    }
}

pub const DECIMAL_HINT: &str = "Name the file's decimal mark with --decimal point or --decimal comma.";
pub const ORDER_HINT: &str =
    "Add --date-order dmy if the day comes first, or --date-order mdy if the month does.";
pub const CENTURY_HINT: &str =
    "Name the first year that it may be, as in --years-from 1950, and add --date-order dmy, mdy or ymd.";

/// The FORMAT of a column of dates, in upper case and without its separators.
fn format_letters(column: &ColumnDef) -> Option<String> {
    let is_dated = matches!(column.data_type, DataType::Date | DataType::Timestamp { .. });
    let format = column.attributes.format.as_deref().filter(|_| is_dated)?;
    let letters = format.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_uppercase());
    Some(letters.filter(|&c| c != 'B').collect())
}

/// Whether the column's FORMAT reads dates in some order other than ISO's.
pub fn has_own_order(column: &ColumnDef) -> bool {
    format_letters(column).is_some_and(|letters| !letters.starts_with("YYYYM") && !letters.starts_with("Y4M"))
}

/// The order of the column's FORMAT, if that has a day, a month and a year of two digits.
fn order_with_short_year(column: &ColumnDef) -> Option<DateOrder> {
    let letters = format_letters(column).filter(|letters| !letters.contains("YYYY"))?;
    let month = letters.find("MM").or(letters.find("M3")).or(letters.find("M4"))?;
    Some(match (letters.find("YY")? < month, letters.find("DD")? < month) {
        (true, _) => DateOrder::Ymd,
        (false, true) => DateOrder::Dmy,
        (false, false) => DateOrder::Mdy,
    })
}

pub fn is_total(text: &str) -> bool {
    ["total", "totals", "grand total", "sum"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text.trim_end_matches(':')))
}

/// What may lie behind a value that is not of its column's type.
pub fn hint(text: &str, to: DataType) -> Option<String> {
    let is_any = |words: &str| words.split(' ').any(|word| word.eq_ignore_ascii_case(text));
    let is_date = matches!(to, DataType::Date | DataType::Timestamp { .. });
    if is_any(r"null \N na n/a #n/a nan nat none nil - . ?") {
        Some(format!("If it stands for NULL, add --null '{text}'."))
    } else if is_date && text.parse().is_ok_and(|serial: f64| (1.0..100_000.0).contains(&serial)) {
        Some("It may be a spreadsheet's serial number. Format the cells as dates, and save again.".into())
    } else if is_total(text) {
        Some("Remove the row of totals, or set it aside with --errors TABLE.".into())
    } else {
        None
    }
}
