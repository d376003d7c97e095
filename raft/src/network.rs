//! openraft's calls, carried over the connections that all groups share.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Weak},
    time::Duration,
};

use openraft::{
    RaftNetworkFactory, StorageError,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{RPCOption, v2::RaftNetworkV2},
    raft::{
        AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
        TransferLeaderResponse, VoteRequest, VoteResponse,
    },
    type_config::TypeConfigExt,
};
use parking_lot::Mutex;
use terse_wire::{ClusterId, Credentials, Lane, Peer};
use tokio::{
    sync::{Semaphore, watch},
    time::Instant,
};

use crate::{
    GroupId, ReplicaId,
    format::{self, Answer, Envelope, Message},
    snapshot::{self, Contents, Source, TransferError},
    types::{Raft, Snapshot, Types, Vote},
};

/// A dead peer ends its connection sooner. This is for one whose disk has stalled.
const PATIENCE: Duration = Duration::from_secs(5);

/// Snapshots that a node sends at once.
const MAX_SNAPSHOTS: usize = 2;

/// The other nodes.
pub(crate) struct Peers {
    credentials: Credentials,
    cluster: ClusterId,
    nodes: Mutex<HashMap<u32, Contact>>,
    snapshots: Semaphore,
}

#[derive(Default)]
struct Contact {
    address: watch::Sender<String>,
    /// Dialled at the first message, since most nodes of a large cluster share no group.
    peer: Option<Arc<Peer>>,
}

impl Peers {
    pub fn new(credentials: Credentials, cluster: ClusterId) -> Self {
        Self {
            credentials,
            cluster,
            nodes: Mutex::default(),
            snapshots: Semaphore::new(MAX_SNAPSHOTS),
        }
    }

    pub fn set_address(&self, node: u32, address: &str) {
        let mut nodes = self.nodes.lock();
        nodes.entry(node).or_default().address.send_replace(address.to_owned());
    }

    fn peer(&self, node: u32) -> Option<Arc<Peer>> {
        let mut nodes = self.nodes.lock();
        let Contact { address, peer } = nodes.get_mut(&node)?;
        let dial = || {
            let credentials = self.credentials.clone();
            Arc::new(Peer::new(
                credentials,
                address.subscribe(),
                self.cluster,
                Lane::Raft,
                |_, _| (),
            ))
        };
        Some(peer.get_or_insert_with(dial).clone())
    }
}

/// One group's use of the [`Peers`].
#[derive(Clone)]
pub(crate) struct Network {
    pub group: GroupId,
    pub peers: Arc<Peers>,
    pub catch_up: Arc<CatchUp>,
}

/// Whether some replica is being brought up to date by snapshot, and so needs the log kept.
#[derive(Default)]
pub(crate) struct CatchUp(Mutex<(Vec<Weak<()>>, Option<Instant>)>);

impl CatchUp {
    /// After a snapshot, its receiver has this long to fetch the entries that followed it.
    const GRACE: Duration = Duration::from_secs(10);

    /// Counts as under way until the result is dropped.
    fn begin(&self) -> Arc<()> {
        let transfer = Arc::new(());
        self.0.lock().0.push(Arc::downgrade(&transfer));
        transfer
    }

    pub fn is_under_way(&self, now: Instant) -> bool {
        let (transfers, last_seen) = &mut *self.0.lock();
        if !transfers.is_empty() {
            *last_seen = Some(now);
        }
        transfers.retain(|transfer| transfer.strong_count() > 0);
        last_seen.is_some_and(|seen| now < seen + Self::GRACE)
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, to: ReplicaId, (): &()) -> Link {
        Link { network: self.clone(), to }
    }
}

/// From one replica to another.
pub(crate) struct Link {
    network: Network,
    to: ReplicaId,
}

fn unreachable(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Unreachable<Types> {
    Unreachable::new(&io::Error::other(cause))
}

impl Link {
    async fn call(&self, vote: Vote, message: Message) -> Result<Answer, Unreachable<Types>> {
        let peer =
            self.network.peers.peer(self.to.node).ok_or_else(|| unreachable("no address"))?;
        let envelope =
            Envelope { group: self.network.group, to: self.to, vote: vote.into(), message };
        let answer: Option<Answer> = peer.call(&envelope, PATIENCE).await.map_err(unreachable)?;
        answer.ok_or_else(|| unreachable("the replica is not running"))
    }

    async fn ask_for_vote(
        &self,
        request: VoteRequest<Types>,
        trial: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let last = request.last_log_id.map(Into::into);
        let message = Message::Vote { last, trial, transfer: request.leadership_transfer };
        match self.call(request.vote, message).await? {
            Answer::Vote { vote, granted, last } => {
                Ok(VoteResponse::new(Vote::from(vote), last.map(Into::into), granted))
            }
            _ => Err(unreachable("the answer is not a vote").into()),
        }
    }

    async fn send_snapshot(
        &self,
        vote: Vote,
        source: Source,
    ) -> Result<format::Vote, TransferError> {
        let Network { group, peers, catch_up } = &self.network;
        if peers.peer(self.to.node).is_none_or(|peer| peer.is_down()) {
            return Err(TransferError::Refused("the node is down"));
        }
        let address = peers.nodes.lock()[&self.to.node].address.borrow().clone();
        let _under_way = catch_up.begin();
        // Waiting here would pin a view of the database, and a thread. openraft tries again.
        let _turn = peers.snapshots.try_acquire().map_err(|_| TransferError::Refused("not now"))?;
        let cluster = Some(peers.cluster);
        let (driver, _) =
            terse_wire::connect(&peers.credentials, &address, cluster, Lane::Snapshot).await?;
        let header = (*group, self.to, vote.into());
        driver.run_during(|connection| snapshot::send(connection, header, source)).await
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Contents;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let message = Message::Append {
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
        };
        Ok(match self.call(request.vote, message).await? {
            Answer::Accepted => AppendEntriesResponse::Success,
            Answer::AcceptedUpTo(id) => AppendEntriesResponse::PartialSuccess(id.map(Into::into)),
            Answer::Conflict => AppendEntriesResponse::Conflict,
            Answer::HigherVote(vote) => AppendEntriesResponse::HigherVote(vote.into()),
            Answer::Vote { .. } => return Err(unreachable("the answer is a vote").into()),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, true).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let last = request.last_log_id().map(|id| (*id).into());
        let message = Message::Transfer { heir: *request.to_node_id(), last };
        self.call(*request.from_leader(), message).await?;
        Ok(Ok(()))
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let Contents::Local(source) = snapshot.snapshot else {
            unreachable!("openraft sends only what `get_current_snapshot` returns");
        };
        let sent = tokio::select! {
            closed = cancel => return Err(closed.into()),
            sent = self.send_snapshot(vote, source) => sent,
        };
        match sent {
            Ok(vote) => Ok(SnapshotResponse::new(vote.into())),
            Err(TransferError::Local(error)) => {
                Err(StorageError::read(Types::err_from_error(&error)).into())
            }
            Err(error) => Err(unreachable(error).into()),
        }
    }
}

/// Hands a peer's message to the local replica. `None` if that has stopped, or declines.
pub(crate) async fn deliver(raft: &Raft, vote: Vote, message: Message) -> Option<Answer> {
    match message {
        Message::Append { previous, entries, committed } => {
            let request = AppendEntriesRequest {
                vote,
                prev_log_id: previous.map(Into::into),
                entries: entries.into_iter().map(Into::into).collect(),
                leader_commit: committed.map(Into::into),
            };
            Some(match raft.append_entries(request).await.ok()? {
                AppendEntriesResponse::Success => Answer::Accepted,
                AppendEntriesResponse::PartialSuccess(id) => {
                    Answer::AcceptedUpTo(id.map(Into::into))
                }
                AppendEntriesResponse::Conflict => Answer::Conflict,
                AppendEntriesResponse::HigherVote(vote) => Answer::HigherVote(vote.into()),
            })
        }
        Message::Vote { last, trial, transfer } => {
            let request = VoteRequest {
                vote,
                last_log_id: last.map(Into::into),
                leadership_transfer: transfer,
            };
            let response =
                if trial { raft.pre_vote(request).await } else { raft.vote(request).await };
            let VoteResponse { vote, vote_granted: granted, last_log_id } = response.ok()?;
            Some(Answer::Vote { vote: vote.into(), granted, last: last_log_id.map(Into::into) })
        }
        Message::Transfer { heir, last } => {
            let request = TransferLeaderRequest::new(vote, heir, last.map(Into::into));
            raft.handle_transfer_leader(request).await.ok()?.ok().map(|()| Answer::Accepted)
        }
    }
}
