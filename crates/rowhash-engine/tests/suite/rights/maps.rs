//! The rights to maps, and to the statements and views of the whole system.

use super::*;

const MAP: &str = "CREATE MAP small FROM TD_Map1 SPARSE AMPCOUNT = 1";
const TABLE: &str = "CREATE TABLE ann.little, MAP = small (k INTEGER)";

#[test]
fn only_dbc_reconfigures_backs_up_and_restores() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, "GRANT ALL ON dbc TO ann WITH GRANT OPTION; GRANT MONITOR PRIVILEGES TO ann");
    for request in ["ALTER SYSTEM RECONFIGURE AMPS 3", "BACKUP TO 'folder'", "RESTORE FROM 'folder'"] {
        refused(&mut logon(&database, "ann"), request, 3523);
    }
    dbc.set_read_only(true);
    refused(&mut dbc, "RESTORE FROM 'folder'", 9919);
}

#[test]
fn a_map_serves_and_shows_only_to_those_who_were_granted_it() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, MAP);
    let uses = [
        TABLE,
        "ALTER TABLE own, MAP = small",
        "SHOW MAP small",
        "SELECT HASHAMP(1 MAP = small COLOCATE USING c)",
    ];
    let listed =
        || query(&mut logon(&database, "ann"), "SELECT COUNT(*) FROM DBC.MapsV WHERE MapName = 'small'");
    for grantee in ["ann", "inner_team", "PUBLIC"] {
        assert_eq!((uses.map(|it| attempt(&database, it)), listed()), ([Some(3523); 4], vec!["0".into()]));
        run(&mut dbc, &format!("GRANT MAP small TO {grantee}"));
        assert_eq!((uses.map(|it| attempt(&database, it)), listed()), ([None; 4], vec!["1".into()]));
        assert_eq!(attempt(&database, "GRANT MAP small TO bob"), Some(3523));
        run(&mut dbc, &format!("REVOKE MAP small FROM {grantee}"));
    }
    assert_eq!(attempt(&database, "CREATE TABLE tiny, MAP = TD_1AmpSparseMap_1Node (k INTEGER)"), None);

    // A table stays on its map, but its copy does not go there.
    run(&mut dbc, TABLE);
    let mut ann = logon(&database, "ann");
    run(
        &mut ann,
        "ALTER TABLE little, MAP = small COLOCATE USING other; CREATE TABLE twin AS little WITH DATA",
    );
    assert_eq!(query(&mut ann, "SELECT MapName FROM DBC.TablesV WHERE TableName = 'twin'"), ["TD_MAP1"]);
}

#[test]
fn a_map_is_its_creators_to_grant_and_its_grants_go_with_it() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Database::open(directory.path(), &options(2, AMPLE_MEMORY)).unwrap();
    let database = open();
    let mut dbc = database.session();
    run(&mut dbc, SCHEMA);
    let mut bob = logon(&database, "bob");
    refused(&mut bob, MAP, 3523);
    run(&mut dbc, "GRANT CREATE MAP TO bob");
    run(&mut bob, &format!("{MAP}; GRANT MAP small TO ann"));
    refused(&mut bob, "DROP MAP small", 3523);
    drop((bob, dbc, database));
    // First from the log, and then from a checkpoint.
    for _ in 0..2 {
        let database = open();
        assert_eq!(attempt(&database, TABLE), None);
        database.checkpoint().unwrap();
    }
    let database = open();
    run(&mut database.session(), &format!("DROP MAP small; {MAP}"));
    assert_eq!(attempt(&database, TABLE), Some(3523));
}

#[test]
fn a_map_is_not_dropped_from_under_a_table_that_has_yet_to_commit() {
    let (database, mut dbc) = warehouse();
    run(&mut dbc, MAP);
    run(&mut dbc, &format!("BT; {TABLE}"));
    let mut other = database.session();
    std::thread::scope(|scope| {
        let dropping = scope.spawn(|| refused(&mut other, "DROP MAP small", 9924));
        let mut watcher = database.session();
        while !dropping.is_finished()
            && query(&mut watcher, "SELECT 1 FROM DBC.SessionInfoV WHERE State = 'BLOCKED'").is_empty()
        {
            std::thread::yield_now();
        }
        run(&mut dbc, "ET");
    });
}
