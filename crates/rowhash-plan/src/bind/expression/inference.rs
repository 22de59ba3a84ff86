//! Finds the types of parameters that have none, from where they stand.
//!
//! Such a parameter is bound with the type of a bare NULL, which every constructor converts to what it needs.
//! The conversion then tells the type. Where it would not, as in arithmetic, the other operand does.
//!
//! Invariant: a type found here is only a proposal. A statement is bound again with the types of its values.

use std::cell::RefCell;

use rowhash_core::temporal::{FRACTION_MAX, IntervalType, Unit};
use rowhash_core::{ColumnId, DataType};
use rowhash_expr::{Arithmetic, Expr, Function, Op};
use rowhash_sql::ast::Statement;

use crate::Catalog;
use crate::bind::{Binder, bind_statement};

/// Binding stops at the first place that needs a type, and then starts again with those found so far.
const ROUNDS_MAX: usize = 32;
const TEXT: DataType = DataType::var_char(DataType::LENGTH_MAX);

pub struct Inference {
    types: Vec<Option<DataType>>,
    /// The columns that are just such a parameter, as in `INSERT ... SELECT $1`.
    columns: Vec<(ColumnId, usize)>,
}

/// Fills in those of `types` that `statement` implies. Its faults are left for binding to report.
pub fn infer_parameters(statement: &Statement, catalog: &dyn Catalog, types: &mut Vec<Option<DataType>>) {
    for _ in 0..ROUNDS_MAX {
        let known: Vec<_> = types.iter().map(|known| known.unwrap_or(DataType::Null)).collect();
        let inference = RefCell::new(Inference { types: types.clone(), columns: Vec::new() });
        let binder = Binder { inference: Some(&inference), ..Binder::new(catalog, &known) };
        let _ = bind_statement(statement, binder);
        let before = std::mem::replace(types, inference.into_inner().types);
        if before == *types || !types.contains(&None) {
            break;
        }
    }
}

impl Inference {
    /// The parameter that `expr` is, if that had no type when this round began.
    fn untyped(&self, expr: &Expr) -> Option<usize> {
        match expr.op {
            Op::Parameter(index) if expr.data_type == DataType::Null => Some(index),
            Op::Column(id) => self.columns.iter().find(|(column, _)| *column == id).map(|&(_, index)| index),
            _ => None,
        }
    }

    fn propose(&mut self, expr: &Expr, data_type: DataType) {
        let data_type = match data_type {
            DataType::Null => return,
            _ if data_type.is_text() => TEXT,
            _ if data_type.is_bytes() => DataType::VarByte { length: DataType::LENGTH_MAX },
            _ => data_type,
        };
        if let Some(index) = self.untyped(expr) {
            self.types[index].get_or_insert(data_type);
        }
    }

    /// Reads the conversions below `expr`.
    fn read(&mut self, expr: &Expr) {
        for arg in &expr.args {
            let Some(parameter) = converted(arg) else {
                self.read(arg);
                continue;
            };
            let is_like_others =
                |other: &Expr| converted(other).is_none() && other.data_type == arg.data_type;
            let is_function =
                matches!(expr.op, Op::Arithmetic(_) | Op::Call(Function::Abs | Function::Scalar(_)));
            let data_type = match arg.data_type {
                // That is what a bare NULL becomes where any number will do.
                DataType::Integer if is_function && !expr.args.iter().any(is_like_others) => DataType::Number,
                other => widened(other),
            };
            self.propose(parameter, data_type);
        }
    }
}

/// The parameter with no type that `expr` converts.
fn converted(expr: &Expr) -> Option<&Expr> {
    let (Op::Cast(_), [operand]) = (&expr.op, &expr.args[..]) else { return None };
    let is_untyped = matches!(operand.op, Op::Parameter(_)) && operand.data_type == DataType::Null;
    if is_untyped { Some(operand) } else { converted(operand) }
}

/// The small types are mostly those of literals, which say nothing of how large a parameter may be.
fn widened(data_type: DataType) -> DataType {
    if matches!(data_type, DataType::ByteInt | DataType::SmallInt) { DataType::Integer } else { data_type }
}

impl Binder<'_> {
    fn infer(&self, look: impl FnOnce(&mut Inference)) {
        if let Some(inference) = self.inference {
            look(&mut inference.borrow_mut());
        }
    }

    /// Whether the parameter's type is being sought.
    pub(super) fn is_untyped(&self, index: usize) -> bool {
        self.inference.is_some() && self.parameter_types.get(index) == Some(&DataType::Null)
    }

    /// `expr` is about to become a `data_type`.
    pub(in crate::bind) fn expect(&self, expr: &Expr, data_type: DataType) {
        self.infer(|inference| inference.propose(expr, data_type));
    }

    /// The two are about to be compared.
    pub(in crate::bind) fn expect_alike(&self, left: &Expr, right: &Expr) {
        self.infer(|inference| {
            for (one, other) in [(left, right), (right, left)] {
                if inference.untyped(other).is_none() {
                    let is_literal = other.as_literal().is_some();
                    inference
                        .propose(one, if is_literal { widened(other.data_type) } else { other.data_type });
                }
            }
        });
    }

    /// The column `id` of a select list is about to be compared or united with a value of type `other`.
    pub(in crate::bind) fn expect_column(&self, id: ColumnId, other: DataType) {
        self.infer(|inference| inference.propose(&self.columns.expr(id), widened(other)));
    }

    /// They are about to be the operands of `operator`.
    pub(super) fn expect_operands(&self, operator: Arithmetic, left: &Expr, right: &Expr) {
        let span = IntervalType {
            first: Unit::Day,
            last: Unit::Second,
            precision: IntervalType::PRECISION_MAX,
            fraction: FRACTION_MAX,
        };
        let is_sum = matches!(operator, Arithmetic::Add | Arithmetic::Subtract);
        self.infer(|inference| {
            for (one, other) in [(left, right), (right, left)] {
                let data_type = match other.data_type {
                    _ if inference.untyped(other).is_some() => continue,
                    DataType::Date if operator == Arithmetic::Subtract && std::ptr::eq(one, left) => {
                        DataType::Date
                    }
                    DataType::Date => DataType::Integer,
                    DataType::Time { .. } => DataType::Interval(IntervalType { first: Unit::Hour, ..span }),
                    DataType::Timestamp { .. } => DataType::Interval(span),
                    DataType::Interval(_) if is_sum => {
                        DataType::Timestamp { precision: FRACTION_MAX, zoned: false }
                    }
                    number if number.is_numeric() => widened(number),
                    _ => DataType::Number,
                };
                inference.propose(one, data_type);
            }
        });
    }

    /// `expr` has just been built.
    pub(super) fn read_conversions(&self, expr: &Expr) {
        self.infer(|inference| inference.read(expr));
    }

    /// `id` has just been made for `expr`.
    pub(in crate::bind) fn note_column(&self, id: ColumnId, expr: &Expr) {
        self.infer(|inference| {
            let index = inference.untyped(converted(expr).unwrap_or(expr));
            inference.columns.extend(index.map(|index| (id, index)));
        });
    }
}
