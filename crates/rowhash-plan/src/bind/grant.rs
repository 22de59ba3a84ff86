//! GRANT and REVOKE.
//!
//! Invariant: only a right that could be granted by whoever runs the statement is granted or revoked.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowhash_core::object::{DBC, DatabaseDef, MapDef, SYS_CALENDAR};
use rowhash_core::rights::{Id, Rights};
use rowhash_core::{Code, Error, Lifetime, Result};
use rowhash_sql::ast::{self, Granted, Grantee, Name, ObjectKind, Position, Privilege, Subject};

use super::resolve::ANY;
use super::{Action, Binder, Definition, GrantVerb, Granting, names};
use crate::{Object, Target};

/// What the rights are on.
enum On {
    System,
    Database(Id, String),
    Object(Object),
}

impl On {
    fn target(&self) -> Target<'_> {
        match self {
            Self::System => Target::System,
            Self::Database(_, name) => Target::Database(name),
            Self::Object(object) => Target::Object(object),
        }
    }

    /// The privileges that can be held on it, and what it is called.
    fn kind(&self) -> (Rights, &'static str) {
        match self {
            Self::System => (Rights::OF_SYSTEM, "the system"),
            Self::Database(..) => (Rights::OF_DATABASE, "a database"),
            Self::Object(object) => match object.kind() {
                ObjectKind::Table => (Rights::OF_TABLE, "a table"),
                ObjectKind::View => (Rights::OF_VIEW, "a view"),
                ObjectKind::Macro => (Rights::OF_MACRO, "a macro"),
                ObjectKind::Procedure => (Rights::OF_PROCEDURE, "a procedure"),
            },
        }
    }
}

impl Binder<'_> {
    pub(super) fn grant(&self, grant: &ast::Grant) -> Result<Action> {
        let verb = match (grant.is_revoke, grant.has_option) {
            (false, false) => GrantVerb::Grant,
            (false, true) => GrantVerb::GrantWithOption,
            (true, false) => GrantVerb::Revoke,
            (true, true) => GrantVerb::RevokeOption,
        };
        let (all_but, listed, on) = match &grant.granted {
            Granted::Roles(roles) => {
                return self.grant_roles(verb, roles, &grant.grantees).map(Action::Define);
            }
            Granted::Maps(maps) => return self.grant_maps(verb, maps, grant).map(Action::Define),
            Granted::Logon => return self.grant_logon(grant).map(Action::Define),
            Granted::Privileges { all_but, listed, on } => (*all_but, listed, on),
        };
        let on = on.as_ref().map_or(Ok(On::System), |subject| self.granted_on(subject))?;
        let grantees =
            grant.grantees.iter().map(|grantee| self.grantee(grantee, verb)).collect::<Result<_>>()?;
        let (target, place) = match &on {
            On::System => (Id::SYSTEM, (DBC.into(), String::new())),
            On::Database(id, name) => (*id, (name.clone(), String::new())),
            On::Object(Object::Table(table)) if matches!(table.lifetime, Lifetime::Volatile { .. }) => {
                return Err(grant
                    .at
                    .error(Code::Syntax, "a volatile table is its session's alone, and has no rights"));
            }
            On::Object(object) => match object.notes().filter(|_| object.database() != SYS_CALENDAR) {
                Some(notes) => (notes.id, (object.database().into(), object.name().into())),
                None if grant.is_revoke => return Err(grant.at.unsupported("REVOKE on a dictionary view")),
                // Everyone may read it already.
                None => return Ok(Action::Harmless),
            },
        };
        let rights =
            if all_but { self.all_but(&on, listed, grant)? } else { self.listed_rights(&on, listed)? };
        Ok(Action::Define(Definition::Rights(Granting { verb, target, place, rights, grantees })))
    }

    fn granted_on(&self, subject: &Subject) -> Result<On> {
        Ok(match subject {
            Subject::Either(subjects) => match self.granted_on(&subjects[0]) {
                Err(error) if error.code() == Code::NoSuchDatabase => self.granted_on(&subjects[1])?,
                other => other?,
            },
            Subject::Database(name) => {
                let def = self.database(name, |_| ANY)?;
                On::Database(def.notes.id, def.name.clone())
            }
            // PostgreSQL's tools write TABLE before a view too.
            Subject::Object(kind, name) => {
                On::Object(self.resolve(name, kind.filter(|&kind| kind != ObjectKind::Table), |_| ANY)?)
            }
            Subject::Role(_) | Subject::Column(..) => unreachable!("only a comment is on these"),
        })
    }

    /// ALL is whatever may be granted.
    fn all_but(
        &self,
        on: &On,
        left_out: &[Privilege],
        grant: &ast::Grant,
    ) -> Result<Vec<(Rights, Option<String>)>> {
        if let Some(column) = left_out.iter().find_map(|privilege| privilege.columns.first()) {
            return Err(column.at.unsupported("a column after ALL BUT"));
        }
        let all = if grant.is_revoke { Rights::ALL } else { on.kind().0 };
        let wanted = left_out.iter().fold(all, |rights, privilege| rights - privilege.rights);
        let rights = wanted & self.access.grantable(on.target(), None);
        if rights.is_empty() {
            return Err(no_option("any", on.target(), None, grant.at));
        }
        Ok(vec![(rights, None)])
    }

    fn listed_rights(&self, on: &On, listed: &[Privilege]) -> Result<Vec<(Rights, Option<String>)>> {
        let columns = if let On::Object(object) = on { object.column_names() } else { Vec::new() };
        let (mut fitting, noun) = on.kind();
        if matches!(on, On::Database(..)) {
            fitting = fitting | Rights::INDEX | Rights::REFERENCES;
        }
        let mut by_column = BTreeMap::<Option<usize>, Rights>::new();
        for Privilege { rights, columns: named, all_but, at } in listed {
            let mut add =
                |place| _ = by_column.entry(place).and_modify(|it| *it = *it | *rights).or_insert(*rights);
            if let Some(odd) = (*rights - fitting).privileges().next() {
                let error = at.error(Code::Syntax, format!("{} is not a right on {noun}", odd.name));
                return Err(match odd.right.has_any(Rights::OF_SYSTEM) {
                    true => error.hint("Grant it with no ON."),
                    false => error.hint("Name the database, table, view or macro that it is for after ON."),
                });
            } else if named.is_empty() {
                add(None);
            } else if columns.is_empty() || !(*rights - Rights::OF_COLUMN).is_empty() {
                let message = "only SELECT, INSERT, UPDATE and REFERENCES on a table or view take columns";
                return Err(at.error(Code::Syntax, message));
            } else {
                let places = names::places(named, columns.iter().copied())?;
                (0..columns.len()).filter(|place| places.contains(place) != *all_but).map(Some).for_each(add);
            }
        }
        let checked = by_column.into_iter().map(|(place, rights)| {
            let column = place.map(|place| columns[place]);
            match (rights - self.access.grantable(on.target(), column)).privileges().next() {
                Some(lacking) => Err(no_option(lacking.name, on.target(), column, listed[0].at)),
                None => Ok((rights, column.map(String::from))),
            }
        });
        checked.collect()
    }

    fn grantee(&self, grantee: &Grantee, verb: GrantVerb) -> Result<(Id, bool)> {
        match grantee {
            Grantee::Public(_) => Ok((Id::PUBLIC, false)),
            Grantee::Family(name) => Ok((names::database(self.catalog, name)?.notes.id, true)),
            Grantee::One(name) => match self.catalog.role(&name.text) {
                Some(_) if verb == GrantVerb::GrantWithOption => Err(name
                    .at
                    .error(Code::Syntax, format!("role {name} cannot hold a right WITH GRANT OPTION"))),
                Some(role) => Ok((role.notes.id, false)),
                None => Ok((self.user_or_database(name)?.notes.id, false)),
            },
        }
    }

    fn user_or_database(&self, name: &Name) -> Result<Arc<DatabaseDef>> {
        self.catalog.database(&name.text).ok_or_else(|| {
            let error =
                name.at.error(Code::NoSuchDatabase, format!("there is no user, database or role {name}"));
            names::with_nearest(error, name, self.catalog.database_names().iter().map(String::as_str))
        })
    }

    fn grant_roles(&self, verb: GrantVerb, roles: &[Name], grantees: &[Grantee]) -> Result<Definition> {
        let administered = |name: &Name| {
            let role = self.role(name)?;
            if !self.access.administers(role.notes.id) {
                let message = format!("the user does not have role {name} WITH ADMIN OPTION");
                return Err(name.at.error(Code::NoRight, message));
            }
            Ok(role)
        };
        let member = |grantee| {
            let name = named(grantee, "a role")?;
            match self.catalog.role(&name.text) {
                Some(_) if verb == GrantVerb::GrantWithOption => Err(name
                    .at
                    .error(Code::Syntax, format!("role {name} cannot hold a role WITH ADMIN OPTION"))),
                Some(role) => Ok((role.notes.id, role.name.clone())),
                None => user(&*self.user_or_database(name)?, name).map(|it| (it.notes.id, it.name.clone())),
            }
        };
        let roles = roles.iter().map(administered).collect::<Result<_>>()?;
        Ok(Definition::Roles { verb, roles, members: grantees.iter().map(member).collect::<Result<_>>()? })
    }

    fn grant_maps(&self, verb: GrantVerb, maps: &[Name], grant: &ast::Grant) -> Result<Definition> {
        let grantees = grant.grantees.iter().map(|grantee| self.grantee(grantee, verb));
        let (grantees, mut grantings) = (grantees.collect::<Result<Vec<_>>>()?, Vec::new());
        if grantees.iter().any(|&(_, is_family)| is_family) {
            return Err(grant
                .at
                .error(Code::Syntax, "a map is granted by name or to PUBLIC, and not to ALL"));
        }
        for name in maps {
            let def = self.map(name)?;
            if self.access.grantable(Target::Map(&def), None).is_empty() {
                let message = format!("the user does not have map {name} WITH GRANT OPTION");
                return Err(name.at.error(Code::NoRight, message));
            } else if !MapDef::is_reserved(&def.name) {
                let (place, rights) = ((String::new(), def.name.clone()), vec![(Rights::USE_MAP, None)]);
                grantings.push(Granting {
                    verb,
                    target: def.notes.id,
                    place,
                    rights,
                    grantees: grantees.clone(),
                });
            } else if grant.is_revoke {
                return Err(name
                    .at
                    .unsupported("REVOKE of one of the system's maps")
                    .hint("All users have those."));
            }
        }
        Ok(Definition::MapRights(grantings))
    }

    /// It takes the right to modify each user.
    fn grant_logon(&self, grant: &ast::Grant) -> Result<Definition> {
        let changed = |grantee| {
            let name = named(grantee, "LOGON")?;
            let mut def = user(&*self.modifiable(name)?, name)?.clone();
            if def.notes.id == Id::DBC && grant.is_revoke {
                return Err(name.at.error(Code::NoRight, "DBC's logons cannot be revoked"));
            }
            def.logon.is_barred = grant.is_revoke;
            Ok(def)
        };
        grant.grantees.iter().map(changed).collect::<Result<_>>().map(Definition::Logon)
    }
}

fn named<'a>(grantee: &'a Grantee, granted: &str) -> Result<&'a Name> {
    match grantee {
        Grantee::One(name) => Ok(name),
        Grantee::Public(at) | Grantee::Family(Name { at, .. }) => {
            Err(at.error(Code::Syntax, format!("{granted} is granted by name, and not to PUBLIC or ALL")))
        }
    }
}

fn user<'a>(def: &'a DatabaseDef, name: &Name) -> Result<&'a DatabaseDef> {
    if def.is_user {
        Ok(def)
    } else {
        Err(name.at.error(Code::Syntax, format!("{name} is a database, not a user")))
    }
}

fn no_option(right: &str, target: Target, column: Option<&str>, at: Position) -> Error {
    let (code, place) = target.denied(column);
    at.error(code, format!("the user does not have {right} WITH GRANT OPTION access{place}"))
        .hint("To grant or revoke a right takes that, or ownership.")
}
