//! Dates in any order and with the month's English name or its number, and times of 12 or 24 hours.

use std::io::Write;

use rowhash_core::calendar::Civil;

use super::Spelling;
use crate::load::DateOrder;

const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

/// A date, a time of day, or both.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub day: Option<Day>,
    pub clock: Option<Clock<'a>>,
}

#[derive(Clone, Copy)]
pub enum Day {
    /// 2021-03-04, 4 Mar 2021 or March 4, 2021.
    Known(Civil),
    /// 20210304, which is a date only where one is expected.
    Compact(Civil),
    /// 03/04/2021. Nobody who writes dots puts the month first.
    Pair { first: u32, second: u32, year: u32, is_dotted: bool },
    /// 4-Mar-21.
    NoCentury(Civil),
    /// 03/04/21.
    Triple([u32; 3]),
}

/// Why a day is not known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    Order,
    Century,
    /// The calendar has no such day.
    Day,
}

#[derive(Clone, Copy)]
pub struct Clock<'a> {
    parts: [u32; 3],
    pub fraction: &'a str,
    /// In minutes east of Greenwich.
    pub offset: Option<i32>,
    /// Whether it could be a score or a duration, as 8:05 could.
    pub is_bare: bool,
}

impl Day {
    pub fn civil(self, spelling: Spelling) -> Result<Civil, Lack> {
        let civil = |year: u32, month, day| Civil { year: year as i32, month, day };
        let with_century = |short: Civil| {
            let from = i32::from(spelling.years_from.ok_or(Lack::Century)?);
            Ok(Civil { year: from + (short.year - from).rem_euclid(100), ..short })
        };
        let found = match (self, spelling.order) {
            (Self::Known(known) | Self::Compact(known), _) => known,
            (Self::Pair { first, second, year, .. }, order) => match order {
                Some(DateOrder::Dmy) => civil(year, second, first),
                Some(DateOrder::Mdy) => civil(year, first, second),
                _ if first == second => civil(year, first, second),
                _ => return Err(Lack::Order),
            },
            (Self::NoCentury(short), _) => with_century(short)?,
            (Self::Triple([a, b, c]), Some(order)) if spelling.is_order_given => with_century(match order {
                DateOrder::Dmy => civil(c, b, a),
                DateOrder::Mdy => civil(c, a, b),
                DateOrder::Ymd => civil(a, b, c),
            })?,
            (Self::Triple(_), _) => return Err(Lack::Century),
        };
        found.days().map(|_| found).ok_or(Lack::Day)
    }
}

impl Written<'_> {
    /// In ISO's form, with the day that it was found to have.
    pub fn write(self, day: Option<Civil>, out: &mut Vec<u8>) {
        if let Some(day) = day {
            _ = write!(out, "{day}");
            out.extend(self.clock.map(|_| b' '));
        }
        let Some(Clock { parts: [hour, minute, second], fraction, offset, .. }) = self.clock else { return };
        _ = write!(
            out,
            "{hour:02}:{minute:02}:{second:02}{}{fraction}",
            if fraction.is_empty() { "" } else { "." }
        );
        if let Some(offset) = offset {
            let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
            _ = write!(out, "{sign}{:02}:{:02}", size / 60, size % 60);
        }
    }
}

/// `text` has no blanks around it.
pub fn parse(text: &str) -> Option<Written<'_>> {
    let mut rest = Rest(text);
    let Some(day) = rest.day() else { return Some(Written { day: None, clock: Some(Rest(text).clock()?) }) };
    if rest.0.is_empty() {
        return Some(Written { day: Some(day), clock: None });
    }
    matches!(rest.take(|c| "T ,:".contains(c)), "T" | " " | "  " | ", " | ":").then_some(())?;
    Some(Written { day: Some(day), clock: Some(rest.clock()?) })
}

/// 030421, which is a date only where its order is known.
pub fn six_digits(text: &str) -> Option<Written<'_>> {
    let number: u32 = text.parse().ok().filter(|_| text.len() == 6 && !text.starts_with('+'))?;
    Some(Written { day: Some(Day::Triple([number / 10_000, number / 100 % 100, number % 100])), clock: None })
}

/// What has yet to be read.
struct Rest<'a>(&'a str);

/// A date's year, month or day.
#[derive(Clone, Copy)]
enum Part {
    /// Of one or two digits.
    Short(u32),
    Year(u32),
    Month(u32),
}

impl<'a> Rest<'a> {
    #[inline(always)]
    fn take(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.find(|c| !is_wanted(c)).unwrap_or(self.0.len()));
        taken
    }

    fn digits(&mut self) -> &'a str {
        self.take(|c| c.is_ascii_digit())
    }

    fn skip(&mut self, marks: &[char]) -> bool {
        self.0.strip_prefix(marks).map(|rest| self.0 = rest).is_some()
    }

    /// The number from 1 of the name that comes next, whole or cut to at least three letters.
    fn name(&mut self, names: &str) -> Option<u32> {
        let word = self.take(|c| c.is_ascii_alphabetic());
        let is_it = |name: &str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        (word.len() >= 3).then(|| names.split(' ').position(is_it))?.map(|at| at as u32 + 1)
    }

    fn part(&mut self) -> Option<Part> {
        let digits = self.digits();
        match digits.len() {
            0 => self.name(MONTHS).map(Part::Month),
            1 | 2 => {
                let ordinal = ["st", "nd", "rd", "th"].iter().find_map(|ending| self.0.strip_prefix(ending));
                self.0 = ordinal.unwrap_or(self.0);
                digits.parse().ok().map(Part::Short)
            }
            4 => digits.parse().ok().map(Part::Year),
            _ => None,
        }
    }

    fn separator(&mut self) -> &'a str {
        self.take(|c| matches!(c, '-' | '/' | '.' | ' ' | ','))
    }

    fn day(&mut self) -> Option<Day> {
        let civil = |year: u32, month, day| Civil { year: year as i32, month, day };
        let mut ahead = Rest(self.0);
        match ahead.digits() {
            digits if digits.len() == 8 => {
                let number: u32 = digits.parse().ok()?;
                self.0 = ahead.0;
                return Some(Day::Compact(civil(number / 10_000, number / 100 % 100, number % 100)));
            }
            "" if ahead.name(WEEKDAYS).is_some() && !ahead.separator().is_empty() => self.0 = ahead.0,
            _ => {}
        }
        let (a, first, b, second, c) =
            (self.part()?, self.separator(), self.part()?, self.separator(), self.part()?);
        let is_numeric = first == second && matches!(first, "-" | "/" | "." | ". ");
        Some(match (a, b, c) {
            (Part::Year(year), Part::Short(month), Part::Short(day)) if is_numeric => {
                Day::Known(civil(year, month, day))
            }
            (Part::Short(a), Part::Short(b), Part::Year(year)) if is_numeric => {
                Day::Pair { first: a, second: b, year, is_dotted: first.starts_with('.') }
            }
            (Part::Short(a), Part::Short(b), Part::Short(c)) if is_numeric => Day::Triple([a, b, c]),
            (Part::Year(year), Part::Month(month), Part::Short(day))
            | (Part::Short(day), Part::Month(month), Part::Year(year))
            | (Part::Month(month), Part::Short(day), Part::Year(year)) => Day::Known(civil(year, month, day)),
            (Part::Short(day), Part::Month(month), Part::Short(year))
            | (Part::Month(month), Part::Short(day), Part::Short(year)) => {
                Day::NoCentury(civil(year, month, day))
            }
            _ => return None,
        })
    }

    /// Takes all that is left.
    fn clock(&mut self) -> Option<Clock<'a>> {
        let sixtieths = |digits: &str| digits.parse().ok().filter(|&it: &u32| digits.len() == 2 && it < 60);
        let hour = self.digits();
        let minute = self.skip(&[':']).then(|| sixtieths(self.digits()))??;
        // 60 stands for no seconds.
        let second = if self.skip(&[':']) { sixtieths(self.digits())? } else { 60 };
        let fraction = if second < 60 && self.skip(&['.', ',']) { self.digits() } else { "" };
        let mut is_bare = second == 60 || hour.len() < 2;
        let mut hour = hour.parse().ok().filter(|&it: &u32| hour.len() <= 2 && it < 24)?;

        self.take(char::is_whitespace);
        let mut word = self.take(|c| c.is_ascii_alphabetic());
        if let Some(half) = ["am", "pm"].iter().position(|half| half.eq_ignore_ascii_case(word)) {
            (1..=12).contains(&hour).then_some(())?;
            (hour, is_bare) = (hour % 12 + 12 * half as u32, false);
            self.take(char::is_whitespace);
            word = self.take(|c| c.is_ascii_alphabetic());
        }
        let offset = match (word, self.0) {
            ("", "") => None,
            ("Z" | "z" | "UTC" | "GMT", "") => Some(0),
            ("" | "UTC" | "GMT", zone) => {
                let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_at_checked(2)?;
                let minutes =
                    if minutes.is_empty() { "00" } else { minutes.strip_prefix(':').unwrap_or(minutes) };
                let size = (sixtieths(hours)? * 60 + sixtieths(minutes)?) as i32;
                let offset = if zone.starts_with('-') { -size } else { size };
                Some((-12 * 60 - 59..=14 * 60).contains(&offset).then_some(offset)?)
            }
            _ => return None,
        };
        Some(Clock { parts: [hour, minute, second % 60], fraction, offset, is_bare })
    }
}
