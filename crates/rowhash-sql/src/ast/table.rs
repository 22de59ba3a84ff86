//! CREATE TABLE and ALTER TABLE. CREATE INDEX and DROP INDEX are alterations too.

use rowhash_core::table::{Enforcement, TableOption};
use rowhash_core::{Lifetime, TableKind};

use super::*;

#[derive(Debug)]
pub struct CreateTable {
    pub table: TableName,
    pub if_not_exists: bool,
    /// `None` if neither SET nor MULTISET is written.
    pub kind: Option<TableKind>,
    pub lifetime: Lifetime,
    pub is_trace: bool,
    pub options: TableOptions,
    pub elements: Elements,
    pub partitioning: Vec<PartitionLevel>,
    pub copy: Option<TableCopy>,
}

#[derive(Debug, Default)]
pub struct TableOptions {
    /// The last on each subject, MAP too.
    pub written: Vec<TableOption>,
    pub map: Option<MapChoice>,
}

/// `MAP = map [COLOCATE USING colocation]`.
#[derive(Debug)]
pub struct MapChoice {
    pub map: Name,
    pub colocation: Option<Name>,
}

/// What CREATE TABLE declares, or ALTER TABLE adds. Each list is in the order written, whether on a
/// column, among the columns or after them.
#[derive(Debug, Default)]
pub struct Elements {
    pub columns: Vec<ColumnDefinition>,
    pub keys: Vec<Key>,
    pub checks: Vec<Check>,
    pub references: Vec<Reference>,
}

/// `AS source WITH [NO] DATA`.
#[derive(Debug)]
pub struct TableCopy {
    pub source: CopySource,
    pub with_data: bool,
    pub with_statistics: bool,
}

#[derive(Debug)]
pub enum CopySource {
    Table(TableName),
    Query(Box<Query>),
}

/// Whatever is `None` is left as the source of a copy, or the column being altered, has it.
#[derive(Debug)]
pub struct ColumnDefinition {
    pub name: Name,
    pub phrases: Phrases,
    pub nullable: Option<bool>,
    pub default: Option<DefaultPhrase>,
    pub identity: Option<IdentityPhrase>,
    pub compress: Option<Compress>,
}

#[derive(Debug)]
pub enum DefaultPhrase {
    Literal(Expr),
    /// As written. Its value may differ from one request to the next.
    Function(String),
    /// WITH DEFAULT.
    OfType,
}

#[derive(Debug)]
pub struct IdentityPhrase {
    pub always: bool,
    pub start: Option<i128>,
    pub increment: Option<i128>,
    pub min: Option<i128>,
    pub max: Option<i128>,
    pub cycle: bool,
    pub at: Position,
}

#[derive(Debug)]
pub enum Compress {
    No,
    /// `text` is all that follows COMPRESS.
    Values {
        text: String,
        values: Vec<Expr>,
    },
}

/// An expression over one row, which the catalog keeps as text. It has no subquery or parameter.
#[derive(Debug)]
pub struct RowExpression {
    pub text: String,
    pub at: Position,
    /// Words such as USER, which are allowed only as the names of columns.
    pub session_words: Vec<Name>,
}

#[derive(Debug)]
pub struct Check {
    pub name: Option<Name>,
    pub condition: RowExpression,
}

#[derive(Debug)]
pub struct PartitionLevel {
    /// For a COLUMN level, its text.
    pub expression: RowExpression,
    pub by_column: bool,
    pub spare: Option<u64>,
}

/// A foreign key.
#[derive(Debug)]
pub struct Reference {
    pub name: Option<Name>,
    pub columns: Vec<Name>,
    pub parent: TableName,
    /// Empty for the parent's primary key.
    pub parent_columns: Vec<Name>,
    pub enforcement: Enforcement,
}

#[derive(Debug)]
pub enum Alteration {
    Options(TableOptions),
    Placement(Placement),
    /// A column that the table already has takes the attributes given.
    Add(Elements),
    DropColumn(Name),
    DropIdentity(Name),
    DropConstraint(Name),
    /// Every CHECK that has no name.
    DropChecks,
    DropReference(Reference),
    /// By its name if it has one, and otherwise by its columns.
    DropIndex(Key),
    Ranges(RangeChanges),
    RenameColumn {
        from: Name,
        to: Name,
    },
}

/// MODIFY with DROP RANGE and ADD RANGE.
#[derive(Debug)]
pub struct RangeChanges {
    /// The primary index's columns, if they are repeated.
    pub index: Vec<Name>,
    pub levels: Vec<LevelChange>,
    pub orphans: Orphans,
}

#[derive(Debug)]
pub struct LevelChange {
    /// From 1.
    pub level: usize,
    pub dropped: super::RangeList,
    /// DROP RANGE WHERE.
    pub dropped_where: Option<super::Expr>,
    pub added: super::RangeList,
    pub at: Position,
}

/// What becomes of the rows that are left without a partition.
#[derive(Debug)]
pub enum Orphans {
    Refused,
    Deleted,
    Saved(TableName),
}

/// MODIFY of the primary index, the partitioning or both. Whatever is `None` stays as it is.
#[derive(Debug)]
pub struct Placement {
    /// `PrimaryIndex`, `PrimaryAmp` or `NoPrimaryIndex`.
    pub kind: Option<KeyKind>,
    pub unique: Option<bool>,
    /// `Some(None)` for NOT NAMED.
    pub name: Option<Option<Name>>,
    /// Empty to keep them.
    pub columns: Vec<Name>,
    /// Empty for NOT PARTITIONED.
    pub partitioning: Option<Vec<PartitionLevel>>,
    pub at: Position,
}

/// An index, or a constraint that needs one.
#[derive(Debug)]
pub struct Key {
    pub kind: KeyKind,
    pub name: Option<Name>,
    pub columns: Vec<Name>,
    /// INDEX ALL.
    pub all: bool,
    pub order: Option<KeyOrder>,
    pub at: Position,
}

#[derive(Debug)]
pub struct KeyOrder {
    pub by_hash: bool,
    /// `None` for the index's first column.
    pub column: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    PrimaryIndex,
    UniquePrimaryIndex,
    PrimaryAmp,
    NoPrimaryIndex,
    PrimaryKey,
    Unique,
    Index,
    UniqueIndex,
}

impl CreateTable {
    /// With nothing declared yet.
    pub fn new(table: TableName, kind: Option<TableKind>, lifetime: Lifetime) -> Self {
        let (options, elements, partitioning) = Default::default();
        Self {
            table,
            if_not_exists: false,
            kind,
            lifetime,
            is_trace: false,
            options,
            elements,
            partitioning,
            copy: None,
        }
    }
}

impl Key {
    pub fn new(kind: KeyKind, name: Option<Name>, columns: Vec<Name>, at: Position) -> Self {
        Self { kind, name, columns, all: false, order: None, at }
    }
}
