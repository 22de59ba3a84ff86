//! Runs every script in `tests/sql` on 1 and on 7 AMPs, under each way of forcing joins, and then with every
//! spool on disk.

pub mod runner;

use rowhash_engine::{Database, Options};

use self::runner::{Connection, Setting, run, settings};
pub use self::runner::{GEOGRAPHIES, METHODS, scripts};

fn run_all(options: &Options, label: &str, settings: &[Setting]) {
    let failures = scripts().into_iter().filter_map(|script| {
        settings.iter().find_map(|&setting| {
            let database = Database::temporary(options).unwrap();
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

fn on(amps: usize) -> Options {
    Options { amps: Some(amps), ..Options::default() }
}

#[test]
fn every_script_passes_on_one_amp() {
    run_all(&on(1), "one-amp", &Vec::from_iter(settings()));
}

#[test]
fn every_script_passes_on_seven_amps() {
    run_all(&on(7), "seven-amps", &Vec::from_iter(settings()));
}

#[test]
fn every_script_passes_when_all_that_can_spill_does() {
    let spilling = |amps| Options { spill_after_bytes: Some(0), ..on(amps) };
    run_all(&spilling(1), "one-amp", &[("AUTO", "AUTO")]);
    run_all(&spilling(7), "seven-amps", &[("AUTO", "REDISTRIBUTE"), ("HASH", "DUPLICATE")]);
}
