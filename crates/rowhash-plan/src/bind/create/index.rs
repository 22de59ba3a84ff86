//! Chooses the primary index, and makes secondary indexes of the other keys.
//!
//! Invariant: no two unique indexes have the same columns, and each secondary index has a
//! subtable that no earlier index of its table has had.

use rowhash_core::table::{IndexOrder, IndexOrigin, SecondaryIndex};
use rowhash_core::{Code, DataType, PrimaryIndex, Result, TableDef, TableId, TableKind};
use rowhash_sql::ast::{CopySource, CreateTable, Key, KeyKind, KeyOrder, Name, Position};

use crate::bind::{At, check, limits, names};

/// Secondary indexes are numbered in steps of this.
const NUMBER_STEP: u16 = 4;

/// Whether a copy of a table leaves its source's indexes behind.
pub fn replaces_indexes(create: &CreateTable) -> bool {
    !create.partitioning.is_empty()
        || create.elements.keys.iter().any(|key| origin(key) == IndexOrigin::Index)
}

/// Gives a new table the keys that are declared. Its columns and its partitioning are in place.
pub fn declare(table: &mut TableDef, create: &CreateTable) -> Result<()> {
    let (keys, at) = (&create.elements.keys, create.table.name.at);
    limits::check(keys.len(), 2 * TableDef::INDEXES_MAX, "keys in a table", at)?;
    let clauses =
        [KeyKind::PrimaryIndex, KeyKind::UniquePrimaryIndex, KeyKind::PrimaryAmp, KeyKind::NoPrimaryIndex];
    let of_kinds =
        |kinds: &[KeyKind]| keys.iter().filter(|key| kinds.contains(&key.kind)).collect::<Vec<_>>();
    if let Some(second) = of_kinds(&clauses).get(1) {
        return Err(second.at.error(Code::Syntax, "a table has only one primary index"));
    }
    // Columns of the primary key are NOT NULL, whichever key comes first.
    for key in of_kinds(&[KeyKind::PrimaryKey]) {
        key_places(key, table)?.into_iter().for_each(|place| table.columns[place].nullable = false);
    }
    let is_copied = matches!(&create.copy, Some(copy) if matches!(copy.source, CopySource::Table(_)))
        && !replaces_indexes(create);
    let may_default = create.partitioning.is_empty() && !is_copied;
    let candidates = [&clauses[..], &[KeyKind::PrimaryKey], &[KeyKind::Unique]];
    let chosen = candidates.into_iter().take(if may_default { 3 } else { 1 }).flat_map(of_kinds).next();
    match chosen {
        Some(key) if key.kind != KeyKind::NoPrimaryIndex => {
            table.primary_index = PrimaryIndex {
                columns: key_places(key, table)?,
                unique: !matches!(key.kind, KeyKind::PrimaryIndex | KeyKind::PrimaryAmp),
                name: name(key),
                origin: Some(origin(key)),
                is_amp_only: key.kind == KeyKind::PrimaryAmp,
            };
            check_not_null(key, table)?;
        }
        None if create.partitioning.is_empty() && !create.is_trace => {}
        _ => table.primary_index = PrimaryIndex::none(),
    }
    if settle(table, at)? && create.kind == Some(TableKind::Set) {
        let message = "a table with NO PRIMARY INDEX, PRIMARY AMP or PARTITION BY COLUMN cannot be SET";
        return Err(at.error(Code::Syntax, message));
    }
    let index_holds_partitioning = holds_partitioning(table).at(at)?;
    for key in keys.iter().filter(|&key| chosen.is_none_or(|chosen| !std::ptr::eq(chosen, key))) {
        let is_constraint = origin(key) != IndexOrigin::Index;
        let index = &table.primary_index;
        if is_constraint
            && index_holds_partitioning
            && !table.keeps_arrival_order()
            && same_columns(&key_places(key, table)?, &index.columns)
        {
            check_constraint(key, table)?;
            let has_primary_key = table.indexes.iter().any(|index| index.origin == IndexOrigin::PrimaryKey);
            let index = &mut table.primary_index;
            (index.unique, index.name) = (true, index.name.take().or(name(key)));
            // Without an index clause, a partitioned table would have no primary index.
            if index.origin != Some(IndexOrigin::PrimaryKey)
                && table.partitioning.is_empty()
                && !has_primary_key
            {
                index.origin = Some(origin(key));
            }
        } else {
            add(table, key)?;
        }
    }
    Ok(())
}

/// Refuses a primary index that does not go with the partitioning. Says whether they make the table MULTISET.
pub fn settle(table: &mut TableDef, at: Position) -> Result<bool> {
    let by_column = table.partitioning.iter().any(|level| level.by_column);
    if table.has_no_index() && !table.partitioning.is_empty() && !by_column {
        let error = at.error(Code::Syntax, "a table that is partitioned only by rows needs a primary index");
        return Err(error.hint("Add PRIMARY INDEX (columns), or a COLUMN level."));
    }
    if table.primary_index.unique && !holds_partitioning(table).at(at)? {
        let error =
            at.error(Code::BadPartitioning, "a unique primary index must hold every partitioning column");
        return Err(error.hint("Use a non-unique PRIMARY INDEX and a UNIQUE INDEX on the same columns."));
    }
    let is_multiset = table.keeps_arrival_order() || by_column;
    if is_multiset {
        table.kind = TableKind::Multiset;
    }
    Ok(is_multiset)
}

/// Adds a secondary index.
pub fn add(table: &mut TableDef, key: &Key) -> Result<()> {
    let (columns, unique) = (key_places(key, table)?, key.kind != KeyKind::Index);
    check_constraint(key, table)?;
    let order = key.order.as_ref().map(|order| self::order(order, &columns, key, table)).transpose()?;
    if unique && (key.all || order.is_some()) {
        return Err(key.at.error(Code::Syntax, "ALL and ORDER BY are for indexes that are not unique"));
    }
    let is_twin = |other: &SecondaryIndex| same_columns(&other.columns, &columns) && other.order == order;
    let primary = &table.primary_index;
    if table.indexes.iter().any(is_twin)
        || unique && primary.unique && same_columns(&primary.columns, &columns)
    {
        return Err(key.at.error(Code::IndexExists, "the table already has an index on these columns"));
    }
    limits::check(table.indexes.len() + 1, TableDef::INDEXES_MAX, "secondary indexes on a table", key.at)?;
    // Written as a constraint, the primary index would lose its place to the primary key.
    if key.kind == KeyKind::PrimaryKey && primary.origin == Some(IndexOrigin::Unique) {
        table.primary_index.origin = Some(IndexOrigin::Index);
    }
    table.subtables_made += 1;
    let made = table.subtables_made;
    limits::check(made as usize, TableId::SUBTABLES_MAX as usize, "indexes in a table's life", key.at)?;
    let number = |place: usize| (place as u16 + 1) * NUMBER_STEP;
    let place =
        table.indexes.iter().enumerate().take_while(|(at, index)| index.number == number(*at)).count();
    let (name, origin, subtable) = (name(key), origin(key), made);
    let index = SecondaryIndex {
        number: number(place),
        name,
        origin,
        columns,
        subtable,
        unique,
        all: key.all,
        order,
    };
    table.indexes.insert(place, index);
    Ok(())
}

/// Drops the secondary index that has the name of `key`, or else its columns.
pub fn remove(table: &mut TableDef, key: &Key) -> Result<()> {
    let columns = key_places(key, table)?;
    let order = key.order.as_ref().map(|order| self::order(order, &columns, key, table)).transpose()?;
    let is_it = |index: &SecondaryIndex| match (&key.name, &index.name) {
        (Some(wanted), name) => name.as_ref().is_some_and(|name| names::same(name, &wanted.text)),
        (None, _) => same_columns(&index.columns, &columns) && index.order == order,
    };
    let Some(place) = table.indexes.iter().position(is_it) else {
        let message = format!("table \"{}\" has no such secondary index", table.name);
        return Err(key.at.error(Code::NoSuchIndex, message));
    };
    table.indexes.remove(place);
    Ok(())
}

pub fn places(list: &[Name], table: &TableDef) -> Result<Vec<usize>> {
    names::places(list, table.columns.iter().map(|column| &*column.name))
}

fn key_places(key: &Key, table: &TableDef) -> Result<Vec<usize>> {
    if key.columns.len() > TableDef::INDEX_COLUMNS_MAX {
        return Err(key.at.too_many(TableDef::INDEX_COLUMNS_MAX, "columns in an index"));
    }
    places(&key.columns, table)
}

fn name(key: &Key) -> Option<String> {
    key.name.as_ref().map(|name| name.text.clone())
}

fn origin(key: &Key) -> IndexOrigin {
    match key.kind {
        KeyKind::PrimaryKey => IndexOrigin::PrimaryKey,
        KeyKind::Unique => IndexOrigin::Unique,
        _ => IndexOrigin::Index,
    }
}

pub fn same_columns(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().all(|place| b.contains(place))
}

fn holds_partitioning(table: &TableDef) -> Result<bool> {
    Ok(check::partitioning_columns(table)?.iter().all(|place| table.primary_index.columns.contains(place)))
}

fn check_constraint(key: &Key, table: &TableDef) -> Result<()> {
    let mut origins = table.indexes.iter().map(|index| index.origin).chain(table.primary_index.origin);
    if key.kind == KeyKind::PrimaryKey && origins.any(|origin| origin == IndexOrigin::PrimaryKey) {
        return Err(key.at.error(Code::Syntax, "a table has only one primary key"));
    }
    check_not_null(key, table)
}

/// Standard SQL lets a UNIQUE column hold many NULLs, and a unique index only one.
fn check_not_null(key: &Key, table: &TableDef) -> Result<()> {
    let is_nullable = key_places(key, table)?.into_iter().any(|place| table.columns[place].nullable);
    if is_nullable && origin(key) != IndexOrigin::Index {
        let error =
            key.at.error(Code::Syntax, "the columns of a UNIQUE or PRIMARY KEY constraint must be NOT NULL");
        return Err(error.hint("Add NOT NULL, or use a unique index, which admits one NULL."));
    }
    Ok(())
}

/// Whether ORDER BY VALUES takes a column of this type.
pub fn orders_by_value(data_type: DataType) -> bool {
    match data_type {
        DataType::Decimal { precision, .. } => precision <= 9,
        other => matches!(other, DataType::ByteInt | DataType::SmallInt | DataType::Integer | DataType::Date),
    }
}

pub fn order(written: &KeyOrder, columns: &[usize], key: &Key, table: &TableDef) -> Result<IndexOrder> {
    let place = places(written.column.as_slice(), table)?.pop().unwrap_or(columns[0]);
    if !columns.contains(&place) || !written.by_hash && !orders_by_value(table.columns[place].data_type) {
        let message = "an index is ordered by one of its own columns, which for VALUES must be a date or a \
            number of at most four bytes";
        return Err(key.at.error(Code::BadOrderingColumn, message));
    }
    Ok(if written.by_hash { IndexOrder::Hash(place) } else { IndexOrder::Values(place) })
}
