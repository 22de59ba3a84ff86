//! A commit that fails or panics, by way of a disk that does so once.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use rowhash_amp::{Disk, DiskFile, DiskLock, OsDisk};
use rowhash_engine::{Database, Options};
use rowhash_server::{Config, Server};

use super::*;
use crate::support::{PASSWORD, query};

const DISK: OsDisk = OsDisk::Temporary;

type Fault = fn() -> io::Result<()>;

/// With what its next write does instead.
#[derive(Clone, Default)]
struct Trap(Arc<Mutex<Option<Fault>>>);

struct TrappedFile(Trap, Box<dyn DiskFile>);

impl Trap {
    fn spring(&self) -> io::Result<()> {
        let fault = self.0.lock().unwrap().take();
        fault.map_or(Ok(()), |fault| fault())
    }
}

impl Disk for Trap {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(TrappedFile(self.clone(), DISK.create(path)?)))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(TrappedFile(self.clone(), DISK.open(path)?)))
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        DISK.create_directory(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        DISK.sync_directory(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        DISK.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        DISK.remove(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        DISK.list(directory)
    }

    fn read(&self, path: &Path, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        DISK.read(path, offset, len)
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        DISK.map(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<DiskLock>> {
        DISK.try_lock(path)
    }
}

impl DiskFile for TrappedFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.spring().and_then(|()| self.1.append(bytes))
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.spring().and_then(|()| self.1.write_at(offset, bytes))
    }

    fn sync(&mut self) -> io::Result<()> {
        self.1.sync()
    }
}

/// Each way to commit meets `fault`. It must give `state` before Z(I), store nothing and keep no lock.
fn fails_only_its_request(fault: Fault, state: &str) {
    const INSERT: &str = "INSERT t (4)";
    let (trap, directory) = (Trap::default(), tempfile::tempdir().unwrap());
    let database = Database::open_on(Arc::new(trap.clone()), directory.path(), &Options::default()).unwrap();
    database.set_password("dbc", PASSWORD).unwrap();
    let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() };
    let served = Served { server: Server::start(database.clone(), config).unwrap(), database };
    let (mut raw, mut other) = (served.raw(), served.raw());
    raw.does("CREATE TABLE t (k INTEGER)");
    let (sync, flush) = (message(b'S', &[]), message(b'H', &[]));
    for (messages, before) in [
        (vec![query(INSERT)], ""),
        (vec![query("INSERT t (4); INSERT t (5); INSERT t (6)")], "C(INSERT 0 1) C(INSERT 0 1) "),
        (vec![query("BEGIN; INSERT t (4); COMMIT")], "C(BEGIN) C(INSERT 0 1) "),
        (vec![run(INSERT, &[]), sync.clone()], "1 2 "),
        (vec![run(INSERT, &[]), flush, sync], "1 2 C(INSERT 0 1) "),
        (vec![query("COPY t FROM STDIN"), message(b'd', &[b"4\n"]), message(b'c', &[])], "G "),
    ] {
        *trap.0.lock().unwrap() = Some(fault);
        assert_eq!(transcript(&raw.write(&messages.concat()).answers()), format!("{before}E({state}) Z(I)"));
        other.says("LOCKING t FOR WRITE NOWAIT SELECT COUNT(*) AS n FROM t", &counted(0, 'I'));
        raw.says("INSERT t (4); INSERT t (5); INSERT t (6)", &format!("{}Z(I)", "C(INSERT 0 1) ".repeat(3)));
        other.says("DELETE t", "C(DELETE 3) Z(I)");
    }
}

#[test]
fn a_commit_that_fails_is_never_acknowledged() {
    fails_only_its_request(|| Err(io::ErrorKind::Other.into()), "58030");
}

#[test]
fn a_panic_fails_one_request() {
    fails_only_its_request(|| panic!("on purpose"), "XX000");
}
