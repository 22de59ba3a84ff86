//! LIKE.
//!
//! A pattern is cut at each `%`. The first run of characters must match at the start and the last
//! at the end. Each run between them is taken at its leftmost place, which is never a mistake, so
//! nothing is ever undone. Case-blind matching is exact matching of upper-cased text.

use std::ops::Range;

use memchr::memmem::Finder;
use rowhash_core::case::Case;
use rowhash_core::collation::upper;
use rowhash_core::{Code, Collation, Error, Result, Values, Vector};

use super::strip::Strip;
use super::text::{skip_characters, starts_character};
use super::{Operands, texts};

pub struct Pattern {
    case_blind: bool,
    is_ascii: bool,
    first: Run,
    middle: Vec<Run>,
    /// `None` if the pattern has no `%`.
    last: Option<Run>,
}

/// The part of a pattern between two `%`.
#[derive(Default)]
struct Run {
    /// Each literal comes after a number of `_`. Only the last literal can be empty.
    pieces: Vec<(usize, Vec<u8>)>,
    /// Finds the first literal of a middle run.
    finder: Option<Box<Finder<'static>>>,
}

impl Pattern {
    pub fn new(written: &[u8], escape: Option<char>, collation: Collation) -> Result<Self> {
        let case_blind = collation == Collation::CaseBlind;
        let written = String::from_utf8_lossy(written);
        let (mut runs, mut run, mut characters) = (Vec::new(), Run::default(), written.chars());
        while let Some(character) = characters.next() {
            let literal = match character {
                _ if Some(character) == escape => characters
                    .next()
                    .filter(|&next| ['%', '_', character].contains(&next))
                    .ok_or_else(|| {
                        let message =
                            format!("in a LIKE pattern, {character} must be followed by %, _ or itself");
                        Error::new(Code::BadEscape, message)
                    })?,
                '%' => {
                    runs.push(std::mem::take(&mut run));
                    continue;
                }
                '_' => {
                    run.push_any();
                    continue;
                }
                _ => character,
            };
            run.push_literal(if case_blind { upper(literal) } else { literal });
        }
        let mut runs = runs.into_iter();
        let (first, last) = match runs.next() {
            Some(first) => (first, Some(run)),
            None => (run, None),
        };
        let middle = runs.filter_map(|run| {
            let finder = Finder::new(&run.pieces.first()?.1).into_owned();
            Some(Run { finder: Some(finder.into()), ..run })
        });
        Ok(Self { case_blind, is_ascii: written.is_ascii(), first, middle: middle.collect(), last })
    }

    /// Whether trailing blanks on the text could change the answer.
    pub fn sees_padding(&self) -> bool {
        let open_ended = self.last.as_ref().is_some_and(|last| last.pieces.is_empty());
        let final_piece = self.middle.last().unwrap_or(&self.first).pieces.last();
        !open_ended || final_piece.is_some_and(|(_, literal)| matches!(literal.last(), None | Some(b' ')))
    }

    /// All the rows are searched at once for the longest literal, and only those that have it are matched.
    pub fn test(&self, subject: &Vector) -> Vector {
        let rows = Strip::of(texts(subject));
        let rows = if self.case_blind { rows.folded(self.is_ascii) } else { rows };
        let (bytes, finders) = (rows.bytes(), self.middle.iter().filter_map(|run| run.finder.as_deref()));
        let found = match finders.max_by_key(|finder| finder.needle().len()) {
            Some(finder) => {
                let (mut search, is_enough) = (rows.search(finder), self.only_contains());
                let test = |span: Range<usize>| {
                    search.find(span.clone()).is_some() && (is_enough || self.matches(&bytes[span]))
                };
                rows.spans().map(test).collect()
            }
            None => rows.spans().map(|span| self.matches(&bytes[span])).collect(),
        };
        Vector { values: Values::Bool(found), nulls: subject.nulls.clone() }
    }

    /// Whether it is one literal between two `%`.
    fn only_contains(&self) -> bool {
        self.first.pieces.is_empty()
            && self.last.as_ref().is_some_and(|last| last.pieces.is_empty())
            && matches!(&self.middle[..], [only] if matches!(only.pieces[..], [(0, _)]))
    }

    /// Of text whose case is folded, if it must be.
    #[inline]
    fn matches(&self, text: &[u8]) -> bool {
        let Some(rest) = strip_start(&self.first.pieces, text) else { return false };
        let Some(last) = &self.last else { return rest.is_empty() };
        let between = last.strip_end(rest);
        between
            .and_then(|between| self.middle.iter().try_fold(between, |rest, run| run.strip_leftmost(rest)))
            .is_some()
    }
}

impl Run {
    fn push_any(&mut self) {
        match self.pieces.last_mut() {
            Some((any, literal)) if literal.is_empty() => *any += 1,
            _ => self.pieces.push((1, Vec::new())),
        }
    }

    fn push_literal(&mut self, character: char) {
        let mut buffer = [0; 4];
        let bytes = character.encode_utf8(&mut buffer).as_bytes();
        match self.pieces.last_mut() {
            Some((_, literal)) => literal.extend_from_slice(bytes),
            None => self.pieces.push((0, bytes.to_vec())),
        }
    }

    /// What comes before a match at the end of `text`.
    #[inline]
    fn strip_end<'t>(&self, text: &'t [u8]) -> Option<&'t [u8]> {
        self.pieces.iter().rev().try_fold(text, |rest, (any, literal)| {
            let drop_last =
                |rest: &'t [u8], _| Some(&rest[..rest.iter().rposition(|&byte| starts_character(byte))?]);
            (0..*any).try_fold(rest.strip_suffix(&literal[..])?, drop_last)
        })
    }

    /// What comes after the leftmost match in `text`.
    fn strip_leftmost<'t>(&self, text: &'t [u8]) -> Option<&'t [u8]> {
        let ((any, literal), others) = self.pieces.split_first()?;
        let mut rest = skip_characters(text, *any)?;
        loop {
            let at = self.finder.as_ref()?.find(rest)?;
            if let Some(after) = strip_start(others, &rest[at + literal.len()..]) {
                return Some(after);
            }
            rest = &rest[at + 1..];
        }
    }
}

/// What comes after a match at the start of `text`.
#[inline]
fn strip_start<'t>(pieces: &[(usize, Vec<u8>)], text: &'t [u8]) -> Option<&'t [u8]> {
    pieces
        .iter()
        .try_fold(text, |rest, (any, literal)| skip_characters(rest, *any)?.strip_prefix(&literal[..]))
}

/// LIKE with a pattern that can change from row to row, or from one execution to the next.
pub fn test_varying(operands: Operands, escape: Option<char>, collation: Collation) -> Result<Vector> {
    if let Some(Ok(pattern)) =
        operands.constant_text(1).map(|written| Pattern::new(written, escape, collation))
    {
        return Ok(pattern.test(operands.vector(0)));
    }
    let (subject, written) = (Strip::of(texts(operands.vector(0))), operands.texts(1));
    let subject = if collation == Collation::CaseBlind { subject.recased(Case::Upper) } else { subject };
    let mut compiled: (&[u8], _) = (b"", Pattern::new(b"", escape, collation)?);
    let found = operands.each(|row| {
        if compiled.0 != written(row) {
            compiled = (written(row), Pattern::new(written(row), escape, collation)?);
        }
        Ok(compiled.1.matches(subject.get(row)))
    })?;
    Ok(operands.finish(Values::Bool(found)))
}
