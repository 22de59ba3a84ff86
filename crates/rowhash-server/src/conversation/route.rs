//! Decides who answers a statement.
//!
//! Invariant: whatever is valid in Teradata goes to the engine.

use std::ops::Range;

use rowhash_core::Result;
use rowhash_pgcatalog::CatalogQuery;
use rowhash_sql::Lexer;

use super::command::{Command, Declare};
use crate::copy::Copy;
use crate::sqlstate::placed_after;

pub enum Route {
    Engine,
    /// BT, or a statement that ends a transaction.
    Control(Control),
    Catalog(Box<CatalogQuery>),
    Copy(Box<Copy>),
    Command(Command),
    /// With the route of its query.
    Declare(Declare, Box<Route>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Control {
    /// BT or ET.
    Nesting,
    /// COMMIT, or PostgreSQL's bare END.
    Commit,
    Rollback,
    Abort,
}

impl Route {
    /// `statement` starts with a token, and has no semicolon at its end.
    pub fn of(statement: &str) -> Result<Self> {
        let first = Lexer::new(statement).token();
        if first.is("SELECT") {
            return Ok(Self::of_query(statement));
        }
        if first.is_any("INSERT UPDATE DELETE") {
            return Ok(Self::Engine);
        }
        if first.is("COPY") {
            return Copy::parse(statement).map(|copy| Self::Copy(copy.into()));
        }
        if first.is("DECLARE") {
            let declare = Declare::parse(statement)?;
            let query = Self::of_query(&statement[declare.query_offset..]);
            return Ok(Self::Declare(declare, query.into()));
        }
        if let Some(control) = control(statement) {
            return Ok(Self::Control(control));
        }
        Ok(Command::parse(statement)?.map_or_else(|| Self::of_query(statement), Self::Command))
    }

    fn of_query(query: &str) -> Self {
        CatalogQuery::recognize(query).map_or(Self::Engine, |query| Self::Catalog(query.into()))
    }

    /// The route of the statement at `range`, with any error placed in the whole of `text`.
    pub fn within(text: &str, range: Range<usize>) -> Result<Self> {
        Self::of(&text[range.clone()]).map_err(|error| placed_after(&text[..range.start], error))
    }

    /// Where in the statement the part starts that takes parameters, and the route of that part.
    pub fn body(&self) -> (usize, &Self) {
        match self {
            Self::Declare(declare, query) => (declare.query_offset, query),
            _ => (0, self),
        }
    }

    /// Whether it is left to the statement itself to refuse a transaction that has failed.
    pub fn may_follow_failure(&self) -> bool {
        matches!(self, Self::Control(_) | Self::Command(Command::RollbackTo(_) | Command::Chain { .. }))
    }
}

/// A macro can have an ET, and the statements of a procedure commit.
pub fn may_commit(statement: &str) -> bool {
    Lexer::new(statement).token().is_any("CALL COMMIT END ET EXEC EXECUTE DISCARD")
}

/// `None` for a statement with more than the bare words, and for a bare BEGIN, which is a [`Command`].
pub fn control(statement: &str) -> Option<Control> {
    let mut rest = Lexer::new(statement);
    let first = rest.token();
    if !first.is_any("BEGIN COMMIT ROLLBACK END BT ET ABORT") {
        return None;
    }
    let Some(second) = rest.next().filter(|second| !second.is("WORK") || rest.clone().next().is_some())
    else {
        return match () {
            () if first.is_any("BT ET") => Some(Control::Nesting),
            () if first.is_any("COMMIT END") => Some(Control::Commit),
            () if first.is("ROLLBACK") => Some(Control::Rollback),
            () => first.is("ABORT").then_some(Control::Abort),
        };
    };
    (first.is_any("BEGIN END") && second.is("TRANSACTION") && rest.next().is_none())
        .then_some(Control::Nesting)
}

/// Where the only statement of `text` is, if a glance shows that there is only one.
pub fn only_statement(text: &str) -> Option<Range<usize>> {
    let end = text.trim_end_matches([' ', '\t', '\r', '\n', ';']).len();
    let first = Lexer::new(&text[..end]).next()?;
    // USING gives its parameters to all the statements of its request.
    let is_alone = memchr::memchr(b';', &text.as_bytes()[..end]).is_none() || first.is("USING");
    is_alone.then_some(first.offset..end)
}

/// Where each statement of `text` is.
pub fn statements(text: &str) -> Vec<Range<usize>> {
    let range = |part: &str| {
        let start = part.as_ptr() as usize - text.as_ptr() as usize;
        start..start + part.len()
    };
    rowhash_sql::split(text).statements.iter().map(|statement| range(statement.text)).collect()
}
