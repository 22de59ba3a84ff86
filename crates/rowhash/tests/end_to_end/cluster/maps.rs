//! FALLBACK, maps and the views of the cluster.

use rowhash::Remote;

use super::support::{Cluster, connect, eventually, lines};

const DAYS: &str = "SELECT day_of_year AS k FROM Sys_Calendar.CALENDAR WHERE year_of_calendar = 2021";

fn error(session: &mut Remote, request: &str) -> Option<u16> {
    lines(session, request).err().map(|error| error.number())
}

#[test]
fn the_views_tell_what_outlasts_a_node() {
    let mut cluster = Cluster::start(&[2, 2, 2]);
    cluster.sql(
        0,
        "CREATE DATABASE bare AS PERM = 1e8, NO FALLBACK; CREATE MAP single FROM TD_Map1 SPARSE AMPCOUNT = 1",
    );
    for table in ["bare.inherited", "bare.protected", "exposed", "small, MAP = single"] {
        cluster.sql(1, &format!("CREATE TABLE {table} AS ({DAYS}) WITH DATA"));
    }
    cluster.sql(2, "ALTER TABLE bare.protected, FALLBACK; ALTER TABLE exposed, NO FALLBACK");

    let home = "SELECT NodeNo FROM DBC.TableSizeV JOIN DBC.AMPsV ON Vproc = AMPNo WHERE TableName = 'small'";
    let [number] = &cluster.sql(2, home)[..] else { panic!("the table is not on one AMP") };
    let lost = number.parse::<usize>().unwrap() - 1;
    let mut session = cluster.connect((lost + 1) % 3);
    cluster.kill(lost);
    let down = "SELECT NodeNo, Address, ActingAMPs FROM DBC.NodesV WHERE State = 'DOWN'";
    let shown = eventually("the node's fencing", || lines(&mut session, down).ok()?.pop());
    assert_eq!(shown, format!("{number}|{}|0", cluster.address(lost)));
    let mut sql = |request: &str| lines(&mut session, request).unwrap();
    assert_eq!(
        sql("SELECT ActingCopy, PrimaryState, COUNT(*) FROM DBC.AMPsV GROUP BY 1, 2 ORDER BY 1"),
        ["FALLBACK|DOWN|2", "PRIMARY|ONLINE|4"]
    );
    assert_eq!(
        sql("SELECT TableName, COUNT(NULLIF(CurrentPerm, 0)) FROM DBC.TableSizeV GROUP BY 1 ORDER BY 1"),
        ["exposed|4", "inherited|4", "protected|6", "small|1"]
    );
    assert_eq!(sql("SELECT COUNT(*) FROM DBC.SessionInfoV WHERE SessionNo = SESSION"), ["1"]);
    assert_eq!(sql("SELECT Phase FROM DBC.ReconfigStatusV WHERE Kind = 'Reconfiguration'"), ["Done"]);
    assert_eq!(sql("SELECT SUM(s.k) FROM small s JOIN bare.protected p ON s.k = p.k"), ["66795"]);
    for table in ["bare.inherited", "exposed"] {
        assert_eq!(error(&mut session, &format!("SELECT COUNT(*) FROM {table}")), Some(9921));
    }

    cluster.restart(lost);
    let unwell = "SELECT 1 FROM DBC.AMPsV WHERE PrimaryState <> 'ONLINE' OR FallbackState <> 'ONLINE'";
    eventually("the node's return", || lines(&mut session, unwell).ok().filter(Vec::is_empty));
    assert_eq!(cluster.sql(lost, "SELECT SUM(k) FROM exposed"), ["66795"]);
}

#[test]
fn a_session_is_seen_and_aborted_from_any_node() {
    let cluster = Cluster::start(&[1, 1]);
    let [mut near, mut far] = [0, 1].map(|node| cluster.connect(node));
    let [of_near, of_far] = [&mut near, &mut far].map(|it| lines(it, "SELECT SESSION").unwrap().remove(0));
    assert_ne!(of_near, of_far);
    lines(
        &mut near,
        "CREATE GLOBAL TEMPORARY TABLE g (k INTEGER) ON COMMIT PRESERVE ROWS; CREATE TABLE t (k INTEGER)",
    )
    .unwrap();
    lines(&mut far, "INSERT INTO g VALUES (1)").unwrap();
    lines(&mut far, "BT; INSERT INTO t VALUES (1)").unwrap();

    let listed = format!(
        "SELECT NodeNo, InTransaction FROM DBC.SessionInfoV WHERE SessionNo IN ({of_near}, {of_far}) ORDER BY 1"
    );
    assert_eq!(lines(&mut near, &listed).unwrap(), ["1|N", "2|Y"]);
    let held = "SELECT COUNT(*) FROM DBC.DiskSpaceV WHERE CurrentTemp > 0";
    assert_eq!(lines(&mut near, held).unwrap(), ["1"]);
    assert_eq!(error(&mut near, "DROP TABLE g"), Some(5343));

    cluster.sql(0, "CREATE USER ann AS PERM = 0, PASSWORD = 'tests'");
    let mut ann = connect(&cluster.url(0).replace("dbc:", "ann:")).unwrap();
    let abort = format!("ABORT SESSION {of_far}");
    assert_eq!(lines(&mut ann, "SELECT UserName FROM DBC.SessionInfoV").unwrap(), ["ann"]);
    assert_eq!(lines(&mut ann, "SELECT COUNT(*), COUNT(Address) FROM DBC.NodesV").unwrap(), ["2|0"]);
    assert_eq!(error(&mut ann, &abort), Some(3523));

    lines(&mut near, &abort).unwrap();
    assert_eq!(lines(&mut near, "SELECT COUNT(*) FROM t").unwrap(), ["0"]);
    assert!(error(&mut far, "ET").is_some());
    eventually("the session's end", || (error(&mut near, &abort) == Some(9911)).then_some(()));
    eventually("the end of its rows", || lines(&mut near, "DROP TABLE g").ok());
}
