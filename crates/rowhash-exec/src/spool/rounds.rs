//! The result of a recursion, as it grows round by round.
//!
//! It stays in memory, so that a recursion that never ends is soon stopped.

use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{AmpId, ColumnId, HashRange, Result};
use rowhash_plan::Program;

use super::{Chunk, ChunkBuilder, Part, Spool, Stored};
use crate::host::Charge;
use crate::run::Context;

pub struct Rounds<'a> {
    ids: &'a [ColumnId],
    /// For each AMP. A deep recursion makes a row or two a round, which must not each be a batch.
    small: Vec<ChunkBuilder>,
    chunks: Vec<(AmpId, Chunk)>,
}

impl<'a> Rounds<'a> {
    pub fn new(ids: &'a [ColumnId], program: &Program) -> Self {
        let small = program.amp_map.amps().map(|_| ChunkBuilder::new(ids, &program.columns)).collect();
        Self { ids, small, chunks: Vec::new() }
    }

    /// Takes in a spool that has one chunk for each part.
    pub fn add(&mut self, round: Spool, charge: &Charge, context: &Context) -> Result<()> {
        for (Part { amp, hashes, .. }, stored) in round.parts.into_iter().zip(round.chunks) {
            match stored {
                Stored::Kept(chunk) if chunk.len >= BATCH_ROWS => {
                    charge.add(chunk.bytes())?;
                    self.chunks.push((amp, chunk));
                }
                _ => super::read(&[stored.piece(0..stored.len() as u32, hashes)], context, |chunk, rows| {
                    let small = &mut self.small[amp.index()];
                    let before = small.bytes();
                    small.append_slice(chunk, &rows);
                    charge.add(small.bytes() - before)?;
                    if small.len() >= BATCH_ROWS {
                        self.chunks.push((amp, small.take()));
                    }
                    Ok(true)
                })?,
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Spool {
        let rest = (0..).map(AmpId).zip(&mut self.small).filter(|(_, small)| small.len() > 0);
        self.chunks.extend(rest.map(|(amp, small)| (amp, small.take())));
        self.chunks.sort_by_key(|(amp, _)| *amp);
        let part = |(at, (amp, chunk)): (usize, &(AmpId, Chunk))| Part {
            amp: *amp,
            hashes: HashRange::ALL,
            slices: vec![(at, 0..chunk.len as u32)],
        };
        let parts = self.chunks.iter().enumerate().map(part).collect();
        Spool::new(self.ids, self.chunks.into_iter().map(|(_, chunk)| Stored::Kept(chunk)).collect(), parts)
    }
}
