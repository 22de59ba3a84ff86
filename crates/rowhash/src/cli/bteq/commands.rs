//! The commands that do something, or set something. Those that steer the script are in the parent.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use rowhash::utility::RecordFormat;
use rowhash::{Code, Error, Result};

use super::request::{Import, Repeat};
use super::response::Export;
use super::status::USER_ERROR;
use super::style::switch;
use super::{Bteq, Flow, Halt};
use crate::cli::utility::{RecordFile, Site, Words, lacking, run_os, session_character_set, whole_logon};

impl Bteq<'_> {
    /// `name` is its first word, in upper case.
    pub(super) fn command(&mut self, name: &str, words: &mut Words) -> Flow {
        // A file that cannot be opened is a failure, which the script can test for.
        let opened = match name {
            "LOGON" => {
                let logon = whole_logon(words.take_rest(), &mut self.script, &mut self.log)?;
                return self.log_on(&logon);
            }
            "LOGOFF" => return Ok(words.end().map(|()| self.log_off())?),
            "QUIT" | "EXIT" => {
                let code = if words.is_done() {
                    self.status.return_code().into()
                } else {
                    self.status.value(words)?
                };
                words.end()?;
                return Err(Halt::Exit(code));
            }
            "=" => {
                let times = if words.is_done() { 1 } else { words.number()?.max(1) };
                let request = self
                    .last_request
                    .clone()
                    .ok_or_else(|| Error::new(Code::Syntax, "no request came before"))?;
                words.end()?;
                self.repeat = Some(Repeat { requests: Some(times), records: None, pack: None });
                return self.request(&request);
            }
            "OS" => run_os(words.take_rest(), &mut self.log)
                .map(|code| self.status.system_return_code = code as u64),
            "RUN" => {
                let (path, skipped) = file_and_skip(words)?;
                self.script.run_file(&path, skipped)
            }
            "COMPILE" => {
                let path = file(words)?;
                _ = words.eat("WITH SPL") || words.eat("WITH NOSPL");
                words.end()?;
                match self.script.read(&path) {
                    Ok(text) => {
                        self.place = (Some(path), 1);
                        return self.request(&text);
                    }
                    Err(error) => Err(error),
                }
            }
            "IMPORT" => self.open_import(words)?,
            "EXPORT" => self.open_export(words)?,
            _ => {
                self.simple_command(name, words)?;
                return Ok(words.end()?);
            }
        };
        opened.or_else(|error| self.fail(error))
    }

    /// Those that a macro may ECHO as well.
    pub(super) fn simple_command(&mut self, name: &str, words: &mut Words) -> Result<()> {
        match name {
            "SET" => {
                let name = words.next().text.to_uppercase();
                return self.set(&name, words);
            }
            "REMARK" => {
                let text = if words.sees_text() { words.text()? } else { words.take_rest().into() };
                text.split("//").for_each(|line| self.log.line(line));
            }
            "REPEAT" => {
                let records = words.eat("RECS").then(|| words.number()).transpose()?;
                let requests = match records.is_some() || words.eat("*") {
                    true => None,
                    false => Some(if words.sees_number() { words.number()? } else { 1 }),
                };
                let pack = words.eat("PACK").then(|| pack(words)).transpose()?;
                self.repeat = Some(Repeat { requests, records, pack });
            }
            "HANG" => {
                self.log.flush();
                std::thread::sleep(Duration::from_secs(words.number()?));
            }
            "SHOW" if words.eat_any("VERSION VERSIONS") => {
                self.log.line(concat!(" rowhash ", env!("CARGO_PKG_VERSION")))
            }
            "SHOW" => return Err(lacking(format_args!("the BTEQ command .SHOW {:.30}", words.peek().text))),
            _ => return self.set(name, words),
        }
        Ok(())
    }

    /// The word SET is optional.
    fn set(&mut self, name: &str, words: &mut Words) -> Result<()> {
        match name {
            "ERRORLEVEL" => self.status.set_severities(words)?,
            "MAXERROR" => self.status.max_error = Some(words.number()?),
            "QUIET" => {
                self.is_quiet = switch(words);
                words.eat("ALL");
            }
            "ECHOREQ" => self.echoes = !words.eat("ERRORONLY") && switch(words),
            "ERROROUT" => self.log.repeats_errors = words.eat("STDERR") || !words.eat("STDOUT"),
            "TIMEMSG" if words.peek().is_any("DEFAULT QUERY NONE") => {
                self.shows_times = !words.next().is("NONE")
            }
            "RETRY" => self.retries = switch(words),
            "REPEATSTOP" => self.stops_repeat = switch(words),
            "PACK" => self.pack = pack(words)?,
            "SESSION" if words.eat("CHARSET") => {
                self.script.encoding = session_character_set(words)?.or(self.script.encoding);
            }
            // These ask for what is so already, or tune what has no counterpart here.
            "SESSIONS" | "DECIMALDIGITS" => _ = words.number()?,
            "SESSION" if words.eat("RESPBUFLEN") || words.eat("TWORESPBUFS") => _ = words.next(),
            "SESSION"
                if words.eat("SQLFLAG NONE") || words.eat("TRANSACTION BTET") || words.eat("TRANS BTET") => {}
            "LOGMECH" if words.eat("TD2") => {}
            "LOGONPROMPT" | "RETCANCEL" => _ = switch(words),
            "RECORDMODE" if words.eat("OFF") => {
                self.export.iter_mut().for_each(|export| export.is_binary = false)
            }
            "INDICDATA" | "LARGEDATAMODE" | "FORMCHAR" | "ENCRYPTION" if words.eat("OFF") => {}
            "SESSION" => {
                let [what, value] = [(); 2].map(|()| words.next().text.to_uppercase());
                return Err(lacking(format_args!("the BTEQ command .SET SESSION {what:.30} {value:.30}")));
            }
            _ if Rc::make_mut(&mut self.style).set(name, words)? => {}
            _ => return Err(lacking(format_args!("the BTEQ command .{name:.30}"))),
        }
        Ok(())
    }

    /// A script must not go on without its session.
    pub(super) fn log_on(&mut self, logon: &str) -> Flow {
        self.log_off();
        self.logs_on_itself = false;
        match self.site.log_on(logon, "bteq", &mut self.log) {
            Ok(session) => {
                self.session = Some(session);
                self.status.succeed(None, 0);
                self.log.line(" *** Logon successfully completed.\n *** Transaction Semantics are BTET.\n");
                Ok(())
            }
            Err(error) => {
                self.fail(error)?;
                self.status.raise(USER_ERROR);
                self.log.alert(" *** Error: Logon failed!");
                if self.script.is_interactive() {
                    Ok(())
                } else {
                    Err(Halt::Exit(self.status.return_code().into()))
                }
            }
        }
    }

    pub(super) fn log_off(&mut self) {
        let Some(session) = self.session.take() else { return };
        if session.in_transaction() {
            self.log.alert(" *** Warning: The transaction had no ET, and has been rolled back.");
        }
        self.log.line(" *** You are now logged off from the DBC.");
    }

    /// The outer error is the command's, and the inner one the file's.
    fn open_import(&mut self, words: &mut Words) -> Result<Result<()>> {
        if !words.eat("VARTEXT") {
            let kind = if words.peek().is("FILE") { "DATA".into() } else { words.peek().text.to_uppercase() };
            return Err(lacking(format_args!(".IMPORT {kind:.30}")).hint("Import VARTEXT."));
        }
        let mut delimited = words.delimiter()?;
        while words.delimited_option(&mut delimited)? {}
        let (name, skipped) = file_and_skip(words)?;
        let format = RecordFormat { delimited: Some(delimited), null_if: Vec::new() };
        format.check()?;
        self.import = None;
        Ok(self.script.open(&name).and_then(|reader| {
            let mut file = RecordFile::new(&name, reader, &format);
            file.skip(skipped)?;
            self.import = Some(Import { name, file, format });
            Ok(())
        }))
    }

    /// As [`Self::open_import`]. An export adds to a file that exists.
    fn open_export(&mut self, words: &mut Words) -> Result<Result<()>> {
        if words.eat("RESET") {
            self.export = None;
            return words.end().map(Ok);
        }
        let is_binary = words.eat("DATA");
        if !is_binary && !words.eat_any("REPORT REPORTWIDE") && !words.peek().is_any("FILE DDNAME") {
            let kind = words.peek().text.to_uppercase();
            return Err(lacking(format_args!(".EXPORT {kind:.30}")).hint("Export a REPORT."));
        }
        let (name, mut rows_max, mut has_mark) = (file(words)?, u64::MAX, false);
        while !words.is_done() {
            if words.eat("LIMIT") {
                words.eat("=");
                rows_max = words.number()?;
            } else if words.eat("BOM") {
                has_mark = true;
            } else if !words.eat_any(", OPEN CLOSE NOBOM") {
                words.end()?;
            }
        }
        self.export = None;
        let opened = OpenOptions::new().create(true).append(true).open(&name).and_then(|mut file| {
            if has_mark && file.metadata()?.len() == 0 {
                file.write_all("\u{FEFF}".as_bytes())?;
            }
            Ok(file)
        });
        let opened = opened.map_err(|cause| Error::io("write", Path::new(&name), &cause));
        Ok(opened.map(|file| self.export = Some(Export { name, file, rows_max, is_binary })))
    }
}

/// Whether a request needs no LOGON before it.
pub fn logs_on_itself(site: Site) -> bool {
    !matches!(site, Site::Unknown)
}

fn file(words: &mut Words) -> Result<String> {
    if words.eat_any("FILE DDNAME DD") { words.file_name() } else { Err(words.expected("FILE = name")) }
}

fn file_and_skip(words: &mut Words) -> Result<(String, u64)> {
    let name = file(words)?;
    words.eat(",");
    let skipped = if words.eat("SKIP =") || words.eat("SKIP") { words.number()? } else { 0 };
    words.end().map(|()| (name, skipped))
}

fn pack(words: &mut Words) -> Result<usize> {
    let records = words.number_within(0, i32::MAX as u64)?;
    if words.eat("REQBUFLEN") {
        words.number()?;
    }
    Ok(records)
}
