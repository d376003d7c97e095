//! Passing a visit's query on to the destination.

use std::collections::HashSet;

use percent_encoding::{CONTROLS, utf8_percent_encode};

/// As long as a destination may be. Servers and proxies refuse much more.
pub(super) const MAX_BYTES: usize = 8 << 10;

/// Adds the pairs of `query` as they are, but for those whose name the destination has already.
pub(super) fn forward(destination: &str, query: &str) -> String {
    let (url, fragment) = destination.split_at(destination.find('#').unwrap_or(destination.len()));
    let stored = url.split_once('?').map(|(_, stored)| stored);
    let name = |pair| form_urlencoded::parse(str::as_bytes(pair)).next().map(|(name, _)| name);
    let taken: HashSet<_> = stored.unwrap_or("").split('&').filter_map(name).collect();
    let mut separator = match stored {
        None => "?",
        Some(stored) if stored.is_empty() || stored.ends_with('&') => "",
        Some(_) => "&",
    };
    let mut forwarded = url.to_owned();
    for pair in
        query.split('&').filter(|pair| name(pair).is_some_and(|name| !taken.contains(&name)))
    {
        forwarded.push_str(std::mem::replace(&mut separator, "&"));
        forwarded.extend(utf8_percent_encode(pair, CONTROLS));
    }
    forwarded + fragment
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_go_before_the_fragment_and_never_overrule_the_stored() {
        for (stored, query, expected) in [
            ("/p", "a=1&a=2&flag", "/p?a=1&a=2&flag"),
            ("/p#x?id=1", "id=a%2Bb+c", "/p?id=a%2Bb+c#x?id=1"),
            ("/p?id=7&a+b", "%69d=9&id&a%20b=1&ID=2", "/p?id=7&a+b&ID=2"),
            ("/p?", "q=é", "/p?q=%C3%A9"),
            ("/p#top", "&&", "/p#top"),
            ("/p", "", "/p"),
        ] {
            assert_eq!(forward(stored, query), expected);
        }
    }
}
