//! Values as text, for printing and for COPY.

use std::io::Write;

use rowhash_core::calendar::Civil;
use rowhash_core::number::{push_decimal, push_digits};
use rowhash_core::temporal::{DAY, SECOND, tick};
use rowhash_core::{DataType, Values, Vector};

/// Adds what `Value::display` shows. The commonest types skip the formatter, for speed.
#[inline]
pub fn plain(line: &mut Vec<u8>, vector: &Vector, row: usize, data_type: DataType) {
    match (&vector.values, data_type) {
        (Values::Int(days, _), DataType::Date) => date(line, days[row]),
        (Values::Int(micros, _), DataType::Time { precision, .. }) => time(line, micros[row], precision),
        (Values::Int(micros, _), DataType::Timestamp { precision, .. }) => {
            date(line, micros[row].div_euclid(DAY));
            line.push(b' ');
            time(line, micros[row].rem_euclid(DAY), precision);
        }
        (Values::Int(held, _), _)
            if let Some(scale) = data_type.scale().filter(|_| !data_type.is_number()) =>
        {
            push_decimal(held[row], scale, 1, line);
        }
        // Outside this range the two spell an exponent differently.
        (Values::Float(values), _) if values[row] == 0.0 || (1e-4..1e15).contains(&values[row].abs()) => {
            line.extend_from_slice(zmij::Buffer::new().format_finite(values[row]).as_bytes());
        }
        _ => write!(line, "{}", vector.value(row).display(data_type)).expect("a Vec takes any bytes"),
    }
}

#[inline(always)]
fn date(line: &mut Vec<u8>, days: i64) {
    let Civil { year, month, day } = Civil::of(days as i32);
    line.extend_from_slice(&pair(year as u32 / 100));
    three_pairs(line, [year as u32 % 100, month, day], b'-');
}

#[inline(always)]
fn time(line: &mut Vec<u8>, micros: i64, precision: u8) {
    let seconds = (micros / SECOND) as u32;
    three_pairs(line, [seconds / 3600, seconds / 60 % 60, seconds % 60], b':');
    if precision > 0 {
        line.push(b'.');
        push_digits((micros % SECOND / tick(precision)) as u64, precision.into(), line);
    }
}

#[inline(always)]
fn three_pairs(line: &mut Vec<u8>, [a, b, c]: [u32; 3], between: u8) {
    let (a, b, c) = (pair(a), pair(b), pair(c));
    line.extend_from_slice(&[a[0], a[1], between, b[0], b[1], between, c[0], c[1]]);
}

#[inline(always)]
fn pair(number: u32) -> [u8; 2] {
    [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8]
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
        let moments = [0, 2, 6].map(|precision| {
            let micros = Vec::from_iter((0..300).map(|_| random.i64(rowhash_core::temporal::TIMESTAMPS)));
            let times = micros.iter().map(|micros| micros.rem_euclid(DAY)).collect();
            [
                (DataType::Timestamp { precision, zoned: false }, micros),
                (DataType::Time { precision, zoned: false }, times),
            ]
        });
        let floats =
            numbers.iter().map(|&number| (number % 1_000_000_000) as f64 * 10_f64.powi(random.i32(-14..9)));
        let floats = (DataType::Float, Values::Float(floats.chain([-0.0, 1e-4, 1e15]).collect()).into());
        let ints = decimals.into_iter().chain([dates]).chain(moments.into_iter().flatten());
        for (data_type, vector) in
            ints.map(|(data_type, values)| (data_type, Vector::ints(values))).chain([floats])
        {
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
