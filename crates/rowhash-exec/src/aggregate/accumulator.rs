//! One aggregate function's running value for every group.

use std::cmp::Ordering;

use rowhash_core::number::Number;
use rowhash_core::vector::Pool;
use rowhash_core::{Bounds, Code, DataType, Error, Layout, Result, Rows, Values, Vector, simd};
use rowhash_plan::logical::AggregateFunction;

use super::groups::Groups;

pub struct Accumulator {
    function: AggregateFunction,
    data_type: DataType,
    state: State,
    /// How many groups `state` has room for.
    len: usize,
    /// Which groups have had only NULLs; `None` while no NULL has come.
    empty: Option<Vec<bool>>,
    text_bytes: usize,
}

enum State {
    /// Counts and sums, while no sum's magnitude can be above the bound.
    Narrow(Vec<i64>, u128),
    Exact(Vec<i128>),
    Float(Vec<f64>),
    Number(Vec<Number>),
    Text(Vec<Option<Vec<u8>>>),
}

impl Accumulator {
    pub fn new(function: AggregateFunction, data_type: DataType) -> Self {
        let state = match (data_type.layout(), function) {
            (Layout::Float, _) => State::Float(Vec::new()),
            (Layout::Text, AggregateFunction::Sum) => State::Number(Vec::new()),
            (Layout::Text, _) => State::Text(Vec::new()),
            (_, AggregateFunction::Min | AggregateFunction::Max) => State::Exact(Vec::new()),
            _ => State::Narrow(Vec::new(), 0),
        };
        Self { function, data_type, state, len: 0, empty: None, text_bytes: 0 }
    }

    /// Roughly the memory held, with that of the totals when they are passed on.
    pub fn bytes(&self) -> usize {
        self.text_bytes + self.len * if let State::Text(_) = self.state { 48 } else { 16 }
    }

    /// `values` is `None` for COUNT(*).
    pub fn add(&mut self, groups: &Groups, values: Option<&Vector>) -> Result<()> {
        match values {
            Some(values @ Vector { nulls: Some(_), .. }) => {
                self.add_rows(groups, values, (0..values.len() as u32).collect())
            }
            _ => self.add_values(groups, values.map(|vector| &vector.values)),
        }
    }

    /// For a COUNT: adds the rows that are not NULL.
    pub fn count(&mut self, groups: &Groups, nulls: Option<Vec<bool>>) {
        self.grow(groups.count());
        let State::Narrow(counts, _) = &mut self.state else { unreachable!("a count is narrow") };
        match nulls {
            Some(nulls) => groups.add_narrow(counts, &simd::map(&nulls, |null| i64::from(!null))),
            None => groups.add_sizes(counts),
        }
    }

    /// Adds those of `rows` that are not NULL.
    pub fn add_rows(&mut self, groups: &Groups, values: &Vector, rows: Vec<u32>) -> Result<()> {
        let mut rows = Rows::List(rows);
        if let Some(nulls) = &values.nulls {
            self.empty.get_or_insert_with(|| vec![false; self.len]);
            rows = Rows::List(simd::select(&rows, &simd::map(&rows.take(nulls), |null| !null)));
        }
        self.add_values(&groups.take(&rows), Some(&values.take(&rows).values))
    }

    fn add_values(&mut self, groups: &Groups, values: Option<&Values>) -> Result<()> {
        self.grow(groups.count());
        if let Some(empty) = &mut self.empty {
            groups.fold(empty, groups.numbers().iter(), |empty, _| *empty = false);
        }
        match (self.function, values) {
            (AggregateFunction::Sum | AggregateFunction::SumCounts, Some(values)) => {
                return self.sum(groups, values);
            }
            (AggregateFunction::Min, Some(values)) => self.keep(groups, values, Ordering::Less),
            (AggregateFunction::Max, Some(values)) => self.keep(groups, values, Ordering::Greater),
            _ => {
                let State::Narrow(counts, _) = &mut self.state else { unreachable!("a count is narrow") };
                groups.add_sizes(counts);
            }
        }
        Ok(())
    }

    fn grow(&mut self, len: usize) {
        let (exact, float) = match self.function {
            AggregateFunction::Min => (i128::MAX, f64::MAX),
            AggregateFunction::Max => (i128::MIN, f64::MIN),
            _ => (0, 0.0),
        };
        match &mut self.state {
            State::Narrow(states, _) => states.resize(len, 0),
            State::Exact(states) => states.resize(len, exact),
            State::Float(states) => states.resize(len, float),
            State::Number(states) => states.resize(len, Number::ZERO),
            State::Text(states) => states.resize(len, None),
        }
        self.empty.iter_mut().for_each(|empty| empty.resize(len, true));
        self.len = len;
    }

    fn sum(&mut self, groups: &Groups, values: &Values) -> Result<()> {
        const NARROW_MAX: u128 = i64::MAX as u128;
        let growth = match values {
            Values::Int(values, bounds) => u128::from(bounds.magnitude()) * values.len() as u128,
            _ => NARROW_MAX + 1,
        };
        if let State::Narrow(sums, bound) = &mut self.state {
            *bound += growth;
            if *bound > NARROW_MAX {
                self.state = State::Exact(simd::map(sums, i128::from));
            }
        }
        let mut overflowed = false;
        let mut add = |sum: &mut i128, value: i128| match sum.checked_add(value) {
            Some(total) => *sum = total,
            None => overflowed = true,
        };
        match (&mut self.state, values) {
            (State::Narrow(sums, _), Values::Int(values, _)) => groups.add_narrow(sums, values),
            (State::Exact(sums), Values::Int(values, _))
                if growth <= NARROW_MAX && sums.len() <= values.len() / 4 =>
            {
                let mut of_batch = vec![0; sums.len()];
                groups.add_narrow(&mut of_batch, values);
                sums.iter_mut().zip(of_batch).for_each(|(sum, more)| add(sum, more.into()));
            }
            (State::Exact(sums), Values::Int(values, _)) => {
                groups.fold(sums, values.iter().map(|&v| v.into()), add)
            }
            (State::Exact(sums), Values::Wide(values)) => groups.fold(sums, values.iter().copied(), add),
            (State::Float(sums), Values::Float(values)) => {
                groups.fold(sums, values, |sum, value| *sum += value)
            }
            (State::Number(sums), Values::Text(texts)) => {
                groups.fold(sums, texts.iter(), |sum, bytes| match sum.checked_add(Number::decode(bytes)) {
                    Some(total) => *sum = total,
                    None => overflowed = true,
                })
            }
            _ => unreachable!("a sum has its argument's layout"),
        }
        if overflowed { Err(total_overflow(self.data_type)) } else { Ok(()) }
    }

    /// Keeps each value that compares with its group's as `better`.
    fn keep(&mut self, groups: &Groups, values: &Values, better: Ordering) {
        // Few values are better than all before them, so a branch beats a store for each.
        let exact = move |best: &mut i128, value: i128| {
            if value.cmp(best) == better {
                std::hint::cold_path();
                *best = value;
            }
        };
        let collation = self.data_type.collation();
        match (&mut self.state, values) {
            (State::Exact(best), Values::Int(values, _)) if best.len() == 1 && !values.is_empty() => {
                let Bounds { min, max } = Bounds::of(values);
                [min, max].into_iter().for_each(|value| exact(&mut best[0], value.into()));
            }
            (State::Exact(best), Values::Int(values, _)) => {
                groups.fold(best, values.iter().map(|&v| v.into()), exact)
            }
            (State::Exact(best), Values::Wide(values)) => groups.fold(best, values.iter().copied(), exact),
            (State::Float(best), Values::Float(values)) => {
                groups.fold(best, values, |best, &value| {
                    *best = if better.is_lt() { best.min(value) } else { best.max(value) }
                });
            }
            (State::Text(best), Values::Text(texts)) => groups.fold(best, texts.iter(), |best, text| {
                // Bytes settle ties, so that the spelling shown does not depend on the AMP count.
                let compare = |best: &Vec<u8>| collation.compare(text, best).then_with(|| text.cmp(best));
                if best.as_ref().is_none_or(|best| compare(best) == better) {
                    let best = best.get_or_insert_default();
                    self.text_bytes = self.text_bytes + text.len() - best.len();
                    text.clone_into(best);
                }
            }),
            _ => unreachable!("a minimum has its argument's layout"),
        }
    }

    /// The value of each of `len` groups.
    pub fn finish(mut self, len: usize) -> Result<Vector> {
        if len > self.len {
            self.empty.get_or_insert_with(|| vec![false; self.len]);
            self.grow(len);
        }
        let is_count = matches!(self.function, AggregateFunction::Count | AggregateFunction::SumCounts);
        let nulls = self.empty.take().filter(|empty| !is_count && empty.contains(&true));
        let vector = match self.state {
            State::Narrow(values, _) => Vector::ints(values),
            State::Exact(values) => Vector::exact(match &nulls {
                Some(nulls) => simd::zip(&values, nulls, |value, null| if null { 0 } else { value }),
                None => values,
            }),
            State::Float(values) => Values::Float(values).into(),
            State::Number(sums) => {
                let mut pool = Pool::default();
                sums.into_iter().for_each(|sum| _ = pool.push_with(|bytes| sum.encode(bytes)));
                Values::Text(pool.into()).into()
            }
            State::Text(values) => {
                Values::Text(Pool::from_iter(values.into_iter().map(Option::unwrap_or_default)).into()).into()
            }
        };
        checked_totals(vector.with_nulls(nulls), self.data_type)
    }
}

/// Refuses totals that their type cannot hold.
pub fn checked_totals(totals: Vector, data_type: DataType) -> Result<Vector> {
    let (least, greatest) = data_type.range().unwrap_or_default();
    let fits = match &totals.values {
        Values::Int(_, bounds) => least <= i128::from(bounds.min) && greatest >= i128::from(bounds.max),
        Values::Wide(values) => values.iter().all(|value| (least..=greatest).contains(value)),
        Values::Float(values) => values.iter().all(|value| value.is_finite()),
        _ => true,
    };
    if fits { Ok(totals) } else { Err(total_overflow(data_type)) }
}

pub fn total_overflow(data_type: DataType) -> Error {
    if data_type.is_temporal() {
        return rowhash_expr::temporal::overflow(data_type);
    }
    Error::new(Code::NumericOverflow, format!("numeric overflow: the total does not fit {data_type}"))
        .hint("CAST the values to a wider type, such as DECIMAL(38,0) or FLOAT, before adding them up.")
}
