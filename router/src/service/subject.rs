//! The subjects of audit log lines. None can hold a secret: each part has been validated, or is
//! shortened by its constructor.

use serde::Serialize;
use terse_api as api;
use terse_model::{Destination, Key, Registry};
use terse_protocol::AuxId;

/// The limit on a URL or a list in one line. The process's own log takes a line of up to 4 KiB
/// without waiting for its reader, and may have to escape every quote.
const MAX_PART_BYTES: usize = 1024;

/// What one line of the audit log is about.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(super) enum Subject {
    Link {
        link: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        origin: Option<String>,
        /// The names of the fields that an edit sets.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        fields: Vec<String>,
    },
    /// One item of a batch, counted from zero.
    Item {
        item: usize,
    },
    Count {
        count: usize,
    },
    Links {
        verb: &'static str,
        links: Vec<String>,
    },
    Selection {
        verb: &'static str,
        tag: Option<String>,
        owner: Option<String>,
        domain: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        to: Option<String>,
    },
    Key {
        id: Option<String>,
        owner: Option<String>,
        role: Option<api::Role>,
    },
    Domain {
        domain: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        fields: Vec<String>,
    },
    Owner {
        owner: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        fields: Vec<String>,
    },
    Session {
        session: String,
    },
    Operation {
        operation: api::OperationId,
    },
    Webhook {
        webhook: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        origin: Option<String>,
    },
    Rules {
        verb: &'static str,
        patterns: Vec<String>,
    },
}

impl Subject {
    pub fn link(link: String) -> Self {
        Self::Link { link, origin: None, fields: Vec::new() }
    }

    pub fn session(id: AuxId) -> Self {
        Self::Session { session: format!("{:032x}", id.hash()) }
    }

    pub fn links(verb: &'static str, links: Vec<String>) -> impl Iterator<Item = Self> {
        in_parts(links).map(move |links| Self::Links { verb, links })
    }

    pub fn rules(verb: &'static str, patterns: Vec<String>) -> impl Iterator<Item = Self> {
        in_parts(patterns).map(move |patterns| Self::Rules { verb, patterns })
    }
}

/// Returns a link's name: `code` on the default domain, and `host/code` on another.
pub(super) fn name_of(key: &Key, registry: &Registry) -> String {
    let code = super::redact_keys(key.code.as_str());
    match registry.domain(key.domain).and_then(|domain| domain.host.as_ref()) {
        Some(host) => format!("{host}/{code}"),
        None => code.into_owned(),
    }
}

/// Returns the scheme and host. The rest of a URL is often all that guards a private page.
pub(super) fn url_origin_of(destination: &Destination) -> String {
    let (origin, _) = destination.split_at_path();
    origin[..origin.floor_char_boundary(MAX_PART_BYTES)].to_owned()
}

/// Returns the names of the fields that a patch sets, without their values.
pub(super) fn fields_of(patch: &impl Serialize) -> Vec<String> {
    match serde_json::to_value(patch) {
        Ok(serde_json::Value::Object(fields)) => fields.into_iter().map(|(name, _)| name).collect(),
        _ => Vec::new(),
    }
}

fn in_parts(names: Vec<String>) -> impl Iterator<Item = Vec<String>> {
    let mut names = names.into_iter();
    std::iter::from_fn(move || {
        let (mut part, mut bytes) = (Vec::new(), 0);
        while let Some(name) = (bytes < MAX_PART_BYTES).then(|| names.next()).flatten() {
            bytes += name.len() + r#""","#.len();
            part.push(name);
        }
        (!part.is_empty()).then_some(part)
    })
}

#[cfg(test)]
mod tests {
    use terse_model::DestinationRules;

    use super::*;

    #[test]
    fn a_long_list_is_spread_over_short_lines() {
        let names: Vec<_> = (0..1000).map(|n| format!("code-{n}")).collect();
        let parts: Vec<_> = in_parts(names.clone()).collect();
        assert_eq!(parts.concat(), names);
        let bytes = |part| serde_json::to_vec(part).unwrap().len();
        assert!(parts.iter().all(|part| bytes(part) < MAX_PART_BYTES + 20));
        assert_eq!(in_parts(Vec::new()).count(), 0);
    }

    #[test]
    fn an_origin_ends_before_the_path() {
        for url in ["https://example.com/a/b", "https://example.com?token=/1", "example.com#/1"] {
            let url = Destination::parse(url, &DestinationRules::default()).unwrap();
            assert_eq!(url_origin_of(&url), "https://example.com");
        }
    }
}
