//! What a script cannot show of procedures: cancels, the clock, deep nesting and a reopened database.

use std::time::Duration;

use rowhash_core::Code;
use rowhash_core::interrupt::Cause;
use rowhash_engine::{Database, Options};

use crate::support::{AMPLE_MEMORY, database, query};

#[test]
fn a_cancel_ends_an_endless_loop_and_no_handler_sees_it() {
    let mut session = database(2, AMPLE_MEMORY).session();
    for body in ["LOOP END LOOP", "BT; WHILE 1 = 1 DO SIGNAL SQLSTATE 'U0001'; END WHILE"] {
        let handler = "DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END";
        session.execute(&format!("REPLACE PROCEDURE p () BEGIN {handler}; {body}; END")).unwrap();
        let interrupt = session.interrupt().clone();
        let canceller = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(30));
            interrupt.raise(Cause::Cancelled);
        });
        assert_eq!(session.execute("CALL p ()").unwrap_err().code(), Code::Cancelled);
        canceller.join().unwrap();
        session.interrupt().clear();
        assert!(!session.in_transaction());
    }
}

#[test]
fn the_clock_runs_between_statements() {
    let mut session = database(1, AMPLE_MEMORY).session();
    let procedure = "CREATE PROCEDURE p (OUT rounds INTEGER) BEGIN
        DECLARE began TIMESTAMP(6) WITH TIME ZONE DEFAULT CURRENT_TIMESTAMP;
        SET rounds = 0;
        WHILE CURRENT_TIMESTAMP = began AND rounds < 1000 DO SET rounds = rounds + 1; END WHILE;
    END";
    session.execute(procedure).unwrap();
    assert_ne!(query(&mut session, "CALL p (n)"), ["1000"]);
}

#[test]
fn the_deepest_nesting_runs_on_a_small_stack_and_deeper_is_refused() {
    let mut session = database(1, AMPLE_MEMORY).session();
    let nested = |depth: usize| {
        let innermost = "IF n < 15 THEN SET n = n + 1; CALL p (n); END IF";
        format!(
            "REPLACE PROCEDURE p (INOUT n INTEGER) {}{innermost}{}",
            "BEGIN ".repeat(depth),
            "; END".repeat(depth)
        )
    };
    assert_eq!(session.execute(&nested(300)).unwrap_err().code(), Code::Limit);
    session.execute(&nested(245)).unwrap();
    assert_eq!(query(&mut session, "CALL p (1)"), ["15"]);
}

#[test]
fn a_procedure_outlasts_a_restart_and_a_restore() {
    let [first, folder, second] = [(); 3].map(|()| tempfile::TempDir::new().unwrap());
    let open = |directory: &tempfile::TempDir| Database::open(directory.path(), &Options::default()).unwrap();
    let backup = folder.path().join("backup").display().to_string();
    let database = open(&first);
    let schema =
        "CREATE USER ann AS PERM = 1e6; GRANT CREATE PROCEDURE ON ann TO ann; CREATE TABLE ann.t (k INTEGER)";
    database.session().execute(schema).unwrap();
    let procedure = "CREATE PROCEDURE p (OUT n INTEGER) SELECT COUNT(*) + 7 INTO n FROM t";
    database.session_of("ann", Default::default()).unwrap().execute(procedure).unwrap();
    drop(database);

    let (mut reopened, mut restored) = (open(&first).session(), open(&second).session());
    reopened.execute(&format!("BACKUP DATABASE TO '{backup}'")).unwrap();
    restored.execute(&format!("RESTORE DATABASE FROM '{backup}'")).unwrap();
    for session in [&mut reopened, &mut restored] {
        assert_eq!(query(session, "CALL ann.p (n)"), ["7"]);
    }
}
