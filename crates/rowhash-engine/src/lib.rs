//! Databases, sessions, transactions and the one path by which rows are written.
//!
//! ```text
//! let database = Database::open("sales", &Options::default())?;
//! let outcomes = database.session().execute("SELECT COUNT(*) FROM orders")?;
//!
//! let load = database.load("orders")?;
//! database.install(|| chunks.into_par_iter().try_for_each(|chunk| load.append(chunk)))?;
//! load.commit()?;
//! ```

pub mod arrow;
mod backup;
mod browse;
mod census;
mod check;
mod collect;
mod cursor;
mod database;
mod ddl;
mod dictionary;
mod dml;
mod estimates;
mod fingerprint;
mod join_index;
pub mod link;
mod load;
mod logon;
mod look_up;
mod monitor;
mod mover;
mod objects;
mod outcome;
mod overview;
mod prepared;
mod remote;
mod replica;
mod sample;
mod session;
mod snapshot;
pub mod spread;
mod statement;
mod statistics;
mod store;
pub mod topology;
mod transaction;
pub mod utility;
mod workspace;
mod write;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use census::Size;
pub use check::Checked;
pub use cursor::{Cursor, Reply};
pub use database::{Database, Options, catch_panic};
pub use estimates::Survey;
pub use load::{Load, Loaded, RowRules};
pub use monitor::{Client, State, Totals};
pub use outcome::{Activity, Outcome, ResultSet};
pub use overview::Health;
pub use prepared::{Date, Decimal, FromValue, Parameter, Prepared, Row};
pub use replica::Replica;
pub use rowhash_plan::{Outline, SessionState};
pub use session::{Description, Session, Status};

/// A panic fails its own request, whose state is then thrown away, and must not fail later ones.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
