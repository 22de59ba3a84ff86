//! Join indexes and hash indexes: making, dropping, refilling and verifying them. [`follow`] keeps them current.
//!
//! Invariant: a table lists exactly the indexes that are defined on it. The list is part of its definition, so a
//! writer that was planned without an index finds the table changed.

mod follow;
mod task;

use std::sync::Arc;

use rowhash_core::join_index::Dependent;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, Error, LockMode, Result, TableDef};
use rowhash_plan::join_index::{Upkeep, require_none_on};
use rowhash_plan::{Access, LockTarget, Locking, Modify, Object, Program, Target};

pub use self::follow::all_of;
use crate::snapshot::{Snapshot, same};
use crate::statement::until_current;
use crate::transaction::Transaction;
use crate::write::whole;
use crate::{Activity, Database, ddl, dml, lock};

fn named(snapshot: &Snapshot, database: &str, name: &str) -> Option<Arc<TableDef>> {
    if let Object::Table(table) = snapshot.object(database, name)? { Some(table.clone()) } else { None }
}

/// In the order to lock them. There are none unless `index` is one.
fn bases(snapshot: &Snapshot, index: &TableDef) -> Vec<Arc<TableDef>> {
    let sources = index.derivation.iter().flat_map(|derivation| &derivation.sources);
    let mut tables = Vec::from_iter(sources.filter_map(|it| named(snapshot, &it.database, &it.name)));
    tables.sort_by_key(|table| table.id);
    tables.dedup_by_key(|table| table.id);
    tables
}

/// Takes the locks to make or drop `index`, other than its own.
pub fn lock_bases(transaction: &Transaction, index: &TableDef) -> Result<()> {
    bases(&transaction.snapshot(), index).iter().try_for_each(|table| transaction.lock_definition(table))
}

/// As the catalog now has it.
fn upkeep(transaction: &Transaction, database: &str, name: &str) -> Result<Upkeep> {
    let catalog = transaction.catalog();
    let index = named(&catalog.snapshot, database, name)
        .ok_or_else(|| Error::new(Code::Damaged, format!("index \"{database}.{name}\" is missing")))?;
    transaction.database().plan(|| Upkeep::new(&index, &catalog))
}

/// How many rows an index's queries find is not for a user who could not read its tables.
fn veil(transaction: &Transaction, upkeep: &Upkeep) {
    let catalog = transaction.catalog();
    let access = Access::of_session(&catalog);
    let may_read = |table| access.has(Rights::SELECT, Target::Object(&Object::Table(table)));
    if !access.is_exempt() && !upkeep.tables().into_iter().all(may_read) {
        transaction.context.watch.veil();
    }
}

/// `version` is that of the catalog that `index` was bound to.
pub fn create(transaction: &Transaction, index: &TableDef, version: u64) -> Result<Activity> {
    transaction.claim_name(index)?;
    lock_bases(transaction, index)?;
    let catalog = transaction.catalog();
    if catalog.snapshot.version != version {
        return Err(
            Error::new(Code::TableChanged, "another transaction changed the catalog").hint("Try again.")
        );
    }
    let bound = transaction.database().plan(|| Upkeep::new(&index.clone().into(), &catalog))?;
    if catalog.is_fleeting() {
        let error =
            Error::new(Code::Unsupported, "the current date or time in a join index is not supported");
        return Err(error.hint("Write a literal."));
    }
    let is_hash_index = index.derivation.as_ref().is_some_and(|derivation| derivation.is_hash_index);
    for table in bound.tables() {
        let (positions, mut def) = (bound.positions_in(table.id), TableDef::clone(&table));
        let columns =
            Vec::from_iter(positions.iter().filter_map(|&at| Some(table.columns.get(at)?.name.clone())));
        let (database, name, uses_row_ids) =
            (index.database.clone(), index.name.clone(), columns.len() < positions.len());
        def.join_indexes.push(Dependent { database, name, is_hash_index, columns, uses_row_ids });
        ddl::redefine(transaction, def);
    }
    ddl::add(transaction, index.clone())?;
    refill(transaction, &index.database, &index.name).map(|()| Activity::Defined)
}

/// Must come before any table is dropped. An index leaves its tables' lists, and a table that has one is refused.
pub fn release(transaction: &Transaction, table: &TableDef) -> Result<()> {
    let snapshot = transaction.snapshot();
    for base in bases(&snapshot, table) {
        let mut def = Arc::unwrap_or_clone(base);
        def.join_indexes.retain(|it| !(same(&it.database, &table.database) && same(&it.name, &table.name)));
        ddl::redefine(transaction, def);
    }
    require_none_on(&snapshot.tables[&table.id].def)
}

/// Must follow a change to a table's definition. `has_new_rows` says that its rows or their IDs are not the old ones.
pub fn follow_alteration(transaction: &Transaction, table: &TableDef, has_new_rows: bool) -> Result<()> {
    table.join_indexes.iter().try_for_each(|Dependent { database, name, .. }| {
        upkeep(transaction, database, name).map_err(|_| {
            let message = format!("the definition of index \"{name}\" would not hold after this change");
            Error::new(Code::HasJoinIndex, message).hint("Drop that index first.")
        })?;
        if has_new_rows { refill(transaction, database, name) } else { Ok(()) }
    })
}

/// Replaces an index's rows by those that its tables now give.
pub fn refill(transaction: &Transaction, database: &str, name: &str) -> Result<()> {
    until_current(|| {
        let upkeep = upkeep(transaction, database, name)?;
        veil(transaction, &upkeep);
        let (modify, program) = transaction.database().plan(|| {
            let program = Upkeep::optimize(upkeep.contents(), &transaction.catalog())?;
            Ok((Modify::copy(upkeep.index.clone(), upkeep.contents()), program))
        })?;
        lock_inputs(transaction, &program)?;
        transaction.lock_table(&upkeep.index, LockMode::Write)?;
        whole::clear(transaction, &upkeep.index)?;
        dml::run(transaction, &modify, Some(&program), &[]).map(drop)
    })
}

/// LOCKING FOR ACCESS must not lower these, since another writer could then miss this one's rows, and this one its.
fn lock_inputs(transaction: &Transaction, program: &Program) -> Result<()> {
    program.lock_needs(None).into_iter().try_for_each(|need| match need.table.derivation {
        Some(_) => transaction.lock_table(need.table, LockMode::Write),
        None => transaction.lock_key(need.table, need.hash),
    })
}

/// One for each index that differs from its definition, or cannot be compared with it. It holds up no writer.
pub fn faults(database: &Database) -> Vec<Error> {
    let verify = |index: &TableDef| {
        let mut transaction = Transaction::begin_entered(database)?;
        transaction.start_statement(&[Locking {
            target: LockTarget::Row,
            mode: LockMode::Access,
            nowait: false,
        }])?;
        if named(&transaction.snapshot(), &index.database, &index.name).is_none_or(|now| now.id != index.id) {
            return Ok(());
        }
        let (upkeep, rows) = (upkeep(&transaction, &index.database, &index.name)?, std::sync::Mutex::new(0));
        let program = database.plan(|| Upkeep::optimize(upkeep.differences(), &transaction.catalog()))?;
        transaction.view(&program, None)?.run(&program, &|chunk| {
            *lock(&rows) += chunk[0].len();
            Ok(())
        })?;
        let message = format!(
            "index \"{}.{}\" is damaged: it does not match its definition",
            index.database, index.name
        );
        let is_sound = *lock(&rows) == 0;
        if is_sound {
            Ok(())
        } else {
            Err(Error::new(Code::Damaged, message).hint("Drop the index and create it again."))
        }
    };
    // A stopped node of a cluster has only some of the rows.
    let (snapshot, epoch) = (database.store().snapshot(), database.store().epoch());
    if !(epoch.is_whole() && (database.store().is_member() || epoch.nodes() == [epoch.node])) {
        return Vec::new();
    }
    let indexes = snapshot.tables.values().map(|table| &table.def).filter(|def| def.derivation.is_some());
    indexes.filter_map(|index| until_current(|| verify(index)).err()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    #[test]
    fn a_check_finds_an_index_that_has_missed_a_change() {
        for (items, change) in [("v FROM t", "v = 'A'"), ("v, SUM(k) AS s FROM t GROUP BY 1", "k = 2")] {
            let database = Database::temporary(&Options::default()).unwrap();
            let mut session = database.session();
            let table = "CREATE TABLE t (k INTEGER, v CHAR(1)); INSERT INTO t VALUES (1, 'a')";
            session.execute(&format!("{table}; CREATE JOIN INDEX j AS SELECT {items}")).unwrap();
            assert!(database.check().unwrap().faults.is_empty());

            let transaction = Transaction::begin_entered(&database).unwrap();
            release(&transaction, &named(&transaction.snapshot(), "DBC", "j").unwrap()).unwrap();
            transaction.commit().unwrap();
            session.execute(&format!("UPDATE t SET {change}")).unwrap();
            let faults = database.check().unwrap().faults;
            assert!(faults.len() == 1 && faults[0].to_string().contains("does not match"), "{faults:?}");
        }
    }
}
