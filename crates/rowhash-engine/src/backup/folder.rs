//! A backup's folder: a file of rows for each table that has any, and the manifest that vouches for them.
//!
//! These files are synced even if the database is temporary, and so do not go through its disk.
//!
//! Invariant: the manifest gets its name only when all else is durable, and no file is ever replaced.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rowhash_amp::{Disk, OsDisk, envelope};
use rowhash_core::{Code, Error, Result, TableDef, Vector};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::snapshot::Entry;

const MAGIC: envelope::Magic = *b"rowhashB";
const MANIFEST: &str = "manifest";
/// Made first, which claims the folder. It is where [`envelope::write`] stages the manifest.
const UNFINISHED: &str = "manifest.new";
const DISK: OsDisk = OsDisk::Durable;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub entries: Vec<Entry>,
    pub tables: Vec<SavedTable>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedTable {
    pub def: Arc<TableDef>,
    /// No draw of an identity value has passed this count.
    pub drawn: u64,
    /// End to end, they are its file.
    pub pieces: Vec<Piece>,
}

#[derive(Serialize, Deserialize)]
pub struct Piece {
    offset: u64,
    bytes: usize,
    checksum: u64,
}

/// A backup that is being written. Dropping it unfinished removes what it made.
pub struct NewFolder {
    path: PathBuf,
    /// The outermost first.
    directories: Vec<PathBuf>,
    files: Vec<PathBuf>,
    /// The last of those files, with its table's number and its length.
    open: Option<(usize, File, u64)>,
}

impl NewFolder {
    pub fn claim(path: &Path, database: &Path) -> Result<Self> {
        let path = absolute(path)?;
        let refuse = |why: &str| {
            let message = format!("cannot back up to {}: {why}", path.display());
            Err(Error::new(Code::BadInput, message)
                .hint("Name a new folder. A backup never replaces anything."))
        };
        let failed = |cause| Error::io("back up to", &path, &cause);
        let mut folder = Self { path: path.clone(), directories: Vec::new(), files: Vec::new(), open: None };
        let missing: Vec<_> = path.ancestors().take_while(|it| !it.exists()).collect();
        for &directory in missing.iter().rev() {
            if !directory.exists() {
                DISK.create_directory(directory).map_err(failed)?;
                folder.directories.push(directory.into());
            }
        }
        if path
            .canonicalize()
            .map_err(failed)?
            .starts_with(database.canonicalize().as_deref().unwrap_or(database))
        {
            return refuse("it is inside the database's directory");
        }
        if !path.is_dir() {
            return refuse("it is not a folder");
        }
        if fs::read_dir(&path).map_err(failed)?.next().is_some() {
            return refuse("it is not empty");
        }
        // Another backup may have found it empty too, and may even have finished.
        match folder.create(path.join(UNFINISHED)) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return refuse("it is not empty"),
            created => created.map_err(failed)?,
        };
        if DISK.list(&path).map_err(failed)?.len() > 1 {
            return refuse("it is not empty");
        }
        fs::set_permissions(&path, Permissions::from_mode(0o700)).map_err(failed)?;
        Ok(folder)
    }

    /// Adds to the file of the table with this place in the manifest. Tables come one after another.
    pub fn append(&mut self, table: usize, bytes: &[u8]) -> Result<Piece> {
        let path = rows_path(&self.path, table);
        let failed = |cause| Error::io("write", &path, &cause);
        let (_, file, len) = match self.open.take_if(|(number, ..)| *number == table) {
            Some(open) => self.open.insert(open),
            None => {
                self.close()?;
                let file = self.create(path.clone()).map_err(failed)?;
                self.open.insert((table, file, 0))
            }
        };
        file.write_all(bytes).map_err(failed)?;
        let offset = std::mem::replace(len, *len + bytes.len() as u64);
        Ok(Piece { offset, bytes: bytes.len(), checksum: xxh3_64(bytes) })
    }

    pub fn finish(mut self, manifest: &Manifest) -> Result<()> {
        self.close()?;
        for directory in self.directories.iter().filter_map(|it| it.parent()).chain([&*self.path]) {
            DISK.sync_directory(directory).map_err(|cause| Error::io("sync", directory, &cause))?;
        }
        let path = self.path.join(MANIFEST);
        self.files.push(path.clone());
        envelope::write(&DISK, &path, MAGIC, manifest)?;
        self.files.clear();
        self.directories.clear();
        Ok(())
    }

    fn create(&mut self, path: PathBuf) -> io::Result<File> {
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        self.files.push(path);
        Ok(file)
    }

    fn close(&mut self) -> Result<()> {
        let Some((table, file, _)) = self.open.take() else { return Ok(()) };
        file.sync_data().map_err(|cause| Error::io("sync", &rows_path(&self.path, table), &cause))
    }
}

impl Drop for NewFolder {
    fn drop(&mut self) {
        // Whatever stays has no manifest, and so is refused.
        self.files.iter().rev().for_each(|file| _ = DISK.remove(file));
        self.directories.iter().rev().for_each(|directory| _ = DISK.remove_directory(directory));
    }
}

impl Manifest {
    /// Also checks that each file of rows is there, with the right length.
    pub fn read(folder: &Path) -> Result<Self> {
        let (path, name) = (folder.join(MANIFEST), folder.display());
        let names = DISK.list(folder).map_err(|cause| Error::io("restore from", folder, &cause))?;
        if !path.is_file() {
            return Err(if names.iter().any(|name| name == UNFINISHED) {
                Error::new(Code::Damaged, format!("the backup in {name} was never finished")).hint(ANOTHER)
            } else {
                Error::new(Code::BadInput, format!("{name} is not a backup: it has no manifest"))
                    .hint("Name the folder that BACKUP TO was given.")
            });
        }
        let manifest: Self = envelope::read(&DISK, &path, MAGIC).map_err(|error| match error.code() {
            Code::Damaged => {
                error.hint("Restore from another backup, or with the rowhash that made this one.")
            }
            _ => error,
        })?;
        let mut filled = manifest.tables.iter().enumerate().filter(|(_, table)| !table.pieces.is_empty());
        filled.try_for_each(|(number, table)| SavedRows::open(folder, number, table).map(drop))?;
        Ok(manifest)
    }
}

/// One table's file.
pub struct SavedRows<'a> {
    path: PathBuf,
    file: File,
    table: &'a TableDef,
}

impl<'a> SavedRows<'a> {
    pub fn open(folder: &Path, number: usize, table: &'a SavedTable) -> Result<Self> {
        let path = rows_path(folder, number);
        let wanted = table.pieces.last().map_or(0, |last| last.offset + last.bytes as u64);
        let opened = match path.metadata() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                return Err(damaged(&path, &table.def, "it is missing"));
            }
            Ok(found) if found.len() != wanted => {
                return Err(damaged(
                    &path,
                    &table.def,
                    &format!("it has {} bytes, not {wanted}", found.len()),
                ));
            }
            _ => File::open(&path),
        };
        Ok(Self { file: opened.map_err(|cause| Error::io("read", &path, &cause))?, path, table: &table.def })
    }

    /// Gives `each` batch of a piece.
    pub fn read(&self, piece: &Piece, mut each: impl FnMut(Vec<Vector>) -> Result<()>) -> Result<()> {
        let fault =
            |why: &str| damaged(&self.path, self.table, &format!("the rows at byte {} {why}", piece.offset));
        let mut bytes = vec![0; piece.bytes];
        self.file
            .read_exact_at(&mut bytes, piece.offset)
            .map_err(|cause| Error::io("read", &self.path, &cause))?;
        if xxh3_64(&bytes) != piece.checksum {
            return Err(fault("fail their checksum"));
        }
        let rest = &mut &bytes[..];
        while !rest.is_empty() {
            let columns = self.table.columns.iter().map(|_| Vector::decode(rest)).collect::<Result<_>>();
            each(columns.map_err(|_| fault("cannot be decoded"))?)?;
        }
        Ok(())
    }
}

const ANOTHER: &str = "Restore from another backup.";

fn damaged(path: &Path, table: &TableDef, why: &str) -> Error {
    Error::new(Code::Damaged, format!("{} is damaged: {why}", path.display()))
        .detail(format!("It holds the rows of table \"{}\".\"{}\".", table.database, table.name))
        .hint(ANOTHER)
}

fn rows_path(folder: &Path, table: usize) -> PathBuf {
    folder.join(format!("table-{}", table + 1))
}

/// Errors then say where a server looked.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    // Taken as relative paths, these would put a backup where nobody expects it.
    if path.to_string_lossy().contains("://") {
        return Err(Error::new(Code::BadInput, "a backup's folder cannot be a URL")
            .hint("Name a folder on the machine of the session's node, and copy it to or from there."));
    }
    if path.starts_with("~") {
        return Err(Error::new(Code::BadInput, "~ does not stand for a home directory in a backup's folder")
            .hint("Write the path in full."));
    }
    std::path::absolute(path).map_err(|cause| Error::io("find", path, &cause))
}
