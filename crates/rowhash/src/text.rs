//! Values as text, for printing and for COPY.

use std::io::Write;

use rowhash_core::calendar::Civil;
use rowhash_core::{DataType, Values, Vector};

/// Adds what `Value::display` shows. The commonest types skip the formatter, for speed.
#[inline]
pub fn plain(line: &mut Vec<u8>, vector: &Vector, row: usize, data_type: DataType) {
    match (&vector.values, data_type.scale()) {
        (Values::Int(days, _), None) if data_type == DataType::Date => {
            let Civil { year, month, day } = Civil::of(days[row] as i32);
            digits(line, year as u64, 4);
            for part in [month, day] {
                line.push(b'-');
                digits(line, part.into(), 2);
            }
        }
        (Values::Int(values, _), Some(scale)) if !data_type.is_number() => {
            line.extend((values[row] < 0).then_some(b'-'));
            digits(line, values[row].unsigned_abs(), usize::from(scale) + 1);
            if scale > 0 {
                line.insert(line.len() - usize::from(scale), b'.');
            }
        }
        _ => write!(line, "{}", vector.value(row).display(data_type)).expect("a Vec takes any bytes"),
    }
}

/// Adds a number's digits, with zeros in front to make at least `count`.
#[inline]
fn digits(line: &mut Vec<u8>, mut number: u64, count: usize) {
    let mut buffer = [b'0'; DataType::PRECISION_MAX as usize + 1];
    let mut start = buffer.len();
    while number > 0 {
        start -= 1;
        buffer[start] += (number % 10) as u8;
        number /= 10;
    }
    line.extend_from_slice(&buffer[start.min(buffer.len() - count)..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_dates_print_as_their_values_display() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut numbers = vec![0, -1, i64::MIN, i64::MAX];
        numbers.extend((0..1000).map(|_| random.i64(..) >> random.u32(..64)));
        let decimals =
            [0, 2, 19, 38].map(|scale| (DataType::Decimal { precision: 38, scale }, numbers.clone()));
        let dates = (DataType::Date, (0..1000).map(|_| random.i64(-719_162..=2_932_896)).collect());
        for (data_type, values) in decimals.into_iter().chain([dates]) {
            let vector = Vector::ints(values);
            for row in 0..vector.len() {
                let mut line = Vec::new();
                plain(&mut line, &vector, row, data_type);
                assert_eq!(
                    String::from_utf8(line).unwrap(),
                    vector.value(row).display(data_type).to_string()
                );
            }
        }
    }
}
