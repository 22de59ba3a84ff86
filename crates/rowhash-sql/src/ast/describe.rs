//! HELP and SHOW.

use super::{Name, Query, StatisticsOf, TableName};

#[derive(Debug)]
pub enum Describe {
    Show(ObjectKind, TableName),
    ShowMap(Name),
    /// Everything that the query reads.
    ShowQuery(Box<Query>),
    /// The columns of a table or view, or the parameters of a macro.
    Help(ObjectKind, TableName),
    /// With no name, all the columns of that table.
    HelpColumns(Vec<(TableName, Option<Name>)>),
    /// With columns, only the index on those.
    HelpIndex(TableName, Vec<Name>),
    /// SHOW or else HELP.
    JoinIndex {
        name: TableName,
        is_hash_index: bool,
        shows: bool,
    },
    HelpDatabase(Name),
    HelpVolatileTables,
    HelpSession,
    HelpStatistics(StatisticsOf),
    ShowStatistics {
        of: StatisticsOf,
        with_values: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    View,
    Macro,
    Procedure,
}
