//! The server's certificate and key.

use std::path::Path;
use std::sync::Arc;

use ring::digest::{self, SHA256, SHA384, SHA512};
use rowhash_core::{Code, Error, Result};
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use x509_parser::certificate::X509Certificate;
use x509_parser::oid_registry as oid;
use x509_parser::signature_algorithm::SignatureAlgorithm;

/// What a client that starts with a handshake must name, so that no other protocol's traffic passes for ours.
pub(crate) const ALPN: &[u8] = b"postgresql";

#[derive(Clone, Debug)]
pub struct Tls {
    pub(crate) config: Arc<ServerConfig>,
    /// RFC 5929's `tls-server-end-point`. Some kinds of certificate have none.
    pub(crate) binding: Option<Vec<u8>>,
    certificate: CertificateDer<'static>,
}

impl Tls {
    /// Both files are PEM. The first has the server's certificate, then any that lead from it to a root.
    pub fn from_files(certificate: &Path, key: &Path) -> Result<Self> {
        let chain = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
            .map_err(|cause| unreadable(certificate, "certificate", cause))?;
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(|cause| unreadable(key, "unencrypted private key", cause))?;
        let (certificate, key) = (certificate.display(), key.display());
        let bad = |message| Error::new(Code::BadInput, message);
        let (_, own) = x509_parser::parse_x509_certificate(&chain[0])
            .map_err(|cause| bad(format!("the certificate in {certificate} is damaged: {cause}")))?;
        if !own.validity().is_valid() {
            tracing::warn!("the certificate in {certificate} has expired, or is not valid yet");
        }
        let binding = binding_hash(&own).map(|hash| digest::digest(hash, &chain[0]).as_ref().to_vec());
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider();
        let signer = provider.key_provider.load_private_key(secret).map_err(|_| {
            bad(format!("cannot use the key in {key}"))
                .hint("Use RSA of 2,048 to 4,096 bits, ECDSA P-256 or P-384, or Ed25519.")
        })?;
        // rustls's own check refuses the version 1 certificates that `openssl x509 -req` makes.
        if signer.public_key().is_some_and(|public| *public != *own.public_key().raw) {
            return Err(bad(format!("the key in {key} is not the key of the certificate in {certificate}"))
                .hint("The server's own certificate comes first in its file."));
        }
        let certificate = chain[0].clone();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|cause| Error::new(Code::Internal, format!("cannot set up TLS: {cause}")))?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, signer))));
        config.alpn_protocols = vec![ALPN.to_vec()];
        // As in PostgreSQL, no session is resumed, so a client always sees the certificate that it binds to.
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self { config: config.into(), binding, certificate })
    }

    pub(crate) fn for_http(&self) -> Arc<ServerConfig> {
        let mut config = ServerConfig::clone(&self.config);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        config.into()
    }

    /// Whether the certificate is for this host name.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        let parsed = ParsedCertificate::try_from(&self.certificate).ok().zip(ServerName::try_from(name).ok());
        parsed.is_some_and(|(certificate, name)| {
            rustls::client::verify_server_name(&certificate, &name).is_ok()
        })
    }
}

fn unreadable(path: &Path, what: &str, cause: pem::Error) -> Error {
    let message = match cause {
        pem::Error::Io(cause) => return Error::io("read", path, &cause),
        pem::Error::NoItemsFound => format!("{} has no {what} in PEM form", path.display()),
        // The cause may quote a line of the key.
        _ => format!("{} is not a well-formed PEM file", path.display()),
    };
    Error::new(Code::BadInput, message)
}

/// The hash of the certificate's signature, but SHA-256 in place of a weaker one.
fn binding_hash(certificate: &X509Certificate) -> Option<&'static digest::Algorithm> {
    let signature = &certificate.signature_algorithm;
    let named = match SignatureAlgorithm::try_from(signature) {
        Ok(SignatureAlgorithm::RSASSA_PSS(parameters)) => parameters.hash_algorithm_oid().to_owned(),
        _ => signature.algorithm.to_owned(),
    };
    let hashes = [
        (&SHA256, [oid::OID_PKCS1_SHA1WITHRSA, oid::OID_PKCS1_MD5WITHRSAENC, oid::OID_HASH_SHA1]),
        (&SHA256, [oid::OID_PKCS1_SHA256WITHRSA, oid::OID_SIG_ECDSA_WITH_SHA256, oid::OID_NIST_HASH_SHA256]),
        (&SHA384, [oid::OID_PKCS1_SHA384WITHRSA, oid::OID_SIG_ECDSA_WITH_SHA384, oid::OID_NIST_HASH_SHA384]),
        (&SHA512, [oid::OID_PKCS1_SHA512WITHRSA, oid::OID_SIG_ECDSA_WITH_SHA512, oid::OID_NIST_HASH_SHA512]),
    ];
    hashes.into_iter().find(|(_, names)| names.contains(&named)).map(|(hash, _)| hash)
}
