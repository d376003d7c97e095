//! The error for a request that has an invalid field.

use std::fmt::Display;

/// An unknown field's name is user input. This much identifies it, and keeps an error small.
const MAX_NAME_CHARS: usize = 64;

/// This is longer than any field name of the API, and shorter than an API key.
const MAX_LOGGED_NAME_BYTES: usize = 24;

/// A field error names a field of a request, and says why it was rejected.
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

    /// Formats the error for a log. A name that does not look like a field's is hidden, since it
    /// may be an API key or a URL that was sent in the wrong place.
    pub fn for_log(&self) -> String {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.[]".contains(&byte);
        let is_name = self.field.len() <= MAX_LOGGED_NAME_BYTES && self.field.bytes().all(is_plain);
        if is_name { self.to_string() } else { format!("…: {}", self.cause) }
    }

    /// Returns the same error, for a field of item `index` of the list called `list`.
    pub fn within(self, list: &str, index: usize) -> FieldError {
        let dot = if self.field.is_empty() { "" } else { "." };
        FieldError { field: format!("{list}[{index}]{dot}{}", self.field), cause: self.cause }
    }

    pub fn conflict(field: &str, other: &str) -> FieldError {
        FieldError::new(field, format_args!("cannot be given together with {other}"))
    }
}
