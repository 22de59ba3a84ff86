//! Changes the AMP count of one node: beside other work, and across crashes and a failing disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, Result};
use rowhash_engine::{Database, Options, Reply, Session};

use super::bank::{self, TOTAL, Teller, number};
use super::disk::{Image, MemoryDisk};
use crate::support::{AMPLE_MEMORY, database, first_seed, options, query, stored};

fn resize(database: &Database, amps: usize) -> Result<()> {
    database.session().execute(&format!("ALTER SYSTEM RECONFIGURE AMPS {amps}"))?;
    assert_eq!(database.amp_map().amp_count(), amps);
    Ok(())
}

/// Keys from 0 to `rows` - 1, at most 70,000 of them.
fn keys(rows: usize) -> String {
    format!(
        "(SELECT day_of_calendar - 1 AS k FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= {rows}) AS keys"
    )
}

fn create(session: &mut Session, rows: usize) {
    let request = format!(
        "CREATE TABLE t (k INTEGER NOT NULL, u INTEGER NOT NULL, s VARCHAR(20)) PRIMARY INDEX (k) UNIQUE INDEX (u);
         INSERT INTO t SELECT k / 2, k, 'row ' || TRIM(k) FROM {}",
        keys(rows)
    );
    session.execute(&request).unwrap();
}

fn assert_sound(database: &Database) {
    let faults = database.check().unwrap().faults;
    assert!(faults.is_empty(), "{faults:?}");
}

fn await_status(database: &Database, condition: &str) {
    let (request, began) =
        (format!("SELECT COUNT(*) FROM DBC.ReconfigStatusV WHERE {condition}"), Instant::now());
    while number(&mut database.session(), &request).unwrap() == 0 {
        assert!(began.elapsed() < Duration::from_secs(120), "waited in vain for {condition}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn transfers_go_on_and_add_up_while_amps_come_and_go() {
    let database = Database::temporary(&bank::options()).unwrap();
    bank::create(&database);
    let (is_done, made) = (AtomicBool::new(false), AtomicI64::new(0));
    let work = |thread: u64| {
        if thread == 0 {
            let resized = [7, 3, 8, 2, 5].into_iter().try_for_each(|amps| {
                let before = made.load(Ordering::Relaxed);
                while made.load(Ordering::Relaxed) < before + 10 {
                    thread::sleep(Duration::from_millis(1));
                }
                resize(&database, amps)
            });
            is_done.store(true, Ordering::Relaxed);
            return resized.unwrap();
        }
        let mut teller = Teller::new(&database, first_seed() + thread);
        while !is_done.load(Ordering::Relaxed) {
            teller.transfer(made.fetch_add(1, Ordering::Relaxed));
        }
    };
    let total = "LOCKING TABLE accounts FOR ACCESS SELECT SUM(balance) FROM accounts";
    bank::contend(&database, 3, work, || assert_eq!(number(&mut database.session(), total).unwrap(), TOTAL));
    assert_eq!(bank::audit(&database).len() as i64, made.into_inner());
}

#[test]
fn only_the_rows_of_the_new_amps_move() {
    let database = database(3, AMPLE_MEMORY);
    let mut session = database.session();
    session
        .execute(&format!("CREATE TABLE t AS (SELECT k FROM {}) WITH DATA PRIMARY INDEX (k)", keys(20_000)))
        .unwrap();
    resize(&database, 4).unwrap();
    let last =
        number(&mut session, "SELECT COUNT(*) FROM t WHERE HASHAMP(HASHBUCKET(HASHROW(k))) = 3").unwrap();
    assert!((4800..=5200).contains(&last));
    let status = "SELECT Phase, AMPsBefore, AMPsAfter, TablesMoved, RowsToMove, RowsMoved, FallbackRowsMoved FROM DBC.ReconfigStatusV";
    assert_eq!(query(&mut session, status), [format!("Done|3|4|1|{last}|{last}|0")]);
    assert_eq!(stored(&database, "t").unwrap().len(), 20_000);
}

/// An open transaction holds the switch off, so each of these changes comes after the first round.
#[test]
fn what_happens_to_tables_meanwhile_comes_out_right() {
    let changes = "
        UPDATE t SET s = UPPER(s); DELETE FROM t WHERE u MOD 7 = 0; INSERT INTO t VALUES (1, -1, 'new');
        DROP TABLE dropped; DELETE FROM emptied; INSERT INTO emptied VALUES (1, 2, 'again');
        ALTER TABLE widened ADD w INTEGER DEFAULT 3; DROP INDEX (u) ON reindexed; CREATE UNIQUE INDEX (s) ON reindexed;
        CREATE TABLE born AS t WITH DATA; CREATE MAP two FROM TD_Map1 SPARSE AMPCOUNT = 2; ALTER TABLE mapped, MAP = two";
    let names = ["dropped", "emptied", "widened", "reindexed", "mapped"];
    for (before, after) in [(2, 5), (5, 3)] {
        let [moved, still] = [before, after].map(|amps| database(amps, AMPLE_MEMORY));
        for mut session in [moved.session(), still.session()] {
            create(&mut session, 12_000);
            session.execute("CREATE TABLE held (k INTEGER)").unwrap();
            names.iter().for_each(|name| {
                _ = session.execute(&format!("CREATE TABLE {name} AS t WITH DATA")).unwrap()
            });
        }
        let mut session = moved.session();
        session.execute("BT; INSERT INTO held VALUES (1)").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| resize(&moved, after).unwrap());
            await_status(&moved, "WaitingFor = 'open transactions to end'");
            for database in [&moved, &still] {
                changes.split(';').for_each(|change| _ = database.session().execute(change).unwrap());
            }
            moved.compact().unwrap();
            assert_eq!(moved.amp_map().amp_count(), before);
            session.execute("ET").unwrap();
        });
        assert_sound(&moved);
        assert_eq!(query(&mut session, "SELECT k FROM held"), ["1"]);
        for name in ["t", "born"].iter().chain(&names[1..]) {
            let request = format!("SELECT * FROM {name} ORDER BY u");
            assert!(query(&mut session, &request) == query(&mut still.session(), &request), "{name}");
        }
        resize(&moved, 8).unwrap();
        assert_sound(&moved);
        assert_eq!(query(&mut session, "SELECT s FROM mapped WHERE k = 21 ORDER BY u"), ["row 42", "row 43"]);
    }
}

#[test]
fn a_cancel_stops_only_the_waiting_and_an_abort_the_moving() {
    let database = database(2, AMPLE_MEMORY);
    let (mut holder, mut mover) = (database.session(), database.session());
    create(&mut holder, 100);
    for is_aborted in [true, false] {
        holder.execute("BT; UPDATE t SET s = s || '.' WHERE k = 1").unwrap();
        let interrupt = mover.interrupt().clone();
        thread::scope(|scope| {
            let waiter = scope.spawn(|| mover.execute("ALTER SYSTEM RECONFIGURE AMPS 3").map(|_| ()));
            await_status(&database, "Phase = 'Switching' OR WaitingFor = 'open transactions to end'");
            if is_aborted {
                database.session().execute("ALTER SYSTEM RECONFIGURE ABORT").unwrap();
            } else {
                interrupt.raise(Cause::Cancelled);
            }
            assert_eq!(waiter.join().unwrap().unwrap_err().code(), Code::Cancelled);
        });
        holder.execute("ET").unwrap();
        await_status(&database, if is_aborted { "Phase = 'Aborted'" } else { "Phase = 'Done'" });
        assert_eq!(database.amp_map().amp_count(), if is_aborted { 2 } else { 3 });
        assert_sound(&database);
    }
    assert_eq!(query(&mut holder, "SELECT s FROM t WHERE u = 2"), ["row 2.."]);
}

#[test]
fn a_session_keeps_its_temporary_rows_and_its_prepared_requests() {
    let database = database(4, AMPLE_MEMORY);
    let mut session = database.session();
    create(&mut session, 12_000);
    let columns =
        "(k INTEGER, u INTEGER, s VARCHAR(20)) PRIMARY INDEX (k) UNIQUE INDEX (u) ON COMMIT PRESERVE ROWS";
    session
        .execute(&format!("CREATE VOLATILE TABLE v {columns}; CREATE GLOBAL TEMPORARY TABLE g {columns}"))
        .unwrap();
    session.execute("INSERT INTO v SELECT * FROM t; INSERT INTO g SELECT * FROM t").unwrap();
    let mut lookup = session.prepare("SELECT u FROM t WHERE k = ?").unwrap();
    for amps in [7, 2, 3] {
        resize(&database, amps).unwrap();
        for key in 0..20 {
            assert_eq!(session.query(&mut lookup, &[key.into()]).unwrap().rows().count(), 2);
        }
        assert_eq!(query(&mut session, "SELECT HASHAMP()"), [(amps - 1).to_string()]);
        for name in ["t", "v", "g"] {
            assert_eq!(
                query(&mut session, &format!("SELECT u FROM {name} WHERE k = 77 ORDER BY u")),
                ["154", "155"]
            );
            let joined = format!("SELECT COUNT(*) FROM t AS a JOIN {name} AS b ON a.k = b.k");
            assert_eq!(query(&mut session, &joined), ["24000"]);
            let repeated = session.execute(&format!("INSERT INTO {name} VALUES (-1, 9, '')"));
            assert_eq!(repeated.unwrap_err().number(), 2803);
        }
    }
}

#[test]
fn an_open_cursor_reads_on_from_amps_that_have_gone() {
    let database = database(6, AMPLE_MEMORY);
    let mut session = database.session();
    create(&mut session, 60_000);
    let Some(Reply::Rows(mut cursor)) = session.start_text("SELECT u, s FROM t").unwrap().pop() else {
        panic!("no rows")
    };
    session.finish().unwrap();
    resize(&database, 2).unwrap();
    database.compact().unwrap();
    database.checkpoint().unwrap();
    let chunks = std::iter::from_fn(|| session.fetch(&mut cursor).unwrap());
    assert_eq!(chunks.map(|chunk| chunk[0].len()).sum::<usize>(), 60_000);
}

fn open(disk: &MemoryDisk, manual_maintenance: bool) -> Result<Database> {
    let options = Options { amps: None, threads: Some(1), manual_maintenance, ..options(1, AMPLE_MEMORY) };
    Database::open_on(Arc::new(disk.clone()), "/warehouse", &options)
}

/// A database of 4 AMPs, and its rows.
fn filled() -> (Image, Vec<String>) {
    let disk = MemoryDisk::new(Image::default());
    let database = open(&disk, true).unwrap();
    create(&mut database.session(), 400);
    let rows = stored(&database, "t").unwrap();
    drop(database);
    (disk.image(), rows)
}

#[test]
fn a_crash_at_any_file_operation_loses_no_row_and_the_next_open_goes_on() {
    let ((image, rows), mut rng) = (filled(), Rng::with_seed(first_seed()));
    for amps in [6, 3] {
        let disk = MemoryDisk::new(image.clone());
        let database = open(&disk, true).unwrap();
        resize(&database, amps).unwrap();
        let acknowledged = disk.operations();
        database.checkpoint().unwrap();
        drop(database);
        let mut resumed = 0;
        for (image, operations) in disk.history().into_iter().zip(1..) {
            let disk =
                MemoryDisk::new(if rng.u8(..4) == 0 { image } else { image.after_power_loss(&mut rng) });
            let database = open(&disk, true).unwrap();
            assert_sound(&database);
            assert_eq!(stored(&database, "t").unwrap(), rows, "operation {operations}");
            assert!(operations < acknowledged || database.amp_map().amp_count() == amps);
            if query(&mut database.session(), "SELECT Phase FROM DBC.ReconfigStatusV") != ["Waiting"] {
                continue;
            }
            // Whatever had been copied is now partly out of date.
            let changes = "UPDATE t SET s = 'changed' WHERE u MOD 5 = 0; DELETE FROM t WHERE u MOD 9 = 0";
            database.session().execute(changes).unwrap();
            let changed = stored(&database, "t").unwrap();
            drop(database);
            let database = open(&disk, false).unwrap();
            await_status(&database, "Phase = 'Done'");
            assert_sound(&database);
            assert_eq!((database.amp_map().amp_count(), stored(&database, "t").unwrap()), (amps, changed));
            resumed += 1;
        }
        assert!(resumed > 0);
    }
}

#[test]
fn a_failing_disk_is_reported_or_outlasted_and_leaves_the_database_usable() {
    let (image, rows) = filled();
    for first in (0..).step_by(7) {
        let disk = MemoryDisk::new(image.clone());
        let database = open(&disk, true).unwrap();
        let start = disk.operations() + first;
        disk.fail(start..if first % 21 == 0 { usize::MAX } else { start + 1 });
        let resized = resize(&database, 5);
        if disk.failures() == 0 {
            return resized.unwrap();
        }
        assert!(resized.as_ref().err().is_none_or(|error| error.code() == Code::Io), "{resized:?}");
        assert_eq!(query(&mut database.session(), "SELECT COUNT(*) FROM t"), ["400"]);
        disk.fail(0..0);
        resize(&database, 5).unwrap();
        assert_sound(&database);
        assert_eq!(stored(&database, "t").unwrap(), rows, "operation {first}");
    }
}
