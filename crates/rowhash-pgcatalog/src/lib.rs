//! Answers clients' queries on `pg_catalog` and `information_schema`, by PostgreSQL's rules.

use std::sync::Arc;

use pgwire::messages::data::{DataRow, FieldDescription};
use rowhash_core::Result;
use rowhash_core::browse::Visible;

/// One client's catalog query.
pub struct CatalogQuery {}

/// What a query can ask about its session.
pub struct Asker<'a> {
    pub visible: Arc<Visible>,
    /// Of the startup message.
    pub database: &'a str,
    /// For `current_setting` and `pg_settings`. `version()` is made from `server_version`.
    pub settings: &'a [(String, String)],
}

/// As a Bind message gives it.
pub struct Argument<'a> {
    pub oid: u32,
    pub is_binary: bool,
    pub bytes: Option<&'a [u8]>,
}

impl CatalogQuery {
    /// `None`, within nanoseconds as a rule, for a statement that is the user's own.
    pub fn recognize(statement: &str) -> Option<Self> {
        None
    }

    /// The oids of its parameters, given those declared (0 for none), and its columns in text format.
    pub fn describe(&self, asker: &Asker, declared: &[u32]) -> Result<(Vec<u32>, Vec<FieldDescription>)> {
        todo!()
    }

    /// `formats` are the result format codes of a Bind message: none, one for all, or one for each column.
    pub fn run(
        &self,
        asker: &Asker,
        arguments: &[Argument],
        formats: &[i16],
    ) -> Result<(Vec<FieldDescription>, Vec<DataRow>)> {
        todo!()
    }
}
