//! Telling bots from people. A bot is whatever is no browser, calls itself a bot, or is on the list
//! of crawlers that `iscrawl` bundles. One that copies a browser's agent passes for a person.
//!
//! `iscrawl::is_crawler` is not used. It caches by a text's address, length and ends, and so can
//! answer for an earlier text that was in the same place.

use crate::visitor;

/// Every browser has one of these in its agent. Libraries, tools and apps' own requests have none.
const BROWSER_WORDS: &[&str] = &[
    "gecko",
    "webkit",
    "chrome",
    "safari",
    "firefox",
    "msie",
    "trident",
    "opera",
    "ucweb",
    "browser",
    "konqueror",
    "lynx/",
    "links (",
    "w3m/",
];

/// With [`visitor::is_bot`], these catch crawlers that no list has yet. Most give a URL.
const BOT_WORDS: &[&str] = &["crawl", "http"];

/// After these, apps describe the phone and its carrier, whose names may be anything.
const APP_DETAILS: &[&str] = &["[FB", " Instagram ", " Snapchat/", " Telegram-Android/"];

/// Patterns of the list that browsers match too: apps that have both a crawler and a browser, and
/// letters that occur in a version or in a maker's tag.
const AMBIGUOUS: &[&str] = &["Blackboard", "Daum", "Sogou", "Viber", r"008\/", "ACHE", "MDDS"];

pub(super) fn sent(agent: &str) -> bool {
    let lower = agent.to_ascii_lowercase();
    if !BROWSER_WORDS.iter().any(|word| lower.contains(word)) {
        return true;
    }
    let agent = without_device(agent);
    let lower = agent.to_ascii_lowercase();
    visitor::is_bot(&lower)
        || BOT_WORDS.iter().any(|word| lower.contains(word))
        || iscrawl::crawler_info(&agent).is_some_and(|bot| !AMBIGUOUS.contains(&&*bot.pattern))
}

/// A rough answer, for when there is no time for [`sent`].
pub(super) fn likely(agent: &str) -> bool {
    let is_browser = agent.starts_with("Mozilla/") || agent.starts_with("Opera/");
    !is_browser || agent.contains("compatible;") || agent.contains("http")
}

/// Leaves out the phone's model, as in `(Linux; Android 9; MODEL Build/1)`, and an app's details.
fn without_device(agent: &str) -> String {
    let details = APP_DETAILS.iter().filter_map(|start| agent.find(start)).min();
    let agent = &agent[..details.unwrap_or(agent.len())];
    let platform = &agent[..agent.find(')').unwrap_or(0)];
    match platform.split_once("Android") {
        Some((before, device)) => {
            let build = device.find(" Build/").map_or("", |at| &device[at..]);
            [before, build, &agent[platform.len()..]].concat()
        }
        None => agent.to_owned(),
    }
}
