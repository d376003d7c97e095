//! The versions of one link, and the changes to all links.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Actor, Event, FieldError, Link, NonExhaustive, OperationId, fields::words, request};

/// What a change did to a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LinkAction {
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

words!(LinkAction {
    Create: "create",
    Edit: "edit",
    Disable: "disable",
    Enable: "enable",
    Block: "block",
    Unblock: "unblock",
    Delete: "delete",
    Erase: "erase",
    Import: "import",
    Overwrite: "overwrite",
    Undo: "undo",
    Transfer: "transfer"
});

/// One version of a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LinkVersion {
    /// It counts the link's changes, and is the number in its ETag.
    pub version: u64,
    pub at: Timestamp,
    /// It is `null` for a change that was made before the cluster kept history.
    #[schema(required)]
    pub by: Option<Actor>,
    pub action: LinkAction,
    /// The bulk change or import that the change was part of.
    #[schema(required)]
    pub operation: Option<OperationId>,
    /// The link after the change, without `clicks`. It is `null` for a deletion.
    #[schema(required)]
    pub link: Option<Link>,
}

impl LinkVersion {
    /// Returns the names of the link's fields that differ from those of an `earlier` version.
    pub fn changed_fields(&self, earlier: &Self) -> Vec<String> {
        let fields = |version: &Self| serde_json::to_value(&version.link).unwrap_or_default();
        let (Value::Object(new), Value::Object(old)) = (fields(self), fields(earlier)) else {
            return Vec::new();
        };
        let is_changed = |(name, value): &(String, Value)| {
            !matches!(name.as_str(), "updated_at" | "updated_by" | "visits_left")
                && old.get(name) != Some(value)
        };
        new.into_iter().filter(is_changed).map(|(name, _)| name).collect()
    }
}

/// A page of a link's versions, from the current one back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct VersionPage {
    pub versions: Vec<LinkVersion>,
    /// The `cursor` of the next page, or `null` after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl VersionPage {
    pub fn new(versions: Vec<LinkVersion>, next: Option<String>) -> Self {
        Self { versions, next }
    }
}

/// A request to undo changes to one link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// The version to go back to. By default it is the one before the current one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<u64>,
}

impl Undo {
    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        request::read("undo", json)
    }
}

/// One change to one link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Change {
    /// What the change means for a copy of the caller's links. A link that comes back is created.
    pub event: Event,
    pub code: String,
    #[schema(required)]
    pub domain: Option<String>,
    pub short_url: String,
    /// Its `link` is also `null` if that version is no longer kept. A later change then follows.
    #[serde(flatten)]
    pub version: LinkVersion,
}

/// The query string of a request for changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ChangeQuery {
    /// The `next` of an earlier page, or [`Self::NOW`]. By default, the oldest change comes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// Instead of a cursor, skips the changes before about this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// Selects one owner's changes. If it is omitted, an admin gets those of all owners.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl ChangeQuery {
    /// The cursor that skips all changes so far.
    pub const NOW: &str = "now";
}

/// A page of changes, oldest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ChangePage {
    pub changes: Vec<Change>,
    /// The `cursor` from which to go on, now or later.
    pub next: String,
    /// Whether more changes may be waiting. If not, the pages so far have every change that was
    /// acknowledged before this call.
    pub more: bool,
}

impl ChangePage {
    pub fn new(changes: Vec<Change>, next: String, more: bool) -> Self {
        Self { changes, next, more }
    }
}
