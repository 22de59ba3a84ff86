//! What the catalog knows of databases, maps, views, macros and procedures. Tables are in `table.rs`.

use serde::{Deserialize, Serialize};

use crate::procedure::{Mode, ProcedureDef};
use crate::rights::{Id, Logon};
use crate::{Collation, ColumnDef};

/// The first user and the default database. It also holds the dictionary views.
pub const DBC: &str = "DBC";
pub const SYS_CALENDAR: &str = "Sys_Calendar";

/// Whether they are one name. Names match as NOT CASESPECIFIC text does.
pub fn same(left: &str, right: &str) -> bool {
    Collation::CaseBlind.equal(left.as_bytes(), right.as_bytes())
}

/// Equal for names that are the [`same`].
pub fn name_key(name: &str) -> Vec<u8> {
    Collation::CaseBlind.key(name.as_bytes(), &mut Vec::new()).to_vec()
}

/// What the dictionary tells of any object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notes {
    /// Given when it enters the catalog.
    pub id: Id,
    pub comment: Option<String>,
    pub creator: String,
    /// Microseconds since 1970-01-01 UTC.
    pub created: i64,
    pub altered: i64,
    /// Set on a table that a FastLoad job has to itself.
    pub loading: Option<Loading>,
}

/// How far a FastLoad job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loading {
    pub error_tables: [Id; 2],
    /// The records whose rows wait for END LOADING, and those in the first error table.
    pub accepted: u64,
    pub rejected: u64,
}

impl Notes {
    /// Refuses any use of the rows of a table that is being loaded.
    pub fn require_usable(&self, table: &str) -> crate::Result<()> {
        let refusal = || {
            crate::Error::new(
                crate::Code::BeingLoaded,
                format!("table \"{table}\" is being loaded by FastLoad"),
            )
            .hint("Run the job to its END LOADING, or drop its table and both error tables.")
        };
        self.loading.map_or(Ok(()), |_| Err(refusal()))
    }

    pub fn new(creator: &str, now: i64) -> Self {
        Self { creator: creator.into(), created: now, altered: now, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseDef {
    pub name: String,
    pub owner: String,
    /// Made by CREATE USER.
    pub is_user: bool,
    pub logon: Logon,
    /// The limits in force, in bytes. With none, there is no limit. PERM is what is left for its own
    /// tables, after what it has given to the databases that it owns.
    pub perm: Option<u64>,
    pub spool: Option<u64>,
    pub temporary: Option<u64>,
    /// FALLBACK or NO FALLBACK for its new tables, if either was declared.
    pub fallback: Option<bool>,
    pub notes: Notes,
}

/// The map of all the AMPs, whatever their number has come to be.
pub const CONTIGUOUS_MAP: &str = "TD_Map1";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapDef {
    pub name: String,
    /// `None` for all of them.
    pub amp_count: Option<u16>,
    pub notes: Notes,
}

impl MapDef {
    /// Teradata names its own maps after its history and size, so any name of such a form is taken to exist:
    /// `TD_Map2` is the contiguous map too, and `TD_4AmpSparseMap_2Nodes` has four AMPs.
    pub fn built_in(name: &str) -> Option<Self> {
        let number = |text: &str| text.parse::<u16>().ok().filter(|it| *it > 0 && it.to_string() == text);
        let upper = name.to_ascii_uppercase();
        let rest = upper.strip_prefix("TD_")?;
        let (name, amp_count) = match rest.split_once("AMPSPARSEMAP_") {
            None => (format!("TD_Map{}", number(rest.strip_prefix("MAP")?)?), None),
            Some((amps, nodes)) => {
                let nodes = number(nodes.strip_suffix("NODES").or(nodes.strip_suffix("NODE"))?)?;
                let plural = if nodes == 1 { "" } else { "s" };
                (format!("TD_{amps}AmpSparseMap_{nodes}Node{plural}"), Some(number(amps)?))
            }
        };
        Some(Self { name, amp_count, notes: Notes::default() })
    }

    /// Whether the name is of those kept for the system's maps.
    pub fn is_reserved(name: &str) -> bool {
        name.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("TD_"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewDef {
    pub database: String,
    pub name: String,
    /// The whole CREATE or REPLACE statement, as it was written.
    pub text: String,
    /// Where the names in `text` that have no database are looked up.
    pub default_database: String,
    /// The mode in which it was made, and so is always read.
    pub exact: bool,
    pub columns: Vec<ViewColumn>,
    pub sources: Vec<Source>,
    pub notes: Notes,
}

/// A table or view that a view or macro reads, as it was when that was made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub database: String,
    pub name: String,
    /// Whether the text names the database.
    pub is_qualified: bool,
    /// With none, it has whatever columns it has now.
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewColumn {
    pub name: String,
    pub comment: Option<String>,
}

/// A macro or a stored procedure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MacroDef {
    pub database: String,
    pub name: String,
    /// The whole CREATE or REPLACE statement, as it was written.
    pub text: String,
    /// Where the names in its queries and changes of rows are looked up, if they have no database.
    pub default_database: String,
    pub parameters: Vec<ColumnDef>,
    /// The user who wrote it, if some of its statements could not be checked then. They are checked against
    /// that user's rights when they run. A procedure always has one.
    pub author: Option<(String, Id)>,
    /// What its statements name. Empty if it has DDL or EXEC, which could change that.
    pub sources: Vec<Source>,
    pub procedure: Option<ProcedureDef>,
    pub notes: Notes,
}

impl MacroDef {
    /// Those of a procedure's parameters.
    pub fn modes(&self) -> &[Mode] {
        self.procedure.as_ref().map_or(&[], |procedure| &procedure.modes)
    }
}
