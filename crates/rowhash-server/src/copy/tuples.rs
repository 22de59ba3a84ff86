//! The rows of the binary format.
//!
//! ```text
//! header   PGCOPY\n\377\r\n\0, flags (4 bytes), the length of an extension (4), the extension
//! row      the count of fields (2), then each field's length (4; -1 for NULL) and bytes
//! end      a count of -1
//! ```

use rowhash_core::Result;

use super::cut::Piece;
use super::{Fault, bad_input};

/// With no flags and no extension.
pub const HEADER: &[u8] = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0";
pub const END: [u8; 2] = (-1_i16).to_be_bytes();
const SIGNATURE_BYTES: usize = 11;

/// One column's fields, where `None` is NULL.
type Column<'a> = Vec<Option<&'a [u8]>>;

/// The rows that have yet to be read.
pub struct Tuples<'a> {
    rest: &'a [u8],
    columns: usize,
    count: usize,
}

/// The length and the count of the whole rows that `bytes` starts with. The header goes with the first of them.
pub fn whole_rows(bytes: &[u8], columns: usize, has_header: bool) -> Result<(usize, u64), Fault> {
    let mut tuples = Tuples { rest: bytes, columns, count: 0 };
    if !has_header || tuples.header()? {
        while tuples.row(|_, _| {})? {}
    }
    Ok((if tuples.count == 0 { 0 } else { bytes.len() - tuples.rest.len() }, tuples.count as u64))
}

impl<'a> Tuples<'a> {
    pub fn new(piece: &'a Piece, columns: usize) -> Result<Self, Fault> {
        let mut tuples = Self { rest: &piece.bytes, columns, count: 0 };
        if piece.is_first && !tuples.header()? {
            return Err(tuples.fault("the data ends within the header of the binary format"));
        }
        Ok(tuples)
    }

    /// Up to `most` rows as the fields of each column, and the count of the rows before them.
    pub fn rows(&mut self, most: usize) -> Result<(Vec<Column<'a>>, usize), Fault> {
        let (mut columns, before) = (vec![Vec::new(); self.columns], self.count);
        while self.count - before < most && !self.rest.is_empty() && self.rest != END {
            if !self.row(|column, field| columns[column].push(field))? {
                return Err(self.fault("the data ends within a row"));
            }
        }
        Ok((columns, before))
    }

    /// False if it is not all there.
    fn header(&mut self) -> Result<bool, Fault> {
        if !self.rest.iter().zip(&HEADER[..SIGNATURE_BYTES]).all(|(found, wanted)| found == wanted) {
            return Err(self.fault("the data does not start as the binary format does"));
        }
        let Some((&[.., f1, f2, _, _, a, b, c, d], rest)) = self.rest.split_first_chunk::<{ HEADER.len() }>()
        else {
            return Ok(false);
        };
        // A reader must understand the upper half of the flags, and may ignore the lower.
        if [f1, f2] != [0, 0] {
            return Err(self.fault("the header of the binary format has unknown flags"));
        }
        Ok(rest.get(u32::from_be_bytes([a, b, c, d]) as usize..).map(|rest| self.rest = rest).is_some())
    }

    /// Gives each field to `take`. False if no whole row comes next.
    #[inline(always)]
    fn row(&mut self, mut take: impl FnMut(usize, Option<&'a [u8]>)) -> Result<bool, Fault> {
        let mut rest = match self.rest.split_first_chunk() {
            None | Some((&END, [])) => return Ok(false),
            Some((&END, _)) => return Err(self.fault("data follows the mark that ends it")),
            Some((&count, rest)) if usize::from(u16::from_be_bytes(count)) == self.columns => rest,
            Some((&count, _)) => {
                return Err(self.fault(&format!(
                    "expected {} fields and found {}",
                    self.columns,
                    i16::from_be_bytes(count)
                )));
            }
        };
        for column in 0..self.columns {
            match field(&mut rest) {
                Some(field) => take(column, field),
                None if rest.len() >= 4 && rest[0] >= 0x80 => {
                    return Err(Fault {
                        column: Some(column),
                        ..self.fault("the value has a negative length")
                    });
                }
                None => return Ok(false),
            }
        }
        (self.rest, self.count) = (rest, self.count + 1);
        Ok(true)
    }

    #[cold]
    fn fault(&self, message: &str) -> Fault {
        Fault { error: bad_input(message), offset: self.count, column: None }
    }
}

/// Steps over a length and its bytes, if they are there. The inner `None` is NULL.
#[inline(always)]
pub fn field<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let (&length, after) = rest.split_first_chunk()?;
    let (field, after) = match i32::from_be_bytes(length) {
        -1 => (None, after),
        length => {
            after.split_at_checked(length.try_into().ok()?).map(|(field, after)| (Some(field), after))?
        }
    };
    *rest = after;
    Some(field)
}
