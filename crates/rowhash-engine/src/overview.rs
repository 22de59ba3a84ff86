//! The state of the whole system and the sizes of its tables, for whoever watches over it. It takes no lock and
//! checks no right.

use rowhash_core::{AmpId, Result, TableDef};

use crate::topology::{Copies, Standing};
use crate::{Database, Size};

/// As this node knows it, without asking another.
#[derive(Clone, Copy, Debug)]
pub struct Health {
    /// Whether a request could start now. It cannot on a node that is cut off from the majority.
    pub is_serving: bool,
    pub nodes: usize,
    pub nodes_up: usize,
    pub amps: usize,
    /// Those that have all their copies in service.
    pub amps_whole: usize,
    /// Those that have one.
    pub amps_acting: usize,
}

impl Health {
    /// `ok`, `degraded` or `unavailable`.
    pub fn status(self) -> &'static str {
        match self.is_serving {
            true if self.nodes_up == self.nodes && self.amps_whole == self.amps => "ok",
            true => "degraded",
            false => "unavailable",
        }
    }
}

type Sizes = Vec<(AmpId, Option<Size>)>;

impl Database {
    pub fn health(&self) -> Health {
        let topology = self.store().topology();
        let amps = &topology.layout.amps;
        let is_whole = |copies: &&Copies| copies.iter().all(|copy| copy.standing == Standing::InService);
        Health {
            is_serving: self.store().is_serving(),
            nodes: topology.nodes.len(),
            nodes_up: topology.up().count(),
            amps: amps.len(),
            amps_whole: amps.iter().filter(is_whole).count(),
            amps_acting: amps.iter().filter_map(Copies::acting).count(),
        }
    }

    /// For each permanent table, its committed size on each AMP of its map. That is `None` where its rows are out
    /// of service.
    pub fn table_sizes(&self, tables: &[&TableDef]) -> Result<Vec<Sizes>> {
        let epoch = self.store().epoch();
        let of_table = |(&table, sizes): (&&TableDef, Vec<Size>)| {
            let size = |amp: AmpId| epoch.topology.serving(table, amp).ok().map(|_| sizes[amp.index()]);
            epoch.map().of(table).amps().map(|amp| (amp, size(amp))).collect()
        };
        Ok(tables.iter().zip(self.sizes(&epoch, None, tables)?).map(of_table).collect())
    }
}
