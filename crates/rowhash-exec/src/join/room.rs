//! Decides which of a step's joins get a table of their whole right side. The smallest come first.

use rowhash_plan::JoinMethod;
use rowhash_plan::steps::{Join, Operator, Relation, SpoolId, Step};

use super::right_side::{Built, members, row_cost};
use crate::run::Context;

/// What one worker may have for the tables of all the other joins.
const PASS_BUFFERS: usize = 4;

pub struct Room {
    /// What the whole tables will take.
    pub bytes: usize,
    /// The right sides of the other joins.
    large: Vec<SpoolId>,
    pub(super) pass_bytes_max: usize,
}

impl Room {
    pub fn new(step: &Step, context: &Context) -> Self {
        Self::within(context.meters.memory.spare_bytes(), step, context)
    }

    pub fn within(spare_bytes: usize, step: &Step, context: &Context) -> Self {
        let (mut large, mut unbuilt) = (Vec::new(), Vec::new());
        for join in step.all_operators().filter_map(Operator::as_join) {
            let Relation::Spool(id) = join.right.relation else { continue };
            let held = context.held(id);
            match held.built.get() {
                _ if join.method == JoinMethod::Merge => {
                    large.extend((!held.spool.is_sorted()).then_some(id))
                }
                Some(built) => large.extend(matches!(built, Built::Partitions(_)).then_some(id)),
                None => {
                    let cost: usize = held.spool.chunks().iter().map(|it| it.rows.len() * row_cost(it)).sum();
                    unbuilt.push((cost, id, join));
                }
            }
        }
        unbuilt.sort_by_key(|(cost, ..)| *cost);
        let (mut bytes, working_bytes) = (0, context.meters.memory.working_bytes());
        for (cost, id, join) in unbuilt {
            if bytes + cost <= spare_bytes.max(PASS_BUFFERS * working_bytes) {
                bytes += cost;
            } else if members(id, join, context).is_none() {
                large.push(id);
            }
        }
        Self { bytes, pass_bytes_max: (PASS_BUFFERS * working_bytes).div_ceil(large.len().max(1)), large }
    }

    pub(super) fn large_spool(&self, join: &Join) -> Option<SpoolId> {
        self.large
            .iter()
            .copied()
            .find(|&id| matches!(join.right.relation, Relation::Spool(own) if own == id))
    }

    /// Whether one of `operators` is a join that needs morsels to be ranges of hashes.
    pub fn needs_ranges(&self, operators: &[Operator], context: &Context) -> bool {
        let mut large =
            operators.iter().filter_map(Operator::as_join).filter_map(|join| self.large_spool(join));
        large.any(|id| !context.is_duplicated(id))
    }
}
