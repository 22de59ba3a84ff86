//! The settings that lay out a report.

use std::collections::BTreeMap;

use rowhash::Result;

use crate::cli::utility::{Words, lacking};

const COLUMNS_MAX: u64 = 2048;

#[derive(Clone)]
pub struct Style {
    pub width: usize,
    pub separator: String,
    pub null: String,
    pub has_dashes: bool,
    pub has_side_titles: bool,
    /// FORMAT ON: the report is centred, and has pages.
    pub has_pages: bool,
    pub page_lines: usize,
    /// `None` shows the request.
    pub heading: Option<String>,
    pub footing: String,
    /// Of the rows that are shown.
    pub rows_max: u64,
    pub columns_max: usize,
    pub folded: Columns,
    pub omitted: Columns,
    /// These act where a column's value changes.
    pub suppressed: Columns,
    pub skips_line: Columns,
    pub skips_two: Columns,
    pub underlined: Columns,
    pub breaks_page: Columns,
}

/// Those for which a setting is on.
#[derive(Clone, Default)]
pub struct Columns {
    are_all: bool,
    others: BTreeMap<usize, bool>,
}

impl Columns {
    pub fn has(&self, position: usize) -> bool {
        self.others.get(&position).copied().unwrap_or(self.are_all)
    }

    /// `[ON | OFF] [ALL | n, ...]`
    fn set(&mut self, words: &mut Words) -> Result<()> {
        let is_on = switch(words);
        if words.eat("ALL") || !words.sees_number() {
            *self = Self { are_all: is_on, others: BTreeMap::new() };
        }
        while words.sees_number() {
            self.others.insert(words.number_within(1, COLUMNS_MAX)? - 1, is_on);
            words.eat(",");
        }
        Ok(())
    }
}

/// ON unless it says OFF.
pub fn switch(words: &mut Words) -> bool {
    words.eat("ON") || !words.eat("OFF")
}

impl Default for Style {
    fn default() -> Self {
        Self {
            width: 75,
            separator: "  ".into(),
            null: "?".into(),
            has_dashes: true,
            has_side_titles: false,
            has_pages: false,
            page_lines: 55,
            heading: None,
            footing: String::new(),
            rows_max: u64::MAX,
            columns_max: usize::MAX,
            folded: Columns::default(),
            omitted: Columns::default(),
            suppressed: Columns::default(),
            skips_line: Columns::default(),
            skips_two: Columns::default(),
            underlined: Columns::default(),
            breaks_page: Columns::default(),
        }
    }
}

impl Style {
    /// Says whether `name` is one of its settings.
    pub fn set(&mut self, name: &str, words: &mut Words) -> Result<bool> {
        match name {
            "DEFAULTS" => *self = Self::default(),
            "WIDTH" => self.width = words.number_within(20, 1 << 20)?,
            "SEPARATOR" => {
                self.separator = match () {
                    () if words.sees_text() => words.text()?,
                    () if words.sees_number() => " ".repeat(words.number_within(0, 254)?),
                    () => Self::default().separator,
                };
                words.eat("ALL");
            }
            "NULL" => {
                words.eat("AS");
                self.null = words.text()?;
            }
            "TITLEDASHES" | "SIDETITLES" => {
                let is_on = switch(words);
                words.eat_any("ALL 0");
                if words.sees_number() {
                    return Err(lacking(format_args!("{name} for a WITH clause")));
                }
                *(if name == "SIDETITLES" { &mut self.has_side_titles } else { &mut self.has_dashes }) =
                    is_on;
            }
            "FORMAT" => self.has_pages = switch(words),
            "PAGELENGTH" => self.page_lines = words.number_within(1, i32::MAX as u64)?,
            "HEADING" => self.heading = Some(words.text()?),
            "RTITLE" => self.heading = Some(titled(&words.text()?)),
            "FOOTING" => self.footing = if words.sees_text() { words.text()? } else { String::new() },
            "RETLIMIT" => {
                let limit = |words: &mut Words| match words.eat("*") || words.is_done() {
                    true => Ok(u64::MAX),
                    false => words.number().map(|most| if most == 0 { u64::MAX } else { most }),
                };
                self.rows_max = limit(words)?;
                words.eat(",");
                self.columns_max = limit(words)? as usize;
            }
            "FOLDLINE" => self.folded.set(words)?,
            "OMIT" => self.omitted.set(words)?,
            "SUPPRESS" => self.suppressed.set(words)?,
            "SKIPLINE" => self.skips_line.set(words)?,
            "SKIPDOUBLE" => self.skips_two.set(words)?,
            "UNDERLINE" => self.underlined.set(words)?,
            "PAGEBREAK" => self.breaks_page.set(words)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// The heading that has a title between the date and the page's number.
pub fn titled(title: &str) -> String {
    let (first, rest) = title.split_at(title.find("//").unwrap_or(title.len()));
    format!("&DATE||{first}||Page&PAGE{rest}")
}
