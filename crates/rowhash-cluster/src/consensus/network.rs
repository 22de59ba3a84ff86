//! Carries openraft's requests, and answers them. Each has a thread while it waits, and a time limit.

use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2, Snapshot};
use rowhash_core::{Code, Error, NodeId, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::machine::State;
use super::{Command, Consensus, Post, Topic, Types, Whom, decode, encode, node_id, within};

const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
/// For entries, which the other node must sync.
const APPEND_TIMEOUT: Duration = Duration::from_secs(5);
pub const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    /// Comes before each snapshot, which is costly to write out for a node that is dead.
    Knock,
    Install(VoteOf<Types>, SnapshotMetaOf<Types>, State),
    Transfer(TransferLeaderRequest<Types>),
    Propose(Command),
}

pub struct Network(pub Arc<Post>);

pub struct Client(Arc<Post>, NodeId);

impl Consensus {
    /// Answers a message of [`Topic::Log`].
    pub fn answer(&self, request: &[u8]) -> Result<Vec<u8>> {
        let raft = &self.raft;
        match decode(request)? {
            Request::Append(request) => self.reply(async {
                raft.append_entries(request)
                    .await
                    .map(|it| -> StreamAppendResult<Types> { it.map_err(Into::into) })
            }),
            Request::PreVote(request) => self.reply(raft.pre_vote(request)),
            Request::Vote(request) => self.reply(raft.vote(request)),
            Request::Knock => Ok(Vec::new()),
            Request::Install(vote, meta, snapshot) => {
                self.reply(raft.install_full_snapshot(vote, Snapshot { meta, snapshot }))
            }
            Request::Transfer(request) => self.reply(raft.handle_transfer_leader(request)),
            Request::Propose(command) => Ok(encode(&self.write_forwarded(command)?)),
        }
    }

    fn reply<T: Serialize, E: ToString>(&self, work: impl Future<Output = Result<T, E>>) -> Result<Vec<u8>> {
        let done = self.wait(work, &within(SNAPSHOT_TIMEOUT))?;
        done.map(|reply| encode(&reply)).map_err(|cause| Error::new(Code::NodeUnreachable, cause.to_string()))
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, target: u64, _: &EmptyNode) -> Client {
        Client(self.0.clone(), node_id(target))
    }
}

impl Client {
    async fn ask<R>(&self, request: Request, limit: Duration) -> Result<R, Unreachable<Types>>
    where
        R: DeserializeOwned + Send + 'static,
    {
        let (post, whom) = (self.0.clone(), Whom::Node(self.1));
        let asked = tokio::task::spawn_blocking(move || post.ask(whom, Topic::Log, &request, &within(limit)));
        asked.await.map_err(|cause| Unreachable::new(&cause))?.map_err(|cause| Unreachable::new(&cause))
    }
}

type Answered<T> = Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = State;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Answered<AppendResult<Types>> {
        let limit = if request.entries.is_empty() { SHORT_TIMEOUT } else { APPEND_TIMEOUT };
        Ok(self.ask::<StreamAppendResult<Types>>(Request::Append(request), limit).await?.map_err(Into::into))
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Answered<VoteResponse<Types>> {
        Ok(self.ask(Request::Vote(request), SHORT_TIMEOUT).await?)
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Answered<VoteResponse<Types>> {
        Ok(self.ask(Request::PreVote(request), SHORT_TIMEOUT).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        Snapshot { meta, snapshot }: SnapshotOf<Types, State>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        self.ask::<()>(Request::Knock, SHORT_TIMEOUT).await?;
        tokio::select! {
            answer = self.ask(Request::Install(vote, meta, snapshot), SNAPSHOT_TIMEOUT) => Ok(answer?),
            closed = cancel => Err(closed.into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answered<TransferLeaderResponse<Types>> {
        Ok(self.ask(Request::Transfer(request), SHORT_TIMEOUT).await?)
    }
}
