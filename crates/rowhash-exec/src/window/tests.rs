//! The operator against a naive model, on random windows over random rows.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use rowhash_core::vector::Pool;
use rowhash_core::{AmpId, Collation, DataType, HashRange, Interrupt, Value, Values, VectorBuilder};
use rowhash_plan::logical::SortKey;
use rowhash_plan::window::{Fraction, Frame, FrameEnd, Pick};

use super::*;
use crate::host::{Charge, Host};
use crate::stage::Place;

const TEXT: DataType = DataType::var_char(30);
const WIDE: DataType = DataType::Decimal { precision: 38, scale: 0 };
/// The first column counts the rows, and the last is the condition of RESET WHEN.
const TYPES: [DataType; 8] = [
    DataType::BigInt,
    DataType::Integer,
    DataType::BigInt,
    WIDE,
    DataType::Float,
    TEXT,
    TEXT,
    DataType::Boolean,
];

type Row = Vec<Value>;

fn random_row(random: &mut Rng, number: usize, spread: i64) -> Row {
    let mut row = vec![Value::Exact(number as i128)];
    for column in 1..TYPES.len() {
        let n = i128::from(random.i64(-spread..=spread));
        let spelling = ["key", "KEY", "Key"][random.usize(..3)];
        row.push(match column {
            _ if random.u8(..6) == 0 => Value::Null,
            1 => Value::Exact(n),
            2 => Value::Exact(n << 53),
            3 => Value::Exact((n << 100) + random.i128(0..2)),
            // Quarters add up exactly in any order.
            4 => Value::Float(n as f64 / 4.0),
            5 => Value::Text(format!("{spelling}{n}{}", if random.bool() { " " } else { "" }).into_bytes()),
            6 => Value::Text(format!("a long common {spelling} {n}").into_bytes()),
            _ => Value::Bool(random.u8(..9) == 0),
        });
    }
    row
}

fn random_frame(random: &mut Rng) -> Frame {
    let end = |random: &mut Rng| match random.u8(..5) {
        0 => FrameEnd::Unbounded,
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

fn random_call(random: &mut Rng, types: &mut Columns, keys: usize) -> WindowCall {
    use WindowFunction::*;
    let (frame, ignore_nulls, column) = (random_frame(random), random.bool(), random.u32(1..7));
    let (own, summed) = (TYPES[column as usize], random.u32(1..5));
    let fraction = Fraction(Fraction::ONE / 20 * random.u64(0..=20));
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
        _ => (
            Percentile(fraction, [Pick::Below, Pick::Above, Pick::Reaching][random.usize(..3)]),
            vec![column],
            own,
        ),
    };
    let arguments = arguments.into_iter().map(ColumnId).collect();
    WindowCall { output: types.add("call", data_type), function, arguments, peer_keys: random.usize(..=keys) }
}

fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Exact(a), Value::Exact(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => a.total_cmp(b),
        (Value::Text(a), Value::Text(b)) => Collation::CaseBlind.compare(a, b),
        _ => (*a != Value::Null).cmp(&(*b != Value::Null)),
    }
}

fn compare_by(keys: &[SortKey], a: &Row, b: &Row) -> Ordering {
    keys.iter().fold(Ordering::Equal, |so_far, &SortKey { column: ColumnId(at), descending }| {
        let ordering = compare(&a[at as usize], &b[at as usize]);
        so_far.then(if descending { ordering.reverse() } else { ordering })
    })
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

struct Collect<'a>(&'a [ColumnId], &'a Mutex<Vec<Row>>);

impl<'a> Stage<'a> for Collect<'a> {
    fn push(&mut self, mut batch: Batch<'a>, _: &mut Next<'_, 'a>) -> Result<()> {
        let columns = batch.columns(self.0)?;
        let row = |row| columns.iter().map(|column| column.value(row)).collect();
        self.1.lock().unwrap().extend((0..batch.len()).map(row));
        Ok(())
    }
}

#[derive(Default)]
struct Limited {
    interrupt: Interrupt,
    bytes: AtomicUsize,
    bytes_max: usize,
}

impl Host for Limited {
    fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    fn hold(&self, bytes: usize) -> Result<()> {
        let is_full = self.bytes.fetch_add(bytes, Relaxed) + bytes > self.bytes_max;
        if is_full { Err(Error::new(Code::OutOfSpool, "full")) } else { Ok(()) }
    }

    fn release(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
    }

    fn on_workers(&self, work: &mut (dyn FnMut() -> Result<()> + Send)) -> Result<()> {
        work()
    }
}

/// For each of `rows`, its number and the value of each call.
fn run(window: &Window, types: &Columns, rows: &[Row], bytes_max: usize) -> Result<Vec<Row>> {
    let (outputs, collected) = ([vec![ColumnId(0)], window.made()].concat(), Mutex::new(Vec::new()));
    let host: Arc<dyn Host> = Arc::new(Limited { bytes_max, ..Limited::default() });
    let memory = Charge::new(&host);
    let mut stages: Vec<Box<dyn Stage>> = vec![
        Box::new(WindowRows::new(window, &outputs[..1], types, Peak::new(&memory))),
        Box::new(Collect(&outputs, &collected)),
    ];
    let place = Place { number: 0, feed: 0, amp: AmpId(0), hashes: HashRange::ALL };
    let mut next = Next { stages: &mut stages, place, interrupt: host.interrupt() };
    // An earlier morsel must leave nothing behind.
    for morsel in [&rows[..rows.len().min(5)], &[], rows] {
        collected.lock().unwrap().clear();
        let mut columns = Vec::new();
        for (at, data_type) in TYPES.iter().enumerate() {
            let mut vector =
                VectorBuilder::from_values(data_type.layout(), morsel.iter().map(|row| &row[at]));
            if let (Values::Text(texts), 0) = (&mut vector.values, rows.len() % 2) {
                texts.pool = Pool::from_iter(texts.pool.iter()).into_dictionary().into();
            }
            columns.push((ColumnId(at as u32), vector));
        }
        next.push_columns(&columns, morsel.len())?;
        next.end_morsel()?;
    }
    let mut results = std::mem::take(&mut *collected.lock().unwrap());
    results.sort_by(|a, b| compare(&a[0], &b[0]));
    Ok(results)
}

fn input_types() -> Columns {
    let mut types = Columns::default();
    TYPES.iter().for_each(|&data_type| _ = types.add("input", data_type));
    types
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
        let spread = if random.bool() { 1 } else { random.i64(2..500) };
        let mut rows: Vec<Row> = (0..len).map(|number| random_row(&mut random, number, spread)).collect();
        let mut keys = |counts| -> Vec<SortKey> {
            let count = random.usize(counts);
            (0..count)
                .map(|_| SortKey { column: ColumnId(random.u32(1..7)), descending: random.bool() })
                .collect()
        };
        let (partition, order) = (keys(0..=keys_max), keys(usize::from(seed == 0)..=3));
        let window = Window {
            partition: partition.iter().map(|key| key.column).collect(),
            reset: (random.u8(..4) == 0).then_some(ColumnId(7)),
            calls: (0..8).map(|_| random_call(&mut random, &mut types, order.len())).collect(),
            order,
        };
        let results = run(&window, &types, &rows, usize::MAX).unwrap();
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
fn held_rows_count_against_the_spool_limit() {
    let (mut random, mut types) = (Rng::with_seed(1), input_types());
    let rows: Vec<Row> = (0..5000).map(|number| random_row(&mut random, number, 9)).collect();
    let window = Window::row_number(vec![ColumnId(1)], Vec::new(), types.add("number", DataType::BigInt));
    assert_eq!(run(&window, &types, &rows, 5000 * 8).unwrap_err().code(), Code::OutOfSpool);
    assert_eq!(run(&window, &types, &rows, 5000 * 100).unwrap().len(), 5000);
}
