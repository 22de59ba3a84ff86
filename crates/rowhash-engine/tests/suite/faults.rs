//! Fails each file operation of a workload in turn: once, as a full disk does, or from then on, as
//! a crash does. Every commit must be whole or absent afterwards, and present if it was acknowledged.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use rowhash_amp::{Disk, DiskFile, DiskLock, OsDisk, UnnamedFile};
use rowhash_core::{DataType, Result, TableKind};
use rowhash_engine::{Database, Options};

use crate::support::*;

#[derive(Clone)]
struct FaultyDisk {
    operations: Arc<AtomicUsize>,
    failing: std::ops::Range<usize>,
}

struct FaultyFile<F>(FaultyDisk, F);

impl FaultyDisk {
    fn attempt(&self) -> io::Result<OsDisk> {
        match self.failing.contains(&self.operations.fetch_add(1, Ordering::Relaxed)) {
            true => Err(io::ErrorKind::StorageFull.into()),
            false => Ok(OsDisk::Temporary),
        }
    }
}

impl Disk for FaultyDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(FaultyFile(self.clone(), self.attempt()?.create(path)?)))
    }

    fn create_unnamed(&self, path: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        Ok(Box::new(FaultyFile(self.clone(), self.attempt()?.create_unnamed(path)?)))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(FaultyFile(self.clone(), self.attempt()?.open(path)?)))
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.attempt()?.create_directory(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.attempt()?.sync_directory(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.attempt()?.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.attempt()?.remove(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.attempt()?.remove_directory(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.attempt()?.list(directory)
    }

    fn read(&self, path: &Path, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        self.attempt()?.read(path, offset, len)
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        self.attempt()?.map(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<DiskLock>> {
        self.attempt()?.try_lock(path)
    }
}

impl UnnamedFile for FaultyFile<Box<dyn UnnamedFile>> {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.attempt().and_then(|_| self.1.write_at(offset, bytes))
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.attempt().and_then(|_| self.1.read_at(offset, bytes))
    }
}

impl DiskFile for FaultyFile<Box<dyn DiskFile>> {
    /// A failure tears the write in half.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (first, second) = bytes.split_at(bytes.len() / 2);
        self.1.append(first)?;
        self.0.attempt()?;
        self.1.append(second)
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (first, second) = bytes.split_at(bytes.len() / 2);
        self.1.write_at(offset, first)?;
        self.0.attempt()?;
        self.1.write_at(offset + first.len() as u64, second)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.0.attempt().map(drop)
    }
}

const STEPS: usize = 4;

/// A load that creates its table and spills, a small load, a checkpoint, and a request on two tables.
fn step(database: &Database, number: usize) -> Result<()> {
    let table = table(TableKind::Set, &[DataType::Integer, TEXT]);
    let rows = |keys: std::ops::Range<i32>| {
        keys.map(|n| vec![int(n), text(format!("{n:>999}"))]).collect::<Vec<_>>()
    };
    match number {
        0 => load(database, &table, &rows(0..560)).map(drop),
        1 => load(database, &table, &rows(555..565)).map(drop),
        2 => database.checkpoint(),
        _ => {
            let request = "CREATE TABLE u (n INTEGER); INSERT INTO u VALUES (1), (2), (3), (4); DROP TABLE t";
            database.session().execute(request).map(drop)
        }
    }
}

fn state(database: &Database) -> [Option<Vec<String>>; 2] {
    ["t", "u"].map(|name| database.table(name).map(|_| stored(database, name).unwrap()))
}

#[test]
fn a_failure_at_any_file_operation_leaves_the_old_state_or_the_new() {
    let options = Options { threads: Some(1), manual_maintenance: true, ..options(2, TINY_MEMORY) };
    let model = Database::temporary(&options).unwrap();
    let mut states = vec![state(&model)];
    states.extend((0..STEPS).map(|number| step(&model, number).map(|()| state(&model)).unwrap()));

    for (first, is_crash) in (0..).flat_map(|first| [(first, false), (first, true)]) {
        let directory = tempfile::tempdir().unwrap();
        let failing = first..if is_crash { usize::MAX } else { first + 1 };
        let disk = FaultyDisk { operations: Arc::default(), failing };
        let mut done = 0;
        if let Ok(database) = Database::open_on(Arc::new(disk.clone()), directory.path(), &options) {
            done = (0..STEPS).take_while(|&number| step(&database, number).is_ok()).count();
            if !is_crash && done < STEPS {
                assert!(state(&database) == states[done], "operation {first} left part of a change");
                (done..STEPS).for_each(|number| step(&database, number).unwrap());
                done = STEPS;
            }
        }
        let database = Database::open_on(Arc::new(OsDisk::Temporary), directory.path(), &options).unwrap();
        let found = state(&database);
        assert!(states[done..].iter().take(2).any(|state| *state == found), "operation {first}, step {done}");
        assert!(!files(directory.path()).iter().any(|name| name.starts_with("spool-")));
        if disk.operations.load(Ordering::Relaxed) <= first {
            return assert!(first > 50 && done == STEPS);
        }
    }
}

#[test]
fn a_query_whose_temporary_file_fails_gives_an_error_or_the_whole_answer() {
    const SELECT: &str =
        "SELECT COUNT(DISTINCT a.c1), COUNT(*) FROM t a JOIN t b ON a.c1 = b.c1 WHERE b.c0 < 4";
    let directory = tempfile::tempdir().unwrap();
    let options =
        Options { threads: Some(1), manual_maintenance: true, ..crate::spilling::spilling_after(0, 1) };
    // The count is set so that the operation of choice is the one that fails.
    let disk = FaultyDisk { operations: Arc::default(), failing: 1 << 20..(1 << 20) + 1 };
    let database = Database::open_on(Arc::new(disk.clone()), directory.path(), &options).unwrap();
    let rows = Vec::from_iter((0..9).map(|n| vec![int(n), text(format!("row {n}"))]));
    load(&database, &table(TableKind::Set, &[DataType::Integer, TEXT]), &rows).unwrap();
    assert_eq!(query(&mut database.session(), SELECT), ["4|4"]);
    let mut messages = String::new();
    for before in 0.. {
        disk.operations.store(disk.failing.start - before, Ordering::Relaxed);
        match database.session().execute(SELECT) {
            Ok(outcomes) => assert_eq!(lines(&outcomes).unwrap(), ["4|4"]),
            Err(error) => messages += &error.to_string(),
        }
        if disk.operations.load(Ordering::Relaxed) < disk.failing.end {
            break;
        }
    }
    for phrase in ["cannot create", "cannot write", "cannot read", "do not fit in memory", "Free some space"]
    {
        assert!(messages.contains(phrase), "no {phrase} in {messages}");
    }
}
