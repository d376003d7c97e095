//! A query of one range's changelog, and its reply.

use serde::{Deserialize, Serialize};
use terse_model::{Interval, WallTime};

use super::time::{HybridTime, Place};

/// A `LogQuery` asks a range for its changes after a place, as far as its clock has closed them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogQuery {
    pub after: Place,
    /// If the range's clock is behind this time, it is advanced first, which takes a write.
    pub close: HybridTime,
    /// The most changes to return. With 0, the reply only shows the range's clock.
    pub limit: u32,
}

/// One change, with its place and its range's wall time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logged<T> {
    pub place: Place,
    pub at: WallTime,
    pub change: T,
}

/// `Trimmed` describes the last entry that a range has removed from its changelog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trimmed {
    /// A reader whose cursor is before this place has missed changes.
    pub place: Place,
    pub at: WallTime,
}

/// A `LogPage` is one range's reply to a [`LogQuery`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPage<T> {
    /// The range's interval now. A reader has asked all ranges once these cover the ring. Changes
    /// from before a split may lie outside it.
    pub interval: Interval,
    pub changes: Vec<Logged<T>>,
    /// The range has no other change up to this place, and never will.
    pub reached: Place,
    pub closed: HybridTime,
    pub trimmed: Trimmed,
    /// Whether the range has an entry at the time of the query's place, or may have trimmed one.
    pub knows_start: bool,
}
