use std::io::Read;
use std::net::TcpStream;

use postgres_protocol::authentication::sasl::ChannelBinding;
use rcgen::{PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_ED25519};
use ring::digest::{SHA256, SHA384, digest};
use rowhash_server::{Config, Listener};
use rustls::pki_types::CertificateDer;
use rustls::{ClientConnection, StreamOwned};

use super::*;
use crate::support::tls::{encrypted, identity, load};
use crate::support::{PASSWORD, query};

type Encrypted = Raw<StreamOwned<ClientConnection, TcpStream>>;

struct Secured {
    served: Served,
    certificate: CertificateDer<'static>,
}

impl Secured {
    fn new(algorithm: &'static rcgen::SignatureAlgorithm, require_tls: bool) -> Self {
        let (certificate, key) = identity(algorithm);
        let config = Config { tls: load(&certificate.pem(), &key).ok(), require_tls, ..Config::default() };
        Self { served: Served::with(config), certificate: certificate.der().clone() }
    }

    fn ask(&self) -> Encrypted {
        let mut raw = self.served.stranger();
        assert_eq!((answer_to(&mut raw, GSS_REQUEST), answer_to(&mut raw, SSL_REQUEST)), (b'N', b'S'));
        self.encrypt(raw, &[])
    }

    fn encrypt(&self, raw: Raw, protocols: &[&str]) -> Encrypted {
        Raw::over(encrypted(raw.stream, &self.certificate, protocols))
    }
}

fn answer_to(raw: &mut Raw, request: [u8; 8]) -> u8 {
    let mut answer = [0];
    raw.write(&request).stream.read_exact(&mut answer).unwrap();
    answer[0]
}

#[test]
fn an_address_that_is_not_loopback_is_refused_without_tls() {
    for address in ["0.0.0.0:0", "[::]:0", "192.0.2.1:0", "[::ffff:192.0.2.1]:0"] {
        let error = Listener::bind(Config { listen: address.parse().unwrap(), ..Config::default() }).err();
        assert!(error.unwrap().to_string().contains("without TLS"), "{address}");
    }
}

#[test]
fn where_tls_is_required_a_plain_client_is_not_even_asked_for_its_password() {
    let secured = Secured::new(&PKCS_ECDSA_P256_SHA256, true);
    let answers = secured.served.stranger().log_on(&as_user("dbc"), PASSWORD);
    assert_eq!(kinds(&answers), "E");
    assert_error(&answers[0], 8017, "TLS");
    let mut raw = secured.ask();
    raw.log_on(&as_user("dbc"), PASSWORD);
    assert_works(&mut raw);
}

#[test]
fn a_server_without_tls_says_so_once_and_goes_on() {
    let served = Served::new();
    let mut raw = served.stranger();
    assert_eq!((answer_to(&mut raw, GSS_REQUEST), answer_to(&mut raw, SSL_REQUEST)), (b'N', b'N'));
    raw.log_on(&as_user("dbc"), PASSWORD);
    assert_works(&mut raw);
    let mut raw = served.stranger();
    answer_to(&mut raw, SSL_REQUEST);
    assert_error(&raw.write(&SSL_REQUEST).fatal(), 9908, "again");
}

#[test]
fn a_logon_is_bound_to_the_certificate() {
    for (algorithm, hash) in [(&PKCS_ECDSA_P256_SHA256, &SHA256), (&PKCS_ECDSA_P384_SHA384, &SHA384)] {
        let secured = Secured::new(algorithm, false);
        let last = |mechanism, binding| {
            secured.ask().write(&as_user("dbc")).prove(PASSWORD, mechanism, binding).pop().unwrap()
        };
        let bound = |to| ChannelBinding::tls_server_end_point(digest(hash, to).as_ref().into());
        assert_eq!(last("SCRAM-SHA-256-PLUS", bound(&secured.certificate)).kind, 'Z');
        assert_error(&last("SCRAM-SHA-256-PLUS", bound(b"a proxy's")), 9908, "does not match");
        assert_error(&last("SCRAM-SHA-256", ChannelBinding::unrequested()), 9908, "did not reach");
    }
    // Its signature names no hash, so no binding is offered.
    let secured = Secured::new(&PKCS_ED25519, false);
    let answers =
        secured.ask().write(&as_user("dbc")).prove(PASSWORD, "SCRAM-SHA-256", ChannelBinding::unrequested());
    assert!(kinds(&answers).ends_with('Z'));
}

#[test]
fn plain_text_sent_before_the_handshake_is_refused() {
    let secured = Secured::new(&PKCS_ECDSA_P256_SHA256, false);
    let both = [&SSL_REQUEST[..], &as_user("dbc")].concat();
    assert_error(&secured.served.stranger().write(&both).fatal(), 9908, "unencrypted");
}

#[test]
fn a_direct_handshake_must_name_the_protocol() {
    let secured = Secured::new(&PKCS_ECDSA_P256_SHA256, true);
    let mut raw = secured.encrypt(secured.served.stranger(), &["postgresql"]);
    raw.log_on(&as_user("dbc"), PASSWORD);
    assert_works(&mut raw);
    assert_error(
        &secured.encrypt(secured.served.stranger(), &[]).write(&as_user("dbc")).fatal(),
        9908,
        "ALPN",
    );
}

#[test]
fn long_messages_and_pipelines_cross_tls_whole() {
    let secured = Secured::new(&PKCS_ECDSA_P256_SHA256, true);
    let mut raw = secured.ask();
    raw.log_on(&as_user("dbc"), PASSWORD);
    let text = "abcdefg".repeat(4000);
    raw.write(&query(&format!("SELECT '{text}' AS a")).repeat(400));
    (0..400).for_each(|_| assert!(raw.answers()[1].body.ends_with(text.as_bytes())));
}

#[test]
fn bad_files_are_named_with_their_fault() {
    let ((certificate, key), (_, other_key)) = (identity(&PKCS_ED25519), identity(&PKCS_ED25519));
    let certificate = certificate.pem();
    let junk = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (certificate, key, words) in [
        (&*certificate, &*other_key, "key.pem is not the key of the certificate"),
        (&key, &key, "cert.pem has no certificate"),
        (&certificate, &certificate, "key.pem has no unencrypted private key"),
        (&certificate, &key[..60], "key.pem is not a well-formed PEM file"),
        (junk, &key, "cert.pem is damaged"),
    ] {
        let error = load(certificate, key).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
