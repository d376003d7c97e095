//! This node's copy of the catalog, which says where the other nodes are and which replicas belong
//! here. It is stored, because the meta group cannot work until its members have found each other.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use terse_model::NodeId;
use terse_protocol::{Catalog, Node};
use terse_raft::{Host, State, Storage};
use terse_wire::codec;
use tokio::{sync::watch, time::Instant};

use crate::{
    config::Settings,
    error::Error,
    storage::{
        keys,
        registry::{self, StoredRegistry},
    },
};

/// The newest catalog that this node has heard of.
pub(crate) struct LocalCatalog {
    /// This node's entry, with the address and zone that it was started with.
    pub own: Node,
    /// The node that has lately said that it has a newer registry.
    pub registry_source: watch::Sender<NodeId>,
    catalog: Mutex<Arc<Catalog>>,
    /// Held from reading the catalog until a newer one is stored.
    updating: tokio::sync::Mutex<()>,
    polled: Mutex<Option<Instant>>,
    storage: Storage,
    host: Arc<Host>,
}

impl LocalCatalog {
    pub async fn load(
        id: NodeId,
        storage: Storage,
        host: Arc<Host>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let mut catalog = storage.state.run(read).await?;
        let former = catalog.directory.node(id).ok_or(Error::Removed)?;
        let (address, zone) = (settings.advertise.clone(), settings.zone.clone());
        let mut own = Node { address, zone, ..former.clone() };
        own.revision += u64::from(own != *former);
        let (registry_source, updating, polled) = Default::default();
        let stored = Mutex::new(Arc::new(catalog.clone()));
        let local_catalog =
            Self { own, registry_source, catalog: stored, updating, polled, storage, host };
        catalog.directory.update_node(&local_catalog.own);
        local_catalog.update_host(&catalog);
        local_catalog.update(catalog).await?;
        Ok(local_catalog)
    }

    pub fn get(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    /// Records whether the meta group's leader is in contact.
    pub fn set_polled(&self, polled: bool) {
        *self.polled.lock() = polled.then(Instant::now);
    }

    pub fn was_polled_within(&self, period: Duration) -> bool {
        self.polled.lock().is_some_and(|at| at.elapsed() < period)
    }

    /// Merges in a newer catalog, stores it before it is seen, and returns whether it changed.
    pub async fn update(&self, newer: Catalog) -> Result<bool, terse_raft::Error> {
        let _guard = self.updating.lock().await;
        let mut catalog = Arc::unwrap_or_clone(self.get());
        catalog.merge(newer);
        if catalog == *self.get() {
            return Ok(false);
        }
        let (catalog, stored) = (Arc::new(catalog), self.get());
        let new = catalog.clone();
        let store = move |state: &State| state.store(records(&new, Some(&stored)), vec![]);
        self.storage.state.run(store).await?;
        self.update_host(&catalog);
        *self.catalog.lock() = catalog;
        Ok(true)
    }

    fn update_host(&self, catalog: &Catalog) {
        let nodes = catalog.directory.nodes.iter();
        self.host.set_addresses(nodes.map(|node| (node.id.0, node.address.clone())).collect());
        // A rolled-back copy may not list a node yet, which does not mean that the node has left.
        let directory = &catalog.directory;
        let has_left = |id| id < directory.next_ids.node && directory.node(id).is_none();
        self.storage.rollbacks.forget_peers(|id| has_left(NodeId(id)));
    }
}

/// Returns the keys and values that replace `stored`, if anything is stored yet, with `catalog`.
pub(crate) fn records(catalog: &Catalog, stored: Option<&Catalog>) -> Vec<(Vec<u8>, Vec<u8>)> {
    let stored = stored.map(|stored| &*stored.backed_up.registry);
    let registry = StoredRegistry::LOCAL.records(&catalog.backed_up.registry, stored);
    let rest = (keys::LOCAL_CATALOG.to_vec(), codec::encode(catalog));
    registry::to_store(registry).chain([rest]).collect()
}

fn read(state: &State) -> Result<Catalog, terse_raft::Error> {
    let catalog = state.get::<Catalog>(keys::LOCAL_CATALOG)?;
    let mut catalog = catalog.ok_or(terse_raft::Error::Damaged("the list of nodes is gone"))?;
    catalog.backed_up.registry = StoredRegistry::LOCAL.read(state, catalog.backed_up.registry)?;
    Ok(catalog)
}
