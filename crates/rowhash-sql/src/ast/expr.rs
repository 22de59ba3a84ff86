//! Expressions and conditions.

use rowhash_core::{Attributes, Collation, DataType};

use super::*;

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    /// For an operator, the position of the operator itself.
    pub at: Position,
}

/// A negated predicate, such as NOT LIKE, is a `Not` above the plain one.
#[derive(Debug)]
pub enum ExprKind {
    Column {
        table: Option<Box<TableName>>,
        name: Name,
    },
    Null,
    /// DEFAULT, or an empty position, as a whole value of VALUES or SET.
    Default,
    /// Counted from 0 across the whole request.
    Parameter(usize),
    /// `:name`, a parameter of a macro.
    Variable(Name),
    Boolean(bool),
    /// As written, with its minus sign if it has one.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    /// Two or more values in parentheses.
    Row(Vec<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    Binary {
        operator: Operator,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// Two or more operators of one precedence, applied from the left. The last operator of a run is
    /// always a `Binary`, with the rest as its left operand, so a long run is not a high tree.
    Chain {
        first: Box<Expr>,
        rest: Vec<(Operator, Position, Expr)>,
    },
    IsNull(Box<Expr>),
    /// IS NOT DISTINCT FROM.
    NotDistinct(Box<Expr>, Box<Expr>),
    Between {
        operand: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
    },
    Test {
        test: Test,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// A test against ANY or ALL of a set. IN is `= ANY`.
    Quantified {
        test: Test,
        left: Box<Expr>,
        all: bool,
        set: Set,
    },
    Exists(Box<Query>),
    Subquery(Box<Query>),
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Convert {
        operand: Box<Expr>,
        conversion: Box<Conversion>,
    },
    /// The operand of a [`Conversion`] that is in doubt: either the call, or the column of that name.
    CallOrColumn {
        call: Box<Expr>,
        doubt: Box<Doubt>,
    },
    RangeN(Box<RangeN>),
    CaseN {
        conditions: Vec<Expr>,
        leftovers: Leftovers,
    },
    Analytic(Box<Analytic>),
    Temporal(Box<Temporal>),
    Trim {
        side: TrimSide,
        character: Option<Box<Expr>>,
        operand: Box<Expr>,
    },
    /// The name is in upper case. SUBSTRING, POSITION and TRANSLATE have their arguments in the order
    /// written, the words of the last as text.
    Call {
        name: String,
        arguments: Vec<Expr>,
    },
    MappedAmp(Box<MappedAmp>),
}

/// HASHAMP or HASHBAKAMP with a MAP.
#[derive(Debug)]
pub struct MappedAmp {
    /// In upper case.
    pub function: String,
    pub bucket: Option<Expr>,
    pub map: MapChoice,
}

#[derive(Debug)]
pub enum Set {
    List(Vec<Expr>),
    /// The list of an IN with items such as `1 TO 5`, whose ends may come in either order.
    Ranges {
        values: Vec<Expr>,
        ranges: Vec<[Expr; 2]>,
    },
    Query(Box<Query>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    /// NOT LIKE is a test of its own, because a quantifier applies to the negation.
    Like {
        negated: bool,
        escape: Option<char>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Concatenate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrimSide {
    Both,
    Leading,
    Trailing,
}

/// A type, attributes or both: what follows AS in CAST, stands in a postfix cast or defines a column.
#[derive(Clone, Debug, Default)]
pub struct Phrases {
    pub data_type: Option<DataType>,
    pub collation: Option<Collation>,
    pub attributes: Attributes,
}

#[derive(Debug)]
pub struct Conversion {
    pub form: ConversionForm,
    pub phrases: Phrases,
    pub named: Option<Name>,
    /// If this turns out to be a call, nothing is converted.
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConversionForm {
    Cast,
    TryCast,
    /// Teradata's own syntax, as in `x (INTEGER)`.
    Postfix,
}

/// `name (word ...)`, which reads both as a conversion and as a call: `x (DATE)`, `YEAR(DATE)`.
#[derive(Debug)]
pub struct Doubt {
    pub name: Name,
    pub word: Name,
}

#[derive(Debug)]
pub struct RangeN {
    pub operand: Expr,
    pub ranges: Vec<Range>,
    pub leftovers: Leftovers,
}

/// What follows ADD RANGE or DROP RANGE.
#[derive(Debug, Default)]
pub struct RangeList {
    pub ranges: Vec<Range>,
    pub leftovers: Leftovers,
}

/// `low [AND high] [EACH step]`.
#[derive(Debug)]
pub struct Range {
    /// `None` stands for `*`.
    pub low: Option<Expr>,
    pub high: RangeEnd,
    pub step: Option<Expr>,
}

#[derive(Debug)]
pub enum RangeEnd {
    At(Expr),
    /// `*`.
    Open,
    /// Not written: the range ends just before the next.
    Next,
}

/// The places after the last range or condition, counted from 1, that RANGE_N and CASE_N give to what
/// matches nothing and to what is unknown. Without a place the result is NULL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leftovers {
    pub unmatched: Option<u8>,
    pub unknown: Option<u8>,
}

impl Conversion {
    pub fn new(form: ConversionForm, phrases: Phrases) -> Self {
        Self { form, phrases, named: None, doubt: None }
    }
}

impl Expr {
    /// The name that a NAMED phrase gives to the whole expression.
    pub fn named(&self) -> Option<&Name> {
        let ExprKind::Convert { operand, conversion } = &self.kind else { return None };
        conversion.named.as_ref().or_else(|| operand.named())
    }
}
