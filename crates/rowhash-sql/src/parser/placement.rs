//! What says where rows go: ALTER TABLE's MODIFY of the primary index, and INSERT's HASH BY and LOCAL ORDER BY.

use rowhash_core::{Code, Error, Result};

use super::Parser;
use crate::ast::{Body, HashBy, Insert, InsertSource, KeyKind, OrderItem, Placement, Position, Query};
use crate::lexer::Kind;

const KINDS: &[(&str, KeyKind)] = &[
    ("NO PRIMARY", KeyKind::NoPrimaryIndex),
    ("PRIMARY AMP", KeyKind::PrimaryAmp),
    ("PRIMARY", KeyKind::PrimaryIndex),
];

pub fn unique_amp_index(at: Position) -> Error {
    let error = at.error(Code::Syntax, "a PRIMARY AMP INDEX cannot be unique");
    error.hint("Add a UNIQUE INDEX on the same columns.")
}

impl Parser<'_> {
    /// What follows MODIFY.
    pub(super) fn placement(&mut self) -> Result<Placement> {
        let at = self.token.at;
        let unique = self.choose(&[("UNIQUE", true), ("NOT UNIQUE", false)]);
        let kind = self.choose(KINDS);
        let mut placement =
            Placement { kind, unique, name: None, columns: Vec::new(), partitioning: None, at };
        match (kind, unique) {
            (Some(KeyKind::PrimaryAmp), Some(true)) => return Err(unique_amp_index(at)),
            (None | Some(KeyKind::NoPrimaryIndex), Some(_)) => {
                return Err(at.error(Code::Syntax, "UNIQUE and NOT UNIQUE are for a PRIMARY INDEX"));
            }
            (None, _) => {}
            (Some(KeyKind::NoPrimaryIndex), _) => _ = self.eat("INDEX"),
            (Some(_), _) => {
                self.eat("INDEX");
                let is_word = matches!(self.token.kind, Kind::Word | Kind::QuotedName);
                if self.eat("NOT NAMED") {
                    placement.name = Some(None);
                } else if is_word && !self.sees("NOT") && !self.sees("PARTITION BY") {
                    placement.name = Some(Some(self.name()?));
                }
                placement.columns = self.column_names()?;
            }
        }
        if self.eat("PARTITION BY") {
            placement.partitioning = Some(self.partitioning()?);
        } else if self.eat("NOT PARTITIONED") {
            placement.partitioning = Some(Vec::new());
        } else if kind.is_none() {
            return Err(self.unexpected("PRIMARY INDEX, NO PRIMARY INDEX, PARTITION BY or NOT PARTITIONED"));
        }
        Ok(placement)
    }

    /// Whether a word that could be an alias starts HASH BY or LOCAL ORDER BY.
    pub(super) fn sees_dealing(&self) -> bool {
        self.sees("HASH BY") || self.is_in_insert && self.sees("LOCAL ORDER BY")
    }

    /// Adds HASH BY and LOCAL ORDER BY, if they come next.
    pub(super) fn dealing(&mut self, mut insert: Insert) -> Result<Insert> {
        let (at, mut keys, mut order) = (self.token.at, Vec::new(), None);
        if self.eat("HASH BY") {
            if self.peek(1).is("(") || !self.eat("RANDOM") {
                keys = self.separated(",", Self::expression)?;
            }
            insert.hash_by =
                Some((if keys.is_empty() { HashBy::Random } else { HashBy::Keys(keys.len()) }, at));
        }
        if self.sees("LOCAL ORDER") {
            insert.local_order = Some(self.token.at);
            self.expect("LOCAL ORDER")?;
            order = Some(self.order_by()?);
        }
        if insert.hash_by.is_none() && order.is_none() {
            return Ok(insert);
        }
        let InsertSource::Query(mut query) = insert.source else {
            return Err(at.error(Code::Syntax, "HASH BY and LOCAL ORDER BY are for INSERT ... SELECT"));
        };
        // Its own order chooses its rows.
        if query.is_limited() {
            let (at, body) = (query.at, Body::Nested(query));
            query = Query { with: Vec::new(), body, order_by: Vec::new(), range: None, at }.into();
        }
        let keys = keys.into_iter().map(|expr| OrderItem { expr, descending: false, nulls_first: None });
        query.order_by = keys.chain(order.unwrap_or(query.order_by)).collect();
        Ok(Insert { source: InsertSource::Query(query), ..insert })
    }
}
