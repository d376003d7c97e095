//! Identifiers, indexes and times, each with a type of its own.

use std::{
    fmt,
    ops::{Add, Sub},
    time::Duration,
};

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// A node ID identifies a node for the life of its data folder. It is never reused.
    NodeId(u32)
}
number! {
    /// A group ID identifies a Raft group: a range, or [`GroupId::META`]. It is never reused.
    GroupId(u64)
}
number! {
    /// A router ID identifies a router process. It is random, so a restarted router has a new one.
    RouterId(u64)
}
number! {
    /// A domain ID identifies a short domain, even if its host name changes.
    DomainId(u32)
}
number! {
    /// An owner ID identifies the owner of keys and links.
    OwnerId(u32)
}
number! {
    /// A key ID identifies an API key in lists and logs.
    KeyId(u64)
}
number! {
    /// A person ID identifies somebody who has signed in through the identity provider.
    PersonId(u32)
}
number! {
    /// A webhook ID identifies a webhook. It is random.
    WebhookId(u64)
}
number! {
    /// A request ID identifies one change to a link, an auxiliary record or the registry, not an
    /// HTTP request. Retries carry the same ID.
    RequestId(u64)
}
number! {
    /// A version counts the writes to a key, other than visits. It keeps rising when a link is
    /// deleted and when its alias is used again.
    Version(u64)
}
number! {
    /// An index is the position of an entry in a group's Raft log.
    Index(u64)
}
number! {
    /// A wall time is a number of milliseconds since 1970. Only expiry and display depend on it.
    WallTime(i64)
}

impl GroupId {
    pub const META: Self = Self(0);
}

impl DomainId {
    pub const DEFAULT: Self = Self(0);
}

impl OwnerId {
    /// The owner of the key that `init` sets.
    pub const ADMIN: Self = Self(0);
    /// The owner of links that were made without a key.
    pub const ANONYMOUS: Self = Self(1);
}

impl Version {
    pub const FIRST: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl WallTime {
    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl Add<Duration> for WallTime {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl Sub<Duration> for WallTime {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl From<jiff::Timestamp> for WallTime {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

/// A reading of a monotonic clock that counts through a suspend, in nanoseconds. It means nothing
/// in another process, so it cannot be serialized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MonotonicTime(pub u64);

impl MonotonicTime {
    /// Returns the time since `earlier`, or zero if that is in the future.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for MonotonicTime {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)))
    }
}
