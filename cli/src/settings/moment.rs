//! A moment in the past, as a flag names it.

use jiff::Timestamp;

/// Parses an RFC 3339 time, or a duration that says how long ago.
pub fn parse(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(terse_api::parse_duration(text).ok()?).ok();
    text.parse().ok().or_else(ago).ok_or(
        "give a time with its offset, such as 2030-01-31T12:00:00Z, or how long ago, such as 90m",
    )
}
