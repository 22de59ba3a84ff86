//! Has a client prove who it is.
//!
//! Invariant: a user that does not exist, or has no password, gets the same messages as one whose password is
//! wrong. Only the server's log tells them apart.

mod scram;
mod startup;
mod throttle;

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use pgwire::messages::PgWireBackendMessage;
use pgwire::messages::startup::Authentication;
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use rowhash_core::object::{DBC, name_key};
use rowhash_core::{Code, Error, Result};
use rowhash_engine::{Client, Database, Session};

use self::scram::{Exchange, Verifier};
pub use self::startup::{Opening, Startup, open};
pub use self::throttle::Throttle;
use crate::link::{Link, TICK};
use crate::log::quoted;
use crate::server::Shared;
use crate::wire::{Fields, Wire};

/// Everything up to AuthenticationOk, which is the caller's to send.
pub fn authenticate(wire: &mut Wire, link: &Link, shared: &Shared, startup: &Startup) -> Result<Session> {
    let (config, claim) = (&shared.config, Claim::new(&shared.database, &startup.user));
    let binding = config.tls.as_ref().filter(|_| wire.is_encrypted()).and_then(|tls| tls.binding.as_deref());
    let mechanisms = binding.map(|_| scram::BOUND).into_iter().chain([scram::PLAIN]);
    ask(wire, Authentication::SASL(mechanisms.map(String::from).collect()))?;
    let body = wire.receive_password()?;
    let mut fields = Fields(&body);
    let (mechanism, first) = (fields.text()?, fields.value()?.unwrap_or_default());
    fields.end()?;
    let nonce = BASE64_STANDARD.encode(random(18)?);
    let exchange = Exchange::start(claim.verifier(), mechanism, binding, first, &nonce)?;
    ask(wire, Authentication::SASLContinue(exchange.challenge.clone().into()))?;
    let signature = exchange.finish(&wire.receive_password()?)?;

    let until = Instant::now() + claim.count(shared, link.peer, signature.is_some());
    while Instant::now() < until {
        link.check()?;
        std::thread::sleep(TICK);
    }
    let program = startup.parameters.get("application_name").cloned().unwrap_or_default();
    let client = Client { address: Some(link.peer), program, is_encrypted: wire.is_encrypted() };
    let session = claim.settle(shared, link.peer, client, signature.is_some())?;
    ask(wire, Authentication::SASLFinal(signature.unwrap_or_default().into()))?;
    Ok(session)
}

/// Who a client says that it is, on the wire or in the console.
pub struct Claim {
    user: String,
    real: Option<Verifier>,
    mock: Verifier,
}

impl Claim {
    pub fn new(database: &Database, user: &str) -> Self {
        // Every spelling of a real user's name gives one salt, so the same must hold for the rest.
        let mock = Verifier::mock(&name_key(user), stored(database, DBC).as_ref());
        Self { user: user.into(), real: stored(database, user), mock }
    }

    /// What the client's proof is held against.
    fn verifier(&self) -> &Verifier {
        self.real.as_ref().unwrap_or(&self.mock)
    }

    /// It takes as long for a user who does not exist.
    pub fn has_password(&self, password: &str) -> bool {
        self.verifier().matches(password)
    }

    /// Counts the attempt, and says how long to wait before [`Self::settle`].
    pub fn count(&self, shared: &Shared, peer: SocketAddr, is_right: bool) -> Duration {
        shared.throttle.count(peer.ip(), &name_key(&self.user), is_right)
    }

    pub fn settle(
        self,
        shared: &Shared,
        peer: SocketAddr,
        client: Client,
        is_right: bool,
    ) -> Result<Session> {
        let (Self { user, real, .. }, database) = (self, &shared.database);
        let refuse = |why: &str| {
            shared.logons_refused.fetch_add(1, Ordering::Relaxed);
            tracing::warn!(client = %peer, user = %quoted(&user), "logon refused: {why}");
            Error::new(Code::BadLogon, "the user name or password is not valid")
        };
        if !is_right {
            return Err(refuse(if real.is_some() {
                "wrong password"
            } else {
                "no such user, or no password"
            }));
        }
        let session = database.session_of(&user, client);
        // The name may be somebody else's by now.
        if stored(database, &user) != real {
            return Err(refuse("the password has just changed"));
        }
        session.inspect_err(|error| _ = refuse(&quoted(&error.parts().0)))
    }
}

fn stored(database: &Database, user: &str) -> Option<Verifier> {
    database.verifier(user).as_deref().and_then(Verifier::parse)
}

fn ask(wire: &mut Wire, request: Authentication) -> Result<()> {
    wire.send(PgWireBackendMessage::Authentication(request))
}

/// A new password of 24 letters and digits, which needs no quoting in a URL or a shell.
pub fn generate_password() -> Result<String> {
    let text = BASE64_URL_SAFE_NO_PAD.encode(random(48)?);
    Ok(text.chars().filter(char::is_ascii_alphanumeric).take(24).collect())
}

pub fn has_password(database: &Database, user: &str, password: &str) -> bool {
    stored(database, user).is_some_and(|it| it.matches(password))
}

pub fn random(bytes: usize) -> Result<Vec<u8>> {
    let mut random = vec![0; bytes];
    let outcome = SystemRandom::new().fill(&mut random);
    outcome.map(|()| random).map_err(|_| Error::new(Code::Internal, "the system gives no random numbers"))
}

/// Takes a time that does not depend on where they differ.
pub fn is_same(secret: &[u8], guess: &[u8]) -> bool {
    let key = hmac::Key::new(hmac::HMAC_SHA256, &[]);
    hmac::verify(&key, secret, hmac::sign(&key, guess).as_ref()).is_ok()
}
