//! ALTER TABLE, after its first word.

use rowhash_core::Result;

use super::Parser;
use crate::ast::{Alteration, Definition, Elements, Name, ObjectKind, Statement};
use crate::lexer::Kind;

impl Parser<'_> {
    pub(super) fn alter_table(&mut self) -> Result<Statement> {
        self.expect_table("ALTER ")?;
        let table = self.table_name()?;
        if self.eat("RENAME TO") {
            let rename = Definition::Rename { kind: ObjectKind::Table, from: table, to: self.table_name()? };
            return Ok(Statement::Define(rename.into()));
        }
        if self.sees_range_changes() {
            return Ok(Statement::AlterTable {
                table,
                changes: vec![Alteration::Ranges(self.range_changes()?)],
            });
        }
        let mut changes = Vec::new();
        if self.sees(",") {
            changes.push(Alteration::Options(self.table_options()?));
        }
        if changes.is_empty() || self.token.kind == Kind::Word {
            self.separated(",", |parser| parser.alteration(&mut changes))?;
        }
        Ok(Statement::AlterTable { table, changes })
    }

    fn alteration(&mut self, changes: &mut Vec<Alteration>) -> Result<()> {
        let mut added = Elements::default();
        let change = if self.eat("ADD") {
            self.eat("COLUMN");
            if self.sees("(") {
                self.list(|parser| parser.table_element(&mut added))?;
            } else {
                self.table_element(&mut added)?;
            }
            Alteration::Add(added)
        } else if self.eat("MODIFY CONSTRAINT") {
            let name = self.name()?;
            changes.push(Alteration::DropConstraint(Name { text: name.text.clone(), at: name.at }));
            added.checks.push(self.check(Some(name))?);
            Alteration::Add(added)
        } else if self.eat("DROP") {
            self.dropped()?
        } else if self.eat("RENAME") {
            self.eat("COLUMN");
            let from = self.name()?;
            self.expect_to()?;
            Alteration::RenameColumn { from, to: self.name()? }
        } else if self.eat("MODIFY") {
            Alteration::Placement(self.placement()?)
        } else if self.token.is_any("ALTER FROM RESET REVALIDATE SET TO") {
            return Err(self.unsupported_after("ALTER TABLE ... "));
        } else {
            return Err(self.unexpected("ADD, DROP, MODIFY or RENAME"));
        };
        changes.push(change);
        Ok(())
    }

    fn dropped(&mut self) -> Result<Alteration> {
        self.refuse("INCONSISTENT REFERENCES")?;
        if self.eat("CONSTRAINT") {
            let name = self.name()?;
            self.eat("CHECK");
            Ok(Alteration::DropConstraint(name))
        } else if self.eat("CHECK") {
            Ok(Alteration::DropChecks)
        } else if self.eat("FOREIGN KEY") {
            let columns = self.list(Self::name)?;
            self.reference(None, columns).map(Alteration::DropReference)
        } else {
            self.eat("COLUMN");
            let name = self.name()?;
            Ok(if self.eat("IDENTITY") {
                Alteration::DropIdentity(name)
            } else {
                Alteration::DropColumn(name)
            })
        }
    }

    fn expect_to(&mut self) -> Result<()> {
        if self.eat("AS") { Ok(()) } else { self.expect("TO") }
    }
}
