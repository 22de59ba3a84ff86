//! Sort keys as a string of digits, each of which fits a 64-bit entry above the number of its row.
//!
//! Numbers take as few bits as their bounds need, so one digit usually holds several keys. Text is read a few
//! bytes at a time, and only for the rows that still tie.
//!
//! Invariant: rows compare as their digits do.

use rowhash_core::vector::Texts;
use rowhash_core::{Bounds, Collation, Interrupt, Result, Values, Vector, simd};

use super::radix;

/// Of stretches of ties, so many are sorted between looks at the interrupt.
const TIES_PER_CHECK: usize = 256;

pub struct Digits<'a> {
    digits: Vec<Digit>,
    len: usize,
    row_bits: u32,
    /// In the last digit.
    free_bits: u32,
    interrupt: &'a Interrupt,
}

enum Digit {
    /// Each row's entry.
    Bits(Vec<u64>),
    Text(Folded),
}

/// The rows' collation keys, with or without trailing padding.
struct Folded {
    /// With a word to spare at the end.
    bytes: Vec<u8>,
    spans: Vec<(usize, usize)>,
    padding: u64,
    flip: u64,
}

/// How far some rows are known to agree: in all the digits before one, and so many bytes of that.
#[derive(Clone, Copy, Default)]
struct Depth {
    digit: usize,
    bytes: usize,
}

/// An integer that orders as a float does.
#[inline(always)]
pub fn ordered_bits(value: f64) -> i64 {
    // Adding zero turns -0.0 into 0.0.
    mirrored((value + 0.0).to_bits() as i64)
}

/// The inverse of [`ordered_bits`].
#[inline(always)]
pub fn float_of(bits: i64) -> f64 {
    f64::from_bits(mirrored(bits) as u64)
}

#[inline(always)]
fn mirrored(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

impl<'a> Digits<'a> {
    pub fn new(len: usize, interrupt: &'a Interrupt) -> Self {
        let row_bits = len.next_power_of_two().ilog2().max(8);
        Self { digits: Vec::new(), len, row_bits, free_bits: 0, interrupt }
    }

    pub fn add_key(&mut self, key: &Vector, descending: bool, collation: Collation) -> Result<()> {
        self.interrupt.check()?;
        let (flip, nulls) = (if descending { u64::MAX } else { 0 }, key.nulls.as_deref());
        nulls.inspect(|nulls| self.add_field(nulls, None, 1, move |null| u64::from(!null) ^ flip));
        match &key.values {
            Values::Bool(values) => self.add_field(values, nulls, 1, move |value| u64::from(value) ^ flip),
            Values::Int(values, _) => self.add_ints(values, nulls, flip),
            Values::Float(values) => self.add_ints(&simd::map(values, ordered_bits), nulls, flip),
            Values::Wide(values) => {
                self.add_ints(&simd::map(values, |value| (value >> 64) as i64), nulls, flip);
                self.add_ints(&simd::map(values, |value| value as i64 ^ i64::MIN), nulls, flip);
            }
            Values::Text(Texts { pool, codes }) if pool.len() <= codes.len() / 2 => {
                let entries = Texts { pool: pool.clone(), codes: (0..pool.len() as u32).collect() };
                let ranks = ranks(&entries, collation, self.interrupt)?;
                self.add_ints(&simd::gather(&ranks, codes), nulls, flip);
            }
            Values::Text(texts) => self.add_text(Folded::new(texts, nulls, collation, flip)),
        }
        Ok(())
    }

    fn add_text(&mut self, text: Folded) {
        self.digits.push(Digit::Text(text));
        self.free_bits = 0;
    }

    fn add_ints(&mut self, values: &[i64], nulls: Option<&[bool]>, flip: u64) {
        let bounds = Bounds::of(values);
        let bits = u64::BITS - bounds.span().leading_zeros();
        let origin = if flip == 0 { bounds.min } else { !bounds.max };
        self.add_field(values, nulls, bits, move |value| (value ^ flip as i64).wrapping_sub(origin) as u64);
    }

    /// Appends the low `bits` of each value's `code`, or zeros for a NULL.
    fn add_field<T: Copy>(
        &mut self,
        values: &[T],
        nulls: Option<&[bool]>,
        mut bits: u32,
        code: impl Fn(T) -> u64 + Copy,
    ) {
        while bits > 0 {
            if self.free_bits == 0 {
                self.digits.push(Digit::Bits(simd::collect((0..self.len).map(|row| row as u64))));
                self.free_bits = u64::BITS - self.row_bits;
            }
            let Some(Digit::Bits(entries)) = self.digits.last_mut() else { unreachable!("it has free bits") };
            let taken = bits.min(self.free_bits);
            (bits, self.free_bits) = (bits - taken, self.free_bits - taken);
            let (mask, shift) = ((1 << taken) - 1, self.free_bits + self.row_bits);
            let part = move |value| (code(value) >> bits & mask) << shift;
            simd::dispatch(
                #[inline(always)]
                move || match nulls {
                    None => {
                        for (entry, &value) in entries.iter_mut().zip(values) {
                            *entry |= part(value);
                        }
                    }
                    Some(nulls) => {
                        for ((entry, &value), &null) in entries.iter_mut().zip(values).zip(nulls) {
                            *entry |= if null { 0 } else { part(value) };
                        }
                    }
                },
            );
        }
    }

    /// The rows in order. Equal ones stay as they are.
    pub fn sorted(mut self) -> Result<Vec<u32>> {
        let (mut entries, depth) = self.start();
        let (mut spare, mut ties, mut sorted) = (Vec::new(), Vec::new(), 0);
        let (mut tied, mut deeper) = (0..self.len, depth);
        loop {
            radix::sort(&mut entries[tied.clone()], self.row_bits, &mut spare, self.interrupt)?;
            if deeper.digit < self.digits.len() {
                while let Some(inner) = radix::next_tie(&entries[..tied.end], tied.start, self.row_bits) {
                    tied.start = inner.end;
                    ties.push((inner, deeper));
                }
            }
            let Some((next, depth)) = ties.pop() else { return Ok(self.rows(&entries)) };
            (deeper, tied) = (self.load(&mut entries[next.clone()], depth), next);
            sorted += 1;
            if sorted % TIES_PER_CHECK == 0 {
                self.interrupt.check()?;
            }
        }
    }

    /// The first `count` rows, of which there must be at least one, in no order. Also the last of them.
    pub fn first(mut self, count: usize, with_ties: bool) -> Result<(Vec<u32>, u32)> {
        let (mut entries, mut depth) = self.start();
        let (mut tied, row_bits) = (0..self.len, self.row_bits);
        loop {
            self.interrupt.check()?;
            let (low, &mut last, high) = entries[tied.clone()].select_nth_unstable(count - 1 - tied.start);
            let is_equal = |entry: u64| (entry ^ last) >> row_bits == 0;
            tied = tied.start + to_front(low, |entry| !is_equal(entry))..count + to_front(high, is_equal);
            if tied.len() == 1 || depth.digit == self.digits.len() {
                break;
            }
            depth = self.load(&mut entries[tied.clone()], depth);
        }
        let rows = self.rows(&entries[..if with_ties { tied.end } else { count }]);
        let last = rows[count - 1];
        Ok((rows, last))
    }

    /// Every row's first entry, and the depth of the next.
    fn start(&mut self) -> (Vec<u64>, Depth) {
        if let Some(Digit::Bits(entries)) = self.digits.first_mut() {
            return (std::mem::take(entries), Depth { digit: 1, bytes: 0 });
        }
        let mut entries = simd::collect((0..self.len).map(|row| row as u64));
        let depth = self.load(&mut entries, Depth::default());
        (entries, depth)
    }

    /// Replaces the entries of rows that agree as far as `depth` with their next, and gives the depth after.
    #[inline]
    fn load(&self, entries: &mut [u64], depth: Depth) -> Depth {
        let (rows, next) = ((1 << self.row_bits) - 1, Depth { digit: depth.digit + 1, bytes: 0 });
        match self.digits.get(depth.digit) {
            None => return depth,
            Some(Digit::Bits(all)) => {
                entries.iter_mut().for_each(|entry| *entry = all[(*entry & rows) as usize])
            }
            Some(Digit::Text(text)) => {
                let from = depth.bytes + text.shared(entries.iter().map(|entry| entry & rows), depth.bytes);
                let (width, mut longest) = ((u64::BITS - self.row_bits) / 8, 0);
                for entry in entries {
                    let (start, end) = text.spans[(*entry & rows) as usize];
                    longest = longest.max(end - start);
                    *entry = (text.word(start + from, end) ^ text.flip) & !(u64::MAX >> (8 * width))
                        | *entry & rows;
                }
                if longest > from + width as usize {
                    return Depth { bytes: from + width as usize, ..depth };
                }
            }
        }
        next
    }

    fn rows(&self, entries: &[u64]) -> Vec<u32> {
        let rows = (1 << self.row_bits) - 1;
        simd::map(entries, move |entry| (entry & rows) as u32)
    }
}

/// Each text's place among the different ones.
fn ranks(texts: &Texts, collation: Collation, interrupt: &Interrupt) -> Result<Vec<i64>> {
    let mut digits = Digits::new(texts.codes.len(), interrupt);
    digits.add_text(Folded::new(texts, None, collation, 0));
    let (mut ranks, mut rank) = (vec![0; texts.codes.len()], 0);
    for pair in digits.sorted()?.windows(2) {
        rank += i64::from(!collation.equal(texts.get(pair[0] as usize), texts.get(pair[1] as usize)));
        ranks[pair[1] as usize] = rank;
    }
    Ok(ranks)
}

impl Folded {
    fn new(texts: &Texts, nulls: Option<&[bool]>, collation: Collation, flip: u64) -> Self {
        let (all, offsets) = (texts.pool.bytes(), texts.pool.offsets());
        let is_blind = collation == Collation::CaseBlind;
        // A pool that is all in use is folded in one sweep.
        let is_swept = texts.pool.len() <= 2 * texts.codes.len()
            && collation != Collation::Instant
            && (!is_blind || all.is_ascii());
        let mut bytes = Vec::with_capacity(if is_swept { all.len() + 8 } else { 0 });
        let mut spans = if is_swept {
            bytes.extend_from_slice(all);
            if is_blind {
                simd::dispatch(
                    #[inline(always)]
                    || bytes.make_ascii_uppercase(),
                );
            }
            simd::map(&texts.codes, |code| (offsets[code as usize], offsets[code as usize + 1]))
        } else {
            let span = |text| {
                let start = bytes.len();
                collation.push_key(text, &mut bytes);
                (start, bytes.len())
            };
            texts.iter().map(span).collect()
        };
        if let Some(nulls) = nulls {
            spans = simd::zip(&spans, nulls, |span, null| if null { (0, 0) } else { span });
        }
        bytes.extend([0; 8]);
        Self { bytes, spans, padding: u64::from_be_bytes([collation.pad(); 8]), flip }
    }

    /// The eight bytes at `start` of a text that is padded from `end` on.
    #[inline(always)]
    fn word(&self, start: usize, end: usize) -> u64 {
        let start = start.min(end);
        let word = u64::from_be_bytes(*self.bytes[start..].first_chunk().expect("there is a word to spare"));
        let padded = u64::MAX.unbounded_shr(8 * (end - start).min(8) as u32);
        word & !padded | self.padding & padded
    }

    /// A number of bytes after the first `known` in which all of `rows` agree.
    #[inline]
    fn shared(&self, rows: impl Iterator<Item = u64>, known: usize) -> usize {
        let mut spans = rows.map(|row| self.spans[row as usize]).map(|(start, end)| (start + known, end));
        let Some((first, first_end)) = spans.next() else { return 0 };
        let mut shared = first_end.saturating_sub(first);
        for (start, end) in spans {
            for at in (0..shared).step_by(8) {
                let different = self.word(first + at, first_end) ^ self.word(start + at, end);
                if different != 0 {
                    shared = shared.min(at + different.leading_zeros() as usize / 8);
                    break;
                }
            }
            if shared == 0 {
                break;
            }
        }
        shared
    }
}

/// Moves the entries that are `wanted` to the front, and counts them.
fn to_front(entries: &mut [u64], wanted: impl Fn(u64) -> bool) -> usize {
    let mut count = 0;
    for at in 0..entries.len() {
        if wanted(entries[at]) {
            entries.swap(count, at);
            count += 1;
        }
    }
    count
}
