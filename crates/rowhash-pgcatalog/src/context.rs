//! What one query knows of its session, and its limits on time and memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use datafusion::common::{DataFusionError, SchemaError};
use rowhash_core::browse::Visible;
use rowhash_core::{Code, Error, Result};

use crate::Asker;
use crate::datum::Datum;
use crate::functions::VALUE_BYTES_MAX;
use crate::model::{Model, Relation, Schema, TEMPORARY, shown};
use crate::system::PG_CATALOG;
use crate::types::quote;

const TIME_MAX: Duration = Duration::from_secs(30);
/// Of all the values that a query's functions and subqueries make, and of its answer.
const BYTES_MAX: usize = 256 << 20;

/// Clients read these, and no session can change them.
const FIXED_SETTINGS: [(&str, &str); 4] = [
    ("default_table_access_method", "heap"),
    ("jit", "off"),
    ("max_identifier_length", "128"),
    ("max_index_keys", "64"),
];

pub struct Context {
    pub visible: Arc<Visible>,
    pub database: String,
    pub settings: Vec<(String, String)>,
    pub now: SystemTime,
    model: OnceLock<Arc<Model>>,
    default_schema: OnceLock<Option<u32>>,
    started: Instant,
    bytes: AtomicUsize,
    value_bytes_max: AtomicUsize,
}

impl Context {
    pub fn new(asker: &Asker) -> Self {
        let mut settings = asker.settings.to_vec();
        let search_path = shown(&asker.visible.default_database);
        for (name, value) in FIXED_SETTINGS.into_iter().chain([("search_path", &*search_path)]) {
            if !settings.iter().any(|(given, _)| given == name) {
                settings.push((name.into(), value.into()));
            }
        }
        Self {
            visible: asker.visible.clone(),
            database: asker.database.into(),
            settings,
            now: SystemTime::now(),
            model: OnceLock::new(),
            default_schema: OnceLock::new(),
            started: Instant::now(),
            bytes: 0.into(),
            value_bytes_max: VALUE_BYTES_MAX.into(),
        }
    }

    pub fn model(&self) -> &Model {
        self.model.get_or_init(|| {
            let inventory = &self.visible.inventory;
            let derived = inventory.derived.get_or_init(|| Arc::new(Model::of(inventory)));
            derived.clone().downcast().expect("only a model is derived from an inventory")
        })
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.iter().find(|(its, _)| its.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }

    /// `None` if the user may not see the default database.
    pub fn default_schema(&self) -> Option<&Schema> {
        let find = || Some(self.model().schema_named(&self.visible.default_database)?.oid);
        self.model().schema((*self.default_schema.get_or_init(find))?)
    }

    /// The schemas in which a name with none is looked for, in order.
    fn path(&self) -> impl Iterator<Item = u32> {
        [TEMPORARY, PG_CATALOG].into_iter().chain(self.default_schema().map(|schema| schema.oid))
    }

    pub fn find(&self, name: &str) -> Option<&Relation> {
        self.path().find_map(|schema| self.model().find(schema, name))
    }

    pub fn is_on_path(&self, relation: &Relation) -> bool {
        let decides =
            |&schema: &u32| schema == relation.schema || self.model().find(schema, &relation.name).is_some();
        self.path().find(decides) == Some(relation.schema)
    }

    /// With its schema only if it needs one.
    pub fn name_of(&self, relation: &Relation) -> String {
        if self.is_on_path(relation) { quote(&relation.name) } else { self.model().full_name(relation) }
    }

    /// Fails once the query has been cancelled or has run for too long.
    pub fn check(&self) -> Result<()> {
        self.visible.interrupt.check()?;
        within(self.started.elapsed() <= TIME_MAX, format_args!("run for {} seconds", TIME_MAX.as_secs()))
    }

    /// The longest that a table that has been opened, or a function of its rows, can give.
    pub fn longest_text(&self) -> usize {
        let of_session =
            self.settings.iter().map(|(_, value)| value).chain([&self.database]).map(String::len);
        of_session.chain(self.model.get().map(|model| model.longest_text)).max().unwrap_or(0)
    }

    pub fn limit_values(&self, bytes_max: usize) {
        self.value_bytes_max.fetch_min(bytes_max, Ordering::Relaxed);
    }

    /// Refuses a value that the query is about to make, if it is too large.
    pub fn require_fit(&self, bytes: usize) -> Result<()> {
        let bytes_max = self.value_bytes_max.load(Ordering::Relaxed);
        within(bytes <= bytes_max, format_args!("make a value of {bytes_max} bytes"))
    }

    /// Spends what a text or an array holds.
    pub fn counted(&self, value: Datum) -> Result<Datum> {
        self.spend(value.bytes() - Datum::Null.bytes()).map(|()| value)
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        let spent = self.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        within(spent <= BYTES_MAX, format_args!("make {} MB of values", BYTES_MAX >> 20))
    }
}

/// `limit` finishes the sentence "a catalog query may at most ...".
pub fn within(holds: bool, limit: std::fmt::Arguments) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::new(Code::Limit, format!("a catalog query may at most {limit}"))
        .hint("Ask for less at a time."))
}

pub fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(Code::Unsupported, format!("{:.200} is not supported in a catalog query", what.to_string()))
        .hint("The DBC views, such as DBC.TablesV and DBC.ColumnsV, tell more.")
}

/// Takes one of our errors through DataFusion.
pub fn carry(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// What DataFusion's error means to the client.
pub fn explain(error: DataFusionError) -> Error {
    let root = error.find_root();
    let code = match root {
        DataFusionError::External(cause) => match cause.downcast_ref::<Error>() {
            Some(ours) => return ours.clone(),
            None => Code::Unsupported,
        },
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, .. } => {
                return Error::new(Code::NoSuchColumn, format!("column \"{field}\" does not exist"));
            }
            _ => Code::AmbiguousColumn,
        },
        DataFusionError::SQL(..) => Code::Syntax,
        DataFusionError::ResourcesExhausted(_) => {
            return Error::new(Code::Limit, "the catalog query needs too much memory")
                .hint("Ask for less at a time.");
        }
        DataFusionError::ArrowError(..) | DataFusionError::Execution(_) => Code::BadFunctionInput,
        _ => Code::Unsupported,
    };
    let message = root.message();
    let cause = String::from_iter(message.lines().next().unwrap_or_default().chars().take(300));
    Error::new(code, format!("the catalog query cannot be answered: {cause}"))
}
