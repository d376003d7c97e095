//! The unit in which stored data is listed and backed up.

use serde::{Deserialize, Serialize};
use terse_format::Variant;
use terse_model::{Key, Position, Rule};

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
}

impl Item {
    pub fn position(&self) -> Position {
        match self {
            Self::Record(key, _) | Self::PastVersion((key, _)) => key.position(),
            Self::AuxRecord(id, _) => id.position,
            Self::Rule(rule) => rule.pattern.position(),
            Self::Rollup(subject, _) => subject.position(),
        }
    }
}
