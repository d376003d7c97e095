//! Turns flags into the fields of a request.

use std::{error::Error, str::FromStr};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use terse_model::Length;

/// Returns the change that a pair of flags such as `--disable` and `--enable` asks for.
pub fn switch(on: bool, off: bool) -> Option<bool> {
    (on || off).then_some(on)
}

/// Returns a field of a patch, given its flag and the flag that clears it.
pub fn change<T>(value: Option<T>, is_cleared: bool) -> Option<Option<T>> {
    (value.is_some() || is_cleared).then_some(value)
}

/// Parses the length of generated codes.
pub fn length(text: &str) -> Result<u64> {
    Ok(Length::new(text.parse()?)?.get().into())
}

/// Returns a parser that accepts only `words`, and lists them in the help.
pub fn one_of<T>(words: &[&'static str]) -> impl TypedValueParser<Value = T> + use<T>
where
    T: FromStr<Err: Into<Box<dyn Error + Send + Sync>>> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse::<T>())
}

/// Parses a time that has its offset.
pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().map_err(|_| "write a date, a time and its offset, as in 2030-01-31T12:00:00Z")
}
