//! The registry of owners, API keys, short domains, people and webhooks.
//!
//! The meta group holds the original. Every router has a copy, so that checking a key or a host
//! takes no call, and so does every node, so that it outlives the loss of the whole meta group.
//!
//! It can have millions of [entries](Entry), so nothing handles it as a whole. Its maps are
//! persistent: a clone shares their memory, and a change copies only one path. It is stored by
//! [shards](shard), and one copy catches up with another by fetching the shards whose digests
//! differ, as in the anti-entropy of Dynamo. That needs no log and no common history, so it also
//! works after a rollback.

mod command;
mod entry;
mod index;
pub mod shard;
pub mod upgrade;

use std::{collections::VecDeque, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use terse_format::Format;

use self::{
    command::{MAX_HOSTS, MAX_KEYS, MAX_OWNERS, MAX_PEOPLE},
    index::Indexes,
    shard::Shards,
};
pub use self::{
    command::{RegistryCommand, RegistryError},
    entry::{Entry, RegistryChange},
};
use crate::{
    Domain, DomainId, KeyHash, KeyId, Owner, OwnerId, OwnerName, PersonId, RequestId, WallTime,
};

/// The most changes in one update that [`Registry::updates_since`] returns.
const CHANGES_AT_ONCE: usize = 500;

/// A registry is one state of all entries. It is cheap to clone.
#[derive(Clone)]
pub struct Registry {
    head: Head,
    /// The latest requests, so that a retried command is not applied twice.
    applied: Arc<VecDeque<RequestId>>,
    shards: Shards,
    indexes: Indexes,
}

/// A revision orders the states of a registry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub u64);

impl Revision {
    /// Marks the stand-in for a registry that a message has left out. Any real one is newer.
    pub const ABSENT: Self = Self(0);

    /// The revision of a new cluster's registry, and of every state while the cluster's version is
    /// 1. Such a registry is small, and is encoded inside the catalog.
    pub const INLINE: Self = Self(1);

    /// A recovery continues from a later multiple of this, past all that it may have lost.
    const ERA: u64 = 1 << 40;
}

/// The head is a registry's revision, and the lowest IDs that it has not assigned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub revision: Revision,
    next_owner: OwnerId,
    next_key: KeyId,
    next_domain: DomainId,
    next_person: PersonId,
}

impl Head {
    fn advance_to(&mut self, other: Self) {
        self.revision = self.revision.max(other.revision);
        self.next_owner = self.next_owner.max(other.next_owner);
        self.next_key = self.next_key.max(other.next_key);
        self.next_domain = self.next_domain.max(other.next_domain);
        self.next_person = self.next_person.max(other.next_person);
    }

    fn advance_past(&mut self, entry: &Entry) {
        let mut past = Self::default();
        match entry {
            Entry::Owner(owner) => past.next_owner.0 = owner.id.0 + 1,
            Entry::Key(key) => past.next_key.0 = key.id.0 + 1,
            Entry::Domain(domain) => past.next_domain.0 = domain.id.0 + 1,
            Entry::Person(person) => past.next_person.0 = person.id.0 + 1,
            Entry::Host(_) | Entry::Label(_) | Entry::Webhook(_) => {}
        }
        self.advance_to(past);
    }
}

/// A registry update holds changes that take effect together, and the head after them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistryUpdate {
    pub head: Head,
    pub changes: Vec<RegistryChange>,
}

impl Default for Registry {
    fn default() -> Self {
        let mut registry = Self::absent();
        registry.head.revision = Revision::INLINE;
        registry
    }
}

impl PartialEq for Registry {
    fn eq(&self, other: &Self) -> bool {
        (self.head, &self.applied, &self.shards) == (other.head, &other.applied, &other.shards)
    }
}

impl Eq for Registry {}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("head", &self.head).finish_non_exhaustive()
    }
}

impl Registry {
    fn empty() -> Self {
        let (head, applied, shards, indexes) = Default::default();
        Self { head, applied, shards, indexes }
    }

    /// Returns a registry of revision [`Revision::ABSENT`], with only the built-in entries.
    pub fn absent() -> Self {
        let owner = |id, name| Entry::Owner(Owner { id, name, settings: <_>::default() }.into());
        let (id, settings) = (DomainId::DEFAULT, <_>::default());
        let mut registry = Self::empty();
        registry.head.next_key = KeyId(1);
        for entry in [
            owner(OwnerId::ADMIN, OwnerName::ADMIN),
            owner(OwnerId::ANONYMOUS, OwnerName::ANONYMOUS),
            Entry::Domain(Domain { id, host: None, retired: false, settings }.into()),
        ] {
            registry.apply_change(&RegistryChange::Put(entry));
        }
        registry
    }

    pub fn revision(&self) -> Revision {
        self.head.revision
    }

    /// Whether it has to be stored and sent apart from the catalog.
    pub fn is_separate(&self) -> bool {
        self.revision() > Revision::INLINE
    }

    /// Returns the entry that `entry` would replace.
    pub fn counterpart(&self, entry: &Entry) -> Option<&Entry> {
        self.shards.get(entry.id())
    }

    /// Changes one entry, and keeps the revision.
    pub fn apply_change(&mut self, change: &RegistryChange) {
        if let Some(former) = self.shards.apply(change) {
            self.indexes.remove(&former);
        }
        if let RegistryChange::Put(entry) = change {
            self.indexes.insert(entry);
            self.head.advance_past(entry);
        }
    }

    pub fn apply_update(&mut self, update: &RegistryUpdate) {
        update.changes.iter().for_each(|change| self.apply_change(change));
        self.head.advance_to(update.head);
    }

    /// Makes changes to the original, as its next revision in a cluster of this version.
    pub fn commit(&mut self, changes: Vec<RegistryChange>, version: Format) -> RegistryUpdate {
        changes.iter().for_each(|change| self.apply_change(change));
        if version > Format::FIRST {
            self.head.revision = Revision(self.revision().max(Revision::INLINE).0 + 1);
        }
        RegistryUpdate { head: self.head, changes }
    }

    /// Commits an update that was made from another copy, such as a backup's.
    pub fn adopt(&mut self, RegistryUpdate { head, changes }: RegistryUpdate) -> RegistryUpdate {
        self.head.advance_to(head);
        self.commit(changes, Format::NEWEST)
    }

    /// Returns the updates that turn `other` into this registry. Only the last has its revision.
    pub fn updates_since(&self, other: &Self) -> Vec<RegistryUpdate> {
        let mut changes = self.shards.changes_since(&other.shards);
        // No key or host then comes before the owner or domain that it refers to. The sort is stable,
        // so that each update touches few shards.
        changes.sort_by_key(|change| !matches!(change.entry(), Entry::Owner(_) | Entry::Domain(_)));
        let head = Head { revision: Revision::ABSENT, ..self.head };
        let update = |changes: &[RegistryChange]| RegistryUpdate { head, changes: changes.into() };
        let last = RegistryUpdate { head: self.head, changes: Vec::new() };
        changes.chunks(CHANGES_AT_ONCE).map(update).chain([last]).collect()
    }

    /// Skips the IDs and revisions that a lost, newer copy may have assigned, so that no new owner
    /// or domain inherits existing links.
    pub fn begin_era(&mut self, era: u32, version: Format) {
        if version == Format::FIRST {
            return self.skip_ids_of_format_1();
        }
        self.head.next_owner.0 += MAX_OWNERS as u32;
        self.head.next_key.0 += MAX_KEYS as u64;
        self.head.next_domain.0 += MAX_HOSTS as u32;
        self.head.next_person.0 += MAX_PEOPLE as u32;
        // A restored cluster begins its eras anew, but keeps its backup's revision.
        let era = (self.revision().0 / Revision::ERA + 1).max(era.into());
        self.head.revision = Revision(era * Revision::ERA);
    }

    /// Returns the changes that remove those of these keys that exist.
    pub fn revocations(&self, hashes: &[KeyHash]) -> Vec<RegistryChange> {
        let keys = hashes.iter().filter_map(|hash| self.key(*hash));
        keys.map(|key| RegistryChange::Remove(Entry::Key(key.clone()))).collect()
    }

    /// Removes keys from a copy, and keeps its revision.
    pub fn revoke(&mut self, hashes: &[KeyHash]) {
        self.revocations(hashes).iter().for_each(|change| self.apply_change(change));
    }

    /// Returns the keys of `other` that this registry knows to be revoked. It is current up to
    /// `as_of`, after which another history may have given the same IDs to other keys.
    pub fn revoked_among(&self, other: &Self, as_of: WallTime) -> Vec<KeyHash> {
        let known = other.keys().filter(|key| key.id < self.head.next_key);
        let hashes = known.filter(|key| key.created_at <= as_of).map(|key| key.hash);
        hashes.filter(|hash| self.key(*hash).is_none()).collect()
    }
}

#[cfg(test)]
mod tests;
