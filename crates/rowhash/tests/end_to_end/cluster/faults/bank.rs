//! The work that goes on during the faults, and what its clients were told.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rowhash::{Code, Error, LoadOptions, Remote, Result};

use crate::cluster::support::{Cluster, connect, eventually, lines};

/// A write to every AMP.
pub const PULSE: &str = "UPDATE pulse SET beats = beats + 1";
const ACCOUNTS: u64 = 200;
const OPENING_BALANCE: u64 = 1000;
/// Enough that some AMPs write a file.
const LOAD_ROWS: u64 = 13_000;
const LOADS_KEPT: u64 = 3;

pub struct Bank {
    urls: Vec<String>,
    file: PathBuf,
    numbers: AtomicU64,
    totals_read: AtomicU64,
    transfers: Mutex<Told>,
    loads: Mutex<Told>,
    is_closed: AtomicBool,
}

/// For each number, whether it committed. One whose answer was lost is not listed.
type Told = BTreeMap<u64, bool>;
type Job = fn(&Bank, &mut Remote, &mut Rng) -> Result<()>;

/// Whether a fault may cause this error.
pub fn is_passing(error: &Error) -> bool {
    use Code::{Deadlock, NodeUnreachable, Restarted};
    is_in_doubt(error) || matches!(error.code(), Restarted | Deadlock | NodeUnreachable)
}

fn is_in_doubt(error: &Error) -> bool {
    matches!(error.code(), Code::OutcomeUnknown | Code::Disconnected | Code::ShuttingDown)
}

fn note<T>(told: &Mutex<Told>, number: u64, answer: Result<T>) -> Result<()> {
    if !answer.as_ref().is_err_and(is_in_doubt) {
        told.lock().unwrap().insert(number, answer.is_ok());
    }
    answer.map(drop)
}

impl Bank {
    pub fn open(cluster: &Cluster, urls: Vec<String>) -> Self {
        let numbers = format!("FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= {ACCOUNTS}");
        cluster.sql(
            0,
            &format!(
                "CREATE TABLE account (id INTEGER, balance BIGINT) UNIQUE PRIMARY INDEX (id);
             CREATE TABLE journal (id BIGINT, payer INTEGER, payee INTEGER, amount INTEGER)
                 PRIMARY INDEX (payer) UNIQUE INDEX (id);
             CREATE TABLE pulse (id INTEGER, beats INTEGER) UNIQUE PRIMARY INDEX (id);
             CREATE MULTISET TABLE loaded (id BIGINT, batch BIGINT) PRIMARY INDEX (id);
             CREATE TABLE receipt (batch BIGINT) UNIQUE PRIMARY INDEX (batch);
             INSERT INTO account SELECT day_of_calendar, {OPENING_BALANCE} {numbers};
             INSERT INTO pulse SELECT day_of_calendar, 0 {numbers}"
            ),
        );
        let (numbers, totals_read, transfers, loads, is_closed) = Default::default();
        Self {
            urls,
            file: cluster.sandbox.0.path().join("load.csv"),
            numbers,
            totals_read,
            transfers,
            loads,
            is_closed,
        }
    }

    /// Keeps clients busy until `faults` returns.
    pub fn trading<T: Send>(&self, seed: u64, faults: impl FnOnce() -> T + Send) -> T {
        let jobs: [(Job, u64); 5] = [
            (Self::transfer, 30),
            (Self::transfer, 30),
            (Self::transfer, 30),
            (Self::read_total, 60),
            (Self::load, 800),
        ];
        thread::scope(|scope| {
            for (number, (job, rest_ms)) in (0..).zip(jobs) {
                scope.spawn(move || self.serve(job, rest_ms, Rng::with_seed(seed << 8 | number)));
            }
            let ended = scope.spawn(faults).join();
            self.is_closed.store(true, Relaxed);
            ended.unwrap()
        })
    }

    /// A client moves to any node now and then, and after each error.
    fn serve(&self, job: Job, rest_ms: u64, mut random: Rng) {
        while !self.is_closed.load(Relaxed) {
            let visit = connect(random.choice(&self.urls).unwrap()).and_then(|mut session| {
                (0..1500 / rest_ms).take_while(|_| !self.is_closed.load(Relaxed)).try_for_each(|_| {
                    thread::sleep(Duration::from_millis(random.u64(..rest_ms)));
                    job(self, &mut session, &mut random)
                })
            });
            if let Err(error) = visit {
                assert!(is_passing(&error), "{error}");
                thread::sleep(Duration::from_millis(20));
            }
        }
    }

    fn transfer(&self, session: &mut Remote, random: &mut Rng) -> Result<()> {
        let (number, [payer, payee, amount]) =
            (self.numbers.fetch_add(1, Relaxed), [(); 3].map(|()| random.u64(1..=ACCOUNTS)));
        let statements = [
            format!("UPDATE account SET balance = balance - {amount} WHERE id = {payer}"),
            format!("UPDATE account SET balance = balance + {amount} WHERE id = {payee}"),
            format!("INSERT INTO journal VALUES ({number}, {payer}, {payee}, {amount})"),
        ];
        let requests = match random.bool() {
            true => vec![statements.join("; ")],
            false => [&["BT".into()], &statements[..], &["ET".into()]].concat(),
        };
        note(
            &self.transfers,
            number,
            requests.iter().try_for_each(|request| session.execute(request).map(drop)),
        )?;
        // Any node must show it at once.
        if random.u8(..20) == 0 {
            let sought = format!("SELECT amount FROM journal WHERE payer = {payer} AND id = {number}");
            assert_eq!(
                lines(&mut connect(random.choice(&self.urls).unwrap())?, &sought)?,
                [amount.to_string()]
            );
        }
        Ok(())
    }

    fn read_total(&self, session: &mut Remote, random: &mut Rng) -> Result<()> {
        let locking = if random.bool() { "LOCKING TABLE account FOR ACCESS" } else { "" };
        let total = lines(session, &format!("{locking} SELECT COUNT(*), SUM(balance) FROM account"))?;
        assert_eq!(total, [format!("{ACCOUNTS}|{}", ACCOUNTS * OPENING_BALANCE)], "{locking}");
        self.totals_read.fetch_add(1, Relaxed);
        Ok(())
    }

    /// A batch that is in `loaded` is whole. Old ones are then traded for receipts, to keep the table small.
    fn load(&self, session: &mut Remote, _: &mut Rng) -> Result<()> {
        let batch = self.numbers.fetch_add(1, Relaxed);
        let rows = (0..LOAD_ROWS).map(|row| format!("{},{batch}\n", batch * LOAD_ROWS + row));
        std::fs::write(&self.file, String::from_iter(rows)).unwrap();
        let options = LoadOptions { header: Some(false), ..LoadOptions::default() };
        note(&self.loads, batch, rowhash::load_files(session, "loaded", &[&self.file], &options))?;
        let batches = Self::batches(session)?;
        for old in &batches[..batches.len().saturating_sub(LOADS_KEPT as usize)] {
            session.execute(&format!(
                "INSERT INTO receipt VALUES ({old}); DELETE FROM loaded WHERE batch = {old}"
            ))?;
        }
        Ok(())
    }

    fn batches(session: &mut Remote) -> Result<Vec<String>> {
        let counts =
            lines(session, "SELECT batch, COUNT(*), COUNT(DISTINCT id) FROM loaded GROUP BY 1 ORDER BY 1")?;
        let whole =
            |line: &String| line.strip_suffix(&format!("|{LOAD_ROWS}|{LOAD_ROWS}")).expect(line).into();
        Ok(counts.iter().map(whole).collect())
    }

    pub fn await_progress(&self) {
        let committed =
            || self.transfers.lock().unwrap().values().filter(|&&is_committed| is_committed).count();
        let (transfers, totals) = (committed(), self.totals_read.load(Relaxed));
        eventually("the clients", || {
            (committed() > transfers && self.totals_read.load(Relaxed) > totals).then_some(())
        });
    }

    /// Compares the tables with what the clients were told, and gives a summary.
    pub fn audit(&self, cluster: &Cluster) -> String {
        let compare = |told: &Mutex<Told>, stored: Vec<String>| {
            let (told, numbers) = (
                told.lock().unwrap(),
                BTreeSet::from_iter(stored.iter().map(|it| it.parse::<u64>().unwrap())),
            );
            let wrong = Vec::from_iter(
                told.iter().filter(|&(number, &is_committed)| numbers.contains(number) != is_committed),
            );
            assert!(
                wrong.is_empty() && numbers.len() == stored.len() && !stored.is_empty(),
                "told otherwise: {wrong:?}"
            );
            told.values().filter(|&&is_committed| is_committed).count()
        };
        let transfers = compare(&self.transfers, cluster.sql(0, "SELECT id FROM journal"));
        let batches = Self::batches(&mut cluster.connect(1)).unwrap();
        let loads = compare(&self.loads, [batches, cluster.sql(1, "SELECT batch FROM receipt")].concat());
        let unexplained = cluster.sql(
            2,
            &format!(
                "SELECT id FROM account a WHERE balance <> {OPENING_BALANCE}
                 + (SELECT ZEROIFNULL(SUM(amount)) FROM journal WHERE payee = a.id)
                 - (SELECT ZEROIFNULL(SUM(amount)) FROM journal WHERE payer = a.id)"
            ),
        );
        assert_eq!(unexplained, [""; 0]);
        format!(
            "{transfers} transfers and {loads} loads acknowledged, {} totals read",
            self.totals_read.load(Relaxed)
        )
    }
}
