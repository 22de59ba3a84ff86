//! The end of a step: puts each row where the step's placement says.
//!
//! Invariant: under a hashed placement, rows with equal keys reach the same part, each row arrives
//! exactly once, and the parts cover every hash of every AMP. Joins and groupings rely on this and
//! never look at another part's rows. A site has the parts of the AMPs that it keeps. The only
//! exceptions are the rows that a join's split names, which go to the same hash range of other AMPs.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rowhash_amp::RowHashes;
use rowhash_core::hash::{RowHasher, is_one_to_one};
use rowhash_core::{
    AmpId, Batch, Code, ColumnId, DataType, Error, HashRange, Interrupt, Result, RowHash, Values, Vector,
    simd,
};
use rowhash_plan::steps::{Placement, SpoolId, Step};

use super::crossing::{Gate, Slotted};
use super::split::Splitter;
use super::{Chunk, ChunkBuilder, Part, Spool, Stored};
use crate::cores;
use crate::morsel::MORSEL_ROWS;
use crate::packet::Post;
use crate::route::Delivery;
use crate::run::{Context, Meters};
use crate::sort::group_by_number;
use crate::spill::SpillFile;
use crate::stage::{Next, Place, Stage};

/// Senders sort rows into about this many slots, each a hash range of one AMP. Slots are merged
/// into parts once their true sizes are known, so a poor estimate does no harm.
const SLOTS_MIN: usize = 128;
const SLOTS_MAX: usize = 2048;
/// A sender waits until it has this many rows for the average slot.
const SLOT_ROWS: usize = 512;
/// But it has only so much memory, and a slot's rows must be worth reading from disk.
const SLOT_BYTES_MIN: usize = 2 << 10;
/// Positions are 32 bits. Rows without columns take no memory, so no other limit stops them.
const CHUNK_ROWS_MAX: usize = 1 << 31;

pub struct Exchange<'a> {
    id: SpoolId,
    step: &'a Step,
    context: Context<'a>,
    slices_per_amp: usize,
    /// Present if some rows go to other sites.
    gate: Option<Gate<'a>>,
    sent: Mutex<Vec<Sent>>,
    file: Arc<SpillFile>,
}

pub struct Sent {
    pub(super) place: Place,
    pub chunk: Stored,
    /// Under a hashed placement: each row's hash if they are to be sorted, and where each slot's rows start.
    pub(super) hashes: Vec<u32>,
    pub(super) slot_starts: Vec<u32>,
}

impl Sent {
    pub fn spill(&mut self, file: &Arc<SpillFile>, interrupt: &Interrupt, meters: &Meters) -> Result<()> {
        self.hashes = Vec::new();
        self.chunk.spill(&self.slot_starts, file, interrupt, meters)
    }
}

impl<'a> Exchange<'a> {
    /// `post` is needed to write a spool that crosses.
    pub fn new(id: SpoolId, context: &Context<'a>, post: Option<&'a Post<'a>>) -> Self {
        let step = &context.program.steps[id.0];
        // Sites must agree on the slots, and their memory may differ.
        let memory = &context.meters.memory;
        let room = if context.seat.is_some() { usize::MAX } else { memory.working_bytes() / SLOT_BYTES_MIN };
        let slots = (step.estimated_rows as usize / MORSEL_ROWS).min(room).clamp(SLOTS_MIN, SLOTS_MAX);
        let slices_per_amp = slots.div_ceil(context.program.amp_map.amp_count());
        let gate = context.seat.zip(post).filter(|(seat, _)| seat.route.stops[id.0].crosses);
        let gate = gate.map(|(seat, post)| Gate { seat, step: id.0, post, meters: context.meters });
        Self {
            id,
            step,
            context: *context,
            slices_per_amp,
            gate,
            sent: Mutex::default(),
            file: memory.spill_file().into(),
        }
    }

    pub fn writer(&'a self) -> Box<dyn Stage<'a> + 'a> {
        let rows = ChunkBuilder::new(&self.step.columns, &self.context.program.columns);
        match &self.step.placement {
            Placement::Hashed { key, split, .. } => {
                let (types, map) =
                    (key.iter().map(|&id| self.context.data_type(id)), &self.context.program.amp_map);
                Box::new(Router {
                    exchange: self,
                    key,
                    splitter: split.as_ref().map(|split| Splitter::new(split, map, types.clone())),
                    hasher: RowHasher::new(types),
                    rows,
                    hashes: Vec::new(),
                    slots: Vec::new(),
                    hash_is_key: true,
                })
            }
            _ => Box::new(Keeper { exchange: self, rows }),
        }
    }

    fn append(&self, rows: &mut ChunkBuilder, batch: &mut Batch) -> Result<()> {
        let before = rows.bytes();
        rows.append(batch)?;
        if rows.len() > CHUNK_ROWS_MAX {
            return Err(Error::new(
                Code::OutOfSpool,
                format!("no more spool space: one morsel made over {CHUNK_ROWS_MAX} rows"),
            )
            .hint("Look in EXPLAIN for a product join."));
        }
        self.context.meters.memory.add(rows.bytes() - before)
    }

    /// The rows are counted again if they are sent.
    fn take(&self, rows: &mut ChunkBuilder) -> Chunk {
        self.context.meters.memory.subtract(rows.bytes());
        rows.take()
    }

    /// Whether a writer has as many rows in hand as it may.
    fn is_full(&self, rows: &ChunkBuilder) -> bool {
        rows.bytes() >= self.context.meters.memory.working_bytes()
    }

    fn send(&self, mut sent: Sent) -> Result<()> {
        let Context { interrupt, meters, .. } = self.context;
        // A small spool stays in memory, whatever else is there.
        let (memory, bytes) = (&meters.memory, sent.chunk.bytes());
        if !memory.fits(bytes) && memory.bytes() + bytes > memory.working_bytes() {
            sent.spill(&self.file, interrupt, meters)?;
        }
        memory.add(sent.chunk.bytes() + size_of_val(&sent.hashes[..]))?;
        self.sent.lock().expect("senders only push").push(sent);
        Ok(())
    }

    /// The rows that the writers have kept on this site.
    pub fn take_sent(&self) -> Vec<Sent> {
        std::mem::take(&mut *self.sent.lock().expect("senders only push"))
    }

    /// Makes the spool of all that was sent to this site.
    pub fn finish(&self, mut sent: Vec<Sent>) -> Result<Spool> {
        sent.sort_by_key(|sent| (sent.place.amp, sent.place.number));
        let mut parts = match &self.step.placement {
            Placement::Hashed { key, .. } => self.merge_slots(&sent, key.is_empty()),
            placement => {
                // A morsel may have come in several packets, or from several workers.
                let is_same_morsel = |a: &Sent, b: &Sent| {
                    *placement == Placement::Local
                        && (a.place.amp, a.place.hashes) == (b.place.amp, b.place.hashes)
                };
                let mut chunks = 0..;
                let part = |morsel: &[Sent]| Part {
                    amp: morsel[0].place.amp,
                    hashes: morsel[0].place.hashes,
                    slices: morsel
                        .iter()
                        .zip(&mut chunks)
                        .map(|(sent, at)| (at, 0..sent.chunk.len() as u32))
                        .collect(),
                };
                sent.chunk_by(is_same_morsel).map(part).collect()
            }
        };
        self.count(&parts);
        // Without room for a sorted copy, the parts' ranges of hashes are order enough.
        let has_room = || {
            let bytes =
                sent.iter().map(|sent| sent.chunk.as_kept().map(Chunk::held_bytes)).sum::<Option<usize>>();
            bytes.is_some_and(|bytes| self.context.meters.memory.has_room_for(bytes))
        };
        let chunks = if self.step.placement.is_sorted() && has_room() {
            let sort = |(at, part)| self.sort_by_hash(part, at, &sent);
            cores::map::<_, _, Result<_>>(parts.iter_mut().enumerate(), sort)?
        } else {
            sent.into_iter().map(|sent| sent.chunk).collect()
        };
        Ok(Spool::new(&self.step.columns, chunks, parts))
    }

    fn merge_slots(&self, sent: &[Sent], is_gathered: bool) -> Vec<Part> {
        let map = &self.context.program.amp_map;
        let slices = |slots: Range<usize>| {
            let rows =
                sent.iter().map(move |sent| sent.slot_starts[slots.start]..sent.slot_starts[slots.end]);
            rows.enumerate().filter(|(_, rows)| !rows.is_empty())
        };
        let is_kept =
            |&amp: &AmpId| self.context.seat.is_none_or(|seat| seat.keeper(self.id, amp) == seat.site);
        if is_gathered {
            let slices = slices(0..map.amp_count() * self.slices_per_amp).collect();
            let amp = Some(map.amp_of(RowHash(0))).filter(is_kept);
            return Vec::from_iter(amp.map(|amp| Part { amp, hashes: HashRange::ALL, slices }));
        }
        let mut parts = Vec::new();
        for amp in map.amps().filter(is_kept) {
            let (base, mut first) = (amp.index() * self.slices_per_amp, 0);
            for last in 0..self.slices_per_amp {
                let slots = base + first..base + last + 1;
                let rows: usize = slices(slots.clone()).map(|(_, rows)| rows.len()).sum();
                if rows >= MORSEL_ROWS / 4 || last + 1 == self.slices_per_amp {
                    let [from, to] = [first, last].map(|at| HashRange::slice(at, self.slices_per_amp));
                    parts.push(Part {
                        amp,
                        hashes: HashRange { first: from.first, last: to.last },
                        slices: slices(slots).collect(),
                    });
                    first = last + 1;
                }
            }
        }
        parts
    }

    /// Copies a part into a chunk of its own, in row-hash order, to be the `at`th.
    fn sort_by_hash(&self, part: &mut Part, at: usize, sent: &[Sent]) -> Result<Stored> {
        let slices = || part.slices.iter().map(|(from, rows)| (&sent[*from], rows.clone()));
        let hashes: Vec<u32> = slices()
            .flat_map(|(sent, rows)| &sent.hashes[rows.start as usize..rows.end as usize])
            .copied()
            .collect();
        let order = crate::sort::by_hash(&hashes, part.hashes);
        let sorted = Some(RowHashes::from_sorted(&simd::gather(&hashes, &order)));
        let slices: Vec<_> =
            slices().map(|(sent, rows)| (sent.chunk.as_kept().expect("none has spilled"), rows)).collect();
        let hash_is_key = slices.iter().all(|(chunk, _)| chunk.hash_is_key);
        let Context { program, interrupt, meters, .. } = self.context;
        let chunk = Chunk::concat(&slices, &self.step.columns, &program.columns, interrupt)?.take(order);
        meters.memory.add(chunk.held_bytes())?;
        part.slices = vec![(at, 0..chunk.len as u32)];
        Ok(Stored::Kept(Chunk { sorted, hash_is_key, ..chunk }))
    }

    fn count(&self, parts: &[Part]) {
        let meters = self.context.meters;
        let rows = |part: &Part| part.slices.iter().map(|(_, rows)| rows.len() as u64).sum::<u64>();
        if self.step.placement == Placement::Duplicated {
            // Of the sites that have all the rows, one counts them.
            if self.context.seat.is_some_and(|seat| {
                seat.route.stops[self.id.0].delivery == Delivery::Everywhere && !seat.is_hub()
            }) {
                return;
            }
            let all = parts.iter().map(rows).sum();
            meters.rows_per_amp.iter().for_each(|count| count.store(all, Relaxed));
            meters.moved.store(all * (meters.rows_per_amp.len() as u64 - 1), Relaxed);
        } else {
            for part in parts {
                meters.rows_per_amp[part.amp.index()].fetch_add(rows(part), Relaxed);
            }
        }
    }
}

/// Keeps each morsel's rows together, where they are.
struct Keeper<'a> {
    exchange: &'a Exchange<'a>,
    rows: ChunkBuilder,
}

impl Keeper<'_> {
    fn flush(&mut self, place: Place) -> Result<()> {
        let chunk = self.exchange.take(&mut self.rows);
        if self.exchange.gate.map_or(Ok(true), |gate| gate.send_whole(place, &chunk))? {
            return self.exchange.send(Sent {
                place,
                chunk: Stored::Kept(chunk),
                hashes: Vec::new(),
                slot_starts: Vec::new(),
            });
        }
        Ok(())
    }
}

impl<'a> Stage<'a> for Keeper<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        self.exchange.append(&mut self.rows, &mut batch)?;
        if self.exchange.is_full(&self.rows) { self.flush(next.place) } else { Ok(()) }
    }

    /// A local spool keeps even an empty morsel: a total over it still has a row.
    fn end_morsel(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        // Few rows are not worth a packet.
        let rows_min = if self.exchange.gate.is_some() { MORSEL_ROWS } else { 1 };
        if self.rows.len() >= rows_min || self.exchange.step.placement == Placement::Local {
            self.flush(next.place)?;
        }
        Ok(())
    }

    fn finish(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        if self.rows.len() > 0 { self.flush(next.place) } else { Ok(()) }
    }
}

/// Sends each row to the AMP that owns the hash of its key.
struct Router<'a> {
    exchange: &'a Exchange<'a>,
    key: &'a [ColumnId],
    hasher: RowHasher,
    splitter: Option<Splitter<'a>>,
    rows: ChunkBuilder,
    hashes: Vec<u32>,
    slots: Vec<u32>,
    hash_is_key: bool,
}

impl Router<'_> {
    fn slot_count(&self) -> usize {
        self.exchange.context.program.amp_map.amp_count() * self.exchange.slices_per_amp
    }

    fn flush(&mut self, place: Place) -> Result<()> {
        let (order, slot_starts) = group_by_number(&self.slots, self.slot_count());
        let mut slotted = Slotted { order, slot_starts };
        let all = Chunk { hash_is_key: self.hash_is_key, ..self.exchange.take(&mut self.rows) };
        if let Some(gate) = self.exchange.gate {
            slotted = gate.send_slotted(place, &all, &self.hashes, &slotted, self.exchange.slices_per_amp)?;
        }
        let Slotted { order, slot_starts } = slotted;
        let hashes = if self.hashes.is_empty() { Vec::new() } else { simd::gather(&self.hashes, &order) };
        self.hashes.clear();
        self.slots.clear();
        self.exchange.send(Sent { place, chunk: Stored::Kept(all.arranged(order)), hashes, slot_starts })
    }
}

impl<'a> Stage<'a> for Router<'a> {
    fn push(&mut self, mut batch: Batch<'a>, next: &mut Next<'_, 'a>) -> Result<()> {
        let Exchange { context, slices_per_amp, .. } = *self.exchange;
        let key = batch.columns(self.key)?;
        let mut hashes = if key.is_empty() { vec![0; batch.len()] } else { self.hasher.hash(&key) };
        self.hash_is_key &=
            matches!(&key[..], [only] if hash_identifies(only, context.data_type(self.key[0])));
        let (mut amps, here) = (context.program.amp_map.amps_of(&hashes), next.place.amp);
        match self.splitter.as_mut().and_then(|splitter| splitter.route(&key, &hashes, &mut amps, here)) {
            Some(rows) if rows.is_empty() => return Ok(()),
            Some(rows) => (hashes, batch) = (simd::gather(&hashes, &rows), batch.take(rows)),
            None => {}
        }
        context.meters.moved.fetch_add(amps.iter().filter(|&&amp| amp != here).count() as u64, Relaxed);
        let slot = move |amp: AmpId, hash| {
            (amp.index() * slices_per_amp + HashRange::slice_of(hash, slices_per_amp)) as u32
        };
        self.slots.extend(simd::zip(&amps, &hashes, slot));
        if self.exchange.step.placement.is_sorted() {
            self.hashes.extend(hashes);
        }
        self.exchange.append(&mut self.rows, &mut batch)?;
        if self.rows.len() >= self.slot_count() * SLOT_ROWS || self.exchange.is_full(&self.rows) {
            self.flush(next.place)?;
        }
        Ok(())
    }

    fn finish(&mut self, next: &mut Next<'_, 'a>) -> Result<()> {
        if self.rows.len() > 0 { self.flush(next.place) } else { Ok(()) }
    }
}

/// Whether these values of a one-column key are told apart by their row hashes alone.
pub fn hash_identifies(key: &Vector, data_type: DataType) -> bool {
    key.nulls.is_none() && matches!(key.values, Values::Int(_, bounds) if is_one_to_one(data_type, bounds))
}
