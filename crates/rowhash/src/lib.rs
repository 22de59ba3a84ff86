//! A shared-nothing SQL warehouse that works as Teradata does, to embed in a Rust program.
//!
//! | To | Use |
//! |---|---|
//! | Open a database | [`Database::open`], or [`Database::temporary`] |
//! | Run SQL | A [`Session`] for each thread, and [`Session::execute`] |
//! | Give it values | [`Session::prepare`], then [`Session::run`] or [`Session::query`] with [`params!`] |
//! | Read a result | [`ResultSet::iter`] for rows, or [`ResultSet::to_arrow`] for batches |
//! | Add many rows | [`load_batches`] for Arrow, or [`load_files`] for CSV, JSON and Parquet |
//! | Write a result to a file | [`export::Export`] |
//! | Choose a primary index | [`load::advise_files`], or [`advisor::keys::advise_table`] |
//! | Use a server instead | [`Remote::connect`] |
//!
//! ```
//! use rowhash::{Database, Date, Decimal, Options, params};
//!
//! let database = Database::temporary(&Options::default())?;
//! let mut session = database.session();
//! session.execute(
//!     "CREATE TABLE employee (id INTEGER, name VARCHAR(30), hired DATE, salary DECIMAL(9,2))
//!      UNIQUE PRIMARY INDEX (id)",
//! )?;
//!
//! let mut insert = session.prepare("INSERT INTO employee VALUES (?, ?, ?, ?)")?;
//! session.run(&mut insert, params![7, "Ada", Date::new(2024, 2, 29)?, "4200.50".parse::<Decimal>()?])?;
//! session.run(&mut insert, params![8, "O'Neil", None::<Date>, 3900])?;
//!
//! let mut find = session.prepare("SELECT name, hired FROM employee WHERE id = ?")?;
//! let result = session.query(&mut find, params![8])?;
//! let row = result.first().expect("there is such an employee");
//! assert_eq!(row.get::<String>(0)?, "O'Neil");
//! assert_eq!(row.get::<Option<Date>>(1)?, None);
//! assert_eq!(result.to_arrow()?[0].num_rows(), 1);
//! # Ok::<(), rowhash::Error>(())
//! ```
//!
//! # Transactions
//!
//! A request commits as a whole, and is durable when it returns. BT and ET make several requests one
//! transaction. Any failure rolls all of it back, and it must then be ended with ROLLBACK.
//!
//! ```
//! # use rowhash::{Code, Database, Options};
//! # let mut session = Database::temporary(&Options::default())?.session();
//! session.execute("CREATE TABLE seat (id INTEGER) UNIQUE PRIMARY INDEX (id)")?;
//! session.execute("BT; INSERT INTO seat VALUES (1)")?;
//!
//! let error = session.execute("INSERT INTO seat VALUES (1)").unwrap_err();
//! assert_eq!((error.code(), error.number()), (Code::DuplicateUniquePrimaryKey, 2801));
//! session.execute("ROLLBACK")?;
//!
//! let mut seats = session.prepare("SELECT id FROM seat")?;
//! assert!(session.query(&mut seats, &[])?.is_empty());
//! # Ok::<(), rowhash::Error>(())
//! ```

mod connection;
pub mod export;
pub mod load;
mod remote;
#[doc(hidden)]
pub mod text;
pub mod tpch;

pub use connection::{Append, Connection, Piece, Target};
pub use load::{LoadOptions, LoadReport, load_batches, load_files};
pub use remote::{Remote, Url, Utility};
pub use rowhash_advisor as advisor;
pub use rowhash_core::{BucketBits, Code, DataType, Error, Result, TableDef, Value, Values, Vector};
pub use rowhash_engine::*;
pub use {arrow_array, arrow_schema};
