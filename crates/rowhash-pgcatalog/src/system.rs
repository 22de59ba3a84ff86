//! PostgreSQL's own part of the catalog, from the rows that `datafusion-pg-catalog` carries. All sessions share it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, OnceLock};

use datafusion_pg_catalog::pg_catalog::{ArrowTable, PgCatalogStaticTables};

use crate::datum::{Datum, column};

pub const PG_CATALOG: u32 = 11;
pub const INFORMATION_SCHEMA: u32 = 13283;

pub struct System {
    pub tables: PgCatalogStaticTables,
    /// Without the types of the catalog's own rows.
    pub types: HashMap<u32, Type>,
    pub type_oids: HashMap<Arc<str>, u32>,
    pub reserved_words: HashSet<Arc<str>>,
    /// The oid of each table and view that PostgreSQL has, by schema and name.
    relations: HashMap<(u32, Arc<str>), u32>,
    procedures: OnceLock<Procedures>,
}

pub struct Type {
    pub name: Arc<str>,
    pub element: Option<u32>,
    pub array: u32,
    pub length: Datum,
    pub is_by_value: Datum,
    pub alignment: Datum,
    pub storage: Datum,
    pub collation: Datum,
}

pub struct Procedures {
    pub names: HashMap<u32, Arc<str>>,
    pub oids: HashMap<Arc<str>, u32>,
}

pub fn system() -> &'static System {
    static SYSTEM: LazyLock<System> = LazyLock::new(System::load);
    &SYSTEM
}

impl System {
    fn load() -> Self {
        let tables = PgCatalogStaticTables::try_new().expect("the library reads its own files");
        let (mut types, mut relations) = (HashMap::new(), HashMap::new());
        let described = "oid typname typnamespace typrelid typcategory typelem typarray typlen typbyval \
            typalign typstorage typcollation";
        for row in rows(&tables.pg_type, described) {
            let [oid, name, schema, relation, category, element, array, rest @ ..]: [_; 12] = row;
            let [length, is_by_value, alignment, storage, collation] = rest;
            if as_oid(&relation) != 0 {
                relations.insert((as_oid(&schema), as_text(&name)), as_oid(&relation));
            } else if as_oid(&schema) == PG_CATALOG {
                let element = (category.text() == Some("A")).then(|| as_oid(&element));
                let (name, array) = (as_text(&name), as_oid(&array));
                let stored =
                    Type { name, element, array, length, is_by_value, alignment, storage, collation };
                types.insert(as_oid(&oid), stored);
            }
        }
        let kept = HashSet::<u32>::from_iter(types.keys().copied());
        types.retain(|_, it| it.element.is_none_or(|element| kept.contains(&element)));
        let words =
            rows(&tables.pg_get_keywords, "word catcode").filter(|[_, kind]| kind.text() != Some("U"));
        Self {
            type_oids: types.iter().map(|(oid, it)| (it.name.clone(), *oid)).collect(),
            reserved_words: words.map(|[word, _]| as_text(&word)).collect(),
            tables,
            types,
            relations,
            procedures: OnceLock::new(),
        }
    }

    pub fn relation(&self, schema: u32, name: &str) -> Option<u32> {
        self.relations.get(&(schema, name.into())).copied()
    }

    pub fn procedures(&self) -> &Procedures {
        self.procedures.get_or_init(|| {
            let all =
                rows(&self.tables.pg_proc, "oid proname").map(|[oid, name]| (as_oid(&oid), as_text(&name)));
            let all = Vec::from_iter(all);
            Procedures {
                oids: all.iter().rev().map(|(oid, name)| (name.clone(), *oid)).collect(),
                names: all.into_iter().collect(),
            }
        })
    }
}

/// One column of one of the library's tables.
pub fn values(table: &ArrowTable, name: &str) -> Vec<Datum> {
    let arrays = table.data().iter().filter_map(|batch| batch.column_by_name(name));
    arrays.flat_map(|array| column(array).expect("the library's types are plain")).collect()
}

fn rows<const N: usize>(table: &ArrowTable, names: &str) -> impl Iterator<Item = [Datum; N]> + use<N> {
    let columns = Vec::from_iter(names.split_whitespace().map(|name| values(table, name)));
    (0..columns[0].len()).map(move |row| std::array::from_fn(|at| columns[at][row].clone()))
}

pub fn as_oid(value: &Datum) -> u32 {
    value.int().unwrap_or(0) as u32
}

fn as_text(value: &Datum) -> Arc<str> {
    value.text().unwrap_or_default().into()
}
