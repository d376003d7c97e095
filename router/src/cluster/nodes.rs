//! One thread's connections to the nodes, and calls that find a group's leader.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use terse_model::{
    Moment, NodeId,
    message::{Refusal, Request},
};
use terse_wire::{CallError, Connection, Lane, Peer};
use tokio::time::sleep;

use super::{Cluster, Group};
use crate::clock;

/// Between rounds of a group's replicas, while they elect a leader.
const ELECTION_PAUSE: Duration = Duration::from_millis(25);

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("the router has not reached the cluster yet")]
    Starting,
    #[error("no leader is in reach")]
    NoLeader,
    #[error("the service is overloaded")]
    Overloaded,
    #[error("a node's disk is full")]
    DiskFull,
    #[error("the link is being changed by others too quickly")]
    Contended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Unavailable {
    pub cause: Cause,
    pub may_have_applied: bool,
}

impl From<Cause> for Unavailable {
    fn from(cause: Cause) -> Self {
        Self { cause, may_have_applied: false }
    }
}

pub(crate) struct Answered<A> {
    pub answer: A,
    /// Whether an earlier attempt may have taken effect.
    pub repeated: bool,
}

pub(crate) struct Nodes {
    pub cluster: Arc<Cluster>,
    peers: BTreeMap<NodeId, Peer>,
}

impl Nodes {
    /// Dials every node, on the current runtime.
    pub fn dial(cluster: Arc<Cluster>, on_note: fn(&Cluster, Bytes, &Connection)) -> Self {
        let dial = |(id, node): (&NodeId, &super::KnownNode)| {
            let (credentials, address) = (cluster.credentials.clone(), node.address.subscribe());
            let notified = cluster.clone();
            let on_note = move |body, connection: &Connection| on_note(&notified, body, connection);
            (*id, Peer::new(credentials, address, cluster.id, Lane::Service, on_note))
        };
        let peers = cluster.nodes.iter().map(dial).collect();
        Self { cluster, peers }
    }

    pub fn peer(&self, node: NodeId) -> Result<&Peer, CallError> {
        self.peers.get(&node).ok_or(CallError::Disconnected)
    }

    /// Whether so many of the group's nodes are out of reach that waiting for an election is vain.
    pub fn lacks_majority(&self, group: &Group) -> bool {
        let is_up = |node: &&NodeId| self.peer(**node).is_ok_and(|peer| !peer.is_down());
        group.replicas.iter().filter(is_up).count() <= group.replicas.len() / 2
    }

    /// Sends a request that is safe to repeat to the group's leader, until one answers.
    pub async fn ask_leader<A: DeserializeOwned>(
        &self,
        group: &Group,
        request: &Request,
        deadline: Moment,
    ) -> Result<Answered<A>, Unavailable> {
        let mut repeated = false;
        let cause = 'rounds: loop {
            for _ in &group.replicas {
                let (node, patience) = (group.leader(), deadline.since(clock::now()));
                if patience.is_zero() {
                    break 'rounds Cause::NoLeader;
                }
                let call =
                    async { self.peer(node)?.call::<Result<A, Refusal>>(request, patience).await };
                let named = match call.await {
                    Ok(Ok(answer)) => return Ok(Answered { answer, repeated }),
                    Ok(Err(Refusal::NotLeader { leader })) => leader,
                    Ok(Err(Refusal::Busy)) | Err(CallError::Backlog) => {
                        break 'rounds Cause::Overloaded;
                    }
                    Ok(Err(Refusal::DiskFull)) => break 'rounds Cause::DiskFull,
                    Ok(Err(refusal)) => {
                        repeated |= refusal.may_have_applied();
                        None
                    }
                    Err(error) => {
                        repeated |= error.may_have_arrived();
                        None
                    }
                };
                self.cluster.look_elsewhere(group, node, named);
            }
            if !self.wait_for_election(group, deadline).await {
                break Cause::NoLeader;
            }
        };
        Err(Unavailable { cause, may_have_applied: repeated })
    }

    /// Pauses between rounds, and says whether another is worth making.
    pub async fn wait_for_election(&self, group: &Group, deadline: Moment) -> bool {
        let worthwhile = clock::now() + ELECTION_PAUSE < deadline && !self.lacks_majority(group);
        if worthwhile {
            sleep(ELECTION_PAUSE).await;
        }
        worthwhile
    }
}
