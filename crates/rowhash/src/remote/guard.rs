//! Refuses a server that asks for the password in any way but SCRAM.
//!
//! The library answers whatever it is asked, and lets only a TLS connector come between it and the socket. So
//! every connection is given one, which without TLS encrypts nothing.
//!
//! Invariant: the library never reads a first message that asks for another method, or for none.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use postgres::config::{SslMode, SslNegotiation};
use postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use postgres::{CancelToken, Client, Config, Socket};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres_rustls::MakeRustlsConnect;

/// A message's kind, its length and, if it is an authentication request, its method.
const OPENING_BYTES: usize = 9;
const SASL: [u8; 4] = 10_u32.to_be_bytes();

pub fn connect(config: &mut Config, tls: Option<MakeRustlsConnect>) -> Result<Client, postgres::Error> {
    // A direct negotiation goes to the connector without asking the server for TLS.
    let negotiation = if tls.is_some() { SslNegotiation::Postgres } else { SslNegotiation::Direct };
    config.ssl_mode(SslMode::Require).ssl_negotiation(negotiation).connect(Connector(tls))
}

pub fn cancel(token: &CancelToken, tls: Option<MakeRustlsConnect>) -> Result<(), postgres::Error> {
    token.cancel_query(Connector(tls))
}

struct Connector<T>(Option<T>);

type Handshake = <MakeRustlsConnect as MakeTlsConnect<Socket>>::TlsConnect;

impl MakeTlsConnect<Socket> for Connector<MakeRustlsConnect> {
    type Stream = Guarded;
    type TlsConnect = Connector<Handshake>;
    type Error = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Error;

    fn make_tls_connect(&mut self, host: &str) -> Result<Self::TlsConnect, Self::Error> {
        let handshake = self.0.as_mut().map(|tls| MakeTlsConnect::<Socket>::make_tls_connect(tls, host));
        handshake.transpose().map(Connector)
    }
}

impl TlsConnect<Socket> for Connector<Handshake> {
    type Stream = Guarded;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Guarded>> + Send>>;

    fn connect(self, socket: Socket) -> Self::Future {
        Box::pin(async move {
            let (binding, stream): (_, Pin<Box<dyn Stream>>) = match self.0 {
                Some(handshake) => {
                    let stream = handshake.connect(socket).await?;
                    (Some(stream.channel_binding()), Box::pin(stream))
                }
                None => (None, Box::pin(socket)),
            };
            Ok(Guarded { stream, binding: binding.into(), opening: Vec::new() })
        })
    }
}

trait Stream: AsyncRead + AsyncWrite + Send {}

impl<S: AsyncRead + AsyncWrite + Send> Stream for S {}

struct Guarded {
    stream: Pin<Box<dyn Stream>>,
    /// The library takes it once, to log on.
    binding: Cell<Option<ChannelBinding>>,
    /// The first bytes from the server.
    opening: Vec<u8>,
}

impl TlsStream for Guarded {
    fn channel_binding(&self) -> ChannelBinding {
        self.binding.take().unwrap_or_else(ChannelBinding::none)
    }
}

impl AsyncRead for Guarded {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.stream.as_mut().poll_read(cx, buffer))?;
        let wanted = OPENING_BYTES - self.opening.len();
        self.opening.extend(buffer.filled()[before..].iter().take(wanted));
        Poll::Ready(match &self.opening[..] {
            [b'R', _, _, _, _, method @ ..] if !SASL.starts_with(method) => {
                buffer.set_filled(before);
                Err(io::Error::other("it does not log users on with SCRAM, so the password was not sent"))
            }
            _ => Ok(()),
        })
    }
}

impl AsyncWrite for Guarded {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(cx)
    }
}
