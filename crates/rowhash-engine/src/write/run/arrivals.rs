//! Writes the new rows of a table that keeps their order of arrival. They have been partitioned only by AMP.
//!
//! With NO PRIMARY INDEX they draw ascending hashes, and need no sorting. Under PRIMARY AMP each stretch of them is
//! sorted by hash on its own.
//!
//! Invariant: a segment's rows came one after another to its AMP, or to its band if the table is clustered.

use rowhash_amp::stretch_rows;
use rowhash_core::{AmpId, Result};

use super::Run;
use crate::write::chunk::Chunk;
use crate::write::deal;
use crate::write::order::Order;
use crate::write::partition::{Group, Partitions};

impl Run<'_> {
    /// Writes rows keyed by AMP.
    pub(super) fn write_arrivals(&self, rows: &Partitions) -> Result<()> {
        let (wholes, mixed): (Vec<_>, Vec<_>) =
            rows.groups().partition(|it| it.keys.start() == it.keys.end());
        // There are more AMPs than partitions.
        for group in mixed {
            let again = self.partitioner(group.keys.clone(), self.table.stored_width(), rows.allowance());
            for piece in rows.pieces(&group) {
                let chunk = self.read(rows, &piece)?;
                let keys = deal::keys(self.table, &self.map, &chunk);
                again.append(chunk, &keys)?;
            }
            self.write_arrivals(&again.finish()?)?;
        }

        let drawing = wholes.iter().map(amp_of).filter(|_| self.table.has_no_index());
        let (mut arrivals, mut parts) = (deal::arrivals(&self.courier, &self.map, drawing)?, Vec::new());
        for whole in &wholes {
            for (turn, part) in self.join(&rows.pieces(whole)).into_iter().enumerate() {
                let start = arrivals.get_mut(&amp_of(whole)).map(|next| {
                    let start = next.clone();
                    next.skip(part.rows);
                    start
                });
                parts.push((turn, part, (start, stretch_rows(whole.rows))));
            }
        }
        // The AMPs take turns, so that their nodes all work at once.
        parts.sort_by_key(|&(turn, ..)| turn);
        let (groups, plans): (Vec<_>, Vec<_>) = parts.into_iter().map(|(_, part, plan)| (part, plan)).unzip();
        let (order, width) = (Order::of(self.table), self.table.stored_width());
        let all_keys = order.all_keys(self.transaction.amp_map().amp_count());
        let banded =
            self.table.clustering.is_some().then(|| self.partitioner(all_keys, width, rows.allowance()));
        self.for_each(&groups, |group| {
            let place = groups.iter().position(|other| std::ptr::eq(other, group)).expect("it is among them");
            let (chunk, (start, stretch)) = (self.read(rows, group)?, plans[place].clone());
            let Some(mut start) = start else { return self.write_stretches(&chunk, stretch) };
            let chunk = Chunk { hashes: start.take(group.rows), ..chunk };
            let Some(banded) = &banded else { return self.stage(amp_of(group), chunk, self.duplicates) };
            let keys = order.keys(self.table, &self.map, &chunk);
            banded.append(chunk, &keys)
        })?;
        banded.map_or(Ok(()), |banded| self.write_places(&banded.finish()?, order))
    }

    fn write_stretches(&self, chunk: &Chunk, rows_max: usize) -> Result<()> {
        let (rows, count) = (chunk.len(), chunk.len().div_ceil(rows_max));
        let stretches = (0..count).map(|at| chunk.slice(rows * at / count..rows * (at + 1) / count));
        let mut sorted = stretches.flat_map(|stretch| stretch.sort(&self.map));
        sorted.try_for_each(|(amp, stretch)| self.stage(amp, stretch, self.duplicates))
    }
}

fn amp_of(group: &Group) -> AmpId {
    AmpId(*group.keys.start() as u16)
}
