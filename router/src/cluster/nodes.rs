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

    /// Fails if it is vain to wait for the group: a majority of its nodes is out of reach or, for
    /// a caller that `needs_room`, has a full disk.
    pub fn check_majority(&self, group: &Group, needs_room: bool) -> Result<(), Cause> {
        let is_up = |node: &&NodeId| self.peer(**node).is_ok_and(|peer| !peer.is_down());
        let up = || group.replicas.iter().filter(is_up);
        let minority = group.replicas.len() / 2;
        if up().count() <= minority {
            Err(Cause::NoLeader)
        } else if needs_room
            && up().filter(|node| !self.cluster.is_disk_full(**node)).count() <= minority
        {
            Err(Cause::DiskFull)
        } else {
            Ok(())
        }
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
                let refusal = match call.await {
                    Ok(Ok(answer)) => return Ok(Answered { answer, repeated }),
                    Ok(Err(Refusal::Busy)) | Err(CallError::Backlog) => {
                        break 'rounds Cause::Overloaded;
                    }
                    Ok(Err(Refusal::NoRoom)) => break 'rounds Cause::DiskFull,
                    Ok(Err(refusal)) => {
                        repeated |= refusal.may_have_applied();
                        Some(refusal)
                    }
                    Err(error) => {
                        repeated |= error.may_have_arrived();
                        None
                    }
                };
                self.cluster.look_elsewhere(group, node, refusal);
            }
            if let Err(cause) = self.wait_for_election(group, true, deadline).await {
                break cause;
            }
        };
        Err(Unavailable { cause, may_have_applied: repeated })
    }

    /// Pauses between rounds, or fails if another is not worth making.
    pub async fn wait_for_election(
        &self,
        group: &Group,
        needs_room: bool,
        deadline: Moment,
    ) -> Result<(), Cause> {
        self.check_majority(group, needs_room)?;
        if clock::now() + ELECTION_PAUSE >= deadline {
            return Err(Cause::NoLeader);
        }
        sleep(ELECTION_PAUSE).await;
        Ok(())
    }
}
