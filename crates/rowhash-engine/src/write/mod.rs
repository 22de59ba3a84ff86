//! The one way in for rows, whether there is one or a billion.
//!
//! ```text
//! append   check NOT NULL and CHECK, hash                                 constraints
//!          pack into partitions by (AMP, band, hash)                      order, partition, block, spool
//! finish   join neighbouring partitions into groups of a segment's size   run
//!          for each group: unpack and sort                                 run
//!          at its AMP: check uniqueness, measure, write                    stage, unique
//!          tell each index what has changed                                index, edit
//!          find the parent of each foreign key                             reference
//! ```
//!
//! New rows of a table that keeps their order of arrival are partitioned by AMP alone, and one with no primary index
//! has them [dealt](deal) out.
//!
//! A [`few`] rows are one group already, and skip the partitions. Whatever touches an AMP's rows is an errand,
//! which the [`courier`] runs here or on the node that has them.
//!
//! Invariant: a write adds one sorted run to each AMP, or to each band of a clustered table. Its segments' hash
//! ranges are disjoint, except that a hash with more rows than fit in memory has several segments to itself.
//! Nothing is visible or kept until the transaction commits.

mod band_keys;
mod block;
mod budget;
mod changed;
mod chunk;
mod constraints;
mod courier;
pub mod deal;
mod dictionary;
mod divert;
mod edit;
pub mod few;
pub mod held;
pub mod identity;
pub mod index;
mod order;
pub mod pages;
mod partition;
pub mod reference;
pub mod repeats;
pub mod requests;
mod run;
mod shelf;
mod spool;
mod stage;
mod unique;
pub mod whole;

use std::sync::{Arc, OnceLock};

use rowhash_core::{AmpMap, Error, Interrupt, Result, TableDef, Vector};

use self::budget::Budget;
use self::changed::{Changed, RowSet};
pub use self::chunk::concat;
pub use self::constraints::Constraints;
use self::deal::Dealer;
pub use self::edit::mismatch;
pub use self::index::reindex;
use self::order::Order;
use self::partition::Partitioner;
pub use self::shelf::Shelves;
use self::spool::Spool;
pub use self::unique::Duplicates;
use crate::transaction::Transaction;
use crate::{Database, Loaded};

pub struct Writer<'a> {
    map: Arc<AmpMap>,
    constraints: Constraints,
    budget: Budget,
    partitioner: Partitioner<'a>,
    /// Present if the rows keep their order, and so are partitioned only by AMP.
    dealer: Option<Dealer>,
    interrupt: Interrupt,
    /// Once rows have been refused, the rest must not be stored without them.
    failure: OnceLock<Error>,
}

impl<'a> Writer<'a> {
    /// `database` is that of `transaction`, which may move while the writer lives.
    pub fn new(database: &'a Database, transaction: &Transaction, constraints: Constraints) -> Self {
        let (map, budget) = (transaction.amp_map().clone(), Budget::new(transaction, &constraints.table));
        let (places, columns) =
            (Order::of(&constraints.table).all_keys(map.amp_count()), constraints.table.stored_width());
        let table = &constraints.table;
        let is_in_order = constraints.draws_hashes || table.is_in_stretches();
        let dealer = is_in_order.then(|| Dealer::new(transaction, table));
        let places = if is_in_order { 0..=map.amp_count() as u64 - 1 } else { places };
        let spool = Spool::shared(database, budget).within(transaction.limit(&constraints.table));
        let partitioner = Partitioner::new(places, columns, budget.block_bytes, spool);
        let interrupt = transaction.context.watch.interrupt.clone();
        Self { map, constraints, budget, partitioner, dealer, interrupt, failure: OnceLock::new() }
    }

    pub fn constraints(&self) -> &Constraints {
        &self.constraints
    }

    pub fn table(&self) -> &Arc<TableDef> {
        &self.constraints.table
    }

    /// The memory that only [`Self::finish`] needs, and that the caller may use until then.
    pub fn spare_bytes(&self) -> usize {
        self.budget.sorting_bytes
    }

    pub fn append(&self, mut columns: Vec<Vector>) -> Result<()> {
        self.dealer.iter().for_each(|dealer| dealer.deal(self.table(), &mut columns));
        let admitted = self.interrupt.check().and_then(|()| self.constraints.admit(columns));
        let appended = admitted.and_then(|chunk| {
            let map = self.map.of(self.table());
            let places = if self.dealer.is_some() {
                deal::keys(self.table(), &map, &chunk)
            } else {
                Order::of(self.table()).keys(self.table(), &map, &chunk)
            };
            self.partitioner.append(chunk, &places)
        });
        appended.map_err(|error| self.fail(error))
    }

    /// Notes that rows have been refused.
    pub fn fail(&self, error: Error) -> Error {
        _ = self.failure.set(error.clone());
        error
    }

    /// Sorts, checks and inserts the rows, whose hashes must be locked for WRITE, and
    /// [their parents](Constraints::lock_parents) too. If the table has an index, all of it must be. Call it
    /// outside the database's threads.
    pub fn finish(self, transaction: &Transaction, duplicates: Duplicates) -> Result<Loaded> {
        self.replace(transaction, duplicates, Changed::default())
    }

    /// As [`Self::finish`], for a statement that has `changed` the table by removing rows.
    pub fn replace(
        self,
        transaction: &Transaction,
        duplicates: Duplicates,
        changed: Changed,
    ) -> Result<Loaded> {
        self.store(transaction, duplicates, changed, None)
    }

    /// As [`Self::finish`], by FastLoad's rules. Rows that go to `clashes` count among the duplicates.
    pub fn finish_diverting(self, transaction: &Transaction, clashes: &Writer) -> Result<Loaded> {
        let clashes = self.table().primary_index.unique.then_some(clashes as &dyn divert::Clashes);
        self.store(transaction, Duplicates::Discarded, Changed::default(), clashes)
    }

    fn store(
        mut self,
        transaction: &Transaction,
        duplicates: Duplicates,
        changed: Changed,
        clashes: Option<&dyn divert::Clashes>,
    ) -> Result<Loaded> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let Self { constraints, budget, partitioner, dealer, .. } = self;
        let Constraints { table, references, .. } = &constraints;
        let (loaded, stored) = transaction.on_workers(|| {
            run::write(
                transaction,
                table,
                budget,
                duplicates,
                clashes,
                &partitioner.finish()?,
                dealer.is_some(),
            )
        })?;
        let changed = Changed { added: RowSet::Stored(stored), is_table_locked: true, ..changed };
        index::maintain(transaction, &constraints, &changed)?;
        references
            .iter()
            .try_for_each(|it| reference::require_parents(transaction, table, it, &changed.added))?;
        changed.finish().map(|()| loaded)
    }
}
