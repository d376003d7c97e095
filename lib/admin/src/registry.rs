//! Copies the registry, which is too large to travel with the catalog, from a cluster.

use std::time::Duration;

use futures_util::future::join_all;
use terse_model::{Format, NodeId, registry::shard::RegistryPart};
use terse_protocol::{admin::Call, message::ReadFrom, report::NodeReport};
use tokio::time::timeout;

use crate::{AdminClient, Error, client::REPORT};

/// How long a node may take to say which revision it has.
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);

impl AdminClient {
    /// Makes [`Self::catalog`] hold the meta group's whole state as of now, with its registry.
    pub async fn read_whole_catalog(&self, max_wait: Duration) -> Result<(), Error> {
        self.edit_within(max_wait, None, Vec::new()).await?;
        if self.catalog().directory.version > Format::FIRST {
            let ask = |digests| async move {
                let call = Call::Registry((digests, Some(ReadFrom::Leader)));
                self.call_meta::<RegistryPart>(max_wait, &call).await
            };
            // It is not merged, since the leader's is the true one even after a rollback.
            self.set_registry(self.catalog().backed_up.registry.fetch(ask).await?);
        }
        Ok(())
    }

    /// Merges in one node's copy of the registry. It needs no quorum.
    pub async fn refresh_registry_from(&self, node: NodeId) -> Result<(), Error> {
        let ask = |digests| self.call_node(node, Call::Registry((digests, None)));
        let registry = self.catalog().backed_up.registry.fetch(ask).await?;
        if registry.revision() > self.catalog().backed_up.registry.revision() {
            self.set_registry(registry);
        }
        Ok(())
    }

    /// Merges in the newest copy of the registry that any reachable node has.
    pub async fn refresh_registry(&self) -> Result<(), Error> {
        let catalog = self.catalog();
        let ask = |node| timeout(REPORT_TIMEOUT, self.call_node::<NodeReport>(node, REPORT));
        let reports = join_all(catalog.directory.nodes.iter().map(|node| ask(node.id))).await;
        match reports.into_iter().flatten().flatten().max_by_key(|report| report.details.registry) {
            Some(newest) if newest.details.registry > catalog.backed_up.registry.revision() => {
                self.refresh_registry_from(newest.node).await
            }
            _ => Ok(()),
        }
    }
}
