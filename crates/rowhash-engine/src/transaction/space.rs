//! Charges a transaction's rows to the [accounts](crate::store::space) that they count against.
//!
//! Invariant: only a transaction that has added more than it has freed can be refused, so a full database
//! can always be emptied.

use std::sync::Arc;

use rowhash_amp::Segment;
use rowhash_core::{AmpId, Code, Error, Result, TableDef, Vector};
use rowhash_plan::Object;

use super::Transaction;
use crate::lock;
use crate::store::space::{Account, Kind, table_bytes};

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

    /// Does `work`, and charges for whatever it has added to the table without saying so.
    pub fn measuring(&self, table: &TableDef, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.limit(table).is_none() {
            return work();
        }
        let unaccounted = || -> Result<i64> {
            let amps = self.amp_map().amps();
            let bytes = amps.map(|amp| Ok(table_bytes(self.amp(table, amp)?, Some(self.id), table)));
            Ok(bytes.sum::<Result<u64>>()? as i64 - self.with_charge(table, |charge| charge.net))
        };
        let before = unaccounted()?;
        work()?;
        self.charge(table, unaccounted()? - before)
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

    /// The committed bytes of a database's tables.
    pub fn perm_used(&self, database: &str) -> u64 {
        let (store, mut bytes) = (self.store(), 0);
        for object in store.snapshot().objects(database) {
            if let Object::Table(table) = object {
                bytes += self.epoch.amps().map(|(_, amp)| table_bytes(amp, None, table)).sum::<u64>();
            }
        }
        bytes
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
    pub(super) fn charge(&self, table: &TableDef, bytes: i64) -> Result<()> {
        let grown = self.with_charge(table, |charge| {
            charge.account.reserve(charge.net, charge.net + bytes);
            (charge.net, charge.gross) = (charge.net + bytes, charge.gross + bytes.unsigned_abs());
            (bytes > 0 && charge.net > 0).then(|| charge.account.clone())
        });
        let Some((account, limit)) = grown.and_then(|account| Some((account, self.limit(table)?))) else {
            return Ok(());
        };
        let measure = || match limit.kind {
            Kind::Perm => self.perm_used(&limit.owner),
            kind => self.database.temporary_bytes(&limit.owner, kind).iter().sum(),
        };
        self.store().space.excess(&account, limit.bytes, measure).map_or(Ok(()), |needed| {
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
