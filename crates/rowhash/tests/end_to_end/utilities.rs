//! BTEQ and FastLoad scripts. Each runs on a directory and on a server, and the two must not differ in anything.
//! Expected layouts, messages and statuses are model-labelled, from Teradata's manuals.

mod bteq;
mod fastload;
mod import;
mod nightly;

use std::io::Write;

use rowhash::{Database, Options};
use rowhash_server::{Config, Server};

use crate::{Finished, Sandbox};

const PASSWORD: &str = "open;sesame";

/// Each has its own files.
struct Both {
    local: Sandbox,
    remote: Sandbox,
    server: Server,
}

impl Both {
    fn new() -> Self {
        let database = Database::temporary(&Options::default()).unwrap();
        database.set_password("dbc", PASSWORD).unwrap();
        let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() };
        Self {
            local: Sandbox::new(),
            remote: Sandbox::new(),
            server: Server::start(database, config).unwrap(),
        }
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        self.local.write(name, &contents);
        self.remote.write(name, &contents);
        self
    }

    #[track_caller]
    fn read(&self, name: &str) -> String {
        let [local, remote] =
            [&self.local, &self.remote].map(|it| std::fs::read_to_string(it.0.path().join(name)).unwrap());
        assert_eq!(without_times(&local), without_times(&remote), "{name}");
        local
    }

    fn logon(&self) -> String {
        format!(".LOGON {}/dbc,\"{PASSWORD}\"\n", self.server.address())
    }

    /// The script comes with its own logon.
    #[track_caller]
    fn run(&self, arguments: &[&str], script: &[u8]) -> Finished {
        let run = |sandbox: &Sandbox, directory: &[&str]| {
            let mut child = sandbox.command(&[arguments, directory].concat()).spawn().unwrap();
            _ = child.stdin.take().unwrap().write_all(script);
            let output = child.wait_with_output().unwrap();
            let text = |bytes| without_times(&String::from_utf8(bytes).unwrap());
            (output.status.code(), text(output.stdout), text(output.stderr))
        };
        let (local, remote) = (run(&self.local, &["db"]), run(&self.remote, &[]));
        assert!(local == remote, "{}{}\n-- and on a server --\n{}{}", local.1, local.2, remote.1, remote.2);
        assert!(!format!("{local:?}").contains("sesame"), "{}", local.1);
        Finished { status: local.0, stdout: local.1, stderr: local.2 }
    }

    #[track_caller]
    fn bteq(&self, script: &str) -> Finished {
        self.run(&["bteq"], (self.logon() + script).as_bytes())
    }

    #[track_caller]
    fn fastload(&self, script: &str) -> Finished {
        self.run(&["fastload"], (self.logon() + script).as_bytes())
    }

    /// As CSV, without the header.
    #[track_caller]
    fn rows(&self, query: &str) -> String {
        let url = format!("rowhash://dbc:{}@{}", PASSWORD.replace(';', "%3B"), self.server.address());
        let remote = self.remote.run(&[&url, "--format", "csv", "-c", query]).succeeded().stdout;
        assert_eq!(self.local.sql(query), remote, "{query}");
        remote.split_once('\n').map_or("", |(_, rows)| rows).into()
    }
}

fn without_times(log: &str) -> String {
    log.split_inclusive('\n').filter(|line| !line.contains("Total elapsed time")).collect()
}

impl Finished {
    #[track_caller]
    fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stdout);
        self
    }

    #[track_caller]
    fn logged(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "{words:?} is not in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    fn never_logged(self, words: &str) -> Self {
        assert!(!self.stdout.contains(words), "{words:?} is in:\n{}", self.stdout);
        self
    }

    /// FastLoad's five: read, in each error table, inserted and duplicate.
    #[track_caller]
    fn counted(self, expected: [u64; 5]) -> Self {
        let totals = self.stdout.lines().filter(|line| line.starts_with("     Total "));
        let number = |line: &str| line.split_once('=')?.1.split_whitespace().next()?.parse().ok();
        assert_eq!(Vec::<u64>::from_iter(totals.filter_map(number)), expected, "{}", self.stdout);
        self
    }
}

/// A text as editors and spreadsheets save it.
fn savings(text: &str) -> Vec<Vec<u8>> {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{FEFF}{windows}");
    let texts =
        [text.trim_end().into(), text.replace('\n', "\r"), format!("{windows}\r\n\x1A"), marked.clone()];
    let wide =
        [u16::to_le_bytes, u16::to_be_bytes].map(|bytes| marked.encode_utf16().flat_map(bytes).collect());
    texts.map(String::into_bytes).into_iter().chain(wide).collect()
}
