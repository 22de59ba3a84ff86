//! `rowhash check`: verifies a database or a node of a cluster, and reports every fault.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use rowhash::{Checked, Code, Database, Error, Options};
use serde_json::{Value, json};

use super::{Stop, counted, note, print, rows};

#[derive(Args)]
pub struct Check {
    /// The database or node, which must exist and not be running
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// json also gives each copy of an AMP, with the rows and a digest of each table in it
    #[arg(long = "format", value_enum, default_value = "text")]
    report: Report,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Report {
    Text,
    Json,
}

impl Check {
    pub fn run(&self, options: &Options) -> Result<(), Stop> {
        let checked = Database::inspect(&self.directory, options)?.check()?;
        let (directory, faults) = (self.directory.display(), &checked.faults);
        if self.report == Report::Json {
            print(|out| writeln!(out, "{}", to_json(&checked)))?;
        }
        if !faults.is_empty() {
            faults.iter().for_each(note);
            let message = format!("{directory} has {}", counted(faults.len() as u64, "fault"));
            return Err(Error::new(Code::Damaged, message).into());
        }
        if self.report == Report::Json {
            return Ok(());
        }
        let (tables, segments) =
            (counted(checked.tables as u64, "table"), counted(checked.segments as u64, "segment"));
        print(|out| writeln!(out, "{directory} is sound: {tables}, {segments}, {}.", rows(checked.rows)))
    }
}

fn to_json(Checked { node, epoch, tables, segments, rows, copies, faults }: &Checked) -> Value {
    let copies = copies.iter().map(|copy| {
        let tables = copy.tables.iter().map(|table| {
            let digest = table.digest.map(|digest| format!("{digest:032x}"));
            json!({"id": table.id.0, "name": table.name, "index": table.index, "rows": table.rows, "digest": digest})
        });
        let (role, tables) = (if copy.is_primary { "primary" } else { "fallback" }, Value::from_iter(tables));
        json!({"copy": copy.id.0, "amp": copy.amp.0, "role": role, "standing": copy.standing, "tables": tables})
    });
    let (copies, faults) = (Value::from_iter(copies), Value::from_iter(faults.iter().map(Error::to_string)));
    json!({"node": node.0, "epoch": epoch, "tables": tables, "segments": segments, "rows": rows, "copies": copies, "faults": faults})
}
