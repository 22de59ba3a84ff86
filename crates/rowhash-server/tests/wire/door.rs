//! Everything between the socket and the conversation.

mod limits;
mod logon;
mod messages;
mod tls;

use crate::support::{Answer, Raw, Served, kinds, startup, untyped};

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const GSS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 48];

fn as_user(user: &str) -> Vec<u8> {
    startup(0, &[("user", user)])
}

#[track_caller]
fn assert_error(answer: &Answer, number: u16, words: &str) {
    let message = answer.field('M');
    assert!(message.starts_with(&format!("[Error {number}]")) && message.contains(words), "{message}");
}

#[track_caller]
fn assert_works<S: std::io::Read + std::io::Write>(raw: &mut Raw<S>) {
    assert_eq!(kinds(&raw.query("SELECT 1")), "TDCZ");
}

/// The server has acted on it when this returns.
fn cancel(served: &Served, key: &[u8]) {
    assert_eq!(served.stranger().write(&untyped(&[&[4, 210, 22, 46], key])).next(), None);
}
