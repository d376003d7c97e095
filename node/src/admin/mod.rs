//! What an operator asks of nodes directly, with the cluster's secret.

mod init;
pub(crate) mod protocol;
mod status;
mod verify;

pub use init::{InitOptions, Initialized, init};
pub use protocol::AskError;
pub use status::{GroupStatus, NodeState, NodeStatus, RangeStatus, Status, status};
use terse_wire::ClusterId;
pub use verify::{GroupDigests, ReplicaDigest, SilentReplica, Verification, verify};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the node at {address}: {cause}")]
    Unreachable { address: String, cause: AskError },
    #[error("no node is given")]
    NoNodes,
    #[error("{0} and {1} are the same node")]
    SameNode(String, String),
    #[error("two nodes advertise the address {0}")]
    SameAddress(String),
    #[error("--ranges must be from 1 to {max}, not {0}", max = init::MAX_RANGES)]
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
}
