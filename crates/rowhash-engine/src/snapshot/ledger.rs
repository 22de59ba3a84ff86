//! The part of the catalog that says who holds which rights and roles.
//!
//! Invariant: every grantee and role that it mentions exists.

use std::sync::Arc;

use rowhash_core::rights::{Grant, Id, Membership};
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};

use super::Entry;

#[derive(Clone, Default)]
pub struct Ledger {
    /// Of the databases, users and roles, and of PUBLIC.
    names: Map<Id, Arc<str>>,
    /// By target, and then by grantee.
    grants: Map<(Id, Id), Arc<[Grant]>>,
    /// The same keys, the other way round.
    by_grantee: Set<(Id, Id)>,
    /// By member, and then by role.
    memberships: Map<(Id, Id), Membership>,
}

fn under(first: Id) -> std::ops::RangeInclusive<(Id, Id)> {
    (first, Id(0))..=(first, Id(u64::MAX))
}

impl Ledger {
    pub fn name(&self, grantee: Id) -> Option<&str> {
        self.names.get(&grantee).map(|name| &**name)
    }

    pub fn grants(&self, target: Id, grantee: Id) -> &[Grant] {
        self.grants.get(&(target, grantee)).map_or(&[], |grants| grants)
    }

    /// With each grantee.
    pub fn grants_on(&self, target: Id) -> impl Iterator<Item = (Id, &[Grant])> {
        self.grants.range(under(target)).map(|(&(_, grantee), grants)| (grantee, &**grants))
    }

    /// With each target.
    pub fn grants_to(&self, grantee: Id) -> impl Iterator<Item = (Id, &[Grant])> {
        self.by_grantee.range(under(grantee)).map(|&(grantee, target)| (target, self.grants(target, grantee)))
    }

    pub fn memberships(&self) -> impl Iterator<Item = &Membership> {
        self.memberships.values()
    }

    pub fn memberships_of(&self, member: Id) -> impl Iterator<Item = &Membership> {
        self.memberships.range(under(member)).map(|(_, membership)| membership)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry> {
        let grants = self.grants.iter();
        let grants = grants.map(|(&(target, grantee), grants)| Entry::Grants {
            target,
            grantee,
            grants: grants.clone(),
        });
        grants.chain(self.memberships().cloned().map(Entry::Member))
    }

    pub(super) fn add_grantee(&mut self, id: Id, name: &str) {
        self.names.insert_mut(id, name.into());
    }

    /// A grantee is not locked, and may have been dropped since the GRANT ran.
    pub(super) fn set_grants(&mut self, target: Id, grantee: Id, grants: Arc<[Grant]>) {
        if grants.is_empty() || !self.names.contains_key(&grantee) {
            self.grants.remove_mut(&(target, grantee));
            self.by_grantee.remove_mut(&(grantee, target));
        } else {
            self.grants.insert_mut((target, grantee), grants);
            self.by_grantee.insert_mut((grantee, target));
        }
    }

    pub(super) fn add_member(&mut self, membership: Membership) {
        if self.names.contains_key(&membership.member) && self.names.contains_key(&membership.role) {
            self.memberships.insert_mut((membership.member, membership.role), membership);
        }
    }

    pub(super) fn remove_member(&mut self, role: Id, member: Id) {
        self.memberships.remove_mut(&(member, role));
    }

    /// Removes all that is held on it or by it.
    pub(super) fn forget(&mut self, id: Id) {
        let before = self.clone();
        before.grants_on(id).for_each(|(grantee, _)| self.set_grants(id, grantee, Arc::default()));
        if self.names.remove_mut(&id) {
            before.grants_to(id).for_each(|(target, _)| self.set_grants(target, id, Arc::default()));
            let involved = before.memberships().filter(|it| it.member == id || it.role == id);
            involved.for_each(|it| self.remove_member(it.role, it.member));
        }
    }
}
