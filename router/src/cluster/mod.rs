//! The cluster as all of this router's threads see it.

mod contact;
mod filters;
mod group;
mod leases;
mod nodes;

use std::{
    collections::BTreeMap,
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Release},
    },
    time::Duration,
};

pub(crate) use contact::{find, keep_in_touch};
pub(crate) use filters::keep_filters;
pub(crate) use group::Group;
pub(crate) use leases::{give_up_leases, keep_leases};
pub(crate) use nodes::{Answered, Cause, Nodes, Unavailable};
use parking_lot::{Mutex, RwLock};
use terse_model::{
    ApiKey, Catalog, Cipher, GroupId, Interval, Key, KeyHash, Length, Moment, Node, NodeId,
    Position, RangeMap, RouterId,
    lease::{Change, Follower},
    message::Refusal,
};
use terse_wire::{ClusterId, Credentials};
use tokio::sync::{Notify, watch};

use crate::{blocks::Blocks, cache::Cache, clock};

/// How long a node's word that its disk is full is believed: longer than a round of its peers takes.
const FULL_FOR: Duration = Duration::from_millis(1500);

pub(crate) struct Cluster {
    pub id: ClusterId,
    pub router: RouterId,
    pub credentials: Credentials,
    /// When this router first reached the cluster.
    pub found_at: Moment,
    pub cache: Cache,
    pub cipher: Cipher,
    pub blocks: Blocks,
    pub meta: Group,
    /// In the order of `map`.
    pub ranges: Vec<Group>,
    map: RangeMap,
    nodes: BTreeMap<NodeId, KnownNode>,
    counters: [AtomicU64; Length::ALL.len()],
    keys: RwLock<Vec<ApiKey>>,
}

struct KnownNode {
    address: watch::Sender<String>,
    revision: Mutex<u64>,
    /// Some group that the node is thought to lead needs a renewal now.
    wake: Notify,
    /// Until this [`Moment`], its disk is taken to be full.
    full_until: AtomicU64,
}

impl Cluster {
    /// `catalog` may be out of date. Its counters and keys count only once the meta group's feed
    /// has replaced them, which comes before any lease.
    pub fn new(id: ClusterId, catalog: Catalog, credentials: Credentials, cache_size: u64) -> Self {
        let directory = catalog.directory;
        let known = |node: Node| {
            let (address, revision) = (watch::Sender::new(node.address), Mutex::new(node.revision));
            (
                node.id,
                KnownNode { address, revision, wake: Notify::new(), full_until: AtomicU64::new(0) },
            )
        };
        let ranges = directory.ranges.ranges().iter();
        Self {
            id,
            router: RouterId(rand::random()),
            credentials,
            found_at: clock::now(),
            cache: Cache::new(cache_size),
            cipher: Cipher::new(&catalog.cipher_key),
            blocks: Blocks::default(),
            meta: Group::new(GroupId::META, Interval::RING, directory.meta),
            ranges: ranges.map(|r| Group::new(r.id, r.interval, r.replicas.clone())).collect(),
            map: directory.ranges,
            nodes: directory.nodes.into_iter().map(known).collect(),
            counters: Default::default(),
            keys: RwLock::default(),
        }
    }

    pub fn range(&self, position: Position) -> &Group {
        &self.ranges[self.map.locate(position)]
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        [&self.meta].into_iter().chain(&self.ranges)
    }

    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().copied()
    }

    /// The generated half of the miss filter: whether no block granted so far holds this code.
    pub fn never_generated(&self, key: &Key, now: Moment) -> bool {
        self.cipher.id(&key.code).is_none_or(|(length, id)| {
            self.meta.is_leased(now) && id.0 >= self.counters[length.slot()].load(Acquire)
        })
    }

    /// As of the meta group's feed, so check its lease first.
    pub fn api_key(&self, hash: KeyHash) -> Option<ApiKey> {
        self.keys.read().iter().find(|key| key.hash == hash).cloned()
    }

    fn learn(&self, node: &Node) {
        let Some(known) = self.nodes.get(&node.id) else { return };
        let mut revision = known.revision.lock();
        if *revision < node.revision {
            *revision = node.revision;
            known.address.send_replace(node.address.clone());
        }
    }

    /// Has the group's lease renewed now, if it is due or was marked as urgent.
    fn wake(&self, group: &Group) {
        if let Some(node) = self.nodes.get(&group.leader()) {
            node.wake.notify_one();
        }
    }

    /// Notes that `node` did not answer as the group's leader, and what it said instead.
    pub fn look_elsewhere(&self, group: &Group, node: NodeId, refusal: Option<Refusal>) {
        let mut named = None;
        match (refusal, self.nodes.get(&node)) {
            (Some(Refusal::NotLeader { leader }), _) => named = leader,
            (Some(Refusal::DiskFull), Some(node)) => {
                node.full_until.store((clock::now() + FULL_FOR).0, Release)
            }
            _ => {}
        }
        group.look_elsewhere(node, named);
        self.wake(group);
    }

    fn is_disk_full(&self, node: NodeId) -> bool {
        self.nodes.get(&node).is_some_and(|node| clock::now().0 < node.full_until.load(Acquire))
    }
}

impl Follower for Cluster {
    fn change(&self, change: &Change) {
        match change {
            Change::Replaced(key) => self.cache.remove(key),
            Change::Chosen(_) => {}
            Change::Granted { length, next } => {
                _ = self.counters[length.slot()].fetch_max(next.0, Release)
            }
            Change::Announced(node) => self.learn(node),
        }
    }

    fn restart(&self, catalog: Catalog) {
        for length in Length::ALL {
            self.change(&Change::Granted { length, next: catalog.counters.next(length) });
        }
        catalog.directory.nodes.iter().for_each(|node| self.learn(node));
        *self.keys.write() = catalog.keys;
    }
}
