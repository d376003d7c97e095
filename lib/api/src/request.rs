//! Reads a request struct from JSON, strictly and with errors that users can act on.
//!
//! The structs derive `Deserialize`, and `serde_path_to_error` finds the field at fault. The
//! deserializer here replaces that of `serde_json`, whose errors name Rust types and quote values
//! that may be huge or secret. It also rejects unknown fields in types that responses share, which
//! cannot use `deny_unknown_fields`. A misspelt `expires_at` must not create a permanent link.

use std::fmt::Display;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::Value;

use crate::FieldError;

/// The values of these fields appear in no error and no debug output.
pub(crate) const SECRET_FIELDS: [&str; 2] = ["password", "password_hash"];

/// Reads a request in which a `null` field counts as absent. Errors call the whole request `name`.
pub(crate) fn read<T: DeserializeOwned>(name: &str, json: Value) -> Result<T, FieldError> {
    read_with(name, Json::new(json))
}

/// Reads a patch, whose fields may give `null` a meaning.
pub(crate) fn read_patch<T: DeserializeOwned>(name: &str, json: Value) -> Result<T, FieldError> {
    read_with(name, Json { value: json, keeps_nulls: true })
}

fn read_with<T: DeserializeOwned>(name: &str, json: Json) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let path = error.path().iter().next().map(|_| error.path().to_string());
        let Invalid { field, cause } = error.into_inner();
        match (path, field) {
            // The usual message would quote a number, which may be a PIN.
            (Some(path), _) if SECRET_FIELDS.contains(&&*path) => {
                FieldError::new(&path, "must be a string")
            }
            (Some(path), Some(field)) => FieldError::new(&format!("{path}.{field}"), cause),
            (path, field) => FieldError::new(path.or(field).as_deref().unwrap_or(name), cause),
        }
    })
}

/// Describes a value of the wrong type, without quoting anything that could be long.
pub(crate) fn expected(wanted: &str, found: &Value) -> String {
    match found {
        Value::Null | Value::Bool(_) | Value::Number(_) => format!("must be {wanted}, not {found}"),
        Value::String(_) => format!("must be {wanted}, not a string"),
        Value::Array(_) => format!("must be {wanted}, not an array"),
        Value::Object(_) => format!("must be {wanted}, not an object"),
    }
}

/// `Invalid` says why a value was rejected. For an object, it may name a missing or unknown field.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Invalid {
    field: Option<String>,
    cause: String,
}

impl de::Error for Invalid {
    fn custom<T: Display>(cause: T) -> Self {
        Self { field: None, cause: cause.to_string() }
    }

    fn missing_field(field: &'static str) -> Self {
        Self { field: Some(field.into()), cause: "is required".into() }
    }

    fn unknown_field(field: &str, _: &[&str]) -> Self {
        Self { field: Some(field.into()), cause: "unknown field".into() }
    }
}

/// `Json` is the deserializer of one value of a request.
pub(crate) struct Json {
    value: Value,
    keeps_nulls: bool,
}

impl Json {
    pub(crate) fn new(value: Value) -> Self {
        Self { value, keeps_nulls: false }
    }

    fn mismatch(&self, wanted: &str) -> Invalid {
        Invalid::custom(expected(wanted, &self.value))
    }
}

impl IntoDeserializer<'_, Invalid> for Json {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Json {
    type Error = Invalid;

    /// Passes the value on as it is, for the fields that convert it themselves.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        self.value.deserialize_any(visitor).map_err(|_| Invalid::custom("is not valid"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_bool(self.value.as_bool().ok_or_else(|| self.mismatch("true or false"))?)
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        self.deserialize_u64(visitor)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        self.deserialize_u64(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        let number = self.value.as_u64().ok_or_else(|| self.mismatch("a whole number"))?;
        visitor.visit_u64(number).map_err(|_: Invalid| Invalid::custom("is too large"))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        let Value::String(text) = self.value else { return Err(self.mismatch("a string")) };
        visitor.visit_string(text)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        let Value::Array(items) = self.value else { return Err(self.mismatch("a list")) };
        visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(Json::new)))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        let Value::Object(object) = self.value else { return Err(self.mismatch("a JSON object")) };
        if let Some(unknown) = object.keys().find(|name| !fields.contains(&name.as_str())) {
            return Err(Invalid::unknown_field(unknown, fields));
        }
        let given = object.into_iter().filter(|(_, value)| self.keeps_nulls || !value.is_null());
        visitor.visit_map(MapDeserializer::new(given.map(|(name, value)| (name, Json::new(value)))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        let Value::Object(object) = self.value else { return Err(self.mismatch("a JSON object")) };
        let pairs = object.into_iter().map(|(name, value)| (name, Json::new(value)));
        visitor.visit_map(MapDeserializer::new(pairs))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        match self.value.as_str().filter(|word| variants.contains(word)) {
            Some(word) => visitor.visit_enum(word.into_deserializer()),
            None => Err(Invalid::custom(format_args!("must be one of {}", variants.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct identifier ignored_any
    }
}
