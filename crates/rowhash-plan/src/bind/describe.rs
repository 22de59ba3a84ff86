//! HELP and SHOW. Each is a query on rows that binding lists.

use std::cell::RefCell;

use foldhash::HashSet;
use rowhash_core::object::{DBC, Source, ViewDef};
use rowhash_core::{Code, ColumnDef, DataType, Result, TableDef};
use rowhash_sql::ast::{self, Describe, Name, ObjectKind, Position, TableName};

use super::resolve::ANY;
use super::{At, Binder, check, names};
use crate::describe::{
    CODE, COMMENT, COUNT, ColumnFacts, IndexFacts, Lister, NAME, SHORT, create_map, indexes, kind_code,
    pieces, request_text, yes_no,
};
use crate::logical::{Plan, Query};
use crate::{Access, Catalog, Listing, Object, Target};

struct Described {
    facts: ColumnFacts,
    is_of_view: bool,
    /// The first index that the column is part of: whether that is unique, and whether primary.
    index: Option<(bool, bool)>,
}

/// The view's columns with the types that they have now, unless it has lost what it reads.
pub fn view_columns(catalog: &dyn Catalog, view: &ViewDef) -> Option<Vec<ColumnDef>> {
    Binder::new(catalog, &[]).view_columns(view, Position { line: 1, column: 1 }).ok()
}

/// The places of the columns that decide a row's partition.
pub fn partitioned_on(table: &TableDef) -> Vec<usize> {
    check::partitioning_columns(table).unwrap_or_default()
}

impl<'a> Binder<'a> {
    pub(super) fn describe(mut self, describe: &'a Describe) -> Result<Query> {
        let catalog = self.catalog;
        let listing = match describe {
            Describe::Show(kind, name) => {
                show(&[request_text(&self.described_object(name, *kind)?, catalog)])
            }
            Describe::JoinIndex { name, is_hash_index, shows } => {
                let index = self.join_index(name, *is_hash_index, ANY)?;
                match shows {
                    true => show(&[request_text(&index, catalog)]),
                    false => help_table(&self.described(&index, name.name.at, None)?),
                }
            }
            Describe::ShowMap(name) => {
                show(&[create_map(&*self.granted_map(name)?, catalog.amp_map().amp_count())])
            }
            Describe::ShowQuery(query) => show(&Vec::from_iter(
                self.objects_under(query)?.iter().map(|object| request_text(object, catalog)),
            )),
            Describe::Help(kind, name) => {
                // HELP TABLE takes any object.
                let object = match kind {
                    ObjectKind::Table => self.object(name, ANY)?,
                    _ => self.described_object(name, *kind)?,
                };
                let mut listing = help_table(&self.described(&object, name.name.at, None)?);
                if let (ObjectKind::Procedure, Object::Macro(def)) = (kind, &object) {
                    let modes = Lister::new(def.modes()).column("Parameter Type", CODE, |mode| mode.code());
                    listing.columns[0].0 = "Parameter Name".into();
                    listing.columns.extend(modes.finish(DBC, "HELP").columns);
                }
                listing
            }
            Describe::HelpColumns(columns) => {
                let mut described = Vec::new();
                for (table, column) in columns {
                    described.extend(self.described(
                        &self.object(table, ANY)?,
                        table.name.at,
                        column.as_ref(),
                    )?);
                }
                help_columns(&described)
            }
            Describe::HelpIndex(name, columns) => help_index(&*self.stored_table(name, ANY)?, columns)?,
            Describe::HelpDatabase(name) => help_database(&self.visible_objects(name)?),
            Describe::HelpVolatileTables => Lister::new(&catalog.objects(None))
                .column("Table Name", NAME, Object::name)
                .finish(DBC, "HELP"),
            Describe::HelpSession => self.help_session(),
            Describe::HelpStatistics(of) => self.help_statistics(of)?,
            Describe::ShowStatistics { of, with_values } => show(&self.show_statistics(of, *with_values)?),
        };
        let named = listing
            .columns
            .iter()
            .map(|(name, data_type, _)| (self.columns.add(name, *data_type), name.clone()));
        let outputs: Vec<_> = named.collect();
        let columns = outputs.iter().map(|&(id, _)| id).zip(0..).collect();
        let plan = Plan::Values { listing: listing.into(), columns };
        Ok(Query {
            plan,
            shared: Vec::new(),
            outputs,
            order: Vec::new(),
            limit: None,
            amp: None,
            columns: self.columns,
        })
    }

    fn described_object(&self, written: &TableName, kind: ObjectKind) -> Result<Object> {
        let built_in = self.dictionary_view(written).filter(|_| kind == ObjectKind::View);
        built_in.map_or_else(|| self.resolve(written, Some(kind), |_| ANY), Ok)
    }

    fn visible_objects(&self, database: &Name) -> Result<Vec<Object>> {
        let name = &names::database(self.catalog, database)?.name;
        if !self.access.may_see_database(name) {
            return Err(self.access.refusal(ANY, Target::Database(name), None)).at(database.at);
        }
        let mut objects = self.catalog.objects(Some(name));
        objects.retain(|object| self.access.may_see(Target::Object(object)));
        Ok(objects)
    }

    /// The tables and views that a query reads and that may be seen, each after those that it rests on.
    fn objects_under(&self, query: &'a ast::Query) -> Result<Vec<Object>> {
        let sources = RefCell::default();
        let (catalog, types) = (self.catalog, self.parameter_types);
        Binder { sources: Some(&sources), variables: self.variables, ..self.apart(types) }.query(query)?;
        let mut objects = Vec::new();
        add_objects(catalog, &self.access, &sources.take(), &mut HashSet::default(), &mut objects);
        Ok(objects)
    }

    fn view_columns(&mut self, view: &ViewDef, at: Position) -> Result<Vec<ColumnDef>> {
        // No row is read, so the rights of the view's owner do not matter.
        let access = std::mem::replace(&mut self.access, Access::exempt(self.catalog));
        let expanded = self.view(view, at);
        self.access = access;
        let (_, columns) = expanded?;
        let described = columns.into_iter().zip(&view.columns).map(|((name, id), stored)| ColumnDef {
            attributes: self.columns.attributes(id).as_deref().cloned().unwrap_or_default(),
            comment: stored.comment.clone(),
            ..ColumnDef::new(name, self.columns.data_type(id))
        });
        Ok(described.collect())
    }

    /// All the columns of an object, or the one that is named.
    fn described(&mut self, object: &Object, at: Position, only: Option<&Name>) -> Result<Vec<Described>> {
        let columns: Vec<_> = match object {
            Object::Table(table) => table.columns.clone(),
            Object::Listing(listing) => {
                listing.columns.iter().map(|(name, of, _)| ColumnDef::new(name, *of)).collect()
            }
            Object::Macro(stored) => stored.parameters.clone(),
            Object::View(view) => self.view_columns(view, at)?,
        };
        let indexes = if let Object::Table(table) = object { indexes(table) } else { Vec::new() };
        let places = match only {
            Some(name) => names::places(std::slice::from_ref(name), object.column_names().into_iter())?,
            None => (0..columns.len()).collect(),
        };
        let index = |at| indexes.iter().find(|index| index.database.is_none() && index.columns.contains(&at));
        let described = |at: usize| Described {
            facts: ColumnFacts::of(&columns[at]),
            is_of_view: object.kind() == ObjectKind::View,
            index: index(at).map(|index| (index.unique, index.number == 1)),
        };
        Ok(places.into_iter().map(described).collect())
    }

    fn help_session(&self) -> Listing {
        Lister::new(std::slice::from_ref(self.catalog.session()))
            .column("User Name", NAME, |session| &session.user)
            .column("Account Name", NAME, |_| DBC)
            .column("Logon Date", DataType::fixed_char(8), |_| None::<&str>)
            .column("Logon Time", DataType::fixed_char(8), |_| None::<&str>)
            .column("Current DataBase", NAME, |session| &session.database)
            .column("Collation", NAME, |_| "ASCII")
            .column("Character Set", NAME, |_| "UTF8")
            .column("Transaction Semantics", NAME, |_| "Teradata")
            .column("Current DateForm", NAME, |_| "ANSIDate")
            .column("Session Time Zone", NAME, |_| "00:00")
            .column("Default Character Type", NAME, |_| "UNICODE")
            .column("Session QueryBand", DataType::var_char(2048), |session| &session.query_band[0])
            .column("Transaction QueryBand", DataType::var_char(2048), |session| &session.query_band[1])
            .column("Exact", CODE, |session| yes_no(session.exact))
            .finish(DBC, "HELP")
    }
}

/// The depth is that of views which have just been bound, and so is limited.
fn add_objects(
    catalog: &dyn Catalog,
    access: &Access,
    sources: &[Source],
    seen: &mut HashSet<[String; 2]>,
    objects: &mut Vec<Object>,
) {
    for object in sources.iter().filter_map(|source| catalog.object(Some(&source.database), &source.name)) {
        if access.may_see(Target::Object(&object))
            && seen.insert([object.database(), object.name()].map(String::from))
        {
            if let Object::View(view) = &object {
                add_objects(catalog, access, &view.sources, seen, objects);
            }
            objects.push(object);
        }
    }
}

fn show(texts: &[String]) -> Listing {
    let rows: Vec<_> = texts.iter().flat_map(|text| pieces(text, DataType::LENGTH_MAX)).collect();
    Lister::new(&rows)
        .column("Request Text", DataType::var_char(DataType::LENGTH_MAX), |&piece| piece)
        .finish(DBC, "SHOW")
}

fn name_and_type(columns: &[Described]) -> Lister<'_, Described> {
    Lister::new(columns).column("Column Name", NAME, |column| &column.facts.def.name).column(
        "Type",
        DataType::fixed_char(2),
        |column| column.facts.code,
    )
}

fn sizes(lister: Lister<'_, Described>) -> Lister<'_, Described> {
    lister
        .column("Max Length", COUNT, |column| column.facts.bytes)
        .column("Decimal Total Digits", SHORT, |column| column.facts.digits[0])
        .column("Decimal Fractional Digits", SHORT, |column| column.facts.digits[1])
        .column("Range Low", DataType::Float, |_| None::<i64>)
        .column("Range High", DataType::Float, |_| None::<i64>)
        .column("UpperCase", CODE, |column| column.facts.case)
        .column("Table/View?", CODE, |column| if column.is_of_view { "V" } else { "T" })
}

fn defaults(lister: Lister<'_, Described>) -> Listing {
    lister
        .column("Default value", DataType::var_char(1024), |column| column.facts.default.as_ref())
        .column("Char Type", SHORT, |column| Some(column.facts.character_set).filter(|&set| set > 0))
        .column("IdCol Type", DataType::fixed_char(2), |column| column.facts.identity)
        .column("Column Dictionary Name", NAME, |column| &column.facts.def.name)
        .finish(DBC, "HELP")
}

fn help_table(columns: &[Described]) -> Listing {
    defaults(sizes(
        name_and_type(columns)
            .column("Comment", COMMENT, |column| column.facts.def.comment.as_ref())
            .column("Nullable", CODE, |column| yes_no(column.facts.def.nullable))
            .column("Format", NAME, |column| &column.facts.format)
            .column("Title", COMMENT, |column| column.facts.def.attributes.title.as_ref()),
    ))
}

fn help_columns(columns: &[Described]) -> Listing {
    let lister = name_and_type(columns)
        .column("Nullable", CODE, |column| yes_no(column.facts.def.nullable))
        .column("Format", NAME, |column| &column.facts.format);
    defaults(
        sizes(lister)
            .column("Indexed?", CODE, |column| yes_no(column.index.is_some()))
            .column("Unique?", CODE, |column| column.index.map(|(unique, _)| yes_no(unique)))
            .column("Primary?", CODE, |column| {
                column.index.map(|(_, primary)| if primary { "P" } else { "S" })
            })
            .column("Title", COMMENT, |column| column.facts.def.attributes.title.as_ref()),
    )
}

/// With `columns`, only the indexes on just those.
fn help_index(table: &TableDef, columns: &[Name]) -> Result<Listing> {
    let places = names::places(columns, table.columns.iter().map(|column| &*column.name))?;
    let mut indexes = indexes(table);
    if let Some(first) = columns.first() {
        indexes.retain(|index| {
            index.columns.len() == places.len() && places.iter().all(|at| index.columns.contains(at))
        });
        if indexes.is_empty() {
            return Err(first.at.error(Code::NoSuchIndex, "the table has no index on just these columns"));
        }
    }
    let names = |index: &IndexFacts| {
        index.columns.iter().map(|&at| &*table.columns[at].name).collect::<Vec<_>>().join(",")
    };
    Ok(Lister::new(&indexes)
        .column("Unique?", CODE, |index| yes_no(index.unique))
        .column("Primary//or//Secondary?", CODE, |index| match index.code {
            _ if index.number == 1 => "P",
            "J" => "J",
            "N" => "H",
            _ => "S",
        })
        .column("Column Names", DataType::var_char(8300), names)
        .column("Index Id", SHORT, |index| index.number)
        .column("Index Name", NAME, |index| index.name)
        .finish(DBC, "HELP"))
}

fn help_database(objects: &[Object]) -> Listing {
    Lister::new(objects)
        .column("Table/View/Macro name", NAME, Object::name)
        .column("Kind", CODE, kind_code)
        .column("Comment", COMMENT, |object| object.notes()?.comment.as_ref())
        .column("Creator Name", NAME, |object| Some(&object.notes()?.creator))
        .finish(DBC, "HELP")
}
