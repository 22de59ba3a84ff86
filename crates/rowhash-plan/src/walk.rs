//! Walking a logical plan: its children, its expressions and the columns it makes and uses.

use foldhash::{HashMap, HashSet};
use rowhash_core::{ColumnId, DataType, Result};
use rowhash_expr::{Comparison, Expr, Op};

use crate::logical::{Columns, JoinKind, Plan};

pub type ColumnSet = HashSet<ColumnId>;

impl JoinKind {
    /// Whether the join only asks if a match exists, and so passes on no column of the right side.
    pub fn is_existence(&self) -> bool {
        matches!(self, Self::Semi | Self::Anti | Self::Mark { .. })
    }

    pub fn test(&self) -> Option<&Expr> {
        if let Self::Mark { test, .. } = self { test.as_ref() } else { None }
    }

    pub(crate) fn test_mut(&mut self) -> Option<&mut Expr> {
        if let Self::Mark { test, .. } = self { test.as_mut() } else { None }
    }
}

impl Plan {
    pub(crate) fn children(&self) -> Vec<&Self> {
        match self {
            Self::OneRow
            | Self::Scan { .. }
            | Self::Shared { .. }
            | Self::Values { .. }
            | Self::LastRound { .. } => Vec::new(),
            Self::Recursive { seed, step, .. } => vec![seed, step],
            Self::Union { inputs, .. } => inputs.iter().collect(),
            Self::Join { left, right, .. } => vec![left, right],
            Self::Filter { input, .. }
            | Self::Compute { input, .. }
            | Self::Aggregate { input, .. }
            | Self::Window { input, .. }
            | Self::Sample { input, .. }
            | Self::Top { input, .. } => vec![input],
        }
    }

    pub(crate) fn children_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::OneRow
            | Self::Scan { .. }
            | Self::Shared { .. }
            | Self::Values { .. }
            | Self::LastRound { .. } => Vec::new(),
            Self::Recursive { seed, step, .. } => vec![seed, step],
            Self::Union { inputs, .. } => inputs.iter_mut().collect(),
            Self::Join { left, right, .. } => vec![left, right],
            Self::Filter { input, .. }
            | Self::Compute { input, .. }
            | Self::Aggregate { input, .. }
            | Self::Window { input, .. }
            | Self::Sample { input, .. }
            | Self::Top { input, .. } => vec![input],
        }
    }

    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::OneRow)
    }

    /// Applies `rule` to every node, children first.
    pub(crate) fn rewrite(mut self, rule: &mut impl FnMut(Self) -> Result<Self>) -> Result<Self> {
        for child in self.children_mut() {
            *child = child.take().rewrite(rule)?;
        }
        rule(self)
    }

    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.children().into_iter().for_each(|child| child.walk(visit));
    }

    pub(crate) fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        self.children_mut().into_iter().for_each(|child| child.walk_mut(visit));
    }

    /// Whether `test` holds for any node.
    pub(crate) fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.contains(test))
    }

    /// Whether this node itself gives other rows each time it runs.
    pub(crate) fn is_volatile(&self) -> bool {
        matches!(self, Self::Sample { .. }) || self.exprs().into_iter().any(Expr::is_volatile)
    }

    /// Whether it reads the last round of a recursion that is around it.
    pub(crate) fn reads_last_round(&self) -> bool {
        match self {
            Self::LastRound { .. } => true,
            Self::Recursive { seed, .. } => seed.reads_last_round(),
            _ => self.children().into_iter().any(Self::reads_last_round),
        }
    }

    /// This node's own expressions.
    pub(crate) fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Filter { conditions, .. } => conditions.iter().collect(),
            Self::Compute { columns, .. } => columns.iter().map(|(_, expr)| expr).collect(),
            Self::Join { kind, on, .. } => on.iter().chain(kind.test()).collect(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Filter { conditions, .. } => conditions.iter_mut().collect(),
            Self::Compute { columns, .. } => columns.iter_mut().map(|(_, expr)| expr).collect(),
            Self::Join { kind, on, .. } => on.iter_mut().chain(kind.test_mut()).collect(),
            _ => Vec::new(),
        }
    }

    /// The columns that this node itself makes.
    pub(crate) fn made(&self) -> Vec<ColumnId> {
        fn ids<T>(columns: &[(ColumnId, T)]) -> Vec<ColumnId> {
            columns.iter().map(|(id, _)| *id).collect()
        }
        match self {
            Self::Scan { columns, .. } | Self::Values { columns, .. } | Self::LastRound { columns, .. } => {
                ids(columns)
            }
            Self::Compute { columns, .. } => ids(columns),
            Self::Shared { columns, .. } => ids(columns),
            Self::Union { columns, .. } => ids(columns),
            Self::Recursive { columns, .. } => ids(columns),
            Self::Window { window, .. } => window.made(),
            Self::Sample { sample_id: id, .. } | Self::Join { kind: JoinKind::Mark { mark: id, .. }, .. } => {
                vec![*id]
            }
            Self::Aggregate { aggregates, .. } => {
                aggregates.iter().map(|aggregate| aggregate.output).collect()
            }
            Self::OneRow | Self::Filter { .. } | Self::Join { .. } | Self::Top { .. } => Vec::new(),
        }
    }

    /// The columns that this node itself reads.
    pub(crate) fn used(&self) -> Vec<ColumnId> {
        match self {
            Self::Aggregate { keys, aggregates, .. } => keys
                .iter()
                .copied()
                .chain(aggregates.iter().filter_map(|aggregate| aggregate.argument))
                .collect(),
            Self::Top { order, .. } => order.iter().map(|key| key.column).collect(),
            Self::Window { window, .. } => window.used(),
            Self::Union { columns, .. } => columns.iter().flat_map(|(_, ids)| ids).copied().collect(),
            Self::Recursive { columns, .. } => columns.iter().flat_map(|(_, ids)| *ids).collect(),
            _ => self.exprs().into_iter().flat_map(Expr::columns).collect(),
        }
    }

    /// Every column that this node makes or reads, outside its expressions.
    fn ids_mut(&mut self) -> Vec<&mut ColumnId> {
        fn ids<T>(columns: &mut [(ColumnId, T)]) -> Vec<&mut ColumnId> {
            columns.iter_mut().map(|(id, _)| id).collect()
        }
        match self {
            Self::Scan { columns, .. } | Self::Values { columns, .. } | Self::LastRound { columns, .. } => {
                ids(columns)
            }
            Self::Compute { columns, .. } => ids(columns),
            Self::Shared { columns, .. } => ids(columns),
            Self::Union { columns, .. } => {
                columns.iter_mut().flat_map(|(id, ids)| ids.iter_mut().chain([id])).collect()
            }
            Self::Recursive { columns, .. } => {
                columns.iter_mut().flat_map(|(id, [seed, step])| [id, seed, step]).collect()
            }
            Self::Window { window, .. } => window.ids_mut().collect(),
            Self::Sample { sample_id: id, .. } | Self::Join { kind: JoinKind::Mark { mark: id, .. }, .. } => {
                vec![id]
            }
            Self::Top { order, .. } => order.iter_mut().map(|key| &mut key.column).collect(),
            Self::Aggregate { keys, aggregates, .. } => aggregates
                .iter_mut()
                .flat_map(|a| a.argument.iter_mut().chain([&mut a.output]))
                .chain(keys)
                .collect(),
            Self::OneRow | Self::Filter { .. } | Self::Join { .. } => Vec::new(),
        }
    }

    pub(crate) fn outputs(&self) -> ColumnSet {
        let mut outputs = ColumnSet::default();
        let mut pending = vec![self];
        while let Some(plan) = pending.pop() {
            outputs.extend(plan.made());
            match plan {
                Self::Aggregate { keys, .. } => outputs.extend(keys),
                Self::Union { .. } | Self::Recursive { .. } => {}
                Self::Join { kind, left, .. } if kind.is_existence() => pending.push(left),
                _ => pending.extend(plan.children()),
            }
        }
        outputs
    }

    /// Those of `outer` that anything in the plan reads, in order and without repeats.
    pub(crate) fn references(&self, outer: &ColumnSet) -> Vec<ColumnId> {
        let mut found = Vec::new();
        self.walk(&mut |node| found.extend(node.used().into_iter().filter(|id| outer.contains(id))));
        found.sort();
        found.dedup();
        found
    }

    pub(crate) fn reads_any(&self, outer: &ColumnSet) -> bool {
        self.contains(&|node| node.used().iter().any(|id| outer.contains(id)))
    }

    /// Whether it uses nothing from outside itself.
    pub(crate) fn stands_alone(&self) -> bool {
        let (mut made, mut used) = (ColumnSet::default(), Vec::new());
        self.walk(&mut |node| {
            made.extend(node.made());
            used.extend(node.used());
        });
        used.iter().all(|id| made.contains(id)) && !self.reads_last_round()
    }

    /// A copy that makes new columns, and the new id of each old one.
    pub(crate) fn with_new_columns(&self, columns: &mut Columns) -> (Self, HashMap<ColumnId, ColumnId>) {
        let mut fresh = HashMap::default();
        self.walk(&mut |node| fresh.extend(node.made().into_iter().map(|id| (id, columns.add_like(id)))));
        let mut copy = self.clone();
        copy.rename(&fresh);
        (copy, fresh)
    }

    /// Gives columns new ids, wherever they are made or read.
    pub(crate) fn rename(&mut self, new: &HashMap<ColumnId, ColumnId>) {
        self.walk_mut(&mut |node| {
            node.exprs_mut().into_iter().for_each(|expr| rename(expr, |id| new.get(&id).copied()));
            node.ids_mut().into_iter().for_each(|id| *id = new.get(id).copied().unwrap_or(*id));
        });
    }
}

/// Replaces columns by others of the same types.
pub fn rename(expr: &mut Expr, new: impl Fn(ColumnId) -> Option<ColumnId>) {
    expr.replace(&mut |expr| Some(Expr::column(new(expr.as_column()?)?, expr.data_type)));
}

/// Replaces columns by the expressions that `definition` gives for them.
pub fn substitute(expr: &mut Expr, definition: impl Fn(ColumnId) -> Option<Expr>) {
    expr.replace(&mut |expr| definition(expr.as_column()?));
}

/// The column whose value, and so whose hash, `expr` has: the column itself, or one that is only widened.
pub fn same_value(expr: &Expr) -> Option<ColumnId> {
    match (&expr.op, &expr.args[..]) {
        (Op::Cast(_), [from])
            if from.data_type.is_numeric()
                && expr.data_type.is_numeric()
                && from.data_type.scale().is_some()
                && from.data_type.hashes_like(expr.data_type)
                && !expr.can_fail() =>
        {
            from.as_column()
        }
        _ => expr.as_column(),
    }
}

pub fn uses_any(expr: &Expr, columns: &ColumnSet) -> bool {
    expr.as_column().is_some_and(|id| columns.contains(&id))
        || expr.args.iter().any(|arg| uses_any(arg, columns))
}

pub fn uses_only(expr: &Expr, columns: &ColumnSet) -> bool {
    expr.as_column().is_none_or(|id| columns.contains(&id))
        && expr.args.iter().all(|arg| uses_only(arg, columns))
}

/// The operands of an equality, of either kind.
pub fn equality(condition: &Expr) -> Option<[&Expr; 2]> {
    matches!(condition.op, Op::Compare(Comparison::Eq) | Op::NotDistinct)
        .then(|| [&condition.args[0], &condition.args[1]])
}

/// The operands of an equality in which the second uses only `side` and the first none of it.
pub fn equality_across<'a>(condition: &'a Expr, side: &ColumnSet) -> Option<[&'a Expr; 2]> {
    equality(condition).and_then(|operands| across(operands, side))
}

/// Two operands, so ordered that the second uses only `side` and the first none of it.
pub fn across<'a>([a, b]: [&'a Expr; 2], side: &ColumnSet) -> Option<[&'a Expr; 2]> {
    let fits =
        |[other, own]: &[&Expr; 2]| uses_any(own, side) && uses_only(own, side) && !uses_any(other, side);
    [[a, b], [b, a]].into_iter().find(fits)
}

/// The two columns of `a = b`, when either may stand for the other in any comparison.
pub fn equal_columns(condition: &Expr) -> Option<[ColumnId; 2]> {
    let [a, b] = equality(condition).filter(|_| condition.op != Op::NotDistinct)?;
    (a.data_type.collation() == b.data_type.collation()).then_some([a.as_column()?, b.as_column()?])
}

/// Whether grouping on `own` keeps apart all the values that comparing it with `other` tells apart.
pub fn groups_as_compared(own: DataType, other: DataType) -> bool {
    own.collation() == own.collation().with(other.collation())
}

/// Groups the columns that a chain of `pairs` makes equal.
pub fn equivalence_classes(pairs: impl IntoIterator<Item = [ColumnId; 2]>) -> Vec<Vec<ColumnId>> {
    let mut classes: Vec<Vec<ColumnId>> = Vec::new();
    for pair in pairs {
        let touched = classes.extract_if(.., |class| pair.iter().any(|id| class.contains(id)));
        let mut merged: Vec<ColumnId> = touched.flatten().chain(pair).collect();
        merged.sort();
        merged.dedup();
        classes.push(merged);
    }
    classes
}
