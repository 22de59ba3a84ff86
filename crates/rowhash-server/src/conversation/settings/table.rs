//! The settings, and the values that each can take.
//!
//! Invariant: a value is accepted only if it is honoured, or if it could not change an answer.

use std::time::Duration;

use rowhash_core::{Code, Error, Result};

pub struct Setting {
    pub name: &'static str,
    pub default: &'static str,
    /// Whether ParameterStatus tells of it.
    pub is_reported: bool,
    rule: Rule,
}

enum Rule {
    /// A label, or tuning of what rowhash does not have.
    Any,
    /// Only the default, in any of these other spellings too.
    Fixed(&'static [&'static str]),
    OneOf(&'static [&'static str]),
    Switch,
    Duration,
    DateStyle,
}

const UTC: &[&str] = &[
    "UTC",
    "GMT",
    "UCT",
    "Z",
    "Zulu",
    "Universal",
    "Etc/UTC",
    "Etc/GMT",
    "Etc/UCT",
    "Etc/Universal",
    "GMT0",
    "UTC0",
    "GMT+00:00",
    "GMT-00:00",
    "+00:00",
    "-00:00",
    "+00",
    "0",
    "local",
];
/// SQL_ASCII asks for no conversion, which is what it gets.
const UTF8: Rule = Rule::Fixed(&["UTF-8", "UTF_8", "UNICODE", "SQL_ASCII"]);
/// Serializable gives all that these promise.
const LEVEL: Rule = Rule::Fixed(&["read uncommitted", "read committed", "repeatable read"]);
const FIXED: Rule = Rule::Fixed(&[]);
const NO_TIME: Rule = Rule::Fixed(&["0s", "0ms"]);
const MESSAGE_LEVELS: &[&str] =
    &["debug", "debug1", "debug2", "debug3", "debug4", "debug5", "log", "info", "notice", "warning", "error"];
const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1)];

const fn reported(name: &'static str, default: &'static str, rule: Rule) -> Setting {
    Setting { name, default, is_reported: true, rule }
}

const fn quiet(name: &'static str, default: &'static str, rule: Rule) -> Setting {
    Setting { name, default, is_reported: false, rule }
}

/// An application's own, which has a dot in its name.
static CUSTOM: Setting = quiet("", "", Rule::Any);

pub static SETTINGS: &[Setting] = &[
    reported("application_name", "", Rule::Any),
    reported("client_encoding", "UTF8", UTF8),
    reported("DateStyle", "ISO, MDY", Rule::DateStyle),
    reported("default_transaction_read_only", "off", Rule::Switch),
    reported("in_hot_standby", "off", FIXED),
    reported("integer_datetimes", "on", FIXED),
    reported("IntervalStyle", "postgres", FIXED),
    reported("is_superuser", "", FIXED),
    reported("server_encoding", "UTF8", FIXED),
    reported("server_version", concat!("15.0 (rowhash ", env!("CARGO_PKG_VERSION"), ")"), FIXED),
    reported("session_authorization", "", FIXED),
    reported("standard_conforming_strings", "on", FIXED),
    reported("TimeZone", "UTC", Rule::Fixed(UTC)),
    quiet("bytea_output", "hex", FIXED),
    quiet("check_function_bodies", "on", Rule::Switch),
    quiet("client_min_messages", "notice", Rule::OneOf(MESSAGE_LEVELS)),
    quiet("default_table_access_method", "heap", Rule::Any),
    quiet("default_tablespace", "", Rule::Any),
    quiet("default_transaction_deferrable", "off", Rule::Switch),
    quiet("default_transaction_isolation", "serializable", LEVEL),
    quiet("enable_seqscan", "on", Rule::Switch),
    quiet("escape_string_warning", "on", Rule::Switch),
    // From 1 up, PostgreSQL too writes the shortest text that reads back exactly.
    quiet("extra_float_digits", "1", Rule::OneOf(&["1", "2", "3"])),
    quiet("geqo", "on", Rule::Switch),
    quiet("idle_in_transaction_session_timeout", "0", NO_TIME),
    quiet("idle_session_timeout", "0", NO_TIME),
    quiet("jit", "off", Rule::Switch),
    quiet("lc_collate", "C", FIXED),
    quiet("lc_ctype", "C", FIXED),
    quiet("lc_messages", "C", Rule::Any),
    quiet("lc_monetary", "C", Rule::Any),
    quiet("lc_numeric", "C", FIXED),
    quiet("lc_time", "C", FIXED),
    quiet("lock_timeout", "0", NO_TIME),
    quiet("maintenance_work_mem", "64MB", Rule::Any),
    quiet("max_identifier_length", "128", FIXED),
    quiet("max_index_keys", "64", FIXED),
    quiet("max_parallel_workers_per_gather", "2", Rule::Any),
    quiet("password_encryption", "scram-sha-256", FIXED),
    quiet("plan_cache_mode", "auto", Rule::Any),
    quiet("row_security", "on", Rule::Switch),
    quiet("search_path", "", Rule::Any),
    quiet("server_version_num", "150000", FIXED),
    quiet("statement_timeout", "0", Rule::Duration),
    quiet("synchronize_seqscans", "on", Rule::Switch),
    // Every commit is durable, which gives all that the other values promise.
    quiet("synchronous_commit", "on", Rule::Fixed(&["off", "local", "remote_write"])),
    quiet("transaction_deferrable", "off", Rule::Switch),
    quiet("transaction_isolation", "serializable", LEVEL),
    quiet("transaction_read_only", "off", Rule::Switch),
    quiet("work_mem", "4MB", Rule::Any),
    quiet("xmloption", "content", Rule::Any),
];

impl Setting {
    pub fn find(name: &str) -> Result<&'static Self> {
        let ours = SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name));
        ours.or(name.contains('.').then_some(&CUSTOM)).ok_or_else(|| unknown(name))
    }

    /// The value that it then has.
    pub fn accept(&self, value: &str) -> Result<String> {
        // asyncpg quotes the encoding in its startup message.
        let word = value.trim_matches('\'');
        let invalid = |wanted: &str| {
            Error::new(Code::BadArgument, format!("{} cannot be \"{value:.128}\"", self.name))
                .hint(format!("Give {wanted}."))
        };
        let unsupported = |wanted: &str| {
            Error::new(Code::Unsupported, format!("{} = \"{value:.128}\" is not supported", self.name))
                .hint(format!("It can only be {wanted}."))
        };
        match self.rule {
            Rule::Any => Ok(value.into()),
            Rule::Fixed(_) if self.default.is_empty() => Err(unsupported("what it was at logon")),
            Rule::Fixed(others) => {
                let is_same = word.eq_ignore_ascii_case(self.default) || switch(word) == Some(self.default);
                let is_accepted = is_same || is_among(word, others);
                if is_accepted { Ok(self.default.into()) } else { Err(unsupported(self.default)) }
            }
            Rule::OneOf(words) if is_among(word, words) => Ok(word.to_lowercase()),
            Rule::OneOf(words) => Err(unsupported(&format!("one of {}", words.join(", ")))),
            Rule::Switch => switch(word).map(String::from).ok_or_else(|| invalid("on or off")),
            Rule::Duration => {
                duration(word).map(duration_text).ok_or_else(|| invalid("a time, such as '30s'"))
            }
            Rule::DateStyle => date_style(word).ok_or_else(|| unsupported("ISO")),
        }
    }
}

pub fn unknown(name: &str) -> Error {
    Error::new(Code::NoSuchHandle, format!("there is no setting \"{name:.128}\""))
        .hint("SHOW ALL lists them.")
}

pub fn is_known(name: &str) -> bool {
    Setting::find(name).is_ok()
}

pub fn is_utc(zone: &str) -> bool {
    is_among(zone, UTC)
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|other| other.eq_ignore_ascii_case(word))
}

fn switch(word: &str) -> Option<&'static str> {
    let is_on = is_among(word, &["on", "true", "yes", "1", "t", "y"]);
    is_on.then_some("on").or(is_among(word, &["off", "false", "no", "0", "f", "n"]).then_some("off"))
}

/// A bare number is in milliseconds.
pub fn duration(text: &str) -> Option<Duration> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = Some(&text[number.len()..]).filter(|unit| !unit.is_empty()).unwrap_or("ms");
    let milliseconds =
        number.trim().parse::<f64>().ok()? * UNITS.iter().find(|(name, _)| *name == unit)?.1 as f64;
    (0.0..=i32::MAX as f64)
        .contains(&milliseconds)
        .then(|| Duration::from_millis(milliseconds.round() as u64))
}

fn duration_text(duration: Duration) -> String {
    let milliseconds = duration.as_millis() as u64;
    let unit = UNITS.iter().find(|(_, size)| milliseconds > 0 && milliseconds.is_multiple_of(*size));
    unit.map_or("0".into(), |(name, size)| format!("{}{name}", milliseconds / size))
}

/// The order of the fields matters only to ambiguous dates, and none of those is read.
fn date_style(text: &str) -> Option<String> {
    let mut order = "MDY";
    for word in text.split(',').map(str::trim).filter(|word| !word.eq_ignore_ascii_case("ISO")) {
        order = ["MDY", "DMY", "YMD"].into_iter().find(|order| order.eq_ignore_ascii_case(word))?;
    }
    Some(format!("ISO, {order}"))
}
