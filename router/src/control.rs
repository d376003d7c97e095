//! The control thread: all that a router does besides serving requests.

use std::{net::TcpStream, sync::Arc, time::Duration};

use terse_model::Length;
use terse_wire::Credentials;
use tokio::{
    net::TcpListener,
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{
    cache::Cache,
    clicks::warm_cache,
    clock,
    cluster::{self, Cluster, Nodes},
    ports::Port,
    router::Shared,
};

/// A router that has found the cluster is ready once it has its leases, filters and first IDs, or
/// after this long: it is of use even while some range has no leader.
const WARM_UP: Duration = Duration::from_secs(5);

pub(crate) struct Control {
    pub shared: Arc<Shared>,
    pub credentials: Credentials,
    pub join: Vec<String>,
    pub cache_size: u64,
    pub filter_size: u64,
    pub max_id_block: u64,
    pub warm_links: usize,
}

impl Control {
    /// Keeps leases, rules, filters and ID blocks until `workers_ended`.
    pub async fn run(&self, workers_ended: impl Future<Output = ()>) {
        tokio::pin!(workers_ended);
        let (id, catalog) = tokio::select! {
            found = cluster::find(&self.credentials, &self.join) => found,
            () = &mut workers_ended => return,
        };
        let cluster =
            Arc::new(Cluster::new(id, catalog, self.credentials.clone(), self.cache_size));
        self.shared.cluster.set(cluster.clone()).ok();
        let nodes = Nodes::new(cluster.clone(), Cluster::on_push);
        let upkeep = async {
            tokio::join!(
                nodes.keep_dialled(),
                cluster::keep_leases(&nodes),
                cluster::keep_located(&nodes),
                cluster::keep_rules(&nodes),
                cluster::keep_filters(&nodes, self.filter_size),
                cluster::keep_in_touch(&cluster, &self.join),
                cluster.blocks.keep_stocked(&nodes, self.max_id_block),
                self.warm_up(&nodes),
            )
        };
        tokio::select! {
            _ = upkeep => {}
            () = workers_ended => cluster::give_up_leases(&nodes).await,
        }
    }

    async fn warm_up(&self, nodes: &Nodes) {
        let cluster = &nodes.cluster;
        let is_warm = || {
            let filtered = cluster.ranges.all().iter().all(|range| range.holder.filter_bytes() > 0);
            cluster.groups().iter().all(|group| group.is_leased(clock::now()))
                && cluster.is_current(clock::now())
                && (filtered || self.filter_size == 0)
                && cluster.blocks.has_ids(Length::DEFAULT)
        };
        let warm = async {
            while !is_warm() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(WARM_UP, warm).await.ok();
        // Without any rules it could redirect nobody.
        while cluster.rulebook.generation() == 0 {
            sleep(Duration::from_millis(10)).await;
        }
        warm_cache(nodes, self.warm_links.min(Cache::room(self.cache_size))).await;
        self.shared.ready.set(()).ok();
        tracing::info!(cluster = %cluster.id, "the router is ready");
    }
}

/// Deals out connections in turn. The kernel could do it by `SO_REUSEPORT`, but then a second
/// router started on the same port by mistake would get half of them.
pub(crate) async fn accept(
    listener: TcpListener,
    port: Port,
    workers: &[mpsc::Sender<(TcpStream, Port)>],
) {
    for worker in workers.iter().cycle() {
        match listener.accept().await.and_then(|(socket, _)| socket.into_std()) {
            Ok(socket) => _ = worker.send((socket, port)).await,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
