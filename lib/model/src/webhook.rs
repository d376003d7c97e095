//! A webhook: a URL to which an owner's events, or everybody's, are sent.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{OwnerId, WallTime, WebhookId};

/// A webhook as the registry stores it. It never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Webhook {
    pub id: WebhookId,
    /// The owner whose events it gets, or `None` for all owners.
    pub owner: Option<OwnerId>,
    pub url: String,
    /// They are sorted and distinct.
    pub events: Vec<EventKind>,
    pub secret: WebhookSecret,
    pub created_at: WallTime,
    /// It gets the changes after this time of the changelog.
    pub starts_after: u64,
}

impl Webhook {
    pub const MAX_URL_BYTES: usize = 2048;

    pub fn wants(&self, kind: EventKind) -> bool {
        self.events.contains(&kind)
    }
}

/// The kinds of event that a webhook can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EventKind {
    Created,
    Updated,
    Deleted,
    Clicked,
}

/// The key with which a webhook's deliveries are signed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebhookSecret(pub [u8; 32]);

impl fmt::Debug for WebhookSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WebhookSecret")
    }
}
