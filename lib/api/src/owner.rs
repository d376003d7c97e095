//! Owners, the teams to which links and keys belong.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{FieldError, NonExhaustive, Role, fields::change, request};

/// A request to add an owner.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOwner {
    /// It must differ from every other name by more than case.
    #[schema(example = "marketing")]
    pub name: String,
    /// The most links that it may have. Deleted ones do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_links: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "Europe/Berlin")]
    pub time_zone: Option<String>,
    /// The role that each of these groups of the identity provider has in it, other than `admin`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = Option<BTreeMap<String, Role>>)]
    pub groups: BTreeMap<String, Role>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl NewOwner {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        request::read("owner", json)
    }
}

/// A request to change an owner. A field that is `None` is unchanged, and `Some(None)` clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(description = "A field that is absent stays as it is, and `null` clears it.")]
pub struct OwnerPatch {
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub max_links: Option<Option<u64>>,
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<Option<String>>,
    /// Replaces all of its groups.
    #[serde(default, deserialize_with = "change", skip_serializing_if = "Option::is_none")]
    pub groups: Option<BTreeMap<String, Role>>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl OwnerPatch {
    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        request::read_patch("owner", json)
    }
}

/// An owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Owner {
    pub name: String,
    /// Whether its keys and people are refused. Its links still redirect.
    pub disabled: bool,
    /// How many links it has, or `null` if that could not be read in time.
    #[schema(required)]
    pub links: Option<u64>,
    #[schema(required)]
    pub max_links: Option<u64>,
    #[schema(required)]
    pub time_zone: Option<String>,
    /// The role that each of these groups of the identity provider has in it.
    pub groups: BTreeMap<String, Role>,
}

/// The query string of a list of owners.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct OwnerQuery {
    /// A text that the name must contain, in any case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub q: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

/// A page of owners, in the order of their names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct OwnerPage {
    pub owners: Vec<Owner>,
    /// The `cursor` of the next page, or `null` after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl OwnerPage {
    pub fn new(owners: Vec<Owner>, next: Option<String>) -> Self {
        Self { owners, next }
    }
}
