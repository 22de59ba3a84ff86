//! A session on a server, which gives the outcomes and errors that an embedded one would.
//!
//! Invariant: the password leaves only as a SCRAM proof, and is in no message.

mod connection;
mod guard;
mod tls;
mod url;
mod utility;

use std::sync::{Arc, Mutex, mpsc};

use postgres::{Client, Config, SimpleQueryMessage};
use rowhash_core::{Code, Error, Result};
use rowhash_engine::Outcome;
use rowhash_server::native::{self, Answer};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::url::Url;
pub use self::utility::Utility;

/// Dropping it rolls back a transaction that is still open.
pub struct Remote {
    client: Client,
    tls: Option<MakeRustlsConnect>,
    in_transaction: bool,
    /// The text of the server's latest notice.
    notice: Arc<Mutex<String>>,
}

impl Remote {
    /// `password` is asked for only if the URL has none.
    pub fn connect(url: &Url, password: impl FnOnce() -> Result<String>) -> Result<Self> {
        let (mut config, notice) = (url.config.clone(), Arc::<Mutex<String>>::default());
        let tls = url.is_encrypted.then(|| tls::connector(url.root_certificates.as_deref())).transpose()?;
        if config.get_password().is_none() {
            config.password(password()?);
        }
        let latest = notice.clone();
        config.options(native::OPTION).notice_callback(move |notice| {
            *latest.lock().expect("nothing panics with it") = notice.message().into();
        });
        let client = log_on(url, config, tls.clone())?;
        let mut remote = Self { client, tls, in_transaction: false, notice };
        match remote.ask(native::STATUS) {
            Err(error) if !remote.is_closed() && error.code() != Code::Disconnected => {
                let version = env!("CARGO_PKG_VERSION");
                Err(Error::new(Code::Protocol, format!("{url} is not a server of rowhash {version}"))
                    .hint("Use the server's own version of rowhash, or psql."))
            }
            asked => asked.map(|_| remote),
        }
    }

    /// As [`rowhash_engine::Session::execute`].
    pub fn execute(&mut self, request: &str) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        self.request(request)?.pieces.into_iter().for_each(|piece| piece.add_to(&mut outcomes));
        Ok(outcomes)
    }

    fn request(&mut self, request: &str) -> Result<Answer> {
        if request.contains('\0') {
            return Err(Error::new(Code::BadInput, "a request for a server cannot contain a NUL character")
                .hint("Write CHR(0)."));
        }
        self.ask(request).inspect_err(|_| {
            self.in_transaction = self.ask(native::STATUS).is_ok_and(|status| status.in_transaction);
        })
    }

    /// As [`rowhash_engine::Session::in_transaction`].
    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// A function that asks the server to cancel the running request. Any thread may call it, and it does not wait.
    pub fn canceller(&self) -> impl Fn() + Send + use<> {
        let (token, tls) = (self.client.cancel_token(), self.tls.clone());
        move || {
            let (token, tls) = (token.clone(), tls.clone());
            std::thread::spawn(move || guard::cancel(&token, tls));
        }
    }

    /// Whether the connection has ended, so that no request can succeed.
    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    fn ask(&mut self, request: &str) -> Result<Answer> {
        let messages = self.client.simple_query(request).map_err(error)?;
        let answer = native::read(messages.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row.try_get(0).ok()??.to_owned()),
            _ => None,
        }))?;
        self.in_transaction = answer.in_transaction;
        Ok(answer)
    }
}

/// The server's error as it was raised there, or else what happened to the connection.
pub(crate) fn error(cause: postgres::Error) -> Error {
    let Some(sent) = cause.as_db_error() else { return lost(&cause) };
    let numbered = |message: &'_ str| {
        let (number, rest) = message.strip_prefix("[Error ")?.split_once("] ")?;
        Some((Code::from_repr(number.parse().ok()?)?, rest.to_owned()))
    };
    let (code, message) = numbered(sent.message()).unwrap_or((Code::Protocol, sent.message().into()));
    let located = || {
        let (line, rest) = message.strip_prefix("line ")?.split_once(", column ")?;
        let (column, rest) = rest.split_once(": ")?;
        Some(Error::new(code, rest).at(line.parse().ok()?, column.parse().ok()?))
    };
    let error = located().unwrap_or_else(|| Error::new(code, &message));
    annotated(error, sent.detail(), sent.hint())
}

pub(crate) fn annotated(error: Error, detail: Option<&str>, hint: Option<&str>) -> Error {
    hint.into_iter().fold(detail.into_iter().fold(error, Error::detail), Error::hint)
}

pub(crate) fn lost(cause: &dyn std::error::Error) -> Error {
    let message = format!("the connection to the server was lost: {}", root_cause(cause));
    Error::new(Code::Disconnected, message)
        .detail("An open transaction has been rolled back. A commit that was under way may have succeeded.")
}

/// The library's time limit ends when the port answers, and what listens there may then say nothing.
fn log_on(url: &Url, mut config: Config, tls: Option<MakeRustlsConnect>) -> Result<Client> {
    let limit = *config.get_connect_timeout().expect("a URL has a default");
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || drop(sender.send(guard::connect(&mut config, tls))));
    match receiver.recv_timeout(limit) {
        Ok(Ok(client)) => Ok(client),
        Ok(Err(cause)) if cause.as_db_error().is_some() => Err(error(cause)),
        Ok(Err(cause)) => Err(unreachable_server(url, &root_cause(&cause))),
        Err(_) => Err(unreachable_server(url, &format!("no answer within {limit:?}"))),
    }
}

fn unreachable_server(url: &Url, cause: &str) -> Error {
    // Both are rustls's ways to say so.
    let is_untrusted = cause.contains("UnknownIssuer") || cause.contains("CaUsedAsEndEntity");
    let cause = if is_untrusted { "its certificate is not trusted" } else { cause };
    let hint = if is_untrusted {
        "Add ?sslrootcert=FILE to the URL, with the certificate of the server or of its issuer."
    } else if cause.contains("certificate") {
        "Check that the certificate is in date, that the URL has its host name, and that sslrootcert is right."
    } else if cause.contains("TLS") {
        "Start the server with a certificate."
    } else {
        "Check the host and port, and that `rowhash serve` is running there."
    };
    Error::new(Code::Disconnected, format!("cannot connect to {url}: {cause}")).hint(hint)
}

fn root_cause(mut cause: &dyn std::error::Error) -> String {
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_answers_and_says_nothing_is_given_up() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("rowhash://dbc:x@{}?connect_timeout=1", silent.local_addr().unwrap());
        let error = Remote::connect(&url.parse().unwrap(), || unreachable!()).err().unwrap().to_string();
        assert!(error.contains("[Error 9910] cannot connect to") && error.contains("port"), "{error}");
    }
}
