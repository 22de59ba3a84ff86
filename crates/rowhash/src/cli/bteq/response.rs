//! Holds what a request gives until it has succeeded. Its count of rows comes before the rows, and a request that
//! fails shows nothing but its failure.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;
use std::rc::Rc;

use rowhash::{Activity, Error, Piece, Result, Value};
use rowhash_sql::{split, without_passwords};
use tempfile::SpooledTempFile;

use super::messages;
use super::report::{Report, unwritable};
use super::status::Status;
use super::style::Style;
use crate::cli::output::visible;
use crate::cli::utility::{Log, Words};

/// Beyond this a report waits in a temporary file.
const MEMORY_BYTES: usize = 1 << 20;

/// Where reports go in place of the log.
pub struct Export {
    pub name: String,
    pub file: File,
    /// Of each result.
    pub rows_max: u64,
    /// EXPORT DATA, until RECORDMODE OFF makes it a report.
    pub is_binary: bool,
}

pub struct Response<'a> {
    /// An ECHO changes it for the results that follow.
    style: Rc<Style>,
    request: &'a str,
    /// Of each statement.
    openings: Vec<[String; 2]>,
    rows_max: u64,
    escapes: bool,
    spool: BufWriter<SpooledTempFile>,
    current: Option<Current>,
    parts: Vec<Part>,
    /// What ECHO statements gave.
    echoes: Vec<String>,
}

enum Current {
    Report(Box<Report>),
    /// The lines of EXPLAIN or SHOW, which no setting cuts, or ECHO's. It has their count.
    Lines {
        rows: u64,
        is_echo: bool,
    },
}

#[derive(Default)]
struct Part {
    /// `None` if it gave rows.
    activity: Option<Activity>,
    rows: u64,
    columns: usize,
    is_cut: bool,
    is_echo: bool,
    /// Of its lines in the spool.
    end: u64,
}

impl<'a> Response<'a> {
    pub fn new(style: &Rc<Style>, request: &'a str, export: Option<&Export>, log: &Log) -> Self {
        Self {
            style: style.clone(),
            request,
            openings: split(request).statements.iter().map(|it| messages::opening(it.text)).collect(),
            rows_max: export.map_or(u64::MAX, |export| export.rows_max),
            escapes: export.is_none() && log.is_terminal,
            spool: BufWriter::with_capacity(1 << 16, SpooledTempFile::new(MEMORY_BYTES)),
            current: None,
            parts: Vec::new(),
            echoes: Vec::new(),
        }
    }

    /// A macro gives more replies than the request has statements.
    fn opening(&self, part: usize) -> [String; 2] {
        let is_macro = |opening: &[String; 2]| opening[0].starts_with("EXEC") || opening[0] == "CALL";
        let known = self.openings.iter().take_while(|it| !is_macro(it)).count();
        self.openings.get(part.min(known)).cloned().unwrap_or_default()
    }

    pub fn take(&mut self, piece: Piece) -> Result<()> {
        match piece {
            Piece::Done(activity) => {
                self.end_part()?;
                self.parts.push(Part { activity: Some(activity), ..Part::default() });
            }
            Piece::Start(result) => {
                self.end_part()?;
                let [verb, _] = self.opening(self.parts.len());
                let is_one_text = matches!(&result.columns[..], [(_, data_type)] if data_type.is_text());
                let is_echo = is_one_text
                    && result.columns[0].0 == "Echo"
                    && (verb == "ECHO" || verb.starts_with("EXEC"));
                self.current = Some(match is_echo || is_one_text && (verb == "EXPLAIN" || verb == "SHOW") {
                    true => Current::Lines { rows: 0, is_echo },
                    false => {
                        let request = without_passwords(self.request);
                        Current::Report(
                            Report::new(&self.style, &result, &request, self.rows_max, self.escapes)?.into(),
                        )
                    }
                });
                self.parts.push(Part { columns: result.columns.len(), is_echo, ..Part::default() });
            }
            Piece::Rows(chunk) => match &mut self.current {
                Some(Current::Report(report)) => report.add(&chunk, &mut self.spool)?,
                Some(Current::Lines { rows, is_echo }) => {
                    for row in 0..chunk[0].len() {
                        let Value::Text(text) = chunk[0].value(row) else { continue };
                        let text = String::from_utf8_lossy(&text);
                        *rows += 1;
                        if *is_echo && text.trim_start().starts_with('.') {
                            // What is wrong with it is told when it is run for good.
                            let mut words = Words::new(&text);
                            _ = words.eat(".") && words.eat("SET");
                            let name = words.next().text.to_uppercase();
                            _ = Rc::make_mut(&mut self.style).set(&name, &mut words);
                            self.echoes.push(text.into());
                            continue;
                        }
                        for line in text.lines() {
                            let line = if self.escapes { visible(line) } else { line.into() };
                            writeln!(self.spool, "{line}").map_err(unwritable)?;
                        }
                    }
                }
                None => {}
            },
        }
        Ok(())
    }

    fn end_part(&mut self) -> Result<()> {
        let (Some(current), Some(part)) = (self.current.take(), self.parts.last_mut()) else { return Ok(()) };
        match current {
            Current::Report(mut report) => {
                report.finish(&mut self.spool)?;
                (part.rows, part.is_cut) = (report.rows, report.is_cut);
            }
            Current::Lines { rows, .. } => part.rows = rows,
        }
        part.end = self.spool.stream_position().map_err(unwritable)?;
        Ok(())
    }

    /// Writes it all out, and gives the commands that it has echoed.
    pub fn deliver(
        mut self,
        mut export: Option<&mut Export>,
        log: &mut Log,
        is_quiet: bool,
        status: &mut Status,
    ) -> Result<Vec<String>> {
        self.end_part()?;
        self.spool.rewind().map_err(unwritable)?;
        let mut start = 0;
        for at in 0..self.parts.len() {
            let (opening, &Part { activity, rows, columns, is_cut, is_echo, end }) =
                (self.opening(at), &self.parts[at]);
            let message = match activity {
                Some(activity) => messages::done(activity, &opening),
                None if is_echo => "Echo accepted.".into(),
                None if opening[0] == "CALL" && at == 0 => messages::done(Activity::NoEffect, &opening),
                None => messages::found(&opening[0], rows, columns),
            };
            if !is_quiet {
                log.line(format_args!("\n *** {message}"));
            }
            let mut lines = self.spool.get_mut().take(end.saturating_sub(start));
            match &mut export {
                Some(Export { name, file, .. }) => {
                    io::copy(&mut lines, file)
                        .map_err(|cause| Error::io("write", Path::new(name), &cause))?;
                }
                None if end > start && !is_quiet => {
                    log.line("");
                    io::copy(&mut lines, log).map_err(unwritable)?;
                    log.line("");
                }
                None => {}
            }
            if is_cut && (export.is_some() || !is_quiet) {
                let width = self.style.width;
                log.alert(format_args!(
                    " *** Warning: rows were cut at {width} characters. .SET WIDTH allows more."
                ));
            }
            start = start.max(end);
            status.succeed(activity, rows);
        }
        Ok(self.echoes)
    }
}
