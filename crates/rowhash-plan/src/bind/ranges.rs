//! DROP RANGE and ADD RANGE: the new partitioning, and which stored rows it disturbs.
//!
//! Partitions that stay keep their codes if they are all renumbered alike, as they are by a change at the ends.
//! Otherwise every row is stored again.
//!
//! Invariant: once the [`Strays`] are seen to, each row's band key is the one that the new definition gives it.

mod extent;
mod strays;

use std::sync::Arc;

use rowhash_core::clustering::LevelCodes;
use rowhash_core::rights::Rights;
use rowhash_core::{Clustering, Code, ColumnId, DataType, Error, Result, TableDef, Value};
use rowhash_expr::partition::{Leftovers, Numbering};
use rowhash_expr::{Comparison, Expr, build};
use rowhash_sql::ast::{self, LevelChange, Orphans, RangeChanges, RangeList, TableName};

use self::extent::Extent;
pub use self::strays::Strays;
use super::create::index;
use super::scope::{Block, Relation};
use super::{Action, At, Binder, Former, partition};
use crate::Object;
use crate::bands::{Bands, Level, Set};

/// What a change does to one level.
struct Outcome {
    sql: String,
    /// What is added to the number of each partition that stays, if that is the same for all.
    shift: Option<i128>,
    /// Whether a range comes or goes between two that stay.
    is_in_middle: bool,
    /// The old partitions whose rows may not stay.
    disturbed: Set,
    /// Whether none of those rows can have a new partition.
    are_lost: bool,
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(Code::BadPartitioning, message)
}

impl<'a> Binder<'a> {
    pub(super) fn alter_ranges(mut self, old: Arc<TableDef>, changes: &'a RangeChanges) -> Result<Action> {
        let (mut new, start) = (TableDef::clone(&old), changes.levels[0].at);
        if !changes.index.is_empty() && index::places(&changes.index, &old)? != old.primary_index.columns {
            let error = refusal("DROP RANGE and ADD RANGE cannot change the primary index");
            return Err(error.hint("Do that in an ALTER TABLE of its own.")).at(changes.index[0].at);
        }
        let (levels, mut outcomes) = (partition::levels(&old, Some(self.catalog))?, Vec::new());
        for change in &changes.levels {
            let declared = change.level.checked_sub(1).and_then(|at| old.partitioning.get(at));
            if declared.is_none_or(|level| level.by_column) {
                let message =
                    format!("table \"{}\" has no partitioning by rows at level {}", old.name, change.level);
                return Err(refusal(message)).at(change.at);
            }
            let at = partition::by_row(&old.partitioning[..change.level - 1]);
            if outcomes.iter().any(|&(_, other, _)| other == at) {
                return Err(refusal(format!("level {} is changed twice", change.level))).at(change.at);
            }
            let outcome = self.change_level(&old, &levels, at, change).at(change.at)?;
            new.partitioning[change.level - 1].sql.clone_from(&outcome.sql);
            outcomes.push((change.level, at, outcome));
        }
        partition::declare(&mut new).at(start)?;
        let must_be_empty = self.exact() && outcomes.iter().any(|(.., outcome)| outcome.is_in_middle);
        let (new_levels, was) = (partition::levels(&new, Some(self.catalog))?, old.level_codes());
        let (mut kept_codes, mut strays) = (Some(was.to_vec()), Strays::default());
        let key = Expr::column(ColumnId(old.columns.len() as u32), DataType::BigInt);
        for (level, at, Outcome { shift, disturbed, are_lost, .. }) in outcomes {
            let now = new.level_codes()[at];
            let spare = &mut new.partitioning[level - 1].spare;
            *spare = spare.map(|spare| spare.saturating_add(was[at].count()).saturating_sub(now.count()));
            let origin = shift.and_then(|shift| u64::try_from(i128::from(was[at].origin) - shift).ok());
            let origin = origin.filter(|origin| origin + now.count() <= was[at].radix);
            kept_codes = kept_codes.zip(origin).map(|(mut codes, origin)| {
                codes[at] = LevelCodes { origin, radix: was[at].radix, ..now };
                codes
            });
            if disturbed.is_empty() {
                continue;
            }
            let was_there = among(partition::number(&old, level, Some(key.clone())), &disturbed)?;
            let disposes = !matches!(changes.orphans, Orphans::Refused);
            if disposes {
                let has_none = (!are_lost).then(|| build::is_null(new_levels[at].number.clone()));
                strays.lost.push(Expr::and([was_there.clone()].into_iter().chain(has_none)));
            }
            if !(disposes && are_lost) {
                // The old numbers will rule out no band by then, but keys will.
                strays.moved.push(if at == 0 {
                    among(key.clone(), &keys_of(was, &disturbed))?
                } else {
                    was_there
                });
            }
        }
        match (kept_codes.filter(|_| !must_be_empty), &mut new.clustering) {
            (Some(codes), Some(Clustering::Partitions { levels, .. })) => *levels = codes,
            _ => strays.moved = vec![Expr::boolean(true)],
        }
        if let Orphans::Saved(name) = &changes.orphans {
            strays.saved = Some(self.save_table(&old, name)?);
        }
        let sources = (0..old.columns.len()).map(Some).collect();
        Ok(Action::AlterTable { old: Former { table: old, sources, strays, must_be_empty }, new, rows: None })
    }

    /// `at` counts the levels that are not by COLUMN.
    fn change_level(
        &mut self,
        table: &Arc<TableDef>,
        levels: &[Level],
        at: usize,
        change: &'a LevelChange,
    ) -> Result<Outcome> {
        let Some(numbering) = levels[at]
            .numbering
            .as_ref()
            .filter(|it| !it.spans.is_empty() && !levels[at].number.args[0].data_type.is_text())
        else {
            let error = refusal("only a RANGE_N of numbers, dates or timestamps can gain and lose ranges");
            return Err(error.hint("Give the whole new expression: ALTER TABLE ... MODIFY PARTITION BY."));
        };
        let (operand, old) = (&levels[at].number.args[0], Extent::all_of(numbering));
        let mut dropped = covered(&old, &self.extents(operand, &change.dropped)?, operand.data_type)?;
        let mut gone =
            [change.dropped.leftovers.unmatched, change.dropped.leftovers.unknown].map(|it| it.is_some());
        if let Some(condition) = &change.dropped_where {
            dropped = self.chosen(table, levels, at, change.level, condition)?;
            let is_chosen = |place: u8| {
                dropped.touches(
                    (numbering.count + u64::from(place)).into(),
                    (numbering.count + u64::from(place)).into(),
                )
            };
            gone = numbering.leftovers.map(|place| place.is_some_and(is_chosen));
        }
        let leftovers = leftovers(numbering.leftovers, gone, change.added.leftovers)?;
        let (added, kept) = (self.extents(operand, &change.added)?, dropped.complement());
        let staying = old.iter().flat_map(|extent| extent.among(&kept)).map(|extent| (extent, true));
        let mut all = Vec::from_iter(staying.chain(added.iter().map(|&extent| (extent, false))));
        all.sort_by_key(|(extent, _)| extent.values());
        if all.is_empty() {
            return Err(refusal("a level must keep at least one range"));
        } else if !all.is_sorted_by(|(a, _), (b, _)| a.values().1 < b.values().0) {
            return Err(refusal("an added range overlaps one that the table keeps"));
        }
        let (mut shifts, mut number) = (Vec::new(), 1);
        for (extent, is_old) in &all {
            shifts.extend(is_old.then_some(number - extent.first));
            number += extent.last - extent.first + 1;
        }
        shifts.dedup();
        let extents = Vec::from_iter(all.iter().map(|&(extent, _)| extent));
        let (count, are_leftovers_kept) =
            (i128::from(numbering.count), added.is_empty() && leftovers == numbering.leftovers);
        let rest = Set::range(
            count + 1,
            count + if are_leftovers_kept { 0 } else { numbering.leftover_count().into() },
        );
        let is_new_ground =
            added.iter().all(|it| old.iter().all(|own| own.numbers_of(it.values()).is_none()));
        Ok(Outcome {
            sql: extent::sql(
                &table.partitioning[change.level - 1].sql,
                operand.data_type,
                &extents,
                leftovers,
            ),
            is_in_middle: shifts.len() > 1
                || all.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1).count() > 1,
            shift: (shifts.len() <= 1).then(|| shifts.pop().unwrap_or(0)),
            are_lost: is_new_ground && rest.is_empty() && leftovers == [None; 2],
            disturbed: Set::union([dropped, rest]),
        })
    }

    fn extents(&mut self, operand: &Expr, written: &'a RangeList) -> Result<Vec<Extent>> {
        if written.ranges.is_empty() {
            return Ok(Vec::new());
        }
        self.blocks = vec![Block { bars_aggregates: Some("a range"), ..Block::default() }];
        let ranges = build::range_n(operand.clone(), self.ranges(&written.ranges)?, [None; 2])?;
        Ok(Extent::all_of(&Numbering::of(&ranges).expect("its operand is no constant")))
    }

    /// The partitions of DROP RANGE WHERE, in which PARTITION and PARTITION#Ln stand for the level's own numbers.
    fn chosen(
        &mut self,
        table: &Arc<TableDef>,
        levels: &[Level],
        at: usize,
        level: usize,
        written: &'a ast::Expr,
    ) -> Result<Set> {
        let number = partition::number(
            table,
            level,
            Some(Expr::column(ColumnId(table.columns.len() as u32), DataType::BigInt)),
        );
        let id = self.columns.add("PARTITION", number.data_type);
        let names = [format!("PARTITION#L{level}")]
            .into_iter()
            .chain((levels.len() == 1).then(|| "PARTITION".into()));
        let relations = vec![Relation::new(table.name.clone(), None, names.map(|name| (name, id)).collect())];
        self.blocks = vec![Block { relations, bars_aggregates: Some("DROP RANGE"), ..Block::default() }];
        let mut condition = self.condition(written)?;
        let has_subqueries = !self.take_subqueries().is_empty();
        condition.replace(&mut |part| (part.as_column() == Some(id)).then(|| number.clone()));
        let of = |condition: &Expr| Bands::of(table, levels, condition).partitions(at).clone();
        let (chosen, others) = (of(&condition), of(&build::not(condition.clone())?));
        if has_subqueries || !chosen.and(&others).is_empty() {
            return Err(refusal("DROP RANGE WHERE must compare the partition's number with constants"));
        }
        if chosen.is_empty() { Err(refusal("DROP RANGE WHERE is true of no partition")) } else { Ok(chosen) }
    }

    fn save_table(&mut self, old: &Arc<TableDef>, name: &TableName) -> Result<(Arc<TableDef>, Vec<Expr>)> {
        let (at, table) = (name.name.at, self.stored_table(name, Rights::INSERT)?);
        for (right, table) in [(Rights::SELECT, old), (Rights::INSERT, &table)] {
            let object = Object::Table(table.clone());
            Self::require_on_columns(&self.access, right, &object, object.column_names()).at(at)?;
        }
        self.target(name, Rights::INSERT)?;
        if table.id == old.id || table.columns.len() != old.columns.len() {
            let message = format!("WITH INSERT needs another table, with {} columns", old.columns.len());
            return Err(at.error(Code::Syntax, message));
        }
        let values = old.columns.iter().zip(&table.columns).zip(0..).map(|((from, to), position)| {
            let value =
                Expr::column(ColumnId(position), from.data_type).with_attributes(from.attributes.clone());
            let is_generated = to.identity.is_some_and(|identity| identity.always);
            build::assign(if is_generated { build::null() } else { value }, to, self.exact()).at(at)
        });
        let values = values.collect::<Result<_>>()?;
        Ok((table, values))
    }
}

/// The numbers of the partitions that `dropped` cover, none of them only in part.
fn covered(old: &[Extent], dropped: &[Extent], data_type: DataType) -> Result<Set> {
    let widened = |(low, high): (i128, i128)| (low, high.saturating_add(extent::unit(data_type) - 1));
    let values = Set::from_iter(dropped.iter().map(|extent| widened(extent.values())));
    let numbers = Set::from_iter(
        old.iter().flat_map(|own| dropped.iter().filter_map(|it| own.numbers_of(it.values()))),
    );
    let is_whole = |part: Extent| values.holds(part.values().0, part.values().1);
    if !old.iter().flat_map(|own| own.among(&numbers)).all(is_whole) {
        let error = refusal("DROP RANGE covers only a part of a partition");
        return Err(error.hint(
            "Use the bounds that SHOW TABLE gives, or DROP RANGE WHERE PARTITION BETWEEN two numbers.",
        ));
    }
    if numbers.is_empty() && !dropped.is_empty() {
        Err(refusal("the table has no such range to drop"))
    } else {
        Ok(numbers)
    }
}

/// NO RANGE and UNKNOWN, without those that are `gone` and with those that are `added`.
fn leftovers(old: Leftovers, gone: [bool; 2], added: ast::Leftovers) -> Result<Leftovers> {
    let (added, mut has) = ([added.unmatched, added.unknown], [false; 2]);
    for (at, name) in ["NO RANGE", "UNKNOWN"].into_iter().enumerate() {
        if gone[at] && old[at].is_none() {
            return Err(refusal(format!("the level has no {name} partition to drop")));
        } else if added[at].is_some() && old[at].is_some() && !gone[at] {
            return Err(refusal(format!("the level has its {name} partition already")));
        }
        has[at] = added[at].is_some() || old[at].is_some() && !gone[at];
    }
    let shares = |both: Leftovers| both[0].is_some() && both[0] == both[1];
    let is_one = shares(added) || shares(old) && gone == [false; 2];
    Ok([has[0].then_some(1), has[1].then_some(if has[0] && !is_one { 2 } else { 1 })])
}

/// The band keys of these partitions of the first level.
fn keys_of(levels: &[LevelCodes], numbers: &Set) -> Set {
    let weight: i128 = levels[1..].iter().map(|level| i128::from(level.radix)).product();
    let code = |number: i128| i128::from(levels[0].code(number as u64));
    numbers
        .ranges()
        .iter()
        .map(|&(first, last)| (code(first) * weight, (code(last) + 1) * weight - 1))
        .collect()
}

fn among(value: Expr, set: &Set) -> Result<Expr> {
    let compare = |comparison, bound| {
        build::compare(comparison, value.clone(), Expr::literal(Value::Exact(bound), value.data_type))
    };
    let each = set.ranges().iter().map(|&(first, last)| {
        Ok(Expr::and([compare(Comparison::Ge, first)?, compare(Comparison::Le, last)?]))
    });
    Ok(Expr::or(each.collect::<Result<Vec<_>>>()?))
}
