//! LOGON, to a directory or to a server. The session is EXACT.
//!
//! Invariant: no message quotes any of the command but a user's name that came before a comma.

use std::path::Path;

use rowhash::{Client, Code, Database, Error, Options, Remote, Result, Url, Utility};

use super::{Log, Script, Words, lacking};
use crate::cli::connect;

/// Where the command line says that the database is.
#[derive(Clone, Copy)]
pub enum Site<'a> {
    Directory(&'a Path, &'a Options),
    Server(&'a Url),
    /// LOGON names a server.
    Unknown,
}

impl Site<'_> {
    /// `logon` is `[system/]user[,password[,account]]`. It may be empty unless the site is unknown.
    pub fn log_on(self, logon: &str, program: &str, log: &mut Log) -> Result<Box<dyn Utility>> {
        let logon = logon.trim().trim_end_matches(';');
        let (who, rest) = logon.split_once(',').unwrap_or((logon, ""));
        let (system, user) = who.rsplit_once('/').unwrap_or(("", who));
        let (user, password) = (user.trim().trim_matches('"'), password(rest.trim()));
        if user.contains(char::is_whitespace) && !who.contains('"') {
            return Err(
                Error::new(Code::BadLogon, "LOGON cannot be read").hint("Write LOGON host/user,password.")
            );
        }
        let mut session: Box<dyn Utility> = match self {
            Self::Directory(directory, options) => {
                let database = Database::open(directory, options)?;
                if database.verifier(user).is_some() {
                    Box::new(
                        database.session_of(user, Client { program: program.into(), ..Client::default() })?,
                    )
                } else {
                    if !user.is_empty() && !user.eq_ignore_ascii_case("dbc") {
                        log.line(" *** This database has no such user, so the session is DBC's.");
                    }
                    Box::new(database.session())
                }
            }
            Self::Server(url) => Box::new(connect(url.clone(), user, &password)?),
            Self::Unknown if user.is_empty() => {
                return Err(
                    Error::new(Code::BadLogon, "LOGON names no user").hint("Write LOGON host/user,password.")
                );
            }
            Self::Unknown => {
                Box::new(connect(format!("rowhash://{}", system.trim()).parse()?, user, &password)?)
            }
        };
        session.execute("SET SESSION EXACT ON")?;
        Ok(session)
    }
}

/// Makes a logon whole. What follows its semicolon is the script's next line, and the lines that answer the real
/// utilities' prompts for a user and a password are taken from the script.
pub fn whole_logon(logon: &str, script: &mut Script, log: &mut Log) -> Result<String> {
    let ends = |&(at, _): &(usize, &str)| logon[..at].matches('"').count().is_multiple_of(2);
    let (logon, rest) = logon.split_at(logon.match_indices(';').find(ends).map_or(logon.len(), |(at, _)| at));
    if !Words::new(rest).is_done() {
        // It may be the rest of the password, which must not be echoed.
        if !rest[1..].starts_with(char::is_whitespace) {
            return Err(Error::new(Code::BadLogon, "LOGON has more text right after its semicolon")
                .hint("Put a password that has a semicolon in double quotes."));
        }
        script.put_back(rest[1..].into());
    }
    let who = logon.trim().trim_end_matches(',');
    let (mut answers, most) = (Vec::new(), if who.contains('/') { 1 } else { 2 });
    while !who.contains(',')
        && !script.is_interactive()
        && answers.len() < most
        && let Some(line) = script.next_line()?
    {
        if !is_answer(line.trim()) {
            script.put_back(line);
            break;
        }
        answers.push(line.trim().trim_end_matches(';').to_owned());
    }
    let Some(password) = answers.pop() else { return Ok(logon.into()) };
    log.line(format_args!(" *** Line {} was taken for the password.", script.place().1));
    let user = answers.pop().map_or(String::new(), |user| format!("/{user}"));
    Ok(format!("{who}{user},\"{}\"", password.trim_matches('"').replace('"', "\"\"")))
}

/// Whether a line is one word, with which no request, command or comment starts.
fn is_answer(line: &str) -> bool {
    const OPENINGS: &str = ". = ( ; ABORT ALTER BACKUP BEGIN BT CALL CHECKPOINT CLEAR CM COLLECT COMMENT COMMIT CREATE CT CV \
        DATABASE DATEFORM DEF DEFINE DEL DELETE DIAGNOSTIC DROP ECHO END ERRLIMIT ET EXEC EXECUTE EXIT EXPLAIN GIVE GRANT HELP INS \
        INSERT LOCK LOCKING LOGMECH LOGOFF LOGON MERGE MODIFY OS QUIT RECORD RENAME REPLACE RESTORE REVOKE ROLLBACK RUN SEL \
        SELECT SESSIONS SET SHOW SLEEP SS TENACITY UPD UPDATE USING WITH";
    let words = Words::new(line);
    !line.contains(char::is_whitespace)
        && !line.starts_with("/*")
        && !words.is_done()
        && !words.peek().is_any(OPENINGS)
}

fn password(rest: &str) -> String {
    match rest.strip_prefix('"').and_then(|inner| inner.rsplit_once('"')) {
        Some((inner, _)) => inner.replace("\"\"", "\""),
        None => rest.split([',', ';', ' ', '\t']).next().unwrap_or_default().into(),
    }
}

fn connect(url: Url, user: &str, password: &str) -> Result<Remote> {
    if password.starts_with("$tdwallet") {
        return Err(lacking("$tdwallet").hint("Leave the password out, and set ROWHASH_PASSWORD."));
    }
    connect::log_on(&url.with_login(user, password))
}
