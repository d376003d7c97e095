//! The node's part in a recovery: forcing one surviving replica to become a new group. The
//! `recover` module of `terse-admin` explains the whole procedure.

use std::sync::Arc;

use terse_model::{Format, GroupId, Index, KeyHash, Position, registry::Revision};
use terse_protocol::{Catalog, Directory, ReplicaId, message::RpcError, report::ERA_ENTRIES};
use terse_raft::{Error, NewReplica};
use terse_wire::codec;

use super::ReplicaManager;
use crate::{
    replica::{initial, meta, range},
    storage::ids,
    store::Store,
};

/// Completes the catalog of a new meta group, which has come without its registry.
pub(crate) async fn with_newest_registry(
    store: &Store,
    mut catalog: Catalog,
    revoked: &[KeyHash],
) -> Result<Catalog, RpcError> {
    if catalog.directory.version == Format::FIRST {
        return Ok(catalog);
    }
    let client = store.admin_client();
    client.refresh().await;
    client.refresh_registry().await.map_err(|_| RpcError::NotReady)?;
    catalog.backed_up.registry = client.catalog().backed_up.registry.clone();
    let registry = Arc::make_mut(&mut catalog.backed_up.registry);
    // With no domains, their links would resolve on the default domain.
    if registry.revision() == Revision::ABSENT {
        return Err(RpcError::NotReady);
    }
    registry.begin_era(catalog.directory.epoch.era, catalog.directory.version);
    registry.revoke(revoked);
    Ok(catalog)
}

impl ReplicaManager {
    /// Makes the local replica of `range` a group of its own, which owns nothing after `last`.
    pub async fn force_new_range(&self, range: GroupId, last: Position) -> Result<(), Error> {
        let guard = self.replica_tasks.lock().await;
        let (id, index) = self.recovered_start(&self.store.local_catalog.get().directory);
        let is_done = self.store.replica(range).is_ok_and(|replica| replica.replica_id() == id);
        if !is_done && let Some(replica) = self.unregister(range).await? {
            let command = codec::encode(&range::Command::ForceNewRange { last }).into();
            let voter = ids::raft_replica(id);
            self.store.host.force_new_group(&replica, voter, index.0, command).await?;
            tracing::warn!(%range, "its replica is now the range's only one");
        }
        drop(guard);
        self.start_recovered(range).await
    }

    /// Makes a meta group of this node alone, which holds `catalog`.
    pub async fn force_new_meta(&self, mut catalog: Catalog) -> Result<(), Error> {
        let guard = self.replica_tasks.lock().await;
        if catalog.directory.epoch <= self.store.local_catalog.get().directory.epoch {
            return Ok(());
        }
        let (replica_id, index) = self.recovered_start(&catalog.directory);
        let group = &mut catalog.directory.meta;
        (group.replicas, group.epoch) = (vec![replica_id], catalog.directory.epoch);
        // The rules are in no catalog, so they survive only in a replica here.
        let (rules, copy) = self.store.state.run(meta::rules::save).await?;
        let summary =
            meta::Summary { last_change: index, rules: rules.len() as u64, ..Default::default() };
        let mut records = meta::records(&catalog);
        records.extend(rules.iter().map(meta::rules::record));
        let seed = NewReplica {
            start: Some((index.0, vec![ids::raft_replica(replica_id)])),
            summary: codec::encode(&summary),
            ..initial::empty_replica(&catalog.directory.meta, replica_id)
        };
        // The catalog is stored first, since the replica to be deleted may hold its only copy.
        self.store.update_catalog(catalog.clone()).await?;
        self.delete(GroupId::META).await?;
        self.store.state.run(|state| state.store(records, vec![seed])).await?;
        self.store.state.run(move |state| state.discard(&copy)).await?;
        tracing::warn!("it now holds the meta group's only replica");
        drop(guard);
        self.start_recovered(GroupId::META).await
    }

    async fn start_recovered(&self, group: GroupId) -> Result<(), Error> {
        self.reconcile().await?;
        if let Ok(replica) = self.store.replica(group) {
            self.store.host.waive_repair(&replica.raft);
        }
        Ok(())
    }

    /// Returns the replica ID and first index of a group that restarts in this recovery. Both are
    /// past all earlier ones, so no old replica counts and every router starts afresh.
    fn recovered_start(&self, directory: &Directory) -> (ReplicaId, Index) {
        assert!(directory.epoch.era > 0, "a recovery did not begin a new era");
        let replica_id = ReplicaId { node: self.store.id, serial: directory.next_ids.serial - 1 };
        (replica_id, Index(u64::from(directory.epoch.era) * ERA_ENTRIES))
    }
}
