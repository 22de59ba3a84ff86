//! Random rows, a plain way to compare them, and a host to run one operator on.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use rowhash_amp::{OsDisk, Scratch};
use rowhash_core::vector::Pool;
use rowhash_core::{
    AmpId, Batch, Code, Collation, ColumnId, DataType, Error, HashRange, Interrupt, Result, Value, Values,
    VectorBuilder,
};
use rowhash_plan::logical::{Columns, SortKey};

use crate::host::{Charge, Host, Overflow};
use crate::spool::Chunk;
use crate::stage::{Next, Place, Stage};

pub const TEXT: DataType = DataType::var_char(30);
pub const WIDE: DataType = DataType::Decimal { precision: 38, scale: 0 };
/// The first column counts the rows, and the last is the condition of RESET WHEN.
pub const TYPES: [DataType; 8] = [
    DataType::BigInt,
    DataType::Integer,
    DataType::BigInt,
    WIDE,
    DataType::Float,
    TEXT,
    TEXT,
    DataType::Boolean,
];

pub type Row = Vec<Value>;

pub fn random_row(random: &mut Rng, number: usize, spread: i64) -> Row {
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

pub fn input_types() -> Columns {
    let mut types = Columns::default();
    TYPES.iter().for_each(|&data_type| _ = types.add("input", data_type));
    types
}

pub fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Exact(a), Value::Exact(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => a.total_cmp(b),
        (Value::Text(a), Value::Text(b)) => Collation::CaseBlind.compare(a, b),
        _ => (*a != Value::Null).cmp(&(*b != Value::Null)),
    }
}

pub fn compare_by(keys: &[SortKey], a: &Row, b: &Row) -> Ordering {
    keys.iter().fold(Ordering::Equal, |so_far, &SortKey { column: ColumnId(at), descending }| {
        let ordering = compare(&a[at as usize], &b[at as usize]);
        so_far.then(if descending { ordering.reverse() } else { ordering })
    })
}

pub fn random_keys(random: &mut Rng, counts: std::ops::RangeInclusive<usize>) -> Vec<SortKey> {
    let count = random.usize(counts);
    (0..count).map(|_| SortKey { column: ColumnId(random.u32(1..7)), descending: random.bool() }).collect()
}

/// Its text is in dictionaries if the number of rows is even.
pub fn chunk(rows: &[Row]) -> Chunk {
    let column = |(at, data_type): (usize, &DataType)| {
        let mut vector = VectorBuilder::from_values(data_type.layout(), rows.iter().map(|row| &row[at]));
        if let Values::Text(texts) = &mut vector.values {
            let pool = Pool::from_iter(texts.pool.iter());
            texts.pool = if rows.len().is_multiple_of(2) { pool.into_dictionary() } else { pool }.into();
        }
        (ColumnId(at as u32), vector)
    };
    Chunk { len: rows.len(), columns: TYPES.iter().enumerate().map(column).collect(), ..Chunk::default() }
}

pub struct Limited {
    interrupt: Interrupt,
    bytes: AtomicUsize,
    on_disk: AtomicUsize,
    bytes_max: usize,
    /// `None` if it cannot spill.
    spill_after: Option<usize>,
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

    fn overflow(&self) -> Option<&dyn Overflow> {
        self.spill_after.map(|_| self as &dyn Overflow)
    }
}

impl Overflow for Limited {
    fn spare_bytes(&self) -> usize {
        self.spill_after.unwrap().saturating_sub(self.bytes.load(Relaxed))
    }

    fn working_bytes(&self) -> usize {
        1
    }

    fn scratch(&self) -> Result<Scratch> {
        Scratch::create(
            &OsDisk::Temporary,
            std::env::temp_dir().join(format!("rowhash-{}", fastrand::u64(..))),
        )
    }

    fn hold_on_disk(&self, bytes: usize) -> Result<()> {
        self.on_disk.fetch_add(bytes, Relaxed);
        Ok(())
    }

    fn release_on_disk(&self, bytes: usize) {
        self.on_disk.fetch_sub(bytes, Relaxed);
    }
}

/// What an operator runs on. When it is dropped, all that was held must have been released.
pub struct Bench {
    host: Arc<Limited>,
    pub memory: Charge,
    pub spilled: AtomicU64,
    collected: Mutex<Vec<Row>>,
}

impl Bench {
    pub fn new(bytes_max: usize, spill_after: Option<usize>) -> Self {
        let (interrupt, bytes, on_disk) = Default::default();
        let host = Arc::new(Limited { interrupt, bytes, on_disk, bytes_max, spill_after });
        let memory = Charge::new(&(host.clone() as Arc<dyn Host>));
        Self { host, memory, spilled: 0.into(), collected: Mutex::default() }
    }

    /// The `outputs` that some stages make of the last of `morsels`.
    pub fn run<'a>(
        &'a self,
        mut stages: Vec<Box<dyn Stage<'a> + 'a>>,
        outputs: &'a [ColumnId],
        morsels: &[&Chunk],
    ) -> Result<Vec<Row>> {
        stages.push(Box::new(Collect(outputs, &self.collected)));
        let place = Place { number: 0, feed: 0, amp: AmpId(0), hashes: HashRange::ALL };
        let mut next = Next { stages: &mut stages, place, interrupt: &self.host.interrupt };
        for morsel in morsels {
            self.collected.lock().unwrap().clear();
            next.push_columns(&morsel.columns, morsel.len)?;
            next.end_morsel()?;
        }
        next.finish()?;
        Ok(std::mem::take(&mut *self.collected.lock().unwrap()))
    }

    pub fn has_spilled(&self) -> bool {
        self.spilled.load(Relaxed) > 0
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let held = [&self.host.bytes, &self.host.on_disk].map(|bytes| bytes.load(Relaxed));
        assert!(held == [0, 0] || std::thread::panicking(), "{held:?} bytes were never released");
    }
}

/// Runs a test on one thread or on three, by its seed.
pub fn on_threads(seed: u64, test: impl FnOnce() + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(1 + 2 * (seed % 2) as usize).build().unwrap().install(test);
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
