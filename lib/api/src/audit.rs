//! The cluster's record of changes to keys, owners, domains and rules.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Actor, NonExhaustive, fields::words};

/// The kind of thing that was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AuditKind {
    Key,
    Owner,
    Domain,
    Rule,
}

words!(AuditKind { Key: "key", Owner: "owner", Domain: "domain", Rule: "rule" });

/// One recorded change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AuditEvent {
    pub at: Timestamp,
    #[schema(required)]
    pub by: Option<Actor>,
    pub kind: AuditKind,
    /// `create`, `edit` or `delete`.
    pub action: String,
    /// A key's ID, an owner's name, a domain's host, or the number of rules.
    pub subject: String,
    /// The owner that was changed, or whose key was.
    #[schema(required)]
    pub owner: Option<String>,
    /// The fields that were set or changed. For rules, each pattern with its action.
    pub fields: Vec<FieldChange>,
}

/// A field's values before and after a change, as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FieldChange {
    pub name: String,
    #[schema(required)]
    pub from: Option<String>,
    #[schema(required)]
    pub to: Option<String>,
}

impl std::fmt::Display for FieldChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (name, to) = (&self.name, self.to.as_deref().unwrap_or("none"));
        match &self.from {
            Some(from) => write!(f, "{name}: {from} → {to}"),
            None => write!(f, "{name}: {to}"),
        }
    }
}

/// The query string of a list of recorded changes. A change must meet every condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AuditQuery {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<AuditKind>,
    /// Selects the changes to this owner and to its keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// A text that must occur, in any case, in who made the change, its subject or its fields.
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

/// A page of recorded changes, newest first. It may be short or empty without being the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AuditPage {
    pub events: Vec<AuditEvent>,
    /// The `cursor` of the next page, or `null` after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl AuditPage {
    pub fn new(events: Vec<AuditEvent>, next: Option<String>) -> Self {
        Self { events, next }
    }
}
