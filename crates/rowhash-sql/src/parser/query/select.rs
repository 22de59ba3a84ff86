//! One SELECT and its clauses.
//!
//! Invariant: as in Teradata, the clauses after the select list can come in any order, each once.

use rowhash_core::exact::Extension;
use rowhash_core::{Code, Result};

use crate::ast::{
    Expr, ExprKind, GroupItem, Name, OrderItem, Query, Sample, Select, SelectItem, Stratum, Top, TopSize,
};
use crate::lexer::Kind;
use crate::parser::{Parser, keywords};

const TITLE_CHARACTERS_MAX: usize = 256;
/// In one list of sizes.
const SAMPLES_MAX: usize = 16;

impl Parser<'_> {
    pub(super) fn select(&mut self, order_by: &mut Vec<OrderItem>) -> Result<Box<Select>> {
        let mut select = Select::of_items(Vec::new(), self.token.at);
        if !self.eat("SEL") {
            self.expect("SELECT")?;
        }
        self.refuse("AND CONSUME")?;
        if self.token.is("NORMALIZE") && keywords::is_bare_alias(self.peek(1)) || self.sees("NORMALIZE ON") {
            return Err(self.token.at.unsupported("NORMALIZE"));
        }
        select.distinct = self.choose(&[("DISTINCT", true), ("ALL", false)]).unwrap_or(false);
        let top_at = self.token.at;
        select.top = self.top()?;
        select.items = self.separated(",", Self::select_item)?;
        while self.select_clause(&mut select, order_by)? {}
        if select.top.is_some() && (select.distinct || select.qualify.is_some() || select.sample.is_some()) {
            self.extension(Extension::TopWithOtherClause, top_at)?;
        }
        for item in select.items.iter().filter(|_| select.items.len() > 1) {
            if let SelectItem::Star { table: None, at } = item {
                self.extension(Extension::StarAmongItems, *at)?;
            }
        }
        Ok(select)
    }

    /// Takes one more clause, if one comes next.
    pub(in crate::parser) fn select_clause(
        &mut self,
        select: &mut Select,
        order_by: &mut Vec<OrderItem>,
    ) -> Result<bool> {
        if self.select_into()? {
            return Ok(true);
        } else if select.from.is_empty() && self.eat("FROM") {
            select.from = self.from()?;
        } else if select.group_by.is_empty() && self.eat("GROUP") {
            self.expect("BY")?;
            select.group_by = self.separated(",", Self::group_item)?;
        } else if select.sample.is_none() && self.sees("SAMPLE") {
            self.sample(&mut select.sample)?;
        } else if order_by.is_empty() && self.eat("ORDER") {
            *order_by = self.order_by()?;
        } else if self.sees("WITH") && !self.peek(1).is_any("DATA NO CHECK") {
            return Err(self.token.at.unsupported("a WITH summary line").hint("Use GROUP BY ROLLUP."));
        } else {
            self.refuse("EXPAND ON")?;
            let conditions = [
                ("WHERE", &mut select.filter),
                ("HAVING", &mut select.having),
                ("QUALIFY", &mut select.qualify),
            ];
            let next = conditions.into_iter().find(|(word, clause)| clause.is_none() && self.sees(word));
            let Some((word, clause)) = next else { return Ok(false) };
            *clause = self.condition_after(word)?;
        }
        Ok(true)
    }

    /// `[FROM tables] [WHERE condition]`, as a query that has a row for each that they find.
    pub(in crate::parser) fn rows_where(&mut self) -> Result<Box<Query>> {
        let at = self.token.at;
        let one = Expr { kind: ExprKind::Number("1".into()), at };
        let mut select =
            Select::of_items(vec![SelectItem::Expr { expr: one, alias: None, text: "1".into() }], at);
        if self.eat("FROM") {
            select.from = self.from()?;
        }
        select.filter = self.condition_after("WHERE")?;
        Ok(Query::of_select(select))
    }

    fn top(&mut self) -> Result<Option<Top>> {
        if self.sees("TOP :") {
            let (at, rows) = (self.advance().at, self.primary()?);
            if self.sees("PERCENT") || self.sees("WITH TIES") {
                return Err(at.unsupported("a parameter in TOP with PERCENT or WITH TIES"));
            }
            return Ok(Some(Top::Parameter(rows.into())));
        }
        if !self.sees("TOP") || self.peek(1).kind != Kind::Number && !self.peek(1).is_parameter() {
            return Ok(None);
        }
        self.advance();
        let size = if self.peek(1).is("PERCENT") {
            if self.token.is_parameter() {
                return Err(self.token.at.unsupported("a parameter in TOP with PERCENT"));
            }
            let percent = self.number("a percentage from 0 to 100", |&percent: &f64| percent <= 100.0)?;
            self.advance();
            TopSize::Percent(percent)
        } else {
            TopSize::Rows(self.rows()?)
        };
        Ok(Some(Top::Fixed { size, with_ties: self.eat("WITH TIES") }))
    }

    pub(in crate::parser) fn select_item(&mut self) -> Result<SelectItem> {
        let (at, start) = (self.token.at, self.token.offset);
        if self.eat("*") {
            return Ok(SelectItem::Star { table: None, at });
        }
        if self.peek(1).is(".") && (self.peek(2).is("*") || self.peek(3).is(".") && self.peek(4).is("*")) {
            let table = Some(self.table_name()?);
            self.expect(". *")?;
            return Ok(SelectItem::Star { table, at });
        }
        let expr = self.expression()?;
        let words = self.request[start..self.consumed].split_whitespace();
        let text = words.flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(TITLE_CHARACTERS_MAX);
        Ok(SelectItem::Expr { expr, text: text.collect(), alias: self.alias()? })
    }

    pub(in crate::parser) fn alias(&mut self) -> Result<Option<Name>> {
        // No text follows an alias, so the word in `x TITLE 'a'` is left for the error to name.
        let bare =
            keywords::is_bare_alias(self.token) && self.peek(1).kind != Kind::Text && !self.sees_dealing();
        let bare = bare && !self.sees_join_index_clause();
        (bare || self.eat("AS")).then(|| self.name()).transpose()
    }

    pub(in crate::parser) fn condition_after(&mut self, keyword: &str) -> Result<Option<Expr>> {
        self.eat(keyword).then(|| self.expression()).transpose()
    }

    fn group_item(&mut self) -> Result<GroupItem> {
        if self.eat("GROUPING SETS") {
            self.nested(|parser| parser.list(Self::group_item)).map(GroupItem::Sets)
        } else if self.sees("ROLLUP (") || self.sees("CUBE (") {
            let item = if self.advance().is("CUBE") { GroupItem::Cube } else { GroupItem::Rollup };
            self.list(Self::group_keys).map(item)
        } else {
            self.group_keys().map(GroupItem::Keys)
        }
    }

    fn group_keys(&mut self) -> Result<Vec<Expr>> {
        if self.eat("( )") {
            return Ok(Vec::new());
        }
        Ok(match self.expression()? {
            Expr { kind: ExprKind::Row(keys), .. } => keys,
            key => vec![key],
        })
    }

    fn sample(&mut self, sample: &mut Option<Sample>) -> Result<()> {
        let at = self.advance().at;
        let with_replacement = self.eat("WITH REPLACEMENT");
        // Every sample is drawn from all AMPs at random.
        self.eat("RANDOMIZED ALLOCATION");
        let mut strata = Vec::new();
        while let Some(condition) = self.condition_after("WHEN")? {
            self.expect("THEN")?;
            strata.push(Stratum { condition: Some(condition), sizes: self.sample_sizes()? });
        }
        let is_stratified = !strata.is_empty();
        if !is_stratified || self.eat("ELSE") {
            strata.push(Stratum { condition: None, sizes: self.sample_sizes()? });
        }
        if is_stratified {
            self.expect("END")?;
        }
        let sizes = strata.iter().flat_map(|stratum| &stratum.sizes);
        let counts = sizes.clone().filter(|size| matches!(size, TopSize::Rows(_))).count();
        if counts != 0 && counts != sizes.count() {
            return Err(at.error(Code::BadSampleSize, "SAMPLE takes counts or fractions, not both"));
        }
        *sample = Some(Sample { with_replacement, strata, at });
        Ok(())
    }

    fn sample_sizes(&mut self) -> Result<Vec<TopSize>> {
        let (at, mut total) = (self.token.at, 0.0);
        let sizes = self.separated(",", |parser| {
            let text = parser.token.text;
            if text.bytes().all(|byte| byte.is_ascii_digit()) || parser.token.is_parameter() {
                return parser.rows().map(TopSize::Rows);
            }
            let fraction: f64 = parser.number("a number of rows or a fraction", |_| true)?;
            // Moving the point in the text keeps 0.07 from becoming 7.000000000000001.
            let percent = format!("{text}e2").parse().unwrap_or(fraction * 100.0);
            total += percent;
            Ok(TopSize::Percent(percent))
        })?;
        let fault = if sizes.len() > SAMPLES_MAX {
            format!("SAMPLE takes at most {SAMPLES_MAX} sizes in a list")
        } else if total > 100.0 + 1e-9 {
            "the fractions of a SAMPLE add up to more than 1".to_owned()
        } else {
            return Ok(sizes);
        };
        Err(at.error(Code::BadSampleSize, fault))
    }
}
