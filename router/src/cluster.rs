//! This router's view of the cluster, and its calls to the nodes.
//!
//! [`Cluster`] is shared by all threads. It holds the ranges and their leases, the [`cache`], the
//! [`id_blocks`], and copies of the registry and the rules. The control thread keeps it up to date
//! by following each group's change feed, as [`leases`] explains. Each thread that calls nodes has
//! a [`ClusterClient`] of its own.

mod cache;
pub(crate) mod cached_link;
mod client;
mod connections;
mod current;
mod discovery;
mod filters;
mod group;
mod id_blocks;
mod leases;
mod link_usage;
mod lost_changes;
mod node_table;
mod range_table;
mod registry_copy;
mod registry_loader;
mod rollback;
mod rule_cache;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
pub(crate) use cache::{Cache, LocalCache};
pub(crate) use cached_link::{Attribution, CachedLink};
pub(crate) use client::{ClusterClient, OPERATION_TIMEOUT, READ_TIMEOUT, Written};
pub(crate) use connections::{Answered, NodeConnections, Unavailable, UnavailableReason};
pub(crate) use current::CurrentCluster;
pub(crate) use discovery::{find, run_discovery, run_split_discovery};
pub(crate) use filters::run_filter_loader;
use futures_util::future::{OptionFuture, join};
pub(crate) use group::Group;
use id_blocks::IdBlocks;
pub(crate) use id_blocks::NoId;
pub(crate) use leases::{release_leases, run_lease_renewal};
use link_usage::LinkUsage;
pub(crate) use link_usage::{LinkPermit, Usage};
pub(crate) use lost_changes::reinstate_lost_changes;
pub(crate) use node_table::KnownNode;
use node_table::NodeTable;
use parking_lot::Mutex;
use range_table::RangeTable;
use registry_copy::RegistryCopy;
pub(crate) use registry_loader::run_registry_loader;
use rollback::RollbackDetector;
use rule_cache::RuleCache;
pub(crate) use rule_cache::run_rule_loader;
use terse_model::{
    Alphabet, Cipher, CipherKey, Format, GroupId, Key, Length, MonotonicTime, NodeId, Position,
    Registry, RouterId, registry::Revision,
};
use terse_protocol::{
    Block, Catalog, Directory, GroupRecord, IdSet, LostChanges,
    changelog::Lineage,
    lease::{Change, FeedConsumer},
    message::RpcError,
};
use terse_wire::{ClusterId, Credentials};
use tokio::sync::watch;

use crate::clock;

/// Everything that this router knows about its cluster. It is replaced after a rollback.
pub(crate) struct Cluster {
    pub id: ClusterId,
    pub router: RouterId,
    pub credentials: Credentials,
    pub cache: Cache,
    pub cipher: Cipher,
    /// The secret from which upper layers derive their own keys.
    pub cipher_key: CipherKey,
    pub blocks: IdBlocks,
    pub meta: Arc<Group>,
    pub ranges: RangeTable,
    pub nodes: NodeTable,
    /// The last known registry. [`Self::has_fresh_catalog`] says whether it is up to date.
    pub registry: RegistryCopy,
    pub rule_cache: RuleCache,
    pub link_usage: LinkUsage,
    pub rollbacks: Arc<RollbackDetector>,
    /// The lost changes that the meta group has not confirmed yet, the oldest first.
    pub lost_changes: watch::Sender<Vec<LostChanges>>,
    /// For each length, the IDs that may name links.
    granted: [ArcSwap<IdSet>; Length::ALL.len()],
    version: AtomicU8,
    meta_feed: Mutex<MetaFeed>,
}

type Grants = [Arc<IdSet>; Length::ALL.len()];

/// What is needed to tell whether a restart of the meta group's feed has gone back in time.
#[derive(Default)]
struct MetaFeed {
    /// The era, or count of recoveries, at the feed's last restart.
    era: Option<u32>,
    /// The grants that the previous `Cluster` knew of. The first restart of the feed consumes them.
    inherited: Option<Grants>,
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
            cipher: Cipher::new(&catalog.backed_up.cipher_key),
            cipher_key: catalog.backed_up.cipher_key,
            blocks: IdBlocks::default(),
            meta: Arc::new(Group::new(&catalog.directory.meta)),
            ranges: RangeTable::new(&catalog.directory.ranges),
            nodes: NodeTable::default(),
            rollbacks: Arc::default(),
            lost_changes: watch::Sender::default(),
            granted: Default::default(),
            version: Format::FIRST.0.into(),
            meta_feed: Mutex::default(),
            registry: RegistryCopy::new(catalog.backed_up.registry),
            link_usage: LinkUsage::default(),
            rule_cache: RuleCache::default(),
        };
        cluster.nodes.merge(&catalog.directory);
        cluster
    }

    /// Makes this `Cluster` check the meta group's state against what `former` knew of it.
    pub fn inherit(&self, former: &Self) {
        let inherited = former.meta_feed.lock().inherited.take();
        self.meta_feed.lock().inherited = inherited.or(Some(former.grants()));
        self.registry.inherit(&former.registry);
    }

    fn grants(&self) -> Grants {
        self.granted.each_ref().map(|set| set.load_full())
    }

    /// Whether the meta group can take back what it has lost, which format 1 cannot express.
    fn can_reinstate(&self) -> bool {
        self.version() > Format::FIRST
    }

    fn reinstate(&self, lost: LostChanges) {
        if lost != LostChanges::default() {
            self.lost_changes.send_modify(|queue| queue.push(lost));
        }
    }

    fn install_registry(&self, registry: Registry) {
        let revoked = self.registry.install(registry, self.can_reinstate());
        self.reinstate(LostChanges { revoked, ..LostChanges::default() });
    }

    /// Returns the meta group, followed by the ranges.
    pub fn groups(&self) -> Vec<Arc<Group>> {
        [&self.meta].into_iter().chain(self.ranges.all().iter()).cloned().collect()
    }

    /// The miss filter's test for generated codes: whether no granted ID block holds this code.
    /// Both alphabets are tried, so that the answer does not depend on the domain's settings.
    pub fn never_generated(&self, key: &Key, now: MonotonicTime) -> bool {
        [Alphabet::MixedCase, Alphabet::OneCase].into_iter().all(|alphabet| {
            self.cipher.id(alphabet, &key.code).is_none_or(|(length, id)| {
                self.meta.is_leased(now) && self.granted[length.slot()].load().find(id).is_none()
            })
        })
    }

    /// Returns the cluster version. It is as fresh as the registry.
    pub fn version(&self) -> Format {
        Format(self.version.load(Relaxed))
    }

    pub fn lineage(&self) -> Lineage {
        Lineage { cluster: self.id.0, era: self.ranges.era() }
    }

    /// Whether the registry and the rules hold every acknowledged change. Ask before reading them.
    pub fn has_fresh_catalog(&self, now: MonotonicTime) -> bool {
        self.meta.is_leased(now) && self.registry.is_complete() && self.rule_cache.is_complete()
    }

    /// Waits for the meta group's lease, and then for the registry and the rules. Returns whether
    /// all are current.
    pub async fn wait_until_current(&self, max_wait: Duration) -> bool {
        self.meta.wait_for_lease(max_wait).await;
        let (registry, rules) =
            (self.registry.loaded.notified(), self.rule_cache.loaded.notified());
        let registry = OptionFuture::from((!self.registry.is_complete()).then_some(registry));
        let rules = OptionFuture::from((!self.rule_cache.is_complete()).then_some(rules));
        if self.meta.is_leased(clock::now()) {
            tokio::time::timeout(max_wait, join(registry, rules)).await.ok();
        }
        self.has_fresh_catalog(clock::now())
    }

    /// Adopts whatever is new in `directory`, which may be of any age.
    fn merge(&self, directory: &Directory) {
        self.nodes.merge(directory);
        self.ranges.reset_if_recovered(&directory.ranges);
        directory.groups().for_each(|group| self.apply_group_record(group));
    }

    fn apply_group_record(&self, update: &GroupRecord) {
        let group = match update.id {
            GroupId::META => Some(self.meta.clone()),
            _ => self.ranges.find_or_add(update),
        };
        if let Some(group) = group {
            group.update(update);
            self.wake(&group);
        }
    }

    /// Wakes the task that renews the group's lease, which acts if the lease is due or urgent.
    fn wake(&self, group: &Group) {
        if let Some(node) = self.nodes.get(group.leader()) {
            node.wake.notify_one();
        }
    }

    /// Requests an immediate renewal, whose reply brings the group's feed and its interval.
    fn renew_now(&self, group: &Group) {
        group.urgent.store(true, Relaxed);
        self.wake(group);
    }

    /// Records that a replica of `range` no longer owns `position`, and starts to find who does.
    pub fn suspect_split(&self, range: &Group, position: Position) {
        if range.lease.contains(position) {
            self.renew_now(range);
            self.ranges.locate_owner(range, position);
        }
    }

    /// Records that `node` did not answer as the group's leader, and picks the next node to try.
    pub fn guess_next_leader(&self, group: &Group, node: NodeId, error: Option<RpcError>) {
        let mut named = None;
        match (error, self.nodes.get(node)) {
            (Some(RpcError::NotLeader { leader }), _) => {
                named = leader.filter(|leader| self.nodes.get(*leader).is_some());
            }
            (Some(RpcError::DiskFull), Some(node)) => node.mark_disk_full(),
            _ => {}
        }
        group.guess_next_leader(node, named);
        self.wake(group);
    }
}

impl FeedConsumer for Cluster {
    fn change(&self, change: &Change) {
        match change {
            Change::Replaced(key) => self.cache.remove(key),
            Change::Chosen(_) => {}
            &Change::Granted { length, start, end } => {
                let mut granted = IdSet::clone(&self.granted[length.slot()].load());
                granted.insert(Block { start, end });
                self.granted[length.slot()].store(granted.into());
            }
            Change::NodeUpdated(node) => self.nodes.learn(node),
            Change::NodeRemoved(node) => self.nodes.forget(*node),
            Change::RangeUpdated(range) => self.apply_group_record(range),
            Change::DirectoryReplaced(directory) => {
                self.version.store(directory.version.0, Relaxed);
                self.merge(directory);
            }
            Change::InlineRegistryChanged(change) => self.registry.change_inline(change),
            Change::RegistryUpdated(update) => self.registry.update(update),
            Change::RuleChanged(change) => self.rule_cache.change(change),
        }
    }

    fn restart(&self, Catalog { directory, mut backed_up }: Catalog) {
        let mut feed = self.meta_feed.lock();
        let era = directory.epoch.era;
        let was_recovered = feed.era.replace(era).is_some_and(|before| before < era);
        self.version.store(directory.version.0, Relaxed);
        let known = feed.inherited.take().or(was_recovered.then(|| self.grants()));
        if let Some(known) = known.filter(|_| self.can_reinstate()) {
            let granted = lost_changes::lost_grants(&known, &backed_up.counters);
            granted
                .iter()
                .for_each(|&(length, block)| backed_up.counters.mark_granted(length, block));
            self.reinstate(LostChanges { granted, ..LostChanges::default() });
        }
        for (length, known) in Length::ALL.into_iter().zip(&self.granted) {
            let mut granted = backed_up.counters.granted(length).clone();
            known.load().blocks().iter().for_each(|block| granted.insert(*block));
            known.store(granted.into());
        }
        self.merge(&directory);
        self.registry.restart(was_recovered, self.meta.last_fresh());
        if backed_up.registry.revision() != Revision::ABSENT {
            self.install_registry(Arc::unwrap_or_clone(backed_up.registry));
        }
        self.rule_cache.restart();
    }
}
