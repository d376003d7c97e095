//! A notation for the checkers' tests: operations on one link, with `;` between them.
//!
//! `2-3 edit b if 1 = b v2` is an edit to the URL `b` with `If-Match: "1"`, sent at 2 s and
//! answered at 3 s with version 2.

use std::time::Duration;

use crate::history::{
    Answer, Attempt, Call, Change, Entry, EntryKind, EntryState, Failure, History, Lookup,
    Observation, Op, Outcome, Race, RaceKind, Reply, Request, Update,
};

const CODE: &str = "code";

pub fn history(script: &str) -> History {
    History { ops: ops(script), ..History::default() }
}

pub fn ops(script: &str) -> Vec<Op> {
    script.split_terminator(';').map(op).collect()
}

/// Parses a race for the URL `u`, such as `0-1 create = 201 a; 2-3 visit = 302 u; 2-3 head = 200`.
pub fn race(kind: RaceKind, script: &str) -> Race {
    Race { url: "u".into(), kind, attempts: script.split_terminator(';').map(attempt).collect() }
}

/// A key, domain or rule, as in `0-1 set on = ok; 2-3 look = off stale; 8-9 final = on`. A state is
/// `on`, `off`, `deleted`, or else a domain's fallback.
pub fn entry(kind: EntryKind, script: &str) -> Entry {
    let mut entry = Entry { kind, name: "name".into(), updates: Vec::new(), lookups: Vec::new() };
    let state = |word: &str| match word {
        "on" => EntryState::InForce,
        "off" => EntryState::Absent,
        "deleted" => EntryState::Deleted,
        url => EntryState::FallsBackTo(url.into()),
    };
    for line in script.split_terminator(';') {
        let ([start, end], call, words) = parts(line);
        if let ["set", to] = call[..] {
            let outcome = unanswered(words[0]).unwrap_or(Outcome::Ok(()));
            entry.updates.push(Update { router: 0, start, end, state: state(to), outcome });
        } else {
            let observation =
                Observation { state: state(words[0]), stale: words.contains(&"stale") };
            let outcome = unanswered(words[0]).unwrap_or(Outcome::Ok(observation));
            let is_final = call == ["final"];
            entry.lookups.push(Lookup { router: 0, start, end, is_final, outcome });
        }
    }
    entry
}

fn unanswered<R>(word: &str) -> Option<Outcome<R>> {
    let failure = |status| Failure { status: Some(status), detail: String::new() };
    match word {
        "failed" => Some(Outcome::Failed(failure(503))),
        "unknown" => Some(Outcome::Unknown(failure(503))),
        _ => word.parse().ok().map(|status| Outcome::Failed(failure(status))),
    }
}

/// Splits a line into its start and end, the words of its call, and those of its outcome.
fn parts(line: &str) -> ([Duration; 2], Vec<&str>, Vec<&str>) {
    let (call, outcome) = line.split_once('=').expect("a call and its outcome");
    let mut call = call.split_whitespace();
    let (start, end) = call.next().and_then(|span| span.split_once('-')).expect("two times");
    let span = [start, end].map(|time| Duration::from_secs_f64(time.parse().unwrap()));
    (span, call.collect(), outcome.split_whitespace().collect())
}

fn op(line: &str) -> Op {
    let ([start, end], call_words, outcome_words) = parts(line);
    let call = call(&call_words);
    let outcome = outcome(&call, &outcome_words);
    Op { client: 0, router: 0, start, end, call, outcome }
}

fn attempt(line: &str) -> Attempt {
    let ([start, end], call, words) = parts(line);
    let request = match call[..] {
        ["create"] => Request::Create,
        ["visit"] => Request::Visit,
        ["head"] => Request::Head,
        _ => panic!("{call:?} is not a request"),
    };

    let outcome = match (request, &words[..]) {
        (_, ["silence"]) => Outcome::Unknown(Failure { status: None, detail: String::new() }),
        (_, [word @ ("failed" | "unknown")]) | (Request::Create, [word]) => {
            unanswered(word).unwrap()
        }
        (Request::Create, [status, code]) => {
            Outcome::Ok(Answer::Link { code: (*code).into(), is_new: *status == "201" })
        }
        _ => Outcome::Ok(Answer::Page {
            status: words[0].parse().unwrap(),
            location: words[1..].iter().find(|word| **word != "stale").map(|url| (*url).into()),
            stale: words.contains(&"stale"),
        }),
    };
    Attempt { router: 0, start, end, request, outcome }
}

fn call(words: &[&str]) -> Call {
    let (words, if_match) = match words {
        [rest @ .., "if", version] => (rest, Some(version.parse().unwrap())),
        _ => (words, None),
    };
    let code = CODE.to_owned();
    match *words {
        ["generate", url] => Call::Generate { length: 4, url: url.into() },
        ["claim", url] => Call::Claim { code, url: url.into() },
        ["edit", url] => Call::Edit { code, change: Change::Url(url.into()), if_match },
        ["disable"] => Call::Edit { code, change: Change::Disabled(true), if_match },
        ["enable"] => Call::Edit { code, change: Change::Disabled(false), if_match },
        ["delete"] => Call::Delete { code, if_match },
        ["get"] => Call::Get { code },
        ["visit"] => Call::Visit { code },
        ["undo", ..] => Call::Undo { code, to: None, if_match },
        _ => panic!("{words:?} is not a call"),
    }
}

fn outcome(call: &Call, words: &[&str]) -> Outcome {
    let stale = words.contains(&"stale");
    Outcome::Ok(match (words[0], words[0].parse()) {
        ("silence", _) => return Outcome::Failed(Failure { status: None, detail: String::new() }),
        (_, Ok(204)) => Reply::Deleted,
        (_, Ok(404)) => Reply::NotFound { stale },
        (_, Ok(409)) => Reply::Taken,
        (_, Ok(410)) => Reply::Gone { stale },
        (_, Ok(412)) => Reply::Outdated,
        _ if let Some(outcome) = unanswered(words[0]) => return outcome,
        (url, _) if call.is_visit() => Reply::Redirect { url: url.into(), stale },
        (url, _) => Reply::Link {
            code: CODE.into(),
            url: url.into(),
            disabled: words.contains(&"disabled"),
            version: words.iter().find_map(|word| word.strip_prefix('v')?.parse().ok()),
        },
    })
}
