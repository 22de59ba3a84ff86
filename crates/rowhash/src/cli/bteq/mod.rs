//! `rowhash bteq`: runs a BTEQ script, and steers it by IF, GOTO and LABEL.
//!
//! Invariant: a request that fails leaves the script to decide. A command that cannot be understood ends it, since
//! the lines after it would not do what their writer meant.

mod cells;
mod commands;
mod input;
mod messages;
mod report;
mod request;
mod response;
mod status;
mod style;

use std::io::Write;
use std::rc::Rc;

use rowhash::{Code, Error, Utility};

use self::input::{Item, Kind};
use self::request::{Import, Repeat};
use self::response::Export;
use self::status::{Status, USER_ERROR};
use self::style::Style;
use super::utility::{Log, Runner, Script, Site, Words, located};

/// Those that may follow THEN without their dot.
const BARE_COMMANDS: &str = "GOTO QUIT EXIT LOGON LOGOFF REMARK OS RUN IMPORT EXPORT REPEAT HANG COMPILE IF";

/// Why the script ends.
enum Halt {
    Exit(i128),
    /// A command cannot be run.
    Fault(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

type Flow<T = ()> = Result<T, Halt>;

/// An IF whose ENDIF has not come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Block {
    Running,
    /// No branch has been taken yet.
    Waiting,
    Passed,
}

struct Bteq<'a> {
    site: Site<'a>,
    script: Script,
    /// Where the text in hand starts.
    place: (Option<String>, usize),
    blocks: Vec<Block>,
    /// The label that a GOTO is looking for.
    label: Option<String>,
    log: Log,
    session: Option<Box<dyn Utility>>,
    logs_on_itself: bool,
    status: Status,
    style: Rc<Style>,
    import: Option<Import>,
    export: Option<Export>,
    repeat: Option<Repeat>,
    last_request: Option<String>,
    pack: usize,
    stops_repeat: bool,
    retries: bool,
    is_quiet: bool,
    echoes: bool,
    shows_times: bool,
}

/// Gives the exit status.
pub fn run(arguments: &Runner, site: Site) -> u8 {
    let mut bteq = Bteq {
        site,
        script: Script::new(arguments.encoding),
        place: (None, 1),
        blocks: Vec::new(),
        label: None,
        log: Log::new(),
        session: None,
        logs_on_itself: commands::logs_on_itself(site),
        status: Status::new(),
        style: Rc::default(),
        import: None,
        export: None,
        repeat: None,
        last_request: None,
        pack: 1,
        stops_repeat: false,
        retries: true,
        is_quiet: false,
        echoes: true,
        shows_times: true,
    };
    let code = bteq.run_script();
    bteq.log_off();
    bteq.log.line(format_args!(" *** Exiting BTEQ...\n *** RC (return code) = {code}"));
    // The system keeps a status's last eight bits.
    bteq.log.close(code as u8)
}

impl Bteq<'_> {
    fn run_script(&mut self) -> i128 {
        loop {
            if self.script.is_interactive() {
                _ = self.log.write_all(b"bteq> ");
            }
            // Whoever writes the script to a pipe may be waiting for the log.
            self.log.flush();
            let error = match input::next(&mut self.script).map(|item| item.map(|item| self.item(item))) {
                Ok(None) => break,
                Ok(Some(Ok(()))) => continue,
                Ok(Some(Err(Halt::Exit(code)))) => return code,
                Ok(Some(Err(Halt::Fault(error)))) => self.located(error),
                Err(error) => error,
            };
            self.log.error(" *** Error: BTEQ cannot go on.", &error);
            if !self.script.is_interactive() {
                self.status.raise(USER_ERROR);
                return self.status.return_code().into();
            }
        }
        if let Some(label) = &self.label {
            self.log.alert(format_args!(" *** Warning: The script ended before .LABEL {label}."));
        } else if !self.blocks.is_empty() {
            self.log.alert(" *** Error: The script ended before an .IF had its .ENDIF.");
            self.status.raise(USER_ERROR);
        }
        self.status.return_code().into()
    }

    fn located(&self, error: Error) -> Error {
        located(error, self.place.0.as_deref(), self.place.1)
    }

    fn is_running(&self) -> bool {
        self.label.is_none() && self.blocks.iter().all(|&block| block == Block::Running)
    }

    fn echo(&mut self, text: &str) {
        if self.echoes && !self.script.is_interactive() {
            self.log.echo(text);
        }
    }

    fn item(&mut self, Item { mut text, kind, file, line }: Item) -> Flow {
        self.place = (file, line);
        if kind == Kind::Request {
            input::finish_request(&mut self.script, &mut text)?;
        }
        if self.is_running() {
            let mut words = Words::new(&text);
            // A mistyped LOGON still has its password.
            let is_logon = kind == Kind::Command && words.eat(".") && !words.next().is_any(QUOTABLE);
            self.echo(if is_logon { text.split_inclusive(',').next().unwrap_or_default() } else { &text });
        }
        match kind {
            Kind::Request if self.is_running() => self.request(&text),
            Kind::Command => self.steer(&mut Words::new(&text)),
            _ => Ok(()),
        }
    }

    fn steer(&mut self, words: &mut Words) -> Flow {
        let mut is_running = self.is_running();
        loop {
            words.eat(".");
            let name = words.next().text.to_uppercase();
            match &*name {
                "IF" => {
                    let holds = self.status.holds(words);
                    if holds.is_err() && !is_running {
                        return Ok(());
                    }
                    let (holds, has_then) = (holds?, words.eat("THEN"));
                    if words.is_done() {
                        let block = if holds { Block::Running } else { Block::Waiting };
                        self.blocks.push(if is_running { block } else { Block::Passed });
                        return Ok(());
                    }
                    is_running &= holds;
                    if words.peek().is(".") || words.peek().is_any(BARE_COMMANDS) {
                        continue;
                    }
                    if !has_then {
                        return Err(words.expected("THEN").into());
                    }
                    let (mut request, first) = (words.rest().to_owned(), words.rest().len());
                    input::finish_request(&mut self.script, &mut request)?;
                    if is_running {
                        self.echo(request[first..].trim_start_matches('\n'));
                        return self.request(&request);
                    }
                }
                "ELSEIF" | "ELSE" | "ENDIF" => {
                    let holds = name != "ELSEIF" || self.status.holds(words)?;
                    words.eat("THEN");
                    words.end()?;
                    let block = self
                        .blocks
                        .pop()
                        .ok_or_else(|| Error::new(Code::Syntax, format!(".{name} has no .IF")))?;
                    self.blocks.extend((name != "ENDIF").then_some(match block {
                        Block::Waiting if holds => Block::Running,
                        Block::Waiting => Block::Waiting,
                        _ => Block::Passed,
                    }));
                }
                "LABEL" => {
                    let label = label(words)?;
                    if self.label.take_if(|wanted| wanted.eq_ignore_ascii_case(&label)).is_some() {
                        self.blocks.fill(Block::Running);
                        self.echo(&format!(".LABEL {label}"));
                    }
                    if self.is_running() && !words.is_done() {
                        self.log
                            .alert(format_args!(" *** Warning: The text after .LABEL {label} was ignored."));
                    }
                }
                _ if !is_running => {}
                "GOTO" => self.label = Some(label(words)?),
                _ => return self.command(&name, words),
            }
            return Ok(());
        }
    }

    /// A command from the database may lay out a report, and cannot reach a file or a program.
    fn echoed(&mut self, command: &str) -> Flow {
        let mut words = Words::new(command);
        words.eat(".");
        let name = words.next().text.to_uppercase();
        let done = self.simple_command(&name, &mut words).and_then(|()| words.end());
        Ok(done.map_err(|error| error.within("in an ECHO"))?)
    }
}

/// The commands whose commas are not a logon's.
const QUOTABLE: &str = "SET IF REMARK OS RUN IMPORT EXPORT ERRORLEVEL SEPARATOR NULL HEADING RTITLE FOOTING RETLIMIT \
    FOLDLINE OMIT SUPPRESS SKIPLINE SKIPDOUBLE UNDERLINE PAGEBREAK";

fn label(words: &mut Words) -> Result<String, Error> {
    words.file_name().map_err(|_| words.expected("a label"))
}
