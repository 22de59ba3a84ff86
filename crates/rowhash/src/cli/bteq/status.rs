//! The values that a script tests, and the severities that make its exit status.

use std::collections::BTreeMap;

use rowhash::utility::Stops;
use rowhash::{Activity, Code, Error, Result};

use crate::cli::utility::Words;

pub const NOT_LOGGED_ON: u64 = 2;
const WARNING: u64 = 4;
pub const USER_ERROR: u64 = 8;
pub const SEVERE: u64 = 12;
/// Of parentheses and NOTs in a condition.
const DEPTH_MAX: usize = 64;

pub struct Status {
    error_code: u64,
    error_level: u64,
    /// The least exit status, for faults that are no request's.
    floor: u64,
    pub activity_count: u64,
    /// The rows that a MERGE inserted, updated and deleted.
    merged: [u64; 3],
    pub system_return_code: u64,
    severities: BTreeMap<u16, u64>,
    unknown_severity: u64,
    /// ERRORLEVEL OFF leaves the level as it is.
    has_levels: bool,
    pub max_error: Option<u64>,
}

impl Status {
    pub fn new() -> Self {
        let warnings = [Code::IndexExists, Code::TableExists, Code::ViewExists, Code::MacroExists];
        let severe =
            [Code::Damaged, Code::Protocol, Code::Disconnected, Code::OutcomeUnknown, Code::Internal];
        let severities = warnings.map(|code| (code as u16, WARNING)).into_iter();
        Self {
            error_code: 0,
            error_level: 0,
            floor: 0,
            activity_count: 0,
            merged: [0; 3],
            system_return_code: 0,
            severities: severities.chain(severe.map(|code| (code as u16, SEVERE))).collect(),
            unknown_severity: USER_ERROR,
            has_levels: true,
            max_error: None,
        }
    }

    pub fn return_code(&self) -> u64 {
        self.error_level.max(self.floor)
    }

    pub fn raise(&mut self, return_code: u64) {
        self.floor = self.floor.max(return_code);
    }

    /// `activity` is that of the request's last statement, unless that gave `rows`.
    pub fn succeed(&mut self, activity: Option<Activity>, rows: u64) {
        (self.error_code, self.activity_count) = (0, activity.map_or(rows, Activity::rows));
        self.merged = match activity {
            Some(Activity::Merged { inserted, updated, deleted }) => [inserted, updated, deleted],
            _ => [0; 3],
        };
    }

    /// Says whether the error is beyond MAXERROR.
    pub fn fail(&mut self, error: &Error) -> bool {
        self.succeed(None, 0);
        self.error_code = error.number().into();
        self.error_level = self.error_level.max(self.severity(error));
        self.is_too_severe(self.severity(error))
    }

    pub fn severity(&self, error: &Error) -> u64 {
        let severity = self.severities.get(&error.number()).unwrap_or(&self.unknown_severity);
        if self.has_levels { *severity } else { 0 }
    }

    fn is_too_severe(&self, severity: u64) -> bool {
        self.has_levels && self.max_error.is_some_and(|most| severity > most)
    }

    /// The errors that end a REPEAT.
    pub fn stops(&self, stops_at_any: bool) -> Stops {
        let stops = |severity: u64| stops_at_any || self.is_too_severe(severity);
        let at_most_errors = stops(self.unknown_severity);
        let others = self.severities.iter().filter(|&(_, &severity)| stops(severity) != at_most_errors);
        Stops { at_most_errors, except: others.map(|(&number, _)| number).collect() }
    }

    /// After ERRORLEVEL.
    pub fn set_severities(&mut self, words: &mut Words) -> Result<()> {
        if words.peek().is_any("ON OFF") {
            self.has_levels = words.next().is("ON");
            return Ok(());
        }
        loop {
            let (is_unknown, mut numbers) = (words.eat("UNKNOWN"), Vec::new());
            let is_list = !is_unknown && words.eat("(");
            while !is_unknown && (numbers.is_empty() || words.eat(",")) {
                numbers.push(words.number_within(1, u16::MAX.into())? as u16);
            }
            if is_list {
                words.expect(")")?;
            }
            words.expect("SEVERITY")?;
            let severity = words.number()?;
            self.unknown_severity = if is_unknown { severity } else { self.unknown_severity };
            self.severities.extend(numbers.into_iter().map(|number| (number, severity)));
            if !words.eat(",") {
                return Ok(());
            }
        }
    }

    /// A number, or a status value's name.
    pub fn value(&self, words: &mut Words) -> Result<i128> {
        if words.eat("-") {
            return Ok(-i128::from(words.number()?));
        }
        let value = match &*words.peek().text.to_uppercase() {
            "ERRORCODE" => self.error_code,
            "ERRORLEVEL" => self.error_level,
            "ACTIVITYCOUNT" => self.activity_count,
            "BTEQRETURNCODE" => self.return_code(),
            "SYSTEMRETURNCODE" => self.system_return_code,
            "INSERTCOUNT" => self.merged[0],
            "UPDATECOUNT" => self.merged[1],
            "DELETECOUNT" => self.merged[2],
            // No request gives a warning.
            "WARNINGCODE" => 0,
            _ if words.sees_number() => return words.number().map(i128::from),
            _ => return Err(words.expected("a number, ERRORCODE, ERRORLEVEL or ACTIVITYCOUNT")),
        };
        words.next();
        Ok(value.into())
    }

    pub fn holds(&self, words: &mut Words) -> Result<bool> {
        self.any(words, 0)
    }

    fn any(&self, words: &mut Words, depth: usize) -> Result<bool> {
        let (mut any, mut all) = (false, true);
        loop {
            all &= self.comparison(words, depth)?;
            if words.eat("OR") {
                (any, all) = (any || all, true);
            } else if !words.eat("AND") {
                return Ok(any || all);
            }
        }
    }

    fn comparison(&self, words: &mut Words, depth: usize) -> Result<bool> {
        if depth > DEPTH_MAX {
            return Err(Error::new(Code::Limit, format!("the condition nests more than {DEPTH_MAX} deep")));
        }
        if words.eat("NOT") {
            return self.comparison(words, depth + 1).map(|holds| !holds);
        }
        if words.eat("(") {
            let holds = self.any(words, depth + 1)?;
            return words.expect(")").map(|()| holds);
        }
        let left = self.value(words)?;
        let test: fn(&i128, &i128) -> bool = match () {
            () if words.eat_any("<> != ^= NE") || words.eat("~ =") => i128::ne,
            () if words.eat_any("= EQ") => i128::eq,
            () if words.eat_any("<= LE") => i128::le,
            () if words.eat_any(">= GE") => i128::ge,
            () if words.eat_any("< LT") => i128::lt,
            () if words.eat_any("> GT") => i128::gt,
            () => return Err(words.expected("a comparison")),
        };
        Ok(test(&left, &self.value(words)?))
    }
}
