//! A disk on which some changes fail, as on one that is full for a while.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use rowhash_amp::{Disk, DiskFile, DiskLock, OsDisk, UnnamedFile};

const OS: OsDisk = OsDisk::Temporary;

/// Holds which of the changes to come will fail, counting the next as 0.
#[derive(Clone, Default)]
pub struct FailingDisk(Arc<Mutex<Range<i64>>>);

struct FailingFile(FailingDisk, Box<dyn DiskFile>);

impl FailingDisk {
    pub fn fail(&self, changes: Range<i64>) {
        *self.0.lock().unwrap() = changes;
    }

    fn change(&self) -> io::Result<()> {
        let mut failing = self.0.lock().unwrap();
        *failing = failing.start - 1..failing.end - 1;
        if failing.contains(&-1) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

impl DiskFile for FailingFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.change().and_then(|()| self.1.append(bytes))
    }
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let result = self.0.change();
        self.1.write_at(offset, if result.is_ok() { bytes } else { &bytes[..bytes.len() / 2] }).and(result)
    }
    fn sync(&mut self) -> io::Result<()> {
        self.0.change()
    }
}

impl Disk for FailingDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.change()?;
        Ok(Box::new(FailingFile(self.clone(), OS.create(path)?)))
    }
    fn create_unnamed(&self, path: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        OS.create_unnamed(path)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(FailingFile(self.clone(), OS.open(path)?)))
    }
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.change().and_then(|()| OS.create_directory(path))
    }
    fn sync_directory(&self, _: &Path) -> io::Result<()> {
        self.change()
    }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change().and_then(|()| OS.rename(from, to))
    }
    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change().and_then(|()| OS.remove(path))
    }
    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.change().and_then(|()| OS.remove_directory(path))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        OS.list(directory)
    }
    fn read(&self, path: &Path, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        OS.read(path, offset, len)
    }
    fn map(&self, path: &Path) -> io::Result<Bytes> {
        OS.map(path)
    }
    fn try_lock(&self, path: &Path) -> io::Result<Option<DiskLock>> {
        OS.try_lock(path)
    }
}
