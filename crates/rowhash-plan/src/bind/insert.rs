//! INSERT: lines the source up with the table.
//!
//! Invariant: the source gives every column of the table, in order and in its type, with its default
//! for each that is left out.

use std::rc::Rc;

use rowhash_core::rights::Rights;
use rowhash_core::table::ColumnDefault;
use rowhash_core::{Batch, Code, ColumnDef, Result, TableDef, Value, Vector, VectorBuilder};
use rowhash_expr::{CastKind, Evaluator, Expr, build};
use rowhash_sql::ast::{self, ExprKind, InsertSource, Position};

use super::limits::{self, Spent};
use super::scope::Block;
use super::update::Target;
use super::{At, Binder, Computed, Modify, RowSource};
use crate::Catalog;
use crate::logical::{Plan, Query};

/// Rows times the table's columns. Columns that are left out cost no text, but do cost memory.
const VALUES_MAX: usize = 1 << 25;
/// The same, for values that are kept as expressions.
const EXPRESSIONS_MAX: usize = 1 << 20;

/// Where each column of the table gets its value.
pub struct Lineup<'t> {
    table: &'t TableDef,
    sources: Vec<Source>,
    /// How many values a row of the statement has.
    width: usize,
}

enum Source {
    /// A place in the statement's row.
    Given(usize),
    Omitted(Expr),
}

impl<'a> Binder<'a> {
    /// For expressions that see no column, table or parameter, and that stand in `part`.
    pub(super) fn for_values(catalog: &'a dyn Catalog, part: &'static str) -> Self {
        let mut binder = Self::new(catalog, &[]);
        binder.blocks.push(Block { bars_aggregates: Some(part), ..Block::default() });
        binder
    }

    pub(super) fn insert(mut self, insert: &'a ast::Insert) -> Result<Modify> {
        let target = self.target(&insert.table, Rights::INSERT)?;
        let (table, exact) = (target.table.clone(), self.exact());
        let names = || target.table.columns.iter().map(|column| &*column.name);
        let modify = match &insert.source {
            InsertSource::Query(query) => {
                let lineup = self.lineup(&target, &insert.columns, insert.table.name.at)?;
                let selected = self.select(query)?;
                let (order, (plan, selected)) = (selected.order.clone(), selected.unordered());
                lineup.check_width(selected.len(), query.at)?;
                let values = lineup.row(|place, column| {
                    self.expect(&self.columns.expr(selected[place].column), column.data_type);
                    self.assign(selected[place].expr(&self.columns), column, query.at)
                })?;
                Modify::bulk(table, self.dealt_rows(insert, &target.table, plan, values, order)?, exact)
            }
            InsertSource::Values(rows) if rows.len() == 1 => {
                let lineup = self.lineup(&target, &insert.columns, insert.table.name.at)?;
                self.blocks.push(Block { bars_aggregates: Some("VALUES"), ..Block::default() });
                let (row, at) = (&rows[0], rows[0][0].at);
                lineup.check_width(row.len(), at)?;
                let values = lineup.row(|place, column| self.value(&row[place], column))?;
                let mut subqueries = self.take_subqueries();
                if !subqueries.is_empty() {
                    let plan = self.join_used(Plan::OneRow, &mut subqueries, &values)?;
                    limits::check_height(&plan, at)?;
                    Modify::copy(table, self.rows_of(plan, names().zip(values))?)
                } else if self.parameter_types.is_empty() {
                    Modify::insert(table, lineup.evaluated(values, row)?)
                } else {
                    Modify::insert(table, RowSource::Expressions(vec![values]))
                }
            }
            InsertSource::Values(rows) if self.parameter_types.is_empty() => {
                let lineup = self.lineup(&target, &insert.columns, insert.table.name.at)?;
                Modify::insert(table, RowSource::Values(self.vectors(&lineup, rows)?))
            }
            _ => return self.insert_expressions(&target, insert),
        };
        Ok(target.restrict(modify))
    }

    /// INSERT VALUES whose values are worked out only when it runs.
    pub(super) fn insert_expressions(&mut self, target: &Target, insert: &'a ast::Insert) -> Result<Modify> {
        let (table, at) = (&target.table, insert.table.name.at);
        let rows = if let InsertSource::Values(rows) = &insert.source {
            let lineup = self.lineup(target, &insert.columns, at)?;
            limits::check(rows.len() * table.columns.len(), EXPRESSIONS_MAX, "values in one INSERT", at)?;
            self.blocks.push(Block { bars_aggregates: Some("VALUES"), ..Block::default() });
            rows.iter().map(|row| self.row_of_values(&lineup, row)).collect::<Result<_>>()?
        } else {
            vec![table.columns.iter().map(|column| self.default(column, at)).collect::<Result<_>>()?]
        };
        Ok(target.restrict(Modify::insert(table.clone(), RowSource::Expressions(rows))))
    }

    /// `listed` is empty for all of the target's columns.
    pub(super) fn lineup<'t>(
        &self,
        target: &'t Target,
        listed: &[ast::Name],
        at: Position,
    ) -> Result<Lineup<'t>> {
        let (table, positions) = (&*target.table, target.positions(listed, at)?);
        self.permit(target, Rights::INSERT, &positions, at)?;
        let mut places = vec![None; table.columns.len()];
        positions.iter().enumerate().for_each(|(place, &position)| places[position] = Some(place));
        let sources = table.columns.iter().zip(places).map(|(column, place)| match place {
            Some(place) if !column.identity.is_some_and(|identity| identity.always) => {
                Ok(Source::Given(place))
            }
            _ => self.default(column, at).map(Source::Omitted),
        });
        Ok(Lineup { table, sources: sources.collect::<Result<_>>()?, width: positions.len() })
    }

    pub(super) fn row_of_values(&mut self, lineup: &Lineup, row: &'a [ast::Expr]) -> Result<Vec<Expr>> {
        lineup.check_width(row.len(), row[0].at)?;
        lineup.row(|place, column| self.plain_value(&row[place], column))
    }

    fn vectors(&mut self, lineup: &Lineup, rows: &'a [Vec<ast::Expr>]) -> Result<Vec<Vector>> {
        let (columns, at) = (&lineup.table.columns, rows[0][0].at);
        limits::check(rows.len() * columns.len(), VALUES_MAX, "values in one INSERT", at)?;
        self.blocks.push(Block { bars_aggregates: Some("VALUES"), ..Block::default() });
        let mut builders: Vec<_> =
            columns.iter().map(|column| VectorBuilder::new(column.data_type.layout())).collect();
        for row in rows {
            lineup.check_width(row.len(), row[0].at)?;
            // A row's expressions are dropped once they are evaluated.
            self.spent = Spent::default();
            for ((column, source), builder) in columns.iter().zip(&lineup.sources).zip(&mut builders) {
                let &Source::Given(place) = source else { continue };
                builder.append(&*self.constant(&row[place], column)?);
            }
        }
        let vectors = columns.iter().zip(&lineup.sources).zip(builders).map(|((column, source), builder)| {
            let Source::Omitted(default) = source else { return Ok(builder.finish()) };
            let value = Self::evaluate(default, column, at)?.value(0);
            Ok(Vector::repeat(&value, column.data_type.layout(), rows.len()))
        });
        vectors.collect()
    }

    /// One value for `column`, from an expression with no parameter.
    pub(super) fn constant(&mut self, written: &'a ast::Expr, column: &ColumnDef) -> Result<Rc<Vector>> {
        Self::evaluate(&self.plain_value(written, column)?, column, written.at)
    }

    pub(super) fn evaluate(value: &Expr, column: &ColumnDef, at: Position) -> Result<Rc<Vector>> {
        let vector = Evaluator::new(value).evaluate(&mut Batch::new(1));
        vector.map_err(|error| error.within(place_of(column))).at(at)
    }

    fn plain_value(&mut self, written: &'a ast::Expr, column: &ColumnDef) -> Result<Expr> {
        let value = self.value(written, column)?;
        match self.take_subqueries().first() {
            Some(subquery) => {
                Err(subquery.at.unsupported("a subquery among these values").hint("Use INSERT ... SELECT."))
            }
            None => Ok(value),
        }
    }

    /// What VALUES or SET gives to `column`, in its type.
    pub(super) fn value(&mut self, written: &'a ast::Expr, column: &ColumnDef) -> Result<Expr> {
        let value = match &written.kind {
            ExprKind::Default => return self.default(column, written.at),
            ExprKind::Convert { operand, conversion } if conversion.phrases.data_type.is_none() => {
                self.convert(operand, conversion, Some(column.data_type), written.at)?
            }
            _ => self.expr(written)?,
        };
        self.assign(value, column, written.at)
    }

    pub(super) fn assign(&self, value: Expr, column: &ColumnDef, at: Position) -> Result<Expr> {
        self.expect(&value, column.data_type);
        let value =
            self.with_today(value, column.data_type, column.attributes.format.as_deref(), CastKind::Assign);
        build::assign(value, column, self.exact()).map_err(|error| error.within(place_of(column))).at(at)
    }

    /// What a row that gives no value gets. For an identity column it is NULL, which the writer replaces.
    pub(super) fn default(&self, column: &ColumnDef, at: Position) -> Result<Expr> {
        if column.nullable || column.default.is_some() || column.identity.is_some() {
            return self.default_or_null(column, at);
        }
        let message =
            format!("column \"{}\" is NOT NULL and has no DEFAULT, so it needs a value", column.name);
        Err(at.error(Code::NotNullOmitted, message))
    }

    pub(super) fn default_or_null(&self, column: &ColumnDef, at: Position) -> Result<Expr> {
        match &column.default {
            None => Ok(Expr::literal(Value::Null, column.data_type)),
            Some(ColumnDefault::Value(value)) => Ok(Expr::literal(value.clone(), column.data_type)),
            Some(ColumnDefault::Function(sql)) => {
                let written = rowhash_sql::parse_expression(sql)?;
                let value = Binder::for_values(self.catalog, "DEFAULT").expr(&written);
                self.assign(value.at(at)?, column, at)
            }
        }
    }

    /// The query that gives these named values for each row of `plan`.
    pub(super) fn rows_of<'n>(
        mut self,
        plan: Plan,
        values: impl IntoIterator<Item = (&'n str, Expr)>,
    ) -> Result<Query> {
        let (mut outputs, mut computed) = (Vec::new(), Computed::new());
        for (name, value) in values {
            outputs.push((self.column_for(value, Some(name), &mut computed)?, name.to_owned()));
        }
        let plan = plan.compute(computed);
        Ok(Query {
            plan,
            outputs,
            order: Vec::new(),
            limit: None,
            amp: None,
            columns: self.columns,
            shared: self.shared,
        })
    }
}

fn place_of(column: &ColumnDef) -> String {
    format!("the value for \"{}\"", column.name)
}

impl Lineup<'_> {
    /// A value for each column of the table: that from its place in the source, or its default.
    fn row(&self, mut given: impl FnMut(usize, &ColumnDef) -> Result<Expr>) -> Result<Vec<Expr>> {
        let columns = self.table.columns.iter().zip(&self.sources);
        let values = columns.map(|(column, source)| match source {
            Source::Given(place) => given(*place, column),
            Source::Omitted(default) => Ok(default.clone()),
        });
        values.collect()
    }

    /// One row, whose `values` were bound from `written`.
    fn evaluated(&self, values: Vec<Expr>, written: &[ast::Expr]) -> Result<RowSource> {
        let columns = self.table.columns.iter().zip(&self.sources).zip(values);
        let vectors = columns.map(|((column, source), value)| {
            let place = if let &Source::Given(place) = source { place } else { 0 };
            Binder::evaluate(&value, column, written[place].at).map(Rc::unwrap_or_clone)
        });
        vectors.collect::<Result<_>>().map(RowSource::Values)
    }

    fn check_width(&self, given: usize, at: Position) -> Result<()> {
        if given == self.width {
            return Ok(());
        }
        let (code, fault) =
            if given < self.width { (Code::TooFewValues, "few") } else { (Code::TooManyValues, "many") };
        Err(at.error(
            code,
            format!("too {fault} values for table \"{}\": {given}, not {}", self.table.name, self.width),
        ))
    }
}
