//! Changes the case of UTF-8 text. Each character maps to one, so that a length stays within its type.

use std::sync::LazyLock;

use crate::collation::upper;
use crate::simd;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Case {
    Upper,
    Lower,
}

impl Case {
    fn of(self, character: char) -> char {
        match self {
            Self::Upper => upper(character),
            Self::Lower => character.to_lowercase().next().unwrap_or(character),
        }
    }

    pub fn push(self, text: &[u8], out: &mut Vec<u8>) {
        for character in String::from_utf8_lossy(text).chars() {
            out.extend_from_slice(self.of(character).encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    /// Recases many texts in one pass, and their characters outside ASCII too if `needs_wide`. It gives up, with
    /// false, at a character whose other case has another length.
    pub fn apply_in_place(self, bytes: &mut [u8], needs_wide: impl Fn(&[u8]) -> bool) -> bool {
        let (first, ascii) = (if self == Self::Upper { b'a' } else { b'A' }, &mut *bytes);
        let seen = simd::dispatch(
            #[inline(always)]
            move || {
                let mut seen = 0_u8;
                for byte in ascii {
                    seen |= *byte;
                    *byte ^= u8::from(byte.wrapping_sub(first) < 26) << 5;
                }
                seen
            },
        );
        seen.is_ascii() || !needs_wide(bytes) || self.apply_to_wide(bytes)
    }

    fn apply_to_wide(self, bytes: &mut [u8]) -> bool {
        const WINDOW_BYTES: usize = 16 << 10;
        /// For each case and each character of two bytes, the two that it becomes.
        static PAIRS: LazyLock<[[Option<[u8; 2]>; 0x800]; 2]> = LazyLock::new(|| {
            [Case::Upper, Case::Lower].map(|case| {
                std::array::from_fn(|code| {
                    case.of(char::from_u32(code as u32)?).encode_utf8(&mut [0; 4]).as_bytes().try_into().ok()
                })
            })
        });
        let pairs = &PAIRS[self as usize];
        for start in (0..bytes.len()).step_by(WINDOW_BYTES) {
            let window = &bytes[start..bytes.len().min(start + WINDOW_BYTES)];
            for at in simd::positions(&simd::map(window, |byte| byte >= 0xC2)) {
                match &mut bytes[start + at as usize..] {
                    [lead @ ..0xE0, next @ 0x80..0xC0, ..] => {
                        let code = usize::from(*lead & 0x1F) << 6 | usize::from(*next & 0x3F);
                        let Some(pair) = pairs[code] else { return false };
                        [*lead, *next] = pair;
                    }
                    rest => {
                        let len = (rest[0].leading_ones() as usize).min(rest.len());
                        let old = str::from_utf8(&rest[..len]).ok().and_then(|old| old.chars().next());
                        match old.map(|old| self.of(old)).filter(|new| new.len_utf8() == len) {
                            Some(new) => _ = new.encode_utf8(rest),
                            None => return false,
                        }
                    }
                }
            }
        }
        true
    }
}
