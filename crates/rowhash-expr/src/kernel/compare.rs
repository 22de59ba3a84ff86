//! Comparisons of two vectors in one layout and at one scale.

use rowhash_core::{Collation, Values, Vector, simd};

use super::text::{first_words, unfolded_bits};
use super::{Operands, texts, zip};
use crate::Comparison::{self, Eq, Ge, Gt, Le, Lt, Ne};

pub fn compare(op: Comparison, operands: Operands, collation: Collation) -> Vector {
    let holds = match (operands.values(0), operands.values(1)) {
        (Values::Int(left, _), Values::Int(right, _)) => ordered(op, left, right),
        (Values::Float(left), Values::Float(right)) => ordered(op, left, right),
        (Values::Bool(left), Values::Bool(right)) => ordered(op, left, right),
        (Values::Text(_), _) => ordered(op, &text_orders(&operands, collation), &[0]),
        _ => ordered(op, &operands.vectors[0].widened(), &operands.vectors[1].widened()),
    };
    operands.finish(Values::Bool(holds))
}

/// The first words of two texts settle most comparisons, with no branch.
fn text_orders(operands: &Operands, collation: Collation) -> Vec<i8> {
    const OPEN: i8 = 2;
    let [left, right] = [0, 1].map(|operand| first_words(texts(operands.vectors[operand]), collation));
    let unfolded = unfolded_bits(collation);
    let orders =
        zip(&left.0, &right.0, move |a, b| if (a | b) & unfolded == 0 { a.cmp(&b) as i8 } else { OPEN });
    let is_longer = zip(&left.1, &right.1, |a, b| a | b);
    let mut orders =
        zip(&orders, &is_longer, |order, is_longer| if (order == 0) & is_longer { OPEN } else { order });
    let (left, right) = (operands.texts(0), operands.texts(1));
    for row in simd::positions(&simd::map(&orders, |order| order == OPEN)) {
        orders[row as usize] = collation.compare(left(row as usize), right(row as usize)) as i8;
    }
    orders
}

/// Two loops serve all six comparisons, which is sound because no value is NaN.
fn ordered<T: Copy + PartialOrd>(op: Comparison, left: &[T], right: &[T]) -> Vec<bool> {
    let negate = matches!(op, Ne | Le | Ge);
    let (left, right) = if matches!(op, Gt | Le) { (right, left) } else { (left, right) };
    match op {
        Eq | Ne => zip(left, right, move |a, b| (a == b) ^ negate),
        Lt | Le | Gt | Ge => zip(left, right, move |a, b| (a < b) ^ negate),
    }
}

/// Equality under which NULL equals NULL.
pub fn not_distinct(left: &Vector, right: &Vector, collation: Collation) -> Vector {
    let mut equal = truth(compare(Eq, Operands::new([left, right]), collation));
    if let (Some(left), Some(right)) = (&left.nulls, &right.nulls) {
        equal = zip(&equal, &zip(left, right, |a, b| a & b), |equal, both_null| equal | both_null);
    }
    Values::Bool(equal).into()
}

/// Where a condition is TRUE, as opposed to FALSE or NULL.
pub fn truth(condition: Vector) -> Vec<bool> {
    match condition {
        Vector { values: Values::Bool(values), nulls: None } => values,
        Vector { values: Values::Bool(values), nulls: Some(nulls) } => {
            simd::zip(&values, &nulls, |value, null| value & !null)
        }
        _ => unreachable!("the operand is a condition"),
    }
}
