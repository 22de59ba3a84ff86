//! Rows and changes as they pass between copies of an AMP.

use fastrand::Rng;
use rowhash_amp::{Delta, Parcel, RowId};

use crate::*;

/// As another node would get it.
fn sent(delta: &Delta) -> Delta {
    postcard::from_bytes(&postcard::to_stdvec(delta).unwrap()).unwrap()
}

fn pass_on(from: &Amp, to: &Amp, id: TransactionId) {
    for piece in from.export(id, &|_| true) {
        let (table, delta) = piece.unwrap();
        to.import(id, &table, sent(&delta)).unwrap();
    }
}

/// Every row with its ID. No two have the same.
fn identified(amp: &Amp) -> Vec<(RowId, [Value; 3])> {
    let all = Parcel::of_range(&TABLE, &amp.read(None, TABLE.id), HashRange::ALL, None).unwrap();
    all.require_fit(&TABLE, true).unwrap();
    let values = (0..all.len()).map(|row| [0, 1, 2].map(|at| all.columns[at].value(row)));
    all.row_ids().into_iter().zip(values).collect()
}

fn note(random: &mut Rng) -> Value {
    match random.usize(0..5) {
        0 => Value::Null,
        len => Value::Text(vec![random.alphabetic() as u8; len]),
    }
}

/// Makes one change, to the AMP and to `rows`.
fn change(amp: &Amp, id: u64, rows: &mut Contents, random: &mut Rng, last_serial: &mut i64) {
    let shard = amp.read(Some(TransactionId(id)), TABLE.id);
    match random.u32(0..100) {
        0..3 => {
            amp.change(TransactionId(id), &TABLE, Change::Clear).unwrap();
            rows.clear();
        }
        3..18 => {
            for live in shard.iter() {
                let notes: Vec<_> = (0..live.segment.len()).map(|_| note(random)).collect();
                let columns = vec![(NOTE, VectorBuilder::from_values(Layout::Text, &notes))];
                amp.change(TransactionId(id), &TABLE, Change::Rewrite { segment: live.clone(), columns })
                    .unwrap();
                let places = live_rows(live);
                for (row, serial) in places.iter().zip(ints(live, 1, &places).unwrap()) {
                    rows.get_mut(&serial).unwrap().1 = notes[row as usize].clone();
                }
            }
        }
        18..50 => {
            let odds = *random.choice(&[2, 10, 1000]).unwrap();
            delete(amp, id, &shard, |serial| random.u32(0..odds) == 0 && rows.remove(&serial).is_some())
                .unwrap();
        }
        _ => {
            let (count, keys) =
                (*random.choice(&[1, 1, 2, 40, 900, 2100]).unwrap(), [3, 1000][random.usize(0..2)]);
            let serials = *last_serial..*last_serial + count;
            let new: Contents = serials.map(|serial| (serial, (random.i64(0..keys), note(random)))).collect();
            *last_serial += count;
            insert(amp, id, &new).unwrap();
            rows.extend(new);
        }
    }
}

#[test]
fn a_mirror_equals_its_source_through_compactions_reopenings_and_takeovers() {
    for seed in 0..std::env::var("ROWHASH_SEEDS").map_or(6, |seeds| seeds.parse().unwrap()) {
        let (mut random, mut copies) = (Rng::with_seed(seed), vec![create(), create()]);
        let (mut committed, mut decided, mut last_serial) = (Contents::new(), Vec::new(), 0);
        for id in 1..50 {
            let (transaction, mut rows) = (TransactionId(id), committed.clone());
            let maintain = |random: &mut Rng| match (&copies[random.usize(0..2)].1, random.u32(0..8)) {
                (amp, 0) => amp.checkpoint().unwrap(),
                (amp, 1..4) => _ = amp.maintain(random.bool()).unwrap(),
                _ => {}
            };
            for _ in 0..random.u32(1..5) {
                change(&copies[0].1, id, &mut rows, &mut random, &mut last_serial);
                maintain(&mut random);
            }
            for piece in copies[0].1.export(transaction, &|_| true) {
                maintain(&mut random);
                copies[1].1.import(transaction, &TABLE, sent(&piece.unwrap().1)).unwrap();
            }
            copies.iter().for_each(|(_, amp)| amp.prepare(transaction).unwrap());
            maintain(&mut random);
            if random.u32(0..8) == 0 {
                copies.iter().for_each(|(_, amp)| amp.abort(transaction));
            } else {
                copies.iter().for_each(|(_, amp)| amp.commit(transaction, 0));
                decided.push(transaction);
                committed = rows;
            }
            // The copy that stays open acts from now on.
            if random.u32(0..4) == 0 {
                let (directory, amp) = copies.remove(random.usize(0..2));
                drop(amp);
                let disk = Arc::new(OsDisk::Temporary);
                let amp = Amp::open(disk, directory.path(), Default::default(), &|id| decided.contains(&id));
                copies.insert(random.usize(0..2), (directory, amp.unwrap()));
            }
            assert!(contents(&copies[1].1.read(None, TABLE.id)).unwrap() == committed, "seed {seed}");
            assert!(identified(&copies[0].1) == identified(&copies[1].1), "seed {seed}");
        }
    }
}

#[test]
fn rows_from_several_amps_leave_new_row_ids_unique() {
    let (directory, target) = create();
    for (key, count) in [(1, 5000), (2, 7)] {
        let ((_directory, source), id) = (create(), key as u64);
        insert(&source, id, &(0..count).map(|row| (10_000 * key + row, (key, Value::Null))).collect())
            .unwrap();
        pass_on(&source, &target, TransactionId(id));
        target.commit_alone(TransactionId(id)).unwrap();
    }
    drop(target);
    let target = open(directory.path()).unwrap();
    load(&target, 0..20, |serial| serial % 2 + 1);
    assert_eq!(identified(&target).len(), 5027);
}

#[test]
fn deleting_a_row_that_the_copy_lacks_is_an_error() {
    let (_directory, amp) = create();
    load(&amp, 0..3, |serial| serial);
    let (id, row) = (TransactionId(9), identified(&amp)[0].0);
    let absent = RowId { uniqueness: row.uniqueness + 1000, ..row };
    assert_eq!(amp.import(id, &TABLE, Delta::Delete(vec![absent])).unwrap_err().code(), Code::Damaged);
    amp.import(id, &TABLE, Delta::Delete(vec![row])).unwrap();
    assert_eq!(amp.import(id, &TABLE, Delta::Delete(vec![row])).unwrap_err().code(), Code::Damaged);
}

#[test]
fn only_chosen_tables_are_exported_and_a_damaged_file_is_not() {
    let ((directory, amp), id) = (create(), TransactionId(1));
    insert(&amp, id.0, &(0..3000).map(|serial| (serial, (serial, Value::Null))).collect()).unwrap();
    assert!(amp.export(id, &|table| table.id != TABLE.id).is_empty());
    let path = directory.path().join(files(directory.path()).pop().unwrap());
    let mut bytes = std::fs::read(&path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(&path, bytes).unwrap();
    assert_eq!(amp.export(id, &|_| true).next().unwrap().unwrap_err().code(), Code::Damaged);
}

#[test]
fn a_parcel_has_the_live_rows_that_were_asked_for_and_keeps_their_ids() {
    let (_directory, amp) = create();
    [0..5000, 5000..5100, 5100..5103]
        .into_iter()
        .for_each(|serials| load(&amp, serials, |serial| serial % 50));
    delete(&amp, 9000, &amp.read(None, TABLE.id), |serial| serial % 3 == 0).unwrap();
    amp.commit_alone(TransactionId(9000)).unwrap();
    let (shard, all) = (amp.read(None, TABLE.id), identified(&amp));

    let mut hashes = RowHasher::new([DataType::BigInt]).hash(&[Vector::ints(vec![1, 7, 7, 999])]);
    hashes.sort();
    let parcel = Parcel::of_hashes(&TABLE, &shard, &hashes, Some(&[1])).unwrap();
    assert!(parcel.require_fit(&TABLE, true).is_err());
    let found = LiveSegment::from(parcel.into_segment(&TABLE).unwrap().unwrap());
    let mut serials = ints(&found, 1, &live_rows(&found)).unwrap();
    serials.sort();
    assert_eq!(serials, Vec::from_iter((0..5103).filter(|it| [1, 7].contains(&(it % 50)) && it % 3 != 0)));
    let ids: Vec<_> = all.iter().map(|row| row.0).filter(|id| hashes.contains(&id.hash)).collect();
    assert_eq!(found.segment.row_ids(&live_rows(&found)).unwrap(), ids);
    assert!(found.segment.column(0).read(&Rows::all(1)).is_err());
    assert!(Parcel::of_hashes(&TABLE, &shard, &[], None).unwrap().into_segment(&TABLE).unwrap().is_none());

    let mut ids = Vec::new();
    for live in shard.iter() {
        let mut next = Some(0);
        while let Some(start) = next {
            let piece;
            (piece, next) = live.piece(&TABLE, start, 1000).unwrap();
            assert!(!piece.is_empty() && piece.bytes() < 2000);
            ids.extend(piece.row_ids());
        }
    }
    ids.sort();
    assert!(ids.iter().eq(all.iter().map(|row| &row.0)));
}

#[test]
fn a_destroyed_copy_leaves_no_file_once_its_last_reader_has_gone() {
    let (directory, amp) = create();
    load(&amp, 0..3000, |serial| serial);
    insert(&amp, 1, &(3000..6000).map(|serial| (serial, (serial, Value::Null))).collect()).unwrap();
    amp.prepare(TransactionId(1)).unwrap();
    let shard = amp.read(None, TABLE.id);
    amp.destroy().unwrap();
    assert_eq!(contents(&shard).unwrap().len(), 3000);
    drop(shard);
    insert(&amp, 2, &[(1, (1, Value::Null))].into()).unwrap();
    assert!(amp.commit_alone(TransactionId(2)).is_err());
    amp.checkpoint().unwrap();
    assert_eq!((tidy(&amp, true), files(directory.path())), (0, Vec::new()));
}

#[test]
fn a_transaction_that_has_lost_its_locks_does_not_harm_those_that_delete_its_rows() {
    let (directory, amp) = create();
    [0..3000, 3000..3010].into_iter().for_each(|serials| load(&amp, serials, |serial| serial));
    for id in [1, 2] {
        delete(&amp, id, &amp.read(None, TABLE.id), |serial| serial % 2 == 0).unwrap();
        amp.prepare(TransactionId(id)).unwrap();
    }
    amp.commit(TransactionId(2), 0);
    tidy(&amp, true);
    assert_eq!(contents(&amp.read(Some(TransactionId(1)), TABLE.id)).unwrap().len(), 1505);
    amp.change(TransactionId(3), &TABLE, Change::Clear).unwrap();
    amp.commit_alone(TransactionId(3)).unwrap();
    load(&amp, 0..4, |serial| serial);
    amp.checkpoint().unwrap();
    assert!(amp.export(TransactionId(1), &|_| true).all(|piece| piece.is_ok()));
    drop(amp);
    assert_eq!(serials(&open(directory.path()).unwrap()).unwrap(), [0, 1, 2, 3]);
}
