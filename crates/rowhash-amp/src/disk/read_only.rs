//! A disk for looking at a database without changing it.
//!
//! Recovery mends what a crash left: it erases a torn frame and deletes unlisted files. It never reads back what it
//! has written, so with those writes dropped it reaches the same rows.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::{Disk, DiskFile, DiskLock, UnnamedFile};

/// Every change succeeds and does nothing. Only the lock and unnamed files are real.
pub struct ReadOnlyDisk(pub Arc<dyn Disk>);

struct Dropped;

impl Disk for ReadOnlyDisk {
    fn create(&self, _: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Dropped))
    }

    fn create_unnamed(&self, path: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        self.0.create_unnamed(path)
    }

    fn open(&self, _: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Dropped))
    }

    fn create_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.0.list(directory)
    }

    fn read(&self, path: &Path, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        self.0.read(path, offset, len)
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        self.0.map(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<DiskLock>> {
        self.0.try_lock(path)
    }
}

impl DiskFile for Dropped {
    fn append(&mut self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn write_at(&mut self, _: u64, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }
}
