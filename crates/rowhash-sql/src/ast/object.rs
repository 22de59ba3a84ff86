//! The statements about databases, views, macros and comments.

use std::fmt;

use rowhash_core::rights::Secret;

use super::*;

/// A statement that changes the catalog, other than one that makes or alters a table.
#[derive(Debug)]
pub enum Definition {
    CreateDatabase {
        name: Name,
        is_user: bool,
        owner: Option<Name>,
        options: DatabaseOptions,
    },
    ModifyDatabase {
        name: Name,
        is_user: bool,
        options: DatabaseOptions,
    },
    /// Drops all that is in it.
    DeleteDatabase(Name),
    DropDatabase {
        name: Name,
        if_exists: bool,
    },
    View {
        view: View,
        replace: bool,
    },
    Macro {
        name: TableName,
        definition: Macro,
        replace: bool,
    },
    Procedure {
        name: TableName,
        definition: Box<Procedure>,
        replace: bool,
    },
    Rename {
        kind: ObjectKind,
        from: TableName,
        to: TableName,
    },
    /// ALL drops a global temporary table even while other sessions have rows in it.
    Drop {
        kind: ObjectKind,
        name: TableName,
        if_exists: bool,
        all: bool,
    },
    JoinIndex(Box<JoinIndex>),
    DropJoinIndex {
        name: TableName,
        is_hash_index: bool,
        if_exists: bool,
    },
    /// DROP TEMPORARY TABLE, which drops only the session's rows.
    DropTemporary(TableName),
    Comment {
        subject: Subject,
        text: String,
    },
    CreateRole(Name),
    DropRole {
        name: Name,
        if_exists: bool,
    },
    CreateMap {
        name: Name,
        parent: Name,
        amp_count: (u32, Position),
    },
    DropMap {
        name: Name,
        if_exists: bool,
    },
    Grant(Grant),
}

/// Sizes are in bytes. An inner `None` is NULL.
#[derive(Debug, Default)]
pub struct DatabaseOptions {
    pub perm: Option<Expr>,
    pub spool: Option<Expr>,
    pub temporary: Option<Expr>,
    pub fallback: Option<bool>,
    pub password: Option<Option<Secret>>,
    pub default_database: Option<Option<Name>>,
    pub default_role: Option<RoleChoice>,
}

#[derive(Debug)]
pub enum RoleChoice {
    None,
    All,
    One(Name),
}

#[derive(Debug)]
pub struct View {
    pub name: TableName,
    /// Empty to take the query's names.
    pub columns: Vec<Name>,
    pub is_recursive: bool,
    pub locking: Vec<Locking>,
    pub query: Box<Query>,
    pub has_check_option: bool,
    /// The whole statement.
    pub text: String,
}

/// A macro, or a request that starts with USING, which is run as a macro without a name.
#[derive(Debug)]
pub struct Macro {
    pub parameters: Vec<ColumnDefinition>,
    pub body: Vec<Statement>,
    /// The whole statement.
    pub text: String,
}

#[derive(Debug)]
pub struct Execute {
    pub name: TableName,
    /// Either all have names or none has.
    pub arguments: Vec<Argument>,
}

#[derive(Debug)]
pub struct Argument {
    pub name: Option<Name>,
    /// `None` where a place is left empty.
    pub value: Option<Expr>,
    pub at: Position,
}

/// What a comment or a right is on.
#[derive(Debug)]
pub enum Subject {
    Database(Name),
    Role(Name),
    Object(Option<ObjectKind>, TableName),
    Column(TableName, Name),
    /// One or two names with no word to say of what: the first of these that exists.
    Either(Box<[Subject; 2]>),
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Table => "table",
            Self::View => "view",
            Self::Macro => "macro",
            Self::Procedure => "procedure",
        })
    }
}
