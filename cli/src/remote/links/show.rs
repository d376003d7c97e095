//! Formats a link as text.

use anyhow::Result;
use jiff::Timestamp;
use terse_client::Link;

use super::target;
use crate::output::{Output, fields, or_unknown, time};

/// Prints a link. Options that are not set get no row.
pub fn link(link: &Link, output: Output) -> Result<()> {
    let visits = link.visits_left.zip(link.max_visits);
    let mut rows =
        vec![("Short URL", Some(link.short_url.clone())), ("Leads to", Some(link.url.clone()))];
    rows.extend(link.targets.iter().map(|each| ("Target", Some(target::format(each)))));
    rows.extend([
        ("Fallback", link.fallback_url.clone()),
        ("Title", link.title.clone()),
        ("Tags", (!link.tags.is_empty()).then(|| link.tags.join(", "))),
        ("State", Some(state(link).to_owned())),
        ("Clicks", Some(or_unknown(link.clicks))),
        ("Starts", link.starts_at.map(time)),
        ("Expires", Some(link.expires_at.map_or_else(|| "never".to_owned(), time))),
        ("Visits", visits.map(|(left, all)| format!("{left} of {all} left"))),
        ("Password", link.protected.then(|| "required".to_owned())),
        ("Redirect", (link.redirect != 302).then(|| link.redirect.to_string())),
        ("Query", link.forward_query.then(|| "forwarded".to_owned())),
        ("Path", link.forward_path.then(|| "forwarded".to_owned())),
        ("Owner", Some(link.owner.clone())),
        ("Created", Some(time(link.created_at))),
        ("Created by", link.created_by.as_ref().map(ToString::to_string)),
        ("Updated", Some(time(link.updated_at))),
        ("Updated by", link.updated_by.as_ref().map(ToString::to_string)),
    ]);
    let rows = rows.into_iter().filter_map(|(name, value)| Some((name, value?)));
    output.result(link, fields(rows))
}

/// Returns the link's state as one word, so that `awk` can split a list's lines.
pub fn state(link: &Link) -> &'static str {
    let now = Timestamp::now();
    if link.blocked {
        "blocked"
    } else if link.disabled {
        "disabled"
    } else if link.expires_at.is_some_and(|expiry| expiry <= now) {
        "expired"
    } else if link.visits_left == Some(0) {
        "used-up"
    } else if link.starts_at.is_some_and(|start| now < start) {
        "scheduled"
    } else {
        "active"
    }
}
