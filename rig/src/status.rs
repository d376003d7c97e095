//! The parts of `terse cluster status --json` that harnesses rely on.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Status {
    /// Every range has a leader and all its replicas, and placement has nothing left to do.
    pub settled: bool,
    pub nodes: Vec<NodeStatus>,
    pub ranges: Vec<RangeStatus>,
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
