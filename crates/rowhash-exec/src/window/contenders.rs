//! Drops the rows that QUALIFY would, before they are moved or sorted, where it wants only the first of each partition.
//!
//! It remembers the best few values of the first sort key that each partition has had, and holds no row. Of `n` rows
//! in random order, about `k ln(n / k)` are among the best `k` when they come.
//!
//! Invariant: a row is dropped only if enough rows of its partition sort strictly before it.

use rowhash_core::{Batch, Result, Values, Vector, simd};
use rowhash_plan::logical::Columns;
use rowhash_plan::window::Contenders;

use super::partition_table;
use crate::host::Peak;
use crate::keys::{BYTES_PER_KEY, KeyTable};
use crate::sort::{Key, ordered_bits};
use crate::stage::{Next, Stage};

/// Beyond the cache it is better to forget and start again.
const BYTES_MAX: usize = 16 << 20;
/// If it has passed on nearly all of so many rows, it stops trying.
const TRIAL_ROWS: usize = 1 << 19;

pub struct ContenderRows<'a> {
    plan: &'a Contenders,
    types: &'a Columns,
    key: Key,
    partitions: KeyTable,
    /// The wanted number for each partition, descending. They start as the greatest there is.
    best: Vec<i64>,
    key_bytes: usize,
    met: usize,
    passed: usize,
    memory: Peak<'a>,
}

impl<'a> ContenderRows<'a> {
    pub fn new(plan: &'a Contenders, types: &'a Columns, memory: Peak<'a>) -> Self {
        let (key, partitions) = (Key::all(&[plan.key], types)[0], partition_table(&plan.partition, types, 0));
        Self { plan, types, key, partitions, best: Vec::new(), key_bytes: 0, met: 0, passed: 0, memory }
    }

    fn forget(&mut self, expected: usize) {
        (self.partitions, self.key_bytes) = (partition_table(&self.plan.partition, self.types, expected), 0);
        self.best.clear();
    }

    fn contenders(&mut self, batch: &mut Batch) -> Result<Vec<u32>> {
        let (codes, wanted) = (codes(&*batch.column(self.key.column)?, self.key), self.plan.rows);
        let numbers = match &batch.columns(&self.plan.partition)?[..] {
            [] => vec![0; batch.len()],
            key => {
                let numbered = self.partitions.insert(key);
                let row_bytes =
                    key.iter().map(|field| crate::answer::own_bytes(field)).sum::<usize>() / batch.len();
                self.key_bytes += numbered.new_rows.len() * (BYTES_PER_KEY + row_bytes);
                numbered.numbers
            }
        };
        self.best.resize(self.partitions.len().max(1) * wanted, i64::MAX);
        let beats = |best: &[i64], or_equals: bool| {
            let beats = move |code, worst| (code < worst) | (or_equals & (code == worst));
            simd::positions(&simd::zip(&codes, &numbers, move |code, number| {
                beats(code, best[number as usize * wanted])
            }))
        };
        if wanted == 1 {
            for (&code, &number) in codes.iter().zip(&numbers) {
                self.best[number as usize] = code.min(self.best[number as usize]);
            }
            return Ok(beats(&self.best, true));
        }
        for row in beats(&self.best, false) {
            let (code, best) =
                (codes[row as usize], &mut self.best[numbers[row as usize] as usize * wanted..][..wanted]);
            let worse = best.partition_point(|&other| other > code);
            if worse > 0 && !(self.plan.is_dense && best.get(worse) == Some(&code)) {
                best.copy_within(1..worse, 0);
                best[worse - 1] = code;
            }
        }
        Ok(beats(&self.best, true))
    }
}

/// One is less than another only if its value sorts before the other's.
fn codes(values: &Vector, Key { descending, collation, .. }: Key) -> Vec<i64> {
    let mut codes = match &values.values {
        Values::Bool(values) => simd::map(values, i64::from),
        Values::Int(values, _) => values.clone(),
        Values::Wide(values) => {
            simd::map(values, |value| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
        }
        Values::Float(values) => simd::map(values, ordered_bits),
        Values::Text(texts) => {
            let mut scratch = Vec::new();
            let start = |text| {
                let mut bytes = [collation.pad(); 8];
                bytes.iter_mut().zip(collation.key(text, &mut scratch)).for_each(|(byte, &own)| *byte = own);
                i64::from_be_bytes(bytes) ^ i64::MIN
            };
            texts.iter().map(start).collect()
        }
    };
    if let Some(nulls) = &values.nulls {
        codes = simd::zip(&codes, nulls, |code, null| if null { i64::MIN } else { code });
    }
    if descending { simd::map(&codes, |code| !code) } else { codes }
}

impl<'a> Stage<'a> for ContenderRows<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        if self.met > TRIAL_ROWS && self.passed > self.met / 8 * 7 {
            return next.push(batch);
        }
        let rows = self.contenders(&mut batch)?;
        (self.met, self.passed) = (self.met + batch.len(), self.passed + rows.len());
        let bytes = self.key_bytes + size_of_val(&self.best[..]);
        if bytes > BYTES_MAX.min(self.memory.working_bytes()) {
            self.forget(0);
        } else {
            self.memory.reach(bytes)?;
        }
        next.push(batch.filter(rows))
    }

    fn end_morsel(&mut self, _: &mut Next<'_, 'a>) -> Result<()> {
        if self.plan.is_together {
            self.forget(self.partitions.len());
        }
        Ok(())
    }
}
