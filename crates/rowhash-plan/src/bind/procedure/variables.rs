//! The variables that are in sight at one place in a procedure.
//!
//! Invariant: their values lie in one list, outermost first, so a variable has the same place wherever it is seen.

use std::sync::Arc;

use rowhash_core::object::MacroDef;
use rowhash_core::procedure::Mode;
use rowhash_core::{Code, ColumnDef, DataType, Error, Result};
use rowhash_sql::ast::{Block, Name};

use crate::Catalog;
use crate::bind::Binder;
use crate::bind::names::{self, Found, NameIndex};

const STATUS: [(&str, DataType); Variables::STATUS_COUNT] = [
    ("SQLSTATE", DataType::fixed_char(5)),
    ("SQLCODE", DataType::SmallInt),
    ("ACTIVITY_COUNT", DataType::Decimal { precision: 18, scale: 0 }),
];

/// Those of one block, FOR loop or procedure, and through it those around them.
pub struct Variables {
    outer: Option<Arc<Variables>>,
    label: Option<String>,
    own: Vec<ColumnDef>,
    index: NameIndex,
    kind: Kind,
    /// The place of the first of `own`.
    first: usize,
}

enum Kind {
    Status,
    Parameters(Vec<Mode>),
    Declared,
    /// They are named only with their label.
    Row,
}

impl Variables {
    /// SQLSTATE, SQLCODE and ACTIVITY_COUNT come first, in that order, and then the parameters.
    pub const STATUS_COUNT: usize = 3;

    fn new(outer: Option<&Arc<Self>>, label: Option<&str>, own: Vec<ColumnDef>, kind: Kind) -> Arc<Self> {
        let index = NameIndex::of(own.iter().map(|variable| &*variable.name));
        let (first, label) = (outer.map_or(0, |outer| outer.count()), label.map(String::from));
        Arc::new(Self { outer: outer.cloned(), label, own, index, kind, first })
    }

    pub fn of_procedure(def: &MacroDef) -> Arc<Self> {
        let status = STATUS.map(|(name, data_type)| ColumnDef::new(name, data_type));
        let status = Self::new(None, None, status.into(), Kind::Status);
        Self::new(
            Some(&status),
            Some(&def.name),
            def.parameters.clone(),
            Kind::Parameters(def.modes().into()),
        )
    }

    pub fn with_block(self: &Arc<Self>, block: &Block, catalog: &dyn Catalog) -> Result<Arc<Self>> {
        let own = Binder::new(catalog, &[]).declared(block.variables.iter())?;
        Ok(Self::new(Some(self), block.label.as_ref().map(|label| &*label.text), own, Kind::Declared))
    }

    /// With the row of a FOR loop.
    pub fn with_row(self: &Arc<Self>, name: &Name, columns: Vec<ColumnDef>) -> Arc<Self> {
        Self::new(Some(self), Some(&name.text), columns, Kind::Row)
    }

    pub(super) fn is_status(name: &str) -> bool {
        STATUS.iter().any(|(status, _)| names::same(status, name))
    }

    /// With those that are hidden.
    pub fn count(&self) -> usize {
        self.first + self.own.len()
    }

    pub fn own(&self) -> &[ColumnDef] {
        &self.own
    }

    /// Of each in turn.
    pub(super) fn types(&self) -> Vec<DataType> {
        let backwards = self.levels().flat_map(|level| level.own.iter().rev());
        Vec::from_iter(backwards.map(|variable| variable.data_type)).into_iter().rev().collect()
    }

    fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.outer.as_deref())
    }

    fn locate(&self, qualifier: Option<&Name>, name: &Name) -> Option<(&Self, usize)> {
        let is_meant = |level: &&Self| match qualifier {
            Some(qualifier) => level.label.as_ref().is_some_and(|label| names::same(label, &qualifier.text)),
            None => !matches!(level.kind, Kind::Row),
        };
        self.levels().filter(is_meant).find_map(|level| match level.index.find(&name.text)? {
            Found::One(place) => Some((level, place)),
            Found::Several => None,
        })
    }

    pub(super) fn find(&self, qualifier: Option<&Name>, name: &Name) -> Option<(usize, &ColumnDef)> {
        self.locate(qualifier, name).map(|(level, place)| (level.first + place, &level.own[place]))
    }

    /// Whether a block or a FOR loop has this name.
    pub(in crate::bind) fn has_label(&self, name: &Name) -> bool {
        self.levels().any(|level| level.label.as_ref().is_some_and(|label| names::same(label, &name.text)))
    }

    /// One that may be given a value, and its place.
    pub fn assignable(&self, qualifier: Option<&Name>, name: &Name) -> Result<(usize, &ColumnDef)> {
        let (level, place) = self.locate(qualifier, name).ok_or_else(|| self.missing("variable", name))?;
        let what = match &level.kind {
            Kind::Status => "a status variable",
            Kind::Parameters(modes) if modes[place] == Mode::In => "an IN parameter",
            Kind::Row => "a column of a FOR loop",
            _ => return Ok((level.first + place, &level.own[place])),
        };
        Err(name.at.error(Code::Syntax, format!("{name} is {what}, and cannot be given a value")))
    }

    #[cold]
    pub(in crate::bind) fn missing(&self, what: &str, name: &Name) -> Error {
        let error = name.at.error(Code::NoSuchColumn, format!("there is no {what} {name}"));
        names::with_nearest(error, name, self.levels().flat_map(|level| &level.own).map(|it| &*it.name))
    }
}
