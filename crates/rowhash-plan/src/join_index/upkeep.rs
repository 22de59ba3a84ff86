//! The queries that fill an index, follow a change to its tables, and verify it.
//!
//! Each gives the index's columns and then a weight, which is how many copies of the row come or go. The rows that
//! it starts from are a listing, which is named by a number so that one plan serves many statements.
//!
//! Invariant: none reads a join index in place of a table, since those are out of date while a statement runs.

use std::sync::Arc;

use rowhash_core::{ColumnId, DataType, Result, TableDef, TableId, Vector, VectorBuilder};
use rowhash_expr::{Comparison, Expr, Op};

use super::delta::{Delta, Term, compare, is_linear, united};
use super::merge::{Rows, merged, same_group};
use super::{Definition, group_exactly, number};
use crate::logical::{Aggregate, AggregateFunction, Columns, JoinKind, Plan, Query};
use crate::steps::{Operator, Relation};
use crate::walk::{equality, same_value};
use crate::{Catalog, Listing, Program, Settings, bind, optimize};

pub struct Upkeep {
    pub index: Arc<TableDef>,
    definition: Definition,
    columns: Columns,
}

/// A query on listing 0, whose rows are yet to be given.
pub struct Template {
    general: Query,
    /// The same, with listing `n + 1` in place of the table of each probe `n`.
    reduced: Query,
    pub probes: Vec<Probe>,
    /// For each listing, the types of its columns.
    pub types: Vec<Vec<DataType>>,
}

/// A table of which only some row hashes matter: those of a key in an earlier listing.
pub struct Probe {
    pub table: Arc<TableDef>,
    pub positions: Vec<usize>,
    pub source: usize,
    /// For each column of the table's primary index, a column of that listing.
    pub key: Vec<usize>,
}

impl Upkeep {
    pub fn new(index: &Arc<TableDef>, catalog: &dyn Catalog) -> Result<Self> {
        let mut columns = Columns::default();
        let definition = bind::join_index::definition(index, catalog, &mut columns)?;
        Ok(Self { index: index.clone(), definition, columns })
    }

    /// The base tables, in the order to lock them.
    pub fn tables(&self) -> Vec<Arc<TableDef>> {
        let mut tables = self.definition.tables();
        tables.sort_by_key(|table| table.id);
        tables.dedup_by_key(|table| table.id);
        tables
    }

    /// Those that the index depends on, ascending. They may end with the halves of the row ID.
    pub fn positions_in(&self, table: TableId) -> Vec<usize> {
        self.definition.positions_in(table)
    }

    /// Whether a change to the table can be followed a few of its rows at a time.
    pub fn is_linear_in(&self, table: TableId) -> bool {
        is_linear(&self.definition.rows, table)
    }

    /// All the rows that the index must have, without a weight.
    pub fn contents(&self) -> Query {
        let mut columns = self.columns.clone();
        let rows = self.grouped(self.definition.rows.clone(), &mut columns);
        query(rows, self.ids().map(|id| self.columns.expr(id)), columns)
    }

    /// From a table's changed rows, in [`Self::positions_in`] and with a weight, to those of the index. For an
    /// aggregate index they are subtotals, which go on to [`Self::merge`]. `None` if the query would be too large.
    pub fn delta(&self, table: &TableDef) -> Option<Template> {
        let (Definition { rows, fields }, mut columns) = (&self.definition, self.columns.clone());
        let positions = self.positions_in(table.id);
        let types = weighted(positions.iter().map(|&at| stored_type(table, at)));
        let changed = listing(0, &types, None);
        let terms =
            Delta { table: table.id, positions: &positions, changed, columns: &mut columns }.terms(rows)?;

        let mut wanted = Vec::from_iter(self.definition.keys());
        wanted.extend(self.definition.totals().filter_map(|total| total.argument));
        wanted.sort();
        wanted.dedup();
        let (mut rows, ids) = united(&terms, &wanted, &mut columns);
        let new = |id: ColumnId| wanted.iter().position(|&own| own == id).map_or(id, |at| ids[at]);
        let (mut keys, mut weight) = (Vec::from_iter(self.definition.keys().map(new)), ids[wanted.len()]);
        if self.definition.is_aggregate() {
            keys.push(weight);
            let totals =
                self.definition.totals().map(|it| Aggregate { argument: it.argument.map(new), ..it.clone() });
            rows = group_exactly(rows, keys, totals.collect(), &mut columns);
        } else if terms.len() > 1 {
            (rows, weight) = net(rows, keys, &[], weight, &mut columns);
        }
        let outputs = fields.iter().map(|field| new(field.column)).chain([weight]);
        let outputs = Vec::from_iter(outputs.map(|id| columns.expr(id)));
        Some(Template::new(query(rows, outputs, columns), types))
    }

    /// For an aggregate index, from subtotals to two rows for each group: the old one and the new. A new one whose
    /// weight is NULL has only the right keys, and goes on to [`Self::refresh`].
    pub fn merge(&self) -> Result<Option<Template>> {
        if !self.definition.is_aggregate() {
            return Ok(None);
        }
        let mut columns = self.columns.clone();
        let (subtotals, stored) = (self.listed(&mut columns), self.stored(&mut columns));
        let (rows, outputs) = merged(&self.definition, subtotals, stored, &mut columns)?;
        Ok(Some(Template::new(query(rows, outputs, columns), self.row_types())))
    }

    /// From some groups of an aggregate index to their rows, as the tables now have them.
    pub fn refresh(&self) -> Template {
        let mut columns = self.columns.clone();
        let ((groups, listed), own) = (self.listed(&mut columns), Vec::from_iter(self.ids()));
        let on = same_group(&self.definition, [&own, &listed], &columns);
        let rows = self.grouped(self.definition.rows.clone().join(JoinKind::Semi, groups, on), &mut columns);
        let outputs = own.iter().map(|&id| self.columns.expr(id)).chain([number(1)]);
        Template::new(query(rows, outputs, columns), self.row_types())
    }

    /// Has a row if the index differs from its definition. Floating sums are left out, since their rounding
    /// depends on the order of the rows.
    pub fn differences(&self) -> Query {
        let (mut columns, fields) = (self.columns.clone(), &self.definition.fields);
        let (stored, ids) = self.stored(&mut columns);
        let stored = (stored, Vec::from_iter(self.ids().zip(ids.iter().map(|&id| columns.expr(id)))), -1);
        let wanted = (self.grouped(self.definition.rows.clone(), &mut columns), Vec::new(), 1);
        let terms = [wanted, stored].map(|(rows, mut values, sign)| {
            let weight = columns.add("weight", DataType::BigInt);
            values.push((weight, number(sign)));
            Term { rows: rows.compute(values), weight }
        });
        let is_compared = |total: &&Aggregate| {
            total.function != AggregateFunction::Sum || self.columns.data_type(total.output).scale().is_some()
        };
        let totals = self.definition.totals().filter(is_compared).map(|total| total.output);
        let compared = Vec::from_iter(self.definition.keys().chain(totals));
        let (rows, mut ids) = united(&terms, &compared, &mut columns);
        // Of equal extremes any spelling will do.
        let weight = ids.pop().expect("the weight is last");
        let totals = ids.split_off(fields.len() - self.definition.totals().count());
        let (rows, weight) = net(rows, ids, &totals, weight, &mut columns);
        query(rows, [columns.expr(weight)], columns)
    }

    pub fn optimize(query: Query, catalog: &dyn Catalog) -> Result<Program> {
        optimize(query, catalog, &Settings { without_join_indexes: true, ..Settings::default() })
    }

    fn ids(&self) -> impl Iterator<Item = ColumnId> {
        self.definition.fields.iter().map(|field| field.column)
    }

    fn row_types(&self) -> Vec<DataType> {
        weighted(self.ids().map(|id| self.columns.data_type(id)))
    }

    fn grouped(&self, rows: Plan, columns: &mut Columns) -> Plan {
        if !self.definition.is_aggregate() {
            return rows;
        }
        let (keys, totals) = (self.definition.keys().collect(), self.definition.totals().cloned().collect());
        let has_rows = compare(Comparison::Gt, columns.expr(self.definition.fields[0].column), number(0));
        group_exactly(rows, keys, totals, columns).filter(vec![has_rows])
    }

    fn listed(&self, columns: &mut Columns) -> Rows {
        let types = self.row_types();
        let ids = Vec::from_iter(types.iter().map(|&data_type| columns.add("listed", data_type)));
        (
            Plan::Values {
                listing: listing(0, &types, None),
                columns: ids.iter().copied().zip(0..).collect(),
            },
            ids,
        )
    }

    fn stored(&self, columns: &mut Columns) -> Rows {
        let (table, ids) = (self.index.clone(), Vec::from_iter(self.ids().map(|id| columns.add_like(id))));
        (
            Plan::Scan { alias: table.name.clone(), table, columns: ids.iter().copied().zip(0..).collect() },
            ids,
        )
    }
}

/// Adds up the weights of the rows that are the same in `keys` and equal in `others`, and drops those that cancel.
fn net(
    rows: Plan,
    keys: Vec<ColumnId>,
    others: &[ColumnId],
    weight: ColumnId,
    columns: &mut Columns,
) -> (Plan, ColumnId) {
    let output = columns.add_like(weight);
    let sum = Aggregate { output, function: AggregateFunction::Sum, argument: Some(weight), distinct: false };
    let remains = compare(Comparison::Ne, columns.expr(output), number(0));
    let mut groups = group_exactly(rows, keys, vec![sum], columns);
    if let Plan::Aggregate { keys, .. } = &mut groups {
        keys.extend(others);
    }
    (groups.filter(vec![remains]), output)
}

fn query(rows: Plan, values: impl IntoIterator<Item = Expr>, mut columns: Columns) -> Query {
    let mut computed = Vec::new();
    let output = |value: Expr| {
        let id = value.as_column().unwrap_or_else(|| {
            computed.push((columns.add("value", value.data_type), value));
            computed[computed.len() - 1].0
        });
        (id, String::new())
    };
    let outputs = values.into_iter().map(output).collect();
    Query {
        plan: rows.compute(computed),
        shared: Vec::new(),
        outputs,
        order: Vec::new(),
        limit: None,
        amp: None,
        columns,
    }
}

fn stored_type(table: &TableDef, position: usize) -> DataType {
    table.columns.get(position).map_or(DataType::BigInt, |column| column.data_type)
}

fn weighted(types: impl Iterator<Item = DataType>) -> Vec<DataType> {
    types.chain([DataType::BigInt]).collect()
}

fn listing(number: usize, types: &[DataType], rows: Option<Vec<Vector>>) -> Arc<Listing> {
    let rows =
        rows.unwrap_or_else(|| types.iter().map(|it| VectorBuilder::new(it.layout()).finish()).collect());
    let columns =
        types.iter().zip(rows).map(|(&data_type, values)| (String::new(), data_type, values.into()));
    Listing { database: String::new(), name: number.to_string(), columns: columns.collect() }.into()
}

fn number_of(listing: &Listing) -> usize {
    listing.name.parse().expect("it is named by its number")
}

impl Template {
    /// Replaces each table whose primary index is joined to one listing, until none is left.
    fn new(general: Query, types: Vec<DataType>) -> Self {
        let mut template = Self { reduced: general.clone(), general, probes: Vec::new(), types: vec![types] };
        let links = links(&template.general.plan);
        while template.reduce(&links) {}
        template
    }

    fn reduce(&mut self, links: &[[ColumnId; 2]]) -> bool {
        let (Self { reduced, probes, types, .. }, mut known) = (self, Vec::new());
        reduced.plan.walk(&mut |node| {
            if let Plan::Values { listing, columns } = node {
                known.push((number_of(listing), columns.clone()));
            }
        });
        let before = probes.len();
        reduced.plan.walk_mut(&mut |node| {
            let Plan::Scan { table, columns, .. } = &*node else { return };
            let key_in = |(source, listed): &(usize, Vec<(ColumnId, usize)>)| {
                let field = |position: &usize| {
                    let (own, _) = columns.iter().find(|(_, at)| at == position)?;
                    listed.iter().find(|(id, _)| links.contains(&[*id, *own])).map(|(_, at)| *at)
                };
                let key: Vec<_> = table.primary_index.columns.iter().map(field).collect::<Option<_>>()?;
                (!key.is_empty()).then_some((*source, key))
            };
            let Some((source, key)) = known.iter().find_map(key_in) else { return };
            let positions = Vec::from_iter(columns.iter().map(|(_, at)| *at));
            types.push(positions.iter().map(|&at| stored_type(table, at)).collect());
            probes.push(Probe { table: table.clone(), positions, source, key });
            let columns = columns.iter().map(|(id, _)| *id).zip(0..).collect();
            *node = Plan::Values { listing: listing(probes.len(), &types[probes.len()], None), columns };
        });
        probes.len() > before
    }

    pub fn listing(&self, number: usize, rows: Vec<Vector>) -> Arc<Listing> {
        listing(number, &self.types[number], Some(rows))
    }

    /// Given listing 0 alone, or the probes' too. It is planned for their sizes, but is right for any.
    pub fn plan(&self, listings: &[Arc<Listing>], catalog: &dyn Catalog) -> Result<Program> {
        let mut query = if listings.len() == 1 { self.general.clone() } else { self.reduced.clone() };
        query.plan.walk_mut(&mut |node| {
            if let Plan::Values { listing, .. } = node {
                *listing = listings[number_of(listing)].clone();
            }
        });
        Upkeep::optimize(query, catalog)
    }
}

/// Gives a template's program other rows to start from.
pub fn with_listings(program: &mut Program, listings: &[Arc<Listing>]) {
    let fill = |relation: &mut Relation| {
        if let Relation::Values(listing, _) = relation {
            *listing = listings[number_of(listing)].clone();
        }
    };
    let fill_joins = |operators: &mut [Operator]| {
        for operator in operators {
            if let Operator::Join(join) = operator {
                fill(&mut join.right.relation);
            }
        }
    };
    for step in &mut program.steps {
        fill_joins(&mut step.operators);
        for feed in &mut step.feeds {
            fill(&mut feed.input.relation);
            fill_joins(&mut feed.operators);
        }
    }
}

/// Pairs of columns such that a row matters only if its second has a value that the first has somewhere.
fn links(plan: &Plan) -> Vec<[ColumnId; 2]> {
    let mut links = Vec::new();
    plan.walk(&mut |node| {
        let Plan::Join { kind, left, right, on } = node else { return };
        // The NULLs that an outer join makes are in no table, and it makes more of them from fewer rows.
        let is_outer = |plan: &Plan| matches!(plan, Plan::Join { kind: JoinKind::Left, .. });
        let makes_nulls = left.contains(&is_outer) || right.contains(&is_outer);
        for (side, is_filtered) in [(left, *kind != JoinKind::Left), (right, true)] {
            let usable = on.iter().filter(|it| is_filtered && !(makes_nulls && it.op == Op::NotDistinct));
            let own = side.outputs();
            for [a, b] in
                usable.filter_map(equality).filter_map(|[a, b]| Some([same_value(a)?, same_value(b)?]))
            {
                links.extend(
                    [[a, b], [b, a]].into_iter().filter(|[a, b]| !own.contains(a) && own.contains(b)),
                );
            }
        }
    });
    links
}
