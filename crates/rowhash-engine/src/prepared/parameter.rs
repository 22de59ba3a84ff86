//! The values given for a statement's `?` markers.
//!
//! Invariant: a parameter's SQL type comes from its Rust type, so that one plan serves every value.
//! Only the length of bytes and the size and scale of a decimal count as well. It is never read as SQL.

use rowhash_core::{Code, DataType, Error, Result, Value, Vector};

use super::{Date, Decimal};

/// A value and its SQL type. Make one with `into()`, or a list of them with [`params!`](crate::params).
///
/// | Rust | SQL |
/// |---|---|
/// | `i8`, `i16`, `i32`, `i64` | BYTEINT, SMALLINT, INTEGER, BIGINT |
/// | `u8`, `u16`, `u32`, `u64`, `usize` | The next wider of those, and then DECIMAL(20,0) |
/// | `f64` | FLOAT |
/// | `&str`, `String` | VARCHAR(64000), not case-specific |
/// | `&[u8]`, `Vec<u8>` | BYTE of that length |
/// | [`Date`] | DATE |
/// | [`Decimal`] | DECIMAL of its scale, with 18 digits or else 38 |
/// | `Option` of any of these | The same, with `None` as NULL |
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub(super) value: Value,
    pub(super) data_type: DataType,
}

/// A list of [`Parameter`]s, from values of any of the types that convert to one.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$($crate::Parameter::from($value)),*]
    };
}

impl Parameter {
    /// A NULL that takes its type from where it is used, as the literal does.
    pub const NULL: Self = Self { value: Value::Null, data_type: DataType::Null };

    /// `value` must be one that `data_type` can hold, in that type's layout.
    pub fn new(value: Value, data_type: DataType) -> Self {
        Self { value, data_type }
    }

    /// The SQL type with which a statement is planned for it.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// The memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + if let Value::Text(text) = &self.value { text.len() } else { 0 }
    }

    /// As a number of rows. `None` for NULL.
    pub(super) fn size(&self) -> Result<Option<u64>> {
        if self.value == Value::Null {
            return Ok(None);
        }
        let vector = Vector::repeat(&self.value, self.data_type.layout(), 1);
        match rowhash_expr::cast_lossless(&vector, self.data_type, UNSIGNED).map(|rows| rows.value(0)) {
            Ok(Value::Exact(rows)) if rows >= 0 => Ok(Some(rows.try_into().unwrap_or(u64::MAX))),
            _ => {
                let message = format!(
                    "{:.60} is not a whole number of rows",
                    self.value.literal(self.data_type).to_string()
                );
                Err(Error::new(Code::BadInput, message))
            }
        }
    }

    /// Refuses a value that Rust's type holds and SQL's does not.
    pub(super) fn check(&self) -> Result<()> {
        let limit = DataType::LENGTH_MAX as usize;
        match &self.value {
            Value::Float(value) if !value.is_finite() => {
                Err(Error::new(Code::NumericOverflow, format!("{value} does not fit FLOAT")))
            }
            Value::Text(bytes) if bytes.len() > limit => {
                let length = match self.data_type.is_text() {
                    true => String::from_utf8_lossy(bytes).chars().count(),
                    false => bytes.len(),
                };
                let message = format!("a value of length {length} is longer than the limit of {limit}");
                if length > limit { Err(Error::new(Code::Limit, message)) } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }
}

macro_rules! integers {
    ($($rust:ty => $sql:expr),*) => {$(
        impl From<$rust> for Parameter {
            fn from(value: $rust) -> Self {
                Self { value: Value::Exact(value as i128), data_type: $sql }
            }
        }
    )*};
}

const UNSIGNED: DataType = DataType::Decimal { precision: 20, scale: 0 };

integers!(i8 => DataType::ByteInt, i16 => DataType::SmallInt, i32 => DataType::Integer, i64 => DataType::BigInt);
integers!(u8 => DataType::SmallInt, u16 => DataType::Integer, u32 => DataType::BigInt);
integers!(u64 => UNSIGNED, usize => UNSIGNED);

impl From<f64> for Parameter {
    fn from(value: f64) -> Self {
        Self { value: Value::Float(value), data_type: DataType::Float }
    }
}

impl From<String> for Parameter {
    fn from(text: String) -> Self {
        let data_type = DataType::var_char(DataType::LENGTH_MAX);
        Self { value: Value::Text(text.into_bytes()), data_type }
    }
}

impl From<&str> for Parameter {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Parameter {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<Vec<u8>> for Parameter {
    fn from(bytes: Vec<u8>) -> Self {
        Self { data_type: DataType::Byte { length: bytes.len() as u32 }, value: Value::Text(bytes) }
    }
}

impl From<&[u8]> for Parameter {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl<const LENGTH: usize> From<&[u8; LENGTH]> for Parameter {
    fn from(bytes: &[u8; LENGTH]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<Date> for Parameter {
    fn from(date: Date) -> Self {
        Self { value: Value::Exact(date.0.into()), data_type: DataType::Date }
    }
}

impl From<Decimal> for Parameter {
    fn from(number: Decimal) -> Self {
        Self { value: Value::Exact(number.unscaled), data_type: number.data_type() }
    }
}

/// `None` has the type of the default value, so that it shares a plan with `Some`.
impl<T: Into<Parameter> + Default> From<Option<T>> for Parameter {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self { value: Value::Null, ..T::default().into() }, T::into)
    }
}
