//! What one session may see of the catalog, for those who present it to clients.
//!
//! Invariant: nothing here is hidden from the session's user, so a reader checks no right.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use crate::object::{Notes, ViewDef};
use crate::rights::{Id, Rights};
use crate::{ColumnDef, Interrupt, TableDef};

/// The bytes that a table takes now, if that is known.
pub type Measure = Box<dyn Fn(&TableDef) -> Option<u64> + Send + Sync>;

/// How one transaction's catalog queries have written the names of tables, by the names' keys.
pub type Spellings = Arc<Mutex<HashMap<Vec<u8>, Arc<str>>>>;

pub struct Visible {
    pub inventory: Arc<Inventory>,
    pub session: u32,
    pub user: String,
    pub default_database: String,
    pub measure: Measure,
    pub interrupt: Interrupt,
    pub spellings: Spellings,
}

/// Shared by the sessions that see the same.
#[derive(Default)]
pub struct Inventory {
    pub databases: Vec<SeenDatabase>,
    pub volatile_tables: Vec<SeenObject>,
    /// Users and roles.
    pub grantees: Vec<SeenGrantee>,
    /// For what the reader works out from all this, so that it is kept just as long.
    pub derived: OnceLock<Arc<dyn Any + Send + Sync>>,
}

pub struct SeenDatabase {
    pub name: String,
    pub is_user: bool,
    pub notes: Notes,
    /// Those that the session has on it.
    pub rights: Rights,
    pub objects: Vec<SeenObject>,
}

#[derive(Clone)]
pub struct SeenObject {
    pub def: SeenDef,
    /// Those that the session has on all of it.
    pub rights: Rights,
    /// Those that it has on any of its columns.
    pub rights_in_part: Rights,
}

#[derive(Clone)]
pub enum SeenDef {
    Table(Arc<TableDef>),
    /// It has no columns if it can no longer be read.
    View(Arc<ViewDef>, Arc<[ColumnDef]>),
}

#[derive(Clone)]
pub struct SeenGrantee {
    pub id: Id,
    pub name: String,
    pub is_user: bool,
    /// The roles that it has been granted.
    pub roles: Vec<Id>,
}
