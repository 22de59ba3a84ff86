//! What a name in an expression refers to.
//!
//! Invariant: as in Teradata, a select-list alias can be used in any clause of its SELECT, but a real
//! column of the same name wins. Columns, and then aliases, are sought from the innermost SELECT outwards.

use rowhash_core::exact::Departure;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, ColumnId, Error, Result};
use rowhash_expr::Expr;
use rowhash_sql::ast::{self, Name, Position, SelectItem, TableExpr, TableName};

use super::Binder;
use super::aggregate::Aggregates;
use super::names::{self, Found, NameIndex};
use super::select::{LastRound, With};
use super::subquery::Subquery;
use crate::logical::Plan;
use crate::walk::ColumnSet;

/// Columns that every table has in Teradata.
const DERIVED_COLUMNS: &str = "ROWID";

/// The state of one SELECT while it is bound.
#[derive(Default)]
pub struct Block<'a> {
    pub with: With<'a>,
    /// As written, for errors to tell a table that is out of sight from one that is missing.
    pub from: &'a [TableExpr],
    /// As written, for ON to find the aliases before the items are declared.
    pub select_list: &'a [SelectItem],
    pub last_round: Option<LastRound<'a>>,
    /// If set, collects the tables that are named but are not in FROM, to be joined in.
    pub implicit: Option<Vec<Plan>>,
    pub relations: Vec<Relation>,
    /// How many of `relations` are out of sight. ON sees only its own join, a derived table nothing.
    pub hidden: usize,
    /// The columns of all the relations, and the aggregates, windows and subqueries that a subquery uses.
    pub inputs: ColumnSet,
    pub items: Vec<Item<'a>>,
    pub aliases: NameIndex,
    /// The part being bound, if no aggregate may stand in it.
    pub bars_aggregates: Option<&'static str>,
    pub aggregates: Aggregates,
    /// The part being bound, if no window function may stand in it though an aggregate may.
    pub bars_windows: Option<&'static str>,
    pub windows: super::window::Windows,
    pub group_keys: Vec<Expr>,
    /// The column that stands for each GROUPING, and the place of its key.
    pub groupings: Vec<(ColumnId, usize)>,
    pub sample_id: Option<ColumnId>,
    pub has_subqueries: bool,
    /// Bound, but not yet joined to the plan.
    pub subqueries: Vec<Subquery>,
    /// The columns of this block that the subquery being bound has used.
    pub correlated: Vec<ColumnId>,
    /// If set, collects where each of its columns is named.
    pub mentions: Option<Vec<(Position, ColumnId)>>,
}

/// A table of a FROM clause.
pub struct Relation {
    /// Empty for a derived table that has none.
    pub name: String,
    /// The table's own name, for a hint when it is used in place of the alias.
    pub table: Option<String>,
    pub columns: Vec<(String, ColumnId)>,
    pub index: NameIndex,
    /// Set if `name` is that of a table or view, and no alias.
    pub database: Option<String>,
    /// Joined in without being in FROM.
    pub implicit: bool,
    /// The places of the columns that USING has replaced, which only a qualified name reaches.
    pub merged: Vec<usize>,
    pub stored: Option<super::derived::Stored>,
}

/// One column of the select list, after `*` is expanded.
pub struct Item<'a> {
    pub value: ItemValue<'a>,
    pub title: String,
    /// Whether the title is an alias or a column's name, rather than the text of an expression.
    pub named: bool,
    pub aliased: bool,
    pub at: Position,
}

pub enum ItemValue<'a> {
    /// Bound afresh at each use, so that each has its own subqueries.
    Written(&'a ast::Expr),
    /// Being bound, so a use now would be circular.
    InProgress,
    /// A column of `*`, or a key of GROUP BY.
    Fixed(Expr),
}

impl Relation {
    pub fn new(name: String, table: Option<String>, columns: Vec<(String, ColumnId)>) -> Self {
        let index = NameIndex::of(columns.iter().map(|(name, _)| &**name));
        Self {
            name,
            table,
            columns,
            index,
            database: None,
            implicit: false,
            merged: Vec::new(),
            stored: None,
        }
    }

    pub fn place(&self, name: &Name) -> Result<Option<usize>> {
        match self.index.find(&name.text) {
            Some(Found::One(place)) => Ok(Some(place)),
            Some(Found::Several) => Err(ambiguous(name)),
            None => Ok(None),
        }
    }

    /// The columns that it gives to a bare `*`.
    pub fn starred(&self) -> impl Iterator<Item = &(String, ColumnId)> {
        let columns = self.columns.iter().enumerate();
        columns.filter(|(place, _)| !self.implicit && !self.merged.contains(place)).map(|(_, column)| column)
    }

    fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(name, _)| &**name)
    }
}

impl Block<'_> {
    pub fn visible(&self) -> &[Relation] {
        &self.relations[self.hidden..]
    }

    pub fn relation(&self, name: &Name) -> Option<&Relation> {
        self.visible().iter().find(|relation| names::same(&relation.name, &name.text))
    }

    /// The real column that an unqualified name means in this block.
    pub fn column(&self, name: &Name) -> Result<Option<ColumnId>> {
        let visible = self.visible();
        Ok(find_column(visible, name)?.map(|(relation, place)| visible[relation].columns[place].1))
    }

    /// The place among the relations of the one that a column's qualifier means.
    fn qualifier(&self, table: &TableName, default_database: &str) -> Result<Option<usize>> {
        let is_in = |place: &usize, database: &str| {
            self.relations[*place].database.as_ref().is_some_and(|own| names::same(own, database))
        };
        let mut named = (self.hidden..self.relations.len())
            .filter(|&place| names::same(&self.relations[place].name, &table.name.text));
        match &table.database {
            Some(database) => Ok(named.find(|place| is_in(place, &database.text))),
            None if named.clone().nth(1).is_none() => Ok(named.next()),
            None => named.find(|place| is_in(place, default_database)).map(Some).ok_or_else(|| {
                let message = format!("the FROM clause has tables named {} in two databases", table.name);
                table.name.at.error(Code::AmbiguousColumn, message).hint("Write the database before it.")
            }),
        }
    }
}

/// The place of the relation that has a column of this name, and the column's place in it. The tables
/// of FROM come before any that is joined in.
pub fn find_column(relations: &[Relation], name: &Name) -> Result<Option<(usize, usize)>> {
    let mut found: Option<(usize, usize)> = None;
    for (index, relation) in relations.iter().enumerate() {
        let Some(place) = relation.place(name)?.filter(|place| !relation.merged.contains(place)) else {
            continue;
        };
        match found.map(|(first, _)| &relations[first]) {
            None => found = Some((index, place)),
            Some(first) if relation.implicit && !first.implicit => {}
            Some(first) if first.name.is_empty() || relation.name.is_empty() => return Err(ambiguous(name)),
            Some(first) => {
                let (first, second, column) = (&first.name, &relation.name, &name.text);
                return Err(ambiguous(name).hint(format!("Write {first}.{column} or {second}.{column}.")));
            }
        }
    }
    Ok(found)
}

pub fn ambiguous(name: &Name) -> Error {
    name.at.error(Code::AmbiguousColumn, format!("column {name} is ambiguous"))
}

impl Binder<'_> {
    /// Whether the column belongs to a SELECT that encloses this one.
    pub(super) fn is_outer(&self, id: ColumnId) -> bool {
        self.blocks.iter().rev().skip(1).any(|block| block.inputs.contains(&id))
    }

    /// The level and place of the relation that `table` means. In exact mode it may be joined in first.
    pub(super) fn named_relation(&mut self, table: &TableName) -> Result<(usize, usize)> {
        let default_database = self.view_database.as_ref().unwrap_or(&self.catalog.session().database);
        for (level, block) in self.blocks.iter().enumerate().rev() {
            if let Some(place) = block.qualifier(table, default_database)? {
                return Ok((level, place));
            }
        }
        if !(self.exact() && self.block().implicit.is_some()) {
            return Err(self.not_in_from(table));
        }
        self.add_implicit(table)?;
        Ok((self.blocks.len() - 1, self.block().relations.len() - 1))
    }

    pub(super) fn qualified_column(&mut self, table: &TableName, name: &Name) -> Result<Expr> {
        if let Some(locals) =
            self.locals.filter(|locals| table.database.is_none() && locals.has_label(&table.name))
            && self.blocks.iter().all(|block| block.relation(&table.name).is_none())
        {
            match self.local(Some(&table.name), name) {
                Some(variable) => return Ok(variable),
                None if !self.exact() => return Err(locals.missing("column or variable", name)),
                None => {}
            }
        }
        let (level, place) = self.named_relation(table)?;
        if self.blocks[level].relations[place].place(name)?.is_none()
            && let Some(derived) = self.derived_column(level, place, name)?
        {
            return Ok(derived);
        }
        let block = &self.blocks[level];
        let relation = &block.relations[place];
        let Some(place) = relation.place(name)? else {
            // Teradata tries the aliases next. In ON that would turn a slip into a product join.
            if let Some(found @ Found::One(place)) = block.aliases.find(&name.text)
                && table.database.is_none()
                && block.bars_aggregates != Some("ON")
                && !matches!(block.items[place].value, ItemValue::InProgress)
                && block.relations.iter().all(|other| other.index.find(&name.text).is_none())
            {
                return self.alias(level, found, name);
            }
            let message = format!("table {} has no column {name}", table.name);
            let error = name.at.error(Code::NoSuchQualifiedColumn, message);
            return Err(derived_column(name).unwrap_or(names::with_nearest(
                error,
                name,
                relation.column_names(),
            )));
        };
        let id = relation.columns[place].1;
        self.require_readable(id, name.at)?;
        Ok(self.use_column(level, id, name.at))
    }

    pub(super) fn column_or_alias(&mut self, name: &Name) -> Result<Expr> {
        self.find_column_or_alias(name)?.ok_or_else(|| self.no_such_column(name))
    }

    pub(super) fn find_column_or_alias(&mut self, name: &Name) -> Result<Option<Expr>> {
        if let Some((level, id)) = self.real_column(name)? {
            self.require_readable(id, name.at)?;
            return Ok(Some(self.use_column(level, id, name.at)));
        }
        let mut levels = self.blocks.iter().enumerate().rev();
        let alias = levels.find_map(|(level, block)| Some((level, block.aliases.find(&name.text)?)));
        let is_usable = |(level, found): (usize, Found)| {
            let Found::One(place) = found else { return false };
            let item = &self.blocks[level].items[place];
            item.aliased && !matches!(item.value, ItemValue::InProgress)
        };
        if let Some(variable) = self.local(None, name).filter(|_| !alias.is_some_and(is_usable)) {
            return Ok(Some(variable));
        }
        match alias {
            // A bare derived column is its own title, and no alias.
            Some((level, Found::One(place)))
                if !self.blocks[level].items[place].aliased
                    && super::partition::level_named(&name.text).is_some() =>
            {
                self.bare_derived_column(name)
            }
            Some((level, found)) => self.alias(level, found, name).map(Some),
            None if super::partition::level_named(&name.text).is_some() => self.bare_derived_column(name),
            None => self.sample_id(name)?.map_or_else(|| self.built_in(name), |id| Ok(Some(id))),
        }
    }

    fn alias(&mut self, level: usize, found: Found, name: &Name) -> Result<Expr> {
        match found {
            Found::One(place) if level + 1 == self.blocks.len() => self.item(place, name.at),
            Found::One(place) => self.outer_value(level, name.at, |binder| binder.item(place, name.at)),
            Found::Several => Err(ambiguous(name)),
        }
    }

    /// Binds a value as if it stood in the enclosing SELECT at `level`, for a use of it in a subquery.
    pub(super) fn outer_value(
        &mut self,
        level: usize,
        at: Position,
        bind: impl FnOnce(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let inner_blocks = self.blocks.split_off(level + 1);
        // A subquery in the value must not take these for its own.
        let correlated = std::mem::take(&mut self.block().correlated);
        let value = bind(self)?;
        self.block().correlated = correlated;
        self.blocks.extend(inner_blocks);
        for id in value.columns() {
            let owner = self.level_of(id).unwrap_or(level);
            self.blocks[owner].inputs.insert(id);
            self.use_column(owner, id, at);
        }
        Ok(value)
    }

    pub(super) fn level_of(&self, id: ColumnId) -> Option<usize> {
        self.blocks.iter().position(|block| block.inputs.contains(&id))
    }

    /// The level of the nearest block with such a column, and the column.
    fn real_column(&self, name: &Name) -> Result<Option<(usize, ColumnId)>> {
        for (level, block) in self.blocks.iter().enumerate().rev() {
            if let Some(id) = block.column(name)? {
                return Ok(Some((level, id)));
            }
        }
        Ok(None)
    }

    pub(super) fn use_column(&mut self, level: usize, id: ColumnId, at: Position) -> Expr {
        if let Some(mentions) = &mut self.blocks[level].mentions {
            mentions.push((at, id));
        }
        if level + 1 < self.blocks.len() {
            self.blocks[level].correlated.push(id);
        }
        self.columns.expr(id)
    }

    /// The value of the select item at `place`, for a use of it at `at`.
    pub(super) fn item(&mut self, place: usize, at: Position) -> Result<Expr> {
        let value = std::mem::replace(&mut self.block().items[place].value, ItemValue::InProgress);
        let expr = match &value {
            ItemValue::Written(written) => self.expr(written),
            ItemValue::Fixed(expr) => self.spent.copy(expr, at),
            ItemValue::InProgress => {
                let title = &self.block().items[place].title;
                let message =
                    format!("column \"{title}\" does not exist, and an alias cannot be defined by itself");
                Err(at.error(Code::NoSuchColumn, message))
            }
        }?;
        self.block().items[place].value = value;
        Ok(expr)
    }

    fn no_such_column(&self, name: &Name) -> Error {
        if let Some(error) = derived_column(name) {
            return error;
        }
        if let Some(block) = self.blocks.last().filter(|block| block.bars_aggregates == Some("ON"))
            && block.relations.iter().any(|relation| relation.index.find(&name.text).is_some())
        {
            return outside_join(name.at, format!("column {name}"));
        }
        let columns = self.blocks.iter().rev().flat_map(Block::visible).flat_map(Relation::column_names);
        let aliases = self.blocks.last().into_iter().flat_map(|block| {
            block.items.iter().map(|item| &*item.title).filter(|title| block.aliases.find(title).is_some())
        });
        let absent = || name.at.error(Code::NoSuchColumn, format!("column {name} does not exist"));
        let error = self.locals.map_or_else(absent, |locals| locals.missing("column or variable", name));
        names::with_nearest(error, name, columns.chain(aliases))
    }

    fn not_in_from(&self, written: &TableName) -> Error {
        let table = &written.name;
        let is_it = |name: &String| names::same(name, &table.text);
        let relations = || self.blocks.iter().rev().flat_map(|block| &block.relations);
        if let Some(block) = self.blocks.last().filter(|block| block.bars_aggregates == Some("ON")) {
            let mut listed =
                block.from.iter().flat_map(TableExpr::leaves).filter_map(|(leaf, _)| leaf.name());
            if block.relation(table).is_none() && listed.any(|name| is_it(&name.text)) {
                return outside_join(table.at, format!("table {table}"));
            }
        }
        let error = table.at.error(Code::NoSuchObject, format!("table {table} is not in the FROM clause"));
        let (exists, exact) = (self.object(written, Rights::SELECT).is_ok(), Departure::ImplicitJoin.hint());
        let joinable = exists && self.blocks.last().is_some_and(|block| block.implicit.is_some());
        let hint = |own: String| if joinable { format!("{own} {exact}") } else { own };
        if let Some(database) = written.database.as_ref().filter(|_| relations().any(|r| is_it(&r.name))) {
            error.hint(hint(format!("The one there is not that of database {database}.")))
        } else if relations().any(|relation| is_it(&relation.name)) {
            table.at.error(Code::NoSuchObject, format!("table {table} cannot be used here")).hint(
                "A derived table sees none of the tables beside it, and the INSERT of a MERGE only the source.",
            )
        } else if let Some(aliased) = relations().find(|relation| relation.table.as_ref().is_some_and(is_it))
        {
            error.hint(hint(format!("Use its alias, \"{}\".", aliased.name)))
        } else if joinable {
            error.hint(hint("Add it there.".into()))
        } else {
            names::with_nearest(error, table, relations().map(|relation| &*relation.name))
        }
    }
}

fn derived_column(name: &Name) -> Option<Error> {
    let word = DERIVED_COLUMNS.split(' ').find(|word| names::same(word, &name.text))?;
    Some(name.at.unsupported(&format!("the derived column {word}")))
}

fn outside_join(at: Position, what: String) -> Error {
    at.error(Code::BadOnCondition, format!("{what} cannot be used in this ON"))
        .hint("ON sees only the tables of its own join. JOIN binds tighter than a comma.")
}
