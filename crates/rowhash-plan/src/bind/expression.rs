//! From written expressions to typed ones.
//!
//! Invariant: no typing rule lives here. Operands are bound and handed to rowhash-expr's constructors.

mod built_in;
pub(super) mod inference;
mod partitioning;

use rowhash_core::exact::Extension;
use rowhash_core::{Code, DataType, Result};
use rowhash_expr::{Arithmetic, CastKind, Comparison, Expr, TrimSide, build};
use rowhash_sql::ast::{self, ConversionForm, Doubt, ExprKind, Name, Operator, Position};

use super::{At, Binder};

impl<'a> Binder<'a> {
    /// Binds what stands where a value is needed.
    pub(super) fn expr(&mut self, written: &'a ast::Expr) -> Result<Expr> {
        let expr = self.value_or_condition(written)?;
        if expr.data_type == DataType::Boolean {
            self.extension(Extension::ConditionAsValue, written.at)?;
        }
        Ok(expr)
    }

    pub(super) fn value_or_condition(&mut self, written: &'a ast::Expr) -> Result<Expr> {
        let expr = self.term(written.at, |binder| binder.expr_kind(&written.kind, written.at));
        expr.inspect(|expr| self.read_conversions(expr))
    }

    pub(super) fn exprs(&mut self, written: &'a [ast::Expr]) -> Result<Vec<Expr>> {
        written.iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr_kind(&mut self, kind: &'a ExprKind, at: Position) -> Result<Expr> {
        match kind {
            ExprKind::Column { table: Some(table), name } => self.qualified_column(table, name),
            ExprKind::Column { table: None, name } => self.column_or_alias(name),
            ExprKind::Null => Ok(build::null()),
            ExprKind::Default => Err(at.unsupported("DEFAULT in this place")),
            ExprKind::Parameter(index) => self.parameter(*index, at),
            ExprKind::Variable(name) => self.variable(name),
            ExprKind::Boolean(value) => Ok(Expr::boolean(*value)),
            ExprKind::Number(text) => build::number_literal(text).at(at),
            ExprKind::Text(text) => build::text_literal(text).at(at),
            ExprKind::Bytes(bytes) => build::byte_literal(bytes.clone()).at(at),
            ExprKind::Temporal(temporal) => self.temporal(temporal, at),
            ExprKind::Row(_) => {
                Err(at.error(Code::Syntax, "a list of values stands where one value is needed"))
            }
            ExprKind::And(conditions) => self.conditions(conditions).map(Expr::and),
            ExprKind::Or(conditions) => self.conditions(conditions).map(Expr::or),
            ExprKind::Not(operand) => self.condition(operand).and_then(build::not),
            ExprKind::Negate(operand) => self.unary(operand, at, &build::negate),
            ExprKind::IsNull(operand) => self.unary(operand, at, &|operand| Ok(build::is_null(operand))),
            ExprKind::NotDistinct(left, right) => self.not_distinct(left, right, at),
            ExprKind::RangeN(range_n) => self.range_n(range_n, at),
            ExprKind::CaseN { conditions, leftovers } => self.case_n(conditions, *leftovers),
            ExprKind::Convert { operand, conversion } => self.convert(operand, conversion, None, at),
            ExprKind::CallOrColumn { call, doubt } => self.call_or_column(call, doubt),
            ExprKind::Chain { first, rest } => self.chain(first, rest, at),
            ExprKind::Binary { operator, left, right } => self.binary(*operator, left, right, at),
            ExprKind::Between { operand, low, high } => self.between([operand, low, high], at),
            ExprKind::Test { test, left, right } => self.test(*test, left, right, at),
            ExprKind::Quantified { test, left, all, set } => self.quantified(*test, left, *all, set, at),
            ExprKind::Exists(query) => self.exists(query),
            ExprKind::Subquery(query) => self.scalar_subquery(query),
            ExprKind::Case { operand, branches, otherwise } => {
                self.case(operand.as_deref(), branches, otherwise.as_deref(), at)
            }
            ExprKind::Analytic(call) => self.analytic(call, at),
            ExprKind::Trim { side, character, operand } => {
                self.trim(*side, character.as_deref(), operand, at)
            }
            ExprKind::MappedAmp(call) => self.mapped_amp(call, at),
            ExprKind::Call { name, arguments } => self.call(name, arguments, at),
        }
    }

    pub(super) fn parameter(&self, index: usize, at: Position) -> Result<Expr> {
        match self.parameter_types.get(index) {
            Some(DataType::Null) if !self.is_untyped(index) => Ok(build::null()),
            Some(&data_type) => Ok(Expr::parameter(index, data_type)),
            None => Err(at.error(Code::ParameterCount, format!("parameter {} has no value", index + 1))),
        }
    }

    fn optional(&mut self, written: Option<&'a ast::Expr>) -> Result<Option<Expr>> {
        written.map(|expr| self.expr(expr)).transpose()
    }

    fn unary(
        &mut self,
        operand: &'a ast::Expr,
        at: Position,
        apply: &dyn Fn(Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        apply(self.expr(operand)?).at(at)
    }

    fn binary(
        &mut self,
        operator: Operator,
        left: &'a ast::Expr,
        right: &'a ast::Expr,
        at: Position,
    ) -> Result<Expr> {
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        match arithmetic(operator) {
            Some(operator) => {
                self.expect_operands(operator, &left, &right);
                build::arithmetic(operator, left, right).at(at)
            }
            None => build::concat(left, right).at(at),
        }
    }

    fn case(
        &mut self,
        operand: Option<&'a ast::Expr>,
        written: &'a [(ast::Expr, ast::Expr)],
        otherwise: Option<&'a ast::Expr>,
        at: Position,
    ) -> Result<Expr> {
        let operand = self.optional(operand)?;
        let mut branches = Vec::new();
        for (when, then) in written {
            let condition = match &operand {
                Some(operand) => {
                    build::compare(Comparison::Eq, self.spent.copy(operand, at)?, self.expr(when)?)
                        .at(when.at)
                }
                None => self.condition(when),
            };
            branches.push((condition?, self.expr(then)?));
        }
        build::case(branches, self.optional(otherwise)?).at(at)
    }

    fn trim(
        &mut self,
        side: ast::TrimSide,
        character: Option<&'a ast::Expr>,
        operand: &'a ast::Expr,
        at: Position,
    ) -> Result<Expr> {
        let side = match side {
            ast::TrimSide::Both => TrimSide::Both,
            ast::TrimSide::Leading => TrimSide::Leading,
            ast::TrimSide::Trailing => TrimSide::Trailing,
        };
        build::trim(side, self.expr(operand)?, self.optional(character)?).at(at)
    }

    fn call(&mut self, name: &str, arguments: &'a [ast::Expr], at: Position) -> Result<Expr> {
        if name == "GROUPING" {
            return self.grouping(arguments, at);
        }
        if built_in::is_inquiry(name) {
            return self.inquiry(name, arguments, at);
        }
        if let Some(band) = self.query_band_call(name, arguments, at)? {
            return Ok(band);
        }
        // An unknown function is reported before any fault in its arguments.
        build::check_function(name).at(at)?;
        if build::is_foreign_function(name) {
            self.extension(Extension::ForeignFunction, at)?;
        }
        let arguments = self.exprs(arguments)?;
        if let ("DECODE", [subject, rest @ ..]) = (name, &arguments[..]) {
            self.spent.add_copies(subject, rest.len() / 2, at)?;
        }
        build::call(name, arguments, self.catalog.amp_map(), &|| self.catalog.now()).at(at)
    }

    /// The operators of a chain are all `||`, or none is.
    fn chain(
        &mut self,
        first: &'a ast::Expr,
        rest: &'a [(Operator, Position, ast::Expr)],
        at: Position,
    ) -> Result<Expr> {
        let first = self.expr(first)?;
        let terms = rest.iter().map(|(.., term)| self.expr(term)).collect::<Result<Vec<_>>>()?;
        match rest.iter().map(|&(operator, ..)| arithmetic(operator)).collect::<Option<Vec<_>>>() {
            Some(operators) => {
                operators
                    .iter()
                    .zip(&terms)
                    .for_each(|(&operator, term)| self.expect_operands(operator, &first, term));
                build::arithmetic_chain(first, operators.into_iter().zip(terms).collect())
                    .or_else(|(place, error)| Err(error).at(rest[place].1))
            }
            None => build::concat_chain(first, terms).at(at),
        }
    }

    fn not_distinct(&mut self, left: &'a ast::Expr, right: &'a ast::Expr, at: Position) -> Result<Expr> {
        build::not_distinct(self.expr(left)?, self.expr(right)?).at(at)
    }

    /// `target` is the type of the column that gets the value. A FORMAT on text may say how to read it as that.
    pub(super) fn convert(
        &mut self,
        operand: &'a ast::Expr,
        written: &ast::Conversion,
        target: Option<DataType>,
        at: Position,
    ) -> Result<Expr> {
        let mut operand = self.expr(operand)?;
        if written.doubt.as_ref().is_some_and(|doubt| self.is_call(doubt)) {
            return Ok(operand);
        }
        let ast::Phrases { data_type, collation, attributes } = written.phrases.clone();
        let describes = |&to: &DataType| {
            let fits = |data_type| {
                attributes.format.as_deref().is_some_and(|it| build::check_format(it, data_type).is_ok())
            };
            operand.data_type.is_text() && fits(to) && !fits(operand.data_type)
        };
        let data_type = data_type.or_else(|| target.filter(describes));
        if let Some(to) = data_type {
            // Only text can be read by a FORMAT, or be found unfit by TRYCAST.
            let reads_text = attributes.format.is_some() || written.form == ConversionForm::TryCast;
            self.expect(&operand, if reads_text { DataType::var_char(0) } else { to });
        }
        if let Some(to) = data_type.filter(|_| !matches!(written.form, ConversionForm::TryCast)) {
            operand = self.with_today(operand, to, attributes.format.as_deref(), CastKind::Explicit);
        }
        let phrases = build::Conversion { data_type, collation, attributes };
        match written.form {
            ConversionForm::Cast => build::converted(operand, phrases, CastKind::Explicit),
            ConversionForm::TryCast => build::try_cast(operand, phrases),
            ConversionForm::Postfix => build::converted(operand, phrases, CastKind::Implicit),
        }
        .at(at)
    }

    fn call_or_column(&mut self, call: &'a ast::Expr, doubt: &Doubt) -> Result<Expr> {
        if self.is_call(doubt) { self.expr(call) } else { self.column_or_alias(&doubt.name) }
    }

    /// The column that an expression is, apart from any conversions of it. They leave it its name.
    pub(super) fn column_name(&self, written: &'a ast::Expr) -> Option<&'a Name> {
        match &written.kind {
            ExprKind::Column { name, .. } => Some(name),
            ExprKind::Convert { operand, .. } => self.column_name(operand),
            ExprKind::CallOrColumn { doubt, .. } => (!self.is_call(doubt)).then_some(&doubt.name),
            _ => None,
        }
    }

    /// `f (word)` is a call if there is such a function, unless only `f` can be a column.
    fn is_call(&self, Doubt { name, word }: &Doubt) -> bool {
        let is_column = |name| self.blocks.iter().any(|block| !matches!(block.column(name), Ok(None)));
        (build::is_function(&name.text) || built_in::is_inquiry(&name.text))
            && (!is_column(name) || is_column(word) || word.text.eq_ignore_ascii_case("DATE"))
    }
}

fn arithmetic(operator: Operator) -> Option<Arithmetic> {
    Some(match operator {
        Operator::Add => Arithmetic::Add,
        Operator::Subtract => Arithmetic::Subtract,
        Operator::Multiply => Arithmetic::Multiply,
        Operator::Divide => Arithmetic::Divide,
        Operator::Modulo => Arithmetic::Modulo,
        Operator::Power => Arithmetic::Power,
        Operator::Concatenate => return None,
    })
}
