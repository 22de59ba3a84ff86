//! Encodes a result's rows on several threads, a stretch to each, while the next rows are fetched.
//!
//! Invariant: stretches come back in the order of their rows, and only a few wait at any time.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use rayon::{ThreadPool, ThreadPoolBuilder};
use rowhash_core::{Rows, Values, Vector};

/// More would only wait for the one thread that writes, and each holds a stretch.
const THREADS_MAX: usize = 8;

/// A vector for each column.
pub type Chunk = Vec<Vector>;
type Encode<T> = dyn Fn(&[Chunk]) -> io::Result<T> + Send + Sync;

pub struct Crew<T> {
    encode: Arc<Encode<T>>,
    stretch_bytes: usize,
    threads: Option<usize>,
    /// Started by the first full stretch, so that a small result needs no thread.
    pool: Option<ThreadPool>,
    stretch: Vec<Chunk>,
    bytes: usize,
    running: VecDeque<Receiver<io::Result<T>>>,
}

impl<T: Send + 'static> Crew<T> {
    /// With no number of `threads` there is one for each core.
    pub fn new(
        threads: Option<usize>,
        stretch_bytes: usize,
        encode: impl Fn(&[Chunk]) -> io::Result<T> + Send + Sync + 'static,
    ) -> Self {
        let (encode, running) = (Arc::new(encode), VecDeque::new());
        Self { encode, stretch_bytes, threads, pool: None, stretch: Vec::new(), bytes: 0, running }
    }

    /// Adds rows, and gives `take` any earlier ones that must make room for them.
    pub fn push(&mut self, chunk: Chunk, take: &mut dyn FnMut(T) -> io::Result<()>) -> io::Result<()> {
        let (rows, bytes) = (chunk[0].len() as u32, chunk.iter().map(plain_bytes).sum::<usize>());
        if bytes > 2 * self.stretch_bytes && rows > 1 {
            let step = rows.div_ceil((bytes / self.stretch_bytes) as u32);
            return (0..rows).step_by(step as usize).try_for_each(|start| {
                let part = Rows::Range(start..rows.min(start + step));
                self.push(chunk.iter().map(|vector| vector.take(&part)).collect(), take)
            });
        }
        self.stretch.push(chunk);
        self.bytes += bytes;
        if self.bytes < self.stretch_bytes {
            return Ok(());
        }
        self.bytes = 0;
        let (stretch, encode) = (std::mem::take(&mut self.stretch), self.encode.clone());
        let (pool, (sender, receiver)) = (self.pool()?, sync_channel(1));
        let threads = pool.current_num_threads();
        pool.spawn(move || _ = sender.send(encode(&stretch)));
        self.running.push_back(receiver);
        self.wait(threads + 1, take)
    }

    /// Gives `take` the rest of the rows.
    pub fn finish(mut self, take: &mut dyn FnMut(T) -> io::Result<()>) -> io::Result<()> {
        let last = (!self.stretch.is_empty()).then(|| (self.encode)(&self.stretch));
        self.wait(0, take)?;
        last.map_or(Ok(()), |last| take(last?))
    }

    fn wait(&mut self, left: usize, take: &mut dyn FnMut(T) -> io::Result<()>) -> io::Result<()> {
        let count = self.running.len().saturating_sub(left);
        let lost = |_| io::Error::other("a thread failed to encode its rows");
        self.running.drain(..count).try_for_each(|receiver| take(receiver.recv().map_err(lost)??))
    }

    fn pool(&mut self) -> io::Result<&ThreadPool> {
        let start = || {
            let threads = self.threads.or_else(|| std::thread::available_parallelism().ok().map(usize::from));
            // A panic drops its sender, and so is reported where its stretch was due.
            let builder = ThreadPoolBuilder::new().panic_handler(drop);
            builder.num_threads(threads.unwrap_or(1).clamp(1, THREADS_MAX)).build().map_err(io::Error::other)
        };
        let pool = self.pool.take().map_or_else(start, Ok)?;
        Ok(self.pool.insert(pool))
    }
}

/// The memory that the values would take if each row had its own text.
fn plain_bytes(vector: &Vector) -> usize {
    match &vector.values {
        Values::Text(texts) => 8 * texts.codes.len() + texts.iter().map(<[u8]>::len).sum::<usize>(),
        _ => vector.bytes(),
    }
}
