//! The console's server, through real sockets. Its page is tested in a browser, by `page/tests`.

mod guard;
mod script;
mod seats;
mod views;

use std::io::{Read, Write};
use std::net::TcpStream;

use rowhash_server::Config;
use serde_json::{Value, json};

use crate::support::{PASSWORD, Served, eventually};

/// An HTTP response.
#[derive(Debug)]
struct Reply {
    status: u16,
    /// In lower case.
    head: String,
    body: String,
}

impl Reply {
    /// `stream` must have been sent a request that asks it to close.
    fn read(mut stream: impl Read) -> Self {
        let mut bytes = Vec::new();
        // A server that has not read all of a refused request resets the connection after its answer.
        _ = stream.read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").expect("the server answers");
        Self { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.into() }
    }

    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, status: u16, words: &str) {
        assert!(self.status == status && self.body.contains(words), "{self:?}");
    }
}

/// Later headers take the place of earlier ones of the same name.
fn request(line: &str, headers: &[(&str, &str)], body: &str) -> Vec<u8> {
    let length = body.len().to_string();
    let usual = [
        ("Host", "localhost"),
        ("Connection", "close"),
        ("Content-Type", "application/json"),
        ("Content-Length", &length),
    ];
    let headers = std::collections::BTreeMap::from_iter(usual.iter().chain(headers).copied());
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("{line} HTTP/1.1\r\n{headers}\r\n{body}").into_bytes()
}

fn console(config: Config) -> Served {
    Served::with(Config { console: Some(([127, 0, 0, 1], 0).into()), ..config })
}

/// A console, after `sql` has run as DBC.
fn prepared(sql: &str) -> Served {
    let served = console(Config::default());
    served.database.session().execute(sql).unwrap();
    served
}

impl Served {
    fn dial(&self) -> TcpStream {
        TcpStream::connect(self.server.console_address().unwrap()).unwrap()
    }

    fn send(&self, request: &[u8]) -> TcpStream {
        let mut stream = self.dial();
        _ = stream.write_all(request);
        stream
    }

    fn http(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        Reply::read(self.send(&request(line, headers, body)))
    }

    fn try_seat(&self, user: &str, password: &str) -> Reply {
        self.http("POST /api/logon", &[], &json!({ "user": user, "password": password }).to_string())
    }

    fn seat_of(&self, user: &str, password: &str) -> Seat<'_> {
        let answer = self.try_seat(user, password).json();
        let authorization = format!("Bearer {}", answer["token"].as_str().unwrap());
        Seat { served: self, authorization, number: answer["session"]["number"].as_u64().unwrap() }
    }

    fn seat(&self) -> Seat<'_> {
        self.seat_of("dbc", PASSWORD)
    }
}

struct Seat<'a> {
    served: &'a Served,
    authorization: String,
    number: u64,
}

impl Seat<'_> {
    fn start(&self, name: &str, input: Value) -> TcpStream {
        let headers = [("Authorization", &*self.authorization)];
        self.served.send(&request(&format!("POST /api/{name}"), &headers, &input.to_string()))
    }

    fn call(&self, name: &str, input: Value) -> Reply {
        Reply::read(self.start(name, input))
    }

    #[track_caller]
    fn run(&self, sql: &str) -> Value {
        self.call("run", json!({ "sql": sql })).json()
    }

    /// Those of the last statement, which must succeed.
    #[track_caller]
    fn rows(&self, sql: &str) -> Value {
        let answer = self.run(sql);
        assert_eq!(answer["error"], Value::Null);
        items(&answer["results"]).last().unwrap()["rows"].clone()
    }

    /// Waits until a session is in this state, and gives its row.
    fn await_state(&self, number: u64, state: &str) -> Value {
        let mut found = None;
        eventually(|| {
            let sessions = self.call("sessions", json!({})).json();
            found = items(&sessions).iter().find(|it| it["SessionNo"] == *number.to_string()).cloned();
            found.as_ref().is_some_and(|row| row["State"] == state)
        });
        found.unwrap()
    }
}

#[track_caller]
fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// One field of each item.
fn each(list: &Value, field: &str) -> Value {
    items(list).iter().map(|item| item[field].clone()).collect()
}
