//! Answers clients' queries on `pg_catalog` and `information_schema`, by PostgreSQL's rules.
//!
//! A query goes through `recognize`, then `plan` (rewrites, and DataFusion's planner), then `run`. It reads
//! `tables`, which present a `model` of what the session may see beside PostgreSQL's own `system` rows.
//!
//! Invariant: a query gets true rows or an error. It can reach nothing but a [`Visible`].

mod context;
mod datum;
mod functions;
mod model;
mod plan;
mod recognize;
mod run;
mod system;
mod tables;
mod types;
mod wire;

use std::sync::Arc;

use pgwire::messages::data::{DataRow, FieldDescription};
use rowhash_core::browse::Visible;
use rowhash_core::{Code, Error, Result};

use crate::context::Context;
use crate::plan::{Parameter, Planned};
use crate::recognize::Reads;

/// One client's catalog query.
#[derive(Clone)]
pub struct CatalogQuery {
    text: Arc<str>,
    reads: Reads,
}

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
        let reads = recognize::reads(statement)?;
        Some(Self { text: statement.into(), reads })
    }

    /// The oids of its parameters, given those declared (0 for none), and its columns in text format.
    pub fn describe(&self, asker: &Asker, declared: &[u32]) -> Result<(Vec<u32>, Vec<FieldDescription>)> {
        let parameters = declared.iter().map(|&oid| Parameter { oid, text: None }).collect();
        self.with_plan(asker, parameters, false, |_, planned| {
            let fields = wire::fields(&planned.columns, &[])?;
            Ok((planned.parameters, fields))
        })
    }

    /// `formats` are the result format codes of a Bind message: none, one for all, or one for each column.
    pub fn run(
        &self,
        asker: &Asker,
        arguments: &[Argument],
        formats: &[i16],
    ) -> Result<(Vec<FieldDescription>, Vec<DataRow>)> {
        let parameters = arguments.iter().map(wire::parameter).collect::<Result<_>>()?;
        let formats = formats.to_vec();
        self.with_plan(asker, parameters, true, move |context, mut planned| {
            planned.keep_spellings(&context.visible.spellings);
            let (fields, mut rows) = (wire::fields(&planned.columns, &formats)?, Vec::new());
            run::execute(context, planned.plan.clone(), |row| {
                rows.push(wire::row(context, &planned, &fields, row)?);
                Ok(())
            })?;
            Ok((fields, rows))
        })
    }

    fn with_plan<T: Send + 'static>(
        &self,
        asker: &Asker,
        parameters: Vec<Parameter>,
        is_bound: bool,
        work: impl FnOnce(&Arc<Context>, Planned) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Reads::Both { catalog, own } = &self.reads {
            let message = format!("a query cannot read both PostgreSQL's {catalog} and \"{own}\"");
            return Err(Error::new(Code::Unsupported, message)
                .hint("Read them in separate queries, or use a DBC view such as DBC.TablesV."));
        }
        let (context, text) = (Arc::new(Context::new(asker)), self.text.clone());
        run::apart(move || work(&context, plan::plan(&context, &text, parameters, is_bound)?))
    }
}
