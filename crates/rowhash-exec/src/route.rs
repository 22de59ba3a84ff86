//! Where each step of a program runs.
#![allow(unused)]
use rowhash_plan::Program;
use serde::{Deserialize, Serialize};

pub type Site = usize;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sites {
    pub of_amps: Vec<Site>,
    pub count: usize,
    pub coordinator: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Crossing {
    Shuffle,
    Broadcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum To {
    Site(Site),
    Others,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Route {}

impl Route {
    pub fn new(program: &Program, sites: Sites) -> Self {
        todo!()
    }
    pub fn is_local(&self) -> bool {
        todo!()
    }
    pub fn involves(&self, site: Site) -> bool {
        todo!()
    }
    pub fn crossings(&self) -> &[Crossing] {
        todo!()
    }
}
