//! The encodings of text and CSV data.
//!
//! Invariant: each agrees with ASCII and uses no ASCII byte for anything else, so data is cut into rows before
//! it is decoded.

use memchr::memchr;
use rowhash_core::{Code, Error, Result};
use rowhash_expr::input::quoted;

use super::Fault;
use crate::values::not_utf8;

/// What WIN1252 has from 0x80 to 0x9F, where LATIN1 has control characters. Five are those still.
const WINDOWS: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8D}Ž\u{8F}\u{90}‘’“”•–—˜™š›œ\u{9D}žŸ";
pub const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Latin1,
    Win1252,
}

impl Encoding {
    pub fn named(name: &str) -> Result<Self> {
        match &*name.replace(['-', '_'], "").to_ascii_uppercase() {
            "UTF8" | "UNICODE" | "SQLASCII" => Ok(Self::Utf8),
            "LATIN1" | "ISO88591" => Ok(Self::Latin1),
            "WIN1252" | "WINDOWS1252" => Ok(Self::Win1252),
            _ => Err(Error::new(
                Code::Unsupported,
                format!("the encoding {} is not supported", quoted(name.as_bytes())),
            )
            .hint("Use UTF8, LATIN1 or WIN1252. iconv converts a file to UTF-8.")),
        }
    }

    fn character(self, byte: u8) -> char {
        let own = byte.checked_sub(0x80).filter(|_| self == Self::Win1252);
        own.and_then(|at| WINDOWS.chars().nth(at.into())).unwrap_or(byte.into())
    }

    /// Leaves `bytes` as UTF-8.
    pub fn decode(self, bytes: &mut Vec<u8>) -> Result<(), Fault> {
        // UTF-16 without a byte-order mark would pass for any of them, but for its zeros.
        let zero = memchr(0, bytes);
        let bad =
            if self == Self::Utf8 { str::from_utf8(bytes).err().map(|it| it.valid_up_to()) } else { None };
        if let Some(offset) = zero.into_iter().chain(bad).min() {
            let hint = "Save the file as UTF-8, or name its encoding, as in ENCODING 'WIN1252'.";
            return Err(Fault { error: not_utf8(bytes[offset]).hint(hint), offset, column: None });
        }
        if self != Self::Utf8 && !bytes.is_ascii() {
            *bytes = bytes.iter().map(|&byte| self.character(byte)).collect::<String>().into();
        }
        Ok(())
    }

    /// Appends UTF-8 text in an encoding of one byte for each character.
    pub fn encode(self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        for character in String::from_utf8_lossy(text).chars() {
            let mut bytes = u8::try_from(character).into_iter().chain(0x80..0xA0);
            out.push(bytes.find(|&byte| self.character(byte) == character).ok_or_else(|| {
                Error::new(
                    Code::Untranslatable,
                    format!("the chosen encoding lacks the character {character:?}"),
                )
                .hint("Leave out ENCODING, to get UTF-8.")
            })?);
        }
        Ok(())
    }
}
