//! An INSERT ... VALUES that is evaluated for many records at once.
//!
//! Invariant: a record gives the row, or the error, that the statement would give for it alone.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::rc::Rc;

use rowhash_core::{Batch, Code, ColumnId, Error, Layout, Result, Value, Vector, VectorBuilder};
use rowhash_expr::input::Fields;
use rowhash_expr::{Evaluator, Expr, Op, build};
use rowhash_plan::{Action, Locking, Modify, RowSource};

use super::records::{Fault, Split, Using};
use crate::statement::{Plan, Within};
use crate::transaction::Transaction;
use crate::write::Constraints;

/// Records that fail together are tried again in this many parts.
const PARTS: usize = 8;

pub struct Insertion {
    /// It has no source.
    pub modify: Modify,
    pub locking: Vec<Locking>,
    pub constraints: Constraints,
    /// For each of the table's columns. A field is the column whose id is its position.
    values: Vec<Expr>,
    /// For each of them, the field that it takes with no more than the column's own conversion.
    bare: Vec<Option<usize>>,
}

impl Insertion {
    /// Binds the request's first statement. `None` unless that is all of it, and inserts one row of values.
    pub fn of(transaction: &Transaction, using: &Using) -> Result<Option<Self>> {
        let types = Vec::from_iter(using.fields.iter().map(|field| field.data_type));
        let Action::Execute { definition, mut arguments } =
            Plan::new(transaction, &using.statement, &types, Within::Request)?.bound.action
        else {
            unreachable!("that is what USING is bound to")
        };
        let bound = Plan::new(transaction, &using.body()[0], &types, Within::Macro(&definition))?.bound;
        let (Action::Modify(modify), [_]) = (&bound.action, using.body()) else { return Ok(None) };
        let RowSource::Expressions(rows) = &modify.source else { return Ok(None) };
        let [row] = &rows[..] else { return Ok(None) };

        let column = |index: usize, data_type| Expr::column(ColumnId(index as u32), data_type);
        for argument in &mut arguments {
            argument.replace(&mut |it| parameter(it).map(|index| column(index, it.data_type)));
        }
        let mut values = row.clone();
        for value in &mut values {
            value.replace(&mut |it| parameter(it).map(|index| arguments[index].clone()));
        }
        let bare = values.iter().zip(&modify.table.columns).map(|(value, target)| {
            let field = value.columns().first()?.0 as usize;
            (build::assign(column(field, types[field]), target, true).ok()? == *value).then_some(field)
        });
        let bare = bare.collect();
        let constraints = Constraints::of_statement(modify, Some(&transaction.catalog()))?;
        let modify = Modify { source: RowSource::Values(Vec::new()), ..Modify::clone(modify) };
        Ok(Some(Self { modify, locking: bound.locking, constraints, values, bare }))
    }

    /// The rows of the records that have no fault, if there are any. It adds to the faults, and leaves them in order.
    pub fn rows(&self, split: &mut Split) -> Option<Vec<Vector>> {
        let mut records = Vec::from_iter(0..split.lines.len() as u32);
        if !split.faults.is_empty() {
            records.retain(|&it| split.faults.binary_search_by_key(&(it as usize), |it| it.record).is_err());
        }
        let evaluators = self.values.iter().map(|_| None).collect();
        let mut sieve = Sieve { insertion: self, split, evaluators, parts: Vec::new(), faults: Vec::new() };
        if !records.is_empty() {
            sieve.pass(&records);
        }
        let Sieve { mut parts, faults, .. } = sieve;
        split.faults.extend(faults);
        split.faults.sort_by_key(|fault| fault.record);
        if parts.len() <= 1 {
            return parts.pop();
        }
        let layouts = self.modify.table.columns.iter().map(|column| column.data_type.layout()).enumerate();
        Some(
            layouts
                .map(|(at, layout)| VectorBuilder::concat(layout, parts.iter().map(|it| &it[at])))
                .collect(),
        )
    }

    /// The first field that a column's value is made from.
    fn field_of(&self, position: usize) -> Option<usize> {
        self.values[position].columns().first().map(|id| id.0 as usize)
    }

    /// An identity column has no values yet, and a record that is refused must not use any up.
    fn check(&self, rows: &mut [Vector]) -> Result<(), (Option<usize>, Error)> {
        let table = &self.modify.table;
        let given = table.identity().map(|(position, rule)| {
            let stand_in = Vector::repeat(&Value::Exact(rule.start.into()), Layout::Exact, rows[0].len());
            (position, std::mem::replace(&mut rows[position], stand_in))
        });
        self.constraints.try_rows(rows).map_err(|error| {
            let refused = (0..rows.len()).find(|&at| !table.columns[at].nullable && rows[at].is_null(0));
            (refused.filter(|_| error.code() == Code::NullInNotNull).and_then(|at| self.field_of(at)), error)
        })?;
        given.into_iter().for_each(|(position, vector)| rows[position] = vector);
        Ok(())
    }
}

fn parameter(expr: &Expr) -> Option<usize> {
    if let Op::Parameter(index) = expr.op { Some(index) } else { None }
}

/// Finds the records at fault by trying ever fewer, which needs no knowledge of what can fail.
struct Sieve<'a> {
    insertion: &'a Insertion,
    split: &'a Split<'a>,
    /// For each of the table's columns, once it has needed one.
    evaluators: Vec<Option<Evaluator>>,
    /// The rows so far.
    parts: Vec<Vec<Vector>>,
    faults: Vec<Fault>,
}

impl Sieve<'_> {
    fn pass(&mut self, records: &[u32]) {
        match (self.evaluate(records), records) {
            (Ok(rows), _) => self.parts.push(rows),
            (Err((field, error)), &[record]) => {
                self.faults.push(Fault { record: record as usize, field, error })
            }
            _ => records.chunks(records.len().div_ceil(PARTS)).for_each(|part| self.pass(part)),
        }
    }

    /// An error comes with the field at fault, if one is.
    fn evaluate(&mut self, records: &[u32]) -> Result<Vec<Vector>, (Option<usize>, Error)> {
        let Self { insertion, split, evaluators, .. } = self;
        let spans = |field: usize| match split.field(field).spans {
            all if all.len() == records.len() => Cow::Borrowed(all),
            all => records.iter().map(|&record| all[record as usize]).collect(),
        };
        let (bytes, mut rows) = (split.field(0).bytes, Vec::with_capacity(evaluators.len()));
        for (position, (value, column)) in
            insertion.values.iter().zip(&insertion.modify.table.columns).enumerate()
        {
            let plain =
                insertion.bare[position].and_then(|it| Fields { bytes, spans: &spans(it) }.plain(column));
            if let Some(vector) = plain {
                rows.push(vector);
                continue;
            }
            let mut batch = Batch::new(records.len());
            for id in BTreeSet::from_iter(value.columns()) {
                batch.add(id, Fields { bytes, spans: &spans(id.0 as usize) }.texts());
            }
            let vector =
                evaluators[position].get_or_insert_with(|| Evaluator::new(value)).evaluate(&mut batch);
            drop(batch);
            rows.push(Rc::unwrap_or_clone(vector.map_err(|error| (insertion.field_of(position), error))?));
        }
        insertion.check(&mut rows).map(|()| rows)
    }
}
