//! Reads a JSON object field by field, so that each refusal can name its field.

use std::fmt::Display;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::parse_duration;

/// An unknown field's name is the user's text. This much identifies it, and keeps an error small.
const MAX_NAME_CHARS: usize = 64;

/// A century: beyond any real use, and far enough from the last timestamp that adding it is safe.
const MAX_LIFETIME: Duration = Duration::from_hours(36_525 * 24);

/// A field of a request that cannot be accepted, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct FieldError {
    field: String,
    cause: String,
}

impl FieldError {
    pub fn new(field: &str, cause: impl Display) -> FieldError {
        let mut escaped = field.escape_debug();
        let mut field: String = escaped.by_ref().take(MAX_NAME_CHARS).collect();
        if escaped.next().is_some() {
            field.push('…');
        }
        FieldError { field, cause: cause.to_string() }
    }
}

/// Converts a field's value, or says why it cannot. No cause repeats the value, which may be huge.
pub(super) type Reader<T> = fn(Value) -> Result<T, String>;

/// The fields of an object that have not been read yet.
pub(super) struct Fields(Map<String, Value>);

impl Fields {
    pub(super) fn of(json: Value) -> Result<Fields, FieldError> {
        match json {
            Value::Object(fields) => Ok(Fields(fields)),
            other => Err(FieldError::new("link", expected("a JSON object", &other))),
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Takes a field for which `null` is the same as leaving it out.
    pub(super) fn optional<T>(
        &mut self,
        name: &str,
        read: Reader<T>,
    ) -> Result<Option<T>, FieldError> {
        Ok(self.nullable(name, read)?.flatten())
    }

    /// Takes a field: `None` if it is absent, and `Some(None)` if it is `null`.
    pub(super) fn nullable<T>(
        &mut self,
        name: &str,
        read: Reader<T>,
    ) -> Result<Option<Option<T>>, FieldError> {
        match self.0.remove(name) {
            None => Ok(None),
            Some(Value::Null) => Ok(Some(None)),
            Some(value) => match read(value) {
                Ok(value) => Ok(Some(Some(value))),
                Err(cause) => Err(FieldError::new(name, cause)),
            },
        }
    }

    /// Refuses any field that is left, lest a misspelt `expires_at` make a link that lasts forever.
    pub(super) fn finish(self) -> Result<(), FieldError> {
        self.0.keys().next().map_or(Ok(()), |name| Err(FieldError::new(name, "unknown field")))
    }
}

pub(super) fn string(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        other => Err(expected("a string", &other)),
    }
}

pub(super) fn boolean(value: Value) -> Result<bool, String> {
    value.as_bool().ok_or_else(|| expected("true or false", &value))
}

pub(super) fn whole_number(value: Value) -> Result<u64, String> {
    value.as_u64().ok_or_else(|| expected("a whole number", &value))
}

pub(super) fn timestamp(value: Value) -> Result<Timestamp, String> {
    let time = value.as_str().and_then(|text| text.parse().ok());
    time.ok_or_else(|| {
        "must be an RFC 3339 time with its offset, such as 2030-01-31T12:00:00Z".into()
    })
}

pub(super) fn lifetime(value: Value) -> Result<Duration, String> {
    let lifetime = match (value.as_str(), value.as_u64()) {
        (Some(text), _) => parse_duration(text).map_err(|error| error.to_string())?,
        (_, Some(seconds)) => Duration::from_secs(seconds),
        _ => return Err(expected("whole seconds or a duration such as \"90m\"", &value)),
    };
    if lifetime.is_zero() || lifetime > MAX_LIFETIME {
        return Err("must be more than zero and at most 100 years".into());
    }
    Ok(lifetime)
}

fn expected(wanted: &str, found: &Value) -> String {
    match found {
        Value::Null | Value::Bool(_) | Value::Number(_) => format!("must be {wanted}, not {found}"),
        Value::String(_) => format!("must be {wanted}, not a string"),
        Value::Array(_) => format!("must be {wanted}, not an array"),
        Value::Object(_) => format!("must be {wanted}, not an object"),
    }
}
