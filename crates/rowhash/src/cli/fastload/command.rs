//! Cuts a FastLoad script into commands, and reads those that describe the input.

use rowhash::utility::{Job, RecordFormat};
use rowhash::{Code, Error, Result};
use rowhash_sql::{Lexer, TokenKind};

use crate::cli::utility::{Script, Words, lacking, located};

pub struct Command {
    /// Without a dot in front or a semicolon after.
    pub text: String,
    pub file: Option<String>,
    pub line: usize,
}

/// A command ends at a semicolon, or with its line if it starts with a dot.
pub fn next(script: &mut Script) -> Result<Option<Command>> {
    loop {
        let Some(mut text) = script.first_line()? else { return Ok(None) };
        let (file, line) = script.place();
        let place = |error| located(error, file.as_deref(), line);
        while Words::new(&text).peek().text.starts_with("/*") {
            while !script.continue_with(&mut text, "*/").map(|at| text[at..].contains("*/")).map_err(place)? {
            }
        }
        let mut words = Words::new(&text);
        let has_dot = words.eat(".");
        let (first, line) = (words.peek(), script.place().1);
        if words.is_done() {
            continue;
        }
        // A password or a shell's command may hold quotes and semicolons.
        let mut text = words.rest()[first.offset..].to_owned();
        let is_open = !first.is_any("DEFINE DEF INSERT INS") && !Lexer::new(&text).any(|token| token.is(";"));
        if first.is("LOGON") {
            return Ok(Some(Command { text, file, line }));
        } else if first.is("OS") || has_dot && is_open {
            return Ok(Some(Command { text: text.trim_end().trim_end_matches(';').into(), file, line }));
        }
        let mut unread = 0;
        let end = loop {
            let end = text[unread..].contains(';').then(|| Lexer::new(&text).find(|token| token.is(";")));
            match end.flatten() {
                Some(semicolon) => break semicolon.offset,
                None => unread = script.continue_with(&mut text, "semicolon").map_err(place)?,
            }
        };
        script.put_back(text[end + 1..].into());
        text.truncate(end);
        return Ok(Some(Command { text, file, line }));
    }
}

/// What SET RECORD, DEFINE and RECORD have said.
#[derive(Default)]
pub struct Layout {
    format: Option<RecordFormat>,
    /// Records have no line break of their own, so the last field is taken for it.
    is_unformatted: bool,
    /// NOSTOP.
    pub goes_on: bool,
    fields: Vec<Field>,
    pub file: Option<String>,
    /// An INSERT has used the fields, so the next that are defined replace them.
    pub is_used: bool,
    pub skipped: u64,
    pub last: Option<u64>,
}

struct Field {
    name: String,
    data_type: String,
    null_if: Option<String>,
}

impl Layout {
    /// After SET RECORD.
    pub fn set_record(&mut self, words: &mut Words) -> Result<()> {
        let kind = words.name()?.to_uppercase();
        let mut delimited = match &*kind {
            "VARTEXT" => Some(words.delimiter()?),
            "TEXT" | "UNFORMATTED" => None,
            _ => return Err(lacking(format_args!("SET RECORD {kind}")).hint("Load VARTEXT or TEXT.")),
        };
        (self.is_unformatted, self.goes_on) = (kind == "UNFORMATTED", false);
        loop {
            if words.eat("NOSTOP") {
                self.goes_on = true;
            } else if !words.eat("DISPLAY_ERRORS")
                && !delimited.as_mut().map_or(Ok(false), |format| words.delimited_option(format))?
            {
                break;
            }
        }
        self.format.insert(RecordFormat { delimited, null_if: Vec::new() }).check()
    }

    /// After RECORD.
    pub fn set_range(&mut self, words: &mut Words) -> Result<()> {
        let first = if words.sees_number() { words.number_within(1, u64::MAX)? as u64 } else { 1 };
        let last = words.eat("THRU").then(|| words.number_within(first, u64::MAX)).transpose()?;
        (self.skipped, self.last) = (first - 1, last.map(|last| last as u64));
        Ok(())
    }

    /// After DEFINE.
    pub fn define(&mut self, words: &mut Words) -> Result<()> {
        while !words.is_done() {
            let (mut ahead, name) = (*words, words.name()?);
            if ahead.eat_any("FILE DDNAME") && !ahead.eat("(") {
                self.file = Some(words.file_name()?);
            } else if name.eq_ignore_ascii_case("INMOD") {
                return Err(lacking("INMOD"));
            } else {
                if std::mem::take(&mut self.is_used) {
                    self.fields.clear();
                }
                self.fields.push(field(name, words)?);
            }
            words.eat(",");
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        (self.fields, self.file) = (Vec::new(), None);
    }

    pub fn describe(&self) -> impl Iterator<Item = String> {
        let fields = self.fields.iter().map(|field| format!("{} ({})", field.name, field.data_type));
        self.file.iter().map(|file| format!("FILE = {file}")).chain(fields)
    }

    /// The INSERT with a line in front that declares the fields, and their form. `columns` are the table's.
    pub fn request(&self, insert: &str, columns: &[String]) -> Result<(String, RecordFormat)> {
        let mut format = self.format.clone().ok_or_else(|| {
            lacking("the default record format, FORMATTED,")
                .hint("Add SET RECORD VARTEXT or SET RECORD TEXT.")
        })?;
        let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let mut fields = Vec::from_iter(self.fields.iter().map(|it| (quoted(&it.name), &*it.data_type)));
        if self.is_unformatted {
            let is_line_break = |(_, data_type): &mut (String, &str)| {
                ["CHAR(1)", "CHAR(2)"].contains(&&*data_type.replace(' ', "").to_uppercase())
            };
            fields.pop_if(is_line_break).ok_or_else(|| {
                lacking("UNFORMATTED with no last field for the line break").hint("Use SET RECORD TEXT.")
            })?;
        }
        let mut insert = insert.to_owned();
        if let Some(table) =
            insert.trim_end().strip_suffix('*').and_then(|it| it.trim_end().strip_suffix('.'))
        {
            if fields.is_empty() && format.delimited.is_some() {
                fields = columns.iter().map(|name| (quoted(name), "VARCHAR(64000)")).collect();
            }
            let values = Vec::from_iter(fields.iter().map(|(name, _)| format!(":{name}")));
            insert = format!("{table} VALUES ({})", values.join(", "));
        }
        if fields.is_empty() {
            return Err(
                Error::new(Code::Syntax, "no field has been defined").hint("Put a DEFINE before the INSERT.")
            );
        }
        format.null_if = self.fields.iter().map(|field| field.null_if.clone()).collect();
        let fields = Vec::from_iter(fields.iter().map(|(name, data_type)| format!("{name} {data_type}")));
        Ok((format!("USING ({})\n{insert}", fields.join(", ")), format))
    }
}

/// `(type [, NULLIF = value])`
fn field(name: String, words: &mut Words) -> Result<Field> {
    words.expect("(")?;
    let (mut parts, mut depth, mut null_if) = (Vec::new(), 0_usize, None);
    while depth > 0 || !words.eat(")") {
        if words.eat(", NULLIF") || words.eat("NULLIF") {
            words.eat("=");
            let sign = if words.eat("-") { "-" } else { "" };
            null_if =
                Some(if words.sees_text() { words.text()? } else { format!("{sign}{}", words.next().text) });
            continue;
        }
        let token = words.next();
        if token.kind == TokenKind::End {
            return Err(words.expected(")"));
        }
        depth = depth + usize::from(token.is("(")) - usize::from(token.is(")"));
        if depth > 0 || !token.is(",") {
            parts.push(token.text);
        }
    }
    let data_type = parts.join(" ").replace(" ( ", "(").replace(" )", ")");
    Ok(Field { name, data_type, null_if })
}

/// After BEGIN LOADING.
pub fn job(words: &mut Words) -> Result<Job> {
    let table = words.table_name()?;
    words.expect("ERRORFILES")?;
    let first = words.table_name()?;
    words.eat(",");
    let errors = [first, words.table_name()?];
    words.eat(",");
    if words.eat("CHECKPOINT") {
        words.number()?;
    }
    if words.peek().is_any("INDICATORS NODROP DATAENCRYPTION") {
        return Err(lacking(format_args!("BEGIN LOADING with {}", words.peek().text.to_uppercase())));
    }
    Ok(Job { table, errors })
}
