//! A procedure's cursors, and the result sets that they become.
//!
//! Invariant: a cursor gives the rows as they were when it was opened, whatever is changed or rolled back since.

use rowhash_core::{Code, ColumnDef, DataType, Error, Result, Rows, Value, Vector};
use rowhash_sql::ast::{CursorSource, Operand, Recipient, StepKind, Variable};

use super::Frame;
use super::condition::Stop;
use super::value::Typed;
use crate::prepared::describe::Columns;
use crate::statement::Within;
use crate::{Cursor, ResultSet};

/// Rows that are read one at a time.
pub struct Opened {
    cursor: Cursor,
    /// Those fetched from `cursor` and not yet read. If it `scrolls`, also those before them.
    chunks: Vec<Vec<Vector>>,
    /// The chunk and the row that are next.
    next: (usize, usize),
    scrolls: bool,
    /// Result sets come in this order.
    order: u64,
}

pub struct Returned {
    pub rows: Cursor,
    pub recipient: Recipient,
    order: u64,
    /// It is from a procedure that this one called, and is not among its DYNAMIC RESULT SETS.
    is_passed_on: bool,
}

/// Of those that are passed on. A loop could otherwise fill the memory with them.
const PASSED_ON_MAX: usize = 256;

impl Opened {
    pub fn new(cursor: Cursor) -> Self {
        Self { cursor, chunks: Vec::new(), next: (0, 0), scrolls: false, order: 0 }
    }

    pub fn typed(&self, column: usize) -> Typed<'_> {
        (self.cursor.columns[column].1, self.cursor.formats[column].as_deref())
    }

    pub fn columns(&self) -> Vec<ColumnDef> {
        let column = |((name, data_type), format): (&(String, DataType), &Option<String>)| {
            let mut def = ColumnDef::new(name, *data_type);
            def.attributes.format.clone_from(format);
            def
        };
        self.cursor.columns.iter().zip(&*self.cursor.formats).map(column).collect()
    }

    pub fn next_row(&mut self) -> Result<Option<std::vec::IntoIter<Value>>> {
        if self.chunks.get(self.next.0).is_some_and(|chunk| chunk[0].len() == self.next.1) {
            self.next = (self.next.0 + 1, 0);
        }
        if self.next.0 == self.chunks.len() {
            if !self.scrolls {
                (self.chunks, self.next) = (Vec::new(), (0, 0));
            }
            self.chunks.extend(self.cursor.fetch()?);
        }
        let Some(chunk) = self.chunks.get(self.next.0) else { return Ok(None) };
        self.next.1 += 1;
        Ok(Some(Vec::from_iter(chunk.iter().map(|column| column.value(self.next.1 - 1))).into_iter()))
    }

    /// Must be asked before any row is read.
    pub fn has_several(&mut self) -> Result<bool> {
        self.chunks.extend(self.cursor.fetch()?);
        Ok(self.chunks.first().is_some_and(|first| first[0].len() > 1) || self.cursor.fetch()?.is_some())
    }

    /// The rows that have not been read.
    fn rest(mut self) -> Result<Cursor> {
        if self.chunks.is_empty() {
            return Ok(self.cursor);
        }
        let mut chunks = self.chunks.split_off(self.next.0);
        for column in chunks.iter_mut().take(1).flatten() {
            *column = column.take(&Rows::Range(self.next.1 as u32..column.len() as u32));
        }
        chunks.retain(|chunk| !chunk[0].is_empty());
        let rest = self.cursor.collect()?;
        chunks.extend(rest.chunks);
        Ok(ResultSet { chunks, ..rest }.into())
    }
}

impl Frame<'_> {
    /// Runs a cursor's query. Unless it is a FOR loop's, that sees the variables of the block that declares it.
    pub(super) fn rows_of(
        &mut self,
        cursor: usize,
        using: &[Operand],
        is_for_loop: bool,
    ) -> Result<Opened, Stop> {
        let definition = &self.tree.cursors[cursor];
        match &definition.source {
            CursorSource::Prepared(site) => self.dynamic_query(*site, using),
            CursorSource::Query(_) if !using.is_empty() => {
                Err(Error::new(Code::ParameterCount, "only a cursor for a dynamic statement takes USING")
                    .into())
            }
            CursorSource::Query(query) if is_for_loop => self.named_query(query, definition.site),
            CursorSource::Query(query) => {
                let own = std::mem::replace(&mut self.variables, self.cursors[cursor].0.clone());
                let rows = self.query(query, definition.site);
                self.variables = own;
                rows
            }
        }
    }

    pub(super) fn open(&mut self, cursor: usize, using: &[Operand]) -> Result<(), Stop> {
        let definition = &self.tree.cursors[cursor];
        if self.cursors[cursor].1.is_some() {
            return Err(Error::new(
                Code::CursorOpen,
                format!("cursor \"{}\" is already open", definition.name),
            )
            .into());
        }
        let mut rows =
            Opened { scrolls: definition.scrolls, order: self.opened, ..self.rows_of(cursor, using, false)? };
        // ACTIVITY_COUNT tells how many there are. They count against the memory budget until they are read.
        rows.cursor = rows.cursor.computed().map_err(Stop::failure)?;
        self.succeed(rows.cursor.rows_waiting() as u64);
        (self.cursors[cursor].1, self.opened) = (Some(rows), self.opened + 1);
        Ok(())
    }

    fn take_open(&mut self, cursor: usize) -> Result<Opened> {
        let name = &self.tree.cursors[cursor].name;
        self.cursors[cursor]
            .1
            .take()
            .ok_or_else(|| Error::new(Code::CursorNotOpen, format!("cursor \"{name}\" is not open")))
    }

    pub(super) fn fetch(&mut self, cursor: usize, is_first: bool, into: &[Variable]) -> Result<(), Stop> {
        let mut rows = self.take_open(cursor)?;
        if is_first {
            rows.next = (0, 0);
        }
        let outcome = self.store_row(&mut rows, into);
        self.cursors[cursor].1 = Some(rows);
        outcome.map(|()| self.succeed(1))
    }

    /// Gives the next row to the variables: to all of them, or to none.
    pub(super) fn store_row(&mut self, rows: &mut Opened, into: &[Variable]) -> Result<(), Stop> {
        let width = rows.cursor.columns.len();
        if width != into.len() {
            let code = if width < into.len() { Code::TooFewValues } else { Code::TooManyValues };
            return Err(
                Error::new(code, format!("INTO names {} variables for {width} columns", into.len())).into()
            );
        }
        let row = rows.next_row()?.ok_or_else(Stop::no_data)?;
        let convert = |(column, value)| self.converted(&into[column], value, rows.typed(column), false);
        let assigned = row.enumerate().map(convert).collect::<Result<Vec<_>>>()?;
        assigned.into_iter().for_each(|(place, value)| self.values[place] = value);
        Ok(())
    }

    pub(super) fn close(&mut self, cursor: usize) -> Result<(), Stop> {
        self.take_open(cursor)?;
        self.succeed(0);
        Ok(())
    }

    /// At the end of its block. One WITH RETURN that is still open becomes a result set, if there is room for it.
    pub(super) fn retire(&mut self, cursor: usize) -> Result<()> {
        let Some((rows, recipient)) = self.cursors[cursor].1.take().zip(self.tree.cursors[cursor].returns_to)
        else {
            return Ok(());
        };
        self.results.push(Returned { order: rows.order, rows: rows.rest()?, recipient, is_passed_on: false });
        self.results.sort_by_key(|result| result.order);
        let mut room = 0..self.tree.result_sets;
        self.results.retain(|result| result.is_passed_on || room.next().is_some());
        Ok(())
    }

    /// Takes the result sets that a procedure which this one has called returns TO CLIENT.
    pub(super) fn pass_on(&mut self, results: Vec<Returned>) -> Result<()> {
        if self.results.len() + results.len() > PASSED_ON_MAX {
            return Err(Error::new(Code::Limit, format!("a CALL gives at most {PASSED_ON_MAX} result sets")));
        }
        for result in results {
            self.results.push(Returned { order: self.opened, is_passed_on: true, ..result });
            self.opened += 1;
        }
        Ok(())
    }

    /// The columns of its only cursor WITH RETURN, if the outermost block declares that and its query is written out.
    pub(super) fn only_result(&mut self) -> Result<Columns> {
        let tree = self.tree;
        let mut returned = tree.cursors.iter().enumerate().filter(|(_, cursor)| cursor.returns_to.is_some());
        let (Some((number, only)), None, StepKind::Block(block)) =
            (returned.next(), returned.next(), &tree.body.kind)
        else {
            return Ok(None);
        };
        let (CursorSource::Query(query), true) = (&only.source, block.cursors.contains(&number)) else {
            return Ok(None);
        };
        let variables = self.block_variables(block, tree.body.site)?;
        let within = Within::Procedure { variables: &variables, is_for_loop: false };
        let plans = &mut self.sites.at(only.site, &variables).plans;
        Ok(plans.current(self.session.transaction()?, query, &[], within)?.columns())
    }
}
