//! Times the storage kernels on one core: `cargo run --release -p rowhash-amp --example kernels`.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use rowhash_amp::{Amp, AmpHandle, OsDisk, RowHashes, Segment};
use rowhash_core::vector::{BATCH_ROWS, IntTest, Pool, Texts};
use rowhash_core::*;
use tpchgen::generators::{LineItemGenerator, OrderGenerator, PartSuppGenerator};

/// The allocator of the `rowhash` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS: usize = 1 << 19;
const PERCENTS: [f64; 6] = [100.0, 90.0, 50.0, 20.0, 5.0, 0.5];

fn main() -> Result<()> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let amp = Amp::create(Arc::new(OsDisk::Temporary), directory.path())?;
    let mut random = Rng::with_seed(1);
    println!("{:?}; ns for each row asked for, by the percentage of rows asked for", simd::level());
    println!("{:<44}{}", "", PERCENTS.map(|percent| format!("{percent:>8}")).concat());

    // One segment stays in cache; 128 of them do not.
    for (width, copies) in [(4, 1), (12, 1), (24, 1), (12, 128), (24, 128)] {
        let column = Vector::ints((0..ROWS).map(|_| random.i64(0..1 << width)).collect());
        let segments = (0..copies).map(|_| write(&amp, &column)).collect::<Result<Vec<_>>>()?;
        let name = format!("{width} bits, {} MB", (segments[0].bytes() * copies) >> 20);
        let test = IntTest::Between(Bounds { min: 1, max: 1 << width >> 2 });
        scan(&format!("read, {name}"), &segments, |segment, rows| segment.column(0).read(rows));
        scan(&format!("select, {name}"), &segments, |segment, rows| segment.column(0).select(&test, rows));
    }

    let comments: [(&str, Pool); 3] = [
        ("l_comment", LineItemGenerator::new(1.0, 1, 1).iter().take(ROWS).map(|row| row.l_comment).collect()),
        ("o_comment", OrderGenerator::new(1.0, 1, 1).iter().take(ROWS).map(|row| row.o_comment).collect()),
        (
            "ps_comment",
            PartSuppGenerator::new(1.0, 1, 1).iter().take(ROWS).map(|row| row.ps_comment).collect(),
        ),
    ];
    for (name, pool) in comments {
        let plain_bytes = pool.bytes().len() as f64 / ROWS as f64;
        let mut order: Vec<u32> = (0..ROWS as u32).collect();
        random.shuffle(&mut order);
        let column = Vector::from(Values::Text(pool.into())).take(&Rows::List(order));
        let segment = write(&amp, &column)?;
        let stored_bytes = segment.bytes() as f64 / ROWS as f64 - 2.25;
        let name = format!("{name}, {plain_bytes:.1} bytes in {stored_bytes:.2}");
        scan(&format!("read, {name}"), &[segment], |segment, rows| segment.column(0).read(rows));
        report(&format!("write, {name}"), [best(ROWS, || drop(write(&amp, &column)))]);
    }
    let column = Vector::ints((0..ROWS).map(|_| 100 * random.i64(0..50)).collect());
    report("write, 6 bits with a divisor", [best(ROWS, || drop(write(&amp, &column)))]);
    let column = Values::Text(Pool::from_iter((0..ROWS).map(|_| random.u8(..7).to_string())).into()).into();
    report("write, dictionary", [best(ROWS, || drop(write(&amp, &column)))]);

    // The first of four AMPs owns one 20-bit bucket in four.
    for (name, span, repeats_max) in
        [("unique", 1 << 29, 1), ("4 rows a hash", 1 << 27, 7), ("sparse", u32::MAX, 1)]
    {
        let keys =
            std::iter::repeat_with(|| vec![random.u32(..span) & !0x3000; random.usize(1..=repeats_max)]);
        let mut hashes: Vec<u32> = keys.flatten().take(ROWS).collect();
        hashes.sort_unstable();
        let stored = [RowHashes::from_sorted(&hashes)];
        scan(&format!("read hashes, {name}"), &stored, RowHashes::read);
        let times = PERCENTS.map(|percent| {
            let probes: Vec<u32> = batches(percent).iter().flat_map(|rows| rows.take(&hashes)).collect();
            best(probes.len(), || {
                probes.chunks(BATCH_ROWS).for_each(|p| drop(black_box(stored[0].matches(p))))
            })
        });
        report(&format!("matches, {name}"), times);
        report(
            "  from_sorted and a first probe",
            [best(ROWS, || drop(RowHashes::from_sorted(&hashes).matches(&hashes[..99])))],
        );
    }
    transit(&mut random);
    Ok(())
}

/// Encodes and decodes batches as they go between nodes.
fn transit(random: &mut Rng) {
    println!("{:<44}  encode  decode", "");
    let mut ints = |bits: u32| Vector::ints((0..BATCH_ROWS).map(|_| random.i64(0..1 << bits)).collect());
    let [narrow, odd, wide] = [12, 24, 62].map(&mut ints);
    let codes = (0..BATCH_ROWS).map(|_| random.u32(..25)).collect();
    let names = Texts { pool: Pool::from_iter((0..25).map(|it| [it; 10])).into_dictionary().into(), codes };
    let comments =
        Pool::from_iter(OrderGenerator::new(1.0, 1, 1).iter().take(BATCH_ROWS).map(|row| row.o_comment));
    let [names, comments] = [names, comments.into()].map(|texts| Vector::from(Values::Text(texts)));
    let vectors = [
        ("12 bits", narrow),
        ("24 bits", odd),
        ("62 bits", wide),
        ("dictionary", names),
        ("o_comment", comments),
    ];
    for (name, vector) in vectors {
        let encode = || {
            let mut bytes = Vec::new();
            vector.encode(&mut bytes);
            bytes
        };
        let (bytes, batches) = (encode(), || 0..ROWS / BATCH_ROWS);
        let encoding = best(ROWS, || batches().for_each(|_| drop(black_box(encode()))));
        let decoding =
            best(ROWS, || batches().for_each(|_| drop(black_box(Vector::decode(&mut &bytes[..])))));
        report(&format!("transit, {name}"), [encoding, decoding]);
    }
}

/// A segment of one column, and of row hashes that take 2.25 bytes a row.
fn write(amp: &Amp, column: &Vector) -> Result<Arc<Segment>> {
    let columns = vec![ColumnDef { nullable: false, ..ColumnDef::new("c", DataType::Null) }];
    let table = TableDef::new("t", TableKind::Multiset, columns);
    amp.write_segment(&Arc::new(table), &vec![0; ROWS], std::slice::from_ref(column))
}

/// What a filter that keeps `percent` of the rows leaves of each batch.
fn batches(percent: f64) -> Vec<Rows> {
    let mut random = Rng::with_seed(2);
    let ranges = (0..ROWS as u32).step_by(BATCH_ROWS).map(|start| start..start + BATCH_ROWS as u32);
    let rows = ranges.map(|range| match percent {
        100.0 => Rows::Range(range),
        _ => Rows::List(range.filter(|_| random.f64() * 100.0 < percent).collect()),
    });
    rows.collect()
}

fn scan<S, T>(name: &str, sources: &[S], kernel: impl Fn(&S, &Rows) -> T) {
    let times = PERCENTS.map(|percent| {
        let batches = batches(percent);
        best(batches.iter().map(Rows::len).sum::<usize>() * sources.len(), || {
            for source in sources {
                batches.iter().for_each(|rows| drop(black_box(kernel(source, rows))));
            }
        })
    });
    report(name, times);
}

/// The best of five runs, in nanoseconds for each of `count` items.
fn best(count: usize, run: impl Fn()) -> f64 {
    let times = (0..5).map(|_| {
        let start = Instant::now();
        run();
        start.elapsed()
    });
    times.min().unwrap_or_default().as_secs_f64() * 1e9 / count as f64
}

fn report<const N: usize>(name: &str, times: [f64; N]) {
    println!("{name:<44}{}", times.map(|time| format!("{time:>8.2}")).concat());
}
