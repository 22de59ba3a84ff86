//! Who may do what: adds up the grants, the roles and ownership.
//!
//! Invariant: the answers rest only on the catalog and the session's state, so a plan that was allowed
//! stays so for as long as it is current.

use std::sync::Arc;

use rowhash_core::object::{DatabaseDef, MacroDef, MapDef, SYS_CALENDAR, same};
use rowhash_core::rights::{Id, Rights, Roles};
use rowhash_core::{Code, Error, Lifetime, Result};

use crate::{Acting, Catalog, Object, SessionState};

/// What a right is on.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    System,
    Database(&'a str),
    Object(&'a Object),
    Map(&'a MapDef),
}

/// The rights of a session's user, or those with which a view or macro is read.
#[derive(Clone)]
pub struct Access<'a> {
    catalog: &'a dyn Catalog,
    /// A right counts if all of them have it. DBC is never among them.
    holders: Holders,
    /// Nothing is checked, even inside views and macros.
    is_exempt: bool,
}

#[derive(Clone, Default)]
pub struct Holders(Vec<Arc<Holder>>);

struct Holder {
    name: String,
    /// Itself, PUBLIC and its roles. Empty once it has been dropped.
    grantees: Vec<Id>,
    /// It acts for someone else, so only what it could grant counts.
    is_lending: bool,
}

/// Which grants on columns count, beside those on the whole object.
#[derive(Clone, Copy)]
enum Columns<'a> {
    One(Option<&'a str>),
    Any,
}

impl<'a> Access<'a> {
    /// In another user's procedure, they are those of that.
    pub fn of_session(catalog: &'a dyn Catalog) -> Self {
        match &catalog.session().acting {
            None => Self::of_logon(catalog),
            Some(acting) => Self::of_procedure(catalog, acting),
        }
    }

    /// What both the session's user and the procedure that it runs have. Both see its errors.
    pub fn of_all_present(catalog: &'a dyn Catalog) -> Self {
        let mut access = Self::of_logon(catalog);
        if let Some(other) = catalog.session().acting.as_ref().map(|it| Self::of_procedure(catalog, it)) {
            access.is_exempt &= other.is_exempt;
            access.holders.0.extend(other.holders.0);
        }
        access
    }

    fn of_procedure(catalog: &'a dyn Catalog, Acting { user, id, owner }: &Acting) -> Self {
        let holder = |name: &str, id, is_lending| {
            (id != Id::DBC)
                .then(|| Holder { is_lending, ..Holder::user(catalog, name, id, Roles::None) }.into())
        };
        let owner = owner.as_deref().filter(|owner| !same(owner, user)).and_then(|owner| {
            holder(owner, catalog.database(owner).map_or(Id::default(), |def| def.notes.id), false)
        });
        let holders = Holders(holder(user, *id, true).into_iter().chain(owner).collect());
        Self { catalog, is_exempt: holders.0.is_empty(), holders }
    }

    fn of_logon(catalog: &'a dyn Catalog) -> Self {
        let session = catalog.session();
        if session.user_id == Id::DBC {
            return Self::exempt(catalog);
        }
        let user = Holder::user(catalog, &session.user, session.user_id, session.enabled_roles());
        Self { catalog, holders: Holders(vec![user.into()]), is_exempt: false }
    }

    /// All that a user could have, by name.
    pub(crate) fn of_user(catalog: &'a dyn Catalog, name: &str) -> Self {
        match catalog.database(name).map_or(Id::default(), |user| user.notes.id) {
            Id::DBC => Self::exempt(catalog),
            id => Self {
                catalog,
                holders: Holders(vec![Holder::user(catalog, name, id, Roles::All).into()]),
                is_exempt: false,
            },
        }
    }

    pub(crate) fn exempt(catalog: &'a dyn Catalog) -> Self {
        Self { catalog, holders: Holders::default(), is_exempt: true }
    }

    /// For the text of a view in `database`. Users lend nothing to themselves.
    pub(crate) fn of_owner(&self, database: &str) -> Self {
        if self.is_exempt {
            return self.clone();
        }
        let id = self.catalog.database(database).map(|def| def.notes.id);
        if id == Some(self.catalog.session().actor().1) {
            return Self::of_session(self.catalog);
        }
        let grantees = id.into_iter().flat_map(|id| [id, Id::PUBLIC]).collect();
        let owner =
            (id != Some(Id::DBC)).then(|| Holder { name: database.into(), grantees, is_lending: true });
        self.with(Holders(owner.map(Arc::new).into_iter().collect()))
    }

    /// For the statements of a macro. Its author counts even when DBC runs it.
    pub(crate) fn of_macro(&self, definition: &MacroDef) -> Self {
        let mut access = self.of_owner(&definition.database);
        if let Some((name, id)) = &definition.author {
            access.is_exempt = false;
            access.holders.0.push(Holder::user(self.catalog, name, *id, Roles::All).into());
        }
        access
    }

    pub(crate) fn holders(&self) -> &Holders {
        &self.holders
    }

    pub(crate) fn with(&self, holders: Holders) -> Self {
        Self { holders, ..*self }
    }

    pub fn is_exempt(&self) -> bool {
        self.is_exempt
    }

    /// Whether these are that user's own rights.
    pub(crate) fn is_user(&self, id: Id) -> bool {
        matches!(&self.holders.0[..], [only] if !only.is_lending && only.grantees.first() == Some(&id))
    }

    /// Refuses a user who has been dropped.
    pub fn require_user(&self) -> Result<()> {
        match self.holders.0.iter().find(|holder| holder.grantees.is_empty()) {
            Some(holder) => {
                Err(Error::new(Code::NoRight, format!("user \"{}\" has been dropped", holder.name)))
            }
            None => Ok(()),
        }
    }

    /// Whether it holds the object, or is above the database in the tree of owners.
    pub fn owns(&self, target: Target) -> bool {
        self.holders.0.iter().all(|holder| holder.owns(self.catalog, target))
    }

    fn rights(&self, target: Target, to_grant: bool, columns: Columns) -> Rights {
        let each = self.holders.0.iter().map(|holder| holder.rights(self.catalog, target, to_grant, columns));
        each.fold(Rights::ALL, |common, rights| common & rights)
    }

    /// What it holds on the whole target, or on one column.
    pub fn held(&self, target: Target, column: Option<&str>) -> Rights {
        self.rights(target, false, Columns::One(column))
    }

    /// What it holds on the target or on any of its columns.
    pub fn held_in_part(&self, target: Target) -> Rights {
        self.rights(target, false, Columns::Any)
    }

    /// What it may grant and revoke.
    pub fn grantable(&self, target: Target, column: Option<&str>) -> Rights {
        self.rights(target, true, Columns::One(column))
    }

    pub fn has(&self, any_of: Rights, target: Target) -> bool {
        self.held(target, None).has_any(any_of)
    }

    /// Whether the role's rights count.
    pub fn has_role(&self, role: Id) -> bool {
        self.holders.0.iter().any(|holder| holder.grantees.contains(&role))
    }

    /// Whether it may grant, revoke and drop the role. That needs no SET ROLE.
    pub fn administers(&self, role: Id) -> bool {
        self.holders.0.iter().all(|holder| {
            let mut own = holder.grantees.first().into_iter().flat_map(|&id| self.catalog.memberships(id));
            own.any(|membership| membership.role == role && membership.is_admin)
        })
    }

    /// Whether it owns the target or has some right on it.
    pub fn may_see(&self, target: Target) -> bool {
        !self.held_in_part(target).is_empty() || self.owns(target)
    }

    /// A database also shows to whoever may see something in it.
    pub fn may_see_database(&self, name: &str) -> bool {
        let (_, user) = self.catalog.session().actor();
        let is_known = |def: Arc<DatabaseDef>| [Id::DBC, Id::SYS_CALENDAR, user].contains(&def.notes.id);
        self.may_see(Target::Database(name))
            || self.catalog.database(name).is_some_and(is_known)
            || self
                .catalog
                .objects(Some(name))
                .iter()
                .any(|it| !self.held_in_part(Target::Object(it)).is_empty())
    }

    pub fn require(&self, any_of: Rights, target: Target) -> Result<()> {
        if self.has(any_of, target) { Ok(()) } else { Err(self.refusal(any_of, target, None)) }
    }

    /// A right on some of the columns will do. [`Rights::ALL`] asks only that it may see the target.
    pub(crate) fn require_in_part(&self, any_of: Rights, target: Target) -> Result<()> {
        let is_allowed =
            self.held_in_part(target).has_any(any_of) || any_of == Rights::ALL && self.owns(target);
        if is_allowed { Ok(()) } else { Err(self.refusal(any_of, target, None)) }
    }

    #[cold]
    pub(crate) fn refusal(&self, any_of: Rights, target: Target, column: Option<&str>) -> Error {
        let (catalog, session) = (self.catalog, self.catalog.session());
        let has =
            |holder: &Holder| holder.rights(catalog, target, false, Columns::One(column)).has_any(any_of);
        let holder = self.holders.0.iter().find(|holder| !has(holder));
        let right = if any_of == Rights::ALL { "any".to_owned() } else { any_of.to_string() };
        let (code, mut place) = target.denied(column);
        if let Some((acting, holder)) = session.acting.as_ref().zip(holder) {
            if !matches!(target, Target::System) && !Self::of_all_present(catalog).may_see(target) {
                place = " to an object that it uses".into();
            }
            let option = if holder.is_lending { " WITH GRANT OPTION" } else { "" };
            let who = if same(&holder.name, &acting.user) { "the procedure's creator" } else { "an owner" };
            return Error::new(code, format!("{who} does not have {right}{option} access{place}")).hint(
                "For other users, a procedure has only the rights that its creator could grant and its database has.",
            );
        }
        let Some(other) = holder.filter(|holder| holder.grantees.first() != Some(&session.user_id)) else {
            let hint = match has(&Holder::user(catalog, &session.user, session.user_id, Roles::All)) {
                true => {
                    "One of the user's roles has it. SET ROLE ALL, or MODIFY USER with DEFAULT ROLE = ALL."
                }
                false => "An owner, or a user who has the right WITH GRANT OPTION, can GRANT it.",
            };
            return Error::new(code, format!("the user does not have {right} access{place}")).hint(hint);
        };
        if !matches!(target, Target::System) && !Self::of_session(catalog).may_see(target) {
            place = " to an object that it uses".into();
        }
        if !other.is_lending {
            return Error::new(code, format!("the macro's author does not have {right} access{place}"))
                .hint("A macro with DDL or EXEC in it can do only what the user who wrote it can.");
        }
        let message =
            format!("an owner referenced by the user does not have {right} WITH GRANT OPTION access{place}");
        Error::new(code, message)
            .hint("The database that holds the view or macro needs the right WITH GRANT OPTION.")
    }
}

impl Target<'_> {
    /// The number of a refusal, and the end of its message.
    pub(crate) fn denied(self, column: Option<&str>) -> (Code, String) {
        match (self, column) {
            (Self::System, _) => (Code::NoRight, String::new()),
            (Self::Database(name), _) => (Code::NoRightOnDatabase, format!(" to database {name}")),
            (Self::Map(def), _) => (Code::NoRight, format!(" to map {}", def.name)),
            (Self::Object(it), None) => (Code::NoRight, format!(" to {}.{}", it.database(), it.name())),
            (Self::Object(it), Some(column)) => {
                (Code::NoRightOnColumn, format!(" to {}.{}.{column}", it.database(), it.name()))
            }
        }
    }
}

/// The roles granted to a user, and those granted to them.
pub fn roles_of(catalog: &dyn Catalog, user: Id) -> impl Iterator<Item = Id> {
    catalog.memberships(user).into_iter().flat_map(|membership| with_nested(catalog, membership.role))
}

/// What CURRENT_ROLE gives in `session`. With nothing declared, it is ALL only if some role adds to the user's rights.
pub fn current_role<'a>(catalog: &'a dyn Catalog, session: &SessionState) -> Option<&'a str> {
    let (is_dbc, mut granted) = (session.user_id == Id::DBC, roles_of(catalog, session.user_id));
    match session.enabled_roles() {
        Roles::All if session.roles == Roles::All || !is_dbc && granted.next().is_some() => Some("ALL"),
        Roles::One(role) if is_dbc || granted.any(|it| it == role) => catalog.role_name(role),
        _ => None,
    }
}

fn with_nested(catalog: &dyn Catalog, role: Id) -> impl Iterator<Item = Id> + use<> {
    catalog.memberships(role).into_iter().map(|membership| membership.role).chain([role])
}

impl Holder {
    fn user(catalog: &dyn Catalog, name: &str, id: Id, roles: Roles) -> Self {
        let mut grantees = Vec::new();
        if catalog.database(name).is_some_and(|user| user.notes.id == id) {
            grantees.extend([id, Id::PUBLIC]);
            match roles {
                Roles::All => grantees.extend(roles_of(catalog, id)),
                Roles::One(role) if roles_of(catalog, id).any(|granted| granted == role) => {
                    grantees.extend(with_nested(catalog, role));
                }
                _ => {}
            }
        }
        Self { name: name.into(), grantees, is_lending: false }
    }

    fn owns(&self, catalog: &dyn Catalog, target: Target) -> bool {
        let (database, skipped) = match target {
            Target::System | Target::Map(_) => return false,
            Target::Database(name) => (name, 1),
            Target::Object(object) => (object.database(), 0),
        };
        let owner = |def: &Arc<DatabaseDef>| catalog.database(&def.owner).filter(|_| def.notes.id != Id::DBC);
        let mut owners = std::iter::successors(catalog.database(database), owner).skip(skipped);
        owners.any(|def| self.grantees.first() == Some(&def.notes.id))
    }

    fn rights(&self, catalog: &dyn Catalog, target: Target, to_grant: bool, columns: Columns) -> Rights {
        let database = |name| catalog.database(name).map(|def| def.notes.id);
        let (own, outer) = match target {
            _ if self.grantees.is_empty() => return Rights::NONE,
            // It shows each user only what is theirs to see.
            Target::Object(Object::Listing(_)) => return Rights::SELECT,
            Target::Object(object) if object.database() == SYS_CALENDAR => return Rights::SELECT,
            // Only its own session can name it.
            Target::Object(Object::Table(table)) if matches!(table.lifetime, Lifetime::Volatile { .. }) => {
                return Rights::ALL;
            }
            _ if (to_grant || self.is_lending) && self.owns(catalog, target) => return Rights::ALL,
            Target::Map(def) if MapDef::is_reserved(&def.name) && !to_grant => return Rights::USE_MAP,
            Target::Map(def) => (Some(def.notes.id), None),
            Target::System => (Some(Id::SYSTEM), None),
            Target::Database(name) => (database(name), None),
            Target::Object(object) => (object.notes().map(|notes| notes.id), database(object.database())),
        };
        // A database's macros may use the rights that it has on itself.
        let needs_option = to_grant || self.is_lending && own != Some(self.grantees[0]);
        let covers = |granted: &str| match columns {
            Columns::One(column) => column.is_some_and(|column| same(column, granted)),
            Columns::Any => true,
        };
        let pairs = own.into_iter().chain(outer).flat_map(|on| self.grantees.iter().map(move |&to| (on, to)));
        pairs
            .flat_map(|(on, to)| catalog.grants(on, to))
            .filter(|grant| {
                (grant.is_grantable || !needs_option) && grant.column.as_deref().is_none_or(covers)
            })
            .fold(Rights::NONE, |rights, grant| rights | grant.rights)
    }
}
