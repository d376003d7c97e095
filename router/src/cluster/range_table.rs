//! The ranges that this router knows of.
//!
//! A range keeps its first position for life, so a position is taken to belong to the last range
//! that begins at or before it. Just after a split that may be wrong. Then the range's lease does
//! not cover the position and its replicas refuse it, until the child has been found.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use terse_model::Position;
use terse_protocol::{Epoch, GroupRecord, RangeMap};
use tokio::sync::Notify;

use super::Group;

/// The routing table from positions on the ring to ranges.
pub(crate) struct RangeTable {
    /// The ranges in ring order. Readers take no lock, so cores do not contend.
    ranges: ArcSwap<Vec<Arc<Group>>>,
    /// The era, or count of recoveries, that the ranges are from. It is locked while they change.
    era: Mutex<u32>,
    /// Signals that a range has shrunk or been added, so that part of the ring may be uncovered.
    pub(super) may_have_gap: Notify,
}

fn era(map: &RangeMap) -> u32 {
    map.ranges()[0].epoch.era
}

fn groups(map: &RangeMap) -> Arc<Vec<Arc<Group>>> {
    Arc::new(map.ranges().iter().map(|range| Arc::new(Group::new(range))).collect())
}

/// How many ranges begin at or before `position`.
fn count_at_or_before(ranges: &[Arc<Group>], position: Position) -> usize {
    ranges.partition_point(|range| range.first <= position)
}

impl RangeTable {
    pub(super) fn new(map: &RangeMap) -> Self {
        Self { ranges: groups(map).into(), era: era(map).into(), may_have_gap: Notify::new() }
    }

    pub(super) fn era(&self) -> u32 {
        *self.era.lock()
    }

    pub fn all(&self) -> Arc<Vec<Arc<Group>>> {
        self.ranges.load_full()
    }

    /// Calls `look` with the range of `position`, without touching a shared reference count.
    pub fn with<T>(&self, position: Position, look: impl FnOnce(&Arc<Group>) -> T) -> T {
        let ranges = self.ranges.load();
        look(&ranges[count_at_or_before(&ranges, position) - 1])
    }

    pub fn get(&self, position: Position) -> Arc<Group> {
        self.with(position, Arc::clone)
    }

    /// Whether `position` is now known to belong to a range other than `range`.
    pub fn belongs_elsewhere(&self, position: Position, range: &Arc<Group>) -> bool {
        self.with(position, |current| !Arc::ptr_eq(current, range))
    }

    /// Returns the group that `update` describes, or `None` if the update is from another era.
    pub(super) fn find_or_add(&self, update: &GroupRecord) -> Option<Arc<Group>> {
        let era = self.era.lock();
        if update.epoch != Epoch::default() && update.epoch.era != *era {
            return None;
        }
        let ranges = self.all();
        let place = count_at_or_before(&ranges, update.interval.first);
        let before = &ranges[place - 1];
        if before.first == update.interval.first {
            return (before.id == update.id).then(|| before.clone());
        }
        let (mut ranges, group) = (Vec::clone(&ranges), Arc::new(Group::new(update)));
        ranges.insert(place, group.clone());
        self.ranges.store(Arc::new(ranges));
        self.may_have_gap.notify_one();
        Some(group)
    }

    /// A recovery can undo a split, so nothing from before it is kept.
    pub(super) fn reset_if_recovered(&self, map: &RangeMap) {
        let mut known = self.era.lock();
        if *known < era(map) {
            *known = era(map);
            self.ranges.store(groups(map));
        }
    }

    /// Requests a search for the owner of `position`, which works even if `range` has no leader.
    pub(super) fn locate_owner(&self, range: &Group, position: Position) {
        *range.rejected_position.lock() = Some(position);
        self.may_have_gap.notify_one();
    }

    /// Returns each range that has lost positions to an unknown child, with one such position.
    pub(super) fn gaps(&self) -> Vec<(Arc<Group>, Position)> {
        let gap = |range: &Arc<Group>| {
            let next = range.lease.interval().last.0.checked_add(1).map(Position);
            let mut given_up = next.into_iter().chain(range.rejected_position.lock().take());
            Some((
                range.clone(),
                given_up.find(|position| !self.belongs_elsewhere(*position, range))?,
            ))
        };
        self.all().iter().filter_map(gap).collect()
    }
}

#[cfg(test)]
mod tests {
    use terse_model::{GroupId, Interval, NodeId};
    use terse_protocol::ReplicaId;

    use super::*;

    fn range(id: u64, first: u64, last: u64, era: u32) -> GroupRecord {
        GroupRecord {
            id: GroupId(id),
            interval: Interval { first: Position(first), last: Position(last) },
            epoch: Epoch { era, count: 1 },
            replicas: vec![ReplicaId { node: NodeId(1), serial: 0 }],
        }
    }

    #[test]
    fn a_child_is_looked_for_before_any_leader_has_told_of_the_split() {
        let map = RangeTable::new(&RangeMap::try_from(vec![range(1, 0, u64::MAX, 0)]).unwrap());
        let gaps = || map.gaps().into_iter().map(|(_, position)| position.0).collect::<Vec<_>>();
        let parent = map.get(Position(150));
        map.locate_owner(&parent, Position(150));
        assert_eq!([gaps(), gaps()], [vec![150], vec![]]);

        map.find_or_add(&range(2, 100, u64::MAX, 0)).unwrap();
        map.locate_owner(&parent, Position(150));
        assert!(gaps().is_empty());
    }

    #[test]
    fn children_are_found_in_any_order_and_forgotten_in_a_recovery() {
        let complete = |era| RangeMap::try_from(vec![range(1, 0, u64::MAX, era)]).unwrap();
        let map = RangeTable::new(&complete(0));
        let owners = || [0, 100, 200].map(|position| map.get(Position(position)).id.0);
        let gaps = || map.gaps().into_iter().map(|(_, position)| position.0).collect::<Vec<_>>();

        map.find_or_add(&range(3, 100, 199, 0)).unwrap();
        assert_eq!((owners(), gaps()), ([1, 3, 3], vec![200]));
        map.find_or_add(&range(2, 200, u64::MAX, 0)).unwrap();
        assert_eq!((owners(), gaps()), ([1, 3, 2], vec![]));

        map.reset_if_recovered(&complete(0));
        assert_eq!(owners(), [1, 3, 2]);
        map.reset_if_recovered(&complete(1));
        assert!(map.find_or_add(&range(3, 100, 199, 0)).is_none());
        assert_eq!(owners(), [1, 1, 1]);
    }
}
