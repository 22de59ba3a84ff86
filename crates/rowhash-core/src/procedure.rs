//! What the catalog knows of a stored procedure beyond what it knows of a macro, and the SQLSTATEs that one sees.

use serde::{Deserialize, Serialize};

use crate::Code;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcedureDef {
    /// One for each parameter.
    pub modes: Vec<Mode>,
    /// DYNAMIC RESULT SETS.
    pub result_sets: u8,
    pub security: Security,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    In,
    Out,
    InOut,
}

/// SQL SECURITY: whose rights its statements have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Security {
    Definer,
    Creator,
    Owner,
    Invoker,
}

impl Mode {
    /// SPParameterType.
    pub fn code(self) -> &'static str {
        match self {
            Self::In => "I",
            Self::Out => "O",
            Self::InOut => "B",
        }
    }
}

/// Teradata's SQLSTATE for an error, which is not always the one that PostgreSQL's clients are sent.
pub fn sqlstate(code: Code) -> String {
    use Code::*;
    match code {
        NoData => "02000",
        CaseNotFound => "20000",
        SubqueryRows | SeveralRows => "21000",
        Truncation => "22001",
        NumericOverflow | PrecisionLoss => "22003",
        InvalidDate | InvalidDateInColumn => "22007",
        SubstringBounds => "22011",
        DivisionByZero => "22012",
        BadCharacter | BadCharacterInColumn => "22021",
        NullInNotNull | NotNullOmitted => "23502",
        DuplicateUniquePrimaryKey | DuplicateRow | DuplicateUniqueSecondaryKey => "23505",
        CursorNotOpen => "24501",
        CursorOpen => "24502",
        Deadlock | Restarted => "40001",
        Syntax | NoRight | NoRightOnDatabase | NoSuchDatabase | NoSuchObject => "42000",
        NoSuchQualifiedColumn => "52003",
        TableExists | ViewExists | MacroExists => "52010",
        _ => return format!("T{}", code as u16),
    }
    .into()
}
