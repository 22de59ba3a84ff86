//! The pairs of group and value that a DISTINCT aggregate has met.
//!
//! Invariant: the accumulator gets each pair once, at first sight or else when the backlog is worked off.

use std::rc::Rc;

use rowhash_core::{Batch, ColumnId, DataType, Result, Values, Vector, simd};

use super::accumulator::Accumulator;
use super::groups::Groups;
use super::is_too_much;
use super::overflow::{Backlog, Overflow};
use crate::host::Peak;
use crate::keys::{KeyTable, room_for};
use crate::run::Context;
use crate::spool::TAG;

pub struct Distinct {
    argument: ColumnId,
    seen: KeyTable,
    /// Present once the table is full.
    overflow: Option<Box<Overflow>>,
}

impl Distinct {
    pub fn new(argument: ColumnId, context: &Context) -> Self {
        let seen = KeyTable::new([[DataType::BigInt; 2], [context.data_type(argument); 2]], 0);
        Self { argument, seen, overflow: None }
    }

    pub fn bytes(&self) -> usize {
        self.seen.bytes()
    }

    /// From now on, new pairs wait.
    pub fn close(&mut self, context: &Context) {
        self.overflow = Some(Overflow::new(&[TAG, self.argument], [], context).into());
    }

    pub fn add(
        &mut self,
        groups: &Groups,
        values: Rc<Vector>,
        into: &mut Accumulator,
        context: &Context,
    ) -> Result<()> {
        let bounds = room_for(groups.count());
        let numbers: Vector = Values::Int(simd::map(&groups.numbers(), i64::from), bounds).into();
        if let Some(overflow) = &mut self.overflow {
            let (found, mut pairs) =
                (self.seen.find(&[&numbers, &*values], &mut overflow.memos), Batch::new(values.len()));
            pairs.add(TAG, numbers);
            pairs.add(self.argument, values);
            return overflow.add(&pairs, &found, context);
        }
        let new_rows = self.seen.insert(&[&numbers, &*values]).new_rows;
        into.add_rows(groups, &values, new_rows)
    }

    /// Adds the pairs that wait, and forgets them all. There are `count` groups.
    pub fn settle(&mut self, count: usize, into: &mut Accumulator, context: &Context) -> Result<()> {
        let (mut backlog, mut memory) = (Backlog::default(), Peak::new(&context.meters.memory));
        loop {
            let overflow = self.overflow.take();
            // The next rows will have about as many pairs as these.
            self.seen =
                if overflow.is_some() { Self::new(self.argument, context).seen } else { self.seen.renewed() };
            backlog.add(overflow, context)?;
            let add = |mut pairs: Batch| {
                let tags = pairs.column(TAG)?;
                let Values::Int(numbers, _) = &tags.values else { unreachable!("a tag is an integer") };
                let groups = Groups::numbered(simd::map(numbers, |number| number as u32), count);
                self.add(&groups, pairs.column(self.argument)?, into, context)?;
                if self.overflow.is_none() && is_too_much(self.bytes(), &memory) {
                    self.close(context);
                }
                memory.reach(self.bytes())
            };
            if !backlog.take(context, add)? {
                return Ok(());
            }
        }
    }
}
