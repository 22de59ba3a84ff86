//! Where a server is, and how to trust it.
//!
//! Invariant: a refusal quotes nothing of the URL, since a mistyped one may have its password anywhere.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use postgres::Config;
use postgres::config::Host;
use rowhash_core::{Code, Error, Result};

const SCHEMES: [&str; 3] = ["postgresql", "postgres", "rowhash"];
const PORT_DEFAULT: u16 = 5433;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// `postgresql://user:password@host:port/database?sslrootcert=FILE`. It displays as its host and port.
#[derive(Clone)]
pub struct Url {
    pub(super) config: Config,
    host: String,
    pub(super) is_encrypted: bool,
    pub(super) root_certificates: Option<PathBuf>,
}

impl Url {
    /// Whether `text` is more likely to be an attempt at a server's address than a directory.
    pub fn is_attempted(text: &str) -> bool {
        let (first, rest) = text.trim_start().split_once('/').unwrap_or((text, ""));
        let has_scheme_alone =
            rest.starts_with('/') && SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(first));
        let has_login = rest.starts_with('/') && !first.is_empty() && rest.contains('@');
        text.contains("://") || has_scheme_alone || has_login || first.contains([':', '@', '='])
    }

    /// With this user and password in place of its own, unless they are empty.
    #[must_use]
    pub fn with_login(mut self, user: &str, password: &str) -> Self {
        if !user.is_empty() {
            self.config.user(user);
        }
        if !password.is_empty() {
            self.config.password(password);
        }
        self
    }

    pub fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_known = |(scheme, _): &(&str, &str)| SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(scheme));
        let (_, rest) = text.split_once("://").filter(is_known).ok_or_else(|| {
            refusal("it must start with postgresql:// or rowhash://")
                .detail("If it is a directory, put ./ in front.")
        })?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['/', '?']) {
            return Err(refusal("write / as %2F, ? as %3F and @ as %40 where they are part of a value"));
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (place, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, port) =
            place.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((place, ""));
        let port = if port.is_empty() { Ok(PORT_DEFAULT) } else { port.parse() };
        let port = port.map_err(|_| refusal("its port must be a number up to 65535"))?;
        let host = if host.is_empty() { "127.0.0.1" } else { host };

        let (mut mode, mut root_certificates, mut passed) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => root_certificates = Some(decoded(value)?),
                Some(("user" | "password" | "dbname" | "application_name" | "connect_timeout", _)) => {
                    passed.push(pair);
                }
                _ => {
                    return Err(refusal(
                        "its parameters can be sslmode, sslrootcert, user, password, dbname, \
                         application_name and connect_timeout",
                    ));
                }
            }
        }
        let (login, query) = (login.replace('@', "%40"), passed.join("&"));
        let mut config = parsed(&format!("{login}@{host}:{port}/{database}?{query}"))?;
        let [Host::Tcp(host)] = config.get_hosts() else { return Err(refusal("it must name one host")) };
        let host = host.clone();
        let is_loopback = host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback());
        let is_encrypted = match mode {
            None | Some("prefer" | "allow") => !is_loopback || root_certificates.is_some(),
            Some("require" | "verify-ca" | "verify-full") => true,
            Some("disable") => false,
            Some(_) => return Err(refusal("sslmode must be verify-full or disable")),
        };

        if config.get_user().is_none_or(str::is_empty) {
            config.user("dbc");
        }
        if config.get_application_name().is_none() {
            config.application_name("rowhash");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        let root_certificates = root_certificates.filter(|path| path != "system").map(PathBuf::from);
        Ok(Self { config, host, is_encrypted, root_certificates })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (&self.host, self.config.get_ports()[0]);
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

fn parsed(after_scheme: &str) -> Result<Config> {
    format!("postgresql://{after_scheme}").parse().map_err(|_| refusal("a part of it is malformed"))
}

/// The library undoes percent-encoding only within a URL.
fn decoded(value: &str) -> Result<String> {
    Ok(parsed(&format!("?dbname={value}"))?.get_dbname().unwrap_or_default().into())
}

fn refusal(why: &str) -> Error {
    Error::new(Code::BadInput, format!("the server's URL cannot be read: {why}"))
        .hint("Write postgresql://user@host:5433/database.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls() {
        for (text, user, place, is_encrypted) in [
            ("rowhash://", "dbc", "127.0.0.1:5433", false),
            ("postgres://ann:p@ss@localhost:7/sales", "ann", "localhost:7", false),
            ("postgresql://[::1]", "dbc", "[::1]:5433", false),
            ("postgresql://localhost?sslrootcert=a%20b.pem", "dbc", "localhost:5433", true),
            ("postgresql://a%40b@db.example/?sslmode=prefer", "a@b", "db.example:5433", true),
            ("postgresql://localhost.example", "dbc", "localhost.example:5433", true),
            ("postgresql://192.0.2.1?user=bob", "bob", "192.0.2.1:5433", true),
        ] {
            let url: Url = text.parse().unwrap();
            assert_eq!(
                (url.user(), &*url.to_string(), url.is_encrypted),
                (user, place, is_encrypted),
                "{text}"
            );
        }
        for text in ["postgresql://localhost,db.example", "postgresql://localhost?hostaddr=192.0.2.1"] {
            assert!(text.parse::<Url>().is_err(), "{text}");
        }
    }
}
