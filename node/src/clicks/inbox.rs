//! A range's inbox, in which clicks wait until it is worth rewriting their subjects' rollups.
//!
//! The inbox is a buffer tree (Arge, 1995), the structure behind B-epsilon trees. Routers' segments
//! are appended to the [buffers](super::buffer) of level 0. When a buffer is full or old, the
//! leader has it *flushed*: its segments are merged, and divided among the 16 buffers below it.
//! A buffer with few subjects is rolled up instead.
//!
//! So one command does a bounded amount of work, and a full buffer is rolled up only when it has
//! about a kilobyte of clicks for each rollup that it rewrites. A viral link is rolled up from
//! level 0, and a million busy links from level 2, without any setting for either.

use std::time::Duration;

use terse_model::{Index, Interval, Position, WallTime};
use terse_protocol::{
    changelog::Touched,
    clicks::{self, Cell, Merge, Segment, SegmentReader, Tally},
};
use terse_raft::{Batch, Error};
use terse_runtime::Pacer;

use super::{
    buffer::{Buffer, BufferId, Size},
    rollups::{self, Waiting},
    sequences::{self, LastSequence},
    skip,
};
use crate::storage::click_keys;

// Replicas must agree on these limits, so they are part of the format.
/// A flush rolls a buffer up if it has at most this many subjects, or is on the last level.
const MAX_ROLLUP_SUBJECTS: u32 = 512;
/// A buffer of this size is flushed without waiting for the leader's command.
const MAX_BUFFER_BYTES: u64 = 4 << 20;
const MAX_SEGMENT_BYTES: usize = 256 << 10;
/// This many small segments are merged in place, since a read must open each one.
const MAX_UNSETTLED_SEGMENTS: u32 = 16;
const SMALL_SEGMENT_BYTES: u64 = 16 << 10;

/// A merge or a roll-up yields a busy core to visits for this long at most, since the range's writes
/// wait behind it.
const PACED_FOR: Duration = Duration::from_millis(50);

/// A range's inbox, opened for the duration of one command.
pub(crate) struct Inbox<'a, 'b> {
    pub batch: &'a mut Batch<'b>,
    pub range: Interval,
    /// The range's counts of the bytes in its inbox, and of those in its links and rollups.
    pub inbox_bytes: &'a mut u64,
    pub bytes: &'a mut u64,
    /// Collects the rollups that are written, for the changelog.
    pub touched: &'a mut Vec<Touched>,
}

impl Inbox<'_, '_> {
    /// Stores the range's part of `clicks`, unless it has done so before.
    pub fn receive(
        &mut self,
        clicks: clicks::Batch,
        now: WallTime,
        index: Index,
    ) -> Result<(), Error> {
        let latest = clicks.segments.iter().map(|segment| segment.latest).max();
        let hour = latest.unwrap_or_default().hour();
        let sequence = LastSequence { number: clicks.number, index, hour };
        if !sequences::advance(self.batch, self.range, clicks.router, sequence)? {
            return Ok(());
        }
        for segment in clicks.segments {
            let first = BufferId::of(0, segment.within.first, self.range);
            if self.range.covers(segment.within) && segment.within.last <= first.last() {
                self.append(first, &segment, now)?;
            } else {
                for (id, part) in divide(&[segment], 0, self.range) {
                    self.append(id, &part, now)?;
                }
            }
        }
        Ok(())
    }

    /// Moves a buffer's clicks to the next level, or rolls them up.
    pub fn flush(&mut self, id: BufferId) -> Result<(), Error> {
        let buffer = Buffer::read(self.batch, id)?.filter(|_| self.range.contains(id.start));
        let Some(buffer) = buffer else { return Ok(()) };
        let level = id.level + 1;
        let parts = divide(&self.remove(buffer)?, level, self.range);
        let subjects: u32 = parts.iter().map(|(_, part)| part.subjects).sum();
        if subjects <= MAX_ROLLUP_SUBJECTS || level == BufferId::LEVELS {
            return self.roll_up(id, parts.iter().map(|(_, part)| part));
        }
        parts.iter().try_for_each(|(id, part)| self.append(*id, part, buffer.since))
    }

    /// Divides the inbox before `upper` is cut off. Returns the bytes in the buffers of that part.
    pub fn cut_off(&mut self, upper: Interval) -> Result<u64, Error> {
        sequences::share(self.batch, self.range, upper)?;
        let lower = Interval { last: Position(upper.first.0 - 1), ..self.range };
        for id in BufferId::all_of(upper.first, self.range).filter(|id| id.start < upper.first) {
            let Some(buffer) = Buffer::read(self.batch, id)? else { continue };
            let segments = self.remove(buffer)?;
            for (id, part) in
                [lower, upper].into_iter().flat_map(|it| divide(&segments, id.level, it))
            {
                self.put(id, &part, buffer.since)?;
            }
        }
        let given = Buffer::list(self.batch, upper)?.iter().map(|it| it.all.bytes).sum();
        *self.inbox_bytes = self.inbox_bytes.saturating_sub(given);
        Ok(given)
    }

    /// Adds a segment to a buffer, and keeps the buffer within its limits.
    fn append(&mut self, id: BufferId, segment: &Segment, since: WallTime) -> Result<(), Error> {
        let mut buffer = self.put(id, segment, since)?;
        let Buffer { all, settled, .. } = buffer;
        if all.bytes >= MAX_BUFFER_BYTES {
            return self.flush(id);
        }
        let (segments, bytes) = (all.segments - settled.segments, all.bytes - settled.bytes);
        if segments < MAX_UNSETTLED_SEGMENTS {
            return Ok(());
        }
        if bytes < u64::from(segments) * SMALL_SEGMENT_BYTES {
            let unsettled = self.truncate(&mut buffer, settled)?;
            for (_, merged) in divide(&unsettled, id.level, self.range) {
                self.push(&mut buffer, &merged);
            }
        }
        if buffer.all.bytes - settled.bytes >= SMALL_SEGMENT_BYTES {
            buffer.settled = buffer.all;
        }
        self.batch.put(id.key(), &buffer);
        Ok(())
    }

    fn put(&mut self, id: BufferId, segment: &Segment, since: WallTime) -> Result<Buffer, Error> {
        let empty = Buffer { id, all: Size::default(), settled: Size::default(), since };
        let mut buffer = Buffer::read(self.batch, id)?.unwrap_or(empty);
        buffer.since = buffer.since.min(since);
        self.push(&mut buffer, segment);
        self.batch.put(id.key(), &buffer);
        Ok(buffer)
    }

    fn push(&mut self, Buffer { id, all, .. }: &mut Buffer, segment: &Segment) {
        let bytes = self.batch.put(id.segment_key(all.segments), segment);
        *all = Size { segments: all.segments + 1, bytes: all.bytes + bytes };
        *self.inbox_bytes += bytes;
    }

    /// Deletes and returns the segments that follow the first `kept`.
    fn truncate(&mut self, buffer: &mut Buffer, kept: Size) -> Result<Vec<Segment>, Error> {
        let segments = buffer.segments(self.batch, kept.segments)?;
        for slot in kept.segments..buffer.all.segments {
            self.batch.delete(buffer.id.segment_key(slot));
        }
        *self.inbox_bytes = self.inbox_bytes.saturating_sub(buffer.all.bytes - kept.bytes);
        buffer.all = kept;
        Ok(segments)
    }

    fn remove(&mut self, mut buffer: Buffer) -> Result<Vec<Segment>, Error> {
        self.batch.delete(buffer.id.key());
        self.truncate(&mut buffer, Size::default())
    }

    fn roll_up<'s>(
        &mut self,
        id: BufferId,
        segments: impl Iterator<Item = &'s Segment>,
    ) -> Result<(), Error> {
        let readers: Vec<_> = segments.flat_map(SegmentReader::open).collect();
        let waiting: Vec<_> = readers.iter().flat_map(Waiting::all_in).collect();
        let (mut tally, mut pacer) = (Tally::default(), Pacer::new(PACED_FOR));
        for of_cell in waiting.chunk_by(|a, b| Cell::of(a.position) == Cell::of(b.position)) {
            let cell_start = click_keys::cell_start(self.range, of_cell[0].position);
            let mut rolled_up = rollups::roll_up(self.batch, of_cell, &mut tally, &mut pacer)?;
            if id.level > BufferId::CELL_LEVEL {
                let own = Interval { first: id.start, last: id.last() };
                rolled_up.keep_hottest_outside(own, self.batch, cell_start)?;
            }
            rolled_up.store(self.batch, cell_start, self.bytes, self.touched);
        }
        Ok(())
    }
}

/// Merges the rows that lie in `range`, and returns them as segments for the buffers of `level`.
fn divide(segments: &[Segment], level: u8, range: Interval) -> Vec<(BufferId, Segment)> {
    let (mut merge, mut parts) =
        (Merge::new(segments, range).paced(Pacer::new(PACED_FOR)), Vec::new());
    while let Some(position) = merge.position() {
        let id = BufferId::of(level, position, range);
        parts.extend(merge.take(id.last(), MAX_SEGMENT_BYTES).map(|part| (id, part)));
    }
    merge.check().unwrap_or_else(|error| skip(&error));
    parts
}
