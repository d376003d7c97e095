//! Checks P8 with P5: undo is linearizable with the other calls on its link.
//!
//! The model is the list of a link's versions. A write in doubt has no end, so it can also be placed
//! after everything else, which is as if it never happened.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

use super::Violation;
use crate::history::{Call, Change, History, Op, Reply};

const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn linearizable(history: &History) -> Vec<Violation> {
    let mut by_code = BTreeMap::<_, Vec<&Op>>::new();
    for op in history.undo_ops.iter().filter(|op| op.reply().is_some() || op.in_doubt()) {
        by_code.entry(op.code().expect("each is on an alias")).or_default().push(op);
    }
    let is_undone = |op: &Op| matches!(op.call, Call::Undo { .. }) && op.acknowledged();
    let lacks_undo = history.changes_read.is_some() && !history.undo_ops.iter().any(is_undone);
    let judge = |(code, ops): (&str, Vec<&Op>)| match search(&ops) {
        CheckResult::Ok => None,
        CheckResult::Illegal => {
            let message = format!("no order of the calls on {code} explains their answers");
            Some(Violation::new("undo", message).citing_ops(ops))
        }
        CheckResult::Unknown => {
            Some(Violation::unchecked(format!("the search on {code} timed out")))
        }
    };
    let unchecked = lacks_undo.then(|| Violation::unchecked("no undo succeeded"));
    by_code.into_iter().filter_map(judge).chain(unchecked).collect()
}

fn search<'a>(ops: &[&'a Op]) -> CheckResult {
    let nanos = |time: Duration| i64::try_from(time.as_nanos()).expect("a run is shorter");
    let operation = |&op: &&'a Op| Operation::<Versions<'a>> {
        client_id: None,
        call_time: nanos(op.start),
        return_time: if op.in_doubt() { i64::MAX } else { nanos(op.end) },
        op,
        metadata: None,
    };
    check_operations_timeout(&Vec::from_iter(ops.iter().map(operation)), TIMEOUT)
}

/// Returns the version that `call` adds to `versions`, if any, or its refusal. A version is its URL,
/// or `None` for a deletion.
fn effect<'a>(
    versions: &[Option<&'a str>],
    call: &'a Call,
) -> Result<Option<Option<&'a str>>, Reply> {
    let is_outdated = call.if_match().is_some_and(|tag| tag != versions.len() as u64);
    match (call, versions.last()) {
        (Call::Claim { url, .. }, None | Some(None)) => Ok(Some(Some(url))),
        (Call::Claim { .. }, _) => Err(Reply::Taken),
        (_, None) => Err(Reply::NotFound { stale: false }),
        (Call::Undo { .. }, _) if is_outdated => Err(Reply::Outdated),
        (Call::Undo { to, .. }, _) => {
            let wanted = to.map_or(versions.len() - 1, |to| to as usize);
            let url = wanted.checked_sub(1).and_then(|index| *versions.get(index)?);
            url.map(|url| Some(Some(url))).ok_or(Reply::Taken)
        }
        (_, Some(None)) => Err(Reply::Gone { stale: false }),
        _ if is_outdated => Err(Reply::Outdated),
        (Call::Edit { change: Change::Url(url), .. }, _) => Ok(Some(Some(url))),
        (Call::Delete { .. }, _) => Ok(Some(None)),
        _ => Ok(None),
    }
}

#[derive(Clone)]
struct Versions<'a>(PhantomData<&'a ()>);

impl<'a> Model for Versions<'a> {
    type State = Vec<Option<&'a str>>;
    type Op = &'a Op;
    type Metadata = ();

    fn init() -> Self::State {
        Vec::new()
    }

    fn step(versions: &Self::State, op: &Self::Op) -> (bool, Self::State) {
        let (effect, mut after) = (effect(versions, &op.call), versions.clone());
        after.extend(effect.clone().ok().flatten());
        let is_explained = match (op.reply(), effect) {
            (None, _) => true,
            (Some(reply), Err(refusal)) => *reply == refusal,
            (Some(Reply::Deleted), Ok(added)) => added == Some(None),
            (Some(reply), Ok(_)) => {
                reply.version() == Some(after.len() as u64) && after.last() == Some(&reply.url())
            }
        };
        (is_explained, after)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::script;

    fn is_linearizable(script: &str) -> bool {
        linearizable(&History { undo_ops: script::ops(script), ..History::default() }).is_empty()
    }

    #[test]
    fn an_undo_must_bring_back_the_version_before_the_one_that_it_replaces() {
        let start = "0-1 claim a = a v1; 2-3 edit b = b v2;";
        for (rest, is_legal) in [
            ("4-5 undo = a v3; 6-7 undo = b v4", true),
            ("4-5 delete = 204; 6-7 undo = b v4; 8-9 undo = 409", true),
            ("4-6 edit c = c v3; 5-7 undo = b v4", true),
            ("4-6 edit c = c v3; 5-7 undo = a v4", false),
            ("4-5 undo = unknown; 6-7 get = b v2; 8-9 get = a v3", true),
            ("4-5 undo = unknown; 6-7 get = b v4", false),
            ("4-5 undo = failed; 6-7 get = a v3", false),
            ("4-5 undo = a v3; 6-7 get = b v2", false),
        ] {
            assert_eq!(is_linearizable(&format!("{start}{rest}")), is_legal, "{rest}");
        }
    }
}
