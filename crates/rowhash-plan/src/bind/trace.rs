//! Global temporary trace tables, and SET SESSION FUNCTION TRACE.
//!
//! Invariant: a trace table takes any row that starts with an AMP and a sequence number, so recording a step
//! breaks no rule.

use rowhash_core::rights::Rights;
use rowhash_core::{Code, DataType, Result, TableDef};
use rowhash_sql::ast::{CreateTable, TableName};

use super::{Binder, limits};
use crate::Trace;

const MASK_CHARACTERS_MAX: usize = 256;

pub(super) fn validate(table: &TableDef, create: &CreateTable) -> Result<()> {
    if !table.is_trace {
        return Ok(());
    }
    let (columns, at) = (&table.columns, create.table.name.at);
    let types = columns.iter().map(|column| column.data_type);
    if !types.take(2).eq([DataType::Byte { length: 2 }, DataType::Integer]) {
        let error = at.error(Code::Syntax, "a trace table's first two columns are a BYTE(2) and an INTEGER");
        return Err(error.hint("They get the AMP's number and a sequence number."));
    }
    let barred = [
        (create.copy.is_some(), "AS"),
        (!create.elements.keys.is_empty(), "an index clause or a key"),
        (!table.partitioning.is_empty(), "PARTITION BY"),
        (!table.checks.is_empty() || !table.references.is_empty(), "a constraint"),
        (columns.iter().any(|column| column.default.is_some()), "a DEFAULT"),
        (table.identity().is_some(), "an identity column"),
        (columns[2..].iter().any(|column| !column.nullable), "NOT NULL after its second column"),
        (table.declared_fallback() == Some(true), "FALLBACK"),
        (table.sparse.is_some(), "a sparse map"),
    ];
    let found = barred.into_iter().find(|(is_there, _)| *is_there);
    found.map_or(Ok(()), |(_, what)| Err(at.error(Code::Syntax, format!("a trace table cannot have {what}"))))
}

impl Binder<'_> {
    pub(super) fn trace(&self, mask: &str, name: &TableName) -> Result<Trace> {
        let (table, at) = (self.stored_table(name, Rights::INSERT)?, name.name.at);
        limits::check(mask.chars().count(), MASK_CHARACTERS_MAX, "characters after USING", at)?;
        if !table.is_trace {
            let error = at.error(Code::Syntax, format!("\"{}\" is not a trace table", table.name));
            return Err(error.hint("Make one with CREATE GLOBAL TEMPORARY TRACE TABLE."));
        }
        Ok(Trace { table: table.id, mask: mask.into() })
    }
}
