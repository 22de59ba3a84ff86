//! A result that is computed as it is read.

use std::sync::Arc;

use rowhash_core::{DataType, Result, Vector};

use crate::{Activity, Outcome, ResultSet};

/// As [`Outcome`], with rows that have yet to be read.
pub enum Reply {
    Rows(Cursor),
    Done(Activity),
}

/// It owns all that it reads, so it holds no lock and no thread, and may outlive its transaction.
pub struct Cursor {
    pub columns: Arc<[(String, DataType)]>,
    pub formats: Arc<[Option<String>]>,
    ready: std::vec::IntoIter<Vec<Vector>>,
}

impl Cursor {
    /// The next rows, at least one, as a vector for each column. Call it through [`crate::Session::fetch`].
    pub(crate) fn fetch(&mut self) -> Result<Option<Vec<Vector>>> {
        Ok(self.ready.next())
    }

    /// Whether every row has been computed, so that reading the rest cannot fail.
    pub fn is_computed(&self) -> bool {
        true
    }

    /// All the rows that are left.
    pub(crate) fn collect(self) -> Result<ResultSet> {
        let Self { columns, formats, ready } = self;
        Ok(ResultSet { columns, formats, chunks: ready.collect(), profile: None })
    }
}

impl From<ResultSet> for Cursor {
    fn from(result: ResultSet) -> Self {
        Self { columns: result.columns, formats: result.formats, ready: result.chunks.into_iter() }
    }
}

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Rows(result) => Self::Rows(result.into()),
            Outcome::Done(activity) => Self::Done(activity),
        }
    }
}
