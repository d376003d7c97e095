//! Counts of visits. Each worker has its own, so that counting makes no cores contend.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Where a visit's answer came from. A visit that tried several codes counts as its costliest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Filter,
    Cache,
    Replica,
    Stale,
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Stats {
    visits: [AtomicU64; 4],
    pub failed_visits: AtomicU64,
    pub connections: AtomicU64,
}

impl Stats {
    pub fn count(&self, origin: Origin) {
        self.visits[origin as usize].fetch_add(1, Relaxed);
    }

    pub fn publish(workers: &[Self]) {
        let sum = |of: &dyn Fn(&Self) -> &AtomicU64| -> u64 {
            workers.iter().map(|stats| of(stats).load(Relaxed)).sum()
        };
        for (origin, name) in [
            (Origin::Filter, "filter"),
            (Origin::Cache, "cache"),
            (Origin::Replica, "replica"),
            (Origin::Stale, "stale"),
        ] {
            let visits = sum(&|stats| &stats.visits[origin as usize]);
            metrics::counter!("terse_visits_total", "source" => name).absolute(visits);
        }
        metrics::counter!("terse_visits_failed_total").absolute(sum(&|stats| &stats.failed_visits));
        metrics::gauge!("terse_http_connections").set(sum(&|stats| &stats.connections) as f64);
    }
}
