//! Enforces foreign keys.
//!
//! A child's key is sought where the parent's unique index hashes it: in the parent itself, or in that
//! index's subtable. A child has no index of its own, so taking keys from a parent reads all of the child.
//!
//! Invariant: at the end of a statement, each child row whose key has no NULL has a parent row. Its
//! writer holds READ on that key until it ends, and whoever removes keys holds READ on the child.

use std::sync::Arc;

use rowhash_core::hash::RowHasher;
use rowhash_core::table::{Enforcement, Reference, entry_lock};
use rowhash_core::{Code, DataType, Error, Result, Rows, TableDef, Vector, simd};
use rowhash_plan::Object;
use serde::{Deserialize, Serialize};

use super::changed::RowSet;
use super::chunk::Chunk;
use super::courier::{Courier, Effect, Errand, Site};
use super::unique::{Duplicates, Uniqueness};
use crate::snapshot::{Snapshot, same};
use crate::statement::until_current;
use crate::transaction::Transaction;

/// A foreign key, with its parent as that is now.
struct Link<'a> {
    child: &'a TableDef,
    reference: &'a Reference,
    parent: Arc<TableDef>,
    /// The parent or one of its subtables, whose unique primary index is the parent key.
    keys: Arc<TableDef>,
    /// The number of the parent's secondary index, or 0 for its primary index.
    index_number: u16,
    /// The child's column for each column of that index.
    columns: Vec<usize>,
}

impl<'a> Link<'a> {
    /// Fails with `code` if the parent has no key that fits.
    fn new(snapshot: &Snapshot, child: &'a TableDef, reference: &'a Reference, code: Code) -> Result<Self> {
        let needs = |what: &str| {
            let (child, parent) = (&child.name, &reference.parent);
            Error::new(code, format!("a foreign key of table \"{child}\" needs table \"{parent}\"{what}"))
        };
        let Some(Object::Table(parent)) = snapshot.object(&reference.parent_database, &reference.parent)
        else {
            return Err(needs(""));
        };
        let source = |&position: &usize| {
            let name = &parent.columns[position].name;
            Some(reference.columns[reference.parent_columns.iter().position(|it| same(it, name))?])
        };
        let primary = parent.primary_index.unique.then(|| (0, &parent.primary_index.columns, parent.clone()));
        let secondary = parent.indexes.iter().filter(|index| index.unique);
        let secondary = secondary.map(|index| (index.number, &index.columns, parent.subtable(index).into()));
        let found = primary.into_iter().chain(secondary).find_map(|(number, key, keys)| {
            let columns: Vec<usize> = key.iter().map(source).collect::<Option<_>>()?;
            (columns.len() == reference.columns.len()).then_some((number, key, keys, columns))
        });
        let Some((index_number, key, keys, columns)) = found else {
            return Err(needs(&format!(
                " to have a unique index on ({})",
                reference.parent_columns.join(", ")
            )));
        };
        for (&theirs, &own) in key.iter().zip(&columns) {
            let (theirs, own) = (&parent.columns[theirs], &child.columns[own]);
            if without_length(theirs.data_type) != without_length(own.data_type) {
                let what = format!(" to have \"{}\" of the same type as \"{}\"", theirs.name, own.name);
                return Err(needs(&what).detail("Only the lengths of text may differ, not CASESPECIFIC."));
            }
        }
        Ok(Self { child, reference, parent: parent.clone(), keys, index_number, columns })
    }

    fn current(transaction: &Transaction, child: &'a TableDef, reference: &'a Reference) -> Result<Self> {
        Self::new(&transaction.snapshot(), child, reference, Code::BadParentKey)
    }

    /// The keys that have no NULL, as rows of `self.keys` whose other columns mean nothing.
    fn probes(&self, key: Vec<Vector>) -> Chunk {
        let whole = (0..key[0].len() as u32).filter(|&row| !key.iter().any(|it| it.is_null(row as usize)));
        let (whole, index) = (Rows::List(whole.collect()), &self.keys.primary_index.columns);
        let mut columns =
            vec![Vector::ints(vec![0; whole.len()]); index.iter().max().map_or(0, |last| last + 1)];
        index.iter().zip(key).for_each(|(&position, values)| columns[position] = values.take(&whole));
        let mut hasher = RowHasher::new(index.iter().map(|&position| self.keys.columns[position].data_type));
        let key: Vec<_> = index.iter().map(|&position| &columns[position]).collect();
        Chunk { hashes: hasher.hash(&key), columns }
    }

    /// Requires a parent row for each row of `key`, which has the child's `self.columns`.
    fn require(
        &self,
        transaction: &Transaction,
        key: Vec<Vector>,
        lock: &dyn Fn(&[u32]) -> Result<()>,
        code: Code,
    ) -> Result<()> {
        let probes = self.probes(key);
        if probes.len() == 0 {
            return Ok(());
        }
        lock(&probes.hashes)?;
        let sorted = probes.sort(&transaction.amp_map().of(&self.keys));
        let (seeks, mut orphans) = (sorted.into_iter().map(|(amp, it)| (amp, Seek(it))), Vec::new());
        Courier::new(transaction, &self.keys)
            .send_each(seeks, |amp, it| orphans.extend(it.map(|it| (amp, it))))?;
        let first = orphans.into_iter().min_by_key(|(amp, _)| *amp);
        first.map_or(Ok(()), |(_, probe)| Err(self.orphan(&probe, code)))
    }

    fn require_all(&self, transaction: &Transaction, rows: &RowSet, code: Code) -> Result<()> {
        rows.for_each(&self.columns, |key| self.require(transaction, key, &|_| Ok(()), code))
    }

    fn orphan(&self, probe: &Chunk, code: Code) -> Error {
        let key = self.keys.primary_index.columns.iter().zip(&self.columns).map(|(&at, &own)| {
            let own = &self.child.columns[own];
            format!("{} = {}", own.name, probe.columns[at].value(0).literal(own.data_type))
        });
        let (key, child, parent) = (key.collect::<Vec<_>>().join(", "), &self.child.name, &self.parent.name);
        let hint = match code {
            Code::ParentKeyInUse => "Delete or change the child's rows first.",
            _ => "Insert the parent's row first.",
        };
        let code =
            if self.reference.enforcement == Enforcement::Batch { Code::ConditionalAbort } else { code };
        Error::new(
            code,
            format!("a row of table \"{child}\" with {key} would have no parent in table \"{parent}\""),
        )
        .hint(hint)
    }
}

/// Gives the first of these keys that the table lacks.
#[derive(Serialize, Deserialize)]
pub struct Seek(Chunk);

impl Errand for Seek {
    type Reply = Option<Chunk>;
    const EFFECT: Effect = Effect::Reads;

    fn run(self, site: &Site) -> Result<Self::Reply> {
        // What a SET table would keep of the probes is what the parent lacks.
        let rule =
            Uniqueness::of(site.table, Duplicates::Refused).expect("a parent key is unique").dropping();
        let mut check = rule.check(&self.0)?;
        check.against_shard(&site.shard())?;
        Ok(check.first_kept().map(|row| self.0.slice(row..row + 1)))
    }
}

fn without_length(mut data_type: DataType) -> DataType {
    if let DataType::Char { length, .. } | DataType::VarChar { length, .. } = &mut data_type {
        *length = 0;
    }
    data_type
}

/// Locks and finds the parents of a few rows that have just been stored.
pub(super) fn require_parents_of_few(
    transaction: &Transaction,
    table: &TableDef,
    reference: &Reference,
    rows: &RowSet,
) -> Result<()> {
    // The statement has changed rows by now, so only this part of it may be repeated.
    until_current(|| {
        let link = Link::current(transaction, table, reference)?;
        let lock = |hashes: &[u32]| {
            transaction
                .lock_keys(&link.parent, &simd::map(hashes, |hash| entry_lock(hash, link.index_number)))
        };
        rows.pages(&link.columns)
            .try_for_each(|key| link.require(transaction, key?, &lock, Code::NoParentRow))
    })
}

/// Takes the locks for [`require_parents`].
pub fn lock_parents<'a>(
    transaction: &Transaction,
    table: &TableDef,
    references: impl IntoIterator<Item = &'a Reference>,
) -> Result<()> {
    references.into_iter().try_for_each(|reference| {
        until_current(|| transaction.lock_key(&Link::current(transaction, table, reference)?.parent, None))
    })
}

/// Finds the parents of stored rows.
pub(super) fn require_parents(
    transaction: &Transaction,
    table: &TableDef,
    reference: &Reference,
    rows: &RowSet,
) -> Result<()> {
    Link::current(transaction, table, reference)?.require_all(transaction, rows, Code::NoParentRow)
}

/// Refuses a change to `parent` that has left a child's row without its key. `is_changed` says whether a
/// column may have lost values.
pub fn require_no_orphans(
    transaction: &Transaction,
    parent: &TableDef,
    is_changed: impl Fn(usize) -> bool,
) -> Result<()> {
    let is_affected = |it: &&Reference| {
        same(&it.parent, &parent.name)
            && same(&it.parent_database, &parent.database)
            && it.parent_columns.iter().filter_map(|name| parent.column(name)).any(&is_changed)
    };
    until_current(|| {
        let children: Vec<_> = transaction.with_snapshot(|snapshot| snapshot.children().cloned().collect());
        for child in children {
            for reference in child.enforced_references().filter(is_affected) {
                transaction.lock_key(&child, None)?;
                let link = Link::current(transaction, &child, reference)?;
                let rows = RowSet::of_table(transaction, &child)?;
                link.require_all(transaction, &rows, Code::ParentKeyInUse)?;
                rows.finish()?;
            }
        }
        Ok(())
    })
}

/// Refuses a change to the catalog that has taken a parent, or its key, from a foreign key.
pub fn require_parent_keys(transaction: &Transaction) -> Result<()> {
    let snapshot = transaction.snapshot();
    for child in snapshot.children() {
        for reference in child.enforced_references() {
            Link::new(&snapshot, child, reference, Code::TableReferenced)
                .map_err(|error| error.hint("Drop that foreign key first."))?;
        }
    }
    Ok(())
}
