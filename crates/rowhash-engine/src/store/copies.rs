//! This node's copies of AMPs: made when the topology first lists them, and deleted when it no longer does.
//!
//! Invariant: a copy is used only once the catalog's log says that it was made. So one that the log does not
//! mention can be made afresh, and one that it mentions must be there.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, RwLock};

use rayon::prelude::*;
use rowhash_amp::{Amp, CatalogLog, TransactionId};
use rowhash_core::{Error, NodeId, Result};

use super::directory::{AMP_PREFIX, CATALOG};
use super::epoch::restarted;
use super::{Record, Store, read, write};
use crate::lock;
use crate::topology::{CopyId, Topology};

#[derive(Default)]
pub(super) struct OpenCopies(RwLock<BTreeMap<CopyId, Arc<Amp>>>);

/// A copy that is no longer listed. It is destroyed once nobody has it, and its files go with their last readers.
pub(super) struct Retired(CopyId, Option<Arc<Amp>>);

impl OpenCopies {
    /// Whoever asks for one that is not there goes by a topology that has since changed.
    pub fn get(&self, id: CopyId) -> Result<Arc<Amp>> {
        read(&self.0).get(&id).cloned().ok_or_else(restarted)
    }
}

impl Store {
    /// One of [`Topology::copies_on`] this node.
    pub fn copy(&self, id: CopyId) -> Result<Arc<Amp>> {
        self.copies.get(id)
    }

    pub fn copies(&self) -> Vec<(CopyId, Arc<Amp>)> {
        read(&self.copies.0).iter().map(|(id, copy)| (*id, copy.clone())).collect()
    }

    pub(super) fn is_started(&self) -> bool {
        self.is_started.load(Ordering::SeqCst)
    }

    /// Opens or makes those that are listed and not open yet, and says whether it made any.
    pub(super) fn open_copies(
        &self,
        topology: &Topology,
        is_committed: &(dyn Fn(CopyId, TransactionId) -> bool + Sync),
    ) -> Result<bool> {
        let mut own = lock(&self.own);
        let listed = own.node.map(|node| topology.copies_on(node)).unwrap_or_default();
        let missing = listed.iter().copied().filter(|id| self.copy(*id).is_err());
        let (old, new): (Vec<_>, Vec<_>) = missing.partition(|id| own.copies.contains_key(id));
        let open = |&id: &CopyId| {
            let (path, amp_frames) = (self.directory.join(CATALOG), own.copies[&id]);
            let catalog = CatalogLog { path, frames: self.log.frames(), amp_frames };
            Ok((id, Amp::open(self.disk.clone(), &self.path_of(id), catalog, &|it| is_committed(id, it))?))
        };
        let create = |&id: &CopyId| Ok((id, Amp::create(self.disk.clone(), &self.path_of(id))?));
        lock(&self.retired).retain(|Retired(id, _)| !new.contains(id));
        // Only the start runs on the database's threads.
        let copies: Vec<_> = match self.is_started() {
            false => old.par_iter().map(open).chain(new.par_iter().map(create)).collect::<Result<_>>()?,
            true => old.iter().map(open).chain(new.iter().map(create)).collect::<Result<_>>()?,
        };
        if !new.is_empty() {
            let mut noted = own.clone();
            noted.copies.extend(new.iter().map(|id| (*id, 0)));
            // A new database notes them in its first checkpoint.
            if self.member.is_some() || self.is_started() {
                self.log.write(&Record::Own(noted.clone()))?;
            }
            *own = noted;
        }
        write(&self.copies.0).extend(copies.into_iter().map(|(id, copy)| (id, Arc::new(copy))));
        Ok(!new.is_empty())
    }

    pub(super) fn retire_copies(&self, topology: &Topology, node: NodeId) {
        let listed = topology.copies_on(node);
        lock(&self.own).copies.retain(|id, _| listed.contains(id));
        for (id, copy) in self.copies().into_iter().filter(|(id, _)| !listed.contains(id)) {
            write(&self.copies.0).remove(&id);
            lock(&self.retired).push(Retired(id, Some(copy)));
        }
    }

    /// Deletes what it can, and says whether anything is left. The next start deletes that.
    pub(super) fn remove_retired(&self) -> bool {
        let mut retired = lock(&self.retired);
        retired.retain_mut(|Retired(id, copy)| {
            match copy.take().map(Arc::try_unwrap) {
                Some(Ok(unused)) => _ = unused.destroy(),
                Some(Err(used)) => *copy = Some(used),
                None => {}
            }
            copy.is_some() || self.disk.remove_directory(&self.path_of(*id)).is_err()
        });
        !retired.is_empty()
    }

    /// Deletes the directories of copies that an earlier process had retired.
    pub(super) fn remove_strays(&self) -> Result<()> {
        let list = |path| self.disk.list(path).map_err(|cause| Error::io("list", path, &cause));
        let names = list(&self.directory)?;
        let ids = names.iter().filter_map(|name| name.strip_prefix(AMP_PREFIX)?.parse().ok().map(CopyId));
        for path in ids.filter(|id| self.copy(*id).is_err()).map(|id| self.path_of(id)) {
            // They only take room, so a failure need not keep the database shut.
            let names = self.disk.list(&path).unwrap_or_default();
            names.iter().for_each(|name| _ = self.disk.remove(&path.join(name)));
            let _ = self.disk.remove_directory(&path);
        }
        Ok(())
    }

    fn path_of(&self, id: CopyId) -> PathBuf {
        self.directory.join(format!("{AMP_PREFIX}{}", id.0))
    }
}
