//! FastLoad and BTEQ's imports, whose rows go to other nodes.

use super::support::Cluster;

#[test]
fn a_job_that_is_paused_on_one_node_is_ended_on_another() {
    let cluster = Cluster::start(&[2, 1, 2]);
    cluster.sql(0, "CREATE TABLE t, FALLBACK (k INTEGER, v INTEGER) UNIQUE PRIMARY INDEX (k)");
    let records =
        |keys: std::ops::Range<u32>, v: &str| keys.map(|k| format!("{k}|{v}\n")).collect::<String>();
    cluster.sandbox.write("a", records(0..1000, "1") + &records(0..7, "x"));
    cluster.sandbox.write("b", records(900..950, "2") + &records(980..1500, "1"));
    cluster.sandbox.write("c", records(1400..2000, "3"));
    let run = |program, node, script: &str| cluster.sandbox.pipe(&[program, &cluster.url(node)], script);
    let job = |file| {
        format!("SET RECORD VARTEXT; DEFINE FILE={file}; BEGIN LOADING t ERRORFILES e1, e2; INSERT t.*;")
    };
    assert_eq!(run("fastload", 0, &job("a")).status, Some(4));
    run("bteq", 2, "SELECT * FROM t;").said("Failure 2652");
    run("fastload", 1, &(job("b") + "END LOADING;")).succeeded();
    let count = |table: &str| cluster.sql(2, &format!("SELECT COUNT(*) FROM {table}")).concat();
    assert_eq!(["t", "e1", "e2"].map(count), ["1500", "7", "50"]);

    let import = ".IMPORT VARTEXT FILE=c\n.REPEAT *\nUSING (k VARCHAR(9), v VARCHAR(9)) INSERT t (:k, :v);";
    assert_eq!(run("bteq", 1, import).stderr.matches("Failure 2801").count(), 100);
    assert_eq!(count("t"), "2000");
}
