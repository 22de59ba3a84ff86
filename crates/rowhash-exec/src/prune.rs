//! Finds the bands that a scan must read, from its conditions and from the keys that joins send it.

use rowhash_core::vector::IntSet;
use rowhash_core::{Bounds, DataType, Value};
use rowhash_expr::{Comparison, Expr, Op};
use rowhash_plan::bands::{Bands, TRIED_MAX};
use rowhash_plan::steps::{Input, KeyFilter, Relation};

use crate::key_filter::KeySet;
use crate::run::Context;
use crate::spool::Loaded;

/// `None` if it reads them all.
pub fn bands(input: &Input, context: &Context) -> Option<Bands> {
    let Relation::Table(access) = &input.relation else { return None };
    access.table.clustering.as_ref()?;
    let filters = context.key_filters(input).filter(|filter| access.is_banded_by(filter.column));
    let joined = filters.filter_map(|filter| as_condition(filter, context));
    Bands::reached(access, access.narrowing(&input.conditions).cloned().chain(joined))
}

/// The list of the keys if they are few, and otherwise their bounds.
fn as_condition(filter: &KeyFilter, context: &Context) -> Option<Expr> {
    let (spool, column) = (context.spool(filter.spool), context.program.columns.expr(filter.column));
    let listed: Vec<Value> = match spool.keys(filter.key, context) {
        KeySet::Values(set) => match members(set) {
            Some(members) => members,
            None => return Some(between(column, set.bounds())),
        },
        _ if spool.len() <= TRIED_MAX => {
            let loaded = Loaded::new(&spool.chunks(), context).ok()?;
            let keys = loaded
                .slices()
                .into_iter()
                .flat_map(|(chunk, rows)| rows.map(|row| chunk.column(filter.key).value(row as usize)));
            keys.filter(|key| *key != Value::Null).collect()
        }
        KeySet::Hashes { .. } => return Some(between(column, spool.bounds(filter.key)?)),
    };
    Some(Expr::condition(Op::InList(listed.into()), vec![column]))
}

/// `None` if they are many.
fn members(set: &IntSet) -> Option<Vec<Value>> {
    let mut members = Vec::new();
    for (at, &word) in set.words().iter().enumerate().filter(|(_, word)| **word != 0) {
        let bits = (0..u32::BITS).filter(|bit| word >> bit & 1 == 1);
        let first = i128::from(set.bounds().min) + at as i128 * i128::from(u32::BITS);
        members.extend(bits.map(|bit| Value::Exact(first + i128::from(bit))));
        if members.len() > TRIED_MAX {
            return None;
        }
    }
    Some(members)
}

fn between(column: Expr, Bounds { min, max }: Bounds) -> Expr {
    Expr::and([(Comparison::Ge, min), (Comparison::Le, max)].map(|(comparison, bound)| {
        let bound = Expr::literal(Value::Exact(bound.into()), DataType::BigInt);
        Expr::condition(Op::Compare(comparison), vec![column.clone(), bound])
    }))
}
