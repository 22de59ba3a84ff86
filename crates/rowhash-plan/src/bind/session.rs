//! The statements that change the session, and ABORT.

use rowhash_core::{Code, Collation, DataType, Result, Value};
use rowhash_expr::Expr;
use rowhash_sql::ast::{self, Name, Position};

use super::{Action, Binder, Setting, names};
use crate::logical::{Limit, LimitSize};
use crate::{Geography, JoinMethod};

const METHODS: &[(&str, JoinMethod)] =
    &[("MERGE", JoinMethod::Merge), ("HASH", JoinMethod::Hash), ("PRODUCT", JoinMethod::Product)];
const GEOGRAPHIES: &[(&str, Geography)] =
    &[("REDISTRIBUTE", Geography::Redistribute), ("DUPLICATE", Geography::Duplicate)];

impl<'a> Binder<'a> {
    pub(super) fn setting(mut self, set: &'a ast::Setting) -> Result<Setting> {
        Ok(match set {
            ast::Setting::JoinMethod(name) => Setting::JoinMethod(choice(name, METHODS)?),
            ast::Setting::JoinGeography(name) => Setting::Geography(choice(name, GEOGRAPHIES)?),
            ast::Setting::Indexes(name) => {
                Setting::Indexes(choice(name, &[("ALWAYS", true), ("NEVER", false)])?)
            }
            ast::Setting::Optimizer(is_on) => Setting::Optimizer(*is_on),
            ast::Setting::Exact(is_on) => Setting::Exact(*is_on),
            ast::Setting::Database(name) => {
                Setting::Database(names::database(self.catalog, name)?.name.clone())
            }
            ast::Setting::Trace(target) => {
                Setting::Trace(target.as_ref().map(|(mask, table)| self.trace(mask, table)).transpose()?)
            }
            ast::Setting::Role(choice) => Setting::Roles(self.enabled_roles(choice)?),
            &ast::Setting::QueryBand { ref pairs, update, for_transaction } => {
                let value = pairs.as_ref().map(|pairs| self.lone_value(pairs)).transpose()?;
                if let Some((pairs, _)) =
                    pairs.as_ref().zip(value.as_ref().filter(|value| !value.data_type.is_text()))
                {
                    return Err(pairs.at.error(Code::Syntax, "a query band is text, such as 'job=load;'"));
                }
                Setting::QueryBand { pairs: value, update, for_transaction }
            }
        })
    }

    /// GetQueryBand or GetQueryBandValue, if `name` is one of them.
    pub(super) fn query_band_call(
        &mut self,
        name: &str,
        arguments: &'a [ast::Expr],
        at: Position,
    ) -> Result<Option<Expr>> {
        let [session, transaction] = &self.catalog.session().query_band;
        let text = match (name, arguments) {
            ("GETQUERYBAND", []) => {
                let bands =
                    [("=T>", transaction), ("=S>", session)].into_iter().filter(|(_, band)| !band.is_empty());
                Vec::from_iter(bands.map(|(mark, band)| format!("{mark} {band}"))).join(" ")
            }
            ("GETQUERYBANDVALUE", [which, wanted]) => {
                let (which, wanted) = (self.expr(which)?, self.expr(wanted)?);
                let (Some(&Value::Exact(which @ 0..=3)), Some(Value::Text(wanted))) =
                    (which.as_literal(), wanted.as_literal())
                else {
                    return Err(at.unsupported(
                        "GetQueryBandValue of anything but a constant from 0 to 3 and a constant name",
                    ));
                };
                let bands = [(1, transaction), (2, session)]
                    .into_iter()
                    .filter(|&(number, _)| [0, number].contains(&which));
                let mut pairs =
                    bands.flat_map(|(_, band)| band.split(';')).filter_map(|pair| pair.split_once('='));
                let found = pairs.find(|(name, _)| Collation::CaseBlind.equal(name.as_bytes(), wanted));
                found.map_or("", |(_, value)| value).to_owned()
            }
            _ => return Ok(None),
        };
        let data_type = DataType::var_char(text.len().max(256) as u32);
        Ok(Some(Expr::literal(Value::Text(text.into()), data_type)))
    }

    pub(super) fn abort(
        self,
        message: Option<&str>,
        condition: Option<&'a ast::Query>,
        at: Position,
    ) -> Result<Action> {
        let error = match message {
            Some(message) => at.error(Code::ConditionalAbort, message),
            None => at.error(Code::UserAbort, "the transaction was rolled back by its own request"),
        };
        let mut condition = condition.map(|query| self.query(query)).transpose()?;
        if let Some(query) = &mut condition {
            query.limit = Some(Limit { size: LimitSize::Rows(1), with_ties: false });
        }
        Ok(Action::Abort { error, condition })
    }
}

/// `None` for AUTO.
fn choice<T: Copy>(name: &Name, choices: &[(&str, T)]) -> Result<Option<T>> {
    let chosen = choices.iter().find(|(word, _)| name.text.eq_ignore_ascii_case(word));
    if chosen.is_none() && !name.text.eq_ignore_ascii_case("AUTO") {
        let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
        return Err(name
            .at
            .error(Code::Syntax, format!("expected {} or AUTO, found {name}", words.join(", "))));
    }
    Ok(chosen.map(|&(_, value)| value))
}
