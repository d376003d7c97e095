//! This node's replicas, and the connections that reach them.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use terse_wire::{ClusterId, Credentials, Driver, Incoming, codec};
use tokio::task::JoinSet;

use crate::{
    Error, Group, GroupId, Machine, ReplicaId, Storage,
    format::{Envelope, Receipt},
    log::Log,
    machine::Applier,
    network::{self, Network},
    peers::Peers,
    snapshot,
};

/// Calls from one peer that may be under way. Each group has only a few unless it is stuck.
const MAX_CALLS: usize = 8192;

pub struct Host {
    storage: Storage,
    peers: Arc<Peers>,
    groups: Mutex<HashMap<GroupId, Arc<Group>>>,
    log_size: u64,
}

impl Host {
    /// Each group keeps between `log_size` and twice as many bytes of its log.
    pub fn new(
        storage: Storage,
        credentials: Credentials,
        cluster: ClusterId,
        log_size: u64,
    ) -> Self {
        let peers = Arc::new(Peers::new(credentials, cluster));
        Self { storage, peers, groups: Mutex::default(), log_size }
    }

    /// Says where the replicas with this [`ReplicaId::node`] are.
    pub fn set_address(&self, node: u32, address: &str) {
        self.peers.set_address(node, address);
    }

    /// Starts one of [`State::replicas`](crate::State::replicas).
    pub async fn start(
        &self,
        id: GroupId,
        replica: ReplicaId,
        machine: Arc<dyn Machine>,
    ) -> Result<Arc<Group>, Error> {
        let log = Log::open(id, self.storage.clone(), self.log_size).await?;
        let applier = Applier::open(id, self.storage.state.clone(), machine).await?;
        let network = Network {
            group: id,
            peers: self.peers.clone(),
            catch_up: Arc::default(),
            log: log.clone(),
        };
        let group =
            Arc::new(Group::start(replica, network, applier, self.storage.disk.clone()).await?);
        self.groups.lock().insert(id, group.clone());
        Ok(group)
    }

    pub async fn stop(&self) {
        let groups = std::mem::take(&mut *self.groups.lock());
        for group in groups.values() {
            group.raft.shutdown().await.ok();
        }
    }

    pub(crate) fn replica(&self, group: GroupId, replica: ReplicaId) -> Option<Arc<Group>> {
        self.groups.lock().get(&group).filter(|group| group.replica() == replica).cloned()
    }

    /// Serves a connection on the Raft lane until it ends.
    pub async fn serve(&self, driver: Driver) {
        let mut calls = JoinSet::new();
        let handle = |incoming| {
            while calls.try_join_next().is_some() {}
            let Incoming::Call(body, responder) = incoming else { return };
            let Ok(Envelope { group, to, vote, message }) = codec::decode(&body) else { return };
            let disk_full = self.storage.disk.is_full();
            let Some(group) = self.replica(group, to).filter(|_| calls.len() < MAX_CALLS) else {
                return responder.reply(&Receipt { answer: None, disk_full });
            };
            calls.spawn(async move {
                let answer = network::deliver(&group.raft, vote.into(), message).await;
                responder.reply(&Receipt { answer, disk_full });
            });
        };
        driver.run(handle).await;
    }

    /// Serves a connection on the snapshot lane until it ends.
    pub async fn receive_snapshot(&self, driver: Driver) {
        snapshot::receive(self, driver).await;
    }
}
