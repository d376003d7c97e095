//! Where a link lives: its key, the key's position on the ring, and intervals of the ring.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Code, DomainId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub domain: DomainId,
    pub code: Code,
}

impl Key {
    pub fn on_default_domain(code: Code) -> Self {
        Self { domain: DomainId::DEFAULT, code }
    }

    /// xxh3-64 of the code's UTF-8, seeded with the domain's ID. Every stored key starts with it,
    /// so it can never change.
    pub fn position(&self) -> Position {
        Position(xxh3_64_with_seed(self.code.as_str().as_bytes(), u64::from(self.domain.0)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position(pub u64);

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The positions from `first` to `last`, both included, so that the whole ring is one too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    pub first: Position,
    pub last: Position,
}

impl Interval {
    pub const RING: Self = Self { first: Position(0), last: Position(u64::MAX) };

    pub fn contains(self, position: Position) -> bool {
        self.first <= position && position <= self.last
    }

    /// The ring in `count` equal parts, in order.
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
