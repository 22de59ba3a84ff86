//! One site's share of a program.
#![allow(unused)]
use crate::{Answer, Host, Route, Site, Storage, To, Wave};
use rowhash_core::Result;
use rowhash_plan::Program;
use std::sync::Arc;

pub trait Streams: Send {
    fn next(&mut self, site: Site) -> Result<Option<Vec<u8>>>;
}

pub struct Share {}

impl Share {
    pub fn new(
        program: Arc<Program>,
        route: Arc<Route>,
        site: Site,
        storage: Arc<dyn Storage>,
        host: Arc<dyn Host>,
    ) -> Self {
        todo!()
    }
    pub fn run_leg(&self, send: &(dyn Fn(To, Vec<u8>) -> Result<()> + Sync)) -> Result<()> {
        todo!()
    }
    pub fn receive(&self, packet: &[u8]) -> Result<()> {
        todo!()
    }
    pub fn answer(&self, bytes: usize) -> Result<Option<Vec<Vec<u8>>>> {
        todo!()
    }
}

impl Answer {
    pub fn gather(share: Arc<Share>, streams: Box<dyn Streams>, wave: Wave) -> Result<Self> {
        todo!()
    }
}
