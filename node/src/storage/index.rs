//! The secondary index. One index covers all ranges on this node, so a list costs one seek per node
//! instead of one per range, and a split moves no entries.
//!
//! | Key | Finds |
//! |---|---|
//! | `id`, owner, age of the deletion, domain, code | an owner's deleted links that are still kept |
//! | `io`, owner, age, domain, code | an owner's links, newest first |
//! | `it`, owner, hash of a tag, age, domain, code | an owner's links with a tag |
//! | `iv`, time, version, domain, code | past versions by when they were replaced |
//! | `ix`, time, domain, code | links by their expiry, or by their last write if that is later |
//! | `iy`, time, the record's key | aux records by their expiry |
//!
//! Times are 6 bytes of milliseconds, and an age is their complement.
//!
//! Entries are [derived](terse_raft::Machine::derive) from their item, and written in the same
//! batch or before a snapshot is installed, so none is ever missing. An entry may outlive its item,
//! so readers check each one. The entries of a range that has left are [swept](sweep).

pub(crate) mod list;
pub(crate) mod sweep;

use terse_model::{Key, Link, OwnerId, Position, Tag, Version, WallTime};
use terse_protocol::{
    AuxId, AuxRecord, Item, PastVersion, Record, VersionId,
    varint::{push_number, read_number},
};
use terse_raft::KeyRange;
use xxhash_rust::xxh3::xxh3_64;

use crate::storage::{key_parts, keys};

pub(crate) const INDEX: u8 = b'i';
const BY_OWNER: u8 = b'o';
const BY_TAG: u8 = b't';
const DELETED: u8 = b'd';
const PAST_ENDS: u8 = b'v';
const LINK_ENDS: u8 = b'x';
const AUX_ENDS: u8 = b'y';

const TIME_BYTES: usize = 6;

fn time(time: WallTime) -> [u8; TIME_BYTES] {
    let millis = time.0.clamp(0, (1 << (8 * TIME_BYTES)) - 1).to_be_bytes();
    *millis.last_chunk().expect("a time is longer")
}

/// Returns the prefix of the entries of one owner, or of one of its tags.
fn prefix(owner: OwnerId, tag: Option<&Tag>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32);
    bytes.extend([INDEX, if tag.is_some() { BY_TAG } else { BY_OWNER }]);
    push_number(&mut bytes, owner.0.into());
    bytes.extend(tag.iter().flat_map(|tag| xxh3_64(tag.as_str().as_bytes()).to_be_bytes()));
    bytes
}

fn deleted_prefix(owner: OwnerId) -> Vec<u8> {
    let mut bytes = vec![INDEX, DELETED];
    push_number(&mut bytes, owner.0.into());
    bytes
}

fn entry(mut start: Vec<u8>, time: [u8; TIME_BYTES], key: &Key) -> Vec<u8> {
    start.extend(time);
    key_parts::push_key(&mut start, key);
    start
}

fn age(link: &Link) -> [u8; TIME_BYTES] {
    time(link.created_at).map(|byte| !byte)
}

/// Returns when the retention of an expired link begins. A link that is given an expiry in the past
/// is still kept for the whole period.
pub(crate) fn end_of(link: &Link) -> Option<WallTime> {
    Some(link.options.expires_at?.max(link.changed_at()))
}

pub(crate) fn of_record(key: &Key, record: &Record) -> Vec<Vec<u8>> {
    let Some(link) = record.link() else { return Vec::new() };
    let tags = [None].into_iter().chain(link.options.tags.iter().map(Some));
    let listed = tags.map(|tag| entry(prefix(link.owner, tag), age(link), key));
    listed.chain(end_of(link).map(|end| entry(vec![INDEX, LINK_ENDS], time(end), key))).collect()
}

/// Returns the entry that lists a deleted link, if `past` is its last version.
fn of_deleted(key: &Key, past: &PastVersion) -> Option<Vec<u8>> {
    let age = time(past.replaced_at).map(|byte| !byte);
    past.was_deleted.then(|| entry(deleted_prefix(past.record.owner()), age, key))
}

pub(crate) fn of_past(key: &Key, past: &PastVersion) -> Vec<Vec<u8>> {
    let version = past.record.version.0.to_be_bytes();
    let mut end = [&[INDEX, PAST_ENDS][..], &time(past.replaced_at), &version].concat();
    key_parts::push_key(&mut end, key);
    [end].into_iter().chain(of_deleted(key, past)).collect()
}

pub(crate) fn of_aux(id: AuxId, aux: &AuxRecord) -> Vec<Vec<u8>> {
    let entry = |until| [&[INDEX, AUX_ENDS][..], &time(until), &keys::aux(id)].concat();
    aux.until.map(entry).into_iter().collect()
}

pub(crate) fn of_item(item: &Item) -> Vec<Vec<u8>> {
    match item {
        Item::Record(key, record) => of_record(key, record),
        Item::AuxRecord(id, aux) => of_aux(*id, aux),
        Item::PastVersion((key, past)) => of_past(key, past),
        Item::Rule(_) | Item::Rollup(..) | Item::LinkCount(_) => Vec::new(),
    }
}

/// The item that an index entry points to.
#[derive(Debug, PartialEq)]
pub(crate) enum IndexedItem {
    Link(Key),
    AuxRecord(AuxId),
    PastVersion(VersionId),
}

impl IndexedItem {
    pub fn of(entry: &[u8]) -> Result<Self, terse_raft::Error> {
        let read = || {
            let (&[_, kind], mut timed) = entry.split_first_chunk()?;
            if matches!(kind, BY_OWNER | BY_TAG | DELETED) {
                read_number(&mut timed)?;
            }
            if kind == BY_TAG {
                timed = timed.get(size_of::<u64>()..)?;
            }
            match kind {
                AUX_ENDS => keys::aux_id(timed.get(TIME_BYTES..)?).map(Self::AuxRecord),
                PAST_ENDS => {
                    let (version, key) = timed.get(TIME_BYTES..)?.split_first_chunk()?;
                    let version = Version(u64::from_be_bytes(*version));
                    Some(Self::PastVersion(VersionId { key: key_parts::read_key(key)?, version }))
                }
                _ => key_parts::read_key(timed.get(TIME_BYTES..)?).map(Self::Link),
            }
        };
        read().ok_or(terse_raft::Error::Damaged("an entry of the index is malformed"))
    }

    pub fn position(&self) -> Position {
        match self {
            Self::Link(key) | Self::PastVersion(VersionId { key, .. }) => key.position(),
            Self::AuxRecord(id) => id.position,
        }
    }
}

fn ends_before(kind: u8, cutoff: WallTime) -> KeyRange {
    vec![INDEX, kind]..[&[INDEX, kind][..], &time(cutoff)].concat()
}

pub(crate) fn links_ended_before(cutoff: WallTime) -> KeyRange {
    ends_before(LINK_ENDS, cutoff)
}

pub(crate) fn versions_replaced_before(cutoff: WallTime) -> KeyRange {
    ends_before(PAST_ENDS, cutoff)
}

pub(crate) fn aux_ended_before(cutoff: WallTime) -> KeyRange {
    ends_before(AUX_ENDS, cutoff)
}

/// Returns the next `limit` entries of `rest`, and advances `rest` past them.
pub(crate) fn take(
    state: &terse_raft::State,
    rest: &mut KeyRange,
    limit: usize,
) -> Result<Vec<Vec<u8>>, terse_raft::Error> {
    use std::ops::ControlFlow::{Break, Continue};
    let mut entries = Vec::new();
    state.scan(rest.clone(), |entry, _| {
        entries.push(entry.to_vec());
        Ok(if entries.len() < limit { Continue(()) } else { Break(()) })
    })?;
    rest.start = match entries.last() {
        Some(last) if entries.len() == limit => [last, &[0][..]].concat(),
        _ => rest.end.clone(),
    };
    Ok(entries)
}

#[cfg(test)]
mod tests;
