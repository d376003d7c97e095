//! The sessions of people who have signed in through the identity provider.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{FieldError, request};

/// A request to finish a sign-in that a program such as `terse login` began in a browser.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    /// The code with which the browser came back.
    pub code: String,
    /// The text whose SHA-256, in hex, was the `challenge` of the sign-in.
    pub verifier: String,
}

impl NewSession {
    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        request::read("session", json)
    }
}

/// The token of a new session, which serves in the place of an API key.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct IssuedSession {
    pub token: String,
}

impl IssuedSession {
    pub fn new(token: String) -> Self {
        Self { token }
    }
}

impl fmt::Debug for IssuedSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IssuedSession").finish_non_exhaustive()
    }
}

/// A session as it is listed. Its token is not stored, so it cannot be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Session {
    pub id: String,
    pub person: String,
    /// `console` or `cli`.
    pub client: String,
    pub created_at: Timestamp,
    /// When the provider last confirmed the person and their groups.
    pub checked_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Session {
    /// The ID that stands for the caller's own session.
    pub const CURRENT: &str = "current";
}

/// The query string of a list of sessions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SessionQuery {
    /// A person's name, in any case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: crate::NonExhaustive,
}

/// A page of sessions, in no particular order. It may be short or empty without being the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SessionPage {
    pub sessions: Vec<Session>,
    /// The `cursor` of the next page, or `null` after the last.
    #[schema(required)]
    pub next: Option<String>,
}

impl SessionPage {
    pub fn new(sessions: Vec<Session>, next: Option<String>) -> Self {
        Self { sessions, next }
    }
}
