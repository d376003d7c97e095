//! The parts of `terse cluster status --json` and `verify --json` that harnesses rely on.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Status {
    /// Every range has a leader and all its replicas, and placement has nothing left to do.
    pub settled: bool,
    /// Why it is not settled.
    pub problems: Vec<String>,
    pub nodes: Vec<NodeStatus>,
    pub meta: RangeStatus,
    pub ranges: Vec<RangeStatus>,
}

impl Status {
    /// The meta group, then the ranges.
    pub fn groups(&self) -> impl Iterator<Item = &RangeStatus> {
        std::iter::once(&self.meta).chain(&self.ranges)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct NodeStatus {
    pub addr: String,
    pub state: String,
    pub replicas: usize,
    pub leaders: usize,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct RangeStatus {
    pub leader: Option<String>,
    pub replicas: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Comparison {
    pub identical: bool,
    pub groups: Vec<GroupDigests>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct GroupDigests {
    pub id: u64,
    /// Without those that are down.
    pub replicas: Vec<ReplicaDigest>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct ReplicaDigest {
    pub addr: String,
    pub index: u64,
    pub digest: String,
}
