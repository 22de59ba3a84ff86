//! The result of a recursion, as it grows round by round.

use rowhash_core::vector::BATCH_ROWS;
use rowhash_core::{AmpId, ColumnId, HashRange, Result};
use rowhash_plan::Program;

use super::{Chunk, ChunkBuilder, Part, Spool};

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

    /// Takes in a spool that has one chunk for each part, and returns the bytes that this adds.
    pub fn add(&mut self, round: Spool) -> Result<usize> {
        let bytes = round.bytes();
        for (Part { amp, .. }, chunk) in round.parts.into_iter().zip(round.chunks) {
            if chunk.len >= BATCH_ROWS {
                self.chunks.push((amp, chunk));
                continue;
            }
            let small = &mut self.small[amp.index()];
            small.append(&mut chunk.batch())?;
            if small.len() >= BATCH_ROWS {
                self.chunks.push((amp, small.take()));
            }
        }
        Ok(bytes)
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
        Spool::new(self.ids, self.chunks.into_iter().map(|(_, chunk)| chunk).collect(), parts)
    }
}
