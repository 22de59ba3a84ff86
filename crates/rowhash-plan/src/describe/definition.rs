//! The text of SHOW TABLE and SHOW MAP.
//!
//! Invariant: running it makes a table, or a sparse map, with the same text.

use std::sync::LazyLock;

use foldhash::HashSet;
use rowhash_core::object::{CONTIGUOUS_MAP, MapDef};
use rowhash_core::table::{IndexOrder, IndexOrigin, PartitionLevel};
use rowhash_core::{Collation, ColumnDef, DataType, Lifetime, TableDef, TableKind, Value};

use super::ColumnFacts;

/// Teradata spells these out even where they were not declared. Each has its subject first.
const DEFAULT_OPTIONS: &[(&str, &str)] = &[
    ("FALLBACK", "NO FALLBACK"),
    ("BEFORE JOURNAL", "NO BEFORE JOURNAL"),
    ("AFTER JOURNAL", "NO AFTER JOURNAL"),
    ("CHECKSUM", "CHECKSUM = DEFAULT"),
    ("MERGEBLOCKRATIO", "DEFAULT MERGEBLOCKRATIO"),
    ("MAP", "MAP = TD_MAP1"),
];

/// The words that we or Teradata reserve, as far as they are likely names.
const RESERVED: &str = "\
    ABORT ABS ACCOUNT ACOS ADD ADD_MONTHS ADMIN AFTER AGGREGATE ALIAS ALL ALTER AMP AND ANSIDATE ANY AS ASC \
    ASIN AT ATAN AVE AVERAGE AVG BEFORE BEGIN BETWEEN BIGINT BINARY BLOB BOTH BT BUT BY BYTE BYTEINT BYTES \
    CALL CASE CASESPECIFIC CASE_N CAST CD CHAR CHARACTER CHARACTERS CHARS CHECK CHECKPOINT CLASS CLOB CLOSE \
    CLUSTER CM COALESCE COLLATION COLLECT COLUMN COMMENT COMMIT COMPRESS CONNECT CONSTRAINT CONTINUE CORR \
    COS COUNT CREATE CROSS CS CSUM CT CUBE CURRENT CURRENT_DATE CURRENT_ROLE CURRENT_TIME CURRENT_TIMESTAMP \
    CURRENT_USER CURSOR CV CYCLE DATABASE DATE DAY DEC DECIMAL DECLARE DEFAULT DEGREES DEL DELETE DESC \
    DISTINCT DOMAIN DOUBLE DROP DUAL DUMP EACH ECHO ELSE END EQ ERROR ESCAPE ET EXCEPT EXEC EXECUTE EXISTS \
    EXIT EXP EXPAND EXPLAIN EXTERNAL EXTRACT FALLBACK FALSE FETCH FIRST FLOAT FOR FOREIGN FORMAT FOUND \
    FREESPACE FROM FULL FUNCTION GE GENERATED GET GIVE GO GRANT GRAPHIC GROUP GROUPING GT HASH HASHAMP \
    HASHBUCKET HASHROW HAVING HELP HOUR IDENTITY IF IN INDEX INDICATOR INNER INPUT INS INSERT INT INTEGER \
    INTERSECT INTERVAL INTO IS JOIN JOURNAL KEY LANGUAGE LARGE LE LEADING LEAVE LEFT LIKE LIMIT LN LOADING \
    LOCAL LOCK LOCKING LOG LOGGING LOGON LONG LOOP LOWER LT MACRO MAP MAVG MAX MAXIMUM MDIFF MEMBER MERGE \
    METHOD MIN MINIMUM MINUS MINUTE MOD MODE MODIFY MONITOR MONTH MSUM MULTISET NAMED NATURAL NE NEW NEXT NO \
    NONE NOT NULL NULLIF NUMBER NUMERIC OBJECT OF OFF OLD ON ONLY OPEN OPTION OR ORDER OUT OUTER OVER \
    OVERLAPS OVERRIDE PARAMETER PARTITION PASSWORD PERCENT PERIOD PERM PERMANENT POSITION PRECISION PRIMARY \
    PRIVILEGES PROCEDURE PROFILE PROTECTION PUBLIC QUALIFY QUANTILE QUEUE RADIANS RANDOM RANGE_N RANK REAL \
    RECURSIVE REFERENCES RELATIVE RELEASE RENAME REPEAT REPLACE REQUEST RESTART RESTORE RESULT RESUME \
    RETRIEVE RETURN RETURNS REVOKE RIGHT RIGHTS ROLE ROLLBACK ROLLUP ROW ROWID ROWS ROW_NUMBER SAMPLE \
    SAMPLEID SECOND SEL SELECT SESSION SET SETS SHOW SIGNAL SIN SKEW SMALLINT SOME SOUNDEX SPECIFIC SPOOL \
    SQL SQLTEXT SQRT SS START STARTUP STATEMENT STATISTICS SUBSCRIBER SUBSTR SUBSTRING SUM SUMMARY SUSPEND \
    TABLE TAN TEMPORARY TERMINATE THEN THRESHOLD TIME TIMESTAMP TITLE TO TOP TRACE TRAILING TRANSACTION \
    TRANSFORM TRANSLATE TRIGGER TRIM TRUE TYPE UC UNDO UNION UNIQUE UNTIL UPD UPDATE UPPER UPPERCASE USER \
    USING VALUE VALUES VARBYTE VARCHAR VARYING VIEW VOLATILE WHEN WHERE WHILE WITH WORK YEAR ZONE";

pub fn create_map(def: &MapDef, amps: usize) -> String {
    let map = name(&def.name);
    match def.amp_count {
        Some(count) => format!("CREATE MAP {map} FROM {CONTIGUOUS_MAP} SPARSE AMPCOUNT = {count};"),
        None => format!("CREATE MAP {map} CONTIGUOUS AMP BETWEEN 0 AND {};", amps - 1),
    }
}

pub fn create_table(table: &TableDef, is_cluster: bool) -> String {
    let kind = if table.kind == TableKind::Multiset { "MULTISET" } else { "SET" };
    let trace = if table.is_trace { " TRACE" } else { "" };
    let (lifetime, preserves_rows) = match table.lifetime {
        Lifetime::Permanent => ("", None),
        Lifetime::Volatile { preserves_rows } => (" VOLATILE", Some(preserves_rows)),
        Lifetime::GlobalTemporary { preserves_rows } => (" GLOBAL TEMPORARY", Some(preserves_rows)),
    };
    let full_name = match table.lifetime {
        Lifetime::Volatile { .. } => name(&table.name),
        _ => format!("{}.{}", name(&table.database), name(&table.name)),
    };
    let (constraints, mut clauses) = keys(table);
    let elements: Vec<_> = table.columns.iter().map(column).chain(constraints).collect();
    let on_commit = |preserves| format!("ON COMMIT {} ROWS", if preserves { "PRESERVE" } else { "DELETE" });
    clauses.extend(preserves_rows.map(on_commit));
    format!(
        "CREATE {kind}{lifetime}{trace} TABLE {full_name} ,{}\n     (\n      {}){};",
        options(table, is_cluster).join(",\n     "),
        elements.join(",\n      "),
        clauses.iter().flat_map(|clause| ["\n", clause]).collect::<String>()
    )
}

fn options(table: &TableDef, is_cluster: bool) -> Vec<String> {
    let declared = |subject| table.options.iter().find(|option| option.subject == subject);
    let usual =
        DEFAULT_OPTIONS.iter().map(|&(subject, sql)| match (declared(subject), subject, &table.sparse) {
            (Some(option), ..) => option.sql.clone(),
            (_, "FALLBACK", _) if table.shows_fallback(is_cluster) => subject.into(),
            (_, "MAP", Some(sparse)) => {
                format!("MAP = {} COLOCATE USING {}", name(&sparse.map), name(&sparse.colocation))
            }
            _ => sql.into(),
        });
    let is_usual = |subject: &str| DEFAULT_OPTIONS.iter().any(|&(usual, _)| usual == subject);
    let others = table.options.iter().filter(|option| !is_usual(&option.subject));
    usual.chain(others.map(|option| option.sql.clone())).collect()
}

fn column(def: &ColumnDef) -> String {
    let (facts, data_type, attributes) = (ColumnFacts::of(def), def.data_type, &def.attributes);
    let text = |text: &str| Value::Text(text.into()).literal(super::NAME);
    let mut phrases = vec![name(&def.name)];
    phrases.push(match data_type {
        DataType::Char { length, collation } | DataType::VarChar { length, collation } => format!(
            "{}({length}) CHARACTER SET {} {}{}CASESPECIFIC",
            if facts.code == "CF" { "CHAR" } else { "VARCHAR" },
            if facts.character_set == 1 { "LATIN" } else { "UNICODE" },
            if attributes.uppercase { "UPPERCASE " } else { "" },
            if collation == Collation::CaseSpecific { "" } else { "NOT " },
        ),
        _ => data_type.to_string(),
    });
    if attributes.format.is_some() || data_type == DataType::Date {
        phrases.push(format!("FORMAT {}", text(&facts.format)));
    }
    phrases.extend(attributes.title.as_ref().map(|title| format!("TITLE {}", text(title))));
    phrases.extend((!def.nullable).then(|| "NOT NULL".into()));
    phrases.extend(facts.default.map(|default| format!("DEFAULT {default}")));
    phrases.extend(def.identity.map(|identity| {
        format!(
            "GENERATED {} AS IDENTITY (START WITH {} INCREMENT BY {} MINVALUE {} MAXVALUE {} {}CYCLE)",
            if identity.always { "ALWAYS" } else { "BY DEFAULT" },
            identity.start,
            identity.increment,
            identity.min,
            identity.max,
            if identity.cycle { "" } else { "NO " },
        )
    }));
    phrases.extend(def.compress.as_ref().map(|values| format!("COMPRESS {values}").trim_end().into()));
    phrases.join(" ")
}

/// The constraints, which stand among the columns, and the index clauses, which follow them.
fn keys(table: &TableDef) -> (Vec<String>, Vec<String>) {
    let list =
        |names: Vec<&str>| format!("( {} )", names.into_iter().map(name).collect::<Vec<_>>().join(" ,"));
    let columns = |places: &[usize]| list(places.iter().map(|&at| &*table.columns[at].name).collect());
    let named = |word: &str, own: &Option<String>| {
        own.as_ref().map_or_else(String::new, |own| format!("{word}{} ", name(own)))
    };
    let (mut constraints, mut clauses) = (Vec::new(), Vec::new());
    let mut add = |origin, own, unique, words: &str, places, order: &str| {
        let (constraint, places) = (named("CONSTRAINT ", own), columns(places));
        match origin {
            IndexOrigin::PrimaryKey => constraints.push(format!("{constraint}PRIMARY KEY {places}")),
            IndexOrigin::Unique => constraints.push(format!("{constraint}UNIQUE {places}")),
            IndexOrigin::Index => {
                let (index, all) = words.strip_suffix("ALL ").map_or((words, ""), |index| (index, "ALL "));
                let unique = if unique { "UNIQUE " } else { "" };
                clauses.push(format!("{unique}{index}{}{all}{places}{order}", named("", own)));
            }
        }
    };
    let primary = &table.primary_index;
    if let Some(origin) = primary.origin {
        let words = if primary.is_amp_only { "PRIMARY AMP INDEX " } else { "PRIMARY INDEX " };
        add(origin, &primary.name, primary.unique, words, &primary.columns, "");
    }
    for index in &table.indexes {
        let order = match index.order {
            Some(IndexOrder::Values(at)) => format!(" ORDER BY VALUES {}", columns(&[at])),
            Some(IndexOrder::Hash(at)) => format!(" ORDER BY HASH {}", columns(&[at])),
            None => String::new(),
        };
        let words = if index.all { "INDEX ALL " } else { "INDEX " };
        add(index.origin, &index.name, index.unique, words, &index.columns, &order);
    }
    match primary.origin {
        None if table.is_trace => {}
        None => clauses.insert(0, "NO PRIMARY INDEX".into()),
        // Without the clause, the PRIMARY KEY would become the primary index.
        Some(IndexOrigin::Unique)
            if table.indexes.iter().any(|index| index.origin == IndexOrigin::PrimaryKey) =>
        {
            clauses.insert(0, format!("UNIQUE PRIMARY INDEX {}", columns(&primary.columns)));
        }
        Some(_) => {}
    }
    if let Some(levels) = partitioning(&table.partitioning) {
        let place = clauses.iter().take(1).filter(|clause| clause.contains("PRIMARY ")).count();
        clauses.insert(place, format!("PARTITION BY {levels}"));
    }
    let checks = table.checks.iter();
    constraints
        .extend(checks.map(|check| format!("{}CHECK ( {} )", named("CONSTRAINT ", &check.name), check.sql)));
    constraints.extend(table.references.iter().map(|reference| {
        format!(
            "{}FOREIGN KEY {} {} {}.{} {}",
            named("CONSTRAINT ", &reference.name),
            columns(&reference.columns),
            reference.enforcement.sql(),
            name(&reference.parent_database),
            name(&reference.parent),
            list(reference.parent_columns.iter().map(|column| &**column).collect()),
        )
    }));
    (constraints, clauses)
}

fn partitioning(levels: &[PartitionLevel]) -> Option<String> {
    let level = |level: &PartitionLevel| match level.spare {
        Some(spare) => format!("{} ADD {spare}", level.sql),
        None => level.sql.clone(),
    };
    match levels {
        [] => None,
        [only] => Some(level(only)),
        _ => Some(format!("( {} )", levels.iter().map(level).collect::<Vec<_>>().join(",\n"))),
    }
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// In quotes, unless it can stand without.
pub fn name(name: &str) -> String {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| RESERVED.split(' ').collect());
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    let is_reserved = WORDS.contains(&*name.to_ascii_uppercase());
    if is_word && !is_reserved { name.into() } else { quoted(name) }
}
