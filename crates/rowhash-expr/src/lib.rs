//! Typed expressions, Teradata's rules for their types, and the one evaluator that runs them.
//!
//! [`build`] makes an [`Expr`], and an [`Evaluator`] runs it on batch after batch. Constant folding
//! uses the same evaluator, and loaders the same conversions, so each rule is written once.

pub mod build;
mod cast;
mod display;
mod eval;
mod expr;
mod fold;
mod functions;
pub mod input;
mod kernel;
pub mod moments;
mod recipe;
mod scalar;
pub mod temporal;
mod wire;

pub use cast::{cast, cast_for_column, cast_lossless};
pub use eval::Evaluator;
pub use expr::{Arithmetic, CastKind, Comparison, DateField, Expr, Function, Op, TrimSide};
pub use functions::partition;
pub use scalar::Scalar;
