//! Which nodes get the log, and which vote.
//!
//! Every node gets it. An odd number vote, since one more would raise the majority and survive no more failures.
//! A voter that is down gives way to a node that is up, but is never just left out.

use std::collections::{BTreeMap, BTreeSet};

use rowhash_core::NodeId;

use crate::consensus::{Enrolment, Roll};

/// More would slow each commit.
const VOTERS_MAX: usize = 5;

/// The next step from `roll` to what the topology calls for. `nodes` says of each whether it is up, and only one
/// that `is_lively` gains a vote.
pub fn next_step(
    roll: &Roll,
    nodes: &BTreeMap<NodeId, bool>,
    leader: NodeId,
    is_lively: impl Fn(NodeId) -> bool,
) -> Option<Enrolment> {
    let missing = BTreeSet::from_iter(nodes.keys().copied().filter(|id| !roll.nodes.contains(id)));
    if !missing.is_empty() {
        return Some(Enrolment::Add(missing));
    }
    let votes = |id: &NodeId| roll.voters.contains(id);
    let mut fit = Vec::from_iter(nodes.keys().copied().filter(|id| votes(id) || nodes[id] && is_lively(*id)));
    fit.sort_by_key(|id| (!nodes[id], !votes(id), *id != leader, !is_lively(*id)));
    let count = (fit.len().checked_sub(1)? / 2 * 2 + 1).min(VOTERS_MAX);
    let voters = BTreeSet::from_iter(fit.into_iter().take(count));
    if voters != roll.voters || roll.is_joint {
        return Some(Enrolment::Voters(voters));
    }
    // A leader that is leaving first hands over.
    let gone = roll.nodes.iter().copied().filter(|id| !nodes.contains_key(id) && *id != leader);
    Some(BTreeSet::from_iter(gone)).filter(|gone| !gone.is_empty()).map(Enrolment::Remove)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The voters that node 1, as leader, settles on.
    fn settled(voters: &[u32], up: &[u32], down: &[u32]) -> Vec<u32> {
        let voters = BTreeSet::from_iter(voters.iter().copied().map(NodeId));
        let mut roll = Roll { nodes: voters.clone(), voters, ..Roll::default() };
        let nodes = BTreeMap::from_iter(up.iter().chain(down).map(|id| (NodeId(*id), up.contains(id))));
        while let Some(step) = next_step(&roll, &nodes, NodeId(1), |id| nodes[&id]) {
            match step {
                Enrolment::Add(added) => roll.nodes.extend(added),
                Enrolment::Voters(voters) => roll.voters = voters,
                Enrolment::Remove(gone) => roll.nodes.retain(|id| !gone.contains(id)),
            }
        }
        assert!(roll.nodes.iter().filter(|id| id.0 != 1).eq(nodes.keys().filter(|id| id.0 != 1)));
        roll.voters.iter().map(|id| id.0).collect()
    }

    #[test]
    fn an_odd_number_of_at_most_five_vote() {
        let counts = (1..=8).map(|count| settled(&[1], &Vec::from_iter(1..=count), &[]).len());
        assert_eq!(Vec::from_iter(counts), [1, 1, 3, 3, 5, 5, 5, 5]);
        assert_eq!(settled(&[1], &[1, 2], &[3]), [1]);
    }

    #[test]
    fn a_voter_that_is_down_keeps_its_vote_until_another_can_take_it() {
        assert_eq!(settled(&[1, 2, 3], &[1, 3], &[2]), [1, 2, 3]);
        assert_eq!(settled(&[1, 2, 3], &[1, 3, 4], &[2]), [1, 3, 4]);
        assert_eq!(settled(&[1], &[2], &[1]), [2]);
    }

    #[test]
    fn a_dropped_node_loses_its_vote() {
        assert_eq!(settled(&[1, 2, 3], &[1, 3], &[]), [1]);
        assert_eq!(settled(&[1, 2, 3], &[2, 3, 4], &[]), [2, 3, 4]);
    }
}
