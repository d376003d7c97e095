//! The background tasks. Each reports its state under its name in the metric `terse_task_state`.

mod catalog;
mod disk;
mod gc;
mod history;
mod index_sweep;
pub(crate) mod join;
pub(crate) mod leadership;
mod link_counts;
mod placement;
pub(crate) mod rollback;
mod rollups;

use terse_runtime::task::{self, try_run};

use crate::{
    error::Error,
    store::{Store, manager::ReplicaManager},
};

/// Runs the periodic tasks until the node is removed from its cluster, or one of them fails.
pub(crate) async fn run(store: &Store, manager: &ReplicaManager) -> Result<(), Error> {
    tokio::select! {
        ended = try_run("reconcile", manager.run()) => ended?,
        failed = try_run("catalog_sync", catalog::run_catalog_sync(store)) => failed?,
        failed = try_run("registry_sync", Box::pin(catalog::run_registry_sync(store))) => failed?,
        failed = try_run("rollback_repair", rollback::run_repairs(store, manager)) => failed?,
        failed = try_run("flush", disk::run_flushes(&store.storage)) => failed?,
        failed = try_run("disk_check", disk::run_disk_checks(&store.storage)) => failed?,
        failed = try_run("gc", gc::run_gc(store)) => failed?,
        failed = try_run("history_trim", Box::pin(history::run_trimming(store))) => failed?,
        failed = try_run("click_rollups", Box::pin(rollups::run_rollups(store))) => failed?,
        failed = try_run("click_pruning", rollups::run_pruning(store)) => failed?,
        failed = try_run("index_sweep", index_sweep::run_index_sweep(store, manager)) => failed?,
        () = task::run("link_counting", link_counts::run_link_counting(store)) => {}
        () = task::run("leader_balance", leadership::balance_leaders(store)) => {}
        () = task::run("placement", placement::run_placement(store)) => {}
    }
    Ok(())
}
