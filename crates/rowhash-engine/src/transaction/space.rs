//! Charges a transaction's rows to the [accounts](crate::store::space) that they count against.
//!
//! Invariant: only a transaction that has added more than it has freed can be refused, so a full database
//! can always be emptied.

use std::sync::Arc;

use rowhash_amp::Segment;
use rowhash_core::{AmpId, Code, Error, NodeId, Result, TableDef, Vector};
use rowhash_plan::Object;
use serde::{Deserialize, Serialize};

use super::Transaction;
use crate::lock;
use crate::remote::{Request, Visit};
use crate::store::space::{Account, Kind, Terms, table_bytes};
use crate::store::{Epoch, Store};

/// What one transaction has done to one account. Dropping it gives back what was not booked.
pub(super) struct Charge {
    kind: Kind,
    owner: String,
    account: Arc<Account>,
    net: i64,
    gross: u64,
}

impl Charge {
    pub(super) fn book(mut self) {
        self.account.book(std::mem::take(&mut self.net), self.gross);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.reserve(self.net, 0);
    }
}

/// The most bytes that a database or a user may have of one kind.
#[derive(Clone)]
pub struct Limit {
    kind: Kind,
    owner: String,
    pub bytes: u64,
}

impl Limit {
    pub fn exceeded(&self, detail: String) -> Error {
        let Self { kind, owner, bytes } = self;
        let (code, place, word) = match kind {
            Kind::Perm => (Code::OutOfPerm, "room in database", "PERM"),
            Kind::Spool => (Code::OutOfSpool, "spool space for the volatile tables of user", "SPOOL"),
            Kind::Temporary => (Code::OutOfSpool, "temporary space for user", "TEMPORARY"),
        };
        Error::new(code, format!("no more {place} \"{owner}\""))
            .detail(format!("Its {word} is {bytes} bytes. {detail}"))
            .hint(format!("Delete rows or drop tables, or have its {word} raised with MODIFY."))
    }
}

impl Transaction {
    /// Makes a segment for [`rowhash_amp::Change::Insert`], if there is room for it.
    pub fn write_segment(
        &self,
        amp: AmpId,
        table: &Arc<TableDef>,
        hashes: &[u32],
        columns: &[Vector],
    ) -> Result<Arc<Segment>> {
        self.context.watch.interrupt.check()?;
        let segment = self.amp(table, amp)?.write_segment(table, hashes, columns)?;
        self.charge(table, segment.bytes() as i64).map(|()| segment)
    }

    /// Its net change to the account that the table counts against.
    pub fn charged(&self, table: &TableDef) -> i64 {
        self.with_charge(table, |charge| charge.net)
    }

    /// Refuses a new table in a database that has no PERM.
    pub fn require_perm(&self, table: &TableDef) -> Result<()> {
        match self.limit(table).filter(|limit| limit.kind == Kind::Perm && limit.bytes == 0) {
            Some(limit) => Err(limit
                .exceeded("That allows views and macros, but no table.".into())
                .hint("Give it some with MODIFY DATABASE, or create the table in another.")),
            None => Ok(()),
        }
    }

    /// The committed bytes of a database's tables, on all the nodes that are up.
    pub fn perm_used(&self, database: &str) -> Result<u64> {
        let weigh = || Weigh { database: database.into() };
        let far: u64 = self.ask_others(weigh)?.into_iter().sum();
        Ok(far + weigh_here(self.store(), &self.epoch, database))
    }

    fn others(&self) -> impl Iterator<Item = NodeId> {
        self.epoch.topology.up().filter(|&node| node != self.epoch.node)
    }

    fn ask_others<R: Request>(&self, request: impl Fn() -> R) -> Result<Vec<R::Reply>> {
        let requests: Vec<_> = self.others().map(|node| (node, request())).collect();
        if requests.is_empty() { Ok(Vec::new()) } else { self.ask_all(requests) }
    }

    /// What the table's rows count against, if there is any limit to them.
    pub fn limit(&self, table: &TableDef) -> Option<Limit> {
        let (kind, owner) = (Kind::of(table), self.payer(table));
        self.with_snapshot(|snapshot| {
            let def = snapshot.database(owner)?;
            let bytes = match kind {
                Kind::Perm => def.perm,
                Kind::Spool => def.spool,
                Kind::Temporary => def.temporary,
            }?;
            Some(Limit { kind, owner: def.name.clone(), bytes })
        })
    }

    /// `bytes` is negative for rows that go.
    pub fn charge(&self, table: &TableDef, bytes: i64) -> Result<()> {
        let grown = self.with_charge(table, |charge| {
            charge.account.reserve(charge.net, charge.net + bytes);
            (charge.net, charge.gross) = (charge.net + bytes, charge.gross + bytes.unsigned_abs());
            (bytes > 0 && charge.net > 0).then(|| charge.account.clone())
        });
        let Some((account, limit)) = grown.and_then(|account| Some((account, self.limit(table)?))) else {
            return Ok(());
        };
        let measure = |grown| match limit.kind {
            // In this order, a commit that falls between the two is counted twice and not missed.
            Kind::Perm => {
                let reserved = self.ask_others(|| Tell { database: limit.owner.clone(), grown })?;
                Ok(reserved.into_iter().sum::<u64>() + self.perm_used(&limit.owner)?)
            }
            kind => Ok(self.database.temporary_bytes(&limit.owner, kind).iter().sum()),
        };
        let others = if limit.kind == Kind::Perm { self.others().count() as u64 } else { 0 };
        let terms = Terms { limit: limit.bytes, epoch: self.epoch.topology.epoch, others };
        self.store().space.excess(&account, terms, measure)?.map_or(Ok(()), |needed| {
            Err(limit.exceeded(format!("Writing to table \"{}\" takes it to {needed} or more.", table.name)))
        })
    }

    fn with_charge<T>(&self, table: &TableDef, look: impl FnOnce(&mut Charge) -> T) -> T {
        let (kind, owner, charges) = (Kind::of(table), self.payer(table), &mut lock(&self.state).charges);
        let at = charges.iter().position(|it| it.kind == kind && it.owner == owner).unwrap_or_else(|| {
            let account = self.store().space.account(kind, owner);
            charges.push(Charge { kind, owner: owner.into(), account, net: 0, gross: 0 });
            charges.len() - 1
        });
        look(&mut charges[at])
    }

    fn payer<'a>(&'a self, table: &'a TableDef) -> &'a str {
        if Kind::of(table) == Kind::Perm { &table.database } else { &self.session().user }
    }
}

fn weigh_here(store: &Store, epoch: &Epoch, database: &str) -> u64 {
    let bytes = |object: &Object| match object {
        Object::Table(table) => epoch.amps().map(|(_, amp)| table_bytes(amp, None, table)).sum(),
        _ => 0,
    };
    store.snapshot().objects(database).map(bytes).sum()
}

/// Asks for the committed bytes of a database on a node's AMPs.
#[derive(Serialize, Deserialize)]
pub struct Weigh {
    database: String,
}

impl Request for Weigh {
    type Reply = u64;

    fn serve(self, visit: &Visit) -> Result<u64> {
        Ok(weigh_here(visit.database.store(), &visit.epoch, &self.database))
    }
}

/// Says how much the sender has added to a database since it last said, and asks what the node's own open
/// transactions have.
#[derive(Serialize, Deserialize)]
pub struct Tell {
    database: String,
    grown: u64,
}

impl Request for Tell {
    type Reply = u64;

    fn serve(self, visit: &Visit) -> Result<u64> {
        Ok(visit.database.store().space.account(Kind::Perm, &self.database).hear(self.grown))
    }
}
