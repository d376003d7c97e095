//! The order of the changelog: each range's clock, and places among all ranges' changes.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use terse_model::{Index, Position, WallTime};

/// A hybrid time orders a range's entries. It follows the leader's wall clock, in microseconds, but
/// always advances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HybridTime(pub u64);

impl HybridTime {
    /// The least time of a range that keeps a changelog. Advancing a range to it starts one.
    pub const START: Self = Self(1);

    /// Returns the last time before those that a right clock gives at `wall`.
    pub fn before(wall: WallTime) -> Self {
        Self(u64::try_from(wall.0).unwrap_or(0).saturating_mul(1000).saturating_sub(1))
    }
}

/// A range's clock. It stands at zero until the cluster's version is 2.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RangeClock {
    pub closed: HybridTime,
    /// The time that users are shown for the range's next change.
    pub wall: WallTime,
}

impl RangeClock {
    /// A leader that is further behind than this shows its own time, so that a clock that was once
    /// set years ahead does not date all later changes.
    pub const MAX_SKEW: Duration = Duration::from_secs(60);

    pub fn is_started(self) -> bool {
        self.closed >= HybridTime::START
    }

    /// Takes in the leader's wall clock, and closes all times up to `until`.
    pub fn advance(&mut self, now: WallTime, until: HybridTime) {
        let is_behind = now < self.wall && self.wall <= now + Self::MAX_SKEW;
        self.wall = if is_behind { self.wall } else { now };
        self.closed = self.closed.max(until).max(HybridTime::START);
    }

    /// Returns the time of a new entry.
    pub fn tick(&mut self) -> HybridTime {
        self.closed = HybridTime(HybridTime::before(self.wall).max(self.closed).0 + 1);
        self.closed
    }
}

/// A place is a point in the order of all ranges' changes. The changes of one link are in the order
/// of its versions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub time: HybridTime,
    /// The first position of the range that wrote the entry.
    pub range: Position,
    /// The change's index in its entry.
    pub index: u32,
}

impl Place {
    /// Returns the place after all changes up to `time`.
    pub fn end_of(time: HybridTime) -> Self {
        Self { time, range: Position(u64::MAX), index: u32::MAX }
    }

    /// As [`Self::end_of`], for a time at which no entry need have been written.
    pub fn end_of_any(time: HybridTime) -> Self {
        Self { index: u32::MAX - 1, ..Self::end_of(time) }
    }

    /// Whether some range has written an entry at its time. A clock only ever takes the time of an
    /// entry, so that holds for each place that a reader reaches, unless the cluster is rolled back.
    pub fn implies_entry(self) -> bool {
        self.time > HybridTime::START && self != Self::end_of_any(self.time)
    }
}

/// `Closed` is a point that all ranges have closed, from which a backup can go on later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Closed {
    pub era: u32,
    pub time: HybridTime,
    /// The meta group's entry that last changed the rules, which are not in the changelog.
    pub rules: Index,
}

/// A lineage names one unbroken changelog. A restore and a recovery each begin another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub cluster: [u8; 16],
    pub era: u32,
}

/// A change cursor is a place that a reader stores, with the changelog that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeCursor {
    pub lineage: Lineage,
    pub place: Place,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_never_writes_at_a_closed_time_and_recovers_from_a_wrong_clock() {
        let mut clock = RangeClock::default();
        let mut write = |now, until| {
            clock.advance(WallTime(now), HybridTime(until));
            (clock.tick().0, clock.wall.0)
        };
        assert_eq!(write(100_000, 0), (100_000_000, 100_000));
        assert_eq!(write(99_000, 0), (100_000_001, 100_000), "a slower leader");
        assert_eq!(write(100_001, 200_000_000), (200_000_001, 100_001), "a faster range");
        assert_eq!(write(900_000, 0), (900_000_000, 900_000), "a clock that is far ahead");
        assert_eq!(write(100_002, 0), (900_000_001, 100_002), "and has been corrected");
    }
}
