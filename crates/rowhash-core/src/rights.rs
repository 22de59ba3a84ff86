//! Rights, roles and what a user logs on with.
//!
//! Invariant: a right names its object and its holder by [`Id`], so a namesake made later inherits nothing.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

use serde::{Deserialize, Serialize};

use crate::object::Notes;

/// Of a database, user, role, map, table, view or macro. It outlasts RENAME, REPLACE and ALTER, and is never used again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(pub u64);

impl Id {
    pub const DBC: Self = Self(u64::MAX);
    pub const SYS_CALENDAR: Self = Self(u64::MAX - 1);
    /// As a grantee, every user and database.
    pub const PUBLIC: Self = Self(u64::MAX - 2);
    /// What the rights that have no ON are held on.
    pub const SYSTEM: Self = Self(u64::MAX - 3);
}

/// A set of privileges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights(u128);

/// Each privilege's code in the dictionary, and its name. Its place is its bit in stored grants.
macro_rules! privileges {
    ($($constant:ident $code:literal $name:literal,)*) => {
        #[expect(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit { $($constant,)* }
        impl Rights { $(pub const $constant: Self = Self(1 << Bit::$constant as u32);)* }
        const PRIVILEGES: &[Privilege] = &[$(Privilege { right: Rights::$constant, code: $code, name: $name },)*];
    };
}

#[derive(Clone, Copy)]
pub struct Privilege {
    pub right: Rights,
    pub code: &'static str,
    pub name: &'static str,
}

privileges! {
    SELECT "R" "SELECT",
    INSERT "I" "INSERT",
    UPDATE "U" "UPDATE",
    DELETE "D" "DELETE",
    REFERENCES "RF" "REFERENCES",
    INDEX "IX" "INDEX",
    EXECUTE "E" "EXECUTE",
    CREATE_TABLE "CT" "CREATE TABLE",
    DROP_TABLE "DT" "DROP TABLE",
    CREATE_VIEW "CV" "CREATE VIEW",
    DROP_VIEW "DV" "DROP VIEW",
    CREATE_MACRO "CM" "CREATE MACRO",
    DROP_MACRO "DM" "DROP MACRO",
    CREATE_DATABASE "CD" "CREATE DATABASE",
    DROP_DATABASE "DD" "DROP DATABASE",
    CREATE_USER "CU" "CREATE USER",
    DROP_USER "DU" "DROP USER",
    STATISTICS "ST" "STATISTICS",
    SHOW "SH" "SHOW",
    DUMP "DP" "DUMP",
    RESTORE "RS" "RESTORE",
    CHECKPOINT "CP" "CHECKPOINT",
    CREATE_TRIGGER "CG" "CREATE TRIGGER",
    DROP_TRIGGER "DG" "DROP TRIGGER",
    CREATE_PROCEDURE "PC" "CREATE PROCEDURE",
    DROP_PROCEDURE "PD" "DROP PROCEDURE",
    ALTER_PROCEDURE "AP" "ALTER PROCEDURE",
    EXECUTE_PROCEDURE "PE" "EXECUTE PROCEDURE",
    CREATE_OWNER_PROCEDURE "OP" "CREATE OWNER PROCEDURE",
    CREATE_EXTERNAL_PROCEDURE "CE" "CREATE EXTERNAL PROCEDURE",
    ALTER_EXTERNAL_PROCEDURE "AE" "ALTER EXTERNAL PROCEDURE",
    CREATE_FUNCTION "CF" "CREATE FUNCTION",
    DROP_FUNCTION "DF" "DROP FUNCTION",
    ALTER_FUNCTION "AF" "ALTER FUNCTION",
    EXECUTE_FUNCTION "EF" "EXECUTE FUNCTION",
    CREATE_AUTHORIZATION "CA" "CREATE AUTHORIZATION",
    DROP_AUTHORIZATION "DA" "DROP AUTHORIZATION",
    CREATE_GLOP "GC" "CREATE GLOP",
    DROP_GLOP "GD" "DROP GLOP",
    GLOP_MEMBER "GM" "GLOP MEMBER",
    NONTEMPORAL "NT" "NONTEMPORAL",
    UDT_METHOD "UM" "UDTMETHOD",
    UDT_TYPE "UT" "UDTTYPE",
    UDT_USAGE "UU" "UDTUSAGE",
    CREATE_ROLE "CR" "CREATE ROLE",
    DROP_ROLE "DR" "DROP ROLE",
    CREATE_PROFILE "CO" "CREATE PROFILE",
    DROP_PROFILE "DO" "DROP PROFILE",
    CREATE_MAP "MC" "CREATE MAP",
    DROP_MAP "MD" "DROP MAP",
    ABORT_SESSION "AS" "ABORTSESSION",
    MONITOR_SESSION "MS" "MONSESSION",
    MONITOR_RESOURCE "MR" "MONRESOURCE",
    SET_SESSION_RATE "SS" "SETSESSRATE",
    SET_RESOURCE_RATE "SR" "SETRESRATE",
    CONTROL "TH" "CTCONTROL",
}

impl Rights {
    pub const NONE: Self = Self(0);
    pub const ROWS: Self = Self::of(&[Self::SELECT, Self::INSERT, Self::UPDATE, Self::DELETE]);
    pub const MONITOR: Self = Self::span(Self::ABORT_SESSION, Self::SET_RESOURCE_RATE);
    /// Those that are granted with no ON.
    pub const OF_SYSTEM: Self = Self::span(Self::CREATE_ROLE, Self::SET_RESOURCE_RATE);
    pub const OF_DATABASE: Self = Self::of(&[
        Self::span(Self::SELECT, Self::DELETE),
        Self::span(Self::EXECUTE, Self::UDT_USAGE),
        Self::CONTROL,
    ]);
    pub const OF_TABLE: Self = Self::of(&[
        Self::span(Self::SELECT, Self::INDEX),
        Self::DROP_TABLE,
        Self::span(Self::STATISTICS, Self::DROP_TRIGGER),
        Self::NONTEMPORAL,
    ]);
    pub const OF_VIEW: Self = Self::of(&[Self::ROWS, Self::DROP_VIEW, Self::SHOW]);
    pub const OF_MACRO: Self = Self::of(&[Self::EXECUTE, Self::DROP_MACRO, Self::SHOW]);
    pub const OF_PROCEDURE: Self =
        Self::of(&[Self::span(Self::DROP_PROCEDURE, Self::EXECUTE_PROCEDURE), Self::SHOW]);
    /// The one right on a map, which GRANT MAP gives.
    pub const USE_MAP: Self = Self::EXECUTE;
    pub const OF_COLUMN: Self = Self::of(&[Self::SELECT, Self::INSERT, Self::UPDATE, Self::REFERENCES]);
    /// What a new user or database gets on itself.
    pub const ON_ITSELF: Self = Self::of(&[
        Self::ROWS,
        Self::span(Self::EXECUTE, Self::DROP_MACRO),
        Self::STATISTICS,
        Self::span(Self::DUMP, Self::DROP_TRIGGER),
        Self::DROP_PROCEDURE,
        Self::DROP_FUNCTION,
        Self::CREATE_AUTHORIZATION,
        Self::DROP_AUTHORIZATION,
    ]);
    /// What its creator gets on it.
    pub const ON_CREATED_DATABASE: Self =
        Self::of(&[Self::ON_ITSELF, Self::span(Self::CREATE_DATABASE, Self::DROP_USER)]);
    pub const ON_CREATED_TABLE: Self = Self::of(&[
        Self::span(Self::SELECT, Self::INDEX),
        Self::DROP_TABLE,
        Self::STATISTICS,
        Self::DUMP,
        Self::RESTORE,
        Self::CREATE_TRIGGER,
        Self::DROP_TRIGGER,
    ]);
    pub const ALL: Self = Self::span(Self::SELECT, Self::CONTROL);

    const fn of(sets: &[Self]) -> Self {
        match sets {
            [] => Self::NONE,
            [first, rest @ ..] => Self(first.0 | Self::of(rest).0),
        }
    }

    /// Two privileges, and those between them in the list.
    const fn span(first: Self, last: Self) -> Self {
        Self((last.0 << 1) - first.0)
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn has_any(self, of: Self) -> bool {
        !(self & of).is_empty()
    }

    pub fn privileges(self) -> impl Iterator<Item = Privilege> {
        PRIVILEGES.iter().copied().filter(move |privilege| self.has_any(privilege.right))
    }
}

impl BitOr for Rights {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Rights {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Rights {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// As alternatives: `INDEX or DROP TABLE`.
impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.privileges().map(|privilege| privilege.name)).join(" or "))
    }
}

/// Some of what one grantee holds on one object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub rights: Rights,
    /// With none, it is on the whole object.
    pub column: Option<String>,
    pub is_grantable: bool,
    /// It was granted TO ALL, so the users and databases made from the grantee get it too.
    pub is_inherited: bool,
    pub grantor: String,
    /// Microseconds since 1970-01-01 UTC.
    pub granted: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoleDef {
    pub name: String,
    pub notes: Notes,
}

/// A role as it was granted to a user or to another role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub role: Id,
    pub member: Id,
    pub is_admin: bool,
    pub grantor: String,
    pub granted: i64,
}

/// Which of the roles granted to a user count in a session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Roles {
    None,
    All,
    One(Id),
    /// Neither DEFAULT ROLE nor SET ROLE has said. See [`crate::exact::Departure::UndeclaredRoles`].
    #[default]
    Undeclared,
}

/// How a user's sessions start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logon {
    /// The SCRAM verifier. A user with none cannot log on.
    pub verifier: Option<Secret>,
    /// By REVOKE LOGON.
    pub is_barred: bool,
    /// With none, it is the user.
    pub database: Option<String>,
    pub roles: Roles,
}

/// A password or its verifier, which `Debug` does not show.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}
