//! A node's settings.

use std::{net::TcpListener, num::NonZeroUsize, path::PathBuf, time::Duration};

use terse_model::WallTime;
use terse_protocol::{clicks::Retention, report::ClusterSettings};
use terse_raft::Limits;
use terse_wire::{Credentials, Secret};

/// Everything that [`Node::start`](crate::Node::start) needs.
pub struct Config {
    pub data: PathBuf,
    pub listener: TcpListener,
    /// The address at which other processes reach the listener.
    pub advertise: String,
    pub zone: String,
    /// Other nodes' addresses, used to join their cluster and to find it again at new addresses.
    pub join: Vec<String>,
    pub secret: Secret,
    /// The node's total memory budget, in bytes.
    pub memory: u64,
    /// The threads that run sockets and consensus, and read what is in memory.
    pub threads: NonZeroUsize,
    /// Each replica keeps between this and twice this many bytes of its Raft log.
    pub log_size: u64,
    /// The most bytes of snapshots that the node sends per second.
    pub move_rate: u64,
    pub cluster_settings: ClusterSettings,
    /// How long after its expiry a link becomes a tombstone. `None` keeps it for ever.
    pub keep_expired: Option<Duration>,
    /// How long past versions, deleted links and the changelog are kept.
    pub keep_history: Duration,
    pub clicks: ClickSettings,
}

/// How clicks are rolled up and kept. Each range follows the settings of its current leader.
#[derive(Clone, Copy, Debug)]
pub struct ClickSettings {
    /// How long clicks may wait in the inbox before they are rolled up.
    pub rollup_every: Duration,
    pub keep_hours: Duration,
    pub keep_days: Duration,
}

impl ClickSettings {
    pub(crate) fn retention(&self, now: WallTime) -> Retention {
        Retention::at(now, self.keep_hours, self.keep_days)
    }
}

/// The part of the [`Config`] that the running node keeps.
pub(crate) struct Settings {
    pub advertise: String,
    pub zone: String,
    pub join: Vec<String>,
    pub credentials: Credentials,
    pub limits: Limits,
    pub cluster_settings: ClusterSettings,
    pub keep_expired: Option<Duration>,
    pub keep_history: Duration,
    pub clicks: ClickSettings,
}

impl Settings {
    /// Returns the pause between rounds of removing what is no longer kept.
    pub fn cleanup_pause(&self) -> Duration {
        let shortest = self.keep_expired.unwrap_or(Duration::MAX).min(self.keep_history);
        shortest.clamp(Duration::from_secs(1), Duration::from_secs(30))
    }
}
