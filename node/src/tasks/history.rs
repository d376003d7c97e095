//! Removes the history that is older than `--keep-history`: past versions, and the changelogs of the
//! ranges that this node leads.

use rand::seq::SliceRandom;
use terse_admin::wall_clock;
use terse_model::WallTime;
use terse_protocol::admin::Call;
use terse_raft::{Error, State};
use terse_runtime::task::idle;
use tokio::time::sleep;

use super::gc;
use crate::{
    history::changelog,
    replica::range::Command,
    storage::{history_keys::Log, index},
    store::Store,
};

/// How many other nodes are tried for a second opinion on the time.
const WITNESSES: usize = 3;

pub(super) async fn run_trimming(store: &Store) -> Result<(), Error> {
    loop {
        idle(sleep(store.settings.cleanup_pause())).await;
        let mut ranges = store.led_ranges();
        ranges.retain(|_, range| range.machine.summary().clock.is_started());
        if ranges.is_empty() {
            continue;
        }
        let Some(now) = agreed_time(store).await else { continue };
        let cutoff = now - store.settings.keep_history;
        for range in ranges.values() {
            let first = range.machine.interval().first;
            for log in [Log::Links, Log::Touched] {
                let due =
                    move |state: &State| changelog::due(&state.snapshot(), log, first, cutoff, now);
                while let Some(last) = store.state.run(due).await?
                    && range.propose::<()>(Command::TrimChangelog((log, last))).await.is_ok()
                {
                }
            }
        }
        gc::clear(store, index::versions_replaced_before(cutoff), cutoff).await?;
    }
}

/// Returns the earlier of this node's time and another's. Removing history cannot be undone, so one
/// clock that is set ahead must not be enough.
async fn agreed_time(store: &Store) -> Option<WallTime> {
    let catalog = store.local_catalog.get();
    let mut others = Vec::from_iter(catalog.directory.nodes.iter().map(|node| node.id));
    others.retain(|node| *node != store.id && !catalog.directory.dead.contains(node));
    if others.is_empty() {
        return Some(wall_clock());
    }
    others.shuffle(&mut rand::rng());
    let client = store.admin_client();
    for node in others.into_iter().take(WITNESSES) {
        if let Ok(theirs) = client.call_node::<WallTime>(node, Call::Clock(())).await {
            return Some(theirs.min(wall_clock()));
        }
    }
    None
}
