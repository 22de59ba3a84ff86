//! The values that may be among the heaviest, since the census keeps only their keys.
//!
//! It holds every value until it is full. It then keeps the heavier half, and takes in another value when one of its
//! rows is drawn at random, from which on it counts them all (sample and hold: Estan and Varghese, 2002).
//!
//! Invariant: a value has at least the rows that are counted here.

use std::cmp::Reverse;

use foldhash::HashMap;
use rowhash_core::{DataType, Value, Values, Vector};

use super::Key;
use super::census::Found;
use crate::keys::Heavy;

/// The most values that a candidate lists.
pub const LISTED: usize = 5;
/// Text is cut to so many bytes.
const SHOWN_BYTES: usize = 100;

pub struct Frequent {
    held: HashMap<Key, (u64, Vec<Value>)>,
    held_max: usize,
    /// A bit for each key that is held, which spares most others the look-up.
    marks: Vec<u64>,
    /// A value that comes with more rows than this is taken in without a draw. It is 0 while none has been let go.
    floor: u64,
    rows: u64,
    /// The mean rows from one draw to the next, and the row of the next.
    gap: u64,
    next_draw: u64,
    random: fastrand::Rng,
}

impl Frequent {
    /// It has `bytes` for each column of its key.
    pub fn new(bytes: usize) -> Self {
        let held_max = (bytes / (2 * SHOWN_BYTES)).clamp(64, 8192);
        let (marks, random) = (vec![0; (held_max / 2).next_power_of_two()], fastrand::Rng::with_seed(0));
        Self { held: HashMap::default(), held_max, marks, floor: 0, rows: 0, gap: 1, next_draw: 0, random }
    }

    #[inline(always)]
    fn mark(&self, key: Key) -> (usize, u64) {
        ((key >> 6) as usize & (self.marks.len() - 1), 1 << (key & 63))
    }

    /// `fields` have the value of each key, and `rows` its rows if that is not always one.
    pub fn add(&mut self, keys: &[Key], rows: Option<&[u64]>, fields: &[&Vector]) {
        let mut seen = self.rows;
        for (at, &key) in keys.iter().enumerate() {
            let (rows, (word, bit)) = (rows.map_or(1, |rows| rows[at]), self.mark(key));
            seen += rows;
            if self.marks[word] & bit != 0
                && let Some((count, _)) = self.held.get_mut(&key)
            {
                *count += rows;
            } else if rows > self.floor || seen >= self.next_draw {
                self.rows = seen;
                self.hold(key, rows, fields.iter().map(|field| shortened(field, at)).collect());
            }
        }
        self.rows = seen;
    }

    #[cold]
    fn hold(&mut self, key: Key, rows: u64, values: Vec<Value>) {
        if self.held.len() == self.held_max {
            let mut order = Vec::from_iter(self.held.iter().map(|(&key, &(rows, _))| (Reverse(rows), key)));
            let (_, &mut middle, _) = order.select_nth_unstable(self.held_max / 2);
            self.held.retain(|&key, &mut (rows, _)| (Reverse(rows), key) < middle);
            (self.floor, self.gap) = (middle.0.0, (2 * self.rows / self.held_max as u64).max(1));
            self.marks.fill(0);
            for &key in self.held.keys() {
                let (word, bit) = self.mark(key);
                self.marks[word] |= bit;
            }
        }
        let (word, bit) = self.mark(key);
        self.marks[word] |= bit;
        self.held.insert(key, (rows, values));
        self.next_draw = self.rows + self.random.u64(1..2 * self.gap);
    }

    /// The heaviest values, and whether they are certain to be those and to have just these rows.
    pub fn heaviest(&self, found: &Found, types: &[DataType]) -> (Vec<Heavy>, bool) {
        let is_whole = self.floor == 0;
        // Of values that tie for the last place, only chance would say which are held.
        let tie = if is_whole { 1 } else { found.most_rows.get(LISTED).copied().unwrap_or(1) };
        // A count that began late says little unless it is of many draws.
        let counted = self.held.iter().filter_map(|(&key, (rows, values))| {
            let rows = found.rows_of(key).or((is_whole || *rows >= 8 * self.gap).then_some(*rows))?;
            (rows > tie).then_some((rows, key, values))
        });
        let mut counted = Vec::from_iter(counted);
        counted.sort_unstable_by_key(|&(rows, key, _)| (Reverse(rows), key));
        counted.truncate(LISTED);
        let expected = found.most_rows.iter().take(LISTED).filter(|&&rows| rows > tie);
        let is_exact = is_whole || found.is_exact && counted.iter().map(|(rows, ..)| rows).eq(expected);
        let shown = |(value, &data_type): (&Value, _)| (*value != Value::Null).then(|| cut(value, data_type));
        let heavy = |(rows, _, values): (u64, Key, &Vec<Value>)| Heavy {
            values: values.iter().zip(types).map(shown).collect(),
            rows,
        };
        (counted.into_iter().map(heavy).collect(), is_exact)
    }
}

/// With enough past [`SHOWN_BYTES`] to show that there was more, and to finish a character.
fn shortened(field: &Vector, row: usize) -> Value {
    match &field.values {
        Values::Text(texts) if !field.is_null(row) => {
            Value::Text(texts.get(row).iter().copied().take(SHOWN_BYTES + 4).collect())
        }
        _ => field.value(row),
    }
}

fn cut(value: &Value, data_type: DataType) -> String {
    let mut shown = value.display(data_type).to_string();
    if shown.len() > SHOWN_BYTES {
        shown.replace_range(shown.floor_char_boundary(SHOWN_BYTES).., "…");
    }
    if let DataType::Char { .. } = data_type {
        shown.truncate(shown.trim_end_matches(' ').len());
    }
    shown
}
