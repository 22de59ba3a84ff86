//! ALTER TABLE: the new definition, and the query that copies the rows if they must change.
//!
//! Invariant: the changes apply in the order written. Indexes, constraints and partitioning follow a
//! column through renames, and never pass to another column that takes its name.

mod placement;

use rowhash_core::rights::Rights;
use rowhash_core::table::{Enforcement, IndexOrder, IndexOrigin, Reference};
use rowhash_core::{Code, ColumnDef, DataType, Lifetime, Result, TableDef};
use rowhash_sql::ast::{Alteration, ColumnDefinition, Elements, KeyKind, Name, TableName};

use super::create::{self, index};
use super::{Action, At, Binder, Former, check, limits, names};

/// A table part way through its changes.
struct Draft {
    table: TableDef,
    /// For each column, its position in the old table, unless it is new.
    sources: Vec<Option<usize>>,
    /// Copying the rows is also what tests them against a new rule.
    copies_rows: bool,
    /// Teradata would make these changes only to an empty table.
    needs_no_rows: bool,
}

impl<'a> Binder<'a> {
    pub(super) fn alter_table(mut self, name: &TableName, changes: &'a [Alteration]) -> Result<Action> {
        let at = name.name.at;
        limits::check(changes.len(), TableDef::COLUMNS_MAX, "changes in one ALTER TABLE", at)?;
        let need = if changes.iter().all(is_of_index) {
            Rights::INDEX | Rights::DROP_TABLE
        } else {
            Rights::DROP_TABLE
        };
        let old = self.stored_table(name, need)?;
        if old.is_trace {
            let error = at.error(Code::Syntax, format!("the trace table \"{}\" cannot be altered", old.name));
            return Err(error.hint("Drop it, and create it anew."));
        }
        if let [Alteration::Ranges(ranges)] = changes {
            super::join_index::require_table(&old).at(at)?;
            return self.alter_ranges(old, ranges);
        }
        let sources = (0..old.columns.len()).map(Some).collect();
        let mut draft =
            Draft { table: TableDef::clone(&old), sources, copies_rows: false, needs_no_rows: false };
        for change in changes {
            match change {
                Alteration::Options(options) => self.set_options(&mut draft.table, options)?,
                Alteration::Placement(placement) => self.place(&mut draft, placement)?,
                Alteration::Add(added) => self.add_elements(&mut draft, added)?,
                Alteration::DropColumn(column) => draft.drop_column(column)?,
                Alteration::DropIdentity(column) => draft.drop_identity(column)?,
                Alteration::DropConstraint(constraint) => draft.drop_constraint(constraint)?,
                Alteration::DropChecks => draft.table.checks.retain(|check| check.name.is_some()),
                Alteration::DropReference(written) => {
                    let reference = self.reference(written, &draft.table, None)?;
                    draft.drop_reference(&reference, &written.parent.name)?;
                }
                Alteration::DropIndex(key) => index::remove(&mut draft.table, key)?,
                Alteration::Ranges(_) => unreachable!("it comes alone"),
                Alteration::RenameColumn { from, to } => draft.rename(from, to)?,
            }
        }
        let Draft { table: mut new, sources, mut copies_rows, needs_no_rows } = draft;
        // A table's rows keep their places, and their number of copies, for as long as it has its id.
        let has_copies = self.catalog.is_cluster() && old.lifetime == Lifetime::Permanent;
        copies_rows |= new.sparse != old.sparse || has_copies && new.has_fallback() != old.has_fallback();
        create::validate(&new, at)?;
        super::join_index::check_alteration(&old, &new, &sources, at)?;
        let (mut rows, must_be_empty) = (None, needs_no_rows && self.exact());
        if copies_rows {
            super::partition::declare(&mut new).at(at)?;
            let (plan, scanned) = self.scan_table(old.clone(), None, at)?;
            let values = new.columns.iter().zip(sources.iter().copied()).map(|(column, source)| {
                let value = match source {
                    Some(position) => self.assign(self.columns.expr(scanned[position].1), column, at)?,
                    None => self.default_or_null(column, at)?,
                };
                Ok((&*column.name, value))
            });
            let values = values.collect::<Result<Vec<_>>>()?;
            let query = self.rows_of(plan, values)?;
            rows = Some(if new.sparse == old.sparse { query.staying_for(&new) } else { query });
        }
        Ok(Action::AlterTable {
            old: Former { table: old, sources, must_be_empty, strays: Default::default() },
            new,
            rows,
        })
    }

    fn add_elements(&mut self, draft: &mut Draft, added: &'a Elements) -> Result<()> {
        for written in &added.columns {
            if let Some(identity) = &written.identity {
                let error = identity.at.error(Code::BadIdentity, "ALTER TABLE cannot add an identity column");
                return Err(error.hint("Create a table that has one, and INSERT ... SELECT into it."));
            }
            match draft.table.column(&written.name.text) {
                Some(position) => self.change_column(draft, position, written)?,
                None => {
                    draft.table.columns.push(self.column_definition(written, None)?);
                    draft.sources.push(None);
                    draft.copies_rows = true;
                }
            }
        }
        for written in &added.checks {
            let check = check::stored(written, &draft.table)?;
            check::rules(&draft.table.columns, std::slice::from_ref(&check), &[], None)?;
            draft.table.checks.push(check);
            draft.copies_rows = true;
        }
        added.keys.iter().try_for_each(|key| index::add(&mut draft.table, key))?;
        for written in &added.references {
            let reference = self.reference(written, &draft.table, Some(Rights::REFERENCES))?;
            draft.copies_rows |= reference.enforcement != Enforcement::Soft;
            draft.table.references.push(reference);
        }
        Ok(())
    }

    fn change_column(&self, draft: &mut Draft, position: usize, written: &ColumnDefinition) -> Result<()> {
        let (name, old) = (&written.name, &draft.table.columns[position]);
        let new = ColumnDef { name: old.name.clone(), ..self.column_definition(written, Some(old))? };
        if !holds_all(new.data_type, old.data_type) {
            let change = format!("changing column {name} from {} to {}", old.data_type, new.data_type);
            let hint = "Add a new column, UPDATE it from the old one, and drop that.";
            return Err(name.at.unsupported(&change).hint(hint));
        }
        let indexes = draft.table.indexes.iter().map(|index| (Some(index.origin), &index.columns));
        let mut keys =
            indexes.chain([(draft.table.primary_index.origin, &draft.table.primary_index.columns)]);
        let is_constraint = |origin| matches!(origin, Some(IndexOrigin::PrimaryKey | IndexOrigin::Unique));
        if new.nullable && keys.any(|(origin, columns)| is_constraint(origin) && columns.contains(&position))
        {
            return Err(name
                .at
                .error(Code::Syntax, format!("column {name} is in a key, and must be NOT NULL")));
        }
        let orders_an_index =
            draft.table.indexes.iter().any(|it| it.order == Some(IndexOrder::Values(position)));
        if orders_an_index && !index::orders_by_value(new.data_type) {
            let message = format!(
                "column {name} orders an index by VALUES, and {} is too wide for that",
                new.data_type
            );
            return Err(name.at.error(Code::BadOrderingColumn, message).hint("DROP INDEX first."));
        }
        let is_stored_alike = match (old.data_type, new.data_type) {
            (DataType::VarChar { collation: a, .. }, DataType::VarChar { collation: b, .. }) => a == b,
            (a, b) => a == b,
        };
        // A FORMAT governs how the text in a CHECK or a partition's bounds is read.
        let has_rules = !draft.table.checks.is_empty() || !draft.table.partitioning.is_empty();
        draft.copies_rows |= !is_stored_alike
            || old.nullable && !new.nullable
            || old.attributes.uppercase != new.attributes.uppercase
            || old.attributes.character_set != new.attributes.character_set
            || has_rules && old.attributes.format != new.attributes.format;
        draft.table.columns[position] = new;
        Ok(())
    }
}

/// Whether it is CREATE INDEX or DROP INDEX.
fn is_of_index(change: &Alteration) -> bool {
    match change {
        Alteration::Add(Elements { columns, keys, checks, references }) => {
            columns.len() + checks.len() + references.len() == 0
                && keys.iter().all(|key| matches!(key.kind, KeyKind::Index | KeyKind::UniqueIndex))
        }
        other => matches!(other, Alteration::DropIndex(_)),
    }
}

/// Whether `new` is a type of the same kind as `old` that has room for all of its values.
fn holds_all(new: DataType, old: DataType) -> bool {
    use DataType::{Byte, Char, Interval, Time, Timestamp, VarByte, VarChar};
    match (old, new) {
        (Char { length: old, .. }, Char { length: new, .. })
        | (VarChar { length: old, .. }, VarChar { length: new, .. })
        | (Byte { length: old }, Byte { length: new })
        | (VarByte { length: old }, VarByte { length: new }) => old <= new,
        (Time { precision: old, zoned: a }, Time { precision: new, zoned: b })
        | (Timestamp { precision: old, zoned: a }, Timestamp { precision: new, zoned: b }) => {
            a == b && old <= new
        }
        (Interval(old), Interval(new)) => {
            (old.first, old.last) == (new.first, new.last)
                && old.precision <= new.precision
                && old.fraction <= new.fraction
        }
        _ if old.is_numeric() && new.is_numeric() => {
            match (old.scale(), new.scale(), old.range(), new.range()) {
                (Some(old_scale), Some(new_scale), Some((low, high)), Some((new_low, new_high))) => {
                    let unit = new_scale.checked_sub(old_scale).map(|more| 10_i128.pow(more.into()));
                    unit.is_some_and(|unit| new_low / unit <= low && new_high / unit >= high)
                }
                (Some(_), ..) => new == DataType::Number,
                _ => old == new,
            }
        }
        _ => old == new,
    }
}

impl Draft {
    fn find(&self, name: &Name) -> Result<usize> {
        Ok(index::places(std::slice::from_ref(name), &self.table)?[0])
    }

    fn drop_column(&mut self, name: &Name) -> Result<()> {
        let (position, table) = (self.find(name)?, &mut self.table);
        let used = |user: &str, hint: &str| {
            Err(name.at.error(Code::DropIndexColumn, format!("column {name} is in {user}")).hint(hint))
        };
        if table.primary_index.columns.contains(&position) {
            return used("the primary index", "MODIFY PRIMARY INDEX first.");
        } else if check::partitioning_columns(table)?.contains(&position) {
            return used("the partitioning", "MODIFY NOT PARTITIONED first.");
        } else if table.indexes.iter().any(|index| index.columns.contains(&position)) {
            return used("a secondary index", "DROP INDEX first.");
        } else if table.references.iter().any(|reference| reference.columns.contains(&position)) {
            return used("a foreign key", "DROP FOREIGN KEY first.");
        } else if table.columns.len() == 1 {
            return Err(name.at.error(Code::Syntax, "a table needs at least one column"));
        }
        let rules = check::rules(&table.columns, &table.checks, &[], None)?;
        for (check, rule) in std::mem::take(&mut table.checks).into_iter().zip(rules) {
            match rule.mentions.iter().filter(|(_, id)| id.0 as usize == position).count() {
                0 => table.checks.push(check),
                uses if uses == rule.mentions.len() => {}
                _ => {
                    let hint =
                        if check.name.is_some() { "DROP CONSTRAINT first." } else { "DROP CHECK first." };
                    let message = format!("column {name} is used with others in {}", rule.name);
                    return Err(name.at.error(Code::Syntax, message).hint(hint));
                }
            }
        }
        table.columns.remove(position);
        let mut places: Vec<_> = table.primary_index.columns.iter_mut().collect();
        places.extend(table.references.iter_mut().flat_map(|reference| &mut reference.columns));
        for index in &mut table.indexes {
            places.extend(&mut index.columns);
            places.extend(index.order.iter_mut().map(|(IndexOrder::Values(at) | IndexOrder::Hash(at))| at));
        }
        places.into_iter().for_each(|place| *place -= usize::from(*place > position));
        self.sources.remove(position);
        self.copies_rows = true;
        Ok(())
    }

    fn drop_identity(&mut self, name: &Name) -> Result<()> {
        let position = self.find(name)?;
        let error = || name.at.error(Code::BadIdentity, format!("column {name} is not an identity column"));
        self.table.columns[position].identity.take().map(drop).ok_or_else(error)
    }

    fn drop_constraint(&mut self, name: &Name) -> Result<()> {
        let is_it = |own: &Option<String>| own.as_ref().is_some_and(|own| names::same(own, &name.text));
        let TableDef { checks, references, indexes, primary_index, .. } = &mut self.table;
        if is_it(&primary_index.name) && primary_index.origin != Some(IndexOrigin::Index) {
            let error =
                name.at.error(Code::Syntax, format!("constraint {name} is the table's primary index"));
            return Err(error.hint("MODIFY NOT UNIQUE PRIMARY INDEX first."));
        }
        let dropped = checks.extract_if(.., |check| is_it(&check.name)).count()
            + references.extract_if(.., |reference| is_it(&reference.name)).count()
            + indexes
                .extract_if(.., |index| index.origin != IndexOrigin::Index && is_it(&index.name))
                .count();
        if dropped == 0 {
            return Err(name
                .at
                .error(Code::NoSuchObject, format!("the table has no constraint named {name}")));
        }
        Ok(())
    }

    fn drop_reference(&mut self, wanted: &Reference, parent: &Name) -> Result<()> {
        let is_it = |own: &Reference| {
            Reference { name: None, enforcement: wanted.enforcement, ..own.clone() } == *wanted
        };
        let Some(place) = self.table.references.iter().position(is_it) else {
            return Err(parent
                .at
                .error(Code::NoSuchObject, format!("the table has no such foreign key to {parent}")));
        };
        self.table.references.remove(place);
        Ok(())
    }

    fn rename(&mut self, from: &Name, to: &Name) -> Result<()> {
        let (position, table) = (self.find(from)?, &mut self.table);
        if table.column(&to.text).is_some_and(|other| other != position) {
            return Err(to.at.error(Code::Syntax, format!("the table already has a column {to}")));
        }
        let mut renamed = vec![None; table.columns.len()];
        renamed[position] = Some(&*to.text);
        (table.checks, table.partitioning) = check::renamed(table, &renamed)?;
        let is_own = |it: &&mut Reference| {
            names::same(&it.parent, &table.name) && names::same(&it.parent_database, &table.database)
        };
        let own_keys = table.references.iter_mut().filter(is_own).flat_map(|it| &mut it.parent_columns);
        own_keys.filter(|name| names::same(name, &from.text)).for_each(|name| name.clone_from(&to.text));
        table.columns[position].name.clone_from(&to.text);
        Ok(())
    }
}
