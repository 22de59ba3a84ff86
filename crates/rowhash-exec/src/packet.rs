//! What one site sends to another: a short header, and then columns as [`Vector::encode`] writes them.
//!
//! Invariant: only a packet of one row is much larger than [`PACKET_BYTES`].

use std::ops::Range;

use rowhash_core::{AmpId, Code, Error, Result, Vector};
use rowhash_plan::Profile;
use serde::{Deserialize, Serialize};

use crate::route::{Site, To};

pub const PACKET_BYTES: usize = 1 << 20;

/// Takes packets from any thread.
pub type Post<'a> = dyn Fn(To, Vec<u8>) -> Result<()> + Sync + 'a;

#[derive(Serialize, Deserialize)]
pub enum Header {
    /// Rows of a step's spool.
    Spool {
        step: usize,
        from: Site,
        rows: SpoolRows,
    },
    /// How many rows each of a step's counted feeds has, and the site's part of a random seed.
    Counts {
        step: usize,
        from: Site,
        rows: Vec<u64>,
        seed: u64,
    },
    /// Comes before a sorted answer.
    AnswerSize(usize),
    Answer,
    /// Ends a site's stream.
    Profile(Profile),
}

#[derive(Serialize, Deserialize)]
pub struct SpoolRows {
    pub len: usize,
    /// The morsel that made them.
    pub number: usize,
    pub amp: AmpId,
    pub hash_range: [u32; 2],
    pub hash_is_key: bool,
    #[serde(with = "rowhash_core::vector::packed")]
    pub hashes: Vec<u32>,
    #[serde(with = "rowhash_core::vector::packed")]
    pub slot_starts: Vec<u32>,
}

pub fn encode<'a>(header: &Header, columns: impl IntoIterator<Item = &'a Vector>) -> Vec<u8> {
    let mut packet = postcard::to_stdvec(header).expect("a header has only numbers");
    columns.into_iter().for_each(|column| column.encode(&mut packet));
    packet
}

pub fn decode(packet: &[u8]) -> Result<(Header, Vec<Vector>)> {
    let (header, mut rest) = postcard::take_from_bytes(packet).map_err(|_| unexpected())?;
    let mut columns = Vec::new();
    while !rest.is_empty() {
        columns.push(Vector::decode(&mut rest)?);
    }
    Ok((header, columns))
}

#[cold]
pub fn unexpected() -> Error {
    Error::new(Code::Internal, "another node sent what this request does not expect")
        .hint("Check that all nodes run the same version.")
}

/// Sends `rows`, which take about `bytes` in memory, as the packets that `encode` makes of parts of them.
pub fn cut(
    rows: Range<usize>,
    bytes: usize,
    encode: &impl Fn(Range<usize>) -> Vec<u8>,
    send: &mut impl FnMut(Vec<u8>) -> Result<()>,
) -> Result<()> {
    let size = rows.len().div_ceil(bytes.div_ceil(PACKET_BYTES).max(1)).max(1);
    // No rows are a packet too: a morsel may matter though it is empty.
    for start in (rows.start..rows.end.max(rows.start + 1)).step_by(size) {
        let part = start..rows.end.min(start + size);
        match encode(part.clone()) {
            packet if packet.len() > PACKET_BYTES && part.len() > 1 => {
                cut(part, 2 * packet.len(), encode, send)?;
            }
            packet => send(packet)?,
        }
    }
    Ok(())
}
