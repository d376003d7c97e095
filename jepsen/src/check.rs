//! Checks a history against the promises P1 to P10 in `docs/design/guarantees.md`.
//!
//! Each checker is a pure function in its own file. It reports only what no correct cluster could
//! have done, whatever became of the writes in doubt (those whose client never learned the result).
//! Missing evidence is a violation too: a run that could not have shown a bug does not pass.

mod aliases;
mod answers;
mod catalog;
mod changes;
mod clicks;
mod codes;
mod durability;
mod limits;
mod linearizability;
mod links;
mod lists;
mod repeats;
mod replicas;
mod rollback;
#[cfg(test)]
pub(crate) mod script;
mod summary;
mod topology_ops;
mod undo;
mod upgrade;
mod visits;
mod writes;

use std::fmt;

pub use self::answers::enough;
use self::links::Links;
pub use self::summary::{Availability, CallKind, Summary};
pub use self::upgrade::VisitTally;
use crate::history::{Attempt, History, Op};

/// One bug can cause thousands of wrong answers, so only the first few are reported.
const MAX_PER_CHECKER: usize = 10;

/// A `Verdict` is the result of checking one history.
pub struct Verdict {
    pub violations: Vec<Violation>,
    pub summary: Summary,
}

/// A `Violation` is a broken promise, or a lack of the evidence needed to check one.
#[derive(Clone, Debug)]
pub struct Violation {
    pub checker: &'static str,
    pub message: String,
    /// The smallest part of the history that shows it, a line for each event.
    pub evidence: Vec<String>,
}

pub fn check(history: &History) -> Verdict {
    let links = Links::of(history);
    let summary = Summary::of(history, &links);
    let incident = |incident| Violation::new("incident", incident);
    let found = [
        history.incidents.iter().map(incident).collect(),
        durability::none_lost(history, &links),
        durability::all_read_back(history, &links),
        codes::issued_once(&links),
        codes::blocks_apart(history),
        aliases::one_winner(&links),
        linearizability::check(&links),
        undo::linearizable(history),
        changes::complete(history),
        visits::real(&links),
        visits::fresh(&links),
        visits::no_false_404(&links),
        repeats::one_link(history),
        limits::kept(history),
        lists::exact(history),
        catalog::current(&history.entries),
        clicks::exact(history, &links),
        replicas::identical(&history.digests),
        rollback::issued_once(history),
        rollback::blocks_apart(history),
        rollback::links_intact(history),
        rollback::healed(history),
        upgrade::no_failed_visit(history),
        upgrade::no_lost_click(history),
        answers::expected(history),
        enough(&history.ops),
        answers::enough_races(history),
        catalog::enough(&history.entries),
        topology_ops::happened(&history.topology_ops),
    ];
    let violations = found.into_iter().flat_map(|all| all.into_iter().take(MAX_PER_CHECKER));
    Verdict { violations: violations.collect(), summary }
}

impl Violation {
    fn new(checker: &'static str, message: impl Into<String>) -> Self {
        Self { checker, message: message.into(), evidence: Vec::new() }
    }

    /// Reports that a checker lacked the evidence or the time to decide. This has its own checker
    /// name, so that it is never mistaken for a bug found.
    fn unchecked(message: impl Into<String>) -> Self {
        Self::new("unchecked", message)
    }

    fn citing(self, events: impl IntoIterator<Item: fmt::Display>) -> Self {
        Self { evidence: events.into_iter().map(|event| event.to_string()).collect(), ..self }
    }

    fn citing_ops<'a>(self, ops: impl IntoIterator<Item = &'a Op>) -> Self {
        let mut ops: Vec<_> = ops.into_iter().collect();
        ops.sort_by_key(|op| op.start);
        self.citing(ops)
    }

    fn citing_attempts<'a>(self, attempts: impl IntoIterator<Item = &'a Attempt>) -> Self {
        let mut attempts: Vec<_> = attempts.into_iter().collect();
        attempts.sort_by_key(|attempt| attempt.start);
        self.citing(attempts)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.checker, self.message)?;
        self.evidence.iter().try_for_each(|line| write!(f, "\n    {line}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_run_does_not_pass_and_an_incident_is_a_violation() {
        let history = History { incidents: vec!["n1 exited".into()], ..History::default() };
        let violations = check(&history).violations;
        assert_eq!(violations[0].to_string(), "incident: n1 exited");
        assert!(violations.len() > 1 && violations[1..].iter().all(|v| v.checker == "unchecked"));
    }
}
