//! Keeps the local catalog current. The meta group's leader normally sends each change. A node that
//! it does not reach asks other nodes, including those at the `--join` addresses, so a whole
//! cluster can come back on new addresses.

use std::{sync::Arc, time::Duration};

use terse_protocol::edit::Edit;
use terse_runtime::{Backoff, task::idle};
use tokio::time::sleep;

use crate::store::Store;

/// A node that the meta group's leader has not polled for this long asks other nodes itself.
const POLL_TIMEOUT: Duration = Duration::from_secs(3);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));

/// Announces this node's address if it has changed, and fetches the catalog while nobody sends it.
pub(crate) async fn run_catalog_sync(store: &Store) -> Result<(), terse_raft::Error> {
    let local_catalog = &store.local_catalog;
    let (mut own, mut announced) = (local_catalog.own.clone(), local_catalog.own.revision == 0);
    let mut attempts = 0u32;
    loop {
        // A folder that was rolled back has forgotten its later addresses, and their revisions.
        if let Some(listed) = local_catalog.get().directory.node(own.id)
            && listed.revision >= own.revision
            && (&listed.address, &listed.zone) != (&own.address, &own.zone)
        {
            (own.revision, announced) = (listed.revision + 1, false);
            let mut catalog = Arc::unwrap_or_clone(local_catalog.get());
            catalog.directory.update_node(&own);
            store.update_catalog(catalog).await?;
        }
        let polled = local_catalog.was_polled_within(POLL_TIMEOUT);
        if polled && announced {
            attempts = 0;
            idle(sleep(POLL_TIMEOUT / 3)).await;
            continue;
        }
        let client = store.admin_client();
        client.refresh().await;
        if !announced {
            let announce = vec![Edit::UpdateNode(own.clone())];
            announced = client.edit_within(Duration::ZERO, None, announce).await.is_ok();
        }
        store.update_catalog(Arc::unwrap_or_clone(client.catalog())).await?;
        attempts = attempts.saturating_add(1);
        idle(sleep(BACKOFF.delay(attempts))).await;
    }
}

/// Brings the local copy of the registry up to date whenever the meta group's leader says to.
pub(crate) async fn run_registry_sync(store: &Store) -> Result<(), terse_raft::Error> {
    let mut source = store.local_catalog.registry_source.subscribe();
    loop {
        idle(source.changed()).await.expect("the store has the sender");
        let (client, node) = (store.admin_client(), *source.borrow_and_update());
        // The leader asks again in its next round.
        if node == store.id || client.refresh_registry_from(node).await.is_ok() {
            store.update_catalog(Arc::unwrap_or_clone(client.catalog())).await?;
        }
    }
}
