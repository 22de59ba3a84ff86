//! Weighs a candidate as an administrator would, who has yet to see the queries.
//!
//! An even spread is needed but is not enough. An index also finds rows and meets other tables, so it should be a
//! column that people look up and join on. Each drawback costs points, and the fewest win. A point is about as bad as
//! a percent of skew.

use rowhash_core::{ColumnDef, DataType, TableDef, Values, Vector};
use serde::Serialize;

use super::{Candidate, listed, quoted, thousands};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Good,
    Fair,
    Poor,
}

impl Grade {
    pub fn name(self) -> &'static str {
        ["good", "fair", "poor"][self as usize]
    }
}

/// From these many points a candidate is fair, and poor.
const FAIR: f64 = 15.0;
const POOR: f64 = 30.0;
/// With so many values on each AMP, chance alone leaves about a fifth of skew.
const VALUES_PER_AMP: f64 = 100.0;
/// The usual limit for a non-unique index: the rows of one hash should fit in a block.
const ROWS_PER_HASH: f64 = 100.0;

/// What some values of a text column look like.
#[derive(Clone, Copy, Default)]
pub struct Wording {
    values: u64,
    bytes: u64,
    blanks: u64,
}

impl Wording {
    /// Of the first few rows.
    pub fn of(vector: &Vector, data_type: DataType) -> Self {
        let mut wording = Self::default();
        let Values::Text(texts) = &vector.values else { return wording };
        for row in (0..vector.len().min(32)).filter(|&row| !vector.is_null(row)) {
            let text = data_type.collation().trim(texts.get(row));
            let blanks = if data_type.is_text() { text.iter().filter(|&&it| it == b' ').count() } else { 0 };
            wording.add(Self { values: 1, bytes: text.len() as u64, blanks: blanks as u64 });
        }
        wording
    }

    pub fn add(&mut self, more: Self) {
        self.values += more.values;
        self.bytes += more.bytes;
        self.blanks += more.blanks;
    }

    fn mean_bytes(self) -> f64 {
        self.bytes as f64 / self.values.max(1) as f64
    }

    fn is_prose(self) -> bool {
        self.mean_bytes() > 64.0 || self.mean_bytes() > 16.0 && 2 * self.blanks > 3 * self.values
    }
}

/// What a column costs for what it holds, however it spreads.
fn drawback(data_type: DataType, wording: Wording) -> (f64, &'static str) {
    match data_type {
        DataType::Float => (POOR + 5.0, "a measure"),
        _ if data_type.scale().is_some_and(|scale| scale > 0) => (POOR, "a measure"),
        DataType::Date => (FAIR, "a day's work falls on one AMP"),
        _ if data_type.is_temporal() => (FAIR, "a time is seldom joined on"),
        _ if data_type.is_numeric() => (0.0, ""),
        _ if wording.is_prose() => (POOR, "free text"),
        _ => (2.0 + wording.mean_bytes() / 16.0, if wording.mean_bytes() > 40.0 { "wide" } else { "" }),
    }
}

/// Whether nobody would join on such a column.
pub fn is_unfit(data_type: DataType, wording: Wording) -> bool {
    drawback(data_type, wording).0 >= POOR
}

/// Nothing else tells a customer's number from an amount in cents.
fn is_named_as_key(column: &ColumnDef) -> bool {
    let name = column.name.trim_end_matches(|c: char| !c.is_alphabetic());
    let word = name.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let is_last = |ending: &str| {
        let (start, end) = word.split_at_checked(word.len().saturating_sub(ending.len())).unwrap_or_default();
        let is_word =
            start.is_empty() || start.ends_with(char::is_lowercase) && end.starts_with(char::is_uppercase);
        end.eq_ignore_ascii_case(ending) && (is_word || ending.len() > 2)
    };
    ["id", "key", "sk", "pk", "no", "nr", "num", "number", "code", "uuid", "guid"].into_iter().any(is_last)
}

/// The rows that the busiest AMP would seldom pass if each row went to any AMP at random.
pub fn busiest_by_chance(rows: f64, amps: f64) -> f64 {
    let mean = rows / amps;
    (mean + (2.0 * mean * amps.ln()).sqrt() + amps.ln() / 3.0).ceil()
}

/// Gives it a grade and reasons, and returns its points. `wordings` has one for each of its columns.
pub fn weigh(candidate: &mut Candidate, table: &TableDef, wordings: &[Wording]) -> f64 {
    let columns = Vec::from_iter(candidate.positions.iter().map(|&position| &table.columns[position]));
    let Candidate { distinct, nulls, rows_per_hash, rows_per_hash_max, collisions, .. } = *candidate;
    let rows = candidate.rows_per_amp.iter().sum::<u64>().max(1) as f64;
    let busiest = candidate.rows_per_amp.iter().copied().fold(1, u64::max) as f64;
    let amps = candidate.rows_per_amp.len() as f64;
    let about = if candidate.is_estimated("distinct") { "about " } else { "" };

    let mut drawbacks = Vec::<(f64, String)>::new();
    // A drawback of fewer than `noticed` points counts, but is not worth the words.
    let mut charge = |points: f64, noticed: f64, reason: String| {
        drawbacks.push((points.max(0.0), if points >= noticed { reason } else { String::new() }));
    };
    let excess = 100.0 * (1.0 - busiest_by_chance(rows, amps) / busiest);
    charge(excess, 5.0, "skewed".into());
    // A few values may happen to fill these AMPs evenly, but would not fill one more.
    let shortage = (VALUES_PER_AMP * amps.max(4.0)).min(rows) / distinct.max(1) as f64;
    let few = match distinct {
        0 => String::new(),
        1 => "one value".into(),
        _ => format!("only {} values", thousands(distinct)),
    };
    charge(10.0 * shortage.ln(), 5.0, few);
    let crowding = 2.0 * rows_per_hash.max(1.0).ln() + 3.0 * (rows_per_hash / ROWS_PER_HASH).ln().max(0.0);
    let crowd = format!("{about}{} rows per hash", thousands(rows_per_hash.round() as u64));
    charge(crowding, 2.0 * ROWS_PER_HASH.ln(), crowd);
    // One such hash slows every insert and look-up that meets it, even where the AMPs stay level.
    let peak = rows_per_hash_max as f64 / (10.0 * rows_per_hash.max(ROWS_PER_HASH));
    charge(3.0 * peak.ln(), 1.0, format!("{} rows have one hash", thousands(rows_per_hash_max)));
    let share = nulls as f64 / rows;
    let missing = match share {
        1.0 if columns.len() == 1 => "always NULL".into(),
        ..0.01 => "some NULLs".into(),
        _ => format!("{:.0}% NULL", (100.0 * share).floor()),
    };
    charge(if nulls > 0 { 2.0 + 60.0 * share } else { 0.0 }, 1.0, missing);
    charge(20.0 * collisions as f64 / distinct.max(1) as f64, 0.2, "many collisions".into());
    charge(if candidate.unique { 0.0 } else { 3.0 }, f64::INFINITY, String::new());
    charge(8.0 * (columns.len() - 1) as f64, 1.0, format!("a join needs all {} columns", columns.len()));
    let is_named = columns.iter().copied().any(is_named_as_key);
    charge(if is_named { 0.0 } else { 6.0 }, f64::INFINITY, String::new());
    let each = columns.iter().zip(wordings).map(|(column, &wording)| drawback(column.data_type, wording));
    let (points, reason) = each.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a key has a column");
    // A date or a time beside other columns spreads with them.
    match columns.len() > 1 && points == FAIR {
        true => charge(3.0, f64::INFINITY, String::new()),
        false => charge(points, 0.0, reason.into()),
    }

    let points: f64 = drawbacks.iter().map(|&(points, _)| points).sum();
    candidate.grade =
        [Grade::Good, Grade::Fair, Grade::Poor][usize::from(points >= FAIR) + usize::from(points >= POOR)];
    drawbacks.sort_by(|a, b| b.0.total_cmp(&a.0));
    let uniqueness = if candidate.is_estimated("unique") { "no repeat found" } else { "unique" };
    let merits = [(candidate.unique, uniqueness), (excess < 5.0 && candidate.skew < 5.0, "even")];
    let merits = merits.into_iter().filter(|&(applies, _)| applies && distinct > 1).map(|it| it.1.to_owned());
    let faults = drawbacks.into_iter().map(|(_, reason)| reason).filter(|reason| !reason.is_empty());
    candidate.reasons = match candidate.grade {
        Grade::Good => merits.chain(faults).collect(),
        _ => faults.collect(),
    };
    // A small gain is not worth moving every row.
    points - if candidate.current && candidate.grade == Grade::Good { 6.0 } else { 0.0 }
}

/// What the ranking alone does not say.
pub fn notes(table: &TableDef, candidates: &[Candidate]) -> Vec<String> {
    let Some(best) = candidates.first() else { return Vec::new() };
    let (rows, amps) = (best.rows_per_amp.iter().sum::<u64>(), best.rows_per_amp.len() as f64);
    if rows == 0 {
        return vec!["There are no rows, so the columns are ranked by their types and names alone.".into()];
    }
    let mut notes = Vec::new();
    if busiest_by_chance(rows as f64, amps) > 1.25 * rows as f64 / amps && amps > 1.0 {
        notes.push(
            "So few rows cannot be expected to fill so many AMPs evenly. Skew that chance explains is not held \
             against a candidate."
                .into(),
        );
    }
    if best.grade == Grade::Poor {
        let key = "NO PRIMARY INDEX would spread the rows evenly, but every join would move them.";
        notes.push(format!(
            "No candidate is good. {key} A surrogate key would do the same, and name each row."
        ));
    }
    // Below a unique key that has no collisions, nothing needs a surrogate.
    let mut contenders = candidates.iter().take_while(|it| !(it.unique && it.collisions == 0));
    let has_text = |it: &Candidate| it.positions.iter().any(|&at| table.columns[at].data_type.is_text());
    let colliding = contenders.find(|it| it.collisions > 0 && has_text(it) && it.grade != Grade::Poor);
    notes.extend(colliding.map(|it| surrogate(table, it)));
    notes
}

fn surrogate(table: &TableDef, key: &Candidate) -> String {
    let mut names = (1..).map(|n| if n == 1 { "row_id".into() } else { format!("row_id_{n}") });
    let name = quoted(&names.find(|name| table.column(name).is_none()).expect("the names have no end"));
    let (columns, about) = (listed(&key.columns), if key.is_estimated("collisions") { "about " } else { "" });
    let how = match key.suits_unique_index() {
        true => format!(
            "add {name} BIGINT GENERATED ALWAYS AS IDENTITY, with UNIQUE PRIMARY INDEX ({name}) UNIQUE INDEX ({columns})"
        ),
        false => "number its values in a table of their own, and store that number here".into(),
    };
    format!(
        "({columns}) has {about}{} hash collision{}, and they grow with the square of its values. An integer \
         surrogate key has none up to 4 billion: {how}.",
        thousands(key.collisions),
        if key.collisions == 1 { "" } else { "s" },
    )
}
