//! What a query does with each table's columns, which tells what is worth costing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use rowhash_core::{ColumnId, TableDef, TableId};
use rowhash_expr::{Comparison, Expr, Op};
use rowhash_plan::logical::{Plan, Query};

use super::summary::Summary;

/// Wider keys spread no better.
const KEY_COLUMNS_MAX: usize = 4;
/// Generated SQL can equate thousands of columns, and every pair of them is a join.
const CLASS_COLUMNS_MAX: usize = 64;

/// Some columns of a table, ascending, since their order does not change their hash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub table: TableId,
    pub columns: Vec<usize>,
}

impl Key {
    pub fn new(table: TableId, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { table, columns: BTreeSet::from_iter(columns).into_iter().collect() }
    }

    pub fn primary(table: &TableDef) -> Self {
        Self::new(table.id, table.primary_index.columns.iter().copied())
    }

    /// Those of its unique secondary indexes.
    pub fn declared(table: &TableDef) -> impl Iterator<Item = Self> {
        let unique = table.indexes.iter().filter(|index| index.unique);
        unique.map(|index| Self::new(table.id, index.columns.iter().copied()))
    }
}

/// An equality join of two tables, with the pairs of columns that it equates.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub tables: [TableId; 2],
    pub columns: Vec<[usize; 2]>,
}

impl Link {
    pub fn keys(&self) -> [Key; 2] {
        [0, 1].map(|side| Key::new(self.tables[side], self.columns.iter().map(|pair| pair[side])))
    }
}

#[derive(Default)]
pub struct Usage {
    /// As they are stored, each with the columns that are read.
    pub tables: BTreeMap<TableId, (Arc<TableDef>, BTreeSet<usize>)>,
    /// A join on several columns is also local if both tables are placed by one of them, so those are here too.
    pub links: BTreeSet<Link>,
    pub grouped: BTreeSet<Key>,
    /// Those that are given one value.
    pub fixed: BTreeSet<Key>,
    /// Those that are given a list.
    pub listed: BTreeSet<Key>,
    pub ranged: BTreeSet<Key>,
    pub summaries: BTreeSet<Summary>,
}

/// A column of one scan. Two scans of a table are different rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Origin {
    table: TableId,
    scan: usize,
    position: usize,
}

impl Usage {
    /// `query` has been rewritten, so it has no subquery and reads only the columns that it needs.
    pub fn of(query: &Query) -> Self {
        let (mut usage, mut nodes) = (Self::default(), Vec::new());
        for plan in query.shared.iter().chain([&query.plan]) {
            let start = nodes.len();
            plan.walk(&mut |node| nodes.push(node));
            // A column is then made before it is used.
            nodes[start..].reverse();
        }
        let mut origins = Origins::default();
        let (mut classes, mut fixed) = (Vec::<BTreeSet<Origin>>::new(), Vec::new());
        for (scan, &node) in nodes.iter().enumerate() {
            origins.learn(node, scan);
            let mut conditions = Vec::new();
            match node {
                Plan::Scan { table, columns, .. } => {
                    let (_, read) =
                        usage.tables.entry(table.id).or_insert_with(|| (table.clone(), BTreeSet::new()));
                    read.extend(columns.iter().map(|&(_, at)| at).filter(|&at| at < table.columns.len()));
                }
                Plan::Aggregate { input, keys, aggregates } => {
                    usage.grouped.extend(keys_among(origins.of_all(keys)));
                    usage.summaries.extend(Summary::of_grouping(input, keys, aggregates, &query.columns));
                }
                Plan::Window { window, .. } => {
                    usage.grouped.extend(keys_among(origins.of_all(&window.partition)))
                }
                Plan::Filter { conditions: own, .. } => conditions.extend(own),
                Plan::Join { kind, on, .. } => conditions.extend(on.iter().chain(kind.test())),
                _ => {}
            }
            for condition in conditions {
                let sides = Vec::from_iter(condition.args.iter().map(|arg| origins.of(arg)));
                let is_constant = |at: usize| condition.args[at].columns().is_empty();
                let single = |origin: &Origin| Key::new(origin.table, [origin.position]);
                let compared =
                    || [0, 1].into_iter().filter(|&at| is_constant(1 - at)).flat_map(|at| sides[at]);
                match (&condition.op, &sides[..]) {
                    (Op::Compare(Comparison::Eq) | Op::NotDistinct, [a @ [_, ..], b @ [_, ..]]) => {
                        let mut class = BTreeSet::from_iter(a.iter().chain(*b).copied());
                        let joined =
                            Vec::from_iter(classes.extract_if(.., |other| !other.is_disjoint(&class)));
                        class.extend(joined.into_iter().flatten());
                        classes.push(class);
                    }
                    (Op::Compare(Comparison::Eq), _) => fixed.extend(compared()),
                    (Op::Compare(Comparison::Ne), _) => {}
                    (Op::Compare(_), _) => usage.ranged.extend(compared().map(single)),
                    (Op::InList(_), [own]) => usage.listed.extend(own.iter().map(single)),
                    _ => {}
                }
            }
        }
        usage.fixed = keys_among(fixed).collect();
        usage.links = links(&classes);
        usage
    }

    /// Those by which a table could be placed to save this query something.
    pub fn keys(&self) -> BTreeSet<Key> {
        self.links
            .iter()
            .flat_map(Link::keys)
            .chain(self.grouped.iter().chain(&self.fixed).cloned())
            .collect()
    }
}

/// The stored columns whose values a column of the plan has. That of a union has several.
#[derive(Default)]
struct Origins(HashMap<ColumnId, Vec<Origin>>);

impl Origins {
    fn learn(&mut self, node: &Plan, scan: usize) {
        match node {
            Plan::Scan { table, columns, .. } => {
                let stored = columns.iter().filter(|(_, at)| *at < table.columns.len());
                self.0.extend(
                    stored.map(|&(id, position)| (id, vec![Origin { table: table.id, scan, position }])),
                );
            }
            Plan::Compute { columns, .. } => {
                columns.iter().for_each(|(id, expr)| _ = self.0.insert(*id, self.of(expr).to_vec()));
            }
            Plan::Shared { columns, .. } => {
                columns.iter().for_each(|(id, shared)| _ = self.0.insert(*id, self.of_all(&[*shared])));
            }
            Plan::Union { columns, .. } => {
                columns.iter().for_each(|(id, ids)| _ = self.0.insert(*id, self.of_all(ids)));
            }
            _ => {}
        }
    }

    /// Whether a cast keeps the hash is left to the optimizer.
    fn of(&self, expr: &Expr) -> &[Origin] {
        match expr.op {
            Op::Column(id) => self.0.get(&id).map_or(&[], Vec::as_slice),
            Op::Cast(_) => self.of(&expr.args[0]),
            _ => &[],
        }
    }

    fn of_all(&self, ids: &[ColumnId]) -> Vec<Origin> {
        ids.iter().filter_map(|id| self.0.get(id)).flatten().copied().take(CLASS_COLUMNS_MAX).collect()
    }
}

/// Each column alone, and all those of one scan together.
fn keys_among(origins: Vec<Origin>) -> impl Iterator<Item = Key> {
    let mut scans = BTreeMap::<_, BTreeSet<usize>>::new();
    origins.iter().for_each(|it| _ = scans.entry((it.table, it.scan)).or_default().insert(it.position));
    let whole = scans.into_iter().filter(|(_, columns)| columns.len() <= KEY_COLUMNS_MAX);
    let whole = whole.map(|((table, _), columns)| Key::new(table, columns));
    origins.into_iter().map(|it| Key::new(it.table, [it.position])).chain(whole)
}

/// `classes` are of columns that joins make equal.
fn links(classes: &[BTreeSet<Origin>]) -> BTreeSet<Link> {
    let mut joins = BTreeMap::<_, Vec<[usize; 2]>>::new();
    for class in classes {
        let members = Vec::from_iter(class.iter().take(CLASS_COLUMNS_MAX));
        for (at, a) in members.iter().enumerate() {
            for b in members[at + 1..].iter().filter(|b| b.scan != a.scan) {
                joins.entry(([a.table, b.table], a.scan, b.scan)).or_default().push([a.position, b.position]);
            }
        }
    }
    let mut links = BTreeSet::new();
    for ((tables, ..), mut columns) in joins {
        columns.sort_unstable();
        links.extend(columns.iter().map(|&pair| Link { tables, columns: vec![pair] }));
        links.extend((columns.len() <= KEY_COLUMNS_MAX).then_some(Link { tables, columns }));
    }
    links
}
