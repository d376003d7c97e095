//! Requests that list or change many links at once.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{FieldError, Link, NonExhaustive, OperationId, fields::words, request};

/// The default number of items in a page, which is about one screen.
pub const DEFAULT_PAGE: usize = 50;

/// The most items in a page. It is large enough to spread the cost of asking every node.
pub const MAX_PAGE: usize = 1000;

/// The query string of a list. A link must meet every condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LinkQuery {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// Words that must all occur in the code, destination, title or tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub q: Option<String>,
    /// Selects one owner's links. If it is omitted, an admin gets the links of all owners.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Selects one domain's links. If it is omitted, all domains are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// If it is omitted, the links that exist are listed. An export does not take it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<LinkState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

/// A state by which links can be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LinkState {
    /// Deleted links that can still be brought back, as they last were, the last deleted first.
    Deleted,
}

words!(LinkState { Deleted: "deleted" });

/// A page of links, newest first. A page may be short or empty without being the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LinkPage {
    pub links: Vec<Link>,
    /// The `cursor` of the next page, or `null` after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl LinkPage {
    pub fn new(links: Vec<Link>, next: Option<String>) -> Self {
        Self { links, next }
    }
}

/// The change that a bulk request makes to each link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum BulkAction {
    Disable,
    Enable,
    Delete,
    /// Gives the links to the owner that `to` names.
    Transfer,
}

words!(BulkAction { Disable: "disable", Enable: "enable", Delete: "delete", Transfer: "transfer" });

/// One step of a change to all links of a tag or an owner. It must name one of those, or both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bulk {
    pub action: BulkAction,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// The owner that receives the links of a `transfer`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// Counts the links that would change, and changes nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// The operation that the change is part of. By default the first step begins a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<OperationId>,
    /// The `next` value from the previous step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl Bulk {
    /// Returns a request to which the caller must still add a tag or an owner.
    pub fn new(action: BulkAction) -> Self {
        Self {
            action,
            tag: None,
            owner: None,
            domain: None,
            to: None,
            dry_run: false,
            operation: None,
            cursor: None,
            _more: NonExhaustive(()),
        }
    }

    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        request::read("bulk", json)
    }
}

/// The result of one step of a bulk change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BulkStep {
    pub changed: u64,
    /// How many links were examined, including those that needed no change.
    pub examined: u64,
    /// The ID by which all steps can be undone. It is `null` in a dry run.
    #[schema(required)]
    pub operation: Option<OperationId>,
    /// The `cursor` of the next step, or `null` when all is done.
    #[schema(required)]
    pub next: Option<String>,
}

impl BulkStep {
    pub fn new(changed: u64, examined: u64, next: Option<String>) -> Self {
        Self { changed, examined, operation: None, next }
    }
}
