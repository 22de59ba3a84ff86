//! Variance, correlation, regression, skew and kurtosis, as formulas over central moments.

use rowhash_core::{DataType, Result};
use rowhash_expr::{Comparison, Expr, build, moments};
use rowhash_sql::ast::Position;
use rowhash_sql::ast::Statistic::{self, *};

use super::{Scope, widest};
use crate::bind::Binder;
use crate::logical::AggregateFunction::{Max, Min, Sum};

fn name(statistic: Statistic) -> &'static str {
    match statistic {
        VarPop => "VAR_POP",
        VarSamp => "VAR_SAMP",
        StddevPop => "STDDEV_POP",
        StddevSamp => "STDDEV_SAMP",
        Skew => "SKEW",
        Kurtosis => "KURTOSIS",
        CovarPop => "COVAR_POP",
        CovarSamp => "COVAR_SAMP",
        Corr => "CORR",
        RegrR2 => "REGR_R2",
        RegrCount => "REGR_COUNT",
        RegrAvgX => "REGR_AVGX",
        RegrAvgY => "REGR_AVGY",
        RegrSxx => "REGR_SXX",
        RegrSxy => "REGR_SXY",
        RegrSyy => "REGR_SYY",
        RegrSlope => "REGR_SLOPE",
        RegrIntercept => "REGR_INTERCEPT",
    }
}

impl Binder<'_> {
    pub(in crate::bind) fn statistic(
        &mut self,
        statistic: Statistic,
        mut scope: Scope,
        arguments: Vec<Expr>,
        at: Position,
    ) -> Result<Expr> {
        let needed = moments::needed(name(statistic))?;
        let degree = needed.iter().map(|factors| factors.len()).fold(2, usize::max);
        let mut operands = moments::operands(arguments, degree)?;
        if let Scope::Group { distinct: true } = scope {
            (scope, operands[0]) = self.each_value_once(operands[0].clone(), at)?;
        }
        let operands = self.complete_rows(scope, operands)?;
        let count = self.count(scope, Some(operands[0].clone()))?;
        if statistic == RegrCount {
            return self.narrow_total(count);
        }
        let mut inputs = vec![count.clone()];
        for factors in needed {
            let factors: Vec<&Expr> = factors.iter().map(|&place| &operands[place]).collect();
            inputs.push(self.moment(scope, &factors, count.clone())?);
        }
        let scales =
            [0, 1].map(|place| operands.get(place).and_then(|value| value.data_type.scale()).unwrap_or(0));
        moments::statistic(name(statistic), scales, inputs)
    }

    /// Columns for `operands`, each NULL wherever either is.
    fn complete_rows(&mut self, scope: Scope, operands: Vec<Expr>) -> Result<Vec<Expr>> {
        let columns = operands.into_iter().map(|value| self.computed_once(scope, value));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let [y, x] = &columns[..] else { return Ok(columns) };
        let beside = |(own, other): (&Expr, &Expr)| {
            let is_paired = build::not(build::is_null(other.clone()))?;
            self.computed_once(scope, build::case(vec![(is_paired, own.clone())], None)?)
        };
        [(y, x), (x, y)].into_iter().map(beside).collect()
    }

    fn moment(&mut self, scope: Scope, factors: &[&Expr], count: Expr) -> Result<Expr> {
        let moment = moments::central(factors, count, &mut |part| {
            let data_type = part.data_type.scale().map_or(DataType::Float, widest);
            self.total(Sum, scope, Some(part), data_type)
        })?;
        // Rounding must not make a constant seem to vary.
        let mut constant = Vec::new();
        for &factor in
            factors.iter().filter(|factor| factors.len() == 2 && factor.data_type == DataType::Float)
        {
            let mut extreme = |function| self.total(function, scope, Some(factor.clone()), factor.data_type);
            constant.push(build::compare(Comparison::Eq, extreme(Min)?, extreme(Max)?)?);
        }
        constant.dedup();
        if constant.is_empty() {
            return Ok(moment);
        }
        build::case(vec![(Expr::or(constant), build::integer_literal(0))], Some(moment))
    }
}
