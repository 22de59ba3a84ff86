//! The views of databases and of their objects.

use foldhash::HashMap;
use rowhash_core::object::DBC;
use rowhash_core::rights::{Rights, Roles};
use rowhash_core::table::IndexOrigin;
use rowhash_core::{DataType, Lifetime, TableDef, TableKind};
use rowhash_plan::describe::{
    CODE, COMMENT, COUNT, Lister, MOMENT, SHORT, SIZE, kind_code, pieces, request_text, yes_no,
};
use rowhash_plan::{Access, Catalog, Listing, Object, Target};

use super::{Dictionary, accesses, table};
use crate::snapshot::name_key;

const MAP: &str = "TD_MAP1";
const REQUEST_TEXT_MAX: u32 = 12_500;
const TEXT_PIECE_MAX: u32 = 32_000;

pub fn databases(dictionary: &Dictionary) -> Listing {
    let (rows, names) = (dictionary.catalog.databases().collect::<Vec<_>>(), dictionary.names);
    let lister = Lister::new(&rows).column("DatabaseName", names, |database| &database.name);
    let lister = dictionary
        .creator(lister, |database| Some(&database.notes))
        .column("OwnerName", names, |database| &database.owner)
        .constant("AccountName", names, DBC)
        .column("ProtectionType", CODE, |database| {
            protection(database.fallback.unwrap_or(dictionary.catalog.is_cluster()))
        })
        .constant("JournalFlag", DataType::fixed_char(2), "NN")
        .column("PermSpace", SIZE, |database| bytes(database.perm))
        .column("SpoolSpace", SIZE, |database| bytes(database.spool))
        .column("TempSpace", SIZE, |database| bytes(database.temporary))
        .column("CommentString", COMMENT, |database| database.notes.comment.as_ref());
    let lister =
        dictionary
            .history(lister, |database| Some(&database.notes))
            .column("DBKind", CODE, |database| if database.is_user { "U" } else { "D" });
    dictionary.finish(accesses(lister).nulls("DefaultMapName", names).nulls("MapOverride", CODE))
}

fn protection(has_fallback: bool) -> &'static str {
    if has_fallback { "F" } else { "N" }
}

/// No limit shows as 0.
fn bytes(limit: Option<u64>) -> i64 {
    limit.map_or(0, |bytes| bytes.try_into().unwrap_or(i64::MAX))
}

/// The session's user, and those that they own or may modify. Nothing of a password is shown.
pub fn users(dictionary: &Dictionary) -> Listing {
    let (catalog, names) = (dictionary.catalog, dictionary.names);
    let access = Access::of_session(catalog);
    let rows = Vec::from_iter(catalog.databases().filter(|def| {
        let target = Target::Database(&def.name);
        let is_own = def.notes.id == catalog.session().actor().1;
        def.is_user && (is_own || access.owns(target) || access.has(Rights::DROP_USER, target))
    }));
    let lister = Lister::new(&rows).column("UserName", names, |user| &user.name);
    let lister = dictionary
        .creator(lister, |user| Some(&user.notes))
        .nulls("PasswordLastModDate", DataType::Date)
        .nulls("PasswordLastModTime", DataType::Float)
        .column("OwnerName", names, |user| &user.owner)
        .column("PermSpace", SIZE, |user| bytes(user.perm))
        .column("SpoolSpace", SIZE, |user| bytes(user.spool))
        .column("TempSpace", SIZE, |user| bytes(user.temporary))
        .column("ProtectionType", CODE, |user| protection(user.fallback.unwrap_or(catalog.is_cluster())))
        .constant("JournalFlag", DataType::fixed_char(2), "NN")
        .nulls("StartupString", COMMENT)
        .constant("DefaultAccount", names, DBC)
        .column("DefaultDataBase", names, |user| user.logon.database.as_ref())
        .column("CommentString", COMMENT, |user| user.notes.comment.as_ref())
        .constant("DefaultCollation", CODE, "H")
        .nulls("PasswordChgDate LockedDate", DataType::Date)
        .nulls("LockedTime LockedCount TimeZoneHour TimeZoneMinute", COUNT)
        .nulls("DefaultDateForm", CODE);
    let lister = dictionary
        .history(lister, |user| Some(&user.notes))
        .nulls("DefaultCharType", SHORT)
        .column("RoleName", names, |user| match user.logon.roles {
            Roles::None | Roles::Undeclared => None,
            Roles::All => Some("ALL"),
            Roles::One(role) => catalog.role_name(role),
        })
        .nulls("ProfileName", names);
    dictionary.finish(accesses(lister))
}

/// Each database with its owner, that one's owner, and so on up to DBC.
pub fn children(dictionary: &Dictionary) -> Listing {
    let snapshot = &dictionary.catalog.snapshot;
    let with_owners = |child| snapshot.with_owners(child).skip(1).map(move |parent| (child, parent));
    let rows: Vec<_> = dictionary.catalog.databases().map(|it| &**it).flat_map(with_owners).collect();
    dictionary.finish(Lister::new(&rows).column("Child", dictionary.names, |(child, _)| &child.name).column(
        "Parent",
        dictionary.names,
        |(_, parent)| &parent.name,
    ))
}

fn overflows(text: &str) -> bool {
    text.chars().nth(REQUEST_TEXT_MAX as usize).is_some()
}

/// Whether the option is declared, and not after NO.
fn option(object: &Object, subject: &str) -> Option<bool> {
    let declared = table(object)?.options.iter().find(|option| option.subject == subject)?;
    Some(!declared.sql.starts_with("NO "))
}

fn primary_key_index(table: &TableDef) -> Option<i64> {
    let secondary = || table.indexes.iter().find(|index| index.origin == IndexOrigin::PrimaryKey);
    let is_primary = table.primary_index.origin == Some(IndexOrigin::PrimaryKey);
    is_primary.then_some(1).or_else(|| Some(secondary()?.number.into()))
}

pub fn tables(dictionary: &Dictionary) -> Listing {
    let rows: Vec<_> =
        dictionary.objects().map(|object| (object, request_text(object, dictionary.catalog))).collect();
    let (names, mut children) = (dictionary.names, HashMap::<_, i64>::default());
    for reference in dictionary.tables().flat_map(|table| &table.references) {
        *children.entry([name_key(&reference.parent_database), name_key(&reference.parent)]).or_default() +=
            1;
    }
    let is_cluster = dictionary.catalog.is_cluster();
    let count = |object, count: fn(&TableDef) -> usize| table(object).map_or(0, count) as i64;
    let lister = Lister::new(&rows)
        .column("DataBaseName", names, |(object, _)| object.database())
        .column("TableName", names, |(object, _)| object.name())
        .constant("Version", SHORT, 1)
        .column("TableKind", CODE, |(object, _)| kind_code(object))
        .column("ProtectionType", CODE, |(object, _)| {
            protection(table(object).is_some_and(|table| table.shows_fallback(is_cluster)))
        })
        .constant("JournalFlag", DataType::fixed_char(2), "NN");
    let lister = dictionary
        .creator(lister, |(object, _)| object.notes())
        .column("RequestText", DataType::var_char(REQUEST_TEXT_MAX), |(_, text)| text)
        .column("CommentString", COMMENT, |(object, _)| object.notes()?.comment.as_ref())
        .column("ParentCount", SHORT, |(object, _)| count(object, |table| table.references.len()))
        .column("ChildCount", SHORT, |(object, _)| {
            let count = children.get(&[object.database(), object.name()].map(name_key));
            count.map_or(0, |&count| count.min(i16::MAX.into()))
        })
        .column("NamedTblCheckCount", SHORT, |(object, _)| {
            count(object, |table| table.checks.iter().flat_map(|check| &check.name).count())
        })
        .column("UnnamedTblCheckExist", CODE, |(object, _)| {
            yes_no(table(object).is_some_and(|table| table.checks.iter().any(|check| check.name.is_none())))
        })
        .column("PrimaryKeyIndexId", SHORT, |(object, _)| primary_key_index(table(object)?))
        .nulls("RepStatus", CODE);
    let lister = dictionary.history(lister, |(object, _)| object.notes()).column(
        "RequestTxtOverflow",
        CODE,
        |(_, text)| overflows(text).then_some("R"),
    );
    dictionary.finish(
        accesses(lister)
            .nulls("UtilVersion", SHORT)
            .constant("QueueFlag", CODE, "N")
            .column("CommitOpt", CODE, |(object, _)| match table(object).map(|table| table.lifetime) {
                Some(Lifetime::GlobalTemporary { preserves_rows: true }) => "P",
                Some(Lifetime::GlobalTemporary { preserves_rows: false }) => "D",
                _ => "N",
            })
            .column("TransLog", CODE, |(object, _)| yes_no(option(object, "LOG") != Some(false)))
            .column("CheckOpt", CODE, |(object, _)| Some(yes_no(table(object)?.kind == TableKind::Multiset)))
            .constant("TemporalProperty", CODE, "N")
            .nulls("ResolvedCurrent_Date", DataType::Date)
            .nulls("ResolvedCurrent_Timestamp", MOMENT)
            .nulls("SystemDefinedJI VTQualifier TTQualifier", CODE)
            .column("PIColumnCount", SHORT, |(object, _)| {
                count(object, |table| table.primary_index.columns.len())
            })
            .column("PartitioningLevels", SHORT, |(object, _)| {
                count(object, |table| table.partitioning.len())
            })
            .nulls("LoadProperty", CODE)
            .nulls("CurrentLoadId", COUNT)
            .nulls("LoadIdLayout DelayedJI", CODE)
            .nulls("LastArchiveId LastFullArchiveId BlockSize FreeSpacePercent MergeBlockRatio", COUNT)
            .nulls(
                "CheckSum BlockCompression BlockCompressionAlgorithm BlockCompressionLevel",
                DataType::var_char(8),
            )
            .nulls("TableHeaderFormat RowSizeFormat", CODE)
            .column("MapName", names, |(object, _)| {
                Some(table(object)?.sparse.as_ref().map_or(MAP, |sparse| &sparse.map))
            })
            .column("ColocationName", names, |(object, _)| Some(&table(object)?.sparse.as_ref()?.colocation))
            .nulls("TVMFlavor", CODE),
    )
}

/// The whole of each text that RequestText is too short for.
pub fn table_text(dictionary: &Dictionary) -> Listing {
    let texts = dictionary.objects().map(|object| (object, request_text(object, dictionary.catalog)));
    let (texts, mut rows) = (Vec::from_iter(texts.filter(|(_, text)| overflows(text))), Vec::new());
    for (object, text) in &texts {
        rows.extend(
            pieces(text, TEXT_PIECE_MAX).into_iter().zip(1_i64..).map(|(piece, line)| (object, piece, line)),
        );
    }
    dictionary.finish(
        Lister::new(&rows)
            .column("DataBaseName", dictionary.names, |(object, ..)| object.database())
            .column("TableName", dictionary.names, |(object, ..)| object.name())
            .column("TableKind", CODE, |(object, ..)| kind_code(object))
            .column("RequestText", DataType::var_char(TEXT_PIECE_MAX), |&(_, piece, _)| piece)
            .column("LineNo", SHORT, |&(.., line)| line),
    )
}
