//! A database as the state machine of a cluster's replicated log.
//!
//! A node opens its catalog, applies the log, proposes [`Change::Start`] and only then opens its AMPs. By that
//! time the fate of every transaction that they had prepared is known.

use std::path::Path;
use std::sync::Arc;

use rowhash_amp::OsDisk;
use rowhash_core::{NodeId, Result};

use crate::link::Link;
use crate::remote::{decode, encode};
use crate::store::Purpose;
use crate::store::state::{Action, Command, Verdict};
use crate::topology::{Change, Topology};
use crate::{Database, Options, catch_panic, remote};

#[derive(Clone)]
pub struct Replica {
    database: Database,
}

impl Replica {
    /// Locks the directory and reads its catalog. If `is_joining`, a new one gets no AMP and no node number.
    pub fn open(directory: &Path, options: &Options, is_joining: bool) -> Result<Self> {
        let (disk, purpose) = (Arc::new(OsDisk::Durable), Purpose::Member { is_joining });
        Ok(Self { database: Database::start(disk, directory, options, purpose, None)? })
    }

    /// `None` until a new directory has been given one.
    pub fn node(&self) -> Option<NodeId> {
        self.database.store().node()
    }

    /// It is durable, and comes before the first snapshot.
    pub fn set_node(&self, node: NodeId) -> Result<()> {
        self.database.store().set_node(node)
    }

    /// The link is kept until [`Self::close`].
    pub fn attach(&self, link: Arc<dyn Link>) {
        self.database.store().set_link(Some(link));
    }

    /// The command that makes this change. What [`Self::apply`] says of it goes to [`Self::verdict`].
    pub fn command(change: Change) -> Vec<u8> {
        encode(&Command { receipt: None, action: Action::Change(change) })
    }

    pub fn verdict(reply: &[u8]) -> Result<()> {
        decode::<Verdict>(reply)?.map(drop)
    }

    /// Applies commands in order, durably and together with `mark`, and gives a reply for each. It never waits
    /// for another node. After an error the process must stop. A node that joins begins with [`Self::install`].
    pub fn apply(&self, commands: &[&[u8]], mark: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let commands = commands.iter().map(|command| decode(command)).collect::<Result<_>>()?;
        let verdicts = catch_panic(|| self.database.store().apply(commands, mark))?;
        self.database.start_maintenance();
        Ok(verdicts.iter().map(encode).collect())
    }

    /// The last one given, by which the caller knows how far the log has been applied.
    pub fn mark(&self) -> Option<Vec<u8>> {
        self.database.store().mark()
    }

    /// All that the commands add up to, and the mark that goes with it.
    pub fn snapshot(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        self.database.store().image()
    }

    /// Durably replaces the state by another node's [`Self::snapshot`].
    pub fn install(&self, snapshot: &[u8], mark: Vec<u8>) -> Result<()> {
        catch_panic(|| self.database.store().install(snapshot, mark))?;
        self.database.start_maintenance();
        Ok(())
    }

    pub fn topology(&self) -> Arc<Topology> {
        self.database.store().topology()
    }

    /// Opens the AMPs, once this process's [`Change::Start`] has been applied.
    pub fn start(&self) -> Result<()> {
        self.database.run(|| self.database.store().start())?;
        self.database.start_maintenance();
        self.database.start_warden()
    }

    /// Fails every transaction, and lets go of the link. Call it once no more commands are applied.
    pub fn close(&self) {
        self.database.store().close();
    }

    /// It takes requests after [`Self::start`].
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Answers a [`Link::call`].
    pub fn serve(&self, request: &[u8]) -> Result<Vec<u8>> {
        remote::serve(&self.database, request)
    }
}
