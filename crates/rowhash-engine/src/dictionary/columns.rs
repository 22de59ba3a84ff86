//! The views of columns, among which are the parameters of macros and procedures.

use rowhash_core::ColumnDef;
use rowhash_core::DataType;
use rowhash_core::object::ViewDef;
use rowhash_plan::describe::{CODE, COMMENT, COUNT, ColumnFacts, Lister, NAME, SHORT, yes_no};
use rowhash_plan::{Listing, Object, partitioned_on, view_columns};

use super::{Dictionary, accesses, table};

const FIRST_COLUMN_ID: i64 = 1025;

struct Column<'a> {
    object: &'a Object,
    id: i64,
    name: &'a str,
    comment: Option<&'a str>,
    is_partitioning: bool,
    facts: Option<ColumnFacts>,
}

impl Column<'_> {
    fn fact<'a, T>(&'a self, of: impl Fn(&'a ColumnFacts) -> T) -> Option<T> {
        self.facts.as_ref().map(of)
    }
}

/// As in Teradata, a view's columns have only a name and a comment here.
pub fn stored(dictionary: &Dictionary) -> Listing {
    list(dictionary, dictionary.objects(), |_| None)
}

pub fn with_view_types(dictionary: &Dictionary) -> Listing {
    let catalog = dictionary.catalog.without_dictionary_rows();
    list(dictionary, dictionary.objects(), |view| view_columns(&catalog, view))
}

pub fn of_tables_and_views(dictionary: &Dictionary) -> Listing {
    let catalog = dictionary.catalog.without_dictionary_rows();
    let objects = dictionary.objects().filter(|object| !matches!(object, Object::Macro(_)));
    list(dictionary, objects, |view| view_columns(&catalog, view))
}

fn columns_of<'a>(object: &'a Object, typed: impl Fn(&ViewDef) -> Option<Vec<ColumnDef>>) -> Vec<Column<'a>> {
    let declared = |def: &'a ColumnDef| (&*def.name, def.comment.as_deref(), Some(ColumnFacts::of(def)));
    let own: Vec<_> = match object {
        Object::Table(table) => table.columns.iter().map(declared).collect(),
        Object::Macro(stored) => stored.parameters.iter().map(declared).collect(),
        Object::View(view) => {
            let mut facts = typed(view).into_iter().flatten().map(|def| ColumnFacts::of(&def));
            view.columns
                .iter()
                .map(|column| (&*column.name, column.comment.as_deref(), facts.next()))
                .collect()
        }
        Object::Listing(_) => Vec::new(),
    };
    let partitioning = table(object).map(partitioned_on).unwrap_or_default();
    let column = |(at, (name, comment, facts))| Column {
        object,
        id: FIRST_COLUMN_ID + at as i64,
        name,
        comment,
        is_partitioning: partitioning.contains(&at),
        facts,
    };
    own.into_iter().enumerate().map(column).collect()
}

fn list<'a>(
    dictionary: &Dictionary,
    objects: impl Iterator<Item = &'a Object>,
    typed: impl Fn(&ViewDef) -> Option<Vec<ColumnDef>>,
) -> Listing {
    let (rows, names) =
        (Vec::from_iter(objects.flat_map(|object| columns_of(object, &typed))), dictionary.names);
    let lister = Lister::new(&rows)
        .column("DatabaseName", names, |column| column.object.database())
        .column("TableName", names, |column| column.object.name())
        .column("ColumnName", names, |column| column.name)
        .column("ColumnFormat", NAME, |column| column.fact(|facts| &facts.format))
        .column("ColumnTitle", COMMENT, |column| column.fact(|facts| facts.def.attributes.title.as_ref()))
        .column("SPParameterType", CODE, |column| match column.object {
            Object::Macro(def) => {
                def.modes().get((column.id - FIRST_COLUMN_ID) as usize).map(|mode| mode.code())
            }
            _ => None,
        })
        .column("ColumnType", DataType::fixed_char(2), |column| column.fact(|facts| facts.code))
        .nulls("ColumnUDTName", names)
        .column("ColumnLength", COUNT, |column| column.fact(|facts| facts.bytes))
        .column("DefaultValue", DataType::var_char(1024), |column| {
            column.fact(|facts| facts.default.as_ref())
        })
        .column("Nullable", CODE, |column| column.fact(|facts| yes_no(facts.def.nullable)))
        .column("CommentString", COMMENT, |column| column.comment)
        .column("DecimalTotalDigits", SHORT, |column| column.fact(|facts| facts.digits[0]))
        .column("DecimalFractionalDigits", SHORT, |column| column.fact(|facts| facts.digits[1]))
        .column("ColumnId", SHORT, |column| column.id)
        .column("UpperCaseFlag", CODE, |column| column.fact(|facts| facts.case))
        .column("Compressible", CODE, |column| {
            column.fact(|facts| facts.def.compress.as_ref().map_or("N", |_| "C"))
        })
        .nulls("CompressValue ColumnConstraint", DataType::var_char(8192))
        .constant("ConstraintCount", SHORT, 0);
    let lister = dictionary.creator(lister, |column| column.object.notes());
    let lister = dictionary
        .history(lister, |column| column.object.notes())
        .column("CharType", SHORT, |column| column.fact(|facts| facts.character_set))
        .column("IdColType", DataType::fixed_char(2), |column| column.fact(|facts| facts.identity));
    dictionary.finish(
        accesses(lister)
            .column("CompressValueList", DataType::var_char(8192), |column| {
                column.facts.as_ref()?.def.compress.as_ref().filter(|values| !values.is_empty())
            })
            .constant("TimeDimension", CODE, "N")
            .nulls("VTCheckType TTCheckType", CODE)
            .nulls("ConstraintId ArrayColNumberOfDimensions", COUNT)
            .nulls("ArrayColScope ArrayColElementType ArrayColElementUdtName", NAME)
            .column("PartitioningColumn", CODE, |column| yes_no(column.is_partitioning))
            .constant("ColumnPartitionNumber", SHORT, 0)
            .constant("ColumnPartitionFormat", DataType::fixed_char(2), "NA")
            .constant("ColumnPartitionAC", DataType::fixed_char(2), "NA")
            .nulls("PseudoUDTFieldId", SHORT)
            .nulls("PseudoUDTFieldType StorageFormat DatasetSchemaName", NAME)
            .nulls("InlineLength", COUNT)
            .nulls("TSColumnType", DataType::fixed_char(2)),
    )
}
