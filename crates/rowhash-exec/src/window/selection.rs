//! Percentiles of numbers that are not sorted, in linear time.

use std::borrow::Cow;

use rowhash_core::{Bounds, Layout, Result, Values, Vector, simd};
use rowhash_plan::window::{Fraction, Pick};

use super::sequence::Sequence;
use super::values::{Counted, percentile_number};
use crate::cores;
use crate::sort::chunks::layout;
use crate::sort::{float_of, ordered_bits};

/// A pass over the pages narrows the search by this power of two.
const CELL_BITS: u32 = 12;
/// So few values are gathered and sorted.
const GATHERED_MAX: u64 = 1 << 14;

/// Integers that order as the values do, without the NULLs.
fn codes(values: &Vector) -> Cow<'_, [i64]> {
    let codes: Cow<[i64]> = match &values.values {
        Values::Int(ints, _) => ints.into(),
        Values::Wide(wides) => simd::map(wides, |wide| wide as i64).into(),
        Values::Float(floats) => simd::map(floats, ordered_bits).into(),
        _ => unreachable!("only numbers are selected"),
    };
    match &values.nulls {
        Some(nulls) => simd::gather(&codes, &simd::positions(&simd::map(nulls, |null| !null))).into(),
        None => codes,
    }
}

fn decoded(codes: Vec<i64>, layout: Layout) -> Vector {
    if layout == Layout::Float {
        Values::Float(simd::map(&codes, float_of)).into()
    } else {
        Vector::ints(codes)
    }
}

/// For partitions that are all in `values`.
pub fn percentile(
    sequence: &Sequence,
    values: &Vector,
    fraction: Fraction,
    which: Pick,
    descending: bool,
) -> Vector {
    let (counted, mut codes, mut nulls) = (Counted::new(values, true), codes(values).into_owned(), None);
    let picked = sequence.by_partition(|partition, all| {
        let own =
            &mut codes[counted.before(partition.start) as usize..counted.before(partition.end) as usize];
        let code = match percentile_number(own.len() as u64, fraction, which).map(|number| number as usize) {
            Some(number) => {
                *own.select_nth_unstable(if descending { own.len() - 1 - number } else { number }).1
            }
            None => {
                let nulls = nulls.get_or_insert_with(|| vec![false; values.len()]);
                nulls[partition.start as usize..partition.end as usize].fill(true);
                0
            }
        };
        all.resize(partition.end as usize, code);
    });
    decoded(picked, layout(values)).with_nulls(nulls)
}

/// Finds values by their number among those of many pages, with no more than a page in memory for each core.
#[derive(Default)]
pub struct Selector {
    bounds: Option<Bounds>,
    /// Those around the last value found, in order, and the number of the first.
    near: Vec<i64>,
    first: u64,
}

impl Selector {
    /// There must be more than `number` values in the `count` pages.
    pub fn nth<'a>(
        &mut self,
        number: u64,
        layout: Layout,
        count: usize,
        page: impl Fn(usize) -> Result<Cow<'a, Vector>> + Sync,
    ) -> Result<Vector> {
        if let Some(&code) = number.checked_sub(self.first).and_then(|at| self.near.get(at as usize)) {
            return Ok(decoded(vec![code], layout));
        }
        if self.bounds.is_none() {
            let widen = |bounds: &mut Option<Bounds>, codes: &[i64]| {
                *bounds = bounds
                    .iter()
                    .copied()
                    .chain(codes.first().map(|_| Bounds::of(codes)))
                    .reduce(Bounds::union);
            };
            self.bounds = pass(count, &page, None, widen)?.into_iter().flatten().reduce(Bounds::union);
        }
        let bounds = self.bounds.expect("there are values");
        // The value is within `span` of `least`, and `below` values are less than that.
        let (mut least, mut span, mut below, mut within) = (bounds.min, bounds.span(), 0, u64::MAX);
        let offsets =
            |codes: &[i64], least: i64| simd::map(codes, move |code| code.wrapping_sub(least) as u64);
        while span > 0 && within > GATHERED_MAX {
            let shift = (u64::BITS - span.leading_zeros()).saturating_sub(CELL_BITS);
            let tally = |cells: &mut Vec<u64>, codes: &[i64]| {
                let inside = offsets(codes, least).into_iter().filter(|&offset| offset <= span);
                inside.for_each(|offset| cells[(offset >> shift) as usize] += 1);
            };
            let tallies = pass(count, &page, vec![0; 1 << CELL_BITS], tally)?;
            for cell in 0.. {
                within = tallies.iter().map(|cells| cells[cell]).sum();
                if below + within > number {
                    let skipped = (cell as u64) << shift;
                    (least, span) =
                        (least.wrapping_add_unsigned(skipped), (span - skipped).min((1 << shift) - 1));
                    break;
                }
                below += within;
            }
        }
        if span == 0 {
            return Ok(decoded(vec![least], layout));
        }
        let gather = |near: &mut Vec<i64>, codes: &[i64]| {
            let is_inside = simd::map(codes, move |code| code.wrapping_sub(least) as u64 <= span);
            near.extend(simd::gather(codes, &simd::positions(&is_inside)));
        };
        (self.first, self.near) = (below, pass(count, &page, Vec::new(), gather)?.concat());
        self.near.sort_unstable();
        Ok(decoded(vec![self.near[(number - below) as usize]], layout))
    }
}

/// Each core adds its share of the pages to a state of its own.
fn pass<'a, T: Clone + Send + Sync>(
    count: usize,
    page: &(impl Fn(usize) -> Result<Cow<'a, Vector>> + Sync),
    start: T,
    add: impl Fn(&mut T, &[i64]) + Sync,
) -> Result<Vec<T>> {
    let shares = cores::count().min(count);
    cores::map(0..shares, |share| {
        let mut state = start.clone();
        for at in (share..count).step_by(shares) {
            add(&mut state, &codes(&*page(at)?));
        }
        Ok(state)
    })
}
