//! A segment's columns as sources of vectors.

use std::sync::{Arc, OnceLock};

use rowhash_core::vector::{Blocks, IntTest, Pool};
use rowhash_core::{Bounds, Result, Rows, Source, Values, Vector, hash, simd};

use super::file::{SegmentFile, get_or_load};
use crate::encoding::{Column, Frame};

/// A column with a chunk of its own, which is verified and parsed at first use.
pub struct StoredColumn {
    file: Arc<SegmentFile>,
    position: usize,
    column: OnceLock<Column>,
}

impl StoredColumn {
    pub fn new(file: Arc<SegmentFile>, position: usize) -> Self {
        Self { file, position, column: OnceLock::new() }
    }

    fn get(&self) -> Result<&Column> {
        get_or_load(&self.column, || self.file.load_column(self.position))
    }
}

impl Source for StoredColumn {
    fn read(&self, rows: &Rows) -> Result<Vector> {
        Ok(self.get()?.read(rows))
    }

    fn nulls(&self, rows: &Rows) -> Result<Option<Vec<bool>>> {
        Ok(self.get()?.nulls(rows))
    }

    fn select(&self, test: &IntTest, rows: &Rows) -> Result<Vec<u32>> {
        Ok(self.get()?.select(test, rows))
    }

    fn bounds_of_all(&self) -> Result<Option<Bounds>> {
        Ok(self.get()?.bounds_of_all())
    }

    fn prefetch(&self, row: u32) {
        self.column.get().inspect(|column| column.prefetch(row));
    }

    fn dictionary(&self) -> Result<Option<&Arc<Pool>>> {
        Ok(self.get()?.dictionary())
    }

    fn blocks(&self) -> Result<Option<&Blocks>> {
        Ok(self.get()?.blocks())
    }
}

/// A primary index that is computed from the row hashes.
pub struct KeyColumn {
    file: Arc<SegmentFile>,
    bounds: Bounds,
}

impl KeyColumn {
    pub fn new(file: Arc<SegmentFile>, bounds: Bounds) -> Self {
        Self { file, bounds }
    }
}

impl Source for KeyColumn {
    fn read(&self, rows: &Rows) -> Result<Vector> {
        Ok(Values::Int(keys_of(&self.file.hashes()?.read(rows)), self.bounds).into())
    }

    fn select(&self, test: &IntTest, rows: &Rows) -> Result<Vec<u32>> {
        let (hashes, least) = (self.file.hashes()?, self.bounds.min as u32);
        let codes = || simd::map(&hashes.read(rows), move |hash| hash::key_of(hash).wrapping_sub(least));
        Ok(Frame::unit(self.bounds).select(test, rows, codes))
    }
}

pub fn keys_of(hashes: &[u32]) -> Vec<i64> {
    simd::map(hashes, |hash| hash::key_of(hash).into())
}
