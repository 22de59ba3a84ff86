//! The string operations on BYTE and VARBYTE, and the encodings of bytes as text.
//!
//! Invariant: bytes and text never mix in one operation; only TO_BYTES and FROM_BYTES cross between them.

use memchr::memmem;
use rowhash_core::{Code, Collation, DataType, Error, Result, Vector};

use super::{as_str, bad_input, length_of, make_integer, partial, too_long, total};
use crate::build::function::Signature;
use crate::build::{self, varchar};
use crate::kernel::Operands;
use crate::kernel::text::{span, trimmed};
use crate::recipe::Recipe;
use crate::{Expr, Scalar, TrimSide};

/// Converting a number between bases takes the square of its length.
const NUMBER_BYTES_MAX: usize = 4096;
const BASE_64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

pub(super) const SIGNATURES: &[Signature] = &[
    (&["BYTES", "BYTE"], 1, 1, |mut args| total("BYTES", [bytes(args.next())?], DataType::Integer, length)),
    (&["FROM_BYTES"], 2, 2, |mut args| {
        let subject = bytes(args.next())?;
        let to = varchar((8 * length_of(&subject) + 1).min(DataType::LENGTH_MAX), Collation::CaseBlind);
        partial("FROM_BYTES", [subject, args.subject()?], to, from_bytes)
    }),
    (&["OCTET_LENGTH"], 1, 1, |mut args| {
        let subject = args.next();
        let subject = if subject.data_type.is_bytes() { subject } else { build::padded(subject)? };
        total("OCTET_LENGTH", [subject], DataType::Integer, length)
    }),
    (&["TO_BYTES"], 2, 2, |mut args| {
        let subject = args.subject()?;
        let to = var_byte(length_of(&subject) + 1);
        partial("TO_BYTES", [subject, args.subject()?], to, to_bytes)
    }),
];

fn var_byte(length: u32) -> DataType {
    DataType::VarByte { length: length.min(DataType::LENGTH_MAX) }
}

fn bytes(expr: Expr) -> Result<Expr> {
    match expr.data_type {
        data_type if data_type.is_bytes() => Ok(expr),
        DataType::Null => build::convert(expr, var_byte(1)),
        other => Err(Error::new(Code::ByteConversion, format!("{other} stands where bytes are needed"))
            .hint("Write bytes as in '0AFF'XB, or convert with TO_BYTES and FROM_BYTES.")),
    }
}

pub fn concat(parts: Vec<Expr>) -> Result<Expr> {
    let _recording = Recipe::ConcatBytes.record(&parts);
    let parts = parts.into_iter().map(bytes).collect::<Result<Vec<_>>>()?;
    let (count, to) = (parts.len(), var_byte(parts.iter().map(length_of).fold(0, u32::saturating_add)));
    let kernel = move |operands: Operands, _| {
        let parts: Vec<_> = (0..count).map(|at| operands.texts(at)).collect();
        operands.make_text(|row, out| {
            if parts.iter().map(|part| part(row).len()).sum::<usize>() > DataType::LENGTH_MAX as usize {
                return Err(too_long("||"));
            }
            parts.iter().for_each(|part| out.extend_from_slice(part(row)));
            Ok(())
        })
    };
    Ok(Scalar::new("CONCAT", count, true, kernel).call(parts, to))
}

/// `count` bytes from `start`, both of them integers.
pub fn substring(subject: Expr, start: Expr, count: Option<Expr>, length: u32) -> Expr {
    let has_count = count.is_some();
    let kernel = move |operands: Operands, _| {
        let (subject, start, count) =
            (operands.texts(0), operands.ints(1), has_count.then(|| operands.ints(2)));
        operands.make_text(|row, out| {
            let (subject, (from, to)) =
                (subject(row), span(start(row), count.as_ref().map(|count| count(row)))?);
            out.extend_from_slice(&subject[from.min(subject.len())..to.min(subject.len())]);
            Ok(())
        })
    };
    Scalar::new("SUBSTR", has_count, true, kernel)
        .call([subject, start].into_iter().chain(count), var_byte(length))
}

/// Without `byte`, zeros are trimmed.
pub fn trim(side: TrimSide, subject: Expr, byte: Option<Expr>) -> Result<Expr> {
    let _recording = Recipe::TrimBytes(side).record([&subject].into_iter().chain(&byte));
    let kernel = move |operands: Operands, _| {
        let (subject, byte) = (operands.texts(0), operands.texts(1));
        operands.make_text(|row, out| {
            if byte(row).len() != 1 {
                return Err(Error::new(Code::BadArgument, "TRIM removes exactly one byte"));
            }
            out.extend_from_slice(trimmed(subject(row), byte(row), side));
            Ok(())
        })
    };
    let (to, byte) =
        (var_byte(length_of(&subject)), byte.map_or_else(|| build::byte_literal(vec![0]), bytes)?);
    Ok(Scalar::new("TRIM", format!("{side:?}"), true, kernel).call([subject, byte], to))
}

pub fn index(subject: Expr, sought: Expr) -> Result<Expr> {
    total("INDEX", [bytes(subject)?, bytes(sought)?], DataType::Integer, |operands| {
        let (subject, sought) = (operands.texts(0), operands.texts(1));
        make_integer(operands, |row| Ok(memmem::find(subject(row), sought(row)).map_or(0, |at| at + 1)))
    })
}

fn length(operands: Operands) -> Result<Vector> {
    let subject = operands.texts(0);
    make_integer(operands, |row| Ok(subject(row).len()))
}

#[derive(Clone, Copy)]
enum Encoding {
    Ascii,
    Base64,
    /// The digits of the number that the bytes hold in two's complement.
    Radix(u32),
}

fn encoding(name: &[u8]) -> Result<Encoding> {
    let name = name.trim_ascii();
    let radix = name.split_at_checked(4).filter(|(word, _)| word.eq_ignore_ascii_case(b"BASE"));
    match radix.and_then(|(_, digits)| as_str(digits).parse().ok()) {
        Some(radix @ 2..=36) => Ok(Encoding::Radix(radix)),
        _ if name.eq_ignore_ascii_case(b"ASCII") => Ok(Encoding::Ascii),
        _ if name.eq_ignore_ascii_case(b"BASE64M") => Ok(Encoding::Base64),
        _ => Err(bad_input(format!("there is no encoding '{:.40}'", as_str(name)))
            .hint("The encodings are ASCII, BASE2 to BASE36, and BASE64M.")),
    }
}

fn check_number_size(bytes: usize) -> Result<()> {
    if bytes > NUMBER_BYTES_MAX {
        return Err(Error::new(
            Code::Limit,
            format!("a number of more than {NUMBER_BYTES_MAX} bytes cannot be encoded"),
        ));
    }
    Ok(())
}

/// Negates a two's complement whose least significant byte is first.
fn negate(number: &mut [u8]) {
    let mut carry = true;
    for byte in number {
        (*byte, carry) = (!*byte).overflowing_add(carry.into());
    }
}

fn from_bytes(operands: Operands) -> Result<Vector> {
    let (subject, name, mut number) = (operands.texts(0), operands.texts(1), Vec::new());
    operands.make_text(|row, out| {
        let (subject, start) = (subject(row), out.len());
        match encoding(name(row))? {
            Encoding::Ascii if subject.is_ascii() => out.extend_from_slice(subject),
            Encoding::Ascii => return Err(bad_input("FROM_BYTES met a byte that is not ASCII".into())),
            Encoding::Base64 => subject.chunks(3).for_each(|chunk| {
                let bits = chunk
                    .iter()
                    .zip([16, 8, 0])
                    .fold(0, |bits, (&byte, shift)| bits | usize::from(byte) << shift);
                out.extend(
                    (0..4)
                        .map(|at| if at > chunk.len() { b'=' } else { BASE_64[bits >> (18 - 6 * at) & 63] }),
                );
            }),
            Encoding::Radix(radix) => {
                check_number_size(subject.len())?;
                number.clear();
                number.extend(subject.iter().rev());
                write_digits(&mut number, radix, out);
                out[start..].reverse();
            }
        }
        super::check_length("FROM_BYTES", &out[start..])
    })
}

/// Both the bytes and what is written, its sign included, start at the least significant end.
fn write_digits(number: &mut Vec<u8>, radix: u32, out: &mut Vec<u8>) {
    let negative = number.last().is_some_and(|&high| high >= 0x80);
    if negative {
        negate(number);
    }
    while !number.is_empty() {
        let digit = number.iter_mut().rfold(0, |remainder, byte| {
            let part = remainder << 8 | u32::from(*byte);
            *byte = (part / radix) as u8;
            part % radix
        });
        out.extend(char::from_digit(digit, radix).map(|digit| digit.to_ascii_uppercase() as u8));
        while number.pop_if(|high| *high == 0).is_some() {}
    }
    out.extend(negative.then_some(b'-'));
}

fn to_bytes(operands: Operands) -> Result<Vector> {
    let (subject, name, mut number) = (operands.texts(0), operands.texts(1), Vec::new());
    operands.make_text(|row, out| {
        let text = subject(row);
        let misfit =
            || bad_input(format!("'{:.40}' is not in the encoding {}", as_str(text), as_str(name(row))));
        match encoding(name(row))? {
            Encoding::Ascii if text.is_ascii() => out.extend_from_slice(text),
            Encoding::Ascii => return Err(misfit()),
            Encoding::Base64 => {
                let (mut bits, mut count) = (0_u32, 0);
                for digit in text.iter().filter(|&&digit| digit != b'=' && !digit.is_ascii_whitespace()) {
                    bits = bits << 6 | memchr::memchr(*digit, BASE_64).ok_or_else(misfit)? as u32;
                    count += 6;
                    if count >= 8 {
                        count -= 8;
                        out.push((bits >> count) as u8);
                    }
                }
            }
            Encoding::Radix(radix) => {
                check_number_size(text.len() * radix.ilog2() as usize / 8)?;
                read_digits(text.trim_ascii(), radix, &mut number).ok_or_else(misfit)?;
                out.extend(number.iter().rev());
            }
        }
        Ok(())
    })
}

/// Fills `number` with the shortest two's complement, least significant byte first.
fn read_digits(text: &[u8], radix: u32, number: &mut Vec<u8>) -> Option<()> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    number.clear();
    for &digit in digits {
        let carry = number.iter_mut().fold(char::from(digit).to_digit(radix)?, |carry, byte| {
            let part = u32::from(*byte) * radix + carry;
            *byte = part as u8;
            part >> 8
        });
        number.extend((carry > 0).then_some(carry as u8));
    }
    number.extend((!text.is_empty()).then_some(0));
    if digits.len() < text.len() {
        negate(number);
    }
    while let [.., 0..0x80, 0] | [.., 0x80..=0xFF, 0xFF] = number[..] {
        number.pop();
    }
    Some(())
}
