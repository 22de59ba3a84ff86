//! A connection's first messages: encryption, the protocol's version, and what the client has come for.

use std::collections::BTreeMap;

use pgwire::messages::PgWireBackendMessage;
use pgwire::messages::startup::NegotiateProtocolVersion;
use rowhash_core::{Code, Error, Result};

use crate::Config;
use crate::link::Link;
use crate::wire::{Fields, Wire, violation};

/// These stand where a version would.
const CANCEL: (u16, u16) = (1234, 5678);
const SSL: (u16, u16) = (1234, 5679);
const GSS: (u16, u16) = (1234, 5680);
const MINOR_MAX: u16 = 2;

pub enum Opening {
    Startup(Startup),
    Cancel { session: u32, secret: Vec<u8> },
}

pub struct Startup {
    pub user: String,
    pub parameters: BTreeMap<String, String>,
    /// From version 3.2, the secret that cancels a request can be long.
    pub secret_bytes: usize,
}

pub fn open(wire: &mut Wire, link: &Link, config: &Config) -> Result<Opening> {
    if wire.sees_handshake()? {
        wire.encrypt_directly(config.tls.as_ref().ok_or_else(|| violation("this server has no TLS"))?)?;
    }
    let mut asked = Vec::new();
    loop {
        let body = wire.receive_untyped()?;
        let mut fields = Fields(&body);
        match (u16::from_be_bytes(fields.array()?), u16::from_be_bytes(fields.array()?)) {
            request @ (SSL | GSS) => {
                fields.end()?;
                if wire.is_encrypted() || asked.contains(&request) {
                    return Err(violation("the client asked for encryption again"));
                }
                asked.push(request);
                wire.answer_encryption(config.tls.as_ref().filter(|_| request == SSL))?;
            }
            // Most clients send it in the clear, even for a session that has TLS.
            CANCEL => {
                let session = u32::from_be_bytes(fields.array()?);
                return Ok(Opening::Cancel { session, secret: fields.0.into() });
            }
            (3, _) if config.needs_tls() && !wire.is_encrypted() => {
                tracing::warn!(client = %link.peer, "logon refused: the client does not use TLS");
                return Err(Error::new(Code::BadLogon, "this server accepts only connections that use TLS")
                    .hint("Connect with sslmode=verify-full, or sslmode=require."));
            }
            (3, minor) => return startup(wire, minor, fields).map(Opening::Startup),
            (major, minor) => {
                let message = format!("version {major}.{minor} of the protocol is not supported");
                return Err(Error::new(Code::Unsupported, message).hint("Use version 3.0 or 3.2."));
            }
        }
    }
}

fn startup(wire: &mut Wire, minor: u16, mut fields: Fields) -> Result<Startup> {
    let (mut parameters, mut extensions) = (BTreeMap::<String, String>::new(), Vec::new());
    while let name = fields.text()?
        && !name.is_empty()
    {
        let value = fields.text()?;
        if name.starts_with("_pq_.") {
            extensions.push(name.into());
        } else {
            parameters.insert(name.into(), value.into());
        }
    }
    fields.end()?;
    if minor > MINOR_MAX || !extensions.is_empty() {
        // PostgreSQL sends the major number too, and its clients expect that.
        let offer = NegotiateProtocolVersion::new(3 << 16 | i32::from(minor.min(MINOR_MAX)), extensions);
        wire.send(PgWireBackendMessage::NegotiateProtocolVersion(offer))?;
    }
    let is_off = |value: &str| ["false", "off", "no", "0"].iter().any(|off| value.eq_ignore_ascii_case(off));
    if parameters.remove("replication").is_some_and(|value| !is_off(&value)) {
        return Err(Error::new(Code::Unsupported, "replication connections are not supported"));
    }
    let user = parameters.get("user").filter(|user| !user.is_empty()).cloned();
    let user = user.ok_or_else(|| violation("the startup message names no user"))?;
    Ok(Startup { user, parameters, secret_bytes: if minor < 2 { 4 } else { 32 } })
}
