//! What COLLECT STATISTICS has found in a table. Only estimates rest on it, never an answer.

use serde::{Deserialize, Serialize};

use crate::{DataType, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collected {
    pub rows: u64,
    /// When the rows were first and last counted, in microseconds since 1970-01-01 UTC.
    pub created: i64,
    pub collected: i64,
    /// In the order of their ids. No two have the same subjects.
    pub statistics: Vec<Statistic>,
}

/// The values of one column or expression, or the combinations of several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistic {
    /// From 1.
    pub id: u32,
    pub name: Option<String>,
    pub subjects: Vec<Subject>,
    /// Of the rows to read. With none, all are.
    pub sample_percent: Option<f64>,
    pub created: i64,
    pub collected: i64,
    pub counts: Counts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    /// By its position.
    Column(usize),
    /// PARTITION or PARTITION#Ln, in upper case.
    Partition(String),
    Expression {
        /// As it was written.
        sql: String,
        /// The same for all spellings.
        meaning: String,
        /// The positions of those that it reads.
        columns: Vec<usize>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub rows: u64,
    /// With the combinations that have a NULL.
    pub distinct: u64,
    /// Rows in which any subject is NULL, and in which all are.
    pub nulls: u64,
    pub all_nulls: u64,
    /// Of the combinations in which only some are NULL: how many there are, and the most rows that one has.
    pub partly_null_values: u64,
    pub partly_null_mode: u64,
    /// The most rows of a combination without NULLs.
    pub mode: u64,
    /// Of the subjects, and so of the values below.
    pub types: Vec<DataType>,
    /// The commonest combinations without NULLs, each with its rows. The commonest is first.
    pub frequent: Vec<(Vec<Value>, u64)>,
    /// The product of the columns' distinct counts, as writing had then estimated them. It tells how they grow.
    pub sketched: f64,
}

impl Collected {
    pub const STATISTICS_MAX: usize = 512;

    pub fn find(&self, subjects: &[Subject]) -> Option<&Statistic> {
        self.statistics.iter().find(|statistic| statistic.is_of(subjects))
    }
}

impl Statistic {
    /// Their order does not matter.
    pub fn is_of(&self, subjects: &[Subject]) -> bool {
        self.subjects.len() == subjects.len()
            && subjects.iter().all(|subject| self.subjects.iter().any(|own| own.is_same(subject)))
    }

    /// The positions of its subjects, if all are columns.
    pub fn columns(&self) -> Option<Vec<usize>> {
        self.subjects.iter().map(|it| if let Subject::Column(at) = it { Some(*at) } else { None }).collect()
    }

    /// The positions of all the columns that it reads.
    pub fn columns_read(&self) -> impl Iterator<Item = usize> {
        self.subjects.iter().flat_map(Subject::columns).copied()
    }
}

impl Subject {
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Expression { meaning: own, .. }, Self::Expression { meaning, .. }) => own == meaning,
            _ => self == other,
        }
    }

    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Column(at) => std::slice::from_ref(at),
            Self::Partition(_) => &[],
            Self::Expression { columns, .. } => columns,
        }
    }

    pub fn columns_mut(&mut self) -> &mut [usize] {
        match self {
            Self::Column(at) => std::slice::from_mut(at),
            Self::Partition(_) => &mut [],
            Self::Expression { columns, .. } => columns,
        }
    }
}

impl Counts {
    /// The combinations without NULLs.
    pub fn values(&self) -> u64 {
        self.distinct.saturating_sub(self.partly_null_values + u64::from(self.all_nulls > 0))
    }

    /// Whether a table that has `rows` is still much as it was.
    pub fn is_current(&self, rows: u64) -> bool {
        self.rows > 0 && self.rows.abs_diff(rows) <= self.rows / 4
    }
}

impl crate::TableStats {
    /// See [`Counts::sketched`].
    pub fn sketched(&self, statistic: &Statistic) -> f64 {
        let columns = statistic.columns_read().filter_map(|at| self.columns.get(at));
        columns.map(|column| column.distinct.max(1) as f64).product::<f64>().min(f64::MAX)
    }
}
