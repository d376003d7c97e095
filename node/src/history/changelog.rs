//! Writes, reads and trims one range's changelog, which [`terse_protocol::changelog`] explains. A
//! range is named here by its first position, which never changes.

use std::{collections::BTreeSet, ops::ControlFlow};

use serde::{Serialize, de::DeserializeOwned};
use terse_model::{Interval, Position, WallTime};
use terse_protocol::{
    OperationId,
    changelog::{
        HybridTime, LinkChange, LogPage, LogQuery, Logged, Place, RangeClock, Touched, Trimmed,
    },
};
use terse_raft::{Batch, Error, StateRead};
use terse_wire::{codec, planted};

use crate::storage::history_keys::{self as keys, Log};

/// One read, or one command that trims, stops after this many bytes of entries.
const MAX_SCANNED_BYTES: usize = 1 << 20;

/// What each entry counts for besides its value, so that a scan of tiny entries is bounded too.
const ENTRY_OVERHEAD: usize = 64;

/// What one command has changed.
#[derive(Default)]
pub(crate) struct Pending {
    pub links: Vec<LinkChange>,
    pub touched: Vec<Touched>,
}

impl Pending {
    /// Appends an entry to each log that has changes, unless the range keeps no changelog yet.
    pub fn append(self, batch: &mut Batch<'_>, range: Position, clock: &mut RangeClock) {
        if !clock.is_started() || (self.links.is_empty() && self.touched.is_empty()) {
            return;
        }
        let time = clock.tick();
        for operation in operations(&self.links) {
            batch.put(keys::timed(&keys::operation(range, operation), time), &());
        }
        put(batch, keys::timed(&Log::Links.key(range), time), clock.wall, &self.links);
        put(batch, keys::timed(&Log::Touched.key(range), time), clock.wall, &self.touched);
    }
}

fn put(batch: &mut Batch<'_>, key: Vec<u8>, at: WallTime, changes: &[impl Serialize]) {
    if !changes.is_empty() {
        batch.put(key, &(at, changes));
    }
}

fn operations(changes: &[LinkChange]) -> BTreeSet<OperationId> {
    changes.iter().filter_map(|change| change.author.operation).collect()
}

fn trimmed(state: &impl StateRead, log: Log, range: Position) -> Result<Trimmed, Error> {
    Ok(state.get(&log.key(range))?.unwrap_or_default())
}

/// Whether the range has an entry at `time` in either log, or may have trimmed one.
fn knows(state: &impl StateRead, range: Position, time: HybridTime) -> Result<bool, Error> {
    for log in [Log::Links, Log::Touched] {
        let mut is_known = time <= trimmed(state, log, range)?.place.time;
        state.scan(keys::timed_span(&log.key(range), time, time), |_, _| {
            is_known = true;
            Ok(ControlFlow::Break(()))
        })?;
        if is_known {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns an entry's wall time, and the operations that point to it.
fn summarize(log: Log, value: &[u8]) -> Result<(WallTime, BTreeSet<OperationId>), Error> {
    Ok(match log {
        Log::Links => {
            let (at, changes): (_, Vec<LinkChange>) = codec::decode(value)?;
            (at, operations(&changes))
        }
        Log::Touched => (codec::decode::<(_, Vec<Touched>)>(value)?.0, BTreeSet::new()),
    })
}

/// Returns the time up to which one command should trim: that of the last entry written before
/// `cutoff`. An entry that a wrong clock has dated in the future goes with those after it.
pub(crate) fn due(
    state: &impl StateRead,
    log: Log,
    range: Position,
    cutoff: WallTime,
    now: WallTime,
) -> Result<Option<HybridTime>, Error> {
    let (first, mut due, mut bytes) = (trimmed(state, log, range)?.place.time, None, 0);
    state.scan(keys::timed_span(&log.key(range), first, HybridTime(u64::MAX)), |key, value| {
        let (at, _) = summarize(log, value)?;
        if at < cutoff {
            (due, bytes) = (Some(keys::time_of(key)?), bytes + value.len() + ENTRY_OVERHEAD);
        }
        let goes_on = (at < cutoff || at > now + RangeClock::MAX_SKEW) && bytes < MAX_SCANNED_BYTES;
        Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Ok(due)
}

/// Removes the entries up to `last`.
pub(crate) fn trim(
    batch: &mut Batch<'_>,
    log: Log,
    range: Position,
    last: HybridTime,
) -> Result<(), Error> {
    let (mut trimmed, mut doomed) = (trimmed(batch, log, range)?, Vec::new());
    if last <= trimmed.place.time {
        return Ok(());
    }
    batch.scan(keys::timed_span(&log.key(range), trimmed.place.time, last), |key, value| {
        let ((at, operations), time) = (summarize(log, value)?, keys::time_of(key)?);
        doomed.push(key.to_vec());
        doomed.extend(operations.iter().map(|id| keys::timed(&keys::operation(range, *id), time)));
        trimmed = Trimmed { place: Place { time, range, index: u32::MAX }, at };
        Ok(ControlFlow::Continue(()))
    })?;
    doomed.into_iter().for_each(|key| batch.delete(key));
    batch.put(log.key(range), &trimmed);
    Ok(())
}

/// A reader of one log of a range. `state` must hold all entries up to `closed`.
pub(crate) struct Reader<'a, S> {
    pub state: &'a S,
    pub log: Log,
    pub interval: Interval,
    pub closed: HybridTime,
}

impl<S: StateRead> Reader<'_, S> {
    /// Returns the changes that are `wanted`. With `operation`, it looks only at its entries.
    pub fn read<T: DeserializeOwned>(
        &self,
        LogQuery { after, limit, .. }: LogQuery,
        operation: Option<OperationId>,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<LogPage<T>, Error> {
        let Self { state, log, interval, closed } = *self;
        let (range, entries) = (interval.first, log.key(interval.first));
        let trimmed = trimmed(state, log, range)?;
        let (changes, knows_start) = (Vec::new(), knows(state, range, after.time)?);
        let mut page = LogPage { interval, changes, reached: after, closed, trimmed, knows_start };
        if limit == 0 || after.time > closed {
            return Ok(page);
        }
        page.reached = Place::end_of(closed);
        let skips_rest = planted::is_on("changes-skip-rest-of-entry");
        let after = if skips_rest { Place { index: u32::MAX, ..after } } else { after };
        let prefix = operation.map_or(entries.clone(), |id| keys::operation(range, id));
        let (first, mut bytes) = (after.time.max(trimmed.place.time), 0);
        state.scan(keys::timed_span(&prefix, first.min(closed), closed), |key, value| {
            let time = keys::time_of(key)?;
            let (at, changes): (WallTime, Vec<T>) = match operation {
                None => codec::decode(value)?,
                Some(_) => (state.get(&keys::timed(&entries, time))?)
                    .ok_or(Error::Damaged("an operation's entry of the changelog is gone"))?,
            };
            let end = Place { time, range, index: u32::MAX };
            for (change, index) in changes.into_iter().zip(0..) {
                let place = Place { time, range, index };
                if place > after && wanted(&change) {
                    page.changes.push(Logged { place, at, change });
                    if page.changes.len() == limit as usize {
                        page.reached = place;
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            bytes += value.len() + ENTRY_OVERHEAD;
            if bytes >= MAX_SCANNED_BYTES && end > after {
                page.reached = end;
                return Ok(ControlFlow::Break(()));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(page)
    }
}
