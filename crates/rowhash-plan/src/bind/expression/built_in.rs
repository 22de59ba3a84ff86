//! The functions that tell of the session or of an expression, rather than compute on values.
//!
//! Invariant: what they take from the session becomes a literal, so a plan is good for one state of it.

use rowhash_core::{CharacterSet, Code, ColumnId, DataType, Result, Value};
use rowhash_expr::{Expr, build};
use rowhash_sql::ast::{self, Name, Position};

use crate::bind::{At, Binder};

/// The type of a name in the dictionary.
const NAME: DataType = DataType::var_char(128);

/// Whether the function tells of its argument as an expression, not of its value.
pub fn is_inquiry(name: &str) -> bool {
    ["FORMAT", "TITLE", "TYPE"].iter().any(|known| known.eq_ignore_ascii_case(name))
}

impl<'a> Binder<'a> {
    pub(super) fn inquiry(&mut self, name: &str, arguments: &'a [ast::Expr], at: Position) -> Result<Expr> {
        let [written] = arguments else {
            return Err(at.error(Code::Syntax, format!("{name} takes 1 argument, not {}", arguments.len())));
        };
        let value = self.expr(written)?;
        let text = match name {
            "TYPE" => type_name(&value),
            "FORMAT" => {
                value.format().map_or_else(|| build::default_format(shown_type(&value)), str::to_owned)
            }
            _ => {
                let title = value.attributes.as_ref().and_then(|attributes| attributes.title.clone());
                let name = written.named().map(|name| name.text.clone());
                title
                    .or(name)
                    .unwrap_or_else(|| format!("{:.256}", value.display(&|id| self.column_title(id))))
            }
        };
        let length = (text.chars().count() as u32).max(256);
        Ok(Expr::literal(Value::Text(text.into()), DataType::var_char(length)))
    }

    /// A column's name without its table's.
    fn column_title(&self, id: ColumnId) -> String {
        let relations = self.blocks.iter().flat_map(|block| &block.relations);
        let named = relations.flat_map(|relation| &relation.columns).find(|&&(_, column)| column == id);
        named.map_or_else(|| self.columns.name(id).to_owned(), |(name, _)| name.clone())
    }

    /// What a word such as USER or DATE means when no column or alias has that name.
    pub(in crate::bind) fn built_in(&self, name: &Name) -> Result<Option<Expr>> {
        let session = self.catalog.session();
        let word = name.text.to_ascii_uppercase();
        Ok(Some(match word.as_str() {
            "ACCOUNT" => Expr::literal(Value::Text(b"DBC".into()), NAME),
            "USER" | "CURRENT_USER" => Expr::literal(Value::Text(session.user.clone().into()), NAME),
            "DATABASE" => Expr::literal(Value::Text(session.database.clone().into()), NAME),
            "ROLE" | "CURRENT_ROLE" => Expr::literal(self.current_role(), NAME),
            "PROFILE" => Expr::literal(Value::Null, NAME),
            "SESSION" => Expr::literal(Value::Exact(session.number.into()), DataType::Integer),
            _ => return self.clock_word(&word).transpose().at(name.at),
        }))
    }
}

/// A bare NULL is an INTEGER.
fn shown_type(value: &Expr) -> DataType {
    if value.data_type == DataType::Null { DataType::Integer } else { value.data_type }
}

/// Of the attributes, only a character set other than LATIN is shown.
fn type_name(value: &Expr) -> String {
    let name = shown_type(value).to_string().replace(" CASESPECIFIC", "");
    let is_unicode = value.data_type.is_text() && build::character_set(value) == CharacterSet::Unicode;
    if is_unicode { name + " CHARACTER SET UNICODE" } else { name }
}
