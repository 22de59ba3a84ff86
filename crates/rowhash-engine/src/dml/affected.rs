//! Takes apart the rows of a statement's query, as [`rowhash_plan::Modify`] lays them out.

use rowhash_amp::LiveSegment;
use rowhash_core::{AmpId, Code, Error, Result, RowAddress, Rows, Values, Vector, simd};
use rowhash_exec::Storage;

use super::Statement;
use crate::transaction::View;
use crate::write::held::{Held, Place, Viewed};
use crate::write::identity;

/// The shards that a statement's addresses refer to.
#[derive(Clone, Copy)]
pub enum Shards<'a> {
    /// A look-up's, and an empty one for an insert.
    One(&'a [LiveSegment]),
    Of(&'a View<'a>),
}

/// Stored rows of one segment that a statement updates or deletes.
pub struct Matches {
    pub amp: AmpId,
    /// Its position in the shard.
    pub segment: usize,
    /// They ascend, and may repeat.
    pub rows: Vec<u32>,
    /// For each assigned column.
    pub values: Vec<Vector>,
}

impl<'a> Statement<'a> {
    /// The segment at this position in an AMP's shard.
    pub fn held(&self, shards: Shards<'a>, amp: AmpId, position: usize) -> Result<Held<'a>> {
        let (transaction, table) = (self.transaction, &self.modify.table);
        let place = match shards {
            Shards::One(shard) => Place::Here(&shard[position]),
            Shards::Of(view) => match transaction.far_node(table, amp)? {
                None => Place::Here(&view.shard(table.id, amp)[position]),
                Some(_) => Place::Far(Viewed { view: view.id(), position }),
            },
        };
        Ok(Held { transaction, table, amp, place })
    }

    /// The stored rows that `chunk` names, and the rows that it inserts if there are any.
    pub fn split(&self, chunk: Vec<Vector>) -> Result<(Vec<Matches>, Option<Vec<Vector>>)> {
        let (matches, mut inserted) = self.take_apart(chunk);
        if let Some(rows) = &mut inserted {
            identity::generate(self.transaction.store(), &self.modify.table, rows)?;
        }
        Ok((matches, inserted))
    }

    fn take_apart(&self, mut chunk: Vec<Vector>) -> (Vec<Matches>, Option<Vec<Vector>>) {
        let rows = chunk[0].len();
        if rows == 0 || self.modify.matched.is_none() {
            return (Vec::new(), (rows > 0).then_some(chunk));
        }
        let whole = chunk.split_off(1 + self.assigned().len());
        let Vector { values: Values::Int(mut addresses, _), nulls } = chunk.remove(0) else {
            unreachable!("an address is a BIGINT")
        };
        let (mut values, mut inserted) = (chunk, None);
        if let Some(nulls) = nulls.filter(|nulls| nulls.contains(&true)) {
            inserted = Some(take(&whole, &Rows::List(simd::positions(&nulls))));
            let matched = Rows::List(simd::positions(&simd::map(&nulls, |null| !null)));
            (addresses, values) = (matched.take(&addresses), take(&values, &matched));
        }
        (by_segment(addresses, values), inserted)
    }

    /// Whole rows, with `values` in the assigned columns and the rest as `rows` of `segment` have them. Without a
    /// primary index they keep their hashes.
    pub fn updated(&self, segment: &Held, rows: &[u32], values: Vec<Vector>) -> Result<Vec<Vector>> {
        let (all, assigned) = (0..self.modify.table.columns.len(), self.assigned());
        let others: Vec<_> =
            all.clone().filter(|position| assigned.binary_search(position).is_err()).collect();
        let (mut given, mut stored) = (values.into_iter(), segment.read(rows, &others)?.into_iter());
        let next =
            |position| if assigned.binary_search(&position).is_ok() { given.next() } else { stored.next() };
        let mut whole = Vec::from_iter(all.filter_map(next));
        if self.modify.table.has_no_index() && !self.constraints.draws_hashes {
            whole.push(Vector::ints(simd::map(&segment.row_ids(rows)?, |id| id.hash.into())));
        }
        Ok(whole)
    }

    /// The query has named a row again, which only a delete allows.
    pub fn allow_repeat(&self) -> Result<()> {
        if self.assigned().is_empty() {
            return Ok(());
        }
        let message = format!("several source rows update one row of table \"{}\"", self.modify.table.name);
        Err(Error::new(Code::SeveralSourceRows, message)
            .hint("Make the source unique on the columns that it is joined by."))
    }
}

pub fn take(columns: &[Vector], rows: &Rows) -> Vec<Vector> {
    columns.iter().map(|column| column.take(rows)).collect()
}

fn by_segment(mut addresses: Vec<i64>, mut values: Vec<Vector>) -> Vec<Matches> {
    if !simd::all_neighbours(&addresses, |a, b| a <= b) {
        let mut order: Vec<u32> = (0..addresses.len() as u32).collect();
        order.sort_unstable_by_key(|&place| addresses[place as usize]);
        let order = Rows::List(order);
        (addresses, values) = (order.take(&addresses), take(&values, &order));
    }
    let (mut found, mut start) = (Vec::new(), 0);
    while let Some(&first) = addresses.get(start) {
        let RowAddress { amp, segment, .. } = RowAddress::unpack(first);
        let end = addresses.partition_point(|&address| address <= RowAddress::pack(amp, segment, u32::MAX));
        let rows = simd::map(&addresses[start..end], |address| RowAddress::unpack(address).row);
        let values = if rows.len() == addresses.len() {
            std::mem::take(&mut values)
        } else {
            take(&values, &Rows::Range(start as u32..end as u32))
        };
        found.push(Matches { amp, segment, rows, values });
        start = end;
    }
    found
}
