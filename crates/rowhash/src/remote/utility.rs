//! What BTEQ and FastLoad need of a session, embedded or on a server.

use rowhash_core::Result;
use rowhash_engine::utility::{Begun, Feed, Iterated, Iteration, Job, Phase, Progress, Records};
use rowhash_engine::{Outcome, Session};
use rowhash_server::native::utility::{Call, Reply, out_of_turn};

use super::Remote;
use crate::Connection;

/// Each method is the one of [`Session`].
pub trait Utility: Connection {
    fn begin_loading(&mut self, job: &Job) -> Result<Begun>;

    fn fast_load(&mut self, phase: &Phase, feed: Feed) -> Result<Progress>;

    fn iterate(&mut self, iteration: &Iteration, records: &Records) -> Result<Iterated>;

    fn run_with_record(&mut self, iteration: &Iteration, record: &Records) -> Result<Vec<Outcome>>;
}

impl Utility for Session {
    fn begin_loading(&mut self, job: &Job) -> Result<Begun> {
        self.begin_loading(job)
    }

    fn fast_load(&mut self, phase: &Phase, feed: Feed) -> Result<Progress> {
        self.fast_load(phase, feed)
    }

    fn iterate(&mut self, iteration: &Iteration, records: &Records) -> Result<Iterated> {
        self.iterate(iteration, records)
    }

    fn run_with_record(&mut self, iteration: &Iteration, record: &Records) -> Result<Vec<Outcome>> {
        self.run_with_record(iteration, record)
    }
}

impl Utility for Remote {
    fn begin_loading(&mut self, job: &Job) -> Result<Begun> {
        match self.call(Call::BeginLoading(job.clone()), "")? {
            Reply::Begun(begun) => Ok(begun),
            _ => Err(out_of_turn()),
        }
    }

    fn fast_load(&mut self, phase: &Phase, feed: Feed) -> Result<Progress> {
        let mut reply = self.call(Call::FastLoad(phase.clone()), "")?;
        loop {
            reply = match reply {
                Reply::Progress(progress) => return Ok(progress),
                Reply::WantsLines => match feed().inspect_err(|_| _ = self.call(Call::GiveUp, ""))? {
                    Some(Records { first, text }) => self.call(Call::Lines(first), &text)?,
                    None => self.call(Call::NoMoreLines, "")?,
                },
                _ => return Err(out_of_turn()),
            };
        }
    }

    fn iterate(&mut self, iteration: &Iteration, records: &Records) -> Result<Iterated> {
        match self.call(Call::Iterate(iteration.clone(), records.first), &records.text)? {
            Reply::Iterated(iterated) => Ok(iterated),
            _ => Err(out_of_turn()),
        }
    }

    fn run_with_record(&mut self, iteration: &Iteration, record: &Records) -> Result<Vec<Outcome>> {
        self.execute(&Call::RunWithRecord(iteration.clone(), record.first).request(&record.text))
    }
}

impl Remote {
    fn call(&mut self, call: Call, lines: &str) -> Result<Reply> {
        self.request(&call.request(lines))?.reply.ok_or_else(out_of_turn)
    }
}
