//! LOCKING modifiers: a statement's own, and those of the views that it reads.
//!
//! Invariant: a view's modifier never lowers the lock on a table that is also read outside it.

use std::sync::Arc;

use rowhash_core::{Code, Lifetime, LockMode, Result, TableDef};
use rowhash_sql::ast::{self, Name, TableName};

use super::resolve::{self, to_drop, to_drop_database, to_lock};
use super::{Binder, LockTarget, Locking};
use crate::Object;

/// Gathered while a statement is bound.
#[derive(Default)]
pub struct ViewLocks {
    /// Each mention of a table, and whether a view's modifier covers it.
    reads: Vec<(Arc<TableDef>, bool)>,
    modifiers: Vec<Locking>,
}

impl ViewLocks {
    pub fn note_read(&mut self, table: &Arc<TableDef>) {
        self.reads.push((table.clone(), false));
    }

    pub fn reads(&self) -> usize {
        self.reads.len()
    }

    /// Takes the modifiers of the view whose query made the reads from `first` on.
    pub fn apply(&mut self, modifiers: Vec<Locking>, first: usize) {
        for modifier in modifiers {
            let Locking { mode, nowait, .. } = modifier;
            for (table, is_covered) in
                self.reads[first..].iter_mut().filter(|(table, _)| modifier.covers(table))
            {
                if !std::mem::replace(is_covered, true) || mode > LockMode::Access || nowait {
                    self.modifiers.push(Locking { target: LockTarget::RowOf(table.clone()), mode, nowait });
                }
            }
            // ACCESS on all of a table would keep nothing more out, and would slow a look-up.
            if mode > LockMode::Access && !matches!(modifier.target, LockTarget::Row) {
                self.modifiers.push(modifier);
            }
        }
    }

    pub fn finish(mut self) -> Vec<Locking> {
        self.reads.retain(|(_, is_covered)| !is_covered);
        let is_read_outside = |modifier: &Locking| self.reads.iter().any(|(table, _)| modifier.covers(table));
        self.modifiers.retain(|modifier| modifier.mode > LockMode::Access || !is_read_outside(modifier));
        self.modifiers
    }
}

impl Binder<'_> {
    pub(super) fn modifiers(&mut self, written: &[ast::Locking]) -> Result<Vec<Locking>> {
        let mut modifiers = Vec::new();
        for &ast::Locking { ref target, mode, nowait } in written {
            let targets = match target {
                ast::LockTarget::Row => {
                    self.lock = self.lock.max(mode);
                    vec![LockTarget::Row]
                }
                ast::LockTarget::Database(name) => self.locked_database(name, mode)?,
                ast::LockTarget::Table(name) => self.lock_targets(name, mode)?,
            };
            modifiers.extend(targets.into_iter().map(|target| Locking { target, mode, nowait }));
        }
        Ok(modifiers)
    }

    fn locked_database(&self, name: &Name, mode: LockMode) -> Result<Vec<LockTarget>> {
        let def = self.database(name, |def| to_lock(mode, to_drop_database(def)))?;
        Ok(vec![LockTarget::Database(def.name.clone())])
    }

    /// A view stands for all the tables under it.
    fn lock_targets(&mut self, written: &TableName, mode: LockMode) -> Result<Vec<LockTarget>> {
        let is_database =
            || written.database.is_none() && self.catalog.database(&written.name.text).is_some();
        let name = self.qualified(written);
        let mut tables = match self.resolve(&name, None, |kind| to_lock(mode, to_drop(kind))) {
            Err(error) if error.code() == Code::NoSuchObject && is_database() => {
                return self.locked_database(&written.name, mode);
            }
            Err(error) => return Err(error),
            Ok(Object::Listing(_)) => Vec::new(),
            Ok(Object::Table(table)) => {
                // In a view or macro the name must not come to mean a stored table, whose rights were not checked.
                if self.sources.is_some() && matches!(table.lifetime, Lifetime::Volatile { .. }) {
                    self.object(written, resolve::ANY)?;
                }
                vec![table]
            }
            Ok(Object::View(view)) => {
                let mut apart = self.apart(&[]);
                apart.lock = mode;
                apart.views.clone_from(&self.views);
                // Inside a view this could nest without end, so there it counts against the statement.
                apart.spent =
                    if self.views.is_empty() { Default::default() } else { std::mem::take(&mut self.spent) };
                apart.view(&view, written.name.at)?;
                if !self.views.is_empty() {
                    self.spent = apart.spent;
                }
                apart.view_locks.take().reads.into_iter().map(|(table, _)| table).collect()
            }
            Ok(Object::Macro(_)) => vec![self.stored_table(&name, resolve::ANY)?],
        };
        tables.sort_by_key(|table| table.id);
        tables.dedup_by_key(|table| table.id);
        Ok(tables.into_iter().map(LockTarget::Table).collect())
    }
}
