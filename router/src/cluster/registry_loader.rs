//! Fetches the registry whenever [the router's copy](super::registry_copy) is incomplete.

use std::time::Duration;

use terse_model::registry::shard::RegistryPart;
use terse_protocol::message::{ReadFrom, Request};
use terse_runtime::task;
use tokio::time::sleep;

use super::NodeConnections;

const PART_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// It never returns.
pub(crate) async fn run_registry_loader(nodes: &NodeConnections) {
    let (cluster, copy) = (&nodes.cluster, &nodes.cluster.registry);
    loop {
        task::idle(copy.wanted.notified()).await;
        while !copy.is_complete()
            && let Some(feed) = cluster.meta.lease.feed_cursor()
        {
            let ask = |digests| async move {
                let request =
                    Request::Registry((digests, Some(ReadFrom::Applied(feed.feed_index))));
                let replicas = cluster.meta.replicas_from_leader();
                nodes.ask_any::<RegistryPart>(replicas, &request, PART_TIMEOUT).await.ok_or(())
            };
            let restarts = copy.restarts();
            match copy.load_full().fetch(ask).await {
                Ok(registry) if copy.restarts() == restarts => cluster.install_registry(registry),
                _ => sleep(RETRY_PAUSE).await,
            }
        }
    }
}
