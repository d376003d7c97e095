//! Reads one page of the whole cluster's changelog, by a merge over its ranges.
//!
//! The reader does no I/O. Its user sends the [queries](LogReader::queries), each to the range that
//! begins at the given position, and [adds](LogReader::add) the replies, until none is left. The
//! first round learns the ranges' clocks, so a cluster in which nothing has changed is read without
//! a write.

use terse_model::{Interval, Position, WallTime};

use super::{
    page::{LogPage, LogQuery, Logged, Trimmed},
    time::{HybridTime, Place},
};

/// Each range is first asked for twice its share of the page, or this many changes if that is more.
/// Each later round asks for four times as many.
const MIN_SHARE: usize = 16;

/// The rounds for one page. Only a filter that passes few of many changes needs them all.
const MAX_ROUNDS: u32 = 8;

/// One page of the merged changelog.
#[derive(Debug, PartialEq, Eq)]
pub struct ChangesPage<T> {
    pub changes: Vec<Logged<T>>,
    /// Where the next page begins.
    pub next: Place,
    /// The time that the reader aimed for. Unless it was given, no change that was acknowledged
    /// before the read is later.
    pub until: HybridTime,
}

impl<T> ChangesPage<T> {
    /// Whether another page may have changes up to [`Self::until`].
    pub fn has_more(&self) -> bool {
        self.next < Place::end_of(self.until)
    }
}

/// Why the changes after a place cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// Some have been trimmed. All after this place were still there.
    Trimmed(Place),
    /// No range knows the place, so the cluster has lost changes that the reader has seen. The
    /// changes that it has made since follow this place.
    RolledBack(Place),
}

/// What has been read from the part of the ring that one range is taken to own.
struct Stream {
    interval: Interval,
    reached: Place,
    /// The range's clock, once it has replied.
    closed: Option<HybridTime>,
}

/// The state of reading one page.
pub struct LogReader<T> {
    after: Place,
    limit: usize,
    until: Option<HybridTime>,
    not_before: WallTime,
    streams: Vec<Stream>,
    changes: Vec<Logged<T>>,
    /// The latest of the trimmed entries that were wanted.
    missed: Option<Place>,
    /// Whether a range has confirmed that `after` is a place in this changelog.
    is_known: bool,
    rounds: u32,
}

impl<T> LogReader<T> {
    /// `starts` are the first positions of the known ranges, in order. Others are discovered. With a
    /// `limit` of 0, the reader only closes a time, which it returns as [`ChangesPage::until`].
    pub fn new(starts: &[Position], after: Place, limit: usize) -> Self {
        let stream = |(index, first): (usize, &Position)| {
            let last = starts.get(index + 1).map_or(u64::MAX, |next| next.0 - 1);
            let interval = Interval { first: *first, last: Position(last) };
            Stream { interval, reached: after, closed: None }
        };
        let streams = starts.iter().enumerate().map(stream).collect();
        let (not_before, changes) = (WallTime(i64::MIN), Vec::new());
        let (until, missed, is_known) = (None, None, !after.implies_entry());
        Self { after, limit, until, not_before, streams, changes, missed, is_known, rounds: 0 }
    }

    /// Reads no further than a time that an earlier reader has closed.
    pub fn until(self, time: HybridTime) -> Self {
        Self { until: Some(time), ..self }
    }

    /// States that no wanted change was made before `time`, so that older entries may be gone.
    pub fn not_before(self, time: WallTime) -> Self {
        Self { not_before: time, ..self }
    }

    fn latest(&self) -> HybridTime {
        let clocks = self.streams.iter().filter_map(|stream| stream.closed);
        clocks.fold(HybridTime::START, HybridTime::max)
    }

    /// Returns the next round's queries, or none once the page is complete.
    pub fn queries(&mut self) -> Vec<(Position, LogQuery)> {
        if self.streams.iter().all(|stream| stream.closed.is_some()) {
            self.until = self.until.or(Some(self.latest()));
        }
        let close = self.until.unwrap_or(HybridTime::START);
        self.changes.sort_by_key(|it| it.place);
        self.changes.truncate(self.limit);
        let needed = self.needed(close);
        let is_due = |stream: &&Stream| match stream.closed {
            None => true,
            Some(_) if self.until.is_none() || self.missed.is_some() => false,
            Some(closed) if self.limit == 0 => closed < close,
            Some(_) => stream.reached < needed && self.rounds < MAX_ROUNDS,
        };
        let share = (2 * self.limit / self.streams.len()).max(MIN_SHARE);
        let limit = share.saturating_mul(4usize.saturating_pow(self.rounds)).min(self.limit) as u32;
        let query = |it: &Stream| (it.interval.first, LogQuery { after: it.reached, close, limit });
        let queries = self.streams.iter().filter(is_due).map(query).collect();
        self.rounds += u32::from(self.until.is_some() || self.rounds == 0);
        queries
    }

    /// Returns the place up to which every range must be read for a full page.
    fn needed(&self, until: HybridTime) -> Place {
        let last = self.changes.last().filter(|_| self.changes.len() == self.limit);
        last.map_or(Place::end_of(until), |last| last.place.min(Place::end_of(until)))
    }

    pub fn add(&mut self, page: LogPage<T>) {
        let LogPage { interval, changes, reached, closed, trimmed, knows_start } = page;
        let Trimmed { place, at } = trimmed;
        let stream = self.streams.iter_mut().find(|it| it.interval.first == interval.first);
        let stream = stream.expect("a reply comes from the range that was asked");
        if self.limit > 0 && place > stream.reached && at >= self.not_before {
            self.missed = self.missed.max(Some(place));
        }
        self.is_known |= knows_start && stream.reached == self.after;
        // The range has split. Its child may have written anything after the range's last reply.
        let child = (interval.last < stream.interval.last).then(|| Stream {
            interval: Interval { first: Position(interval.last.0 + 1), ..stream.interval },
            reached: stream.reached,
            closed: None,
        });
        *stream = Stream { interval, reached, closed: Some(closed) };
        self.streams.extend(child);
        self.changes.extend(changes);
    }

    pub fn finish(mut self) -> Result<ChangesPage<T>, Gap> {
        let until = self.until.expect("all queries have been answered");
        if let Some(place) = self.missed {
            return Err(Gap::Trimmed(place));
        }
        if self.after.time > self.latest() {
            return Err(Gap::RolledBack(Place::end_of(self.latest())));
        }
        if !self.is_known {
            return Err(Gap::RolledBack(Place::end_of_any(self.after.time)));
        }
        let reached = self.streams.iter().map(|stream| stream.reached);
        let next = reached.fold(self.needed(until), Place::min).max(self.after);
        self.changes.retain(|it| it.place <= next);
        Ok(ChangesPage { changes: self.changes, next, until })
    }
}

#[cfg(test)]
mod tests;
