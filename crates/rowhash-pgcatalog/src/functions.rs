//! PostgreSQL's functions, each written for one row, and their wrapper for DataFusion.
//!
//! Invariant: only our own functions can make a value much larger than their input, and they count it.
//! A name that starts with `$` is one that only our rewrites call.

mod catalog;
mod general;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result as Outcome, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use rowhash_core::{Code, Error, Result};

pub use self::catalog::index_definition;
use crate::context::{Context, carry};
use crate::datum::{Datum, array, column};
use crate::plan::{Subquery, Use};
use crate::types::{self, INT8, NAMES_KEY, TEXT, cast, is_text, to_text, type_of};

pub const VALUE_BYTES_MAX: usize = 256 << 10;
/// With a type's oid after it, the name of the cast to that type.
pub const CAST: &str = "$cast";

/// One row's arguments.
pub struct Call<'a> {
    context: &'a Context,
    name: &'a str,
    values: &'a [&'a Datum],
    types: &'a [u32],
    result: u32,
}

impl Call<'_> {
    fn value(&self, at: usize) -> Result<&Datum> {
        let missing = || Error::new(Code::TooFewArguments, format!("{} needs more arguments", self.name));
        self.values.get(at).copied().ok_or_else(missing)
    }

    fn cast(&self, at: usize, to: u32) -> Result<Datum> {
        cast(self.context, self.value(at)?, self.types[at], to)
    }

    fn int(&self, at: usize) -> Result<i64> {
        Ok(self.cast(at, INT8)?.int().unwrap_or(0))
    }

    /// Text is read as a value of the type `kind`, so it may be a name.
    fn oid(&self, at: usize, kind: u32) -> Result<u32> {
        Ok(self.cast(at, kind)?.int().and_then(|oid| oid.try_into().ok()).unwrap_or(0))
    }

    fn text(&self, at: usize) -> Result<String> {
        Ok(to_text(self.context, self.value(at)?, self.types[at]))
    }

    /// Text is read as an array.
    fn list(&self, at: usize) -> Result<Datum> {
        match self.value(at)? {
            list @ Datum::List(_) => Ok(list.clone()),
            _ => self.cast(at, types::array_of(TEXT)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Function {
    returns: Returns,
    /// A NULL argument makes the result NULL.
    is_strict: bool,
    run: fn(&Call) -> Result<Datum>,
}

#[derive(Clone, Copy)]
enum Returns {
    Type(u32),
    /// From the types of the arguments, leaving out bare NULLs.
    Rule(fn(&[u32]) -> u32),
}

fn strict(returns: u32, run: fn(&Call) -> Result<Datum>) -> Function {
    Function { returns: Returns::Type(returns), is_strict: true, run }
}

fn lenient(returns: u32, run: fn(&Call) -> Result<Datum>) -> Function {
    Function { returns: Returns::Type(returns), is_strict: false, run }
}

fn ok(value: impl Into<Datum>) -> Result<Datum> {
    Ok(value.into())
}

#[derive(Clone)]
pub enum Body {
    /// With `true`, its values are made by the query, and so are limited in size.
    Row(Function, bool),
    Subquery(Arc<Subquery>, Use),
    /// Is true, unless the query must stop. It spends the bytes of its arguments, once for each item of
    /// the `arrays` that come first.
    Watch {
        arrays: usize,
    },
}

#[derive(Clone)]
pub struct Udf {
    name: String,
    pub body: Body,
    /// The types of the arguments and the result, once fixed. Optimizing may lose them from the fields.
    bound: Option<(Vec<u32>, FieldRef)>,
    context: Arc<Context>,
    signature: Signature,
}

impl Udf {
    pub fn new(context: &Arc<Context>, name: &str, body: Body) -> Self {
        let volatility =
            if matches!(body, Body::Watch { .. }) { Volatility::Volatile } else { Volatility::Immutable };
        let signature = Signature::user_defined(volatility);
        Self { name: name.into(), body, bound: None, context: context.clone(), signature }
    }

    pub fn named(context: &Arc<Context>, name: &str) -> Option<Self> {
        let made = general::function(name).map(|function| Body::Row(function, true));
        let body = made.or_else(|| catalog::function(name).map(|function| Body::Row(function, false)))?;
        Some(Self::new(context, name, body))
    }

    /// If it is a call of one of ours, that and its arguments.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    pub fn call(self, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::from(self).call(arguments)
    }

    #[must_use]
    pub fn bind(self, arguments: &[FieldRef]) -> Self {
        let types = arguments.iter().map(|field| type_of(field)).collect();
        Self { bound: Some((types, self.result(arguments))), ..self }
    }

    fn result(&self, arguments: &[FieldRef]) -> FieldRef {
        Arc::new(match &self.body {
            Body::Watch { .. } => Field::new(&self.name, DataType::Boolean, false),
            Body::Subquery(subquery, usage) => subquery.result(*usage).with_name(&self.name),
            Body::Row(function, _) => {
                let known = arguments.iter().filter(|field| !field.data_type().is_null());
                let oid = match function.returns {
                    Returns::Type(oid) => oid,
                    Returns::Rule(rule) => rule(&Vec::from_iter(known.map(|field| type_of(field)))),
                };
                // A name is still one after a cast to text.
                let names = arguments.first().and_then(|field| field.metadata().get(NAMES_KEY));
                let names = names.filter(|_| self.name.starts_with(CAST) && is_text(oid));
                types::field(&self.name, oid, names.map(String::as_str))
            }
        })
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.context.check()?;
        let is_scalar = call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let count = if is_scalar { call.number_rows.min(1) } else { call.number_rows };
        let columns = call.args.iter().map(|argument| match argument {
            ColumnarValue::Scalar(value) => Ok(vec![Datum::of_scalar(value)?]),
            ColumnarValue::Array(values) => column(values),
        });
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let rows = (0..count).map(|row| Vec::from_iter(columns.iter().map(|it| &it[row.min(it.len() - 1)])));
        let values: Vec<Datum> = match &self.body {
            Body::Watch { arrays } => {
                let toll = |row: Vec<&Datum>| {
                    let copies = row[..*arrays].iter().map(|array| array.items().len()).max().unwrap_or(1);
                    copies * row[*arrays..].iter().map(|value| value.bytes()).sum::<usize>()
                };
                let times = if is_scalar { call.number_rows } else { 1 };
                self.context.spend(times * rows.map(toll).sum::<usize>())?;
                vec![true.into(); count]
            }
            Body::Subquery(subquery, usage) => subquery.answer(*usage, rows.collect())?,
            Body::Row(function, is_limited) => {
                let unbound = || call.arg_fields.iter().map(|field| type_of(field)).collect();
                let types = self.bound.as_ref().map_or_else(unbound, |(types, _)| types.clone());
                let result = type_of(self.bound.as_ref().map_or(&call.return_field, |(_, result)| result));
                let run = |values: Vec<&Datum>| {
                    if function.is_strict && values.iter().any(|value| value.is_null()) {
                        return Ok(Datum::Null);
                    }
                    let (context, name) = (&*self.context, &*self.name);
                    let value =
                        (function.run)(&Call { context, name, values: &values, types: &types, result })?;
                    context.require_fit(if *is_limited { value.bytes() } else { 0 })?;
                    self.context.counted(value)
                };
                rows.map(run).collect::<Result<_>>()?
            }
        };
        match &values[..] {
            [only] if is_scalar => only.clone().scalar(call.return_type()).map(ColumnarValue::Scalar),
            _ => array(&values, call.return_type()).map(ColumnarValue::Array),
        }
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Outcome<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Outcome<DataType> {
        internal_err!("{} gives a field", self.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Outcome<FieldRef> {
        Ok(self.bound.as_ref().map_or_else(|| self.result(call.arg_fields), |(_, result)| result.clone()))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Outcome<ColumnarValue> {
        self.invoke(call).map_err(carry)
    }
}

impl fmt::Debug for Udf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.bound) == (&other.name, &other.bound)
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
