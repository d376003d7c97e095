//! The shape of a cluster, and the flags of its servers.

use std::fmt;

use rand::Rng;
use terse_testkit::Launch;

use super::ServerId;

/// The workload writes about 3 KB per second, so ranges split throughout a run but stay under 100.
pub const SMALL_RANGE_BYTES: u64 = 36 << 10;

/// In bytes per second. A range then moves slowly enough for a fault to happen during the move.
const SLOW_MOVE_RATE: u64 = 48 << 10;

/// In seconds. The longer faults outlast the first value, and so cause rebuilds.
const DEAD_AFTER: [u64; 2] = [5, 10];

/// This is more than a small machine has cores, so that tasks are interrupted at any point.
const MANY_THREADS: usize = 4;

/// `Settings` describe the cluster of one run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub nodes: usize,
    pub routers: usize,
    pub ranges: usize,
    pub replicas: usize,
    /// The threads of each node and router, or `None` for the default.
    pub threads: Option<usize>,
    /// Uses little memory and simulated syncs, so that several clusters fit on one machine. Power
    /// cuts go by the shim's records, and lose the same bytes either way. Clicks are also flushed
    /// and rolled up so often that both happen during every fault.
    pub lightweight: bool,
    /// The Raft log is so short that a node which was down needs a snapshot.
    pub short_log: bool,
    /// Blocks have so few IDs that grants are under way during every fault.
    pub small_blocks: bool,
    /// The last router has no cache, so each of its visits to a link is a read.
    pub cacheless_router: bool,
    /// Routers go on serving for a while after SIGTERM, as they should behind a load balancer.
    pub stop_delay: bool,
    /// The cluster begins with the previous release, which keeps no history.
    pub previous_release: bool,
    pub planted_bug: Option<&'static str>,
    /// If set, a node counts as dead after this long. The nodes then also have zones, and ranges
    /// split early and move slowly.
    pub dead_after_seconds: Option<u64>,
}

impl Settings {
    /// Returns three nodes and two routers, with Terse's own defaults.
    pub fn standard() -> Self {
        Self { nodes: 3, routers: 2, ranges: 16, replicas: 3, ..Self::default() }
    }

    /// Returns a standard cluster that is lightweight, and has few ranges and small blocks.
    pub fn small() -> Self {
        let threads = Some(MANY_THREADS);
        Self { ranges: 4, threads, lightweight: true, small_blocks: true, ..Self::standard() }
    }

    pub fn draw(rng: &mut impl Rng, nodes: Option<usize>) -> Self {
        let nodes = nodes.unwrap_or(if rng.random_ratio(1, 3) { 5 } else { 3 });
        Self {
            nodes,
            routers: if rng.random_ratio(1, 4) { 3 } else { 2 },
            replicas: if rng.random_ratio(1, 3) { nodes } else { 3 },
            short_log: rng.random_ratio(3, 4),
            small_blocks: rng.random_ratio(3, 4),
            cacheless_router: rng.random_ratio(1, 2),
            threads: Some(if rng.random_ratio(1, 4) { 1 } else { MANY_THREADS }),
            ..Self::small()
        }
    }

    /// Draws the settings of a run that reshapes its cluster, which begins with one range.
    pub fn draw_for_reshaping(rng: &mut impl Rng, nodes: usize) -> Self {
        let dead_after_seconds = Some(DEAD_AFTER[rng.random_range(0..DEAD_AFTER.len())]);
        let drawn = Self::draw(rng, Some(nodes));
        Self { routers: 2, ranges: 1, replicas: 3, dead_after_seconds, ..drawn }
    }

    pub(super) fn adjust(&self, server: ServerId, mut launch: Launch) -> Launch {
        let flags: &[_] = match server {
            ServerId::Node(_) => &[
                (self.lightweight, "--memory", "64MiB"),
                (self.short_log, "--log-size", "16KiB"),
                (self.lightweight, "--rollup-every", "3s"),
                // Clock faults jump 30 days.
                (!self.previous_release, "--keep-history", "365d"),
            ],
            ServerId::Router(index) => &[
                (self.lightweight, "--click-flush", "300ms"),
                (self.stop_delay, "--stop-delay", "2s"),
                (self.small_blocks, "--max-id-block", "32"),
                (self.cacheless_router && index + 1 == self.routers, "--cache-size", "0"),
            ],
        };
        for (_, name, value) in flags.iter().filter(|(wanted, ..)| *wanted) {
            launch = launch.flag(name, value);
        }
        if let (ServerId::Node(_), Some(dead_after)) = (server, self.dead_after_seconds) {
            launch = launch.flag("--range-size", SMALL_RANGE_BYTES);
            launch = launch.flag("--move-rate", SLOW_MOVE_RATE);
            launch = launch.flag("--dead-after", format!("{dead_after}s"));
        }
        match self.planted_bug {
            Some(bug) => launch.env("TERSE_PLANTED_BUG", bug),
            None => launch,
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nodes, routers, ranges, replicas, .. } = self;
        let plural = if *ranges == 1 { "" } else { "s" };
        write!(f, "{nodes} nodes, {routers} routers, ")?;
        write!(f, "{ranges} range{plural} of {replicas} replicas")?;
        match self.threads {
            Some(1) => f.write_str(", 1 thread each")?,
            Some(threads) => write!(f, ", {threads} threads each")?,
            None => {}
        }
        let traits = [
            (self.short_log, "short logs"),
            (self.small_blocks, "small blocks"),
            (self.cacheless_router, "a router without a cache"),
        ];
        traits.iter().filter(|(has, _)| *has).try_for_each(|(_, name)| write!(f, ", {name}"))?;
        self.dead_after_seconds.map_or(Ok(()), |seconds| write!(f, ", dead after {seconds} s"))?;
        self.planted_bug.map_or(Ok(()), |bug| write!(f, ", the planted bug {bug}"))
    }
}
