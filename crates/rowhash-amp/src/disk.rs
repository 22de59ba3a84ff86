//! The one door to the file system, so that a test can fail or tear any write.
//!
//! Invariant: a file's bytes are durable only after [`DiskFile::sync`], and its name only after
//! [`Disk::sync_directory`].

mod read_only;
mod scratch;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;

use bytes::Bytes;

pub use self::read_only::ReadOnlyDisk;
pub use self::scratch::Scratch;

pub trait Disk: Send + Sync {
    /// Makes an empty file, in place of any with that name.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;

    /// Makes a file that goes when it is dropped. Only a crash during the call can leave it at `path`.
    fn create_unnamed(&self, path: &Path) -> io::Result<Box<dyn UnnamedFile>>;

    /// Opens a file that exists, for [`DiskFile::write_at`].
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;

    /// Makes a directory and its missing parents. One that exists is no error.
    fn create_directory(&self, path: &Path) -> io::Result<()>;

    fn sync_directory(&self, path: &Path) -> io::Result<()>;

    /// Replaces `to` atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Fails unless it is empty.
    fn remove_directory(&self, path: &Path) -> io::Result<()>;

    /// The names in a directory, in any order.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;

    /// `len` bytes from `offset`, or fewer if the file ends first.
    fn read(&self, path: &Path, offset: u64, len: u64) -> io::Result<Vec<u8>>;

    /// The whole of a file that will never change, fetched as it is touched.
    fn map(&self, path: &Path) -> io::Result<Bytes>;

    /// Locks a file, made if missing, until the lock is dropped. `None` if another holds it.
    fn try_lock(&self, path: &Path) -> io::Result<Option<DiskLock>>;
}

pub trait DiskFile: Send {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Overwrites or lengthens the file. `offset` is not past its end.
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    fn sync(&mut self) -> io::Result<()>;
}

/// It is never synced.
pub trait UnnamedFile: Send + Sync {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Fills all of `bytes`.
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

pub type DiskLock = Box<dyn Send + Sync>;

/// The operating system's files. Those that it creates, and its directories, are private to their owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OsDisk {
    Durable,
    /// Never syncs: for a database that ends with its process.
    Temporary,
}

/// A process may hold only some 65,000 mappings, so small files are read instead.
const MAPPED_BYTES_MIN: u64 = 64 << 10;

/// Linux caches a large write in large pages, and each later small write to one then dirties all of it.
const PIECE_BYTES: usize = 16 << 10;

struct OsFile(File, OsDisk);

/// Creates a file that only its owner can use, whatever the umask allows.
fn private() -> OpenOptions {
    let mut options = File::options();
    options.create(true).mode(0o600);
    options
}

impl Disk for OsDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OsFile(private().write(true).truncate(true).open(path)?, *self)))
    }

    fn create_unnamed(&self, path: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        let file = private().read(true).write(true).create_new(true).open(path)?;
        fs::remove_file(path)?;
        Ok(Box::new(file))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OsFile(File::options().write(true).open(path)?, *self)))
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::Durable => File::open(path)?.sync_all(),
            Self::Temporary => Ok(()),
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn read(&self, path: &Path, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        file.take(len).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        let file = File::open(path)?;
        if file.metadata()?.len() < MAPPED_BYTES_MIN {
            return fs::read(path).map(Bytes::from);
        }
        // SAFETY: we never write to a finished file, and the database's lock keeps other rowhash
        // processes away from it.
        let map = unsafe { memmap2::Mmap::map(&file) }?;
        // Reading a few rows of each page would otherwise be bound by TLB misses. It is only advice.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Bytes::from_owner(map))
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<DiskLock>> {
        let file = private().append(true).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }
}

impl DiskFile for OsFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut pieces = bytes.chunks(PIECE_BYTES).zip((offset..).step_by(PIECE_BYTES));
        pieces.try_for_each(|(piece, offset)| self.0.write_all_at(piece, offset))
    }

    fn sync(&mut self) -> io::Result<()> {
        match self.1 {
            OsDisk::Durable => self.0.sync_data(),
            OsDisk::Temporary => Ok(()),
        }
    }
}

/// So much of a temporary file may well be gone before it is ever written out.
#[cfg(target_os = "linux")]
const LAZY_BYTES_MAX: u64 = 512 << 20;

impl UnnamedFile for File {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)?;
        // The kernel would write a large file out in one burst, and every sync would wait for that. This advice
        // starts the writing now, and keeps what is not yet written in the cache.
        #[cfg(target_os = "linux")]
        if let Some(len) = std::num::NonZero::new(bytes.len() as u64).filter(|_| offset > LAZY_BYTES_MAX) {
            _ = rustix::fs::fadvise(self, offset, Some(len), rustix::fs::Advice::DontNeed);
        }
        Ok(())
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(bytes, offset)
    }
}

/// Makes a durable file of `parts`, end to end. Its name is not durable yet.
pub(crate) fn write_file(disk: &dyn Disk, path: &Path, parts: &[&[u8]]) -> rowhash_core::Result<()> {
    let write = || {
        let mut file = disk.create(path)?;
        // One write lets the kernel cache the file in huge pages, which `map` then benefits from.
        match parts {
            [whole] => file.append(whole)?,
            _ => file.append(&parts.concat())?,
        }
        file.sync()
    };
    write().map_err(|cause| rowhash_core::Error::io("write", path, &cause))
}

/// Makes the name of a file or directory durable.
pub(crate) fn sync_name(disk: &dyn Disk, path: &Path) -> rowhash_core::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    disk.sync_directory(parent).map_err(|cause| rowhash_core::Error::io("sync", parent, &cause))
}
