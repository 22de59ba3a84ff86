//! What the catalog knows of a table.

use serde::{Deserialize, Serialize};

use crate::join_index::{Dependent, Derivation};
use crate::object::{DBC, Notes};
use crate::{Bounds, Clustering, Collation, DataType, Sparse, Value};

/// Names a table for life; a dropped table's id is not used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub u64);

impl TableId {
    /// A table's id fits below this bit. The bits above number its subtables from 1.
    const SUBTABLE_SHIFT: u32 = 40;
    pub const SUBTABLES_MAX: u32 = (1 << (u64::BITS - Self::SUBTABLE_SHIFT)) - 1;

    /// Whether it names the hidden rows of an index, which only the AMPs know as a table.
    pub fn is_subtable(self) -> bool {
        self.0 >> Self::SUBTABLE_SHIFT != 0
    }

    /// The table that a subtable belongs to, or else itself.
    pub fn base(self) -> Self {
        Self(self.0 & ((1 << Self::SUBTABLE_SHIFT) - 1))
    }
}

/// Among the positions of a table's columns, a BIGINT: the [number](crate::hash::key_of) that has the row's hash.
/// Rows that are hashed on it therefore lie beside that row.
pub const ROW_KEY: usize = usize::MAX - 1;
/// The same for the uniqueness value, which tells the rows of one hash apart.
pub const ROW_UNIQUENESS: usize = usize::MAX - 2;
/// Together they name a row, through compaction and on every copy of its AMP.
pub const ROW_ID: [usize; 2] = [ROW_KEY, ROW_UNIQUENESS];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDef {
    pub id: TableId,
    pub database: String,
    pub name: String,
    pub kind: TableKind,
    pub lifetime: Lifetime,
    /// A global temporary table in which SET SESSION FUNCTION TRACE can have the steps recorded.
    pub is_trace: bool,
    pub columns: Vec<ColumnDef>,
    pub primary_index: PrimaryIndex,
    /// In the order of their numbers.
    pub indexes: Vec<SecondaryIndex>,
    /// How many subtables it has ever had, so that none takes the id of an earlier one.
    pub subtables_made: u32,
    pub partitioning: Vec<PartitionLevel>,
    /// What divides each AMP's rows into bands. PARTITION BY implies it.
    pub clustering: Option<Clustering>,
    pub checks: Vec<Check>,
    pub references: Vec<Reference>,
    /// Set if it is a join index or hash index.
    pub derivation: Option<Derivation>,
    /// Those that are defined on it, and its hash indexes.
    pub join_indexes: Vec<Dependent>,
    /// `None` if its rows are on all AMPs.
    pub sparse: Option<Sparse>,
    /// Those that were declared. Only FALLBACK has an effect. A sparse map is not among them.
    pub options: Vec<TableOption>,
    pub notes: Notes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lifetime {
    Permanent,
    /// The definition and the rows belong to one session.
    Volatile {
        preserves_rows: bool,
    },
    /// The definition is shared, and each session has rows of its own.
    GlobalTemporary {
        preserves_rows: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableKind {
    /// Declared SET: a bulk insert drops duplicate rows.
    Set,
    /// SET because nothing was declared: a duplicate row is an error, since nobody asked to lose it.
    SetByDefault,
    Multiset,
}

impl TableKind {
    /// Whether a bulk insert leaves duplicate rows out, in a session that is `exact` or not.
    pub fn drops_duplicates(self, exact: bool) -> bool {
        self == Self::Set || self == Self::SetByDefault && exact
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDef {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    /// What a row gets when it gives no value. Without one it gets NULL.
    pub default: Option<ColumnDefault>,
    pub identity: Option<Identity>,
    /// What follows COMPRESS, as it was written; empty if nothing does. It has no effect.
    pub compress: Option<String>,
    pub attributes: Attributes,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ColumnDefault {
    /// In the column's type. It is not NULL.
    Value(Value),
    /// SQL that each request evaluates anew, such as `CURRENT_TIMESTAMP(0)` or `USER`.
    Function(String),
}

/// GENERATED ... AS IDENTITY. A table has at most one such column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// ALWAYS replaces a value that is given; BY DEFAULT replaces only a NULL.
    pub always: bool,
    pub start: i64,
    /// Not 0.
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cycle: bool,
    /// Names the count of values drawn: the table's first id, which ALTER TABLE may since have replaced.
    pub counter: TableId,
}

/// What goes with a value besides its type. It follows a column through derived tables and views.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    /// The FORMAT phrase, which governs conversion to and from text.
    pub format: Option<String>,
    pub title: Option<String>,
    /// `None` if none was declared, which holds all of Unicode.
    pub character_set: Option<CharacterSet>,
    pub uppercase: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CharacterSet {
    Latin,
    Unicode,
}

impl ColumnDef {
    /// A nullable column with no default.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type,
            nullable: true,
            default: None,
            identity: None,
            compress: None,
            attributes: Attributes::default(),
            comment: None,
        }
    }
}

/// A CHECK constraint. A row breaks it only if the condition is false, not if it is unknown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub name: Option<String>,
    /// The condition as it was written.
    pub sql: String,
}

/// The columns whose hash places a row. With NO PRIMARY INDEX there are none, and a row's hash is
/// [drawn](crate::Arrivals) as it arrives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrimaryIndex {
    /// Positions in [`TableDef::columns`].
    pub columns: Vec<usize>,
    pub unique: bool,
    /// Of the index, or of the constraint that it came from.
    pub name: Option<String>,
    /// `None` for NO PRIMARY INDEX.
    pub origin: Option<IndexOrigin>,
    /// PRIMARY AMP: an AMP keeps its rows in segments of those that came together, not in one run by hash.
    pub is_amp_only: bool,
}

/// How an index was declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexOrigin {
    /// By an index clause, or by default.
    Index,
    PrimaryKey,
    Unique,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecondaryIndex {
    /// Teradata's index number: 4, 8, and so on.
    pub number: u16,
    /// Of the index, or of the constraint that it came from.
    pub name: Option<String>,
    pub origin: IndexOrigin,
    /// Positions in [`TableDef::columns`].
    pub columns: Vec<usize>,
    /// Which of the table's subtables holds its entries.
    pub subtable: u32,
    pub unique: bool,
    /// INDEX ALL.
    pub all: bool,
    pub order: Option<IndexOrder>,
}

impl SecondaryIndex {
    /// The positions in the table of an entry's columns.
    pub fn entry_columns(&self) -> Vec<usize> {
        [&self.columns[..], &ROW_ID].concat()
    }
}

/// The row hash of a table that is locked for an entry of its unique index. The index's number changes bits below the
/// bucket, so that the lock is on the entry's own AMP but is not that of the row whose primary index has that value.
pub fn entry_lock(hash: u32, index_number: u16) -> u32 {
    hash ^ u32::from(index_number)
}

/// ORDER BY in a non-unique index, with a position in [`TableDef::columns`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexOrder {
    Values(usize),
    Hash(usize),
}

/// One level of PARTITION BY. A row that has no partition is refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionLevel {
    /// As it was written: an expression, or else COLUMN and what follows it.
    pub sql: String,
    pub by_column: bool,
    /// The number after ADD.
    pub spare: Option<u64>,
}

/// FOREIGN KEY ... REFERENCES.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub name: Option<String>,
    /// Positions in [`TableDef::columns`].
    pub columns: Vec<usize>,
    pub parent_database: String,
    pub parent: String,
    /// One for each of `columns`.
    pub parent_columns: Vec<String>,
    pub enforcement: Enforcement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enforcement {
    Standard,
    /// It differs from `Standard` only in its error number.
    Batch,
    /// A promise that nothing tests.
    Soft,
}

impl Enforcement {
    /// The words that declare it.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Standard => "REFERENCES",
            Self::Batch => "REFERENCES WITH CHECK OPTION",
            Self::Soft => "REFERENCES WITH NO CHECK OPTION",
        }
    }
}

/// An option that tunes Teradata's disks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableOption {
    /// What it sets: FALLBACK, BEFORE JOURNAL, AFTER JOURNAL, JOURNAL TABLE, LOG, CHECKSUM, FREESPACE,
    /// MERGEBLOCKRATIO, DATABLOCKSIZE, BLOCKCOMPRESSION and its kin, MAP or ISOLATED LOADING.
    pub subject: String,
    /// All of it, such as `NO FALLBACK` or `CHECKSUM = DEFAULT`.
    pub sql: String,
}

impl TableOption {
    pub fn fallback(is_on: bool) -> Self {
        Self { subject: "FALLBACK".into(), sql: if is_on { "FALLBACK" } else { "NO FALLBACK" }.into() }
    }
}

impl PrimaryIndex {
    /// An index clause with no name.
    pub fn on(columns: Vec<usize>, unique: bool) -> Self {
        Self { columns, unique, name: None, origin: Some(IndexOrigin::Index), is_amp_only: false }
    }

    /// NO PRIMARY INDEX.
    pub fn none() -> Self {
        Self { origin: None, ..Self::on(Vec::new(), false) }
    }
}

impl TableDef {
    pub const COLUMNS_MAX: usize = 2048;
    pub const INDEX_COLUMNS_MAX: usize = 64;
    pub const INDEXES_MAX: usize = 32;

    /// A permanent table in DBC with a non-unique primary index on its first column. It gets its id
    /// when it is created.
    pub fn new(name: impl Into<String>, kind: TableKind, columns: Vec<ColumnDef>) -> Self {
        Self {
            id: TableId(0),
            database: DBC.into(),
            name: name.into(),
            kind,
            lifetime: Lifetime::Permanent,
            is_trace: false,
            columns,
            primary_index: PrimaryIndex::on(vec![0], false),
            indexes: Vec::new(),
            subtables_made: 0,
            partitioning: Vec::new(),
            clustering: None,
            checks: Vec::new(),
            references: Vec::new(),
            derivation: None,
            join_indexes: Vec::new(),
            sparse: None,
            options: Vec::new(),
            notes: Notes::default(),
        }
    }

    /// NO PRIMARY INDEX.
    pub fn has_no_index(&self) -> bool {
        self.primary_index.columns.is_empty()
    }

    /// Whether rows that came together are stored together.
    pub fn keeps_arrival_order(&self) -> bool {
        self.has_no_index() || self.primary_index.is_amp_only
    }

    /// Whether each segment is a stretch of rows that came together, sorted by hash on its own.
    pub fn is_in_stretches(&self) -> bool {
        self.primary_index.is_amp_only && self.clustering.is_none()
    }

    /// Whether its rows have a second copy wherever there is a second node. That is the default.
    pub fn has_fallback(&self) -> bool {
        self.declared_fallback().unwrap_or(true)
    }

    pub fn declared_fallback(&self) -> Option<bool> {
        let declared = self.options.iter().find(|option| option.subject == "FALLBACK")?;
        Some(!declared.sql.starts_with("NO"))
    }

    /// What SHOW TABLE and the dictionary say. The default counts only where a second node can hold the rows.
    pub fn shows_fallback(&self, is_cluster: bool) -> bool {
        self.declared_fallback().unwrap_or(is_cluster && self.lifetime == Lifetime::Permanent)
    }

    #[must_use]
    pub fn with_id(mut self, id: TableId) -> Self {
        let identities = self.columns.iter_mut().flat_map(|column| &mut column.identity);
        identities.filter(|identity| identity.counter == TableId(0)).for_each(|it| it.counter = id);
        Self { id, ..self }
    }

    pub fn enforced_references(&self) -> impl Iterator<Item = &Reference> {
        self.references.iter().filter(|reference| reference.enforcement != Enforcement::Soft)
    }

    /// The identity column's position and rule.
    pub fn identity(&self) -> Option<(usize, Identity)> {
        self.columns.iter().enumerate().find_map(|(position, column)| Some((position, column.identity?)))
    }

    /// Each secondary index, and the hidden table that holds its entries.
    pub fn subtables(&self) -> impl Iterator<Item = (&SecondaryIndex, Self)> {
        self.indexes.iter().map(|index| (index, self.subtable(index)))
    }

    pub fn subtable_id(&self, index: &SecondaryIndex) -> TableId {
        TableId(self.id.0 | u64::from(index.subtable) << TableId::SUBTABLE_SHIFT)
    }

    /// An entry is a row's indexed values and then its [`ROW_ID`]. That of a unique index is hashed on the values,
    /// and any other lies beside its row, in a band of like values.
    pub fn subtable(&self, index: &SecondaryIndex) -> Self {
        let key = index.columns.iter().map(|&position| &self.columns[position]);
        let key = key.map(|column| ColumnDef::new(&column.name, column.data_type));
        let row_id = ["ROWKEY", "UNIQUENESS"].map(|name| ColumnDef::new(name, DataType::BigInt));
        let count = index.columns.len();
        let hashed = if index.unique { (0..count).collect() } else { vec![count] };
        let place = |column| index.columns.iter().position(|&own| own == column).expect("it is in the index");
        let clustering = match index.order {
            Some(IndexOrder::Values(column)) => Clustering::Values(place(column)),
            Some(IndexOrder::Hash(column)) => Clustering::Hash(vec![place(column)]),
            None => Clustering::Hash((0..count).collect()),
        };
        Self {
            id: self.subtable_id(index),
            clustering: (!index.unique).then_some(clustering),
            database: self.database.clone(),
            lifetime: self.lifetime,
            sparse: self.sparse.clone(),
            options: self.options.clone(),
            primary_index: PrimaryIndex {
                name: index.name.clone(),
                ..PrimaryIndex::on(hashed, index.unique)
            },
            ..Self::new(&self.name, TableKind::Multiset, key.chain(row_id).collect())
        }
    }

    /// The position of the column with this name, in any case.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|c| Collation::CaseBlind.equal(c.name.as_bytes(), name.as_bytes()))
    }
}

/// What loading learned about a table. Only estimates rest on it, never an answer.
#[derive(Clone, Debug, Default)]
pub struct TableStats {
    pub rows: u64,
    /// One for each column of the table.
    pub columns: Vec<ColumnStats>,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnStats {
    pub nulls: u64,
    pub distinct: u64,
    /// For columns in the `Exact` layout whose values fit 64 bits.
    pub bounds: Option<Bounds>,
    /// The mean length of a text or BYTE value; 0 for other types.
    pub text_bytes: u32,
}
