//! The error type of the operator's client.

use terse_model::GroupId;
use terse_protocol::{edit::EditError, message::RpcError};
use terse_wire::{CallOnceError, ClusterId};

/// The most ranges that a cluster may start with. Ten years of links need about a thousand.
pub(crate) const MAX_RANGES: u32 = 1024;

/// The reason why an operator's command failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the node at {address}: {cause}")]
    Unreachable { address: String, cause: CallOnceError },
    #[error("the node at {address} declined: {error}")]
    Declined { address: String, error: RpcError },
    #[error("{} has no leader in reach; see `terse cluster status`", name(*.0))]
    NoLeader(GroupId),
    #[error(transparent)]
    Refused(#[from] EditError),
    #[error(transparent)]
    TooManyRules(#[from] terse_model::TooManyRules),
    #[error("compacting needs {} MiB free on the node's disk, which has {}", needed >> 20, free >> 20)]
    NoRoomToCompact { free: u64, needed: u64 },
    #[error("no node is given")]
    NoNodes,
    #[error("{0} and {1} are the same node")]
    SameNode(String, String),
    #[error("two nodes advertise the address {0}")]
    SameAddress(String),
    #[error("--ranges must be from 1 to {max}, not {0}", max = MAX_RANGES)]
    Ranges(u32),
    #[error("--replicas must be from 1 to the number of nodes ({nodes}), not {replicas}")]
    Replicas { replicas: u8, nodes: usize },
    #[error(
        "the node at {member} belongs to another cluster ({cluster}), of which {other} is no part"
    )]
    OtherCluster { member: String, cluster: ClusterId, other: String },
    #[error("an unfinished `init` also named the node at {0}; name it again to finish")]
    Unfinished(String),
    #[error("the cluster is set up, but has not elected its leaders; see `terse cluster status`")]
    NoLeaders,
    #[error("the node at {0} belongs to no cluster yet; run `terse init`")]
    NotInitialized(String),
    #[error("the node at {0} is still starting its replicas; try again in a moment")]
    Starting(String),
    #[error("the node at {0} already belongs to a cluster; a restore needs empty nodes")]
    NotEmpty(String),
    #[error(
        "a backup is half restored on these nodes; run `terse restore` of it again to finish, or empty the nodes if it has grown since or --at gives another time"
    )]
    Restoring,
    #[error("a recovery is unfinished; run `terse cluster recover` again")]
    Recovering,
    #[error("the cluster has no node with the address or ID {0}")]
    NoSuchNode(String),
    #[error(
        "{} needs the node at {address} for its majority, since another replica is down or behind; \
         repair that first",
        name(*group)
    )]
    Needed { address: String, group: GroupId },
    #[error(
        "{} has a majority of its nodes in reach, and yet no leader; see their logs, and try again",
        name(*.0)
    )]
    Unsettled(GroupId),
    #[error("other nodes are out of reach now than when the loss was assessed; try again")]
    LossChanged,
    #[error("every node and router must run this release first: {}", .0.join("; "))]
    UpgradeHeldBack(Vec<String>),
}

fn name(group: GroupId) -> String {
    match group {
        GroupId::META => "the meta group".to_owned(),
        range => format!("range {range}"),
    }
}
