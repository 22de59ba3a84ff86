//! Binds a workload's statements, and sets aside those that cannot be weighed.
//!
//! Invariant: none is run, and one is weighed only if the user may read all of every table that it touches.

use std::sync::Arc;

use rayon::prelude::*;
use rowhash_core::object::MacroDef;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, DataType, Error, Interrupt, Result, TableDef};
use rowhash_engine::{Prepared, catch_panic};
use rowhash_plan::{
    Access, Action, Catalog, Matched, Object, SessionState, Settings, Target, bind, bind_in_macro,
    infer_parameters,
};
use rowhash_sql::ast::{self, Statement::*};

use super::Skipped;
use super::cost::{self, Memo};
use super::usage::Usage;
use super::what_if::{Design, Stored, WhatIf};
use super::workload::{Entry, Workload};

/// The search takes time in proportion, and the cheapest of more decide nothing.
pub const STATEMENTS_MAX: usize = 2000;

pub struct Statement {
    pub number: usize,
    pub runs: f64,
    pub usage: Usage,
    /// The table that it changes, and whether rows of that go.
    pub changed: Option<(Arc<TableDef>, bool)>,
    /// What all its runs cost as the tables are.
    pub weight: f64,
    pub memo: Memo,
    source: Source,
}

struct Source {
    tree: ast::Statement,
    types: Vec<DataType>,
    within: Option<Arc<MacroDef>>,
    session: SessionState,
}

impl Statement {
    pub fn catalog<'a>(&'a self, stored: Stored<'a>, design: &'a Design) -> WhatIf<'a> {
        WhatIf::new(stored, design).in_session(&self.source.session)
    }

    pub fn bind(&self, catalog: &dyn Catalog) -> Result<Action> {
        self.source.bind(catalog)
    }

    /// As they are stored.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<TableDef>> {
        self.usage.tables.values().map(|(table, _)| table).chain(self.changed.iter().map(|(table, _)| table))
    }
}

impl Source {
    fn bind(&self, catalog: &dyn Catalog) -> Result<Action> {
        let bound = match &self.within {
            Some(definition) => bind_in_macro(&self.tree, catalog, definition),
            None => bind(&self.tree, catalog, &self.types),
        };
        Ok(bound?.action)
    }
}

/// The dearest come first.
pub fn weigh(
    stored: Stored,
    workload: &Workload,
    interrupt: &Interrupt,
) -> Result<(Vec<Statement>, Vec<Skipped>)> {
    let entries = workload.most_run();
    let bind = |&entry: &&Entry| {
        interrupt.check().map(|()| catch_panic(|| statements(stored, entry, workload.is_logged)))
    };
    let bound: Vec<_> = entries.par_iter().map(bind).collect::<Result<_>>()?;
    let (mut all, mut skipped) = (Vec::new(), Vec::new());
    for (entry, outcome) in entries.iter().zip(bound) {
        match outcome {
            Ok(statements) => all.extend(statements),
            Err(error) => skipped.push(Skipped {
                number: entry.number,
                text: rowhash_sql::without_passwords(&entry.text).into(),
                reason: error.parts().0,
            }),
        }
    }
    all.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    Ok((all, skipped))
}

pub fn may_read(catalog: &dyn Catalog, table: &Arc<TableDef>) -> bool {
    Access::of_session(catalog).has(Rights::SELECT, Target::Object(&Object::Table(table.clone())))
}

/// A macro has several, and what touches no table has none.
fn statements(stored: Stored, entry: &Entry, is_logged: bool) -> Result<Vec<Statement>> {
    if entry.is_cut {
        let message = "the query log has only its first 10,000 bytes; give it in a workload file";
        return Err(Error::new(Code::Limit, message));
    }
    let (mut session, design) = (stored.session().clone(), Design::default());
    entry.database.iter().for_each(|database| session.database.clone_from(database));
    let catalog = WhatIf::new(stored, &design).in_session(&session);
    let mut sizes = rowhash_sql::Sizes::default();
    let Some(tree) = rowhash_sql::parse_with_sizes(&entry.text, session.exact, &mut sizes)?.pop() else {
        return Ok(Vec::new());
    };
    match tree {
        Execute(_) | Using(_) | Call(_) => {}
        _ if touches_rows(&tree) => {}
        _ if is_logged || matches!(tree, Control(_) | Set(_) | Harmless) => return Ok(Vec::new()),
        _ => return Err(not_weighed(&tree)),
    }
    let mut types = vec![None; rowhash_sql::parameter_count(&entry.text)?];
    if !types.is_empty() {
        infer_parameters(&tree, &catalog, &mut types);
    }
    let types = types.into_iter().map(|it| it.unwrap_or(DataType::var_char(DataType::LENGTH_MAX))).collect();
    let source = Source { tree, types, within: None, session: session.clone() };
    let sources = match source.bind(&catalog)? {
        Action::Call(_) => return Err(not_weighed(&source.tree)),
        Action::Execute { definition, .. } => {
            let mut session = session.clone();
            if !definition.name.is_empty() {
                session.database.clone_from(&definition.default_database);
            }
            let body = Prepared::body_of(&definition, session.exact)?.into_iter().filter(touches_rows);
            let within = Some(definition);
            body.map(|tree| Source {
                tree,
                types: Vec::new(),
                within: within.clone(),
                session: session.clone(),
            })
            .collect()
        }
        _ => vec![source],
    };
    sources.into_iter().filter_map(|source| statement(stored, entry, source).transpose()).collect()
}

fn touches_rows(tree: &ast::Statement) -> bool {
    match tree {
        Locking { statement, .. } => statement.as_deref().is_some_and(touches_rows),
        CreateTable(create) => create.copy.is_some(),
        _ => matches!(tree, Query(_) | Insert(_) | Update(_) | Delete(_) | Merge(_)),
    }
}

fn not_weighed(tree: &ast::Statement) -> Error {
    let message = format!("only queries and changes of rows are weighed, and this is {}", tree.command());
    Error::new(Code::Unsupported, message)
}

fn statement(stored: Stored, entry: &Entry, source: Source) -> Result<Option<Statement>> {
    let design = Design::default();
    let catalog = WhatIf::new(stored, &design).in_session(&source.session);
    let action = source.bind(&catalog)?;
    let query =
        action.query().map(|query| query.clone().rewritten(&catalog, &Settings::default())).transpose()?;
    let changed = match &action {
        Action::Modify(modify) => {
            let removes = matches!(modify.matched, Some(Matched::Delete | Matched::Update { .. }));
            Some((modify.table.clone(), removes))
        }
        _ => None,
    };
    let (usage, runs) = (query.as_ref().map(Usage::of).unwrap_or_default(), entry.runs as f64);
    let mut statement =
        Statement { number: entry.number, runs, usage, changed, weight: 0.0, memo: Memo::default(), source };
    if !statement.tables().all(|table| may_read(stored, table)) {
        let message = "the user does not have SELECT access to all of each table that it touches";
        return Err(Error::new(Code::NoRight, message));
    }
    if statement.tables().next().is_none() {
        return Ok(None);
    }
    statement.weight = runs * cost::of_statement(stored, &design, &statement)?.nanos;
    Ok(Some(statement))
}
