//! Reads a file of records in order. The database splits them into fields.

use std::collections::VecDeque;
use std::io::Read;

use rowhash::Result;
use rowhash::utility::{RecordFormat, Records};
use rowhash_expr::input::{Chunk, Chunks, Dialect, Splitter, line_breaks};

use super::script::as_text;

/// So many bytes of records are enough for one call, and a pack is cut short at eight times as many.
const CALL_BYTES: usize = 1 << 20;

pub struct RecordFile {
    chunks: Chunks<Box<dyn Read + Send>>,
    dialect: Dialect,
    text: String,
    /// Where in it the next record starts, and on which line.
    at: usize,
    line: u64,
    /// For each record from there on, where its text ends and where its line break does.
    ends: VecDeque<(usize, usize)>,
}

impl RecordFile {
    pub fn new(name: &str, reader: Box<dyn Read + Send>, format: &RecordFormat) -> Self {
        let dialect = format.dialect();
        let chunks = Chunks::new(&format!("{name}, line"), reader, dialect, 1);
        Self { chunks, dialect, text: String::new(), at: 0, line: 1, ends: VecDeque::new() }
    }

    /// Passes over lines, and gives their count.
    pub fn skip(&mut self, lines: u64) -> Result<u64> {
        let mut skipped = 0;
        while let Some((_, count)) = self.take(lines - skipped, 1, |_| true)? {
            skipped += count;
        }
        Ok(skipped)
    }

    /// Some records, without looking at them.
    pub fn any(&mut self) -> Result<Option<Records>> {
        if !self.fill()? {
            return Ok(None);
        }
        let mut text = std::mem::take(&mut self.text);
        text.drain(..std::mem::take(&mut self.at));
        self.ends.clear();
        Ok(Some(Records { first: self.line, text }))
    }

    /// Whole packs of records, but no more than `most`, and their count. Only lines that are records count.
    pub fn take(
        &mut self,
        most: u64,
        pack: u64,
        is_record: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<(Records, u64)>> {
        let (mut records, mut count) = (Records { first: self.line, text: String::new() }, 0);
        let is_full =
            |bytes: usize, count: u64| bytes >= CALL_BYTES * if count.is_multiple_of(pack) { 1 } else { 8 };
        while count < most && !is_full(records.text.len(), count) && self.fill()? {
            if self.ends.is_empty() {
                let mut splitter = Splitter::new(self.text.as_bytes(), self.dialect);
                while let Some(record) = splitter.record(|_, _| ()) {
                    self.ends.push_back((record.span.start() + record.span.len(), splitter.position()));
                }
            }
            let (end, next) = self.ends.pop_front().expect("text that is left is a record");
            count += u64::from(is_record(&self.text.as_bytes()[self.at..end]));
            self.line += line_breaks(&self.text.as_bytes()[self.at..next]);
            match count {
                0 => records.first = self.line,
                _ => records.text.push_str(&self.text[self.at..next]),
            }
            self.at = next;
        }
        Ok((count > 0).then_some((records, count)))
    }

    /// Says whether any text is left.
    fn fill(&mut self) -> Result<bool> {
        while self.at == self.text.len() {
            let Some(Chunk { bytes, line, origin }) = self.chunks.next().transpose()? else {
                return Ok(false);
            };
            let text = as_text(bytes).map_err(|(before, error)| {
                error.within(format_args!("{origin} {}", line + line_breaks(&before)))
            })?;
            (self.text, self.at, self.line) = (text, 0, line);
        }
        Ok(true)
    }
}
