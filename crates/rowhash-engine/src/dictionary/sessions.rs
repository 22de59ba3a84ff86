//! The views of open sessions, on all nodes, and of this node's query log.
//!
//! Invariant: a user sees only their own rows, unless they may monitor sessions.

use rowhash_core::DataType;
use rowhash_core::object::DBC;
use rowhash_core::rights::Rights;
use rowhash_plan::describe::{CODE, COUNT, Lister, NAME, SHORT, SIZE, yes_no};
use rowhash_plan::{Catalog, Listing, SessionState, current_role};

use super::cluster::number;
use super::{Dictionary, INSTANT};
use crate::monitor::{Batch, Entry, Logon, Sighting, State, TEXT_BYTES_MAX};

const SECONDS: DataType = DataType::Decimal { precision: 18, scale: 6 };
const PERCENT: DataType = DataType::Decimal { precision: 5, scale: 2 };
const ID: DataType = DataType::Decimal { precision: 18, scale: 0 };
const TEXT: DataType = DataType::var_char(TEXT_BYTES_MAX as u32);
const WORDS: DataType = DataType::var_char(1024);
const ADDRESS: DataType = DataType::var_char(45);
const SECOND_MICROS: i64 = 1_000_000;
const DAY_MICROS: i64 = 86_400 * SECOND_MICROS;
/// Teradata's number for the host of the clients on a network.
const HOST: i64 = 1;

fn address(logon: &Logon) -> Option<String> {
    logon.client.address.map(|address| address.ip().to_string())
}

fn source(logon: &Logon) -> String {
    let program = &logon.client.program;
    let from = logon.client.address.map_or("(EMBEDDED)".into(), |address| format!("(TCP/IP) {address}"));
    format!("{from} {program}").trim_end().into()
}

fn query_band(session: &SessionState) -> Option<String> {
    let [of_session, of_transaction] = &session.query_band;
    let bands = [("=T>", of_transaction), ("=S>", of_session)].into_iter().filter(|it| !it.1.is_empty());
    some(&bands.map(|(mark, pairs)| format!("{mark} {pairs}")).collect::<Vec<_>>().join(" ")).map(Into::into)
}

fn some(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn session_info(dictionary: &Dictionary) -> Listing {
    let catalog = dictionary.catalog;
    let user = (!catalog.has_right(Rights::MONITOR_SESSION)).then_some(catalog.session().actor().1);
    let rows = catalog.gathered(|transaction| transaction.sessions(user));
    let state = |row: &Sighting| match row.state {
        State::Idle => "IDLE",
        State::Active => "ACTIVE",
        State::Blocked => "BLOCKED",
        State::Queued => "DELAYED",
    };
    // Teradata's is a number of the form hhmmss.
    let time = |row: &Sighting| {
        let seconds = row.logon.at.rem_euclid(DAY_MICROS) / SECOND_MICROS;
        seconds / 3600 * 10_000 + seconds / 60 % 60 * 100 + seconds % 60
    };
    dictionary.finish(
        Lister::new(&rows)
            .column("UserName", dictionary.names, |row| &row.session.user)
            .constant("AccountName", dictionary.names, DBC)
            .column("SessionNo", COUNT, |row| i64::from(row.session.number))
            .column("DefaultDataBase", dictionary.names, |row| &row.session.database)
            .nulls("IFPNo", SHORT)
            .constant("Partition", DataType::fixed_char(16), "DBC/SQL")
            .constant("LogicalHostId", SHORT, HOST)
            .constant("HostNo", SHORT, HOST)
            .constant("CurrentCollation", CODE, "A")
            .column("LogonDate", DataType::Date, |row| row.logon.at.div_euclid(DAY_MICROS))
            .column("LogonTime", COUNT, time)
            .column("LogonSource", NAME, |row| source(&row.logon))
            .constant("Transaction_Mode", CODE, "T")
            .column("CurrentRole", dictionary.names, |row| current_role(dictionary.catalog, &row.session))
            .nulls("ProfileName LogonAcct", dictionary.names)
            .column("QueryBand", TEXT, |row| query_band(&row.session))
            .column("ClientIpAddress", ADDRESS, |row| address(&row.logon))
            .column("ClientProgramName", WORDS, |row| some(&row.logon.client.program))
            .column("ClientTcpPortNumber", COUNT, |row| Some(i64::from(row.logon.client.address?.port())))
            .column("LogonDateTime", INSTANT, |row| row.logon.at)
            .column("Encrypted", CODE, |row| yes_no(row.logon.client.is_encrypted))
            .column("State", DataType::var_char(18), state)
            .column("InTransaction", CODE, |row| yes_no(row.in_transaction))
            .column("RequestNum", SIZE, |row| row.requests as i64)
            .column("QueryID", ID, |row| Some(row.running.as_ref()?.id as i64))
            .column("RequestStartTime", INSTANT, |row| Some(row.running.as_ref()?.start))
            .column("RequestText", TEXT, |row| Some(&row.running.as_ref()?.text))
            .column("NodeNo", COUNT, |row| number(row.node)),
    )
}

struct Logged<'a> {
    batch: &'a Batch,
    entry: &'a Entry,
}

impl<'a> Logged<'a> {
    fn text(&self) -> &'a str {
        self.batch.texts(self.entry).0
    }

    fn end(&self) -> i64 {
        self.entry.start + self.entry.micros
    }
}

pub fn query_log(dictionary: &Dictionary) -> Listing {
    let catalog = dictionary.catalog;
    let (user, is_monitor) = (catalog.session().actor().1, catalog.has_right(Rights::MONITOR_SESSION));
    let batches = catalog.gathered(|transaction| Ok(transaction.database().monitor().batches()));
    let batches = batches.iter().filter(|batch| is_monitor || batch.session.user_id == user);
    let mut rows: Vec<_> =
        batches.flat_map(|batch| batch.entries.iter().map(move |entry| Logged { batch, entry })).collect();
    rows.sort_unstable_by_key(|row| row.entry.id);
    let counts = |row: &Logged| (is_monitor || !row.entry.is_veiled).then_some(*row.entry);
    // A look-up, or a change by primary index, is one step that runs no program.
    let steps = |row: &Logged| i64::from(row.entry.steps.max(row.entry.load.active_amps.min(1)));
    dictionary.finish(
        Lister::new(&rows)
            .constant("ProcID", DataType::Decimal { precision: 5, scale: 0 }, 0)
            .column("CollectTimeStamp", INSTANT, Logged::end)
            .column("QueryID", ID, |row| row.entry.id as i64)
            .column("UserName", dictionary.names, |row| &row.batch.session.user)
            .column("DefaultDatabase", dictionary.names, |row| &row.batch.session.database)
            .constant("AcctString", dictionary.names, DBC)
            .column("SessionID", COUNT, |row| i64::from(row.batch.session.number))
            .constant("LogicalHostID", SHORT, HOST)
            .column("RequestNum", SIZE, |row| row.entry.number as i64)
            .column("LogonDateTime", INSTANT, |row| row.batch.logon.at)
            .column("AppID", DataType::fixed_char(30), |row| some(&row.batch.logon.client.program))
            .column("ClientAddr", ADDRESS, |row| address(&row.batch.logon))
            .column("QueryBand", TEXT, |row| query_band(&row.batch.session))
            .column("StartTime", INSTANT, |row| row.entry.start)
            .nulls("FirstStepTime", INSTANT)
            .column("FirstRespTime", INSTANT, Logged::end)
            .column("ElapsedTime", SECONDS, |row| row.entry.micros)
            .column("NumSteps", COUNT, steps)
            .column("NumResultRows", SIZE, |row| row.entry.rows as i64)
            .nulls("TotalIOCount AMPCPUTime ParserCPUTime", DataType::Float)
            .column("ErrorCode", COUNT, |row| i64::from(row.entry.error))
            .column("ErrorText", WORDS, |row| some(row.batch.texts(row.entry).1))
            .column("StatementType", DataType::fixed_char(20), |row| statement_type(row.text()))
            .column("QueryText", TEXT, Logged::text)
            .column("NumOfActiveAMPs", COUNT, |row| i64::from(row.entry.load.active_amps))
            .nulls("MaxAMPCPUTime MinAmpCPUTime MaxAmpIO MinAmpIO DelayTime", DataType::Float)
            .nulls("SpoolUsage", SIZE)
            .column("NumChangedRows", SIZE, |row| row.entry.rows_changed as i64)
            .column("NumRowsRead", SIZE, |row| Some(counts(row)?.rows_read as i64))
            .column("NumRowsMoved", SIZE, |row| Some(counts(row)?.rows_moved as i64))
            .column("AMPRows", SIZE, |row| Some(counts(row)?.load.rows as i64))
            .column("MaxAMPRows", SIZE, |row| Some(counts(row)?.load.rows_max as i64))
            .column("MaxRowsAmpNumber", COUNT, |row| {
                counts(row).filter(|it| it.load.rows > 0).map(|it| i64::from(it.load.busiest))
            })
            .column("Skew", PERCENT, |row| counts(row)?.load.skew())
            .constant("NodeNo", COUNT, number(catalog.transaction().epoch().node)),
    )
}

/// Teradata's name for the kind of statement that a request starts with.
fn statement_type(text: &str) -> Option<String> {
    const VERBS: [(&str, &str); 7] = [
        ("Select", "SELECT SEL WITH"),
        ("Insert", "INSERT INS"),
        ("Update", "UPDATE UPD"),
        ("Delete", "DELETE DEL"),
        ("Merge Into", "MERGE"),
        ("Begin Transaction", "BT BEGIN START"),
        ("End Transaction", "ET END"),
    ];
    let is_among = |word: &str, list: &str| list.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    let titled = |word: &str| word[..1].to_ascii_uppercase() + &word[1..].to_ascii_lowercase();
    let mut words = words(text);
    let mut verb = words.next()?;
    if is_among(verb, "LOCKING LOCK") {
        verb = words.find(|word| VERBS[..5].iter().any(|(_, list)| is_among(word, list))).unwrap_or(verb);
    }
    if let Some((name, _)) = VERBS.iter().find(|(_, list)| is_among(verb, list)) {
        return Some((*name).into());
    }
    let is_definition = is_among(verb, "CREATE REPLACE ALTER DROP RENAME MODIFY");
    let is_noun =
        |word: &&str| is_definition && is_among(word, "TABLE VIEW MACRO INDEX DATABASE USER ROLE MAP SYSTEM");
    Some(words.take(4).find(is_noun).map_or(titled(verb), |noun| titled(verb) + " " + &titled(noun)))
}

/// The runs of letters after any opening comments. The text may have been cut, so it cannot be lexed.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    let after_comment = |text| {
        let text = str::trim_start(text);
        let comment = |(open, close)| Some(text.strip_prefix(open)?.split_once(close)?.1);
        [("--", "\n"), ("/*", "*/")].into_iter().find_map(comment)
    };
    while let Some(rest) = after_comment(text) {
        text = rest;
    }
    text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}
