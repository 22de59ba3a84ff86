//! Join indexes and hash indexes: when the optimizer reads them, and what keeping them current locks and reads.

mod changes;

use std::thread;

use rowhash_core::Code;
use rowhash_engine::{Database, Outcome, Session};

use crate::support::{AMPLE_MEMORY, database, int, load, query};

const AMPS: usize = 4;
const SALES: &str = "FROM sale s JOIN shop p ON s.shop = p.id";

/// 100 shops in 10 towns, and 20,000 sales.
fn shops() -> (Database, Session) {
    // Changes are then followed 4 MiB at a time.
    let database = database(AMPS, 64 << 20);
    let mut session = database.session();
    let request = "
        CREATE TABLE digit (d INTEGER NOT NULL);
        INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
        CREATE TABLE shop (id INTEGER NOT NULL, town INTEGER, name VARCHAR(9)) UNIQUE PRIMARY INDEX (id);
        INSERT INTO shop SELECT a.d * 10 + b.d, b.d, 'shop' || TRIM(a.d) FROM digit a, digit b;
        CREATE MULTISET TABLE sale (id INTEGER, shop INTEGER, buyer INTEGER, week INTEGER, price DECIMAL(7,2), tax INTEGER)
            PRIMARY INDEX (id);
        INSERT INTO sale SELECT n, n MOD 103, n * 7 MOD 5003, n MOD 52, n MOD 97 + 0.5, n MOD 11
            FROM (SELECT a.id * 200 + b.id * 2 + d AS n FROM shop a, shop b, digit WHERE d < 2) x";
    session.execute(request).unwrap();
    (database, session)
}

/// 200,000 sales. Fewer make one band on each AMP, and are scanned in less time than a second step takes to start.
fn large_shops() -> (Database, Session) {
    let (database, mut session) = shops();
    let more = "INSERT INTO sale SELECT id + d * 20000, shop, buyer + d * 5003, week, price, tax FROM sale, digit WHERE d > 0";
    session.execute(more).unwrap();
    (database, session)
}

/// Whether the plan reads index `ji`, and how many AMPs the query reads rows on.
fn plan(session: &mut Session, select: &str) -> (bool, usize) {
    let text = query(session, &format!("EXPLAIN {select}")).join(" ");
    let Some(Outcome::Rows(result)) = session.execute(&format!("EXPLAIN ANALYZE {select}")).unwrap().pop()
    else {
        panic!("not a query")
    };
    let first = &result.profile.unwrap().steps[0];
    (text.contains("DBC.ji"), first.read_per_amp.iter().filter(|&&rows| rows > 0).count())
}

/// Each query comes with whether it reads the index, and on how many AMPs its first step reads.
#[track_caller]
fn assert_plans(definition: &str, queries: &[(&str, bool, usize)]) {
    assert_plans_on(&shops().0, definition, queries);
}

#[track_caller]
fn assert_plans_on(database: &Database, definition: &str, queries: &[(&str, bool, usize)]) {
    let mut session = database.session();
    let answer = |session: &mut Session, select: &str| {
        let mut rows = query(session, select);
        rows.sort();
        rows
    };
    let before = Vec::from_iter(queries.iter().map(|(select, ..)| answer(&mut session, select)));
    session.execute(definition).unwrap();
    for (&(select, is_used, amps), rows) in queries.iter().zip(before) {
        assert_eq!(plan(&mut session, select), (is_used, amps), "{select}");
        assert_eq!(answer(&mut session, select), rows, "{select}");
    }
    assert!(database.check().unwrap().faults.is_empty());
}

#[test]
fn a_single_table_index_finds_rows_on_one_amp() {
    assert_plans(
        "CREATE JOIN INDEX ji AS SELECT buyer, price FROM sale PRIMARY INDEX (buyer)",
        &[
            ("SELECT price FROM sale WHERE buyer = 77", true, 1),
            ("SELECT buyer, SUM(price) FROM sale GROUP BY 1", true, AMPS),
            ("SELECT price, tax FROM sale WHERE buyer = 77", false, AMPS),
            ("SELECT price FROM sale WHERE id = 77", false, 1),
            ("SELECT SUM(price) FROM sale", false, AMPS),
        ],
    );
}

#[test]
fn missing_columns_are_fetched_by_row_id_if_the_rows_are_few() {
    let queries = [
        ("SELECT id, price, tax FROM sale WHERE buyer = 77", true, 1),
        ("SELECT MAX(id + price + tax) FROM sale WHERE buyer > 77", false, AMPS),
    ];
    let (database, mut session) = large_shops();
    assert_plans_on(
        &database,
        "CREATE JOIN INDEX ji AS SELECT (buyer), (week, ROWID) FROM sale",
        &queries[..1],
    );
    session.execute("DROP JOIN INDEX ji").unwrap();
    assert_plans_on(
        &database,
        "CREATE HASH INDEX ji (buyer) ON sale BY (buyer) ORDER BY HASH (buyer)",
        &queries,
    );
}

#[test]
fn an_index_in_value_order_or_partitions_serves_ranges_and_is_still_placed_by_hash() {
    let (database, mut session) = large_shops();
    let queries = [
        ("SELECT SUM(price) FROM sale WHERE week BETWEEN 3 AND 5", true, AMPS),
        ("SELECT price FROM sale WHERE buyer = 77", true, 1),
        ("SELECT SUM(price) FROM sale WHERE price < 9", false, AMPS),
    ];
    for storage in [
        "ORDER BY week PRIMARY INDEX (buyer)",
        "PRIMARY INDEX (buyer) PARTITION BY RANGE_N(week BETWEEN 0 AND 51 EACH 26)",
    ] {
        assert_plans_on(
            &database,
            &format!("CREATE JOIN INDEX ji AS SELECT buyer, week, price FROM sale {storage}"),
            &queries,
        );
        session.execute("DROP JOIN INDEX ji").unwrap();
    }
}

#[test]
fn a_multi_table_index_saves_its_join() {
    assert_plans(
        &format!("CREATE JOIN INDEX ji AS SELECT buyer, price, tax, name {SALES} PRIMARY INDEX (buyer)"),
        &[
            (&format!("SELECT name, price {SALES} WHERE buyer = 77"), true, 1),
            ("SELECT name FROM shop, digit, sale WHERE shop.id = shop AND d = tax AND buyer = 77", true, 1),
            (&format!("SELECT name, price {SALES} WHERE s.id = 77"), false, 1),
            // The sales of shops that do not exist are not in it.
            ("SELECT price FROM sale WHERE buyer = 77", false, AMPS),
        ],
    );
}

#[test]
fn an_outer_join_index_also_serves_the_inner_join_and_the_outer_table() {
    let outer = "FROM sale s LEFT JOIN shop p ON s.shop = p.id";
    assert_plans(
        &format!("CREATE JOIN INDEX ji AS SELECT buyer, price, p.id, name {outer}"),
        &[
            (&format!("SELECT name, price {outer} WHERE buyer = 707"), true, 1),
            (&format!("SELECT name, price {SALES} WHERE buyer = 707"), true, 1),
            ("SELECT price FROM sale WHERE buyer = 707", true, 1),
            (&format!("SELECT name, price {outer} AND town = 3 WHERE buyer = 707"), false, AMPS),
        ],
    );
}

#[test]
fn a_sparse_index_serves_the_queries_that_imply_its_condition() {
    assert_plans(
        "CREATE JOIN INDEX ji AS SELECT id, week, price FROM sale WHERE week >= 48",
        &[
            ("SELECT SUM(price) FROM sale WHERE week >= 48", true, AMPS),
            ("SELECT id FROM sale WHERE 49 < week AND price < 9", true, AMPS),
            ("SELECT id FROM sale WHERE week IN (48, 51) OR week = 50 AND price > 3", true, AMPS),
            ("SELECT id FROM sale WHERE week IN (47, 51)", false, AMPS),
            ("SELECT id FROM sale WHERE week > 46", false, AMPS),
            ("SELECT id FROM sale WHERE week = 50 OR price = 3.5", false, AMPS),
        ],
    );
}

#[test]
fn an_aggregate_index_is_rolled_up() {
    assert_plans(
        "CREATE JOIN INDEX ji AS SELECT shop, week, SUM(price) AS total, MAX(tax) AS most FROM sale GROUP BY 1, 2",
        &[
            ("SELECT week, SUM(price), COUNT(*) FROM sale WHERE shop = 7 GROUP BY 1", true, 1),
            ("SELECT week / 4, AVG(price), MAX(tax), COUNT(DISTINCT shop) FROM sale GROUP BY 1", true, AMPS),
            ("SELECT COUNT(*), COUNT(week), SUM(price) FROM sale WHERE week > 99", true, AMPS),
            (&format!("SELECT town, SUM(price) {SALES} GROUP BY 1"), true, AMPS),
            ("SELECT week, MIN(tax) FROM sale GROUP BY 1", false, AMPS),
            ("SELECT week, SUM(price) FROM sale WHERE tax = 3 GROUP BY 1", false, AMPS),
            ("SELECT week, SUM(price) FROM sale WHERE id = 7 GROUP BY 1", false, 1),
        ],
    );
}

#[test]
fn an_index_with_no_primary_index_is_read_if_it_is_smaller() {
    assert_plans(
        "CREATE JOIN INDEX ji AS SELECT week, price, ROWID AS r FROM sale WHERE week < 5 NO PRIMARY INDEX PARTITION BY COLUMN",
        &[
            ("SELECT SUM(price) FROM sale WHERE week < 3", true, AMPS),
            ("SELECT price FROM sale WHERE week < 3 AND id = 1", false, 1),
        ],
    );
}

fn with_totals() -> (Database, Session) {
    let (database, mut session) = shops();
    let index = format!("CREATE JOIN INDEX ji AS SELECT town, SUM(price) AS total {SALES} GROUP BY 1");
    session.execute(&index).unwrap();
    (database, session)
}

#[test]
fn a_change_to_one_row_locks_only_its_partners_and_its_group() {
    let (database, mut writer) = with_totals();
    let mut other = database.session();
    let mut would_wait = |request: &str| {
        let outcome = other.execute(&format!("BT; {request}"));
        other.execute("ROLLBACK").unwrap();
        outcome.inspect_err(|error| assert_eq!(error.code(), Code::LockNotAvailable, "{error}")).is_err()
    };
    writer.execute("BT; LOCKING ROW FOR ACCESS INSERT INTO sale VALUES (-1, 7, 0, 0, 1, 0)").unwrap();
    let insert =
        |shop| format!("LOCKING ROW FOR READ NOWAIT INSERT INTO sale VALUES (-2, {shop}, 0, 0, 1, 0)");
    assert!(!would_wait(&insert(8)) && would_wait(&insert(17)));
    let rename = |shop| format!("LOCKING ROW FOR READ NOWAIT UPDATE shop SET name = 'x' WHERE id = {shop}");
    assert!(!would_wait(&rename(8)) && would_wait(&rename(7)));

    // A modifier on the tables holds for the index that stands for them.
    let totals = format!("SELECT town, SUM(price) {SALES} GROUP BY 1");
    assert!(would_wait(&format!("LOCKING ROW FOR READ NOWAIT {totals}")));
    assert!(!would_wait(&format!("LOCKING sale FOR ACCESS NOWAIT LOCKING shop FOR ACCESS {totals}")));
    assert!(would_wait(&format!("LOCKING sale FOR ACCESS NOWAIT {totals}")));
}

#[test]
fn rival_writers_keep_an_index_right_and_access_readers_see_it_whole() {
    let (database, mut session) = with_totals();
    let total = format!("LOCKING ROW FOR ACCESS SELECT SUM(price) {SALES}");
    let expected = query(&mut session, &total);
    assert!(plan(&mut session, &total).0);
    // No transaction changes the total.
    let write = |number: i32| {
        let mut session = database.session();
        for turn in 0..30 {
            let (id, shop) = (100_000 + number * 100 + turn, (number * 31 + turn * 7) % 100);
            let request = match turn % 5 {
                0 => format!("UPDATE shop SET town = {} WHERE id = {shop}", turn % 12),
                1 => format!("UPDATE sale SET shop = {shop} WHERE id = {}", turn % 7),
                _ => format!(
                    "INSERT INTO sale VALUES ({id}, {shop}, 0, 0, 5, 0); INSERT INTO sale VALUES ({id}, 3, 0, 0, -5, 0)"
                ),
            };
            while let Err(error) = session.execute(&request) {
                assert_eq!(error.code(), Code::Deadlock, "{error}");
            }
        }
    };
    thread::scope(|scope| {
        let writers = Vec::from_iter((0..3).map(|number| scope.spawn(move || write(number))));
        while !writers.iter().all(|writer| writer.is_finished()) {
            assert_eq!(query(&mut session, &total), expected);
        }
    });
    assert!(database.check().unwrap().faults.is_empty());
}

#[test]
fn large_changes_and_loads_are_followed_a_batch_at_a_time() {
    let (database, mut session) = large_shops();
    let indexes = format!(
        "CREATE JOIN INDEX ji AS SELECT town, week, SUM(price) AS total, MAX(buyer) AS last_buyer, SUM(tax + s.id) AS mixed {SALES} GROUP BY 1, 2;
        CREATE JOIN INDEX sparse AS SELECT buyer, name, s.ROWID {SALES} WHERE tax = 3;
        CREATE JOIN INDEX idle AS SELECT p.id, s.price FROM shop p LEFT JOIN sale s ON s.shop = p.id AND s.id < 150"
    );
    session.execute(&indexes).unwrap();
    let changes = "UPDATE sale SET price = price + 1, shop = shop + 1 WHERE week < 12;
        DELETE sale WHERE buyer > 49000 OR id < 70; UPDATE shop SET name = 'new', town = 3 WHERE id < 2";
    session.execute(changes).unwrap();
    let sale = database.table("sale").unwrap();
    let rows =
        Vec::from_iter((0..2000).map(|n| vec![int(n), int(n % 100), int(n), int(60), int(150), int(3)]));
    load(&database, &sale, &rows).unwrap();
    assert!(database.check().unwrap().faults.is_empty());
    let loaded = format!("SELECT COUNT(*), SUM(price) {SALES} WHERE week = 60");
    assert!(plan(&mut session, &loaded).0);
    assert_eq!(query(&mut session, &loaded), ["2000|3000.00"]);
}

#[test]
fn a_kept_plan_follows_an_index_that_is_made_later() {
    let (database, mut session) = shops();
    let mut insert = session.prepare("INSERT INTO sale VALUES (1, 1, 1, 1, 1, 1)").unwrap();
    session.run(&mut insert, &[]).unwrap();
    database
        .session()
        .execute("CREATE JOIN INDEX ji AS SELECT tax, COUNT(*) AS n FROM sale GROUP BY 1")
        .unwrap();
    session.run(&mut insert, &[]).unwrap();
    assert!(plan(&mut session, "SELECT COUNT(*) FROM sale").0);
    assert_eq!(query(&mut session, "SELECT COUNT(*) FROM sale"), ["20002"]);
}

#[test]
fn a_restore_fills_indexes_for_the_new_row_ids() {
    let (_database, mut session) = with_totals();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("backup").display().to_string();
    let prepare = "CREATE HASH INDEX by_buyer (buyer) ON sale BY (buyer) ORDER BY HASH;
        INSERT INTO sale SELECT id, 1, 77, 1, 1, 1 FROM sale WHERE id < 9; DELETE sale WHERE id < 9 AND buyer <> 77";
    session.execute(prepare).unwrap();
    session.execute(&format!("BACKUP TO '{path}'")).unwrap();
    let restored = database(3, AMPLE_MEMORY);
    let mut other = restored.session();
    other.execute(&format!("RESTORE FROM '{path}'")).unwrap();
    for select in
        [&format!("SELECT town, SUM(price) {SALES} GROUP BY 1"), "SELECT id, tax FROM sale WHERE buyer = 77"]
    {
        let select = format!("{select} ORDER BY 1, 2");
        assert_eq!(query(&mut other, &select), query(&mut session, &select));
    }
    other.execute("DELETE sale WHERE buyer = 77").unwrap();
    assert!(restored.check().unwrap().faults.is_empty());
}

#[test]
fn an_index_tells_nothing_of_tables_that_the_user_may_not_read() {
    let database = database(2, AMPLE_MEMORY);
    let mut session = database.session();
    let setup = "CREATE TABLE secret (k INTEGER, v INTEGER); INSERT INTO secret VALUES (1, 4242);
        CREATE USER ann AS PASSWORD = 'a long secret' PERM = 1e8; GRANT SELECT, INDEX ON secret TO ann";
    session.execute(setup).unwrap();
    let mut ann = database.session_of("ann", Default::default()).unwrap();
    let own = "CREATE TABLE guess (k INTEGER);
        CREATE JOIN INDEX ji AS SELECT v FROM guess JOIN DBC.secret ON guess.k = secret.k;
        CREATE GLOBAL TEMPORARY TRACE TABLE steps (vproc BYTE(2), seq INTEGER, what VARCHAR(99)) ON COMMIT PRESERVE ROWS";
    ann.execute(own).unwrap();
    ann.execute("SET SESSION FUNCTION TRACE USING '' FOR TABLE steps").unwrap();
    let traced = |ann: &mut Session| {
        ann.execute("DELETE FROM steps").unwrap();
        ann.execute("INSERT INTO guess VALUES (1)").unwrap();
        query(ann, "SELECT COUNT(*) FROM steps WHERE what LIKE '%ann.ji%'")
    };
    assert_eq!(traced(&mut ann), ["1"]);
    ann.execute("COLLECT STATISTICS COLUMN v ON ji").unwrap();
    assert!(query(&mut ann, "SHOW STATISTICS VALUES ON ji").concat().contains("4242"));

    ann.execute("DELETE FROM guess").unwrap();
    session.execute("REVOKE SELECT ON secret FROM ann").unwrap();
    assert_eq!(traced(&mut ann), ["0"]);
    for request in ["SHOW STATISTICS VALUES ON ji", "COLLECT STATISTICS COLUMN (v / 2) AS half ON ji"] {
        assert_eq!(ann.execute(request).unwrap_err().code(), Code::NoRight, "{request}");
    }
}

#[test]
fn making_an_index_takes_rights_on_its_tables_and_using_it_takes_none() {
    let (database, mut session) = with_totals();
    session
        .execute(
            "CREATE USER ann AS PASSWORD = 'a long secret' PERM = 1e8; GRANT SELECT, INSERT ON sale TO ann",
        )
        .unwrap();
    let mut ann = database.session_of("ann", Default::default()).unwrap();
    let create = "CREATE JOIN INDEX ann.own AS SELECT buyer FROM DBC.sale";
    assert_eq!(ann.execute(create).unwrap_err().code(), Code::NoRight);
    assert_eq!(ann.execute("DROP JOIN INDEX DBC.ji").unwrap_err().code(), Code::NoRight);
    ann.execute("INSERT INTO DBC.sale VALUES (1, 1, 1, 1, 1, 1)").unwrap();
    session.execute("GRANT INDEX ON sale TO ann").unwrap();
    ann.execute(create).unwrap();
    session.execute("DELETE USER ann").unwrap();
    assert_eq!(
        query(&mut session, "SELECT JoinIdxName FROM DBC.JoinIndicesV WHERE TableName = 'sale'"),
        ["ji"]
    );
    assert!(database.check().unwrap().faults.is_empty());
}
