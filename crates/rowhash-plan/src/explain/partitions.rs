//! EXPLAIN's phrases for partition elimination.

use rowhash_expr::Expr;

use super::{number, qualified};
use crate::bands::Bands;
use crate::steps::TableAccess;
use crate::{Action, Program};

/// What comes before the name of a table of which only some partitions are read.
pub fn reached(access: &TableAccess, conditions: &[Expr]) -> String {
    let bands = Bands::reached(access, access.narrowing(conditions).cloned());
    bands.as_ref().and_then(phrase).map_or(String::new(), |phrase| phrase + " of ")
}

/// The step of a DELETE that empties partitions.
pub fn emptied(action: &Action, program: &Program) -> Option<String> {
    let Action::Modify(modify) = action else { return None };
    let (whole, table) = (phrase(&modify.emptied(program)?)?, qualified(&modify.table));
    Some(format!(
        "do an all-AMPs DELETE of {whole} of {table}, without reading the segments that hold nothing else."
    ))
}

fn phrase(bands: &Bands) -> Option<String> {
    Some(match bands.partition_count()? {
        0 => "no partitions".into(),
        1 => "a single partition".into(),
        count => format!("{} partitions", number(count)),
    })
}
