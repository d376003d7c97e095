//! Restores to the meta group the ID grants and key revocations that a recovery or rollback lost.
//!
//! A router may be the only survivor that knows of them. A lost grant would let the miss filter
//! deny links that exist, and a lost revocation would make a key work again.

use std::{sync::Arc, time::Duration};

use terse_model::Length;
use terse_protocol::{Block, Counters, IdSet, message::Request};
use terse_runtime::task;
use tokio::time::sleep;

use super::NodeConnections;
use crate::clock;

const TIMEOUT: Duration = Duration::from_secs(6);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Returns the blocks of IDs that a router has `known` to be granted, and that `counters` lack.
pub(super) fn lost_grants(known: &[Arc<IdSet>], counters: &Counters) -> Vec<(Length, Block)> {
    let lost = |length: Length| {
        known[length.slot()].beyond(counters.granted(length)).map(move |block| (length, block))
    };
    Length::ALL.into_iter().flat_map(lost).collect()
}

/// Sends the queued changes to the meta group until it confirms them. It never returns.
pub(crate) async fn reinstate_lost_changes(nodes: &NodeConnections) {
    let (queue, meta) = (&nodes.cluster.lost_changes, &nodes.cluster.meta);
    let mut queued = queue.subscribe();
    loop {
        task::idle(queued.wait_for(|queue| !queue.is_empty())).await.ok();
        let lost = queue.borrow()[0].clone();
        let (blocks, keys) = (lost.granted.len(), lost.revoked.len());
        let request = Request::Reinstate(lost);
        if nodes.ask_leader::<()>(meta, &request, clock::now() + TIMEOUT).await.is_err() {
            sleep(RETRY_PAUSE).await;
            continue;
        }
        queue.send_modify(|queue| _ = queue.remove(0));
        tracing::warn!(blocks, keys, "gave the meta group grants and revocations that it had lost");
    }
}
