//! COPY to and from the client.

use rowhash_core::Result;
use rowhash_engine::Session;

use crate::wire::Wire;

pub struct Copy {}

impl Copy {
    /// `statement` starts with the word COPY.
    pub fn parse(statement: &str) -> Result<Self> {
        todo!()
    }

    /// As part of the open request, from CopyInResponse or CopyOutResponse to CopyDone. Gives the count for the
    /// command tag. After an error the caller drops the client's remaining COPY messages.
    pub fn run(&self, wire: &mut Wire, session: &mut Session) -> Result<u64> {
        todo!()
    }
}
