//! BACKUP and RESTORE on one node.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use rowhash_core::{BucketBits, Code, Result};
use rowhash_engine::{Database, Options};
use tempfile::tempdir;

use super::bank::{self, Teller};
use crate::support::{AMPLE_MEMORY, TINY_MEMORY, database, options, query};

const SHOP: &str = r#"
    CREATE ROLE clerks;
    CREATE USER ann AS PERM = 50000000, PASSWORD = secret, DEFAULT ROLE = clerks;
    CREATE DATABASE shop FROM ann AS PERM = 40000000;
    CREATE USER bob AS PERM = 0, PASSWORD = other;
    CREATE MAP few FROM TD_MAP1 SPARSE AMPCOUNT = 1;
    CREATE TABLE shop.kinds, MAP = few (kind CHAR(3) NOT NULL PRIMARY KEY);
    CREATE TABLE shop.items (
        id INTEGER GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY 10), code BIGINT NOT NULL,
        kind CHAR(3) REFERENCES shop.kinds (kind), price DECIMAL(38, 2) CHECK (price >= 0), ratio FLOAT,
        note VARCHAR(200) CHARACTER SET UNICODE, made TIMESTAMP(0) WITH TIME ZONE, tag VARBYTE(4)
    ) PRIMARY INDEX (id) UNIQUE INDEX (code);
    CREATE MULTISET TABLE twins, NO FALLBACK (a INTEGER) NO PRIMARY INDEX;
    CREATE TABLE unfilled (a INTEGER);
    CREATE GLOBAL TEMPORARY TABLE scratch (a INTEGER) ON COMMIT PRESERVE ROWS;
    CREATE VOLATILE TABLE fleeting (a INTEGER);
    CREATE VIEW shop.cheap AS SELECT code FROM shop.items WHERE price < 3;
    CREATE MACRO shop.find (wanted BIGINT) AS (SELECT kind FROM shop.items WHERE code = :wanted;);
    COMMENT ON TABLE shop.items IS 'What is for sale';
    GRANT SELECT ON shop.items TO clerks; GRANT clerks TO ann; GRANT clerks TO bob; GRANT SELECT ON twins TO PUBLIC;
    INSERT INTO shop.kinds VALUES ('nut'), ('pin');
    INSERT INTO shop.items (code, kind, price, ratio, note)
        SELECT day_of_calendar, 'nut', day_of_calendar, day_of_calendar / 7e0, 'Größe ' || TRIM(day_of_calendar)
        FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 20000;
    INSERT INTO shop.items (code, kind, price, made, tag)
        VALUES (0, 'pin', 123456789012345678901234567890.12, TIMESTAMP '2020-01-02 03:04:05+05:30', '00FF'XB);
    DELETE shop.items WHERE code MOD 10 = 3;
    UPDATE shop.items SET ratio = NULL WHERE code MOD 2 = 0;
    INSERT INTO twins VALUES (1), (1), (NULL);
    COLLECT STATISTICS COLUMN (kind, ratio) ON shop.items;
    INSERT INTO scratch VALUES (1)"#;

fn run(database: &Database, words: &str, folder: &Path) -> Result<()> {
    database.session().execute(&format!("{words} '{}'", folder.display())).map(drop)
}

fn code(database: &Database, request: &str) -> Code {
    database.session().execute(request).unwrap_err().code()
}

fn shop() -> Database {
    let database = database(3, AMPLE_MEMORY);
    database.session().execute(SHOP).unwrap();
    database
}

fn everything(database: &Database) -> Vec<Vec<String>> {
    let requests = [
        "SELECT * FROM shop.items ORDER BY code",
        "SELECT * FROM shop.kinds ORDER BY 1",
        "SELECT * FROM twins ORDER BY 1",
        "SELECT * FROM unfilled",
        "SELECT * FROM scratch",
        "SELECT * FROM shop.cheap ORDER BY 1",
        "EXEC shop.find (0)",
        "SHOW TABLE shop.items",
        "SHOW TABLE shop.kinds",
        "SHOW TABLE twins",
        "SHOW STATISTICS VALUES ON shop.items",
        "SELECT DatabaseName, TableName, TableKind, CreatorName, CreateTimeStamp, CommentString FROM DBC.TablesV ORDER BY 1, 2",
        "SELECT DatabaseName, OwnerName, PermSpace FROM DBC.DatabasesV ORDER BY 1",
        "SELECT * FROM DBC.AllRightsV ORDER BY 1, 2, 3, 4, 5",
        "SELECT * FROM DBC.RoleMembersV ORDER BY 1, 2",
    ];
    requests.map(|request| query(&mut database.session(), request)).into()
}

#[test]
fn a_restore_onto_another_shape_gives_everything_back() {
    let (old, scratch) = (shop(), tempdir().unwrap());
    let (folder, directory) = (scratch.path().join("backups/monday"), scratch.path().join("new"));
    run(&old, "BACKUP TO", &folder).unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&folder), 0o700);
    assert!(folder.read_dir().unwrap().all(|file| mode(&file.unwrap().path()) == 0o600));

    let shape = Options { bucket_bits: Some(BucketBits::Twenty), ..options(7, 8 * TINY_MEMORY) };
    let new = Database::open(&directory, &shape).unwrap();
    // It has used the backup's ids, and has a right that the backup lacks.
    let past =
        "CREATE TABLE t (a INTEGER GENERATED ALWAYS AS IDENTITY); INSERT INTO t VALUES (1); DROP TABLE t";
    new.session().execute(&format!("{past}; GRANT SELECT ON dbc TO PUBLIC")).unwrap();
    run(&new, "RESTORE FROM", &folder).unwrap();
    drop(new);
    let new = Database::open(&directory, &Options::default()).unwrap();
    assert!(everything(&new) == everything(&old));
    let checked = new.check().unwrap();
    assert_eq!((checked.rows, checked.faults.len()), (18_001 + 2 + 3, 0));
    assert_eq!(new.survey("shop.items").unwrap().stats().columns[2].distinct, 2);

    let insert = |values: &str| format!("INSERT INTO shop.items (code, kind, price) VALUES ({values})");
    let refused = ["1, 'nut', 1", "-1, 'axe', 1", "-1, 'nut', -1"].map(|values| code(&new, &insert(values)));
    assert_eq!(
        refused,
        ["1, 'nut', 1", "-1, 'axe', 1", "-1, 'nut', -1"].map(|values| code(&old, &insert(values)))
    );
    new.session().execute(&insert("-1, 'nut', 1")).unwrap();
    assert_eq!(query(&mut new.session(), "SELECT code FROM shop.items WHERE id > 200010"), ["-1"]);

    assert_eq!(new.verifier("ann"), old.verifier("ann"));
    let mut bob = new.session_of("bob", Default::default()).unwrap();
    assert_eq!(query(&mut bob, "SELECT COUNT(*) FROM shop.items"), ["18002"]);
    assert!(bob.execute("SELECT * FROM shop.kinds").is_err());
}

#[test]
fn dbc_keeps_its_password_and_gets_the_old_one_only_if_it_has_none() {
    let ([old, guarded, bare], folder) =
        ([1, 2, 3].map(|amps| database(amps, AMPLE_MEMORY)), tempdir().unwrap());
    old.set_password("dbc", "old").unwrap();
    guarded.set_password("dbc", "new").unwrap();
    let own = guarded.verifier("dbc");
    run(&old, "BACKUP TO", folder.path()).unwrap();
    [&guarded, &bare].into_iter().for_each(|new| run(new, "RESTORE FROM", folder.path()).unwrap());
    assert_eq!([guarded.verifier("dbc"), bare.verifier("dbc")], [own, old.verifier("dbc")]);
}

#[test]
fn a_backup_replaces_nothing_and_only_dbc_makes_one() {
    let scratch = tempdir().unwrap();
    let [directory, full, file, new] =
        ["db", "full", "full/file", "new"].map(|name| scratch.path().join(name));
    let database = Database::open(&directory, &options(2, AMPLE_MEMORY)).unwrap();
    fs::create_dir(&full).unwrap();
    fs::write(&file, "kept").unwrap();
    for path in [&full, &file, &directory, &directory.join("amp-9/inner")] {
        assert_eq!(run(&database, "BACKUP TO", path).unwrap_err().code(), Code::BadInput);
    }
    assert_eq!((fs::read(&file).unwrap(), full.read_dir().unwrap().count()), (b"kept".into(), 1));
    assert!(!directory.join("amp-9").exists());

    database
        .session()
        .execute("CREATE USER ann AS PERM = 0, PASSWORD = secret; GRANT ALL ON dbc TO ann")
        .unwrap();
    for words in ["BACKUP TO", "RESTORE FROM"] {
        let refused = database
            .session_of("ann", Default::default())
            .unwrap()
            .execute(&format!("{words} '{}'", new.display()));
        assert_eq!((refused.unwrap_err().code(), new.exists()), (Code::NoRight, false));
    }
}

#[test]
fn a_restore_needs_an_empty_database() {
    let (database, folder) = (database(2, AMPLE_MEMORY), tempdir().unwrap());
    run(&database, "BACKUP TO", folder.path()).unwrap();
    let things = [
        ("TABLE", "(a INTEGER)"),
        ("VIEW", "AS SELECT 1 AS a"),
        ("DATABASE", "AS PERM = 0"),
        ("ROLE", ""),
        ("MAP", "FROM TD_MAP1 SPARSE AMPCOUNT = 1"),
    ];
    for (kind, rest) in things {
        database.session().execute(&format!("CREATE {kind} thing {rest}")).unwrap();
        let error = run(&database, "RESTORE FROM", folder.path()).unwrap_err();
        assert!(error.code() == Code::DatabaseNotEmpty && error.to_string().contains("\"thing\""), "{error}");
        database.session().execute(&format!("DROP {kind} thing")).unwrap();
    }
    run(&database, "RESTORE FROM", folder.path()).unwrap();
}

#[test]
fn a_damaged_or_unfinished_backup_is_refused_by_name_and_leaves_nothing() {
    let (folder, new) = (tempdir().unwrap(), database(2, AMPLE_MEMORY));
    let refusal = || {
        let error = run(&new, "RESTORE FROM", folder.path()).unwrap_err().to_string();
        assert!(new.tables().is_empty() && new.verifier("ann").is_none() && new.check().unwrap().rows == 0);
        error
    };
    assert!(refusal().contains("is not a backup"));
    run(&shop(), "BACKUP TO", folder.path()).unwrap();
    let files: Vec<_> = folder.path().read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 4);
    for path in files {
        let (bytes, name) = (fs::read(&path).unwrap(), path.display().to_string());
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        for bad in [&flipped, &bytes[..bytes.len() - 1], &[&bytes[..], &[0]].concat()] {
            fs::write(&path, bad).unwrap();
            assert!(refusal().contains(&format!("{name} is damaged")));
        }
        fs::rename(&path, path.with_extension("new")).unwrap();
        assert!(refusal().contains(if name.ends_with("manifest") {
            "never finished"
        } else {
            "it is missing"
        }));
        fs::write(&path, bytes).unwrap();
    }
    run(&new, "RESTORE FROM", folder.path()).unwrap();
}

#[test]
fn a_backup_waits_for_no_lock_and_has_no_uncommitted_row() {
    let ([old, new], folder) = ([2, 3].map(|amps| database(amps, AMPLE_MEMORY)), tempdir().unwrap());
    let mut writer = old.session();
    writer.execute("CREATE TABLE t (a INTEGER); INSERT INTO t VALUES (1)").unwrap();
    writer
        .execute("BT; LOCKING TABLE t FOR EXCLUSIVE INSERT INTO t VALUES (2); CREATE TABLE u (a INTEGER)")
        .unwrap();
    run(&old, "BACKUP TO", folder.path()).unwrap();
    run(&new, "RESTORE FROM", folder.path()).unwrap();
    assert_eq!((query(&mut new.session(), "SELECT a FROM t"), new.tables().len()), (vec!["1".into()], 1));
}

#[test]
fn a_backup_beside_transfers_is_of_one_moment() {
    let old = Database::temporary(&bank::options()).unwrap();
    bank::create(&old);
    let (committed, is_done) = (AtomicI64::new(0), AtomicBool::new(false));
    let back_up = |round: usize| {
        let (folder, new) = (tempdir().unwrap(), database(round % 5 + 1, AMPLE_MEMORY));
        let before = committed.load(Ordering::SeqCst);
        run(&old, "BACKUP TO", folder.path()).unwrap();
        run(&new, "RESTORE FROM", folder.path()).unwrap();
        assert!(bank::audit(&new).len() as i64 >= before);
    };
    let work = |thread: u64| {
        if thread == 0 {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (0..8).for_each(back_up)));
            is_done.store(true, Ordering::SeqCst);
            return outcome.unwrap();
        }
        let mut teller = Teller::new(&old, thread);
        for id in (1_000_000 * thread as i64..).take_while(|_| !is_done.load(Ordering::SeqCst)) {
            teller.transfer(id);
            committed.fetch_add(1, Ordering::SeqCst);
        }
    };
    bank::contend(&old, 3, work, || ());
}

#[test]
fn a_table_of_many_pieces_restores_with_less_memory_than_it_takes() {
    let (old, new, folder) = (database(1, AMPLE_MEMORY), database(3, 4 * TINY_MEMORY), tempdir().unwrap());
    let request = "CREATE MULTISET TABLE t (k INTEGER, n INTEGER, note VARCHAR(1000));
        INSERT INTO t SELECT day_of_calendar MOD 2, day_of_calendar, RPAD(TRIM(day_of_calendar), 700, 'x')
        FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 30000;
        DELETE t WHERE n MOD 3 = 0";
    old.session().execute(request).unwrap();
    run(&old, "BACKUP TO", folder.path()).unwrap();
    run(&new, "RESTORE FROM", folder.path()).unwrap();
    let sound =
        "SELECT COUNT(*), SUM(CAST(n AS BIGINT)) FROM t WHERE note = RPAD(TRIM(n), 700, 'x') AND k = n MOD 2";
    assert_eq!(query(&mut new.session(), sound), ["20000|300000000"]);
}
