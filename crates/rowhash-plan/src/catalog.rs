//! What planning needs to know about the database and the session.

use std::sync::Arc;

use rowhash_core::collected::Collected;
use rowhash_core::object::{DBC, DatabaseDef, MacroDef, MapDef, Notes, ViewDef};
use rowhash_core::rights::{Grant, Id, Membership, RoleDef, Roles};
use rowhash_core::{AmpMap, DataType, Result, TableDef, TableId, TableStats, Vector};
use rowhash_sql::ast::ObjectKind;
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::bands::Level;

/// One unchanging view of the database, for the length of a request. Names match in any case.
pub trait Catalog {
    fn database(&self, name: &str) -> Option<Arc<DatabaseDef>>;

    /// Those that the user may see, for a hint at the name that was meant.
    fn database_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// With no database, a volatile table of the session or else an object of its default database.
    fn object(&self, database: Option<&str>, name: &str) -> Option<Object>;

    /// A view of DBC or Sys_Calendar, even if a stored object has its name.
    fn built_in(&self, _database: &str, _name: &str) -> Option<Object> {
        None
    }

    /// All the objects of a database. With none, the session's volatile tables.
    fn objects(&self, database: Option<&str>) -> Vec<Object>;

    fn role(&self, _name: &str) -> Option<Arc<RoleDef>> {
        None
    }

    /// One that CREATE MAP made.
    fn map(&self, _name: &str) -> Option<Arc<MapDef>> {
        None
    }

    fn is_cluster(&self) -> bool {
        false
    }

    /// The name of a role that exists.
    fn role_name(&self, _role: Id) -> Option<&str> {
        None
    }

    /// The roles granted to a user or role itself.
    fn memberships(&self, _member: Id) -> Vec<Membership> {
        Vec::new()
    }

    /// What has been granted to `grantee` itself, on `target` itself.
    fn grants(&self, _target: Id, _grantee: Id) -> &[Grant] {
        &[]
    }

    fn session(&self) -> &SessionState;

    /// When the request began, in microseconds since 1970-01-01 UTC. A plan that asked is used only once.
    fn now(&self) -> i64;

    fn amp_map(&self) -> &Arc<AmpMap>;

    fn stats(&self, table: TableId) -> Arc<TableStats>;

    /// A table's [`crate::partition::levels`], which the catalog may keep between requests.
    fn levels(&self, table: &Arc<TableDef>) -> Result<Arc<[Level]>> {
        Ok(crate::partition::levels(table, None)?.into())
    }

    /// What COLLECT STATISTICS has found.
    fn collected(&self, _table: TableId) -> Option<Arc<Collected>> {
        None
    }

    /// One column of up to a couple of thousand rows drawn evenly from the table: the same rows
    /// for every column. Frequent values and the selectivity of conditions are read off it.
    fn sample(&self, table: TableId, column: usize) -> Result<Arc<Vector>>;
}

#[derive(Clone, Debug)]
pub enum Object {
    Table(Arc<TableDef>),
    View(Arc<ViewDef>),
    /// Or a procedure.
    Macro(Arc<MacroDef>),
    Listing(Arc<Listing>),
}

impl Object {
    pub fn database(&self) -> &str {
        match self {
            Self::Table(def) => &def.database,
            Self::View(def) => &def.database,
            Self::Macro(def) => &def.database,
            Self::Listing(def) => &def.database,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Table(def) => &def.name,
            Self::View(def) => &def.name,
            Self::Macro(def) => &def.name,
            Self::Listing(def) => &def.name,
        }
    }

    pub fn notes(&self) -> Option<&Notes> {
        match self {
            Self::Table(def) => Some(&def.notes),
            Self::View(def) => Some(&def.notes),
            Self::Macro(def) => Some(&def.notes),
            Self::Listing(_) => None,
        }
    }

    /// For a macro, those of its parameters.
    pub fn column_names(&self) -> Vec<&str> {
        match self {
            Self::Table(def) => def.columns.iter().map(|column| &*column.name).collect(),
            Self::View(def) => def.columns.iter().map(|column| &*column.name).collect(),
            Self::Macro(def) => def.parameters.iter().map(|column| &*column.name).collect(),
            Self::Listing(def) => def.columns.iter().map(|(name, ..)| &**name).collect(),
        }
    }

    pub fn kind(&self) -> ObjectKind {
        match self {
            Self::Table(_) => ObjectKind::Table,
            Self::View(_) | Self::Listing(_) => ObjectKind::View,
            Self::Macro(def) if def.procedure.is_some() => ObjectKind::Procedure,
            Self::Macro(_) => ObjectKind::Macro,
        }
    }
}

/// Rows that no AMP stores, such as those of a dictionary view.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub database: String,
    pub name: String,
    /// There is at least one.
    pub columns: Vec<(String, DataType, Arc<Vector>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionState {
    pub number: u32,
    pub user: String,
    /// Tells the user from a later one of the same name.
    pub user_id: Id,
    pub roles: Roles,
    /// Set while it runs another user's procedure.
    pub acting: Option<Acting>,
    /// The default database.
    pub database: String,
    pub exact: bool,
    /// The pairs of the session, then those of the transaction, each as `name=value;`.
    pub query_band: [String; 2],
    pub trace: Option<Trace>,
    #[serde(skip)]
    pub settings: Settings,
}

/// The creator of a running procedure, whose rights take the place of the session's as far as they could be granted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acting {
    pub user: String,
    pub id: Id,
    /// The procedure's database, if that must have them too.
    pub owner: Option<String>,
}

/// SET SESSION FUNCTION TRACE.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub table: TableId,
    /// The text after USING.
    pub mask: String,
}

impl SessionState {
    /// The user who creates, grants and sees things: the session's, or else the one whose procedure it runs.
    pub fn actor(&self) -> (&str, Id) {
        self.acting.as_ref().map_or((&self.user, self.user_id), |acting| (&acting.user, acting.id))
    }

    /// Never [`Roles::Undeclared`].
    pub fn enabled_roles(&self) -> Roles {
        match self.roles {
            Roles::Undeclared if self.exact => Roles::None,
            Roles::Undeclared => Roles::All,
            declared => declared,
        }
    }
}

impl Default for SessionState {
    fn default() -> Self {
        Self {
            number: 0,
            user: DBC.into(),
            user_id: Id::DBC,
            roles: Roles::Undeclared,
            acting: None,
            database: DBC.into(),
            exact: false,
            query_band: Default::default(),
            trace: None,
            settings: Settings::default(),
        }
    }
}
