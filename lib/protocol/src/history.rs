//! A link's history: who wrote each version, and the versions that were replaced.
//!
//! A write that replaces a record keeps the old one beside it, as a [`PastVersion`]. Each record
//! says who wrote it, so a link that was never changed has nothing else stored.

use serde::{Deserialize, Serialize};
use terse_model::{Key, Version, WallTime};

use crate::{Actor, Attribution, Author, Body, Former, Provenance, Record, Verb};

/// The most past versions of one link. Replicas must agree on it, so it is part of the format.
pub const MAX_PAST_VERSIONS: u64 = 100;

impl Record {
    /// Returns how, when and by whom this version was written, as far as that is known.
    pub fn attribution(&self) -> Attribution {
        let actor = match &self.provenance {
            Provenance::Other(other) => return other.0,
            Provenance::Created(key) => Actor::Key(*key),
            Provenance::Unknown => Actor::Unknown,
        };
        let (verb, at) = match &self.body {
            Body::Tombstone { deleted_at, .. } => (Verb::Delete, *deleted_at),
            Body::Link(link) if self.changed_by == self.revived_by => {
                (Verb::Create, link.created_at)
            }
            Body::Link(link) => (Verb::Edit, link.changed_at()),
        };
        Attribution { verb, at, author: Author { actor, operation: None } }
    }

    /// Returns who created the link that this is a version of.
    pub fn creator(&self) -> Actor {
        match &self.provenance {
            Provenance::Other(other) => other.1,
            Provenance::Created(key) => Actor::Key(*key),
            Provenance::Unknown => Actor::Unknown,
        }
    }

    /// Completes a version that is about to replace `replaced`. A tombstone remembers enough of its
    /// link for an import to bring that back, without giving back any visit.
    pub fn attribute(
        &mut self,
        attribution: Attribution,
        creator: Actor,
        replaced: Option<&Record>,
    ) {
        self.provenance = match attribution {
            Attribution {
                verb: Verb::Create,
                author: Author { actor: Actor::Key(key), operation: None },
                ..
            } if replaced.is_none() => Provenance::Created(key),
            other => Provenance::Other((other, creator).into()),
        };
        if let Body::Tombstone { former: former @ Former::Unknown, .. } = &mut self.body
            && let Some(Record { body: Body::Link(link), visits_used, .. }) = replaced
        {
            (*former, self.visits_used) = (Former::of(&link.destination), *visits_used);
        }
    }
}

/// These are who created a link, and who wrote one of its versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Authors {
    pub creator: Actor,
    pub last: Actor,
}

impl Authors {
    pub fn of(record: &Record) -> Self {
        Self { creator: record.creator(), last: record.attribution().author.actor }
    }
}

impl Verb {
    /// Names a plain write, which is neither an import nor an undo, by its effect.
    pub fn of_change(replaced: Option<&Record>, new: &Record) -> Self {
        let (before, after) = match (replaced.and_then(Record::link), new.link()) {
            (Some(before), Some(after)) => (before, after),
            (None, Some(_)) => return Self::Create,
            (_, None) => return if new.is_erased() { Self::Erase } else { Self::Delete },
        };
        let (old, new) = (&before.options, &after.options);
        let mut rest = new.clone();
        (rest.disabled, rest.blocked) = (old.disabled, old.blocked);
        match (old.blocked, new.blocked, old.disabled, new.disabled) {
            _ if rest != *old || before.destination != after.destination => Self::Edit,
            _ if before.owner != after.owner => Self::Transfer,
            (false, true, ..) => Self::Block,
            (true, false, ..) => Self::Unblock,
            (.., false, true) => Self::Disable,
            (.., true, false) => Self::Enable,
            _ => Self::Edit,
        }
    }
}

/// A past version is a record that a later one has replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastVersion {
    pub record: Record,
    /// It is kept for `--keep-history` from this time.
    pub replaced_at: WallTime,
    /// Whether a tombstone replaced it.
    pub was_deleted: bool,
}

impl PastVersion {
    pub fn new(record: Record, successor: &Record) -> Self {
        let was_deleted = record.link().is_some() && successor.link().is_none();
        // The router's clock counts too, so that a leader whose clock is behind loses no history.
        let by_router = match &successor.body {
            Body::Link(link) => link.changed_at(),
            Body::Tombstone { deleted_at, .. } => *deleted_at,
        };
        Self { record, replaced_at: successor.attribution().at.max(by_router), was_deleted }
    }
}

/// A `VersionId` names one version of one link.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionId {
    pub key: Key,
    pub version: Version,
}
