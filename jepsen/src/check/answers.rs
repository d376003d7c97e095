//! Checks that every status is one that the API gives, and that enough calls succeeded.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::{CallKind, Violation};
use crate::history::{
    Attempt, Failure, History, Op, Outcome, Race, RaceKind, Reply, RollbackPhase,
};

/// A router uses these to say that it cannot serve a call now.
const RETRYABLE_STATUSES: [u16; 2] = [429, 503];

/// The successes needed for each kind of call. A healthy cluster gives them within two seconds.
const MIN_SUCCESSES: usize = 20;

/// Reports one violation for each status that no well-formed call should get.
pub(super) fn expected(history: &History) -> Vec<Violation> {
    let mut by_status = BTreeMap::<_, Vec<_>>::new();
    let ops = history
        .all_ops()
        .chain(&history.undo_ops)
        .chain(history.rollback.iter().flat_map(RollbackPhase::all_ops));
    let ops = ops.map(|op| (op as &dyn Display, op.outcome.failure()));
    let attempts = history.races.iter().flat_map(|race| &race.attempts);
    let attempts = attempts.map(|attempt| (attempt as &dyn Display, attempt.outcome.failure()));
    let lookups = history.entries.iter().flat_map(|entry| &entry.lookups);
    let lookups = lookups.map(|lookup| (lookup as &dyn Display, lookup.outcome.failure()));
    let updates = history.entries.iter().flat_map(|entry| &entry.updates);
    // The removal of a rule can be in doubt after a 404, since the router may have repeated it.
    let updates = updates
        .filter(|it| !matches!(it.outcome, Outcome::Unknown(Failure { status: Some(404), .. })));
    let updates = updates.map(|update| (update as &dyn Display, update.outcome.failure()));
    for (call, failure) in ops.chain(attempts).chain(lookups).chain(updates) {
        let status = failure.and_then(|failure| failure.status);
        if let Some(status) = status.filter(|status| !RETRYABLE_STATUSES.contains(status)) {
            by_status.entry(status).or_default().push(call);
        }
    }
    let violation = |(status, calls): (u16, Vec<&dyn Display>)| {
        let message =
            format!("{} calls got an unexpected answer with status {status}", calls.len());
        Violation::new("status", message).citing([calls[0]])
    };
    by_status.into_iter().map(violation).collect()
}

/// Requires successes, because a cluster that refuses everything breaks no other rule.
pub fn enough(ops: &[Op]) -> Vec<Violation> {
    let succeeded = |op: &&Op| {
        op.has_fresh_answer()
            && matches!(op.reply(), Some(Reply::Link { .. } | Reply::Redirect { .. }))
    };
    let too_few = |kind| {
        let count = ops.iter().filter(succeeded).filter(|op| CallKind::of(op) == kind).count();
        let message = format!("only {count} {kind} succeeded; a run needs {MIN_SUCCESSES}");
        (count < MIN_SUCCESSES).then(|| Violation::unchecked(message))
    };
    CallKind::ALL.into_iter().filter_map(too_few).collect()
}

/// Requires a decided race of each kind: two creates answered, or a link visited and used up.
pub(super) fn enough_races(history: &History) -> Vec<Violation> {
    let decided = |race: &Race| match race.kind {
        RaceKind::Reuse => (race.codes().count() > 1).then_some("reuse"),
        RaceKind::Key => (race.codes().count() > 1).then_some("an idempotency key"),
        RaceKind::Visits(_) => {
            let any = |test| race.attempts.iter().any(test);
            (any(Attempt::redirected as fn(&Attempt) -> bool) && any(Attempt::found_it_gone))
                .then_some("visits")
        }
    };
    // One of each will do, since some scenarios last only seconds.
    let lacks = |kind: &&str| history.races.iter().all(|c| decided(c) != Some(*kind));
    let lacking = ["reuse", "an idempotency key", "visits"].into_iter().filter(lacks);
    lacking.map(|kind| Violation::unchecked(format!("no race for {kind} was decided"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::script::{entry, history, race};
    use crate::history::EntryKind;

    #[test]
    fn only_overload_and_outage_excuse_a_failure() {
        assert!(expected(&history("0-1 get = failed; 0-1 delete = unknown")).is_empty());
        assert_eq!(expected(&history("0-1 get = 500; 0-1 visit = 500; 0-1 get = 401")).len(), 2);
    }

    #[test]
    fn a_race_has_the_same_excuses() {
        let races = vec![race(RaceKind::Key, "0-1 create = unknown; 0-1 create = 422")];
        assert_eq!(expected(&History { races, ..History::default() }).len(), 1);
    }

    #[test]
    fn keys_domains_and_rules_have_the_same_excuses() {
        let script = "0-1 set on = failed; 0-1 set on = 409; 2-3 look = failed; 2-3 look = 404";
        let entries = vec![entry(EntryKind::Rule, script)];
        assert_eq!(expected(&History { entries, ..History::default() }).len(), 2);
    }

    #[test]
    fn every_kind_of_race_must_be_decided() {
        let lacking = |second, last| {
            let creates = format!("0-1 create = 201 a; 0-1 create = {second}");
            let visits = format!("0-1 create = 201 a; 2-3 visit = 302 u; 4-5 visit = {last}");
            let round = [
                (RaceKind::Reuse, &creates),
                (RaceKind::Key, &creates),
                (RaceKind::Visits(1), &visits),
            ];
            let races = round.into_iter().map(|(s, script)| race(s, script));
            enough_races(&History { races: races.collect(), ..History::default() }).len()
        };
        assert_eq!(
            [lacking("200 a", "410"), lacking("failed", "410"), lacking("200 a", "failed")],
            [0, 2, 1]
        );
    }

    #[test]
    fn every_kind_must_succeed_often() {
        let lacking = |visit| {
            let round = "0-1 generate a = a v1; 0-1 edit b = b v2; 0-1 get = b v2; 0-1 visit =";
            enough(&history(&format!("{round} {visit};").repeat(MIN_SUCCESSES)).ops).len()
        };
        assert_eq!(["b", "b stale", "404", "failed"].map(lacking), [0, 1, 1, 1]);
    }
}
