//! How text and bytes compare.
//!
//! Invariant: two values compare equal exactly when their [`Collation::key`]s are the same bytes.
//! Hashing, grouping and uniqueness checks rely on it.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::vector::{Pool, Texts};

/// Values folded at once: few enough to stay in the nearest cache.
const GROUP_ROWS: usize = 128;
const EACH_BYTE: u64 = u64::MAX / 0xFF;
const HIGH_BITS: u64 = 0x80 * EACH_BYTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Collation {
    /// Blind to case and trailing blanks: Teradata's default.
    CaseBlind,
    /// Blind to trailing blanks only.
    CaseSpecific,
    /// For BYTE: blind to trailing zero bytes.
    Binary,
    /// For a value WITH TIME ZONE: eight bytes that sort as its UTC instant does, and then its
    /// offset, to which comparison is blind.
    Instant,
}

impl Collation {
    /// The collation of a comparison between two values: one CASESPECIFIC side decides.
    pub fn with(self, other: Self) -> Self {
        if self == Self::CaseBlind { other } else { self }
    }

    /// The byte with which the shorter of two values is extended.
    pub fn pad(self) -> u8 {
        if matches!(self, Self::Binary | Self::Instant) { 0 } else { b' ' }
    }

    #[inline]
    pub fn trim(self, value: &[u8]) -> &[u8] {
        let pad = self.pad();
        let value = if self == Self::Instant { &value[..value.len().min(8)] } else { value };
        &value[..value.iter().rposition(|&byte| byte != pad).map_or(0, |last| last + 1)]
    }

    /// The form that all equal values share. `scratch` holds it when it is not a part of `value`.
    #[inline]
    pub fn key<'a>(self, value: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let value = self.trim(value);
        if self != Self::CaseBlind {
            return value;
        }
        scratch.clear();
        push_upper(value, scratch);
        scratch
    }

    /// Appends [`Self::key`].
    #[inline]
    pub fn push_key(self, value: &[u8], out: &mut Vec<u8>) {
        if self == Self::CaseBlind {
            push_upper(self.trim(value), out)
        } else {
            out.extend_from_slice(self.trim(value))
        }
    }

    /// `f` of each row's [`Self::key`]. Many rows are folded in one pass.
    #[inline]
    pub fn map_keys<T>(self, texts: &Texts, mut f: impl FnMut(&[u8]) -> T) -> Vec<T> {
        if self != Self::CaseBlind {
            return texts.iter().map(|value| f(self.trim(value))).collect();
        }
        let (mut group, mut scratch) = (Pool::default(), Vec::new());
        let mut results = Vec::with_capacity(texts.codes.len());
        for codes in texts.codes.chunks(GROUP_ROWS) {
            group.truncate(0);
            group.append(&texts.pool, codes);
            if Case::Upper.apply_in_place(group.bytes_mut(), |_| true) {
                results.extend(group.iter().map(|value| f(self.trim(value))));
            } else {
                results.extend(codes.iter().map(|&code| f(self.key(texts.pool.get(code), &mut scratch))));
            }
        }
        results
    }

    #[inline]
    pub fn equal(self, left: &[u8], right: &[u8]) -> bool {
        left == right || self.compare(left, right).is_eq()
    }

    #[inline]
    pub fn compare(self, left: &[u8], right: &[u8]) -> Ordering {
        if self == Self::Instant {
            return self.compare_keys(self.trim(left), self.trim(right));
        }
        if self != Self::CaseBlind {
            return self.compare_keys(left, right);
        }
        let mut same = 0;
        for (&a, &b) in left.as_chunks().0.iter().zip(right.as_chunks().0) {
            let (a, b) = (u64::from_be_bytes(a), u64::from_be_bytes(b));
            if (a | b) & HIGH_BITS != 0 {
                break;
            }
            if a != b && upper_word(a) != upper_word(b) {
                return upper_word(a).cmp(&upper_word(b));
            }
            same += 8;
        }
        let (left, right) = (&left[same..], &right[same..]);
        for (at, (a, b)) in left.iter().zip(right).enumerate() {
            if !(a | b).is_ascii() {
                let (mut upper_left, mut upper_right) = (Vec::new(), Vec::new());
                return self.compare_keys(
                    self.key(&left[at..], &mut upper_left),
                    self.key(&right[at..], &mut upper_right),
                );
            }
            if !a.eq_ignore_ascii_case(b) {
                return a.to_ascii_uppercase().cmp(&b.to_ascii_uppercase());
            }
        }
        self.compare_tails(left, right)
    }

    /// Compares values whose case is already folded.
    pub fn compare_keys(self, left: &[u8], right: &[u8]) -> Ordering {
        let shared = left.len().min(right.len());
        left[..shared].cmp(&right[..shared]).then_with(|| self.compare_tails(left, right))
    }

    /// Compares what the longer value has beyond the shorter with padding.
    fn compare_tails(self, left: &[u8], right: &[u8]) -> Ordering {
        let (pad, shared) = (self.pad(), left.len().min(right.len()));
        let first_unpadded =
            |value: &[u8]| value[shared..].iter().copied().find(|&b| b != pad).unwrap_or(pad);
        first_unpadded(left).cmp(&first_unpadded(right))
    }
}

/// Eight ASCII characters in upper case.
#[inline(always)]
fn upper_word(word: u64) -> u64 {
    let at_least = |least: u8| word + u64::from(0x80 - least) * EACH_BYTE;
    word ^ (at_least(b'a') & !at_least(b'z' + 1) & HIGH_BITS) >> 2
}

/// Appends UTF-8 `text` in upper case.
#[inline]
pub fn push_upper(text: &[u8], out: &mut Vec<u8>) {
    if text.is_ascii() {
        out.extend(text.iter().map(u8::to_ascii_uppercase));
    } else {
        Case::Upper.push(text, out);
    }
}

/// The one-to-one upper-case mapping of Unicode 16. It decides row hashes, so it must not follow
/// the compiler's newer tables.
pub fn upper(character: char) -> char {
    match unicode_case_mapping::to_uppercase(character) {
        [single, 0, 0] if single != 0 => char::from_u32(single).unwrap_or(character),
        _ => character,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_case_mapping_is_fixed() {
        assert_eq!(unicode_case_mapping::UNICODE_VERSION, (16, 0, 0));
        assert_eq!("aéßяÿ1".chars().map(upper).collect::<String>(), "AÉßЯŸ1");
    }

    #[test]
    fn every_way_of_folding_agrees_with_folding_each_character() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..300 {
            let last = ['\x7f', '\u{7ff}', '\u{2fff}'][round % 3];
            let mut value = |_| {
                let mut character =
                    |_| if random.u8(..4) == 0 { random.char(..=last) } else { random.char(' '..='~') };
                String::from_iter((0..round % 40).map(&mut character)).into_bytes()
            };
            let texts = Texts::from(Pool::from_iter((0..round).map(&mut value)));
            let keys = Collation::CaseBlind.map_keys(&texts, <[u8]>::to_vec);
            assert_eq!(keys.len(), round);
            for (value, key) in texts.iter().zip(keys) {
                let expected = String::from_iter(String::from_utf8_lossy(value).chars().map(upper));
                assert_eq!(key, expected.trim_end_matches(' ').as_bytes());
            }
        }
    }

    #[test]
    fn comparison_agrees_with_padded_keys() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || -> String {
            (0..random.usize(0..4))
                .map(|_| ['a', 'A', 'i', ' ', '\t', 'é', 'É', 'ı', '_'][random.usize(0..9)])
                .collect()
        };
        for round in 0..20_000 {
            let start = ["", "8 bytes ", "seven bé"][round % 3];
            let end = ["", "and more"][round % 2];
            let (left, right) = (start.to_owned() + &word() + end, start.to_owned() + &word() + end);
            for collation in [Collation::CaseBlind, Collation::CaseSpecific] {
                let padded = |text: &str| {
                    let mut key = collation.key(text.as_bytes(), &mut Vec::new()).to_vec();
                    key.resize(32, b' ');
                    key
                };
                let expected = padded(&left).cmp(&padded(&right));
                assert_eq!(
                    collation.compare(left.as_bytes(), right.as_bytes()),
                    expected,
                    "{left:?} {right:?}"
                );
            }
        }
    }
}
