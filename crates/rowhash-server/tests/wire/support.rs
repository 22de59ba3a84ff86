//! A server on a free port, and clients for it.

pub mod tls;

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use postgres::{Client, NoTls};
use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};
use rowhash_engine::{Database, Options};
use rowhash_server::{Config, Server};

pub const PASSWORD: &str = "only for tests";
/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Served {
    pub server: Server,
    pub database: Database,
}

impl Served {
    pub fn new() -> Self {
        Self::with(Config::default())
    }

    pub fn with(config: Config) -> Self {
        let database = Database::temporary(&Options::default()).unwrap();
        database.set_password("dbc", PASSWORD).unwrap();
        let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..config };
        Self { server: Server::start(database.clone(), config).unwrap(), database }
    }

    /// It has sent nothing yet.
    pub fn stranger(&self) -> Raw {
        let stream = TcpStream::connect(self.server.address()).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Raw::over(stream)
    }

    /// It has logged on as dbc, and read ReadyForQuery.
    pub fn raw(&self) -> Raw {
        let mut raw = self.stranger();
        let answers = raw.log_on(&startup(0, &[("user", "dbc")]), PASSWORD);
        assert!(kinds(&answers).ends_with('Z'), "{answers:?}");
        raw
    }

    pub fn client(&self) -> Client {
        self.client_of("dbc", PASSWORD).unwrap()
    }

    pub fn client_of(&self, user: &str, password: &str) -> Result<Client, postgres::Error> {
        let port = self.server.address().port();
        Client::configure().host("127.0.0.1").port(port).user(user).password(password).connect(NoTls)
    }
}

/// Waits for something that another thread is about to do.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A message's bytes. Its body is `parts`, end to end.
pub fn message(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    [vec![kind], untyped(parts)].concat()
}

/// As [`message`], for the first messages of a connection.
pub fn untyped(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32 + 4).to_be_bytes(), &body[..]].concat()
}

pub fn query(sql: &str) -> Vec<u8> {
    message(b'Q', &[sql.as_bytes(), b"\0"])
}

pub fn startup(minor: u8, parameters: &[(&str, &str)]) -> Vec<u8> {
    let pairs: String = parameters.iter().map(|(name, value)| format!("{name}\0{value}\0")).collect();
    untyped(&[&[0, 3, 0, minor], pairs.as_bytes(), b"\0"])
}

/// A message from the server.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub kind: char,
    pub body: Vec<u8>,
}

impl Answer {
    /// Of an error or a notice: `C` is the SQLSTATE, `S` the severity and `M` the message.
    #[track_caller]
    pub fn field(&self, name: char) -> &str {
        assert!("EN".contains(self.kind), "{self:?}");
        let mut fields = str::from_utf8(&self.body).unwrap().split('\0');
        fields.find_map(|field| field.strip_prefix(name)).unwrap_or_default()
    }
}

/// The types of some messages, such as `TDCZ`.
pub fn kinds(answers: &[Answer]) -> String {
    answers.iter().map(|answer| answer.kind).collect()
}

/// A client that sends whatever it is told to.
pub struct Raw<S = TcpStream> {
    pub stream: S,
    /// The body of BackendKeyData.
    pub key: Vec<u8>,
}

impl<S: Read + Write> Raw<S> {
    pub fn over(stream: S) -> Self {
        Self { stream, key: Vec::new() }
    }

    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) -> &mut Self {
        self.stream.write_all(bytes).unwrap();
        self
    }

    #[track_caller]
    pub fn send(&mut self, kind: u8, parts: &[&[u8]]) -> &mut Self {
        self.write(&message(kind, parts))
    }

    /// `None` once the server has closed the connection.
    #[track_caller]
    pub fn next(&mut self) -> Option<Answer> {
        let mut read = |bytes| {
            let mut buffer = vec![0; bytes];
            let outcome = self.stream.read_exact(&mut buffer).map_err(|cause| cause.kind());
            assert_ne!(outcome, Err(ErrorKind::WouldBlock), "the server does not answer");
            outcome.ok().map(|()| buffer)
        };
        let header = read(5)?;
        let body = read(u32::from_be_bytes(header[1..].try_into().unwrap()) as usize - 4)?;
        Some(Answer { kind: header[0].into(), body })
    }

    /// Up to ReadyForQuery, or to the end of the connection.
    #[track_caller]
    pub fn answers(&mut self) -> Vec<Answer> {
        let mut answers: Vec<Answer> = Vec::new();
        while answers.last().is_none_or(|last| last.kind != 'Z')
            && let Some(answer) = self.next()
        {
            answers.push(answer);
        }
        answers
    }

    #[track_caller]
    pub fn query(&mut self, sql: &str) -> Vec<Answer> {
        self.write(&query(sql)).answers()
    }

    /// The FATAL error that the connection ends with, after any other messages.
    #[track_caller]
    pub fn fatal(&mut self) -> Answer {
        let last = std::iter::from_fn(|| self.next()).last().expect("the server said nothing");
        assert_eq!(last.field('S'), "FATAL");
        last
    }

    /// Goes through SCRAM after a startup message. Gives all that the server said, to ReadyForQuery or an error.
    pub fn prove(&mut self, password: &str, mechanism: &str, binding: ChannelBinding) -> Vec<Answer> {
        let (mut scram, mut answers) = (ScramSha256::new(password.as_bytes(), binding), Vec::new());
        while let Some(answer) = self.next() {
            match (answer.kind, &answer.body[..]) {
                ('R', [0, 0, 0, 10, ..]) => {
                    let length = (scram.message().len() as u32).to_be_bytes();
                    self.send(b'p', &[mechanism.as_bytes(), b"\0", &length, scram.message()]);
                }
                ('R', [0, 0, 0, 11, challenge @ ..]) => {
                    scram.update(challenge).unwrap();
                    self.send(b'p', &[scram.message()]);
                }
                ('R', [0, 0, 0, 12, signature @ ..]) => scram.finish(signature).unwrap(),
                ('K', key) => self.key = key.into(),
                _ => {}
            }
            answers.push(answer);
            if answers.last().unwrap().kind == 'Z' {
                break;
            }
        }
        answers
    }

    pub fn log_on(&mut self, startup: &[u8], password: &str) -> Vec<Answer> {
        self.write(startup).prove(password, "SCRAM-SHA-256", ChannelBinding::unsupported())
    }
}
