//! The keys of auxiliary records.

use serde::{Deserialize, Serialize};
use terse_format::Variant;
use terse_model::{Key, KeyId, Position, WebhookId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// An `AuxKind` names the keyspace of an auxiliary record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum AuxKind {
    Claim,
    Report,
    Scan,
    #[serde(with = "Variant::<2>")]
    Webhook(()),
    #[serde(with = "Variant::<2>")]
    Session(()),
    #[serde(with = "Variant::<2>")]
    KeyUse(()),
}

impl AuxKind {
    pub const ALL: [Self; 6] = [
        Self::Claim,
        Self::Report,
        Self::Scan,
        Self::Webhook(()),
        Self::Session(()),
        Self::KeyUse(()),
    ];
}

/// An `AuxId` is the key of an auxiliary record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AuxId {
    pub kind: AuxKind,
    pub position: Position,
    /// The second half of a 128-bit hash, whose first half is the position.
    pub rest: u64,
}

impl AuxId {
    /// The record of the lease on sending all webhooks' changes.
    pub const DISPATCHER: Self =
        Self { kind: AuxKind::Webhook(()), position: Position(0), rest: 0 };

    /// Returns the ID of the state of a webhook's changes.
    pub fn of_changes(webhook: WebhookId) -> Self {
        Self { position: Position(webhook.0), rest: 1, ..Self::DISPATCHER }
    }

    /// Returns the ID of the state of a webhook's clicks.
    pub fn of_clicks(webhook: WebhookId) -> Self {
        Self { rest: 2, ..Self::of_changes(webhook) }
    }

    /// Returns the ID of a claim, given the cryptographic hash of what it is for: an idempotency
    /// key, a request with `reuse`, or an imported row.
    pub fn of_claim(hash: u128) -> Self {
        Self { kind: AuxKind::Claim, position: Position((hash >> 64) as u64), rest: hash as u64 }
    }

    /// Returns the ID of a session, given the cryptographic hash of its token.
    pub fn of_session(hash: u128) -> Self {
        Self { kind: AuxKind::Session(()), ..Self::of_claim(hash) }
    }

    /// Returns the hash that a claim or a session is stored under.
    pub fn hash(self) -> u128 {
        u128::from(self.position.0) << 64 | u128::from(self.rest)
    }

    /// Returns the ID of the record of a key's last use.
    pub fn of_key_use(KeyId(id): KeyId) -> Self {
        let position = Position(xxh3_64_with_seed(&id.to_be_bytes(), 0));
        Self { kind: AuxKind::KeyUse(()), position, rest: id }
    }

    /// Returns the ID of a link's only record of this kind, which is in the link's own range.
    pub fn of_link(kind: AuxKind, key: &Key) -> Self {
        let rest = xxh3_64_with_seed(key.code.as_str().as_bytes(), !u64::from(key.domain.0));
        Self { kind, position: key.position(), rest }
    }
}
