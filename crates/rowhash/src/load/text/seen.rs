//! What the fields of one column have shown: how many are numbers under each decimal mark, how many are dates
//! under each order, and how large they are.
//!
//! Invariant: merging is commutative, so the threads' order changes nothing.

use rowhash_core::DataType;
use rowhash_expr::input::{Fields, PlainNumber, Records, survives_as_float};

use super::spelling::Spelling;
use super::spelling::dates::{self, Day, Lack};
use super::spelling::numbers::{self, Shape};
use crate::load::{DateOrder, DecimalMark};

pub const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
pub const ORDERS: [DateOrder; 2] = [DateOrder::Dmy, DateOrder::Mdy];
const FRACTION_DIGITS_MAX: usize = 6;
/// Words so far ahead of other values show a column of text, and the rest of the chunk need not be looked at.
const WORDS_AHEAD_MAX: u64 = 32;

/// A field and its line.
pub type Example = Option<(u64, String)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Number,
    /// JSON's true and false.
    Truth,
    Date,
    Time {
        zoned: bool,
    },
    Timestamp {
        zoned: bool,
    },
    /// Also any mixture of the others.
    Text,
}

fn mixed(a: Option<Kind>, b: Option<Kind>) -> Option<Kind> {
    if a.zip(b).is_some_and(|(a, b)| a != b) { Some(Kind::Text) } else { a.or(b) }
}

#[derive(Clone, Default)]
pub struct Seen {
    /// The fields that are not blank.
    pub filled: u64,
    /// For each of [`MARKS`].
    pub numbers: [(u64, Shape); 2],
    /// For each of [`ORDERS`].
    pub times: [u64; 2],
    pub truths: u64,
    time_kind: Option<Kind>,
    has_fraction: bool,
    /// Some number has more digits than a FLOAT gives back.
    has_long_number: bool,
    bytes_max: usize,
    /// The first of each: 1.234 and 1,234; 03/04/2021 and 03.04.2021; a year of two digits; none of the above.
    pub doubtful_numbers: [Example; 2],
    pub doubtful_dates: [Example; 2],
    pub short_year: Example,
    pub word: Example,
}

impl Seen {
    /// In JSON a string is never a number.
    pub fn of(records: &Records, column: usize, is_json: bool, given: Spelling) -> Self {
        let fields = records.fields(column);
        let bytes_max = fields.spans.iter().map(|span| span.len()).max().unwrap_or(0);
        let (mut seen, mut words, mut scratch) = (Self { bytes_max, ..Self::default() }, 0, Vec::new());
        let mut row = 0;
        while row < fields.len() && words <= seen.filled - words + WORDS_AHEAD_MAX {
            row += seen.add_plain(fields.part(row..fields.len()), is_json);
            let Some(field) = fields.spans.get(row).and_then(|span| span.of(fields.bytes)) else { break };
            let text = str::from_utf8(field).unwrap_or_default().trim();
            let example =
                |slot: &mut Example| _ = slot.get_or_insert_with(|| (records.line(row), text.into()));
            let is_string = is_json && fields.is_quoted(row);
            seen.filled += u64::from(!text.is_empty());
            if is_json && !is_string && matches!(text, "true" | "false") {
                seen.truths += 1;
            } else if !(text.is_empty()
                || !is_string && seen.add_number(text, &mut scratch, &example)
                || seen.add_time(text, given, &example))
            {
                words += 1;
                example(&mut seen.word);
            }
            row += 1;
        }
        // The fields that were not looked at count as words.
        seen.filled += fields.spans.iter().skip(row).filter(|span| !span.is_empty()).count() as u64;
        seen
    }

    /// Takes the NULLs and the ISO dates or plain numbers that `fields` start with, and gives their count.
    #[inline]
    fn add_plain(&mut self, fields: Fields, is_json: bool) -> usize {
        let (mut count, mut wholes, mut dates) = (0, 0, 0);
        let (mut point, mut comma) = (self.numbers[0].1, self.numbers[1].1);
        let (is_dated, has_doubtful) =
            (self.time_kind == Some(Kind::Date), self.doubtful_numbers[0].is_some());
        let stop = fields.spans.iter().enumerate().position(|(row, &span)| {
            if span.is_null() {
                return false;
            }
            if is_dated {
                let is_date = fields.iso_date(span).is_some();
                dates += u64::from(is_date);
                return !is_date;
            }
            let Some(PlainNumber { value, whole_digits, decimals }) = fields.plain_number(span) else {
                return true;
            };
            let (whole_digits, decimals) = (usize::from(whole_digits), usize::from(decimals));
            let first_digit =
                fields.bytes[span.start() + span.len() - whole_digits - decimals - usize::from(decimals > 0)];
            let is_doubtful = (decimals == 3) & (whole_digits <= 3) & (first_digit != b'0');
            let is_long =
                whole_digits + decimals > f64::DIGITS as usize && (decimals > 0 || value.abs() > 1 << 53);
            if (first_digit == b'0') & (whole_digits > 1)
                || is_doubtful && !has_doubtful
                || is_long && !self.has_long_number
                || is_json && fields.is_quoted(row)
            {
                return true;
            }
            count += 1;
            point.widen(Shape { whole_digits, decimals, ..Shape::default() });
            if decimals == 0 || is_doubtful {
                wholes += 1;
                comma.widen(Shape {
                    whole_digits: whole_digits + decimals,
                    is_dressed: is_doubtful,
                    ..Shape::default()
                });
            }
            false
        });
        self.numbers = [(self.numbers[0].0 + count, point), (self.numbers[1].0 + wholes, comma)];
        self.times = self.times.map(|before| before + dates);
        self.filled += count + dates;
        stop.unwrap_or(fields.len())
    }

    fn add_number(&mut self, text: &str, scratch: &mut Vec<u8>, example: &dyn Fn(&mut Example)) -> bool {
        let mut decimals = [None; 2];
        for ((mark, (count, all)), decimals) in MARKS.into_iter().zip(&mut self.numbers).zip(&mut decimals) {
            scratch.clear();
            let Some(shape) = numbers::rewrite(text, mark, scratch) else { continue };
            let may_be_long =
                shape.has_exponent || shape.whole_digits + shape.decimals > f64::DIGITS as usize;
            self.has_long_number = self.has_long_number || may_be_long && !survives_as_float(scratch);
            (*count, *decimals) = (*count + 1, Some(shape.decimals));
            all.widen(shape);
        }
        if let [Some(point), Some(comma)] = decimals
            && point != comma
        {
            example(&mut self.doubtful_numbers[usize::from(comma > point)]);
        }
        decimals != [None; 2]
    }

    fn add_time(&mut self, text: &str, given: Spelling, example: &dyn Fn(&mut Example)) -> bool {
        let Some(dates::Written { day, clock }) = dates::parse(text) else { return false };
        let kind = match (day, clock) {
            (Some(Day::Compact(_)), _) => return false,
            (_, Some(clock)) if clock.fraction.bytes().skip(FRACTION_DIGITS_MAX).any(|it| it != b'0') => {
                return false;
            }
            (Some(_), None) => Kind::Date,
            (Some(_), Some(clock)) => Kind::Timestamp { zoned: clock.offset.is_some() },
            (None, Some(clock)) if !clock.is_bare => Kind::Time { zoned: clock.offset.is_some() },
            (None, _) => return false,
        };
        let read = |order| {
            day.map(|day| day.civil(Spelling { order: given.order.or(Some(order)), ..given })).transpose()
        };
        let readings = ORDERS.map(read);
        match (readings, day) {
            ([Ok(a), Ok(b)], Some(Day::Pair { is_dotted, .. })) if a != b => {
                example(&mut self.doubtful_dates[usize::from(is_dotted)]);
            }
            ([Err(Lack::Century), _], _) => {
                example(&mut self.short_year);
                return false;
            }
            ([Err(_), Err(_)], _) => return false,
            _ => {}
        }
        self.times.iter_mut().zip(readings).for_each(|(count, reading)| *count += u64::from(reading.is_ok()));
        self.time_kind = mixed(self.time_kind, Some(kind));
        self.has_fraction |= clock.is_some_and(|clock| !clock.fraction.is_empty());
        true
    }

    pub fn merge(&mut self, other: Self) {
        let earlier =
            |mine: &mut Example, theirs: Example| *mine = mine.take().into_iter().chain(theirs).min();
        for ((count, shape), (more, wider)) in self.numbers.iter_mut().zip(other.numbers) {
            *count += more;
            shape.widen(wider);
        }
        self.times = [self.times[0] + other.times[0], self.times[1] + other.times[1]];
        (self.filled, self.truths) = (self.filled + other.filled, self.truths + other.truths);
        self.time_kind = mixed(self.time_kind, other.time_kind);
        self.has_fraction |= other.has_fraction;
        self.has_long_number |= other.has_long_number;
        self.bytes_max = self.bytes_max.max(other.bytes_max);
        let mine = self.doubtful_numbers.iter_mut().chain(&mut self.doubtful_dates);
        mine.zip(other.doubtful_numbers.into_iter().chain(other.doubtful_dates))
            .for_each(|(a, b)| earlier(a, b));
        earlier(&mut self.short_year, other.short_year);
        earlier(&mut self.word, other.word);
    }

    /// What the column holds if it is read so. `trusts_grouping` says that the file is known to write 1.234.567.
    pub fn found(&self, spelling: Spelling, trusts_grouping: bool) -> Found {
        let (numbers, shape) = self.numbers[usize::from(spelling.mark == Some(DecimalMark::Comma))];
        let is_plausible = !shape.is_code
            && shape.currencies.count_ones() < 2
            && (!shape.is_dressed || shape.decimals > 0 || trusts_grouping);
        let kind = match self.filled {
            0 => None,
            all if all == self.truths => Some(Kind::Truth),
            all if all == numbers && is_plausible => Some(Kind::Number),
            all if all == self.times[usize::from(spelling.order == Some(DateOrder::Mdy))] => self.time_kind,
            _ => Some(Kind::Text),
        };
        let Self { has_fraction, has_long_number, bytes_max, .. } = *self;
        Found { kind, shape, has_fraction, has_long_number, bytes_max }
    }
}

/// What a column holds, in one file or in several.
#[derive(Clone, Copy)]
pub struct Found {
    /// `None` if every field is blank.
    pub kind: Option<Kind>,
    shape: Shape,
    has_fraction: bool,
    has_long_number: bool,
    bytes_max: usize,
}

impl Found {
    pub fn merge(&mut self, other: Self) {
        self.kind = mixed(self.kind, other.kind);
        self.shape.widen(other.shape);
        self.has_fraction |= other.has_fraction;
        self.has_long_number |= other.has_long_number;
        self.bytes_max = self.bytes_max.max(other.bytes_max);
    }

    /// Lengths and precisions are rounded up, to leave room for later files.
    pub fn data_type(self) -> DataType {
        let length = self.bytes_max.next_power_of_two().clamp(256, DataType::LENGTH_MAX as usize) as u32;
        let (text, Shape { whole_digits, decimals, has_exponent, .. }) =
            (DataType::var_char(length), self.shape);
        let decimal = |precision| DataType::Decimal { precision, scale: decimals as u8 };
        let precision = if self.has_fraction { FRACTION_DIGITS_MAX as u8 } else { 0 };
        match self.kind {
            None | Some(Kind::Text) => return text,
            Some(Kind::Truth) => return DataType::ByteInt,
            Some(Kind::Date) => return DataType::Date,
            Some(Kind::Time { zoned }) => return DataType::Time { precision, zoned },
            Some(Kind::Timestamp { zoned }) => return DataType::Timestamp { precision, zoned },
            Some(Kind::Number) => {}
        }
        match (whole_digits + decimals, decimals) {
            _ if has_exponent && self.has_long_number => text,
            _ if has_exponent => DataType::Float,
            (..=9, 0) => DataType::Integer,
            (..=18, 0) => DataType::BigInt,
            (..=18, _) => decimal(18),
            (..=38, _) => decimal(DataType::PRECISION_MAX),
            _ => text,
        }
    }
}
