//! The typed expression tree.
//!
//! Invariant: every conversion is an explicit [`Op::Cast`]. Operands that are compared with each
//! other have types that hash alike, so an equality of two columns is also a join on their hashes.

use std::sync::Arc;

use rowhash_core::{AmpMap, Attributes, ColumnId, DataType, Value};
use serde::{Deserialize, Serialize};

use crate::Scalar;

#[derive(Clone, Debug)]
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    pub data_type: DataType,
    /// Only binding reads them: a conversion that a FORMAT governs carries its own copy.
    pub attributes: Option<Arc<Attributes>>,
}

/// Attributes change no value, so `x (TITLE 'X')` is the `x` of a GROUP BY.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.data_type == other.data_type && self.op == other.op && self.args == other.args
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    Column(ColumnId),
    Literal(Value),
    /// A value supplied at each execution, counted from 0.
    Parameter(usize),
    /// Any number of conditions; chains are kept flat.
    And,
    Or,
    Not,
    /// A condition tried early, whose real test comes later: where it raises an error, every row passes.
    Tentative,
    IsNull,
    Compare(Comparison),
    /// Equality under which NULL equals NULL.
    NotDistinct,
    /// Whether the one argument is among these values, which are in its type's layout and scale.
    /// None of them is NULL.
    InList(Arc<[Value]>),
    /// Arguments: the text and the pattern.
    Like {
        escape: Option<char>,
    },
    /// Arguments: pairs of a condition and a result, then the ELSE result.
    Case,
    Coalesce,
    Arithmetic(Arithmetic),
    /// To the expression's type.
    Cast(CastKind),
    Call(Function),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CastKind {
    /// Written as CAST: long text is cut.
    Explicit,
    /// Added to make operands agree.
    Implicit,
    /// Storing into a column: cutting anything but blanks is an error.
    Assign,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Function {
    HashRow,
    HashBucket(Arc<AmpMap>),
    HashAmp(Arc<AmpMap>),
    HashBakAmp(Arc<AmpMap>),
    Extract(DateField),
    /// Moves a day that the month lacks back to the month's end.
    AddMonths,
    /// Fails on a day that the month lacks.
    AddMonthInterval,
    Concat,
    /// Arguments: the text, the start and perhaps a count.
    Substring,
    /// Arguments: the text and the character to remove.
    Trim(TrimSide),
    Upper,
    Lower,
    CharacterLength,
    /// Arguments: the text and what to find in it.
    Index,
    Abs,
    /// Bytes that are equal only for text, bytes or FLOATs that are the same in every bit. It has no name in SQL.
    Spelling,
    /// The first argument keeps its type, and is converted only to be compared with the second.
    NullIf,
    Scalar(Scalar),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateField {
    Year,
    Month,
    Day,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TrimSide {
    Both,
    Leading,
    Trailing,
}

impl Op {
    /// Whether the result is NULL whenever any argument is.
    pub fn is_strict(&self) -> bool {
        match self {
            Self::And | Self::Or | Self::IsNull | Self::NotDistinct | Self::Case | Self::Coalesce => false,
            Self::Tentative | Self::Call(Function::HashRow | Function::NullIf) => false,
            Self::Call(Function::Scalar(scalar)) => scalar.is_strict(),
            _ => true,
        }
    }

    pub(crate) fn is_volatile(&self) -> bool {
        matches!(self, Self::Call(Function::Scalar(scalar)) if scalar.is_volatile())
    }
}

impl Expr {
    pub fn new(op: Op, args: Vec<Self>, data_type: DataType) -> Self {
        Self { op, args, data_type, attributes: None }
    }

    #[must_use]
    pub fn with_attributes(self, attributes: Attributes) -> Self {
        Self { attributes: (attributes != Attributes::default()).then(|| attributes.into()), ..self }
    }

    /// The FORMAT that was declared for the value, if any.
    pub fn format(&self) -> Option<&str> {
        self.attributes.as_ref()?.format.as_deref()
    }

    pub fn column(id: ColumnId, data_type: DataType) -> Self {
        Self::new(Op::Column(id), Vec::new(), data_type)
    }

    pub fn literal(value: Value, data_type: DataType) -> Self {
        Self::new(Op::Literal(value), Vec::new(), data_type)
    }

    pub fn parameter(index: usize, data_type: DataType) -> Self {
        Self::new(Op::Parameter(index), Vec::new(), data_type)
    }

    pub fn has_parameters(&self) -> bool {
        matches!(self.op, Op::Parameter(_)) || self.args.iter().any(Self::has_parameters)
    }

    /// Whether it can differ between two evaluations on one row, as RANDOM does. It is then no
    /// constant though it uses no column, and a copy of it is not the same value.
    pub fn is_volatile(&self) -> bool {
        self.op.is_volatile() || self.args.iter().any(Self::is_volatile)
    }

    /// With literals for the parameters, folded.
    #[must_use]
    pub fn with_parameters(&self, values: &[Value]) -> Self {
        let mut expr = self.clone();
        expr.replace(&mut |part| match part.op {
            Op::Parameter(index) => Some(Self::literal(values[index].clone(), part.data_type)),
            _ => None,
        });
        if self.has_parameters() { expr.fold() } else { expr }
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(Value::Bool(value), DataType::Boolean)
    }

    /// A condition over operands whose types already agree.
    pub fn condition(op: Op, args: Vec<Self>) -> Self {
        Self::new(op, args, DataType::Boolean)
    }

    /// All of `conditions`; TRUE if there are none.
    pub fn and(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self::chain(Op::And, true, conditions)
    }

    /// Any of `conditions`; FALSE if there are none.
    pub fn or(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self::chain(Op::Or, false, conditions)
    }

    fn chain(op: Op, neutral: bool, conditions: impl IntoIterator<Item = Self>) -> Self {
        let mut args = Vec::new();
        for condition in conditions {
            match condition.op {
                Op::Literal(Value::Bool(value)) if value == neutral => {}
                Op::Literal(Value::Bool(_)) => return condition,
                _ if condition.op == op => args.extend(condition.args),
                _ => args.push(condition),
            }
        }
        match args.len() {
            0 => Self::boolean(neutral),
            1 => args.remove(0),
            _ => Self::condition(op, args),
        }
    }

    /// The conditions that this one ANDs together.
    pub fn into_conjuncts(self) -> Vec<Self> {
        match self.op {
            Op::And => self.args,
            Op::Literal(Value::Bool(true)) => Vec::new(),
            _ => vec![self],
        }
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        if let Op::Column(id) = self.op { Some(id) } else { None }
    }

    pub fn as_literal(&self) -> Option<&Value> {
        if let Op::Literal(value) = &self.op { Some(value) } else { None }
    }

    /// Calls `visit` on this expression and all below it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.args.iter().for_each(|arg| arg.walk(visit));
    }

    /// The columns used, with repeats.
    pub fn columns(&self) -> Vec<ColumnId> {
        let mut columns = Vec::new();
        self.walk(&mut |expr| columns.extend(expr.as_column()));
        columns
    }

    /// Replaces each outermost subexpression for which `replacement` gives another. Its attributes stay.
    pub fn replace(&mut self, replacement: &mut impl FnMut(&Self) -> Option<Self>) {
        match replacement(self) {
            Some(new) => *self = Self { attributes: self.attributes.take().or(new.attributes), ..new },
            None => self.args.iter_mut().for_each(|arg| arg.replace(replacement)),
        }
    }
}

impl Comparison {
    /// The comparison that holds with the operands exchanged.
    #[must_use]
    pub fn flipped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            same => same,
        }
    }

    #[must_use]
    pub fn negated(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
        }
    }
}
