//! The statements that define views and macros, and that rename, drop and comment on any object.

use std::sync::Arc;

use rowhash_core::object::{DatabaseDef, Notes};
use rowhash_core::rights::{Rights, RoleDef};
use rowhash_core::{Code, DataType, Lifetime, Result, Value};
use rowhash_expr::Expr;
use rowhash_sql::ast::{self, Name, ObjectKind, Subject, TableName};

use super::resolve::{ANY, to_create, to_drop, to_drop_database};
use super::{Action, At, Binder, Definition, join_index, names};
use crate::logical::{Plan, Query};
use crate::{Object, Target};

/// What a comment is on: a copy of its definition, and the place of a column in that.
enum Commented {
    Database(DatabaseDef),
    Role(RoleDef),
    Object(Object, Option<usize>),
}

impl<'a> Binder<'a> {
    pub(super) fn define(mut self, definition: &'a ast::Definition) -> Result<Action> {
        let catalog = self.catalog;
        Ok(Action::Define(match definition {
            ast::Definition::CreateDatabase { name, is_user, owner, options } => {
                self.create_database(name, *is_user, owner.as_ref(), options)?
            }
            ast::Definition::ModifyDatabase { name, options, .. } => self.modify_database(name, options)?,
            ast::Definition::DeleteDatabase(name) => Definition::DeleteDatabase(self.removable(name)?),
            ast::Definition::DropDatabase { name, if_exists: true }
                if catalog.database(&name.text).is_none() =>
            {
                return Ok(Action::Harmless);
            }
            ast::Definition::DropDatabase { name, .. } => self.drop_database(name)?,
            ast::Definition::CreateRole(name) => self.create_role(name)?,
            ast::Definition::DropRole { name, if_exists: true } if catalog.role(&name.text).is_none() => {
                return Ok(Action::Harmless);
            }
            ast::Definition::DropRole { name, .. } => {
                Definition::DropRole(self.droppable_role(name)?.name.clone())
            }
            ast::Definition::CreateMap { name, parent, amp_count } => {
                self.create_map(name, parent, *amp_count)?
            }
            ast::Definition::DropMap { name, if_exists: true } if self.map(name).is_err() => {
                return Ok(Action::Harmless);
            }
            ast::Definition::DropMap { name, .. } => self.drop_map(name)?,
            ast::Definition::Grant(grant) => return self.grant(grant),
            ast::Definition::View { view, replace } => {
                let view = self.define_view(self.place_for(&view.name, ObjectKind::View, *replace)?, view)?;
                // The view gives its creator no more than they had on what it reads.
                let mut rights = [Rights::ROWS; 2];
                for source in
                    view.sources.iter().filter_map(|it| catalog.object(Some(&it.database), &it.name))
                {
                    let source = Target::Object(&source);
                    rights[0] = rights[0] & (self.access.held(source, None) | Rights::SELECT);
                    rights[1] = rights[1] & rights[0] & self.access.grantable(source, None);
                }
                let rights = rights.map(|rights| rights | Rights::DROP_VIEW);
                Definition::Create { object: Object::View(view.into()), replace: *replace, rights }
            }
            ast::Definition::Macro { name, definition, replace } => {
                let database = self.place_for(name, ObjectKind::Macro, *replace)?;
                let object = Object::Macro(self.define_macro(database, name, definition)?.into());
                Definition::Create {
                    object,
                    replace: *replace,
                    rights: [Rights::EXECUTE | Rights::DROP_MACRO; 2],
                }
            }
            ast::Definition::Procedure { name, definition, replace } => {
                let database = self.place_for(name, ObjectKind::Procedure, *replace)?;
                Definition::Create {
                    object: Object::Macro(self.define_procedure(database, name, definition)?.into()),
                    replace: *replace,
                    rights: [Rights::EXECUTE_PROCEDURE | Rights::DROP_PROCEDURE; 2],
                }
            }
            ast::Definition::Rename { kind, from, to } => {
                let object = self.resolve(from, Some(*kind), to_drop)?;
                join_index::require_independent(&object).at(from.name.at)?;
                if !matches!(&object, Object::Table(table) if matches!(table.lifetime, Lifetime::Volatile { .. }))
                {
                    self.access
                        .require(to_create(*kind), Target::Database(object.database()))
                        .at(to.name.at)?;
                }
                if to.database.is_some() && !names::same(&names::home(catalog, to)?, object.database()) {
                    let message =
                        format!("RENAME cannot move a {kind} out of database \"{}\"", object.database());
                    return Err(to.name.at.error(Code::Syntax, message).hint("Create a copy there instead."));
                }
                Definition::Rename { object, to: to.name.text.clone() }
            }
            ast::Definition::Drop { kind, name, if_exists, all } => {
                if *if_exists && !self.is_stored(name) {
                    let database =
                        name.database.as_ref().map_or(&catalog.session().database, |name| &name.text);
                    // Holding the name would keep out those who may use it.
                    if !self.access.has(to_create(*kind) | to_drop(*kind), Target::Database(database)) {
                        return Ok(Action::Harmless);
                    }
                    Definition::DropNothing { database: database.clone(), name: name.name.text.clone() }
                } else {
                    let object = self.resolve(name, Some(*kind), to_drop)?;
                    join_index::require_independent(&object).at(name.name.at)?;
                    Definition::Drop { object, all: *all }
                }
            }
            ast::Definition::JoinIndex(index) => return self.create_join_index(index),
            ast::Definition::DropJoinIndex { name, if_exists: true, .. } if !self.is_stored(name) => {
                return Ok(Action::Harmless);
            }
            ast::Definition::DropJoinIndex { name, is_hash_index, .. } => {
                Definition::Drop { object: self.droppable_join_index(name, *is_hash_index)?, all: false }
            }
            ast::Definition::DropTemporary(name) => {
                let table = self.stored_table(name, ANY)?;
                if !matches!(table.lifetime, Lifetime::GlobalTemporary { .. }) {
                    let message = format!("{} is not a global temporary table", name.name);
                    return Err(name.name.at.error(Code::NotATable, message).hint("Write DROP TABLE."));
                }
                Definition::DropTemporary(table)
            }
            ast::Definition::Comment { subject, text } => {
                let mut commented = self.commented(subject, true)?;
                *commented.comment() = Some(text.clone()).filter(|text| !text.is_empty());
                match commented {
                    Commented::Database(def) => Definition::ModifyDatabase(def, None),
                    Commented::Role(def) => Definition::ModifyRole(def),
                    Commented::Object(object, _) => Definition::Comment(object),
                }
            }
        }))
    }

    /// For an object that is made now.
    pub(super) fn notes(&self) -> Notes {
        Notes::new(self.catalog.session().actor().0, self.catalog.now())
    }

    /// The database of a view or macro. To replace one takes the right to drop it, and not that to create one.
    fn place_for(&self, name: &TableName, kind: ObjectKind, replace: bool) -> Result<String> {
        let home = names::home(self.catalog, name)?;
        let database = Some(Name { text: home.clone(), at: name.name.at });
        let placed = TableName { database, name: name.name.clone() };
        if replace && self.is_stored(&placed) {
            match self.resolve(&placed, Some(kind), to_drop) {
                Err(error)
                    if matches!(error.code(), Code::NotAView | Code::NotAMacro | Code::NotAProcedure) => {}
                other => return other.map(|_| home),
            }
        }
        self.new_home(name, kind)
    }

    /// COMMENT with no text.
    pub(super) fn read_comment(self, subject: &Subject) -> Result<Query> {
        let comment = self.commented(subject, false)?.comment().take();
        self.one_text("Comment", comment)
    }

    pub(super) fn one_text(self, title: &str, text: Option<String>) -> Result<Query> {
        let length =
            text.as_ref().map_or(0, |text| text.chars().count()).clamp(255, DataType::LENGTH_MAX as usize);
        let data_type = DataType::var_char(length as u32);
        let value = text.map_or(Value::Null, |text| Value::Text(text.into()));
        self.rows_of(Plan::OneRow, [(title, Expr::literal(value, data_type))])
    }

    /// To change a comment takes the right to drop what it is on.
    fn commented(&self, subject: &Subject, is_changed: bool) -> Result<Commented> {
        let need = |to_change| if is_changed { to_change } else { ANY };
        let object = |name: &TableName, kind: Option<ObjectKind>| {
            let found = self.resolve(name, kind, |kind| need(to_drop(kind)))?;
            if matches!(found, Object::Listing(_)) {
                return Err(name
                    .name
                    .at
                    .error(Code::NoRight, format!("{} is part of the system", name.name)));
            }
            Ok(found)
        };
        Ok(match subject {
            Subject::Database(name) => Commented::Database(DatabaseDef::clone(
                &*self.database(name, |def| need(to_drop_database(def)))?,
            )),
            Subject::Role(name) if is_changed => {
                Commented::Role(RoleDef::clone(&*self.droppable_role(name)?))
            }
            Subject::Role(name) => Commented::Role(RoleDef::clone(&*self.own_role(name)?)),
            Subject::Object(kind, name) => Commented::Object(object(name, *kind)?, None),
            Subject::Column(name, column) => {
                let found = object(name, None)?;
                let place = names::places(std::slice::from_ref(column), found.column_names().into_iter())?[0];
                Commented::Object(found, Some(place))
            }
            Subject::Either(subjects) => match self.commented(&subjects[0], is_changed) {
                Err(error) if error.code() == Code::NoSuchDatabase => {
                    self.commented(&subjects[1], is_changed)?
                }
                Err(error) => self.commented(&subjects[1], is_changed).map_err(|_| error)?,
                Ok(commented) => commented,
            },
        })
    }
}

impl Commented {
    fn comment(&mut self) -> &mut Option<String> {
        match self {
            Self::Database(def) => &mut def.notes.comment,
            Self::Role(def) => &mut def.notes.comment,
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
