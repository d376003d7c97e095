//! Collects the effects of some log entries, and writes them atomically with the applied state.

use std::{collections::BTreeMap, ops::ControlFlow};

use serde::{Serialize, de::DeserializeOwned};
use terse_wire::codec;

use super::{
    read::{KeyRange, StateRead, Visit, walk, within},
    state::{REPLICAS, State, applied_state_key, replica_record},
};
use crate::{
    Error,
    types::{AppliedState, GroupId, ReplicaId, ReplicaState},
};

/// The most bytes of entries that are applied in one batch. They take several times as much memory,
/// and on a node that has fallen behind all groups apply at once.
pub(crate) const MAX_BATCH_BYTES: usize = 256 << 10;

/// The pending writes of consecutive log entries. The membership is the same for all of them.
pub struct Batch<'a> {
    state: &'a State,
    group: GroupId,
    applied_state: &'a mut AppliedState,
    /// `None` deletes the key.
    writes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    deletions: Vec<KeyRange>,
    /// Set while a staged snapshot has written derived keys, which must then not be deleted.
    pub(crate) keeps_derived: bool,
    sync: bool,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(
        state: &'a State,
        group: GroupId,
        applied_state: &'a mut AppliedState,
    ) -> Self {
        let (writes, deletions) = Default::default();
        Self { state, group, applied_state, writes, deletions, keeps_derived: false, sync: false }
    }

    /// Returns the index of the last entry in the batch, which need not be a command.
    pub fn last_index(&self) -> u64 {
        self.applied_state.applied.map_or(0, |id| id.index)
    }

    /// Like [`StateRead::get`], but returns `earlier`, a past read, unless the batch wrote the key.
    pub fn get_again<T: DeserializeOwned>(
        &self,
        key: &[u8],
        earlier: Option<T>,
    ) -> Result<Option<T>, Error> {
        if self.writes.contains_key(key) { self.get(key) } else { Ok(earlier) }
    }

    /// Writes a value, and returns the combined size of the key and the value.
    pub fn put(&mut self, key: Vec<u8>, value: &impl Serialize) -> u64 {
        assert!(key[0] > REPLICAS, "the key is reserved");
        let value = codec::encode(value);
        let bytes = key.len() + value.len();
        self.writes.insert(key, Some(value));
        bytes as u64
    }

    pub fn delete(&mut self, key: Vec<u8>) {
        self.write(key, None);
    }

    /// Writes a value that is already encoded, or with `None` deletes the key.
    pub fn write(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        assert!(key[0] > REPLICAS, "the key is reserved");
        self.writes.insert(key, value);
    }

    /// Replaces the [derived keys](crate::Machine::derive) of a value that has changed.
    pub fn rederive(&mut self, before: Vec<Vec<u8>>, mut after: Vec<Vec<u8>>) {
        for key in before {
            match after.iter().position(|kept| *kept == key) {
                Some(place) => _ = after.swap_remove(place),
                None if self.keeps_derived => {}
                None => self.delete(key),
            }
        }
        self.writes.extend(after.into_iter().map(|key| (key, Some(Vec::new()))));
    }

    /// Deletes key ranges that the group no longer owns, and so must not read again.
    pub fn delete_ranges(&mut self, key_ranges: Vec<KeyRange>) {
        self.deletions.extend(key_ranges);
        self.sync = true;
    }

    /// Returns the voters, unless the membership is changing.
    pub fn stable_voters(&self) -> Option<Vec<ReplicaId>> {
        let membership = &self.applied_state.membership;
        match &membership.voters[..] {
            [voters] if membership.learners.is_empty() => Some(voters.iter().copied().collect()),
            _ => None,
        }
    }

    /// Creates the local `replica` of a new group, which has this group's members and starts at
    /// `index`.
    pub fn create_child_group(
        &mut self,
        child: GroupId,
        replica: ReplicaId,
        index: u64,
        summary: &impl Serialize,
    ) {
        let membership = self.applied_state.membership.clone();
        let applied_state = AppliedState::origin(index, membership, codec::encode(summary).into());
        let (key, replica_state) = replica_record(child, ReplicaState::Active(replica));
        self.writes.insert(applied_state_key(child), Some(codec::encode(&applied_state)));
        self.writes.insert(key, Some(replica_state));
        // The new replica will vote and append, so a crash must not undo its creation.
        self.sync = true;
    }

    pub fn commit(self, summary: &impl Serialize) -> Result<(), Error> {
        self.applied_state.summary = codec::encode(summary).into();
        let sizes = self.writes.iter().map(|(k, v)| k.len() + v.as_ref().map_or(0, Vec::len));
        self.state.ingester.throttle(|| sizes.sum());
        self.state.disk.write(&self.state.db, self.sync, |batch| {
            batch.put(applied_state_key(self.group), codec::encode(self.applied_state));
            for (key, value) in &self.writes {
                match value {
                    Some(value) => batch.put(key, value),
                    None => batch.delete(key),
                }
            }
            self.deletions.iter().for_each(|keys| batch.delete_range(&keys.start, &keys.end));
        })
    }
}

impl State {
    /// Runs `run` with a batch that belongs to no log, so that a machine's commands can be tested.
    pub fn test_batch<T>(&self, group: GroupId, run: impl FnOnce(Batch<'_>) -> T) -> T {
        run(Batch::new(self, group, &mut AppliedState::default()))
    }
}

impl StateRead for Batch<'_> {
    fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>, Error> {
        match self.writes.get(key) {
            Some(value) => Ok(value.as_deref().map(codec::decode).transpose()?),
            None => self.state.get(key),
        }
    }

    fn get_many<T: DeserializeOwned>(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<T>>, Error> {
        let latest = |(key, stored): (&Vec<u8>, Result<Option<Vec<u8>>, rocksdb::Error>)| {
            let stored = stored?;
            Ok(self.writes.get(key).unwrap_or(&stored).as_deref().map(codec::decode).transpose()?)
        };
        keys.iter().zip(self.state.db.multi_get(keys)).map(latest).collect()
    }

    fn scan(&self, key_range: KeyRange, mut visit: impl Visit) -> Result<(), Error> {
        let written = self.writes.range(key_range.clone());
        let mut written =
            written.filter_map(|(key, value)| Some((key, value.as_ref()?))).peekable();
        let mut flow = ControlFlow::Continue(());
        walk(self.state.db.raw_iterator_opt(within(key_range)), |key, value| {
            while flow.is_continue()
                && let Some((key, value)) = written.next_if(|(own, _)| own[..] <= *key)
            {
                flow = visit(key, value)?;
            }
            if flow.is_continue() && !self.writes.contains_key(key) {
                flow = visit(key, value)?;
            }
            Ok(flow)
        })?;
        while flow.is_continue()
            && let Some((key, value)) = written.next()
        {
            flow = visit(key, value)?;
        }
        Ok(())
    }
}
