//! The hash map: which AMP owns each bucket.
//!
//! Invariant: the same history and bucket width always give the same map. A new AMP takes buckets from the
//! others, and one that goes leaves its buckets to them, without any moving between them.

mod deal;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use self::deal::{Owners, PERIOD, Step};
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
#[derive(Clone, Serialize, Deserialize)]
pub struct AmpMap {
    bits: BucketBits,
    amps: u16,
    /// What has happened since one AMP had every bucket.
    history: Vec<Step>,
    /// For each AMP in turn, or empty if one node has them all.
    seats: Vec<Seat>,
    /// Takes milliseconds to work out, which a request that places no row need not spend.
    #[serde(skip)]
    owners: OnceLock<Owners>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Seat {
    /// Which of the map's nodes has the AMP's primary copy, from 0.
    node: u16,
    /// An AMP of the node that has its fallback copy.
    partner: AmpId,
}

impl AmpMap {
    pub const AMPS_MAX: usize = 4096;

    /// The map of a new database, on one node.
    pub fn new(amps: usize, bits: BucketBits) -> Result<Self> {
        Self::require_count(amps)?;
        Self::from_history(bits, 1, Vec::new()).with_added(amps - 1)
    }

    fn require_count(amps: usize) -> Result<()> {
        if (1..=Self::AMPS_MAX).contains(&amps) {
            return Ok(());
        }
        Err(Error::new(Code::Limit, format!("a database has 1 to {} AMPs, not {amps}", Self::AMPS_MAX)))
    }

    fn from_history(bits: BucketBits, amps: usize, history: Vec<Step>) -> Self {
        Self { bits, amps: amps as u16, history, seats: Vec::new(), owners: OnceLock::new() }
    }

    /// With more AMPs after the last. It is on one node until [`Self::seated`].
    pub fn with_added(&self, added: usize) -> Result<Self> {
        let (amps, mut history) = (self.amp_count().saturating_add(added), self.history.clone());
        Self::require_count(amps)?;
        match history.last_mut() {
            Some(Step::Add(count)) => *count += added as u16,
            _ => history.extend((added > 0).then_some(Step::Add(added as u16))),
        }
        Ok(Self::from_history(self.bits, amps, history))
    }

    /// Without these AMPs, which ascend. The others keep their order, and are numbered from 0 again. It is on one
    /// node until [`Self::seated`].
    pub fn without(&self, mut gone: &[AmpId]) -> Result<Self> {
        assert!(gone.is_sorted_by(|a, b| a < b) && gone.last() < Some(&AmpId(self.amps)));
        let (amps, mut history) = (self.amp_count() - gone.len(), self.history.clone());
        Self::require_count(amps)?;
        // The AMPs that came last give their buckets back, so the map is again what it was before them.
        while let (Some((last, rest)), Some(Step::Add(count))) = (gone.split_last(), history.last_mut())
            && last.index() == amps + rest.len()
        {
            (gone, *count) = (rest, *count - 1);
            history.pop_if(|step| *step == Step::Add(0));
        }
        history.extend((!gone.is_empty()).then(|| Step::Remove(gone.into())));
        Ok(Self::from_history(self.bits, amps, history))
    }

    /// Says for each AMP which nodes have its primary and its fallback copy. Each must have some primary copy.
    #[must_use]
    pub fn seated(self, places: &[(NodeId, NodeId)]) -> Self {
        assert_eq!(places.len(), self.amp_count());
        let mut nodes = Vec::from_iter(places.iter().map(|&(primary, _)| primary));
        nodes.sort();
        nodes.dedup();
        let number = |node| nodes.binary_search(&node).expect("the node has an AMP");
        let mut residents = vec![Vec::new(); nodes.len()];
        self.amps().zip(places).for_each(|(amp, &(primary, _))| residents[number(primary)].push(amp));
        let mut partners = Vec::from_iter(residents.into_iter().map(|amps| amps.into_iter().cycle()));
        let seats = places.iter().filter(|_| nodes.len() > 1).map(|&(primary, fallback)| Seat {
            node: number(primary) as u16,
            partner: partners[number(fallback)].next().expect("a cycle has no end"),
        });
        Self { seats: seats.collect(), ..self }
    }

    /// How many nodes have AMPs.
    pub fn node_count(&self) -> usize {
        self.seats.iter().map(|seat| usize::from(seat.node) + 1).max().unwrap_or(1)
    }

    /// Which of those has the AMP's primary copy, from 0. It is for estimates: while that node is down, another
    /// acts for the AMP.
    pub fn node_of(&self, amp: AmpId) -> usize {
        self.seats.get(amp.index()).map_or(0, |seat| seat.node.into())
    }

    /// Whether every row has the same AMP under both.
    pub fn places_like(&self, other: &Self) -> bool {
        (self.bits, &self.history) == (other.bits, &other.history)
    }

    /// For each AMP, how many were added before it. That stays the same when it gets another number.
    pub(crate) fn births(&self) -> Vec<u32> {
        deal::births(&self.history)
    }

    #[inline(always)]
    fn owners(&self) -> &Owners {
        self.owners.get_or_init(|| Owners::shared(self.bits, &self.history))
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

    pub fn fallback(&self, bucket: Bucket) -> AmpId {
        self.fallback_of(self.owner(bucket))
    }

    /// An AMP of the node that has this one's fallback copy. On one node there is no such copy, and this is
    /// halfway round the ring.
    pub fn fallback_of(&self, amp: AmpId) -> AmpId {
        self.seats.get(amp.index()).map_or(AmpId((amp.0 + self.amps / 2) % self.amps), |seat| seat.partner)
    }
}

impl PartialEq for AmpMap {
    fn eq(&self, other: &Self) -> bool {
        self.places_like(other) && self.seats == other.seats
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
            for (old, new) in before.owners().of_buckets.iter().zip(&*after.owners().of_buckets) {
                assert!(old == new || new.index() == amps);
                shares[new.index()] += 1;
            }
            assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");
        }
    }

    #[test]
    fn any_history_moves_only_the_buckets_that_it_must_and_keeps_shares_even() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20 {
            let mut before = AmpMap::new(random.usize(1..12), BucketBits::Sixteen).unwrap();
            for _ in 0..6 {
                let gone = Vec::from_iter(before.amps().filter(|_| random.u8(..3) == 0));
                let after = match gone.len() < before.amp_count() && random.bool() {
                    true => before.without(&gone).unwrap(),
                    false => before.with_added(random.usize(1..5)).unwrap(),
                };
                let (old, new, mut shares) = (before.births(), after.births(), vec![0; after.amp_count()]);
                for bucket in (0..=before.last_bucket().0).map(Bucket) {
                    let (from, to) = (old[before.owner(bucket).index()], new[after.owner(bucket).index()]);
                    assert!(from == to || !new.contains(&from) || !old.contains(&to));
                    shares[after.owner(bucket).index()] += 1;
                }
                assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");
                before = after;
            }
        }
    }

    #[test]
    fn removing_the_last_amps_gives_the_map_of_a_new_database() {
        let map = |amps| AmpMap::new(amps, BucketBits::Sixteen).unwrap();
        assert_eq!(map(4).with_added(3).unwrap(), map(7));
        assert_eq!(map(7).without(&[AmpId(5), AmpId(6)]).unwrap(), map(5));
        assert_eq!(map(2).without(&[AmpId(1)]).unwrap(), map(1));
        assert_ne!(map(7).without(&[AmpId(4), AmpId(5)]).unwrap(), map(5));
        assert_eq!(map(1).without(&[AmpId(0)]).unwrap_err().code(), Code::Limit);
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
