//! A file for rows that loads and queries have no memory for.
//!
//! Invariant: it has no name, so its space is freed when it is dropped or the process dies.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rowhash_core::{Code, Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::{Disk, UnnamedFile};

/// Any thread may append, and read what has been appended.
pub struct Scratch {
    file: Box<dyn UnnamedFile>,
    /// For messages.
    path: PathBuf,
    len: AtomicU64,
}

impl Scratch {
    pub const CHECKSUM_BYTES: usize = 8;

    pub fn create(disk: &dyn Disk, path: PathBuf) -> Result<Self> {
        let file = disk
            .create_unnamed(&path)
            .map_err(|cause| explained(Error::io("create", &path, &cause), &cause))?;
        Ok(Self { file, path, len: 0.into() })
    }

    /// Gives the offset of the bytes.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self.len.fetch_add(bytes.len() as u64, Relaxed);
        let failed = |cause| explained(Error::io("write", &self.path, &cause), &cause);
        self.file.write_at(offset, bytes).map(|()| offset).map_err(failed)
    }

    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.file.read_at(offset, &mut bytes).map_err(|cause| Error::io("read", &self.path, &cause))?;
        Ok(bytes)
    }

    /// Ends each piece that is to be read back on its own.
    pub fn checksum(body: &[u8]) -> [u8; Self::CHECKSUM_BYTES] {
        xxh3_64(body).to_le_bytes()
    }

    /// A piece without its checksum, if the two agree.
    pub fn verified<'a>(&self, piece: &'a [u8]) -> Result<&'a [u8]> {
        let sound = piece.split_last_chunk().filter(|(body, sum)| **sum == Self::checksum(body));
        let changed = || format!("{} did not read back as it was written", self.path.display());
        sound.map(|(body, _)| body).ok_or_else(|| Error::new(Code::Damaged, changed()))
    }
}

fn explained(error: Error, cause: &io::Error) -> Error {
    let error = error.detail("It is a temporary file, for rows that do not fit in memory.");
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            error.hint("Free some space on the database's disk, or raise --memory.")
        }
        _ => error,
    }
}
