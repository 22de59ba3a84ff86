//! Results that several places read: WITH queries, and the parts of a plan that must not run twice.
//!
//! Invariant: a shared plan reads only those before it, so going through them backwards meets every
//! reader of a result before the result itself.

use foldhash::HashMap;
use rowhash_core::{ColumnId, Layout};
use rowhash_expr::Expr;

use super::conditions::{conjuncts, implied_on};
use super::{prune, push_down};
use crate::logical::{AggregateFunction, Columns, Plan};
use crate::walk::{ColumnSet, rename};

/// Every pass recurses on a plan, so a long chain of WITH queries is not made into one.
const INLINED_HEIGHT_MAX: usize = 1024;
/// The most nodes that the copies of one result may have in all.
const COPIED_NODES_MAX: usize = 400;

/// Moves `plan` to the end of `shared`, and leaves a reader of it with the same columns.
pub fn share(plan: &mut Plan, shared: &mut Vec<Plan>, columns: &mut Columns) {
    let (copy, fresh) = plan.with_new_columns(columns);
    let mut outputs: Vec<_> = plan.outputs().into_iter().map(|id| (id, fresh[&id])).collect();
    outputs.sort();
    *plan = Plan::Shared { number: shared.len(), columns: outputs };
    shared.push(copy);
}

/// Shares `plan`, unless it only reads a table, so that a copy of it is cheap and gives the same rows.
pub fn make_repeatable(plan: &mut Plan, shared: &mut Vec<Plan>, columns: &mut Columns) {
    let only_reads = |node: &Plan| {
        matches!(node, Plan::Scan { .. } | Plan::Filter { .. } | Plan::Compute { .. } | Plan::Shared { .. })
    };
    if plan.contains(&|node| !only_reads(node) || node.is_volatile()) {
        share(plan, shared, columns);
    }
}

/// Makes `plan` read the results under their `new` numbers.
pub fn renumber(plan: &mut Plan, new: &[usize]) {
    plan.walk_mut(&mut |node| {
        if let Plan::Shared { number, .. } = node {
            *number = new[*number];
        }
    });
}

/// The conditions that one reader applies at once, on the result's own columns.
type Reader = Vec<Expr>;

fn note_readers(plan: &Plan, readers: &mut [Vec<Reader>]) {
    match plan {
        Plan::Shared { number, .. } => readers[*number].push(Vec::new()),
        Plan::Filter { input, conditions } if let Plan::Shared { number, columns } = &**input => {
            let own: HashMap<ColumnId, ColumnId> = columns.iter().copied().collect();
            let mut conditions = conditions.clone();
            conditions.iter_mut().for_each(|condition| rename(condition, |id| own.get(&id).copied()));
            readers[*number].push(conditions);
        }
        _ => plan.children().into_iter().for_each(|child| note_readers(child, readers)),
    }
}

/// Keeps only the results and columns that the `needed` columns of `plan` come from. If it `may_filter`,
/// a result also loses the rows that no reader wants.
pub fn trim(plan: &mut Plan, shared: &mut Vec<Plan>, needed: &ColumnSet, may_filter: bool) {
    let (mut needed, mut readers) = (needed.clone(), vec![Vec::new(); shared.len()]);
    prune(plan, &mut needed);
    note_readers(plan, &mut readers);
    for (number, result) in shared.iter_mut().enumerate().rev() {
        if !readers[number].is_empty() {
            if may_filter {
                *result = push_down(result.take(), wanted(&readers[number]));
            }
            prune(result, &mut needed);
            note_readers(result, &mut readers);
        }
    }
    let mut new = Vec::new();
    for (mut result, readers) in std::mem::take(shared).into_iter().zip(readers) {
        new.push(shared.len());
        if !readers.is_empty() {
            renumber(&mut result, &new);
            shared.push(result);
        }
    }
    renumber(plan, &new);
}

/// What the OR of the readers' conditions says of each column. Those sink further than the whole would.
fn wanted(readers: &[Reader]) -> Vec<Expr> {
    let any = Expr::or(readers.iter().map(|conditions| Expr::and(conditions.clone())));
    let mut columns: Vec<ColumnId> = readers[0].iter().flat_map(Expr::columns).collect();
    columns.sort();
    columns.dedup();
    columns
        .into_iter()
        .filter_map(|id| implied_on(&any, &ColumnSet::from_iter([id])))
        .flat_map(conjuncts)
        .collect()
}

/// Puts each result that has one reader in that reader's place, where conditions and joins can reach it.
pub fn inline_those_read_once(plan: &mut Plan, shared: &mut [Plan], columns: &Columns) {
    let mut readers = vec![Vec::new(); shared.len()];
    shared.iter().chain([&*plan]).for_each(|plan| note_readers(plan, &mut readers));
    let inline_into = |plan: &mut Plan, earlier: &mut [Plan]| {
        let room = INLINED_HEIGHT_MAX.saturating_sub(height(plan));
        let mut pending = vec![plan];
        while let Some(node) = pending.pop() {
            match node {
                Plan::Shared { number, columns: read }
                    if readers[*number].len() == 1
                        && height(&earlier[*number]) <= room
                        && !earlier[*number].contains(&Plan::is_volatile) =>
                {
                    *node = inlined(earlier[*number].take(), read, columns);
                }
                _ => pending.extend(node.children_mut()),
            }
        }
    };
    for number in 0..shared.len() {
        let (earlier, rest) = shared.split_at_mut(number);
        inline_into(&mut rest[0], earlier);
    }
    inline_into(plan, shared);
}

/// The copying of one result into the place of each of its readers.
pub struct Inlining {
    number: usize,
    /// How many the copies have in all.
    pub nodes: usize,
    /// Whether every reader is filtered or joined, and so may need only a part.
    pub narrows_all: bool,
}

impl Inlining {
    /// `None` if copies could give different rows, or would be too large.
    pub fn of(number: usize, plan: &Plan, shared: &[Plan], columns: &Columns) -> Option<Self> {
        let varies = |node: &Plan| match node {
            // Ties fall either way, and a recursion's number names it.
            Plan::Top { .. } | Plan::Window { .. } | Plan::Recursive { .. } => true,
            // These sums are rounded, in the order in which the rows happen to come.
            Plan::Aggregate { aggregates, .. } => aggregates.iter().any(|aggregate| {
                aggregate.function == AggregateFunction::Sum
                    && columns.data_type(aggregate.output).layout() != Layout::Exact
            }),
            _ => node.is_volatile(),
        };
        if shared[number].contains(&varies) {
            return None;
        }
        let (mut size, mut inlining) = (0, Self { number, nodes: 0, narrows_all: true });
        shared[number].walk(&mut |_| size += 1);
        let mut pending = Vec::from_iter(shared[number + 1..].iter().chain([plan]).map(|plan| (plan, false)));
        while let Some((node, is_narrowed)) = pending.pop() {
            if matches!(node, Plan::Shared { number: own, .. } if *own == number) {
                inlining.nodes += size;
                inlining.narrows_all &= is_narrowed;
            }
            let narrows = matches!(node, Plan::Filter { .. } | Plan::Join { .. })
                || is_narrowed && matches!(node, Plan::Compute { .. });
            pending.extend(node.children().into_iter().map(|child| (child, narrows)));
        }
        (inlining.nodes <= COPIED_NODES_MAX).then_some(inlining)
    }

    pub fn apply(
        self,
        mut plan: Plan,
        mut shared: Vec<Plan>,
        needed: &ColumnSet,
        columns: &mut Columns,
    ) -> (Plan, Vec<Plan>) {
        let result = shared[self.number].take();
        let is_reader = |node: &Plan| matches!(node, Plan::Shared { number, .. } if *number == self.number);
        for plan in shared.iter_mut().chain([&mut plan]).filter(|plan| plan.contains(&is_reader)) {
            plan.walk_mut(&mut |node| {
                if let Plan::Shared { number, columns: read } = node
                    && *number == self.number
                {
                    let (copy, fresh) = result.with_new_columns(columns);
                    let read = Vec::from_iter(read.iter().map(|(id, own)| (*id, fresh[own])));
                    *node = inlined(copy, &read, columns);
                }
            });
            *plan = push_down(plan.take(), Vec::new());
        }
        trim(&mut plan, &mut shared, needed, true);
        (plan, shared)
    }
}

/// `result`, making the reader's columns itself. A node to rename them would hide its joins from those above.
fn inlined(mut result: Plan, read: &[(ColumnId, ColumnId)], columns: &Columns) -> Plan {
    let (mut new, mut repeats) = (HashMap::default(), Vec::new());
    for &(id, own) in read {
        let first = *new.entry(own).or_insert(id);
        if first != id {
            repeats.push((id, columns.expr(first)));
        }
    }
    result.rename(&new);
    result.compute(repeats)
}

fn height(plan: &Plan) -> usize {
    1 + plan.children().into_iter().map(height).max().unwrap_or(0)
}
