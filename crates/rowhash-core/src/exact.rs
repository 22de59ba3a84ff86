//! The one list of places where rowhash differs from Teradata on purpose, until `SET SESSION EXACT ON`.
//!
//! Invariant: by default nothing is lost silently, and each error that only the default raises names
//! the switch.

use crate::{Code, Error};

/// A case in which the default gives another outcome than Teradata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// Storing a value would cut text that is not blank: error 3996.
    CutText,
    /// A later operand of a set operation or a recursion is wider than the first: the column widens.
    WiderOperand,
    /// INSERT SELECT would drop duplicate rows in a table that nobody declared SET: error 2802.
    DroppedDuplicates,
    /// A table is named but is not in FROM: error 3807.
    ImplicitJoin,
    /// After a failure inside BT, statements are refused until the transaction is ended. ROLLBACK ends it,
    /// and is no failure itself.
    FailedTransaction,
    /// COUNT and the SUM of integers are BIGINT.
    WideTotals,
    /// A user with no DEFAULT ROLE has all of their roles in force. They could SET ROLE ALL anyway, and
    /// PostgreSQL's tools never do.
    UndeclaredRoles,
}

impl Departure {
    /// What Teradata does instead.
    pub fn hint(self) -> String {
        let outcome = match self {
            Self::CutText => "cuts the text silently",
            Self::WiderOperand => "cuts later operands to the types of the first",
            Self::DroppedDuplicates => "drops duplicate rows silently",
            Self::ImplicitJoin => "joins such a table in",
            Self::FailedTransaction => "lets the later statements commit one by one",
            Self::WideTotals => "keeps counts and sums in an INTEGER",
            Self::UndeclaredRoles => "enables no role for a user who has no DEFAULT ROLE",
        };
        format!("SET SESSION EXACT ON {outcome}, as Teradata does.")
    }
}

/// Harmless SQL that the default accepts and Teradata refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    Limit,
    SeveralValueRows,
    BooleanLiteral,
    ConditionAsValue,
    DoubleColon,
    BangEquals,
    StarAmongItems,
    IfExists,
    Commit,
    BareBegin,
    StatementAfterDdl,
    Truncate,
    OperandWithoutTable,
    OrderInSubquery,
    UnnamedDerivedTable,
    UnnamedDerivedColumn,
    NestedWith,
    SetOrderByName,
    JoinUsing,
    TopWithOtherClause,
    LooseMerge,
    LooseUpsert,
    LongInterval,
    ForeignTypeName,
    ForeignFunction,
    NoLength,
    TableBeforeColumns,
    AmpIndexAlone,
    PlacingRowsAnew,
}

impl Extension {
    /// Teradata's error, for exact mode.
    pub fn refusal(self) -> Error {
        let (code, what) = match self {
            Self::Limit => (Code::Syntax, "LIMIT, OFFSET or FETCH FIRST"),
            Self::SeveralValueRows => (Code::Syntax, "several rows in one VALUES"),
            Self::BooleanLiteral => (Code::UnresolvedColumn, "TRUE or FALSE"),
            Self::ConditionAsValue => (Code::Syntax, "a condition as a value, or a value as a condition"),
            Self::DoubleColon => (Code::Syntax, "a cast with ::"),
            Self::BangEquals => (Code::Syntax, "the operator !="),
            Self::StarAmongItems => (Code::Syntax, "a bare * beside other select items"),
            Self::IfExists => (Code::Syntax, "IF EXISTS or IF NOT EXISTS"),
            Self::Commit => (Code::Syntax, "COMMIT in its own transaction mode"),
            Self::BareBegin => (Code::Syntax, "this spelling of BEGIN TRANSACTION"),
            Self::StatementAfterDdl => (Code::OnlyEndAfterDdl, "anything but ET after DDL in a transaction"),
            Self::Truncate => (Code::Syntax, "TRUNCATE"),
            Self::OperandWithoutTable => (Code::OperandWithoutTable, "a set operand that names no table"),
            Self::OrderInSubquery => (Code::Syntax, "ORDER BY in a subquery"),
            Self::UnnamedDerivedTable => (Code::Syntax, "a derived table without a name"),
            Self::UnnamedDerivedColumn => (Code::Syntax, "a derived table's column without a name"),
            Self::NestedWith => (Code::Syntax, "WITH inside another query"),
            Self::SetOrderByName => {
                (Code::SetOperationOrder, "anything but column numbers in the ORDER BY of a set operation")
            }
            Self::JoinUsing => (Code::Syntax, "JOIN USING or NATURAL JOIN"),
            Self::TopWithOtherClause => {
                (Code::TopNotAllowed, "TOP with DISTINCT, QUALIFY or SAMPLE, or in a set operand or subquery")
            }
            Self::LooseMerge => (Code::MergeIndex, "a MERGE that does not fix the target's primary index"),
            Self::LooseUpsert => (Code::UpsertIndex, "an upsert that does not fix the primary index"),
            Self::LongInterval => (Code::Syntax, "an interval with more than four leading digits"),
            Self::ForeignTypeName => (Code::Syntax, "this name for a type"),
            Self::ForeignFunction => (Code::Syntax, "this function"),
            Self::NoLength => (Code::Syntax, "VARCHAR or VARBYTE without a length"),
            Self::TableBeforeColumns => (Code::Syntax, "CREATE INDEX with the table before the columns"),
            Self::AmpIndexAlone => (Code::Syntax, "PRIMARY AMP without PARTITION BY COLUMN"),
            Self::PlacingRowsAnew => {
                (Code::Syntax, "another primary index or partitioning for a table that has rows")
            }
        };
        Error::new(code, format!("Teradata does not accept {what}")).hint("SET SESSION EXACT OFF accepts it.")
    }
}
