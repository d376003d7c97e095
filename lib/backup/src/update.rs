//! The contents of an increment: what has become of the items that changed.

use serde::{Deserialize, Serialize};
use terse_model::{Key, Position};
use terse_protocol::{
    AuxId, AuxRecord, Item, Record,
    changelog::Touched,
    clicks::{Day, Rollup, Subject},
};

/// An update replaces some items. Applying one again, or over a later state, does no harm as long as
/// all later updates follow it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Update {
    /// One version of a link, which may since have been replaced.
    Version(Key, Box<Record>),
    /// With `None`, the record was removed.
    AuxRecord(AuxId, Option<AuxRecord>),
    /// All of the subject's rollups from this day on.
    Rollups(Subject, Day, Vec<Rollup>),
}

impl Update {
    /// Returns the update for something that changed, given the `items` that it now has.
    pub(crate) fn of(touched: Touched, mut items: Vec<Item>) -> Option<Self> {
        match (touched, items.last()) {
            (Touched::Record(_), _) => match items.pop()? {
                Item::Record(key, record) => Some(Self::Version(key, record.into())),
                _ => None,
            },
            (Touched::AuxRecord(id), Some(Item::AuxRecord(_, aux))) => {
                Some(Self::AuxRecord(id, Some(aux.clone())))
            }
            (Touched::AuxRecord(id), _) => Some(Self::AuxRecord(id, None)),
            (Touched::Rollups(subject, first), _) => {
                let rollups = Vec::from_iter(items.into_iter().filter_map(|item| match item {
                    Item::Rollup(_, rollup) => Some(rollup),
                    _ => None,
                }));
                // Rollups that have been erased stay, for a restore to an earlier time.
                Some(Self::Rollups(subject, first.min(rollups.first()?.day), rollups))
            }
        }
    }

    pub(crate) fn position(&self) -> Position {
        match self {
            Self::Version(key, _) => key.position(),
            Self::AuxRecord(id, _) => id.position,
            Self::Rollups(subject, ..) => subject.position(),
        }
    }

    /// Whether an `earlier` update has no effect once this one has followed it.
    fn supersedes(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Version(key, new), Self::Version(same, old)) => {
                let identity = |it: &Record| (it.version, it.created_by, it.changed_by);
                key == same && identity(new) == identity(old)
            }
            (Self::AuxRecord(id, _), Self::AuxRecord(same, _)) => id == same,
            (Self::Rollups(subject, first, _), Self::Rollups(same, later, _)) => {
                subject == same && first <= later
            }
            _ => false,
        }
    }
}

/// Drops each update that the next one at its position supersedes, as happens to a busy link's
/// clicks and visits. `updates` are in the order of their positions, and then of time.
pub(crate) fn drop_superseded(updates: Vec<Update>) -> Vec<Update> {
    /// A link's visits, clicks and scan take turns at one position.
    const LOOK_BACK: usize = 4;
    let mut kept = Vec::<Update>::with_capacity(updates.len());
    for update in updates {
        let start = kept.len().saturating_sub(LOOK_BACK);
        kept.extract_if(start.., |earlier| update.supersedes(earlier)).for_each(drop);
        kept.push(update);
    }
    kept
}
