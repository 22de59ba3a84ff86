//! Rows in flight, whose columns are fetched only when something asks for them.
//!
//! Filters and joins change only lists of row positions. A column that is first used after three
//! joins is decoded once, for the rows that survived all three.

use std::rc::Rc;

use super::{Rows, Source, Vector};
use crate::{Result, Value};

/// Names a column within one plan. Unlike a name or a position, it survives every rewrite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct ColumnId(pub u32);

#[derive(Clone)]
enum Slot<'a> {
    Ready(Rc<Vector>),
    Unread(&'a dyn Source, Rc<Rows>),
    /// Some rows of a vector that was ready before a filter or join.
    Picked(Rc<Vector>, Rc<Rows>),
}

#[derive(Clone)]
pub struct Batch<'a> {
    len: usize,
    columns: Vec<(ColumnId, Slot<'a>)>,
    parameters: &'a [Value],
}

impl<'a> Batch<'a> {
    /// A batch of `len` rows, as yet without columns.
    pub fn new(len: usize) -> Self {
        Self { len, columns: Vec::new(), parameters: &[] }
    }

    /// Supplies a request's parameters to expressions that still have them.
    #[must_use]
    pub fn with_parameters(self, parameters: &'a [Value]) -> Self {
        Self { parameters, ..self }
    }

    pub fn parameter(&self, index: usize) -> &Value {
        &self.parameters[index]
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn add(&mut self, id: ColumnId, vector: impl Into<Rc<Vector>>) {
        let vector = vector.into();
        assert_eq!(vector.len(), self.len);
        self.columns.push((id, Slot::Ready(vector)));
    }

    /// Adds the same `rows` of several columns without reading them.
    pub fn add_unread(&mut self, columns: impl IntoIterator<Item = (ColumnId, &'a dyn Source)>, rows: Rows) {
        assert_eq!(rows.len(), self.len);
        let rows = Rc::new(rows);
        self.columns.extend(columns.into_iter().map(|(id, source)| (id, Slot::Unread(source, rows.clone()))));
    }

    /// Gives an existing column a second id.
    pub fn alias(&mut self, id: ColumnId, existing: ColumnId) {
        let slot = self.slot(existing).clone();
        self.columns.push((id, slot));
    }

    pub fn retain(&mut self, keep: impl Fn(ColumnId) -> bool) {
        self.columns.retain(|&(id, _)| keep(id));
    }

    /// The column's values, fetched now if they have not been.
    pub fn column(&mut self, id: ColumnId) -> Result<Rc<Vector>> {
        let slot = self.slot(id);
        let vector = match slot {
            Slot::Ready(vector) => return Ok(vector.clone()),
            Slot::Unread(source, rows) => Rc::new(source.read(rows)?),
            Slot::Picked(vector, rows) => Rc::new(vector.take(rows)),
        };
        *slot = Slot::Ready(vector.clone());
        Ok(vector)
    }

    /// Which rows of a column are NULL, if any may be. Its values stay unread.
    pub fn nulls(&mut self, id: ColumnId) -> Result<Option<Vec<bool>>> {
        match self.slot(id) {
            Slot::Ready(vector) => Ok(vector.nulls.clone()),
            Slot::Unread(source, rows) => source.nulls(rows),
            Slot::Picked(vector, rows) => Source::nulls(&**vector, rows),
        }
    }

    pub fn columns(&mut self, ids: &[ColumnId]) -> Result<Vec<Rc<Vector>>> {
        ids.iter().map(|&id| self.column(id)).collect()
    }

    /// The rows at `places`, which may repeat. No value is copied yet.
    #[must_use]
    pub fn take(&self, places: Vec<u32>) -> Self {
        let len = places.len();
        let places = Rc::new(Rows::List(places));
        let Rows::List(list) = &*places else { unreachable!() };
        // Columns from one table share their rows, so each list is narrowed once.
        let mut narrowed: Vec<(*const Rows, Rc<Rows>)> = Vec::new();
        let mut narrow = |rows: &Rc<Rows>| match narrowed.iter().find(|(old, _)| *old == Rc::as_ptr(rows)) {
            Some((_, new)) => new.clone(),
            None => {
                let new = Rc::new(Rows::List(rows.pick(list)));
                narrowed.push((Rc::as_ptr(rows), new.clone()));
                new
            }
        };
        let columns = self.columns.iter().map(|(id, slot)| {
            let slot = match slot {
                Slot::Ready(vector) => Slot::Picked(vector.clone(), places.clone()),
                Slot::Unread(source, rows) => Slot::Unread(*source, narrow(rows)),
                Slot::Picked(vector, rows) => Slot::Picked(vector.clone(), narrow(rows)),
            };
            (*id, slot)
        });
        Self { len, columns: columns.collect(), parameters: self.parameters }
    }

    /// As [`Self::take`], for places that ascend without repeating.
    #[must_use]
    pub fn filter(self, places: Vec<u32>) -> Self {
        if places.len() == self.len { self } else { self.take(places) }
    }

    fn slot(&mut self, id: ColumnId) -> &mut Slot<'a> {
        let found = self.columns.iter_mut().find(|(column, _)| *column == id);
        &mut found.unwrap_or_else(|| panic!("the plan lost {id:?}")).1
    }
}
