//! Decides whether a statement with parameters for its literals means what it did with them.
//!
//! | A literal can matter as | So a shape needs |
//! |---|---|
//! | Text: a title, an ordinal, a size, a format | Parameters only in the comparisons of WHERE and in the values to store |
//! | A value that a comparison is restated for | Each comparison to leave its column unconverted |
//! | A constant, whose errors have their own numbers and a position | Each conversion to succeed before anything runs |
//! | A type: as text, a BYTEINT takes 4 characters and an INTEGER 11 | The literals' own types, if a wider one could show |

use rowhash_core::{Batch, DataType, Value};
use rowhash_expr::{Evaluator, Expr, Op};
use rowhash_plan::steps::Operator;
use rowhash_plan::{Action, Modify, RowSource};
use rowhash_sql::ast::{self, Body, ConversionForm, ExprKind, InsertSource, Statement, Test};

use crate::statement::Plan;

pub enum Fit {
    Plain {
        conversions: Conversions,
        needs_own_types: bool,
    },
    NotTheseTypes,
    /// It reads the clock, the dictionary or random numbers.
    Never,
}

/// All that is computed from the parameters alone and can fail.
#[derive(Default)]
pub struct Conversions(Vec<Evaluator>);

/// How many of the statement's parameters stand where a literal is only a value.
pub fn plain_parameters(statement: &Statement) -> usize {
    let filter = |filter: &Option<ast::Expr>| filter.as_ref().map_or(0, in_condition);
    match statement {
        Statement::Locking { statement: Some(statement), .. } => plain_parameters(statement),
        Statement::Query(query) => match &query.body {
            Body::Select(select) if select.from.len() == 1 => filter(&select.filter),
            _ => 0,
        },
        Statement::Update(update) if update.else_insert.is_none() => {
            filter(&update.target.filter) + update.set.values.iter().map(in_value).sum::<usize>()
        }
        Statement::Delete(target) => filter(&target.filter),
        Statement::Insert(ast::Insert { source: InsertSource::Values(rows), .. }) if rows.len() == 1 => {
            rows[0].iter().map(in_value).sum()
        }
        _ => 0,
    }
}

fn in_condition(condition: &ast::Expr) -> usize {
    match &condition.kind {
        ExprKind::And(conditions) => conditions.iter().map(in_condition).sum(),
        ExprKind::Test { test, left, right } if !matches!(test, Test::Like { .. }) => {
            in_value(left) + in_value(right)
        }
        ExprKind::Between { low, high, .. } => in_value(low) + in_value(high),
        _ => 0,
    }
}

fn in_value(value: &ast::Expr) -> usize {
    // A sign binds differently beside `**`.
    let is_plain = |operator: &ast::Operator| *operator != ast::Operator::Power;
    match &value.kind {
        ExprKind::Parameter(_) => 1,
        ExprKind::Binary { operator, left, right } if is_plain(operator) => in_value(left) + in_value(right),
        ExprKind::Chain { first, rest } if rest.iter().all(|(operator, ..)| is_plain(operator)) => {
            in_value(first) + rest.iter().map(|(.., term)| in_value(term)).sum::<usize>()
        }
        ExprKind::Convert { operand, conversion } if conversion.form == ConversionForm::Cast => {
            in_value(operand)
        }
        _ => 0,
    }
}

impl Fit {
    /// Of a plan whose parameters are all plain. `is_lookup` if its program reaches one primary index value.
    pub fn of(plan: &Plan, is_lookup: bool) -> Self {
        let exprs: Vec<&Expr> = match (&plan.bound.action, &plan.program) {
            _ if plan.is_fleeting => return Self::Never,
            (Action::Modify(Modify { source: RowSource::Expressions(rows), .. }), _) => {
                rows.iter().flatten().collect()
            }
            (_, Some(program)) if is_lookup => {
                let step = &program.steps[0];
                let conditions = &step.feeds[0].input.conditions;
                if !conditions.iter().all(is_plain_condition) {
                    return Self::NotTheseTypes;
                }
                let computed = step.operators.iter().flat_map(|operator| match operator {
                    Operator::Compute(columns) => &columns[..],
                    _ => &[],
                });
                conditions.iter().chain(computed.map(|(_, expr)| expr)).collect()
            }
            _ => return Self::NotTheseTypes,
        };
        // It could not be tried first, and then give the same value again.
        if exprs.iter().any(|expr| expr.is_volatile()) {
            return Self::Never;
        }
        let (mut conversions, mut needs_own_types) = (Conversions::default(), false);
        for expr in exprs {
            conversions.add(expr);
            expr.walk(&mut |part| needs_own_types |= shows_width(part));
        }
        Self::Plain { conversions, needs_own_types }
    }
}

/// A condition that could fail on a row might meet other rows under another plan.
fn is_plain_condition(condition: &Expr) -> bool {
    match (&condition.op, &condition.args[..]) {
        (Op::Compare(_), [column, value]) if column.as_column().is_some() && value.columns().is_empty() => {
            true
        }
        _ => !condition.has_parameters() && !condition.can_fail(),
    }
}

/// Whether the result can depend on how wide the type of an argument with a parameter is.
fn shows_width(expr: &Expr) -> bool {
    let to = expr.data_type;
    expr.args.iter().filter(|arg| arg.has_parameters()).any(|arg| match arg.data_type {
        from if to == DataType::Number => from.is_text() || !matches!(expr.op, Op::Cast(_)),
        from if from.is_numeric() => to.is_text() || to.is_temporal(),
        _ => false,
    })
}

impl Conversions {
    fn add(&mut self, expr: &Expr) {
        if !expr.columns().is_empty() {
            expr.args.iter().for_each(|arg| self.add(arg));
        } else if expr.can_fail() {
            self.0.push(Evaluator::new(expr));
        }
    }

    pub fn succeed(&mut self, parameters: &[Value]) -> bool {
        let succeeds =
            |it: &mut Evaluator| it.evaluate(&mut Batch::new(1).with_parameters(parameters)).is_ok();
        self.0.iter_mut().all(succeeds)
    }
}
