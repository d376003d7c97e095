//! API keys, and the roles that keys and people have.

use serde::{Deserialize, Serialize};
use terse_format::Field;

use crate::{DomainId, KeyId, OwnerId, WallTime};

/// A key hash is the SHA-256 of an API key's secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyHash(pub [u8; 32]);

/// An `ApiKey` is the stored form of an API key, which does not include its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiKey {
    pub id: KeyId,
    pub hash: KeyHash,
    pub owner: OwnerId,
    pub role: Role,
    /// A label that says what the key is for, of at most [`ApiKey::MAX_NAME_BYTES`].
    pub name: Option<String>,
    pub created_at: WallTime,
    #[serde(with = "Field::<2>")]
    pub limits: KeyLimits,
}

impl ApiKey {
    pub const MAX_NAME_BYTES: usize = 64;

    pub fn label(&self) -> KeyLabel {
        KeyLabel { id: self.id, owner: self.owner, name: self.name.clone() }
    }

    pub fn has_expired(&self, now: WallTime) -> bool {
        self.limits.expires_at.is_some_and(|end| end <= now)
    }
}

/// These limit when and where a key works.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyLimits {
    pub expires_at: Option<WallTime>,
    /// The only domains whose links it can make, see and change.
    pub domains: Option<Box<[DomainId]>>,
}

impl KeyLimits {
    pub const MAX_DOMAINS: usize = 100;
}

/// A key's label is what a link's history shows of it, also after it is revoked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyLabel {
    pub id: KeyId,
    pub owner: OwnerId,
    pub name: Option<String>,
}

/// A role determines what a key or a person may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// May do anything, to any owner's links.
    Admin,
    /// May create, read and change its owner's links.
    Editor,
    /// May read its owner's links.
    Viewer,
    /// An editor that may also manage its owner's keys. It needs cluster version 2.
    Manager,
}

impl Role {
    /// Whether it may do all that `other` may.
    pub fn includes(self, other: Self) -> bool {
        let rank = |role| match role {
            Self::Viewer => 0,
            Self::Editor => 1,
            Self::Manager => 2,
            Self::Admin => 3,
        };
        rank(self) >= rank(other)
    }
}
