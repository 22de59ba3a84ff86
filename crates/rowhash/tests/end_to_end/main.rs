//! The command, the loaders and TPC-H, tested as their users meet them.

mod advise;
mod cluster;
mod command_line;
mod delimited;
mod demo;
mod design;
mod export;
mod parquet;
mod remote;
mod saved;
mod serve;
mod terminal;
mod tpch;
mod transactions;
mod types;
mod utilities;

use std::io::Write;
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A directory in which to run the command. Its database is `db`.
struct Sandbox(TempDir);

struct Finished {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Sandbox {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn with_table(definition: &str) -> Self {
        let sandbox = Self::new();
        sandbox.sql(definition);
        sandbox
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let binary = std::env::var("ROWHASH_BINARY").unwrap_or(env!("CARGO_BIN_EXE_rowhash").into());
        let mut command = Command::new(binary);
        command.args(arguments).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &[&str]) -> Finished {
        self.pipe(arguments, "")
    }

    fn pipe(&self, arguments: &[&str], input: &str) -> Finished {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The result as CSV.
    #[track_caller]
    fn sql(&self, sql: &str) -> String {
        self.run(&["db", "--format", "csv", "-c", sql]).succeeded().stdout
    }

    /// Loads into the table `t`.
    fn load(&self, arguments: &[&str]) -> Finished {
        self.run(&[&["load", "db", "t"], arguments].concat())
    }
}

impl Finished {
    #[track_caller]
    fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    fn said(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    fn failed(self, words: &str) -> Self {
        assert!(
            self.status == Some(1) && self.stderr.contains("[Error "),
            "{:?}: {}",
            self.status,
            self.stderr
        );
        self.said(words)
    }
}
