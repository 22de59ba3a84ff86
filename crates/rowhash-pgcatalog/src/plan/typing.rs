//! Applies those of PostgreSQL's rules that need the types of a plan, and the rule for names.
//!
//! A quoted literal takes the type of what it is compared with. A column of Teradata's names equals
//! anything else in any case, since Teradata would find the object by that spelling.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result as Outcome, ScalarValue};
use datafusion::logical_expr::expr::{Case, Exists, InList, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, ScalarUDFImpl, binary_expr, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use rowhash_core::object::name_key;

use super::parse::COLUMNS_MAX;
use super::subquery::{Subquery, Use};
use crate::context::{Context, carry, unsupported, within};
use crate::datum::Datum;
use crate::functions::{Body, CAST, Udf};
use crate::run::state;
use crate::types::{
    self, BOOL, CHAR, NAME, NAMES_KEY, TEXT, array_of, element_of, is_text, plain_type, type_of,
};

/// No name is longer.
const NAME_BYTES_MAX: usize = 512;

pub struct Typing<'a> {
    pub context: &'a Arc<Context>,
    /// 0 for one whose type nothing has shown yet.
    pub parameters: Vec<u32>,
    pub spellings: HashMap<String, HashMap<Vec<u8>, Arc<str>>>,
    subqueries: usize,
}

/// Changes the expressions of one step, from the inside out, and keeps the names of its columns.
pub fn map_exprs(step: LogicalPlan, mut change: impl FnMut(Expr) -> Outcome<Expr>) -> Outcome<LogicalPlan> {
    let names = NamePreserver::new(&step);
    let step = step.map_expressions(|expr| {
        let name = names.save(&expr);
        let changed = expr.transform_up(|expr| change(expr).map(Transformed::yes))?;
        Ok(changed.update_data(|expr| name.restore(expr)))
    });
    step?.data.recompute_schema()
}

pub fn coerced(plan: LogicalPlan) -> Outcome<LogicalPlan> {
    TypeCoercion::new().analyze(plan, state().config_options())
}

fn field(expr: &Expr, schema: &DFSchema) -> Outcome<FieldRef> {
    Ok(expr.to_field(schema)?.1)
}

fn text_of(expr: &Expr) -> Option<&str> {
    if let Expr::Literal(value, _) = expr { value.try_as_str()? } else { None }
}

impl<'a> Typing<'a> {
    pub fn new(context: &'a Arc<Context>, parameters: Vec<u32>) -> Self {
        Self { context, parameters, spellings: HashMap::new(), subqueries: 0 }
    }

    pub fn whole(&mut self, plan: LogicalPlan) -> Outcome<LogicalPlan> {
        let plan = plan.transform_up(|step| self.step(step).map(Transformed::yes)).data()?;
        coerced(super::lateral::unmarked(plan)?)
    }

    fn step(&mut self, step: LogicalPlan) -> Outcome<LogicalPlan> {
        self.context.check().map_err(carry)?;
        within(step.schema().fields().len() <= COLUMNS_MAX, format_args!("have {COLUMNS_MAX} columns"))
            .map_err(carry)?;
        let schema = merge_schema(&step.inputs());
        match map_exprs(step, |expr| self.expr(expr, &schema))? {
            LogicalPlan::Join(join) => self.join(join),
            // Until then it has the types of its first part.
            union @ LogicalPlan::Union(_) => coerced(union),
            step => Ok(step),
        }
    }

    fn expr(&mut self, expr: Expr, schema: &DFSchema) -> Outcome<Expr> {
        let negate = |expr: Expr, negated| if negated { !expr } else { expr };
        Ok(match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self.binary(*left, op, *right, schema)?,
            Expr::InList(InList { expr, list, negated }) => self.in_list(*expr, list, negated, schema)?,
            Expr::Like(mut like) => {
                like.case_insensitive |= self.note_spelling(&*field(&like.expr, schema)?, &like.pattern);
                Expr::Like(like)
            }
            Expr::Case(case) => self.case(case, schema)?,
            Expr::ScalarSubquery(it) => self.subquery(it.subquery, Use::Value, None, schema)?,
            Expr::Exists(Exists { subquery, negated }) => {
                negate(self.subquery(subquery.subquery, Use::Exists, None, schema)?, negated)
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => negate(
                self.subquery(subquery.subquery, Use::Has { is_name: false }, Some(*expr), schema)?,
                negated,
            ),
            Expr::SetComparison(_) => return Err(carry(unsupported("ANY or ALL with this operator"))),
            _ => match Udf::of(&expr) {
                Some((udf, arguments)) => self.call(udf.clone(), arguments.to_vec(), schema)?,
                None => expr,
            },
        })
    }

    fn call(&mut self, udf: Udf, arguments: Vec<Expr>, schema: &DFSchema) -> Outcome<Expr> {
        let fields: Vec<_> = arguments.iter().map(|it| field(it, schema)).collect::<Outcome<_>>()?;
        let udf = udf.bind(&fields);
        let cast_to = udf.name().strip_prefix(CAST).and_then(|oid| oid.parse().ok());
        match (udf.name(), &arguments[..], cast_to) {
            (_, [Expr::Literal(value, _)], Some(to)) => return self.literal(value, type_of(&fields[0]), to),
            (_, [value], Some(to)) => self.infer(value, to),
            ("$collect", [inner], _) => {
                if let Some((Udf { body: Body::Subquery(subquery, _), .. }, outer)) = Udf::of(inner) {
                    return Ok(self.use_of(subquery, Use::Column(0), outer.to_vec()));
                }
            }
            ("$any", [value, array], _) => {
                self.infer(array, array_of(type_of(&fields[0])));
                self.infer(value, element_of(type_of(&fields[1])).unwrap_or(TEXT));
                if let Some(items) = self.items(array, &fields)?.filter(|items| !items.is_empty()) {
                    return self.in_list(value.clone(), items, false, schema);
                }
            }
            _ => {}
        }
        Ok(udf.call(arguments))
    }

    pub fn function(&mut self, name: &str, argument: Expr, schema: &DFSchema) -> Outcome<Expr> {
        let udf = Udf::named(self.context, name).ok_or_else(|| carry(unsupported(name)))?;
        self.call(udf, vec![argument], schema)
    }

    fn literal(&self, value: &ScalarValue, from: u32, to: u32) -> Outcome<Expr> {
        let field = types::field("", to, None);
        let cast = Datum::of_scalar(value).and_then(|value| types::cast(self.context, &value, from, to));
        let value = cast.and_then(|value| value.scalar(field.data_type())).map_err(carry)?;
        let is_marked = !field.metadata().is_empty() && (!is_text(to) || to == CHAR);
        Ok(Expr::Literal(value, is_marked.then(|| FieldMetadata::from(field.metadata()))))
    }

    /// The items of the array in `value = ANY (array)`, if the query spells them out.
    fn items(&self, array: &Expr, fields: &[FieldRef]) -> Outcome<Option<Vec<Expr>>> {
        if let Some((udf, items)) = Udf::of(array) {
            return Ok((udf.name() == "$array").then(|| items.to_vec()));
        }
        let Expr::Literal(value, _) = array else { return Ok(None) };
        let element = element_of(type_of(&fields[1])).unwrap_or(TEXT);
        let list = Datum::of_scalar(value)
            .and_then(|it| types::cast(self.context, &it, type_of(&fields[1]), array_of(element)));
        let item = |item: &Datum| item.clone().scalar(&types::arrow_type(element)).map(lit);
        list.and_then(|list| list.items().iter().map(item).collect()).map(Some).map_err(carry)
    }

    fn infer(&mut self, expr: &Expr, oid: u32) {
        if let Expr::Placeholder(placeholder) = expr
            && let Ok(number) = placeholder.id[1..].parse::<usize>()
            && let Some(declared @ 0) = self.parameters.get_mut(number - 1)
        {
            *declared = oid;
        }
    }

    /// Makes a literal or a parameter fit a value of the type `other`.
    fn fit(&mut self, expr: Expr, other: u32) -> Outcome<Expr> {
        self.infer(&expr, other);
        let fitted = match &expr {
            Expr::Literal(value, _) if text_of(&expr).is_some() && !is_text(other) => {
                self.literal(value, TEXT, other)?
            }
            _ => expr,
        };
        // DataFusion's rules take literals for unequal if their metadata are.
        Ok(if let Expr::Literal(value, _) = fitted { lit(value) } else { fitted })
    }

    /// Whether `field` holds names. If so, and `other` is a literal, that is how the query spells one.
    fn note_spelling(&mut self, field: &Field, other: &Expr) -> bool {
        let names = field.metadata().get(NAMES_KEY);
        if let Some((names, text)) = names.zip(text_of(other).filter(|text| text.len() <= NAME_BYTES_MAX)) {
            self.spellings
                .entry(names.clone())
                .or_default()
                .entry(name_key(text))
                .or_insert_with(|| text.into());
        }
        names.is_some()
    }

    fn key(&mut self, expr: Expr, schema: &DFSchema) -> Outcome<Expr> {
        match text_of(&expr) {
            Some(text) => Ok(lit(Datum::from(text).key().text().unwrap_or_default())),
            None => self.function("$key", expr, schema),
        }
    }

    fn binary(&mut self, left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Outcome<Expr> {
        use Operator::*;
        if matches!(op, And | Or) {
            return Ok(binary_expr(self.fit(left, BOOL)?, op, self.fit(right, BOOL)?));
        }
        let fields = [field(&left, schema)?, field(&right, schema)?];
        let (left, right) = (self.fit(left, type_of(&fields[1]))?, self.fit(right, type_of(&fields[0]))?);
        let [is_name, other_is_name] =
            fields.each_ref().map(|field| field.metadata().contains_key(NAMES_KEY));
        Ok(match op {
            Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom if is_name != other_is_name => {
                if op == Eq {
                    self.note_spelling(&fields[0], &right);
                    self.note_spelling(&fields[1], &left);
                }
                binary_expr(self.key(left, schema)?, op, self.key(right, schema)?)
            }
            // With the flag in the pattern, DataFusion does not simplify it to a test of equality.
            RegexMatch | RegexNotMatch if is_name => {
                binary_expr(left, op, binary_expr(lit("(?i)"), StringConcat, right))
            }
            RegexIMatch => binary_expr(left, RegexMatch, binary_expr(lit("(?i)"), StringConcat, right)),
            RegexNotIMatch => binary_expr(left, RegexNotMatch, binary_expr(lit("(?i)"), StringConcat, right)),
            LikeMatch if is_name => left.ilike(right),
            NotLikeMatch if is_name => left.not_ilike(right),
            _ => binary_expr(left, op, right),
        })
    }

    fn in_list(&mut self, value: Expr, items: Vec<Expr>, negated: bool, schema: &DFSchema) -> Outcome<Expr> {
        let compared = field(&value, schema)?;
        let (oid, is_name) = (type_of(&compared), compared.metadata().contains_key(NAMES_KEY));
        let items = items.into_iter().map(|item| {
            let item = self.fit(item, oid)?;
            if !negated {
                self.note_spelling(&compared, &item);
            }
            if is_name { self.key(item, schema) } else { Ok(item) }
        });
        let items = items.collect::<Outcome<_>>()?;
        Ok(if is_name { self.key(value, schema)? } else { value }.in_list(items, negated))
    }

    /// DataFusion would forget a type such as `json` or `regclass` that all of the results have.
    fn case(&mut self, case: Case, schema: &DFSchema) -> Outcome<Expr> {
        let results = case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
        let fields: Vec<_> = results.map(|result| field(result, schema)).collect::<Outcome<_>>()?;
        let mut known = fields.iter().filter(|field| !field.data_type().is_null());
        let first = known.next().map(|field| (type_of(field), plain_type(field.data_type())));
        match first
            .filter(|&(oid, plain)| oid != plain && oid != NAME && known.all(|field| type_of(field) == oid))
        {
            Some((oid, _)) => self.function(&format!("{CAST}{oid}"), Expr::Case(case), schema),
            None => Ok(Expr::Case(case)),
        }
    }

    fn subquery(
        &mut self,
        plan: Arc<LogicalPlan>,
        usage: Use,
        sought: Option<Expr>,
        schema: &DFSchema,
    ) -> Outcome<Expr> {
        let subquery = Subquery::new(self.context, self.whole(Arc::unwrap_or_clone(plan))?);
        let (mut arguments, mut usage) = (subquery.arguments(schema), usage);
        if let Some(sought) = sought {
            let (column, own) = (subquery.result(Use::Value), field(&sought, schema)?);
            let is_name = [&column, &own].iter().any(|field| field.metadata().contains_key(NAMES_KEY));
            let sought = self.fit(sought, type_of(&column))?;
            let class = |oid| std::mem::discriminant(&types::arrow_type(oid));
            let (left, right) = (type_of(&*field(&sought, schema)?), type_of(&column));
            let are_whole = [left, right].iter().all(|&oid| types::arrow_type(oid).is_integer());
            if class(left) != class(right) && !are_whole && !own.data_type().is_null() {
                return Err(carry(unsupported("IN with a subquery of another type")));
            }
            arguments.push(sought);
            usage = Use::Has { is_name };
        }
        Ok(self.use_of(&subquery, usage, arguments))
    }

    pub fn use_of(&mut self, subquery: &Arc<Subquery>, usage: Use, arguments: Vec<Expr>) -> Expr {
        self.subqueries += 1;
        let body = Body::Subquery(subquery.clone(), usage);
        Udf::new(self.context, &format!("$subquery{}", self.subqueries), body).call(arguments)
    }
}
