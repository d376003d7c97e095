//! The store: this node's replicas, and what it knows of the rest of its cluster.

pub(crate) mod campaign;
mod cold_start;
pub(crate) mod local_catalog;
pub(crate) mod manager;
mod routers;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock};
use terse_admin::AdminClient;
use terse_model::{GroupId, Interval, NodeId, Position};
use terse_protocol::{
    Catalog, Epoch, GroupRecord,
    message::RpcError,
    report::{DiskSpace, NodeReport, ReplicaReport, ReportDetails},
};
use terse_raft::{Host, State, Storage, blocking};
use terse_wire::{ClusterId, Credentials, Format, RELEASE};
use tokio::sync::{Notify, mpsc};

use crate::{
    config::Settings,
    error::Error,
    replica::{ReadError, Replica, meta::Meta, range::RangeReplica, summary::Summary},
    storage::{DataDir, FormatFile, ids},
    store::{cold_start::IdCounterGuard, local_catalog::LocalCatalog, routers::Routers},
};

/// The running replicas of ranges. The map is replaced as a whole, so that a read takes no lock.
pub(crate) type Ranges = BTreeMap<GroupId, Arc<RangeReplica>>;

/// The state that tasks and RPC handlers share once the node belongs to a cluster.
pub(crate) struct Store {
    pub id: NodeId,
    pub cluster: ClusterId,
    pub settings: Arc<Settings>,
    /// These credentials name this node, and let peers detect a rollback of its data folder.
    pub credentials: Credentials,
    pub storage: Storage,
    pub state: Arc<State>,
    pub format: Arc<FormatFile>,
    pub host: Arc<Host>,
    pub local_catalog: LocalCatalog,
    /// Only the [`ReplicaManager`](manager::ReplicaManager) changes `meta` and `ranges`.
    pub meta: RwLock<Option<Arc<Meta>>>,
    pub ranges: ArcSwap<Ranges>,
    /// It is notified when the local replicas may no longer match the directory.
    pub needs_reconcile: Arc<Notify>,
    /// While this node leads the meta group, the nodes that do not answer it.
    pub unreachable: Mutex<BTreeSet<NodeId>>,
    /// While this node leads the meta group, the nodes to which a move has lately stalled.
    pub avoided: Mutex<BTreeSet<NodeId>>,
    pub id_counters: IdCounterGuard,
    pub routers: Routers,
    started: Instant,
    failures: mpsc::Sender<terse_raft::Error>,
}

impl Store {
    /// Opens the store without starting its replicas. `is_new` says that the node joined its
    /// cluster in this process.
    pub async fn open(
        data_dir: &DataDir,
        settings: Arc<Settings>,
        credentials: Credentials,
        failures: mpsc::Sender<terse_raft::Error>,
        is_new: bool,
    ) -> Result<Self, Error> {
        let (cluster, id) = data_dir.membership().expect("the node belongs to a cluster");
        let (storage, format) = (data_dir.storage.clone(), data_dir.format.clone());
        let host = Host::open(storage.clone(), credentials.clone(), cluster, settings.limits);
        let host = Arc::new(host.await?);
        let local_catalog =
            LocalCatalog::load(id, storage.clone(), host.clone(), &settings).await?;
        let (meta, ranges, needs_reconcile, unreachable, avoided, routers) = Default::default();
        Ok(Self {
            id_counters: IdCounterGuard::new(is_new, storage.rollbacks.saved_at()),
            started: Instant::now(),
            state: storage.state.clone(),
            id,
            cluster,
            settings,
            credentials,
            storage,
            format,
            host,
            local_catalog,
            meta,
            ranges,
            needs_reconcile,
            unreachable,
            avoided,
            routers,
            failures,
        })
    }

    /// Runs a blocking `read` for a caller.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> Result<T, ReadError> + Send + 'static,
    ) -> Result<T, RpcError> {
        let read = blocking(move || Ok(read())).await.map_err(|error| self.fail(error))?;
        read.map_err(|error| self.fail(error))
    }

    /// Returns what to tell the caller. An error of the storage also stops the whole node, since
    /// all ranges share the database.
    pub fn fail(&self, error: impl Into<ReadError>) -> RpcError {
        match error.into() {
            ReadError::Refused(error) => error,
            ReadError::Storage(error) => {
                self.failures.try_send(error).ok();
                RpcError::Broken
            }
        }
    }

    pub fn is_rolled_back(&self) -> bool {
        self.storage.rollbacks.rollback().is_some()
    }

    pub fn meta(&self) -> Result<Arc<Meta>, RpcError> {
        self.meta.read().clone().ok_or(RpcError::NoReplica)
    }

    pub fn range(&self, id: GroupId) -> Result<Arc<RangeReplica>, RpcError> {
        self.ranges.load().get(&id).cloned().ok_or(RpcError::NoReplica)
    }

    /// Returns the ranges that this node believes it leads.
    pub fn led_ranges(&self) -> Ranges {
        let ranges = self.ranges.load();
        let led = ranges.iter().filter(|(_, range)| range.replica.raft.leading().is_ok());
        led.map(|(id, range)| (*id, range.clone())).collect()
    }

    pub fn replica(&self, group: GroupId) -> Result<Replica, RpcError> {
        Ok(match group {
            GroupId::META => self.meta()?.replica.clone(),
            range => self.range(range)?.replica.clone(),
        })
    }

    pub fn replicas(&self) -> Vec<Replica> {
        let meta = self.meta().map(|meta| meta.replica.clone());
        let ranges = self.ranges.load();
        meta.into_iter().chain(ranges.values().map(|range| range.replica.clone())).collect()
    }

    /// Returns the newest catalog that this node has, without asking another.
    pub fn catalog(&self) -> Catalog {
        let mut catalog = Arc::unwrap_or_clone(self.local_catalog.get());
        if let Ok(applied) = self.meta().and_then(|meta| meta.catalog()) {
            catalog.merge(Arc::unwrap_or_clone(applied));
        }
        catalog
    }

    pub fn admin_client(&self) -> AdminClient {
        let Settings { credentials, join, .. } = &*self.settings;
        AdminClient::new(credentials.clone(), self.cluster, join, self.catalog())
    }

    /// Stores whatever is newer in `catalog`, and has the replicas reconciled with it.
    pub async fn update_catalog(&self, catalog: Catalog) -> Result<(), terse_raft::Error> {
        self.format.raise(catalog.directory.version).await?;
        if self.local_catalog.update(catalog).await? {
            self.needs_reconcile.notify_one();
        }
        Ok(())
    }

    /// Returns the range that owns `position`, as the local replica knows it.
    pub fn locate(&self, position: Position) -> Result<GroupRecord, RpcError> {
        let describe = |(id, range): (&GroupId, &Arc<RangeReplica>)| {
            let interval = range.machine.interval();
            (interval.contains(position) && !range.machine.is_empty()).then(|| {
                let (group, epoch) = (&range.replica.raft, Epoch::default());
                let voters = ids::members(group.membership().1).all_voters();
                let mut replicas = Vec::from_iter(voters);
                let leader = group.status().leader.map(ids::replica_id);
                replicas.sort_by_key(|replica_id| Some(*replica_id) != leader);
                GroupRecord { id: *id, interval, epoch, replicas }
            })
        };
        self.ranges.load().iter().find_map(describe).ok_or(RpcError::NoReplica)
    }

    pub fn report(&self) -> NodeReport {
        let meta = self.meta().map(|meta| {
            let summary = meta.catalog().ok().map(|_| Summary::empty(Interval::RING));
            report(&meta.replica, summary)
        });
        let ranges = self.ranges.load();
        let ranges = ranges.values().map(|range| {
            let summary = (!range.machine.is_empty()).then(|| range.machine.summary());
            report(&range.replica, summary)
        });
        let space = self.storage.disk.space();
        NodeReport {
            node: self.id,
            epoch: self.local_catalog.get().directory.epoch,
            stored_bytes: self.storage.state_bytes(),
            space: DiskSpace { free: space.free, size: space.size },
            cluster_settings: self.settings.cluster_settings,
            replicas: meta.into_iter().chain(ranges).collect(),
            details: ReportDetails {
                release: Some(RELEASE.to_owned()),
                format: Format::NEWEST,
                uptime: Some(self.started.elapsed()),
                routers: self.routers.all(),
                is_disk_full: self.storage.disk.is_full(),
                is_rolled_back: self.is_rolled_back(),
                diverged: self.storage.rollbacks.diverged().into_iter().map(NodeId).collect(),
                snapshot_progress: self.host.snapshot_progress(),
                avoided: self.avoided.lock().clone(),
                registry: self.local_catalog.get().backed_up.registry.revision(),
            },
        }
    }
}

fn report(replica: &Replica, summary: Option<Summary>) -> ReplicaReport {
    let (status, (members_since, members)) = (replica.raft.status(), replica.raft.membership());
    ReplicaReport {
        group: replica.group,
        replica_id: replica.replica_id(),
        interval: summary.map(|summary| summary.interval),
        leads: status.leader == Some(replica.raft.id()),
        up_to_date: status.up_to_date.into_iter().map(ids::replica_id).collect(),
        members: ids::members(members),
        members_since: members_since.map(ids::log_id),
        last_entry: replica.raft.last_entry().map(ids::log_id),
        links: summary.map_or(0, |summary| summary.links),
        bytes: summary.map_or(0, |summary| summary.bytes),
    }
}
