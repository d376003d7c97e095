//! Counts each owner's links, for quotas.
//!
//! A range keeps a counter for each owner under its own first position. A split leaves the counters
//! with the lower half, and the upper half begins at zero and may go below it. So no counter alone
//! means anything, but their sum over all ranges is exact, and a split need not read a link.
//!
//! Links from before cluster version 2 are counted in the background, in the order of their
//! positions. A write changes a counter only at a position that this has passed. A recovery may lose
//! counters without their links, or the reverse, so all ranges count anew in each era.

use std::ops::ControlFlow;

use terse_model::{Interval, Key, OwnerId, Position};
use terse_protocol::Record;
use terse_raft::{Error, StateRead};
use terse_wire::codec;

use super::execution::Execution;
use crate::storage::keys;

/// One command counts this many records, which takes a few milliseconds.
const RECORDS_AT_ONCE: usize = 4096;

fn owner(record: &Record) -> Option<OwnerId> {
    record.link().map(|link| link.owner)
}

impl Execution<'_, '_> {
    pub(super) fn count_write(&mut self, key: &Key, former: Option<&Record>, record: &Record) {
        let (from, to) = (former.and_then(owner), owner(record));
        if from != to && Some(key.position()) <= self.summary.counted_to {
            from.into_iter().for_each(|owner| *self.link_counts.entry(owner).or_default() -= 1);
            to.into_iter().for_each(|owner| *self.link_counts.entry(owner).or_default() += 1);
        }
    }

    /// Counts the next links that are not counted yet.
    pub(super) fn count_links(&mut self, era: u32) -> Result<(), Error> {
        if self.summary.is_counted(era) {
            return Ok(());
        }
        if self.summary.counted_in_era < era {
            self.forget_link_counts()?;
            self.summary.counted_in_era = era;
        }
        let Interval { first, mut last } = self.summary.interval;
        let first = self.summary.counted_to.map_or(first, |to| first.max(Position(to.0 + 1)));
        let (deltas, mut records) = (&mut self.link_counts, 0);
        self.batch.scan(keys::link_span(Interval { first, last }), |key, value| {
            let position = keys::position_of(key).ok_or(Error::Damaged("a key is too short"))?;
            if position > last {
                return Ok(ControlFlow::Break(()));
            }
            owner(&codec::decode(value)?).into_iter().for_each(|owner| {
                *deltas.entry(owner).or_default() += 1;
            });
            records += 1;
            if records == RECORDS_AT_ONCE {
                last = position;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.summary.counted_to = Some(last);
        Ok(())
    }

    fn forget_link_counts(&mut self) -> Result<(), Error> {
        let key = |owner| keys::link_count(self.summary.interval.first, OwnerId(owner));
        let mut stored = Vec::new();
        self.batch.scan(key(0)..key(u32::MAX), |key, _| {
            stored.push(key.to_vec());
            Ok(ControlFlow::Continue(()))
        })?;
        stored.into_iter().for_each(|key| self.batch.delete(key));
        self.link_counts.clear();
        self.summary.counted_to = None;
        Ok(())
    }

    pub(super) fn store_link_counts(&mut self) -> Result<(), Error> {
        for (owner, delta) in std::mem::take(&mut self.link_counts) {
            let key = keys::link_count(self.summary.interval.first, owner);
            match self.batch.get::<i64>(&key)?.unwrap_or(0) + delta {
                0 => self.batch.delete(key),
                count => _ = self.batch.put(key, &count),
            }
        }
        Ok(())
    }
}
