//! The hash ring. A link's key is hashed to a 64-bit position, and each range owns an interval of
//! positions. Hashing spreads links and load evenly, whatever their codes are.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Code, DomainId};

/// A key identifies a link by its domain and code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub domain: DomainId,
    pub code: Code,
}

impl Key {
    pub fn on_default_domain(code: Code) -> Self {
        Self { domain: DomainId::DEFAULT, code }
    }

    /// Returns xxh3-64 of the code's UTF-8, seeded with the domain's ID. Links are stored in the
    /// order of this position, so the function can never change.
    pub fn position(&self) -> Position {
        Position(xxh3_64_with_seed(self.code.as_str().as_bytes(), u64::from(self.domain.0)))
    }
}

/// A position is a point on the hash ring.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Position(pub u64);

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// An interval is the positions from `first` to `last` inclusive, so it can cover the whole ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    pub first: Position,
    pub last: Position,
}

impl Interval {
    pub const RING: Self = Self { first: Position(0), last: Position(u64::MAX) };

    pub fn at(position: Position) -> Self {
        Self { first: position, last: position }
    }

    pub fn contains(self, position: Position) -> bool {
        self.first <= position && position <= self.last
    }

    pub fn covers(self, other: Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    /// Returns the positions that lie in both, if there are any.
    pub fn intersection(self, other: Self) -> Option<Self> {
        let (first, last) = (self.first.max(other.first), self.last.min(other.last));
        (first <= last).then_some(Self { first, last })
    }

    /// Returns how many positions it holds, which is proportional to its share of the links.
    pub fn width(self) -> u128 {
        u128::from(self.last.0 - self.first.0) + 1
    }

    /// Splits it in the middle, or returns `None` if it is a single position.
    pub fn halves(self) -> Option<(Self, Self)> {
        let middle = self.first.0.midpoint(self.last.0);
        let upper = Self { first: Position(middle.checked_add(1)?), ..self };
        (middle < self.last.0).then_some((Self { last: Position(middle), ..self }, upper))
    }

    /// Divides the ring into `count` equal intervals, in order.
    pub fn tiles(count: u32) -> impl Iterator<Item = Self> {
        let edge = move |n: u32| (u128::from(n) << 64) / u128::from(count);
        (0..count).map(move |n| Self {
            first: Position(edge(n) as u64),
            last: Position((edge(n + 1) - 1) as u64),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_tile_their_whole() {
        let (lower, upper) = Interval::RING.halves().unwrap();
        assert_eq!(vec![lower, upper], Interval::tiles(2).collect::<Vec<_>>());
        let between = |first, last| Interval { first: Position(first), last: Position(last) };
        assert_eq!(between(4, 6).halves(), Some((between(4, 5), between(6, 6))));
        assert_eq!(between(4, 4).halves(), None);
        assert_eq!(between(u64::MAX, u64::MAX).halves(), None);
    }

    /// The expected values come from the reference xxHash library.
    #[test]
    fn golden_positions() {
        let position = |domain, code| {
            Key { domain: DomainId(domain), code: Code::parse(code).unwrap() }
                .position()
                .to_string()
        };
        assert_eq!(position(0, "aZ3kQ9x"), "aa7696f713d1093c");
        assert_eq!(position(7, "aZ3kQ9x"), "6f2919c4eb2850ac");
        assert_eq!(position(0, "café"), "4c83dbd5f29d367f");
    }
}
