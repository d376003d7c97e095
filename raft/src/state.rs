//! The database that all groups' state shares.
//!
//! Keys that start with 0 or 1 are this crate's: each group's checkpoint, and the ID of its
//! replica here. The rest are for machines, and for the node's own records.

use std::{
    collections::BTreeMap,
    ops::{ControlFlow, Range},
    path::{Path, PathBuf},
    sync::Arc,
};

use rocksdb::{DB, Options, ReadOptions};
use serde::{Serialize, de::DeserializeOwned};
use terse_wire::codec;

use crate::{
    Error, GroupId, ReplicaId,
    disk::Disk,
    format::{Checkpoint, LogId, Membership},
    storage,
};

const CHECKPOINTS: u8 = 0;
const REPLICAS: u8 = 1;

/// Consecutive keys.
pub type Span = Range<Vec<u8>>;

/// A handle to the state. Its methods block.
#[derive(Clone)]
pub struct State(Arc<Inner>);

struct Inner {
    db: DB,
    options: Options,
    staging: PathBuf,
    disk: Arc<Disk>,
}

/// A replica that begins with state instead of a log, as all of a new cluster's do.
pub struct Seed {
    pub group: GroupId,
    pub replica: ReplicaId,
    pub voters: Vec<ReplicaId>,
    pub summary: Vec<u8>,
}

pub(crate) fn checkpoint_key(group: GroupId) -> Vec<u8> {
    group_key(CHECKPOINTS, group)
}

fn group_key(space: u8, group: GroupId) -> Vec<u8> {
    [&[space][..], &group.0.to_be_bytes()].concat()
}

/// For reading a span once, without pushing hot blocks out of the cache.
pub(crate) fn scan_options(span: Span) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_range(span);
    options.fill_cache(false);
    options
}

impl State {
    pub(crate) fn new(db: DB, options: Options, staging: PathBuf, disk: Arc<Disk>) -> Self {
        Self(Arc::new(Inner { db, options, staging, disk }))
    }

    pub(crate) fn db(&self) -> &DB {
        &self.0.db
    }

    pub(crate) fn disk(&self) -> &Disk {
        &self.0.disk
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    /// Where snapshots wait until they are whole.
    pub(crate) fn staging(&self) -> &Path {
        &self.0.staging
    }

    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>, Error> {
        storage::get(self.db(), key)
    }

    /// Visits a span as it was at one moment, in order.
    pub fn scan(
        &self,
        span: Span,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let mut cursor = self.db().raw_iterator_opt(scan_options(span));
        cursor.seek_to_first();
        while let Some((key, value)) = cursor.item()
            && visit(key, value)?.is_continue()
        {
            cursor.next();
        }
        Ok(cursor.status()?)
    }

    /// Durably writes records outside any log, and makes the replicas of `seeds`, all or nothing.
    pub fn store(
        &self,
        mut records: Vec<(Vec<u8>, Vec<u8>)>,
        seeds: Vec<Seed>,
    ) -> Result<(), Error> {
        for Seed { group, replica, voters, summary } in seeds {
            // Term 0 precedes every election, so any later member will need a snapshot.
            let origin = Some(LogId::default());
            let checkpoint = Checkpoint {
                applied: origin,
                membership_id: origin,
                membership: Membership {
                    voters: vec![voters.into_iter().collect()],
                    learners: vec![],
                },
                summary: summary.into(),
            };
            records.push((checkpoint_key(group), codec::encode(&checkpoint)));
            records.push((group_key(REPLICAS, group), codec::encode(&(group, replica))));
        }
        self.disk()
            .write(self.db(), true, |batch| records.iter().for_each(|(k, v)| batch.put(k, v)))
    }

    /// The replicas that live here.
    pub fn replicas(&self) -> Result<Vec<(GroupId, ReplicaId)>, Error> {
        let mut replicas = Vec::new();
        self.scan(vec![REPLICAS]..vec![REPLICAS + 1], |_, value| {
            replicas.push(codec::decode(value)?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(replicas)
    }

    /// The index that a group has applied, and its machine's summary at that index.
    pub fn summary<T: DeserializeOwned>(&self, group: GroupId) -> Result<(u64, T), Error> {
        let Checkpoint { applied, summary, .. } = self.checkpoint(group)?;
        Ok((applied.map_or(0, |id| id.index), codec::decode(&summary)?))
    }

    pub(crate) fn checkpoint(&self, group: GroupId) -> Result<Checkpoint, Error> {
        Ok(self.get(&checkpoint_key(group))?.unwrap_or_default())
    }

    /// Makes all that was applied durable.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        // A synced write, of a key that is never there. Syncing the log directly while the disk is
        // full fails with an error that RocksDB does not recover from.
        self.disk().write(self.db(), true, |batch| batch.delete([CHECKPOINTS]))
    }
}

/// The effects of some log entries, which reach the state together with their checkpoint.
pub struct Batch<'a> {
    state: &'a State,
    group: GroupId,
    checkpoint: &'a mut Checkpoint,
    writes: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(state: &'a State, group: GroupId, checkpoint: &'a mut Checkpoint) -> Self {
        Self { state, group, checkpoint, writes: BTreeMap::new() }
    }

    /// The index of the last entry in the batch, which need not be a command.
    pub fn last_index(&self) -> u64 {
        self.checkpoint.applied.map_or(0, |id| id.index)
    }

    /// Sees the batch's own writes.
    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>, Error> {
        match self.writes.get(key) {
            Some(value) => Ok(Some(codec::decode(value)?)),
            None => self.state.get(key),
        }
    }

    pub fn put(&mut self, key: Vec<u8>, value: &impl Serialize) {
        assert!(key[0] > REPLICAS, "the key is reserved");
        self.writes.insert(key, codec::encode(value));
    }

    pub fn commit(self, summary: &impl Serialize) -> Result<(), Error> {
        self.checkpoint.summary = codec::encode(summary).into();
        self.state.disk().write(self.state.db(), false, |batch| {
            batch.put(checkpoint_key(self.group), codec::encode(self.checkpoint));
            self.writes.iter().for_each(|(key, value)| batch.put(key, value));
        })
    }
}
