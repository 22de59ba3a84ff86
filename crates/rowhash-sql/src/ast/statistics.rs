//! COLLECT, DROP, HELP and SHOW STATISTICS.

use super::{Name, Position, RowExpression, TableName};

/// Some statistics of a table.
#[derive(Debug)]
pub struct StatisticsOf {
    pub table: TableName,
    /// The session's own rows of a global temporary table are meant.
    pub is_temporary: bool,
    /// Only the count of rows is meant.
    pub is_summary: bool,
    /// With none, all that the table has.
    pub targets: Vec<StatisticsTarget>,
}

#[derive(Debug)]
pub struct CollectStatistics {
    pub of: StatisticsOf,
    pub sample: Option<StatisticsSample>,
    /// The table whose statistics say which to collect.
    pub like: Option<StatisticsOf>,
}

#[derive(Clone, Copy, Debug)]
pub struct StatisticsSample {
    pub percent: f64,
    /// FOR CURRENT: later collections do not use it.
    pub is_once: bool,
}

#[derive(Debug)]
pub struct StatisticsTarget {
    pub measured: Measured,
    pub name: Option<Name>,
    pub at: Position,
}

#[derive(Debug)]
pub enum Measured {
    Subjects(Vec<StatisticsSubject>),
    Index(Name),
}

#[derive(Debug)]
pub enum StatisticsSubject {
    /// Of a column, or if it is alone, perhaps of a statistic.
    Name(Name),
    /// PARTITION or PARTITION#Ln.
    Partition(Name),
    Expression(RowExpression),
}
