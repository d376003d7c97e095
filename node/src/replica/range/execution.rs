//! The context in which a range applies one command, and the changes to its items that all commands
//! share. They keep the index and the summary's counts right.

use std::collections::BTreeMap;

use terse_model::{Index, Key, NodeId, OwnerId};
use terse_protocol::{AuxId, AuxRecord, PastVersion, Record, clicks::Subject, lease::Change};
use terse_raft::Batch;

use crate::{
    clicks::{inbox::Inbox, rollups::SubjectRollups},
    history::changelog::Pending,
    replica::summary::Summary,
    storage::{
        history_keys, index,
        keys::{self, stored_bytes},
    },
};

/// The context in which `node` applies one command.
pub(crate) struct Execution<'a, 'b> {
    pub node: NodeId,
    pub index: Index,
    pub batch: &'a mut Batch<'b>,
    pub summary: &'a mut Summary,
    /// The changes for routers' feed.
    pub changes: Vec<Change>,
    pub changelog: Pending,
    /// What the command adds to the number of each owner's links.
    pub link_counts: BTreeMap<OwnerId, i64>,
}

impl<'a, 'b> Execution<'a, 'b> {
    pub fn new(
        node: NodeId,
        index: Index,
        batch: &'a mut Batch<'b>,
        summary: &'a mut Summary,
    ) -> Self {
        let (changes, changelog, link_counts) = Default::default();
        Self { node, index, batch, summary, changes, changelog, link_counts }
    }

    /// Stores `record` in place of `former`, and updates the index and the summary. A new chosen
    /// code is also recorded for the miss filter, and added to the feed.
    pub(super) fn store(
        &mut self,
        key: &Key,
        stored_key: Vec<u8>,
        former: Option<&Record>,
        record: &Record,
    ) {
        let freed = former.map_or(0, |former| stored_bytes(&stored_key, former));
        let mut bytes = self.batch.put(stored_key, record);
        if former.is_none() && record.origin.is_chosen() {
            self.summary.chosen += 1;
            bytes += self.batch.put(keys::chosen(key.position()), &());
            self.changes.push(Change::Chosen(key.position()));
        }
        let entries = |record| index::of_record(key, record);
        self.batch.rederive(former.map(entries).unwrap_or_default(), entries(record));
        let links = |record: &Record| u64::from(record.link().is_some());
        let summary = &mut *self.summary;
        summary.links = (summary.links + links(record)).saturating_sub(former.map_or(0, links));
        summary.bytes = (summary.bytes + bytes).saturating_sub(freed);
    }

    pub(super) fn store_aux(
        &mut self,
        id: AuxId,
        former: Option<&AuxRecord>,
        aux_record: Option<&AuxRecord>,
    ) {
        let key = keys::aux(id);
        let freed = former.map_or(0, |former| stored_bytes(&key, former));
        match aux_record {
            Some(aux_record) => self.summary.bytes += self.batch.put(key, aux_record),
            None if former.is_some() => self.batch.delete(key),
            None => {}
        }
        self.summary.bytes = self.summary.bytes.saturating_sub(freed);
        let entries = |aux_record: Option<_>| {
            aux_record.map_or(Vec::new(), |aux_record| index::of_aux(id, aux_record))
        };
        self.batch.rederive(entries(former), entries(aux_record));
    }

    pub(super) fn store_past(&mut self, key: &Key, past: &PastVersion) {
        self.summary.bytes += self.batch.put(history_keys::past(key, past.record.version), past);
        self.batch.rederive(Vec::new(), index::of_past(key, past));
    }

    pub(super) fn remove_past(&mut self, key: &Key, past: &PastVersion) {
        let stored_key = history_keys::past(key, past.record.version);
        self.summary.bytes = self.summary.bytes.saturating_sub(stored_bytes(&stored_key, past));
        self.batch.delete(stored_key);
        self.batch.rederive(index::of_past(key, past), Vec::new());
    }

    pub(super) fn rollups(&mut self, subject: &Subject) -> SubjectRollups<'_, 'b> {
        SubjectRollups::of(subject, self.batch, &mut self.summary.bytes)
    }

    pub(crate) fn inbox(&mut self) -> Inbox<'_, 'b> {
        let Summary { interval, inbox_bytes, bytes, .. } = self.summary;
        let touched = &mut self.changelog.touched;
        Inbox { batch: self.batch, range: *interval, inbox_bytes, bytes, touched }
    }
}
