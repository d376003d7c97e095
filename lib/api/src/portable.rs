//! Links as they are imported and exported.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::fields::{self, time};
use crate::{FieldError, NonExhaustive, OperationId, Problem, Target, request};

/// A link with all its stored fields, for import and export. An export omits fields that are unset.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PortableLink {
    #[schema(example = "https://example.com/page")]
    pub url: String,
    /// The link's code. If an import omits it, a code is generated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// An export includes the short URL. An import takes it as a sign of an exported link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short_url: Option<String>,
    /// The host of the link's domain. It is omitted for the default domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// Only an admin may name another owner. An unknown owner is created, without a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Timestamp>,
    /// The time of the last edit. It is omitted if the link was never edited.
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Timestamp>,
    /// The total of clicks by people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clicks: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<bool>,
    /// Whether a person chose the code, so that a visit which capitalises it still finds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_alias: Option<bool>,
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_visits: Option<u64>,
    /// How many of `max_visits` have been used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub visits_used: Option<u64>,
    /// An import refuses a protected link that has neither `password` nor `password_hash`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protected: Option<bool>,
    /// An argon2id hash as a PHC string. It is exported only to admins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_hash: Option<String>,
    /// A password to hash on import. It is never exported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forward_query: Option<bool>,
    /// Whether what follows the code in a visit's path is added to the destination's path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forward_path: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_url: Option<String>,
    /// Distinguishes links that have no code and share an owner, domain and `url`. Each import key
    /// gets one link, however often it is imported. It is never exported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import_key: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl PortableLink {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// Whether it has the fields that an export always writes. It then describes a whole link, in
    /// which all other fields are unset.
    pub fn is_exported(&self) -> bool {
        let has_names = self.code.is_some() && self.short_url.is_some();
        has_names && self.created_at.is_some() && self.disabled.and(self.redirect).is_some()
    }

    /// Reads an item of an import. A field that is `null` counts as absent.
    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        let link: Self = request::read("link", json)?;
        if link.password.is_some() && link.password_hash.is_some() {
            return Err(FieldError::conflict("password", "password_hash"));
        }
        Ok(link)
    }
}

impl fmt::Debug for PortableLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fields::debug_without_password("PortableLink", self, f)
    }
}

/// The query string of an import.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ImportOptions {
    /// Updates an existing link with the given fields, and restores a deleted one.
    pub overwrite: bool,
    /// With `overwrite`, also replaces links that were changed after their rows were made.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    /// The operation that the call is part of. By default each call begins a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<OperationId>,
    /// Reports what would happen, and changes nothing.
    pub dry_run: bool,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

/// The effect that an import had on one link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ImportOutcome {
    Created,
    /// The link already existed.
    Unchanged,
    Overwritten,
}

/// A link that an import has accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Imported {
    /// The link's code, or `null` if a dry run would have generated it.
    #[schema(required)]
    pub code: Option<String>,
    pub outcome: ImportOutcome,
}

impl Imported {
    pub fn new(code: Option<String>, outcome: ImportOutcome) -> Self {
        Self { code, outcome }
    }
}

/// The result of one item of an import. A conflict has the status 409.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ImportResult {
    Link(Imported),
    Error(Problem),
}

/// The results of an import, in the order of its items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ImportResults {
    pub results: Vec<ImportResult>,
    /// The ID by which the import can be undone. It is `null` in a dry run.
    #[schema(required)]
    pub operation: Option<OperationId>,
}

/// A page of exported links, newest first. A page may be short or empty without being the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ExportPage {
    pub links: Vec<PortableLink>,
    /// The `cursor` of the next page, or `null` after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl ExportPage {
    pub fn new(links: Vec<PortableLink>, next: Option<String>) -> Self {
        Self { links, next }
    }
}

/// A request to import links.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    #[schema(max_items = 1000)]
    links: Vec<PortableLink>,
}
