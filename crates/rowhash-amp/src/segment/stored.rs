//! A segment on disk: a base file, and perhaps a patch file with new chunks for some columns.
//!
//! Invariant: a file is deleted when the last segment that uses it is dropped, unless the log lists
//! one of them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use rowhash_core::{Bounds, Result, Source, Vector};
use serde::{Deserialize, Serialize};

use super::column::{KeyColumn, StoredColumn};
use super::file::{Directory, FileInfo, KnownFiles, SegmentFile};
use crate::RowHashes;
use crate::encoding::{Column, Ints};

/// What the log holds of a segment's files.
#[derive(Serialize, Deserialize)]
pub struct StoredInfo {
    base: FileInfo,
    patch: Option<(FileInfo, Vec<usize>)>,
}

pub struct Stored {
    pub base: Arc<SegmentFile>,
    /// With the positions of the columns that it has. Its other chunks are empty.
    pub patch: Option<(Arc<SegmentFile>, Vec<usize>)>,
    is_listed: AtomicBool,
    columns: OnceLock<Vec<Box<dyn Source + Send>>>,
}

impl Stored {
    pub fn new(base: Arc<SegmentFile>, patch: Option<(Arc<SegmentFile>, Vec<usize>)>) -> Self {
        Self { base, patch, is_listed: false.into(), columns: OnceLock::new() }
    }

    pub fn from_info(StoredInfo { base, patch }: StoredInfo, files: &mut KnownFiles) -> Self {
        let stored = Self::new(files.get(base), patch.map(|(file, positions)| (files.get(file), positions)));
        stored.set_listed(true);
        stored
    }

    /// The column at `key` is left out.
    pub fn write(
        directory: &Directory,
        number: u64,
        (hashes, uniqueness): (&[u32], &[i64]),
        columns: &[Vector],
        key: Option<usize>,
    ) -> Result<Self> {
        let mut row_ids = [RowHashes::encode(hashes), Vec::new()];
        Ints::encode(&mut row_ids[1], uniqueness);
        let encode =
            |(position, column)| if key == Some(position) { Vec::new() } else { Column::encode(column) };
        let columns: Vec<_> = columns.iter().enumerate().map(encode).collect();
        Ok(Self::new(SegmentFile::write(directory, number, hashes.len() as u32, row_ids, &columns)?, None))
    }

    /// Shares the base. The new patch takes over what is left of the old, so patches never chain.
    pub fn rewrite(&self, directory: &Directory, number: u64, columns: &[(usize, Vector)]) -> Result<Self> {
        let mut chunks = vec![Vec::new(); self.base.info.columns];
        columns.iter().for_each(|(position, column)| chunks[*position] = Column::encode(column));
        if let Some((patch, positions)) = &self.patch {
            for &position in positions {
                if chunks[position].is_empty() {
                    chunks[position] = patch.column_chunk(position)?.to_vec();
                }
            }
        }
        let patch = SegmentFile::write(directory, number, self.base.info.rows, Default::default(), &chunks)?;
        let positions = (0..chunks.len()).filter(|&position| !chunks[position].is_empty());
        Ok(Self::new(self.base.clone(), Some((patch, positions.collect()))))
    }

    pub fn info(&self) -> StoredInfo {
        let patch = self.patch.as_ref().map(|(file, positions)| (file.info, positions.clone()));
        StoredInfo { base: self.base.info, patch }
    }

    /// That of its newest file.
    pub fn number(&self) -> u64 {
        self.patch.as_ref().map_or(&self.base, |(file, _)| file).info.number
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<SegmentFile>> {
        [&self.base].into_iter().chain(self.patch.as_ref().map(|(file, _)| file))
    }

    pub fn column(&self, position: usize, key: Option<(usize, Bounds)>) -> &dyn Source {
        let source = |position| -> Box<dyn Source + Send> {
            match (key, &self.patch) {
                (Some((key, bounds)), _) if key == position => {
                    Box::new(KeyColumn::new(self.base.clone(), bounds))
                }
                (_, Some((patch, positions))) if positions.binary_search(&position).is_ok() => {
                    Box::new(StoredColumn::new(patch.clone(), position))
                }
                _ => Box::new(StoredColumn::new(self.base.clone(), position)),
            }
        };
        &*self.columns.get_or_init(|| (0..self.base.info.columns).map(source).collect())[position]
    }

    pub fn set_listed(&self, is_listed: bool) {
        self.is_listed.store(is_listed, Ordering::Relaxed);
    }
}

impl Drop for Stored {
    fn drop(&mut self) {
        if *self.is_listed.get_mut() {
            self.files().for_each(|file| file.keep());
        }
    }
}
