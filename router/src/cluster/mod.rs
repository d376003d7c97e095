//! The cluster as all of this router's threads see it.

mod contact;
mod filters;
mod group;
mod leases;
mod map;
mod nodes;
mod roll;
mod rulebook;

use std::{
    sync::{
        Arc,
        atomic::{
            AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    time::Duration,
};

use arc_swap::ArcSwap;
pub(crate) use contact::{find, keep_in_touch, keep_located};
pub(crate) use filters::keep_filters;
pub(crate) use group::Group;
pub(crate) use leases::{give_up_leases, keep_leases};
use map::Map;
pub(crate) use nodes::{Answered, Cause, Nodes, Unavailable};
pub(crate) use roll::KnownNode;
use roll::Roll;
use rulebook::Rulebook;
pub(crate) use rulebook::keep_rules;
use terse_model::{
    Catalog, Cipher, Directory, GroupId, Key, Length, Moment, NodeId, Position, Range, Registry,
    RouterId,
    lease::{Change, Follower},
    message::Refusal,
};
use terse_wire::{ClusterId, Credentials};

use crate::{
    blocks::Blocks, cache::Cache, clicks::VisitorKey, clock, password::Passwords, ticket::Tickets,
};

pub(crate) struct Cluster {
    pub id: ClusterId,
    pub router: RouterId,
    pub credentials: Credentials,
    pub cache: Cache,
    pub cipher: Cipher,
    pub visitor_key: VisitorKey,
    pub tickets: Tickets,
    pub blocks: Blocks,
    pub meta: Arc<Group>,
    pub ranges: Map,
    pub nodes: Roll,
    pub passwords: Passwords,
    /// These two are the last that are known. See [`Self::is_current`].
    pub registry: ArcSwap<Registry>,
    pub rulebook: Rulebook,
    counters: [AtomicU64; Length::ALL.len()],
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
            visitor_key: VisitorKey::new(&catalog.ledger.cipher_key),
            tickets: Tickets::new(&catalog.ledger.cipher_key),
            blocks: Blocks::default(),
            meta: Arc::new(Group::new(&catalog.directory.meta)),
            ranges: Map::new(&catalog.directory.ranges),
            nodes: Roll::default(),
            counters: Default::default(),
            passwords: Passwords::default(),
            registry: catalog.ledger.registry.into(),
            rulebook: Rulebook::default(),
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

    /// Whether the registry and the rules have every acknowledged change. Ask this, and then look.
    pub fn is_current(&self, now: Moment) -> bool {
        self.meta.is_leased(now) && self.rulebook.is_whole()
    }

    /// As [`Group::wait_for_lease`], and then for the rules. Returns whether all is current.
    pub async fn wait_until_current(&self, patience: Duration) -> bool {
        self.meta.wait_for_lease(patience).await;
        let loaded = self.rulebook.loaded.notified();
        if self.meta.is_leased(clock::now()) && !self.rulebook.is_whole() {
            tokio::time::timeout(patience, loaded).await.ok();
        }
        self.is_current(clock::now())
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
            Change::Enrolled(enrolment) => {
                let mut registry = Registry::clone(&self.registry.load());
                registry.enrol(enrolment);
                self.registry.store(registry.into());
            }
            Change::Ruled(change) => self.rulebook.change(change),
        }
    }

    fn restart(&self, Catalog { directory, ledger }: Catalog) {
        for length in Length::ALL {
            self.change(&Change::Granted { length, next: ledger.counters.next(length) });
        }
        self.absorb(&directory);
        self.registry.store(ledger.registry);
        self.rulebook.restart();
    }
}
