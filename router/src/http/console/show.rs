//! Values as the pages spell them.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::StatusCode;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use terse_api::{DEFAULT_DOMAIN, Domain, Link, Owner};

use crate::{clock, http::problem::Problem};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The path of a link under `/-/{section}/`. `rest` is empty, or a slash and an action.
pub(super) fn path_of(section: &str, code: &str, domain: &Option<String>, rest: &str) -> String {
    let query = domain.as_deref().map(|host| format!("?domain={}", encoded(host)));
    format!("/-/{section}/{}{rest}{}", encoded(code), query.unwrap_or_default())
}

pub(super) fn link_path(link: &Link, rest: &str) -> String {
    path_of("links", &link.code, &link.domain, rest)
}

pub(super) fn owner_path(name: &str, rest: &str) -> String {
    path_of("owners", name, &None, rest)
}

/// Adds a field to the query of a path.
pub(super) fn with(path: &str, name: &str, value: &str) -> String {
    format!("{path}{}{name}={}", if path.contains('?') { '&' } else { '?' }, encoded(value))
}

/// Returns `url` without its scheme.
pub(super) fn bare(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest)
}

pub(super) fn count(number: impl ToString) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

/// Formats a number with its noun, which takes an s in the plural.
pub(super) fn counted(number: impl ToString, noun: &str) -> String {
    let number = count(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Whether a form for new links must ask for the domain.
pub(super) fn has_choice(domains: &[Domain]) -> bool {
    domains.iter().any(|domain| domain.host != DEFAULT_DOMAIN)
}

/// Says how many links an owner has, and may have.
pub(super) fn usage(owner: &Owner) -> String {
    let links = owner.links.map_or_else(|| "?".to_owned(), count);
    match (owner.max_links, owner.links) {
        (Some(most), _) => format!("{links} of {}", counted(most, "link")),
        (None, Some(links)) => counted(links, "link"),
        (None, None) => format!("{links} links"),
    }
}

/// Formats a time in UTC. The script replaces it with the reader's own time zone.
pub(super) fn time(time: &Timestamp) -> String {
    time.strftime("%-d %b %Y, %H:%M UTC").to_string()
}

pub(super) fn day(time: &Timestamp) -> String {
    time.strftime("%-d %b %Y").to_string()
}

/// Why a visit would not be redirected now.
pub(super) fn stopped(link: &Link) -> Option<&'static str> {
    let now = clock::wall().timestamp();
    let states = [
        (link.blocked, "Blocked"),
        (link.disabled, "Disabled"),
        (link.expires_at.is_some_and(|end| end <= now), "Expired"),
        (link.visits_left == Some(0), "Used up"),
        (link.starts_at.is_some_and(|start| now < start), "Scheduled"),
    ];
    states.into_iter().find_map(|(holds, state)| holds.then_some(state))
}

pub(super) fn data_url(kind: &str, bytes: &[u8]) -> String {
    format!("data:{kind};base64,{}", BASE64_STANDARD.encode(bytes))
}

pub(super) fn sentence(text: &str) -> String {
    let mut rest = text.chars();
    let first = String::from_iter(rest.next().into_iter().flat_map(char::to_uppercase));
    format!("{first}{}.", rest.as_str())
}

/// Returns a problem's cause as a sentence, with advice on what to do next.
pub(super) fn explain(problem: &Problem) -> String {
    let advice = match problem.status() {
        StatusCode::SERVICE_UNAVAILABLE => " Try again in a moment.",
        _ => "",
    };
    sentence(problem.detail()) + advice
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_grouped() {
        assert_eq!([0, 999, 1000, 12_345_678].map(count), ["0", "999", "1,000", "12,345,678"]);
        assert_eq!([1, 1001].map(|n| counted(n, "row")), ["1 row", "1,001 rows"]);
    }

    #[test]
    fn a_code_cannot_leave_its_place_in_a_path() {
        let path = path_of("links", "é/?#", &Some("go.example".into()), "/edit");
        assert_eq!(with(&path, "a", "&"), "/-/links/%C3%A9%2F%3F%23/edit?domain=go.example&a=%26");
    }
}
