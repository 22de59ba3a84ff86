//! A commit that fails and a request that panics, by way of a disk that does so on demand.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bytes::Bytes;
use rowhash_amp::{Disk, DiskFile, DiskLock, OsDisk, UnnamedFile};
use rowhash_engine::{Database, Options};
use rowhash_server::{Config, Server};
use tempfile::TempDir;

use super::*;
use crate::support::{PASSWORD, query};

const DISK: OsDisk = OsDisk::Temporary;

#[derive(Clone, Default)]
struct Trap {
    fails_next_write: Arc<AtomicBool>,
    panics_at_next_file: Arc<AtomicBool>,
}

struct TrappedFile(Trap, Box<dyn DiskFile>);

impl Trap {
    fn spring(&self) -> io::Result<()> {
        if self.fails_next_write.swap(false, SeqCst) { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
    }
}

impl Disk for Trap {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        assert!(!self.panics_at_next_file.swap(false, SeqCst), "on purpose");
        Ok(Box::new(TrappedFile(self.clone(), DISK.create(path)?)))
    }

    fn create_unnamed(&self, path: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        DISK.create_unnamed(path)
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

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        DISK.remove_directory(path)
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

fn serve() -> (Served, Trap, TempDir) {
    let (trap, directory) = (Trap::default(), tempfile::tempdir().unwrap());
    let database = Database::open_on(Arc::new(trap.clone()), directory.path(), &Options::default()).unwrap();
    database.set_password("dbc", PASSWORD).unwrap();
    let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() };
    (Served { server: Server::start(database.clone(), config).unwrap(), database }, trap, directory)
}

#[test]
fn a_commit_that_fails_is_never_acknowledged() {
    const INSERT: &str = "INSERT t (4)";
    let (served, trap, _directory) = serve();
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
        trap.fails_next_write.store(true, SeqCst);
        assert_eq!(transcript(&raw.write(&messages.concat()).answers()), format!("{before}E(58030) Z(I)"));
        other.says("LOCKING t FOR WRITE NOWAIT SELECT COUNT(*) AS n FROM t", &counted(0, 'I'));
        raw.says("INSERT t (4); INSERT t (5); INSERT t (6)", &format!("{}Z(I)", "C(INSERT 0 1) ".repeat(3)));
        other.says("DELETE t", "C(DELETE 3) Z(I)");
    }
}

#[test]
fn a_panic_fails_one_request() {
    // So many rows go to files of their own before they commit.
    const FILL: &str =
        "INSERT t SELECT day_of_calendar, RPAD(TRIM(day_of_calendar), 200, '.') FROM Sys_Calendar.Calendar";
    let (served, trap, _directory) = serve();
    let (mut raw, mut other) = (served.raw(), served.raw());
    raw.does("CREATE TABLE t (k INTEGER, v VARCHAR(200))");
    trap.panics_at_next_file.store(true, SeqCst);
    raw.hears(&[run("INSERT t (0, 'a')", &[]), run(FILL, &[])], "1 2 C(INSERT 0 1) 1 2 E(XX000) Z(I)");
    other.says("LOCKING t FOR WRITE NOWAIT SELECT COUNT(*) AS n FROM t", &counted(0, 'I'));
    raw.does(FILL);
}
