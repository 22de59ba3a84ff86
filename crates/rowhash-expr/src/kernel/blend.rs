//! Assembles one vector from parts that each supply some of its rows.

use rowhash_core::vector::{Pool, Texts};
use rowhash_core::{Bounds, Layout, Values, Vector, simd};

use super::by_row;

/// The result of a CASE or COALESCE. Every row must be filled before [`Self::finish`].
pub struct Blend {
    values: Filled,
    nulls: Option<Vec<bool>>,
}

enum Filled {
    Bool(Vec<bool>),
    Int(Vec<i64>, Option<Bounds>),
    Wide(Vec<i128>),
    Float(Vec<f64>),
    Text { pool: Pool, codes: Vec<u32>, only_constants: bool },
}

impl Blend {
    pub fn new(layout: Layout, len: usize) -> Self {
        let values = match layout {
            Layout::Bool => Filled::Bool(vec![false; len]),
            Layout::Exact => Filled::Int(vec![0; len], None),
            Layout::Float => Filled::Float(vec![0.0; len]),
            Layout::Text => Filled::Text { pool: Pool::default(), codes: vec![0; len], only_constants: true },
        };
        Self { values, nulls: None }
    }

    /// Copies the `wanted` rows of `part`.
    pub fn fill(&mut self, wanted: &[bool], part: &Vector) {
        match (&mut self.values, &part.values) {
            (Filled::Bool(all), Values::Bool(part)) => overwrite(all, wanted, part),
            (Filled::Float(all), Values::Float(part)) => overwrite(all, wanted, part),
            (Filled::Int(all, bounds), Values::Int(part, part_bounds)) => {
                overwrite(all, wanted, part);
                *bounds = Some(bounds.map_or(*part_bounds, |bounds| bounds.union(*part_bounds)));
            }
            (Filled::Int(all, _), Values::Wide(_)) => {
                self.values = Filled::Wide(simd::map(all, i128::from));
                return self.fill(wanted, part);
            }
            (Filled::Wide(all), _) => overwrite(all, wanted, &part.widened()),
            (Filled::Text { pool, codes, .. }, Values::Text(part)) if part.codes.len() == 1 => {
                overwrite(codes, wanted, &[pool.push(part.get(0))]);
            }
            (Filled::Text { pool, codes, only_constants }, Values::Text(part)) => {
                *only_constants = false;
                let (offsets, bytes) = (part.pool.offsets(), part.pool.bytes());
                for row in simd::positions(wanted) {
                    let code = part.codes[row as usize] as usize;
                    codes[row as usize] =
                        pool.push_with(|out| simd::push_span(bytes, offsets[code]..offsets[code + 1], out));
                }
            }
            _ => unreachable!("the branches have one type"),
        }
        if let Some(nulls) = &part.nulls {
            overwrite(self.nulls.get_or_insert_with(|| vec![false; wanted.len()]), wanted, nulls);
        }
    }

    pub fn finish(self) -> Vector {
        let values = match self.values {
            Filled::Bool(values) => Values::Bool(values),
            Filled::Int(values, bounds) => Values::Int(values, bounds.expect("every row was filled")),
            Filled::Wide(values) => Vector::exact(values).values,
            Filled::Float(values) => Values::Float(values),
            Filled::Text { pool, codes, only_constants } => {
                let pool = if only_constants { pool.into_dictionary() } else { pool };
                Values::Text(Texts { pool: pool.into(), codes })
            }
        };
        Vector { values, nulls: self.nulls.filter(|nulls| nulls.contains(&true)) }
    }
}

fn overwrite<T: Copy>(all: &mut Vec<T>, wanted: &[bool], part: &[T]) {
    let pick = |wanted, old, new| std::hint::select_unpredictable(wanted, new, old);
    *all = match *part {
        [constant] => simd::zip(all, wanted, move |old, wanted| pick(wanted, old, constant)),
        _ => simd::collect(
            all.iter().zip(wanted).zip(part).map(move |((&old, &wanted), &new)| pick(wanted, old, new)),
        ),
    };
}

/// A vector of `len` rows that has the rows of `part` at `places`, and any valid value elsewhere.
pub fn scatter(part: &Vector, places: &[u32], len: usize) -> Vector {
    fn spread<T: Copy>(part: &[T], places: &[u32], len: usize) -> Vec<T> {
        let (mut all, value) = (vec![part[0]; len], by_row(part));
        places.iter().enumerate().for_each(|(row, &place)| all[place as usize] = value(row));
        all
    }
    let values = match &part.values {
        Values::Bool(part) => Values::Bool(spread(part, places, len)),
        Values::Int(part, bounds) => Values::Int(spread(part, places, len), *bounds),
        Values::Wide(part) => Values::Wide(spread(part, places, len)),
        Values::Float(part) => Values::Float(spread(part, places, len)),
        Values::Text(Texts { pool, codes }) => {
            Values::Text(Texts { pool: pool.clone(), codes: spread(codes, places, len) })
        }
    };
    Vector { values, nulls: part.nulls.as_ref().map(|nulls| spread(nulls, places, len)) }
}
