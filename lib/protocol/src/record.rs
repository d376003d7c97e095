//! The record that is stored under a link's key.

use serde::{Deserialize, Serialize};
use terse_format::Field;
use terse_model::{Destination, Link, Origin, OwnerId, RequestId, Version, WallTime};
use xxhash_rust::xxh3::xxh3_64;

use crate::Provenance;

/// A record is everything that a range stores for a key. Deleting a link leaves a tombstone in its
/// record, so a code never becomes free by accident.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// It comes first, so that the attempt to encode a record in format 1 fails at once.
    #[serde(with = "Field::<2>")]
    pub provenance: Provenance,
    pub origin: Origin,
    pub version: Version,
    /// The request that wrote the first version. It is kept when the link is deleted and when its
    /// alias is used again, so a retried create can always tell whether it succeeded.
    pub created_by: RequestId,
    /// The request that wrote this version, unless it is the first.
    pub changed_by: Option<RequestId>,
    /// The request that made this link in the place of a tombstone. An undo sets it back with the
    /// link.
    pub revived_by: Option<RequestId>,
    pub body: Body,
    /// The visits that have counted against a limit. They are not versioned, so no edit can undo
    /// them.
    pub visits_used: u64,
}

impl Record {
    pub fn link(&self) -> Option<&Link> {
        match &self.body {
            Body::Link(link) => Some(link),
            Body::Tombstone { .. } => None,
        }
    }

    pub fn owner(&self) -> OwnerId {
        match self.body {
            Body::Link(Link { owner, .. }) | Body::Tombstone { owner, .. } => owner,
        }
    }

    pub fn is_erased(&self) -> bool {
        matches!(self.body, Body::Tombstone { former: Former::Erased, .. })
    }

    /// Whether the link is blocked, or was when it was deleted.
    pub fn is_blocked(&self) -> bool {
        match &self.body {
            Body::Link(link) => link.options.blocked,
            Body::Tombstone { blocked, .. } => *blocked,
        }
    }

    /// Whether both are links to one destination. An import that brings back a deleted link makes a
    /// new one, whose visits must still count against the old one's limit.
    pub fn leads_where(&self, other: &Body) -> bool {
        matches!((&self.body, other), (Body::Link(a), Body::Link(b)) if a.destination == b.destination)
    }

    /// Returns how many visits remain, or `None` unless it is a link with a limit.
    pub fn visits_left(&self) -> Option<u64> {
        Some(self.link()?.options.max_visits?.saturating_sub(self.visits_used))
    }
}

/// A body is the content of a record: a link, or the tombstone of one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly all are links, which a box would slow")]
pub enum Body {
    Link(Link),
    /// A deleted link. Its owner determines who may revive the alias.
    Tombstone {
        owner: OwnerId,
        deleted_at: WallTime,
        /// If the link was blocked, only an admin may revive the alias, or deleting would lift the
        /// block.
        blocked: bool,
        #[serde(with = "Field::<2>")]
        former: Former,
    },
}

/// `Former` is what a tombstone remembers of its link's destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Former {
    /// The link was deleted before the cluster kept history.
    #[default]
    Unknown,
    /// A hash of the destination. It guards against mistakes, not against the link's owner.
    Destination(u64),
    Erased,
}

impl Former {
    pub fn of(destination: &Destination) -> Self {
        Self::Destination(xxh3_64(destination.as_str().as_bytes()))
    }
}

impl Body {
    pub fn tombstone(of: &Link, deleted_at: WallTime) -> Self {
        let (owner, blocked) = (of.owner, of.options.blocked);
        Self::Tombstone { owner, deleted_at, blocked, former: Former::Unknown }
    }

    /// Whether it leads anywhere that `former` did not.
    pub fn has_new_destination(&self, former: Option<&Link>) -> bool {
        let is_new = |url| former.is_none_or(|it| it.destinations().all(|former| former != url));
        matches!(self, Self::Link(link) if link.destinations().any(is_new))
    }

    /// Returns the tombstone whose write erases a link, or a deleted one, with its history.
    pub fn erasure(of: &Record, deleted_at: WallTime) -> Self {
        let (owner, blocked) = (of.owner(), of.is_blocked());
        Self::Tombstone { owner, deleted_at, blocked, former: Former::Erased }
    }
}
