//! A database's directory.
//!
//! ```text
//! lock       held by the process that has the database open
//! catalog    a log: the topology, the tables, and the decisions to commit
//! amp-N/     the segments and log of one copy of an AMP
//! raft*      in a cluster, this node's part of the replicated log
//! spool-N    for an instant, a file for the rows that a write or a query has no memory for
//! spool-N-..  rows of a session's temporary tables
//! ```
//!
//! Invariant: the catalog is written before any AMP's directory is made. AMPs without a catalog
//! therefore mean that it was lost, and then nothing is touched.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rowhash_amp::{Disk, DiskLock, Scratch};
use rowhash_core::{Code, Error, Result};

use super::Store;

const LOCK: &str = "lock";
pub const CATALOG: &str = "catalog";
pub const AMP_PREFIX: &str = "amp-";
pub const SPOOL_PREFIX: &str = "spool-";
/// What may be in a directory that is to become a database: the remains of an attempt that was cut
/// short, and what an empty file system has.
const HARMLESS: [&str; 3] = [LOCK, "catalog.new", "lost+found"];

/// Locks a directory that is a database or may become one, and says whether it has yet to.
pub fn claim(disk: &dyn Disk, directory: &Path) -> Result<(DiskLock, bool)> {
    let shown = directory.display();
    let list = || disk.list(directory).map_err(|cause| Error::io("list", directory, &cause));
    let is_new = |names: &[String]| {
        if names.iter().any(|name| name == CATALOG) {
            Ok(false)
        } else if names.iter().any(|name| name.starts_with(AMP_PREFIX)) {
            Err(Error::new(Code::Damaged, format!("{} is missing", directory.join(CATALOG).display()))
                .hint("Restore the database's directory from a backup."))
        } else if names.iter().all(|name| HARMLESS.contains(&name.as_str())) {
            Ok(true)
        } else {
            Err(Error::new(Code::BadInput, format!("{shown} is not empty and is not a rowhash database"))
                .hint("Name a database, or a new or empty directory."))
        }
    };
    disk.create_directory(directory).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::new(Code::BadInput, format!("{shown} is a file, not a database"))
            .hint("Name the database's directory first. A script goes after -f."),
        _ => Error::io("create", directory, &cause),
    })?;
    // Somebody else's directory must not even get a lock file.
    is_new(&list()?)?;
    let path = directory.join(LOCK);
    let lock = disk.try_lock(&path).map_err(|cause| Error::io("lock", &path, &cause))?.ok_or_else(|| {
        Error::new(Code::InUse, format!("the database {shown} is in use by another process"))
            .hint("Only one process can have a database open at a time. Close the other first.")
    })?;
    let names = list()?;
    let is_new = is_new(&names)?;
    for spool in names.iter().filter(|name| is_spool(name)).map(|name| directory.join(name)) {
        disk.remove(&spool).map_err(|cause| Error::io("remove", &spool, &cause))?;
    }
    Ok((lock, is_new))
}

/// Refuses a directory that has no part of a database.
pub fn require_database(disk: &dyn Disk, directory: &Path) -> Result<()> {
    let names = disk.list(directory).map_err(|cause| Error::io("open", directory, &cause))?;
    if names.iter().any(|name| name == CATALOG || name.starts_with(AMP_PREFIX)) {
        return Ok(());
    }
    Err(Error::new(Code::BadInput, format!("{} is not a rowhash database", directory.display())))
}

impl Store {
    pub fn scratch(&self) -> Result<Scratch> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let name = format!("{SPOOL_PREFIX}{}", NEXT.fetch_add(1, Ordering::Relaxed));
        Scratch::create(&*self.disk, self.directory.join(name))
    }
}

fn is_spool(name: &str) -> bool {
    name.strip_prefix(SPOOL_PREFIX)
        .is_some_and(|number| number.split('-').all(|part| part.parse::<u64>().is_ok()))
}
