//! The changelog, which says what has changed in a cluster since some point. `GET /changes`,
//! webhooks, the undo of operations and incremental backups all read it.
//!
//! Each range appends one entry for each command that changes something. An entry holds only keys
//! and versions, so a create costs a few bytes and an erase need not rewrite it. Readers fetch the
//! links themselves, from whichever range owns them by then. A split therefore copies nothing: the
//! parent keeps its entries, and the child begins with none.
//!
//! Entries are ordered by a hybrid logical clock (Kulkarni et al., 2014), which is part of the
//! range's replicated state and passes to its children. A range never writes an entry at or before
//! its clock, so every time up to the clock is *closed*, as in CockroachDB's changefeeds. A reader
//! takes the greatest clock of all ranges, has the others advance to it through their Raft logs,
//! and can then read up to that time. Its cursor is one [`Place`], however many ranges there are. A
//! wrong wall clock can disturb the order between links, but cannot cause a gap.

mod page;
mod reader;
mod time;

use serde::{Deserialize, Serialize};
use terse_model::{EventKind, Key, OwnerId, Position};

pub use self::{
    page::{LogPage, LogQuery, Logged, Trimmed},
    reader::{ChangesPage, Gap, LogReader},
    time::{ChangeCursor, Closed, HybridTime, Lineage, Place, RangeClock},
};
use crate::{
    Author, AuxId, OperationId, Verb, VersionId,
    clicks::{Day, Subject},
};

/// A link change records that a version of a link was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkChange {
    pub id: VersionId,
    pub verb: Verb,
    pub author: Author,
    /// The link's owner before the change, or `None` if there was no link.
    pub owner_before: Option<OwnerId>,
    /// The owner of the new record, which may be a tombstone.
    pub owner: OwnerId,
    pub is_deletion: bool,
}

impl LinkChange {
    /// Returns what the change means to a reader of one owner's links, or of everybody's. A link
    /// that changes hands is deleted for one owner, and created for the other.
    pub fn kind_for(&self, reader: Option<OwnerId>) -> EventKind {
        let is_seen = |owner| reader.is_none_or(|reader| reader == owner);
        if self.is_deletion || !is_seen(self.owner) {
            EventKind::Deleted
        } else if self.owner_before.is_some_and(is_seen) {
            EventKind::Updated
        } else {
            EventKind::Created
        }
    }
}

/// A `Touched` names other data that has changed. Only backups ask for these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Touched {
    /// A record has changed without a new version: one of its visits was used.
    Record(Key),
    /// It was written or removed. Claims' removals are not recorded, since claims have their
    /// expiry, and nor is the state of webhooks, which a restored cluster begins anew.
    AuxRecord(AuxId),
    /// The subject's rollups of this day or later were written. Their removal is not recorded, since
    /// it follows from the link's versions.
    Rollups(Subject, Day),
}

/// A filter matches the link changes that meet every given condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeFilter {
    /// The link's owner before or after the change.
    pub owner: Option<OwnerId>,
    pub operation: Option<OperationId>,
}

impl ChangeFilter {
    pub fn matches(&self, change: &LinkChange) -> bool {
        self.owner.is_none_or(|it| it == change.owner || Some(it) == change.owner_before)
            && self.operation.is_none_or(|it| Some(it) == change.author.operation)
    }
}

/// A request to a range's leader about the past. Each reply is a `Result<_, RpcError>`, and shows
/// every change that was acknowledged before the call.
///
/// A request for many keys fails with `NotOwned` unless the range owns them all. If the reply would
/// be large, it covers only the first of them, and at least one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HistoryRequest {
    /// Reply: `Vec<Record>`, the link's record and its past versions, newest first.
    History(Key),
    /// Reply: an `Option<Record>` for each, which is `None` if that version is not kept.
    Versions(Vec<VersionId>),
    /// Reply: `LogPage<LinkChange>`.
    Changes(LogQuery, ChangeFilter),
    /// Reply: `LogPage<Touched>`.
    Touched(LogQuery),
    /// Reply: a `Vec<Item>` for each, with all that is now stored under it.
    Current(Vec<Touched>),
}

impl Touched {
    pub fn position(&self) -> Position {
        match self {
            Self::Record(key) => key.position(),
            Self::AuxRecord(id) => id.position,
            Self::Rollups(subject, _) => subject.position(),
        }
    }
}
