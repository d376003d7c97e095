//! The keys of clicks. A cell's *start* is its first position within the range.
//!
//! | Key | Value |
//! |---|---|
//! | `u`, position, a name's length and bytes | the subject's head (latest) `Rollup` |
//! | the same, and a day in 2 bytes | the rollup of an earlier day |
//! | `v`, cell start, a 4-byte slot | a chunk in format 1's inbox: its hour and entries |
//! | `w`, cell start | the cell's hottest links when it was last rolled up |
//! | `x`, the range's first position | the `PendingCells` of format 1's inbox |
//! | the same, and a router's ID | that router's `LastSequence` |
//! | `y`, a buffer's start, its level | a `Buffer` of the inbox |
//! | `z`, a buffer's start, its level, a 4-byte slot | a `Segment` in that buffer |

use terse_model::{Interval, Position, RouterId};
use terse_protocol::{
    clicks::{Cell, Day, Name},
    varint::{push_number, read_number},
};
use terse_raft::{Error, KeyRange};

use crate::storage::key_parts::{at, span};

const ROLLUPS: u8 = b'u';
const CHUNKS: u8 = b'v';
const HOTTEST: u8 = b'w';
const RANGES: u8 = b'x';
const BUFFERS: u8 = b'y';
const SEGMENTS: u8 = b'z';
pub(crate) const SPACES: [u8; 6] = [ROLLUPS, CHUNKS, HOTTEST, RANGES, BUFFERS, SEGMENTS];

pub(crate) fn head(position: Position, name: Name<'_>) -> Vec<u8> {
    let mut bytes = at(ROLLUPS, position);
    push_number(&mut bytes, name.0.len() as u64);
    bytes.extend_from_slice(name.0);
    bytes
}

pub(crate) fn day(head: &[u8], day: Day) -> Vec<u8> {
    [head, &day.0.to_be_bytes()].concat()
}

/// Returns the span of a subject's earlier rollups, from day `first` to day `last`.
pub(crate) fn days(head: &[u8], first: Day, last: Day) -> KeyRange {
    day(head, first)..[day(head, last), vec![0]].concat()
}

pub(crate) fn name_of(rollup: &[u8]) -> Result<Name<'_>, Error> {
    let read = || {
        let mut rest = rollup.get(1 + size_of::<Position>()..)?;
        let length = read_number(&mut rest)?;
        rest.get(..length as usize).map(Name)
    };
    read().ok_or(Error::Damaged("a rollup's key is malformed"))
}

pub(crate) fn rollup_span(interval: Interval) -> KeyRange {
    span(ROLLUPS, interval)
}

/// Returns the start of the cell that holds `position`, which must lie in `range`.
pub(crate) fn cell_start(range: Interval, position: Position) -> Position {
    Cell::of(position).interval().first.max(range.first)
}

pub(crate) fn chunk(cell_start: Position, slot: u32) -> Vec<u8> {
    [at(CHUNKS, cell_start), slot.to_be_bytes().into()].concat()
}

pub(crate) fn chunk_span(first: Position, last: Position) -> KeyRange {
    span(CHUNKS, Interval { first, last })
}

pub(crate) fn hottest(cell_start: Position) -> Vec<u8> {
    at(HOTTEST, cell_start)
}

pub(crate) fn hottest_span(range: Interval) -> KeyRange {
    span(HOTTEST, range)
}

pub(crate) fn buffer(start: Position, level: u8) -> Vec<u8> {
    [at(BUFFERS, start), vec![level]].concat()
}

pub(crate) fn buffer_span(interval: Interval) -> KeyRange {
    span(BUFFERS, interval)
}

pub(crate) fn segment(start: Position, level: u8, slot: u32) -> Vec<u8> {
    [at(SEGMENTS, start), vec![level], slot.to_be_bytes().into()].concat()
}

pub(crate) fn pending(range: Interval) -> Vec<u8> {
    at(RANGES, range.first)
}

pub(crate) fn sequence(range: Interval, router: RouterId) -> Vec<u8> {
    [pending(range), router.0.to_be_bytes().into()].concat()
}

pub(crate) fn sequence_span(range: Interval) -> KeyRange {
    sequence(range, RouterId(0))..[sequence(range, RouterId(u64::MAX)), vec![0]].concat()
}
