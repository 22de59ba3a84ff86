//! The server, through real sockets.

mod catalog;
mod console;
mod conversation;
mod copy;
mod door;
mod rights;
mod support;
mod values;
