//! The operations that change a range, and the rules that make them safe to retry.

use serde::{Deserialize, Serialize};
use terse_format::{Field, Variant};
use terse_model::{Key, Link, Origin, Position, RequestId, Version};

use crate::{
    Actor, Author, AuxRecord, Body, CompareAndSwap, Provenance, Record, Verb, WriteIntent,
};

/// An op is one change to a range.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly all are writes, which a box would slow")]
pub enum Op {
    Write(Write),
    CompareAndSwap(Box<CompareAndSwap>),
}

impl Op {
    pub fn position(&self) -> Position {
        match self {
            Self::Write(write) => write.key.position(),
            Self::CompareAndSwap(swap) => swap.id.position,
        }
    }

    /// Returns whether the reply must wait for routers' leases. A new chosen code must, because
    /// their miss filters would deny it. These ops need not:
    ///
    /// - Creating a generated code. No router caches an absence, and the code's ID is in a granted
    ///   block, so miss filters already let it through.
    /// - A visit. The visits left on a limited link are never read from a cache.
    /// - Forgetting past versions, or a compare-and-swap of an auxiliary record. No router caches
    ///   either.
    pub fn waits_for_leases(&self) -> bool {
        match self {
            Self::Write(Write { action, .. }) => !matches!(
                action,
                Action::Create { origin: Origin::Generated, .. }
                    | Action::Import { origin: Origin::Generated, over: None, .. }
                    | Action::Visit { .. }
                    | Action::Forget(_)
            ),
            Self::CompareAndSwap(_) => false,
        }
    }

    /// Returns whether the op is idempotent.
    pub fn may_repeat(&self) -> bool {
        !matches!(self, Self::Write(Write { action: Action::Visit { .. }, .. }))
    }

    pub fn approximate_bytes(&self) -> usize {
        /// The approximate size of a key, a request ID and the times.
        const OVERHEAD: usize = 64;
        let content = match self {
            Self::Write(write) => match &write.action {
                Action::Create { link, .. }
                | Action::Import { link, .. }
                | Action::Replace { body: Body::Link(link), .. } => link.approximate_bytes(),
                Action::Undo(Undo { body: Body::Link(link), .. }) => link.approximate_bytes(),
                _ => 0,
            },
            Self::CompareAndSwap(swap) => {
                swap.aux_record.as_ref().map_or(0, AuxRecord::approximate_bytes)
            }
        };
        OVERHEAD + content
    }
}

/// A write is a change to one key. Unless it is a visit, it may be retried and applies at most
/// once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    /// It is `None` for a visit, and while the cluster's version is 1.
    #[serde(with = "Field::<2>")]
    pub author: Option<Author>,
    pub key: Key,
    pub request: RequestId,
    pub action: Action,
    /// Whether to store a pending scan with the link.
    pub queue_for_scanner: bool,
}

/// An action is what a write does to its key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Stores the link if the key has no record.
    Create { origin: Origin, link: Link },
    /// Replaces the body if the version matches. This edits, deletes, or revives an alias.
    Replace { expected: Version, body: Body },
    /// Changes nothing, and always conflicts. As with any conflict, every router knows of the
    /// record by the time of the reply, so an error based on it cannot contradict what visitors
    /// see.
    Confirm,
    /// Uses one of a limited link's visits, if it has one left and is still at this version.
    Visit { expected: Version },
    /// Acts as `Create`, or with `over` as `Replace`, and raises the used visits to `visits_used`.
    Import { origin: Origin, over: Option<Version>, link: Link, visits_used: u64 },
    #[serde(with = "Variant::<2>")]
    Undo(Undo),
    /// Removes the past versions up to this one, and the clicks of any link that is then gone.
    #[serde(with = "Variant::<2>")]
    Forget(Version),
}

/// An undo acts as [`Action::Replace`], but continues an earlier link, with that link's clicks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Undo {
    pub expected: Version,
    pub body: Body,
    /// These three are from the earlier link's last record.
    pub creator: Actor,
    pub revived_by: Option<RequestId>,
    pub visits_used: u64,
}

impl WriteIntent {
    /// Returns the action that stores `link`: a create, or a replacement of the tombstone.
    pub fn action(&self, link: Link) -> Action {
        match self.tombstone {
            None => Action::Create { origin: self.origin, link },
            Some(expected) => Action::Replace { expected, body: Body::Link(link) },
        }
    }
}

/// An outcome is the result of an [`Op`]. It is the same on every replica.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// This attempt or an earlier one wrote the version.
    Done(Version),
    /// No attempt took effect, or ever will. It carries the stored record.
    Conflict(Option<Box<Record>>),
    /// This attempt did not take effect, and the key has changed too often since to tell whether an
    /// earlier attempt did.
    Superseded(Box<Record>),
    /// The op's position lies outside the range's interval.
    NotOwned,
    /// The stored auxiliary record after a compare-and-swap, whether or not that succeeded.
    AuxRecord(Option<Box<AuxRecord>>),
}

/// An effect is what applying a write does to the stored record.
#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    /// A new version of the record is stored.
    Store(Record),
    /// The same version, with one more visit used.
    UseVisit(Record),
    /// Nothing is written, because the write is refused or an earlier attempt made it.
    Keep(Outcome),
}

impl Action {
    /// Returns the verb of an import or an undo. That of any other write follows from its effect.
    pub fn verb(&self, found: Option<&Record>) -> Option<Verb> {
        match self {
            Self::Import { .. } if found.and_then(Record::link).is_some() => Some(Verb::Overwrite),
            Self::Import { .. } => Some(Verb::Import),
            Self::Undo(_) => Some(Verb::Undo),
            _ => None,
        }
    }

    /// Returns who created the link that `actor` writes in the place of `found`.
    pub fn creator(&self, actor: Actor, found: Option<&Record>) -> Actor {
        match (self, found) {
            (Self::Undo(undo), _) => undo.creator,
            (_, Some(found)) if found.link().is_some() => found.creator(),
            _ => actor,
        }
    }

    /// Decides what the action does to `found`, the stored record. A retry is recognised by
    /// finding `request` in that record.
    pub fn effect(self, request: RequestId, found: Option<Record>) -> Effect {
        let conflict = |found: Option<Record>| Effect::Keep(Outcome::Conflict(found.map(Box::new)));
        match (self, found) {
            (Self::Create { origin, link }, None) => Effect::Store(Record {
                provenance: Provenance::Unknown,
                origin,
                version: Version::FIRST,
                created_by: request,
                changed_by: None,
                revived_by: None,
                body: Body::Link(link),
                visits_used: 0,
            }),
            (Self::Create { .. }, Some(found)) if found.created_by == request => {
                Effect::Keep(Outcome::Done(Version::FIRST))
            }
            (Self::Replace { expected, body }, Some(found)) => {
                if found.changed_by == Some(request) {
                    Effect::Keep(Outcome::Done(found.version))
                } else if found.revived_by == Some(request) {
                    Effect::Keep(Outcome::Done(expected.next()))
                } else if found.version == expected {
                    let (revived_by, visits_used) = match (found.link(), &body) {
                        (Some(_), Body::Link(_)) => (found.revived_by, found.visits_used),
                        (None, Body::Link(_)) => (Some(request), 0),
                        (_, Body::Tombstone { .. }) => (found.revived_by, 0),
                    };
                    let (version, changed_by) = (expected.next(), Some(request));
                    Effect::Store(Record {
                        version,
                        changed_by,
                        revived_by,
                        body,
                        visits_used,
                        ..found
                    })
                } else if found.version > expected.next() {
                    Effect::Keep(Outcome::Superseded(Box::new(found)))
                } else {
                    conflict(Some(found))
                }
            }
            (Self::Visit { expected }, Some(found))
                if found.version == expected && found.visits_left() > Some(0) =>
            {
                Effect::UseVisit(Record { visits_used: found.visits_used + 1, ..found })
            }
            (Self::Import { origin, over, link, visits_used }, found) => {
                let plain = match over {
                    None => Self::Create { origin, link },
                    Some(expected) => Self::Replace { expected, body: Body::Link(link) },
                };
                match plain.effect(request, found) {
                    Effect::Store(new) => Effect::Store(Record {
                        visits_used: new.visits_used.max(visits_used),
                        ..new
                    }),
                    other => other,
                }
            }
            (Self::Undo(Undo { expected, body, revived_by, visits_used, .. }), Some(found)) => {
                // Visits may have been used since the router read the record.
                let is_same = found.revived_by == revived_by || found.leads_where(&body);
                let used_now = if is_same { found.visits_used } else { 0 };
                let visits_used = visits_used.max(used_now);
                match (Self::Replace { expected, body }).effect(request, Some(found)) {
                    Effect::Store(new) => Effect::Store(Record { revived_by, visits_used, ..new }),
                    other => other,
                }
            }
            (_, found) => conflict(found),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use terse_model::{Destination, DestinationRules, OwnerId, WallTime};

    fn link() -> Link {
        let destination = Destination::parse("https://example.com/", &DestinationRules::default());
        Link::new(destination.unwrap(), OwnerId::ADMIN, WallTime(0))
    }

    fn create() -> Action {
        Action::Create { origin: Origin::Alias, link: link() }
    }

    fn replace(expected: u64) -> Action {
        Action::Replace { expected: Version(expected), body: Body::Link(link()) }
    }

    /// Returns the outcome, and whether this attempt wrote.
    fn attempt(stored: &mut Option<Record>, request: u64, action: Action) -> (Outcome, bool) {
        match action.effect(RequestId(request), stored.clone()) {
            Effect::Store(record) | Effect::UseVisit(record) => {
                (Outcome::Done(stored.insert(record).version), true)
            }
            Effect::Keep(outcome) => (outcome, false),
        }
    }

    #[test]
    fn a_retry_finds_its_outcome_or_admits_that_it_cannot() {
        let mut stored = None;
        let mut run = |request, action| attempt(&mut stored, request, action).0;
        assert_eq!(run(9, replace(1)), Outcome::Conflict(None));
        assert_eq!(run(1, create()), Outcome::Done(Version(1)));
        assert!(matches!(run(2, create()), Outcome::Conflict(Some(_))));
        assert_eq!(run(3, replace(1)), Outcome::Done(Version(2)));
        assert_eq!(run(3, replace(1)), Outcome::Done(Version(2)));
        assert!(matches!(run(4, replace(1)), Outcome::Conflict(Some(_))));
        assert_eq!(run(5, replace(2)), Outcome::Done(Version(3)));
        assert!(matches!(run(3, replace(1)), Outcome::Superseded(_)));
        assert_eq!(run(1, create()), Outcome::Done(Version(1)));
        assert!(matches!(run(6, Action::Confirm), Outcome::Conflict(Some(_))));
    }

    #[test]
    fn an_edit_gives_no_visits_back_but_a_new_link_starts_afresh() {
        let mut limited = link();
        limited.options.max_visits = Some(2);
        let put = |expected, body| Action::Replace { expected: Version(expected), body };
        let visit = |expected| Action::Visit { expected: Version(expected) };
        let tombstone = Body::tombstone(&limited, WallTime(0));
        let script = [
            (create(), true),
            (visit(1), false),
            (put(1, Body::Link(limited.clone())), true),
            (visit(1), false),
            (visit(2), true),
            (put(2, Body::Link(limited.clone())), true),
            (visit(3), true),
            (visit(3), false),
            (put(3, tombstone), true),
            (visit(4), false),
            (put(4, Body::Link(limited)), true),
            (visit(5), true),
        ];
        let mut stored = None;
        for ((action, expected), step) in script.into_iter().zip(1..) {
            assert_eq!(attempt(&mut stored, step, action).1, expected, "step {step}");
        }
    }

    #[test]
    fn an_import_brings_used_visits_and_gives_none_back() {
        let import = |over: Option<u64>, visits_used| Action::Import {
            origin: Origin::Imported,
            over: over.map(Version),
            link: link(),
            visits_used,
        };
        let mut stored = None;
        for (request, action, visits_used) in [
            (1, import(None, 3), 3),
            (2, import(None, 9), 3),
            (3, import(Some(1), 1), 3),
            (4, import(Some(2), 5), 5),
        ] {
            attempt(&mut stored, request, action);
            assert_eq!(stored.as_ref().unwrap().visits_used, visits_used, "request {request}");
        }
    }

    proptest! {
        /// Twelve requests, each attempted any number of times in any order.
        #[test]
        fn no_request_applies_twice_and_no_outcome_lies(
            attempts in prop::collection::vec(0..12u64, 0..80),
        ) {
            let mut stored = None;
            let mut applied = [false; 12];
            for request in attempts {
                let action = if request < 3 { create() } else { replace(request / 3) };
                let (outcome, wrote) = attempt(&mut stored, request, action);
                let applied = &mut applied[request as usize];
                prop_assert!(!(wrote && *applied));
                *applied |= wrote;
                match outcome {
                    Outcome::Done(_) => prop_assert!(*applied),
                    Outcome::Conflict(_) => prop_assert!(!*applied),
                    _ => prop_assert!(!wrote),
                }
            }
        }
    }
}
