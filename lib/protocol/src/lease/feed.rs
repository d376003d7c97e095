//! A group's recent changes, in log order. Every replica keeps them, so that routers keep their
//! caches through an election.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use terse_format::{Field, Variant};

use crate::{Block, Directory, GroupRecord, Node};
use terse_model::{
    Id, Index, Key, KeyHash, Length, MonotonicTime, NodeId, Position, RuleChange,
    registry::{self, RegistryChange, RegistryUpdate, upgrade::InlineChange},
};

/// The most changes kept for routers that are behind. That is at most a few megabytes, and several
/// seconds of the heaviest load on one range.
const MAX_CHANGES: usize = 16_384;

/// A router that lacks a change older than this gets no lease. Otherwise a router that can send but
/// not receive would delay every write by a whole lease, indefinitely.
const MAX_LAG: Duration = Duration::from_secs(1);

/// A change is an event that can make something that a router has cached out of date.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// The key's record was replaced, so a cached copy is wrong.
    Replaced(Key),
    /// A chosen code was created, so a filter that lacks it is wrong.
    Chosen(Position),
    /// A block was granted, so the IDs from `start` up to `end` may name links.
    Granted {
        length: Length,
        end: Id,
        #[serde(with = "Field::<2>")]
        start: Id,
    },
    /// A node has joined, or has a new address.
    NodeUpdated(Node),
    NodeRemoved(NodeId),
    /// A group is new, or has another interval or other replicas.
    RangeUpdated(GroupRecord),
    /// A recovery has rebuilt the directory, or the cluster version has risen.
    DirectoryReplaced(Box<Directory>),
    /// Takes the place of [`Self::RegistryUpdated`] while the cluster's version is 1.
    InlineRegistryChanged(InlineChange),
    RuleChanged(RuleChange),
    #[serde(with = "Variant::<2>")]
    RegistryUpdated(RegistryUpdate),
}

impl Change {
    /// Returns what it counts for in the size of a feed.
    fn weight(&self) -> usize {
        match self {
            Self::RegistryUpdated(update) => update.changes.len().max(1),
            _ => 1,
        }
    }

    pub fn revoked_keys(&self) -> Vec<KeyHash> {
        let revoked = |change: &RegistryChange| match change {
            RegistryChange::Remove(registry::Entry::Key(key)) => Some(key.hash),
            _ => None,
        };
        match self {
            Self::InlineRegistryChanged(InlineChange::Revoked(hash)) => vec![*hash],
            Self::RegistryUpdated(update) => update.changes.iter().filter_map(revoked).collect(),
            _ => Vec::new(),
        }
    }

    pub fn granted(length: Length, Block { start, end }: Block) -> Self {
        Self::Granted { length, start, end }
    }
}

/// An entry of the feed holds the changes that one log entry made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The index of the feed's entry before this one.
    pub previous: Index,
    pub index: Index,
    pub changes: Arc<[Change]>,
}

/// A feed is a bounded queue of one group's latest changes.
#[derive(Debug)]
pub struct Feed {
    entries: VecDeque<(Entry, MonotonicTime)>,
    changes: usize,
    head: Index,
}

impl Feed {
    /// Returns an empty feed, for a replica whose last change was at `head`.
    pub fn starting_at(head: Index) -> Self {
        Self { entries: VecDeque::new(), changes: 0, head }
    }

    /// Returns the feed index of a router that has every change.
    pub fn head(&self) -> Index {
        self.head
    }

    pub fn append(&mut self, index: Index, changes: Vec<Change>, now: MonotonicTime) -> Entry {
        assert!(index > self.head, "the feed must follow the log");
        let entry = Entry { previous: self.head, index, changes: changes.into() };
        self.head = index;
        self.changes += entry.changes.iter().map(Change::weight).sum::<usize>();
        self.entries.push_back((entry.clone(), now));
        while self.changes > MAX_CHANGES
            && let Some((dropped, _)) = self.entries.pop_front()
        {
            self.changes -= dropped.changes.iter().map(Change::weight).sum::<usize>();
        }
        entry
    }

    /// Returns the entries after `feed_index`, or `None` if some of them have been dropped.
    pub fn after(&self, feed_index: Index) -> Option<Vec<Entry>> {
        let first = self.first_after(feed_index)?;
        Some(self.entries.range(first..).map(|(entry, _)| entry.clone()).collect())
    }

    /// Whether a router at `feed_index` is close enough to be given a lease.
    pub fn is_near(&self, feed_index: Index, now: MonotonicTime) -> bool {
        self.first_after(feed_index).is_some_and(|first| {
            self.entries.get(first).is_none_or(|(_, applied)| now.since(*applied) <= MAX_LAG)
        })
    }

    fn first_after(&self, feed_index: Index) -> Option<usize> {
        let reaches = self.entries.front().map_or(self.head, |(entry, _)| entry.previous);
        (reaches <= feed_index)
            .then(|| self.entries.partition_point(|(entry, _)| entry.index <= feed_index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgets_the_oldest_changes_and_says_so() {
        let half = || vec![Change::Chosen(Position(0)); MAX_CHANGES / 2];
        let mut feed = Feed::starting_at(Index(5));
        for index in [7, 9, 11] {
            feed.append(Index(index), half(), MonotonicTime(0));
        }
        let after = |feed_index| {
            let entries = feed.after(Index(feed_index))?;
            Some(entries.iter().map(|e| (e.previous.0, e.index.0)).collect::<Vec<_>>())
        };
        assert_eq!(after(5), None);
        assert_eq!(after(7), Some(vec![(7, 9), (9, 11)]));
        assert_eq!(after(11), Some(vec![]));
        assert!(!feed.is_near(Index(5), MonotonicTime(0)));
    }
}
