//! Creates, alters and removes tables, as part of a transaction.
//!
//! Invariant: a statement takes all of its locks, names before tables, before it changes anything. Only
//! those for foreign keys come later, and they never make it start again.

use std::sync::Arc;

use rowhash_core::exact::Extension;
use rowhash_core::object::Notes;
use rowhash_core::rights::{Id, Rights};
use rowhash_core::{Code, Error, Lifetime, LockMode, Result, TableDef, TableId};
use rowhash_plan::logical::Query;
use rowhash_plan::{Former, Modify, Program, Settings, optimize};

use crate::objects::rights;
use crate::snapshot::{CatalogChange, Table};
use crate::statistics::Statistics;
use crate::transaction::Transaction;
use crate::write::{reference, whole};
use crate::{Activity, collect, dml, join_index, write};

/// The rows that a new table starts with, as bound and as optimized.
pub type Source<'a> = Option<(&'a Query, &'a Program)>;

pub fn create(
    transaction: &Transaction,
    table: &TableDef,
    if_not_exists: bool,
    statistics_of: Option<&TableDef>,
    rows: Source,
) -> Result<Activity> {
    match transaction.claim_name(table) {
        Err(error) if if_not_exists && error.code() == Code::TableExists => {
            return Ok(Activity::TableCreated);
        }
        claimed => claimed?,
    }
    if let Some((_, program)) = rows {
        transaction.view(program, None)?;
    }
    let def = add(transaction, table.clone())?;
    statistics_of.inspect(|source| collect::copy(transaction, source, &def, rows.is_some()));
    reference::lock_parents(transaction, &def, def.enforced_references())?;
    if let Some((query, program)) = rows {
        dml::run(
            transaction,
            &Modify::bulk(def, query.clone(), transaction.session().exact),
            Some(program),
            &[],
        )?;
    }
    Ok(Activity::TableCreated)
}

/// With `rows`, they are copied to a table that takes the old one's name.
pub fn alter(
    transaction: &Transaction,
    Former { table: old, sources, strays, must_be_empty }: &Former,
    new: &TableDef,
    rows: Source,
) -> Result<Activity> {
    transaction.lock_definition(old)?;
    old.notes.require_usable(&old.name)?;
    require_unshared(transaction, old)?;
    strays.saved_in().map_or(Ok(()), |table| transaction.lock_table(table, LockMode::Write))?;
    for disposal in strays.before(old, transaction.session().exact) {
        plan_and_run(transaction, &disposal)?;
    }
    let kept = sources.iter().zip(&new.columns);
    let renamed = kept.filter_map(|(source, column)| Some((&*old.columns[(*source)?].name, &*column.name)));
    rights::follow_columns(transaction, old.notes.id, renamed);
    let mut new = new.clone();
    new.notes = Notes { altered: transaction.context.now, ..old.notes.clone() };
    if let Some((query, program)) = rows {
        // The copy is not a change that join indexes should follow.
        let join_indexes = std::mem::take(&mut new.join_indexes);
        let def = put(transaction, new, transaction.store().next_table()?);
        collect::carry_over(transaction, old, &def, sources)?;
        reference::lock_parents(transaction, &def, def.enforced_references())?;
        let copied = dml::run(transaction, &Modify::copy(def.clone(), query.clone()), Some(program), &[])?;
        if *must_be_empty && copied.rows() > 0 {
            return Err(Extension::PlacingRowsAnew.refusal());
        }
        remove(transaction, old)?;
        reference::require_parent_keys(transaction)?;
        // Only UPPERCASE changes values.
        reference::require_no_orphans(transaction, &def, |at| def.columns[at].attributes.uppercase)?;
        if !join_indexes.is_empty() {
            redefine(transaction, TableDef { join_indexes, ..TableDef::clone(&def) });
        }
    } else {
        let new = new.with_id(old.id);
        collect::carry_over(transaction, old, &new, sources)?;
        redefine(transaction, new);
        write::reindex(transaction, old, &transaction.snapshot().tables[&old.id].def)?;
        reference::require_parent_keys(transaction)?;
        if let Some(refiling) = strays.after(&transaction.snapshot().tables[&old.id].def)
            && plan_and_run(transaction, &refiling)?.rows() > 0
            && *must_be_empty
        {
            return Err(Extension::PlacingRowsAnew.refusal());
        }
    }
    join_index::follow_alteration(transaction, old, rows.is_some())?;
    Ok(Activity::TableAltered)
}

fn plan_and_run(transaction: &Transaction, modify: &Modify) -> Result<Activity> {
    let plan = |query: &Query| {
        transaction.database().plan(|| optimize(query.clone(), &transaction.catalog(), &Settings::default()))
    };
    dml::run(transaction, modify, modify.query().map(plan).transpose()?.as_ref(), &[])
}

/// Refuses a change that would take the rows of a global temporary table from under another session.
pub fn require_unshared(transaction: &Transaction, table: &TableDef) -> Result<()> {
    if transaction.others_have_rows(table)? {
        let message = format!("another session has rows in the global temporary table \"{}\"", table.name);
        return Err(Error::new(Code::TemporaryTableInUse, message).hint("DROP TABLE ... ALL drops them too."));
    }
    Ok(())
}

/// Makes an empty table, whose name must be locked. Nobody else can see it until the commit.
pub fn add(transaction: &Transaction, table: TableDef) -> Result<Arc<TableDef>> {
    let id = transaction.store().next_table()?;
    let notes =
        Notes { id: Id(id.0), ..Notes::new(transaction.session().actor().0, transaction.context.now) };
    if !matches!(table.lifetime, Lifetime::Volatile { .. }) {
        rights::give_creator(transaction, notes.id, [Rights::ON_CREATED_TABLE; 2]);
    }
    Ok(put(transaction, TableDef { notes, ..table }, id))
}

fn put(transaction: &Transaction, table: TableDef, id: TableId) -> Arc<TableDef> {
    let def = Arc::new(table.with_id(id));
    transaction.define(CatalogChange::Put(Table::new(def.clone(), Statistics::empty(&def))));
    def
}

/// The table must be locked, and its columns stay as they are stored.
pub fn redefine(transaction: &Transaction, def: TableDef) {
    let estimates = transaction.snapshot().tables[&def.id].estimates.clone();
    transaction.define(CatalogChange::Put(Table { def: def.into(), estimates }));
}

pub fn clear(transaction: &Transaction, table: &Arc<TableDef>) -> Result<()> {
    whole::discard(transaction, table).map(drop)
}

/// The table must be locked.
pub fn remove(transaction: &Transaction, table: &Arc<TableDef>) -> Result<()> {
    clear(transaction, table)?;
    transaction.define(CatalogChange::Drop(table.id));
    Ok(())
}

/// Empties a table that has rows out of reach, by putting an empty one in its place. It counts the other rows.
pub fn renew(transaction: &Transaction, old: &Arc<TableDef>) -> Result<u64> {
    transaction.lock_definition(old)?;
    let def = put(transaction, TableDef::clone(old), transaction.store().next_table()?);
    collect::carry_over(transaction, old, &def, &Vec::from_iter((0..old.columns.len()).map(Some)))?;
    let rows = whole::discard(transaction, old)?;
    transaction.define(CatalogChange::Drop(old.id));
    reference::require_no_orphans(transaction, &def, |_| true).map(|()| rows)
}
