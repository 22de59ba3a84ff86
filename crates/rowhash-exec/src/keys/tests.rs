//! Compares the key table with a plain map, through every layout.

use std::collections::HashMap;

use rowhash_core::{Layout, Value, VectorBuilder};

use super::*;

/// The form that equal keys share.
fn folded(key: &[Value]) -> String {
    let field = |value: &Value| match value {
        Value::Text(text) => String::from_utf8_lossy(text).trim_end().to_uppercase(),
        other => format!("{other:?}"),
    };
    Vec::from_iter(key.iter().map(field)).join("|")
}

/// Text comes as a dictionary if it repeats enough, and otherwise in a plain pool.
fn column(layout: Layout, values: Vec<&Value>, is_plain: bool) -> Vector {
    let mut vector = VectorBuilder::from_values(layout, values);
    if let (rowhash_core::Values::Text(texts), true) = (&mut vector.values, is_plain) {
        *texts = texts.compacted();
    }
    vector
}

#[test]
fn keys_are_numbered_and_spelled_as_a_plain_map_would_have_them() {
    let text = DataType::var_char(99);
    let all_types = [DataType::BigInt, text, DataType::Decimal { precision: 38, scale: 0 }, DataType::Float];
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let types: Vec<DataType> = (0..random.usize(1..4)).map(|_| all_types[random.usize(..4)]).collect();
        let mut table = KeyTable::new(types.iter().map(|&data_type| [data_type; 2]), random.usize(..3) * 50);
        let (mut model, mut firsts) = (HashMap::new(), Vec::<Vec<Value>>::new());
        let (spread, rows_max) = if seed % 16 < 3 { (1000, 1000) } else { (3, 40) };
        for round in 0..7 {
            // Ranges grow from round to round, which forces each layout in turn.
            let (rows, shift) = (random.usize(..rows_max), random.u32(0..=round * 12).min(63));
            let mut value = |data_type: DataType| match (random.i64(-spread..=spread), data_type) {
                (3, _) if seed % 2 == 0 && round > 1 => Value::Null,
                (n, DataType::BigInt) => Value::Exact((n << shift).into()),
                (n, DataType::Float) => Value::Float(n as f64),
                (n, DataType::Decimal { .. }) => Value::Exact(i128::from(n) << (shift * 3 / 2)),
                (n, _) => {
                    let [start, end] =
                        [["ké", ""], ["KÉ", ""], ["ké", "  "]][random.usize(..=seed as usize % 3)];
                    Value::Text(format!("{start}{n}{}{end}", "x".repeat(shift as usize / 8 * 8)).into_bytes())
                }
            };
            let keys: Vec<Vec<Value>> =
                (0..rows).map(|_| types.iter().map(|&t| value(t)).collect()).collect();
            let field = |at: usize| {
                column(types[at].layout(), keys.iter().map(|key| &key[at]).collect(), seed % 5 < 3)
            };
            let vectors: Vec<Vector> = (0..types.len()).map(field).collect();
            let known = Vec::from_iter(keys.iter().map(|key| *model.get(&folded(key)).unwrap_or(&ABSENT)));
            assert_eq!(table.find(&vectors, &mut TextMemos::default()), known, "seed {seed}");

            let (mut numbers, mut new_rows) = (Vec::new(), Vec::new());
            for (row, key) in (0..).zip(keys) {
                numbers.push(*model.entry(folded(&key)).or_insert_with(|| {
                    new_rows.push(row);
                    firsts.push(key);
                    firsts.len() as u32 - 1
                }));
            }
            let numbered = table.insert(&vectors);
            assert_eq!((numbered.numbers, numbered.new_rows), (numbers, new_rows), "seed {seed}");
            assert_eq!(table.len(), model.len());
        }
        let spelled = |at: usize| Vec::from_iter(firsts.iter().map(|key| key[at].clone()));
        let values = |texts: Vector| Vec::from_iter((0..texts.len()).map(|row| texts.value(row)));
        let expected = (0..types.len()).filter(|&at| types[at] == text).map(spelled);
        assert!(table.into_texts().into_iter().map(values).eq(expected), "seed {seed}");
    }
}
