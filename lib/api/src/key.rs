//! API keys.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::fields::{lifetime, time, words, write_lifetime};
use crate::{FieldError, NonExhaustive, request, schema::Lifetime};

/// A role determines what an API key or a person may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// May do anything, to any owner's links.
    Admin,
    /// An editor that may also manage its owner's keys.
    Manager,
    /// May create, read and change its owner's links.
    Editor,
    /// May read its owner's links.
    Viewer,
}

words!(Role { Admin: "admin", Manager: "manager", Editor: "editor", Viewer: "viewer" });

/// A request to create an API key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// Creating a key for a new owner also creates that owner.
    pub owner: String,
    pub role: Role,
    /// A label that says what the key is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// The key's lifetime, in the place of `expires_at`.
    #[serde(default, deserialize_with = "lifetime")]
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "write_lifetime")]
    #[schema(value_type = Option<Lifetime>)]
    pub expires_in: Option<Duration>,
    /// Limits an editor or a viewer to the links on these hosts. `default` is the default domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_items = 1, max_items = 100)]
    pub domains: Option<Vec<String>>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl NewKey {
    pub fn new(owner: impl Into<String>, role: Role) -> Self {
        let (name, expires_at, expires_in, domains, _more) = Default::default();
        Self { owner: owner.into(), role, name, expires_at, expires_in, domains, _more }
    }

    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        request::read("key", json)
    }
}

/// An API key as it is listed. The secret is not stored, so it cannot be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Key {
    pub id: String,
    pub owner: String,
    pub role: Role,
    #[schema(required)]
    pub name: Option<String>,
    pub created_at: Timestamp,
    #[schema(required)]
    pub expires_at: Option<Timestamp>,
    /// The only hosts whose links it reaches, or `null` for all.
    #[schema(required)]
    pub domains: Option<Vec<String>>,
    /// It may be ten minutes behind. It is `null` if no use is recorded.
    #[schema(required)]
    pub last_used_at: Option<Timestamp>,
}

/// The query string of a list of keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct KeyQuery {
    /// Selects one owner's keys. If it is omitted, an admin gets the keys of all owners.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

/// The number of keys that were revoked, or of sessions that were ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Removed {
    pub removed: u64,
}

impl Removed {
    pub fn new(removed: u64) -> Self {
        Self { removed }
    }
}

/// A newly created API key, with its secret.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct IssuedKey {
    /// The secret. It is never shown again.
    pub key: String,
    #[serde(flatten)]
    pub about: Key,
}

impl IssuedKey {
    pub fn new(key: String, about: Key) -> Self {
        Self { key, about }
    }
}

impl fmt::Debug for IssuedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IssuedKey").field("about", &self.about).finish_non_exhaustive()
    }
}

/// A page of API keys, newest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct KeyPage {
    pub keys: Vec<Key>,
    /// The `cursor` of the next page, or `null` after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl KeyPage {
    pub fn new(keys: Vec<Key>, next: Option<String>) -> Self {
        Self { keys, next }
    }
}

/// The caller: an API key, or a person who has signed in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Me {
    pub owner: String,
    pub role: Role,
    /// It is empty for a person.
    pub key_id: String,
    /// The name of the person, or `null` for a key.
    #[schema(required)]
    pub person: Option<String>,
    /// The owners to which a person can switch.
    #[serde(default)]
    #[schema(required)]
    pub teams: Vec<Team>,
    /// The only hosts whose links the key reaches, or `null` for all.
    #[schema(required)]
    pub domains: Option<Vec<String>>,
    /// When the key or the session ends.
    #[schema(required)]
    pub expires_at: Option<Timestamp>,
}

/// A person's role in one owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Team {
    pub owner: String,
    pub role: Role,
}

/// A person's request to act as another of their owners, for the rest of the session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MePatch {
    pub owner: String,
}

impl MePatch {
    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        request::read("me", json)
    }
}
