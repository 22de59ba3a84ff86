//! The hash map: which AMP owns each bucket.
//!
//! Invariant: an AMP count and a bucket width always give the same map, and one more AMP takes
//! buckets from the others without moving any between them.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result, RowHash, simd};

/// The top bits of a row hash. Rebalancing moves whole buckets; no row is ever rehashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket(pub u32);

/// The sole owner of a set of buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AmpId(pub u16);

/// A process with its own directory. They are numbered from 1, and no number is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    /// Also the only node of a database that is in no cluster.
    pub const FIRST: Self = Self(1);
}

impl std::fmt::Display for NodeId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "node {}", self.0)
    }
}

impl AmpId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum BucketBits {
    Sixteen,
    #[default]
    Twenty,
}

impl BucketBits {
    pub fn get(self) -> u32 {
        if self == Self::Sixteen { 16 } else { 20 }
    }
}

/// Teradata's "hash map", named so as not to be mistaken for the standard library's.
#[derive(Serialize, Deserialize)]
pub struct AmpMap {
    bits: BucketBits,
    amps: u16,
    /// Takes milliseconds to work out, which a request that places no row need not spend.
    #[serde(skip)]
    owners: OnceLock<Owners>,
}

/// Dealing to n AMPs repeats every n! buckets, so this is a whole number of rounds for up to six.
const PERIOD: usize = 720;

#[derive(Clone, Debug)]
struct Owners {
    of_buckets: Vec<AmpId>,
    /// This many buckets repeat the first [`PERIOD`]. Those stay in the cache, where the whole map does not.
    repeating: usize,
}

impl AmpMap {
    pub const AMPS_MAX: usize = 4096;

    pub fn new(amps: usize, bits: BucketBits) -> Result<Self> {
        if !(1..=Self::AMPS_MAX).contains(&amps) {
            return Err(Error::new(
                Code::Limit,
                format!("a database has 1 to {} AMPs, not {amps}", Self::AMPS_MAX),
            ));
        }
        Ok(Self { bits, amps: amps as u16, owners: OnceLock::new() })
    }

    #[inline(always)]
    fn owners(&self) -> &Owners {
        self.owners.get_or_init(|| {
            let of_buckets = self.deal_buckets();
            let repeats = of_buckets.iter().zip(&of_buckets[PERIOD..]).take_while(|(a, b)| a == b).count();
            Owners { of_buckets, repeating: PERIOD + repeats }
        })
    }

    /// Starts with every bucket on AMP 0 and adds AMPs one at a time.
    fn deal_buckets(&self) -> Vec<AmpId> {
        let (amps, buckets) = (self.amp_count(), 1_usize << self.bits.get());
        let mut owners = vec![AmpId(0); buckets];
        let mut holdings = vec![(0..buckets as u32).collect::<Vec<_>>()];
        for count in 2..=amps {
            let mut taken = Vec::with_capacity(buckets / count + 1);
            for (amp, held) in holdings.iter_mut().enumerate() {
                let share = buckets / count + usize::from(amp < buckets % count);
                give_every_nth(held, count, share, &mut taken);
            }
            taken.sort();
            taken.iter().for_each(|&bucket| owners[bucket as usize] = AmpId(count as u16 - 1));
            holdings.push(taken);
        }
        owners
    }

    pub fn amp_count(&self) -> usize {
        self.amps.into()
    }

    pub fn amps(&self) -> impl ExactSizeIterator<Item = AmpId> + use<> {
        (0..self.amps).map(AmpId)
    }

    pub fn bucket_bits(&self) -> BucketBits {
        self.bits
    }

    pub fn last_bucket(&self) -> Bucket {
        self.bucket(RowHash(u32::MAX))
    }

    #[inline(always)]
    pub fn bucket(&self, hash: RowHash) -> Bucket {
        Bucket(hash.0 >> (u32::BITS - self.bits.get()))
    }

    #[inline(always)]
    pub fn owner(&self, bucket: Bucket) -> AmpId {
        let (Owners { of_buckets, repeating }, bucket) = (self.owners(), bucket.0 as usize);
        of_buckets[if bucket < *repeating { bucket % PERIOD } else { bucket }]
    }

    #[inline(always)]
    pub fn amp_of(&self, hash: RowHash) -> AmpId {
        self.owner(self.bucket(hash))
    }

    pub fn amps_of(&self, hashes: &[u32]) -> Vec<AmpId> {
        let (owners, shift) = (&self.owners().of_buckets[..], u32::BITS - self.bits.get());
        simd::map(hashes, move |hash| owners[(hash >> shift) as usize])
    }

    /// The AMP for a bucket's fallback copy: halfway round the ring from its owner.
    pub fn fallback(&self, bucket: Bucket) -> AmpId {
        AmpId((self.owner(bucket).0 + self.amps / 2) % self.amps)
    }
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

impl PartialEq for AmpMap {
    fn eq(&self, other: &Self) -> bool {
        (self.bits, self.amps) == (other.bits, other.amps)
    }
}

impl std::fmt::Debug for AmpMap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "AmpMap({} AMPs, {}-bit buckets)", self.amps, self.bits.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_an_amp_moves_buckets_only_to_the_new_amp_and_keeps_shares_even() {
        for amps in 1..24 {
            let [before, after] = [amps, amps + 1].map(|n| AmpMap::new(n, BucketBits::Sixteen).unwrap());
            let mut shares = vec![0; amps + 1];
            for (old, new) in before.owners().of_buckets.iter().zip(&after.owners().of_buckets) {
                assert!(old == new || new.index() == amps);
                shares[new.index()] += 1;
            }
            assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");
        }
    }

    #[test]
    fn one_hash_and_many_find_the_same_amp() {
        for amps in 1..=8 {
            let map = AmpMap::new(amps, BucketBits::default()).unwrap();
            let hashes = Vec::from_iter((0..=u32::MAX).step_by(1 << 12));
            assert!(hashes.iter().map(|&hash| map.amp_of(RowHash(hash))).eq(map.amps_of(&hashes)));
            assert_eq!(map.owners().repeating > hashes.len() / 10 * 9, amps <= 6, "{amps} AMPs");
        }
    }
}
