//! What a statement asks for, once its names and types are settled.
//!
//! Invariant: it holds for the catalog that it was bound against. Whether a table to create or drop
//! exists, or a new name is free, is left to the caller, who must decide that together with the change.

use std::sync::Arc;

use rowhash_core::object::{DatabaseDef, MacroDef, MapDef};
use rowhash_core::rights::{Id, Rights, RoleDef, Roles, Secret};
use rowhash_core::{Error, LockMode, TableDef};
use rowhash_expr::Expr;
pub use rowhash_sql::ast::Control;

pub use super::modify::*;
use super::names;
use crate::logical::Query;
use crate::{Geography, JoinMethod, Object, Trace};

#[derive(Clone, Debug)]
pub struct Bound {
    /// The LOCKING modifiers, in the order written.
    pub locking: Vec<Locking>,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    Query(Query),
    /// ANALYZE runs only the statement's query, so nothing is changed.
    Explain {
        explained: Box<Bound>,
        analyze: bool,
    },
    Modify(Modify),
    /// `rows` is for AS ... WITH DATA: give it to [`Modify::bulk`].
    CreateTable {
        table: TableDef,
        if_not_exists: bool,
        /// The table whose statistics it starts with.
        statistics_of: Option<Arc<TableDef>>,
        rows: Option<Query>,
    },
    /// With `rows`, the table is replaced by one with a new id: give them to [`Modify::copy`]. Without,
    /// only the catalog changes, and every column keeps its position and type.
    AlterTable {
        old: Former,
        new: TableDef,
        rows: Option<Query>,
    },
    Define(Definition),
    Statistics(super::Collection),
    /// Runs the macro's statements. There is an argument for each parameter, in its type.
    Execute {
        definition: Arc<MacroDef>,
        arguments: Vec<Expr>,
    },
    Call(super::Call),
    Control(Control),
    /// Fails with `error`: if `condition` gives a row, or always if there is none.
    Abort {
        error: Error,
        condition: Option<Query>,
    },
    Set(Setting),
    /// LOCKING with no statement after it.
    Nothing,
    /// A statement whose names are right, and that has no effect.
    Harmless,
}

/// A table before ALTER TABLE.
#[derive(Clone, Debug)]
pub struct Former {
    pub table: Arc<TableDef>,
    /// For each column of the new table, its position in this one, unless it is new.
    pub sources: Vec<Option<usize>>,
    /// Its rows that DROP RANGE and ADD RANGE put in another partition, or in none.
    pub strays: super::Strays,
    /// In exact mode, for a change that Teradata makes only to a table with no rows.
    pub must_be_empty: bool,
}

/// A change to the catalog. It holds only if the catalog is still the same once its locks are taken.
#[derive(Clone, Debug)]
pub enum Definition {
    /// With a new password, if there is one.
    CreateDatabase(DatabaseDef, Option<Secret>),
    ModifyDatabase(DatabaseDef, Option<Secret>),
    DeleteDatabase(String),
    DropDatabase(String),
    /// Of a view, macro or procedure. With `replace`, it takes the place of one of its kind.
    Create {
        object: Object,
        replace: bool,
        /// What its creator gets on it, and which of that WITH GRANT OPTION.
        rights: [Rights; 2],
    },
    Rename {
        object: Object,
        to: String,
    },
    /// The object with its new comments.
    Comment(Object),
    Drop {
        object: Object,
        all: bool,
    },
    /// DROP IF EXISTS of what does not, which must then stay so.
    DropNothing {
        database: String,
        name: String,
    },
    DropTemporary(Arc<TableDef>),
    CreateRole(RoleDef),
    /// The role with its new comment.
    ModifyRole(RoleDef),
    DropRole(String),
    CreateMap(MapDef),
    DropMap(Arc<MapDef>),
    Rights(Granting),
    /// GRANT MAP or REVOKE MAP. Each place is a map's name, in no database.
    MapRights(Vec<Granting>),
    /// GRANT or REVOKE of each role, to or from each member.
    Roles {
        verb: GrantVerb,
        roles: Vec<Arc<RoleDef>>,
        members: Vec<(Id, String)>,
    },
    /// The users, with their logons granted or revoked.
    Logon(Vec<DatabaseDef>),
    /// The one that changes no catalog. Without `is_any`, only a session of the same user may be aborted.
    AbortSession {
        number: u32,
        is_any: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrantVerb {
    Grant,
    /// WITH GRANT OPTION or ADMIN OPTION.
    GrantWithOption,
    Revoke,
    RevokeOption,
}

/// A GRANT or REVOKE of privileges.
#[derive(Clone, Debug)]
pub struct Granting {
    pub verb: GrantVerb,
    pub target: Id,
    /// The target's database and name. A database has the empty name, and the system's rights are DBC's.
    pub place: (String, String),
    /// Each on the whole target, or on one column.
    pub rights: Vec<(Rights, Option<String>)>,
    /// Each with whether all that it owns is meant too.
    pub grantees: Vec<(Id, bool)>,
}

/// One LOCKING modifier. It can raise any lock, but lower only that on a table which is just read.
#[derive(Clone, Debug)]
pub struct Locking {
    pub target: LockTarget,
    pub mode: LockMode,
    pub nowait: bool,
}

#[derive(Clone, Debug)]
pub enum LockTarget {
    Database(String),
    Table(Arc<TableDef>),
    /// Whatever the statement locks of this table anyway. It comes from a view.
    RowOf(Arc<TableDef>),
    /// Whatever the statement locks anyway: a row hash, or a table that it reads on all AMPs.
    Row,
}

/// A change to the session. For a join, `None` is AUTO.
#[derive(Clone, Debug)]
pub enum Setting {
    JoinMethod(Option<JoinMethod>),
    Geography(Option<Geography>),
    Indexes(Option<bool>),
    Optimizer(bool),
    Exact(bool),
    Database(String),
    Roles(Roles),
    Trace(Option<Trace>),
    QueryBand { pairs: Option<Expr>, update: bool, for_transaction: bool },
}

impl Locking {
    /// Whether it has a say in how `table` is locked.
    pub fn covers(&self, table: &TableDef) -> bool {
        match &self.target {
            LockTarget::Table(named) | LockTarget::RowOf(named) => named.id == table.id,
            LockTarget::Database(name) => names::same(name, &table.database),
            LockTarget::Row => true,
        }
    }
}

impl Action {
    /// What to optimize and run, if anything.
    pub fn query(&self) -> Option<&Query> {
        match self {
            Self::Query(query) => Some(query),
            Self::Explain { explained, .. } => explained.action.query(),
            Self::Modify(modify) => modify.query(),
            Self::CreateTable { rows, .. } | Self::AlterTable { rows, .. } => rows.as_ref(),
            Self::Abort { condition, .. } => condition.as_ref(),
            _ => None,
        }
    }
}
