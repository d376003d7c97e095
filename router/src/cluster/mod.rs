//! The cluster as all of this router's threads see it.

mod contact;
mod filters;
mod group;
mod leases;
mod map;
mod nodes;
mod roll;

use std::sync::{
    Arc,
    atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

pub(crate) use contact::{find, keep_in_touch, keep_located};
pub(crate) use filters::keep_filters;
pub(crate) use group::Group;
pub(crate) use leases::{give_up_leases, keep_leases};
use map::Map;
pub(crate) use nodes::{Answered, Cause, Nodes, Unavailable};
use parking_lot::RwLock;
pub(crate) use roll::KnownNode;
use roll::Roll;
use terse_model::{
    ApiKey, Catalog, Cipher, Directory, GroupId, Key, KeyHash, Length, Moment, NodeId, Position,
    Range, RouterId,
    lease::{Change, Follower},
    message::Refusal,
};
use terse_wire::{ClusterId, Credentials};

use crate::{blocks::Blocks, cache::Cache};

pub(crate) struct Cluster {
    pub id: ClusterId,
    pub router: RouterId,
    pub credentials: Credentials,
    pub cache: Cache,
    pub cipher: Cipher,
    pub blocks: Blocks,
    pub meta: Arc<Group>,
    pub ranges: Map,
    pub nodes: Roll,
    counters: [AtomicU64; Length::ALL.len()],
    keys: RwLock<Vec<ApiKey>>,
}

impl Cluster {
    /// `catalog` may be out of date. Its counters and keys count only once the meta group's feed
    /// has replaced them, which comes before any lease.
    pub fn new(id: ClusterId, catalog: Catalog, credentials: Credentials, cache_size: u64) -> Self {
        let cluster = Self {
            id,
            router: RouterId(rand::random()),
            credentials,
            cache: Cache::new(cache_size),
            cipher: Cipher::new(&catalog.ledger.cipher_key),
            blocks: Blocks::default(),
            meta: Arc::new(Group::new(&catalog.directory.meta)),
            ranges: Map::new(&catalog.directory.ranges),
            nodes: Roll::default(),
            counters: Default::default(),
            keys: RwLock::default(),
        };
        cluster.nodes.absorb(&catalog.directory);
        cluster
    }

    /// The meta group, then the ranges.
    pub fn groups(&self) -> Vec<Arc<Group>> {
        [&self.meta].into_iter().chain(self.ranges.all().iter()).cloned().collect()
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

    /// Takes from a directory of any age whatever is news.
    fn absorb(&self, directory: &Directory) {
        self.nodes.absorb(directory);
        self.ranges.redraw_if_recovered(&directory.ranges);
        directory.groups().for_each(|group| self.place(group));
    }

    fn place(&self, news: &Range) {
        let group = match news.id {
            GroupId::META => Some(self.meta.clone()),
            _ => self.ranges.find_or_add(news),
        };
        if let Some(group) = group {
            group.update(news);
            self.wake(&group);
        }
    }

    /// Has the group's lease renewed now, if it is due or was marked as urgent.
    fn wake(&self, group: &Group) {
        if let Some(node) = self.nodes.get(group.leader()) {
            node.wake.notify_one();
        }
    }

    /// Has the group's lease renewed now, which brings its feed and its interval.
    fn hurry(&self, group: &Group) {
        group.urgent.store(true, Relaxed);
        self.wake(group);
    }

    /// Notes that a range's replica has disowned `position`.
    pub fn note_split(&self, range: &Group, position: Position) {
        if range.holder.owns(position) {
            self.hurry(range);
            self.ranges.doubt(range, position);
        }
    }

    /// Notes that `node` did not answer as the group's leader, and what it said instead.
    pub fn look_elsewhere(&self, group: &Group, node: NodeId, refusal: Option<Refusal>) {
        let mut named = None;
        match (refusal, self.nodes.get(node)) {
            (Some(Refusal::NotLeader { leader }), _) => {
                named = leader.filter(|leader| self.nodes.get(*leader).is_some());
            }
            (Some(Refusal::DiskFull), Some(node)) => node.note_disk_full(),
            _ => {}
        }
        group.look_elsewhere(node, named);
        self.wake(group);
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
            Change::Announced(node) => self.nodes.learn(node),
            Change::Departed(node) => self.nodes.forget(*node),
            Change::Placed(range) => self.place(range),
            Change::Redrawn(directory) => self.absorb(directory),
            Change::KeyAdded(key) => self.keys.write().push(key.clone()),
        }
    }

    fn restart(&self, Catalog { directory, ledger }: Catalog) {
        for length in Length::ALL {
            self.change(&Change::Granted { length, next: ledger.counters.next(length) });
        }
        self.absorb(&directory);
        *self.keys.write() = ledger.keys;
    }
}
