//! What is stored under a key, and the rules for changing it.

use serde::{Deserialize, Serialize};

use crate::{Destination, Key, OwnerId, Position, RequestId, Version, WallTime};

/// All that a range keeps for a key. It is never removed, so a code is never free by accident.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub origin: Origin,
    pub version: Version,
    /// The request that wrote the first version. It outlives deletion and reuse, so the retry of
    /// a create can always tell whether it won.
    pub created_by: RequestId,
    /// The request that wrote this version, unless it is the first.
    pub changed_by: Option<RequestId>,
    pub body: Body,
}

/// One thing that a range stores, as a backup holds it. Indexes are left out, and built again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Item {
    Record(Key, Record),
}

impl Item {
    pub fn position(&self) -> Position {
        let Self::Record(key, _) = self;
        key.position()
    }
}

/// Where a code came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Generated,
    Alias,
}

impl Origin {
    /// Whether somebody chose the code, so that no counter accounts for it.
    pub fn is_chosen(self) -> bool {
        self != Self::Generated
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    Link(Link),
    /// What a delete leaves. The owner decides who may use an alias again.
    Tombstone {
        owner: OwnerId,
        deleted_at: WallTime,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub destination: Destination,
    pub owner: OwnerId,
    pub created_at: WallTime,
    /// `None` until the first edit.
    pub updated_at: Option<WallTime>,
    /// Most links have none, and a list costs them one byte however many kinds there are.
    settings: Vec<Setting>,
}

/// At most one of each kind in a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Setting {
    Disabled,
    ExpiresAt(WallTime),
}

impl Link {
    pub fn new(destination: Destination, owner: OwnerId, created_at: WallTime) -> Self {
        Self { destination, owner, created_at, updated_at: None, settings: Vec::new() }
    }

    pub fn is_disabled(&self) -> bool {
        self.settings.contains(&Setting::Disabled)
    }

    pub fn set_disabled(&mut self, disabled: bool) {
        self.settings.retain(|setting| *setting != Setting::Disabled);
        self.settings.extend(disabled.then_some(Setting::Disabled));
    }

    pub fn expires_at(&self) -> Option<WallTime> {
        self.settings.iter().find_map(|setting| match setting {
            Setting::ExpiresAt(time) => Some(*time),
            Setting::Disabled => None,
        })
    }

    pub fn set_expires_at(&mut self, time: Option<WallTime>) {
        self.settings.retain(|setting| !matches!(setting, Setting::ExpiresAt(_)));
        self.settings.extend(time.map(Setting::ExpiresAt));
    }
}

/// A change to one key. Any write may be sent again, and takes effect at most once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    pub key: Key,
    pub request: RequestId,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Put if absent.
    Create { origin: Origin, link: Link },
    /// Compare and set: an edit, a delete, or an alias used again.
    Replace { expected: Version, body: Body },
    /// Changes nothing, and always conflicts. As with any conflict, every router knows of the
    /// record by the time of the reply, so a refusal that rests on it cannot run ahead of visits.
    Confirm,
}

/// The result of a write, the same on every replica.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// This attempt or an earlier one wrote the version.
    Done(Version),
    /// No attempt took effect, or ever will. This is what is stored.
    Conflict(Option<Box<Record>>),
    /// This attempt did not take effect, and the key has moved on too far to tell whether an
    /// earlier one did.
    Overtaken(Box<Record>),
    /// The key lies outside the range's interval.
    NotOwned,
}

/// What a write does to the record that it finds.
#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    Store(Record),
    Keep(Outcome),
}

impl Action {
    /// Whether the reply must wait for routers' leases. No router caches an absence, and a
    /// generated code is inside a granted block already, so its creation can make no answer stale.
    pub fn waits_for_leases(&self) -> bool {
        !matches!(self, Self::Create { origin: Origin::Generated, .. })
    }

    /// Roughly the bytes that it takes in a message.
    pub fn weight(&self) -> usize {
        /// A key, a request ID, times and tags.
        const OVERHEAD: usize = 64;
        match self {
            Self::Create { link, .. } | Self::Replace { body: Body::Link(link), .. } => {
                OVERHEAD + link.destination.as_str().len()
            }
            Self::Replace { .. } | Self::Confirm => OVERHEAD,
        }
    }

    pub fn effect(self, request: RequestId, found: Option<Record>) -> Effect {
        let conflict = |found: Option<Record>| Effect::Keep(Outcome::Conflict(found.map(Box::new)));
        match (self, found) {
            (Self::Create { origin, link }, None) => Effect::Store(Record {
                origin,
                version: Version::FIRST,
                created_by: request,
                changed_by: None,
                body: Body::Link(link),
            }),
            (Self::Create { .. }, Some(found)) if found.created_by == request => {
                Effect::Keep(Outcome::Done(Version::FIRST))
            }
            (Self::Replace { expected, body }, Some(found)) => {
                if found.changed_by == Some(request) {
                    Effect::Keep(Outcome::Done(found.version))
                } else if found.version == expected {
                    let version = expected.next();
                    Effect::Store(Record { version, changed_by: Some(request), body, ..found })
                } else if found.version > expected.next() {
                    Effect::Keep(Outcome::Overtaken(Box::new(found)))
                } else {
                    conflict(Some(found))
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
    use crate::DestinationRules;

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
            Effect::Store(record) => (Outcome::Done(stored.insert(record).version), true),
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
        assert!(matches!(run(3, replace(1)), Outcome::Overtaken(_)));
        assert_eq!(run(1, create()), Outcome::Done(Version(1)));
        assert!(matches!(run(6, Action::Confirm), Outcome::Conflict(Some(_))));
    }

    #[test]
    fn settings_are_set_and_cleared_apart() {
        let mut edited = link();
        edited.set_expires_at(Some(WallTime(5)));
        edited.set_disabled(true);
        edited.set_expires_at(Some(WallTime(6)));
        assert_eq!((edited.is_disabled(), edited.expires_at()), (true, Some(WallTime(6))));
        edited.set_disabled(false);
        edited.set_expires_at(None);
        assert_eq!(edited, link());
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
