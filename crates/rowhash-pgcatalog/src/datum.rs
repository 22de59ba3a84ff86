//! Single values, and their way to and from Arrow's arrays. Catalogs are small, so rows are simpler here.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, StringArray, new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use rowhash_core::object::name_key;
use rowhash_core::{Code, Error, Result};

use crate::context::explain;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Datum {
    #[default]
    Null,
    Bool(bool),
    /// Also an oid, or a timestamp in microseconds since 1970.
    Int(i64),
    /// The bits of an `f64`.
    Float(u64),
    Text(Arc<str>),
    List(Arc<[Datum]>),
}

impl Datum {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn int(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// None for anything but a list.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Equal for texts that are one name.
    pub fn key(&self) -> Self {
        self.text()
            .map_or_else(|| self.clone(), |name| String::from_utf8_lossy(&name_key(name)).as_ref().into())
    }

    /// Roughly what it takes in memory.
    pub fn bytes(&self) -> usize {
        8 + self.text().map_or(0, str::len) + self.items().iter().map(Self::bytes).sum::<usize>()
    }

    pub fn scalar(self, data_type: &DataType) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&array(&[self], data_type)?, 0).map_err(explain)
    }

    pub fn of_scalar(value: &ScalarValue) -> Result<Self> {
        Ok(column(&value.to_array().map_err(explain)?)?.remove(0))
    }
}

macro_rules! conversions {
    ($($source:ty: |$value:ident| $datum:expr,)*) => {
        $(impl From<$source> for Datum {
            fn from($value: $source) -> Self {
                $datum
            }
        })*
    };
}

conversions! {
    bool: |value| Self::Bool(value),
    i16: |value| Self::Int(value.into()),
    i32: |value| Self::Int(value.into()),
    i64: |value| Self::Int(value),
    u32: |value| Self::Int(value.into()),
    usize: |value| Self::Int(value as i64),
    f64: |value| Self::Float(value.to_bits()),
    &str: |value| Self::Text(value.into()),
    String: |value| Self::Text(value.into()),
    &String: |value| Self::Text(value.as_str().into()),
    &Arc<str>: |value| Self::Text(value.clone()),
}

impl<T: Into<Self>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Datum {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

fn convert(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, to, &options)
        .map_err(|cause| Error::new(Code::BadFunctionInput, cause.to_string()))
}

fn is_counted(data_type: &DataType) -> bool {
    data_type.is_integer() || matches!(data_type, DataType::Timestamp(..))
}

pub fn column(array: &dyn Array) -> Result<Vec<Datum>> {
    Ok(match array.data_type() {
        DataType::Null => vec![Datum::Null; array.len()],
        DataType::Boolean => array.as_boolean().iter().map(Datum::from).collect(),
        DataType::List(_) => {
            let list = |items: ArrayRef| column(&items).map(Datum::from_iter);
            let lists = array.as_list::<i32>().iter();
            lists.map(|items| items.map_or(Ok(Datum::Null), list)).collect::<Result<_>>()?
        }
        it if is_counted(it) => {
            convert(array, &DataType::Int64)?.as_primitive::<Int64Type>().iter().map(Datum::from).collect()
        }
        it if it.is_numeric() => convert(array, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .iter()
            .map(Datum::from)
            .collect(),
        _ => convert(array, &DataType::Utf8)?.as_string::<i32>().iter().map(Datum::from).collect(),
    })
}

/// Fails if a value is not of that type, or does not fit it.
pub fn array(values: &[Datum], data_type: &DataType) -> Result<ArrayRef> {
    let each = values.iter();
    let built: ArrayRef = match data_type {
        DataType::Null => new_null_array(data_type, values.len()),
        DataType::Boolean => Arc::new(BooleanArray::from_iter(each.map(|value| match value {
            Datum::Bool(truth) => Some(*truth),
            _ => None,
        }))),
        DataType::List(item) => {
            let items = Vec::from_iter(values.iter().flat_map(Datum::items).cloned());
            let offsets = OffsetBuffer::from_lengths(values.iter().map(|value| value.items().len()));
            let present = NullBuffer::from_iter(each.map(|value| matches!(value, Datum::List(_))));
            Arc::new(ListArray::new(item.clone(), offsets, array(&items, item.data_type())?, Some(present)))
        }
        it if is_counted(it) => Arc::new(Int64Array::from_iter(each.map(Datum::int))),
        it if it.is_numeric() => Arc::new(Float64Array::from_iter(each.map(|value| match value {
            Datum::Float(bits) => Some(f64::from_bits(*bits)),
            other => other.int().map(|number| number as f64),
        }))),
        _ => Arc::new(StringArray::from_iter(each.map(Datum::text))),
    };
    if built.logical_null_count() != values.iter().filter(|value| value.is_null()).count() {
        return Err(Error::new(Code::TypeMismatch, "values of different types are mixed"));
    }
    convert(&built, data_type)
}
