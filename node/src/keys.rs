//! The layout of the state database. Keys that start with 0 or 1 belong to `terse-raft`.
//!
//! | Key | Value |
//! |---|---|
//! | `c`, position | nothing: a chosen code is here, for building Bloom filters |
//! | `l`, position, domain, code | the [`Record`](terse_model::Record) |
//! | `m`, `d` | the meta group's [`Directory`](terse_model::Directory) |
//! | `m`, `l` | its [`Ledger`](terse_model::Ledger) |
//! | `n`, `i` | this node's [`Identity`](crate::folder::Identity) |
//! | `n`, `c` | the catalog as this node last heard it |
//!
//! Positions are 8 bytes, big-endian, so a range is one span in each space and no key names its
//! range: a split moves nothing. A domain is a LEB128 integer.

use terse_model::{Code, DomainId, Interval, Key, Position};
use terse_raft::Span;

const CHOSEN: u8 = b'c';
const LINKS: u8 = b'l';
const META: u8 = b'm';
pub(crate) const DIRECTORY: &[u8] = b"md";
pub(crate) const LEDGER: &[u8] = b"ml";
pub(crate) const IDENTITY: &[u8] = b"ni";
pub(crate) const ROSTER: &[u8] = b"nc";

fn at(space: u8, position: Position) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(24);
    bytes.push(space);
    bytes.extend(position.0.to_be_bytes());
    bytes
}

fn span(space: u8, interval: Interval) -> Span {
    let next = interval.last.0.checked_add(1);
    at(space, interval.first)..next.map_or(vec![space + 1], |next| at(space, Position(next)))
}

pub(crate) fn link(position: Position, key: &Key) -> Vec<u8> {
    let mut bytes = at(LINKS, position);
    let mut domain = key.domain.0;
    while domain >= 0x80 {
        bytes.push(domain as u8 | 0x80);
        domain >>= 7;
    }
    bytes.push(domain as u8);
    bytes.extend(key.code.as_str().as_bytes());
    bytes
}

/// The inverse of [`link`].
pub(crate) fn key_of(link: &[u8]) -> Option<Key> {
    let rest = link.get(9..)?;
    let (digits, code) = rest.split_at(rest.iter().position(|byte| *byte < 0x80)? + 1);
    let domain = digits.iter().rev().fold(0, |high, byte| high << 7 | u32::from(byte & 0x7f));
    Some(Key { domain: DomainId(domain), code: Code::parse(str::from_utf8(code).ok()?).ok()? })
}

pub(crate) fn link_span(interval: Interval) -> Span {
    span(LINKS, interval)
}

pub(crate) fn chosen(position: Position) -> Vec<u8> {
    at(CHOSEN, position)
}

pub(crate) fn chosen_span(interval: Interval) -> Span {
    span(CHOSEN, interval)
}

pub(crate) fn position_of(key: &[u8]) -> Option<Position> {
    Some(Position(u64::from_be_bytes(*key.get(1..)?.first_chunk()?)))
}

pub(crate) fn range_spans(interval: Interval) -> Vec<Span> {
    vec![span(CHOSEN, interval), span(LINKS, interval)]
}

pub(crate) fn meta_spans() -> Vec<Span> {
    Vec::from([vec![META]..vec![META + 1]])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_key_lies_in_the_spans_of_its_own_range_only(
            position in prop_oneof![any::<u64>(), Just(0), Just(u64::MAX), Just(1 << 63)],
            domain: u32,
            ranges in 1..20u32,
        ) {
            let position = Position(position);
            let key = Key { domain: DomainId(domain), code: Code::parse("é").unwrap() };
            prop_assert_eq!(key_of(&link(position, &key)), Some(key.clone()));
            for stored in [link(position, &key), chosen(position)] {
                prop_assert_eq!(position_of(&stored), Some(position));
                prop_assert!(!meta_spans()[0].contains(&stored));
                for interval in Interval::tiles(ranges) {
                    let inside = range_spans(interval).iter().any(|span| span.contains(&stored));
                    prop_assert_eq!(inside, interval.contains(position));
                }
            }
        }
    }
}
