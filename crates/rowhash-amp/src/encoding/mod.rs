//! How a column becomes bytes, and how some of its rows come back.
//!
//! Each encoding has an `encode` that appends to a chunk and a `parse` that takes the same fields
//! from it, sharing the bulk bytes rather than copying them.
//!
//! Invariant: any one row can be decoded without its neighbours, and no chunk, however wrong, leads
//! to a read or write out of bounds.

mod column;
mod dictionary;
mod fsst;
mod ints;
mod packed;
mod strings;
#[cfg(test)]
mod tests;

use bytes::{Buf, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::column::Column;
pub use self::ints::{Frame, Ints};
pub use self::packed::Packed;

/// Appends a small field to a chunk.
pub fn put(out: &mut Vec<u8>, field: &impl Serialize) {
    postcard::to_io(field, out).expect("a field can be written to memory");
}

/// Takes fields from the front of a chunk. `None` means that the chunk is malformed.
pub struct Reader(Bytes);

impl Reader {
    pub fn new(chunk: Bytes) -> Self {
        Self(chunk)
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> Option<T> {
        let (field, rest) = postcard::take_from_bytes(&self.0).ok()?;
        self.0.advance(self.0.len() - rest.len());
        Some(field)
    }

    pub fn bytes(&mut self, len: usize) -> Option<Bytes> {
        (len <= self.0.len()).then(|| self.0.split_to(len))
    }
}
