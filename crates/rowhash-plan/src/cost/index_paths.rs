//! The ways to reach a table's rows through its secondary indexes.
//!
//! Only the look-up of one unique value is an access of its own. The others are made of ordinary scans and joins:
//! the entries are a table, and a *row ID join* is a merge join from them to their rows, since a row ID's first
//! half has the row's hash.
//!
//! Invariant: an index only finds candidates, each row at most once. What is not tested on the entries' exact
//! values is tested on the rows.

use std::rc::Rc;
use std::sync::Arc;

use rowhash_core::table::{ROW_ID, ROW_KEY, SecondaryIndex};
use rowhash_core::{ColumnId, DataType, Lifetime, Result, TableDef};
use rowhash_expr::Expr;

use super::node::{Candidates, Cost, Node, Spread, Work};
use super::skew::Meeting;
use super::{Equality, JoinChoice, JoinSpec, Planner, constant_for};
use crate::logical::{JoinKind, Plan};
use crate::rewrite::conditions::fails_by_row;
use crate::steps::{Fate, Purpose, Split, TableAccess, Via};
use crate::walk::{ColumnSet, rename, uses_only};
use crate::{JoinMethod, Modify};

/// What a nested join is taken to cost, as a share of its real cost, when indexes are always to be used.
const FORCED_SHARE: f64 = 1e-6;

/// One index of one scan.
pub struct IndexPath {
    /// The scan that it could replace.
    plain: Rc<Node>,
    is_unique: bool,
    /// The columns that lead to entries, each as the scan's and the entries'.
    key: Vec<[ColumnId; 2]>,
    entries: Rc<Node>,
    /// The scan with the row IDs, and without the conditions that the entries meet.
    rows: Rc<Node>,
    /// Each half of the row ID, as the entries' and the rows'.
    row_id: [[ColumnId; 2]; 2],
}

impl Planner<'_> {
    /// The ways to read a table.
    pub(super) fn access(&mut self, scan: Plan, conditions: Vec<Expr>) -> Result<Candidates> {
        let mut candidates = self.scan(scan, conditions)?;
        let plain = candidates.cheapest().clone();
        let (access, conditions) = plain.as_scan();
        let may_use = self.settings.indexes != Some(false) && !self.settings.unoptimized;
        let indexes = access.table.indexes.iter().filter(|_| may_use);
        // A primary index value is on one AMP, and so is better unless it has many rows.
        if (access.index_value.is_none() || plain.rows > Modify::FEW_ROWS_MAX as f64)
            && let Some(node) = indexes.clone().find_map(|index| unique_look_up(&plain, index))
        {
            return Ok(node.into());
        }
        if access.index_value.is_some() {
            return Ok(candidates);
        }
        if let Some(row_key) = access.column_at(ROW_KEY).filter(|_| self.lies_by_hash(&access.table)) {
            let spread = Spread { key: Some([vec![row_key]].into()), ..plain.spread.clone() };
            candidates.add(Rc::new(Node { spread, ..plain.rescan(access.clone(), conditions.into()) }));
        }
        let mut indexed = Candidates::default();
        for index in indexes {
            let Some(path) = self.path(&plain, index)? else { continue };
            if !index.unique && !path.entries.as_scan().1.is_empty() {
                indexed.add(match path.covering(index) {
                    Some(columns) => self.renamed(&path.entries_for(Purpose::Covering), columns),
                    None => path.join_rows(path.entries_for(Purpose::RowIds), &inner(plain.rows)),
                });
            }
            self.index_paths.push(path);
        }
        if self.settings.indexes == Some(true) && !indexed.is_empty() {
            return Ok(indexed);
        }
        indexed.iter().for_each(|node| candidates.add(node.clone()));
        Ok(candidates)
    }

    /// `None` if the scan lacks a column by which the entries are found.
    fn path(&mut self, plain: &Rc<Node>, index: &SecondaryIndex) -> Result<Option<IndexPath>> {
        let (access, conditions) = plain.as_scan();
        let TableAccess { table, alias, .. } = access;
        let subtable = Arc::new(table.subtable(index));
        let leading =
            subtable.clustering.as_ref().map_or(&subtable.primary_index.columns[..], |it| it.columns());
        if leading.iter().any(|&place| access.column_at(index.columns[place]).is_none()) {
            return Ok(None);
        }
        let mut half = |name| self.columns.add(format!("{alias}.{name}"), DataType::BigInt);
        let row_id = [(0, "ROWKEY"), (1, "UNIQUENESS")]
            .map(|(at, name)| [half(name), access.column_at(ROW_ID[at]).unwrap_or_else(|| half(name))]);
        // Each with the scan's id, its own, and its place in an entry.
        let mut columns = Vec::new();
        for (place, &position) in index.columns.iter().enumerate() {
            columns.extend(access.column_at(position).map(|id| (id, self.columns.add_like(id), place)));
        }
        let indexed: ColumnSet = columns.iter().map(|(id, ..)| *id).collect();
        let is_early = |it: &&Expr| !index.unique && uses_only(it, &indexed) && !fails_by_row(it);
        let own = |id| columns.iter().find(|(scanned, ..)| *scanned == id).map(|(_, own, _)| *own);
        let mut early: Vec<Expr> = conditions.iter().filter(is_early).cloned().collect();
        early.iter_mut().for_each(|condition| rename(condition, own));
        // A clustered table's own bands may be pruned by them too.
        let late =
            conditions.iter().filter(|it| table.clustering.is_some() || !is_early(it)).cloned().collect();

        let scan = |table: &Arc<TableDef>, columns| Plan::Scan {
            table: table.clone(),
            alias: alias.clone(),
            columns,
        };
        let stored = columns.iter().map(|&(_, own, place)| (own, index.columns[place]));
        self.estimator.learn(&scan(table, stored.collect()))?;
        self.needed.extend(row_id.map(|[own, _]| own));
        let halves = row_id.iter().zip(index.columns.len()..).map(|([own, _], place)| (*own, place));
        let entries = columns.iter().map(|&(_, own, place)| (own, place)).chain(halves);
        let entries = self.scan(scan(&subtable, entries.collect()), early)?.cheapest().clone();
        let (found, early) = entries.as_scan();
        let via = Via::Entries { number: index.number, base: table.clone(), purpose: Purpose::NestedJoin };

        let mut with_ids = access.clone();
        let missing = row_id.iter().zip(ROW_ID).filter(|(_, position)| access.column_at(*position).is_none());
        with_ids.columns.extend(missing.map(|([_, id], position)| (*id, position)));
        let leads = columns.iter().filter(|(.., place)| leading.contains(place));
        Ok(Some(IndexPath {
            plain: plain.clone(),
            is_unique: index.unique,
            key: leads.map(|&(id, own, _)| [id, own]).collect(),
            entries: entries.rescan(TableAccess { via: Some(via), ..found.clone() }, early.into()).into(),
            rows: plain.rescan(with_ids, late).into(),
            row_id,
        }))
    }

    /// The joins in which the rows of `left` probe an index of `right`.
    pub(super) fn nested_joins(&self, spec: &JoinSpec, left: &Rc<Node>, right: &Rc<Node>) -> Vec<Rc<Node>> {
        let is_free = self.settings.join_method.is_none() && self.settings.geography.is_none();
        // The rounds of a recursion run on one node, and the table is on several.
        if !is_free || spec.null_aware || left.repeats && left.network.is_spread() {
            return Vec::new();
        }
        let join = |path: &IndexPath| {
            let probe = |&[scanned, own]: &[ColumnId; 2]| {
                let equality =
                    spec.equalities.iter().find(|equality| equality.sides[1].contains(&scanned))?;
                Some(Equality { sides: [equality.sides[0].clone(), vec![own]], ..equality.clone() })
            };
            let probes = path.key.iter().map(probe).collect::<Option<Vec<_>>>()?;
            let node = match path.is_unique {
                true => self.probe_unique(path, spec, left, probes),
                false => path.probe_bands(spec, left, &probes),
            }?;
            Some(if self.settings.indexes == Some(true) { scaled(node, FORCED_SHARE) } else { node })
        };
        self.index_paths.iter().filter(|path| Rc::ptr_eq(&path.plain, right)).filter_map(join).collect()
    }

    /// Each left row goes to its value's entry, and then to the row that this names. It has at most one.
    fn probe_unique(
        &self,
        path: &IndexPath,
        spec: &JoinSpec,
        left: &Rc<Node>,
        probes: Vec<Equality>,
    ) -> Option<Rc<Node>> {
        let table = &path.rows.as_scan().0.table;
        let kind = match spec.kind {
            // No spool is hashed to the AMPs of a sparse map.
            _ if table.sparse.is_some() || !self.lies_by_hash(table) => return None,
            JoinKind::Full => return None,
            JoinKind::Inner | JoinKind::Semi => JoinKind::Inner,
            _ => JoinKind::Left,
        };
        let domain = path.entries.rows;
        let equalities: Vec<_> =
            probes.into_iter().map(|it| Equality { pass: [1.0; 2], domain, ..it }).collect();
        let hashed_on = Vec::from_iter(0..equalities.len());
        let first = JoinSpec { kind, equalities, ..inner(left.rows) };
        let (left, skew_cost) =
            Meeting::new(&first, [left, &path.entries], &hashed_on, [false, true], self).probes();
        // A row that has found no entry has a NULL row ID.
        let unnamed = Split { heavy: Vec::new(), strict_fields: vec![0], nulls: Fate::Kept };
        let unnamed = (first.kind == JoinKind::Left).then_some(unnamed);
        let named = join(first, JoinMethod::Merge, left, path.entries.clone(), hashed_on);
        let mut node =
            owned(path.join_rows(Node::split(&named, vec![path.row_id[0][0]], true, unnamed, 0.0), spec));
        node.cost.fixed += 2.0 * skew_cost;
        Some(node.into())
    }

    /// A session's own rows are all on its node, and not where their AMPs are.
    fn lies_by_hash(&self, table: &TableDef) -> bool {
        table.lifetime == Lifetime::Permanent || !self.network.is_spread()
    }
}

impl IndexPath {
    fn entries_for(&self, wanted: Purpose) -> Rc<Node> {
        let (access, conditions) = self.entries.as_scan();
        let mut access = access.clone();
        if let Some(Via::Entries { purpose, .. }) = &mut access.via {
            *purpose = wanted;
        }
        self.entries.rescan(access, conditions.into()).into()
    }

    /// Each of the scan's columns with the entries' own, if they can stand for the rows.
    fn covering(&self, index: &SecondaryIndex) -> Option<Vec<(ColumnId, ColumnId)>> {
        let ((access, conditions), (entries, met)) = (self.plain.as_scan(), self.entries.as_scan());
        let stored = index.entry_columns();
        let column = |&(id, position): &(ColumnId, usize)| {
            Some((id, entries.column_at(stored.iter().position(|&own| own == position)?)?))
        };
        access.columns.iter().map(column).collect::<Option<_>>().filter(|_| met.len() == conditions.len())
    }

    /// The left rows go to every AMP, which reads only the bands of entries that their values are in.
    fn probe_bands(&self, spec: &JoinSpec, left: &Rc<Node>, probes: &[Equality]) -> Option<Rc<Node>> {
        let [Equality { sides: [values, own], pass, nulls_equal: false, .. }] = probes else {
            return None;
        };
        if spec.kind != JoinKind::Inner || left.repeats {
            return None;
        }
        let equality =
            Equality { sides: [own.clone(), values.clone()], pass: [pass[1], pass[0]], ..probes[0].clone() };
        let rows = (left.rows * self.entries.rows / equality.domain).max(spec.rows);
        let (first, left) = (JoinSpec { equalities: vec![equality], ..inner(rows) }, Node::duplicate(left));
        let found = join(first, JoinMethod::Hash, self.entries_for(Purpose::NestedJoin), left, Vec::new());
        Some(self.join_rows(found, spec))
    }

    /// Does the join that `spec` describes, given left rows that are on the AMPs of the rows that they name.
    fn join_rows(&self, left: Rc<Node>, spec: &JoinSpec) -> Rc<Node> {
        let half = |[own, theirs]: [ColumnId; 2]| Equality {
            sides: [vec![own], vec![theirs]],
            nulls_equal: false,
            pass: [1.0; 2],
            domain: f64::MAX,
        };
        let equalities = self.row_id.map(half).into_iter().chain(spec.equalities.iter().cloned()).collect();
        let (kind, residual) = (spec.kind.clone(), spec.residual.clone());
        let whole = JoinSpec { kind, equalities, residual, ..inner(spec.rows) };
        let mut node = owned(join(whole, JoinMethod::Merge, left, self.rows.clone(), vec![0]));
        // A row ID has the hash of its row's primary index.
        if spec.kind == JoinKind::Inner && self.plain.spread.key.is_some() {
            node.spread = Spread { sorted: node.spread.sorted, ..self.plain.spread.clone() };
        }
        node.into()
    }
}

impl Node {
    fn as_scan(&self) -> (&TableAccess, &[Expr]) {
        let Work::Scan { access, conditions, .. } = &self.work else { unreachable!("it was made as a scan") };
        (access, conditions)
    }

    /// A scan with the same estimates as this one.
    fn rescan(&self, access: TableAccess, conditions: Vec<Expr>) -> Self {
        let Work::Scan { stored_rows, test_cost, .. } = self.work else {
            unreachable!("it was made as a scan")
        };
        let work = Work::Scan { access, conditions, stored_rows, test_cost };
        Self { work, spread: self.spread.clone(), cost: self.cost.clone(), ..*self }
    }
}

/// The access to the one row whose value in `index` the scan's conditions give.
fn unique_look_up(plain: &Node, index: &SecondaryIndex) -> Option<Rc<Node>> {
    let (access, conditions) = plain.as_scan();
    let constant = |&position: &usize| constant_for(access.column_at(position)?, conditions);
    let value = index.columns.iter().map(constant).collect::<Option<_>>().filter(|_| index.unique)?;
    let via =
        Via::Unique { number: index.number, subtable: access.table.subtable(index).into(), row_hash: None };
    let access = TableAccess { index_value: Some(value), via: Some(via), ..access.clone() };
    let spread = Spread { single_amp: true, ..plain.spread.clone() };
    let mut node =
        Node { rows: 1.0, spread, cost: Cost::default(), ..plain.rescan(access, conditions.into()) };
    if let Work::Scan { stored_rows, .. } = &mut node.work {
        *stored_rows = 1.0;
    }
    Some(node.into())
}

/// An inner join with no conditions yet, and so many rows.
fn inner(rows: f64) -> JoinSpec {
    JoinSpec { kind: JoinKind::Inner, equalities: Vec::new(), residual: Vec::new(), null_aware: false, rows }
}

fn join(
    spec: JoinSpec,
    method: JoinMethod,
    left: Rc<Node>,
    right: Rc<Node>,
    hashed_on: Vec<usize>,
) -> Rc<Node> {
    JoinChoice { spec: spec.into(), method, left, right, hashed_on, left_first: false }.into_node(0.0)
}

fn scaled(node: Rc<Node>, share: f64) -> Rc<Node> {
    let mut node = owned(node);
    node.cost.banded = None;
    let Cost { fixed, flow, driver_rows, .. } = &mut node.cost;
    [fixed, flow, driver_rows].into_iter().for_each(|part| *part *= share);
    node.into()
}

fn owned(node: Rc<Node>) -> Node {
    Rc::into_inner(node).expect("it has just been made")
}
