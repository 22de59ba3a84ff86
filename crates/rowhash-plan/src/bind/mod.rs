//! Gives a statement its meaning: looks up names, has rowhash-expr type the expressions, and builds
//! the logical plan.
//!
//! Invariant: the plan is a literal reading of the text. A scan has all its table's columns, a comma
//! is an inner join with no condition, and a subquery is a join whose right side still uses the
//! outer columns. Improving on that is the optimizer's job.

mod aggregate;
mod alter;
mod bound;
mod check;
mod create;
mod database;
mod dealing;
mod derived;
mod describe;
mod expression;
mod from;
mod grant;
mod grouping;
mod insert;
pub(crate) mod join_index;
mod limits;
mod locking;
mod macros;
mod map;
mod merge;
mod modify;
mod names;
mod object;
pub mod partition;
mod predicate;
mod procedure;
mod ranges;
mod resolve;
mod scope;
mod select;
mod session;
mod statistics;
mod subquery;
mod temporal;
#[cfg(test)]
mod tests;
mod trace;
mod update;
mod view;
mod window;

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use rowhash_core::exact::Extension;
use rowhash_core::object::{MacroDef, Source};
use rowhash_core::{ColumnDef, ColumnId, DataType, LockMode, Result};
use rowhash_expr::{CastKind, Expr, build};
use rowhash_sql::ast::{Position, Statement, TableName};

pub use self::bound::*;
pub use self::check::*;
pub use self::describe::{partitioned_on, view_columns};
use self::expression::inference::Inference;
pub use self::expression::inference::infer_parameters;
use self::limits::Spent;
use self::locking::ViewLocks;
pub use self::procedure::{Call, CallOutput, Variables, bind_in_procedure, bind_operand};
pub use self::ranges::Strays;
use self::resolve::Barred;
pub use self::resolve::is_measurable;
use self::scope::Block;
pub use self::statistics::{Collection, Measure, StatisticsChange};
use self::update::Reach;
use crate::logical::{Columns, Plan};
use crate::{Access, Catalog};

/// `parameter_types` are those of the whole request that the statement is part of.
pub fn bind(statement: &Statement, catalog: &dyn Catalog, parameter_types: &[DataType]) -> Result<Bound> {
    bind_statement(statement, Binder::new(catalog, parameter_types))
}

/// For a statement of a macro, whose parameters take the place of the request's.
pub fn bind_in_macro(statement: &Statement, catalog: &dyn Catalog, definition: &MacroDef) -> Result<Bound> {
    let session = Access::of_session(catalog);
    session.require_user()?;
    // USING is a macro with no name and no owner.
    if definition.name.is_empty() {
        return macros::bind_body(statement, catalog, session, definition, None);
    }
    let bound = macros::bind_body(statement, catalog, session.of_macro(definition), definition, None)?;
    macros::require_no_leak(statement, &bound, catalog, definition).map(|()| bound)
}

fn bind_statement<'a>(statement: &'a Statement, mut binder: Binder<'a>) -> Result<Bound> {
    binder.access.require_user()?;
    let view_locks = binder.view_locks.clone();
    let action = match statement {
        Statement::Explain { statement, analyze, at } => {
            let (catalog, explained) = (binder.catalog, bind_statement(statement, binder)?);
            if let Some(query) = explained.action.query().filter(|_| *analyze) {
                resolve::require_measurable(catalog, query).at(*at)?;
            }
            return explain(explained, *analyze, *at);
        }
        Statement::Locking { modifiers, statement } => {
            let mut locking = binder.modifiers(modifiers)?;
            let Some(statement) = statement else { return Ok(Bound { locking, action: Action::Nothing }) };
            let inner = bind_statement(statement, binder)?;
            locking.extend(inner.locking);
            return Ok(Bound { locking, action: inner.action });
        }
        Statement::Query(query) => Action::Query(binder.query(query)?),
        Statement::Insert(insert) => Action::Modify(binder.insert(insert)?),
        Statement::Update(update) => Action::Modify(binder.update(update)?),
        Statement::Delete(target) => Action::Modify(binder.delete(target)?),
        Statement::Merge(merge) => Action::Modify(binder.merge(merge)?),
        Statement::CreateTable(create) => binder.create_table(create)?,
        Statement::AlterTable { table, changes } => binder.alter_table(table, changes)?,
        Statement::Define(definition) => binder.define(definition)?,
        Statement::Comment(subject) => Action::Query(binder.read_comment(subject)?),
        Statement::Describe(describe) => Action::Query(binder.describe(describe)?),
        Statement::Execute(execute) => binder.execute(execute)?,
        Statement::Call(call) => binder.call_procedure(call)?,
        Statement::Using(request) => binder.using(request)?,
        Statement::Control(control) => Action::Control(*control),
        Statement::Abort { message, condition, at } => {
            binder.abort(message.as_deref(), condition.as_deref(), *at)?
        }
        Statement::Set(set) => Action::Set(binder.setting(set)?),
        Statement::Echo(text) => Action::Query(binder.one_text("Echo", Some(text.clone()))?),
        Statement::CollectStatistics(collect) => return binder.collect_statistics(collect),
        Statement::DropStatistics(of) => binder.drop_statistics(of)?,
        Statement::AbortSession(number) => binder.abort_session(*number),
        Statement::QueryLogging(at) => binder.query_logging(*at)?,
        // The session runs these itself, outside any transaction.
        Statement::System(..) => Action::Harmless,
        Statement::Harmless => Action::Harmless,
    };
    Ok(Bound { locking: view_locks.take().finish(), action })
}

fn explain(explained: Bound, analyze: bool, at: Position) -> Result<Bound> {
    if explained.action.query().is_none() && !matches!(explained.action, Action::Modify(_)) {
        return Err(at.unsupported("EXPLAIN of a statement that neither reads nor changes rows"));
    }
    let locking = if analyze { explained.locking.clone() } else { Vec::new() };
    Ok(Bound { locking, action: Action::Explain { explained: explained.into(), analyze } })
}

struct Binder<'a> {
    catalog: &'a dyn Catalog,
    /// The rights with which this text is read.
    access: Access<'a>,
    /// The columns that it may not read.
    barred: HashMap<ColumnId, Barred>,
    /// The strongest lock that a modifier puts on all that it names.
    lock: LockMode,
    /// The entry of FROM that the statement changes, and so need not be able to read.
    changed: Option<&'a TableName>,
    /// If set, collects what a view that is being changed rests on.
    reached: Option<Vec<Reach>>,
    parameter_types: &'a [DataType],
    /// If set, collects the types of the parameters that have none.
    inference: Option<&'a RefCell<Inference>>,
    columns: Columns,
    /// What [`Plan::Shared`] numbers.
    shared: Vec<Plan>,
    /// What `:name` can stand for.
    variables: &'a [ColumnDef],
    /// In a procedure, what a name stands for if it is no column's.
    locals: Option<&'a Variables>,
    ignores_titles: bool,
    is_exact: bool,
    /// What the view or macro whose text this is read when it was made.
    frozen: &'a [Source],
    /// Whether a column that those have lost since has been given a stand-in.
    has_stand_ins: bool,
    /// The default database of that view.
    view_database: Option<String>,
    /// The names of that view and of those around it.
    views: Vec<String>,
    /// If set, collects what a new view or macro reads.
    sources: Option<&'a RefCell<Vec<Source>>>,
    view_locks: Rc<RefCell<ViewLocks>>,
    /// The SELECT being bound, after those that enclose it.
    blocks: Vec<Block<'a>>,
    spent: Spent,
    /// Whether a view WITH CHECK OPTION has been expanded.
    checks_view_rows: bool,
    /// Whether FROM can name a join index, as it must to collect statistics on one.
    reads_join_indexes: bool,
}

/// The columns of one Compute node.
type Computed = Vec<(ColumnId, Expr)>;

impl<'a> Binder<'a> {
    fn new(catalog: &'a dyn Catalog, parameter_types: &'a [DataType]) -> Self {
        Self {
            catalog,
            access: Access::of_session(catalog),
            barred: HashMap::default(),
            lock: LockMode::Read,
            changed: None,
            reached: None,
            parameter_types,
            inference: None,
            columns: Columns::default(),
            shared: Vec::new(),
            variables: &[],
            locals: None,
            ignores_titles: false,
            is_exact: catalog.session().exact,
            frozen: &[],
            has_stand_ins: false,
            view_database: None,
            views: Vec::new(),
            sources: None,
            view_locks: Rc::default(),
            blocks: Vec::new(),
            spent: Spent::default(),
            checks_view_rows: false,
            reads_join_indexes: false,
        }
    }

    /// One that sees nothing of the statement, but has the same rights.
    fn apart<'b>(&self, parameter_types: &'b [DataType]) -> Binder<'b>
    where
        'a: 'b,
    {
        Binder { access: self.access.clone(), ..Binder::new(self.catalog, parameter_types) }
    }

    fn exact(&self) -> bool {
        self.is_exact
    }

    /// Refuses, in exact mode, what stands at `at`.
    fn extension(&self, extension: Extension, at: Position) -> Result<()> {
        if self.exact() { Err(extension.refusal()).at(at) } else { Ok(()) }
    }

    fn block(&mut self) -> &mut Block<'a> {
        self.blocks.last_mut().expect("an expression is bound inside a block")
    }

    /// A column of this block with the value of `expr`, added to `computed` if there is none yet.
    /// A bare NULL becomes an INTEGER.
    fn column_for(
        &mut self,
        mut expr: Expr,
        name: Option<&str>,
        computed: &mut Computed,
    ) -> Result<ColumnId> {
        if expr.data_type == DataType::Null {
            expr = build::cast(expr, DataType::Integer, CastKind::Implicit)?;
        }
        // An outer column is copied: the copy is NULL where a subquery has no row.
        let is_same =
            |other: &Expr| *other == expr && other.attributes == expr.attributes && !expr.is_volatile();
        let existing = expr
            .as_column()
            .filter(|&id| !self.is_outer(id) && self.columns.attributes(id) == expr.attributes);
        if let Some(id) =
            existing.or_else(|| computed.iter().find(|(_, other)| is_same(other)).map(|&(id, _)| id))
        {
            return Ok(id);
        }
        let text = name
            .map_or_else(|| expr.display(&|id| self.columns.name(id).to_owned()).to_string(), str::to_owned);
        // Names are made of names, so without a bound they could double at each level.
        let id = self.columns.add_with(format!("{text:.200}"), expr.data_type, expr.attributes.clone());
        self.note_column(id, &expr);
        computed.push((id, expr));
        Ok(id)
    }
}

/// Puts a position on the errors of rowhash-expr, which knows none.
trait At {
    fn at(self, position: Position) -> Self;
}

impl<T> At for Result<T> {
    fn at(self, position: Position) -> Self {
        self.map_err(|error| error.at(position.line, position.column))
    }
}
