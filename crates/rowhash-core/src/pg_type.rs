//! The PostgreSQL type that stands for each of ours, on the wire and in `pg_catalog`.

use crate::DataType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PgType {
    pub oid: u32,
    /// In bytes, or -1 if it varies.
    pub size: i16,
    /// PostgreSQL's typmod, or -1.
    pub modifier: i32,
}

impl PgType {
    pub fn of(data_type: DataType) -> Self {
        todo!()
    }
}
