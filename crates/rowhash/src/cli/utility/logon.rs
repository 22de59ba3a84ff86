//! LOGON, to a directory or to a server. The session is EXACT.
//!
//! Invariant: no message quotes any of the command but a user's name that came before a comma.

use std::path::Path;

use rowhash::{Client, Code, Database, Error, Options, Remote, Result, Url, Utility};

use super::{Log, lacking};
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
