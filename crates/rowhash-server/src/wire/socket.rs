//! One client's bytes, encrypted or not.
//!
//! Invariant: a write never blocks. While the client leaves no room for it, we take in what the client sends,
//! up to a limit, since it may be writing a long pipeline before it reads anything.

use std::io::{ErrorKind, Read, Write};
use std::mem;
use std::net::Shutdown;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, BytesMut};
use rowhash_core::{Code, Error, Result};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use rustls::ServerConnection;

use super::Waiting;
use crate::link::{Link, TICK, gone, stalled};
use crate::{Config, Tls};

const READ_BYTES_MIN: usize = 8 << 10;
const READ_BYTES_MAX: usize = 256 << 10;
/// What each buffer may keep between requests, and within one.
const IDLE_BYTES_MAX: usize = 32 << 10;
const BUSY_BYTES_MAX: usize = 4 << 20;
/// How long a client has to take our last words.
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Socket {
    pub link: Arc<Link>,
    tls: Option<Box<ServerConnection>>,
    input: Vec<u8>,
    /// How much of `input` has been used.
    consumed: usize,
    /// Grows while reads fill it.
    read_bytes: usize,
    /// Encrypted output.
    sealed: BytesMut,
    ahead_bytes_max: usize,
    stall_timeout: Duration,
    has_input_ended: bool,
    is_closing: bool,
}

impl Socket {
    pub fn new(link: Arc<Link>, config: &Config) -> Self {
        Self {
            link,
            tls: None,
            input: Vec::new(),
            consumed: 0,
            read_bytes: READ_BYTES_MIN,
            sealed: BytesMut::new(),
            ahead_bytes_max: config.message_bytes_max,
            stall_timeout: config.stall_timeout,
            has_input_ended: false,
            is_closing: false,
        }
    }

    pub fn input(&self) -> &[u8] {
        &self.input[self.consumed..]
    }

    pub fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// What the handshake agreed by ALPN.
    pub fn protocol(&self) -> Option<&[u8]> {
        self.tls.as_ref()?.alpn_protocol()
    }

    /// From here on all is TLS, starting with any input that is unused. Reads and writes drive the handshake.
    pub fn encrypt(&mut self, tls: &Tls) -> Result<()> {
        let mut connection = ServerConnection::new(tls.config.clone()).map_err(tls_failed)?;
        connection.set_buffer_limit(None);
        self.tls = Some(connection.into());
        self.decrypt(self.consumed)
    }

    /// Waits for input, of which TLS may leave none.
    pub fn read(&mut self, waiting: Waiting) -> Result<()> {
        if self.has_input_ended {
            return Err(gone());
        }
        self.link.enter(Some(waiting));
        let outcome = self.take_in(RecvFlags::empty());
        self.link.enter(None);
        self.link.check().and(outcome)
    }

    /// Empties `out`. If it fails, what was not sent is kept for [`Self::close`].
    pub fn write(&mut self, out: &mut BytesMut) -> Result<()> {
        let Some(tls) = &mut self.tls else { return self.send_all(out) };
        tls.writer().write_all(out).map_err(tls_failed)?;
        out.clear();
        if self.is_closing {
            tls.send_close_notify();
        }
        let mut sealed = mem::take(&mut self.sealed);
        while tls.wants_write() {
            tls.write_tls(&mut (&mut sealed).writer()).map_err(tls_failed)?;
        }
        let outcome = self.send_all(&mut sealed);
        self.sealed = sealed;
        outcome
    }

    /// Gives back the memory of large messages. All buffers must be empty.
    pub fn shrink(&mut self, out: &mut BytesMut, waiting: Waiting) {
        let bytes_max = if waiting == Waiting::InRequest { BUSY_BYTES_MAX } else { IDLE_BYTES_MAX };
        if self.input.capacity() > bytes_max {
            (self.input, self.consumed, self.read_bytes) = (Vec::new(), 0, READ_BYTES_MIN);
        }
        for buffer in [out, &mut self.sealed] {
            if buffer.capacity() > bytes_max {
                *buffer = BytesMut::new();
            }
        }
    }

    pub fn close(mut self, out: &mut BytesMut) {
        let start = Instant::now();
        self.is_closing = true;
        if self.write(out).is_err() || self.link.stream.shutdown(Shutdown::Write).is_err() {
            return;
        }
        // To close with input unread would reset the connection, and the client might never see why.
        self.tls = None;
        while !self.has_input_ended && start.elapsed() < FAREWELL {
            self.wait(PollFlags::IN);
            self.consumed = self.input.len();
            self.has_input_ended |= self.take_in(RecvFlags::DONTWAIT).is_err();
        }
    }

    fn send_all(&mut self, bytes: &mut BytesMut) -> Result<()> {
        let (mut sent, mut blocked_at) = (0, None);
        while sent < bytes.len() {
            let step = match send(&self.link.stream, &bytes[sent..], SendFlags::DONTWAIT) {
                Ok(count) => {
                    sent += count;
                    blocked_at = blocked_at.filter(|_| self.is_closing);
                    Ok(())
                }
                Err(Errno::AGAIN | Errno::INTR) => {
                    self.wait_for_room(blocked_at.get_or_insert_with(Instant::now))
                }
                Err(_) => Err(gone()),
            };
            step.inspect_err(|_| bytes.advance(sent))?;
        }
        bytes.clear();
        Ok(())
    }

    fn wait_for_room(&mut self, blocked_at: &mut Instant) -> Result<()> {
        if !self.is_closing {
            self.link.check()?;
        }
        let limit = if self.is_closing { FAREWELL } else { self.stall_timeout };
        if blocked_at.elapsed() >= limit {
            return Err(stalled(limit));
        }
        let before = self.input().len();
        if self.is_closing || self.has_input_ended || before >= self.ahead_bytes_max {
            self.wait(PollFlags::OUT);
            return Ok(());
        }
        self.wait(PollFlags::OUT | PollFlags::IN);
        self.take_in(RecvFlags::DONTWAIT)?;
        if self.input().len() > before {
            *blocked_at = Instant::now();
        }
        Ok(())
    }

    /// For a tick at most. The call that follows finds out what happened.
    fn wait(&self, events: PollFlags) {
        let _ = poll(&mut [PollFd::new(&self.link.stream, events)], TICK.try_into().ok().as_ref());
    }

    fn take_in(&mut self, flags: RecvFlags) -> Result<()> {
        // Moving no more than has been used keeps the work linear.
        if self.consumed >= self.input().len() {
            self.input.drain(..mem::take(&mut self.consumed));
        }
        self.input.reserve(self.read_bytes);
        let start = self.input.len();
        match recv(&self.link.stream, spare_capacity(&mut self.input), flags) {
            Ok((0, _)) => self.has_input_ended = true,
            Ok((count, _)) if count >= self.read_bytes => self.read_bytes = READ_BYTES_MAX.min(2 * count),
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => return Err(gone()),
        }
        self.decrypt(start)
    }

    /// Replaces the input from `start` by what it decrypts to.
    fn decrypt(&mut self, start: usize) -> Result<()> {
        let Some(tls) = &mut self.tls else { return Ok(()) };
        let sealed = self.input.split_off(start);
        let mut sealed = sealed.as_slice();
        while !sealed.is_empty() && !self.has_input_ended {
            tls.read_tls(&mut sealed).map_err(tls_failed)?;
            tls.process_new_packets().map_err(tls_failed)?;
            match tls.reader().read_to_end(&mut self.input) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                _ => self.has_input_ended = true,
            }
        }
        Ok(())
    }
}

fn tls_failed(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Protocol, format!("TLS failed: {cause}"))
}
