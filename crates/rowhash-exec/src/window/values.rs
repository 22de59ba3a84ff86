//! The functions that give their argument's own values: LAG, FIRST_VALUE, percentiles, lists and their kin.

use rowhash_core::vector::{Pool, Texts};
use rowhash_core::{Code, DataType, Error, Result, Rows, Values, Vector, VectorBuilder, simd};
use rowhash_plan::window::{Fraction, Pick};

use super::sequence::{Sequence, Span};
use crate::sort::chunks::layout;

/// The place of a value that does not exist.
pub const NOWHERE: u32 = u32::MAX;

/// The places that count, numbered, so that skipping NULLs takes no search.
pub struct Counted {
    /// For each place and for the end, how many before it count. Empty if all do.
    before: Vec<u32>,
    places: Vec<u32>,
}

impl Counted {
    pub fn new(values: &Vector, ignore_nulls: bool) -> Self {
        let Some(nulls) = values.nulls.as_ref().filter(|_| ignore_nulls) else {
            return Self { before: Vec::new(), places: Vec::new() };
        };
        Self {
            before: running(nulls.iter().map(|&null| u32::from(!null)), u32::wrapping_add),
            places: simd::positions(&simd::map(nulls, |null| !null)),
        }
    }

    #[inline]
    pub fn before(&self, place: u32) -> u32 {
        if self.before.is_empty() { place } else { self.before[place as usize] }
    }

    /// The number of the value that is so many `rows` on from a place.
    #[inline]
    pub fn shifted(&self, place: u32, rows: i64) -> i64 {
        // The row itself may not count, so each direction starts from its own side of it.
        rows + if rows > 0 { i64::from(self.before(place + 1)) - 1 } else { self.before(place).into() }
    }

    #[inline]
    fn place(&self, number: u32) -> u32 {
        if self.before.is_empty() { number } else { self.places[number as usize] }
    }
}

/// The total before each of `values`, and then that of them all.
pub fn running<T: Copy + Default>(values: impl Iterator<Item = T>, add: impl Fn(T, T) -> T) -> Vec<T> {
    let mut total = T::default();
    let totals = values.map(|value| {
        total = add(total, value);
        total
    });
    std::iter::once(T::default()).chain(totals).collect()
}

/// The values at `places`, and NULL for [`NOWHERE`].
pub fn pick(values: &Vector, places: &[u32]) -> Vector {
    let picked =
        values.take(&Rows::List(simd::map(places, |place| if place == NOWHERE { 0 } else { place })));
    let mut nulls = simd::map(places, |place| place == NOWHERE);
    if let Some(own) = &picked.nulls {
        nulls = simd::zip(&nulls, own, |missing, null| missing | null);
    }
    picked.with_nulls(nulls.contains(&true).then_some(nulls))
}

pub fn end_of_frame(frames: &[Span], values: &Vector, ignore_nulls: bool, last: bool) -> Vector {
    let counted = Counted::new(values, ignore_nulls);
    let places = simd::map(frames, |(start, end)| match (counted.before(start), counted.before(end)) {
        (start, end) if start == end => NOWHERE,
        (start, end) => counted.place(if last { end - 1 } else { start }),
    });
    pick(values, &places)
}

/// As [`pick`], with each row's own default, if it has one, for [`NOWHERE`].
pub fn pick_or(values: &Vector, mut places: Vec<u32>, defaults: Option<&Vector>) -> Vector {
    let Some(defaults) = defaults else { return pick(values, &places) };
    let missing = places.iter_mut().zip(values.len() as u32..).filter(|(place, _)| **place == NOWHERE);
    missing.for_each(|(place, default)| *place = default);
    pick(&VectorBuilder::concat(layout(values), [values, defaults].into_iter()), &places)
}

/// `arguments` are the values, and perhaps the defaults.
pub fn shift(sequence: &Sequence, arguments: &[&Vector], rows: i64, ignore_nulls: bool) -> Vector {
    let counted = Counted::new(arguments[0], ignore_nulls && rows != 0);
    let places = sequence.by_partition(|partition, all| {
        let numbers = i64::from(counted.before(partition.start))..i64::from(counted.before(partition.end));
        all.extend(partition.map(|place| match counted.shifted(place, rows) {
            number if numbers.contains(&number) => counted.place(number as u32),
            _ => NOWHERE,
        }));
    });
    pick_or(arguments[0], places, arguments.get(1).copied())
}

/// Which of `count` sorted values a percentile is, from 0.
pub fn percentile_number(count: u64, fraction: Fraction, which: Pick) -> Option<u64> {
    let (last, fraction, one): (_, _, u128) =
        (u128::from(count.checked_sub(1)?), u128::from(fraction.0), Fraction::ONE.into());
    Some(match which {
        Pick::Below => fraction * last / one,
        Pick::Above => (fraction * last).div_ceil(one),
        Pick::Reaching => (fraction * (last + 1)).div_ceil(one).saturating_sub(1),
    } as u64)
}

pub fn percentile(sequence: &Sequence, values: &Vector, fraction: Fraction, which: Pick) -> Vector {
    let counted = Counted::new(values, true);
    let places = sequence.by_partition(|partition, all| {
        let first = counted.before(partition.start);
        let number = percentile_number((counted.before(partition.end) - first).into(), fraction, which);
        all.resize(
            partition.end as usize,
            number.map_or(NOWHERE, |number| counted.place(first + number as u32)),
        );
    });
    pick(values, &places)
}

pub fn list(sequence: &Sequence, values: &Vector, separators: &Vector) -> Result<Vector> {
    let (Values::Text(texts), Values::Text(between)) = (&values.values, &separators.values) else {
        unreachable!("a list is made of text")
    };
    // Entry 0 is for the NULLs.
    let (mut pool, mut too_long) = (Pool::from_iter([b""]), false);
    let codes = sequence.by_partition(|partition, all| {
        let places = partition.clone().map(|place| place as usize).filter(|&place| !values.is_null(place));
        let mut places = places.peekable();
        if places.peek().is_some() && !too_long {
            all.push(pool.push_with(|bytes| {
                let mut characters = 0;
                for (number, place) in places.enumerate() {
                    let separator =
                        if number > 0 && !separators.is_null(place) { between.get(place) } else { &[] };
                    for piece in [separator, texts.get(place)] {
                        characters += piece.iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
                        bytes.extend_from_slice(piece);
                    }
                    too_long = characters > DataType::LENGTH_MAX as usize;
                    if too_long {
                        break;
                    }
                }
            }));
        }
        all.resize(partition.end as usize, 0);
    });
    if too_long {
        let message = format!("a group's list is longer than {} characters", DataType::LENGTH_MAX);
        return Err(Error::new(Code::Limit, message).hint("Make the groups smaller."));
    }
    let nulls = simd::map(&codes, |code| code == 0);
    Ok(Vector { values: Values::Text(Texts { pool: pool.into(), codes }), nulls: Some(nulls) })
}
