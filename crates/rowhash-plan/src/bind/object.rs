//! The statements that define databases, and that rename, drop and comment on any object.

use std::sync::Arc;

use rowhash_core::object::{DBC, DatabaseDef, Notes, SYS_CALENDAR};
use rowhash_core::vector::Batch;
use rowhash_core::{Code, DataType, Lifetime, Result, Value};
use rowhash_expr::{CastKind, Evaluator, Expr, build};
use rowhash_sql::ast::{self, DatabaseOptions, Name, ObjectKind, Subject, TableName};

use super::{Action, At, Binder, Definition, names};
use crate::Object;
use crate::logical::{Plan, Query};

/// What a comment is on: a copy of its definition, and the place of a column in that.
enum Commented {
    Database(DatabaseDef),
    Object(Object, Option<usize>),
}

impl<'a> Binder<'a> {
    pub(super) fn define(mut self, definition: &'a ast::Definition) -> Result<Action> {
        let catalog = self.catalog;
        Ok(Action::Define(match definition {
            ast::Definition::CreateDatabase { name, is_user, owner, options } => {
                let owner = match owner {
                    Some(owner) => names::database(catalog, owner)?.name.clone(),
                    None => catalog.session().user.clone(),
                };
                let (name, notes) = (name.text.clone(), self.notes());
                let def = DatabaseDef { name, owner, is_user: *is_user, notes, ..DatabaseDef::default() };
                Definition::CreateDatabase(
                    self.with_options(def, options)?,
                    options.password.clone().flatten(),
                )
            }
            ast::Definition::ModifyDatabase { name, options } => {
                let mut def = DatabaseDef::clone(&*names::database(catalog, name)?);
                def.notes.altered = catalog.now();
                Definition::ModifyDatabase(
                    self.with_options(def, options)?,
                    options.password.clone().flatten(),
                )
            }
            ast::Definition::DeleteDatabase(name) => Definition::DeleteDatabase(self.removable(name)?),
            ast::Definition::DropDatabase { name, if_exists: true }
                if catalog.database(&name.text).is_none() =>
            {
                return Ok(Action::Harmless);
            }
            ast::Definition::DropDatabase { name, .. } => Definition::DropDatabase(self.removable(name)?),
            ast::Definition::View { view, replace } => {
                Definition::Create { object: Object::View(self.define_view(view)?.into()), replace: *replace }
            }
            ast::Definition::Macro { name, definition, replace } => {
                let object = Object::Macro(self.define_macro(name, definition)?.into());
                Definition::Create { object, replace: *replace }
            }
            ast::Definition::Rename { kind, from, to } => {
                let object = names::object_of_kind(catalog, from, *kind)?;
                if to.database.is_some() && !names::same(&names::home(catalog, to)?, object.database()) {
                    let message =
                        format!("RENAME cannot move a {kind} out of database \"{}\"", object.database());
                    return Err(to.name.at.error(Code::Syntax, message).hint("Create a copy there instead."));
                }
                Definition::Rename { object, to: to.name.text.clone() }
            }
            ast::Definition::Drop { kind, name, if_exists, all } => {
                // A table may have the name of a dictionary view, which it hides.
                let is_missing = || matches!(names::lookup(catalog, name), None | Some(Object::Listing(_)));
                if *if_exists && is_missing() {
                    let database =
                        name.database.as_ref().map_or(&catalog.session().database, |name| &name.text);
                    Definition::DropNothing { database: database.clone(), name: name.name.text.clone() }
                } else {
                    Definition::Drop { object: names::object_of_kind(catalog, name, *kind)?, all: *all }
                }
            }
            ast::Definition::DropTemporary(name) => {
                let table = names::table(catalog, name)?;
                if !matches!(table.lifetime, Lifetime::GlobalTemporary { .. }) {
                    let message = format!("{} is not a global temporary table", name.name);
                    return Err(name.name.at.error(Code::NotATable, message).hint("Write DROP TABLE."));
                }
                Definition::DropTemporary(table)
            }
            ast::Definition::Comment { subject, text } => {
                let mut commented = self.commented(subject)?;
                *commented.comment() = Some(text.clone()).filter(|text| !text.is_empty());
                match commented {
                    Commented::Database(def) => Definition::ModifyDatabase(def, None),
                    Commented::Object(object, _) => Definition::Comment(object),
                }
            }
        }))
    }

    /// For an object that is made now.
    pub(super) fn notes(&self) -> Notes {
        Notes::new(&self.catalog.session().user, self.catalog.now())
    }

    fn removable(&self, name: &Name) -> Result<String> {
        let database = names::database(self.catalog, name)?.name.clone();
        if [DBC, SYS_CALENDAR].contains(&&*database) {
            return Err(name.at.error(Code::NoRight, format!("database {name} is part of the system")));
        }
        Ok(database)
    }

    fn with_options(&mut self, mut def: DatabaseDef, space: &'a DatabaseOptions) -> Result<DatabaseDef> {
        if space.password.is_some() {
            def.logon.verifier = None;
        }
        if let Some(database) = &space.default_database {
            def.logon.database = database.as_ref().map(|name| name.text.clone());
        }
        let mut bytes = |written: &'a Option<ast::Expr>| {
            written.as_ref().map(|size| self.bytes_of_space(size)).transpose()
        };
        Ok(DatabaseDef {
            perm: bytes(&space.perm)?.or(def.perm),
            spool: bytes(&space.spool)?.or(def.spool),
            temporary: bytes(&space.temporary)?.or(def.temporary),
            ..def
        })
    }

    fn bytes_of_space(&mut self, written: &'a ast::Expr) -> Result<u64> {
        let size =
            build::cast(self.lone_value(written)?, DataType::Float, CastKind::Implicit).at(written.at)?;
        let value = match size.has_parameters() {
            true => Value::Null,
            false => Evaluator::new(&size).evaluate(&mut Batch::new(1)).at(written.at)?.value(0),
        };
        match value {
            Value::Float(bytes) if (0.0..i64::MAX as f64).contains(&bytes) => Ok(bytes as u64),
            _ => Err(written.at.error(Code::Syntax, "space is a constant number of bytes, from 0 to 2**63")),
        }
    }

    /// COMMENT with no text.
    pub(super) fn read_comment(self, subject: &Subject) -> Result<Query> {
        let comment = self.commented(subject)?.comment().take();
        self.one_text("Comment", comment)
    }

    pub(super) fn one_text(self, title: &str, text: Option<String>) -> Result<Query> {
        let length =
            text.as_ref().map_or(0, |text| text.chars().count()).clamp(255, DataType::LENGTH_MAX as usize);
        let data_type = DataType::var_char(length as u32);
        let value = text.map_or(Value::Null, |text| Value::Text(text.into()));
        self.rows_of(Plan::OneRow, [(title, Expr::literal(value, data_type))])
    }

    fn commented(&self, subject: &Subject) -> Result<Commented> {
        let object = |name: &TableName, kind: Option<ObjectKind>| {
            let found = match kind {
                Some(kind) => names::object_of_kind(self.catalog, name, kind)?,
                None => names::object(self.catalog, name)?,
            };
            if matches!(found, Object::Listing(_)) {
                return Err(name
                    .name
                    .at
                    .error(Code::NoRight, format!("{} is part of the system", name.name)));
            }
            Ok(found)
        };
        Ok(match subject {
            Subject::Database(name) => {
                Commented::Database(DatabaseDef::clone(&*names::database(self.catalog, name)?))
            }
            Subject::Object(kind, name) => Commented::Object(object(name, *kind)?, None),
            Subject::Column(name, column) => {
                let found = object(name, None)?;
                let place = names::places(std::slice::from_ref(column), found.column_names().into_iter())?[0];
                Commented::Object(found, Some(place))
            }
            Subject::Either(subjects) => match self.commented(&subjects[0]) {
                Err(error) if error.code() == Code::NoSuchDatabase => self.commented(&subjects[1])?,
                Err(error) => self.commented(&subjects[1]).map_err(|_| error)?,
                Ok(commented) => commented,
            },
        })
    }
}

impl Commented {
    fn comment(&mut self) -> &mut Option<String> {
        match self {
            Self::Database(def) => &mut def.notes.comment,
            Self::Object(Object::Table(def), None) => &mut Arc::make_mut(def).notes.comment,
            Self::Object(Object::View(def), None) => &mut Arc::make_mut(def).notes.comment,
            Self::Object(Object::Macro(def), None) => &mut Arc::make_mut(def).notes.comment,
            Self::Object(Object::Table(def), Some(at)) => &mut Arc::make_mut(def).columns[*at].comment,
            Self::Object(Object::View(def), Some(at)) => &mut Arc::make_mut(def).columns[*at].comment,
            Self::Object(Object::Macro(def), Some(at)) => &mut Arc::make_mut(def).parameters[*at].comment,
            Self::Object(Object::Listing(_), _) => unreachable!("a listing is refused"),
        }
    }
}
