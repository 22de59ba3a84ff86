//! Which AMPs own a table's rows: all of them, or the few of a sparse map.
//!
//! Invariant: tables with the same [`Sparse`] have equal hashes on the same AMP, as do tables with none.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::object::name_key;
use crate::{AmpId, AmpMap, RowHash, TableDef, simd};

/// A table's use of a sparse map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sparse {
    pub map: String,
    pub amp_count: u16,
    /// The name after COLOCATE USING, which chooses the AMPs.
    pub colocation: String,
}

#[derive(Clone)]
pub struct TableMap<'a> {
    pub(crate) all: &'a AmpMap,
    /// Ascending, and empty unless the map is sparse.
    few: Vec<AmpId>,
}

impl AmpMap {
    #[inline]
    pub fn of(&self, table: &TableDef) -> TableMap<'_> {
        TableMap { all: self, few: table.sparse.as_ref().map_or_else(Vec::new, |sparse| self.choose(sparse)) }
    }

    /// Each AMP draws a lot from the name, so the coming or going of another seldom changes the choice.
    fn choose(&self, sparse: &Sparse) -> Vec<AmpId> {
        let (name, mut amps) = (name_key(&sparse.colocation), Vec::from_iter(self.amps()));
        let births = self.births();
        amps.sort_by_cached_key(|amp| xxh3_64_with_seed(&name, births[amp.index()].into()));
        amps.truncate(sparse.amp_count.into());
        amps.sort();
        amps
    }
}

impl TableMap<'_> {
    #[inline]
    pub fn amp_of(&self, hash: RowHash) -> AmpId {
        match &self.few[..] {
            [] => self.all.amp_of(hash),
            few => few[self.all.bucket(hash).0 as usize % few.len()],
        }
    }

    pub fn amps_of(&self, hashes: &[u32]) -> Vec<AmpId> {
        if self.few.is_empty() {
            self.all.amps_of(hashes)
        } else {
            simd::map(hashes, |hash| self.amp_of(RowHash(hash)))
        }
    }

    /// Those that can have rows, ascending.
    pub fn amps(&self) -> impl Iterator<Item = AmpId> {
        let all = self.all.amps().take(if self.few.is_empty() { usize::MAX } else { 0 });
        all.chain(self.few.iter().copied())
    }
}
