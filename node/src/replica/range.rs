//! This node's replica of a range of links, and how it splits.
//!
//! A write is batched by the [`proposer`], committed through Raft, and applied by every replica's
//! [`machine`]. Whether the range owns a write's position is checked when the command is applied,
//! so a write that races with a split is refused with `NotOwned`, and its router sends it to the
//! range that owns the position now.
//!
//! A split is one entry in the parent's own log, as in CockroachDB and TiKV. Every replica reaches
//! it at the same index, and in one synced write shrinks the parent's interval and creates a child
//! group with the same voters. No data is copied: keys begin with a position and never name their
//! range, so the upper half simply has a new owner. The directory learns of the split afterwards.
//! An interval therefore only ever loses its upper end, which lets a reader check ownership after
//! its read instead of taking a lock.

mod commands;
mod execution;
mod link_counts;
mod machine;
mod proposer;
mod writes;

use std::sync::Arc;

use proposer::Proposer;
use terse_model::{GroupId, Interval, NodeId};
use terse_protocol::{Item, Op, Outcome, changelog::HybridTime, message::RpcError};
use terse_raft::{Error, Host, ReplicaId, State, blocking};
use terse_wire::planted;
use tokio::sync::Notify;

use crate::{replica::Replica, storage::ids};

pub(crate) use commands::Command;
pub(crate) use machine::{Machine, gather};
pub(crate) use proposer::ProposalPermits;
#[cfg(test)]
pub(crate) use {commands::TimedWrite, execution::Execution};

/// A running replica of one range.
pub(crate) struct RangeReplica {
    pub replica: Replica,
    pub machine: Arc<Machine>,
    proposer: Proposer,
}

impl RangeReplica {
    pub async fn start(
        host: &Host,
        state: Arc<State>,
        range: GroupId,
        id: ReplicaId,
        permits: ProposalPermits,
        shrunk: Arc<Notify>,
    ) -> Result<Self, Error> {
        let load = move || Machine::load(range, NodeId(id.node), state, shrunk);
        let machine = Arc::new(blocking(load).await?);
        let raft = host.start(ids::raft_group(range), id, machine.clone()).await?;
        let replica = Replica { group: range, raft, publisher: machine.publisher.clone() };
        let proposer = Proposer::start(replica.clone(), machine.clone(), permits);
        Ok(Self { proposer, replica, machine })
    }

    /// Applies `ops`, and waits for routers' leases if any of them may change a cached answer.
    pub async fn write(&self, ops: Vec<Op>) -> Result<Vec<Outcome>, RpcError> {
        self.replica.leading()?;
        let waits = ops.iter().any(Op::waits_for_leases);
        let (term, outcomes) = self.proposer.propose(ops, HybridTime::default()).await?;
        // Retries and conflicts wait too, although they change nothing: their caller may act on an
        // earlier change that some router does not know of yet.
        if waits && !planted::is_on("reply-without-leases") {
            self.replica.wait_for_leases(term).await?;
        }
        Ok(outcomes)
    }

    /// Advances the range's clock to `time`, if it is behind.
    pub async fn close(&self, time: HybridTime) -> Result<(), RpcError> {
        if self.machine.summary().clock.closed < time {
            self.proposer.propose(Vec::new(), time).await?;
        }
        Ok(())
    }

    /// Proposes a split. Whether it took effect shows in the range's interval.
    pub async fn split(&self, interval: Interval, child: GroupId) -> Result<(), RpcError> {
        self.replica.propose::<()>(Command::Split { interval, child }).await.map(drop)
    }

    pub async fn load(&self, items: Vec<Item>) -> Result<(), RpcError> {
        self.replica.leading()?;
        let (_, owned) = self.replica.propose::<bool>(Command::Load(items)).await?;
        owned.then_some(()).ok_or(RpcError::NotOwned)
    }

    /// Proposes a command that changes no link, and returns the state machine's reply.
    pub async fn propose<T: 'static>(&self, command: Command) -> Result<T, RpcError> {
        self.replica.leading()?;
        Ok(self.replica.propose(command).await?.1)
    }

    /// Returns once a read of the local state is linearizable.
    pub async fn read_barrier(&self) -> Result<(), RpcError> {
        if planted::is_on("read-without-barrier") {
            return self.replica.leading().map(drop);
        }
        self.replica.barrier().await.map(drop)
    }
}
