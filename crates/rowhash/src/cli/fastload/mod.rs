//! `rowhash fastload`: runs a FastLoad script.
//!
//! Invariant: the exit status is 0 only if every job that began has reached its END LOADING.

mod command;

use rowhash::utility::{Counters, Input, Job, Phase, Progress};
use rowhash::{Code, Error, Result, Utility};

use self::command::{Command, Layout};
use super::utility::{
    Log, RecordFile, Runner, Script, Site, Words, lacking, located, run_os, session_character_set,
    whole_logon,
};

const PAUSED: u8 = 4;
const USER_ERROR: u8 = 8;
const FATAL_ERROR: u8 = 12;
const ERROR_LIMIT: u64 = 1_000_000;

struct FastLoad<'a> {
    site: Site<'a>,
    script: Script,
    /// The next command, if it has been looked at.
    ahead: Option<Command>,
    commands: usize,
    log: Log,
    session: Option<Box<dyn Utility>>,
    layout: Layout,
    error_limit: u64,
    /// From BEGIN LOADING to END LOADING, with the table's columns.
    job: Option<(Job, Vec<String>)>,
    /// What the last INSERT has already done for the END LOADING that follows it.
    ended: Option<Counters>,
}

/// Gives the exit status.
pub fn run(arguments: &Runner, site: Site) -> u8 {
    let mut runner = FastLoad {
        site,
        script: Script::new(arguments.encoding),
        ahead: None,
        commands: 0,
        log: Log::new(),
        session: None,
        layout: Layout::default(),
        error_limit: ERROR_LIMIT,
        job: None,
        ended: None,
    };
    let outcome = runner.run_script();
    let FastLoad { mut log, job, session, .. } = runner;
    drop(session);
    let status = match outcome {
        Ok(()) if job.is_some() => PAUSED,
        Ok(()) => 0,
        Err(error) => {
            log.error(format_args!("**** RDBMS error {}", error.number()), &error);
            let is_in_script = matches!(error.code(), Code::Syntax | Code::Unsupported | Code::BadLogon);
            if is_in_script { USER_ERROR } else { FATAL_ERROR }
        }
    };
    log.line(format_args!("**** Highest return code encountered = '{status}'."));
    match job {
        Some((job, _)) => {
            log.alert(format_args!("**** FastLoad Paused. {} is locked until END LOADING.", job.table))
        }
        None => log.line("**** FDL4818 FastLoad Terminated"),
    }
    log.close(status)
}

impl FastLoad<'_> {
    fn run_script(&mut self) -> Result<()> {
        loop {
            self.log.flush();
            let next =
                if self.ahead.is_some() { self.ahead.take() } else { command::next(&mut self.script)? };
            let Some(Command { text, file, line }) = next else { return Ok(()) };
            self.commands += 1;
            let echo = format!("\n{:04} {}", self.commands, text.replace('\n', "\n     "));
            let mut words = Words::new(&text);
            if words.eat_any("LOGOFF QUIT") {
                self.log.echo(&echo);
                return Ok(());
            }
            let done = match words.peek().is_any(COMMANDS) {
                true => {
                    self.log.echo(&echo);
                    self.command(&mut words)
                }
                // It may be a mistyped LOGON, so only its name is shown.
                false => Err(lacking(format_args!(
                    "the FastLoad command {:.30}",
                    words.peek().text.to_uppercase()
                ))),
            };
            match done.map_err(|error| located(error, file.as_deref(), line)) {
                Err(error) if self.script.is_interactive() => self.log.error("**** Error", &error),
                done => done?,
            }
        }
    }

    fn command(&mut self, words: &mut Words) -> Result<()> {
        let (text, name) = (words.rest(), words.next().text.to_uppercase());
        match &*name {
            "LOGON" => {
                self.session = None;
                let logon = whole_logon(words.take_rest(), &mut self.script, &mut self.log)?;
                self.session = Some(self.site.log_on(&logon, "fastload", &mut self.log)?);
                self.say("Logon successfully completed.");
            }
            // One session uses every AMP, and no other job makes it wait for a slot.
            "SESSIONS" | "TENACITY" | "SLEEP" => while words.eat("*") || words.number().is_ok() {},
            "LOGMECH" if words.eat("TD2") => {}
            "DATEFORM" if words.eat("ANSIDATE") => {}
            "ERRLIMIT" => {
                self.error_limit = words.number_within(1, u64::MAX)? as u64;
                self.say(format!("Error limit set to: {}", self.error_limit));
            }
            "SET" if words.eat("RECORD") => self.layout.set_record(words)?,
            "SET" if words.eat("SESSION CHARSET") => {
                self.script.encoding = session_character_set(words)?.or(self.script.encoding);
            }
            "RECORD" => self.layout.set_range(words)?,
            "DEFINE" | "DEF" => self.layout.define(words)?,
            "CLEAR" => self.layout.clear(),
            "SHOW" if words.eat_any("VERSION VERSIONS") => {
                self.say(concat!("rowhash ", env!("CARGO_PKG_VERSION")))
            }
            "SHOW" => self.layout.describe().for_each(|line| self.log.line(format_args!("     {line}"))),
            "BEGIN" if words.eat("LOADING") => {
                let job = command::job(words)?;
                return words.end().and_then(|()| self.begin(job));
            }
            "INSERT" | "INS" => return self.insert(text),
            "END" if words.eat("LOADING") => return words.end().and_then(|()| self.end()),
            "OS" => {
                let status = run_os(words.take_rest(), &mut self.log)?;
                self.say(format_args!("The command's exit status was {status}."));
            }
            "RUN" => {
                words.eat("FILE");
                self.script.run_file(&words.file_name()?, 0)?;
            }
            "SET" if words.eat("QUERY_BAND") => return self.sql(text, false),
            "CREATE" | "CT" | "DATABASE" => return self.sql(text, false),
            "DROP" | "DELETE" | "DEL" => return self.sql(text, true),
            _ => return Err(lacking(format_args!("{name} {:.30}", words.peek().text.to_uppercase()))),
        }
        words.end()
    }

    fn say(&mut self, message: impl std::fmt::Display) {
        self.log.line(format_args!("**** {message}"));
    }

    fn session(&mut self) -> Result<&mut dyn Utility> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.site.log_on("", "fastload", &mut self.log)?,
        };
        Ok(&mut **self.session.insert(session))
    }

    /// Scripts drop the last run's error tables whether or not there are any.
    fn sql(&mut self, statement: &str, may_be_missing: bool) -> Result<()> {
        match self.session()?.execute(statement) {
            Ok(_) => self.say("Command completed successfully"),
            Err(mut error) if may_be_missing && error.code() == Code::NoSuchObject => {
                error.take_position();
                self.say(format_args!("RDBMS error 3807: {}", error.parts().0));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn begin(&mut self, job: Job) -> Result<()> {
        if let Some((open, _)) = &self.job {
            return Err(Error::new(
                Code::Syntax,
                format!("the load of {} has had no END LOADING", open.table),
            ));
        }
        let begun = self.session()?.begin_loading(&job)?;
        if let Some(read) = begun.resumed_after {
            self.say(format_args!("FastLoad is continuing a paused job, which has read {read} records."));
        }
        self.say("BEGIN LOADING COMPLETE");
        self.job = Some((job, begun.columns));
        Ok(())
    }

    fn job(&self) -> Result<(Job, Vec<String>)> {
        self.job.clone().ok_or_else(|| Error::new(Code::Syntax, "this must come after BEGIN LOADING"))
    }

    fn insert(&mut self, insert: &str) -> Result<()> {
        let (job, columns) = self.job()?;
        let (request, format) = self.layout.request(insert, &columns)?;
        let missing =
            || Error::new(Code::Syntax, "no file has been defined").hint("Add FILE = name to the DEFINE.");
        let name = self.layout.file.clone().ok_or_else(missing)?;
        let mut file = RecordFile::new(&name, self.script.open(&name)?, &format);
        let skipped = file.skip(self.layout.skipped)?;
        let mut left = self.layout.last.map(|last| last - self.layout.skipped);
        let mut feed = || match &mut left {
            None => file.any(),
            Some(left) => Ok(file.take(*left, 1, |_| true)?.map(|(records, count)| {
                *left -= count;
                records
            })),
        };

        // The last file's rows need not wait anywhere.
        if !self.script.is_interactive() {
            self.ahead = command::next(&mut self.script)?;
        }
        let is_end = |command: &Command| {
            let mut words = Words::new(&command.text);
            words.eat("END LOADING") && words.is_done()
        };
        let input = Input { request, format, error_limit: self.error_limit, goes_on: self.layout.goes_on };
        let phase = Phase { job, input: Some(input), ends: self.ahead.as_ref().is_some_and(is_end) };
        self.layout.is_used = true;
        self.log.flush();
        let Progress { read, rejected, examples, has_reached_limit, counters } = self
            .session()?
            .fast_load(&phase, &mut feed)
            .map_err(|mut error| match error.take_position() {
                // The request's first line is the fields.
                Some((line @ 2.., column)) => error.at(line - 1, column),
                _ => error.within(&name),
            })?;
        if skipped > 0 {
            self.say(format_args!("Starting record number set to: {}", skipped + 1));
        }
        self.say(format_args!(
            "Finished sending rows to the RDBMS: {read} records of {name}, {rejected} rejected"
        ));
        for error in examples {
            self.log.line(format_args!("     {}", super::output::visible(&error.parts().0)));
        }
        if has_reached_limit {
            let message = format!("the error limit of {} has been reached", self.error_limit);
            let errors = &phase.job.errors[0];
            return Err(Error::new(Code::Limit, message)
                .detail(format!("No row of {name} has been kept. Its rejected records are in {errors}."))
                .hint("Correct the file or raise ERRLIMIT, and run the job again."));
        }
        self.ended = counters;
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        let phase = Phase { job: self.job()?.0, input: None, ends: true };
        let counters = match self.ended.take() {
            None => self.session()?.fast_load(&phase, &mut || Ok(None))?.counters,
            ended => ended,
        };
        let Counters { read, errors, inserted, duplicates, are_dropped } =
            counters.ok_or_else(|| Error::new(Code::Protocol, "the job has ended without its counters"))?;
        self.job = None;
        self.say("END LOADING COMPLETE\n");
        let fate = |at: usize| if are_dropped[at] { "  ---- Table has been dropped" } else { "" };
        for (title, count, note) in [
            ("Records Read", read, ""),
            ("Error Table 1", errors[0], fate(0)),
            ("Error Table 2", errors[1], fate(1)),
            ("Inserts Applied", inserted, ""),
            ("Duplicate Rows", duplicates, ""),
        ] {
            self.log.line(format_args!("     Total {title:<26}=  {count}{note}"));
        }
        Ok(())
    }
}

/// The first words of those that it knows, in any form.
const COMMANDS: &str = "LOGON SESSIONS TENACITY SLEEP LOGMECH DATEFORM ERRLIMIT SET RECORD DEFINE DEF CLEAR SHOW BEGIN \
    INSERT INS END OS RUN CREATE CT DATABASE DROP DELETE DEL";
