//! Long runs of operators, such as the sum of a thousand columns.
//!
//! Invariant: each step has the type and the errors that it would have alone, and the tree stays low
//! enough for every pass to recurse on it.

use std::rc::Rc;

use rowhash_core::{Batch, ColumnId, Error, Result};

use crate::kernel::{Operands, expand};
use crate::recipe::Recipe;
use crate::{Arithmetic, Evaluator, Expr, Scalar, build};

/// Up to this height a run is an ordinary tree, which the planner can see into.
const HEIGHT_MAX: usize = 48;

/// A longer run of `||` is one node, which copies each part once. A shorter one keeps its beginnings as
/// nodes, since one of them may be a key of GROUP BY.
const NESTED_PARTS_MAX: usize = 8;

const SO_FAR: ColumnId = ColumnId(0);
const TERM: ColumnId = ColumnId(1);

pub fn concat_chain(first: Expr, rest: Vec<Expr>) -> Result<Expr> {
    if rest.len() < NESTED_PARTS_MAX && stays_low(&first, rest.iter()) {
        return rest.into_iter().try_fold(first, build::concat);
    }
    build::function::concat_all([first].into_iter().chain(rest).collect())
}

/// Applies the operators from the left. An error comes with the place of its operator in `rest`.
pub fn arithmetic_chain(first: Expr, rest: Vec<(Arithmetic, Expr)>) -> Result<Expr, (usize, Error)> {
    if stays_low(&first, rest.iter().map(|(_, term)| term)) {
        return rest.into_iter().enumerate().try_fold(first, |left, (place, (operator, right))| {
            build::arithmetic(operator, left, right).map_err(|error| (place, error))
        });
    }
    one_node(first, rest)
}

pub fn one_node(first: Expr, rest: Vec<(Arithmetic, Expr)>) -> Result<Expr, (usize, Error)> {
    let (operators, terms): (_, Vec<_>) = rest.iter().map(|(operator, term)| (*operator, term)).unzip();
    let _recording = Recipe::Chain(operators).record([&first].into_iter().chain(terms));
    let (mut so_far, mut steps, mut detail) = (stand_in(&first, SO_FAR), Vec::new(), String::new());
    let mut args = vec![first];
    for (place, (operator, term)) in rest.into_iter().enumerate() {
        let step =
            build::arithmetic(operator, so_far, stand_in(&term, TERM)).map_err(|error| (place, error))?;
        so_far = stand_in(&step, SO_FAR);
        detail += &operator.to_string();
        steps.push(step);
        args.push(term);
    }
    let kernel = move |operands: Operands, _| {
        let whole = |at| expand(Rc::new(operands.vector(at).clone()), operands.len());
        let mut so_far = whole(0);
        for (at, step) in steps.iter().enumerate() {
            let mut batch = Batch::new(operands.len());
            batch.add(SO_FAR, so_far);
            batch.add(TERM, whole(at + 1));
            so_far = Evaluator::new(step).evaluate(&mut batch)?;
        }
        Ok(Rc::unwrap_or_clone(so_far))
    };
    Ok(Scalar::new("ARITHMETIC", detail, true, kernel).call(args, so_far.data_type))
}

fn stays_low<'a>(first: &Expr, mut rest: impl ExactSizeIterator<Item = &'a Expr>) -> bool {
    let room = HEIGHT_MAX.saturating_sub(rest.len());
    fits(first, room) && rest.all(|term| fits(term, room))
}

fn fits(expr: &Expr, height: usize) -> bool {
    height > 0 && expr.args.iter().all(|arg| fits(arg, height - 1))
}

fn stand_in(expr: &Expr, id: ColumnId) -> Expr {
    Expr { attributes: expr.attributes.clone(), ..Expr::column(id, expr.data_type) }
}
