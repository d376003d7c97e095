//! The meta group's state apart from the rules, of which every node and router keeps a copy.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{CipherKey, Directory, Id, Length, Registry};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    pub directory: Directory,
    pub ledger: Ledger,
}

impl Catalog {
    /// Takes from another copy whatever is newer there. Addresses and counters change without
    /// the epoch, and so are compared one by one.
    pub fn absorb(&mut self, mut other: Self) {
        if self.directory.epoch < other.directory.epoch {
            std::mem::swap(self, &mut other);
        }
        other.directory.nodes.iter().for_each(|node| _ = self.directory.update_node(node));
        for length in Length::ALL {
            self.ledger.counters.advance(length, other.ledger.counters.next(length));
        }
    }
}

/// The part of the catalog that outlives a cluster, and that a backup keeps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub cipher_key: CipherKey,
    pub counters: Counters,
    pub registry: Arc<Registry>,
}

impl Ledger {
    pub fn new(cipher_key: CipherKey) -> Self {
        Self { cipher_key, counters: Counters::default(), registry: Arc::default() }
    }
}

/// For each code length, the lowest ID that was never granted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters([Id; Length::ALL.len()]);

/// The IDs from `start` up to, and not including, `end`. They are one router's alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub start: Id,
    pub end: Id,
}

impl Counters {
    pub fn next(&self, length: Length) -> Id {
        self.0[length.slot()]
    }

    /// Up to `size` IDs that were never granted before, or `None` once the length is used up.
    pub fn grant(&mut self, length: Length, size: u64) -> Option<Block> {
        let start = self.next(length);
        let end = Id(start.0.saturating_add(size.max(1)).min(length.capacity()));
        self.advance(length, end);
        (start < end).then_some(Block { start, end })
    }

    /// Gives up the next `margin` IDs of every length, which may have been granted since these
    /// counters were read. A length with fewer left is thereby used up.
    pub fn skip(&mut self, margin: u64) {
        for length in Length::ALL {
            let next = self.next(length).0.saturating_add(margin).min(length.capacity());
            self.advance(length, Id(next));
        }
    }

    /// How many IDs can still be granted.
    pub fn left(&self, length: Length) -> u64 {
        length.capacity() - self.next(length).0
    }

    /// A counter never goes back.
    pub fn advance(&mut self, length: Length, next: Id) {
        let counter = &mut self.0[length.slot()];
        *counter = next.max(*counter);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn blocks_follow_each_other_until_the_length_is_used_up(
            sizes in prop::collection::vec(prop_oneof![0..5_000_000u64, any::<u64>()], 1..30),
        ) {
            let length = Length::new(4).unwrap();
            let mut counters = Counters::default();
            let mut next = Id(0);
            for size in sizes {
                match counters.grant(length, size) {
                    Some(block) => {
                        prop_assert_eq!(block.start, next);
                        prop_assert!(block.start < block.end && block.end.0 <= length.capacity());
                        next = block.end;
                    }
                    None => prop_assert_eq!(next.0, length.capacity()),
                }
                counters.advance(length, Id(0));
                prop_assert_eq!(counters.next(length), next);
                prop_assert_eq!(counters.next(Length::DEFAULT), Id(0));
            }
        }
    }
}
