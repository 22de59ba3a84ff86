//! Runs a subquery as a function of the outer values that it reads, since DataFusion can turn only some into joins.
//!
//! Invariant: it runs once at most for each set of values, and not at all if no row needs it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result as Outcome};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    Expr, FetchType, Join, JoinType, LogicalPlan, LogicalPlanBuilder, SkipType, lit,
};

use rowhash_core::{Code, Error, Result};

use super::typing::map_exprs;
use crate::context::{Context, carry, explain};
use crate::datum::Datum;
use crate::run::execute;
use crate::tables::{batch_of, table_of};

/// The table of outer values.
const KEYS: &str = "$keys";

#[derive(Clone, Copy)]
pub enum Use {
    /// Its one value, or NULL.
    Value,
    Exists,
    /// Whether its values include the last argument.
    Has {
        is_name: bool,
    },
    /// As an array.
    Column(usize),
}

pub struct Subquery {
    context: Arc<Context>,
    plan: LogicalPlan,
    outer: Vec<(FieldRef, Column)>,
    answers: Mutex<HashMap<Vec<Datum>, Arc<Answer>>>,
}

#[derive(Default)]
struct Answer {
    rows: Vec<Vec<Datum>>,
    set: OnceLock<HashSet<Datum>>,
}

pub fn outer_columns(plan: &LogicalPlan) -> Vec<(FieldRef, Column)> {
    let mut found: Vec<(FieldRef, Column)> = Vec::new();
    let mut note = |expr: &Expr| {
        if let Expr::OuterReferenceColumn(field, column) = expr
            && !found.iter().any(|(_, known)| known == column)
        {
            found.push((field.clone(), column.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    let _ = plan.apply(|step| step.apply_expressions(|expr| expr.apply(&mut note)));
    found
}

impl Subquery {
    pub fn new(context: &Arc<Context>, plan: LogicalPlan) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            outer: outer_columns(&plan),
            plan,
            answers: Mutex::default(),
        })
    }

    /// The outer values, for a step that reads `schema`. Those that it lacks are from further out.
    pub fn arguments(&self, schema: &DFSchema) -> Vec<Expr> {
        let argument = |(field, column): &(FieldRef, Column)| match schema.has_column(column) {
            true => Expr::Column(column.clone()),
            false => Expr::OuterReferenceColumn(field.clone(), column.clone()),
        };
        self.outer.iter().map(argument).collect()
    }

    pub fn result(&self, usage: Use) -> Field {
        let column = |at| {
            self.plan.schema().fields().get(at).map_or(DataType::Null, |it: &FieldRef| it.data_type().clone())
        };
        match (usage, self.plan.schema().fields().first()) {
            (Use::Value, Some(field)) => field.as_ref().clone().with_nullable(true),
            (Use::Column(at), _) => Field::new("", DataType::new_list(column(at), true), true),
            _ => Field::new("", DataType::Boolean, true),
        }
    }

    /// A value for each row of arguments.
    pub fn answer(&self, usage: Use, calls: Vec<Vec<&Datum>>) -> Result<Vec<Datum>> {
        let keys = Vec::from_iter(
            calls.iter().map(|call| Vec::from_iter(call[..self.outer.len()].iter().copied().cloned())),
        );
        let answers = || self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let missing =
            Vec::from_iter(HashSet::<_>::from_iter(keys.iter().filter(|key| !answers().contains_key(*key))));
        let found = self.find(&missing)?;
        let mut answers = answers();
        answers.extend(missing.into_iter().cloned().zip(found));
        let used = |(key, call): (&Vec<Datum>, &Vec<&Datum>)| {
            let Answer { rows, set } = &*answers[key];
            let value = match (usage, &rows[..]) {
                (Use::Value, []) => Datum::Null,
                (Use::Value, [row]) => row[0].clone(),
                (Use::Value, _) => {
                    return Err(Error::new(Code::SubqueryRows, "a subquery gave more than one row"));
                }
                (Use::Exists, _) => (!rows.is_empty()).into(),
                (Use::Column(at), _) => rows.iter().map(|row| row[at].clone()).collect(),
                (Use::Has { .. }, []) => false.into(),
                (Use::Has { is_name }, _) => {
                    let key = |value: &Datum| if is_name { value.key() } else { value.clone() };
                    let set = set.get_or_init(|| rows.iter().map(|row| key(&row[0])).collect());
                    let sought = key(call[self.outer.len()]);
                    let is_known =
                        !sought.is_null() && (set.contains(&sought) || !set.contains(&Datum::Null));
                    is_known.then(|| set.contains(&sought)).into()
                }
            };
            if matches!(usage, Use::Column(_)) {
                self.context.require_fit(value.bytes())?;
            }
            // Each row gets a copy, so this is counted before the next is made.
            self.context.counted(value)
        };
        keys.iter().zip(&calls).map(used).collect()
    }

    fn find(&self, keys: &[&Vec<Datum>]) -> Result<Vec<Arc<Answer>>> {
        self.context.spend(keys.iter().flat_map(|key| key.iter()).map(Datum::bytes).sum())?;
        match if keys.len() > 1 { self.find_together(keys)? } else { None } {
            Some(answers) => Ok(answers),
            None => keys.iter().map(|key| self.find_one(key)).collect(),
        }
    }

    /// Runs the plan with the values as literals.
    fn find_one(&self, key: &[Datum]) -> Result<Arc<Answer>> {
        let literal =
            |at: usize| key[at].clone().scalar(self.outer[at].0.data_type()).map(lit).map_err(carry);
        let plan =
            self.plan.clone().transform_up(|step| self.bound(step, literal).map(Transformed::yes)).data();
        let mut answer = Answer::default();
        execute(&self.context, plan.map_err(explain)?, |row| {
            answer.rows.push(row);
            Ok(())
        })?;
        Ok(answer.into())
    }

    /// One step, with `value` in the place of each outer column.
    fn bound(&self, step: LogicalPlan, value: impl Fn(usize) -> Outcome<Expr>) -> Outcome<LogicalPlan> {
        map_exprs(step, |expr| self.bind(expr, &value))
    }

    fn bind(&self, expr: Expr, value: impl Fn(usize) -> Outcome<Expr>) -> Outcome<Expr> {
        let Expr::OuterReferenceColumn(_, column) = &expr else { return Ok(expr) };
        self.outer.iter().position(|(_, its)| its == column).map_or(Ok(expr), value)
    }

    /// Runs the plan once, joined to a numbered table of the values. `None` if it has a step that forbids that.
    fn find_together(&self, keys: &[&Vec<Datum>]) -> Result<Option<Vec<Arc<Answer>>>> {
        let (mut plan, mut limit) = (&self.plan, usize::MAX);
        if let LogicalPlan::Limit(step) = plan
            && let (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(Some(count)))) =
                (step.get_skip_type(), step.get_fetch_type())
        {
            (plan, limit) = (&step.input, count);
        }
        // An aggregate with no GROUP BY gives a row for no input, which the join loses.
        let mut below = plan;
        while let LogicalPlan::Projection(step) = below {
            below = &step.input;
        }
        let total =
            matches!(below, LogicalPlan::Aggregate(step) if step.group_expr.is_empty()).then_some(below);

        let types =
            [&DataType::Int64].into_iter().chain(self.outer.iter().map(|(field, _)| field.data_type()));
        let fields =
            types.enumerate().map(|(at, data_type)| Field::new(format!("${at}"), data_type.clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let values = (0..self.outer.len()).map(|at| keys.iter().map(|key| key[at].clone()).collect());
        let batch =
            batch_of(&schema, std::iter::once((0..keys.len()).map(Datum::from).collect()).chain(values))?;
        let table = LogicalPlanBuilder::scan(KEYS, provider_as_source(table_of(&schema, vec![batch])?), None);
        let joined = table.and_then(|table| self.joined(plan, &table.build()?, total)).map_err(explain)?;
        let Some(joined) = joined else { return Ok(None) };

        let mut answers = Vec::from_iter(keys.iter().map(|_| Answer::default()));
        execute(&self.context, joined, |mut row| {
            let rows = &mut answers[row[0].int().unwrap_or(0) as usize].rows;
            rows.extend((rows.len() < limit).then(|| row.split_off(schema.fields().len())));
            Ok(())
        })?;
        let mut above = std::iter::successors(Some(plan), |step| step.inputs().first().copied());
        let is_empty_alike = above
            .by_ref()
            .take_while(|step| Some(*step) != total)
            .all(|step| !step.contains_outer_reference());
        let mut of_nothing = None;
        let complete = |(answer, key): (Answer, &&Vec<Datum>)| match &of_nothing {
            _ if total.is_none() || !answer.rows.is_empty() => Ok(answer.into()),
            Some(answer) if is_empty_alike => Ok(Arc::clone(answer)),
            _ => self.find_one(key).inspect(|answer| of_nothing = Some(answer.clone())),
        };
        answers.into_iter().zip(keys).map(complete).collect::<Result<_>>().map(Some)
    }

    /// A plan that gives each row of `keys` beside each row that `plan` gives for it.
    fn joined(
        &self,
        plan: &LogicalPlan,
        keys: &LogicalPlan,
        total: Option<&LogicalPlan>,
    ) -> Outcome<Option<LogicalPlan>> {
        if outer_columns(plan).is_empty() {
            return match plan {
                LogicalPlan::EmptyRelation(step) if step.produce_one_row => Ok(Some(keys.clone())),
                _ => LogicalPlanBuilder::from(keys.clone()).cross_join(plan.clone())?.build().map(Some),
            };
        }
        let Some(input) =
            plan.inputs().first().map(|input| self.joined(input, keys, total)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        let key_columns = || keys.schema().columns().into_iter().map(Expr::Column);
        let key = |at: usize| Ok(Expr::Column(Column::new(Some(KEYS), format!("${}", at + 1))));
        let bind =
            |expr: &Expr| expr.clone().transform_up(|expr| self.bind(expr, key).map(Transformed::yes)).data();
        // The step's columns keep their names, which those above it use.
        let named = |exprs: &[Expr], first: usize| {
            let names = plan.schema().iter().skip(first);
            let named = exprs.iter().zip(names).map(|(expr, (table, field))| match bind(expr)?.unalias() {
                Expr::Column(column) if column == Column::from((table, field)) => Ok(Expr::Column(column)),
                expr => Ok(expr.alias_qualified(table.cloned(), field.name())),
            });
            named.collect::<Outcome<Vec<_>>>()
        };
        let builder = LogicalPlanBuilder::from(input.clone());
        let builder = match plan {
            LogicalPlan::Filter(step) => builder.filter(bind(&step.predicate)?)?,
            LogicalPlan::Projection(step) => builder.project(key_columns().chain(named(&step.expr, 0)?))?,
            LogicalPlan::SubqueryAlias(step) => {
                let columns = Vec::from_iter(step.input.schema().columns().into_iter().map(Expr::Column));
                builder.project(key_columns().chain(named(&columns, 0)?))?
            }
            LogicalPlan::Sort(step) if step.fetch.is_none() => {
                let order = step.expr.iter().map(|order| Ok(order.with_expr(bind(&order.expr)?)));
                builder.sort(order.collect::<Outcome<Vec<_>>>()?)?
            }
            LogicalPlan::Unnest(step) => {
                builder.unnest_columns_with_options(step.exec_columns.clone(), step.options.clone())?
            }
            LogicalPlan::Aggregate(step) if !step.group_expr.is_empty() || total == Some(plan) => {
                let groups = key_columns().chain(named(&step.group_expr, 0)?);
                builder.aggregate(groups, named(&step.aggr_expr, step.group_expr.len())?)?
            }
            LogicalPlan::Join(step)
                if matches!(step.join_type, JoinType::Inner | JoinType::Left)
                    && outer_columns(&step.right).is_empty() =>
            {
                return self
                    .bound(LogicalPlan::Join(Join { left: input.into(), ..step.clone() }), key)
                    .map(Some);
            }
            _ => return Ok(None),
        };
        builder.build().map(Some)
    }
}
