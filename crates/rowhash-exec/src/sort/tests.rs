//! Sorts and TOP against the standard library's stable sort, in memory and on disk.

use fastrand::Rng;
use rowhash_core::vector::{BATCH_ROWS, Pool};
use rowhash_core::{Collation, ColumnId, Interrupt, Rows, Value, Values, Vector};
use rowhash_plan::logical::{Limit, SortKey};
use rowhash_plan::steps::{Phase, Top};

use super::*;
use crate::spool::Chunk;
use crate::stage::Stage;
use crate::testing::*;
use crate::top::TopRows;

fn random_vector(random: &mut Rng, len: usize, collation: Collation) -> Vector {
    let (bits, least) = (random.u32(0..=64), random.i64(..) >> random.u32(0..64));
    let int = |random: &mut Rng| least.wrapping_add(random.u64(..).unbounded_shr(64 - bits) as i64);
    let values = match random.u8(..7) {
        0 => Values::Bool((0..len).map(|_| random.bool()).collect()),
        1 | 2 => Vector::ints((0..len).map(|_| int(random)).collect()).values,
        3 => Values::Wide((0..len).map(|_| i128::from(int(random)) << random.u32(0..64)).collect()),
        4 => Values::Float((0..len).map(|_| int(random) as f64 / [7.0, -1e300][random.usize(..2)]).collect()),
        _ => {
            let letters =
                &["a", "A", " ", "\t", "\0", "a common stretch", "é", "É", "ı"][..random.usize(3..10)];
            let entries = [1, 5, len + 1, 3 * len + 1][random.usize(..4)];
            let text = |_| {
                let text = String::from_iter(
                    (0..random.usize(0..7)).map(|_| letters[random.usize(..letters.len())]),
                );
                if collation == Collation::Instant { format!("{text:10}") } else { text }
            };
            let pool = Pool::from_iter((0..entries).map(text));
            let codes = (0..len).map(|_| random.u32(..entries as u32)).collect();
            Values::Text(rowhash_core::vector::Texts { pool: pool.into(), codes })
        }
    };
    Vector { values, nulls: random.bool().then(|| (0..len).map(|_| random.u8(..4) == 0).collect()) }
}

#[test]
fn rows_sort_as_their_values_compare() {
    let collations = [Collation::CaseBlind, Collation::CaseSpecific, Collation::Binary, Collation::Instant];
    for seed in 0..400 {
        let (mut random, interrupt) = (Rng::with_seed(seed), Interrupt::default());
        let len = random.usize(1..if seed % 4 == 0 { 3000 } else { 100 });
        let (mut keys, mut chunk) = (Vec::new(), Chunk { len, ..Chunk::default() });
        for column in (0..random.u32(1..4)).map(ColumnId) {
            let key = Key { column, descending: random.bool(), collation: collations[random.usize(..4)] };
            chunk.columns.push((column, random_vector(&mut random, len, key.collation)));
            keys.push(key);
        }
        let order = Order::new(&chunk, &keys);
        let compare = |a: u32, b: u32| order.compare(a as usize, &order, b as usize);
        let mut expected = Vec::from_iter(0..len as u32);
        expected.sort_by(|&a, &b| compare(a, b));
        let sorted = order.sorted(&interrupt).unwrap();
        assert!(sorted.iter().eq(expected.iter().copied()), "seed {seed}");

        let mut changes = vec![false; len];
        order.mark_changes(&sorted, &mut changes);
        assert!(
            expected.windows(2).zip(&changes[1..]).all(|(pair, &it)| it == compare(pair[0], pair[1]).is_ne()),
            "seed {seed}"
        );

        let (count, with_ties) = (random.usize(1..=len), random.bool());
        let last = expected[count - 1];
        expected.truncate(
            count + expected[count..].partition_point(|&row| with_ties && compare(row, last).is_eq()),
        );
        expected.sort_unstable();
        assert_eq!(order.first(count, with_ties, &interrupt).unwrap(), (expected, Some(last)), "seed {seed}");
    }
}

/// Some rows with many ties, some with few, and their chunks.
fn inputs(len: usize) -> [(Vec<Row>, Chunk); 2] {
    [(len, 1), (len + 1, 500)].map(|(len, spread)| {
        let mut random = Rng::with_seed(spread as u64);
        let rows = Vec::from_iter((0..len).map(|number| random_row(&mut random, number, spread)));
        let chunk = chunk(&rows);
        (rows, chunk)
    })
}

fn sorted<'a>(rows: &'a [Row], keys: &[SortKey]) -> Vec<&'a Row> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by(|a, b| compare_by(keys, a, b));
    rows
}

#[test]
fn runs_merge_into_one_stable_order_in_little_memory() {
    let inputs = inputs(20_000);
    for seed in 0..12 {
        on_threads(seed, || {
            let (mut random, interrupt) = (Rng::with_seed(seed), Interrupt::default());
            let ((rows, chunk), order) = (&inputs[random.usize(..2)], random_keys(&mut random, 0..=3));
            let spill_after = [0, 700_000, usize::MAX][seed as usize % 3];
            let bench = Bench::new(spill_after.saturating_add(1500 << 10), Some(spill_after));
            let sorter = Sorter::new(Key::all(&order, &input_types()), &bench.memory, 0);
            let mut intake = Intake::new(sorter, &bench.spilled);
            for rows in chunks::parts(&Rows::all(chunk.len), random.usize(300..2 * BATCH_ROWS)) {
                intake
                    .add(
                        chunks::concat(&[(&chunk.take(chunks::listed(rows.clone())), 0..rows.len())]),
                        &interrupt,
                    )
                    .unwrap();
            }
            let (slices, mut expected) =
                (intake.finish(&interrupt).unwrap(), sorted(rows, &order).into_iter());
            for Slice { chunk, rows, .. } in
                (0..slices.count()).filter_map(|at| slices.slice(at, &interrupt).unwrap())
            {
                for row in rows.iter() {
                    let row =
                        Vec::from_iter(chunk.columns.iter().map(|(_, column)| column.value(row as usize)));
                    assert_eq!(Some(&row), expected.next(), "seed {seed}");
                }
            }
            assert_eq!((expected.len(), bench.has_spilled()), (0, spill_after < usize::MAX), "seed {seed}");
        });
    }
}

#[test]
fn top_keeps_the_first_rows_and_their_ties() {
    let (inputs, types) = (inputs(7000), input_types());
    let columns = Vec::from_iter((0..TYPES.len() as u32).map(ColumnId));
    for seed in 0..60 {
        on_threads(seed, || {
            let mut random = Rng::with_seed(seed);
            let ((rows, chunk), order) = (&inputs[random.usize(..2)], random_keys(&mut random, 0..=3));
            let size = match random.u8(..4) {
                0 => LimitSize::Percent(random.f64() * 100.0),
                1 => LimitSize::Rows(random.u64(..20)),
                _ => LimitSize::Rows(random.u64(..8000)),
            };
            let limit = Limit { size, with_ties: random.bool() };
            let tops =
                [Phase::Partial, Phase::Global].map(|phase| Top { order: order.clone(), limit, phase });
            let bench = Bench::new(usize::MAX, [None, Some(0), Some(500_000)][seed as usize % 3]);
            let run = |top, chunk| {
                let stage: Box<dyn Stage> =
                    Box::new(TopRows::new(top, &columns, &types, &bench.memory, &bench.spilled));
                bench.run(vec![stage], &columns, &[chunk]).unwrap()
            };
            let is_partial = matches!(size, LimitSize::Rows(_)) && random.bool();
            let partial = is_partial.then(|| crate::testing::chunk(&run(&tops[0], chunk)));
            let kept = run(&tops[1], partial.as_ref().unwrap_or(chunk));

            let (all, count) = (sorted(rows, &order), rows_within(size, rows.len()));
            let is_tied =
                |row: &&Row| limit.with_ties && count > 0 && compare_by(&order, row, all[count - 1]).is_eq();
            let numbers = |rows: &[&Row]| {
                let mut numbers = Vec::<Value>::from_iter(rows.iter().map(|row| row[0].clone()));
                numbers.sort_by(compare);
                numbers
            };
            let expected = &all[..count + all[count..].partition_point(is_tied)];
            assert!(numbers(&Vec::from_iter(&kept)) == numbers(expected), "seed {seed}");
        });
    }
}
