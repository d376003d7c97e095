//! Short domains.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use crate::fields::{change, lifetime, write_lifetime};
use crate::{FieldError, NonExhaustive, request, schema::Lifetime};

/// The name that the API uses in place of a host for the default domain.
pub const DEFAULT_DOMAIN: &str = "default";

/// A request to add a short domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDomain {
    #[schema(example = "go.example.com")]
    pub host: String,
    /// The URL that `/` redirects to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home_url: Option<String>,
    /// The URL that an unknown code redirects to. It may contain `{code}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_url: Option<String>,
    /// The number of characters in generated codes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 4, maximum = 10)]
    pub length: Option<u64>,
    /// The lifetime of links that are created without an expiry.
    #[serde(default, deserialize_with = "lifetime")]
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "write_lifetime")]
    #[schema(value_type = Option<Lifetime>)]
    pub expires_in: Option<Duration>,
    /// Whether its codes match in any case. It can change only while the domain has no links.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignore_case: Option<bool>,
    /// The only owners that may create links on it, besides admins.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 1000)]
    pub owners: Option<Vec<String>>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl NewDomain {
    pub fn new(host: impl Into<String>) -> Self {
        Self { host: host.into(), ..Self::default() }
    }

    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        // As in a patch, a null `ignore_case` means false.
        let is_reset = json.get("ignore_case").is_some_and(Value::is_null);
        let domain: Self = request::read("domain", json)?;
        Ok(Self { ignore_case: domain.ignore_case.or(is_reset.then_some(false)), ..domain })
    }
}

/// A request to change a domain. A field that is `None` is unchanged, and `Some(None)` clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(description = "A field that is absent stays as it is, and `null` clears it.")]
pub struct DomainPatch {
    /// A new host name. The domain also keeps serving its former names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub host: Option<String>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub home_url: Option<Option<String>>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub fallback_url: Option<Option<String>>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 4, maximum = 10)]
    pub length: Option<Option<u64>>,
    #[serde(default, deserialize_with = "read_change")]
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "write_change")]
    #[schema(value_type = Option<Lifetime>)]
    pub expires_in: Option<Option<Duration>>,
    /// Whether its codes match in any case. It can change only while the domain has no links.
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub ignore_case: Option<bool>,
    /// The only owners that may create links on it, besides admins. `null` is everybody.
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 1000)]
    pub owners: Option<Option<Vec<String>>>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl DomainPatch {
    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        if json.get("host").is_some_and(Value::is_null) {
            return Err(FieldError::new("host", "is required"));
        }
        request::read_patch("domain", json)
    }
}

fn read_change<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<Duration>>, D::Error> {
    lifetime(from).map(Some)
}

fn write_change<S: Serializer>(
    change: &Option<Option<Duration>>,
    to: S,
) -> Result<S::Ok, S::Error> {
    write_lifetime(&change.flatten(), to)
}

/// A short domain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Domain {
    /// The host name, or `default` for the default domain.
    pub host: String,
    /// The part of its short URLs that comes before the code.
    pub base_url: String,
    #[schema(required)]
    pub home_url: Option<String>,
    #[schema(required)]
    pub fallback_url: Option<String>,
    #[schema(required)]
    pub length: Option<u64>,
    /// The default lifetime of its links, in seconds.
    #[schema(required)]
    pub expires_in: Option<u64>,
    /// Whether its codes match in any case.
    #[serde(default)]
    #[schema(required)]
    pub ignore_case: bool,
    /// The owners that may create links on it, or `null` for everybody. Only an admin sees other
    /// owners than its own here.
    #[schema(required)]
    pub owners: Option<Vec<String>>,
}

/// A page of domains, oldest first, so the default domain comes first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct DomainPage {
    pub domains: Vec<Domain>,
    /// The `cursor` of the next page, or `null` after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl DomainPage {
    pub fn new(domains: Vec<Domain>, next: Option<String>) -> Self {
        Self { domains, next }
    }
}
