//! CREATE TABLE: checks the columns, or takes them from a source, and puts the definition together.
//!
//! Invariant: every key that was declared is enforced, by the primary index or by a secondary one.

pub(super) mod column;
pub(super) mod index;

use rowhash_core::rights::Rights;
use rowhash_core::table::{Enforcement, IndexOrigin, Reference, TableOption};
use rowhash_core::{Code, ColumnDef, DataType, Lifetime, Result, TableDef, TableId, TableKind};
use rowhash_expr::Expr;
use rowhash_sql::ast::{
    self, ColumnDefinition, CopySource, CreateTable, Name, ObjectKind, Position, TableName,
};

use super::names::{self, NameIndex};
use super::{Action, At, Binder, check, limits, resolve, trace};
use crate::Object;
use crate::logical::{Plan, SortKey};

/// The rows of CREATE TABLE AS, a value for each new column, and the rows' ORDER BY.
type Source = (Plan, Vec<Expr>, Vec<SortKey>);

impl<'a> Binder<'a> {
    pub(super) fn create_table(mut self, create: &'a CreateTable) -> Result<Action> {
        let (name, elements) = (&create.table.name, &create.elements);
        limits::check(elements.columns.len(), TableDef::COLUMNS_MAX, "columns in a table", name.at)?;
        let with_data = create.copy.as_ref().is_some_and(|copy| copy.with_data);
        let mut table = TableDef {
            database: self.home(create)?,
            lifetime: create.lifetime,
            is_trace: create.is_trace,
            ..TableDef::new(&name.text, TableKind::SetByDefault, Vec::new())
        };
        if let Some(identity) =
            elements.columns.iter().find_map(|it| it.identity.as_ref()).filter(|_| with_data)
        {
            let error = identity.at.error(Code::BadIdentity, "WITH DATA cannot fill a new identity column");
            return Err(error.hint("Create the table WITH NO DATA, and INSERT ... SELECT into it."));
        }
        // A table's copy has that table's protection, whatever its own database's default.
        let is_copy = matches!(create.copy.as_ref().map(|copy| &copy.source), Some(CopySource::Table(_)));
        let source = match create.copy.as_ref().map(|copy| &copy.source) {
            Some(CopySource::Table(source)) => Some(self.like_table(&mut table, source, create, with_data)?),
            Some(CopySource::Query(query)) => Some(self.like_query(&mut table, query, &elements.columns)?),
            None => {
                let columns = elements.columns.iter().map(|column| self.column_definition(column, None));
                table.columns = columns.collect::<Result<_>>()?;
                None
            }
        };
        if table.columns.is_empty() {
            return Err(name.at.error(Code::Syntax, "a table needs at least one column"));
        }
        let mut seen = NameIndex::default();
        if let Some(name) = elements.columns.iter().map(|c| &c.name).find(|name| !seen.add(&name.text, 0)) {
            return Err(name.at.error(Code::Syntax, format!("column {name} is defined twice")));
        }
        table.kind = create.kind.unwrap_or(table.kind);
        self.set_new_options(&mut table, &create.options, is_copy)?;
        for written in &elements.checks {
            table.checks.push(check::stored(written, &table)?);
        }
        for written in &create.partitioning {
            table.partitioning.push(check::stored_level(written, &table)?);
        }
        index::declare(&mut table, create)?;
        self.allow_amp_index(&table, name.at)?;
        for written in &elements.references {
            let reference = self.reference(written, &table, Some(Rights::REFERENCES))?;
            table.references.push(reference);
        }
        validate(&table, name.at)?;
        super::partition::declare(&mut table).at(name.at)?;
        trace::validate(&table, create)?;

        let statistics_of = match &create.copy {
            Some(ast::TableCopy { source: CopySource::Table(source), with_statistics: true, .. }) => {
                Some(self.stored_table(source, Rights::SELECT)?)
            }
            _ => None,
        };
        let mut rows = None;
        if let Some((plan, values, order)) = source.filter(|_| with_data) {
            let values = table.columns.iter().zip(values);
            let values =
                values.map(|(column, value)| Ok((&*column.name, self.assign(value, column, name.at)?)));
            let values = values.collect::<Result<Vec<_>>>()?;
            rows = Some(self.rows_of(plan, values)?.sorted_for(&table, order).staying_for(&table));
        }
        Ok(Action::CreateTable { table, if_not_exists: create.if_not_exists, statistics_of, rows })
    }

    /// Those that are written, and the database's FALLBACK.
    pub(super) fn set_new_options(
        &self,
        table: &mut TableDef,
        options: &ast::TableOptions,
        is_copy: bool,
    ) -> Result<()> {
        self.set_options(table, options)?;
        if table.lifetime == Lifetime::Permanent && table.declared_fallback().is_none() && !is_copy {
            let default = self.catalog.database(&table.database).and_then(|def| def.fallback);
            table.options.extend(default.map(TableOption::fallback));
        }
        Ok(())
    }

    /// A volatile table is its user's, whatever the default database.
    fn home(&self, create: &CreateTable) -> Result<String> {
        let user = &self.catalog.session().user;
        match (create.lifetime, &create.table.database) {
            (Lifetime::Volatile { .. }, Some(other)) if !names::same(&other.text, user) => {
                let message =
                    format!("a volatile table belongs to its user, \"{user}\", and cannot be in {other}");
                Err(other.at.error(Code::Syntax, message))
            }
            (Lifetime::Volatile { .. }, _) => Ok(user.clone()),
            _ => self.new_home(&create.table, ObjectKind::Table),
        }
    }

    /// A copy of a table starts with its definition, less its foreign keys and comments.
    fn like_table(
        &mut self,
        new: &mut TableDef,
        source: &TableName,
        create: &'a CreateTable,
        with_data: bool,
    ) -> Result<Source> {
        let (old, written) = (self.stored_table(source, Rights::SELECT)?, &create.elements.columns);
        let (object, at) = (Object::Table(old.clone()), source.name.at);
        Self::require_on_columns(&self.access, Rights::SELECT, &object, object.column_names()).at(at)?;
        check_width(written, old.columns.len())?;
        (new.kind, new.columns, new.options) = (old.kind, old.columns.clone(), old.options.clone());
        new.sparse = old.sparse.clone().filter(|sparse| self.may_use_map(&sparse.map));
        new.checks.clone_from(&old.checks);
        if !index::replaces_indexes(create) {
            (new.primary_index, new.indexes) = (old.primary_index.clone(), old.indexes.clone());
            (new.subtables_made, new.partitioning) = (old.subtables_made, old.partitioning.clone());
        }
        for column in &mut new.columns {
            column.comment = None;
            // A copy that has the old values draws from the old count, so it never repeats one of them.
            column.identity.iter_mut().filter(|_| !with_data).for_each(|it| it.counter = TableId(0));
        }
        if !written.is_empty() {
            let renamed: Vec<_> = written.iter().map(|column| Some(&*column.name.text)).collect();
            (new.checks, new.partitioning) = check::renamed(new, &renamed)?;
            for (column, written) in new.columns.iter_mut().zip(written) {
                *column = self.column_definition(written, Some(column))?;
            }
        }
        let (plan, scanned) = self.scan_table(old, None, at)?;
        Ok((plan, scanned.into_iter().map(|(_, id)| self.columns.expr(id)).collect(), Vec::new()))
    }

    /// A query gives names, types and attributes, and a column list can replace any of them.
    fn like_query(
        &mut self,
        new: &mut TableDef,
        query: &'a ast::Query,
        written: &'a [ColumnDefinition],
    ) -> Result<Source> {
        let selected = self.select(query)?;
        let (order, (plan, outputs)) = (selected.order.clone(), selected.unordered());
        check_width(written, outputs.len())?;
        let (mut values, mut seen) = (Vec::new(), NameIndex::default());
        for (place, output) in outputs.iter().enumerate() {
            let name = Name { text: output.title.clone(), at: query.at };
            let source = ColumnDef {
                attributes: self.columns.attributes(output.column).as_deref().cloned().unwrap_or_default(),
                ..ColumnDef::new(&name.text, storable(self.columns.data_type(output.column), &name)?)
            };
            new.columns.push(match written.get(place) {
                Some(column) => self.column_definition(column, Some(&source))?,
                None if !output.named => {
                    let error = name.at.error(Code::Syntax, format!("the column for {name} needs a name"));
                    return Err(error.hint("Give it an alias."));
                }
                None if !seen.add(&name.text, place) => {
                    let message = format!("this query has two columns named {name}");
                    return Err(name
                        .at
                        .error(Code::DuplicateDerivedColumn, message)
                        .hint("Give one an alias."));
                }
                None => source,
            });
            values.push(output.expr(&self.columns));
        }
        Ok((plan, values, order))
    }

    /// A foreign key of `table`, whose parent may be that table itself. Another needs `need` on its key.
    pub(super) fn reference(
        &self,
        written: &ast::Reference,
        table: &TableDef,
        need: Option<Rights>,
    ) -> Result<Reference> {
        let at = written.parent.name.at;
        limits::check(written.columns.len(), TableDef::INDEX_COLUMNS_MAX, "columns in a foreign key", at)?;
        let columns = index::places(&written.columns, table)?;
        let is_own = names::same(&written.parent.name.text, &table.name)
            && names::same(&names::home(self.catalog, &written.parent)?, &table.database);
        let other = (!is_own)
            .then(|| self.stored_table(&written.parent, need.unwrap_or(resolve::ANY)))
            .transpose()?;
        let parent = other.as_deref().unwrap_or(table);
        super::join_index::require_table(parent).at(at)?;
        let is_temporary = [table, parent].iter().any(|it| it.lifetime != Lifetime::Permanent);
        if is_temporary && written.enforcement != Enforcement::Soft {
            return Err(at.error(
                Code::Syntax,
                "a temporary table cannot have or be named by an enforced foreign key",
            ));
        }
        let mut key = index::places(&written.parent_columns, parent)?;
        if key.is_empty() {
            let secondary = parent.indexes.iter().find(|index| index.origin == IndexOrigin::PrimaryKey);
            let primary = Some(&parent.primary_index).filter(|index| index.unique);
            key = secondary
                .map(|it| &it.columns)
                .or(primary.map(|it| &it.columns))
                .cloned()
                .unwrap_or_default();
        }
        if key.len() != columns.len() {
            let message =
                format!("the foreign key has {} columns, and its parent key {}", columns.len(), key.len());
            return Err(at.error(Code::Syntax, message));
        }
        if let Some((other, need)) = other.clone().zip(need) {
            let names = key.iter().map(|&position| &*parent.columns[position].name);
            Self::require_on_columns(&self.access, need, &Object::Table(other), names).at(at)?;
        }
        Ok(Reference {
            name: written.name.as_ref().map(|name| name.text.clone()),
            columns,
            parent_database: parent.database.clone(),
            parent: parent.name.clone(),
            enforcement: written.enforcement,
            parent_columns: key.into_iter().map(|position| parent.columns[position].name.clone()).collect(),
        })
    }
}

/// Refuses a definition whose parts do not fit together.
pub fn validate(table: &TableDef, at: Position) -> Result<()> {
    limits::check(table.columns.len(), TableDef::COLUMNS_MAX, "columns in a table", at)?;
    check::validate(table, at)?;
    if table.columns.iter().filter(|column| column.identity.is_some()).count() > 1 {
        return Err(at.error(Code::BadIdentity, "a table has at most one identity column"));
    }
    let mut placing = check::partitioning_columns(table)?;
    placing.extend(&table.primary_index.columns);
    match placing.into_iter().map(|position| &table.columns[position]).find(|it| it.compress.is_some()) {
        Some(ColumnDef { name, .. }) => {
            let message = format!("column \"{name}\" is in the primary index or the partitioning");
            Err(at.error(Code::CompressOnKey, format!("{message}, and cannot have COMPRESS")))
        }
        None => Ok(()),
    }
}

fn check_width(written: &[ColumnDefinition], columns: usize) -> Result<()> {
    written.first().filter(|_| written.len() != columns).map_or(Ok(()), |first| {
        Err(first
            .name
            .at
            .error(Code::Syntax, format!("{} names are given for {columns} columns", written.len())))
    })
}

/// The type of a column that holds the values of a select item.
pub(super) fn storable(mut data_type: DataType, item: &Name) -> Result<DataType> {
    match &mut data_type {
        DataType::Boolean => {
            let error = item.at.error(Code::TypeMismatch, format!("the condition {item} cannot be stored"));
            return Err(error.hint("Write CASE WHEN condition THEN 1 ELSE 0 END."));
        }
        DataType::Char { length, .. }
        | DataType::VarChar { length, .. }
        | DataType::Byte { length }
        | DataType::VarByte { length } => *length = (*length).clamp(1, DataType::LENGTH_MAX),
        _ => {}
    }
    Ok(data_type)
}
