//! Shards, the units in which a registry is stored and in which copies of it are compared.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, OnceLock},
};

use immutable_chunkmap::map::Map;
use serde::{Deserialize, Serialize};
use terse_format::{Format, codec};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Head, Registry,
    entry::{Entry, EntryId, RegistryChange},
};
use crate::RequestId;

/// With a million keys a shard has about 16 KiB, and all digests together have 48 KiB. The number
/// is part of the stored format.
const SHARDS: u64 = 4096;

/// A part takes no more shards once it has this size, so that applying it takes milliseconds.
const PART_BYTES: usize = 1 << 20;

/// A shard ID is the number of a shard, which follows from the IDs of its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ShardId(pub u16);

impl ShardId {
    fn of(id: EntryId<'_>) -> Self {
        let number = match id {
            EntryId::Owner(id) => id.0.into(),
            EntryId::Domain(id) => id.0.into(),
            EntryId::Host(host) => xxh3_64(host.as_str().as_bytes()),
            EntryId::Key(id) | EntryId::Label(id) => id.0,
            EntryId::Person(id) => id.0.into(),
            EntryId::Webhook(id) => id.0,
        };
        Self((number % SHARDS) as u16)
    }
}

/// A shard holds its entries in the order of their IDs.
#[derive(Clone, Default)]
struct Shard {
    entries: Vec<Entry>,
    /// The hash and the size of the encoded entries, once they were needed.
    digest: OnceLock<(u64, usize)>,
}

impl Shard {
    fn digest(&self) -> (u64, usize) {
        *self.digest.get_or_init(|| {
            let mut bytes = Vec::new();
            codec::encode_as(Format(2), &self.entries, &mut bytes).expect("it has shards");
            (xxh3_64(&bytes), bytes.len())
        })
    }
}

impl PartialEq for Shard {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

/// This lets two `Arc`s of one shard compare equal at once.
impl Eq for Shard {}

fn find(entries: &[Entry], id: EntryId<'_>) -> Result<usize, usize> {
    entries.binary_search_by(|entry| entry.id().cmp(&id))
}

/// Returns the changes that turn one shard's entries from `old` into `new`.
fn changes(old: &[Entry], new: &[Entry]) -> Vec<RegistryChange> {
    let removed = old.iter().filter(|entry| find(new, entry.id()).is_err());
    let put = new.iter().filter(|it| !find(old, it.id()).is_ok_and(|place| old[place] == **it));
    let removed = removed.cloned().map(RegistryChange::Remove);
    removed.chain(put.cloned().map(RegistryChange::Put)).collect()
}

/// The shards that have any entry.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Shards(Map<ShardId, Arc<Shard>, 64>);

impl Shards {
    fn entries(&self, id: ShardId) -> &[Entry] {
        self.0.get(&id).map_or(&[], |shard| &shard.entries)
    }

    pub fn get(&self, id: EntryId<'_>) -> Option<&Entry> {
        let entries = self.entries(ShardId::of(id));
        find(entries, id).ok().map(|place| &entries[place])
    }

    /// Applies a change, and returns the entry that it has replaced or removed.
    pub fn apply(&mut self, change: &RegistryChange) -> Option<Entry> {
        let (id, shard_id) = (change.entry().id(), ShardId::of(change.entry().id()));
        let Shard { entries, digest } = Arc::make_mut(self.0.get_or_default_cow(shard_id));
        digest.take();
        let found = find(entries, id);
        let former = found.ok().map(|place| entries.remove(place));
        if let (RegistryChange::Put(entry), Ok(place) | Err(place)) = (change, found) {
            entries.insert(place, entry.clone());
        } else if entries.is_empty() {
            self.0.remove_cow(&shard_id);
        }
        former
    }

    /// Returns the shards that differ between the two, in order.
    fn differing(&self, other: &Self) -> Vec<ShardId> {
        let (mut differing, mut theirs) = (Vec::new(), other.0.into_iter().peekable());
        for (id, shard) in &self.0 {
            while let Some((missing, _)) = theirs.next_if(|(their_id, _)| *their_id < id) {
                differing.push(*missing);
            }
            if theirs.next_if(|(their_id, _)| *their_id == id).is_none_or(|(_, it)| it != shard) {
                differing.push(*id);
            }
        }
        differing.extend(theirs.map(|(id, _)| *id));
        differing
    }

    pub fn changes_since(&self, other: &Self) -> Vec<RegistryChange> {
        let of_shard = |id| changes(other.entries(id), self.entries(id));
        self.differing(other).into_iter().flat_map(of_shard).collect()
    }
}

/// The digests of a copy's shards, with which it asks another copy for those that differ.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digests(BTreeMap<ShardId, u64>);

/// A registry part answers [`Digests`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegistryPart {
    head: Head,
    shards: Vec<(ShardId, Vec<Entry>)>,
    /// Whether no other shard differs.
    is_last: bool,
}

/// What is stored of a registry besides its shards.
#[derive(Serialize, Deserialize)]
pub struct StoredHead(Head, Arc<VecDeque<RequestId>>);

impl Registry {
    /// Returns the first shards that differ from `theirs`.
    pub fn part_for(&self, Digests(theirs): &Digests) -> RegistryPart {
        let gone = theirs.keys().filter(|id| self.shards.0.get(id).is_none());
        let (mut shards, mut bytes) = (Vec::from_iter(gone.map(|id| (*id, Vec::new()))), 0);
        for (id, shard) in &self.shards.0 {
            let (hash, size) = shard.digest();
            if theirs.get(id) != Some(&hash) {
                if bytes >= PART_BYTES {
                    return RegistryPart { head: self.head, shards, is_last: false };
                }
                shards.push((*id, shard.entries.clone()));
                bytes += size;
            }
        }
        RegistryPart { head: self.head, shards, is_last: true }
    }

    /// Returns a copy of the registry that `ask` reaches, fetching only where this one differs. The
    /// other may change meanwhile: the result is its exact state at the time of its last reply.
    pub async fn fetch<E, F>(&self, ask: impl Fn(Digests) -> F) -> Result<Self, E>
    where
        F: Future<Output = Result<RegistryPart, E>>,
    {
        let mut copy = self.clone();
        loop {
            let digests = copy.shards.0.into_iter().map(|(id, shard)| (*id, shard.digest().0));
            let digests = Digests(digests.collect());
            let RegistryPart { head, shards, is_last } = ask(digests).await?;
            for (id, entries) in shards {
                let changes = changes(copy.shards.entries(id), &entries);
                changes.iter().for_each(|change| copy.apply_change(change));
            }
            if is_last {
                return Ok(Self { head, ..copy });
            }
        }
    }

    pub fn stored_head(&self) -> StoredHead {
        StoredHead(self.head, self.applied.clone())
    }

    /// Returns the shards to store in place of those of `stored`. Those that are gone are empty.
    pub fn shards_since(&self, stored: Option<&Self>) -> Vec<(ShardId, &[Entry])> {
        let differing = self.shards.differing(stored.map_or(&Shards::default(), |it| &it.shards));
        differing.into_iter().map(|id| (id, self.shards.entries(id))).collect()
    }

    pub fn from_stored(StoredHead(head, applied): StoredHead, mut entries: Vec<Entry>) -> Self {
        let mut registry = Self::empty();
        entries.sort_unstable_by(|a, b| a.id().cmp(&b.id()));
        entries.into_iter().for_each(|entry| registry.apply_change(&RegistryChange::Put(entry)));
        Self { head, applied, ..registry }
    }
}
