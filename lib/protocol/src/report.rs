//! What a node reports of itself and its replicas, to placement and to operators.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};
use terse_format::Advisory;
use terse_model::{Format, GroupId, Interval, NodeId, registry::Revision};

use crate::{Epoch, ReplicaId, status::RouterStatus};

/// A group recovered in era `n` restarts its log at `n` times this index. That is more entries than
/// it makes between two recoveries: a thousand a second for thirty years.
pub const ERA_ENTRIES: u64 = 1 << 40;

/// A node's report of its disk, its settings and its replicas.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeReport {
    pub node: NodeId,
    /// The epoch of the directory that the node has stored.
    pub epoch: Epoch,
    /// The size of its state on disk.
    pub stored_bytes: u64,
    pub space: DiskSpace,
    pub cluster_settings: ClusterSettings,
    pub replicas: Vec<ReplicaReport>,
    #[serde(with = "Advisory::<2>")]
    pub details: ReportDetails,
}

/// `ReportDetails` holds a node's release, routers and faults. A release of format 1 sends none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReportDetails {
    pub release: Option<String>,
    /// The newest format that the node supports.
    pub format: Format,
    pub uptime: Option<Duration>,
    pub routers: Vec<RouterStatus>,
    /// The disk has reached its reserve.
    pub is_disk_full: bool,
    /// The folder is an older copy, and some replica has yet to be rebuilt.
    pub is_rolled_back: bool,
    /// The peers that were rolled back, and then took new writes without being repaired.
    pub diverged: BTreeSet<NodeId>,
    /// The bytes by which this node's snapshots have advanced. It can dip, so only a new maximum
    /// shows progress.
    pub snapshot_progress: u64,
    /// From the meta group's leader: the nodes to which a move has lately stalled.
    pub avoided: BTreeSet<NodeId>,
    /// The revision of the registry that the node has stored.
    pub registry: Revision,
}

/// A node's settings for the whole cluster. The lowest value that any node was given applies.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ClusterSettings {
    pub range_size: Option<u64>,
    pub dead_after: Option<Duration>,
}

/// One replica's report of itself and its group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicaReport {
    pub group: GroupId,
    pub replica_id: ReplicaId,
    /// The range's interval, or `None` while the replica is empty.
    pub interval: Option<Interval>,
    /// Whether the node leads the group, and a majority answers it.
    pub leads: bool,
    /// From the leader: the members that answer and are nearly up to date.
    pub up_to_date: Vec<ReplicaId>,
    pub members: Members,
    /// The log entry that set `members`.
    pub members_since: Option<LogId>,
    pub last_entry: Option<LogId>,
    pub links: u64,
    pub bytes: u64,
}

impl ReplicaReport {
    /// Ranks the reports of a group's replicas: the greatest is to be believed. A replica from a
    /// later recovery outranks all others, although it began again at term 0.
    pub fn authority(&self) -> impl Ord + use<> {
        (self.last_entry.map(|entry| entry.index / ERA_ENTRIES), self.leads, self.last_entry)
    }
}

/// The membership of a Raft group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Members {
    /// While the voters change there are two sets, and a decision needs a majority of each.
    pub voters: Vec<BTreeSet<ReplicaId>>,
    pub learners: Vec<ReplicaId>,
}

impl Members {
    pub fn of(voters: &[ReplicaId]) -> Self {
        Self { voters: vec![voters.iter().copied().collect()], learners: Vec::new() }
    }

    pub fn all_voters(&self) -> BTreeSet<ReplicaId> {
        self.voters.iter().flatten().copied().collect()
    }

    /// Whether the replicas for which `counts` holds are a majority of every set of voters.
    pub fn has_majority(&self, counts: impl Fn(ReplicaId) -> bool) -> bool {
        let decides =
            |set: &BTreeSet<_>| set.iter().filter(|s| counts(**s)).count() > set.len() / 2;
        self.voters.iter().all(decides)
    }
}

/// Identifies a Raft log entry. Of two logs, the one with the greater last ID is more complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogId {
    pub term: u64,
    pub leader: ReplicaId,
    pub index: u64,
}

/// The free and total bytes of the file system that holds a node's data folder.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct DiskSpace {
    pub free: u64,
    pub size: u64,
}
