//! The unit in which stored data is listed and backed up.

use serde::{Deserialize, Serialize};
use terse_format::Variant;
use terse_model::{Key, OwnerId, Position, Rule};

use crate::clicks::{Rollup, Subject};
use crate::{AuxId, AuxRecord, PastVersion, Record};

/// An item is one stored value, as a backup or listing holds it. Indexes are rebuilt from items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Item {
    Record(Key, Record),
    AuxRecord(AuxId, AuxRecord),
    Rule(Rule),
    Rollup(Subject, Rollup),
    #[serde(with = "Variant::<2>")]
    PastVersion((Key, PastVersion)),
    /// What the range that begins at this position adds to the number of an owner's links. It is
    /// only listed: a restore counts the links anew.
    #[serde(with = "Variant::<2>")]
    LinkCount((Position, OwnerId, i64)),
}

impl Item {
    pub fn position(&self) -> Position {
        match self {
            Self::Record(key, _) | Self::PastVersion((key, _)) => key.position(),
            Self::AuxRecord(id, _) => id.position,
            Self::LinkCount((position, ..)) => *position,
            Self::Rule(rule) => rule.pattern.position(),
            Self::Rollup(subject, _) => subject.position(),
        }
    }
}
