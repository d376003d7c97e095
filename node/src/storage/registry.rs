//! The stored form of a registry: its head, and a record for each shard. A registry of format 1 has
//! neither, since it is part of its catalog's record. Everything here blocks.

use std::{ops::ControlFlow, sync::Arc};

use terse_model::{Registry, registry::Entry};
use terse_raft::{Error, State};
use terse_wire::codec;

/// The keys of one stored registry.
#[derive(Clone, Copy)]
pub(crate) struct StoredRegistry {
    head: &'static [u8],
    shards: &'static [u8],
}

/// A key with its new value, or with `None` if it is to be deleted.
pub(crate) type Record = (Vec<u8>, Option<Vec<u8>>);

impl StoredRegistry {
    pub const META: Self = Self { head: b"mh", shards: b"ms" };
    pub const LOCAL: Self = Self { head: b"nh", shards: b"ng" };

    /// Returns the records that replace `stored`, if anything is stored yet, with `registry`.
    pub fn records(self, registry: &Registry, stored: Option<&Registry>) -> Vec<Record> {
        if !registry.is_separate() {
            return Vec::new();
        }
        let shards = registry.shards_since(stored.filter(|stored| stored.is_separate()));
        let shards = shards.into_iter().map(|(id, entries)| {
            let key = [self.shards, &id.0.to_be_bytes()].concat();
            (key, (!entries.is_empty()).then(|| codec::encode(entries)))
        });
        shards.chain([(self.head.to_vec(), Some(codec::encode(&registry.stored_head())))]).collect()
    }

    /// Reads the registry, which is `inline` unless it is stored here.
    pub fn read(self, state: &State, inline: Arc<Registry>) -> Result<Arc<Registry>, Error> {
        let Some(head) = state.get(self.head)? else { return Ok(inline) };
        let mut entries = Vec::new();
        state.scan(self.shards.to_vec()..[self.shards, &[0xff]].concat(), |_, shard| {
            if !shard.is_empty() {
                entries.extend(codec::decode::<Vec<Entry>>(shard)?);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(Registry::from_stored(head, entries).into())
    }
}

/// Prepares records for [`State::store`], which cannot delete. An empty value counts as no shard.
pub(crate) fn to_store(records: Vec<Record>) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    records.into_iter().map(|(key, value)| (key, value.unwrap_or_default()))
}
