//! ALTER SYSTEM, BACKUP and RESTORE, which work on the whole system.
//!
//! Invariant: the session is in no transaction while one runs, since each may wait for all of them to end.

use std::collections::BTreeSet;

use rowhash_core::rights::Id;
use rowhash_core::{Code, Error, NodeId, Result};
use rowhash_sql::ast::{self, NodeName, Position, System};

use crate::mover::{self, Reconfiguration};
use crate::topology::Topology;
use crate::{Activity, Session, backup};

impl Session {
    /// Drivers open a transaction without being asked, so one that has done nothing yet is no obstacle.
    pub(crate) fn run_system(&mut self, system: &System, command: &str, at: Position) -> Result<Activity> {
        if self.context.session.user_id != Id::DBC {
            return Err(at.error(Code::NoRight, format!("only user DBC may run {command}")));
        }
        if self.has_failed {
            self.transaction()?;
        }
        if self.transaction.take().is_some_and(|transaction| !transaction.is_blank()) {
            let message = format!("{command} cannot run in a transaction that has read or changed anything");
            let hint = "End the transaction first, or turn on the driver's autocommit.";
            return Err(at.error(Code::TransactionActive, message).hint(hint));
        }
        let (database, watch) = (&self.database, &self.context.watch);
        let activity = match system {
            System::Reconfigure(written) => {
                let wanted = reconfiguration(written, &database.store().topology())?;
                mover::reconfigure(database, wanted, watch).map(|_| Activity::Reconfigured)
            }
            System::Backup(folder) => backup::backup(database, folder.as_ref(), watch)
                .map(|()| Activity::BackedUp)
                .map_err(Error::showing_paths),
            System::Restore(folder) => backup::restore(database, folder.as_ref(), watch)
                .map(|()| Activity::Restored)
                .map_err(Error::showing_paths),
        }?;
        // It has taken effect, and must not be run again with a later statement of an open request.
        self.commits += 1;
        Ok(activity)
    }
}

fn reconfiguration(written: &ast::Reconfiguration, topology: &Topology) -> Result<Reconfiguration> {
    Ok(match written {
        ast::Reconfiguration::All => Reconfiguration::All,
        ast::Reconfiguration::Amps(count) => Reconfiguration::Amps(*count),
        ast::Reconfiguration::Abort => Reconfiguration::Abort,
        ast::Reconfiguration::Without(names) => {
            let nodes = names.iter().map(|(name, at)| node(name, *at, topology));
            Reconfiguration::Without(Vec::from_iter(nodes.collect::<Result<BTreeSet<_>>>()?))
        }
    })
}

fn node(name: &NodeName, at: Position, topology: &Topology) -> Result<NodeId> {
    let found = topology.nodes.iter().find(|(id, node)| match name {
        NodeName::Number(number) => id.0 == *number,
        NodeName::Address(address) => !address.is_empty() && node.address.eq_ignore_ascii_case(address),
    });
    found.map(|(id, _)| *id).ok_or_else(|| {
        let message = match name {
            NodeName::Number(number) => format!("there is no node {number}"),
            NodeName::Address(address) => format!("there is no node at '{address}'"),
        };
        at.error(Code::BadConfiguration, message)
            .hint("DBC.NodesV lists the nodes, with their addresses for peers.")
    })
}
