//! Data types and their attributes.
//!
//! Invariant: a type that leaves here has a length, precision and scale that the engine can hold.

use rowhash_core::exact::Extension;
use rowhash_core::table::CharacterSet;
use rowhash_core::temporal::FRACTION_MAX;
use rowhash_core::{Code, Collation, DataType, Result};

use super::Parser;
use crate::ast::Phrases;
use crate::lexer::Kind;

const UNSUPPORTED_TYPES: &str = "ARRAY DATASET JSON MBR PERIOD ST_GEOMETRY VARRAY XML";
const TEMPORAL_TYPES: &str = "INTERVAL TIME TIMESTAMP";
const TITLE_CHARACTERS_MAX: usize = 256;

#[derive(Clone, Copy)]
enum Family {
    Plain(DataType),
    /// Another product's name for a type.
    Foreign(DataType),
    Decimal,
    Number,
    Float,
    /// The length is 1 unless it is written.
    Fixed(fn(u32) -> DataType),
    Varying(fn(u32) -> DataType),
    /// CLOB or BLOB, which holds no more than VARCHAR or VARBYTE can.
    Large(fn(u32) -> DataType),
}

/// A phrase comes before any that it starts with.
const TYPES: &[(&str, Family)] = &[
    ("BYTEINT", Family::Plain(DataType::ByteInt)),
    ("SMALLINT", Family::Plain(DataType::SmallInt)),
    ("INTEGER", Family::Plain(DataType::Integer)),
    ("INT", Family::Plain(DataType::Integer)),
    ("BIGINT", Family::Plain(DataType::BigInt)),
    ("DATE", Family::Plain(DataType::Date)),
    ("DECIMAL", Family::Decimal),
    ("DEC", Family::Decimal),
    ("NUMERIC", Family::Decimal),
    ("NUMBER", Family::Number),
    ("FLOAT", Family::Float),
    ("REAL", Family::Plain(DataType::Float)),
    ("DOUBLE PRECISION", Family::Plain(DataType::Float)),
    ("VARCHAR", Family::Varying(DataType::var_char)),
    ("CHARACTER VARYING", Family::Varying(DataType::var_char)),
    ("CHAR VARYING", Family::Varying(DataType::var_char)),
    ("VARGRAPHIC", Family::Varying(DataType::var_char)),
    ("LONG VARCHAR", Family::Plain(DataType::var_char(DataType::LENGTH_MAX))),
    ("LONG VARGRAPHIC", Family::Plain(DataType::var_char(DataType::LENGTH_MAX / 2))),
    ("CLOB", Family::Large(DataType::var_char)),
    ("CHARACTER LARGE OBJECT", Family::Large(DataType::var_char)),
    ("CHARACTER", Family::Fixed(DataType::fixed_char)),
    ("CHAR", Family::Fixed(DataType::fixed_char)),
    ("GRAPHIC", Family::Fixed(DataType::fixed_char)),
    ("VARBYTE", Family::Varying(var_byte)),
    ("BYTE VARYING", Family::Varying(var_byte)),
    ("BLOB", Family::Large(var_byte)),
    ("BINARY LARGE OBJECT", Family::Large(var_byte)),
    ("BYTE", Family::Fixed(|length| DataType::Byte { length })),
    ("TINYINT", Family::Foreign(DataType::ByteInt)),
    ("BOOLEAN", Family::Foreign(DataType::ByteInt)),
    ("BOOL", Family::Foreign(DataType::ByteInt)),
    ("TIMESTAMPTZ", Family::Foreign(DataType::Timestamp { precision: FRACTION_MAX, zoned: true })),
    ("TIMETZ", Family::Foreign(DataType::Time { precision: FRACTION_MAX, zoned: true })),
    ("INT2", Family::Foreign(DataType::SmallInt)),
    ("INT4", Family::Foreign(DataType::Integer)),
    ("INT8", Family::Foreign(DataType::BigInt)),
    ("DOUBLE", Family::Foreign(DataType::Float)),
    ("FLOAT4", Family::Foreign(DataType::Float)),
    ("FLOAT8", Family::Foreign(DataType::Float)),
    ("TEXT", Family::Foreign(DataType::var_char(DataType::LENGTH_MAX))),
    ("BYTEA", Family::Foreign(var_byte(DataType::LENGTH_MAX))),
];

pub(super) const fn var_byte(length: u32) -> DataType {
    DataType::VarByte { length }
}

/// Whether `word` is the name of a type, or the first word of one.
pub fn is_type_name(word: &str) -> bool {
    let firsts = TYPES.iter().filter_map(|(phrase, _)| phrase.split(' ').next());
    let mut names = firsts.chain(TEMPORAL_TYPES.split(' ')).chain(UNSUPPORTED_TYPES.split(' '));
    names.any(|name| name.eq_ignore_ascii_case(word))
}

impl Parser<'_> {
    /// Puts the type that comes next into `phrases`, with the character set that GRAPHIC implies.
    pub(super) fn type_phrase(&mut self, phrases: &mut Phrases) -> Result<()> {
        if self.token.is_any("GRAPHIC VARGRAPHIC") || self.sees("LONG VARGRAPHIC") {
            phrases.attributes.character_set = Some(CharacterSet::Unicode);
        }
        phrases.data_type = Some(self.data_type()?);
        Ok(())
    }

    pub(super) fn data_type(&mut self) -> Result<DataType> {
        let data_type = self.scalar_type()?;
        if self.sees("ARRAY [") { Err(self.unsupported_after("the type ")) } else { Ok(data_type) }
    }

    fn scalar_type(&mut self) -> Result<DataType> {
        if let Some(data_type) = self.temporal_type()? {
            return Ok(data_type);
        }
        if self.token.is_any(UNSUPPORTED_TYPES) {
            return Err(self.unsupported_after("the type "));
        }
        let at = self.token.at;
        let Some(family) = self.choose(TYPES) else {
            return Err(self.unexpected("a data type").hint(
                "The types are BYTEINT, SMALLINT, INTEGER, BIGINT, DECIMAL(p,s), NUMBER, FLOAT, DATE, TIME, \
                 TIMESTAMP, INTERVAL, CHAR(n), VARCHAR(n), BYTE(n) and VARBYTE(n).",
            ));
        };
        Ok(match family {
            Family::Plain(data_type) => data_type,
            Family::Foreign(data_type) => {
                self.extension(Extension::ForeignTypeName, at).map(|()| data_type)?
            }
            Family::Decimal if self.sees("(") => self.parenthesized(Self::decimal)?,
            Family::Decimal => DataType::Decimal { precision: 5, scale: 0 },
            Family::Number if self.eat("( * )") || !self.sees("(") => DataType::Number,
            Family::Number => self.parenthesized(Self::fixed_number)?,
            Family::Float => self.length(54).map(|_| DataType::Float)?,
            Family::Varying(of) if !self.sees("(") => {
                self.extension(Extension::NoLength, at).map(|()| of(DataType::LENGTH_MAX))?
            }
            Family::Fixed(of) | Family::Varying(of) => of(self.length(DataType::LENGTH_MAX)?),
            Family::Large(of) if self.sees("(") => of(self.parenthesized(Self::large_length)?),
            Family::Large(of) => of(DataType::LENGTH_MAX),
        })
    }

    fn fixed_number(&mut self) -> Result<DataType> {
        let greatest = DataType::PRECISION_MAX.into();
        let precision = if self.eat("*") { greatest } else { self.size("precision", 1, greatest)? };
        Ok(DataType::FixedNumber { precision: precision as u8, scale: self.scale(precision)? })
    }

    /// A length such as 100 or 2M, as far as a value can be that long.
    fn large_length(&mut self) -> Result<u32> {
        let (digits, joined_unit) = self
            .token
            .text
            .split_at(self.token.text.find(|c: char| !c.is_ascii_digit()).unwrap_or(self.token.text.len()));
        let apart = joined_unit.is_empty() && self.peek(1).is_any("K M G");
        let shift = match &*(if apart { self.peek(1).text } else { joined_unit }).to_ascii_uppercase() {
            "" => Some(0),
            "K" => Some(10),
            "M" => Some(20),
            "G" => Some(30),
            _ => None,
        };
        let (Ok(count @ 1..), Some(shift)) = (digits.parse::<u32>(), shift) else {
            return Err(self.unexpected("a length, as in 1000 or 2M"));
        };
        self.advance();
        if apart {
            self.advance();
        }
        Ok((u64::from(count) << shift).min(DataType::LENGTH_MAX.into()) as u32)
    }

    fn scale(&mut self, precision: u32) -> Result<u8> {
        Ok(if self.eat(",") { self.size("scale", 0, precision)? as u8 } else { 0 })
    }

    fn decimal(&mut self) -> Result<DataType> {
        let precision = self.size("precision", 1, DataType::PRECISION_MAX.into())?;
        Ok(DataType::Decimal { precision: precision as u8, scale: self.scale(precision)? })
    }

    /// A length in parentheses; 1 if there is none.
    fn length(&mut self, greatest: u32) -> Result<u32> {
        if self.sees("(") { self.parenthesized(|parser| parser.size("length", 1, greatest)) } else { Ok(1) }
    }

    fn size(&mut self, what: &str, least: u32, greatest: u32) -> Result<u32> {
        self.number(&format!("a {what} from {least} to {greatest}"), |size| (least..=greatest).contains(size))
    }

    /// Adds CASESPECIFIC, CHARACTER SET, UPPERCASE, FORMAT or TITLE to `phrases`, if one comes next.
    /// A collation also goes into the type, if there is one already.
    pub(super) fn attribute(&mut self, phrases: &mut Phrases) -> Result<bool> {
        let (at, attributes) = (self.token.at, &mut phrases.attributes);
        if self.eat("FORMAT") {
            attributes.format = Some(self.text()?);
            return Ok(true);
        } else if self.eat("TITLE") {
            let title = self.text()?;
            if title.chars().count() > TITLE_CHARACTERS_MAX {
                return Err(at.too_many(TITLE_CHARACTERS_MAX, "characters in a TITLE"));
            }
            attributes.title = Some(title);
            return Ok(true);
        } else if let Some(collation) = self.collation() {
            phrases.collation = Some(collation);
        } else if self.eat_any("UPPERCASE UC") {
            attributes.uppercase = true;
        } else if self.eat("CHARACTER SET") || self.eat("CHAR SET") {
            attributes.character_set = Some(self.character_set()?);
        } else {
            return Ok(false);
        }
        match &mut phrases.data_type {
            Some(DataType::Char { collation, .. } | DataType::VarChar { collation, .. }) => {
                *collation = phrases.collation.unwrap_or(*collation);
            }
            Some(other) => {
                return Err(at.error(Code::Syntax, format!("this attribute is for text, not {other}")));
            }
            None => {}
        }
        Ok(true)
    }

    fn character_set(&mut self) -> Result<CharacterSet> {
        use CharacterSet::{Latin, Unicode};
        match self.choose(&[("LATIN", Latin), ("UNICODE", Unicode), ("GRAPHIC", Unicode)]) {
            Some(set) => Ok(set),
            None if self.token.kind == Kind::Word => Err(self.unsupported_after("CHARACTER SET ")),
            None => Err(self.unexpected("LATIN or UNICODE")),
        }
    }

    pub(super) fn collation(&mut self) -> Option<Collation> {
        self.choose(&[
            ("CASESPECIFIC", Collation::CaseSpecific),
            ("CS", Collation::CaseSpecific),
            ("NOT CASESPECIFIC", Collation::CaseBlind),
            ("NOT CS", Collation::CaseBlind),
        ])
    }
}
