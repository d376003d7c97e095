//! The request and response of a batch of creates.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Link, NewLink, Problem};

/// The outcome of one item of a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "nearly every result is a link")]
pub enum BatchResult {
    Link(Link),
    Error(Problem),
}

/// The outcomes of a batch, in the order of its items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BatchResults {
    pub results: Vec<BatchResult>,
}

/// A request to create several links.
#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    #[schema(max_items = 1000)]
    links: Vec<NewLink>,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn batch() -> Value {
        json!({"results": [
            {"link": {
                "code": "spring", "short_url": "https://sho.rt/spring", "url": "https://example.com/",
                "domain": null, "owner": "admin", "title": "Spring", "tags": ["print"],
                "disabled": false, "blocked": false, "starts_at": null, "expires_at": null,
                "max_visits": 9, "visits_left": 2, "protected": false, "redirect": 302,
                "forward_query": false, "forward_path": false, "fallback_url": null, "clicks": 7,
                "targets": [{
                    "url": "https://example.de/", "device": [], "country": ["DE"], "language": [],
                    "weight": null,
                }],
                "created_at": "2030-01-02T03:04:05Z", "updated_at": "2030-01-02T03:04:05.678Z",
                "created_by": null, "updated_by": null,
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
        newer["results"][0]["link"]["stars"] = json!(7);
        newer["results"][1]["error"]["instance"] = json!("/1");
        let read = |json| serde_json::from_value::<BatchResults>(json).unwrap();
        assert_eq!(read(newer), read(batch()));
    }
}
