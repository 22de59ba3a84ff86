//! The words every other layer speaks: types, values, vectors, collation, the row hash, the hash
//! map, table definitions and errors.

mod address;
mod arrivals;
pub mod browse;
pub mod calendar;
pub mod case;
pub mod clustering;
mod code;
pub mod collation;
pub mod collected;
mod error;
pub mod exact;
pub mod hash;
mod hash_map;
pub mod interrupt;
pub mod join_index;
mod lock_mode;
pub mod number;
pub mod object;
pub mod pg_type;
pub mod procedure;
pub mod rights;
pub mod simd;
pub mod table;
mod table_map;
pub mod temporal;
mod types;
mod value;
pub mod vector;

pub use address::RowAddress;
pub use arrivals::Arrivals;
pub use clustering::Clustering;
pub use code::Code;
pub use collation::Collation;
pub use error::{Error, Result};
pub use hash::{HashRange, RowHash};
pub use hash_map::{AmpId, AmpMap, Bucket, BucketBits, NodeId};
pub use interrupt::Interrupt;
pub use lock_mode::LockMode;
pub use table::{
    Attributes, CharacterSet, Check, ColumnDef, ColumnStats, Lifetime, PrimaryIndex, TableDef, TableId,
    TableKind, TableStats,
};
pub use table_map::{Sparse, TableMap};
pub use types::{DataType, Layout};
pub use value::Value;
pub use vector::{Batch, Bounds, ColumnId, Rows, Source, Values, Vector, VectorBuilder};
