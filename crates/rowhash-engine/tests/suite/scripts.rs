//! Runs every script in `tests/sql` on 1 and on 7 AMPs, under each way of forcing joins.

pub mod runner;

use rowhash_engine::{Database, Options};

use self::runner::{Connection, run, settings};
pub use self::runner::{GEOGRAPHIES, METHODS, scripts};

fn run_all(amps: usize, label: &str) {
    let failures = scripts().into_iter().filter_map(|script| {
        settings().find_map(|setting| {
            let database = Database::temporary(&Options { amps: Some(amps), ..Options::default() }).unwrap();
            let connect = || {
                let mut session = database.session();
                Connection(Box::new(move |sql| session.execute(sql)))
            };
            run(&script, &[label], setting, connect).err()
        })
    });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_script_passes_on_one_amp() {
    run_all(1, "one-amp");
}

#[test]
fn every_script_passes_on_seven_amps() {
    run_all(7, "seven-amps");
}
