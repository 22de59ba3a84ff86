//! The kinds of statement, and the short ones.

use rowhash_core::LockMode;

use super::*;

#[derive(Debug)]
pub enum Statement {
    Query(Box<Query>),
    /// Of a query or of a statement that changes rows.
    Explain {
        statement: Box<Statement>,
        analyze: bool,
        at: Position,
    },
    /// One or more LOCKING modifiers, which may stand alone.
    Locking {
        modifiers: Vec<Locking>,
        statement: Option<Box<Statement>>,
    },
    Insert(Insert),
    Update(Box<Update>),
    Delete(Box<Target>),
    Merge(Box<Merge>),
    CreateTable(CreateTable),
    AlterTable {
        table: TableName,
        changes: Vec<Alteration>,
    },
    Define(Box<Definition>),
    /// COMMENT with no text, which reads it.
    Comment(Subject),
    Describe(Describe),
    Execute(Execute),
    Call(Call),
    /// The whole of a request that starts with USING.
    Using(Macro),
    Control(Control),
    /// A ROLLBACK or ABORT that is a failure: if `condition` gives a row, or always if there is none.
    Abort {
        message: Option<String>,
        condition: Option<Box<Query>>,
        at: Position,
    },
    Set(Setting),
    Echo(String),
    AbortSession(u32),
    /// It is the whole of its request.
    System(System, Position),
    /// BEGIN, END, REPLACE or FLUSH QUERY LOGGING. Only the right to is checked.
    QueryLogging(Position),
    CollectStatistics(Box<CollectStatistics>),
    DropStatistics(StatisticsOf),
    /// It asks for what is so already, or for nothing that could change a result.
    Harmless,
}

/// A change to the session.
#[derive(Debug)]
pub enum Setting {
    JoinMethod(Name),
    JoinGeography(Name),
    Indexes(Name),
    Optimizer(bool),
    Exact(bool),
    Database(Name),
    Role(RoleChoice),
    /// FUNCTION TRACE, with its text and its table unless it is OFF.
    Trace(Option<(String, TableName)>),
    /// NONE has no `pairs`.
    QueryBand {
        pairs: Option<Expr>,
        update: bool,
        for_transaction: bool,
    },
}

impl Statement {
    /// Whether Teradata counts it as DDL, which must be the last of its transaction.
    pub fn is_definition(&self) -> bool {
        match self {
            Self::Locking { statement, .. } => statement.as_deref().is_some_and(Self::is_definition),
            Self::CreateTable(_)
            | Self::AlterTable { .. }
            | Self::Define(_)
            | Self::CollectStatistics(_)
            | Self::DropStatistics(_)
            | Self::Set(Setting::Database(_)) => true,
            _ => false,
        }
    }
}

/// A statement that starts or ends a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// BT or BEGIN. They nest.
    Begin,
    /// ET or END TRANSACTION, which ends the innermost BT.
    End,
    /// Ends every level.
    Commit,
    /// ROLLBACK or ABORT.
    Rollback,
}

#[derive(Debug)]
pub struct Locking {
    pub target: LockTarget,
    pub mode: LockMode,
    pub nowait: bool,
}

#[derive(Debug)]
pub enum LockTarget {
    Database(Name),
    /// Or a view, or with no word before the name, a database.
    Table(TableName),
    Row,
}
