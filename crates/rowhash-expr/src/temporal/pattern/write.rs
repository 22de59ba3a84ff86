//! Writes values by a pattern.

use rowhash_core::DataType;
use rowhash_core::calendar::{Civil, iso_thursday, weekday};
use rowhash_core::number::push_digits;
use rowhash_core::temporal::{DAY, FRACTION_MAX, HOUR, MINUTE, Moment, SECOND, tick};

use super::{Case, Field, Item, JULIAN_EPOCH, Names, Pattern};
use crate::temporal::moments::split;

/// A value taken apart. An interval has its years, months and days in `civil`.
struct Parts {
    day: i32,
    civil: Civil,
    time: i64,
    offset: i16,
}

impl Pattern {
    /// An interval is given as its held value, and starts with its sign.
    pub fn write(&self, moment: Moment, out: &mut Vec<u8>) {
        let parts = if let DataType::Interval(fields) = self.data_type {
            out.push(if moment.utc < 0 { b'-' } else { b'+' });
            let size = moment.utc.abs();
            let (months, micros) = if fields.counts_months() { (size, 0) } else { (0, size) };
            let year = (months / 12).try_into().unwrap_or(i32::MAX);
            let civil = Civil { year, month: (months % 12) as u32, day: (micros / DAY) as u32 };
            Parts { day: 0, civil, time: micros % DAY, offset: 0 }
        } else {
            let (day, time) = split(moment.local());
            Parts { day, civil: Civil::of(day), time, offset: moment.offset }
        };
        for &item in &self.items {
            match item {
                Item::Byte(byte) => out.push(byte),
                Item::Number { field, width, filled } => {
                    push_number(parts.field(field, width), if filled { width } else { 1 }, out)
                }
                Item::Name { names, case, filled } => push_name(names, parts.place(names), case, filled, out),
                Item::Fraction { digits: 0, .. } => {}
                Item::Fraction { digits, point } => {
                    out.extend(point.then_some(b'.'));
                    push_number((parts.time % SECOND / tick(digits)) as u32, digits.min(FRACTION_MAX), out);
                    out.resize(out.len() + usize::from(digits.saturating_sub(FRACTION_MAX)), b'0');
                }
                Item::Zone if !self.data_type.is_zoned() => {}
                Item::Zone | Item::ZoneHour => {
                    out.push(if parts.offset < 0 { b'-' } else { b'+' });
                    push_number(u32::from(parts.offset.unsigned_abs()) / 60, 2, out);
                    if item == Item::Zone {
                        out.push(b':');
                        push_number(parts.field(Field::ZoneMinute, 2), 2, out);
                    }
                }
            }
        }
    }
}

impl Parts {
    #[inline(always)]
    fn field(&self, field: Field, width: u8) -> u32 {
        let Self { day, civil, time, offset } = *self;
        match field {
            Field::Year => civil.year as u32,
            Field::YearFrom(_) => civil.year as u32 % 10_u32.pow(width.into()),
            Field::IsoYear => Civil::of(iso_thursday(day)).year as u32 % 10_u32.pow(width.into()),
            Field::Century => (civil.year as u32).div_ceil(100),
            Field::Quarter => civil.month.div_ceil(3),
            Field::Month => civil.month,
            Field::WeekOfYear => civil.day_of_year().div_ceil(7),
            Field::IsoWeek => Civil::of(iso_thursday(day)).day_of_year().div_ceil(7),
            Field::WeekOfMonth => civil.day.div_ceil(7),
            Field::Day => civil.day,
            Field::DayOfYear => civil.day_of_year(),
            Field::DayOfWeek => weekday(day) as u32 + 1,
            Field::Julian => (i64::from(day) + JULIAN_EPOCH) as u32,
            Field::Hour => (time / HOUR) as u32,
            Field::Hour12 => (time / HOUR + 11) as u32 % 12 + 1,
            Field::Minute => (time / MINUTE % 60) as u32,
            Field::Second => (time / SECOND % 60) as u32,
            Field::SecondOfDay => (time / SECOND) as u32,
            Field::ZoneMinute => u32::from(offset.unsigned_abs()) % 60,
        }
    }

    /// Which of `names` it has.
    fn place(&self, names: Names) -> usize {
        match names {
            Names::Month | Names::ShortMonth | Names::RomanMonth => self.civil.month as usize - 1,
            Names::Weekday | Names::ShortWeekday => weekday(self.day) as usize,
            Names::Meridian | Names::DottedMeridian => usize::from(self.time >= 12 * HOUR),
        }
    }
}

/// With leading zeros up to `width`.
#[inline]
fn push_number(value: u32, width: u8, out: &mut Vec<u8>) {
    if width == 2 && value < 100 {
        return out.extend([b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]);
    }
    push_digits(value.into(), width.into(), out);
}

fn push_name(names: Names, place: usize, case: Case, filled: bool, out: &mut Vec<u8>) {
    let ((list, width), start) = (names.list(), out.len());
    out.extend(list[place].bytes().take(width));
    match case {
        Case::Upper => out[start..].make_ascii_uppercase(),
        Case::Lower => out[start..].make_ascii_lowercase(),
        Case::Capital => {}
    }
    if filled {
        out.resize(start + width, b' ');
    }
}
