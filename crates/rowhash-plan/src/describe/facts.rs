//! Teradata's codes for objects, columns and indexes.

use rowhash_core::object::{DBC, SYS_CALENDAR};
use rowhash_core::table::{ColumnDefault, IndexOrder, IndexOrigin};
use rowhash_core::temporal::Unit;
use rowhash_core::{CharacterSet, Collation, ColumnDef, DataType, TableDef};
use rowhash_expr::build;

use crate::{Catalog, Object};

/// Those of rights, logons, logs and routines, and the tables beneath the views.
const MISSING_VIEWS: &str = "AccessLog AccessRights AccLogRules AccountInfo AllTempTables AMPUsage \
    DatabaseSpace Databases2 Dbase DBQLObjTbl DBQLogTbl DBQLRules DBQLSqlTbl DBQLStepTbl \
    ErrorMsgs ErrorTbls EventLog ExternalSPs Functions GlobalDBSpace Indexes Journals \
    LogOnOff LogonRules ObjectUsage ProfileInfo QryLogObjects QryLogSQL QryLogSteps \
    ResUsageSpma SessionTbl StatsTbl Tables2 Triggers TVFields TVM UDTInfo";

/// TableKind.
pub fn kind_code(object: &Object) -> &'static str {
    match object {
        Object::Table(table) if let Some(index) = &table.derivation => {
            if index.is_hash_index {
                "N"
            } else {
                "I"
            }
        }
        Object::Table(table) if table.primary_index.origin.is_none() && table.partitioning.is_empty() => "O",
        Object::Table(_) => "T",
        Object::View(_) | Object::Listing(_) => "V",
        Object::Macro(def) if def.procedure.is_some() => "P",
        Object::Macro(_) => "M",
    }
}

/// What SHOW gives.
pub fn request_text(object: &Object, catalog: &dyn Catalog) -> String {
    match object {
        Object::Table(table) if let Some(index) = &table.derivation => index.text.clone(),
        Object::Table(table) => super::create_table(table, catalog.is_cluster()),
        Object::View(view) => view.text.clone(),
        Object::Macro(stored) => stored.text.clone(),
        Object::Listing(listing) => format!("/* {}.{} is built in. */", listing.database, listing.name),
    }
}

/// Whether Teradata has a view or table of this name that rowhash lacks.
pub fn is_missing_view(database: &str, name: &str) -> bool {
    let stems = match database {
        DBC => MISSING_VIEWS,
        SYS_CALENDAR => {
            "BusinessCalendar BusinessCalendarExceptions BusinessCalendarPatterns CalBasics CalendarTmp"
        }
        _ => return false,
    };
    stems.split(' ').any(|stem| view_ending(name, stem).is_some())
}

/// The ending with which `stem` makes `name`. Each dictionary view has these four spellings.
pub fn view_ending(name: &str, stem: &str) -> Option<&'static str> {
    let (_, rest) =
        name.split_at_checked(stem.len()).filter(|(start, _)| start.eq_ignore_ascii_case(stem))?;
    ["V", "VX", "", "X"].into_iter().find(|ending| ending.eq_ignore_ascii_case(rest))
}

pub struct ColumnFacts {
    pub def: ColumnDef,
    /// ColumnType, such as `CV`.
    pub code: &'static str,
    pub format: String,
    /// What a value takes in Teradata's rows.
    pub bytes: i64,
    /// The total and the fractional digits, for types that declare them.
    pub digits: [Option<i64>; 2],
    /// CharType: 1 for LATIN, 2 for UNICODE, 0 for no text.
    pub character_set: i64,
    /// UpperCaseFlag.
    pub case: Option<&'static str>,
    pub default: Option<String>,
    /// IdColType.
    pub identity: Option<&'static str>,
}

impl ColumnFacts {
    pub fn of(def: &ColumnDef) -> Self {
        let data_type = def.data_type;
        let character_set = match def.attributes.character_set {
            _ if !data_type.is_text() => 0,
            Some(CharacterSet::Latin) => 1,
            _ => 2,
        };
        let (code, bytes, digits) = layout(data_type);
        let is_case_specific = data_type.collation() == Collation::CaseSpecific;
        Self {
            def: def.clone(),
            code,
            format: def.attributes.format.clone().unwrap_or_else(|| build::default_format(data_type)),
            bytes: bytes * character_set.max(1),
            digits,
            character_set,
            case: data_type.is_text().then_some(match (def.attributes.uppercase, is_case_specific) {
                (false, false) => "N",
                (false, true) => "C",
                (true, false) => "U",
                (true, true) => "B",
            }),
            default: def.default.as_ref().map(|default| match default {
                ColumnDefault::Value(value) => value.literal(data_type),
                ColumnDefault::Function(sql) => sql.clone(),
            }),
            identity: def.identity.map(|identity| if identity.always { "GA" } else { "GD" }),
        }
    }
}

fn layout(data_type: DataType) -> (&'static str, i64, [Option<i64>; 2]) {
    let both = |total: u8, fraction: u8| [Some(total.into()), Some(fraction.into())];
    let plain = |code, bytes: u32| (code, bytes.into(), [None; 2]);
    let clock = |codes: [_; 2], characters: i64, precision: u8, zoned: bool| {
        let fraction = i64::from(precision) + i64::from(precision > 0);
        (
            codes[usize::from(zoned)],
            characters + fraction + 6 * i64::from(zoned),
            [None, Some(precision.into())],
        )
    };
    match data_type {
        DataType::ByteInt | DataType::Boolean => plain("I1", 1),
        DataType::SmallInt => plain("I2", 2),
        DataType::Integer | DataType::Null => plain("I", 4),
        DataType::BigInt => plain("I8", 8),
        DataType::Decimal { precision, scale } => {
            ("D", 1 << [2, 4, 9, 18].partition_point(|&most| most < precision), both(precision, scale))
        }
        DataType::FixedNumber { precision, scale } => ("N", 18, both(precision, scale)),
        // Teradata's mark for digits that are not declared.
        DataType::Number => ("N", 18, [Some(-128); 2]),
        DataType::Float => plain("F", 8),
        DataType::Date => plain("DA", 4),
        DataType::Time { precision, zoned } => clock(["AT", "TZ"], 8, precision, zoned),
        DataType::Timestamp { precision, zoned } => clock(["TS", "SZ"], 19, precision, zoned),
        DataType::Interval(fields) => {
            let (code, bytes) = match (fields.first, fields.last) {
                (Unit::Year, Unit::Year) => ("YR", 2),
                (Unit::Year, _) => ("YM", 4),
                (Unit::Month, _) => ("MO", 2),
                (Unit::Day, Unit::Day) => ("DY", 2),
                (Unit::Day, Unit::Hour) => ("DH", 4),
                (Unit::Day, Unit::Minute) => ("DM", 8),
                (Unit::Day, _) => ("DS", 10),
                (Unit::Hour, Unit::Hour) => ("HR", 2),
                (Unit::Hour, Unit::Minute) => ("HM", 4),
                (Unit::Hour, _) => ("HS", 8),
                (Unit::Minute, Unit::Minute) => ("MI", 2),
                (Unit::Minute, _) => ("MS", 6),
                (Unit::Second, _) => ("SC", 6),
            };
            (code, bytes, both(fields.precision, fields.fraction))
        }
        DataType::Char { length, .. } => plain("CF", length),
        DataType::VarChar { length, .. } => plain("CV", length),
        DataType::Byte { length } => plain("BF", length),
        DataType::VarByte { length } => plain("BV", length),
    }
}

pub struct IndexFacts<'a> {
    /// 1 for the primary index.
    pub number: i64,
    /// IndexType.
    pub code: &'static str,
    pub name: Option<&'a str>,
    pub unique: bool,
    pub columns: Vec<usize>,
    /// Where a join index or hash index is.
    pub database: Option<&'a str>,
}

/// The primary index, if there is one, and then the others.
pub fn indexes(table: &TableDef) -> Vec<IndexFacts<'_>> {
    let code = |origin, plain| match origin {
        IndexOrigin::PrimaryKey => "K",
        IndexOrigin::Unique => "U",
        IndexOrigin::Index => plain,
    };
    let index = &table.primary_index;
    let primary = index.origin.map(|origin| IndexFacts {
        number: 1,
        code: match (index.is_amp_only, table.partitioning.is_empty()) {
            (true, _) => "A",
            (_, is_whole) => code(origin, if is_whole { "P" } else { "Q" }),
        },
        name: index.name.as_deref(),
        unique: index.unique,
        columns: index.columns.clone(),
        database: None,
    });
    let secondary = table.indexes.iter().map(|index| IndexFacts {
        number: index.number.into(),
        code: code(
            index.origin,
            match (index.order, index.all) {
                (Some(IndexOrder::Values(_)), false) => "V",
                (Some(IndexOrder::Values(_)), true) => "O",
                (Some(IndexOrder::Hash(_)), true) => "H",
                _ => "S",
            },
        ),
        name: index.name.as_deref(),
        unique: index.unique,
        columns: index.columns.clone(),
        database: None,
    });
    let free = (4..).step_by(4).filter(|number| table.indexes.iter().all(|index| index.number != *number));
    let derived = table.join_indexes.iter().zip(free).map(|(index, number)| IndexFacts {
        number: number.into(),
        code: if index.is_hash_index { "N" } else { "J" },
        name: Some(&index.name),
        unique: false,
        columns: index.columns.iter().filter_map(|name| table.column(name)).collect(),
        database: Some(&index.database),
    });
    primary.into_iter().chain(secondary).chain(derived).collect()
}
