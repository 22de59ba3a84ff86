//! What HELP, SHOW and the dictionary views tell of objects, in Teradata's codes and layouts.

mod definition;
mod facts;
mod listing;
pub mod statistics;

use self::definition::create_table;
pub use self::definition::name as sql_name;
pub(crate) use self::definition::{create_map, quoted};
pub use self::facts::{
    ColumnFacts, IndexFacts, indexes, is_missing_view, kind_code, request_text, view_ending,
};
pub use self::listing::{CODE, COMMENT, COUNT, Cell, Lister, MOMENT, NAME, SHORT, SIZE, pieces, yes_no};
