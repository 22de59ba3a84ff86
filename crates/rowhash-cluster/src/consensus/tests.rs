use openraft::impls::leader_id_adv::LeaderId;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::EntryOf;
use openraft::{EntryPayload, RaftLogReader, StorageError, Vote};
use rowhash_engine::Options;
use tempfile::TempDir;

use super::*;
use crate::peers::Peers;

fn joining(directory: &TempDir) -> Replica {
    let replica =
        Replica::open(directory.path(), &Options { threads: Some(1), ..Options::default() }, true).unwrap();
    replica.set_node(NodeId(2)).unwrap();
    replica
}

struct Stores;

impl StoreBuilder<Types, RaftLog, Machine, TempDir> for Stores {
    async fn build(&self) -> Result<(TempDir, RaftLog, Machine), StorageError<Types>> {
        let directory = TempDir::new().unwrap();
        let replica = Replica::open(
            directory.path(),
            &Options { amps: Some(1), threads: Some(1), ..Options::default() },
            false,
        );
        let log = RaftLog::create(directory.path(), Identity::default()).unwrap();
        Ok((directory, log, Machine::new(replica.unwrap()).unwrap()))
    }
}

#[test]
fn storage_passes_openrafts_suite() {
    Runtime::new("test", 1).unwrap().block_on(Suite::test_all(Stores)).unwrap();
}

#[test]
fn the_log_reopens_as_it_was_left_and_a_purge_shrinks_its_file() {
    let id = |term, index| LogId::new(LeaderId { term, node_id: 1 }, index);
    let entry = |term, index| EntryOf::<Types> {
        log_id: id(term, index),
        payload: EntryPayload::Normal(Command(vec![index as u8; 100_000].into())),
    };
    let (directory, vote) = (TempDir::new().unwrap(), Vote::new(2, 1));
    let identity = Identity { token: 7, seat: Some(Seat { cluster: 8, node: NodeId(9) }) };
    let bytes = || directory.path().join("raft").metadata().unwrap().len();
    Runtime::new("test", 1).unwrap().block_on(async {
        let mut log = RaftLog::create(directory.path(), identity).unwrap();
        log.blocking_append((0..30).map(|index| entry(1, index))).await.unwrap();
        assert_eq!(log.limited_get_log_entries(0, 30).await.unwrap().len(), 11);
        assert!(bytes() > 3_000_000);
        log.save_vote(&vote).await.unwrap();
        log.purge(id(1, 26)).await.unwrap();
        log.truncate_after(Some(id(1, 27))).await.unwrap();
        log.blocking_append([entry(2, 28)]).await.unwrap();
        assert!(bytes() < 1_000_000);

        let mut log = RaftLog::open(directory.path()).unwrap();
        let entries = log.try_get_log_entries(..).await.unwrap();
        assert_eq!(encode(&entries), encode(&vec![entry(1, 27), entry(2, 28)]));
        assert_eq!(log.get_log_state().await.unwrap().last_purged_log_id, Some(id(1, 26)));
        assert_eq!((log.read_vote().await.unwrap(), log.identity()), (Some(vote), identity));
    });
}

#[test]
fn a_node_answers_only_for_its_own_version_cluster_and_number() {
    let directory = TempDir::new().unwrap();
    let peers = Peers::bind("127.0.0.1:0".parse().unwrap(), "secret").unwrap();
    let post = Post::new("here:1".into(), peers, joining(&directory));
    post.seat.set(Seat { cluster: 5, node: NodeId(2) }).unwrap();
    let open = |version: &str, cluster, to| {
        let from = Some(Seat { cluster, node: NodeId(3) });
        post.open(&encode(&(version, Topic::Log, from, "there:1", Some(NodeId(to)))))
            .map(drop)
            .map_err(|it| it.code())
    };
    assert_eq!(open("0.0.1", 5, 2), Err(Code::Protocol));
    assert_eq!(open(post::VERSION, 6, 2), Err(Code::BadConfiguration));
    assert_eq!(open(post::VERSION, 5, 1), Err(Code::NodeUnreachable));
    assert_eq!(post.address_of(NodeId(3)), None);
    assert_eq!(open(post::VERSION, 5, 2), Ok(()));
    assert_eq!(post.address_of(NodeId(3)).unwrap(), "there:1");
}
