//! BACKUP and RESTORE. `docs/backup.md` gives the folder's form.
//!
//! A backup pins one moment on every node, and takes no lock. The session's node then asks each AMP for its rows a
//! piece at a time. It holds values only, with no row hash or AMP, so it fits a system of any shape.
//!
//! Invariant: a backup has all of each committed transaction or none of it, in its rows and its catalog alike.

mod folder;
pub(crate) mod requests;
mod restore;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use rowhash_core::{AmpId, Lifetime, NodeId, Result, TableDef};

use self::folder::{Manifest, NewFolder, Piece, SavedTable};
use self::requests::{Place, ReadPiece};
pub use self::restore::restore;
use crate::Database;
use crate::monitor::Watch;
use crate::store::MomentId;
use crate::transaction::{Context, Transaction, clock};

/// How many AMPs are asked for a piece at once.
const PIECES_AT_ONCE: usize = 8;

/// Writes a backup to `path`, which must be missing or empty. After an error it is so again.
pub fn backup(database: &Database, path: &Path, watch: &Arc<Watch>) -> Result<()> {
    let (store, mut folder) = (database.store(), NewFolder::claim(path, &database.store().directory)?);
    let transaction = begin(database, watch);
    let moment = transaction.pin(None)?;
    let snapshot = store.moment(transaction.epoch(), moment)?.snapshot.clone();
    let saved = |def: &Arc<TableDef>| SavedTable {
        def: def.clone(),
        drawn: def.identity().map_or(0, |(_, identity)| store.drawn(identity.counter)),
        pieces: Vec::new(),
    };
    let mut tables: Vec<_> = snapshot.tables.values().map(|table| saved(&table.def)).collect();
    // A restore fills join indexes anew, since rows then have other IDs.
    let read = Vec::from_iter(tables.iter_mut().enumerate().filter(|(_, it)| it.def.derivation.is_none()));
    // An AMP that is down is reported before any work is done.
    read.iter().try_for_each(|(_, table)| holders(&transaction, &table.def).map(drop))?;
    for (number, table) in read {
        table.pieces = save_rows(&transaction, moment, &table.def, &mut folder, number)?;
    }
    folder.finish(&Manifest { entries: snapshot.entries().collect(), tables })
}

impl Database {
    /// Refuses a folder that is not a finished backup with all its files. Only a restore reads the rows.
    pub fn require_backup(folder: &Path) -> Result<()> {
        Manifest::read(&folder::absolute(folder)?).map(drop)
    }
}

/// One that sees no session's temporary tables.
fn begin(database: &Database, watch: &Arc<Watch>) -> Transaction {
    Transaction::begin_in(database, Context { now: clock(), watch: watch.clone(), ..Context::default() })
}

/// The AMPs that can have the table's rows, each with the node that answers for it.
fn holders(transaction: &Transaction, table: &TableDef) -> Result<Vec<(NodeId, AmpId)>> {
    let amps = transaction
        .amp_map()
        .of(table)
        .amps()
        .filter(|_| table.lifetime == Lifetime::Permanent)
        .collect::<Vec<_>>();
    let holder = |amp| Ok((transaction.far_node(table, amp)?.unwrap_or(transaction.epoch().node), amp));
    amps.into_iter().map(holder).collect()
}

fn save_rows(
    transaction: &Transaction,
    moment: MomentId,
    table: &Arc<TableDef>,
    folder: &mut NewFolder,
    number: usize,
) -> Result<Vec<Piece>> {
    let holders = holders(transaction, table)?.into_iter();
    let mut waiting: VecDeque<_> = holders.map(|(node, amp)| (node, amp, Place::default())).collect();
    let mut pieces = Vec::new();
    while !waiting.is_empty() {
        transaction.context.watch.interrupt.check()?;
        let asked: Vec<_> = waiting.drain(..waiting.len().min(PIECES_AT_ONCE)).collect();
        let requests =
            asked.iter().map(|&(node, amp, from)| (node, ReadPiece { moment, table: table.id, amp, from }));
        for ((bytes, next), (node, amp, _)) in transaction.ask_all(requests.collect())?.into_iter().zip(asked)
        {
            if !bytes.is_empty() {
                pieces.push(folder.append(number, &bytes)?);
            }
            waiting.extend(next.map(|next| (node, amp, next)));
        }
    }
    Ok(pieces)
}
