//! A result that is computed as it is read.
//!
//! Invariant: it gives the rows as they were when its statement ran, and after an error gives only that.

mod host;
mod query;

use std::sync::Arc;

use rowhash_core::{DataType, Error, Result, Vector};
use rowhash_exec::Wave;
use rowhash_plan::Profile;

pub(crate) use self::host::{Allowance, Attempt, Means};
pub(crate) use self::query::{Query, Venue};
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
    rows: Rows,
}

enum Rows {
    Ready(std::vec::IntoIter<Vec<Vector>>, Option<Profile>),
    Query(Box<Query>),
    Failed(Error),
}

impl Cursor {
    /// Runs the query as far as its first wave, which is all of a small result. `empty` gives the columns.
    pub(crate) fn open(empty: ResultSet, mut query: Query) -> Result<Self> {
        query.compute(query.next_wave())?;
        Ok(Self { rows: Rows::Query(query.into()), ..empty.into() })
    }

    /// The next rows, at least one, as a vector for each column. Call it through [`crate::Session::fetch`].
    pub(crate) fn fetch(&mut self) -> Result<Option<Vec<Vector>>> {
        let chunk = match &mut self.rows {
            Rows::Ready(chunks, _) => return Ok(chunks.next()),
            Rows::Query(query) => query.fetch(),
            Rows::Failed(error) => return Err(error.clone()),
        };
        // A cursor that has ended may stay open for long, and must hold nothing.
        match &chunk {
            Ok(Some(_)) => {}
            Ok(None) => self.rows = Rows::Ready(Default::default(), None),
            Err(error) => self.rows = Rows::Failed(error.clone()),
        }
        chunk
    }

    /// Whether every row has been computed, so that reading the rest cannot fail.
    pub fn is_computed(&self) -> bool {
        match &self.rows {
            Rows::Ready(..) => true,
            Rows::Query(query) => query.profile().is_some(),
            Rows::Failed(_) => false,
        }
    }

    /// How many rows have been computed and not yet read.
    pub(crate) fn rows_waiting(&self) -> usize {
        match &self.rows {
            Rows::Ready(chunks, _) => chunks.as_slice().iter().map(|chunk| chunk[0].len()).sum(),
            Rows::Query(query) => query.rows_waiting(),
            Rows::Failed(_) => 0,
        }
    }

    /// With all its rows computed. They count against the memory budget until they are read.
    pub(crate) fn computed(mut self) -> Result<Self> {
        match &mut self.rows {
            Rows::Ready(..) => {}
            Rows::Query(query) => query.compute(Wave::Keep(usize::MAX))?,
            Rows::Failed(error) => return Err(error.clone()),
        }
        Ok(self)
    }

    /// All the rows that are left, which must fit in memory together.
    pub(crate) fn collect(self) -> Result<ResultSet> {
        let Self { columns, formats, rows } = self.computed()?;
        let (chunks, profile) = match rows {
            Rows::Ready(chunks, profile) => (chunks.collect(), profile),
            Rows::Query(mut query) => {
                let chunks = std::iter::from_fn(|| query.fetch().transpose()).collect::<Result<_>>()?;
                (chunks, query.profile().cloned())
            }
            Rows::Failed(error) => return Err(error),
        };
        Ok(ResultSet { columns, formats, chunks, profile })
    }
}

impl From<ResultSet> for Cursor {
    fn from(ResultSet { columns, formats, chunks, profile }: ResultSet) -> Self {
        Self { columns, formats, rows: Rows::Ready(chunks.into_iter(), profile) }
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
