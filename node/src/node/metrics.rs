//! A node's metrics.

use terse_admin::wall_clock;
use terse_model::{GroupId, Length, WallTime};
use terse_protocol::{DesiredState, report::ReplicaReport};

use crate::store::Store;

/// Registers the event metrics at zero, so that a rate over them includes the first event.
pub(crate) fn register() {
    for name in [
        "terse_raft_elections_total",
        "terse_snapshot_sent_bytes_total",
        "terse_snapshot_received_bytes_total",
        "terse_snapshots_installed_total",
        "terse_splits_total",
        "terse_moves_stalled_total",
        "terse_rollups_written_total",
        "terse_connections_refused_total",
    ] {
        metrics::counter!(name).increment(0);
    }
    for outcome in ["done", "abandoned"] {
        metrics::counter!("terse_moves_total", "outcome" => outcome).increment(0);
    }
    for kind in ["link", "note", "version"] {
        metrics::counter!("terse_cleaned_total", "kind" => kind).increment(0);
    }
    for name in ["terse_raft_commit_seconds", "terse_lease_wait_seconds"] {
        drop(metrics::histogram!(name));
    }
}

/// Sets every gauge from the node's current state.
pub(crate) fn publish(store: &Store) {
    let (report, catalog, replicas) = (store.report(), store.catalog(), store.replicas());
    let directory = &catalog.directory;
    let node = || store.id.to_string();
    let set = |name, value: u64| metrics::gauge!(name, "node" => node()).set(value as f64);
    let led = || report.replicas.iter().filter(|group| group.leads);
    let is_degraded = |group: &&ReplicaReport| {
        let voters = group.members.all_voters();
        let up_to_date = group.up_to_date.iter().filter(|replica| voters.contains(replica));
        up_to_date.count() < directory.policy.replicas.into()
    };
    let is_voter = |group: &&ReplicaReport| group.members.all_voters().contains(&group.replica_id);
    let leaderless = report.replicas.iter().filter(is_voter).filter(|it| {
        store.replica(it.group).is_ok_and(|replica| replica.raft.status().leader.is_none())
    });
    let leads_meta = led().any(|replica| replica.group == GroupId::META);

    set("terse_replicas", report.replicas.len() as u64);
    set("terse_leaders", led().count() as u64);
    set("terse_links", report.replicas.iter().map(|group| group.links).sum());
    let inboxes = store.ranges.load().values().map(|it| it.machine.summary().inbox_bytes).sum();
    set("terse_click_inbox_bytes", inboxes);
    set("terse_groups_leaderless", leaderless.count() as u64);
    set("terse_groups_degraded", led().filter(is_degraded).count() as u64);
    let holders = replicas.iter().map(|replica| replica.publisher.holders() as u64);
    set("terse_lease_holders", holders.max().unwrap_or(0));
    set("terse_disk_free_bytes", report.space.free);
    set("terse_disk_size_bytes", report.space.size);
    set("terse_disk_full", report.details.is_disk_full.into());
    set("terse_rolled_back", report.details.is_rolled_back.into());
    set("terse_peers_diverged", report.details.diverged.len() as u64);
    set("terse_cluster_version", directory.version.0.into());
    store.storage.gauges().into_iter().for_each(|(name, value)| set(name, value));

    set("terse_meta_leader", leads_meta.into());
    set("terse_ranges", directory.ranges.ranges().len() as u64);
    set("terse_moves_under_way", directory.steps.len() as u64);
    set("terse_placement_paused", directory.policy.paused.into());
    set("terse_replicas_wanted", directory.policy.replicas.into());
    let age = |at: WallTime| (wall_clock().0 - at.0).max(0) as f64 / 1000.0;
    metrics::gauge!("terse_backup_age_seconds", "node" => node())
        .set(directory.backed_up_at.map_or(f64::INFINITY, age));
    for length in Length::ALL {
        let gauge = |name| metrics::gauge!(name, "node" => node(), "length" => length.to_string());
        gauge("terse_ids_left").set(catalog.backed_up.counters.left(length) as f64);
        gauge("terse_ids_capacity").set(length.capacity() as f64);
    }

    // Only the meta group's leader polls the nodes, so the others report none.
    let unreachable = store.unreachable.lock();
    let state = |node: &terse_protocol::Node| match node.desired_state {
        _ if directory.dead.contains(&node.id) => "dead",
        _ if unreachable.contains(&node.id) => "down",
        DesiredState::Active => "up",
        DesiredState::Draining => "draining",
        DesiredState::Leaving => "leaving",
    };
    for name in ["up", "down", "dead", "draining", "leaving"] {
        let count = directory.nodes.iter().filter(|node| leads_meta && state(node) == name).count();
        metrics::gauge!("terse_nodes", "node" => node(), "state" => name).set(count as f64);
    }
}
