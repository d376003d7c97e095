//! Format 1's inbox, which has unsorted chunks for each cell.
//!
//! Its commands must have exactly the effects that they have in release 0.1. It takes batches until
//! every router knows of the upgrade, and is then rolled up as usual, beside the present inbox.

use std::{collections::BTreeMap, ops::ControlFlow, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use terse_model::{Index, Interval, Position, WallTime};
use terse_protocol::{
    clicks::{Cell, Hour, Name, Tally, Unrolled},
    upgrade::clicks,
};
use terse_raft::{Error, StateRead};
use terse_wire::codec;

use crate::{
    clicks::{
        inbox::Inbox,
        rollups::{self, Waiting},
        sequences::{self, LastSequence},
        skip,
    },
    storage::click_keys as keys,
};

/// A cell with this many bytes is rolled up early, since reading a link's clicks scans them all.
const FULL_BYTES: u32 = 256 << 10;
/// So is one with this many chunks: a little more than two busy routers send in the default period.
const FULL_CHUNKS: u32 = 300;

/// One command rolls up this much, give or take a cell, so that writes never wait long behind it.
const ROLLUP_BYTES: u32 = 128 << 10;

/// The least that a cell counts for against `ROLLUP_BYTES`.
const CELL_BYTES: u64 = 256;

/// How much of each cell is sampled to find its hottest links: a few hundred clicks.
const SAMPLE_BYTES: usize = 4 << 10;

/// A schedule carries the leader's clock and limits to the other replicas, inside a command.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub now: WallTime,
    pub period: Duration,
    pub full_bytes: u32,
    pub full_chunks: u32,
    pub rollup_bytes: u32,
}

impl Schedule {
    pub fn new(now: WallTime, period: Duration) -> Self {
        let (full_bytes, full_chunks, rollup_bytes) = (FULL_BYTES, FULL_CHUNKS, ROLLUP_BYTES);
        Self { now, period, full_bytes, full_chunks, rollup_bytes }
    }

    /// Each cell has its own phase in the period, far from its neighbours', so that every range
    /// rolls up at an even pace. After a jump of the clock in either direction, all cells are due.
    fn is_due(self, cell: Cell, since: WallTime) -> bool {
        let period = (WallTime(0) + self.period).0.max(1);
        let phase = (i128::from(period) * i128::from(cell.0.reverse_bits())) >> u16::BITS;
        let round = |time: WallTime| time.0.saturating_add(phase as i64).div_euclid(period);
        round(since) != round(self.now)
    }
}

/// The number and size of one cell's pending chunks, and when the first arrived.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct PendingChunks {
    pub count: u32,
    pub bytes: u64,
    pub since: WallTime,
}

/// The cells of a range that have pending chunks.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct PendingCells(pub BTreeMap<Cell, PendingChunks>);

impl PendingCells {
    pub fn of(state: &impl StateRead, range: Interval) -> Result<Self, Error> {
        Ok(state.get(&keys::pending(range))?.unwrap_or_default())
    }

    /// Returns the cells that one command should roll up, and whether they are all that are due.
    pub fn due(&self, schedule: Schedule) -> (Vec<Cell>, bool) {
        let is_full = |chunks: &PendingChunks| {
            chunks.bytes >= schedule.full_bytes.into() || chunks.count >= schedule.full_chunks
        };
        let full = self.0.iter().filter(|(_, chunks)| is_full(chunks));
        let old =
            self.0.iter().filter(|(cell, it)| !is_full(it) && schedule.is_due(**cell, it.since));
        let mut work = 0;
        let fits = |(_, chunks): &(_, &PendingChunks)| {
            let fits = work < u64::from(schedule.rollup_bytes);
            work += chunks.bytes.max(CELL_BYTES);
            fits
        };
        let cells = full.chain(old).take_while(fits).map(|(cell, _)| *cell).collect();
        (cells, work < u64::from(schedule.rollup_bytes))
    }

    fn bytes(&self) -> u64 {
        self.0.values().map(|chunks| chunks.bytes).sum()
    }

    fn store(&self, inbox: &mut Inbox<'_, '_>, range: Interval) {
        if self.0.is_empty() {
            inbox.batch.delete(keys::pending(range));
        } else {
            inbox.batch.put(keys::pending(range), self);
        }
    }
}

/// A chunk as the inbox stores it: its hour and its entries.
pub(crate) type StoredChunk = (Hour, Bytes);

fn chunks_of(
    state: &impl StateRead,
    range: Interval,
    cell: Cell,
) -> Result<Vec<StoredChunk>, Error> {
    let (start, mut chunks) = (keys::cell_start(range, cell.interval().first), Vec::new());
    state.scan(keys::chunk_span(start, start), |_, value| {
        chunks.push(codec::decode(value)?);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(chunks)
}

/// Stores the range's part of `batch`, unless it is a duplicate, and rolls up what is due.
pub(crate) fn receive(
    inbox: &mut Inbox<'_, '_>,
    batch: Option<clicks::Batch>,
    schedule: Schedule,
    index: Index,
) -> Result<(), Error> {
    let (range, mut pending) = (inbox.range, PendingCells::of(inbox.batch, inbox.range)?);
    if let Some(clicks::Batch { router, number, chunks }) = batch
        && let hour = chunks.iter().map(|chunk| chunk.hour).max().unwrap_or_default()
        && sequences::advance(inbox.batch, range, router, LastSequence { number, index, hour })?
    {
        for chunk in chunks.iter().filter_map(|chunk| chunk.part(range)) {
            let (first, hour) = (chunk.within.first, chunk.hour);
            let entries = chunk.into_entries().inspect_err(skip).unwrap_or_default();
            if !entries.is_empty() {
                let empty = PendingChunks { count: 0, bytes: 0, since: schedule.now };
                let chunks = pending.0.entry(Cell::of(first)).or_insert(empty);
                let key = keys::chunk(keys::cell_start(range, first), chunks.count);
                let bytes = inbox.batch.put(key, &(hour, entries));
                (chunks.count, chunks.bytes) = (chunks.count + 1, chunks.bytes + bytes);
                *inbox.inbox_bytes += bytes;
            }
        }
    }
    let mut tally = None;
    for cell in pending.due(schedule).0 {
        roll_up(inbox, &mut pending, cell, tally.get_or_insert_default())?;
    }
    pending.store(inbox, range);
    Ok(())
}

fn roll_up(
    inbox: &mut Inbox<'_, '_>,
    pending: &mut PendingCells,
    cell: Cell,
    tally: &mut Tally,
) -> Result<(), Error> {
    let Some(size) = pending.0.remove(&cell) else { return Ok(()) };
    let start = keys::cell_start(inbox.range, cell.interval().first);
    let chunks = chunks_of(inbox.batch, inbox.range, cell)?;
    let rolled_up = rollups::roll_up(
        inbox.batch,
        &entries(&chunks, inbox.range),
        tally,
        &mut Default::default(),
    )?;
    rolled_up.store(inbox.batch, start, inbox.bytes, inbox.touched);
    (0..size.count).for_each(|slot| inbox.batch.delete(keys::chunk(start, slot)));
    *inbox.inbox_bytes = inbox.inbox_bytes.saturating_sub(size.bytes);
    Ok(())
}

/// Divides the chunks before `upper` is cut off. Returns the bytes of those in that part.
pub(crate) fn cut_off(inbox: &mut Inbox<'_, '_>, upper: Interval) -> Result<u64, Error> {
    let (cell, mut pending) = (Cell::of(upper.first), PendingCells::of(inbox.batch, inbox.range)?);
    // No chunk may hold entries of both sides.
    if cell.interval().first < upper.first {
        roll_up(inbox, &mut pending, cell, &mut Tally::default())?;
    }
    let given = PendingCells(pending.0.split_off(&cell));
    pending.store(inbox, inbox.range);
    given.store(inbox, upper);
    *inbox.inbox_bytes = inbox.inbox_bytes.saturating_sub(given.bytes());
    Ok(given.bytes())
}

/// Returns the entries of `chunks` that lie in `wanted`.
pub(crate) fn entries(chunks: &[StoredChunk], wanted: Interval) -> Vec<Waiting<'_>> {
    let entries = chunks.iter().flat_map(|(hour, bytes)| clicks::entries(*hour, bytes));
    let waiting = entries.map(|entry| {
        let entry = entry?;
        Ok(Waiting { position: entry.name.position()?, name: entry.name, entry: Box::new(entry) })
    });
    let waiting = waiting.filter_map(|waiting| waiting.inspect_err(skip).ok());
    waiting.filter(|waiting| wanted.contains(waiting.position)).collect()
}

/// Returns the chunks of the cells in `wanted`, which it shortens once it has `max_bytes`.
pub(crate) fn read(
    state: &impl StateRead,
    range: Interval,
    wanted: &mut Interval,
    max_bytes: usize,
) -> Result<Vec<StoredChunk>, Error> {
    let (pending, mut chunks, mut bytes) = (PendingCells::of(state, range)?, Vec::new(), 0);
    for (cell, size) in pending.0.range(Cell::of(wanted.first)..=Cell::of(wanted.last)) {
        chunks.extend(chunks_of(state, range, *cell)?);
        bytes += size.bytes as usize;
        if bytes >= max_bytes {
            wanted.last = wanted.last.min(cell.interval().last);
            break;
        }
    }
    Ok(chunks)
}

/// Calls `count` with the clicks of each entry in the cells of `positions`, which are sorted.
pub(crate) fn count(
    state: &impl StateRead,
    range: Interval,
    positions: &[Position],
    mut count: impl FnMut(Name<'_>, u64),
) -> Result<(), Error> {
    let pending = PendingCells::of(state, range)?;
    let cells = positions.chunk_by(|a, b| Cell::of(*a) == Cell::of(*b)).map(|it| Cell::of(it[0]));
    for cell in cells.filter(|cell| pending.0.contains_key(cell)) {
        for (hour, bytes) in chunks_of(state, range, cell)? {
            clicks::entries(hour, &bytes).flatten().for_each(|it| count(it.name, it.clicks()));
        }
    }
    Ok(())
}

/// Calls `count` with the visits of each entry in every cell's latest chunks.
pub(crate) fn sample(
    state: &impl StateRead,
    range: Interval,
    mut count: impl FnMut(Name<'_>, u64),
) -> Result<(), Error> {
    for (cell, size) in PendingCells::of(state, range)?.0 {
        let (start, mut sampled) = (keys::cell_start(range, cell.interval().first), 0);
        for slot in (0..size.count).rev() {
            let chunk = state.get::<StoredChunk>(&keys::chunk(start, slot))?;
            let (hour, bytes) = chunk.unwrap_or_default();
            let entries = clicks::entries(hour, &bytes).flatten();
            entries.for_each(|entry| count(entry.name, entry.clicks() + entry.bots));
            sampled += bytes.len();
            if sampled >= SAMPLE_BYTES {
                break;
            }
        }
    }
    Ok(())
}
