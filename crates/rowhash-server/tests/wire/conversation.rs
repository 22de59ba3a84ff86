//! The message flow after logon. Most tests compare a transcript with what the protocol prescribes.

mod extended;
mod faults;
mod session;
mod simple;

use crate::support::{Answer, Raw, Served, message};

/// Each message by its type, with what matters of it: column names, text values, a tag, a SQLSTATE or a status.
fn transcript(answers: &[Answer]) -> String {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').replace('\0', "=");
    let word = |Answer { kind, body }: &Answer| {
        let mut rest = body.get(2..).unwrap_or_default();
        let mut parts = Vec::new();
        while "TDt".contains(*kind) && !rest.is_empty() {
            let number = || i32::from_be_bytes(rest[..4].try_into().unwrap());
            let name_bytes = || rest.iter().position(|&byte| byte == 0).unwrap();
            let (part, bytes) = match kind {
                'T' => (text(&rest[..name_bytes()]), name_bytes() + 19),
                't' => (number().to_string(), 4),
                _ if number() < 0 => ("NULL".into(), 4),
                _ => (text(&rest[4..][..number() as usize]), 4 + number() as usize),
            };
            parts.push(part);
            rest = &rest[bytes..];
        }
        match kind {
            'T' | 'D' | 't' => format!("{kind}({})", parts.join(",")),
            'C' | 'Z' | 'S' => format!("{kind}({})", text(body)),
            'E' => format!("E({})", Answer { kind: 'E', body: body.clone() }.field('C')),
            _ => kind.to_string(),
        }
    };
    answers.iter().map(word).collect::<Vec<_>>().join(" ")
}

trait Talk {
    /// A simple query, and the transcript that it must get.
    fn says(&mut self, sql: &str, expected: &str);

    /// The same for extended messages, which a Sync follows.
    fn hears(&mut self, messages: &[Vec<u8>], expected: &str);

    /// For a simple query that must succeed.
    fn does(&mut self, sql: &str);
}

impl Talk for Raw {
    #[track_caller]
    fn says(&mut self, sql: &str, expected: &str) {
        assert_eq!(transcript(&self.query(sql)), expected, "{sql}");
    }

    #[track_caller]
    fn hears(&mut self, messages: &[Vec<u8>], expected: &str) {
        let answers = self.write(&[messages.concat(), message(b'S', &[])].concat()).answers();
        assert_eq!(transcript(&answers), expected);
    }

    #[track_caller]
    fn does(&mut self, sql: &str) {
        for answer in self.query(sql) {
            assert!(answer.kind != 'E', "{sql}: {}", answer.field('M'));
        }
    }
}

/// With a table `t` whose keys `k` are 1, 2 and 3.
fn with_table() -> (Served, Raw) {
    let served = Served::new();
    let mut raw = served.raw();
    raw.does("CREATE TABLE t (k INTEGER NOT NULL, v VARCHAR(9)) UNIQUE PRIMARY INDEX (k)");
    raw.does("INSERT t (1, 'a'); INSERT t (2, 'b'); INSERT t (3, 'c')");
    (served, raw)
}

const COUNT: &str = "SELECT COUNT(*) AS n FROM t";

fn counted(count: u32, status: char) -> String {
    format!("T(n) D({count}) C(SELECT 1) Z({status})")
}

fn parse(name: &str, sql: &str, oids: &[u32]) -> Vec<u8> {
    let types: Vec<u8> = oids.iter().flat_map(|oid| oid.to_be_bytes()).collect();
    message(b'P', &[format!("{name}\0{sql}\0").as_bytes(), &(oids.len() as u16).to_be_bytes(), &types])
}

/// With values and results in text.
fn bind(portal: &str, statement: &str, values: &[&str]) -> Vec<u8> {
    let value = |value: &&str| [&(value.len() as u32).to_be_bytes(), value.as_bytes()].concat();
    let (count, values) =
        ((values.len() as u16).to_be_bytes(), values.iter().flat_map(value).collect::<Vec<_>>());
    message(b'B', &[format!("{portal}\0{statement}\0\0\0").as_bytes(), &count, &values, &[0, 0]])
}

/// `target` is S or P, and then the name.
fn describe(target: &str) -> Vec<u8> {
    message(b'D', &[target.as_bytes(), b"\0"])
}

fn close(target: &str) -> Vec<u8> {
    message(b'C', &[target.as_bytes(), b"\0"])
}

fn execute(portal: &str, rows_max: u32) -> Vec<u8> {
    message(b'E', &[portal.as_bytes(), b"\0", &rows_max.to_be_bytes()])
}

/// Parse, Bind and Execute, all unnamed.
fn run(sql: &str, values: &[&str]) -> Vec<u8> {
    [parse("", sql, &[]), bind("", "", values), execute("", 0)].concat()
}
