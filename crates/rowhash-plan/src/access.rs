//! Who may do what: adds up the grants, the roles and ownership.
//!
//! Invariant: the answers rest only on the catalog and the session's state, so a plan that was allowed
//! stays so for as long as it is current.

use std::sync::Arc;

use rowhash_core::object::{DatabaseDef, same};
use rowhash_core::rights::{Grant, Id, Rights, Roles};
use rowhash_core::{Code, Error, Lifetime, Result};

use crate::{Catalog, Object};

/// What a right is on.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    System,
    Database(&'a str),
    Object(&'a Object),
}

/// The rights of a session's user, or of the database that holds a view or macro.
#[derive(Clone)]
pub struct Access<'a> {
    catalog: &'a dyn Catalog,
    /// `None` for DBC, who may do anything.
    holder: Option<Arc<Holder>>,
}

struct Holder {
    name: String,
    /// Itself, PUBLIC and its roles. Empty once it has been dropped.
    grantees: Vec<Id>,
    /// It acts for someone else, so only what it could grant counts.
    is_lending: bool,
}

impl<'a> Access<'a> {
    pub fn of_session(catalog: &'a dyn Catalog) -> Self {
        let session = catalog.session();
        if session.user_id == Id::DBC {
            return Self { catalog, holder: None };
        }
        let mut grantees = Vec::new();
        if catalog.database(&session.user).is_some_and(|user| user.notes.id == session.user_id) {
            grantees.extend([session.user_id, Id::PUBLIC]);
            let with_nested = |role| catalog.memberships(role).into_iter().map(|it| it.role).chain([role]);
            let granted =
                catalog.memberships(session.user_id).into_iter().flat_map(|it| with_nested(it.role));
            match session.roles {
                Roles::None => {}
                Roles::All => grantees.extend(granted),
                Roles::One(role) => {
                    grantees.extend(granted.filter(|&it| it == role).take(1).flat_map(with_nested))
                }
            }
        }
        Self {
            catalog,
            holder: Some(Holder { name: session.user.clone(), grantees, is_lending: false }.into()),
        }
    }

    /// The rights with which the text of a view or macro in `database` is read.
    pub fn of_owner(&self, database: &str) -> Self {
        let id = self.catalog.database(database).map(|def| def.notes.id);
        let holder = (self.catalog.session().user_id != Id::DBC && id != Some(Id::DBC)).then(|| {
            let grantees = id.into_iter().flat_map(|id| [id, Id::PUBLIC]).collect();
            Holder { name: database.into(), grantees, is_lending: true }.into()
        });
        Self { catalog: self.catalog, holder }
    }

    pub fn is_unlimited(&self) -> bool {
        self.holder.is_none()
    }

    /// Refuses a user who has been dropped.
    pub fn require_user(&self) -> Result<()> {
        match &self.holder {
            Some(holder) if holder.grantees.is_empty() => {
                Err(Error::new(Code::NoRight, format!("user \"{}\" has been dropped", holder.name)))
            }
            _ => Ok(()),
        }
    }

    /// Whether it holds the target, or owns the database that does, at any remove.
    pub fn owns(&self, target: Target) -> bool {
        let Some(holder) = &self.holder else { return true };
        let database = match target {
            Target::System => return false,
            Target::Database(name) => name,
            Target::Object(object) => object.database(),
        };
        let owner =
            |def: &Arc<DatabaseDef>| self.catalog.database(&def.owner).filter(|_| def.notes.id != Id::DBC);
        std::iter::successors(self.catalog.database(database), owner)
            .any(|def| holder.grantees.first() == Some(&def.notes.id))
    }

    /// The grants on the target and on its database that `counts`.
    fn granted(&self, holder: &Holder, target: Target, counts: impl Fn(&Grant) -> bool) -> Rights {
        let database = |name| self.catalog.database(name).map(|def| def.notes.id);
        let (own, outer) = match target {
            Target::System => (Some(Id::SYSTEM), None),
            Target::Database(name) => (database(name), None),
            // It shows each user only what is theirs to see.
            Target::Object(Object::Listing(_)) if !holder.grantees.is_empty() => return Rights::SELECT,
            Target::Object(Object::Table(table)) if matches!(table.lifetime, Lifetime::Volatile { .. }) => {
                return if holder.grantees.is_empty() { Rights::NONE } else { Rights::ALL };
            }
            Target::Object(object) => (object.notes().map(|notes| notes.id), database(object.database())),
        };
        let pairs =
            own.into_iter().chain(outer).flat_map(|on| holder.grantees.iter().map(move |&to| (on, to)));
        let grants = pairs.flat_map(|(on, to)| self.catalog.grants(on, to));
        grants.filter(|grant| counts(grant)).fold(Rights::NONE, |rights, grant| rights | grant.rights)
    }

    fn rights(&self, target: Target, to_grant: bool, covers: impl Fn(&str) -> bool) -> Rights {
        let Some(holder) = &self.holder else { return Rights::ALL };
        let to_grant = to_grant || holder.is_lending;
        if to_grant && self.owns(target) {
            return Rights::ALL;
        }
        self.granted(holder, target, |grant| {
            (grant.is_grantable || !to_grant) && grant.column.as_deref().is_none_or(&covers)
        })
    }

    /// What it holds on the whole target, or on one column.
    pub fn held(&self, target: Target, column: Option<&str>) -> Rights {
        self.rights(target, false, |other| column.is_some_and(|column| same(column, other)))
    }

    /// What it holds on the target or on any of its columns.
    pub fn held_in_part(&self, target: Target) -> Rights {
        self.rights(target, false, |_| true)
    }

    /// What it may grant and revoke.
    pub fn grantable(&self, target: Target, column: Option<&str>) -> Rights {
        self.rights(target, true, |other| column.is_some_and(|column| same(column, other)))
    }

    pub fn has(&self, any_of: Rights, target: Target) -> bool {
        self.held(target, None).has_any(any_of)
    }

    /// Whether it owns the target or has some right on it.
    pub fn may_see(&self, target: Target) -> bool {
        !self.held_in_part(target).is_empty() || self.owns(target)
    }

    /// A database also shows to whoever may see something in it.
    pub fn may_see_database(&self, name: &str) -> bool {
        let is_system = |def: Arc<DatabaseDef>| [Id::DBC, Id::SYS_CALENDAR].contains(&def.notes.id);
        self.may_see(Target::Database(name))
            || self.catalog.database(name).is_some_and(is_system)
            || self
                .catalog
                .objects(Some(name))
                .iter()
                .any(|it| !self.held_in_part(Target::Object(it)).is_empty())
    }

    pub fn require(&self, any_of: Rights, target: Target) -> Result<()> {
        if self.has(any_of, target) { Ok(()) } else { Err(self.refusal(any_of, target, None)) }
    }

    /// `any_of` is [`Rights::ALL`] where any right would have done.
    #[cold]
    pub fn refusal(&self, any_of: Rights, target: Target, column: Option<&str>) -> Error {
        let holder = self.holder.as_ref().expect("nothing is refused to DBC");
        let (code, place) = match (target, column) {
            (Target::System, _) => (Code::NoRight, String::new()),
            (Target::Database(name), _) => (Code::NoRightOnDatabase, format!(" to database {name}")),
            (Target::Object(object), None) => {
                (Code::NoRight, format!(" to {}.{}", object.database(), object.name()))
            }
            (Target::Object(object), Some(column)) => {
                (Code::NoRightOnColumn, format!(" to {}.{}.{column}", object.database(), object.name()))
            }
        };
        let right = if any_of == Rights::ALL { "any".to_owned() } else { any_of.to_string() };
        if !holder.is_lending {
            return Error::new(code, format!("the user does not have {right} access{place}"))
                .hint("An owner, or a user who has the right WITH GRANT OPTION, can GRANT it.");
        }
        let is_known = Self::of_session(self.catalog).may_see(target);
        let place = if is_known { &place } else { " to an object that it uses" };
        Error::new(
            code,
            format!("an owner referenced by the user does not have {right} WITH GRANT OPTION access{place}"),
        )
        .hint(format!("Grant it to \"{}\", which holds the view or macro, WITH GRANT OPTION.", holder.name))
    }
}
