//! A procedure's expressions and assignments, and all that is kept for them from one run to the next.
//!
//! Invariant: what is kept for a site is used only with the variables, settings and catalog that it was made for.

use std::sync::Arc;

use rowhash_core::table::Attributes;
use rowhash_core::vector::Batch;
use rowhash_core::{Code, ColumnDef, DataType, Error, Result, Value};
use rowhash_expr::{Evaluator, Expr, build};
use rowhash_plan::{Variables, bind_operand};
use rowhash_sql::ast::{self, Operand, OperandSource, Variable};

use super::Frame;
use super::condition::Stop;
use crate::prepared::Prepared;
use crate::prepared::plans::{Basis, Plans};
use crate::transaction::clock;

/// A type, and any FORMAT by which its values become text.
pub type Typed<'a> = (DataType, Option<&'a str>);

pub struct Sites(Vec<Option<Box<Site>>>);

pub struct Site {
    variables: Arc<Variables>,
    /// Those of a block or FOR loop.
    pub inner: Option<Arc<Variables>>,
    pub plans: Plans,
    pub dynamic: Option<Prepared>,
    formula: Option<Formula>,
    conversion: Option<Conversion>,
}

struct Formula {
    /// `None` if it holds the time, and so serves only once.
    basis: Option<Basis>,
    evaluator: Evaluator,
    data_type: DataType,
    /// The place of the variable that it is for, if any.
    place: usize,
}

/// Makes values of one type fit one variable.
struct Conversion {
    from: (DataType, Option<String>),
    place: usize,
    /// `None` if they fit as they are.
    evaluator: Option<Evaluator>,
}

impl Sites {
    pub fn new(count: usize) -> Self {
        Self(std::iter::repeat_with(|| None).take(count).collect())
    }

    pub fn at(&mut self, site: usize, variables: &Arc<Variables>) -> &mut Site {
        let kept = &mut self.0[site];
        kept.take_if(|kept| !Arc::ptr_eq(&kept.variables, variables));
        kept.get_or_insert_with(|| {
            let (variables, plans) = (variables.clone(), Plans::default());
            Site { variables, inner: None, plans, dynamic: None, formula: None, conversion: None }.into()
        })
    }

    /// A dynamic statement sees no variable, and is used from anywhere in its procedure.
    pub fn dynamic(&mut self, site: usize, variables: &Arc<Variables>) -> &mut Option<Prepared> {
        let own = self.0[site].as_ref().map_or(variables, |kept| &kept.variables).clone();
        &mut self.at(site, &own).dynamic
    }
}

/// The expression that makes its one parameter fit `variable`. Text that is too long is refused unless it `cuts`.
pub fn conversion((data_type, format): Typed, variable: &ColumnDef, cuts: bool) -> Result<Expr> {
    let attributes = Attributes { format: format.map(String::from), ..Attributes::default() };
    let value = match data_type {
        DataType::Null => build::null(),
        _ => Expr::parameter(0, data_type).with_attributes(attributes),
    };
    build::assign(value, variable, cuts)
}

fn evaluate(evaluator: &mut Evaluator, parameters: &[Value]) -> Result<Value> {
    Ok(evaluator.evaluate(&mut Batch::new(1).with_parameters(parameters))?.value(0))
}

impl Frame<'_> {
    pub(super) fn value(&mut self, operand: &Operand) -> Result<(Value, DataType), Stop> {
        match &operand.source {
            OperandSource::Plain(written) => {
                let (value, data_type, _) = self.compute(written, operand.site, None)?;
                Ok((value, data_type))
            }
            OperandSource::Query(query) => {
                let mut rows = self.query(query, operand.site)?;
                let value = rows.next_row()?.and_then(|mut row| row.next()).unwrap_or(Value::Null);
                Ok((value, rows.typed(0).0))
            }
        }
    }

    /// `None` for NULL.
    pub(super) fn text(&mut self, operand: &Operand) -> Result<Option<String>, Stop> {
        match self.value(operand)? {
            (Value::Null, _) => Ok(None),
            (Value::Text(text), data_type) if data_type.is_text() => {
                Ok(Some(String::from_utf8_lossy(&text).into()))
            }
            (_, other) => {
                Err(Error::new(Code::TypeMismatch, format!("text is needed here, not {other}")).into())
            }
        }
    }

    pub(super) fn set(&mut self, variable: &Variable, operand: &Operand) -> Result<(), Stop> {
        match &operand.source {
            OperandSource::Plain(written) => {
                let (value, _, place) = self.compute(written, operand.site, Some(variable))?;
                self.values[place] = value;
            }
            OperandSource::Query(query) => {
                let mut rows = self.query(query, operand.site)?;
                self.store_row(&mut rows, std::slice::from_ref(variable))?;
            }
        }
        Ok(())
    }

    /// Gives the value, its type, and the place of `variable`.
    fn compute(
        &mut self,
        written: &ast::Expr,
        site: usize,
        variable: Option<&Variable>,
    ) -> Result<(Value, DataType, usize)> {
        let (kept, variables) = (&mut self.sites.at(site, &self.variables).formula, &self.variables);
        let transaction = self.session.transaction()?;
        kept.take_if(|kept| !kept.basis.as_ref().is_some_and(|basis| basis.holds(transaction)));
        let formula = match kept {
            Some(formula) => formula,
            None => {
                transaction.context.now = clock();
                let target =
                    variable.map(|it| variables.assignable(it.qualifier.as_ref(), &it.name)).transpose()?;
                let (basis, catalog) = (Basis::of(transaction), transaction.catalog());
                kept.insert(transaction.database().plan(|| {
                    let expr = bind_operand(written, &catalog, variables, target.map(|(_, def)| def))?;
                    Ok(Formula {
                        basis: (!catalog.is_fleeting()).then_some(basis),
                        evaluator: Evaluator::new(&expr),
                        data_type: expr.data_type,
                        place: target.map_or(0, |(place, _)| place),
                    })
                })?)
            }
        };
        Ok((evaluate(&mut formula.evaluator, &self.values)?, formula.data_type, formula.place))
    }

    /// The place of `variable`, and `value` in its type. Text that is too long is cut if it `cuts`, or in exact mode.
    pub(super) fn converted(
        &mut self,
        variable: &Variable,
        value: Value,
        from: Typed,
        cuts: bool,
    ) -> Result<(usize, Value)> {
        let kept = &mut self.sites.at(variable.site, &self.variables).conversion;
        kept.take_if(|kept| (kept.from.0, kept.from.1.as_deref()) != from);
        let kept = match kept {
            Some(kept) => kept,
            None => {
                let (place, def) = self.variables.assignable(variable.qualifier.as_ref(), &variable.name)?;
                let expr = conversion(from, def, cuts || self.session.state().exact)?;
                let is_plain = matches!(expr.op, rowhash_expr::Op::Parameter(_));
                let (from, evaluator) =
                    ((from.0, from.1.map(String::from)), (!is_plain).then(|| Evaluator::new(&expr)));
                kept.insert(Conversion { from, place, evaluator })
            }
        };
        match &mut kept.evaluator {
            Some(evaluator) => Ok((kept.place, evaluate(evaluator, &[value])?)),
            None => Ok((kept.place, value)),
        }
    }
}
