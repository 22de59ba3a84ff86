//! Runs the command line.
//!
//! Invariant: standard output carries only results. Counts, timings, prompts and errors go to
//! standard error.

mod advise;
mod arguments;
mod backup;
mod bteq;
mod check;
mod connect;
mod demo;
mod export;
mod fastload;
mod load;
mod output;
mod reading;
mod screen;
mod serve;
mod shell;
mod utility;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use rowhash::{Activity, Code, Database, Error, Loaded, Options};

use self::arguments::{Arguments, Command};
use self::shell::{Requests, Shell};

/// Why a run ended early.
enum Stop {
    Failed(Error),
    /// Whatever read standard output has gone, as `head` does.
    PipeClosed,
    /// A script has ended, and its log says why with this status.
    Exited(u8),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub fn run() -> ExitCode {
    match dispatch(&Arguments::from_command_line()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Stop::Failed(error)) => {
            note(error);
            ExitCode::FAILURE
        }
        // What a shell reports for a program that SIGPIPE ended.
        Err(Stop::PipeClosed) => ExitCode::from(141),
        Err(Stop::Exited(status)) => ExitCode::from(status),
    }
}

fn dispatch(arguments: &Arguments) -> Result<(), Stop> {
    let options = arguments.database.options();
    if matches!(arguments.command, Some(Command::Load(_) | Command::Fastload(_))) {
        keep_freed_memory();
    }
    match &arguments.command {
        None => {
            // A script that cannot be opened is reported before anything is created or run.
            let scripts = shell::open(&arguments.scripts)?;
            let mut session: Box<dyn Requests> = match &arguments.server {
                Some(url) => Box::new(connect::log_on(url)?),
                None => Box::new(open(arguments.directory.as_deref(), &options)?.session()),
            };
            if arguments.exact {
                session.execute("SET SESSION EXACT ON")?;
            }
            Shell::new(session, arguments.format, arguments.timer, options.threads).run(scripts)
        }
        Some(Command::Load(load)) => load.run(arguments.server.as_ref(), &options),
        Some(Command::Export(export)) => export.run(arguments.server.as_ref(), &options),
        Some(Command::Bteq(it)) => {
            Err(Stop::Exited(bteq::run(it, it.site(arguments.server.as_ref(), &options))))
        }
        Some(Command::Fastload(it)) => {
            Err(Stop::Exited(fastload::run(it, it.site(arguments.server.as_ref(), &options))))
        }
        Some(Command::Serve(serve)) => Ok(serve.run(&options)?),
        Some(Command::Advise(advise)) => advise.run(&options),
        Some(Command::Check(check)) => check.run(&options),
        Some(Command::Backup(folder)) => folder.back_up(arguments.server.as_ref(), &options),
        Some(Command::Restore(folder)) => folder.restore(arguments.server.as_ref(), &options),
        Some(Command::Demo { directory, scale }) => demo::run(directory.as_deref(), *scale, &options),
        Some(Command::Completions { shell }) => print(|out| out.write_all(&Arguments::completions(*shell))),
    }
}

/// A load soon needs again all that it frees, and the kernel would clear each page that it had been given back.
fn keep_freed_memory() {
    /// `mi_option_purge_delay`, which the bindings do not name.
    const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
    // SAFETY: no other thread has started, and -1 means never.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, -1) };
}

fn open(directory: Option<&Path>, options: &Options) -> rowhash::Result<Database> {
    directory.map_or_else(|| Database::temporary(options), |directory| Database::open(directory, options))
}

/// Writes to standard output, and flushes it.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Stop> {
    let mut out = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Stop::PipeClosed,
        _ => Error::new(Code::Io, format!("cannot write to standard output: {cause}")).into(),
    })
}

/// Writes to standard error. A message may quote data, so its control characters are escaped.
fn note(message: impl Display) {
    let lines: String = message.to_string().split('\n').map(|line| output::visible(line) + "\n").collect();
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// The activity count of a statement that changes rows.
fn changed(activity: Activity) -> Option<String> {
    Some(match activity {
        Activity::Inserted(loaded) => stored("Inserted", loaded),
        Activity::Updated(count) => format!("Updated {}.", rows(count)),
        Activity::Deleted(count) => format!("Deleted {}.", rows(count)),
        Activity::Merged { inserted, updated, deleted } => {
            let all = rows(inserted + updated + deleted);
            format!("Merged {all}: {inserted} inserted, {updated} updated, {deleted} deleted.")
        }
        _ => return None,
    })
}

fn stored(verb: &str, Loaded { rows: count, duplicates }: Loaded) -> String {
    match duplicates {
        0 => format!("{verb} {}.", rows(count)),
        _ => format!("{verb} {}. The SET table left out {} as duplicates.", rows(count), rows(duplicates)),
    }
}

fn rows(count: u64) -> String {
    counted(count, "row")
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
