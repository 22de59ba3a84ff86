//! Procedures that are running when the cluster changes.

use super::support::{Cluster, eventually, lines};

#[test]
fn a_procedure_does_each_statement_once_across_new_epochs() {
    let mut cluster = Cluster::start(&[1, 1]);
    cluster.sql(0, "CREATE MULTISET TABLE done (n INTEGER); CREATE TABLE stop (n INTEGER)");
    let procedure = "CREATE PROCEDURE work (OUT rounds INTEGER) BEGIN
        SET rounds = 0;
        REPEAT SET rounds = rounds + 1; INSERT INTO done VALUES (rounds); UNTIL EXISTS (SELECT 1 FROM stop) END REPEAT;
    END";
    cluster.sql(1, procedure);
    let mut caller = cluster.connect(0);
    let call = std::thread::spawn(move || lines(&mut caller, "CALL work (rounds)"));
    eventually("the first rows", || (cluster.sql(1, "SELECT COUNT(*) FROM done") != ["0"]).then_some(()));
    cluster.add(1);
    cluster.sql(1, "ALTER SYSTEM RECONFIGURE");
    cluster.sql(1, "INSERT INTO stop VALUES (1)");

    let rounds = call.join().unwrap().unwrap().remove(0);
    let stored = cluster.sql(2, "SELECT COUNT(*), COUNT(DISTINCT n) FROM done");
    assert_eq!(stored, [format!("{rounds}|{rounds}")]);
}
