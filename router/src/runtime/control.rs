//! The control thread, which runs the tasks that maintain the `Cluster`.

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::future::{OptionFuture, join};
use terse_model::Length;
use terse_runtime::task;
use terse_wire::Credentials;
use tokio::time::sleep;

use super::probe::Probe;
use crate::{
    clock,
    cluster::{self, Cache, Cluster, NodeConnections},
    links::warm_cache,
};

/// A router that has found the cluster is ready once it has its leases, filters and first IDs, or
/// after this long: it is of use even while some range has no leader.
const WARM_UP: Duration = Duration::from_secs(5);

/// The control thread's settings, and the state that it publishes to the other threads.
pub(crate) struct Control {
    pub probe: Probe,
    pub credentials: Credentials,
    pub join: Vec<String>,
    pub cache_size: u64,
    pub filter_size: u64,
    pub max_id_block: u64,
    pub warm_links: usize,
}

impl Control {
    /// Maintains leases, rules, filters and ID blocks until `workers_ended`.
    pub async fn run(&self, workers_ended: impl Future<Output = ()>) {
        tokio::pin!(workers_ended);
        let mut nodes = tokio::select! {
            nodes = self.connect(None) => nodes,
            () = &mut workers_ended => return,
        };
        self.probe.cluster.set(nodes.cluster.clone());
        // The requests under way go on with the former cluster until its successor can serve.
        let mut former_upkeep = None;
        loop {
            let mut upkeep = Box::pin(self.upkeep(nodes.clone()));
            let take_over = async {
                tokio::select! {
                    () = self.wait_until_warm(&nodes.cluster) => {}
                    Some(()) = OptionFuture::from(former_upkeep.as_mut()) => {}
                }
                self.probe.cluster.set(nodes.cluster.clone());
                former_upkeep = None;
                warm_cache(&nodes, self.warm_links.min(Cache::capacity(self.cache_size))).await;
                self.probe.readiness.ready.set(()).ok();
                tracing::info!(cluster = %nodes.cluster.id, "the router is ready");
                pending::<()>().await;
            };
            let successor = async {
                let node = *nodes.cluster.rollbacks.rolled_back.wait().await;
                tracing::warn!(
                    node,
                    "the node was rolled back, so the router drops its cache, filters and ID blocks"
                );
                self.connect(Some(&nodes.cluster)).await
            };
            let successor = tokio::select! {
                successor = successor => Some(successor),
                () = &mut workers_ended => None,
                _ = join(&mut upkeep, take_over) => None,
            };
            let Some(successor) = successor else {
                drop(upkeep);
                return cluster::release_leases(&nodes).await;
            };
            successor.cluster.inherit(&nodes.cluster);
            nodes = successor;
            former_upkeep = former_upkeep.or(Some(upkeep));
        }
    }

    async fn connect(&self, former: Option<&Cluster>) -> Arc<NodeConnections> {
        let known = former.iter().flat_map(|former| former.nodes.all());
        let known = known.map(|node| node.address.borrow().clone());
        let addresses: Vec<_> = self.join.iter().cloned().chain(known).collect();
        let (id, catalog) =
            cluster::find(&self.credentials, &addresses, former.map(|it| it.id)).await;
        let cluster = Cluster::new(id, catalog, self.credentials.clone(), self.cache_size);
        Arc::new(NodeConnections::new(Arc::new(cluster), Cluster::on_push))
    }

    /// Runs the background tasks of one `Cluster`. It never returns.
    async fn upkeep(&self, nodes: Arc<NodeConnections>) {
        tokio::join!(
            nodes.run_dialer(),
            cluster::run_lease_renewal(&nodes),
            task::run("split_discovery", cluster::run_split_discovery(&nodes)),
            task::run("registry_loader", cluster::run_registry_loader(&nodes)),
            task::run("rule_loader", cluster::run_rule_loader(&nodes)),
            task::run("filter_loader", cluster::run_filter_loader(&nodes, self.filter_size)),
            task::run("discovery", cluster::run_discovery(&nodes.cluster, &self.join)),
            task::run("lost_changes", cluster::reinstate_lost_changes(&nodes)),
            nodes.cluster.blocks.run_refill(&nodes, self.max_id_block),
        );
    }

    async fn wait_until_warm(&self, cluster: &Cluster) {
        let is_warm = || {
            let filtered = cluster.ranges.all().iter().all(|range| range.lease.filter_bytes() > 0);
            cluster.groups().iter().all(|group| group.is_leased(clock::now()))
                && cluster.has_fresh_catalog(clock::now())
                && (filtered || self.filter_size == 0)
                && cluster.blocks.has_ids(Length::DEFAULT)
                && cluster.lost_changes.borrow().is_empty()
        };
        let deadline = clock::now() + WARM_UP;
        // Without the rules, the router could not redirect any visit, so they have no deadline.
        while !cluster.rule_cache.is_loaded() || (!is_warm() && clock::now() < deadline) {
            sleep(Duration::from_millis(10)).await;
        }
    }
}
