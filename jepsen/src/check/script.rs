//! A notation for the checkers' tests: operations on one link, with `;` between them.
//!
//! `2-3 edit b if 1 = b v2` is an edit to the URL `b` with `If-Match: "1"`, sent at 2 s and
//! answered at 3 s with version 2.

use std::time::Duration;

use crate::history::{Call, Change, Failure, History, Op, Outcome, Reply};

const CODE: &str = "code";

pub fn history(script: &str) -> History {
    History { ops: ops(script), ..History::default() }
}

pub fn ops(script: &str) -> Vec<Op> {
    script.split_terminator(';').map(op).collect()
}

fn op(line: &str) -> Op {
    let (call_words, outcome_words) = line.split_once('=').expect("a call and its outcome");
    let call_words: Vec<_> = call_words.split_whitespace().collect();
    let (start, end) = call_words[0].split_once('-').expect("a start and an end");
    let [start, end] = [start, end].map(|time| Duration::from_secs_f64(time.parse().unwrap()));
    let call = call(&call_words[1..]);
    let outcome = outcome(&call, &outcome_words.split_whitespace().collect::<Vec<_>>());
    Op { client: 0, router: 0, start, end, call, outcome }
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
        _ => panic!("{words:?} is not a call"),
    }
}

fn outcome(call: &Call, words: &[&str]) -> Outcome {
    let failure = |status| Failure { status: Some(status), detail: String::new() };
    let stale = words.contains(&"stale");
    Outcome::Ok(match (words[0], words[0].parse()) {
        ("failed", _) => return Outcome::Failed(failure(503)),
        ("unknown", _) => return Outcome::Unknown(failure(503)),
        (_, Ok(204)) => Reply::Deleted,
        (_, Ok(404)) => Reply::NotFound { stale },
        (_, Ok(409)) => Reply::Taken,
        (_, Ok(410)) => Reply::Gone { stale },
        (_, Ok(412)) => Reply::Outdated,
        (_, Ok(status)) => return Outcome::Failed(failure(status)),
        (url, _) if call.is_visit() => Reply::Redirect { url: url.into(), stale },
        (url, _) => Reply::Link {
            code: CODE.into(),
            url: url.into(),
            disabled: words.contains(&"disabled"),
            version: words.iter().find_map(|word| word.strip_prefix('v')?.parse().ok()),
        },
    })
}
