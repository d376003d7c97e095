//! Destinations, which are the URLs that links redirect to.
//!
//! A destination is parsed as a browser would parse it (the WHATWG URL Standard) and otherwise left
//! alone: no escape is decoded and no query rebuilt. Like an address bar, the parser accepts
//! surrounding white space and a missing scheme.

pub(crate) mod host_name;
pub(crate) mod private;
#[cfg(test)]
mod tests;

pub use self::private::is_private_address;
use serde::{Deserialize, Serialize};
use url::{Host, ParseError, Url};

/// This exceeds any registered scheme. A longer word before a colon is prose, and is not echoed.
const MAX_SCHEME_BYTES: usize = 40;

/// A destination is an http or https URL in visible ASCII, and so always a valid `Location` header.
///
/// Decoding does not validate: destinations are decoded only from our own storage and peers, and a
/// link must stay readable if the rules ever tighten.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Destination(String);
crate::text::impl_text!(Destination);

/// The reason why a text is not a destination. Each message follows the name of a field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DestinationError {
    #[error("is empty")]
    Empty,
    #[error("is longer than {} bytes once encoded", Destination::MAX_BYTES)]
    TooLong,
    #[error("is not a URL; write one like https://example.com/page")]
    NotUrl,
    #[error("is not a URL: {0}")]
    Malformed(ParseError),
    #[error("is not a URL: its host has a dot too many")]
    EmptyLabel,
    #[error("has the scheme \"{0}\"; only http and https are allowed")]
    Scheme(String),
    #[error("has a doubled scheme; write http:// or https:// once")]
    DoubledScheme,
    #[error("has a port that is not a number from 1 to 65535")]
    Port,
    #[error("has a user name or password, which can disguise its host")]
    UserName,
    #[error("has a private host, which is refused unless the router runs with --allow-private")]
    PrivateHost,
    #[error("is one of our own short links; use its destination instead")]
    OwnLink,
    #[error("is blocked by a rule of this service")]
    Blocked,
}

impl Destination {
    /// Common servers and proxies refuse longer request lines, so such a link would not work.
    pub const MAX_BYTES: usize = 8192;

    /// Parses and normalises a URL, and returns it as a destination if it passes `check`.
    pub(crate) fn parse_with(
        text: &str,
        check: impl FnOnce(&Url) -> Result<(), DestinationError>,
    ) -> Result<Destination, DestinationError> {
        let text = text.trim_matches(is_padding);
        if text.is_empty() {
            return Err(DestinationError::Empty);
        }
        // Checked before parsing to bound the work, and after it because escapes add bytes.
        if text.len() > Destination::MAX_BYTES {
            return Err(DestinationError::TooLong);
        }
        let url = read(text)?;
        if url.as_str().len() > Destination::MAX_BYTES {
            return Err(DestinationError::TooLong);
        }
        check(&url)?;
        debug_assert!(url.as_str().bytes().all(|byte| byte.is_ascii_graphic()));
        Ok(Destination(url.into()))
    }
}

/// Returns whether copying from a document or a message may leave `c` around a URL: a space of any
/// width, a control, a soft hyphen, a direction mark or a byte-order mark.
fn is_padding(c: char) -> bool {
    c <= ' '
        || c.is_whitespace()
        || matches!(
            c,
            '\u{ad}'
                | '\u{200b}'..='\u{200f}'
                | '\u{202a}'..='\u{202e}'
                | '\u{2060}'..='\u{2069}'
                | '\u{feff}'
        )
}

/// Reads `text` as an http or https URL.
fn read(text: &str) -> Result<Url, DestinationError> {
    // The URL parser skips these characters anywhere, so the checks below must skip them too.
    let text = text.replace(['\t', '\n', '\r'], "");
    match split_scheme(&text) {
        None => read_without_scheme(&text),
        Some((scheme, _)) if !is_web(scheme) => Err(DestinationError::Scheme(scheme.to_owned())),
        Some((_, rest)) if starts_with_web_scheme(rest) => Err(DestinationError::DoubledScheme),
        Some(_) => Url::parse(&text).map_err(explain),
    }
}

/// Assumes https, but only for text that looks like an address. The URL parser would accept any
/// word as a host name, even `offer.html`, and `3.14` as an IP address.
fn read_without_scheme(text: &str) -> Result<Url, DestinationError> {
    let text = text.strip_prefix("//").unwrap_or(text);
    let url = Url::parse(&format!("https://{text}")).map_err(|error| match explain(error) {
        DestinationError::Port if !text.contains(' ') => DestinationError::Port,
        _ => DestinationError::NotUrl,
    })?;
    let is_address = match url.host() {
        Some(Host::Domain(name)) => {
            let is_alone = !text.contains(['/', ':', '?', '#']);
            host_name::is_recognizable(name, is_alone) && !text.starts_with(['/', '\\'])
        }
        Some(Host::Ipv4(address)) => text.starts_with(&address.to_string()),
        Some(Host::Ipv6(_)) => true,
        None => false,
    };
    if is_address { Ok(url) } else { Err(DestinationError::NotUrl) }
}

/// Splits a text into its scheme and what follows the colon. By the standard, `example.com:8443`
/// has a scheme too, but it is taken for a host and port.
fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let well_formed = scheme.len() <= MAX_SCHEME_BYTES
        && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    let is_host_and_port =
        host_name::is_well_formed(scheme) && rest.starts_with(|c: char| c.is_ascii_digit());
    (well_formed && !is_host_and_port).then_some((scheme, rest))
}

fn is_web(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

/// Whether a second scheme stands where the host should, with or without its colon, as when a URL
/// is pasted into a field that already holds `https://`.
fn starts_with_web_scheme(after_scheme: &str) -> bool {
    let rest = after_scheme.trim_start_matches(['/', '\\', ' ']);
    rest.split_once([':', '/']).is_some_and(|(word, _)| is_web(word))
}

fn explain(error: ParseError) -> DestinationError {
    match error {
        ParseError::InvalidPort => DestinationError::Port,
        other => DestinationError::Malformed(other),
    }
}
