//! The request that changes a link.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::fields::{self, change, lifetime, write_lifetime};
use crate::schema::{Lifetime, RedirectStatus};
use crate::{
    FieldError, NonExhaustive, Target, new_link::url_spelling, request, target::NewTarget,
};

/// These fields identify a link, so they cannot be changed.
const FIXED_FIELDS: [&str; 4] = ["code", "alias", "length", "domain"];

const DEFAULT_REDIRECT: u16 = 302;

/// A request to change a link. A field that is `None` is unchanged, and `Some(None)` clears it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(description = "A field that is absent stays as it is, and `null` clears it.")]
pub struct LinkPatch {
    #[serde(alias = "long_url", alias = "longUrl", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, example = "https://example.com/other")]
    pub url: Option<String>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub title: Option<Option<String>>,
    /// Replaces all of the link's tags.
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>, max_items = 32)]
    pub tags: Option<Vec<String>>,
    #[serde(default, deserialize_with = "new_time", skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Option<Timestamp>>,
    #[serde(default, deserialize_with = "new_time", skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Option<Timestamp>>,
    /// The link's lifetime, measured from the edit on the router's clock.
    #[serde(default, deserialize_with = "lifetime")]
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "write_lifetime")]
    #[schema(value_type = Option<Lifetime>)]
    pub expires_in: Option<Duration>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1)]
    pub max_visits: Option<Option<u64>>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    #[schema(format = Password)]
    pub password: Option<Option<String>>,
    #[serde(default, deserialize_with = "redirect", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<RedirectStatus>, inline)]
    pub redirect: Option<u16>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub forward_query: Option<bool>,
    /// Whether what follows the code in a visit's path is added to the destination's path.
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub forward_path: Option<bool>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub fallback_url: Option<Option<String>>,
    /// Replaces all of the link's targets.
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<NewTarget>>, max_items = 64)]
    pub targets: Option<Vec<Target>>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
    /// Only an admin may set this.
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub blocked: Option<bool>,
    /// Transfers the link, with its statistics and history. It takes an admin, or a person who is
    /// an editor in both owners.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub owner: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl LinkPatch {
    /// Reads a request, in which `null` clears a field. At most one of the two expiry fields is set
    /// in the result.
    pub fn from_json(json: Value) -> Result<LinkPatch, FieldError> {
        if let Some(name) = FIXED_FIELDS.into_iter().find(|name| json.get(name).is_some()) {
            return Err(FieldError::new(name, "cannot be changed; create another link"));
        }
        let spelling = url_spelling(&json)?;
        if json.get(spelling).is_some_and(Value::is_null) {
            return Err(FieldError::new(spelling, "cannot be cleared; disable or delete the link"));
        }
        if json.get("owner").is_some_and(Value::is_null) {
            return Err(FieldError::new("owner", "cannot be cleared"));
        }
        let clears_lifetime = json.get("expires_in").is_some_and(Value::is_null);
        let mut patch: LinkPatch = request::read_patch("link", json)?;
        // Both fields set the same expiry, so a value in either overrides a null in the other.
        match (patch.expires_at, patch.expires_in) {
            (Some(Some(_)), Some(_)) => {
                return Err(FieldError::conflict("expires_in", "expires_at"));
            }
            (_, Some(_)) => patch.expires_at = None,
            (None, None) if clears_lifetime => patch.expires_at = Some(None),
            _ => {}
        }
        Ok(patch)
    }
}

impl fmt::Debug for LinkPatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fields::debug_without_password("LinkPatch", self, f)
    }
}

fn new_time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<Timestamp>>, D::Error> {
    fields::time(from).map(Some)
}

fn redirect<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u16>, D::Error> {
    Ok(Option::deserialize(from)?.or(Some(DEFAULT_REDIRECT)))
}
