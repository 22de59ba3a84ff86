//! ALTER TABLE ... MODIFY of the primary index and the partitioning.
//!
//! Invariant: a key stays unique, by a secondary index if need be, unless NOT UNIQUE is said of just its columns. A
//! PRIMARY KEY or UNIQUE constraint stays even then.

use rowhash_core::exact::Extension;
use rowhash_core::table::IndexOrigin;
use rowhash_core::{Code, PrimaryIndex, Result, TableDef};
use rowhash_sql::ast::{Key, KeyKind, Name, Placement, Position};

use super::Draft;
use crate::bind::create::index::{self, same_columns};
use crate::bind::{Binder, check, limits};

impl Binder<'_> {
    pub(super) fn place(&self, draft: &mut Draft, written: &Placement) -> Result<()> {
        let (table, at) = (&mut draft.table, written.at);
        let (old, old_levels) = (table.primary_index.clone(), table.partitioning.clone());
        if let Some(levels) = &written.partitioning {
            table.partitioning =
                levels.iter().map(|level| check::stored_level(level, table)).collect::<Result<_>>()?;
        }
        let mut new = primary_index(table, written)?;
        let has_same_columns = same_columns(&new.columns, &old.columns);
        let was_unique = has_same_columns && old.unique || take_over_twin(table, &mut new);
        let is_constraint = old.origin != Some(IndexOrigin::Index);
        let stays_unique = has_same_columns && new.unique;
        if stays_unique && old.unique && table.partitioning.is_empty() {
            (new.origin, new.name) = (old.origin, new.name.or(old.name.clone().filter(|_| is_constraint)));
        }
        let moves_rows = (&new.columns, new.is_amp_only) != (&old.columns, old.is_amp_only);
        let needs_test = new.unique && !was_unique;
        table.primary_index = new;
        if old.unique && !stays_unique && (is_constraint || !has_same_columns || written.unique.is_none()) {
            keep_unique(table, old, at)?;
        }
        index::settle(table, at)?;
        self.allow_amp_index(table, at)?;
        let copies_rows = moves_rows || needs_test || table.partitioning != old_levels;
        draft.copies_rows |= copies_rows;
        draft.needs_no_rows |= copies_rows;
        Ok(())
    }

    pub(in crate::bind) fn allow_amp_index(&self, table: &TableDef, at: Position) -> Result<()> {
        match table.primary_index.is_amp_only && !table.partitioning.iter().any(|level| level.by_column) {
            true => self.extension(Extension::AmpIndexAlone, at),
            false => Ok(()),
        }
    }
}

/// What is not written stays, as does the name of an index but not that of a constraint.
fn primary_index(table: &TableDef, written: &Placement) -> Result<PrimaryIndex> {
    let (old, at) = (&table.primary_index, written.at);
    let is_amp_only = match written.kind {
        None if table.has_no_index() => return Ok(PrimaryIndex::none()),
        Some(KeyKind::NoPrimaryIndex) => return Ok(PrimaryIndex::none()),
        None => old.is_amp_only,
        Some(kind) => kind == KeyKind::PrimaryAmp,
    };
    limits::check(written.columns.len(), TableDef::INDEX_COLUMNS_MAX, "columns in an index", at)?;
    let columns = match &written.columns[..] {
        [] if table.has_no_index() => {
            let message =
                format!("table \"{}\" has no primary index, so the new one needs columns", table.name);
            return Err(at.error(Code::Syntax, message).hint("List them in parentheses."));
        }
        [] => old.columns.clone(),
        listed => index::places(listed, table)?,
    };
    let name = match &written.name {
        Some(name) => name.as_ref().map(|name| name.text.clone()),
        None => old.name.clone().filter(|_| old.origin == Some(IndexOrigin::Index)),
    };
    let unique = written.unique.unwrap_or(old.unique && !is_amp_only);
    Ok(PrimaryIndex { name, is_amp_only, ..PrimaryIndex::on(columns, unique) })
}

/// A unique primary index does the work of a unique secondary one on its columns. Says whether there was one.
fn take_over_twin(table: &mut TableDef, new: &mut PrimaryIndex) -> bool {
    let mut indexes = table.indexes.iter();
    let twin = indexes.position(|it| new.unique && it.unique && same_columns(&it.columns, &new.columns));
    let Some(twin) = twin.map(|place| table.indexes.remove(place)) else { return false };
    // Without an index clause, a partitioned table would have no primary index.
    if twin.origin != IndexOrigin::Index && table.partitioning.is_empty() {
        (new.origin, new.name) = (Some(twin.origin), twin.name.or(new.name.take()));
    }
    true
}

/// Makes a secondary index of what was a unique primary one.
fn keep_unique(table: &mut TableDef, old: PrimaryIndex, at: Position) -> Result<()> {
    let is_twin = |columns: &[usize]| same_columns(columns, &old.columns);
    // A look-up of that value has no more use for an index that is not unique.
    table.indexes.retain(|index| index.order.is_some() || !is_twin(&index.columns));
    let (kind, name) = match old.origin {
        Some(IndexOrigin::PrimaryKey) => (KeyKind::PrimaryKey, old.name),
        Some(IndexOrigin::Unique) => (KeyKind::Unique, old.name),
        _ => (KeyKind::UniqueIndex, None),
    };
    let columns = old.columns.iter().map(|&position| Name { text: table.columns[position].name.clone(), at });
    let key = Key::new(kind, name.map(|text| Name { text, at }), columns.collect(), at);
    index::add(table, &key)
}
