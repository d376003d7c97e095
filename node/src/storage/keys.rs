//! The layout of the state database. Keys that start with 0 or 1 belong to `terse-raft`.
//!
//! | Key | Value |
//! |---|---|
//! | `a`, position, 8 bytes | a claim, as an [`AuxRecord`](terse_protocol::AuxRecord) |
//! | `c`, position | nothing: a chosen code is here, for building Bloom filters |
//! | `e`, position, 8 bytes | a session, as an aux record |
//! | `g`, position, 8 bytes | the last use of an API key, as an aux record |
//! | `h` or `p`, position, … | [the changelog and past versions](super::history_keys) |
//! | `i`, … | nothing: this node's [index](super::index) |
//! | `k`, position, 8 bytes | the state of a webhook, as an aux record |
//! | `l`, position, domain, code | the [`Record`](terse_protocol::Record) |
//! | `m`, `a`, 8 bytes | an [`AuditEntry`](terse_protocol::audit::AuditEntry) of the meta group |
//! | `m`, `c` | the meta group's cipher key and counters |
//! | `m`, `d` | its [`Directory`](terse_protocol::Directory) |
//! | `m`, `g` | its [`Registry`](terse_model::Registry), while that is inline |
//! | `m`, `h` or `s` | its [separate registry](super::registry) |
//! | `m`, `r`, pattern | a [`RuleAction`](terse_model::RuleAction) |
//! | `n`, `i` | this node's [`Identity`](super::Identity) |
//! | `n`, `c` | the catalog as this node last heard it |
//! | `n`, `h` or `g` | that catalog's separate registry |
//! | `n`, `r`, 4 bytes | some rules, while the meta group is recovered |
//! | `n`, `s` | a count of requests to sweep the index, while one is due |
//! | `o`, a range's first position, owner | what the range adds to the number of the owner's links |
//! | `r` or `s`, position, 8 bytes | a report, or a link that awaits its scan, as an aux record |
//! | `u` to `z`, position, … | [clicks](super::click_keys) |
//!
//! Positions are 8 bytes, big-endian, so a range is one span in each space and no key names its
//! range: a split moves nothing. A domain is a LEB128 integer.

use serde::Serialize;
use terse_model::{Interval, Key, OwnerId, Pattern, Position};
use terse_protocol::{AuxId, AuxKind, Item};
use terse_raft::{Error, KeyRange};
use terse_wire::codec;

use super::{
    click_keys,
    history_keys::{self, CHANGELOG, PAST},
    key_parts::{at, push_key, read_key, span},
};

const CHOSEN: u8 = b'c';
const LINKS: u8 = b'l';
const META: u8 = b'm';
const LINK_COUNTS: u8 = b'o';
pub(crate) const AUDIT: &[u8] = b"ma";
pub(crate) const DIRECTORY: &[u8] = b"md";
pub(crate) const COUNTERS: &[u8] = b"mc";
pub(crate) const REGISTRY: &[u8] = b"mg";
const RULES: &[u8] = b"mr";
pub(crate) const IDENTITY: &[u8] = b"ni";
pub(crate) const LOCAL_CATALOG: &[u8] = b"nc";
pub(crate) const SAVED_RULES: &[u8] = b"nr";
pub(crate) const SWEEP_REQUESTS: &[u8] = b"ns";

/// Returns what a key and its value add to a range's count of bytes.
pub(crate) fn stored_bytes(key: &[u8], value: &impl Serialize) -> u64 {
    (key.len() + codec::size(value)) as u64
}

pub(crate) fn link(position: Position, key: &Key) -> Vec<u8> {
    let mut bytes = at(LINKS, position);
    push_key(&mut bytes, key);
    bytes
}

/// The inverse of [`link`].
pub(crate) fn key_of(link: &[u8]) -> Option<Key> {
    read_key(link.strip_prefix(&[LINKS])?.get(8..)?)
}

pub(crate) fn link_span(interval: Interval) -> KeyRange {
    span(LINKS, interval)
}

pub(crate) fn link_count(range: Position, owner: OwnerId) -> Vec<u8> {
    let mut bytes = at(LINK_COUNTS, range);
    bytes.extend(owner.0.to_be_bytes());
    bytes
}

fn aux_space(kind: AuxKind) -> u8 {
    match kind {
        AuxKind::Claim => b'a',
        AuxKind::Report => b'r',
        AuxKind::Scan => b's',
        AuxKind::Webhook(()) => b'k',
        AuxKind::Session(()) => b'e',
        AuxKind::KeyUse(()) => b'g',
    }
}

pub(crate) fn aux(id: AuxId) -> Vec<u8> {
    let mut bytes = at(aux_space(id.kind), id.position);
    bytes.extend(id.rest.to_be_bytes());
    bytes
}

/// The inverse of [`aux`].
pub(crate) fn aux_id(aux: &[u8]) -> Option<AuxId> {
    let kind = AuxKind::ALL.into_iter().find(|kind| aux.first() == Some(&aux_space(*kind)))?;
    let rest = u64::from_be_bytes(aux.get(9..)?.try_into().ok()?);
    Some(AuxId { kind, position: position_of(aux)?, rest })
}

pub(crate) fn aux_span(kind: AuxKind, interval: Interval) -> KeyRange {
    span(aux_space(kind), interval)
}

/// Decodes a key and value of a range. Returns `None` unless they are a link, a past version or an
/// aux record.
pub(crate) fn item(key: &[u8], value: &[u8]) -> Result<Option<Item>, Error> {
    Ok(match (key.first(), aux_id(key)) {
        (Some(space), _) if click_keys::SPACES.contains(space) => None,
        (Some(&(CHOSEN | CHANGELOG | LINK_COUNTS)), _) => None,
        (Some(&PAST), _) => {
            let key = history_keys::key_of(key);
            let key = key.ok_or(Error::Damaged("a past version's key is malformed"))?;
            Some(Item::PastVersion((key, codec::decode(value)?)))
        }
        (_, Some(id)) => Some(Item::AuxRecord(id, codec::decode(value)?)),
        _ => {
            let key = key_of(key).ok_or(Error::Damaged("a link's key is malformed"))?;
            Some(Item::Record(key, codec::decode(value)?))
        }
    })
}

pub(crate) fn rule(pattern: &Pattern) -> Vec<u8> {
    [RULES, pattern.as_str().as_bytes()].concat()
}

/// The inverse of [`rule`].
pub(crate) fn pattern_of(rule: &[u8]) -> Option<Pattern> {
    Some(Pattern::from_stored(str::from_utf8(rule.strip_prefix(RULES)?).ok()?))
}

pub(crate) fn rule_span(after: Option<&Pattern>) -> KeyRange {
    let start = after.map_or(RULES.to_vec(), |pattern| [rule(pattern), vec![0]].concat());
    start..[RULES, &[0xff]].concat()
}

pub(crate) fn chosen(position: Position) -> Vec<u8> {
    at(CHOSEN, position)
}

pub(crate) fn chosen_span(interval: Interval) -> KeyRange {
    span(CHOSEN, interval)
}

pub(crate) fn position_of(key: &[u8]) -> Option<Position> {
    Some(Position(u64::from_be_bytes(*key.get(1..)?.first_chunk()?)))
}

/// Returns the spans that hold the links, past versions and aux records of `interval`.
pub(crate) fn item_spans(interval: Interval) -> impl Iterator<Item = KeyRange> {
    [LINKS, PAST]
        .into_iter()
        .chain(AuxKind::ALL.map(aux_space))
        .map(move |space| span(space, interval))
}

/// Returns all spans that a range with this interval owns, in key order.
pub(crate) fn range_spans(interval: Interval) -> Vec<KeyRange> {
    let others = click_keys::SPACES
        .into_iter()
        .chain([CHOSEN, CHANGELOG, LINK_COUNTS])
        .map(|space| span(space, interval));
    let mut key_ranges: Vec<_> = item_spans(interval).chain(others).collect();
    key_ranges.sort_by_key(|span| span.start[0]);
    key_ranges
}

pub(crate) fn meta_spans() -> Vec<KeyRange> {
    Vec::from([vec![META]..vec![META + 1]])
}

#[cfg(test)]
mod tests {
    use terse_model::{Code, DomainId};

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
            let ids = AuxKind::ALL.map(|kind| AuxId { kind, position, rest: domain.into() });
            prop_assert_eq!(ids.map(|id| aux_id(&aux(id))), ids.map(Some));
            for stored in ids.map(aux).into_iter().chain([link(position, &key), chosen(position)]) {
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
