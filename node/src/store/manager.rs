//! Creates and deletes this node's replicas to match its stored directory.
//!
//! That directory is never replaced by an older one, and no `ReplicaId` is assigned twice. A
//! deleted replica is therefore never created again, and cannot vote a second time.
//!
//! All replicas share one key space. Each reserves its interval, and a new one is created only
//! where it overlaps none. So the child of a split is created empty only if its local parent will
//! not create it: because the parent is gone, or has skipped the split by installing a snapshot.

pub(crate) mod recovery;

use std::sync::Arc;

use terse_model::{GroupId, Interval};
use terse_protocol::{Catalog, Directory, GroupRecord, Phase, ReplicaId};
use terse_raft::{Error, KeyRange, LocalReplica, State};
use terse_runtime::task::{self, idle};
use terse_wire::codec;
use tokio::{
    sync::{Mutex, mpsc},
    task::JoinSet,
};

use crate::{
    replica::{
        Replica, initial,
        meta::Meta,
        range::{ProposalPermits, RangeReplica},
        summary::Summary,
    },
    storage::{ids, index::sweep},
    store::{Ranges, Store, campaign},
};

/// How many key ranges of deleted replicas may wait for the compaction that frees their disk space.
/// Any more are left to ordinary compaction.
const MAX_UNRECLAIMED: usize = 1024;

/// The manager starts, creates and deletes this node's replicas.
pub(crate) struct ReplicaManager {
    store: Arc<Store>,
    permits: ProposalPermits,
    /// The replicas' tasks. The lock is held while replicas are created or deleted.
    replica_tasks: Mutex<JoinSet<()>>,
    deleted: mpsc::Sender<KeyRange>,
}

fn intervals(local_replicas: &[LocalReplica]) -> Result<Vec<Interval>, Error> {
    let ranges = local_replicas.iter().filter(|local| local.group.0 != GroupId::META.0);
    ranges.map(|range| Ok(codec::decode::<Summary>(&range.summary)?.interval)).collect()
}

impl ReplicaManager {
    /// Starts the stored replicas.
    pub async fn start(store: Arc<Store>) -> Result<Self, Error> {
        let (deleted, mut unreclaimed) = mpsc::channel(MAX_UNRECLAIMED);
        let (mut replica_tasks, state) = (JoinSet::new(), store.state.clone());
        replica_tasks.spawn(task::run("reclaim", async move {
            while let Some(key_range) = idle(unreclaimed.recv()).await {
                let state = state.clone();
                tokio::task::spawn_blocking(move || state.reclaim(&key_range)).await.ok();
            }
        }));
        let replica_tasks = Mutex::new(replica_tasks);
        let manager = Self { store, permits: ProposalPermits::default(), replica_tasks, deleted };
        manager.reconcile().await?;
        Ok(manager)
    }

    /// Reconciles after each change, until the node has been removed and holds nothing more.
    pub async fn run(&self) -> Result<(), Error> {
        loop {
            idle(self.store.needs_reconcile.notified()).await;
            if self.reconcile().await?.directory.node(self.store.id).is_none() {
                return Ok(());
            }
        }
    }

    /// Runs blocking `work` on the local ranges' intervals, while no replica is created or deleted.
    pub async fn with_intervals<T: Send + 'static>(
        &self,
        work: impl FnOnce(&State, &[Interval]) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let _guard = self.replica_tasks.lock().await;
        self.store.state.run(|state| work(state, &intervals(&state.local_replicas()?)?)).await
    }

    /// Makes the local replicas match the local catalog, and returns that catalog.
    pub async fn reconcile(&self) -> Result<Arc<Catalog>, Error> {
        let mut replica_tasks = self.replica_tasks.lock().await;
        while replica_tasks.try_join_next().is_some() {}
        let catalog = self.store.local_catalog.get();
        if catalog.directory.is_excluded_from_recovery(self.store.id) {
            // A recovery in progress excludes this node. Its replicas must stop, or the excluded
            // nodes could form a second majority of a group.
            for Replica { group, .. } in self.store.replicas() {
                if let Some(replica) = self.unregister(group).await? {
                    self.store.host.suspend(&replica).await?;
                }
            }
            return Ok(catalog);
        }
        // A replica may split until the moment that it is deleted, so list them again afterwards.
        let kept = loop {
            let local_replicas = self.store.state.run(|state| state.local_replicas()).await?;
            let mut has_deleted = false;
            for local in &local_replicas {
                let (group, replica_id) = (GroupId(local.group.0), ids::replica_id(local.replica));
                // Even a removed replica is started, because only a running one can be deleted.
                self.start_replica(group, replica_id, &mut replica_tasks).await?;
                if catalog.directory.is_replica_removed(group, replica_id) {
                    self.delete(group).await?;
                    has_deleted = true;
                }
            }
            if !has_deleted {
                break local_replicas;
            }
        };
        for (group, replica_id) in self.missing(&catalog.directory, &kept)? {
            let empty = vec![initial::empty_replica(group, replica_id)];
            self.store.state.run(|state| state.store(Vec::new(), empty)).await?;
            self.start_replica(group.id, replica_id, &mut replica_tasks).await?;
            tracing::info!(group = %group.id, "made an empty replica");
        }
        Ok(catalog)
    }

    /// Returns the replicas that are assigned to this node, do not exist, and overlap no other.
    fn missing<'a>(
        &self,
        directory: &'a Directory,
        local_replicas: &[LocalReplica],
    ) -> Result<Vec<(&'a GroupRecord, ReplicaId)>, Error> {
        let intervals = intervals(local_replicas)?;
        let is_free = |wanted: Interval| intervals.iter().all(|owned| !owned.overlaps(wanted));
        let is_missing = |group: &&GroupRecord| {
            directory.phase != Phase::Recovering
                && local_replicas.iter().all(|local| local.group.0 != group.id.0)
                && (group.id == GroupId::META || is_free(group.interval))
        };
        let assigned = |group| Some((group, directory.replica_id(group, self.store.id)?));
        Ok(directory.groups().filter_map(assigned).filter(|(group, _)| is_missing(group)).collect())
    }

    /// Starts a stored replica, unless it is running.
    async fn start_replica(
        &self,
        group: GroupId,
        replica_id: ReplicaId,
        replica_tasks: &mut JoinSet<()>,
    ) -> Result<(), Error> {
        let store = &self.store;
        if store.replica(group).is_ok() {
            return Ok(());
        }
        let (state, id) = (store.state.clone(), ids::raft_replica(replica_id));
        let replica = if group == GroupId::META {
            let meta = Arc::new(Meta::start(&store.host, state, id).await?);
            store.meta.write().insert(meta).replica.clone()
        } else {
            let (permits, shrunk) = (self.permits.clone(), store.needs_reconcile.clone());
            let range = Arc::new(
                RangeReplica::start(&store.host, state, group, id, permits, shrunk).await?,
            );
            self.change_ranges(|ranges| ranges.insert(group, range.clone()));
            range.replica.clone()
        };
        replica_tasks.spawn(campaign::campaign_if_preferred(store.clone(), replica.clone()));
        let store = store.clone();
        replica_tasks.spawn(async move {
            if let Err(error) = task::try_run("elections", replica.follow_elections()).await {
                store.fail(error);
            }
        });
        Ok(())
    }

    /// Replaces the store's ranges with a changed copy. The caller holds `replica_tasks`.
    fn change_ranges<T>(&self, change: impl FnOnce(&mut Ranges) -> T) -> T {
        let mut ranges = Ranges::clone(&self.store.ranges.load());
        let result = change(&mut ranges);
        self.store.ranges.store(Arc::new(ranges));
        result
    }

    /// Removes a replica from the store, so that no call finds it, and returns it if there was one.
    async fn unregister(
        &self,
        group: GroupId,
    ) -> Result<Option<Arc<terse_raft::RaftReplica>>, Error> {
        let replica = if group == GroupId::META {
            self.store.meta.write().take().map(|meta| meta.replica.clone())
        } else {
            let Some(range) = self.change_ranges(|ranges| ranges.remove(&group)) else {
                return Ok(None);
            };
            let prepare_removal = move |state: &_| {
                range.machine.refuse_reads();
                // This has the range's entries removed from the node's shared index later.
                sweep::request(state)?;
                Ok(range.replica.clone())
            };
            Some(self.store.state.run(prepare_removal).await?)
        };
        // The replica no longer grants or waits for routers' leases.
        Ok(replica.inspect(|replica| replica.publisher.step_down()).map(|replica| replica.raft))
    }

    async fn delete(&self, group: GroupId) -> Result<(), Error> {
        if let Some(replica) = self.unregister(group).await? {
            for key_range in self.store.host.remove(&replica).await? {
                self.deleted.try_send(key_range).ok();
            }
            tracing::info!(%group, "deleted its replica, which the directory no longer lists");
        }
        Ok(())
    }
}
