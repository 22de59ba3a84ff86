//! Decides how each column of a file spells its numbers and dates, from all that has been seen of the file.
//!
//! An option decides first, then the column's own values, and then the file's other columns if they agree.
//!
//! Invariant: if nothing decides and some value has two readings, that is an error that names the value.

use std::cmp::Ordering;

use rowhash_core::{Code, ColumnDef, DataType, Error, Result};
use rowhash_expr::input::quoted;

use super::seen::{Found, Kind, MARKS, ORDERS, Seen};
use super::spelling::numbers::{CURRENCIES, Shape};
use super::spelling::{self, CENTURY_HINT, DECIMAL_HINT, ORDER_HINT, Spelling};
use crate::load::{DateOrder, DecimalMark};

/// A file's column, and the table's that it fills unless the table is new.
pub struct Column<'a> {
    pub name: &'a str,
    pub seen: &'a Seen,
    pub target: Option<&'a ColumnDef>,
}

pub struct Judge<'a> {
    /// The file's name and what its lines are called.
    pub origin: &'a str,
    pub given: Spelling,
    /// `None` for JSON.
    pub delimiter: Option<u8>,
    /// Whether a new column that is in doubt is text, and no error.
    pub is_lenient: bool,
}

pub struct Verdict {
    pub spelling: Spelling,
    pub found: Found,
}

/// The one of two that more values fit.
fn ahead<T: Copy>(choices: [T; 2], counts: [u64; 2]) -> Option<T> {
    match counts[0].cmp(&counts[1]) {
        Ordering::Greater => Some(choices[0]),
        Ordering::Less => Some(choices[1]),
        Ordering::Equal => None,
    }
}

/// Whether some value has dots between its thousands, if its decimal mark is a comma.
fn has_dots(seen: &Seen) -> bool {
    seen.doubtful_numbers[0].is_some() || seen.numbers[1].0 > seen.numbers[0].0
}

fn unanimous<T: PartialEq>(mut votes: impl Iterator<Item = T>) -> Option<T> {
    votes.next().filter(|first| votes.all(|vote| vote == *first))
}

impl Column<'_> {
    fn has_numbers(&self) -> bool {
        let is_all = |&(count, shape): &(u64, Shape)| count == self.seen.filled && !shape.is_code;
        self.target.map_or_else(|| self.seen.numbers.iter().any(is_all), |it| it.data_type.is_numeric())
    }

    fn has_dates(&self) -> bool {
        let is_dated = |column: &ColumnDef| {
            matches!(column.data_type, DataType::Date | DataType::Timestamp { .. })
                && !spelling::has_own_order(column)
        };
        self.target.map_or(self.seen.times.contains(&self.seen.filled), is_dated)
    }

    fn own_mark(&self) -> Option<DecimalMark> {
        ahead(MARKS, self.seen.numbers.map(|(count, _)| count)).filter(|_| self.has_numbers())
    }

    /// Grouping alone says too little to speak for other columns.
    fn vote_on_mark(&self) -> Option<DecimalMark> {
        self.own_mark()
            .filter(|&mark| self.seen.numbers[usize::from(mark == DecimalMark::Comma)].1.decimals > 0)
    }

    fn own_order(&self) -> Option<DateOrder> {
        ahead(ORDERS, self.seen.times).filter(|_| self.has_dates())
    }
}

impl Judge<'_> {
    /// A verdict for each column. `notes` gets what the file's owner may not expect.
    pub fn decide(&self, columns: &[Column], notes: &mut Vec<String>) -> Result<Vec<Verdict>> {
        let file_mark = self.given.mark.or(unanimous(columns.iter().filter_map(Column::vote_on_mark)));
        let file_order = unanimous(columns.iter().filter_map(Column::own_order));
        let mut readings = [
            ("a decimal comma", Vec::new()),
            ("commas between thousands", Vec::new()),
            ("the day before the month", Vec::new()),
            ("the month before the day", Vec::new()),
        ];
        let mut verdicts = Vec::new();
        for column in columns {
            let (seen, mut spelling) = (column.seen, self.given);
            let decided =
                self.mark(column, file_mark).and_then(|mark| Ok((mark, self.order(column, file_order)?)));
            (spelling.mark, spelling.order) = *decided.as_ref().unwrap_or(&(None, None));
            let trusts_grouping = file_mark == Some(DecimalMark::Comma) && seen.numbers[0].1.decimals <= 3;
            let mut found =
                seen.found(spelling, trusts_grouping && spelling.mark == file_mark && has_dots(seen));
            match decided {
                Err(error) if !self.is_lenient => return Err(error),
                Err(error) => {
                    let headline = error.parts().0;
                    notes
                        .push(format!("{}, so it is text.", headline.split_once("] ").unwrap_or_default().1));
                    found.kind = Some(Kind::Text);
                }
                Ok(_) if column.target.is_none() && found.kind == Some(Kind::Text) => {
                    notes.extend(self.why_text(column))
                }
                Ok(_) => {
                    let (is_open, is_numeric) = (self.given.mark.is_none(), column.has_numbers());
                    let is_comma = spelling.mark == Some(DecimalMark::Comma);
                    let has_pairs = self.given.order.is_none()
                        && column.has_dates()
                        && seen.doubtful_dates != [None, None];
                    let applies = [
                        is_open
                            && is_numeric
                            && is_comma
                            && (seen.numbers[1].1.decimals > 0 || has_dots(seen)),
                        is_open && is_numeric && !is_comma && seen.doubtful_numbers[1].is_some(),
                        has_pairs && spelling.order == Some(DateOrder::Dmy),
                        has_pairs && spelling.order == Some(DateOrder::Mdy),
                    ];
                    let applied = readings.iter_mut().zip(applies).filter(|&(_, applies)| applies);
                    applied.for_each(|((_, names), _)| names.push(quoted(column.name.as_bytes())));
                }
            }
            self.mention_currency(column, found, notes)?;
            verdicts.push(Verdict { spelling, found });
        }
        let file = self.file();
        let shown = readings.iter().filter(|(_, names)| !names.is_empty());
        notes.extend(shown.map(|(reading, names)| format!("{file} has {reading} in {}.", names.join(", "))));
        Ok(verdicts)
    }

    fn mention_currency(&self, column: &Column, found: Found, notes: &mut Vec<String>) -> Result<()> {
        let bits = column.seen.numbers[0].1.currencies | column.seen.numbers[1].1.currencies;
        let signs = CURRENCIES.iter().enumerate().filter(|&(bit, _)| bits >> bit & 1 == 1);
        let signs = Vec::from_iter(signs.map(|(_, sign)| sign.to_string()));
        let start = format!("{} has amounts in {} in \"{}\"", self.file(), signs.join(" and "), column.name);
        match signs.len()
            * usize::from(column.target.map_or(found.kind == Some(Kind::Number), |_| column.has_numbers()))
        {
            0 => {}
            1 => notes.push(format!("{start}, which are stored without that sign.")),
            _ => {
                return Err(
                    Error::new(Code::BadCharacterInColumn, start).hint("Load it into a column of text.")
                );
            }
        }
        Ok(())
    }

    fn file(&self) -> &str {
        self.origin.rsplit_once(", ").unwrap_or_default().0
    }

    fn mark(&self, column: &Column, file_mark: Option<DecimalMark>) -> Result<Option<DecimalMark>> {
        let Some(delimiter) = self.delimiter else { return Ok(None) };
        if let Some(mark) = self.given.mark.or(column.own_mark()) {
            return Ok(Some(mark));
        }
        // Files that have decimal commas have semicolons between their fields, or else are rare.
        let file_mark = file_mark.filter(|&mark| mark == DecimalMark::Point || delimiter != b',');
        let [dotted, with_comma] = &column.seen.doubtful_numbers;
        match with_comma.as_ref().or(dotted.as_ref().filter(|_| delimiter == b';')) {
            Some(example) if file_mark.is_none() && column.has_numbers() => {
                let doubt = "is not a number with one meaning: its mark may part decimals or thousands";
                Err(self.error(Code::BadCharacterInColumn, column, example, doubt).hint(DECIMAL_HINT))
            }
            _ => Ok(file_mark.or(Some(DecimalMark::Point))),
        }
    }

    fn order(&self, column: &Column, file_order: Option<DateOrder>) -> Result<Option<DateOrder>> {
        match (self.given.order.or(column.own_order()), &column.seen.doubtful_dates) {
            (None, [Some(example), _]) if file_order.is_none() && column.has_dates() => {
                let doubt = "could have its day or its month first, and no other date shows which";
                Err(self.error(Code::InvalidDateInColumn, column, example, doubt).hint(ORDER_HINT))
            }
            (None, [None, Some(_)]) => Ok(Some(DateOrder::Dmy)),
            (order, _) => Ok(order.or(file_order)),
        }
    }

    fn error(&self, code: Code, column: &Column, (line, text): &(u64, String), doubt: &str) -> Error {
        Error::new(code, format!("{} {doubt}", quoted(text.as_bytes())))
            .within(format!("{} {line}, column \"{}\"", self.origin, column.name))
    }

    /// Explains a new column of text that looks as if it were meant to be something else.
    fn why_text(&self, column: &Column) -> Option<String> {
        let seen = column.seen;
        let (numbers, times) = (seen.numbers[0].0.max(seen.numbers[1].0), seen.times[0].max(seen.times[1]));
        let start = format!("Column \"{}\" is text, since", column.name);
        let Some((line, word)) = &seen.word else {
            let (is_mixed, what) = match numbers > times {
                true => (numbers < seen.filled && times == 0, "decimal points and decimal commas"),
                false => (
                    times < seen.filled && times > 0 && numbers == 0,
                    "dates with the day first and the month first",
                ),
            };
            return is_mixed.then(|| format!("{start} it has both {what}."));
        };
        let hint = match seen.short_year == seen.word {
            true => Some(format!("If it is a date: {CENTURY_HINT}")),
            false if 2 * numbers.max(times) < seen.filled => return None,
            false => spelling::hint(word, DataType::Integer),
        };
        let hint = hint.map_or(String::new(), |hint| format!(" {hint}"));
        Some(format!("{start} {} {line} has {}.{hint}", self.origin, quoted(word.as_bytes())))
    }
}
