//! A workspace's AMPs under one hash map, and the moving of their rows to those of the next.
//!
//! Invariant: only the latest home has rows. The others stay, empty, since their AMPs may have been lent out.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rowhash_amp::{Amp, AmpHandle, Delta, TransactionId};
use rowhash_core::{AmpId, AmpMap, Result, TableDef};

use super::disk::SpoolDisk;
use crate::mover::rows::{Piece, sort_out, windows};
use crate::store::{SPOOL_PREFIX, Store};

/// No other transaction is open in a workspace during a move, and no log remembers this one.
const MOVE: TransactionId = TransactionId(0);

pub struct Home {
    pub map: Arc<AmpMap>,
    pub amps: Vec<Amp>,
    next: OnceLock<Box<Home>>,
}

impl Home {
    pub fn new(store: &Store, map: Arc<AmpMap>) -> Result<Self> {
        static HOMES: AtomicU64 = AtomicU64::new(0);
        let (disk, number) =
            (Arc::new(SpoolDisk::new(store.disk.clone())), HOMES.fetch_add(1, Ordering::Relaxed));
        let directory = |amp: AmpId| store.directory.join(format!("{SPOOL_PREFIX}{number}-{}", amp.index()));
        let amps = map.amps().map(|amp| Amp::create(disk.clone(), &directory(amp))).collect::<Result<_>>()?;
        Ok(Self { map, amps, next: OnceLock::new() })
    }

    pub fn latest(&self) -> &Self {
        let mut home = self;
        while let Some(next) = home.next.get() {
            home = next;
        }
        home
    }

    /// `tables` include the subtables that have rows.
    pub fn move_to(&self, next: Self, tables: &[Arc<TableDef>]) -> Result<()> {
        for (table, from) in tables.iter().flat_map(|table| self.amps.iter().map(move |amp| (table, amp))) {
            let pieces = Piece::all(&from.read(None, table.id));
            for window in windows(&pieces)? {
                for (amp, picked) in sort_out(&pieces, window, &next.map.of(table))? {
                    let to = &next.amps[amp.index()];
                    picked.parcels(table, &mut |parcel| to.import(MOVE, table, Delta::Insert(parcel)))?;
                    to.commit_alone(MOVE)?;
                }
            }
        }
        self.next.get_or_init(|| next.into());
        for amp in &self.amps {
            // Whatever is not freed now goes with the session.
            let cleared = tables.iter().try_for_each(|table| amp.import(MOVE, table, Delta::Clear));
            _ = cleared.and_then(|()| amp.commit_alone(MOVE)).and_then(|()| amp.checkpoint());
        }
        Ok(())
    }
}
