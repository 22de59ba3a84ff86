//! The statements that define databases, users and roles, and those of an administrator.
//!
//! Invariant: no right lets a user become DBC, so only DBC may modify DBC.

use std::sync::Arc;

use rowhash_core::object::{DBC, DatabaseDef, SYS_CALENDAR, same};
use rowhash_core::rights::{Id, Rights, RoleDef, Roles};
use rowhash_core::vector::Batch;
use rowhash_core::{Code, DataType, Result, Value};
use rowhash_expr::{CastKind, Evaluator, build};
use rowhash_sql::ast::{self, DatabaseOptions, Name, Position, RoleChoice};

use super::resolve::to_drop_database;
use super::{Action, At, Binder, Definition, names};
use crate::{Target, current_role, roles_of};

impl<'a> Binder<'a> {
    pub(super) fn create_database(
        &mut self,
        name: &Name,
        is_user: bool,
        owner: Option<&Name>,
        options: &'a DatabaseOptions,
    ) -> Result<Definition> {
        let user = Name { text: self.catalog.session().actor().0.into(), at: name.at };
        let need = if is_user { Rights::CREATE_USER } else { Rights::CREATE_DATABASE };
        let owner = self.database(owner.unwrap_or(&user), |_| need)?.name.clone();
        let def = DatabaseDef {
            name: grantee_name(name)?,
            owner,
            is_user,
            notes: self.notes(),
            ..DatabaseDef::default()
        };
        Ok(Definition::CreateDatabase(
            self.with_options(def, options, name.at)?,
            options.password.clone().flatten(),
        ))
    }

    /// Users need no right to change how they themselves log on.
    pub(super) fn modify_database(
        &mut self,
        name: &Name,
        options: &'a DatabaseOptions,
    ) -> Result<Definition> {
        let mut def = names::database(self.catalog, name)?;
        let sets_space =
            [&options.perm, &options.spool, &options.temporary].iter().any(|size| size.is_some());
        // A macro of another's must not change the password of whoever runs it.
        if sets_space || !self.access.is_user(def.notes.id) {
            def = self.modifiable(name)?;
        }
        let mut def = Arc::unwrap_or_clone(def);
        def.notes.altered = self.catalog.now();
        Ok(Definition::ModifyDatabase(
            self.with_options(def, options, name.at)?,
            options.password.clone().flatten(),
        ))
    }

    pub(super) fn modifiable(&self, name: &Name) -> Result<Arc<DatabaseDef>> {
        let def = self.database(name, to_drop_database)?;
        if def.notes.id == Id::DBC && !self.access.is_exempt() {
            return Err(name.at.error(Code::NoRightOnDatabase, "only DBC may modify DBC"));
        }
        Ok(def)
    }

    pub(super) fn removable(&self, name: &Name) -> Result<String> {
        let database = self.database(name, to_drop_database)?.name.clone();
        if [DBC, SYS_CALENDAR].contains(&&*database) {
            return Err(name.at.error(Code::NoRight, format!("database {name} is part of the system")));
        }
        Ok(database)
    }

    pub(super) fn drop_database(&self, name: &Name) -> Result<Definition> {
        let database = self.removable(name)?;
        if same(&database, &self.catalog.session().user) {
            return Err(name.at.error(Code::NoRightOnDatabase, "users cannot drop themselves"));
        }
        Ok(Definition::DropDatabase(database))
    }

    fn with_options(
        &mut self,
        mut def: DatabaseDef,
        options: &'a DatabaseOptions,
        at: Position,
    ) -> Result<DatabaseDef> {
        let DatabaseOptions { perm, spool, temporary, fallback, password, default_database, default_role } =
            options;
        if !def.is_user && (password.is_some() || default_database.is_some() || default_role.is_some()) {
            let message = "only a user has a PASSWORD, a DEFAULT DATABASE or a DEFAULT ROLE";
            return Err(at.error(Code::Syntax, message).hint("Write CREATE USER to make one."));
        }
        for (limit, written) in
            [(&mut def.perm, perm), (&mut def.spool, spool), (&mut def.temporary, temporary)]
        {
            *limit = written.as_ref().map(|size| self.bytes_of_space(size)).transpose()?.or(*limit);
        }
        def.fallback = fallback.or(def.fallback);
        if password.is_some() {
            def.logon.verifier = None;
        }
        if let Some(database) = default_database {
            def.logon.database = database.as_ref().map(|name| name.text.clone());
        }
        // It counts only while it is granted, so that may come later.
        if let Some(choice) = default_role {
            def.logon.roles = roles(choice, |name| self.role(name))?;
        }
        Ok(def)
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

    pub(super) fn create_role(&self, name: &Name) -> Result<Definition> {
        self.access.require(Rights::CREATE_ROLE, Target::System).at(name.at)?;
        Ok(Definition::CreateRole(RoleDef { name: grantee_name(name)?, notes: self.notes() }))
    }

    pub(super) fn role(&self, name: &Name) -> Result<Arc<RoleDef>> {
        let missing = || name.at.error(Code::NoSuchDatabase, format!("role {name} does not exist"));
        self.catalog.role(&name.text).ok_or_else(missing)
    }

    pub(super) fn droppable_role(&self, name: &Name) -> Result<Arc<RoleDef>> {
        let role = self.role(name)?;
        if !self.access.administers(role.notes.id) {
            self.access.require(Rights::DROP_ROLE, Target::System).at(name.at)?;
        }
        Ok(role)
    }

    /// One that has been granted to the session's user, or to a role of theirs.
    pub(super) fn own_role(&self, name: &Name) -> Result<Arc<RoleDef>> {
        let (role, user) = (self.role(name)?, self.catalog.session().actor().1);
        if user != Id::DBC && roles_of(self.catalog, user).all(|granted| granted != role.notes.id) {
            return Err(name
                .at
                .error(Code::NoRight, format!("role {name} has not been granted to the user")));
        }
        Ok(role)
    }

    pub(super) fn enabled_roles(&self, choice: &RoleChoice) -> Result<Roles> {
        roles(choice, |name| self.own_role(name))
    }

    /// What ROLE and CURRENT_ROLE give.
    pub(super) fn current_role(&self) -> Value {
        let name = current_role(self.catalog, self.catalog.session());
        name.map_or(Value::Null, |name| Value::Text(name.into()))
    }

    pub(super) fn abort_session(&self, number: u32) -> Action {
        Action::Define(Definition::AbortSession {
            number,
            is_any: self.access.has(Rights::ABORT_SESSION, Target::System),
        })
    }

    /// Teradata asks for EXECUTE on a macro of DBC's.
    pub(super) fn query_logging(&self, at: Position) -> Result<Action> {
        self.access.require(Rights::EXECUTE, Target::Database(DBC)).at(at).map(|()| Action::Harmless)
    }
}

fn roles(choice: &RoleChoice, find: impl FnOnce(&Name) -> Result<Arc<RoleDef>>) -> Result<Roles> {
    Ok(match choice {
        RoleChoice::None => Roles::None,
        RoleChoice::All => Roles::All,
        RoleChoice::One(name) => Roles::One(find(name)?.notes.id),
    })
}

fn grantee_name(name: &Name) -> Result<String> {
    if same(&name.text, "PUBLIC") {
        return Err(name.at.error(Code::DatabaseExists, "PUBLIC stands for all users, and is no one's name"));
    }
    Ok(name.text.clone())
}
