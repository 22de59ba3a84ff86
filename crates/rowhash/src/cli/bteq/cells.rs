//! A result's values as text, each by its column's FORMAT, as Teradata's field mode gives them.

use rowhash::{DataType, Result, Values, Vector};
use rowhash_core::vector::{Pool, Texts};
use rowhash_core::{Attributes, Batch, Collation, ColumnId};
use rowhash_expr::{Evaluator, Expr, build};

/// Of a NUMBER that has no FORMAT.
const NUMBER_WIDTH: usize = 40;

pub struct Cells {
    /// In characters.
    pub width: usize,
    /// Text is set to the left, and all else to the right.
    pub is_text: bool,
    data_type: DataType,
    /// By the conversion that SQL uses.
    converter: Option<Evaluator>,
}

impl Cells {
    pub fn new(data_type: DataType, format: Option<&str>) -> Result<Self> {
        let is_text = data_type.is_text() || data_type.is_bytes();
        if is_text || matches!(data_type, DataType::Null | DataType::Boolean) {
            let default = build::default_format(data_type);
            let width = if is_text { characters(format.unwrap_or(&default)) } else { "-2147483648".len() };
            return Ok(Self { width, is_text, data_type, converter: None });
        }
        let attributes = Attributes { format: format.map(String::from), ..Attributes::default() };
        let value = Expr::column(ColumnId(0), data_type).with_attributes(attributes);
        let text = build::with_collation(value, Collation::CaseSpecific)?;
        let width = match text.data_type {
            _ if data_type.is_number() && format.is_none() => NUMBER_WIDTH,
            DataType::VarChar { length, .. } => length as usize,
            other => unreachable!("a value has been converted to {other}"),
        };
        Ok(Self { width, is_text, data_type, converter: Some(Evaluator::new(&text)) })
    }

    /// A NULL's text means nothing.
    pub fn texts(&mut self, values: &Vector) -> Result<Texts> {
        let converted = match &mut self.converter {
            Some(converter) => {
                let mut batch = Batch::new(values.len());
                batch.add(ColumnId(0), values.clone());
                Some(converter.evaluate(&mut batch)?)
            }
            None => None,
        };
        Ok(match &converted.as_deref().unwrap_or(values).values {
            Values::Text(texts) if !self.data_type.is_bytes() => texts.clone(),
            _ => Pool::from_iter(
                (0..values.len()).map(|row| values.value(row).display(self.data_type).to_string()),
            )
            .into(),
        })
    }
}

/// The width of a FORMAT such as `XX` or `X(20)`.
fn characters(format: &str) -> usize {
    let counted = |part: &str| match part.split_once('(') {
        Some((letters, count)) => {
            (letters.trim().len() + count.trim().parse::<usize>().unwrap_or(1)).saturating_sub(1)
        }
        None => part.trim().len(),
    };
    format.split(')').map(counted).sum()
}
