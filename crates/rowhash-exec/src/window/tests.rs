//! The operator against a naive model, on random windows over random rows.

use std::cmp::Ordering;

use fastrand::Rng;
use rowhash_core::{Code, DataType, Value};
use rowhash_plan::logical::SortKey;
use rowhash_plan::window::{Contenders, Fraction, Frame, FrameEnd, Pick, WindowFunction};

use super::*;
use crate::testing::*;

fn random_frame(random: &mut Rng) -> Frame {
    let end = |random: &mut Rng| match random.u8(..6) {
        0 => FrameEnd::Unbounded,
        2 => FrameEnd::Rows(random.i64(-3500..3500)),
        1 => FrameEnd::Rows(random.i64(-300..300)),
        _ => FrameEnd::Rows(random.i64(-4..5)),
    };
    match (random.u8(..8), end(random), end(random)) {
        (0, ..) => Frame { start: FrameEnd::Unbounded, end: FrameEnd::Peers },
        (1, ..) => {
            Frame { start: FrameEnd::Peers, end: [FrameEnd::Peers, FrameEnd::Unbounded][random.usize(..2)] }
        }
        (_, FrameEnd::Rows(a), FrameEnd::Rows(b)) => Frame::rows(a.min(b), a.max(b)),
        (_, start, end) => Frame { start, end },
    }
}

fn random_percentile(random: &mut Rng) -> WindowFunction {
    let fraction = Fraction(Fraction::ONE / 20 * random.u64(0..=20));
    WindowFunction::Percentile(fraction, [Pick::Below, Pick::Above, Pick::Reaching][random.usize(..3)])
}

fn random_call(random: &mut Rng, types: &mut Columns, keys: usize) -> WindowCall {
    use WindowFunction::*;
    let (frame, ignore_nulls, column) = (random_frame(random), random.bool(), random.u32(1..7));
    let (own, summed) = (TYPES[column as usize], random.u32(1..5));
    let (function, arguments, data_type) = match random.u8(..14) {
        0 => (RowNumber, vec![], DataType::BigInt),
        1 => (Rank, vec![], DataType::BigInt),
        2 => (DenseRank, vec![], DataType::BigInt),
        3 => (Ntile(random.u32(1..9)), vec![], DataType::BigInt),
        4 => (Count(frame), vec![column; random.usize(..2)], DataType::BigInt),
        5 | 6 => (Sum(frame), vec![summed], if summed == 4 { DataType::Float } else { WIDE }),
        7 => (Min(frame), vec![column], own),
        8 => (Max(frame), vec![column], own),
        9 => (First { frame, ignore_nulls }, vec![column], own),
        10 => (Last { frame, ignore_nulls }, vec![column], own),
        11 => (Shift { rows: random.i64(-3..4), ignore_nulls }, vec![column], own),
        12 => (Shift { rows: random.i64(-3..4), ignore_nulls }, vec![5, 6], TEXT),
        _ => (random_percentile(random), vec![column], own),
    };
    let arguments = arguments.into_iter().map(ColumnId).collect();
    WindowCall { output: types.add("call", data_type), function, arguments, peer_keys: random.usize(..=keys) }
}

/// What `call` gives for row `at` of a sorted partition, straight from its definition.
fn expected(window: &Window, call: &WindowCall, rows: &[Row], at: usize) -> Value {
    use WindowFunction::*;
    let keys = &window.order[..call.peer_keys];
    let to_current = |other: usize| compare_by(keys, &rows[other], &rows[at]);
    let argument = |row: usize| call.arguments.first().map_or(&rows[row][0], |id| &rows[row][id.0 as usize]);
    let side = |end, other: usize| match end {
        FrameEnd::Unbounded => Ordering::Equal,
        FrameEnd::Rows(offset) => (other as i64).cmp(&(at as i64 + offset)),
        FrameEnd::Peers => to_current(other),
    };
    let seen = |Frame { start, end }, ignore_nulls: bool| {
        let inside =
            (0..rows.len()).filter(move |&other| side(start, other).is_ge() && side(end, other).is_le());
        inside.map(argument).filter(move |value| !ignore_nulls || **value != Value::Null)
    };
    let by_spelling = |a: &&Value, b: &&Value| match (a, b) {
        (Value::Text(x), Value::Text(y)) => compare(a, b).then(x.cmp(y)),
        _ => compare(a, b),
    };
    let number = |number: usize| Some(Value::Exact(number as i128));
    let value = match call.function {
        RowNumber => number(at + 1),
        Rank => number(1 + (0..at).filter(|&other| to_current(other).is_lt()).count()),
        DenseRank => number(
            1 + rows[..=at].windows(2).filter(|pair| compare_by(keys, &pair[0], &pair[1]).is_ne()).count(),
        ),
        Ntile(tiles) => {
            let mut dealt: Vec<usize> = (0..rows.len()).map(|row| row % tiles as usize).collect();
            dealt.sort_unstable();
            number(dealt[at] + 1)
        }
        Count(frame) => number(seen(frame, true).count()),
        Sum(frame) => seen(frame, true).cloned().reduce(|a, b| match (a, b) {
            (Value::Exact(a), Value::Exact(b)) => Value::Exact(a + b),
            (Value::Float(a), Value::Float(b)) => Value::Float(a + b),
            _ => unreachable!(),
        }),
        Min(frame) => seen(frame, true).min_by(by_spelling).cloned(),
        Max(frame) => seen(frame, true).max_by(by_spelling).cloned(),
        First { frame, ignore_nulls } => seen(frame, ignore_nulls).next().cloned(),
        Last { frame, ignore_nulls } => seen(frame, ignore_nulls).next_back().cloned(),
        Shift { rows: offset, ignore_nulls } => {
            let skipped = (offset.unsigned_abs() as usize).saturating_sub(1);
            let found = match offset {
                0 => Some(argument(at)),
                1.. => seen(Frame::rows(1, 1 << 30), ignore_nulls).nth(skipped),
                _ => seen(Frame::rows(-1 << 30, -1), ignore_nulls).nth_back(skipped),
            };
            found.or(call.arguments.get(1).map(|id| &rows[at][id.0 as usize])).cloned()
        }
        List => unreachable!("the scripts test lists"),
        Percentile(Fraction(units), pick) => {
            let (values, twentieths) =
                (seen(Frame::WHOLE, true).collect::<Vec<_>>(), (units / (Fraction::ONE / 20)) as usize);
            let mut places = 0..values.len();
            let place = match pick {
                Pick::Below => places.rfind(|place| 20 * place <= twentieths * (values.len() - 1)),
                Pick::Above => places.find(|place| 20 * place >= twentieths * (values.len() - 1)),
                Pick::Reaching => places.find(|place| 20 * (place + 1) >= twentieths * values.len()),
            };
            place.map(|place| values[place].clone())
        }
    };
    value.unwrap_or(Value::Null)
}

/// For each row, its number and the value of each call.
fn run(
    window: &Window,
    filter: Option<&Contenders>,
    types: &Columns,
    rows: &Chunk,
    bench: &Bench,
) -> Result<Vec<Row>> {
    let outputs = [vec![ColumnId(0)], window.made()].concat();
    let mut stages: Vec<Box<dyn Stage>> = Vec::new();
    if let Some(filter) = filter {
        stages.push(Box::new(ContenderRows::new(filter, types, Peak::new(&bench.memory))));
    }
    stages.push(Box::new(WindowRows::new(window, &outputs[..1], types, &bench.memory, &bench.spilled)));
    // An earlier morsel must leave nothing behind.
    let earlier = rows.take((0..rows.len.min(5) as u32).collect());
    let mut results = bench.run(stages, &outputs, &[&earlier, &rows.take(Vec::new()), rows])?;
    results.sort_by(|a, b| compare(&a[0], &b[0]));
    Ok(results)
}

fn ample() -> Bench {
    Bench::new(usize::MAX, None)
}

fn random_rows(random: &mut Rng, len: usize) -> Vec<Row> {
    let spread = if random.bool() { 1 } else { random.i64(2..500) };
    (0..len).map(|number| random_row(random, number, spread)).collect()
}

fn random_window(
    random: &mut Rng,
    types: &mut Columns,
    partition: &[SortKey],
    order: Vec<SortKey>,
) -> Window {
    let mut window = Window {
        partition: partition.iter().map(|key| key.column).collect(),
        reset: (random.u8(..4) == 0).then_some(ColumnId(7)),
        calls: (0..8).map(|_| random_call(random, types, order.len())).collect(),
        order,
    };
    // Percentiles alone need no sort.
    if let (&[SortKey { column, .. }], true) = (&window.order[..], random.bool()) {
        for call in &mut window.calls {
            let function = random_percentile(random);
            let output = types.add("percentile", TYPES[column.0 as usize]);
            *call = WindowCall { output, function, arguments: vec![column], peer_keys: 1 };
        }
    }
    window
}

#[test]
fn every_function_gives_what_its_definition_says() {
    for seed in 0..400 {
        let (mut random, mut types) = (Rng::with_seed(seed), input_types());
        let (len, keys_max) = match seed {
            0 => (70_000, 0),
            1..20 => (random.usize(2 * BATCH_ROWS..3 * BATCH_ROWS), 1),
            _ => (random.usize(1..80), 2),
        };
        let mut rows = random_rows(&mut random, len);
        let partition = random_keys(&mut random, 0..=keys_max);
        let order = random_keys(&mut random, usize::from(seed == 0)..=3);
        let window = random_window(&mut random, &mut types, &partition, order);
        let results = run(&window, None, &types, &chunk(&rows), &ample()).unwrap();
        assert_eq!(results.len(), len, "seed {seed}");

        rows.sort_by(|a, b| compare_by(&partition, a, b).then_with(|| compare_by(&window.order, a, b)));
        let resets = |row: &Row| window.reset.is_some() && row[7] == Value::Bool(true);
        for rows in rows.chunk_by(|a, b| compare_by(&partition, a, b).is_eq() && !resets(b)) {
            // The model is quadratic, so a long partition is sampled.
            for at in
                (0..rows.len()).step_by((1 + rows.len() * len / 100_000).min(5000)).chain([rows.len() - 1])
            {
                let Value::Exact(number) = rows[at][0] else { unreachable!() };
                for (call, result) in window.calls.iter().zip(&results[number as usize][1..]) {
                    assert_eq!(
                        *result,
                        expected(&window, call, rows, at),
                        "seed {seed}, row {number}, {call:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn pages_give_what_one_pass_does() {
    let mut random = Rng::with_seed(0);
    let chunks = Vec::from_iter((3000..3008).map(|len| chunk(&random_rows(&mut random, len))));
    for seed in 0..100 {
        on_threads(seed, || {
            let (mut random, mut types) = (Rng::with_seed(seed), input_types());
            let rows = &chunks[random.usize(..chunks.len())];
            let (partition, order) = (random_keys(&mut random, 0..=1), random_keys(&mut random, 0..=3));
            let mut window = random_window(&mut random, &mut types, &partition, order);
            if seed % 4 == 0 {
                let (output, arguments) = (types.add("list", TEXT), vec![ColumnId(5); 2]);
                window.calls.push(WindowCall {
                    output,
                    function: WindowFunction::List,
                    arguments,
                    peer_keys: 0,
                });
            }
            let bench = Bench::new(usize::MAX, Some([0, 400_000, usize::MAX][seed as usize % 3]));
            let paged = run(&window, None, &types, rows, &bench).unwrap();
            let expected = run(&window, None, &types, rows, &ample()).unwrap();
            assert_eq!(paged.len(), expected.len(), "seed {seed}");
            paged.iter().zip(&expected).for_each(|(a, b)| assert_eq!(a, b, "seed {seed}, {window:?}"));
            assert!(bench.has_spilled() || seed % 3 > 0, "seed {seed}");
        });
    }
}

#[test]
fn a_long_partition_needs_little_memory_and_its_percentiles_no_sort() {
    let (mut random, mut types) = (Rng::with_seed(1), input_types());
    // Most values crowd one cell of the first histogram, and many are equal.
    let value = |row: usize| [random.i64(..), 7, random.i64(-30_000..0), random.i64(0..30_000)][row % 4];
    let mut values = Vec::from_iter((0..100_001).map(value));
    let columns = [(0..values.len() as i64).collect(), values.clone()].map(Vector::ints);
    let rows = Chunk {
        len: values.len(),
        columns: [0, 2].map(ColumnId).into_iter().zip(columns).collect(),
        ..Chunk::default()
    };
    let twentieths = [0, 1, 5, 10, 15, 20];
    let call = |twentieths: u64| WindowCall {
        output: types.add("percentile", DataType::BigInt),
        function: WindowFunction::Percentile(Fraction(Fraction::ONE / 20 * twentieths), Pick::Below),
        arguments: vec![ColumnId(2)],
        peer_keys: 1,
    };
    let order = vec![SortKey { column: ColumnId(2), descending: false }];
    let window = Window { partition: Vec::new(), order, reset: None, calls: twentieths.map(call).into() };
    let results = run(&window, None, &types, &rows, &Bench::new(1 << 20, Some(0))).unwrap();
    values.sort_unstable();
    let expected = twentieths.map(|it| Value::Exact(values[5000 * it as usize].into()));
    assert!(results.len() == values.len() && results.iter().all(|row| row[1..] == expected));
}

#[test]
fn dropping_rows_early_keeps_the_first_of_each_partition() {
    let mut dropped = 0;
    for seed in 0..40 {
        let (mut random, mut types) = (Rng::with_seed(seed), input_types());
        let rows = chunk(&random_rows(&mut random, 2500));
        let partition = Vec::from_iter(random_keys(&mut random, 0..=1).iter().map(|key| key.column));
        let order = random_keys(&mut random, 1..=2);
        let mut window = Window::row_number(partition.clone(), order, types.add("rank", DataType::BigInt));
        let function =
            [WindowFunction::RowNumber, WindowFunction::Rank, WindowFunction::DenseRank][seed as usize % 3];
        (window.calls[0].function, window.calls[0].peer_keys) = (function, window.order.len());
        let (wanted, is_dense) = (random.usize(1..5), function == WindowFunction::DenseRank);
        let filter =
            Contenders { partition, key: window.order[0], rows: wanted, is_dense, is_together: true };
        let [mut all, mut filtered] =
            [None, Some(&filter)].map(|it| run(&window, it, &types, &rows, &ample()).unwrap());
        dropped += all.len() - filtered.len();
        let qualifies = |row: &Row| compare(&row[1], &Value::Exact(wanted as i128)).is_le();
        all.retain(qualifies);
        filtered.retain(qualifies);
        assert_eq!(filtered, all, "seed {seed}");
    }
    assert!(dropped > 40 * 1000);
}

#[test]
fn held_rows_count_against_the_spool_limit() {
    let (mut random, mut types) = (Rng::with_seed(1), input_types());
    let rows = chunk(&random_rows(&mut random, 5000));
    let window = Window::row_number(vec![ColumnId(1)], Vec::new(), types.add("number", DataType::BigInt));
    let within = |bytes_max| run(&window, None, &types, &rows, &Bench::new(bytes_max, None));
    assert_eq!(within(5000 * 8).unwrap_err().code(), Code::OutOfSpool);
    assert_eq!(within(5000 * 100).unwrap().len(), 5000);
}
