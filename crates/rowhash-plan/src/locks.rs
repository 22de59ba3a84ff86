//! Which locks a statement needs. Transactions take them, and EXPLAIN reports them.

use std::cmp::Reverse;
use std::sync::Arc;

use rowhash_core::object::{Source, same};
use rowhash_core::{LockMode, RowHash, TableDef};

use crate::{LockTarget, Locking, Program};

/// What a statement needs of one table: one row hash, or else all of it.
#[derive(Clone, Copy)]
pub struct LockNeed<'a> {
    pub table: &'a Arc<TableDef>,
    pub hash: Option<u32>,
    pub mode: LockMode,
}

impl LockNeed<'_> {
    /// The mode that the LOCKING `modifiers` leave, and whether they forbid waiting. They can raise
    /// any lock, but lower only READ.
    pub fn under(&self, modifiers: &[Locking]) -> (LockMode, bool) {
        let Some(index) = &self.table.derivation else {
            return self.under_those(modifiers.iter().filter(|modifier| modifier.covers(self.table)));
        };
        // A join index is locked as strongly as any of the tables that it stands for would be.
        let of_base = |base| {
            self.under_those(modifiers.iter().filter(|it| it.covers(self.table) || covers_base(it, base)))
        };
        index.sources.iter().map(of_base).fold((LockMode::Access, false), |a, b| (a.0.max(b.0), a.1 || b.1))
    }

    fn under_those<'m>(&self, mut modifiers: impl Iterator<Item = &'m Locking> + Clone) -> (LockMode, bool) {
        let mode = match modifiers.clone().map(|modifier| modifier.mode).max() {
            Some(asked) if self.mode == LockMode::Read => asked,
            asked => asked.map_or(self.mode, |asked| asked.max(self.mode)),
        };
        (mode, modifiers.any(|modifier| modifier.nowait))
    }
}

fn covers_base(modifier: &Locking, base: &Source) -> bool {
    match &modifier.target {
        LockTarget::Table(table) | LockTarget::RowOf(table) => {
            same(&table.database, &base.database) && same(&table.name, &base.name)
        }
        LockTarget::Database(name) => same(name, &base.database),
        LockTarget::Row => true,
    }
}

impl Program {
    /// The locks for what the program reads, its parameters already substituted, in the order to take them.
    ///
    /// `target` is the table that the statement changes. It is locked for WRITE at once: all of it
    /// if the program reads any table on all AMPs, and otherwise just the row hashes that the
    /// program reads. The hashes of new rows are then still to be locked.
    pub fn lock_needs<'a>(&'a self, target: Option<&'a Arc<TableDef>>) -> Vec<LockNeed<'a>> {
        let needs = self.tables().map(|access| {
            let is_target = target.is_some_and(|target| target.id == access.base().id);
            let mode = if is_target { LockMode::Write } else { LockMode::Read };
            LockNeed { table: access.base(), hash: access.row_hash(), mode }
        });
        let mut needs: Vec<_> = needs.collect();
        if let Some(table) = target.filter(|_| needs.iter().any(|need| need.hash.is_none())) {
            needs.push(LockNeed { table, hash: None, mode: LockMode::Write });
        }
        // Statements that all lock in one order, and never upgrade, cannot deadlock each other.
        let amp_of =
            |need: &LockNeed| need.hash.map(|hash| self.amp_map.of(need.table).amp_of(RowHash(hash)));
        needs.sort_by_key(|need| (need.table.id, amp_of(need), need.hash, Reverse(need.mode)));
        needs.dedup_by_key(|need| (need.table.id, need.hash));
        needs
    }
}
