//! What a statement gives back.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use rowhash_core::{DataType, Result, Value, Vector};
use rowhash_plan::{Profile, Program};
use serde::{Deserialize, Serialize};

use crate::{Loaded, arrow};

#[derive(Debug)]
pub enum Outcome {
    Rows(ResultSet),
    Done(Activity),
}

/// What a statement without a result did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    Inserted(Loaded),
    /// The count of rows.
    Updated(u64),
    Deleted(u64),
    Merged {
        inserted: u64,
        updated: u64,
        deleted: u64,
    },
    TableCreated,
    TableAltered,
    /// A database, view, macro, comment or statistic was made or changed.
    Defined,
    Renamed,
    Dropped,
    Begun,
    /// An inner ET, which commits nothing.
    Ended,
    Committed,
    RolledBack,
    /// LOCKING with no statement after it.
    Locked,
    SessionSet,
    /// Such as an ABORT whose condition is not met.
    NoEffect,
    /// ALTER SYSTEM RECONFIGURE has run to its end.
    Reconfigured,
    BackedUp,
    Restored,
}

impl Activity {
    /// How many rows were inserted, updated or deleted: Teradata's activity count.
    pub fn rows(self) -> u64 {
        match self {
            Self::Inserted(Loaded { rows, .. }) | Self::Updated(rows) | Self::Deleted(rows) => rows,
            Self::Merged { inserted, updated, deleted } => inserted + updated + deleted,
            _ => 0,
        }
    }
}

/// The rows of a SELECT or the lines of an EXPLAIN.
#[derive(Debug)]
pub struct ResultSet {
    /// Each column's title and type.
    pub columns: Arc<[(String, DataType)]>,
    /// Each column's FORMAT, if it was given one.
    pub formats: Arc<[Option<String>]>,
    /// In result order. Each has one vector for each column, and at least one row.
    pub chunks: Vec<Vec<Vector>>,
    /// What running the plan measured; `None` for an EXPLAIN without ANALYZE and for a look-up by
    /// primary index.
    pub profile: Option<Profile>,
}

impl ResultSet {
    /// With the program's columns, and no rows yet.
    pub(crate) fn of(program: &Program) -> Self {
        let (outputs, columns) = (program.outputs.iter(), &program.columns);
        Self {
            columns: outputs.clone().map(|(id, title)| (title.clone(), columns.data_type(*id))).collect(),
            formats: outputs.map(|(id, _)| columns.attributes(*id)?.format.clone()).collect(),
            chunks: Vec::new(),
            profile: None,
        }
    }

    pub fn len(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk[0].len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Row by row, for printing. CHAR values come without their padding.
    pub fn rows(&self) -> impl Iterator<Item = Vec<Value>> {
        self.chunks.iter().flat_map(|chunk| {
            (0..chunk[0].len()).map(move |row| chunk.iter().map(|column| column.value(row)).collect())
        })
    }

    pub fn arrow_schema(&self) -> SchemaRef {
        arrow::schema(&self.columns)
    }

    /// One batch for each chunk.
    pub fn to_arrow(&self) -> Result<Vec<RecordBatch>> {
        let schema = self.arrow_schema();
        self.chunks.iter().map(|chunk| arrow::to_batch(&schema, &self.columns, chunk)).collect()
    }
}
