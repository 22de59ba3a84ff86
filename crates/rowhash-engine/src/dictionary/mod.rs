//! The views of DBC and Sys_Calendar, listed afresh for each request that reads one.

mod calendar;
mod cluster;
mod columns;
mod constraints;
mod join_indexes;
mod maps;
mod objects;
mod rights;
mod sessions;
mod space;
mod statistics;

use rowhash_core::object::{DBC, Notes};
use rowhash_core::{DataType, TableDef};
use rowhash_plan::describe::{Lister, MOMENT, NAME, SIZE, view_ending};
use rowhash_plan::{Listing, Object};

pub use self::calendar::calendar;
use crate::transaction::StatementCatalog;

/// The release of Teradata whose SQL we follow. Tools choose their dialect by it.
const TERADATA_VERSION: &str = "17.20.00.00";

const INSTANT: DataType = DataType::Timestamp { precision: 6, zoned: false };

type List = fn(&Dictionary) -> Listing;

/// Each is also known with the endings V, X and VX.
const VIEWS: &[(&str, List)] = &[
    ("All_RI_Children", constraints::references),
    ("All_RI_Parents", constraints::references),
    ("AllRights", rights::all),
    ("AllRoleRights", rights::of_roles),
    ("AllSpace", space::all_space),
    ("AMPs", cluster::amps),
    ("Children", objects::children),
    ("Columns", columns::stored),
    ("ColumnsJQ", columns::of_tables_and_views),
    ("ColumnsQ", columns::with_view_types),
    ("ColumnStats", statistics::of_columns),
    ("Databases", objects::databases),
    ("DBCInfo", info),
    ("DiskSpace", space::disk_space),
    ("IndexConstraints", constraints::partitioning),
    ("IndexStats", statistics::of_indexes),
    ("Indices", constraints::indices),
    ("JoinIndices", join_indexes::join_indices),
    ("MapGrants", maps::grants),
    ("Maps", maps::maps),
    ("MultiColumnStats", statistics::of_column_sets),
    ("Nodes", cluster::nodes),
    ("PartitioningConstraints", constraints::partitioning),
    ("QryLog", sessions::query_log),
    ("ReconfigStatus", cluster::reconfigurations),
    ("SessionInfo", sessions::session_info),
    ("RoleInfo", rights::roles),
    ("RoleMembers", rights::members),
    ("Stats", statistics::all),
    ("Table_LevelConstraints", constraints::checks),
    ("Tables", objects::tables),
    ("TableSize", space::table_size),
    ("TableStats", statistics::all),
    ("TableText", objects::table_text),
    ("UserGrantedRights", rights::granted),
    ("UserRights", rights::own),
    ("UserRoleRights", rights::of_own_roles),
    ("Users", objects::users),
];

/// One view that is being listed.
struct Dictionary<'a> {
    catalog: &'a StatementCatalog<'a>,
    name: String,
    /// The type of an object's name. The views without a V date from when that was CHAR(30).
    names: DataType,
}

impl Dictionary<'_> {
    fn objects(&self) -> impl Iterator<Item = &Object> {
        self.catalog.databases().flat_map(|database| self.catalog.visible_objects(&database.name))
    }

    fn tables(&self) -> impl Iterator<Item = &TableDef> {
        self.objects().filter_map(table)
    }

    fn finish<T>(&self, lister: Lister<T>) -> Listing {
        lister.finish(DBC, &self.name)
    }

    fn creator<'a, T>(&self, lister: Lister<'a, T>, notes: NotesOf<'a, T>) -> Lister<'a, T> {
        lister.column("CreatorName", self.names, |row| Some(&notes(row)?.creator))
    }

    /// Who changed an object last is not recorded, so its creator is shown.
    fn history<'a, T>(&self, lister: Lister<'a, T>, notes: NotesOf<'a, T>) -> Lister<'a, T> {
        created(lister, notes).column("LastAlterName", self.names, |row| Some(&notes(row)?.creator)).column(
            "LastAlterTimeStamp",
            MOMENT,
            |row| Some(notes(row)?.altered),
        )
    }
}

type NotesOf<'a, T> = fn(&'a T) -> Option<&'a Notes>;

fn created<'a, T>(lister: Lister<'a, T>, notes: NotesOf<'a, T>) -> Lister<'a, T> {
    lister.column("CreateTimeStamp", MOMENT, |row| Some(notes(row)?.created))
}

/// Use is not counted, which is also Teradata's default.
fn accesses<T>(lister: Lister<T>) -> Lister<T> {
    lister.nulls("AccessCount", SIZE).nulls("LastAccessTimeStamp", MOMENT)
}

fn table(object: &Object) -> Option<&TableDef> {
    if let Object::Table(table) = object { Some(table) } else { None }
}

/// The view of DBC with this name, in any case.
pub fn view(catalog: &StatementCatalog, name: &str) -> Option<Listing> {
    let (stem, list, ending) =
        VIEWS.iter().find_map(|&(stem, list)| Some((stem, list, view_ending(name, stem)?)))?;
    let names = if ending.starts_with('V') { NAME } else { DataType::fixed_char(30) };
    Some(list(&Dictionary { catalog, name: format!("{stem}{ending}"), names }))
}

fn info(dictionary: &Dictionary) -> Listing {
    let rows =
        [("LANGUAGE SUPPORT MODE", "Standard"), ("RELEASE", TERADATA_VERSION), ("VERSION", TERADATA_VERSION)];
    dictionary.finish(Lister::new(&rows).column("InfoKey", DataType::var_char(30), |row| row.0).column(
        "InfoData",
        DataType::var_char(16_384),
        |row| row.1,
    ))
}
