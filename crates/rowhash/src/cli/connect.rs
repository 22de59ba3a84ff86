//! Logs on to a server, with the password from wherever the user has put it.

use std::io::{self, IsTerminal};

use rowhash::{Code, Error, Remote, Result, Url};

pub fn log_on(url: &Url) -> Result<Remote> {
    Remote::connect(url, || {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        // The prompt reads the terminal itself, so a script may come from standard input.
        let has_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
        let prompt = || rpassword::prompt_password(format!("Password for {}: ", url.user())).ok();
        let found = ["ROWHASH_PASSWORD", "PGPASSWORD"].into_iter().find_map(variable);
        found.or_else(|| has_terminal.then(prompt)?).ok_or_else(|| {
            Error::new(Code::BadLogon, format!("no password was given for user \"{}\"", url.user()))
                .hint("Set ROWHASH_PASSWORD, or run this at a terminal to be asked.")
        })
    })
}
