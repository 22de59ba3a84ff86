use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustls::client::ResolvesClientCert;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;

use super::*;

fn peers(secret: &str) -> Arc<Peers> {
    Peers::bind("127.0.0.1:0".parse().unwrap(), secret).unwrap()
}

/// Reverses what it is sent, and counts the requests.
struct Mirror {
    address: String,
    served: Arc<AtomicUsize>,
    streams: Streams,
    runtime: Runtime,
    _peers: Arc<Peers>,
}

impl Mirror {
    fn new() -> Self {
        let (peers, runtime, served) = (peers("one"), Runtime::new().unwrap(), Arc::<AtomicUsize>::default());
        let count = served.clone();
        let handler: Handler = Arc::new(move |service, request| {
            count.fetch_add(1, Relaxed);
            match service {
                Service::Engine => Ok(request.iter().rev().copied().collect()),
                Service::Consensus => Err(Error::new(Code::Deadlock, "no").hint("Ask again.")),
            }
        });
        let streams = peers.serve(handler, runtime.handle().clone()).unwrap();
        Self { address: peers.address().to_string(), served, streams, runtime, _peers: peers }
    }

    fn ask(&self, from: &Peers, service: Service, request: &[u8]) -> Result<Vec<u8>> {
        from.call(service, &[(&self.address, request)], &|| Ok(())).remove(0)
    }
}

#[test]
fn messages_of_any_size_and_errors_arrive_whole() {
    let (mirror, caller, mut random) = (Mirror::new(), peers("one"), fastrand::Rng::with_seed(1));
    for size in [0, 1, 16_379, 16_384, 65_536, 3_000_000] {
        let request = Vec::from_iter((0..size).map(|_| random.u8(..)));
        assert!(mirror.ask(&caller, Service::Engine, &request).unwrap().iter().eq(request.iter().rev()));
    }
    let error = mirror.ask(&caller, Service::Consensus, b"").unwrap_err();
    assert!(error.code() == Code::Deadlock && error.to_string().contains("Ask again."), "{error}");
    assert_eq!(lock(&caller.idle)[&mirror.address].len(), 1);
}

#[test]
fn grpc_shares_the_port() {
    let (mut mirror, caller) = (Mirror::new(), peers("one"));
    mirror.runtime.block_on(async {
        let mut stream = caller.stream(&mirror.address).await.unwrap();
        stream.write_u32(7).await.unwrap();
        stream.flush().await.unwrap();
        assert_eq!(mirror.streams.recv().await.unwrap().read_u32().await.unwrap(), 7);
    });
}

#[test]
fn nobody_is_served_without_the_secret() {
    let (mirror, stranger) = (Mirror::new(), peers("two"));
    assert_eq!(mirror.ask(&stranger, Service::Engine, b"x").unwrap_err().code(), Code::BadLogon);

    // A caller that believes the server must still prove itself.
    let mut believer = rustls::ClientConfig::clone(&peers("one").keys.for_requests);
    believer.client_auth_cert_resolver =
        Arc::<dyn ResolvesClientCert>::clone(&stranger.keys.for_requests.client_auth_cert_resolver);
    let tls = rustls::ClientConnection::new(believer.into(), tls::name()).unwrap();
    let mut line = Line::new(TcpStream::connect(&mirror.address).unwrap(), tls.into()).unwrap();
    assert!(line.send(0, b"x", &|| Ok(())).and_then(|()| line.receive(&|| Ok(()))).is_err());

    let mut plain = TcpStream::connect(&mirror.address).unwrap();
    plain.write_all(b"\0\x01\0\0\0x").unwrap();
    let _ = plain.read_to_end(&mut Vec::new());
    assert_eq!(mirror.served.load(Relaxed), 0);
}

#[test]
fn a_silent_peer_is_given_up_and_does_not_spoil_the_others_answers() {
    let (mirror, silent) = (Mirror::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (caller, address) = (peers("one"), silent.local_addr().unwrap().to_string());
    let glances = AtomicUsize::new(0);
    let once = || match glances.fetch_add(1, Relaxed) {
        0 => Err(Error::new(Code::Cancelled, "enough")),
        _ => Ok(()),
    };
    let answers = caller.call(Service::Engine, &[(&address, b"ab"), (&mirror.address, b"ab")], &once);
    assert_eq!(answers[0].as_ref().unwrap_err().code(), Code::Cancelled);
    assert_eq!(answers[1].as_ref().unwrap(), b"ba");
    drop(silent);
    let refused = caller.call(Service::Engine, &[(&address, b"")], &|| Ok(())).remove(0);
    assert_eq!(refused.unwrap_err().code(), Code::NodeUnreachable);
}
