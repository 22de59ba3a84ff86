//! Text with many distinct values: each row's bytes end to end, compressed with FSST if that pays.
//!
//! A row stores only its length. Each block of rows also stores where it starts, so finding a row
//! takes a bounded sum.

use std::borrow::Cow;

use bytes::Bytes;
use rowhash_core::simd::{prefetch, prefetch_ends};
use rowhash_core::vector::Pool;
use rowhash_core::{Rows, simd};

use super::fsst::{Decoder, Encoder};
use super::ints::Ints;
use super::{Packed, Reader, put};

const BLOCK_ROWS: u32 = 32;

/// Rows encoded at once: few enough that their text stays in cache from prefetch to use.
const GROUP_ROWS: usize = 256;

pub struct Strings {
    decoder: Option<Box<Decoder>>,
    bytes: Bytes,
    /// The least stored length; `lengths` holds each row's excess over it.
    shortest: u32,
    lengths: Packed,
    block_starts: Ints,
}

impl Strings {
    pub fn encode<'a>(out: &mut Vec<u8>, rows: usize, text: impl Fn(usize) -> &'a [u8]) {
        let mut encoder = Encoder::train(rows, &text);
        put(out, &encoder.as_ref().map(Encoder::symbols));
        // The bytes go straight into the chunk, so their count is filled in afterwards.
        let count_at = out.len();
        out.extend([0; 8]);
        let start = out.len();
        let (mut lengths, mut group) = (Vec::with_capacity(rows), Vec::with_capacity(GROUP_ROWS.min(rows)));
        for first in (0..rows).step_by(GROUP_ROWS) {
            // Sorting by row hash leaves the text scattered over its pool.
            group.clear();
            for row in first..rows.min(first + GROUP_ROWS) {
                group.push(text(row));
            }
            group.iter().for_each(|text| prefetch_ends(text));
            match &mut encoder {
                Some(encoder) => encoder.encode(&group, out, &mut lengths),
                None => lengths.extend(group.iter().map(|text| {
                    out.extend_from_slice(text);
                    text.len() as u32
                })),
            }
            if first == 0 {
                // Growing by doubling would copy the chunk and touch twice its memory. This is only
                // a guess, so a refusal does not matter.
                let _ = out.try_reserve((out.len() - start + 2 * group.len()) * (rows / group.len()) * 5 / 4);
            }
        }
        let count = (out.len() - start) as u64;
        out[count_at..start].copy_from_slice(&count.to_le_bytes());

        let (shortest, longest) = lengths.iter().fold((u32::MAX, 0), |(a, b), &len| (a.min(len), b.max(len)));
        put(out, &shortest);
        Packed::encode(out, Packed::width_for((longest - shortest).into()), &lengths, |len| len - shortest);
        let blocks =
            lengths.chunks(BLOCK_ROWS as usize).map(|block| block.iter().map(|&len| i64::from(len)).sum());
        let block_starts = blocks.scan(0, |end, len: i64| Some(std::mem::replace(end, *end + len)));
        Ints::encode(out, &block_starts.collect::<Vec<_>>());
    }

    pub fn parse(reader: &mut Reader, rows: u32) -> Option<Self> {
        let decoder = match reader.take::<Option<Vec<Vec<u8>>>>()? {
            Some(symbols) => Some(Box::new(Decoder::new(&symbols)?)),
            None => None,
        };
        let count = u64::from_le_bytes(reader.take()?);
        Some(Self {
            decoder,
            bytes: reader.bytes(count as usize)?,
            shortest: reader.take()?,
            lengths: Packed::parse(reader, rows)?,
            block_starts: Ints::parse(reader, rows.div_ceil(BLOCK_ROWS))?,
        })
    }

    /// A new pool with one entry for each of `rows`.
    pub fn read(&self, rows: &Rows) -> Pool {
        if rows.is_empty() {
            return Pool::default();
        }
        let mut offsets = self.offsets(rows);
        let stored = match rows {
            Rows::Range(range) => self.bytes[self.start(range.start)..][..offsets[range.len()]].into(),
            Rows::List(list) => Cow::Owned(self.gather(list, &offsets)),
        };
        let bytes = match &self.decoder {
            Some(decoder) => decoder.decode(&stored, &mut offsets),
            None => stored.into_owned(),
        };
        Pool::from_parts(offsets, bytes)
    }

    /// The row's place in its block is guessed, since waiting for the lengths would gain nothing.
    pub fn prefetch(&self, row: u32) {
        self.lengths.prefetch(row);
        let before = (row % BLOCK_ROWS) as usize * self.bytes.len() / self.lengths.len() as usize;
        let start = self.block_starts.get(row / BLOCK_ROWS) as usize;
        let guess = self.bytes.as_ptr().wrapping_add(start).wrapping_add(before);
        prefetch(guess.wrapping_sub(16));
        prefetch(guess.wrapping_add(48));
    }

    /// The bounds of `rows` if their stored bytes were laid end to end.
    fn offsets(&self, rows: &Rows) -> Vec<usize> {
        let shortest = self.shortest as usize;
        let (mut offsets, mut end) = (Vec::with_capacity(rows.len() + 1), 0);
        offsets.push(0);
        offsets.extend(self.lengths.codes(rows).into_iter().map(move |excess| {
            end += shortest + excess as usize;
            end
        }));
        offsets
    }

    /// The stored bytes of `rows`, laid at `offsets`.
    fn gather(&self, rows: &[u32], offsets: &[usize]) -> Vec<u8> {
        let starts = self.starts(rows);
        starts.iter().for_each(|&start| prefetch(self.bytes.as_ptr().wrapping_add(start)));
        let mut bytes = Vec::with_capacity(offsets[rows.len()] + 64);
        for (start, ends) in starts.into_iter().zip(offsets.windows(2)) {
            simd::push_span(&self.bytes, start..start + ends[1] - ends[0], &mut bytes);
        }
        bytes
    }

    /// Sums the lengths once across all the rows, or from each one's block if that is less work.
    fn starts(&self, rows: &[u32]) -> Vec<usize> {
        let (first, last) = rows.iter().fold((u32::MAX, 0), |(a, b), &row| (a.min(row), b.max(row)));
        if ((last - first) / BLOCK_ROWS) as usize >= rows.len() {
            return rows.iter().map(|&row| self.start(row)).collect();
        }
        let (start, offsets) = (self.start(first), self.offsets(&Rows::Range(first..last)));
        rows.iter().map(|row| start + offsets[(row - first) as usize]).collect()
    }

    fn start(&self, row: u32) -> usize {
        let before = row - row % BLOCK_ROWS..row;
        let lengths = before.map(|row| self.shortest as usize + self.lengths.get(row) as usize);
        self.block_starts.get(row / BLOCK_ROWS) as usize + lengths.sum::<usize>()
    }
}
