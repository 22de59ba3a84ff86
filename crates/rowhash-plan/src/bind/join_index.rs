//! Join indexes and hash indexes: their definitions, and what they forbid.
//!
//! Invariant: an index's text binds to the same fields for as long as the index exists.

use std::cell::RefCell;

use rowhash_core::join_index::Derivation;
use rowhash_core::object::Source;
use rowhash_core::rights::Rights;
use rowhash_core::table::ROW_ID;
use rowhash_core::{
    Clustering, Code, ColumnDef, ColumnId, DataType, Error, Lifetime, PrimaryIndex, Result, TableDef,
    TableKind,
};
use rowhash_expr::{Expr, Op};
use rowhash_sql::ast::{
    self, Key, KeyKind, KeyOrder, Name, ObjectKind, Position, RowIdItem, Statement, StorageOrder, TableName,
};

use super::create::{self, index};
use super::resolve::ANY;
use super::select::Output;
use super::{Action, At, Binder, check, limits, names};
use crate::join_index::{Definition, Field};
use crate::logical::{Aggregate, AggregateFunction, Columns, JoinKind, Plan};
use crate::rewrite::{prune, push_down};
use crate::{Access, Catalog, Object, Target};

/// Teradata's limit for the two lists of a row-compressed index together.
const COLUMNS_OF_A_TABLE_MAX: usize = 128;

fn fault(at: Position, message: impl Into<String>) -> Error {
    at.error(Code::BadJoinIndex, message.into())
}

/// The definition of a stored index, with new ids from `columns`.
pub(crate) fn definition(
    index: &TableDef,
    catalog: &dyn Catalog,
    columns: &mut Columns,
) -> Result<Definition> {
    let damaged = || Error::new(Code::Damaged, format!("index \"{}\" no longer fits its tables", index.name));
    let derivation = index.derivation.as_ref().ok_or_else(damaged)?;
    let statements = rowhash_sql::parse_in_mode(&derivation.text, derivation.exact)?;
    let written = match &statements[..] {
        [Statement::Define(it)] if let ast::Definition::JoinIndex(written) = &**it => written,
        _ => return Err(damaged()),
    };
    let mut binder = Binder::new(catalog, &[]);
    (binder.access, binder.frozen) = (Access::exempt(catalog), &derivation.sources[..]);
    binder.is_exact = derivation.exact;
    std::mem::swap(&mut binder.columns, columns);
    let bound = binder.index_definition(written);
    std::mem::swap(&mut binder.columns, columns);
    let bound = bound.map_err(|error| error.within(format_args!("in index \"{}\"", index.name)))?;
    let name = &written.table.table.name;
    let types = bound.fields.iter().map(|field| create::storable(columns.data_type(field.column), name).ok());
    if types.eq(index.columns.iter().map(|column| Some(column.data_type))) {
        Ok(bound)
    } else {
        Err(damaged())
    }
}

/// Refuses to treat an index as a table.
pub fn require_table(table: &TableDef) -> Result<()> {
    let Some(index) = &table.derivation else { return Ok(()) };
    let noun = index.noun();
    let hint = format!(
        "Name its base tables, and the optimizer uses it where it helps. DROP {} removes it.",
        noun.to_uppercase()
    );
    Err(Error::new(Code::NotATable, format!("\"{}\" is not a table but a {noun}", table.name)).hint(hint))
}

/// For DROP TABLE and RENAME.
pub(super) fn require_independent(object: &Object) -> Result<()> {
    let Object::Table(table) = object else { return Ok(()) };
    require_table(table).and_then(|()| crate::join_index::require_none_on(table))
}

/// `sources` has the old position of each new column.
pub(super) fn check_alteration(
    old: &TableDef,
    new: &TableDef,
    sources: &[Option<usize>],
    at: Position,
) -> Result<()> {
    if old.derivation.is_some() {
        let rest =
            TableDef { indexes: old.indexes.clone(), subtables_made: old.subtables_made, ..new.clone() };
        let is_allowed = rest == *old && new.indexes.iter().all(|index| !index.unique);
        return if is_allowed { Ok(()) } else { require_table(old).at(at) };
    }
    check_count(new, 0, at)?;
    let is_kept = |name: &String| {
        old.column(name).zip(new.column(name)).is_some_and(|(from, to)| {
            let (before, after) = (&old.columns[from], &new.columns[to]);
            let read_as =
                |column: &ColumnDef| (column.attributes.format.clone(), column.attributes.uppercase);
            sources[to] == Some(from)
                && before.data_type == after.data_type
                && read_as(before) == read_as(after)
        })
    };
    let key = |table: &TableDef| {
        Vec::from_iter(table.primary_index.columns.iter().map(|&at| table.columns[at].name.clone()))
    };
    for index in &old.join_indexes {
        let message = match index.columns.iter().find(|name| !is_kept(name)) {
            Some(name) => format!("column \"{name}\" is used by index \"{}\", and cannot change", index.name),
            None if index.is_hash_index && key(old) != key(new) => {
                format!("the primary index is used by hash index \"{}\", and cannot change", index.name)
            }
            None => continue,
        };
        return Err(at.error(Code::HasJoinIndex, message).hint("Drop that index first."));
    }
    Ok(())
}

fn check_count(table: &TableDef, added: usize, at: Position) -> Result<()> {
    let count = table.indexes.len() + table.join_indexes.len() + added;
    limits::check(count, TableDef::INDEXES_MAX, "secondary, hash and join indexes on a table", at)
}

impl<'a> Binder<'a> {
    /// The index with this name, on which one of `need` is held.
    pub(super) fn join_index(&self, name: &TableName, is_hash_index: bool, need: Rights) -> Result<Object> {
        let object = self.resolve(name, None, |_| need)?;
        let derivation = if let Object::Table(table) = &object { table.derivation.as_ref() } else { None };
        if derivation.is_some_and(|index| index.is_hash_index == is_hash_index) {
            return Ok(object);
        }
        let kind = if is_hash_index { "hash" } else { "join" };
        Err(name.name.at.error(Code::NoSuchIndex, format!("{} is not a {kind} index", name.name)))
    }

    pub(super) fn droppable_join_index(&self, name: &TableName, is_hash_index: bool) -> Result<Object> {
        self.join_index(name, is_hash_index, ANY)?;
        self.join_index(name, is_hash_index, Rights::DROP_TABLE | Rights::INDEX)
    }

    pub(super) fn create_join_index(self, written: &'a ast::JoinIndex) -> Result<Action> {
        let (declared, sources) = (&written.table, RefCell::default());
        let (database, at) = (self.new_home(&declared.table, ObjectKind::Table)?, declared.table.name.at);
        let mut inner = self.apart(&[]);
        inner.sources = Some(&sources);
        let bound = inner.index_definition(written)?;
        let sources: Vec<Source> = sources.take();
        self.check_bases(written, &sources, &bound)?;

        let mut columns = Vec::<ColumnDef>::new();
        for Field { name, column, .. } in &bound.fields {
            let name = Name { text: name.clone(), at };
            if columns.iter().any(|other| names::same(&other.name, &name.text)) {
                return Err(
                    fault(at, format!("the index has two columns named {name}")).hint("Give one an alias.")
                );
            }
            columns.push(ColumnDef {
                attributes: inner.columns.attributes(*column).as_deref().cloned().unwrap_or_default(),
                ..ColumnDef::new(&name.text, create::storable(inner.columns.data_type(*column), &name)?)
            });
        }
        let (is_hash_index, text, exact) = (written.is_hash_index, written.text.clone(), self.exact());
        let mut table = TableDef {
            database,
            derivation: Some(Derivation { is_hash_index, text, exact, sources }),
            primary_index: PrimaryIndex::on(default_key(written, &bound), false),
            ..TableDef::new(&declared.table.name.text, TableKind::Multiset, columns)
        };
        self.set_new_options(&mut table, &declared.options, false)?;
        for level in &declared.partitioning {
            table.partitioning.push(check::stored_level(level, &table)?);
        }
        index::declare(&mut table, declared)?;
        if let Some(order) = &written.order {
            table.clustering = clustering(order, &table)?;
        }
        self.check_storage(written, &table, &bound)?;
        create::validate(&table, at)?;
        super::partition::declare(&mut table).at(at)?;
        Ok(Action::CreateTable { table, if_not_exists: false, statistics_of: None, rows: None })
    }

    fn check_bases(&self, written: &ast::JoinIndex, sources: &[Source], bound: &Definition) -> Result<()> {
        let (at, mut words) = (written.query.at, written.session_words.iter());
        let is_column =
            |word: &Name| sources.iter().flat_map(|it| &it.columns).any(|it| names::same(it, &word.text));
        if let Some(word) = words.find(|word| !is_column(word)) {
            return Err(fault(at, format!("a join index cannot have {}", word.text.to_uppercase())));
        }
        for source in sources {
            let object = self.catalog.object(Some(&source.database), &source.name);
            let Some(object @ Object::Table(table)) = &object else {
                return Err(fault(
                    at,
                    format!("\"{}\" is a view, and only tables can be indexed", source.name),
                ));
            };
            self.access.require(Rights::SELECT, Target::Object(object)).at(at)?;
            self.access.require(Rights::INDEX | Rights::DROP_TABLE, Target::Object(object)).at(at)?;
            check_count(table, 1, at)?;
            let used = bound.positions_in(table.id).len();
            limits::check(used, COLUMNS_OF_A_TABLE_MAX, "columns of one table in a join index", at)?;
            if written.is_hash_index && table.primary_index.origin.is_none() {
                let error = fault(at, "a table with NO PRIMARY INDEX cannot have a hash index");
                return Err(error.hint("Use a join index that selects ROWID."));
            }
        }
        Ok(())
    }

    fn check_storage(&self, written: &ast::JoinIndex, table: &TableDef, bound: &Definition) -> Result<()> {
        let (key, is_plain) = (&table.primary_index, bound.tables().len() == 1 && !bound.is_aggregate());
        let ordered = table.clustering.as_ref().map_or(&[][..], Clustering::columns);
        let partitioned = check::partitioning_columns(table)?;
        let mut placing = key.columns.iter().chain(ordered).chain(&partitioned);
        let message = if key.origin.is_none() && (!is_plain || written.order.is_some()) {
            "only a single-table join index without aggregates or ORDER BY can have NO PRIMARY INDEX"
        } else if key.origin.is_none() && self.exact() && table.partitioning.is_empty() {
            "a join index with NO PRIMARY INDEX needs PARTITION BY COLUMN"
        } else if key.unique && !is_plain {
            "only a single-table join index without aggregates can have a unique primary index"
        } else if key.unique && !ordered.iter().all(|at| key.columns.contains(at)) {
            "a join index with a unique primary index can be ordered only by a column of that"
        } else if table.indexes.iter().any(|index| index.unique) {
            "a join index cannot have a unique secondary index"
        } else if written.order.is_some() && !table.partitioning.is_empty() {
            "a join index cannot have both ORDER BY and PARTITION BY"
        } else if bound.keys().next().is_some() && placing.any(|&at| bound.fields[at].total.is_some()) {
            "an aggregate join index is indexed, ordered and partitioned by its GROUP BY columns"
        } else {
            return Ok(());
        };
        Err(fault(written.table.table.name.at, message))
    }

    fn index_definition(&mut self, written: &'a ast::JoinIndex) -> Result<Definition> {
        let ((plan, outputs), at) = (self.select(&written.query)?.unordered(), written.query.at);
        if let Some(output) = outputs.iter().find(|output| !output.named) {
            return Err(
                fault(at, format!("the column for {} needs a name", output.title)).hint("Give it an alias.")
            );
        }
        let mut bound = match plan {
            Plan::Compute { input, columns } if matches!(*input, Plan::Aggregate { .. }) => {
                self.grouped_fields(*input, &columns, &outputs, at)?
            }
            Plan::Aggregate { .. } => self.grouped_fields(plan, &[], &outputs, at)?,
            rows => Definition {
                rows,
                fields: outputs.iter().map(|it| Field::of(&it.title, it.column)).collect(),
            },
        };
        let is_beyond_indexes = |node: &Plan| match node {
            Plan::Scan { .. } | Plan::Join { kind: JoinKind::Inner | JoinKind::Left, .. } => {
                node.is_volatile()
            }
            Plan::Filter { .. } | Plan::Compute { .. } => node.is_volatile(),
            _ => true,
        };
        if bound.rows.contains(&is_beyond_indexes) {
            return Err(fault(at, "a join index can only join, filter and group tables"));
        }
        let tables = bound.tables();
        if let Some(table) = tables.iter().find(|table| table.lifetime != Lifetime::Permanent) {
            return Err(fault(
                at,
                format!("\"{}\" is temporary, and cannot be in such an index", table.name),
            ));
        }
        if written.is_hash_index
            && let Plan::Scan { table, columns, .. } = &bound.rows
        {
            for &(id, position) in columns.iter().filter(|(_, at)| table.primary_index.columns.contains(at)) {
                if bound.fields.iter().all(|field| field.column != id) {
                    bound.fields.push(Field::of(&table.columns[position].name, id));
                }
            }
        }
        written.row_ids.iter().try_for_each(|item| self.add_row_id(&mut bound, item))?;
        let mut needed = crate::walk::ColumnSet::default();
        if let Some(field) = bound.fields.iter().find(|field| !needed.insert(field.column)) {
            return Err(fault(at, format!("\"{}\" repeats another column of the index", field.name)));
        }
        needed.extend(bound.totals().filter_map(|total| total.argument));
        prune(&mut bound.rows, &mut needed);
        Ok(Definition { rows: push_down(bound.rows, Vec::new()), ..bound })
    }

    /// A row ID is two columns. The first has the row's hash, so an index that is hashed on it lies beside its table.
    fn add_row_id(&mut self, bound: &mut Definition, RowIdItem { table, name }: &RowIdItem) -> Result<()> {
        if bound.is_aggregate() {
            return Err(fault(name.at, "an aggregate join index cannot have ROWID"));
        }
        let is_taken = bound.fields.iter().any(|field| names::same(&field.name, &name.text));
        let title = match table {
            Some(table) if is_taken => format!("{}_{}", table.text, name.text),
            _ => name.text.clone(),
        };
        let titles = [title.clone(), format!("{title}_Uniqueness")];
        let (ids, mut found) = (titles.clone().map(|title| self.columns.add(title, DataType::BigInt)), 0);
        bound.rows.walk_mut(&mut |node| {
            if let Plan::Scan { alias, columns, .. } = node
                && table.as_ref().is_none_or(|table| names::same(&table.text, alias))
                && columns.iter().all(|(_, position)| !ROW_ID.contains(position))
            {
                columns.extend(ids.into_iter().zip(ROW_ID));
                found += 1;
            }
        });
        if found != 1 {
            return Err(fault(name.at, "ROWID must be that of one table of the FROM clause, selected once")
                .hint("Write table.ROWID."));
        }
        bound.fields.extend(titles.iter().zip(ids).map(|(title, id)| Field::of(title, id)));
        Ok(())
    }

    /// COUNT(*) comes first, as in Teradata. Keys that are not selected, and a count of each sum's values, come last.
    fn grouped_fields(
        &mut self,
        plan: Plan,
        computed: &[(ColumnId, Expr)],
        outputs: &[Output],
        at: Position,
    ) -> Result<Definition> {
        let Plan::Aggregate { input, keys, aggregates } = plan else {
            unreachable!("the caller matched one")
        };
        let mut fields = Vec::<Field>::new();
        for Output { column, title, .. } in outputs {
            let own = self.columns.expr(*column);
            let value = computed.iter().find(|(id, _)| id == column).map_or(&own, |(_, expr)| expr);
            // A total is kept exact, whatever type it is given.
            let uncast =
                std::iter::successors(Some(value), |it| matches!(it.op, Op::Cast(_)).then(|| &it.args[0]));
            let inner = uncast.last().and_then(Expr::as_column);
            fields.push(match aggregates.iter().find(|total| Some(total.output) == inner) {
                Some(total) => self.total_field(title, total.function, total.argument, Some(total.output)),
                None if let Some(key) = value.as_column() => Field::of(title, key),
                None => {
                    let message =
                        format!("\"{title}\" is neither a GROUP BY column nor SUM, COUNT, MIN or MAX");
                    return Err(fault(at, message).hint("For AVG select SUM, and queries' AVG is derived."));
                }
            });
        }
        for (&key, place) in keys.iter().zip(1..) {
            if fields.iter().all(|field| field.column != key) {
                fields.push(Field::of(&format!("GroupKey{place}"), key));
            }
        }
        let sums = fields
            .iter()
            .filter(|it| it.total.as_ref().is_some_and(|it| it.function == AggregateFunction::Sum));
        let counted =
            sums.map(|sum| (format!("Count_{}", sum.name), sum.total.as_ref().and_then(|it| it.argument)));
        for (name, argument) in Vec::from_iter(counted.chain([("CountStar".to_owned(), None)])) {
            let found = fields.iter().position(|field| field.is_total(AggregateFunction::Count, argument));
            let place = found.unwrap_or_else(|| {
                fields.push(self.total_field(&name, AggregateFunction::Count, argument, None));
                fields.len() - 1
            });
            if argument.is_none() {
                fields[..=place].rotate_right(1);
            }
        }
        Ok(Definition { rows: *input, fields })
    }

    fn total_field(
        &mut self,
        name: &str,
        function: AggregateFunction,
        argument: Option<ColumnId>,
        written: Option<ColumnId>,
    ) -> Field {
        let data_type = written.map_or(DataType::BigInt, |id| self.columns.data_type(id));
        // No change of a table may fail because a group's sum has outgrown the type that a query would give it.
        let data_type = match data_type.scale().filter(|_| function == AggregateFunction::Sum) {
            Some(scale) => DataType::Decimal { precision: DataType::PRECISION_MAX, scale },
            None => data_type,
        };
        let output = self.columns.add(name, data_type);
        Field {
            total: Some(Aggregate { output, function, argument, distinct: false }),
            ..Field::of(name, output)
        }
    }
}

/// A hash index follows its table's primary index, and a join index its own first column.
fn default_key(written: &ast::JoinIndex, bound: &Definition) -> Vec<usize> {
    match &bound.rows {
        Plan::Scan { table, columns, .. } if written.is_hash_index => {
            let field = |position: &usize| {
                let (id, _) = columns.iter().find(|(_, at)| at == position)?;
                bound.fields.iter().position(|field| field.column == *id)
            };
            table.primary_index.columns.iter().filter_map(field).collect()
        }
        _ => vec![bound.fields.iter().position(|field| field.total.is_none()).unwrap_or(0)],
    }
}

/// `None` for the order that the rows have anyway.
fn clustering(order: &StorageOrder, table: &TableDef) -> Result<Option<Clustering>> {
    let (key, at) = (&table.primary_index.columns, order.at);
    let places = if order.columns.is_empty() { key.clone() } else { index::places(&order.columns, table)? };
    if order.by_hash {
        return Ok((places != *key).then_some(Clustering::Hash(places)));
    }
    let [place] = places[..] else {
        return Err(at.error(Code::BadOrderingColumn, "ORDER BY VALUES takes one column"));
    };
    let (by_values, key) =
        (KeyOrder { by_hash: false, column: None }, Key::new(KeyKind::Index, None, Vec::new(), at));
    index::order(&by_values, &[place], &key, table).map(|_| Some(Clustering::Values(place)))
}
