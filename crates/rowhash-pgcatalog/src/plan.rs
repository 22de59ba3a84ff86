//! Turns a query's text into a plan that DataFusion can run.
//!
//! `syntax` puts PostgreSQL's forms in terms that DataFusion's planner knows. `typing` then applies the rules
//! that need types, and `subquery` takes over the subqueries.

mod clauses;
mod dialect;
mod lateral;
mod parse;
mod subquery;
mod syntax;
mod typing;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError};

use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result as Outcome, TableReference};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner};
use datafusion::logical_expr::{
    AggregateUDF, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::Statement;
use rowhash_core::Result;
use rowhash_core::browse::Spellings;

pub use self::subquery::{Subquery, Use};
use self::typing::Typing;
use crate::context::{Context, carry, explain};

use crate::functions::Udf;
use crate::run::state;
use crate::tables;
use crate::types::TEXT;

/// Ends a column's name where more had to be added to tell it from another.
const NAME_END: char = '\0';
/// Of those that a transaction remembers.
const SPELLINGS_MAX: usize = 4096;

/// DataFusion's functions that mean what PostgreSQL's do, and make nothing much larger than their input.
const BORROWED: &str = "abs ascii btrim ceil char_length character_length chr coalesce floor greatest initcap \
    least left length lower ltrim md5 nullif octet_length regexp_like regexp_replace reverse right round rtrim \
    split_part starts_with strpos substr substring translate upper \
    array_agg avg bool_and bool_or count max min sum";

pub struct Parameter {
    /// 0 if it has not been declared.
    pub oid: u32,
    pub text: Option<String>,
}

pub struct Planned {
    pub plan: LogicalPlan,
    pub columns: Vec<FieldRef>,
    pub parameters: Vec<u32>,
    /// How the query wrote the names that it asks for, by what they name and by their keys.
    pub spellings: HashMap<String, HashMap<Vec<u8>, Arc<str>>>,
}

impl Planned {
    /// A table keeps its latest spelling for the rest of the transaction, since a client that has found
    /// one by name may next look for that name in a list of them all.
    pub fn keep_spellings(&mut self, earlier: &Spellings) {
        let mut earlier = earlier.lock().unwrap_or_else(PoisonError::into_inner);
        let own = self.spellings.entry("relation".into()).or_default();
        if earlier.len() + own.len() <= SPELLINGS_MAX {
            earlier.extend(own.clone());
        }
        for (key, spelling) in earlier.iter() {
            own.entry(key.clone()).or_insert_with(|| spelling.clone());
        }
    }
}

/// Unless it `is_bound`, the parameters have only types, and the plan is not one to run.
pub fn plan(
    context: &Arc<Context>,
    text: &str,
    parameters: Vec<Parameter>,
    is_bound: bool,
) -> Result<Planned> {
    let mut query = parse::parse(text)?;
    let declared = syntax::rewrite(&mut query, &parameters, is_bound)?;
    let provider = Provider(context);
    let planner = SqlToRel::new_with_options(&provider, (&state().config_options().sql_parser).into());
    let plan = planner.sql_statement_to_plan(Statement::Query(query)).map_err(explain)?;
    let mut typing = Typing::new(context, declared);
    let plan = typing.whole(plan).map_err(explain)?;
    let named = |field: &FieldRef| {
        let name = field.name().split(NAME_END).next().unwrap_or_default();
        Arc::new(field.as_ref().clone().with_name(name))
    };
    Ok(Planned {
        columns: plan.schema().fields().iter().map(named).collect(),
        plan,
        parameters: typing.parameters.iter().map(|&oid| if oid == 0 { TEXT } else { oid }).collect(),
        spellings: typing.spellings,
    })
}

struct Borrowed {
    scalars: Vec<Arc<ScalarUDF>>,
    aggregates: Vec<Arc<AggregateUDF>>,
    windows: Vec<Arc<WindowUDF>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

static LIBRARY: LazyLock<Borrowed> = LazyLock::new(|| Borrowed {
    scalars: SessionStateDefaults::default_scalar_functions(),
    aggregates: SessionStateDefaults::default_aggregate_functions(),
    windows: SessionStateDefaults::default_window_functions(),
    planners: SessionStateDefaults::default_expr_planners(),
});

fn is_borrowed(name: &str) -> bool {
    BORROWED.split_whitespace().any(|it| it == name)
}

/// All that a query can name.
struct Provider<'a>(&'a Arc<Context>);

impl ContextProvider for Provider<'_> {
    fn get_table_source(&self, name: TableReference) -> Outcome<Arc<dyn TableSource>> {
        let table = tables::open(self.0, name.schema().unwrap_or("pg_catalog"), name.table());
        Ok(provider_as_source(table.map_err(carry)?))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Outcome<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &LIBRARY.planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        if !is_borrowed(name) {
            return Udf::named(self.0, name).map(|udf| Arc::new(udf.into()));
        }
        LIBRARY
            .scalars
            .iter()
            .find(|it| it.name() == name || it.aliases().iter().any(|it| it == name))
            .cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        LIBRARY.aggregates.iter().find(|it| it.name() == name && is_borrowed(name)).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        LIBRARY.windows.iter().find(|it| it.name() == name).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        state().config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        BORROWED.split_whitespace().map(String::from).collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
