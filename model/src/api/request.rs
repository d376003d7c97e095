//! What the API is asked.
//!
//! Only the shape of a request is checked here. Its values are parsed by the router, which knows
//! the time and its own settings.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::fields::{self, FieldError, Fields};

/// Other shorteners' names for the destination are accepted, so that their clients port easily.
const URL_SPELLINGS: [&str; 3] = ["url", "long_url", "longUrl"];

/// Fields that say which link this is. To change one is to make another link.
const FIXED_FIELDS: [&str; 3] = ["code", "alias", "length"];

/// A link to create.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NewLink {
    pub url: String,
    /// The code to use in place of a generated one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    /// How many characters the generated code has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// Counted on the router's clock.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "write_lifetime")]
    pub expires_in: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
}

impl NewLink {
    pub fn new(url: impl Into<String>) -> NewLink {
        NewLink { url: url.into(), ..NewLink::default() }
    }

    /// Reads a request. A field that is `null` counts as absent.
    pub fn from_json(json: Value) -> Result<NewLink, FieldError> {
        let mut object = Fields::of(json)?;
        let url = object.optional(url_spelling(&object)?, fields::string)?;
        let alias = object.optional("alias", fields::string)?;
        let length = object.optional("length", fields::whole_number)?;
        let expires_at = object.optional("expires_at", fields::timestamp)?;
        let expires_in = object.optional("expires_in", fields::lifetime)?;
        let disabled = object.optional("disabled", fields::boolean)?;
        // First, since a misspelt `url` is better reported as such than as a missing one.
        object.finish()?;

        let url = url.ok_or_else(|| FieldError::new("url", "is required"))?;
        if alias.is_some() && length.is_some() {
            return Err(clash("length", "alias"));
        }
        if expires_at.is_some() && expires_in.is_some() {
            return Err(clash("expires_in", "expires_at"));
        }
        Ok(NewLink { url, alias, length, expires_at, expires_in, disabled })
    }
}

/// Changes to a link. A field that is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LinkPatch {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// `Some(None)` clears the expiry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Option<Timestamp>>,
    /// Counted from the edit, on the router's clock.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "write_lifetime")]
    pub expires_in: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
}

impl LinkPatch {
    /// Reads a request. `null` clears a field. At most one of the two expiries comes back set.
    pub fn from_json(json: Value) -> Result<LinkPatch, FieldError> {
        let mut object = Fields::of(json)?;
        if let Some(name) = FIXED_FIELDS.into_iter().find(|name| object.has(name)) {
            return Err(FieldError::new(name, "cannot be changed; create another link"));
        }
        let spelling = url_spelling(&object)?;
        let url = object.nullable(spelling, fields::string)?;
        let expires_at = object.nullable("expires_at", fields::timestamp)?;
        let expires_in = object.nullable("expires_in", fields::lifetime)?;
        let disabled = object.nullable("disabled", fields::boolean)?;
        object.finish()?;

        if url == Some(None) {
            return Err(FieldError::new(spelling, "cannot be cleared; disable or delete the link"));
        }
        // The two expiries spell one field, so a value in either outweighs a null in the other.
        let (expires_at, expires_in) = match (expires_at, expires_in) {
            (Some(Some(_)), Some(Some(_))) => return Err(clash("expires_in", "expires_at")),
            (_, Some(Some(lifetime))) => (None, Some(lifetime)),
            (None, Some(None)) => (Some(None), None),
            (expires_at, _) => (expires_at, None),
        };
        let disabled = disabled.map(Option::unwrap_or_default);
        Ok(LinkPatch { url: url.flatten(), expires_at, expires_in, disabled })
    }
}

/// The name under which this request gives its destination.
fn url_spelling(object: &Fields) -> Result<&'static str, FieldError> {
    let mut used = URL_SPELLINGS.into_iter().filter(|name| object.has(name));
    match (used.next(), used.next()) {
        (Some(first), Some(second)) => Err(clash(second, first)),
        (only, _) => Ok(only.unwrap_or("url")),
    }
}

fn clash(field: &str, other: &str) -> FieldError {
    FieldError::new(field, format_args!("cannot be given together with {other}"))
}

fn write_lifetime<S: Serializer>(lifetime: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
    match lifetime {
        Some(whole) if whole.subsec_nanos() == 0 => to.serialize_u64(whole.as_secs()),
        Some(fraction) => to.collect_str(&format_args!("{}ms", fraction.as_millis())),
        None => to.serialize_none(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::option;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn patch(json: Value) -> LinkPatch {
        LinkPatch::from_json(json).unwrap()
    }

    #[test]
    fn the_url_has_three_spellings() {
        for name in URL_SPELLINGS {
            assert_eq!(
                NewLink::from_json(json!({name: "u", "alias": null})),
                Ok(NewLink::new("u"))
            );
            assert_eq!(patch(json!({name: "u"})).url.as_deref(), Some("u"));
        }
    }

    #[test]
    fn a_lifetime_is_seconds_or_text() {
        for lifetime in [json!(5400), json!("90m"), json!("1h30m")] {
            let link = NewLink::from_json(json!({"url": "u", "expires_in": lifetime})).unwrap();
            assert_eq!(link.expires_in, Some(Duration::from_mins(90)));
        }
    }

    #[test]
    fn each_refusal_of_a_new_link_names_field_and_cause() {
        let time = "2030-01-01T00:00:00Z";
        for (json, message) in [
            (json!([]), "link: must be a JSON object, not an array"),
            (json!({}), "url: is required"),
            (json!({"URL": "u"}), "URL: unknown field"),
            (json!({"longUrl": 7}), "longUrl: must be a string, not 7"),
            (json!({"url": "u", "long_url": "u"}), "long_url: cannot be given together with url"),
            (json!({"url": "u", "length": "7"}), "length: must be a whole number, not a string"),
            (json!({"url": "u", "length": -7}), "length: must be a whole number, not -7"),
            (json!({"url": "u", "length": 7, "alias": "abc"}), "length: cannot be given together"),
            (json!({"url": "u", "disabled": 1}), "disabled: must be true or false, not 1"),
            (json!({"url": "u", "expires_at": "2030-01-01"}), "expires_at: must be an RFC 3339"),
            (json!({"url": "u", "expires_in": 1.5}), "expires_in: must be whole seconds or"),
            (json!({"url": "u", "expires_in": "soon"}), "expires_in: is not a duration"),
            (json!({"url": "u", "expires_in": 0}), "expires_in: must be more than zero"),
            (json!({"url": "u", "expires_in": u64::MAX}), "expires_in: must be more than zero and"),
            (json!({"url": "u", "expires_in": 1, "expires_at": time}), "expires_in: cannot be"),
        ] {
            let error = NewLink::from_json(json).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }

    #[test]
    fn each_refusal_of_a_patch_names_field_and_cause() {
        for (json, message) in [
            (json!({"url": null}), "url: cannot be cleared"),
            (json!({"alias": "abc"}), "alias: cannot be changed"),
            (json!({"expiry": null}), "expiry: unknown field"),
            (json!({"expires_in": 1, "expires_at": "2030-01-01T00:00:00Z"}), "expires_in: cannot"),
        ] {
            let error = LinkPatch::from_json(json).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }

    #[test]
    fn an_echoed_name_is_short_and_on_one_line() {
        let error = NewLink::from_json(json!({"a\n".repeat(10_000): 1})).unwrap_err().to_string();
        assert!(error.len() < 100 && !error.contains('\n'), "{error}");
        assert!(error.ends_with("…: unknown field"), "{error}");
    }

    #[test]
    fn null_clears_and_absence_keeps() {
        assert_eq!(patch(json!({})), LinkPatch::default());
        assert_eq!(patch(json!({"expires_at": null})).expires_at, Some(None));
        assert_eq!(patch(json!({"expires_in": null})).expires_at, Some(None));
        assert_eq!(patch(json!({"disabled": null})).disabled, Some(false));
        assert_eq!(
            patch(json!({"expires_at": null, "expires_in": 1})),
            patch(json!({"expires_in": 1}))
        );
    }

    fn time() -> impl Strategy<Value = Timestamp> {
        (0..1i64 << 42).prop_map(|millis| Timestamp::from_millisecond(millis).unwrap())
    }

    fn lifetime() -> impl Strategy<Value = Duration> {
        prop_oneof![
            (1..1u64 << 30).prop_map(Duration::from_secs),
            (1..1u64 << 30).prop_map(Duration::from_millis),
        ]
    }

    proptest! {
        #[test]
        fn a_new_link_survives_its_json(
            url: String,
            alias: Option<String>,
            length: Option<u64>,
            expires_at in option::of(time()),
            expires_in in option::of(lifetime()),
            disabled: Option<bool>,
        ) {
            let length = length.filter(|_| alias.is_none());
            let expires_in = expires_in.filter(|_| expires_at.is_none());
            let link = NewLink { url, alias, length, expires_at, expires_in, disabled };
            prop_assert_eq!(NewLink::from_json(json!(link)), Ok(link));
        }

        #[test]
        fn a_patch_survives_its_json(
            url: Option<String>,
            expires_at in option::of(option::of(time())),
            expires_in in option::of(lifetime()),
            disabled: Option<bool>,
        ) {
            let expires_in = expires_in.filter(|_| expires_at.is_none());
            let patch = LinkPatch { url, expires_at, expires_in, disabled };
            prop_assert_eq!(LinkPatch::from_json(json!(patch)), Ok(patch));
        }
    }
}
