//! SAMPLE: exactly so many rows, picked as they go by on all AMPs.
//!
//! The rows are counted first. Each batch then draws its share of what is still wanted, by the law that
//! a uniform sample's share of it follows, and picks that many of its own rows.
//!
//! Invariant: every set of rows of the right size is equally likely, in whatever order batches come.

use std::sync::Mutex;

use fastrand::Rng;
use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{Batch, Code, Error, Layout, Result, Value, Vector};
use rowhash_plan::logical::LimitSize;
use rowhash_plan::steps::Sample;

use crate::run::Tally;
use crate::stage::{Next, Stage};

const REPLACED_ROWS_MAX: u64 = 1 << 36;
/// An outcome this much less likely than the likeliest is beyond what a random `f64` can pick.
const NEGLIGIBLE: f64 = 1e-18;

/// The rows that are still to come, and how many of them each sample still wants.
pub struct Urn {
    rows: u64,
    wanted: Vec<u64>,
    with_replacement: bool,
    rng: Rng,
}

impl Urn {
    pub fn new(sample: &Sample, rows: u64) -> Result<Self> {
        let (with_replacement, mut left) = (sample.with_replacement, rows);
        let size = |size: &LimitSize| {
            let asked = match *size {
                LimitSize::Rows(count) => count,
                LimitSize::Percent(percent) => (rows as f64 * percent / 100.0).round() as u64,
            };
            if with_replacement {
                return asked;
            }
            // The first samples are filled first.
            let given = asked.min(left);
            left -= given;
            given
        };
        let wanted: Vec<u64> = sample.sizes.iter().map(size).collect();
        if wanted.iter().any(|&count| count > REPLACED_ROWS_MAX.max(rows)) {
            return Err(Error::new(
                Code::Limit,
                format!("a sample with replacement can have at most {REPLACED_ROWS_MAX} rows"),
            ));
        }
        Ok(Self { rows, wanted, with_replacement, rng: Rng::new() })
    }

    /// One site's share. All sites draw the shares in the same order from the same seed, so they add up.
    pub fn of_site(sample: &Sample, tally: &Tally) -> Result<Self> {
        let mut all = Self { rng: Rng::with_seed(tally.seed), ..Self::new(sample, tally.all)? };
        tally.before.iter().filter(|&&rows| rows > 0).for_each(|&rows| _ = all.draw(rows));
        let wanted = if tally.own > 0 { all.draw(tally.own) } else { Vec::new() };
        Ok(Self { rows: tally.own, wanted, rng: Rng::new(), ..all })
    }

    /// How many rows each sample takes of the next `rows`.
    fn draw(&mut self, rows: u64) -> Vec<u64> {
        // Without replacement, a sample draws from the rows that those before it leave.
        let (mut all, mut here, mut shares) = (self.rows, rows, Vec::new());
        for wanted in &mut self.wanted {
            let share = if self.with_replacement {
                binomial(*wanted, here, all, &mut self.rng)
            } else {
                let share = hypergeometric(*wanted, here, all, &mut self.rng);
                (all, here) = (all - *wanted, here - share);
                share
            };
            *wanted -= share;
            shares.push(share);
        }
        self.rows -= rows;
        shares
    }
}

/// How many of `draws` from `all` rows, without replacement, are among a given `some` of them.
fn hypergeometric(draws: u64, some: u64, all: u64, rng: &mut Rng) -> u64 {
    let (least, most) = ((draws + some).saturating_sub(all), draws.min(some));
    let [draws, some, all] = [draws, some, all].map(|count| count as f64);
    let mode = (draws + 1.0) * (some + 1.0) / (all + 2.0);
    from_mode(
        least,
        most,
        mode,
        |k| (draws - k) * (some - k) / ((k + 1.0) * (all - draws - some + k + 1.0)),
        rng,
    )
}

/// The same, with replacement.
fn binomial(draws: u64, some: u64, all: u64, rng: &mut Rng) -> u64 {
    let (least, most) = (if some == all { draws } else { 0 }, draws);
    let [draws, some, all] = [draws, some, all].map(|count| count as f64);
    from_mode(
        least,
        most,
        (draws + 1.0) * some / all,
        |k| (draws - k) * some / ((k + 1.0) * (all - some)),
        rng,
    )
}

/// Draws from a law with one peak, where `ratio(k)` is the chance of `k + 1` over that of `k`.
fn from_mode(least: u64, most: u64, mode: f64, ratio: impl Fn(f64) -> f64, rng: &mut Rng) -> u64 {
    let mode = (mode as u64).clamp(least, most);
    let weigh = |weight: &mut f64, (k, factor): (u64, f64)| {
        *weight *= factor;
        (*weight > NEGLIGIBLE).then_some((k, *weight))
    };
    let above = (mode..most).map(|k| (k + 1, ratio(k as f64))).scan(1.0, weigh);
    let below = (least..mode).rev().map(|k| (k, ratio(k as f64).recip())).scan(1.0, weigh);
    let mut others = above.chain(below);
    let mut left = rng.f64() * (1.0 + others.clone().map(|(_, weight)| weight).sum::<f64>());
    let drawn = others.find(|(_, weight)| {
        left -= weight;
        left < 0.0
    });
    drawn.map_or(mode, |(k, _)| k)
}

pub struct Sampler<'a> {
    sample: &'a Sample,
    urn: &'a Mutex<Urn>,
    rng: Rng,
}

impl<'a> Sampler<'a> {
    pub fn new(sample: &'a Sample, urn: &'a Mutex<Urn>) -> Self {
        Self { sample, urn, rng: Rng::new() }
    }

    fn emit(&self, batch: &Batch<'a>, rows: Vec<u32>, at: usize, next: &mut Next<'_, 'a>) -> Result<()> {
        let mut picked = batch.take(rows);
        picked.add(
            self.sample.sample_id,
            Vector::repeat(&Value::Exact(at as i128 + 1), Layout::Exact, picked.len()),
        );
        next.push(picked)
    }
}

impl<'a> Stage<'a> for Sampler<'a> {
    fn push(&mut self, batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let shares = self.urn.lock().expect("drawing cannot panic").draw(batch.len() as u64);
        let (len, mut unpicked) = (batch.len() as u32, None);
        for (at, mut share) in shares.into_iter().enumerate() {
            while share > 0 && !next.is_satisfied() {
                let count = share.min(BATCH_ROWS as u64);
                let rows = if self.sample.with_replacement {
                    (0..count).map(|_| self.rng.u32(..len)).collect()
                } else {
                    let unpicked: &mut Vec<u32> = unpicked.get_or_insert_with(|| (0..len).collect());
                    (0..count).map(|_| unpicked.swap_remove(self.rng.usize(..unpicked.len()))).collect()
                };
                self.emit(&batch, rows, at, next)?;
                share -= count;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean and the variance of 20,000 draws.
    fn moments(mut draw: impl FnMut() -> u64) -> (f64, f64) {
        let draws: Vec<f64> = (0..20_000).map(|_| draw() as f64).collect();
        let mean = draws.iter().sum::<f64>() / 2e4;
        (mean, draws.iter().map(|draw| (draw - mean).powi(2)).sum::<f64>() / 2e4)
    }

    #[test]
    fn shares_follow_the_laws_of_uniform_samples() {
        let mut rng = Rng::with_seed(1);
        for (draws, some, all) in [(3, 4, 10), (9, 4, 10), (160_000, 2048, 200_000), (500, 2048, 1_000_000)] {
            let (share, rest) = (some as f64 / all as f64, (all - draws) as f64 / (all - 1) as f64);
            let (mean, variance) = (draws as f64 * share, draws as f64 * share * (1.0 - share));
            let without = moments(|| hypergeometric(draws, some, all, &mut rng));
            let with = moments(|| binomial(draws, some, all, &mut rng));
            for (found, variance) in [(without, variance * rest), (with, variance)] {
                assert!((found.0 - mean).abs() < 0.03 * variance.sqrt(), "{found:?}, {mean}");
                assert!((found.1 / variance - 1.0).abs() < 0.05, "{found:?}, {variance}");
            }
        }
    }
}
