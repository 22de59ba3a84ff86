//! Writes in place at the end of a buffer, so that a value is never built elsewhere and copied.

use bytes::BytesMut;

/// The buffer is kept longer than what is written, and is cut back when this is dropped.
pub(crate) struct Output<'a> {
    buffer: &'a mut BytesMut,
    start: usize,
    end: usize,
}

impl<'a> Output<'a> {
    pub fn new(buffer: &'a mut BytesMut) -> Self {
        Self { start: buffer.len(), end: buffer.len(), buffer }
    }

    /// Where the next byte goes.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.end
    }

    #[inline(always)]
    pub fn since(&self, position: usize) -> &[u8] {
        &self.buffer[position..self.end]
    }

    #[inline(always)]
    pub fn rewind(&mut self, position: usize) {
        self.end = position;
    }

    /// The next `count` bytes, all of which the caller fills.
    #[inline(always)]
    pub fn next(&mut self, count: usize) -> &mut [u8] {
        let from = self.end;
        self.end += count;
        if self.end > self.buffer.len() {
            self.grow();
        }
        &mut self.buffer[from..self.end]
    }

    /// A look-up's one row must not pay for clearing a long stretch.
    #[cold]
    fn grow(&mut self) {
        self.buffer.resize(self.end + (self.end - self.start).clamp(128, 8192), 0);
    }

    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) {
        self.next(bytes.len()).copy_from_slice(bytes);
    }

    #[inline(always)]
    pub fn push(&mut self, byte: u8) {
        self.next(1)[0] = byte;
    }

    /// The last `count` digits of `value`, with leading zeros. Gives the digits that are left.
    #[inline(always)]
    pub fn digits(&mut self, value: u64, count: usize) -> u64 {
        fill_digits(self.next(count), value)
    }

    #[inline(always)]
    pub fn integer(&mut self, value: i64) {
        if value < 0 {
            self.push(b'-');
        }
        self.digits(value.unsigned_abs(), digit_count(value.unsigned_abs()));
    }

    /// What `write` adds, after a length that counts it and `more`.
    #[inline(always)]
    pub fn counted(&mut self, more: usize, write: impl FnOnce(&mut Self)) {
        self.next(4);
        let from = self.end;
        write(self);
        self.buffer[from - 4..from].copy_from_slice(&((self.end - from + more) as u32).to_be_bytes());
    }

    #[inline(always)]
    pub fn message(&mut self, tag: u8, write: impl FnOnce(&mut Self)) {
        self.push(tag);
        self.counted(4, write);
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        self.buffer.truncate(self.end);
    }
}

/// Zero has one.
#[inline(always)]
pub(super) fn digit_count(value: u64) -> usize {
    (value | 1).ilog10() as usize + 1
}

/// Fills `room` with the last digits of `value`, and gives those that are left.
#[inline(always)]
pub(super) fn fill_digits(room: &mut [u8], mut value: u64) -> u64 {
    const PAIRS: [[u8; 2]; 100] = {
        let (mut pairs, mut at) = ([[0; 2]; 100], 0);
        while at < 100 {
            pairs[at] = [b'0' + at as u8 / 10, b'0' + at as u8 % 10];
            at += 1;
        }
        pairs
    };
    let (lone, pairs) = room.as_rchunks_mut();
    for pair in pairs.iter_mut().rev() {
        (*pair, value) = (PAIRS[(value % 100) as usize], value / 100);
    }
    if let [digit] = lone {
        (*digit, value) = (b'0' + (value % 10) as u8, value / 10);
    }
    value
}
