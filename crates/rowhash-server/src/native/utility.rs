//! What BTEQ and FastLoad ask of a session, beside SQL.
//!
//! FastLoad's file does not fit in one request. So the server ends its reply early, as if the request were over,
//! and the client's next query carries more lines.
//!
//! Invariant: a call holds only text and numbers, which the engine checks as it does an embedded client's.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use pgwire::messages::response::{ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use rowhash_core::{Code, Error, Result};
use rowhash_engine::Session;
use rowhash_engine::utility::{Begun, Iterated, Iteration, Job, Phase, Progress, Records};
use serde::{Deserialize, Serialize};

use super::{Part, begin, end, send, send_reply};
use crate::wire::{Waiting, Wire};

pub(super) const CALL: &str = "\u{1}call ";

/// Each of the first four is the method of [`Session`] that has its name. Lines follow it as they are, and a
/// number is that of the first.
#[derive(Serialize, Deserialize)]
pub enum Call {
    BeginLoading(Job),
    FastLoad(Phase),
    Iterate(Iteration, u64),
    RunWithRecord(Iteration, u64),
    /// The answers to [`Reply::WantsLines`].
    Lines(u64),
    NoMoreLines,
    GiveUp,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Begun(Begun),
    WantsLines,
    Progress(Progress),
    Iterated(Iterated),
}

impl Call {
    pub fn request(&self, lines: &str) -> String {
        let call = BASE64.encode(postcard::to_stdvec(self).expect("a Vec takes any bytes"));
        [CALL, &call, "\n", lines].concat()
    }

    fn read(request: &str) -> Result<(Self, &str)> {
        let read = || {
            let (call, lines) = request.strip_prefix(CALL)?.split_once('\n')?;
            Some((postcard::from_bytes(&BASE64.decode(call).ok()?).ok()?, lines))
        };
        read().ok_or_else(out_of_turn)
    }
}

pub(super) fn answer(wire: &mut Wire, session: &mut Session, request: &str) -> Result<()> {
    let (call, lines) = Call::read(request)?;
    let records = |first| Records { first, text: lines.into() };
    let reply = match call {
        Call::BeginLoading(job) => Reply::Begun(session.begin_loading(&job)?),
        Call::FastLoad(phase) => Reply::Progress(session.fast_load(&phase, &mut || more_lines(wire))?),
        Call::Iterate(iteration, first) => Reply::Iterated(session.iterate(&iteration, &records(first))?),
        Call::RunWithRecord(iteration, first) => {
            for outcome in session.run_with_record(&iteration, &records(first))? {
                send_reply(wire, session, outcome.into(), usize::MAX)?;
            }
            return session.finish();
        }
        Call::Lines(_) | Call::NoMoreLines | Call::GiveUp => return Err(out_of_turn()),
    };
    send(wire, &Part::Reply(reply))
}

/// Ends the reply, and begins another when the client has spoken.
fn more_lines(wire: &mut Wire) -> Result<Option<Records>> {
    send(wire, &Part::Reply(Reply::WantsLines))?;
    end(wire, true, false)?;
    wire.send(Backend::ReadyForQuery(ReadyForQuery::new(TransactionStatus::Transaction)))?;
    let Frontend::Query(query) = wire.receive(Waiting::InRequest)? else { return Err(out_of_turn()) };
    begin(wire)?;
    match Call::read(&query.query)? {
        (Call::Lines(first), lines) => Ok(Some(Records { first, text: lines.into() })),
        (Call::NoMoreLines, _) => Ok(None),
        (Call::GiveUp, _) => Err(Error::new(Code::Cancelled, "the client gave up the load")),
        _ => Err(out_of_turn()),
    }
}

pub fn out_of_turn() -> Error {
    Error::new(Code::Protocol, "a message of rowhash's own protocol cannot be read, or came out of turn")
}
