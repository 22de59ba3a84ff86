//! Gives each row of a partitioned table its band key.
//!
//! Invariant: a row that has no partition at some level is refused.

use std::sync::Mutex;

use rowhash_core::{Batch, Code, Error, Result, TableDef, Values, Vector, simd};
use rowhash_expr::Evaluator;
use rowhash_plan::Rule;

use crate::lock;

/// One for each level that is not by COLUMN. Any thread may use it.
#[derive(Default)]
pub struct BandKeys {
    levels: Vec<Rule>,
    idle: Mutex<Vec<Vec<Evaluator>>>,
}

impl BandKeys {
    pub fn new(levels: Vec<Rule>) -> Self {
        Self { levels, idle: Mutex::default() }
    }

    /// In `rows` a column's id is its position.
    pub fn of(&self, table: &TableDef, rows: &mut Batch) -> Result<Vector> {
        let idle = lock(&self.idle).pop();
        let mut evaluators =
            idle.unwrap_or_else(|| self.levels.iter().map(|it| Evaluator::new(&it.condition)).collect());
        let mut keys = vec![0; rows.len()];
        for ((level, evaluator), &codes) in self.levels.iter().zip(&mut evaluators).zip(table.level_codes()) {
            let numbers = evaluator.evaluate(rows)?;
            let Values::Int(values, _) = &numbers.values else {
                unreachable!("a partition's number is an integer")
            };
            let mut is_outside =
                simd::map(values, move |number| (number as u64).wrapping_sub(1) >= codes.count());
            if let Some(nulls) = &numbers.nulls {
                is_outside = simd::zip(&is_outside, nulls, |outside, null| outside | null);
            }
            if let Some(&row) = simd::positions(&is_outside).first() {
                let message =
                    format!("a row of table \"{}\" has no partition under {}", table.name, level.name);
                return Err(Error::new(Code::NoPartition, message).at_row(row as usize));
            }
            keys = simd::zip(&keys, values, move |key: i64, number| {
                key * codes.radix as i64 + codes.code(number as u64) as i64
            });
        }
        lock(&self.idle).push(evaluators);
        Ok(Vector::ints(keys))
    }
}
