//! The author of a change to a link, a key, an owner, a domain or a rule.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Who made a change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Actor {
    /// `key`, `person`, `operator`, `anonymous`, `scanner` or `expiry`.
    pub kind: String,
    #[schema(required)]
    pub key_id: Option<String>,
    /// The name of the person, or of the key, which also shows after the key was revoked.
    #[schema(required)]
    pub name: Option<String>,
    /// The key's owner.
    #[schema(required)]
    pub owner: Option<String>,
}

impl std::fmt::Display for Actor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.key_id, &self.name, &self.owner) {
            (_, Some(name), Some(owner)) => write!(f, "{name} ({owner})"),
            (Some(id), _, Some(owner)) => write!(f, "key {id} ({owner})"),
            (Some(id), ..) => write!(f, "key {id}"),
            (None, name, _) => f.write_str(name.as_ref().unwrap_or(&self.kind)),
        }
    }
}
