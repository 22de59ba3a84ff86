//! A segment's file: an envelope that lists the chunks, then the chunks of the row hashes, the
//! uniqueness values and each column.
//!
//! Invariant: a chunk is handed out only if its checksum is the one that the log vouches for, by way
//! of the envelope's.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rowhash_core::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::encoding::{Column, Ints, Reader};
use crate::envelope::{self, damaged};
use crate::{Disk, RowHashes, disk};

pub const FILE_PREFIX: &str = "segment-";
const MAGIC: envelope::Magic = *b"rowhashS";
/// How many chunks come before the columns'.
const ROW_ID_CHUNKS: usize = 2;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileInfo {
    pub number: u64,
    pub rows: u32,
    pub columns: usize,
    pub bytes: u64,
    /// Of the envelope, so that no other segment's file can pass for this one.
    checksum: u64,
}

#[derive(Serialize, Deserialize)]
struct ChunkInfo {
    bytes: usize,
    checksum: u64,
}

/// Where an AMP keeps its files.
pub struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
}

/// The files that recovery has met, so that segments which share one share its [`SegmentFile`].
pub struct KnownFiles<'a> {
    directory: &'a Directory,
    files: HashMap<u64, Arc<SegmentFile>>,
}

impl<'a> KnownFiles<'a> {
    pub fn new(directory: &'a Directory) -> Self {
        Self { directory, files: HashMap::new() }
    }

    pub(super) fn get(&mut self, info: FileInfo) -> Arc<SegmentFile> {
        self.files.entry(info.number).or_insert_with(|| SegmentFile::new(self.directory, info)).clone()
    }
}

/// Dropping it deletes the file, unless [`Self::keep`] was called.
pub struct SegmentFile {
    pub info: FileInfo,
    path: PathBuf,
    disk: Arc<dyn Disk>,
    is_kept: AtomicBool,
    /// Each chunk, as yet unverified, with the checksum that it should have.
    chunks: OnceLock<Vec<(Bytes, u64)>>,
    hashes: OnceLock<RowHashes>,
    uniqueness: OnceLock<Ints>,
}

impl SegmentFile {
    fn new(directory: &Directory, info: FileInfo) -> Arc<Self> {
        Arc::new(Self {
            info,
            path: directory.path.join(format!("{FILE_PREFIX}{}", info.number)),
            disk: directory.disk.clone(),
            is_kept: false.into(),
            chunks: OnceLock::new(),
            hashes: OnceLock::new(),
            uniqueness: OnceLock::new(),
        })
    }

    /// Writes and syncs a file. Its name is not durable yet.
    pub fn write(
        directory: &Directory,
        number: u64,
        rows: u32,
        row_ids: [Vec<u8>; ROW_ID_CHUNKS],
        columns: &[Vec<u8>],
    ) -> Result<Arc<Self>> {
        let chunks = || row_ids.iter().chain(columns);
        let infos = chunks().map(|chunk| ChunkInfo { bytes: chunk.len(), checksum: xxh3_64(chunk) });
        let head = envelope::seal(MAGIC, &infos.collect::<Vec<_>>());
        let parts: Vec<&[u8]> = [&head].into_iter().chain(chunks()).map(Vec::as_slice).collect();
        let bytes = parts.iter().map(|part| part.len() as u64).sum();
        let info = FileInfo { number, rows, columns: columns.len(), bytes, checksum: xxh3_64(&head) };
        let file = Self::new(directory, info);
        disk::write_file(&*file.disk, &file.path, &parts)?;
        Ok(file)
    }

    /// As [`Self::write`], with the bytes of the file elsewhere that `info` describes.
    pub fn copy(directory: &Directory, number: u64, info: FileInfo, bytes: &Bytes) -> Result<Arc<Self>> {
        let file = Self::new(directory, FileInfo { number, ..info });
        file.verify_bytes(bytes)?;
        disk::write_file(&*file.disk, &file.path, &[bytes])?;
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn keep(&self) {
        self.is_kept.store(true, Ordering::Relaxed);
    }

    pub fn hashes(&self) -> Result<&RowHashes> {
        get_or_load(&self.hashes, || self.parse(0, RowHashes::parse))
    }

    pub fn uniqueness(&self) -> Result<&Ints> {
        get_or_load(&self.uniqueness, || self.parse(1, Ints::parse))
    }

    pub fn load_column(&self, position: usize) -> Result<Column> {
        self.parse(ROW_ID_CHUNKS + position, Column::parse)
    }

    pub fn column_chunk(&self, position: usize) -> Result<&Bytes> {
        self.chunk(ROW_ID_CHUNKS + position)
    }

    /// Reads the whole file afresh and checks every checksum.
    pub fn verified_bytes(&self) -> Result<Bytes> {
        let bytes = self.map()?;
        self.verify_bytes(&bytes).map(|()| bytes)
    }

    fn verify_bytes(&self, bytes: &Bytes) -> Result<()> {
        let chunks = self.chunks_of(bytes)?;
        chunks.iter().enumerate().try_for_each(|(index, chunk)| self.verified(index, chunk).map(drop))
    }

    fn chunk(&self, index: usize) -> Result<&Bytes> {
        self.verified(index, &get_or_load(&self.chunks, || self.chunks_of(&self.map()?))?[index])
    }

    fn verified<'a>(&self, index: usize, (bytes, checksum): &'a (Bytes, u64)) -> Result<&'a Bytes> {
        if xxh3_64(bytes) != *checksum {
            return Err(damaged(&self.path, format!("the checksum of {} is wrong", chunk_name(index))));
        }
        Ok(bytes)
    }

    fn parse<T>(&self, index: usize, parse: fn(&mut Reader, u32) -> Option<T>) -> Result<T> {
        parse(&mut Reader::new(self.chunk(index)?.clone()), self.info.rows)
            .ok_or_else(|| damaged(&self.path, format!("{} cannot be decoded", chunk_name(index))))
    }

    fn map(&self) -> Result<Bytes> {
        self.disk.map(&self.path).map_err(|cause| envelope::unreadable(&self.path, &cause))
    }

    fn chunks_of(&self, file: &Bytes) -> Result<Vec<(Bytes, u64)>> {
        let Self { path, info, .. } = self;
        let (infos, rest): (Vec<ChunkInfo>, _) = envelope::unseal(file, path, MAGIC)?;
        let head = &file[..file.len() - rest.len()];
        if xxh3_64(head) != info.checksum || infos.len() != ROW_ID_CHUNKS + info.columns {
            return Err(damaged(path, "it is not the segment that the log describes"));
        }
        let mut reader = Reader::new(file.slice_ref(rest));
        let chunks = infos.iter().map(|chunk| Some((reader.bytes(chunk.bytes)?, chunk.checksum)));
        chunks
            .collect::<Option<_>>()
            .filter(|_| file.len() as u64 == info.bytes)
            .ok_or_else(|| damaged(path, format!("it has {} bytes, not {}", file.len(), info.bytes)))
    }
}

impl Drop for SegmentFile {
    fn drop(&mut self) {
        if !*self.is_kept.get_mut() {
            // A file that stays behind is in no table, so the next open deletes it.
            let _ = self.disk.remove(&self.path);
        }
    }
}

fn chunk_name(index: usize) -> String {
    match index {
        0 => "the row hashes".into(),
        1 => "the uniqueness values".into(),
        _ => format!("column {}", index - ROW_ID_CHUNKS + 1),
    }
}

/// A failure is not remembered, since its cause may pass. Two threads may both load; one wins.
#[inline]
pub fn get_or_load<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => load().map(|value| cell.get_or_init(|| value)),
    }
}
