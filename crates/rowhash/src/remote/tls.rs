//! Which certificates a client trusts.
//!
//! Invariant: the certificate is always verified, and so is the host's name in it.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rowhash_core::{Code, Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Trusts the certificates in `file`, or else the system's.
pub fn connector(file: Option<&Path>) -> Result<MakeRustlsConnect> {
    let unusable = |cause: &dyn Display| {
        let source = file.map_or("the system's store".into(), |file| file.display().to_string());
        Error::new(Code::BadInput, format!("cannot take root certificates from {source}: {cause}")).hint(
            "Give sslrootcert in the URL a PEM file with the certificate of the server or of its issuer.",
        )
    };
    let trusted = match file {
        Some(file) => {
            CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|it| unusable(&it))?
        }
        None => rustls_native_certs::load_native_certs().certs,
    };
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let (provider, mut roots) = (Arc::new(rustls::crypto::ring::default_provider()), RootCertStore::empty());
    roots.add_parsable_certificates(trusted.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
    let verifier = Verifier { chains: chains.map_err(|it| unusable(&it))?, trusted };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has the default versions").dangerous();
    Ok(MakeRustlsConnect::new(
        builder.with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth(),
    ))
}

/// `openssl req -x509` marks a self-signed certificate as an authority's, and rustls takes none such from a
/// server. This does, as psql does, if that very certificate is a trusted one.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // Its dates are checked first, and have errors of their own.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.trusted.iter().any(|trusted| trusted[..] == certificate[..]) =>
            {
                verify_server_name(&certificate.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
