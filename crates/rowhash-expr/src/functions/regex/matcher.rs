//! Finds the matches of one pattern.
//!
//! `fancy_regex` checks every pattern and can match any. But each of its searches takes a lock, checks the text's
//! encoding and allocates, so a pattern that is used often goes straight to an automaton, if one can match it.
//!
//! Invariant: both give the same matches and groups.

use std::ops::Range;

use fancy_regex::{Captures, Regex, RegexBuilder};
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, meta};
use rowhash_core::{Code, Error, Result};

use super::syntax::{regular, respelled};
use crate::functions::{as_str, bad_input};

const BACKTRACKS_MAX: usize = 1_000_000;
const COMPILED_BYTES_MAX: usize = 8 << 20;
/// So many searches repay compiling a pattern again.
const SEARCHES_BEFORE_AUTOMATON: usize = 256;

/// How much of the text a pattern must match.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Part,
    Whole,
}

/// Where each group of a match lies, by its number.
pub type Groups<'a> = &'a dyn Fn(usize) -> Option<Range<usize>>;

#[derive(Clone)]
pub struct Matcher {
    regex: Regex,
    /// For a pattern with `\K`, whose match may be empty although it has consumed text: the same
    /// pattern, made to end past the start of the search.
    onward: Option<Regex>,
    /// The options, as a pattern would start with them.
    flags: String,
    searches: usize,
    automaton: Option<Box<Automaton>>,
}

#[derive(Clone)]
struct Automaton {
    regex: meta::Regex,
    cache: meta::Cache,
    /// The start and end of each group.
    slots: Vec<Option<NonMaxUsize>>,
}

impl Matcher {
    /// Of the options `i` and `c` the last counts, and unknown ones are ignored.
    pub fn new([written, options]: [&[u8]; 2], extent: Extent) -> Result<Self> {
        let is_blind = options.iter().rfind(|option| b"ic".contains(option)) == Some(&b'i');
        let [dots, lines, blanks] = [b'n', b'm', b'x'].map(|option| options.contains(&option));
        let build = |pattern: &str| {
            let regex = RegexBuilder::new(pattern)
                .case_insensitive(is_blind)
                .dot_matches_new_line(dots)
                .multi_line(lines)
                .ignore_whitespace(blanks)
                .backtrack_limit(BACKTRACKS_MAX)
                .delegate_size_limit(COMPILED_BYTES_MAX)
                .build();
            regex.map_err(|cause| {
                bad_input(format!("'{:.60}' is not a valid regular expression", as_str(written)))
                    .detail(format!("{cause}."))
            })
        };
        let pattern = respelled(as_str(written));
        let (mut regex, mut onward) = (build(&pattern)?, None);
        // The line break ends any comment.
        let end = if blanks { "\n" } else { "" };
        if extent == Extent::Whole {
            regex = build(&format!(r"\A(?:{pattern}{end})\z"))?;
        } else if pattern.replace(r"\\", "").contains(r"\K") {
            onward = Some(build(&format!(r"(?:{pattern}{end})(?!\G)"))?);
        }
        let flags = [(is_blind, "(?i)"), (dots, "(?s)"), (lines, "(?m)"), (blanks, "(?x)")];
        let flags = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect();
        Ok(Self { regex, onward, flags, searches: 0, automaton: None })
    }

    /// Counts a search, and gives the automaton once there is one.
    #[inline]
    fn automaton(&mut self) -> Option<&mut Automaton> {
        self.searches += 1;
        if self.searches == SEARCHES_BEFORE_AUTOMATON {
            self.automaton = Automaton::new(&[&self.flags, self.regex.as_str()].concat()).map(Box::new);
        }
        self.automaton.as_deref_mut()
    }

    #[inline]
    pub fn is_match(&mut self, text: &[u8]) -> Result<bool> {
        match self.automaton() {
            Some(Automaton { regex, cache, .. }) => {
                Ok(regex.search_half_with(cache, &Input::new(text).earliest(true)).is_some())
            }
            None => self.regex.is_match(as_str(text)).map_err(gave_up),
        }
    }

    /// Visits the matches in order while `visit` asks for more. Finding their groups is much slower.
    #[inline]
    pub fn each(
        &mut self,
        text: &[u8],
        with_groups: bool,
        mut visit: impl FnMut(Range<usize>, Groups) -> Result<bool>,
    ) -> Result<()> {
        if let Some(automaton) = self.automaton() {
            return automaton.each(text, with_groups, visit);
        }
        let text = as_str(text);
        let whole = |groups: &Captures<str>| groups.get(0).expect("group 0 is the match").range();
        if let Some(onward) = &self.onward {
            let (mut regex, mut from) = (&self.regex, 0);
            while let Some(groups) = regex.captures_from_pos(text, from).map_err(gave_up)? {
                let Range { start, end } = whole(&groups);
                if !visit(start.min(end)..end, &|number| groups.get(number).map(|it| it.range()))? {
                    break;
                }
                (regex, from) = (onward, end);
            }
        } else if with_groups {
            for groups in self.regex.captures_iter(text) {
                let groups = groups.map_err(gave_up)?;
                if !visit(whole(&groups), &|number| groups.get(number).map(|it| it.range()))? {
                    break;
                }
            }
        } else {
            for found in self.regex.find_iter(text) {
                if !visit(found.map_err(gave_up)?.range(), &|_| None)? {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Automaton {
    #[cold]
    fn new(pattern: &str) -> Option<Self> {
        let limits = meta::Config::new().nfa_size_limit(Some(COMPILED_BYTES_MAX));
        let regex = meta::Builder::new().configure(limits).build(&regular(pattern)?).ok()?;
        Some(Self { cache: regex.create_cache(), slots: vec![None; regex.group_info().slot_len()], regex })
    }

    #[inline]
    fn each(
        &mut self,
        text: &[u8],
        with_groups: bool,
        mut visit: impl FnMut(Range<usize>, Groups) -> Result<bool>,
    ) -> Result<()> {
        let Self { regex, cache, slots } = self;
        let count = if with_groups { slots.len() } else { 2 };
        let (slots, mut from, mut last_end) = (&mut slots[..count], 0, None);
        while from <= text.len()
            && regex.search_slots_with(cache, &Input::new(text).range(from..), slots).is_some()
        {
            let group = |number: usize| Some((*slots.get(2 * number)?)?.get()..slots[2 * number + 1]?.get());
            let found = group(0).expect("group 0 is the match");
            from = found.end + usize::from(found.is_empty());
            // An empty match is none where the last match ended.
            let is_repeat = last_end.replace(found.end) == Some(found.end);
            if !is_repeat && !visit(found, &group)? {
                break;
            }
        }
        Ok(())
    }
}

#[cold]
fn gave_up(cause: fancy_regex::Error) -> Error {
    Error::new(Code::Limit, "a regular expression takes too many steps on this text")
        .detail(format!("{cause}."))
        .hint("Avoid nested repetition beside back-references and look-around.")
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn pattern(random: &mut Rng, depth: u32) -> String {
        const ATOMS: [&str; 14] =
            ["a", "b", "ab", "é", "/", ".", "[^/]", "[a-b]", r"\d", r"\s", "^", "$", r"\b", " "];
        const COUNTS: [&str; 12] = ["", "", "", "", "", "*", "+", "?", "*?", "+?", "{2}", "{1,2}"];
        let piece = |_| {
            let atom = match random.u8(..if depth == 0 { 1 } else { 8 }) {
                5 | 6 => format!("({})", pattern(random, depth - 1)),
                7 => format!("(?:{}|{})", pattern(random, depth - 1), pattern(random, depth - 1)),
                _ => random.choice(ATOMS).unwrap().into(),
            };
            atom + random.choice(COUNTS).unwrap()
        };
        (0..[1, 2, 3][depth as usize]).map(piece).collect()
    }

    #[test]
    fn the_automaton_finds_the_same_matches_and_groups() {
        let (mut random, mut compared) = (Rng::with_seed(1), 0);
        for _ in 0..400 {
            let (written, options) =
                (pattern(&mut random, 2), random.choice(["", "", "i", "nm", "x"]).unwrap());
            let extent = if random.u8(..4) == 0 { Extent::Whole } else { Extent::Part };
            let Ok(mut general) = Matcher::new([written.as_bytes(), options.as_bytes()], extent) else {
                continue;
            };
            let mut quick = Matcher { searches: SEARCHES_BEFORE_AUTOMATON - 1, ..general.clone() };
            for round in 0..20 {
                let letters = &['a', 'a', 'b', 'B', '/', '1', ' ', '\n', 'é'][..8 + round % 2];
                let text = String::from_iter((0..random.usize(..9)).map(|_| random.choice(letters).unwrap()));
                let [expected, found] = [&mut general, &mut quick].map(|matcher| {
                    let (mut all, with_groups) = (Vec::new(), round % 3 > 0);
                    let visit = |found, groups: Groups| {
                        all.push((found, Vec::from_iter((1..5).filter(|_| with_groups).map(groups))));
                        Ok(true)
                    };
                    matcher.each(text.as_bytes(), with_groups, visit).unwrap();
                    (all, matcher.is_match(text.as_bytes()).unwrap())
                });
                assert_eq!(found, expected, "{written:?} {options:?} {text:?}");
                compared += usize::from(quick.automaton.is_some() && found.1);
            }
        }
        assert!(compared > 1000, "{compared}");
    }
}
