//! What `rowhash bteq` and `rowhash fastload` share: their arguments, scripts, logons, logs and files of records.

mod log;
mod logon;
mod record_file;
mod script;
mod words;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use clap::Args;
use encoding_rs::{Encoding, ISO_8859_15, UTF_8, UTF_16LE, WINDOWS_1252};
use rowhash::{Code, Error, Options, Result, Url};

pub use self::log::Log;
pub use self::logon::{Site, whole_logon};
pub use self::record_file::RecordFile;
pub use self::script::Script;
pub use self::words::{Words, lacking};

#[derive(Args)]
pub struct Runner {
    /// The database, created if needed, or a server's URL. Without it, LOGON names a server
    #[arg(value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// The encoding of the script and of the files that it reads, such as windows-1252 or LATIN1_0A
    /// [default: UTF-8, or as a byte-order mark says]
    #[arg(short = 'c', long, value_name = "NAME", value_parser = character_set)]
    pub encoding: Option<&'static Encoding>,
}

impl Runner {
    pub fn site<'a>(&'a self, server: Option<&'a Url>, options: &'a Options) -> Site<'a> {
        let directory = self.directory.as_deref().map(|directory| Site::Directory(directory, options));
        server.map(Site::Server).or(directory).unwrap_or(Site::Unknown)
    }
}

/// By Teradata's name for it, or the usual one.
pub fn character_set(name: &str) -> Result<&'static Encoding, &'static str> {
    match &*name.to_ascii_uppercase() {
        "UTF8" | "ASCII" => Ok(UTF_8),
        "UTF16" => Ok(UTF_16LE),
        "LATIN1_0A" | "LATIN1252_0A" | "LATIN1252_3A0" => Ok(WINDOWS_1252),
        "LATIN9_0A" => Ok(ISO_8859_15),
        _ => super::reading::encoding(name),
    }
}

/// What follows SET SESSION CHARSET. Text in UTF-16 is known by its byte-order mark.
pub fn session_character_set(words: &mut Words) -> Result<Option<&'static Encoding>> {
    let name = words.text().or_else(|_| words.name())?;
    let encoding = character_set(&name).map_err(|_| lacking(format_args!("the character set {name:?}")))?;
    Ok(Some(encoding).filter(|&it| it != UTF_8 && it != UTF_16LE))
}

/// Runs an OS command, which must not read the script, and gives its exit status.
pub fn run_os(command: &str, log: &mut Log) -> Result<i32> {
    log.flush();
    let status = Command::new("sh").args(["-c", command]).stdin(Stdio::null()).status();
    let status = status.map_err(|cause| Error::new(Code::Io, format!("cannot start sh: {cause}")))?;
    Ok(status.code().unwrap_or(128))
}

/// Makes an error name its place in a script, where its request starts on `line`.
pub fn located(mut error: Error, file: Option<&str>, line: usize) -> Error {
    let file = file.map_or(String::new(), |file| format!("{file}, "));
    match error.take_position() {
        Some((own, column)) => {
            error.within(format_args!("{file}line {}, column {column}", line + own as usize - 1))
        }
        None => error.within(format_args!("{file}line {line}")),
    }
}
