//! The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), from a stored verifier alone.
//!
//! ```text
//! client   n,,n=,r=NONCE                     how it binds to TLS, and its half of the nonce
//! server   r=NONCEnonce,s=SALT,i=4096
//! client   c=BINDING,r=NONCEnonce,p=PROOF    its key, masked by a signature of all the above
//! server   v=SIGNATURE                       which shows that the server has the verifier
//! ```

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};
use ring::{digest, hmac};
use rowhash_core::Result;

use super::is_same;
use crate::wire::violation;

pub const PLAIN: &str = "SCRAM-SHA-256";
pub const BOUND: &str = "SCRAM-SHA-256-PLUS";

#[derive(Clone, PartialEq)]
pub struct Verifier {
    iterations: u32,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl Verifier {
    pub fn parse(text: &str) -> Option<Self> {
        let (salting, keys) = text.strip_prefix("SCRAM-SHA-256$")?.split_once('$')?;
        let ((iterations, salt), (stored_key, server_key)) =
            (salting.split_once(':')?, keys.split_once(':')?);
        Some(Self {
            iterations: iterations.parse().ok()?,
            salt: BASE64.decode(salt).ok()?,
            stored_key: BASE64.decode(stored_key).ok()?,
            server_key: BASE64.decode(server_key).ok()?,
        })
    }

    /// Plays the client's part too, which knows how to normalise a password.
    pub fn matches(&self, password: &str) -> bool {
        let mut client = ScramSha256::new(password.as_bytes(), ChannelBinding::unsupported());
        let first = client.message().to_vec();
        Exchange::start(self, PLAIN, None, &first, "nonce").is_ok_and(|exchange| {
            client.update(exchange.challenge.as_bytes()).is_ok()
                && matches!(exchange.finish(client.message()), Ok(Some(_)))
        })
    }

    /// One that no password matches, and that a client cannot tell from a real one. Its salt depends only on
    /// `user` and on `model`'s secret, so that asking twice shows nothing either.
    pub fn mock(user: &[u8], model: Option<&Self>) -> Self {
        let secret = model.map_or(&[][..], |model| &model.stored_key);
        let salt = sign(secret, [b"salt of ", user].concat());
        Self {
            iterations: model.map_or(4096, |model| model.iterations),
            salt: salt.as_ref().iter().copied().take(model.map_or(16, |model| model.salt.len())).collect(),
            stored_key: vec![0; 32],
            server_key: vec![0; 32],
        }
    }
}

/// An exchange that awaits the client's proof.
pub struct Exchange<'a> {
    verifier: &'a Verifier,
    /// What the client's last message must start with.
    expected: String,
    client_first: &'a str,
    pub challenge: String,
}

impl<'a> Exchange<'a> {
    /// `binding` is there if [`BOUND`] was offered.
    pub fn start(
        verifier: &'a Verifier,
        mechanism: &str,
        binding: Option<&[u8]>,
        message: &'a [u8],
        server_nonce: &str,
    ) -> Result<Self> {
        let message = str::from_utf8(message).map_err(|_| malformed())?;
        // The second field would name another user to act as.
        let (flag, client_first) = message.split_once(",,").ok_or_else(malformed)?;
        let bound = match (mechanism, flag, binding) {
            (BOUND, "p=tls-server-end-point", Some(binding)) => binding,
            (PLAIN, "n", _) | (PLAIN, "y", None) => &[],
            (PLAIN, "y", Some(_)) => {
                return Err(violation("the offer of channel binding did not reach the client")
                    .detail("Something between the client and the server has changed their messages."));
            }
            (PLAIN, ..) | (BOUND, _, Some(_)) => return Err(malformed()),
            _ => return Err(violation("the client chose a SASL mechanism that was not offered")),
        };
        // The user is the startup message's, as in PostgreSQL.
        let mut attributes = client_first.split(',');
        attributes.next().filter(|user| user.starts_with("n=")).ok_or_else(malformed)?;
        let nonce = attributes.next().and_then(|nonce| nonce.strip_prefix("r="));
        let is_printable = |nonce: &&str| !nonce.is_empty() && nonce.bytes().all(|it| it.is_ascii_graphic());
        let nonce = format!("r={}{server_nonce}", nonce.filter(is_printable).ok_or_else(malformed)?);
        Ok(Self {
            verifier,
            expected: format!("c={},{nonce},", BASE64.encode([flag.as_bytes(), b",,", bound].concat())),
            client_first,
            challenge: format!("{nonce},s={},i={}", BASE64.encode(&verifier.salt), verifier.iterations),
        })
    }

    /// The server's last message, or `None` if the password is wrong.
    pub fn finish(self, message: &[u8]) -> Result<Option<String>> {
        let message = str::from_utf8(message).map_err(|_| malformed())?;
        let (client_last, proof) = message.rsplit_once(",p=").ok_or_else(malformed)?;
        let proof = BASE64.decode(proof).ok().filter(|proof| proof.len() == 32).ok_or_else(malformed)?;
        if !message.starts_with(&self.expected) {
            return Err(violation("the SCRAM channel binding or nonce does not match"));
        }
        let Verifier { stored_key, server_key, .. } = self.verifier;
        let said = format!("{},{},{client_last}", self.client_first, self.challenge);
        let key: Vec<u8> = proof.iter().zip(sign(stored_key, &said).as_ref()).map(|(a, b)| a ^ b).collect();
        let is_right = is_same(digest::digest(&digest::SHA256, &key).as_ref(), stored_key);
        Ok(is_right.then(|| format!("v={}", BASE64.encode(sign(server_key, &said)))))
    }
}

fn sign(key: &[u8], text: impl AsRef<[u8]>) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_ref())
}

fn malformed() -> rowhash_core::Error {
    violation("a SCRAM message is malformed")
}

#[cfg(test)]
mod tests {
    use ring::pbkdf2;

    use super::*;

    const FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
    const NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const LAST: &str = "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,\
                        p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";

    fn verifier(password: &str) -> Verifier {
        let (salt, mut salted) = (BASE64.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap(), [0; 32]);
        let iterations = 4096.try_into().unwrap();
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, &salt, password.as_bytes(), &mut salted);
        let stored_key = digest::digest(&digest::SHA256, sign(&salted, "Client Key").as_ref());
        let server_key = sign(&salted, "Server Key").as_ref().into();
        Verifier { iterations: 4096, salt, stored_key: stored_key.as_ref().into(), server_key }
    }

    fn finish(password: &str, last: &str) -> Result<Option<String>> {
        Exchange::start(&verifier(password), PLAIN, None, FIRST.as_bytes(), NONCE)?.finish(last.as_bytes())
    }

    #[test]
    fn the_exchange_of_rfc_7677_succeeds_with_its_password_only() {
        let signature = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
        assert_eq!(finish("pencil", LAST).unwrap().as_deref(), Some(signature));
        assert_eq!(finish("pen", LAST).unwrap(), None);
    }

    #[test]
    fn a_changed_binding_nonce_or_proof_is_refused() {
        for (from, to) in [("biws", "eSws"), ("$k0", "$k1"), ("$k0", "$k00"), ("dVQ=", ""), (",p=", ",q=")] {
            assert!(finish("pencil", &LAST.replace(from, to)).is_err(), "{to}");
        }
    }

    #[test]
    fn the_binding_flag_must_agree_with_the_mechanism_and_the_offer() {
        let (verifier, end_point) = (verifier("pencil"), "p=tls-server-end-point");
        let allowed =
            [(PLAIN, "n", false), (PLAIN, "n", true), (PLAIN, "y", false), (BOUND, end_point, true)];
        for mechanism in [PLAIN, BOUND, "PLAIN"] {
            for flag in ["n", "y", end_point, "p=tls-unique", "n,a=other", ""] {
                for is_offered in [false, true] {
                    let (first, binding) = (format!("{flag},,n=,r=x"), is_offered.then_some(&b"hash"[..]));
                    let is_ok =
                        Exchange::start(&verifier, mechanism, binding, first.as_bytes(), NONCE).is_ok();
                    assert_eq!(is_ok, allowed.contains(&(mechanism, flag, is_offered)), "{mechanism} {flag}");
                }
            }
        }
    }
}
