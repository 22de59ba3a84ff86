//! Literals of numbers, text and bytes.
//!
//! Invariant: a literal whose suffix or prefix fixes its type becomes a CAST of a plain one.

use rowhash_core::table::CharacterSet;
use rowhash_core::{Code, DataType, Result};

use crate::ast::{Conversion, ConversionForm, Expr, ExprKind, Phrases, Position};
use crate::lexer::Kind;
use crate::parser::Parser;
use crate::parser::types::var_byte;

const INTRODUCERS: &[(&str, CharacterSet)] = &[
    ("_LATIN", CharacterSet::Latin),
    ("_UNICODE", CharacterSet::Unicode),
    ("_GRAPHIC", CharacterSet::Unicode),
];

impl Parser<'_> {
    pub(in crate::parser) fn number_literal(&mut self, sign: &str) -> Result<ExprKind> {
        let text = self.token.text;
        self.number::<f64>("a number", |_| true).map(|_| ExprKind::Number([sign, text].concat()))
    }

    pub(super) fn sees_text_literal(&self) -> bool {
        self.token.kind == Kind::Text
            || self.sees("U &")
            || INTRODUCERS.iter().any(|(word, _)| self.token.is(word))
                && (self.peek(1).kind == Kind::Text || self.peek(2).is("&"))
    }

    /// Pieces that stand side by side are one literal, and the last may have a hexadecimal suffix.
    #[inline(never)]
    pub(super) fn text_literal(&mut self) -> Result<ExprKind> {
        let at = self.token.at;
        let mut set = self.choose(INTRODUCERS);
        let has_escapes = self.eat("U &");
        let (mut text, mut suffix) = (String::new(), String::new());
        if self.token.kind != Kind::Text {
            return Err(self.unexpected("text in single quotes"));
        }
        while self.token.kind == Kind::Text && suffix.is_empty() {
            let (piece, after) = self.advance().text[1..].rsplit_once('\'').expect("the quote is closed");
            text += &piece.replace("''", "'");
            suffix = after.to_ascii_uppercase();
        }
        if has_escapes {
            let escape = if self.eat("UESCAPE") { self.text()?.parse().ok() } else { Some('\\') };
            text = escape.and_then(|escape| unescaped(&text, escape)).ok_or_else(|| {
                at.error(
                    Code::Syntax,
                    "in U&'..', the escape character needs four hexadecimal digits, + and six, or itself",
                )
            })?;
        }
        let length = |length: usize| u32::try_from(length).unwrap_or(u32::MAX);
        let (kind, data_type) = match suffix.as_str() {
            "" => (ExprKind::Text(text), None),
            "XB" | "XBF" => (ExprKind::Bytes(bytes(&text, at)?), None),
            "XBV" => (ExprKind::Bytes(bytes(&text, at)?), Some(var_byte(length(text.len().div_ceil(2))))),
            "XC" | "XCV" | "XCF" => {
                let text = characters(&text, *set.get_or_insert(CharacterSet::Latin), at)?;
                let fixed =
                    (suffix == "XCF").then(|| DataType::fixed_char(length(text.chars().count()).max(1)));
                (ExprKind::Text(text), fixed)
            }
            "XI1" => integer(&text, 8, DataType::ByteInt, at)?,
            "XI2" => integer(&text, 16, DataType::SmallInt, at)?,
            "X" | "XI" | "XI4" => integer(&text, 32, DataType::Integer, at)?,
            "XI8" => integer(&text, 64, DataType::BigInt, at)?,
            _ => return Err(at.unsupported(&format!("a literal with the suffix {suffix:.10}"))),
        };
        if data_type.is_none() && set.is_none() {
            return Ok(kind);
        }
        let mut phrases = Phrases { data_type, ..Phrases::default() };
        phrases.attributes.character_set = set;
        let conversion = Conversion::new(ConversionForm::Cast, phrases).into();
        Ok(ExprKind::Convert { operand: Expr { kind, at }.into(), conversion })
    }

    /// The type after `::`. Drivers that put values into the text write bytes, timestamps and decimals this way, and
    /// Teradata's reading, an error or DECIMAL(5,0), would lose them.
    pub(in crate::parser) fn double_colon(&mut self, mut operand: Expr) -> Result<ExprKind> {
        let mut phrases = Phrases::default();
        if let ExprKind::Text(text) = &mut operand.kind {
            let digits = text.strip_prefix("\\x").filter(|it| it.len().is_multiple_of(2));
            if let Some(digits) = digits.filter(|_| self.sees("BYTEA")) {
                operand.kind = ExprKind::Bytes(bytes(digits, operand.at)?);
            } else if self.token.is_any("TIMESTAMP TIMESTAMPTZ") {
                *text = text.replacen('T', " ", 1);
            }
        }
        if !self.peek(1).is("(") && self.eat_any("DECIMAL NUMERIC") {
            phrases.data_type = Some(DataType::Number);
        } else {
            self.type_phrase(&mut phrases)?;
        }
        let conversion = Conversion::new(ConversionForm::Cast, phrases).into();
        Ok(ExprKind::Convert { operand: operand.into(), conversion })
    }
}

/// An odd digit at the end is the high half of a byte.
fn bytes(digits: &str, at: Position) -> Result<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? << 4 | pair.get(1).map_or(Some(0), digit)?) as u8);
    let bytes = digits.as_bytes().chunks(2).map(byte).collect::<Option<_>>();
    bytes.ok_or_else(|| at.error(Code::Syntax, "a hexadecimal literal has only the digits 0 to 9 and A to F"))
}

fn characters(digits: &str, set: CharacterSet, at: Position) -> Result<String> {
    let bytes = bytes(digits, at)?;
    let text = match set {
        CharacterSet::Latin => {
            digits.len().is_multiple_of(2).then(|| bytes.into_iter().map(char::from).collect())
        }
        CharacterSet::Unicode if digits.len().is_multiple_of(4) => {
            let units = bytes.chunks(2).map(|pair| u16::from_be_bytes([pair[0], pair[1]]));
            char::decode_utf16(units).map(Result::ok).collect()
        }
        CharacterSet::Unicode => None,
    };
    text.ok_or_else(|| {
        at.error(Code::Syntax, "these hexadecimal digits are not whole characters")
            .hint("A LATIN character takes two digits, and a UNICODE one four.")
    })
}

/// The digits are the low end of a two's complement of `bits`.
fn integer(digits: &str, bits: u32, to: DataType, at: Position) -> Result<(ExprKind, Option<DataType>)> {
    let value = hexadecimal(digits)
        .filter(|_| digits.len() <= bits as usize / 4)
        .ok_or_else(|| at.error(Code::Syntax, format!("a hexadecimal {to} has 1 to {} digits", bits / 4)))?;
    Ok((ExprKind::Number(((value << (64 - bits)).cast_signed() >> (64 - bits)).to_string()), Some(to)))
}

fn hexadecimal(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

fn unescaped(mut text: &str, escape: char) -> Option<String> {
    let mut plain = String::new();
    while let Some((before, after)) = text.split_once(escape) {
        let (character, rest) = match after.strip_prefix(escape) {
            Some(rest) => (escape, rest),
            None => {
                let (digits, rest) = after
                    .strip_prefix('+')
                    .map_or(after.split_at_checked(4), |long| long.split_at_checked(6))?;
                (char::from_u32(hexadecimal(digits)? as u32)?, rest)
            }
        };
        plain.push_str(before);
        plain.push(character);
        text = rest;
    }
    Some(plain + text)
}
