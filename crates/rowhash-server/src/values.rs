//! Teradata's values in PostgreSQL's text and binary forms.

use std::ops::Range;

use bytes::BytesMut;
use rowhash_core::{DataType, Result, Vector};
use rowhash_engine::Parameter;

/// The type that a parameter's oid declares. `None` for 0 and `unknown`.
pub fn declared_type(oid: u32) -> Result<Option<DataType>> {
    todo!()
}

/// `oid` is what the client declared or was told, and `data_type` what the statement was described with.
pub fn parameter(bytes: Option<&[u8]>, is_binary: bool, oid: u32, data_type: DataType) -> Result<Parameter> {
    todo!()
}

/// Appends a DataRow message for each of `rows`. There is an `are_binary` for each column.
pub fn write_rows(
    columns: &[(String, DataType)],
    are_binary: &[bool],
    chunk: &[Vector],
    rows: Range<usize>,
    out: &mut BytesMut,
) -> Result<()> {
    todo!()
}
