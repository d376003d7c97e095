//! The totals that a range keeps about its own data.

use serde::{Deserialize, Serialize};
use terse_format::Field;
use terse_model::{Index, Interval, Position};
use terse_protocol::changelog::RangeClock;

/// A range's interval and totals, which are stored with its applied index.
///
/// A split divides each count in proportion, without reading a key. Positions are hashes, so the
/// result is nearly right, and the sum over all ranges stays exact.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub interval: Interval,
    /// The index of the feed's last entry.
    pub last_change: Index,
    /// The number of links, not counting tombstones.
    pub links: u64,
    /// The number of chosen codes, counting tombstones, which are in the Bloom filter too.
    pub chosen: u64,
    /// The size of keys and values, before compression.
    pub bytes: u64,
    /// The size of the click inbox. It is not part of `bytes`, and a split divides it exactly.
    pub inbox_bytes: u64,
    /// The changelog's clock. Its entries are not part of `bytes`, since a split leaves them all.
    #[serde(with = "Field::<2>")]
    pub clock: RangeClock,
    /// The owners' counters include the links up to this position.
    #[serde(with = "Field::<2>")]
    pub counted_to: Option<Position>,
    #[serde(with = "Field::<2>")]
    pub counted_in_era: u32,
}

impl Summary {
    pub fn empty(interval: Interval) -> Self {
        let (last_change, clock, counted_to, counted_in_era) = Default::default();
        Self {
            interval,
            last_change,
            links: 0,
            chosen: 0,
            bytes: 0,
            inbox_bytes: 0,
            clock,
            counted_to,
            counted_in_era,
        }
    }

    pub fn is_counted(&self, era: u32) -> bool {
        self.counted_in_era >= era && self.counted_to >= Some(self.interval.last)
    }

    /// Removes `upper` and its share of the counts, and returns the summary of that part.
    pub fn divide(&mut self, upper: Interval, index: Index, inbox_bytes: u64) -> Self {
        let Interval { first, last } = self.interval;
        assert!(first < upper.first && upper.first <= last, "a split leaves a side empty");
        assert_eq!(upper.last, last, "a split leaves a gap");
        let whole = self.interval.width();
        let share = |count: &mut u64| {
            let share = (u128::from(*count) * upper.width() / whole) as u64;
            *count -= share;
            share
        };
        self.interval.last = Position(upper.first.0 - 1);
        Self {
            interval: upper,
            last_change: index,
            links: share(&mut self.links),
            chosen: share(&mut self.chosen),
            bytes: share(&mut self.bytes),
            inbox_bytes,
            clock: self.clock,
            counted_to: self.counted_to,
            counted_in_era: self.counted_in_era,
        }
    }
}
