//! The rows of an exchange that go to other sites, as packets, and back.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rowhash_core::{AmpId, ColumnId, HashRange, Result, Rows, Vector, simd};
use rowhash_plan::steps::SpoolId;

use super::exchange::Sent;
use super::{Chunk, Stored};
use crate::packet::{self, Header, Post, SpoolRows};
use crate::route::{Delivery, Seat, Site, To};
use crate::run::Meters;
use crate::stage::Place;

/// The way out, for a step that crosses.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub seat: Seat<'a>,
    pub step: usize,
    pub post: &'a Post<'a>,
    pub meters: &'a Meters,
}

/// Some rows of a chunk, in the order of their slots.
pub struct Slotted {
    pub order: Vec<u32>,
    pub slot_starts: Vec<u32>,
}

impl Slotted {
    /// Those in the slots of the AMPs that are `wanted`.
    fn of_amps(&self, slices_per_amp: usize, wanted: impl Fn(AmpId) -> bool) -> Self {
        let (mut order, mut slot_starts) = (Vec::new(), vec![0]);
        for (slot, ends) in self.slot_starts.windows(2).enumerate() {
            if wanted(AmpId((slot / slices_per_amp) as u16)) {
                order.extend_from_slice(&self.order[ends[0] as usize..ends[1] as usize]);
            }
            slot_starts.push(order.len() as u32);
        }
        Self { order, slot_starts }
    }
}

impl Gate<'_> {
    /// Sends a morsel's rows as they are, and says whether this site keeps them too.
    pub fn send_whole(&self, place: Place, chunk: &Chunk) -> Result<bool> {
        let to = match self.seat.route.stops[self.step].delivery {
            Delivery::Site(site) if site == self.seat.site => return Ok(true),
            Delivery::Site(site) => To::Site(site),
            _ => To::Others,
        };
        let encode = |rows: Range<usize>| {
            let header = self.header(place, rows.len(), false, Vec::new(), Vec::new());
            if rows.len() == chunk.len {
                return packet::encode(&header, chunk.columns.iter().map(|(_, vector)| vector));
            }
            packet::encode(&header, &chunk.vectors(&Rows::Range(rows.start as u32..rows.end as u32)))
        };
        packet::cut(0..chunk.len, chunk.bytes(), &encode, &mut |packet| self.send(to, packet))?;
        Ok(to == To::Others)
    }

    /// Sends each other site the rows of its AMPs, and gives back this site's. `hashes` may be empty.
    pub fn send_slotted(
        &self,
        place: Place,
        chunk: &Chunk,
        hashes: &[u32],
        all: &Slotted,
        slices_per_amp: usize,
    ) -> Result<Slotted> {
        let of_site =
            |site: Site| all.of_amps(slices_per_amp, |amp| self.seat.keeper(SpoolId(self.step), amp) == site);
        for site in (0..self.seat.route.sites.count).filter(|&site| site != self.seat.site) {
            let Slotted { order, slot_starts } = of_site(site);
            let encode = |rows: Range<usize>| {
                let (first, end, order) = (rows.start as u32, rows.end as u32, &order[rows]);
                let slot_starts = simd::map(&slot_starts, move |start| start.clamp(first, end) - first);
                let hashes = if hashes.is_empty() { Vec::new() } else { simd::gather(hashes, order) };
                let header = self.header(place, order.len(), chunk.hash_is_key, hashes, slot_starts);
                packet::encode(&header, &chunk.vectors(&Rows::List(order.to_vec())))
            };
            if !order.is_empty() {
                let bytes = (chunk.bytes() + size_of_val(hashes)).div_ceil(chunk.len) * order.len();
                packet::cut(0..order.len(), bytes, &encode, &mut |packet| self.send(To::Site(site), packet))?;
            }
        }
        Ok(of_site(self.seat.site))
    }

    fn header(
        &self,
        place: Place,
        len: usize,
        hash_is_key: bool,
        hashes: Vec<u32>,
        slot_starts: Vec<u32>,
    ) -> Header {
        let Place { number, amp, hashes: HashRange { first, last }, .. } = place;
        let rows =
            SpoolRows { len, number, amp, hash_range: [first, last], hash_is_key, hashes, slot_starts };
        Header::Spool { step: self.step, from: self.seat.site, rows }
    }

    fn send(&self, to: To, packet: Vec<u8>) -> Result<()> {
        let copies = if to == To::Others { self.seat.route.sites.count - 1 } else { 1 };
        self.meters.bytes_sent.fetch_add((packet.len() * copies) as u64, Relaxed);
        (self.post)(to, packet)
    }
}

impl Sent {
    pub fn received(rows: SpoolRows, ids: &[ColumnId], columns: Vec<Vector>) -> Result<Self> {
        let SpoolRows { len, number, amp, hash_range: [first, last], hash_is_key, hashes, slot_starts } =
            rows;
        if columns.len() != ids.len() || columns.iter().any(|column| column.len() != len) {
            return Err(packet::unexpected());
        }
        Ok(Self {
            place: Place { number, feed: 0, amp, hashes: HashRange { first, last } },
            chunk: Stored::Kept(Chunk {
                len,
                columns: ids.iter().copied().zip(columns).collect(),
                sorted: None,
                hash_is_key,
            }),
            hashes,
            slot_starts,
        })
    }
}
