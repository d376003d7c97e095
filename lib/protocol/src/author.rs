//! Who made a change to a link, how and when.

use serde::{Deserialize, Serialize};
use terse_model::{KeyId, PersonId, WallTime};

/// An actor is whoever asked for a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Actor {
    /// The change was made before the cluster kept history.
    #[default]
    Unknown,
    Key(KeyId),
    Anonymous,
    Scanner,
    /// A node deleted the link because of `--keep-expired`.
    Expiry,
    Person(PersonId),
    /// Somebody who has the cluster's secret, and needs no key.
    Operator,
}

/// An operation ID identifies a bulk change, an import or an undo of one, over all of its calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OperationId {
    /// It tells whether the changelog still reaches back to the operation's first change.
    pub issued_at: WallTime,
    pub random: u32,
}

impl OperationId {
    pub fn to_bytes(self) -> [u8; 10] {
        let number = u128::from(self.issued_at.0.cast_unsigned()) << 32 | u128::from(self.random);
        *number.to_be_bytes().last_chunk().expect("a u128 is longer")
    }

    pub fn from_bytes(bytes: [u8; 10]) -> Self {
        let number = bytes.into_iter().fold(0, |number, byte| number << 8 | u128::from(byte));
        Self { issued_at: WallTime((number >> 32) as i64), random: number as u32 }
    }
}

/// An author is the actor of a change, and the operation that the change is part of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    pub actor: Actor,
    pub operation: Option<OperationId>,
}

/// A verb says what a change did to a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verb {
    Create,
    Edit,
    Disable,
    Enable,
    Block,
    Unblock,
    Delete,
    Erase,
    Import,
    Overwrite,
    Undo,
    Transfer,
}

/// An attribution says how, when and by whom a version was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribution {
    pub verb: Verb,
    pub at: WallTime,
    pub author: Author,
}

/// This is the stored form of an [`Attribution`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Provenance {
    /// The version was written before the cluster kept history.
    #[default]
    Unknown,
    /// A plain create, at the link's creation time. Most records have this, in two bytes.
    Created(KeyId),
    /// Any other version, with whoever created its link.
    Other(Box<(Attribution, Actor)>),
}
