//! Parses PostgreSQL's statements on the session: settings, transaction modes, savepoints and cursors.
//!
//! Invariant: it takes no statement that means something else in Teradata, such as SET ROLE or SHOW TABLE.

mod words;

use rowhash_core::{Code, Result};
use rowhash_sql::TokenKind;

use self::words::Words;
use super::settings::{self, is_utc};

pub enum Command {
    /// With no values, to its default.
    Set {
        name: String,
        values: Vec<String>,
        is_local: bool,
    },
    /// `None` stands for ALL, here and below.
    Reset(Option<String>),
    Show(Option<String>),
    Begin {
        is_read_only: Option<bool>,
        tag: &'static str,
    },
    /// COMMIT or ROLLBACK in one of PostgreSQL's longer spellings.
    Chain {
        commits: bool,
        begins_again: bool,
    },
    SetModes {
        is_read_only: Option<bool>,
        is_for_session: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Deallocate(Option<String>),
    DiscardAll,
    DiscardTemporary,
    Close(Option<String>),
    Fetch {
        cursor: String,
        reach: Reach,
        is_move: bool,
    },
    /// It asks for what is so already. This is its tag.
    Harmless(&'static str),
}

/// Which rows a FETCH or MOVE takes.
#[derive(Clone, Copy)]
pub enum Reach {
    Next(u64),
    /// One row, this far ahead.
    Relative(u64),
    /// The row with this number.
    Absolute(u64),
}

pub struct Declare {
    pub name: String,
    pub is_binary: bool,
    pub is_held: bool,
    pub query_offset: usize,
}

/// What follows Teradata's SET, and then an equals sign.
const TERADATA_SETTINGS: &str = "ACCOUNT CALENDAR DATEFORM QUERY_BAND ROLE";
const ISOLATION_LEVELS: [&str; 6] =
    ["SERIALIZABLE", "REPEATABLE READ", "READ COMMITTED", "READ UNCOMMITTED", "RU", "SR"];
const SETTING_PHRASES: [(&str, &str); 3] = [
    ("TIME ZONE", "timezone"),
    ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
    ("SESSION AUTHORIZATION", "session_authorization"),
];

impl Command {
    /// `None` for a statement that is not one of these.
    pub fn parse(statement: &str) -> Result<Option<Self>> {
        let mut words = Words::new(statement);
        let first = words.advance();
        let mut verb = [0; 10];
        let Some(verb) = verb.get_mut(..first.text.len()) else { return Ok(None) };
        verb.copy_from_slice(first.text.as_bytes());
        verb.make_ascii_uppercase();
        let command = match &*verb {
            b"SET" => words.set()?,
            b"SHOW" => words.show(),
            b"RESET" if words.eat("ALL") => Some(Self::Reset(None)),
            b"RESET" if words.eat("SESSION AUTHORIZATION") => Some(Self::Harmless("RESET")),
            b"RESET" => Some(Self::Reset(Some(words.setting()?))),
            b"START" if words.eat("TRANSACTION") => {
                Some(Self::Begin { is_read_only: words.modes()?, tag: "START TRANSACTION" })
            }
            b"BEGIN" => words.begin()?,
            b"COMMIT" | b"END" => words.end(true)?,
            b"ROLLBACK" | b"ABORT" => words.end(false)?,
            b"SAVEPOINT" => Some(Self::Savepoint(words.name()?)),
            b"RELEASE" if words.sees("LOCK") || words.sees("MLOAD") => None,
            b"RELEASE" => Some(Self::Release(words.name_after("SAVEPOINT")?)),
            b"DEALLOCATE" => {
                words.eat("PREPARE");
                Some(Self::Deallocate(words.name_or_all()?))
            }
            b"DISCARD" => Some(words.discard()?),
            b"CLOSE" => Some(Self::Close(words.name_or_all()?)),
            b"FETCH" => Some(words.fetch(false)?),
            b"MOVE" => Some(words.fetch(true)?),
            b"UNLISTEN" => {
                words.advance();
                Some(Self::Harmless("UNLISTEN"))
            }
            b"LISTEN" | b"NOTIFY" => return Err(first.at.unsupported(&first.text.to_uppercase())),
            b"PREPARE" => {
                let hint = "Let the driver prepare the statement, or create a macro.";
                return Err(first.at.unsupported("PREPARE").hint(hint));
            }
            _ => None,
        };
        if command.is_some() && !words.is_at_end() {
            return Err(words.unexpected("the end of the statement"));
        }
        Ok(command)
    }
}

impl Declare {
    pub fn parse(statement: &str) -> Result<Self> {
        let mut words = Words::new(statement);
        words.advance();
        let (name, mut is_binary) = (words.name()?, false);
        while !words.eat("CURSOR") {
            if words.sees("SCROLL") {
                return Err(words.backward());
            } else if words.eat("BINARY") {
                is_binary = true;
            } else if !["NO SCROLL", "INSENSITIVE", "ASENSITIVE"].iter().any(|option| words.eat(option)) {
                return Err(words.unexpected("CURSOR"));
            }
        }
        let is_held = !words.eat("WITHOUT HOLD") && words.eat("WITH HOLD");
        words.expect("FOR")?;
        if !words.token.is_any("SELECT SEL WITH LOCKING LOCK HELP SHOW EXPLAIN") && !words.sees("(") {
            return Err(words.unexpected("a query"));
        }
        Ok(Self { name, is_binary, is_held, query_offset: words.token.offset })
    }
}

impl Words<'_> {
    fn set(&mut self) -> Result<Option<Command>> {
        let is_local = self.eat("LOCAL");
        let is_for_session = !is_local && self.eat("SESSION");
        let set = |name: &str, values| Some(Command::Set { name: name.into(), values, is_local });
        if self.eat("TRANSACTION") || is_for_session && self.sees("CHARACTERISTICS") {
            let is_for_session = self.eat("CHARACTERISTICS AS TRANSACTION");
            return Ok(Some(Command::SetModes { is_read_only: self.modes()?, is_for_session }));
        }
        if self.eat("AUTHORIZATION DEFAULT") {
            return Ok(Some(Command::Harmless("SET")));
        }
        if self.eat("TIME ZONE") {
            // The engine knows Teradata's spellings, and refuses other zones.
            let is_ours = is_local || self.sees("DEFAULT") || is_utc(&self.token.unquoted());
            return Ok(if is_ours { set("timezone", self.values()?) } else { None });
        }
        for (word, name) in [("NAMES", "client_encoding"), ("SCHEMA", "search_path")] {
            if self.eat(word) {
                return Ok(set(name, self.values()?));
            }
        }
        if self.token.is_any(TERADATA_SETTINGS) {
            return Ok(None);
        }
        let Ok(name) = self.setting() else { return Ok(None) };
        if is_for_session && !settings::is_known(&name) || !(self.eat("=") || self.eat("TO")) {
            return Ok(None);
        }
        Ok(set(&name, self.values()?))
    }

    /// None for DEFAULT.
    fn values(&mut self) -> Result<Vec<String>> {
        let mut values = Vec::new();
        if self.eat("DEFAULT") {
            return Ok(values);
        }
        loop {
            let sign = if !self.eat("+") && self.eat("-") { "-" } else { "" };
            if matches!(self.token.kind, TokenKind::Symbol | TokenKind::Unclosed | TokenKind::End) {
                return Err(self.unexpected("a value"));
            }
            values.push(format!("{sign}{}", self.advance().unquoted()));
            if !self.eat(",") {
                return Ok(values);
            }
        }
    }

    fn show(&mut self) -> Option<Command> {
        if self.token.is_any("TABLE VIEW MACRO SELECT SEL") {
            return None;
        }
        let name = if self.eat("ALL") { None } else { Some(self.setting().ok()?) };
        self.is_at_end().then_some(Command::Show(name))
    }

    /// In lower case.
    fn setting(&mut self) -> Result<String> {
        if let Some((_, name)) = SETTING_PHRASES.iter().find(|(phrase, _)| self.eat(phrase)) {
            return Ok((*name).into());
        }
        let mut name = self.name()?;
        if self.eat(".") {
            name = format!("{name}.{}", self.name()?);
        }
        Ok(name.to_lowercase())
    }

    fn begin(&mut self) -> Result<Option<Command>> {
        _ = self.eat("TRANSACTION") || self.eat("WORK");
        if !self.is_at_end() && !self.token.is_any("ISOLATION READ DEFERRABLE NOT") {
            return Ok(None);
        }
        Ok(Some(Command::Begin { is_read_only: self.modes()?, tag: "BEGIN" }))
    }

    /// Whether they say READ ONLY. Every transaction is serializable, which gives all that any level promises.
    fn modes(&mut self) -> Result<Option<bool>> {
        let mut is_read_only = None;
        while !self.is_at_end() {
            if self.eat("READ ONLY") {
                is_read_only = Some(true);
            } else if self.eat("READ WRITE") {
                is_read_only = Some(false);
            } else if self.eat("ISOLATION LEVEL") {
                if !ISOLATION_LEVELS.iter().any(|level| self.eat(level)) {
                    return Err(self.unexpected("an isolation level"));
                }
            } else if !self.eat("DEFERRABLE") && !self.eat("NOT DEFERRABLE") {
                return Err(self.unexpected("ISOLATION LEVEL, READ ONLY or READ WRITE"));
            }
            self.eat(",");
        }
        Ok(is_read_only)
    }

    fn end(&mut self, commits: bool) -> Result<Option<Command>> {
        let is_long = !self.eat("WORK") && self.eat("TRANSACTION");
        if !commits && self.eat("TO") {
            return Ok(Some(Command::RollbackTo(self.name_after("SAVEPOINT")?)));
        }
        let begins_again = self.eat("AND CHAIN");
        let is_ours = begins_again || self.eat("AND NO CHAIN") || is_long;
        Ok(is_ours.then_some(Command::Chain { commits, begins_again }))
    }

    fn discard(&mut self) -> Result<Command> {
        match () {
            () if self.eat("ALL") => Ok(Command::DiscardAll),
            () if self.eat("TEMP") || self.eat("TEMPORARY") => Ok(Command::DiscardTemporary),
            () if self.eat("PLANS") => Ok(Command::Harmless("DISCARD PLANS")),
            () if self.eat("SEQUENCES") => Ok(Command::Harmless("DISCARD SEQUENCES")),
            () => Err(self.unexpected("ALL, TEMP, PLANS or SEQUENCES")),
        }
    }

    fn fetch(&mut self, is_move: bool) -> Result<Command> {
        if self.token.is_any("BACKWARD PRIOR LAST") {
            return Err(self.backward());
        }
        let reach = if self.eat("FIRST") {
            Reach::Absolute(1)
        } else if self.eat("ABSOLUTE") {
            Reach::Absolute(self.count()?.ok_or_else(|| self.unexpected("a number"))?)
        } else if self.eat("RELATIVE") {
            Reach::Relative(self.count()?.ok_or_else(|| self.unexpected("a number"))?)
        } else {
            _ = self.eat("NEXT") || self.eat("FORWARD");
            Reach::Next(if self.eat("ALL") { u64::MAX } else { self.count()?.unwrap_or(1) })
        };
        _ = self.eat("FROM") || self.eat("IN");
        Ok(Command::Fetch { cursor: self.name()?, reach, is_move })
    }

    fn count(&mut self) -> Result<Option<u64>> {
        if self.sees("-") {
            return Err(self.backward());
        }
        if self.token.kind != TokenKind::Number {
            return Ok(None);
        }
        let token = self.advance();
        token.text.parse().map(Some).map_err(|_| token.at.error(Code::Syntax, "expected a count of rows"))
    }

    fn backward(&self) -> rowhash_core::Error {
        super::cursors::backward().at(self.token.at.line, self.token.at.column)
    }
}
