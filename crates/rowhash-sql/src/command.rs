//! The words by which a client is told what kind of statement has run.

use crate::ast::{Control, Definition, ObjectKind, Setting, Statement, System};

impl Statement {
    /// Whether it changes rows or definitions itself. What a macro or procedure does is up to its statements.
    pub fn writes(&self) -> bool {
        match self {
            Self::Locking { statement, .. } => statement.as_deref().is_some_and(Self::writes),
            Self::Insert(_) | Self::Update(_) | Self::Delete(_) | Self::Merge(_) => true,
            Self::System(system, _) => !matches!(system, System::Backup(_)),
            Self::Set(_) => false,
            _ => self.is_definition(),
        }
    }

    /// Its kind in full and in upper case, such as `DROP VIEW`. Where PostgreSQL has the statement, this is its tag.
    pub fn command(&self) -> &'static str {
        match self {
            Self::Query(_) | Self::Comment(_) | Self::Describe(_) | Self::Echo(_) => "SELECT",
            Self::Explain { .. } => "EXPLAIN",
            Self::Locking { statement, .. } => statement.as_deref().map_or("LOCK TABLE", Self::command),
            Self::Insert(_) => "INSERT",
            Self::Update(_) => "UPDATE",
            Self::Delete(_) => "DELETE",
            Self::Merge(_) => "MERGE",
            Self::CreateTable(_) => "CREATE TABLE",
            Self::AlterTable { .. } => "ALTER TABLE",
            Self::Define(definition) => definition.command(),
            Self::Execute(_) | Self::Using(_) => "EXECUTE",
            Self::Call(_) => "CALL",
            Self::Control(Control::Begin) => "BEGIN",
            Self::Control(Control::End | Control::Commit) => "COMMIT",
            Self::Control(Control::Rollback) => "ROLLBACK",
            Self::Abort { .. } => "ABORT",
            Self::AbortSession(_) => "ABORT SESSION",
            Self::System(System::Reconfigure(_), _) => "ALTER SYSTEM",
            Self::System(System::Backup(_), _) => "BACKUP",
            Self::System(System::Restore(_), _) => "RESTORE",
            Self::QueryLogging(_) => "QUERY LOGGING",
            Self::Set(Setting::Database(_)) => "DATABASE",
            Self::CollectStatistics(_) => "COLLECT STATISTICS",
            Self::DropStatistics(_) => "DROP STATISTICS",
            _ => "SET",
        }
    }
}

impl Definition {
    fn command(&self) -> &'static str {
        let by_kind = |kind: &ObjectKind, [table, view, other, procedure]: [&'static str; 4]| match kind {
            ObjectKind::Table => table,
            ObjectKind::View => view,
            ObjectKind::Macro => other,
            ObjectKind::Procedure => procedure,
        };
        match self {
            Self::CreateDatabase { is_user: true, .. } => "CREATE USER",
            Self::CreateDatabase { .. } => "CREATE DATABASE",
            Self::DeleteDatabase(_) => "DELETE DATABASE",
            Self::DropDatabase { .. } => "DROP DATABASE",
            Self::View { .. } => "CREATE VIEW",
            Self::Macro { .. } => "CREATE MACRO",
            Self::Procedure { .. } => "CREATE PROCEDURE",
            Self::Rename { kind, .. } => {
                by_kind(kind, ["RENAME TABLE", "RENAME VIEW", "RENAME MACRO", "RENAME PROCEDURE"])
            }
            Self::Drop { kind, .. } => {
                by_kind(kind, ["DROP TABLE", "DROP VIEW", "DROP MACRO", "DROP PROCEDURE"])
            }
            Self::JoinIndex(index) if index.is_hash_index => "CREATE HASH INDEX",
            Self::JoinIndex(_) => "CREATE JOIN INDEX",
            Self::DropJoinIndex { is_hash_index: true, .. } => "DROP HASH INDEX",
            Self::DropJoinIndex { .. } => "DROP JOIN INDEX",
            Self::DropTemporary(_) => "DROP TABLE",
            Self::Comment { .. } => "COMMENT",
            Self::ModifyDatabase { is_user: true, .. } => "MODIFY USER",
            Self::ModifyDatabase { .. } => "MODIFY DATABASE",
            Self::CreateRole(_) => "CREATE ROLE",
            Self::DropRole { .. } => "DROP ROLE",
            Self::CreateMap { .. } => "CREATE MAP",
            Self::DropMap { .. } => "DROP MAP",
            Self::Grant(grant) if grant.is_revoke => "REVOKE",
            Self::Grant(_) => "GRANT",
        }
    }
}
