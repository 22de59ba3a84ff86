//! PARTITION BY: what is read, what is written again, and that neither changes an answer.

mod random;

use std::collections::BTreeSet;

use rowhash_amp::SegmentId;
use rowhash_engine::{Database, Options, Session};

use crate::plans::{analyze, assert_says};
use crate::support::*;

const AMPS: usize = 2;
const MONTH_ROWS: u64 = 36_000;
const ALL_ROWS: u64 = 6 * MONTH_ROWS;

/// `sale` has 1,200 rows for each of the first 30 days of January, March, April, May, June and July.
fn shop(memory_bytes: usize) -> (Database, Session) {
    let options = Options { manual_maintenance: true, ..options(AMPS, memory_bytes) };
    let database = Database::temporary(&options).unwrap();
    let mut session = database.session();
    let request = "
        CREATE TABLE days AS (SELECT calendar_date AS d, month_of_year AS m, ROW_NUMBER() OVER (ORDER BY calendar_date) AS n
            FROM Sys_Calendar.Calendar WHERE year_of_calendar = 2024 AND day_of_month <= 30 AND month_of_year IN (1, 3, 4, 5, 6, 7))
            WITH DATA;
        CREATE TABLE customer AS (SELECT day_of_calendar AS id FROM Sys_Calendar.Calendar WHERE day_of_calendar <= 1200)
            WITH DATA UNIQUE PRIMARY INDEX (id);
        CREATE MULTISET TABLE sale (id INTEGER, sold DATE, amount INTEGER) PRIMARY INDEX (id)
            PARTITION BY RANGE_N(sold BETWEEN DATE '2024-01-01' AND DATE '2024-12-31' EACH INTERVAL '1' MONTH);
        INSERT INTO sale SELECT id * 1000 + n MOD 30, d, n FROM customer, days";
    session.execute(request).unwrap();
    (database, session)
}

fn segments(database: &Database, table: &str) -> BTreeSet<(usize, SegmentId)> {
    let survey = database.survey(table).unwrap();
    let shards = survey.shards().iter().enumerate();
    shards.flat_map(|(amp, shard)| shard.iter().map(move |live| (amp, live.segment.id()))).collect()
}

/// The explanation, the rows that the step with the largest input reads, and how many AMPs it reads them on.
fn reading(session: &mut Session, select: &str) -> (String, u64, usize) {
    let (text, profile) = analyze(session, select);
    let step = profile.steps.iter().max_by_key(|step| step.rows_read + step.rows_skipped).unwrap();
    (text, step.rows_read, step.read_per_amp.iter().filter(|&&rows| rows > 0).count())
}

#[test]
fn a_scan_reads_only_the_partitions_that_its_conditions_and_joins_reach() {
    let (_database, mut session) = shop(AMPLE_MEMORY);
    for (condition, phrase, months) in [
        ("sold = DATE '2024-03-07'", "from a single partition of DBC.sale", 1),
        ("sold BETWEEN '2024-03-15' AND '2024-05-01'", "from 3 partitions of DBC.sale", 3),
        ("sold < '2024-02-01' OR sold IN ('2024-07-04', '2024-07-05')", "from 2 partitions of", 2),
        ("PARTITION = 4", "from a single partition of", 1),
        ("PARTITION#L1 >= 6", "from 7 partitions of", 2),
        ("sold IS NULL", "from no partitions of", 0),
        ("sold <> DATE '2024-03-07'", "from DBC.sale by way of an all-rows scan", 6),
        ("sold = DATE '2024-03-07' OR amount = 1", "from DBC.sale by way of an all-rows scan", 6),
    ] {
        let (text, rows, amps) =
            reading(&mut session, &format!("SELECT SUM(amount) FROM sale WHERE {condition}"));
        assert_says(&text, &[phrase, "all-AMPs"]);
        assert_eq!((rows, amps), (months * MONTH_ROWS, if months > 0 { AMPS } else { 0 }), "{condition}");
    }

    let latest = "SELECT SUM(amount) FROM sale WHERE sold = (SELECT MAX(d) FROM days)";
    assert_eq!(reading(&mut session, latest).1, MONTH_ROWS);
    let mut prepared =
        session.prepare("EXPLAIN ANALYZE SELECT SUM(amount) FROM sale WHERE sold >= ?").unwrap();
    for (day, months) in [("2024-07-01", 1), ("2024-05-30", 3)] {
        let profile = session.query(&mut prepared, &[day.into()]).unwrap().profile.unwrap();
        assert_eq!(profile.steps[0].rows_read, months * MONTH_ROWS);
    }

    let join = "SELECT SUM(amount) FROM sale JOIN days ON sold = d WHERE m = 4";
    let (text, rows, _) = reading(&mut session, join);
    assert_says(&text, &["enhanced by dynamic partition elimination"]);
    assert_eq!(
        (rows, query(&mut session, join)),
        (MONTH_ROWS, vec![(1200 * (61..=90).sum::<u64>()).to_string()])
    );

    let (text, rows, amps) =
        reading(&mut session, "SELECT amount FROM sale WHERE id = 7001 AND sold >= '2024-07-01'");
    assert_says(
        &text,
        &["single-AMP RETRIEVE step from 6 partitions of DBC.sale by way of the primary index"],
    );
    assert_eq!((rows, amps), (1, 1));
    assert_eq!(reading(&mut session, "SELECT amount FROM sale WHERE id = 7001").1, 6);
}

#[test]
fn joins_and_groupings_on_the_primary_index_move_no_row() {
    let (_database, mut session) = shop(AMPLE_MEMORY);
    for method in ["AUTO", "MERGE", "HASH"] {
        session.execute(&format!("SET SESSION JOIN METHOD {method}")).unwrap();
        let join = "SELECT a.id FROM sale a JOIN sale b ON a.id = b.id AND a.amount = b.amount + 150";
        let (_, profile) = analyze(&mut session, join);
        assert_eq!(profile.rows_moved(), 0, "{method}");
        assert_eq!(profile.steps.last().unwrap().rows_per_amp.iter().sum::<u64>(), MONTH_ROWS);
        assert_eq!(query(&mut session, &join.replace("SELECT a.id", "SELECT COUNT(*)")), ["36000"]);
    }
    let (text, profile) = analyze(&mut session, "SELECT id FROM sale GROUP BY id HAVING COUNT(*) = 6");
    assert_says(&text, &["computed locally"]);
    assert_eq!((profile.rows_moved(), profile.steps[0].rows_per_amp.iter().sum::<u64>()), (0, MONTH_ROWS));
}

#[test]
fn whole_partitions_go_unread_and_the_others_are_not_written_again() {
    let (database, mut session) = shop(AMPLE_MEMORY);
    let before = segments(&database, "sale");
    assert_eq!(before.len(), 6 * AMPS);
    let delete = "DELETE FROM sale WHERE sold BETWEEN '2024-06-01' AND '2024-07-01'";
    let (text, _) = analyze(&mut session, delete);
    assert_says(&text, &["DELETE of a single partition of DBC.sale, without reading"]);
    session.execute(delete).unwrap();
    session
        .execute(
            "ALTER TABLE sale MODIFY DROP RANGE BETWEEN '2024-01-01' AND '2024-02-29'
             ADD RANGE BETWEEN '2025-01-01' AND '2025-02-28' EACH INTERVAL '1' MONTH WITH DELETE",
        )
        .unwrap();
    let after = segments(&database, "sale");
    assert!(after.is_subset(&before) && after.len() == 4 * AMPS);
    let counts = query(&mut session, "SELECT PARTITION, COUNT(*) FROM sale GROUP BY 1 ORDER BY 1");
    assert_eq!(counts, ["1|36000", "2|36000", "3|36000", "5|34800"]);
    assert_eq!(reading(&mut session, "SELECT SUM(amount) FROM sale WHERE sold = '2024-04-04'").1, MONTH_ROWS);
    assert!(database.check().unwrap().faults.is_empty());
}

#[test]
fn compaction_gathers_a_load_that_had_little_memory_and_the_rows_after_it() {
    let (database, mut session) = shop(8 * TINY_MEMORY);
    for round in 1..=5 {
        let more = format!("INSERT INTO sale SELECT id, d, -{round} FROM customer, days WHERE id <= 30");
        session.execute(&more).unwrap();
    }
    session.execute("UPDATE sale SET sold = sold + 31 WHERE sold = '2024-03-02'").unwrap();
    database.compact().unwrap();
    assert_eq!(segments(&database, "sale").len(), 6 * AMPS);
    let month = "SELECT COUNT(*) FROM sale WHERE sold BETWEEN '2024-04-01' AND '2024-04-30'";
    let rows = MONTH_ROWS + 5 * 900 + 1200 + 5 * 30;
    assert_eq!((reading(&mut session, month).1, query(&mut session, month)), (rows, vec![rows.to_string()]));
    assert!(database.check().unwrap().faults.is_empty());

    let folder = tempfile::tempdir().unwrap();
    session.execute(&format!("BACKUP TO '{}'", folder.path().display())).unwrap();
    let restored = self::database(AMPS, AMPLE_MEMORY);
    restored.session().execute(&format!("RESTORE FROM '{}'", folder.path().display())).unwrap();
    assert_eq!(reading(&mut restored.session(), month).1, rows);
}

#[test]
fn partitions_outlast_a_reconfiguration() {
    let (database, mut session) = shop(AMPLE_MEMORY);
    session.execute("ALTER SYSTEM RECONFIGURE AMPS 1").unwrap();
    database.compact().unwrap();
    let month = "SELECT COUNT(*) FROM sale WHERE PARTITION = 4";
    assert_eq!(
        (reading(&mut session, month).1, query(&mut session, month)),
        (MONTH_ROWS, vec!["36000".into()])
    );
    assert!(database.check().unwrap().faults.is_empty());
}

#[test]
fn many_small_partitions_share_their_files() {
    let (database, mut session) = shop(AMPLE_MEMORY);
    let request = "CREATE TABLE daily AS (SELECT * FROM sale) WITH DATA PRIMARY INDEX (id)
        PARTITION BY RANGE_N(sold BETWEEN DATE '1900-01-01' AND DATE '2079-06-05' EACH INTERVAL '1' DAY)";
    session.execute(request).unwrap();
    assert_eq!(segments(&database, "daily").len(), 3 * AMPS);
    let (text, rows, _) = reading(&mut session, "SELECT SUM(amount) FROM daily WHERE sold = '2024-01-07'");
    assert_says(&text, &["a single partition of"]);
    assert!(rows <= ALL_ROWS / 3, "{rows}");
}

#[test]
fn a_condition_on_the_year_or_the_day_reaches_the_partitions_of_a_timestamp() {
    let mut session = database(8, AMPLE_MEMORY).session();
    let request = "CREATE TABLE t (k INTEGER, moment TIMESTAMP) PRIMARY INDEX (k) PARTITION BY RANGE_N(moment BETWEEN
            TIMESTAMP '2020-01-01 00:00:00' AND TIMESTAMP '2023-12-31 23:59:59.999999' EACH INTERVAL '1' MONTH);
        INSERT INTO t VALUES (1, '2020-12-31 23:59:59.999999'), (2, '2021-01-01 00:00:00'), (3, '2021-12-31 23:59:59.999999'),
            (4, '2022-01-01 00:00:00')";
    session.execute(request).unwrap();
    for (condition, phrase, keys) in [
        ("EXTRACT(YEAR FROM moment) = 2021", "from 12 partitions", "2 3"),
        ("YEAR(moment) NOT IN (2021, 20000)", "from 36 partitions", "1 4"),
        ("YEAR(moment) < 2021 OR YEAR(moment) < -5", "from 12 partitions", "1"),
        ("CAST(moment AS DATE) IN ('2021-12-31', '2022-01-01')", "from 2 partitions", "3 4"),
    ] {
        let select = format!("SELECT k FROM t WHERE {condition} ORDER BY 1");
        assert_says(&analyze(&mut session, &select).0, &[phrase]);
        assert_eq!(query(&mut session, &select).join(" "), keys);
    }
}

#[test]
fn a_timestamp_with_a_zone_is_placed_and_sought_by_its_instant() {
    let mut session = database(8, AMPLE_MEMORY).session();
    let request = "CREATE TABLE t (k INTEGER, moment TIMESTAMP(0) WITH TIME ZONE) PRIMARY INDEX (k)
            PARTITION BY RANGE_N(moment BETWEEN TIMESTAMP '2024-01-01 00:00:00+00:00'
            AND TIMESTAMP '2024-12-31 23:59:59+00:00' EACH INTERVAL '1' MONTH);
        INSERT INTO t VALUES (1, TIMESTAMP '2024-02-01 01:00:00+05:00'), (2, TIMESTAMP '2024-01-31 23:00:00-05:00')";
    session.execute(request).unwrap();
    for (condition, phrase, found) in [
        ("< TIMESTAMP '2024-02-01 03:00:00+03:00'", "from a single partition", "1|1"),
        (">= TIMESTAMP '2024-01-31 20:00:00-04:00'", "from 11 partitions", "2|2"),
    ] {
        let select = format!("SELECT k, PARTITION FROM t WHERE moment {condition}");
        assert_says(&analyze(&mut session, &select).0, &[phrase]);
        assert_eq!(query(&mut session, &select), [found]);
    }
}

#[test]
fn an_equality_reads_one_band_on_each_amp_of_an_index_in_value_or_hash_order() {
    let (_database, mut session) = shop(AMPLE_MEMORY);
    for order in ["VALUES", "HASH"] {
        session.execute(&format!("CREATE INDEX own (amount) ORDER BY {order} (amount) ON sale")).unwrap();
        let select = "SELECT COUNT(*) FROM sale WHERE amount = 7";
        assert_eq!(query(&mut session, select), ["1200"]);
        assert!(reading(&mut session, select).1 < ALL_ROWS / 2, "{order}");
        session.execute("DROP INDEX own ON sale").unwrap();
    }
}
