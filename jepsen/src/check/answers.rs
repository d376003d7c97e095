//! The answers are ones that the API gives, and there are enough to judge by.

use std::collections::BTreeMap;

use super::{Kind, Violation};
use crate::history::{History, Op, Outcome, Reply};

/// How a router says that it cannot serve a call now.
const EXCUSES: [u16; 2] = [429, 503];

/// Of each kind. A healthy cluster gives this many within two seconds.
const MIN_SUCCESSES: usize = 20;

/// One violation for each status that no well-formed call should get.
pub(super) fn expected(history: &History) -> Vec<Violation> {
    let mut by_status = BTreeMap::<_, Vec<_>>::new();
    for op in history.all_ops() {
        if let Outcome::Failed(failure) | Outcome::Unknown(failure) = &op.outcome
            && let Some(status) = failure.status.filter(|status| !EXCUSES.contains(status))
        {
            by_status.entry(status).or_default().push(op);
        }
    }
    let violation = |(status, ops): (u16, Vec<&Op>)| {
        let message = format!("{} calls got an unexpected answer with status {status}", ops.len());
        Violation::new("status", message).citing([ops[0]])
    };
    by_status.into_iter().map(violation).collect()
}

/// A cluster that refuses everything breaks no other rule.
pub(super) fn enough(history: &History) -> Vec<Violation> {
    let succeeded = |op: &&Op| {
        op.answered_afresh()
            && matches!(op.reply(), Some(Reply::Link { .. } | Reply::Redirect { .. }))
    };
    let too_few = |kind| {
        let count = history.ops.iter().filter(succeeded).filter(|op| Kind::of(op) == kind).count();
        let message = format!("only {count} {kind} succeeded; a run needs {MIN_SUCCESSES}");
        (count < MIN_SUCCESSES).then(|| Violation::unchecked(message))
    };
    Kind::ALL.into_iter().filter_map(too_few).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::script::history;

    #[test]
    fn only_overload_and_outage_excuse_a_failure() {
        assert!(expected(&history("0-1 get = failed; 0-1 delete = unknown")).is_empty());
        assert_eq!(expected(&history("0-1 get = 500; 0-1 visit = 500; 0-1 get = 401")).len(), 2);
    }

    #[test]
    fn every_kind_must_succeed_often() {
        let lacking = |visit| {
            let round = "0-1 generate a = a v1; 0-1 edit b = b v2; 0-1 get = b v2; 0-1 visit =";
            enough(&history(&format!("{round} {visit};").repeat(MIN_SUCCESSES))).len()
        };
        assert_eq!(["b", "b stale", "404", "failed"].map(lacking), [0, 1, 1, 1]);
    }
}
