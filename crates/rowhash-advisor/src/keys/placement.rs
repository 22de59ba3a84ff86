//! How far a key's placement is known to be Teradata's. `docs/row-hash.md` has the evidence for each type.

use rowhash_core::calendar::Civil;
use rowhash_core::{DataType, Values, Vector};
use serde::Serialize;

/// From the most certain to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    /// The rule for each of these values reproduces what Teradata has printed.
    Exact,
    /// The rule is meant to be Teradata's, but no published value confirms it.
    Unconfirmed,
    /// The hash is our own. Skew that comes from repeated values is the same, on other AMPs.
    Alike,
}

impl Placement {
    pub fn name(self) -> &'static str {
        ["exact", "unconfirmed", "alike"][self as usize]
    }

    /// Of some rows of a key.
    pub fn of(types: &[DataType], key: &[&Vector]) -> Self {
        let least = if key.len() == 1 { Self::Exact } else { Self::Unconfirmed };
        types
            .iter()
            .zip(key)
            .map(|(&data_type, field)| Self::of_field(data_type, field))
            .fold(least, Self::max)
    }

    fn of_field(data_type: DataType, field: &Vector) -> Self {
        let mut present = (0..field.len()).filter(|&row| !field.is_null(row));
        // Earlier dates are negative integers.
        let first_day = Civil { year: 1900, month: 1, day: 1 }.days().expect("it is a date");
        let confirmed = match data_type {
            DataType::Date => Some(i64::from(first_day)..=i64::MAX),
            _ => data_type.is_integer().then_some(0..=i64::from(i32::MAX)),
        };
        let is_exact = match (&field.values, confirmed) {
            (Values::Int(values, bounds), Some(range)) => {
                range.contains(&bounds.min) && range.contains(&bounds.max)
                    || present.all(|row| range.contains(&values[row]))
            }
            (Values::Text(texts), _) if data_type.is_text() => {
                present.all(|row| data_type.collation().trim(texts.get(row)).is_empty())
            }
            _ => present.next().is_none(),
        };
        match is_exact {
            true => Self::Exact,
            false if data_type.is_text() || data_type.is_number() || data_type.is_temporal() => Self::Alike,
            false => Self::Unconfirmed,
        }
    }
}
