//! What the loader and export need of a session, embedded or on a server.

use rowhash_core::{Code, ColumnDef, Error, Lifetime, Result, TableDef, Vector};
use rowhash_engine::{Loaded, Outcome, Reply, ResultSet, Session};
pub use rowhash_server::native::{Piece, Target};

/// Adds rows to a load from any thread, as [`crate::Load::append`] does.
pub type Append<'a> = dyn Fn(Vec<Vector>) -> Result<()> + Sync + 'a;

/// A [`Session`] or a [`crate::Remote`].
pub trait Connection {
    /// As [`Session::execute`].
    fn execute(&mut self, request: &str) -> Result<Vec<Outcome>>;

    /// As [`Self::execute`], in bounded memory. An error of `take` ends the request, and is returned.
    fn stream(&mut self, request: &str, take: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()>;

    /// Whether no request can succeed any more.
    fn is_closed(&self) -> bool;

    fn in_transaction(&self) -> bool;

    /// `None` if there is no such table. Call it outside a transaction.
    fn target(&mut self, table: &str) -> Result<Option<Target>>;

    /// One bulk load, as part of the open transaction. `work` runs where rayon's parallel iterators may be used.
    /// A table whose database has no name is in the session's default.
    fn fill(&mut self, table: &TableDef, work: &(dyn Fn(&Append) -> Result<()> + Sync)) -> Result<Loaded>;
}

impl Connection for Session {
    fn execute(&mut self, request: &str) -> Result<Vec<Outcome>> {
        self.execute(request)
    }

    fn stream(&mut self, request: &str, take: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
        let replies = self.start_text(request)?;
        self.release();
        let mut taken = Ok(());
        for reply in replies {
            match reply {
                _ if taken.is_err() => break,
                Reply::Done(activity) => taken = take(Piece::Done(activity)),
                Reply::Rows(mut cursor) => {
                    let (columns, formats) = (cursor.columns.clone(), cursor.formats.clone());
                    taken =
                        take(Piece::Start(ResultSet { columns, formats, chunks: Vec::new(), profile: None }));
                    while taken.is_ok()
                        && let Some(chunk) = self.fetch(&mut cursor)?
                    {
                        taken = take(Piece::Rows(chunk));
                    }
                }
            }
        }
        // As on a server, which has finished the request before its client sees a row.
        self.finish().and(taken)
    }

    fn is_closed(&self) -> bool {
        self.interrupt().check().is_err()
    }

    fn in_transaction(&self) -> bool {
        self.in_transaction()
    }

    fn target(&mut self, table: &str) -> Result<Option<Target>> {
        match self.load(table).and_then(|load| Target::of(&load)) {
            Err(error) if error.code() == Code::NoSuchObject => Ok(None),
            found => found.map(Some),
        }
    }

    fn fill(&mut self, table: &TableDef, work: &(dyn Fn(&Append) -> Result<()> + Sync)) -> Result<Loaded> {
        let database = self.database().clone();
        let load = self.load(&name_parts(table).join("."))?;
        let shape = |column: &ColumnDef| (column.name.clone(), column.data_type);
        if !load.table().columns.iter().map(shape).eq(table.columns.iter().map(shape)) {
            let message = format!("table \"{}\" was altered as the load began", table.name);
            return Err(Error::new(Code::BadInput, message).hint("Run the load again."));
        }
        database.install(|| work(&|columns| load.append(columns)))?;
        load.commit()
    }
}

/// The table's name, after its database's if it needs that.
pub(crate) fn name_parts(table: &TableDef) -> Vec<&str> {
    match table.database.is_empty() || matches!(table.lifetime, Lifetime::Volatile { .. }) {
        true => vec![&table.name],
        false => vec![&table.database, &table.name],
    }
}

/// The table's name as SQL spells it.
pub(crate) fn sql_name(table: &TableDef) -> String {
    Vec::from_iter(name_parts(table).into_iter().map(identifier)).join(".")
}

pub(crate) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
