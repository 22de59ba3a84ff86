//! The disk of a workspace's AMPs: their segments are spool files, and their logs go nowhere.
//!
//! Invariant: nothing is synced, and no file outlives the disk. After a crash, the next open removes
//! them with the other spool files.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use rowhash_amp::{Disk, DiskFile, DiskLock, UnnamedFile};

use crate::lock;

pub struct SpoolDisk {
    disk: Arc<dyn Disk>,
    files: Mutex<BTreeSet<PathBuf>>,
}

/// With no file, what is written is thrown away.
struct Unsynced(Option<Box<dyn DiskFile>>);

impl SpoolDisk {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, files: Mutex::default() }
    }
}

/// `directory/segment-7` is the file `directory-7`, so there is no directory to make or remove.
fn real(path: &Path) -> Option<PathBuf> {
    let (_, number) = path.file_name()?.to_str()?.split_once('-')?;
    let mut real = path.parent()?.as_os_str().to_owned();
    real.push(format!("-{number}"));
    Some(real.into())
}

impl Disk for SpoolDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let file = real(path).map(|path| {
            lock(&self.files).insert(path.clone());
            self.disk.create(&path)
        });
        Ok(Box::new(Unsynced(file.transpose()?)))
    }

    fn create_unnamed(&self, _: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        Err(ErrorKind::Unsupported.into())
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Unsynced(real(path).map(|path| self.disk.open(&path)).transpose()?)))
    }

    fn create_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Only a log is ever renamed.
    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        real(path)
            .map_or(Ok(()), |path| self.disk.remove(&path).map(|()| _ = lock(&self.files).remove(&path)))
    }

    fn remove_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
        Err(ErrorKind::Unsupported.into())
    }

    fn read(&self, path: &Path, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        self.disk.read(&real(path).ok_or(ErrorKind::NotFound)?, offset, len)
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        self.disk.map(&real(path).ok_or(ErrorKind::NotFound)?)
    }

    fn try_lock(&self, _: &Path) -> io::Result<Option<DiskLock>> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl Drop for SpoolDisk {
    fn drop(&mut self) {
        // The next open removes what this cannot.
        lock(&self.files).iter().for_each(|path| _ = self.disk.remove(path));
    }
}

impl DiskFile for Unsynced {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), |file| file.append(bytes))
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), |file| file.write_at(offset, bytes))
    }

    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }
}
