//! Creates and drops sparse maps.
//!
//! Invariant: a map exists for as long as a stored table is on it.

use rowhash_core::object::MapDef;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, Error, LockMode, Result, TableDef};
use rowhash_plan::Object;

use super::rights;
use crate::snapshot::{Entry, same};
use crate::transaction::Transaction;

/// The list of maps, which is locked as if it were a database.
pub const MAPS: &str = "\0maps";

pub fn create(transaction: &Transaction, def: &MapDef) -> Result<()> {
    if let Some(old) = transaction.snapshot().map(&def.name) {
        return Err(Error::new(Code::DatabaseExists, format!("map \"{}\" already exists", old.name)));
    }
    let (mut def, id) = (def.clone(), transaction.next_id()?);
    def.notes.id = id;
    transaction.enter(Entry::Map(def.into()));
    rights::give_creator(transaction, id, [Rights::USE_MAP; 2]);
    Ok(())
}

pub fn drop(transaction: &Transaction, def: &MapDef) -> Result<()> {
    let catalog = transaction.catalog();
    let mut tables = catalog.snapshot.tables.values().map(|table| &table.def);
    if let Some(table) = tables.find(|table| table.sparse.as_ref().is_some_and(|it| same(&it.map, &def.name)))
    {
        let user = match catalog.may_see(&Object::Table(table.clone())) {
            true => format!("table \"{}.{}\"", table.database, table.name),
            false => "a table".into(),
        };
        return Err(Error::new(Code::BadConfiguration, format!("map \"{}\" is in use by {user}", def.name))
            .hint("Drop the table, or move it with ALTER TABLE name, MAP = TD_Map1."));
    }
    rights::forget(transaction, def.notes.id);
    transaction.enter(Entry::NoMap(def.name.clone()));
    Ok(())
}

/// Keeps the map of a table that is about to be defined from being dropped.
pub fn hold(transaction: &Transaction, table: &TableDef) -> Result<()> {
    let Some(sparse) = table.sparse.as_ref().filter(|it| !MapDef::is_reserved(&it.map)) else {
        return Ok(());
    };
    transaction.lock_names(MAPS, LockMode::Read)?;
    match transaction.snapshot().map(&sparse.map) {
        Some(def) if def.amp_count == Some(sparse.amp_count) => Ok(()),
        _ => Err(Error::new(Code::NoSuchObject, format!("map \"{}\" has been dropped", sparse.map))),
    }
}
