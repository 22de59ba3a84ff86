//! The views of indexes, partitioning, CHECKs and foreign keys.

use rowhash_core::table::IndexOrigin;
use rowhash_core::{DataType, TableDef};
use rowhash_plan::Listing;
use rowhash_plan::describe::{CODE, COUNT, Lister, MOMENT, SHORT, SIZE, indexes, yes_no};

use super::{Dictionary, accesses, created};

const CONSTRAINT_TEXT: DataType = DataType::var_char(16_000);

/// Starts a view whose rows are each about some part of a table.
fn of_table<'a, T>(dictionary: &Dictionary, rows: &'a [(&TableDef, T)]) -> Lister<'a, (&'a TableDef, T)> {
    Lister::new(rows).column("DatabaseName", dictionary.names, |(table, _)| &table.database).column(
        "TableName",
        dictionary.names,
        |(table, _)| &table.name,
    )
}

fn origin<'a, T>(
    dictionary: &Dictionary,
    lister: Lister<'a, (&'a TableDef, T)>,
) -> Lister<'a, (&'a TableDef, T)> {
    created(dictionary.creator(lister, |(table, _)| Some(&table.notes)), |(table, _)| Some(&table.notes))
}

pub fn indices(dictionary: &Dictionary) -> Listing {
    let (all, names) =
        (Vec::from_iter(dictionary.tables().map(|table| (table, indexes(table)))), dictionary.names);
    let mut rows = Vec::new();
    for (table, indexes) in &all {
        rows.extend(
            indexes.iter().flat_map(|index| (0..index.columns.len()).map(move |at| (*table, (index, at)))),
        );
    }
    let lister = of_table(dictionary, &rows)
        .column("IndexNumber", SHORT, |(_, (index, _))| index.number)
        .column("IndexType", CODE, |(_, (index, _))| index.code)
        .column("UniqueFlag", CODE, |(_, (index, _))| yes_no(index.unique))
        .column("IndexName", names, |(_, (index, _))| index.name)
        .column("ColumnName", names, |(table, (index, at))| &table.columns[index.columns[*at]].name)
        .column("ColumnPosition", SHORT, |&(_, (_, at))| at as i64 + 1);
    let lister = dictionary.creator(lister, |(table, _)| Some(&table.notes));
    let lister = dictionary.history(lister, |(table, _)| Some(&table.notes)).nulls("IndexMode", CODE);
    dictionary.finish(
        accesses(lister)
            .column("UniqueOrPK", CODE, |(_, (index, _))| {
                Some(index.code).filter(|code| ["K", "U"].contains(code))
            })
            .nulls("VTConstraintType TTConstraintType SystemDefinedJI", CODE)
            .column("IndexDatabaseName", names, |(table, (index, _))| {
                index.database.unwrap_or(&table.database)
            })
            .nulls("LDIType RowSizeFormat", CODE)
            .nulls("TimeZero TimeBucketUnit", DataType::var_char(128))
            .nulls("TimeBucketValue TSFlags", COUNT),
    )
}

pub fn partitioning(dictionary: &Dictionary) -> Listing {
    let partitioned = dictionary.tables().filter(|table| !table.partitioning.is_empty());
    let rows: Vec<_> = partitioned.map(|table| (table, &table.partitioning)).collect();
    let lister = of_table(dictionary, &rows)
        .column("IndexName", dictionary.names, |(table, _)| {
            table
                .primary_index
                .name
                .as_ref()
                .filter(|_| table.primary_index.origin == Some(IndexOrigin::Index))
        })
        .constant("IndexNumber", SHORT, 1)
        .constant("ConstraintType", CODE, "Q")
        .column("ConstraintText", CONSTRAINT_TEXT, |(_, levels)| {
            let terms = levels.iter().zip(1..).map(|(level, number)| match level.by_column {
                true => format!("PARTITION#L{number} = 1"),
                false => format!("{} IS NOT NULL", level.sql),
            });
            format!("CHECK ({})", Vec::from_iter(terms).join(" AND "))
        })
        .constant("ConstraintCollation", CODE, "A")
        .constant("CollationName", dictionary.names, "ASCII");
    dictionary.finish(
        origin(dictionary, lister)
            .nulls("CharSetID", SHORT)
            .constant("SessionMode", CODE, "T")
            .nulls("ResolvedCurrent_Date", DataType::Date)
            .nulls("ResolvedCurrent_TimeStamp", MOMENT)
            .column("DefinedCombinedPartitions", SIZE, |(table, _)| {
                rowhash_plan::partition::combined(table)[0] as i64
            })
            .column("MaxCombinedPartitions", SIZE, |(table, _)| {
                rowhash_plan::partition::combined(table)[1] as i64
            })
            .column("PartitioningLevels", SHORT, |(_, levels)| levels.len() as i64)
            .column("ColumnPartitioningLevel", SHORT, |(_, levels)| {
                levels.iter().position(|level| level.by_column).map_or(0, |at| at as i64 + 1)
            }),
    )
}

pub fn checks(dictionary: &Dictionary) -> Listing {
    let rows = dictionary.tables().flat_map(|table| table.checks.iter().map(move |check| (table, check)));
    let rows = Vec::from_iter(rows);
    let lister = of_table(dictionary, &rows)
        .column("ConstraintName", dictionary.names, |(_, check)| check.name.as_ref())
        .column("ConstraintText", CONSTRAINT_TEXT, |(_, check)| format!("CHECK ( {} )", check.sql));
    dictionary.finish(origin(dictionary, lister))
}

/// A row for each column of each foreign key.
pub fn references(dictionary: &Dictionary) -> Listing {
    let (mut rows, names) = (Vec::new(), dictionary.names);
    for table in dictionary.tables() {
        for (number, key) in (0_i64..).step_by(4).zip(&table.references) {
            rows.extend((0..key.columns.len()).map(|at| (table, (number, key, at))));
        }
    }
    let lister = Lister::new(&rows)
        .column("IndexID", SHORT, |&(_, (number, ..))| number)
        .column("IndexName", names, |(_, (_, key, _))| key.name.as_ref())
        .column("ChildDB", names, |(table, _)| &table.database)
        .column("ChildTable", names, |(table, _)| &table.name)
        .column("ChildKeyColumn", names, |(table, (_, key, at))| &table.columns[key.columns[*at]].name)
        .column("ParentDB", names, |(_, (_, key, _))| &key.parent_database)
        .column("ParentTable", names, |(_, (_, key, _))| &key.parent)
        .column("ParentKeyColumn", names, |(_, (_, key, at))| key.parent_columns.get(*at))
        .constant("InconsistencyFlag", CODE, "N");
    dictionary.finish(origin(dictionary, lister))
}
