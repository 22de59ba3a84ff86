//! Works out the layout that a reconfiguration is to reach.
//!
//! Invariant: a copy that stays keeps its id, its node and its role, and every other copy is new.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use rowhash_core::{AmpId, AmpMap, NodeId, Result};

use super::{AmpCopy, Copies, CopyId, Layout, Standing};

/// An AMP of the target: its node, and the copies that it has now.
type Place<'a> = (NodeId, Option<&'a Copies>);

impl Layout {
    pub fn copies(&self) -> impl Iterator<Item = &AmpCopy> {
        self.amps.iter().flat_map(Copies::iter)
    }

    pub fn copy(&self, id: CopyId) -> Option<&AmpCopy> {
        self.copies().find(|copy| copy.id == id)
    }

    /// On its one node, with the map of a new database.
    pub(super) fn resized(&self, amps: usize, next_copy: &mut u32) -> Result<Self> {
        let (map, node) = (AmpMap::new(amps, self.map.bucket_bits())?, self.amps[0].primary.node);
        let places = Vec::from_iter((0..amps).map(|amp| (node, self.amps.get(amp))));
        Ok(Self::of(map, &places, next_copy))
    }

    /// On just these nodes. One that has no AMP yet gets as many as is given for it.
    pub(super) fn spread(&self, nodes: &BTreeMap<NodeId, usize>, next_copy: &mut u32) -> Result<Self> {
        let has_amps = |node| self.amps.iter().any(|copies| copies.primary.node == node);
        let newcomers = nodes.iter().filter(|(node, _)| !has_amps(**node));
        let mut vacant = newcomers.flat_map(|(&node, &amps)| std::iter::repeat_n((node, None), amps));
        let (mut places, mut gone): (Vec<Place>, Vec<AmpId>) = Default::default();
        for (amp, copies) in self.map.amps().zip(&self.amps) {
            if nodes.contains_key(&copies.primary.node) {
                places.push((copies.primary.node, Some(copies)));
            } else if let Some(heir) = vacant.next() {
                // A new AMP takes over the buckets of one that goes, so they move once and no others do.
                places.push(heir);
            } else {
                gone.push(amp);
            }
        }
        let kept = places.len();
        places.extend(vacant.take(AmpMap::AMPS_MAX));
        let map = self.map.without(&gone)?.with_added(places.len() - kept)?;
        Ok(Self::of(map, &places, next_copy))
    }

    fn of(map: AmpMap, places: &[Place], next_copy: &mut u32) -> Self {
        let mut copy_on = |node, present: Option<&AmpCopy>| {
            let kept = present.filter(|copy| copy.node == node).map(|copy| copy.id);
            let id = kept.unwrap_or_else(|| CopyId(std::mem::replace(next_copy, *next_copy + 1)));
            AmpCopy { id, node, standing: Standing::New }
        };
        let amps = places.iter().zip(fallback_nodes(places)).map(|(&(node, present), fallback)| Copies {
            primary: copy_on(node, present.map(|copies| &copies.primary)),
            fallback: fallback.map(|node| copy_on(node, present.and_then(|copies| copies.fallback.as_ref()))),
        });
        let amps = Vec::from_iter(amps);
        let seat =
            |copies: &Copies| (copies.primary.node, copies.iter().last().unwrap_or(&copies.primary).node);
        Self { map: map.seated(&Vec::from_iter(amps.iter().map(seat))).into(), amps }
    }

    /// Whether reaching the other would move nothing.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.map == other.map && self.copies().map(|copy| copy.node).eq(other.copies().map(|copy| copy.node))
    }
}

/// The fallback copies that a node has been given.
#[derive(Default)]
struct Burden {
    amps: usize,
    copies: usize,
    /// How many are of each other node's AMPs.
    from: BTreeMap<NodeId, usize>,
}

impl Burden {
    fn from(&self, node: NodeId) -> usize {
        self.from.get(&node).copied().unwrap_or(0)
    }

    fn add(&mut self, primary: NodeId, count: isize) {
        self.copies = self.copies.wrapping_add_signed(count);
        self.from.insert(primary, self.from(primary).wrapping_add_signed(count));
    }

    /// Compares what each node's `nth` copy adds to the sum over the nodes of copies² / AMPs. That sum is least
    /// when the copies are in proportion to the AMPs.
    fn compare(&self, nth: usize, other: &Self, other_nth: usize) -> Ordering {
        ((2 * nth - 1) * other.amps).cmp(&((2 * other_nth - 1) * self.amps))
    }
}

/// Each node gets copies in proportion to its AMPs, and one node's go to many, which share its work when it is down.
/// Copies stay where they are as far as that allows.
fn fallback_nodes(places: &[Place]) -> Vec<Option<NodeId>> {
    let mut burdens = BTreeMap::<NodeId, Burden>::new();
    places.iter().for_each(|(node, _)| burdens.entry(*node).or_default().amps += 1);
    let present = |(_, copies): &Place| Some(copies.as_ref()?.fallback.as_ref()?.node);
    let kept =
        Vec::from_iter(places.iter().map(|place| present(place).filter(|it| burdens.contains_key(it))));
    let (mut chosen, primary) = (kept.clone(), |amp: usize| places[amp].0);
    for (amp, node) in kept.iter().enumerate() {
        node.iter().for_each(|node| burdens.entry(*node).or_default().add(primary(amp), 1));
    }
    for amp in (0..places.len()).filter(|&amp| kept[amp].is_none()) {
        let others = burdens.iter_mut().filter(|(node, _)| **node != primary(amp));
        let best = others.min_by(|(_, a), (_, b)| {
            let spread = a.compare(a.from(primary(amp)) + 1, b, b.from(primary(amp)) + 1);
            spread.then(a.compare(a.copies + 1, b, b.copies + 1))
        });
        chosen[amp] = best.map(|(node, burden)| {
            burden.add(primary(amp), 1);
            *node
        });
    }
    // Each move lowers the sum, so this ends.
    loop {
        let mut lightest = Vec::from_iter(&burdens);
        lightest.sort_by(|(_, a), (_, b)| a.compare(a.copies + 1, b, b.copies + 1));
        let moves = chosen.iter().enumerate().filter_map(|(amp, from)| {
            let (from, &(&to, light)) = ((*from)?, lightest.iter().find(|(node, _)| **node != primary(amp))?);
            let heavy = &burdens[&from];
            let crowding = heavy.from(primary(amp)) as isize - light.from(primary(amp)) as isize;
            let merit = (heavy.copies * AmpMap::AMPS_MAX / heavy.amps, kept[amp] != Some(from), crowding);
            light.compare(light.copies + 1, heavy, heavy.copies).is_lt().then_some((merit, amp, from, to))
        });
        let Some((_, amp, from, to)) = moves.max() else { return chosen };
        burdens.entry(from).or_default().add(primary(amp), -1);
        burdens.entry(to).or_default().add(primary(amp), 1);
        chosen[amp] = Some(to);
    }
}
