//! Operations: bulk changes and imports, which take many calls and can be undone as a whole.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{FieldError, request};

/// The ID of an operation, as 20 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, pattern = "^[0-9a-f]{20}$")]
pub struct OperationId(#[doc(hidden)] pub [u8; 10]);

impl fmt::Display for OperationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl FromStr for OperationId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let error = "is not the ID of an operation, which has 20 hexadecimal digits";
        hex::FromHex::from_hex(text).map(Self).map_err(|_| error)
    }
}

impl TryFrom<String> for OperationId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<OperationId> for String {
    fn from(id: OperationId) -> Self {
        id.to_string()
    }
}

/// An operation that has been given an ID, and has changed nothing yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Operation {
    pub operation: OperationId,
}

/// One step of undoing an operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UndoOperation {
    /// The `next` value from the previous step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

impl UndoOperation {
    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        request::read("undo", json)
    }
}

/// The result of one step of undoing an operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct UndoStep {
    /// How many links were put back as they were before the operation.
    pub undone: u64,
    /// How many were already so, as after an earlier attempt.
    pub unchanged: u64,
    /// The links that were left alone, mostly because they have been changed since.
    pub skipped: Vec<Skipped>,
    /// The ID of the undo itself, by which it can be undone.
    pub operation: OperationId,
    /// The `cursor` of the next step, or `null` when all is done.
    #[schema(required)]
    pub next: Option<String>,
}

impl UndoStep {
    pub fn new(operation: OperationId) -> Self {
        Self { undone: 0, unchanged: 0, skipped: Vec::new(), operation, next: None }
    }
}

/// A link that an undo has left alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Skipped {
    pub code: String,
    #[schema(required)]
    pub domain: Option<String>,
    pub short_url: String,
    pub reason: String,
}
