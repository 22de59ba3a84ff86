//! A blocking connection that carries one message at a time: a kind (1 byte), a length (4) and a body.
//!
//! Invariant: no wait is longer than [`GLANCE`] without asking the caller's patience, so a frozen peer holds
//! nobody for ever.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rowhash_core::{Code, Error};
use rowhash_engine::link::Patience;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustls::Connection;
use socket2::{SockRef, TcpKeepalive};

const GLANCE: Duration = Duration::from_millis(100);
/// After this long in silence the kernel asks whether the peer's machine is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);
pub const MESSAGE_BYTES_MAX: usize = 1 << 30;

pub struct Line {
    socket: TcpStream,
    tls: Connection,
}

struct Patient<'a>(&'a TcpStream, Patience<'a>);

trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

impl Line {
    pub fn new(socket: TcpStream, tls: Connection) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(GLANCE))?;
        socket.set_write_timeout(Some(GLANCE))?;
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        Ok(Self { socket, tls })
    }

    /// For an idle line: whether the peer has left it open, and has not been restarted for example.
    pub fn is_sound(&self) -> bool {
        poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
    }

    pub fn send(&mut self, kind: u8, body: &[u8], patience: Patience) -> io::Result<()> {
        if body.len() > MESSAGE_BYTES_MAX {
            return Err(io::Error::other(too_long()));
        }
        let length = (body.len() as u32).to_le_bytes();
        self.with(patience, |stream| {
            // A short message is thus one record and one system call.
            let mut parts = [std::slice::from_ref(&kind), &length, body].map(IoSlice::new);
            let mut parts = &mut parts[..];
            while !parts.is_empty() {
                match stream.write_vectored(parts)? {
                    0 => return Err(ErrorKind::WriteZero.into()),
                    written => IoSlice::advance_slices(&mut parts, written),
                }
            }
            stream.flush()
        })
    }

    pub fn receive(&mut self, patience: Patience) -> io::Result<(u8, Vec<u8>)> {
        self.with(patience, |stream| {
            let mut head = [0; 5];
            stream.read_exact(&mut head)?;
            let [kind, length @ ..] = head;
            let length = u32::from_le_bytes(length) as usize;
            if length > MESSAGE_BYTES_MAX {
                return Err(io::Error::other(too_long()));
            }
            let mut body = vec![0; length];
            stream.read_exact(&mut body).map(|()| (kind, body))
        })
    }

    fn with<T>(&mut self, patience: Patience, work: impl FnOnce(&mut dyn Duplex) -> T) -> T {
        let socket = &mut Patient(&self.socket, patience);
        match &mut self.tls {
            Connection::Client(tls) => work(&mut rustls::Stream::new(tls, socket)),
            Connection::Server(tls) => work(&mut rustls::Stream::new(tls, socket)),
        }
    }
}

pub fn too_long() -> Error {
    Error::new(Code::Limit, format!("a message between nodes is at most {} MiB", MESSAGE_BYTES_MAX >> 20))
}

impl Patient<'_> {
    fn retry(&self, mut attempt: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            match attempt(self.0) {
                Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    self.1().map_err(io::Error::other)?;
                }
                done => return done,
            }
        }
    }
}

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(|mut socket| socket.read(buffer))
    }
}

impl Write for Patient<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        self.retry(|mut socket| socket.write_vectored(parts))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
