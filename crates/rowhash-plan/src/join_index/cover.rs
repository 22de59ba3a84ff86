//! Restates a block of a query, or its grouping, over an index.
//!
//! The index's tables are paired with some of the block's. Its conditions must follow from the block's, whose others
//! are then tested on its rows, and the block's other tables are joined to it. A table of which it lacks columns is
//! joined back by its row ID or its unique primary index.
//!
//! Invariant: the new plan has the same rows as the old, in the columns that are needed and under the same ids.

use std::sync::Arc;

use foldhash::HashMap;
use rowhash_core::table::ROW_ID;
use rowhash_core::{ColumnId, DataType, Layout, TableDef};
use rowhash_expr::{Expr, build};

use super::block::{Block, Flat};
use super::implication::Known;
use super::{Definition, not, number, rolled_up, when};
use crate::logical::{Aggregate, AggregateFunction, Columns, Plan, ROW_ADDRESS};
use crate::rewrite::conditions::rejects_nulls;
use crate::rewrite::facts::{matches_at_most_one, never_null};
use crate::rewrite::{prune, push_down};
use crate::walk::{ColumnSet, rename, uses_only};

/// Only a self-join has more than a few.
const PAIRINGS_MAX: usize = 64;

/// For each leaf of the index, that of the query, unless the query does without it.
type Pairing = Vec<Option<usize>>;

/// The plans that could take the place of `site`, whose columns are wanted if they are `needed`.
pub fn covers(
    site: &Plan,
    index: &Arc<TableDef>,
    definition: &Definition,
    needed: &ColumnSet,
    columns: &mut Columns,
) -> Vec<Plan> {
    let (rows, grouping) = match site {
        Plan::Aggregate { input, keys, aggregates } => (&**input, Some((keys, aggregates))),
        _ => (site, None),
    };
    let flats = (grouping.is_some() == definition.is_aggregate())
        .then(|| Flat::of(rows).zip(Flat::of(&definition.rows)));
    let Some((query, own)) = flats.flatten() else { return Vec::new() };
    let restate = |pairing: Pairing| {
        let mut cover = Cover::new(index, definition, own.clone(), query.clone(), pairing, columns)?;
        let plan = match grouping {
            Some((keys, aggregates)) => cover.totals(rows, keys, aggregates)?,
            None => {
                let mut wanted = Vec::from_iter(site.outputs().into_iter().filter(|id| needed.contains(id)));
                wanted.sort();
                cover.rows(&wanted, true)?
            }
        };
        let mut plan = push_down(plan, Vec::new());
        prune(&mut plan, &mut needed.clone());
        Some(plan)
    };
    pairings(&own, &query).into_iter().filter_map(restate).collect()
}

/// A table, and each column that is read with its position there.
type Scanned<'a> = (&'a Arc<TableDef>, &'a [(ColumnId, usize)]);

fn scanned(leaf: &Plan) -> Option<Scanned<'_>> {
    match leaf {
        Plan::Scan { table, columns, .. } if columns.iter().all(|it| it.1 != ROW_ADDRESS) => {
            Some((table, columns))
        }
        _ => None,
    }
}

fn pairings(index: &Flat, query: &Flat) -> Vec<Pairing> {
    let table = |leaf| scanned(leaf).map(|(table, _)| table.id);
    let mut pairings = vec![Pairing::new()];
    for (at, own) in index.leaves.iter().enumerate() {
        let partners = (0..query.leaves.len())
            .filter(|&leaf| table(own).is_some() && table(&query.leaves[leaf]) == table(own));
        let choices =
            Vec::from_iter(partners.map(Some).chain((!index.block.members.contains(&at)).then_some(None)));
        let longer = pairings.iter().flat_map(|pairing| {
            let free = choices.iter().filter(move |choice| choice.is_none() || !pairing.contains(choice));
            free.map(move |&choice| [&pairing[..], &[choice]].concat())
        });
        pairings = longer.take(PAIRINGS_MAX).collect();
    }
    pairings
}

struct Cover<'a> {
    index: &'a Arc<TableDef>,
    columns: &'a mut Columns,
    /// What is left of it to do. The index is its last leaf.
    query: Flat,
    /// For each column of the index, its id, and its value or else its total's argument, in the query's terms.
    fields: Vec<(ColumnId, Option<AggregateFunction>, Option<Expr>)>,
    /// The query's leaves that the index stands for, and whether each has a row in every row of the query.
    replaced: Vec<(usize, bool)>,
    /// For each of those, the ids of all its columns that the query or the index reads, by position.
    ids: HashMap<(usize, usize), ColumnId>,
    /// Columns that are equal in all the index's rows that the query keeps.
    classes: Vec<Vec<ColumnId>>,
}

impl<'a> Cover<'a> {
    fn new(
        index: &'a Arc<TableDef>,
        definition: &Definition,
        mut own: Flat,
        query: Flat,
        pairing: Pairing,
        columns: &'a mut Columns,
    ) -> Option<Self> {
        let (mut ids, mut renamed) = (HashMap::default(), HashMap::default());
        for (leaf, partner) in own.leaves.iter().zip(&pairing) {
            let Some(partner) = *partner else { continue };
            ids.extend(scanned(&query.leaves[partner])?.1.iter().map(|&(id, at)| ((partner, at), id)));
            for &(id, position) in scanned(leaf)?.1 {
                renamed.insert(id, *ids.entry((partner, position)).or_insert(id));
            }
        }
        let restate = |expr: &mut Expr| rename(expr, |id| renamed.get(&id).copied());
        own.block.for_each_condition(&mut |condition| restate(condition));
        let field = |field: &super::Field| {
            let source = field.total.as_ref().map_or(Some(field.column), |total| total.argument);
            let mut value = source.map(|id| own.value(id, columns));
            value.iter_mut().for_each(restate);
            let plain = value.as_ref().and_then(Expr::as_column).filter(|_| field.total.is_none());
            let is_first = own.computed.iter().all(|(id, _)| *id != field.column);
            let id = plain.filter(|_| is_first).unwrap_or(field.column);
            (id, field.total.as_ref().map(|total| total.function), value)
        };
        let fields = definition.fields.iter().map(field).collect();
        let replaced =
            pairing.iter().flatten().map(|leaf| (*leaf, query.block.members.contains(leaf))).collect();
        let mut cover = Self { index, columns, query, fields, replaced, ids, classes: Vec::new() };
        cover.align(own, &pairing).map(|()| cover)
    }

    /// Takes out of the query the joins and conditions that the index has done already.
    fn align(&mut self, own: Flat, pairing: &Pairing) -> Option<()> {
        let Block { members, mut outers, conditions } = self.query.block.clone();
        let is_inner = |block: &Block| {
            block.members.iter().all(|&it| pairing[it].is_some_and(|it| members.contains(&it)))
        };
        let inner_columns = self.query.columns_of(&members);
        let context = Vec::from_iter(conditions.iter().filter(|it| uses_only(it, &inner_columns)));
        let (mut done, mut tests) = (own.block.conditions.clone(), Vec::new());
        let mut pending = own.block.outers.clone();
        is_inner(&own.block).then_some(())?;
        while let Some(outer) = pending.pop() {
            if outer.leaves().iter().all(|&leaf| pairing[leaf].is_none()) {
                // An outer join that never repeats a row does no harm.
                let [leaf] = outer.leaves()[..] else { return None };
                matches_at_most_one(&own.leaves[leaf], &outer.conditions).then_some(())?;
            } else if is_inner(&outer) {
                tests.push(self.has_match(&outer, pairing)?);
                done.extend(outer.conditions);
                pending.extend(outer.outers);
            } else {
                let same = outers.iter().position(|other| is_same_join(&outer, other, pairing, &context))?;
                outers.remove(same);
            }
        }
        let (asked, has) = (Known::new(&conditions), Known::new(&done));
        done.iter().all(|condition| asked.implies(condition)).then_some(())?;
        tests.extend(conditions.iter().filter(|condition| !has.implies(condition)).cloned());
        self.classes = has.classes;

        let columns = self.fields.iter().map(|(id, ..)| *id).zip(0..).collect();
        let others = members.iter().copied().filter(|leaf| !pairing.contains(&Some(*leaf)));
        let members = [self.query.leaves.len()].into_iter().chain(others).collect();
        self.query.block = Block { members, outers, conditions: tests };
        self.query.leaves.push(Plan::Scan {
            table: self.index.clone(),
            alias: self.index.name.clone(),
            columns,
        });
        Some(())
    }

    /// The condition that an outer join of the index found a row.
    fn has_match(&self, outer: &Block, pairing: &Pairing) -> Option<Expr> {
        let mut stored = self.fields.iter().map(|(id, ..)| *id);
        let witness = stored.find(|&id| {
            let mut places = self.ids.iter().filter(|(_, own)| **own == id);
            places.any(|(&(leaf, position), _)| {
                let column =
                    scanned(&self.query.leaves[leaf]).and_then(|(table, _)| table.columns.get(position));
                let is_tested = |condition| rejects_nulls(condition, &ColumnSet::from_iter([id]));
                outer.members.iter().any(|&own| pairing[own] == Some(leaf))
                    && (column.is_none_or(|column| !column.nullable)
                        || outer.conditions.iter().any(is_tested))
            })
        })?;
        Some(not(build::is_null(self.columns.expr(witness))))
    }

    /// The column of the index that has exactly this value, in each row or throughout each group.
    fn stored(&self, value: &Expr) -> Option<ColumnId> {
        let field = |value: &Expr| {
            let found =
                self.fields.iter().find(|(_, total, own)| total.is_none() && own.as_ref() == Some(value));
            found.map(|(id, ..)| *id)
        };
        // Only for exact numbers does equal mean the same.
        let twin = || {
            let id = value.as_column().filter(|_| value.data_type.layout() == Layout::Exact)?;
            let class = self.classes.iter().find(|class| class.contains(&id))?;
            class.iter().find_map(|&other| field(&Expr::column(other, value.data_type)))
        };
        if value.columns().is_empty() { None } else { field(value).or_else(twin) }
    }

    /// The query's rows, with at least the `wanted` columns.
    fn rows(&mut self, wanted: &[ColumnId], may_join_back: bool) -> Option<Plan> {
        let (mut block, mut used) = (self.query.block.clone(), Vec::new());
        let mut restate = |expr: &mut Expr| {
            expr.replace(&mut |part| Some(Expr::column(self.stored(part)?, part.data_type)));
            used.extend(expr.columns());
        };
        block.for_each_condition(&mut restate);
        let mut computed = Vec::from_iter(wanted.iter().map(|&id| (id, self.query.value(id, self.columns))));
        computed.iter_mut().for_each(|(_, value)| restate(value));
        computed.retain(|(id, value)| value.as_column() != Some(*id));

        let mut leaves = self.query.leaves.clone();
        for (leaf, is_inner) in self.replaced.clone() {
            let Plan::Scan { table, columns: read, .. } = &mut leaves[leaf] else { return None };
            read.retain(|(id, _)| used.contains(id) && self.fields.iter().all(|(own, ..)| own != id));
            if read.is_empty() {
                continue;
            }
            (may_join_back && is_inner).then_some(())?;
            let unique = Some(&table.primary_index.columns[..]).filter(|_| table.primary_index.unique);
            let stored = |&position: &usize| {
                let id = *self.ids.get(&(leaf, position))?;
                Some((self.stored(&self.columns.expr(id))?, position))
            };
            let mut keys = unique.into_iter().chain([&ROW_ID[..]]);
            let key: Vec<_> = keys.find_map(|key| key.iter().map(stored).collect::<Option<_>>())?;
            let mut links = Vec::new();
            for (id, position) in key {
                let column = table.columns.get(position);
                let name = format!("{}.{}", table.name, column.map_or("ROWID", |column| &column.name));
                let own = self.columns.add(name, self.columns.data_type(id));
                read.push((own, position));
                links.push(self.columns.equality(id, own, column.is_some_and(|column| column.nullable)));
            }
            block.conditions.splice(0..0, links);
            block.members.push(leaf);
        }
        Some(block.joined(&leaves).filter(block.conditions).compute(computed))
    }

    /// The query's groups. `rows` are those that it groups.
    fn totals(&mut self, rows: &Plan, keys: &[ColumnId], aggregates: &[Aggregate]) -> Option<Plan> {
        let (mut wanted, mut counts, mut totals) = (keys.to_vec(), Vec::new(), Vec::new());
        for total in aggregates {
            let is_count = total.function == AggregateFunction::Count && !total.distinct;
            let counts_all = |id: &ColumnId| is_count && never_null(&self.columns.expr(*id), &[rows]);
            let value =
                total.argument.filter(|id| !counts_all(id)).map(|id| self.query.value(id, self.columns));
            let stored = self.fields.iter().find(|(_, own, of)| *own == Some(total.function) && *of == value);
            let rolled =
                |id| Aggregate { function: rolled_up(total.function), argument: Some(id), ..total.clone() };
            totals.push(match (stored.filter(|_| !total.distinct), total.function) {
                (Some((id, ..)), _) => rolled(*id),
                (None, _) if is_count => {
                    let (argument, count) = (total.argument?, self.columns.add("count", DataType::BigInt));
                    let has_value = not(build::is_null(self.columns.expr(argument)));
                    counts.push((count, when(has_value, self.columns.expr(self.fields[0].0), number(0))));
                    wanted.push(argument);
                    rolled(count)
                }
                (None, AggregateFunction::Sum | AggregateFunction::SumCounts) if !total.distinct => {
                    return None;
                }
                // The others are not swayed by how often a value occurs.
                (None, _) => {
                    wanted.extend(total.argument);
                    total.clone()
                }
            });
        }
        wanted.sort();
        wanted.dedup();
        Some(self.rows(&wanted, false)?.compute(counts).aggregate(keys.to_vec(), totals))
    }
}

/// Whether two outer joins find the same matches for the rows that meet `context`.
fn is_same_join(own: &Block, other: &Block, pairing: &Pairing, context: &[&Expr]) -> bool {
    let follows = |from: &Block, to: &Block| {
        let known = Known::new(from.conditions.iter().chain(context.iter().copied()));
        to.conditions.iter().all(|condition| known.implies(condition))
    };
    own.members.len() == other.members.len()
        && own.members.iter().all(|&leaf| pairing[leaf].is_some_and(|it| other.members.contains(&it)))
        && own.outers.len() == other.outers.len()
        && own.outers.iter().zip(&other.outers).all(|(own, other)| is_same_join(own, other, pairing, context))
        && follows(own, other)
        && follows(other, own)
}
