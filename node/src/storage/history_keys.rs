//! The keys of past versions and of the changelog. Numbers are big-endian.
//!
//! | Key | Value |
//! |---|---|
//! | `h`, the range's first position, `l`, an 8-byte time | an entry of `LinkChange`s |
//! | the same with `t` | an entry of `Touched` |
//! | `h`, the range's first position, `l` or `t` | that log's `Trimmed` |
//! | `h`, the range's first position, `o`, an operation, a time | nothing: that entry has its changes |
//! | `p`, position, domain, code, a zero, an 8-byte version | a `PastVersion` |

use serde::{Deserialize, Serialize};
use terse_model::{Key, Position, Version};
use terse_protocol::{OperationId, changelog::HybridTime};
use terse_raft::{Error, KeyRange};

use super::key_parts::{at, push_key, read_key};

pub(super) const CHANGELOG: u8 = b'h';
pub(super) const PAST: u8 = b'p';
const OPERATIONS: u8 = b'o';

/// A range's changelog has two logs with one clock, so that users need not read past clicks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Log {
    Links,
    Touched,
}

impl Log {
    /// Returns the key of its `Trimmed`, which is also the prefix of its entries.
    pub fn key(self, range: Position) -> Vec<u8> {
        let mut bytes = at(CHANGELOG, range);
        bytes.push(if self == Self::Links { b'l' } else { b't' });
        bytes
    }
}

/// Returns the prefix of the keys that point to an operation's entries.
pub(crate) fn operation(range: Position, id: OperationId) -> Vec<u8> {
    [&at(CHANGELOG, range)[..], &[OPERATIONS], &id.to_bytes()].concat()
}

pub(crate) fn timed(prefix: &[u8], time: HybridTime) -> Vec<u8> {
    [prefix, &time.0.to_be_bytes()].concat()
}

/// Returns the keys under `prefix` whose times are from `first` to `last`.
pub(crate) fn timed_span(prefix: &[u8], first: HybridTime, last: HybridTime) -> KeyRange {
    timed(prefix, first)..[timed(prefix, last), vec![0]].concat()
}

pub(crate) fn time_of(key: &[u8]) -> Result<HybridTime, Error> {
    let time = key.last_chunk().ok_or(Error::Damaged("a key of the changelog is too short"))?;
    Ok(HybridTime(u64::from_be_bytes(*time)))
}

pub(crate) fn past(key: &Key, version: Version) -> Vec<u8> {
    let mut bytes = at(PAST, key.position());
    push_key(&mut bytes, key);
    bytes.push(0);
    bytes.extend(version.0.to_be_bytes());
    bytes
}

/// Returns the key of the link whose past version is stored under `past`.
pub(super) fn key_of(past: &[u8]) -> Option<Key> {
    let rest = past.strip_prefix(&[PAST])?.get(size_of::<Position>()..)?;
    read_key(rest.get(..rest.len().checked_sub(1 + size_of::<Version>())?)?)
}
