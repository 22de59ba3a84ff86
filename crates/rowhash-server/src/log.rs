//! Keeps clients' text from forging lines of the log, and the server's paths from reaching clients.

use rowhash_core::{Code, Error};

const QUOTED_CHARACTERS_MAX: usize = 200;

/// In quotes, escaped, and cut short.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARACTERS_MAX) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// What a client may be told. An error that can name the server's files is logged instead.
pub fn for_client(error: &Error) -> Error {
    let what = match error.code() {
        _ if error.shows_paths() => return error.clone(),
        Code::Io => "the server cannot read or write one of its files",
        Code::Damaged => "one of the server's files is missing or damaged",
        _ => return error.clone(),
    };
    tracing::error!("{:?}", error.to_string());
    let (headline, ..) = error.parts();
    let cause =
        headline.rsplit(": ").next().filter(|cause| cause.contains("(os error") && !cause.contains('/'));
    let message = cause.map_or(what.into(), |cause| format!("{what}: {cause}"));
    Error::new(error.code(), message).hint("The server's log has the details.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_learns_the_cause_but_not_the_path() {
        let full = std::io::Error::from_raw_os_error(28);
        let told = for_client(&Error::io("write", "/srv/my sales: 1/log".as_ref(), &full)).to_string();
        assert!(told.starts_with("[Error 9902]") && told.contains("No space left"), "{told}");
        assert!(!told.contains("srv") && !told.contains("sales"), "{told}");
        let damaged = Error::new(Code::Damaged, "/srv/a is damaged").detail("See /srv/b.");
        assert!(!for_client(&damaged).to_string().contains("srv"));
    }
}
