//! The directory of nodes and replicas, with the moves and splits in progress.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use terse_format::{Field, Format};

use crate::{Epoch, GroupRecord, RangeMap, ReplicaId};
use terse_model::{GroupId, NodeId, WallTime};

/// The directory says where each group's replicas are. For a router it is only a hint, since each
/// replica checks the requests that it gets. For a node it decides which replicas to create and
/// delete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directory {
    /// The epoch rises with every change of the catalog, except grants of IDs.
    pub epoch: Epoch,
    pub phase: Phase,
    pub policy: Policy,
    pub nodes: Vec<Node>,
    /// The nodes that have been silent for so long that their replicas are rebuilt elsewhere.
    pub dead: BTreeSet<NodeId>,
    /// The meta group, whose interval is the whole ring.
    pub meta: GroupRecord,
    pub ranges: RangeMap,
    /// The steps in progress, at most one for each group.
    pub steps: BTreeMap<GroupId, Step>,
    pub next_ids: NextIds,
    /// The cluster version: the newest format that may be stored. Only an upgrade raises it.
    #[serde(with = "Field::<2>")]
    pub version: Format,
    /// Some backup holds all that the cluster acknowledged before this time.
    #[serde(with = "Field::<2>")]
    pub backed_up_at: Option<WallTime>,
}

/// A phase says whether the cluster is serving, being restored or being recovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Serving,
    /// Links are being loaded from this backup, and routers' requests are rejected.
    Restoring {
        backup: u128,
    },
    /// The directory may be wrong, so no replica is created, moved or deleted because of it.
    Recovering,
}

/// A policy holds the operator's settings for placement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// How many replicas each group should have.
    pub replicas: u8,
    /// The ring is split until no range is wider than one part in this many.
    pub min_ranges: u32,
    /// While placement is paused, no step begins and no replica is copied.
    pub paused: bool,
}

/// `NextIds` holds the lowest IDs that have not been assigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NextIds {
    pub node: NodeId,
    pub group: GroupId,
    pub serial: u32,
}

/// A folder ID identifies a data folder. A node whose disk was wiped has a new one, so it is not
/// mistaken for the former node, whose votes it has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FolderId(pub [u8; 16]);

/// A `Node` is the directory's entry for one storage node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub folder: FolderId,
    pub address: String,
    pub zone: String,
    /// The node raises its revision whenever it changes its address or zone.
    pub revision: u64,
    pub desired_state: DesiredState,
}

/// The desired state is what the operator has requested for a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DesiredState {
    Active,
    /// Its replicas are to move elsewhere.
    Draining,
    /// Its replicas are to move elsewhere, and then it is to be removed.
    Leaving,
}

/// A step is one change of placement. It is recorded before it begins, so that the meta group's
/// next leader can finish it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Removes a replica, adds one, or replaces one with another.
    Move {
        from: Option<ReplicaId>,
        to: Option<ReplicaId>,
        /// The move is to be undone, unless it has gone too far for that.
        abandon_requested: bool,
    },
    Split {
        child: GroupId,
    },
}

impl Step {
    /// Returns the replicas of `range` after this step. A new one takes the place of the old one.
    pub fn goal(self, range: &GroupRecord) -> Vec<ReplicaId> {
        let mut replica_ids = range.replicas.clone();
        if let Self::Move { from, to, .. } = self {
            match replica_ids.iter().position(|replica_id| Some(*replica_id) == from) {
                Some(place) => _ = replica_ids.splice(place..=place, to),
                None => replica_ids.extend(to),
            }
        }
        replica_ids
    }
}

impl Directory {
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    /// Returns the meta group, then the ranges in the order of their intervals.
    pub fn groups(&self) -> impl Iterator<Item = &GroupRecord> + Clone {
        [&self.meta].into_iter().chain(self.ranges.ranges())
    }

    pub fn group(&self, id: GroupId) -> Option<&GroupRecord> {
        self.groups().find(|group| group.id == id)
    }

    /// Returns the ID of the replica of `group` that `node` has or is being given.
    pub fn replica_id(&self, group: &GroupRecord, node: NodeId) -> Option<ReplicaId> {
        group.replica_id(node).or(match self.steps.get(&group.id) {
            Some(Step::Move { to, .. }) => to.filter(|replica_id| replica_id.node == node),
            _ => None,
        })
    }

    /// Returns the groups of which `node` has a replica, or is being given one.
    pub fn groups_of(&self, node: NodeId) -> impl Iterator<Item = &GroupRecord> + Clone {
        self.groups().filter(move |group| self.replica_id(group, node).is_some())
    }

    /// Returns a node's address or, if it is not listed, a name for it in messages.
    pub fn address(&self, id: NodeId) -> String {
        self.node(id).map_or_else(|| format!("node {id}"), |node| node.address.clone())
    }

    /// Whether a replica was certainly removed. One that is newer than this directory was not.
    pub fn is_replica_removed(&self, group: GroupId, replica_id: ReplicaId) -> bool {
        let is_pending_split =
            self.steps.values().any(|step| *step == Step::Split { child: group });
        self.phase != Phase::Recovering
            && group < self.next_ids.group
            && replica_id.serial < self.next_ids.serial
            && !is_pending_split
            && self.group(group).and_then(|group| self.replica_id(group, replica_id.node))
                != Some(replica_id)
    }

    /// Whether a recovery in progress excludes this node, whose replicas must then stay silent.
    pub fn is_excluded_from_recovery(&self, node: NodeId) -> bool {
        self.phase == Phase::Recovering && self.dead.contains(&node)
    }

    /// Applies a node's own report of its address and zone, and returns whether that was newer.
    pub fn update_node(&mut self, reported: &Node) -> bool {
        let is_outdated =
            |node: &&mut Node| node.id == reported.id && node.revision < reported.revision;
        let Some(node) = self.nodes.iter_mut().find(is_outdated) else { return false };
        *node = Node { desired_state: node.desired_state, ..reported.clone() };
        true
    }
}
