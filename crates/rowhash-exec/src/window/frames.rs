//! COUNT, SUM, MIN and MAX over frames.
//!
//! Invariant: the time is linear in the rows, whatever the width of the frames.

use std::cmp::Ordering;
use std::collections::VecDeque;

use rowhash_core::number::Number;
use rowhash_core::vector::Pool;
use rowhash_core::{DataType, Result, Values, Vector, simd};
use rowhash_plan::window::WindowFunction;

use super::sequence::Span;
use super::values::{Counted, NOWHERE, end_of_frame, pick, running};
use crate::aggregate::{checked_totals, total_overflow};

/// Any function that has a frame.
pub fn evaluate(
    function: WindowFunction,
    frames: &[Span],
    values: Option<&Vector>,
    data_type: DataType,
) -> Result<Vector> {
    Ok(match (function, values) {
        (WindowFunction::Count(_), _) => count(frames, values),
        (WindowFunction::Sum(_), Some(values)) => sum(frames, values, data_type)?,
        (WindowFunction::Min(_), Some(values)) => extreme(frames, values, data_type, false),
        (WindowFunction::Max(_), Some(values)) => extreme(frames, values, data_type, true),
        (WindowFunction::First { ignore_nulls, .. }, Some(values)) => {
            end_of_frame(frames, values, ignore_nulls, false)
        }
        (WindowFunction::Last { ignore_nulls, .. }, Some(values)) => {
            end_of_frame(frames, values, ignore_nulls, true)
        }
        _ => unreachable!("it has a frame, and its argument"),
    })
}

/// With no `values`, counts rows.
fn count(frames: &[Span], values: Option<&Vector>) -> Vector {
    Vector::ints(match values.map(|values| Counted::new(values, true)) {
        Some(counted) => {
            simd::map(frames, |(start, end)| (counted.before(end) - counted.before(start)).into())
        }
        None => simd::map(frames, |(start, end)| (end - start).into()),
    })
}

pub fn sum(frames: &[Span], values: &Vector, data_type: DataType) -> Result<Vector> {
    checked_totals(unchecked_sum(frames, values).ok_or_else(|| total_overflow(data_type))?, data_type)
}

/// `None` if a sum overflows even the widest type.
pub fn unchecked_sum(frames: &[Span], values: &Vector) -> Option<Vector> {
    let nulls = values.nulls.as_deref();
    let sums = match &values.values {
        Values::Int(ints, bounds) if bounds.magnitude().saturating_mul(ints.len() as u64) < 1 << 63 => {
            Vector::ints(by_difference(frames, zero_for_null(ints, nulls)))
        }
        Values::Int(ints, _) => {
            Vector::exact(by_difference(frames, zero_for_null(ints, nulls).map(i128::from)))
        }
        Values::Wide(wides) => {
            let terms: Vec<_> = zero_for_null(wides, nulls).map(Some).collect();
            let sums = by_addition(frames, &terms, Some(0), |a, b| a?.checked_add(b?));
            Vector::exact(sums.into_iter().collect::<Option<_>>()?)
        }
        Values::Float(floats) => {
            let terms: Vec<_> = zero_for_null(floats, nulls).collect();
            Values::Float(by_addition(frames, &terms, 0.0, |a, b| a + b)).into()
        }
        Values::Text(numbers) => {
            let term = |(place, bytes)| {
                Some(if values.is_null(place) { Number::ZERO } else { Number::decode(bytes) })
            };
            let terms: Vec<_> = numbers.iter().enumerate().map(term).collect();
            let mut pool = Pool::default();
            for sum in by_addition(frames, &terms, Some(Number::ZERO), |a, b| a?.checked_add(b?)) {
                let sum = sum?;
                pool.push_with(|bytes| sum.encode(bytes));
            }
            Values::Text(pool.into()).into()
        }
        Values::Bool(_) => unreachable!("conditions are not added up"),
    };
    let counted = Counted::new(values, true);
    let empty = simd::map(frames, |(start, end)| counted.before(start) == counted.before(end));
    Some(sums.with_nulls(empty.contains(&true).then_some(empty)))
}

fn zero_for_null<T: Copy + Default>(values: &[T], nulls: Option<&[bool]>) -> impl Iterator<Item = T> {
    let is_null = move |place: usize| nulls.is_some_and(|nulls| nulls[place]);
    values.iter().enumerate().map(move |(place, &value)| if is_null(place) { T::default() } else { value })
}

/// Subtracts running totals, which must be exact.
fn by_difference<T>(frames: &[Span], terms: impl Iterator<Item = T>) -> Vec<T>
where
    T: Copy + Default + std::ops::Add<Output = T> + std::ops::Sub<Output = T>,
{
    let totals = running(terms, T::add);
    simd::map(frames, |(start, end)| totals[end as usize] - totals[start as usize])
}

/// Never subtracts, so a large term leaves no trace once it is out of the frame.
///
/// A frame is cut in two at `middle`. The part after it is a running total. For the part before it,
/// the total from each place to `middle` is worked out backwards, once for each place.
fn by_addition<T: Copy>(frames: &[Span], terms: &[T], zero: T, add: impl Fn(T, T) -> T) -> Vec<T> {
    let (mut middle, mut reached, mut after) = (0, 0, zero);
    let mut before = Vec::new();
    let total = |&(start, end): &Span| {
        let (start, end) = (start as usize, end as usize);
        if start >= reached {
            (middle, reached, after) = (start, start, zero);
        } else if start > middle {
            before.clear();
            before.extend(terms[start..reached].iter().rev().scan(zero, |total, &term| {
                *total = add(*total, term);
                Some(*total)
            }));
            (middle, after) = (reached, zero);
        }
        after = terms[reached..end].iter().fold(after, |total, &term| add(total, term));
        reached = end;
        if start < middle { add(before[middle - 1 - start], after) } else { after }
    };
    frames.iter().map(total).collect()
}

fn extreme(frames: &[Span], values: &Vector, data_type: DataType, greatest: bool) -> Vector {
    let places = match &values.values {
        Values::Int(ints, _) => best_places(frames, values, greatest, |a, b| ints[a].cmp(&ints[b])),
        // Bytes settle ties, so that the spelling shown does not depend on the order of arrival.
        Values::Text(texts) => best_places(frames, values, greatest, |a, b| {
            let (a, b) = (texts.get(a), texts.get(b));
            data_type.collation().compare(a, b).then_with(|| a.cmp(b))
        }),
        _ => best_places(frames, values, greatest, |a, b| {
            values.compare_rows(a, values, b, data_type.collation())
        }),
    };
    pick(values, &places)
}

/// Keeps a queue of the places that could yet be a frame's best: each is better than all after it.
fn best_places(
    frames: &[Span],
    values: &Vector,
    greatest: bool,
    compare: impl Fn(usize, usize) -> Ordering,
) -> Vec<u32> {
    let better = if greatest { Ordering::Greater } else { Ordering::Less };
    let (mut queue, mut reached) = (VecDeque::<u32>::new(), 0);
    let best = |&(start, end): &Span| {
        while queue.front().is_some_and(|&place| place < start) {
            queue.pop_front();
        }
        for place in (reached.max(start)..end).filter(|&place| !values.is_null(place as usize)) {
            while queue.back().is_some_and(|&last| compare(last as usize, place as usize) != better) {
                queue.pop_back();
            }
            queue.push_back(place);
        }
        reached = end;
        queue.front().copied().unwrap_or(NOWHERE)
    };
    frames.iter().map(best).collect()
}
