//! Blocks of rows in a temporary file.
//!
//! Invariant: a block comes back as it was written, or reading it is an error. Its bytes are counted until the
//! file is dropped.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rowhash_amp::Scratch;
use rowhash_core::{Result, Values, Vector};

use crate::host::{Host, Overflow};

/// Any thread may write and read. The first write makes the file.
pub struct SpillFile {
    host: Arc<dyn Host>,
    scratch: OnceLock<Result<Scratch>>,
    /// What the rows would take in memory, which is what limits count.
    counted: AtomicUsize,
    written: AtomicU64,
}

/// Where a block lies.
#[derive(Clone, Copy)]
pub struct Extent {
    offset: u64,
    len: usize,
}

/// Blocks that are to be written together.
#[derive(Default)]
pub struct Blocks {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Blocks {
    pub fn push(&mut self, columns: impl IntoIterator<Item = impl AsRef<Vector>>) {
        let start = self.bytes.len();
        columns.into_iter().for_each(|column| column.as_ref().encode(&mut self.bytes));
        let checksum = Scratch::checksum(&self.bytes[start..]);
        self.bytes.extend(checksum);
        self.ends.push(self.bytes.len());
    }
}

impl SpillFile {
    pub fn new(host: &Arc<dyn Host>) -> Self {
        Self { host: host.clone(), scratch: OnceLock::new(), counted: 0.into(), written: 0.into() }
    }

    /// How many have been written.
    pub fn bytes(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub fn write(&self, columns: &[Vector]) -> Result<Extent> {
        let mut blocks = Blocks::default();
        blocks.push(columns);
        let edges = self.write_all(&blocks, columns.iter().map(bytes_of_rows).sum())?;
        Ok(Extent { offset: edges[0], len: blocks.bytes.len() })
    }

    pub fn read(&self, Extent { offset, len }: Extent) -> Result<Vec<Vector>> {
        Ok(self.read_all(&[offset, offset + len as u64])?.remove(0))
    }

    /// Gives where each block starts, and then where the last ends. The rows take `bytes` in memory.
    pub fn write_all(&self, blocks: &Blocks, bytes: usize) -> Result<Vec<u64>> {
        let bytes = bytes.max(blocks.bytes.len());
        self.counted.fetch_add(bytes, Relaxed);
        self.overflow().hold_on_disk(bytes)?;
        let offset = self.scratch()?.append(&blocks.bytes)?;
        self.written.fetch_add(blocks.bytes.len() as u64, Relaxed);
        Ok([0].iter().chain(&blocks.ends).map(|&end| offset + end as u64).collect())
    }

    /// The columns of each block between consecutive `edges`.
    pub fn read_all(&self, edges: &[u64]) -> Result<Vec<Vec<Vector>>> {
        let (scratch, first) = (self.scratch()?, edges[0]);
        let bytes = scratch.read(first, (edges[edges.len() - 1] - first) as usize)?;
        let block = |ends: &[u64]| {
            let mut rest =
                scratch.verified(&bytes[(ends[0] - first) as usize..(ends[1] - first) as usize])?;
            std::iter::from_fn(|| (!rest.is_empty()).then(|| Vector::decode(&mut rest))).collect()
        };
        edges.windows(2).map(block).collect()
    }

    fn overflow(&self) -> &dyn Overflow {
        self.host.overflow().expect("everything fits a host that cannot spill")
    }

    fn scratch(&self) -> Result<&Scratch> {
        self.scratch.get_or_init(|| self.overflow().scratch()).as_ref().map_err(Clone::clone)
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        let counted = *self.counted.get_mut();
        if counted > 0 {
            self.scratch.take();
            self.overflow().release_on_disk(counted);
        }
    }
}

/// Some rows may share a far larger pool of text.
fn bytes_of_rows(vector: &Vector) -> usize {
    match &vector.values {
        Values::Text(texts) if texts.pool.len() > texts.codes.len() && !texts.pool.is_dictionary() => {
            vector.len() * (12 + texts.pool.bytes().len() / texts.pool.len())
        }
        _ => vector.bytes(),
    }
}
