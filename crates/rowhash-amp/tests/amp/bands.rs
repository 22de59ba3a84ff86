//! Compaction keeps a clustered table's bands apart, and comes to an end.

use rowhash_core::clustering::{BAND_ROWS, OWN_BAND_ROWS};

use crate::*;

#[test]
fn any_mixture_of_runs_settles_into_few_bands_that_hardly_overlap() {
    let table = Arc::new(TableDef { clustering: Some(Clustering::Values(1)), ..TableDef::clone(&TABLE) });
    for seed in 0..4 {
        let (mut random, (directory, amp)) = (fastrand::Rng::with_seed(seed), create());
        let mut values = Vec::new();
        for id in 1..=14 {
            let (rows, least) = ([50, 3000, 9000, 40_000][random.usize(..4)], random.i64(..).rem_euclid(40));
            let width = [1, 3, 1000][random.usize(..3)];
            let keys = Vector::ints((0..rows).map(|_| random.i32(..).into()).collect());
            let new = Vec::from_iter((0..rows).map(|_| least + random.i64(0..width)));
            let columns = [keys, Vector::ints(new.clone()), Vector::repeat(&Value::Null, Layout::Text, rows)];
            let segment = write_columns(&amp, &table, columns).unwrap();
            amp.change(TransactionId(id), &table, Change::Insert(vec![segment])).unwrap();
            amp.commit_alone(TransactionId(id)).unwrap();
            values.extend(new);
            tidy(&amp, random.u8(..4) == 0);
        }
        tidy(&amp, true);
        drop(amp);

        let shard = open(directory.path()).unwrap().read(None, table.id);
        let mut found = Vec::new();
        for live in shard.iter() {
            let (own, band) = (ints(live, 1, &live_rows(live)).unwrap(), live.segment.band());
            assert_eq!(band.union(Bounds::of(&own)), band);
            assert!(band.span() == 0 || own.len() < 2 * BAND_ROWS, "seed {seed}: {} in {band:?}", own.len());
            found.extend(own);
        }
        [&mut values, &mut found].into_iter().for_each(|all| all.sort_unstable());
        assert!(values == found && shard.len() <= 2 * values.len() / OWN_BAND_ROWS + 1, "seed {seed}");
        for value in 0..1040 {
            let reached =
                shard.iter().filter(|live| live.segment.band().overlaps(Bounds { min: value, max: value }));
            assert!(reached.count() <= 3, "seed {seed}, value {value}");
        }
    }
}
