//! What the API answers.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A link as its owner sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub code: String,
    pub short_url: String,
    /// The destination, as visitors are sent to it.
    pub url: String,
    pub owner: String,
    pub disabled: bool,
    pub expires_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// An error in the form of RFC 9457.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// A URI for the kind of problem.
    #[serde(default = "about_blank")]
    pub r#type: String,
    pub title: String,
    pub status: u16,
    /// Names the cause, and the field if one is at fault.
    pub detail: String,
}

/// What RFC 9457 takes an absent type for.
fn about_blank() -> String {
    "about:blank".to_owned()
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} {})", self.detail, self.status, self.title)
    }
}

impl std::error::Error for Problem {}

/// The outcome of one item of a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BatchResult {
    Link(Link),
    Error(Problem),
}

/// The outcomes of a batch, in the order of its items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchResults {
    pub results: Vec<BatchResult>,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn batch() -> Value {
        json!({"results": [
            {"link": {
                "code": "spring", "short_url": "https://sho.rt/spring", "url": "https://example.com/",
                "owner": "admin", "disabled": false, "expires_at": null,
                "created_at": "2030-01-02T03:04:05Z", "updated_at": "2030-01-02T03:04:05.678Z",
            }},
            {"error": {"type": "about:blank", "title": "Conflict", "status": 409, "detail": "taken"}},
        ]})
    }

    #[test]
    fn answers_keep_their_published_names() {
        let results: BatchResults = serde_json::from_value(batch()).unwrap();
        assert!(matches!(results.results[..], [BatchResult::Link(_), BatchResult::Error(_)]));
        assert_eq!(serde_json::to_value(results).unwrap(), batch());
    }

    #[test]
    fn fields_of_a_newer_router_are_ignored() {
        let mut newer = batch();
        newer["results"][0]["link"]["clicks"] = json!(7);
        newer["results"][1]["error"]["instance"] = json!("/1");
        let read = |json| serde_json::from_value::<BatchResults>(json).unwrap();
        assert_eq!(read(newer), read(batch()));
    }
}
