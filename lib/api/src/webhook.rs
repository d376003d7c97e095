//! Webhooks.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{FieldError, NonExhaustive, fields::words, request};

/// The kind of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub enum Event {
    #[serde(rename = "link.created")]
    Created,
    #[serde(rename = "link.updated")]
    Updated,
    #[serde(rename = "link.deleted")]
    Deleted,
    #[serde(rename = "link.clicked")]
    Clicked,
}

words!(Event {
    Created: "link.created",
    Updated: "link.updated",
    Deleted: "link.deleted",
    Clicked: "link.clicked"
});

impl Event {
    pub const ALL: [Self; 4] = [Self::Created, Self::Updated, Self::Deleted, Self::Clicked];
}

/// A request to create a webhook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    #[schema(example = "https://example.com/hook")]
    pub url: String,
    /// By default it gets all events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<Event>>,
    /// Whose events it gets. If it is omitted, an admin's webhook gets those of all owners.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: NonExhaustive,
}

impl NewWebhook {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), events: None, owner: None, _more: NonExhaustive(()) }
    }

    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        request::read("webhook", json)
    }
}

/// Whether a webhook's receiver accepts its deliveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WebhookState {
    Active,
    /// The last attempt failed, and will be repeated.
    Failing,
    /// Its owner is disabled.
    Paused,
}

words!(WebhookState { Active: "active", Failing: "failing", Paused: "paused" });

/// A webhook, with the state of its deliveries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Webhook {
    pub id: String,
    pub url: String,
    pub events: Vec<Event>,
    /// Whose events it gets, or `null` for all owners.
    #[schema(required)]
    pub owner: Option<String>,
    pub created_at: Timestamp,
    pub state: WebhookState,
    /// How many attempts in a row have failed.
    pub failures: u32,
    /// Why the last attempt failed, while the webhook is failing.
    #[schema(required)]
    pub last_error: Option<String>,
    #[schema(required)]
    pub failing_since: Option<Timestamp>,
    #[schema(required)]
    pub next_attempt_at: Option<Timestamp>,
    #[schema(required)]
    pub last_delivered_at: Option<Timestamp>,
    /// When it last missed changes, which the cluster no longer had.
    #[schema(required)]
    pub missed_changes_at: Option<Timestamp>,
}

/// A newly created webhook, with its secret.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct IssuedWebhook {
    /// The key of the signatures, in the form of Standard Webhooks. It is never shown again.
    pub secret: String,
    #[serde(flatten)]
    pub about: Webhook,
}

impl IssuedWebhook {
    pub fn new(secret: String, about: Webhook) -> Self {
        Self { secret, about }
    }
}

impl fmt::Debug for IssuedWebhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IssuedWebhook").field("about", &self.about).finish_non_exhaustive()
    }
}

/// A page of webhooks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct WebhookPage {
    pub webhooks: Vec<Webhook>,
    /// The `cursor` of the next page, or `null` after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl WebhookPage {
    pub fn new(webhooks: Vec<Webhook>, next: Option<String>) -> Self {
        Self { webhooks, next }
    }
}
