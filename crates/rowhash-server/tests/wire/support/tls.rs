//! Certificates for `localhost`, and clients that trust them.

use std::net::TcpStream;

use rcgen::{CertificateParams, KeyPair};
use rowhash_server::Tls;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

pub fn identity(algorithm: &'static rcgen::SignatureAlgorithm) -> (rcgen::Certificate, String) {
    let key = KeyPair::generate_for(algorithm).unwrap();
    (
        CertificateParams::new(["localhost".into(), "db.test".into()]).unwrap().self_signed(&key).unwrap(),
        key.serialize_pem(),
    )
}

pub fn load(certificate: &str, key: &str) -> rowhash_core::Result<Tls> {
    let directory = tempfile::tempdir().unwrap();
    let paths = ["cert.pem", "key.pem"].map(|name| directory.path().join(name));
    paths.iter().zip([certificate, key]).for_each(|(path, text)| std::fs::write(path, text).unwrap());
    Tls::from_files(&paths[0], &paths[1])
}

pub fn encrypted(
    stream: TcpStream,
    certificate: &CertificateDer<'static>,
    protocols: &[&str],
) -> StreamOwned<ClientConnection, TcpStream> {
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    #[allow(deprecated, reason = "it takes ring, as the server does")]
    let mut config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    let connection = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    StreamOwned::new(connection, stream)
}
