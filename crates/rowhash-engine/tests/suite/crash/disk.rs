//! A disk in memory that knows what a loss of power may keep.
//!
//! Synced bytes and the names in a synced directory survive. Of the rest, each sector of each write,
//! each change of length, and each create, rename and remove is kept or lost on its own, in no
//! order. After a failed sync the bytes can still be read but may never reach the disk, as on Linux.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use fastrand::Rng;
use rowhash_amp::{Disk, DiskFile, DiskLock, UnnamedFile};

const SECTOR_BYTES: usize = 512;

/// A disk and its cache at one moment. This is all that killing the process would leave.
#[derive(Clone, Default)]
pub struct Image {
    files: Vec<Arc<File>>,
    names: Names,
    synced_names: Names,
    unsynced_names: Vec<Naming>,
}

type Names = BTreeMap<Arc<Path>, Node>;

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Directory,
    File(usize),
}

/// One atomic change to a directory: what each name now means.
type Naming = Vec<(Arc<Path>, Option<Node>)>;

#[derive(Clone, Default)]
struct File {
    cached: Bytes,
    synced: Bytes,
    /// Each write since the last sync, with the file as it left it.
    unsynced: Vec<(Range<usize>, Bytes)>,
}

impl File {
    fn holding(bytes: Bytes) -> Arc<Self> {
        Self { cached: bytes.clone(), synced: bytes, unsynced: Vec::new() }.into()
    }

    fn change(&mut self, written: Range<usize>, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.cached.to_vec();
        change(&mut bytes);
        self.cached = bytes.into();
        self.unsynced.push((written, self.cached.clone()));
    }

    /// The synced bytes, and those unsynced sectors and lengths that `is_kept` picks.
    fn stored(&self, mut is_kept: impl FnMut() -> bool) -> Bytes {
        if self.unsynced.is_empty() {
            return self.synced.clone();
        }
        let (mut bytes, mut len) = (self.synced.to_vec(), self.synced.len());
        for (written, version) in &self.unsynced {
            bytes.resize(bytes.len().max(version.len()), 0);
            if is_kept() {
                len = version.len();
                bytes[len..].fill(0);
            }
            for start in (written.start / SECTOR_BYTES * SECTOR_BYTES..written.end).step_by(SECTOR_BYTES) {
                let sector = start..version.len().min(start + SECTOR_BYTES);
                if is_kept() {
                    len = if is_kept() { len.max(sector.end) } else { len };
                    bytes[sector.clone()].copy_from_slice(&version[sector]);
                }
            }
        }
        bytes.truncate(len);
        bytes.into()
    }
}

fn apply(names: &mut Names, naming: &Naming) {
    for (path, node) in naming {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

impl Image {
    /// One of the states that the disk could be in if the power failed now.
    pub fn after_power_loss(&self, rng: &mut Rng) -> Self {
        let odds = |rng: &mut Rng| [0.0, 0.5, 0.5, 0.9, 1.0][rng.usize(..5)];
        let (mut names, naming_odds) = (self.synced_names.clone(), odds(rng));
        self.unsynced_names
            .iter()
            .filter(|_| rng.f64() < naming_odds)
            .for_each(|kept| apply(&mut names, kept));
        let mut image = Self::default();
        for (path, mut node) in names {
            if let Node::File(number) = node {
                let odds = odds(rng);
                node = Node::File(image.files.len());
                image.files.push(File::holding(self.files[number].stored(|| rng.f64() < odds)));
            }
            if image.is_directory(path.parent().unwrap()) {
                image.names.insert(path, node);
            }
        }
        Self { synced_names: image.names.clone(), ..image }
    }

    /// Each file's path and bytes.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &Bytes)> {
        self.names.keys().filter_map(|path| Some((&**path, &self.files[self.number(path).ok()?].cached)))
    }

    /// With other bytes in one file, or without it.
    pub fn with_file(&self, path: &Path, bytes: Option<Vec<u8>>) -> Self {
        let mut image = self.clone();
        match bytes {
            Some(bytes) => image.files[self.number(path).unwrap()] = File::holding(bytes.into()),
            None => image.rename(vec![(path.into(), None)]),
        }
        image
    }

    fn is_directory(&self, path: &Path) -> bool {
        path.parent().is_none() || self.names.get(path) == Some(&Node::Directory)
    }

    fn number(&self, path: &Path) -> io::Result<usize> {
        match self.names.get(path) {
            Some(&Node::File(number)) => Ok(number),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn rename(&mut self, naming: Naming) {
        apply(&mut self.names, &naming);
        self.unsynced_names.push(naming);
    }
}

#[derive(Clone)]
pub struct MemoryDisk(Arc<Mutex<State>>);

struct State {
    image: Image,
    /// The image after each operation that may have changed it.
    history: Vec<Image>,
    failing: Range<usize>,
    failures: usize,
}

struct MemoryFile {
    disk: MemoryDisk,
    number: usize,
}

impl MemoryDisk {
    pub fn new(image: Image) -> Self {
        Self(Arc::new(Mutex::new(State { image, history: Vec::new(), failing: 0..0, failures: 0 })))
    }

    pub fn image(&self) -> Image {
        self.state().image.clone()
    }

    /// How many operations so far have written, synced or named something.
    pub fn operations(&self) -> usize {
        self.state().history.len()
    }

    /// The image after each of those operations.
    pub fn history(&self) -> Vec<Image> {
        self.state().history.clone()
    }

    /// Makes the operations with these numbers fail, in place of any asked for before.
    pub fn fail(&self, operations: Range<usize>) {
        self.state().failing = operations;
    }

    pub fn failures(&self) -> usize {
        self.state().failures
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Does one operation. If it is to fail, it still does as much as `partly` does.
    fn operate<T>(
        &self,
        wholly: impl FnOnce(&mut Image) -> io::Result<T>,
        partly: impl FnOnce(&mut Image, &mut Rng),
    ) -> io::Result<T> {
        let state = &mut *self.state();
        let number = state.history.len();
        let outcome = if state.failing.contains(&number) {
            state.failures += 1;
            partly(&mut state.image, &mut Rng::with_seed(number as u64));
            Err(ErrorKind::StorageFull.into())
        } else {
            wholly(&mut state.image)
        };
        state.history.push(state.image.clone());
        outcome
    }

    fn name<T>(&self, operation: impl FnOnce(&mut Image) -> io::Result<T>) -> io::Result<T> {
        self.operate(operation, |_, _| {})
    }
}

/// A path without `..` in it.
fn plain(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |path, part| match part {
        Component::ParentDir => path.parent().unwrap_or(&path).into(),
        part => path.join(part),
    })
}

impl Disk for MemoryDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let number = self.name(|image| {
            if let Ok(number) = image.number(path) {
                Arc::make_mut(&mut image.files[number]).change(0..0, Vec::clear);
                return Ok(number);
            }
            image.is_directory(path.parent().unwrap()).then_some(()).ok_or(ErrorKind::NotFound)?;
            image.rename(vec![(path.into(), Some(Node::File(image.files.len())))]);
            image.files.push(Arc::default());
            Ok(image.files.len() - 1)
        })?;
        Ok(Box::new(MemoryFile { disk: self.clone(), number }))
    }

    /// Nothing of it outlasts a crash, so a real one will do.
    fn create_unnamed(&self, _: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        Ok(Box::new(tempfile::tempfile()?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(MemoryFile { disk: self.clone(), number: self.state().image.number(path)? }))
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        if self.state().image.is_directory(path) {
            return Ok(());
        }
        self.create_directory(path.parent().unwrap())?;
        self.name(|image| {
            image.rename(vec![(path.into(), Some(Node::Directory))]);
            Ok(())
        })
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let path = plain(path);
        self.name(|Image { synced_names, unsynced_names, .. }| {
            let is_here = |naming: &mut Naming| naming[0].0.parent() == Some(&path);
            unsynced_names.extract_if(.., is_here).for_each(|naming| apply(synced_names, &naming));
            Ok(())
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.name(|image| {
            image.rename(vec![(from.into(), None), (to.into(), Some(Node::File(image.number(from)?)))]);
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.name(|image| image.number(path).map(|_| image.rename(vec![(path.into(), None)])))
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        if !self.list(path)?.is_empty() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.name(|image| {
            image.rename(vec![(path.into(), None)]);
            Ok(())
        })
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let image = &self.state().image;
        if !image.is_directory(directory) {
            return Err(ErrorKind::NotFound.into());
        }
        let paths = image.names.keys().filter(|path| path.parent() == Some(directory));
        Ok(paths.map(|path| path.file_name().unwrap().to_string_lossy().into()).collect())
    }

    fn read(&self, path: &Path, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let bytes = self.map(path)?;
        let rest = bytes.get(offset as usize..).unwrap_or_default();
        Ok(rest[..rest.len().min(len as usize)].to_vec())
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        let image = &self.state().image;
        Ok(image.files[image.number(path)?].cached.clone())
    }

    fn try_lock(&self, _: &Path) -> io::Result<Option<DiskLock>> {
        Ok(Some(Box::new(())))
    }
}

impl MemoryFile {
    fn of<'a>(&self, image: &'a mut Image) -> &'a mut File {
        Arc::make_mut(&mut image.files[self.number])
    }

    /// At the end of the file, unless `offset` is given. A write that fails stops partway.
    fn write(&self, offset: Option<usize>, bytes: &[u8]) -> io::Result<()> {
        let write = |image: &mut Image, bytes: &[u8]| {
            let file = self.of(image);
            let start = offset.unwrap_or(file.cached.len());
            let written = start..start + bytes.len();
            file.change(written.clone(), |all| {
                all.resize(all.len().max(written.end), 0);
                all[written].copy_from_slice(bytes);
            });
            Ok(())
        };
        self.disk.operate(
            |image| write(image, bytes),
            |image, rng| _ = write(image, &bytes[..rng.usize(..=bytes.len())]),
        )
    }
}

impl DiskFile for MemoryFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write(None, bytes)
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write(Some(offset as usize), bytes)
    }

    fn sync(&mut self) -> io::Result<()> {
        let sync = |image: &mut Image, is_kept: bool| {
            let file = self.of(image);
            file.synced = file.stored(|| is_kept);
            file.unsynced.clear();
            Ok(())
        };
        self.disk.operate(|image| sync(image, true), |image, rng| _ = sync(image, rng.bool()))
    }
}
