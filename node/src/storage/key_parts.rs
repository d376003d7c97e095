//! The parts from which the keys of all of a range's spaces are made.

use terse_model::{Code, DomainId, Interval, Key, Position};
use terse_protocol::varint::{push_number, read_number};
use terse_raft::KeyRange;

/// Returns the first key of `position` in the key space that starts with the byte `space`.
pub(crate) fn at(space: u8, position: Position) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(24);
    bytes.push(space);
    bytes.extend(position.0.to_be_bytes());
    bytes
}

/// Returns the keys of `interval` in one key space.
pub(crate) fn span(space: u8, interval: Interval) -> KeyRange {
    let next = interval.last.0.checked_add(1);
    at(space, interval.first)..next.map_or(vec![space + 1], |next| at(space, Position(next)))
}

pub(crate) fn push_key(bytes: &mut Vec<u8>, key: &Key) {
    push_number(bytes, key.domain.0.into());
    bytes.extend(key.code.as_str().as_bytes());
}

/// The inverse of [`push_key`].
pub(crate) fn read_key(mut bytes: &[u8]) -> Option<Key> {
    let domain = DomainId(read_number(&mut bytes)?.try_into().ok()?);
    Some(Key { domain, code: Code::parse(str::from_utf8(bytes).ok()?).ok()? })
}
