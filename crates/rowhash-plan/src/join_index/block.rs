//! Joins, conditions and expressions in a form that does not depend on the order in which they were written.
//!
//! Invariant: a block's rows are the product of its members, left joined to each of its outer blocks in turn, where
//! its conditions hold. Those of an outer block are its ON. Conditions use only the leaves' columns.

use rowhash_core::ColumnId;
use rowhash_expr::Expr;

use crate::logical::{Columns, JoinKind, Plan};
use crate::walk::{ColumnSet, substitute};

/// Definitions that use each other can double in size at each level when they are written out.
const EXPRESSION_NODES_MAX: usize = 2000;

#[derive(Clone, Default)]
pub struct Block {
    /// Positions among the leaves.
    pub members: Vec<usize>,
    pub outers: Vec<Block>,
    pub conditions: Vec<Expr>,
}

#[derive(Clone, Default)]
pub struct Flat {
    pub block: Block,
    /// Scans, and whatever else is not taken apart.
    pub leaves: Vec<Plan>,
    pub computed: Vec<(ColumnId, Expr)>,
}

/// Whether a block goes on below this node.
pub fn is_transparent(node: &Plan) -> bool {
    let is_join = matches!(node, Plan::Join { kind: JoinKind::Inner | JoinKind::Left, .. });
    (is_join || matches!(node, Plan::Filter { .. } | Plan::Compute { .. })) && !node.is_volatile()
}

impl Flat {
    pub fn of(plan: &Plan) -> Option<Self> {
        let (mut flat, mut block) = (Self::default(), Block::default());
        flat.add(plan, &mut block, false)?;
        Some(Self { block, ..flat })
    }

    fn add(&mut self, plan: &Plan, block: &mut Block, is_outer: bool) -> Option<()> {
        match plan {
            Plan::Filter { input, conditions } if is_transparent(plan) => {
                self.add(input, block, is_outer)?;
                block.conditions.extend(self.all_written_out(conditions)?);
            }
            // Above an outer join an expression might not be NULL where it was.
            Plan::Compute { input, columns } if is_transparent(plan) && !is_outer => {
                self.add(input, block, is_outer)?;
                for (id, expr) in columns {
                    let value = self.written_out(expr)?;
                    self.computed.push((*id, value));
                }
            }
            Plan::Join { kind, left, right, on } if is_transparent(plan) => {
                self.add(left, block, is_outer)?;
                if *kind == JoinKind::Inner {
                    self.add(right, block, is_outer)?;
                    block.conditions.extend(self.all_written_out(on)?);
                } else {
                    let mut outer = Block::default();
                    self.add(right, &mut outer, true)?;
                    outer.conditions.extend(self.all_written_out(on)?);
                    block.outers.push(outer);
                }
            }
            _ => {
                block.members.push(self.leaves.len());
                self.leaves.push(plan.clone());
            }
        }
        Some(())
    }

    fn all_written_out(&self, exprs: &[Expr]) -> Option<Vec<Expr>> {
        exprs.iter().map(|expr| self.written_out(expr)).collect()
    }

    fn written_out(&self, expr: &Expr) -> Option<Expr> {
        let (mut expr, mut nodes) = (expr.clone(), 0);
        substitute(&mut expr, |id| {
            self.computed.iter().find(|(own, _)| *own == id).map(|(_, it)| it.clone())
        });
        expr.walk(&mut |_| nodes += 1);
        (nodes <= EXPRESSION_NODES_MAX).then_some(expr)
    }

    /// A column's value in terms of the leaves.
    pub fn value(&self, id: ColumnId, columns: &Columns) -> Expr {
        self.computed
            .iter()
            .find(|(own, _)| *own == id)
            .map_or_else(|| columns.expr(id), |(_, it)| it.clone())
    }

    pub fn columns_of(&self, leaves: &[usize]) -> ColumnSet {
        leaves.iter().flat_map(|&leaf| self.leaves[leaf].outputs()).collect()
    }
}

impl Block {
    /// With those of its outer blocks.
    pub fn leaves(&self) -> Vec<usize> {
        self.members.iter().copied().chain(self.outers.iter().flat_map(Self::leaves)).collect()
    }

    pub fn for_each_condition(&mut self, visit: &mut impl FnMut(&mut Expr)) {
        self.conditions.iter_mut().for_each(&mut *visit);
        self.outers.iter_mut().for_each(|outer| outer.for_each_condition(visit));
    }

    /// The rows before its own conditions.
    pub fn joined(&self, leaves: &[Plan]) -> Plan {
        let members = self.members.iter().map(|&leaf| leaves[leaf].clone());
        let product =
            members.reduce(|a, b| a.join(JoinKind::Inner, b, Vec::new())).expect("a block has a member");
        let join = |left: Plan, outer: &Self| {
            left.join(JoinKind::Left, outer.joined(leaves), outer.conditions.clone())
        };
        self.outers.iter().fold(product, join)
    }
}
