//! TLS 1.3 from the cluster's secret. Every node derives the same authority from it, signs a key of its own with
//! that, and trusts nothing else.

use std::num::NonZeroU32;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ED25519};
use ring::pbkdf2;
use rowhash_core::{Code, Error, Result};
use rustls::pki_types::{PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

pub const GRPC: &[u8] = b"h2";
const REQUESTS: &[u8] = b"rowhash";
const NAME: &str = "node.rowhash";
/// Whoever can connect sees a signature of the authority, and can test guesses against it at this cost each.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
/// What comes before the seed in an Ed25519 key in PKCS #8 form (RFC 8410).
const KEY_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub struct Keys {
    pub server: Arc<ServerConfig>,
    pub for_requests: Arc<ClientConfig>,
    pub for_grpc: Arc<ClientConfig>,
}

pub fn name() -> ServerName<'static> {
    NAME.try_into().expect("it is a host name")
}

impl Keys {
    pub fn from_secret(secret: &str) -> Result<Self> {
        Self::derive(secret)
            .map_err(|cause| Error::new(Code::Internal, format!("cannot make the cluster's keys: {cause}")))
    }

    fn derive(secret: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let mut seed = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, b"rowhash cluster", secret.as_bytes(), &mut seed);
        let signer =
            KeyPair::from_pkcs8_der_and_sign_algo(&[KEY_PREFIX, &seed].concat().into(), &PKCS_ED25519)?;
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "rowhash cluster");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, signer)?;
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone())?;

        let key = KeyPair::generate_for(&PKCS_ED25519)?;
        let chain = vec![CertificateParams::new([NAME.into()])?.signed_by(&key, &authority)?.der().clone()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let (roots, provider) = (Arc::new(roots), Arc::new(rustls::crypto::ring::default_provider()));

        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain.clone(), key.clone_key())?;
        server.alpn_protocols = vec![REQUESTS.into(), GRPC.into()];
        // An idle connection with something to read is taken to have closed.
        server.send_tls13_tickets = 0;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        let speaking = |protocol: &[u8]| {
            let mut client = client.clone();
            client.alpn_protocols = vec![protocol.into()];
            Arc::new(client)
        };
        Ok(Self { server: server.into(), for_requests: speaking(REQUESTS), for_grpc: speaking(GRPC) })
    }
}
