//! Turns rows into lines. How a column is written is settled once for each chunk, and all its text is searched at
//! once for what needs quotes or escapes.

use std::borrow::Cow;

use rowhash_core::number::push_decimal;
use rowhash_core::vector::{Pool, Texts};
use rowhash_core::{DataType, Values, Vector, simd};

use super::{NULL_ROW, Style, is_formula};
use crate::export::crew::Chunk;
use crate::text::plain;

pub struct Layout {
    pub style: Style,
    pub types: Vec<DataType>,
    /// What stands before each column's value.
    pub before: Vec<Vec<u8>>,
}

enum Form<'a> {
    /// With the scale.
    Decimal(&'a [i64], u8),
    /// With whether each entry of the pool can stand as it is.
    Text(Cow<'a, Texts>, Vec<bool>),
    Other(DataType),
}

impl Layout {
    pub fn write(&self, chunks: &[Chunk]) -> Vec<u8> {
        let mut lines = Vec::with_capacity(2 * super::STRETCH_BYTES);
        chunks.iter().for_each(|chunk| self.write_chunk(chunk, &mut lines));
        lines
    }

    fn write_chunk(&self, chunk: &[Vector], lines: &mut Vec<u8>) {
        let is_json = self.style.is_json();
        let may_mark = matches!(self.style, Style::Delimited { marks_null_rows: true, .. })
            && chunk.iter().all(|vector| vector.nulls.is_some());
        let forms = Vec::from_iter(chunk.iter().zip(&self.types).map(|(vector, &of)| self.form(vector, of)));
        for row in 0..chunk[0].len() {
            if may_mark && chunk.iter().all(|vector| vector.is_null(row)) {
                self.write_null_row(lines);
                continue;
            }
            for ((vector, form), before) in chunk.iter().zip(&forms).zip(&self.before) {
                match before[..] {
                    [] => {}
                    [delimiter] => lines.push(delimiter),
                    _ => lines.extend_from_slice(before),
                }
                match form {
                    _ if vector.is_null(row) => {
                        if is_json {
                            lines.extend_from_slice(b"null");
                        }
                    }
                    Form::Decimal(held, scale) => push_decimal(held[row], *scale, 1, lines),
                    Form::Text(texts, is_bare) => {
                        let (code, offsets) = (texts.codes[row] as usize, texts.pool.offsets());
                        if !is_bare[code] {
                            self.style.text(lines, texts.get(row));
                            continue;
                        }
                        quote_if(is_json, lines);
                        simd::push_span(texts.pool.bytes(), offsets[code]..offsets[code + 1], lines);
                        quote_if(is_json, lines);
                    }
                    Form::Other(data_type) => self.write_other(lines, vector, row, *data_type),
                }
            }
            match self.style {
                Style::Delimited { .. } => lines.push(b'\n'),
                Style::JsonLines => lines.extend_from_slice(b"}\n"),
                Style::JsonList => lines.push(b'}'),
            }
        }
    }

    fn form<'a>(&self, vector: &'a Vector, data_type: DataType) -> Form<'a> {
        match (&vector.values, data_type.scale()) {
            (Values::Int(held, _), Some(scale)) if !data_type.is_number() => Form::Decimal(held, scale),
            (Values::Text(texts), _) if data_type.is_text() => {
                let texts = match texts.pool.len() <= texts.codes.len() {
                    true => Cow::Borrowed(texts),
                    false => Cow::Owned(texts.compacted()),
                };
                let is_bare = self.style.bare_entries(&texts.pool);
                Form::Text(texts, is_bare)
            }
            _ => Form::Other(data_type),
        }
    }

    #[inline]
    fn write_other(&self, lines: &mut Vec<u8>, vector: &Vector, row: usize, data_type: DataType) {
        let is_json = self.style.is_json();
        match &vector.values {
            Values::Text(texts) if data_type.is_bytes() && texts.get(row).is_empty() => {
                lines.extend_from_slice(b"\"\"")
            }
            Values::Bool(values) if is_json => {
                lines.extend_from_slice(if values[row] { b"true" } else { b"false" })
            }
            _ => {
                let is_quoted = is_json && !data_type.is_numeric();
                quote_if(is_quoted, lines);
                plain(lines, vector, row, data_type);
                quote_if(is_quoted, lines);
            }
        }
    }

    fn write_null_row(&self, lines: &mut Vec<u8>) {
        // Other programs read "" as NULL too, outside text.
        let marked = self.types.iter().position(|it| !it.is_text() && !it.is_bytes());
        let (marked, mark) = marked.map_or((0, NULL_ROW), |column| (column, b"\"\""));
        for (column, before) in self.before.iter().enumerate() {
            lines.extend_from_slice(before);
            lines.extend_from_slice(if column == marked { mark } else { b"" });
        }
        lines.push(b'\n');
    }
}

#[inline(always)]
fn quote_if(is_quoted: bool, lines: &mut Vec<u8>) {
    if is_quoted {
        lines.push(b'"');
    }
}

impl Style {
    fn is_json(self) -> bool {
        !matches!(self, Self::Delimited { .. })
    }

    /// For each entry, true only if [`Self::text`] would add nothing to it but JSON's quotes.
    fn bare_entries(self, pool: &Pool) -> Vec<bool> {
        let (offsets, is_json) = (pool.offsets(), self.is_json());
        let other = if let Self::Delimited { delimiter, .. } = self { delimiter } else { b'\\' };
        let bytes = &pool.bytes()[offsets[0]..offsets[pool.len()]];
        let is_special = simd::map(bytes, move |byte| (byte < b' ') | (byte == b'"') | (byte == other));
        let starts_plainly = |entry: &[u8]| {
            !matches!(entry.first(), None | Some(b' ' | b'\'' | b'+' | b'-' | b'=' | b'@' | b'\\'))
        };
        let (mut is_bare, mut entry) =
            (Vec::from_iter(pool.iter().map(|it| is_json || starts_plainly(it))), 0);
        for at in simd::positions(&is_special) {
            while offsets[entry + 1] <= offsets[0] + at as usize {
                entry += 1;
            }
            is_bare[entry] = false;
        }
        is_bare
    }

    /// Adds text to a line, so that it reads as that text and nothing more.
    pub(super) fn text(self, line: &mut Vec<u8>, text: &[u8]) {
        let Style::Delimited { delimiter, guards_formulas, .. } = self else {
            return serde_json::to_writer(line, &String::from_utf8_lossy(text))
                .expect("a Vec takes any bytes");
        };
        let guard = (guards_formulas && is_formula(text)).then_some(b'\'');
        let is_special = |byte| (byte == delimiter) | (byte == b'"') | (byte == b'\r') | (byte == b'\n');
        // Quotes tell blank text from NULL and from an empty row.
        let is_blank = text.iter().all(|byte| matches!(byte, b' ' | b'\t' | 0x1A));
        if !is_blank && text != NULL_ROW && !text.iter().fold(false, |found, &byte| found | is_special(byte))
        {
            line.extend(guard);
            return line.extend_from_slice(text);
        }
        line.push(b'"');
        line.extend(guard);
        for part in text.split_inclusive(|&byte| byte == b'"') {
            line.extend_from_slice(part);
            line.extend(part.last().filter(|&&last| last == b'"'));
        }
        line.push(b'"');
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::Lines;

    #[test]
    fn many_rows_come_out_in_order_and_as_each_would_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters =
            ['a', 'a', 'a', 'N', '1', 'é', ' ', ',', '"', '\\', '\n', '\t', '\x1A', '\'', '-', '=', '@', '+'];
        let mut word = |_| String::from_iter((0..random.usize(..4)).map(|_| random.choice(letters).unwrap()));
        let words = Vec::from_iter((0..150_000).map(&mut word));
        let (pool, columns) =
            (Texts::from(Pool::from_iter(&words)), [("a".to_owned(), DataType::var_char(9))]);
        for (style, [start, before, after, end]) in [
            (Style::CSV, ["a\n", "", "\n", "\n"]),
            (Style::JsonList, ["[\n  ", "{\"a\": ", "},\n  ", "}\n]\n"]),
        ] {
            let (mut expected, mut written) = (Vec::from(start), Vec::new());
            for (row, word) in words.iter().enumerate() {
                expected.extend(before.bytes());
                style.text(&mut expected, word.as_bytes());
                expected.extend(if row + 1 < words.len() { after } else { end }.bytes());
            }
            let mut lines = Lines::start(style, &mut written, &columns, Some(3)).unwrap();
            for codes in [&pool.codes[..10], &pool.codes[10..140_000], &pool.codes[140_000..]] {
                let texts = Texts { pool: pool.pool.clone(), codes: codes.into() };
                lines.write(&mut written, vec![Values::Text(texts).into()]).unwrap();
            }
            lines.finish(&mut written).unwrap();
            assert!(written == expected);
        }
    }
}
