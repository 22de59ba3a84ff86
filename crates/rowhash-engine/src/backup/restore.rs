//! Restores a backup into an empty database, as one transaction and through the one write path.
//!
//! Rows are loaded before their tables have CHECKs and foreign keys, and before their databases have a PERM. They
//! met those when they were written, and a rule that reads the date, or another AMP count, might refuse them now.
//!
//! Invariant: all of the backup is restored, or nothing is.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use rowhash_core::object::{DBC, DatabaseDef};
use rowhash_core::rights::{Id, Roles};
use rowhash_core::{Code, Error, LockMode, Result, TableDef};

use super::folder::{Manifest, SavedRows, SavedTable, absolute};
use crate::database::catch_panic;
use crate::monitor::Watch;
use crate::objects::lock_entry;
use crate::objects::maps::MAPS;
use crate::snapshot::{CatalogChange, Entry, Snapshot, Table};
use crate::statistics::Statistics;
use crate::transaction::Transaction;
use crate::write::{Constraints, Duplicates, Writer};
use crate::{Database, ddl, join_index};

pub fn restore(database: &Database, path: &Path, watch: &Arc<Watch>) -> Result<()> {
    let folder = absolute(path)?;
    let mut manifest = Manifest::read(&folder)?;
    // Asking first spares a database that is in use the wait for its locks.
    require_empty(&database.store().snapshot())?;
    let transaction = super::begin(database, watch);
    for entry in &manifest.entries {
        match entry {
            Entry::Database(def) => lock_entry(&transaction, &def.name)?,
            Entry::Role(def) => lock_entry(&transaction, &def.name)?,
            Entry::Map(def) => transaction.lock_name(MAPS, &def.name)?,
            _ => {}
        }
    }
    transaction.lock_names(DBC, LockMode::Exclusive)?;
    let before = transaction.snapshot();
    require_empty(&before)?;
    renumber(&transaction, &mut manifest)?;
    keep_logon(&before, &mut manifest.entries);

    for entry in before.entries() {
        if let Entry::Grants { target, grantee, .. } = entry {
            transaction.enter(Entry::Grants { target, grantee, grants: Arc::default() });
        }
    }
    for entry in &manifest.entries {
        if let Entry::Database(def) = entry {
            transaction.enter(Entry::Database(DatabaseDef { perm: None, ..(**def).clone() }.into()));
        }
    }
    for (number, table) in manifest.tables.iter().enumerate() {
        watch.interrupt.check()?;
        restore_table(&transaction, &folder, number, table)?;
    }
    for index in manifest.tables.iter().map(|table| &table.def).filter(|def| def.derivation.is_some()) {
        join_index::refill(&transaction, &index.database, &index.name)?;
    }
    manifest.entries.into_iter().for_each(|entry| transaction.enter(entry));
    catch_panic(|| transaction.commit())
}

fn require_empty(snapshot: &Snapshot) -> Result<()> {
    let made = snapshot.databases().find(|def| !is_built_in(def.notes.id.0));
    let made = made.map(|def| format!("{} \"{}\"", if def.is_user { "user" } else { "database" }, def.name));
    let object =
        || snapshot.objects(DBC).next().map(|object| format!("{} \"{}\"", object.kind(), object.name()));
    let role = || snapshot.roles().next().map(|def| format!("role \"{}\"", def.name));
    let map = || snapshot.maps().next().map(|def| format!("map \"{}\"", def.name));
    made.or_else(object).or_else(role).or_else(map).map_or(Ok(()), |found| {
        Err(Error::new(
            Code::DatabaseNotEmpty,
            format!("RESTORE needs an empty database, and this has the {found}"),
        )
        .hint("Restore into a new directory or cluster, or first drop all that this one has."))
    })
}

/// Whether every database has this id for the same thing.
fn is_built_in(id: u64) -> bool {
    [Id::DBC, Id::SYS_CALENDAR, Id::PUBLIC, Id::SYSTEM, Id::default()].contains(&Id(id))
}

/// Draws new ids, since this database may once have used the backup's. They keep their order.
fn renumber(transaction: &Transaction, manifest: &mut Manifest) -> Result<()> {
    let mut ids = BTreeMap::new();
    for_each_id(manifest, |id| _ = ids.insert(*id, *id));
    for id in ids.values_mut().filter(|id| !is_built_in(**id)) {
        *id = transaction.next_id()?.0;
    }
    for_each_id(manifest, |id| *id = ids[id]);
    Ok(())
}

fn for_each_id(Manifest { entries, tables }: &mut Manifest, mut visit: impl FnMut(&mut u64)) {
    for table in tables {
        let TableDef { id, notes, columns, .. } = Arc::make_mut(&mut table.def);
        visit(&mut id.0);
        visit(&mut notes.id.0);
        notes.loading.iter_mut().flat_map(|it| &mut it.error_tables).for_each(|id| visit(&mut id.0));
        columns.iter_mut().flat_map(|column| &mut column.identity).for_each(|it| visit(&mut it.counter.0));
    }
    for entry in entries {
        let (first, second) = match entry {
            Entry::Database(def) => {
                let DatabaseDef { notes, logon, .. } = Arc::make_mut(def);
                (&mut notes.id, if let Roles::One(role) = &mut logon.roles { Some(role) } else { None })
            }
            Entry::Role(def) => (&mut Arc::make_mut(def).notes.id, None),
            Entry::Map(def) => (&mut Arc::make_mut(def).notes.id, None),
            Entry::View(def) => (&mut Arc::make_mut(def).notes.id, None),
            Entry::Macro(def) => {
                let def = Arc::make_mut(def);
                (&mut def.notes.id, def.author.as_mut().map(|(_, author)| author))
            }
            Entry::Grants { target, grantee, .. } => (target, Some(grantee)),
            Entry::Member(membership) => (&mut membership.role, Some(&mut membership.member)),
            Entry::Statistics { table, .. } => {
                visit(&mut table.0);
                continue;
            }
            // A snapshot's entries only add.
            Entry::NoDatabase(_)
            | Entry::NoObject { .. }
            | Entry::NoRole(_)
            | Entry::NoMap(_)
            | Entry::NoGrants(_)
            | Entry::NoMember { .. } => continue,
        };
        [first].into_iter().chain(second).for_each(|id| visit(&mut id.0));
    }
}

/// Whoever runs the restore must still be able to log on afterwards. With no password yet, DBC gets its old one.
fn keep_logon(before: &Snapshot, entries: &mut [Entry]) {
    let Some(now) = before.database(DBC).map(|def| &def.logon).filter(|logon| logon.verifier.is_some())
    else {
        return;
    };
    for entry in entries {
        if let Entry::Database(def) = entry
            && def.notes.id == Id::DBC
        {
            let logon = &mut Arc::make_mut(def).logon;
            (logon.verifier, logon.is_barred) = (now.verifier.clone(), now.is_barred);
        }
    }
}

fn restore_table(transaction: &Transaction, folder: &Path, number: usize, saved: &SavedTable) -> Result<()> {
    let SavedTable { def, drawn, pieces } = saved;
    if let Some((_, identity)) = def.identity().filter(|_| *drawn > 0) {
        transaction.store().draw(identity.counter, *drawn)?;
    }
    let put = |def: &Arc<TableDef>| {
        transaction.define(CatalogChange::Put(Table::new(def.clone(), Statistics::empty(def))))
    };
    if pieces.is_empty() {
        put(def);
        return Ok(());
    }
    let bare = Arc::new(TableDef {
        checks: Vec::new(),
        references: Vec::new(),
        join_indexes: Vec::new(),
        ..(**def).clone()
    });
    put(&bare);
    transaction.lock_table(&bare, LockMode::Write)?;
    let rows = SavedRows::open(folder, number, saved)?;
    let writer = Writer::new(
        transaction.database(),
        transaction,
        Constraints::of(&bare, Some(&transaction.catalog()))?,
    );
    transaction.on_workers(|| {
        let append = |piece| rows.read(piece, |columns| writer.append(columns));
        match def.keeps_arrival_order() {
            true => pieces.iter().try_for_each(append),
            false => pieces.par_iter().try_for_each(append),
        }
    })?;
    writer.finish(transaction, Duplicates::Refused)?;
    if bare != *def {
        ddl::redefine(transaction, (**def).clone());
    }
    Ok(())
}
