//! The JSON of the HTTP API, shared by the router and the client.
//!
//! Requests are read by hand rather than by a derived `Deserialize`, so that every refusal names
//! its field, and one bad item of a batch does not fail the rest. Answers ignore fields that they
//! do not know, so that an old client keeps working with a new router.

mod answer;
mod duration;
mod fields;
mod request;

pub use answer::{BatchResult, BatchResults, Link, Problem};
pub use duration::{DurationError, parse_duration};
pub use fields::FieldError;
pub use request::{LinkPatch, NewLink};

/// The most links in one batch: enough to share the cost of a request and an fsync, and few enough
/// that the body of one is a few megabytes at worst.
pub const MAX_BATCH: usize = 1000;
