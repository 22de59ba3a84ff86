//! The PostgreSQL type that stands for each of ours, on the wire and in `pg_catalog`.

use crate::DataType;
use crate::temporal::{FRACTION_MAX, IntervalType, Unit};

/// The numbers of PostgreSQL's types.
pub mod oid {
    pub const BOOL: u32 = 16;
    pub const BYTEA: u32 = 17;
    /// The one-byte `"char"`.
    pub const CHAR: u32 = 18;
    pub const NAME: u32 = 19;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const OID: u32 = 26;
    pub const JSON: u32 = 114;
    pub const XML: u32 = 142;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const UNKNOWN: u32 = 705;
    pub const BPCHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIME: u32 = 1083;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const INTERVAL: u32 = 1186;
    pub const TIMETZ: u32 = 1266;
    pub const NUMERIC: u32 = 1700;
    pub const UUID: u32 = 2950;
    pub const JSONB: u32 = 3802;
}

/// The typmods of text and numeric count the length word of a stored value.
const HEADER: i32 = 4;
/// In an interval's typmod: no precision is declared.
const ANY_FRACTION: i32 = 0xFFFF;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PgType {
    pub oid: u32,
    /// In bytes, or -1 if it varies.
    pub size: i16,
    /// PostgreSQL's typmod, or -1.
    pub modifier: i32,
}

impl PgType {
    pub fn of(data_type: DataType) -> Self {
        let (oid, size, modifier) = match data_type {
            DataType::ByteInt | DataType::SmallInt => (oid::INT2, 2, -1),
            DataType::Integer => (oid::INT4, 4, -1),
            DataType::BigInt => (oid::INT8, 8, -1),
            DataType::Decimal { precision, scale } | DataType::FixedNumber { precision, scale } => {
                (oid::NUMERIC, -1, (i32::from(precision) << 16 | i32::from(scale)) + HEADER)
            }
            DataType::Number => (oid::NUMERIC, -1, -1),
            DataType::Float => (oid::FLOAT8, 8, -1),
            DataType::Date => (oid::DATE, 4, -1),
            DataType::Time { precision, zoned: false } => (oid::TIME, 8, precision.into()),
            DataType::Time { precision, zoned: true } => (oid::TIMETZ, 12, precision.into()),
            DataType::Timestamp { precision, zoned: false } => (oid::TIMESTAMP, 8, precision.into()),
            DataType::Timestamp { precision, zoned: true } => (oid::TIMESTAMPTZ, 8, precision.into()),
            DataType::Interval(IntervalType { first, last, fraction, .. }) => {
                let units: i32 = Unit::ALL[first as usize..=last as usize].iter().map(unit_bit).sum();
                (oid::INTERVAL, 16, units | if last == Unit::Second { fraction.into() } else { ANY_FRACTION })
            }
            DataType::Char { length, .. } => (oid::BPCHAR, -1, length as i32 + HEADER),
            DataType::VarChar { length, .. } => (oid::VARCHAR, -1, length as i32 + HEADER),
            DataType::Byte { .. } | DataType::VarByte { .. } => (oid::BYTEA, -1, -1),
            DataType::Boolean => (oid::BOOL, 1, -1),
            DataType::Null => (oid::TEXT, -1, -1),
        };
        Self { oid, size, modifier }
    }

    /// A type of ours that holds the values of this one. What a typmod does not say is as wide as can be.
    pub fn data_type(oid: u32, modifier: i32) -> Option<DataType> {
        let precision = u8::try_from(modifier).map_or(FRACTION_MAX, |digits| digits.min(FRACTION_MAX));
        let declared = u32::try_from(modifier.saturating_sub(HEADER)).ok();
        let length = declared.map_or(DataType::LENGTH_MAX, |length| length.min(DataType::LENGTH_MAX));
        Some(match oid {
            oid::BOOL => DataType::Boolean,
            oid::INT2 => DataType::SmallInt,
            oid::INT4 => DataType::Integer,
            oid::INT8 | oid::OID => DataType::BigInt,
            oid::FLOAT4 | oid::FLOAT8 => DataType::Float,
            oid::NUMERIC => match declared.map(u32::to_be_bytes) {
                Some([0, precision @ 1..=DataType::PRECISION_MAX, 0, scale]) if scale <= precision => {
                    DataType::Decimal { precision, scale }
                }
                _ => DataType::Number,
            },
            oid::BPCHAR if declared.is_some() => DataType::fixed_char(length),
            oid::BPCHAR | oid::VARCHAR | oid::TEXT | oid::NAME | oid::CHAR => DataType::var_char(length),
            oid::UUID | oid::JSON | oid::JSONB | oid::XML => DataType::var_char(length),
            oid::BYTEA => DataType::VarByte { length },
            oid::DATE => DataType::Date,
            oid::TIME | oid::TIMETZ => DataType::Time { precision, zoned: oid == oid::TIMETZ },
            oid::TIMESTAMP | oid::TIMESTAMPTZ => {
                DataType::Timestamp { precision, zoned: oid == oid::TIMESTAMPTZ }
            }
            oid::INTERVAL => {
                let mut units =
                    Unit::ALL.into_iter().filter(|unit| modifier >= 0 && modifier & unit_bit(unit) != 0);
                let (first, last) = (units.clone().next(), units.next_back());
                let (first, last) = (first.unwrap_or(Unit::Day), last.unwrap_or(Unit::Second));
                let fraction = if last == Unit::Second { (modifier as u8).min(FRACTION_MAX) } else { 0 };
                DataType::Interval(IntervalType {
                    first,
                    last,
                    precision: IntervalType::LONG_PRECISION_MAX,
                    fraction,
                })
            }
            _ => return None,
        })
    }
}

/// The bit of an interval's typmod which says that it has this field.
fn unit_bit(unit: &Unit) -> i32 {
    1 << (16 + [2, 1, 3, 10, 11, 12][*unit as usize])
}
