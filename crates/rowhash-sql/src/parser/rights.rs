//! GRANT and REVOKE, roles, and the other statements of an administrator.
//!
//! Invariant: a word that names a privilege is never taken for a role, unless it is in quotes.

use rowhash_core::rights::Rights;
use rowhash_core::{Code, Result};

use super::Parser;
use super::object::KINDS;
use crate::ast::{Definition, Grant, Granted, Grantee, ObjectKind, Privilege, Statement, Subject};
use crate::lexer::Kind;

/// Privileges, roles or grantees in one statement.
const LISTED_MAX: usize = 512;

/// Tried after the privileges' own names. A phrase comes before any that it starts with.
const SHORTHANDS: &[(&str, Rights, Rights)] = &[
    ("SEL", Rights::SELECT, Rights::NONE),
    ("RETRIEVE", Rights::SELECT, Rights::NONE),
    ("INS", Rights::INSERT, Rights::NONE),
    ("UPD", Rights::UPDATE, Rights::NONE),
    ("DEL", Rights::DELETE, Rights::NONE),
    ("EXEC", Rights::EXECUTE, Rights::NONE),
    ("ABORT SESSION", Rights::ABORT_SESSION, Rights::NONE),
    ("MONITOR SESSION", Rights::MONITOR_SESSION, Rights::NONE),
    ("MONITOR RESOURCE", Rights::MONITOR_RESOURCE, Rights::NONE),
    ("SET SESSION RATE", Rights::SET_SESSION_RATE, Rights::NONE),
    ("SET RESOURCE RATE", Rights::SET_RESOURCE_RATE, Rights::NONE),
    ("TABLE", Rights::CREATE_TABLE, Rights::DROP_TABLE),
    ("VIEW", Rights::CREATE_VIEW, Rights::DROP_VIEW),
    ("MACRO", Rights::CREATE_MACRO, Rights::DROP_MACRO),
    ("DATABASE", Rights::CREATE_DATABASE, Rights::DROP_DATABASE),
    ("USER", Rights::CREATE_USER, Rights::DROP_USER),
    ("ROLE", Rights::CREATE_ROLE, Rights::DROP_ROLE),
    ("PROFILE", Rights::CREATE_PROFILE, Rights::DROP_PROFILE),
    ("MAP", Rights::CREATE_MAP, Rights::DROP_MAP),
    ("TRIGGER", Rights::CREATE_TRIGGER, Rights::DROP_TRIGGER),
    ("PROCEDURE", Rights::CREATE_PROCEDURE, Rights::DROP_PROCEDURE),
    ("FUNCTION", Rights::CREATE_FUNCTION, Rights::DROP_FUNCTION),
    ("AUTHORIZATION", Rights::CREATE_AUTHORIZATION, Rights::DROP_AUTHORIZATION),
    ("GLOP", Rights::CREATE_GLOP, Rights::DROP_GLOP),
];

impl Parser<'_> {
    /// Takes such a statement if one comes next.
    pub(super) fn rights_statement(&mut self) -> Result<Option<Statement>> {
        let at = self.token.at;
        if self.token.is_any("SEL SELECT") && self.peek(1).is("SYSLIB") && self.peek(3).is("AbortSessions") {
            return Err(at
                .unsupported("SYSLIB.AbortSessions")
                .hint("Write ABORT SESSION and the session's number."));
        } else if !self.token.is_any("ABORT BEGIN CREATE DROP END FLUSH GRANT REPLACE REVOKE") {
            return Ok(None);
        }
        self.refuse("CREATE EXTERNAL ROLE")?;
        let definition = if self.eat("ABORT SESSION") {
            let number = self.number("a session's number", |_| true)?;
            return Ok(Some(Statement::AbortSession(number)));
        } else if self.token.is_any("BEGIN END FLUSH REPLACE")
            && self.peek(1).is("QUERY")
            && self.peek(2).is("LOGGING")
        {
            self.pass_over_statement();
            return Ok(Some(Statement::QueryLogging(at)));
        } else if self.eat("CREATE ROLE") {
            Definition::CreateRole(self.name()?)
        } else if self.eat("DROP ROLE") {
            Definition::DropRole { if_exists: self.drop_if_exists()?, name: self.name()? }
        } else if self.eat("CREATE MAP") {
            self.create_map()?
        } else if self.eat("DROP MAP") {
            Definition::DropMap { if_exists: self.drop_if_exists()?, name: self.name()? }
        } else if self.token.is_any("GRANT REVOKE") {
            Definition::Grant(self.grant()?)
        } else {
            return Ok(None);
        };
        Ok(Some(Statement::Define(definition.into())))
    }

    fn grant(&mut self) -> Result<Grant> {
        let verb = self.advance();
        let is_revoke = verb.is("REVOKE");
        let mut option = self.token;
        let mut has_option = is_revoke && (self.eat("GRANT OPTION FOR") || self.eat("ADMIN OPTION FOR"));
        let granted = self.granted()?;
        if !(is_revoke && self.eat("FROM")) {
            self.expect("TO").map_err(|error| if is_revoke { self.unexpected("FROM") } else { error })?;
        }
        let grantees = self.limited(Self::grantee)?;
        self.refuse("WITH NULL PASSWORD")?;
        if !is_revoke && !matches!(granted, Granted::Logon) && self.eat("WITH") {
            (option, has_option) = (self.token, true);
            self.expect(if option.is("ADMIN") { "ADMIN OPTION" } else { "GRANT OPTION" })?;
        }
        let fits = if matches!(granted, Granted::Roles(_)) { "ADMIN" } else { "GRANT" };
        if has_option && (!option.is(fits) || matches!(granted, Granted::Logon)) {
            let message = "privileges have a GRANT OPTION, and roles an ADMIN OPTION";
            return Err(option.at.error(Code::Syntax, message));
        }
        Ok(Grant { is_revoke, has_option, granted, grantees, at: verb.at })
    }

    pub(super) fn limited<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut count = 0;
        self.separated(",", |parser| {
            count += 1;
            if count > LISTED_MAX {
                Err(parser.token.at.too_many(LISTED_MAX, "items in this list"))
            } else {
                item(parser)
            }
        })
    }

    fn granted(&mut self) -> Result<Granted> {
        let at = self.token.at;
        for phrase in ["CONNECT THROUGH", "ZONE", "OVERRIDE", "CONSTRAINT"] {
            self.refuse(phrase)?;
        }
        if self.eat("LOGON ON") {
            self.expect("ALL").map_err(|_| self.token.at.unsupported("a logon rule for one host"))?;
            return self.refuse("AS DEFAULT").map(|()| Granted::Logon);
        }
        if self.sees("MAP") && !self.peek(1).is_any(", FROM ON TO") {
            self.advance();
            return self.limited(Self::name).map(Granted::Maps);
        }
        let (mut all_but, mut listed) = (false, Vec::new());
        if self.eat("ALL") {
            all_but = true;
            self.eat("PRIVILEGES");
            if self.eat("BUT") {
                listed = self.limited(Self::privilege)?;
            }
        } else if self.sees("MONITOR") && self.peek(1).is_any("BUT FROM PRIVILEGES TO") {
            self.advance();
            self.eat("PRIVILEGES");
            let left_out = if self.eat("BUT NOT") { self.limited(Self::privilege)? } else { Vec::new() };
            let rights = left_out.iter().fold(Rights::MONITOR, |rights, other| rights - other.rights);
            listed.push(Privilege { rights, columns: Vec::new(), all_but: false, at });
        } else if self.sees_privilege() {
            listed = self.limited(Self::privilege)?;
        } else {
            let roles = self.limited(Self::name)?;
            return match self.token.is_any("FROM TO") {
                true => Ok(Granted::Roles(roles)),
                false => Err(at.error(Code::Syntax, format!("{} is not a privilege", roles[0]))),
            };
        }
        let on = if all_but || self.sees("ON") { Some(self.granted_on()?) } else { None };
        if matches!(on, Some(Subject::Object(Some(ObjectKind::Procedure), _))) {
            let bare = listed.iter_mut().filter(|privilege| privilege.rights == Rights::EXECUTE);
            bare.for_each(|privilege| privilege.rights = Rights::EXECUTE_PROCEDURE);
        }
        Ok(Granted::Privileges { all_but, listed, on })
    }

    fn sees_privilege(&self) -> bool {
        let names = Rights::ALL.privileges().map(|privilege| privilege.name);
        names.chain(SHORTHANDS.iter().map(|&(phrase, ..)| phrase)).any(|phrase| self.sees(phrase))
    }

    fn privilege(&mut self) -> Result<Privilege> {
        let at = self.token.at;
        let named = Rights::ALL.privileges().filter(|it| self.sees(it.name)).max_by_key(|it| it.name.len());
        let rights = match named {
            Some(privilege) => self.expect(privilege.name).map(|()| privilege.right)?,
            None => match SHORTHANDS.iter().find(|(phrase, ..)| self.eat(phrase)) {
                Some(&(_, first, second)) => first | second,
                None => return Err(self.unexpected("a privilege, such as SELECT")),
            },
        };
        let (mut columns, mut all_but) = (Vec::new(), false);
        if self.eat("(") {
            all_but = self.eat("ALL BUT");
            columns = self.separated(",", Self::name)?;
            self.expect(")")?;
        }
        Ok(Privilege { rights, columns, all_but, at })
    }

    fn granted_on(&mut self) -> Result<Subject> {
        self.expect("ON")?;
        let next = self.peek(1);
        // Otherwise the word is itself the name.
        if matches!(next.kind, Kind::Word | Kind::QuotedName) && !next.is_any("FROM TO") {
            if let Some(kind) = self.choose(KINDS) {
                return Ok(Subject::Object(Some(kind), self.table_name()?));
            } else if self.eat_any("DATABASE USER") {
                return self.name().map(Subject::Database);
            } else if self.token.is_any("ALL SCHEMA") {
                let error = self.unexpected("a database, table, view or macro");
                return Err(error.hint("A right ON a database covers all that is in it, now and later."));
            }
            self.refuse_object("a right ON ")?;
        }
        let name = self.table_name()?;
        Ok(match name.database {
            Some(_) => Subject::Object(None, name),
            None => {
                Subject::Either([Subject::Database(name.name.clone()), Subject::Object(None, name)].into())
            }
        })
    }

    fn grantee(&mut self) -> Result<Grantee> {
        let at = self.token.at;
        Ok(if self.eat("PUBLIC") || self.eat("ALL DBC") {
            Grantee::Public(at)
        } else if self.eat("ALL") {
            Grantee::Family(self.name()?)
        } else {
            Grantee::One(self.name()?)
        })
    }
}
