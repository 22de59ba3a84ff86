//! GRANT and REVOKE.

use rowhash_core::rights::Rights;

use super::*;

#[derive(Debug)]
pub struct Grant {
    pub is_revoke: bool,
    /// WITH GRANT OPTION or ADMIN OPTION. For REVOKE, only the option is taken away.
    pub has_option: bool,
    pub granted: Granted,
    pub grantees: Vec<Grantee>,
    pub at: Position,
}

#[derive(Debug)]
pub enum Granted {
    /// With `all_but`, every privilege other than those listed. With no `on`, they are on the system.
    Privileges {
        all_but: bool,
        listed: Vec<Privilege>,
        on: Option<Subject>,
    },
    Roles(Vec<Name>),
    Maps(Vec<Name>),
    Logon,
}

#[derive(Debug)]
pub struct Privilege {
    /// More than one for a shorthand such as TABLE.
    pub rights: Rights,
    pub columns: Vec<Name>,
    /// It is on the columns that are not listed.
    pub all_but: bool,
    pub at: Position,
}

#[derive(Debug)]
pub enum Grantee {
    Public(Position),
    One(Name),
    /// `ALL name`: it, and all that it owns now or later.
    Family(Name),
}
