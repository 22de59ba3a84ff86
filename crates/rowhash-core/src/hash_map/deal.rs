//! Deals the buckets out to the AMPs, by playing a map's history from the start.
//!
//! Invariant: after each step, no AMP has two buckets more than another.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::{AmpId, BucketBits};

/// Dealing to n AMPs repeats every n! buckets, so this is a whole number of rounds for up to six.
pub const PERIOD: usize = 720;
/// How many dealt maps the process remembers, at 2 MB each.
const REMEMBERED: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// This many AMPs come, one at a time.
    Add(u16),
    /// These go, and the others close up.
    Remove(Vec<AmpId>),
}

#[derive(Clone)]
pub struct Owners {
    pub of_buckets: Arc<[AmpId]>,
    /// This many buckets repeat the first [`PERIOD`]. Those stay in the cache, where the whole map does not.
    pub repeating: usize,
}

impl Owners {
    /// A map comes anew with each query from another node, and is dealt only the first time.
    pub fn shared(bits: BucketBits, history: &[Step]) -> Self {
        static RECENT: Mutex<Vec<(BucketBits, Vec<Step>, Owners)>> = Mutex::new(Vec::new());
        let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |(its_bits, its, _): &(_, Vec<_>, _)| *its_bits == bits && its == history;
        let known = recent().iter().find(|dealt| is_same(dealt)).map(|(_, _, owners)| owners.clone());
        let owners = known.unwrap_or_else(|| Self::stretch(1 << bits.get(), history));
        let mut recent = recent();
        recent.retain(|dealt| !is_same(dealt));
        recent.truncate(REMEMBERED - 1);
        recent.insert(0, (bits, history.into(), owners.clone()));
        owners
    }

    /// As [`Self::deal`]. Up to six AMPs get the same period over and over but for the last few buckets, so a few
    /// periods are dealt and the first is repeated. That spares a short run of the command half its time.
    fn stretch(buckets: usize, history: &[Step]) -> Self {
        if !matches!(history, [] | [Step::Add(..6)]) {
            return Self::deal(buckets, history);
        }
        let short = Self::deal(buckets % PERIOD + 4 * PERIOD, history);
        let added = buckets - short.of_buckets.len();
        let mut owners = Vec::with_capacity(buckets);
        (0..added / PERIOD).for_each(|_| owners.extend_from_slice(&short.of_buckets[..PERIOD]));
        owners.extend_from_slice(&short.of_buckets);
        Self { of_buckets: owners.into(), repeating: short.repeating + added }
    }

    fn deal(buckets: usize, history: &[Step]) -> Self {
        let mut holdings = vec![Vec::from_iter(0..buckets as u32)];
        for step in history {
            match step {
                Step::Add(count) => (0..*count).for_each(|_| add(&mut holdings, buckets)),
                Step::Remove(gone) => remove(&mut holdings, buckets, gone),
            }
        }
        let mut owners = vec![AmpId(0); buckets];
        for (held, amp) in holdings.iter().zip(0..) {
            held.iter().for_each(|&bucket| owners[bucket as usize] = AmpId(amp));
        }
        let repeats = owners.iter().zip(&owners[PERIOD..]).take_while(|(a, b)| a == b).count();
        Self { of_buckets: owners.into(), repeating: PERIOD + repeats }
    }
}

pub fn births(history: &[Step]) -> Vec<u32> {
    let (mut births, mut born) = (vec![0], 1..);
    for step in history {
        match step {
            Step::Add(count) => births.extend(born.by_ref().take((*count).into())),
            Step::Remove(gone) => gone.iter().rev().for_each(|amp| _ = births.remove(amp.index())),
        }
    }
    births
}

fn share(buckets: usize, amps: usize, amp: usize) -> usize {
    buckets / amps + usize::from(amp < buckets % amps)
}

fn add(holdings: &mut Vec<Vec<u32>>, buckets: usize) {
    let count = holdings.len() + 1;
    let mut taken = Vec::with_capacity(buckets / count + 1);
    for (amp, held) in holdings.iter_mut().enumerate() {
        give_every_nth(held, count, share(buckets, count, amp), &mut taken);
    }
    taken.sort();
    holdings.push(taken);
}

/// Moves the 1st, (n+1)th, (2n+1)th... bucket to `taken` until `held` is down to `share`.
fn give_every_nth(held: &mut Vec<u32>, n: usize, share: usize, taken: &mut Vec<u32>) {
    let surplus = held.len().saturating_sub(share).min(held.len().div_ceil(n));
    for given in 0..surplus {
        let at = given * n;
        let end = if given + 1 == surplus { held.len() } else { at + n };
        taken.push(held[at]);
        held.copy_within(at + 1..end, at - given);
    }
    held.truncate(held.len() - surplus);
}

/// The buckets that are left go in ascending order round the AMPs that are still short of their share.
fn remove(holdings: &mut Vec<Vec<u32>>, buckets: usize, gone: &[AmpId]) {
    let mut left = Vec::from_iter(gone.iter().rev().flat_map(|amp| holdings.remove(amp.index())));
    left.sort();
    let count = holdings.len();
    let is_short = |held: &[u32], amp| held.len() < share(buckets, count, amp);
    let mut short = VecDeque::from_iter((0..count).filter(|&amp| is_short(&holdings[amp], amp)));
    for bucket in left {
        let amp = short.pop_front().expect("the shares add up to all the buckets");
        holdings[amp].push(bucket);
        short.extend(is_short(&holdings[amp], amp).then_some(amp));
    }
    holdings.iter_mut().for_each(|held| held.sort());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stretched_map_is_the_one_that_dealing_gives() {
        for buckets in [1 << 16, 1 << 20] {
            for history in (1..6).map(|added| vec![Step::Add(added)]).chain([Vec::new()]) {
                let (stretched, dealt) =
                    (Owners::stretch(buckets, &history), Owners::deal(buckets, &history));
                assert!(stretched.of_buckets == dealt.of_buckets && stretched.repeating == dealt.repeating);
            }
        }
    }
}
