//! How another node comes by a [`Scalar`]'s kernel, which is a closure and cannot be sent.
//!
//! A constructor that makes scalars first [records](Recipe::record) how it was called. The other node calls
//! it in the same way, and picks from what it makes the scalar with the same name and detail.
//!
//! Invariant: a kernel depends only on its recipe, the clock, and its arguments' types, attributes and
//! literal values. Nothing else of the arguments is recorded.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use rowhash_core::clustering::LevelCodes;
use rowhash_core::temporal::{IntervalType, Unit};
use rowhash_core::{AmpMap, Attributes, BucketBits, ColumnId, DataType, Result};
use serde::{Deserialize, Serialize};

use crate::functions::partition::{self, Leftovers, Range};
use crate::functions::{bytes, chain, character_set};
use crate::{Arithmetic, CastKind, Comparison, Expr, Scalar, TrimSide, build, moments, temporal};

/// A constructor, with what it takes besides expressions.
#[derive(Clone, Serialize, Deserialize)]
pub enum Recipe {
    Call(String),
    Cast { to: DataType, format: Option<String>, kind: CastKind },
    TryCast { to: DataType, format: Option<String> },
    Constrained(Attributes),
    Bound(Comparison, DataType),
    Chain(Vec<Arithmetic>),
    CaseN(Leftovers),
    RangeN(Vec<Range>, Leftovers),
    Partition(Vec<LevelCodes>, Vec<u64>, String),
    ConcatBytes,
    TrimBytes(TrimSide),
    Parts,
    Moment { degree: usize, is_square: bool, starts: Vec<usize> },
    Statistic { name: String, scales: [u8; 2] },
    TemporalArithmetic(Arithmetic),
    NegateInterval,
    Difference(IntervalType),
    Overlaps,
    Extract(Unit),
    ExtractZone(Unit),
    Local,
    Rezoned,
    Today { to: DataType, format: Option<String>, kind: CastKind },
}

/// One call of a constructor.
pub struct Origin {
    pub recipe: Recipe,
    pub args: Vec<Expr>,
    /// Set if the constructor read the clock.
    pub now: OnceLock<i64>,
}

thread_local! {
    /// The innermost constructor that is running.
    static RUNNING: RefCell<Option<Arc<Origin>>> = const { RefCell::new(None) };
    /// During a replay, the scalars made so far.
    static MADE: RefCell<Option<Vec<Scalar>>> = const { RefCell::new(None) };
}

/// Scalars that are made while this lives have its origin.
pub struct Recording {
    origin: Arc<Origin>,
    around: Option<Arc<Origin>>,
}

impl Recording {
    /// Gives `now` back.
    pub fn note_clock(&self, now: i64) -> i64 {
        *self.origin.now.get_or_init(|| now)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        RUNNING.set(self.around.take());
    }
}

impl Recipe {
    pub fn record<'a>(self, args: impl IntoIterator<Item = &'a Expr>) -> Recording {
        let stand_in = |arg: &Expr| {
            if arg.as_literal().is_some() {
                return arg.clone();
            }
            let mut attributes = arg.attributes.clone();
            // The character set follows from what is below the argument.
            if matches!(self, Self::Call(_)) && arg.data_type.is_text() {
                Arc::make_mut(attributes.get_or_insert_default()).character_set = Some(character_set(arg));
            }
            Expr { attributes, ..Expr::column(ColumnId(0), arg.data_type) }
        };
        let args = args.into_iter().map(stand_in).collect();
        let origin = Arc::new(Origin { recipe: self, args, now: OnceLock::new() });
        Recording { around: RUNNING.replace(Some(origin.clone())), origin }
    }

    /// The scalars that the constructor makes of `args`.
    pub fn replay(self, args: Vec<Expr>, now: i64) -> Result<Vec<Scalar>> {
        MADE.set(Some(Vec::new()));
        let outcome = self.construct(args, now);
        let made = MADE.take().unwrap_or_default();
        outcome.map(|()| made)
    }

    fn construct(self, args: Vec<Expr>, now: i64) -> Result<()> {
        let mut args = args.into_iter();
        let mut next = || args.next().unwrap_or_else(build::null);
        match self {
            // No scalar depends on the map.
            Self::Call(name) => {
                let map = AmpMap::new(1, BucketBits::default())?.into();
                build::call(&name, args.collect(), &map, &|| now)?
            }
            Self::Cast { to, format, kind } => build::cast_by(next(), to, format.as_deref(), kind)?,
            Self::TryCast { to, format } => build::try_cast_by(next(), to, format.as_deref())?,
            Self::Constrained(attributes) => build::constrained(next(), &attributes),
            Self::Bound(op, column) => build::bound_for(op, column, &next()).unwrap_or_else(build::null),
            Self::Chain(operators) => chain::one_node(next(), operators.into_iter().zip(args).collect())
                .map_err(|(_, error)| error)?,
            Self::CaseN(leftovers) => build::case_n(args.collect(), leftovers),
            Self::RangeN(ranges, leftovers) => build::range_n(next(), ranges, leftovers)?,
            Self::Partition(levels, weights, suffix) => partition::number(next(), levels, weights, suffix),
            Self::ConcatBytes => bytes::concat(args.collect())?,
            Self::TrimBytes(side) => bytes::trim(side, next(), args.next())?,
            Self::Parts => moments::parts(&Vec::from_iter(args.as_slice())).remove(0),
            Self::Moment { degree, is_square, starts } => {
                moments::of_sums(degree, is_square, starts, args.collect())
            }
            Self::Statistic { name, scales } => moments::statistic(&name, scales, args.collect())?,
            Self::TemporalArithmetic(operator) => temporal::arithmetic(operator, next(), next())?,
            Self::NegateInterval => temporal::negate(next())?,
            Self::Difference(fields) => temporal::difference(next(), next(), fields)?,
            Self::Overlaps => temporal::overlaps([next(), next()], [next(), next()])?,
            Self::Extract(unit) => temporal::extract(unit, next())?,
            Self::ExtractZone(unit) => temporal::extract_zone(unit, next())?,
            Self::Local => temporal::local(next()),
            Self::Rezoned => temporal::rezoned(next(), next(), || now)?,
            Self::Today { to, format, kind } => {
                temporal::with_today(next(), to, format.as_deref(), kind, || now)
            }
        };
        Ok(())
    }
}

/// The origin of a scalar that is made now.
pub fn running() -> Option<Arc<Origin>> {
    RUNNING.with_borrow(Clone::clone)
}

pub fn note_made(scalar: &Scalar) {
    MADE.with_borrow_mut(|made| made.iter_mut().for_each(|made| made.push(scalar.clone())));
}
