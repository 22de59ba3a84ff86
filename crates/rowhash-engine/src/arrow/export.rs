//! Results as Arrow record batches, in the declared width of each type.

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, DurationMicrosecondType, Int8Type, Int16Type, Int32Type, Int64Type, IntervalYearMonthType,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Decimal128Array, Float64Array, NullArray,
    PrimitiveArray, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType as ArrowType, Field, IntervalUnit, Schema, SchemaRef, TimeUnit};
use rowhash_core::temporal::Moment;
use rowhash_core::{Code, DataType, Error, Result, Values, Vector, simd};

pub fn schema(columns: &[(String, DataType)]) -> SchemaRef {
    let fields = columns.iter().map(|(title, data_type)| Field::new(title, arrow_type(*data_type), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub fn to_batch(schema: &SchemaRef, columns: &[(String, DataType)], chunk: &[Vector]) -> Result<RecordBatch> {
    let arrays = columns.iter().zip(chunk).map(|((_, data_type), vector)| to_array(vector, *data_type));
    arrays
        .collect::<Result<_, _>>()
        .and_then(|arrays| RecordBatch::try_new(schema.clone(), arrays))
        .map_err(|cause| Error::new(Code::Limit, format!("cannot give the result as Arrow: {cause}")))
}

fn arrow_type(data_type: DataType) -> ArrowType {
    match data_type {
        DataType::ByteInt => ArrowType::Int8,
        DataType::SmallInt => ArrowType::Int16,
        DataType::Integer => ArrowType::Int32,
        DataType::BigInt => ArrowType::Int64,
        DataType::Decimal { precision, scale } | DataType::FixedNumber { precision, scale } => {
            ArrowType::Decimal128(precision, scale as i8)
        }
        DataType::Float => ArrowType::Float64,
        DataType::Date => ArrowType::Date32,
        DataType::Char { .. } | DataType::VarChar { .. } => ArrowType::Utf8,
        // No type of Arrow's holds these whole.
        DataType::Number | DataType::Time { zoned: true, .. } => ArrowType::Utf8,
        DataType::Time { .. } => ArrowType::Time64(TimeUnit::Microsecond),
        DataType::Timestamp { zoned, .. } => {
            ArrowType::Timestamp(TimeUnit::Microsecond, zoned.then(|| "+00:00".into()))
        }
        DataType::Interval(fields) if fields.counts_months() => ArrowType::Interval(IntervalUnit::YearMonth),
        DataType::Interval(_) => ArrowType::Duration(TimeUnit::Microsecond),
        DataType::Byte { .. } | DataType::VarByte { .. } => ArrowType::Binary,
        DataType::Boolean => ArrowType::Boolean,
        DataType::Null => ArrowType::Null,
    }
}

pub fn to_array(vector: &Vector, data_type: DataType) -> Result<ArrayRef, ArrowError> {
    let nulls = vector.nulls.as_ref().map(|nulls| NullBuffer::new(!&BooleanBuffer::from(&nulls[..])));
    Ok(match (&vector.values, data_type) {
        (_, DataType::Null) => Arc::new(NullArray::new(vector.len())),
        (Values::Bool(values), _) => Arc::new(BooleanArray::new(values[..].into(), nulls)),
        (Values::Float(values), _) => Arc::new(Float64Array::new(values.clone().into(), nulls)),
        (Values::Int(values, _), DataType::ByteInt) => narrow::<Int8Type>(values, nulls, |v| v as i8),
        (Values::Int(values, _), DataType::SmallInt) => narrow::<Int16Type>(values, nulls, |v| v as i16),
        (Values::Int(values, _), DataType::Integer) => narrow::<Int32Type>(values, nulls, |v| v as i32),
        (Values::Int(values, _), DataType::BigInt) => narrow::<Int64Type>(values, nulls, |v| v),
        (Values::Int(values, _), DataType::Date) => narrow::<Date32Type>(values, nulls, |v| v as i32),
        (Values::Int(values, _), DataType::Time { .. }) => {
            narrow::<Time64MicrosecondType>(values, nulls, |v| v)
        }
        (Values::Int(values, _), DataType::Timestamp { .. }) => {
            narrow::<TimestampMicrosecondType>(values, nulls, |v| v)
        }
        (Values::Int(values, _), DataType::Interval(fields)) => match fields.counts_months() {
            true => narrow::<IntervalYearMonthType>(values, nulls, |v| v as i32),
            false => narrow::<DurationMicrosecondType>(values, nulls, |v| v),
        },
        (Values::Text(texts), DataType::Timestamp { .. }) => {
            let instant = |row| if vector.is_null(row) { 0 } else { Moment::unpack(texts.get(row)).utc };
            let instants = TimestampMicrosecondArray::new((0..vector.len()).map(instant).collect(), nulls);
            Arc::new(instants.with_data_type(arrow_type(data_type)))
        }
        (_, DataType::Number | DataType::Time { .. }) => {
            let shown =
                |row| (!vector.is_null(row)).then(|| vector.value(row).display(data_type).to_string());
            Arc::new((0..vector.len()).map(shown).collect::<StringArray>())
        }
        (Values::Int(..) | Values::Wide(_), _) => Arc::new(
            Decimal128Array::new(vector.widened().into_owned().into(), nulls)
                .with_data_type(arrow_type(data_type)),
        ),
        (Values::Text(texts), _) => {
            let (mut bytes, mut lengths) =
                (Vec::with_capacity(32 * vector.len()), Vec::with_capacity(vector.len()));
            let (pool, offsets) = (texts.pool.bytes(), texts.pool.offsets());
            for (row, &code) in texts.codes.iter().enumerate() {
                let (start, code) = (bytes.len(), code as usize);
                if !vector.is_null(row) {
                    simd::push_span(pool, offsets[code]..offsets[code + 1], &mut bytes);
                }
                if let padding @ 1.. = padding(&bytes[start..], data_type) {
                    bytes.resize(bytes.len() + padding, b' ');
                }
                lengths.push(bytes.len() - start);
            }
            if i32::try_from(bytes.len()).is_err() {
                return Err(ArrowError::OffsetOverflowError(bytes.len()));
            }
            let array = BinaryArray::try_new(OffsetBuffer::from_lengths(lengths), bytes.into(), nulls)?;
            if data_type.is_text() { Arc::new(StringArray::try_from_binary(array)?) } else { Arc::new(array) }
        }
    })
}

/// The blanks that bring a CHAR value to its declared number of characters.
fn padding(text: &[u8], data_type: DataType) -> usize {
    let DataType::Char { length, .. } = data_type else { return 0 };
    (length as usize).saturating_sub(String::from_utf8_lossy(text).chars().count())
}

fn narrow<T: ArrowPrimitiveType>(
    values: &[i64],
    nulls: Option<NullBuffer>,
    convert: impl Fn(i64) -> T::Native,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(simd::map(values, convert).into(), nulls))
}
