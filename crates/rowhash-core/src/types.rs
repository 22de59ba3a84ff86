//! Teradata's data types, and how each is laid out in a vector.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Collation;
use crate::number::Rounding;
use crate::temporal::{self, IntervalType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    ByteInt,
    SmallInt,
    Integer,
    BigInt,
    /// Held as the unscaled integer.
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// NUMBER(p,s), held as DECIMAL is. It rounds halves away from zero.
    FixedNumber {
        precision: u8,
        scale: u8,
    },
    /// NUMBER with a floating point and 38 digits, held as bytes that sort as the values do.
    Number,
    Float,
    /// Held as days since 1970-01-01.
    Date,
    /// Held as microseconds since midnight; with a zone, as [`Collation::Instant`] describes.
    Time {
        precision: u8,
        zoned: bool,
    },
    /// Held as microseconds since 1970-01-01; with a zone, as [`Collation::Instant`] describes.
    Timestamp {
        precision: u8,
        zoned: bool,
    },
    /// Held as months or as microseconds.
    Interval(IntervalType),
    /// Held as UTF-8 without its trailing blanks; converting to VARCHAR or to a result pads it.
    Char {
        length: u32,
        collation: Collation,
    },
    VarChar {
        length: u32,
        collation: Collation,
    },
    /// Held at its full length.
    Byte {
        length: u32,
    },
    VarByte {
        length: u32,
    },
    /// The value of a condition. No column has this type.
    Boolean,
    /// The bare NULL literal, until its context gives it a type.
    Null,
}

/// Which variants of [`crate::Values`] can hold a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    Bool,
    /// `Int`, or `Wide` when a value needs more than 64 bits.
    Exact,
    Float,
    Text,
}

impl DataType {
    pub const PRECISION_MAX: u8 = 38;
    pub const LENGTH_MAX: u32 = 64_000;

    /// VARCHAR with the default collation.
    pub const fn var_char(length: u32) -> Self {
        Self::VarChar { length, collation: Collation::CaseBlind }
    }

    /// CHAR with the default collation.
    pub const fn fixed_char(length: u32) -> Self {
        Self::Char { length, collation: Collation::CaseBlind }
    }

    pub fn layout(self) -> Layout {
        match self {
            Self::Boolean => Layout::Bool,
            Self::Float => Layout::Float,
            Self::Char { .. } | Self::VarChar { .. } | Self::Byte { .. } | Self::VarByte { .. } => {
                Layout::Text
            }
            _ if self == Self::Number || self.is_zoned() => Layout::Text,
            _ => Layout::Exact,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::ByteInt | Self::SmallInt | Self::Integer | Self::BigInt)
    }

    pub fn is_numeric(self) -> bool {
        self.scale().is_some() || matches!(self, Self::Float | Self::Number)
    }

    /// NUMBER, with a fixed or a floating point.
    pub fn is_number(self) -> bool {
        matches!(self, Self::FixedNumber { .. } | Self::Number)
    }

    /// How a value with too many decimals is brought into this type.
    pub fn rounding(self) -> Rounding {
        match self {
            _ if self.is_integer() => Rounding::Truncate,
            _ if self.is_number() => Rounding::HalfAway,
            _ => Rounding::HalfEven,
        }
    }

    /// TIME, TIMESTAMP or INTERVAL. DATE is not among them, since it also acts as a number.
    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Time { .. } | Self::Timestamp { .. } | Self::Interval(_))
    }

    pub fn is_zoned(self) -> bool {
        matches!(self, Self::Time { zoned: true, .. } | Self::Timestamp { zoned: true, .. })
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::Byte { .. } | Self::VarByte { .. })
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Char { .. } | Self::VarChar { .. })
    }

    /// Digits after the point, for integers, DECIMAL and NUMBER(p,s).
    pub fn scale(self) -> Option<u8> {
        match self {
            Self::Decimal { scale, .. } | Self::FixedNumber { scale, .. } => Some(scale),
            _ => self.is_integer().then_some(0),
        }
    }

    /// The least and greatest held value, for the types in the `Exact` layout.
    pub fn range(self) -> Option<(i128, i128)> {
        let signed = |bits: u32| (-(1 << (bits - 1)), (1 << (bits - 1)) - 1);
        Some(match self {
            Self::ByteInt => signed(8),
            Self::SmallInt => signed(16),
            Self::Integer => signed(32),
            Self::BigInt => signed(64),
            Self::Decimal { precision, .. } | Self::FixedNumber { precision, .. } => {
                let greatest = 10_i128.pow(precision.into()) - 1;
                (-greatest, greatest)
            }
            Self::Date => (crate::calendar::FIRST_DAY.into(), crate::calendar::LAST_DAY.into()),
            _ => return temporal::range(self),
        })
    }

    /// How values in the `Text` layout compare.
    pub fn collation(self) -> Collation {
        match self {
            Self::Char { collation, .. } | Self::VarChar { collation, .. } => collation,
            _ if self.is_zoned() => Collation::Instant,
            _ => Collation::Binary,
        }
    }

    /// Whether equal values of the two types have one row hash. Such types also compare without
    /// conversion.
    pub fn hashes_like(self, other: Self) -> bool {
        match (self, other) {
            _ if self.is_bytes() => other.is_bytes(),
            _ if self.is_temporal() => temporal::held_alike(self, other),
            _ if self.is_text() => other.is_text(),
            _ if self.scale().is_some() => self.scale() == other.scale(),
            _ => self == other,
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let case = if self.collation() == Collation::CaseSpecific { " CASESPECIFIC" } else { "" };
        let zone = if self.is_zoned() { " WITH TIME ZONE" } else { "" };
        match self {
            Self::ByteInt => f.write_str("BYTEINT"),
            Self::SmallInt => f.write_str("SMALLINT"),
            Self::Integer => f.write_str("INTEGER"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision},{scale})"),
            Self::Float => f.write_str("FLOAT"),
            Self::Date => f.write_str("DATE"),
            Self::Char { length, .. } => write!(f, "CHAR({length}){case}"),
            Self::VarChar { length, .. } => write!(f, "VARCHAR({length}){case}"),
            Self::Byte { length } => write!(f, "BYTE({length})"),
            Self::VarByte { length } => write!(f, "VARBYTE({length})"),
            Self::FixedNumber { precision, scale } => write!(f, "NUMBER({precision},{scale})"),
            Self::Number => f.write_str("NUMBER"),
            Self::Time { precision, .. } => write!(f, "TIME({precision}){zone}"),
            Self::Timestamp { precision, .. } => write!(f, "TIMESTAMP({precision}){zone}"),
            Self::Interval(fields) => write!(f, "INTERVAL {fields}"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Null => f.write_str("NULL"),
        }
    }
}
