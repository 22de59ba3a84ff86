//! Stored procedures, and the statements that only they can hold.
//!
//! Invariant: labels, cursors, conditions and dynamic statements have been looked up, and stand as numbers.
//! Variables have not, since a name may turn out to be a column's.

use rowhash_core::procedure::{Mode, Security};

use super::*;

#[derive(Debug)]
pub struct Procedure {
    pub parameters: Vec<(Mode, ColumnDefinition)>,
    pub result_sets: u8,
    pub security: Security,
    pub body: Step,
    /// Those of DECLARE and of FOR.
    pub cursors: Vec<CursorDefinition>,
    /// How many sites have been numbered. A site is a place for which something is kept from one run to the next.
    pub sites: usize,
    /// It has DDL, dynamic SQL or a CALL, so its tables may not be as they were when it began.
    pub may_define: bool,
    /// The whole statement.
    pub text: String,
}

#[derive(Debug)]
pub struct Call {
    pub name: TableName,
    pub arguments: Vec<Expr>,
}

/// One statement of a procedure.
#[derive(Debug)]
pub struct Step {
    pub kind: StepKind,
    /// It is also what LEAVE and ITERATE know a block or loop by.
    pub site: usize,
    pub at: Position,
}

#[derive(Debug)]
pub enum StepKind {
    /// One that gives no rows.
    Sql(Box<Statement>),
    SelectInto(Box<Statement>, Vec<Variable>),
    Set(Variable, Operand),
    Block(Box<Block>),
    /// BEGIN REQUEST, whose statements succeed or fail together.
    Request(Vec<Step>),
    /// IF or CASE. The first of `tests` that is not NULL gives the number of a branch, from 0.
    Choice {
        tests: Vec<Operand>,
        branches: Vec<Vec<Step>>,
        /// Only CASE can lack it.
        otherwise: Option<Vec<Step>>,
    },
    /// WHILE, LOOP or REPEAT. A test is met if it is not NULL.
    Loop {
        only_while: Option<Operand>,
        body: Vec<Step>,
        until: Option<Operand>,
    },
    For {
        row: Name,
        cursor: usize,
        body: Vec<Step>,
    },
    Leave(usize),
    Iterate(usize),
    Open {
        cursor: usize,
        using: Vec<Operand>,
    },
    Fetch {
        cursor: usize,
        is_first: bool,
        into: Vec<Variable>,
    },
    Close(usize),
    /// A dynamic statement is known by its site.
    Prepare(usize, Operand),
    Execute {
        statement: usize,
        using: Vec<Operand>,
    },
    Deallocate(usize),
    /// EXECUTE IMMEDIATE, or a CALL of DBC.SysExecSQL.
    Immediate(Operand),
    Signal {
        /// RESIGNAL needs none.
        condition: Option<Condition>,
        is_resignal: bool,
        items: Vec<(Diagnostic, Operand)>,
    },
    Diagnostics {
        /// After EXCEPTION.
        number: Option<Operand>,
        items: Vec<(Variable, Diagnostic)>,
    },
}

/// BEGIN ... END.
#[derive(Debug)]
pub struct Block {
    pub label: Option<Name>,
    pub variables: Vec<ColumnDefinition>,
    /// They give the variables their defaults, before the handlers are in force.
    pub defaults: Vec<Step>,
    pub cursors: Vec<usize>,
    pub handlers: Vec<Handler>,
    pub body: Vec<Step>,
}

#[derive(Debug)]
pub struct Handler {
    pub exits: bool,
    pub conditions: Vec<Handled>,
    pub action: Step,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handled {
    One(Condition),
    Exception,
    Warning,
    NotFound,
}

/// A SQLSTATE, or a condition that was declared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub state: Option<String>,
    /// The site of its declaration, and its name.
    pub declared: Option<(usize, String)>,
}

/// What GET DIAGNOSTICS can read, or SIGNAL set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagnostic {
    Number,
    More,
    RowCount,
    TransactionActive,
    ClassOrigin,
    SubclassOrigin,
    ConditionIdentifier,
    ConditionNumber,
    MessageText,
    MessageLength,
    ReturnedSqlstate,
}

#[derive(Debug)]
pub struct CursorDefinition {
    pub name: String,
    pub source: CursorSource,
    pub scrolls: bool,
    pub returns_to: Option<Recipient>,
    pub site: usize,
}

#[derive(Debug)]
pub enum CursorSource {
    Query(Box<Statement>),
    /// The site of a dynamic statement.
    Prepared(usize),
}

/// Who gets the rows of a cursor WITH RETURN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipient {
    Caller,
    Client,
}

/// A variable or parameter that is given a value.
#[derive(Debug)]
pub struct Variable {
    /// A label, or the procedure's name.
    pub qualifier: Option<Name>,
    pub name: Name,
    pub site: usize,
}

/// A value that is computed outside any SQL statement.
#[derive(Debug)]
pub struct Operand {
    pub source: OperandSource,
    pub site: usize,
}

#[derive(Debug)]
pub enum OperandSource {
    Plain(Box<Expr>),
    /// The SELECT of an expression that has a subquery.
    Query(Box<Statement>),
}

impl Statement {
    /// Without its LOCKING modifiers.
    pub fn unlocked(&self) -> &Self {
        match self {
            Self::Locking { statement: Some(inner), .. } => inner,
            other => other,
        }
    }

    /// What a procedure may not run, by name, whether it is in its text or in dynamic SQL. A query needs a cursor
    /// or INTO. The others give rows or change the session, which is the caller's.
    pub fn barred_from_procedures(&self) -> Option<&'static str> {
        Some(match self.unlocked() {
            Self::Query(_) => "a SELECT with no INTO or cursor",
            Self::Explain { .. } => "EXPLAIN",
            Self::Describe(_) => "HELP or SHOW",
            Self::Comment(_) => "a COMMENT with no text",
            Self::Echo(_) => "ECHO",
            Self::Execute(_) => "EXEC of a macro",
            Self::Using(_) => "USING",
            Self::Set(Setting::QueryBand { .. }) => return None,
            Self::Set(_) => "DATABASE, SET ROLE or SET SESSION",
            Self::System(..) => "a statement on the whole system",
            _ => return None,
        })
    }
}
