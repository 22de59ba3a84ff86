//! Runs one script of `tests/sql`, in this process or on a cluster.
//!
//! A `query` record needs no types, and has a line for each row with `|` between the values.
//! `ROWHASH_SCRIPT=joins` runs only the scripts with that in their names. A record whose answer
//! depends on the run can say `onlyif` or `skipif` with `one-amp`, `seven-amps`, `cluster` or `forced`.

use std::path::{Path, PathBuf};

use rowhash_core::{Error, Result, Value};
use rowhash_engine::Outcome;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

pub const METHODS: [&str; 4] = ["AUTO", "MERGE", "HASH", "PRODUCT"];
pub const GEOGRAPHIES: [&str; 3] = ["AUTO", "REDISTRIBUTE", "DUPLICATE"];

/// A join method and a geography.
pub type Setting = (&'static str, &'static str);

pub struct Connection(pub Box<Execute>);
type Execute = dyn FnMut(&str) -> Result<Vec<Outcome>> + Send;

impl DB for Connection {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let outcomes = self.0(sql)?;
        Ok(match (lines(&outcomes), outcomes.last()) {
            (Some(lines), _) => {
                DBOutput::Rows { types: Vec::new(), rows: lines.into_iter().map(|line| vec![line]).collect() }
            }
            (_, Some(Outcome::Done(activity))) => DBOutput::StatementComplete(activity.rows()),
            _ => DBOutput::StatementComplete(0),
        })
    }
}

/// The first forces nothing.
pub fn settings() -> impl Iterator<Item = Setting> {
    METHODS.into_iter().flat_map(|method| GEOGRAPHIES.map(|geography| (method, geography)))
}

pub fn scripts() -> Vec<PathBuf> {
    let wanted = std::env::var("ROWHASH_SCRIPT").unwrap_or_default();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../rowhash-engine/tests/sql");
    let names = files(&folder).into_iter().filter(|name| name.ends_with(".slt") && name.contains(&wanted));
    let scripts: Vec<_> = names.map(|name| folder.join(name)).collect();
    assert!(!scripts.is_empty());
    scripts
}

pub fn run(
    script: &Path,
    labels: &[&str],
    (method, geography): Setting,
    mut connect: impl FnMut() -> Connection,
) -> Result<(), String> {
    let mut runner = Runner::new(|| {
        let mut connection = connect();
        let set = connection.0(&format!(
            "SET SESSION JOIN METHOD {method}; SET SESSION JOIN GEOGRAPHY {geography}"
        ));
        std::future::ready(set.map(|_| connection))
    });
    // Blanks within a value count. Those that end a line cannot be seen in a script.
    runner.with_normalizer(|line| line.trim_end().into());
    labels.iter().for_each(|label| runner.add_label(label));
    if [method, geography] != ["AUTO"; 2] {
        runner.add_label("forced");
    }
    let setting = || format!("{}, join method {method}, geography {geography}", labels.join(", "));
    runner.run_file(script).map_err(|error| format!("With {}: {}", setting(), error.display(false)))
}

/// The files under a directory, by their paths within it.
pub fn files(directory: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match entry.path().is_dir() {
            true => names.extend(files(&entry.path()).iter().map(|inner| format!("{name}/{inner}"))),
            false => names.push(name),
        }
    }
    names.sort();
    names
}

/// The result of a request's last statement, a line for each row with `|` between the values.
pub fn lines(outcomes: &[Outcome]) -> Option<Vec<String>> {
    let Outcome::Rows(result) = outcomes.last()? else { return None };
    let line = |row: Vec<Value>| {
        let values = row.iter().zip(&*result.columns).map(|(value, (_, ty))| value.display(*ty).to_string());
        values.collect::<Vec<_>>().join("|")
    };
    Some(result.rows().map(line).collect())
}
