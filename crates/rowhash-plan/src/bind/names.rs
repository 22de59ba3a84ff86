//! How names match, and what is said when one does not.
//!
//! Invariant: names match as NOT CASESPECIFIC text does, quoted or not.

use std::sync::Arc;

use foldhash::HashMap;
pub use rowhash_core::object::same;
use rowhash_core::object::{DatabaseDef, name_key};
use rowhash_core::{Code, Error, Result};
use rowhash_sql::ast::{Name, ObjectKind, TableName};

use crate::{Access, Catalog, Object, Target};

/// Finds a name's place in a list, in constant time.
#[derive(Default)]
pub struct NameIndex(HashMap<Vec<u8>, Found>);

#[derive(Clone, Copy)]
pub enum Found {
    One(usize),
    Several,
}

impl NameIndex {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut index = Self::default();
        for (place, name) in names.into_iter().enumerate() {
            index.add(name, place);
        }
        index
    }

    /// Returns whether the name is new.
    pub fn add(&mut self, name: &str, place: usize) -> bool {
        let found = self
            .0
            .entry(name_key(name))
            .and_modify(|found| *found = Found::Several)
            .or_insert(Found::One(place));
        matches!(found, Found::One(_))
    }

    pub fn find(&self, name: &str) -> Option<Found> {
        self.0.get(&name_key(name)).copied()
    }
}

pub fn database(catalog: &dyn Catalog, name: &Name) -> Result<Arc<DatabaseDef>> {
    catalog.database(&name.text).ok_or_else(|| {
        let error = name.at.error(Code::NoSuchDatabase, format!("database {name} does not exist"));
        with_nearest(error, name, catalog.database_names().iter().map(String::as_str))
    })
}

#[cold]
pub fn missing(catalog: &dyn Catalog, written: &TableName, kind: ObjectKind) -> Error {
    let (name, home) = match home(catalog, written) {
        Ok(home) => (&written.name, home),
        Err(error) => return error,
    };
    let code = match kind {
        ObjectKind::Macro => Code::NoSuchMacro,
        ObjectKind::Procedure => Code::NoSuchProcedure,
        _ => Code::NoSuchObject,
    };
    let place = if written.database.is_some() { format!(" in database \"{home}\"") } else { String::new() };
    let error = name.at.error(code, format!("{kind} {name} does not exist{place}"));
    let access = Access::of_all_present(catalog);
    let is_visible = |object: &Object| access.may_see(Target::Object(object));
    let mut elsewhere = catalog.database_names().into_iter();
    if let Some(other) =
        elsewhere.find_map(|database| catalog.object(Some(&database), &name.text).filter(is_visible))
    {
        return error.hint(format!("Did you mean {}.{}?", other.database(), other.name()));
    }
    let mut nearby = catalog.objects(Some(&home));
    nearby.retain(is_visible);
    nearby.extend(catalog.objects(None).into_iter().filter(|_| written.database.is_none()));
    with_nearest(error, name, nearby.iter().map(Object::name))
}

/// The database, as the catalog spells it, in which an object of this name would be created.
pub fn home(catalog: &dyn Catalog, written: &TableName) -> Result<String> {
    match &written.database {
        Some(name) => Ok(database(catalog, name)?.name.clone()),
        None => Ok(catalog.session().database.clone()),
    }
}

/// The places in `columns` of a list of names, none of which may be repeated.
pub fn places<'a>(list: &[Name], columns: impl Iterator<Item = &'a str> + Clone) -> Result<Vec<usize>> {
    let index = NameIndex::of(columns.clone());
    let mut places = Vec::new();
    for name in list {
        let Some(Found::One(place)) = index.find(&name.text) else {
            let error = name.at.error(Code::NoSuchColumn, format!("the table has no column {name}"));
            return Err(with_nearest(error, name, columns));
        };
        if places.contains(&place) {
            return Err(name.at.error(Code::Syntax, format!("column {name} is listed twice")));
        }
        places.push(place);
    }
    Ok(places)
}

/// Adds a hint with the candidate most like `name`, if any is close enough to be a slip.
pub fn with_nearest<'a>(error: Error, name: &Name, candidates: impl Iterator<Item = &'a str>) -> Error {
    let written = name.text.to_lowercase();
    let distances = candidates.map(|other| (strsim::osa_distance(&written, &other.to_lowercase()), other));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((distance, nearest)) if (1..=(written.chars().count() + 1) / 3).contains(&distance) => {
            error.hint(format!("Did you mean \"{nearest}\"?"))
        }
        _ => error,
    }
}
