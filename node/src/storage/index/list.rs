//! Reads this node's part of a list, mostly from the index. Everything here blocks.

use std::{cmp::Reverse, collections::BinaryHeap, ops::ControlFlow};

use terse_model::{Interval, Key, OwnerId, Tag, Version};
use terse_protocol::{
    AuxKind, Cursor, Item, ListPart, PastVersion, Query, RangeScan, Record, Selection, Words,
    varint::read_number,
};
use terse_raft::{Error, KeyCursor, State};

use super::{IndexedItem, age, deleted_prefix, entry, of_deleted, prefix};
use crate::storage::{history_keys, keys};

/// These bound the work of one call. Reading a link may touch the disk, while skipping an entry of
/// a range that is led elsewhere does not.
const MAX_READS: usize = 4096;
const MAX_OTHERS: usize = 16 * MAX_READS;

/// Without a search, nearly every skipped entry is a link that another node will list. After this
/// many per wanted item, other nodes have probably filled the page, so the scan stops. The value is
/// twice what is usual with five replicas.
const OTHERS_AN_ITEM: usize = 8;

/// A scan passes at most this many links for each one that is wanted.
const SCANNED_AN_ITEM: usize = 16;

/// The size of one reply, give or take an item.
const MAX_BYTES: usize = 1 << 20;

/// Returns the first items after `after` that lie in `intervals`, which must be sorted. The caller
/// fills in which ranges were covered.
pub(crate) fn gather(
    state: &State,
    intervals: &[Interval],
    query: &Query,
    after: Option<&Cursor>,
    limit: usize,
) -> Result<ListPart, Error> {
    let from = after.map_or(Vec::new(), |after| [&after.0[..], &[0]].concat());
    let mut part = PageBuilder { intervals, from, limit, gathered: ListPart::default(), bytes: 0 };
    match query {
        Query::Links(selection) => links(state, Listing::Live, selection, &mut part)?,
        Query::Deleted(selection) => links(state, Listing::Deleted, selection, &mut part)?,
        Query::AuxRecords(kind) => aux_records(state, *kind, &mut part)?,
        Query::LinkCounts(owners) => link_counts(state, owners, &mut part)?,
        Query::RangeScan(scan) => scan_links(state, scan, &mut part)?,
    }
    Ok(part.gathered)
}

struct PageBuilder<'a> {
    intervals: &'a [Interval],
    /// The first cursor that may be listed.
    from: Vec<u8>,
    limit: usize,
    gathered: ListPart,
    bytes: usize,
}

impl PageBuilder<'_> {
    /// A page takes one item more than its limit, which tells the router that another follows.
    fn is_full(&self) -> bool {
        self.gathered.items.len() > self.limit || self.bytes >= MAX_BYTES
    }

    fn add(&mut self, cursor: &[u8], item: Item, bytes: usize) {
        self.bytes += bytes;
        self.gathered.items.push((Cursor(cursor.to_vec()), item));
    }
}

fn aux_records(state: &State, kind: AuxKind, part: &mut PageBuilder) -> Result<(), Error> {
    for interval in part.intervals {
        let mut span = keys::aux_span(kind, *interval);
        span.start = [&span.start[..1], &part.from].concat().max(span.start);
        if span.is_empty() || part.is_full() {
            continue;
        }
        state.scan(span, |key, value| {
            let item = keys::item(key, value)?.expect("an aux record is an item");
            part.add(&key[1..], item, value.len());
            part.gathered.horizon = part.is_full().then(|| Cursor(key[1..].to_vec()));
            Ok(if part.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
    }
    Ok(())
}

fn link_counts(state: &State, owners: &[OwnerId], part: &mut PageBuilder) -> Result<(), Error> {
    for (range, owner) in part.intervals.iter().flat_map(|it| owners.iter().map(|o| (it.first, *o)))
    {
        let key = keys::link_count(range, owner);
        if let Some(count) = state.get(&key)? {
            part.add(&key[1..], Item::LinkCount((range, owner, count)), 0);
        }
    }
    Ok(())
}

/// Unlike the other lists, a scan returns no more items than its limit.
fn scan_links(state: &State, scan: &RangeScan, part: &mut PageBuilder) -> Result<(), Error> {
    let mut left = part.limit.clamp(1, MAX_READS) * SCANNED_AN_ITEM;
    for interval in part.intervals {
        let mut span =
            keys::link_span(Interval { last: interval.last.min(scan.last), ..*interval });
        span.start = [&span.start[..1], &part.from].concat().max(span.start);
        if span.is_empty() || part.gathered.horizon.is_some() {
            continue;
        }
        state.scan(span, |stored_key, value| {
            if let Some(Item::Record(key, record)) = keys::item(stored_key, value)?
                && record.link().is_some_and(|link| scan.selection.matches(&key, link))
            {
                part.add(&stored_key[1..], Item::Record(key, record), value.len());
            }
            left -= 1;
            if left > 0 && part.gathered.items.len() < part.limit && !part.is_full() {
                return Ok(ControlFlow::Continue(()));
            }
            part.gathered.horizon = Some(Cursor(stored_key[1..].to_vec()));
            Ok(ControlFlow::Break(()))
        })?;
    }
    Ok(())
}

/// The state of a k-way merge over owners: each one's next cursor, and its prefix.
type Heads = BinaryHeap<Reverse<(Vec<u8>, Vec<u8>)>>;

/// The two lists of links that the index holds for each owner.
#[derive(Clone, Copy)]
enum Listing {
    Live,
    Deleted,
}

impl Listing {
    fn prefix(self, owner: OwnerId, tag: Option<&Tag>) -> Vec<u8> {
        match self {
            Self::Live => prefix(owner, tag),
            Self::Deleted => deleted_prefix(owner),
        }
    }

    /// Returns the record that belongs in this list under `key`, with the entry that lists it.
    fn read(
        self,
        state: &State,
        key: &Key,
        tag: Option<&Tag>,
    ) -> Result<Option<(Record, Vec<u8>)>, Error> {
        let Some(record) = state.get::<Record>(&keys::link(key.position(), key))? else {
            return Ok(None);
        };
        Ok(match (self, record.link()) {
            (Self::Live, Some(link)) => {
                let entry = entry(prefix(link.owner, tag), age(link), key);
                Some((record, entry))
            }
            (Self::Deleted, None) => {
                let last = history_keys::past(key, Version(record.version.0 - 1));
                let past = state.get::<PastVersion>(&last)?;
                past.and_then(|past| of_deleted(key, &past).map(|entry| (past.record, entry)))
            }
            _ => None,
        })
    }
}

fn links(
    state: &State,
    listing: Listing,
    selection: &Selection,
    part: &mut PageBuilder,
) -> Result<(), Error> {
    let tag = selection.tag.as_ref();
    let mut start = listing.prefix(selection.owner.unwrap_or_default(), tag);
    start.truncate(if selection.owner.is_some() { usize::MAX } else { 2 });
    let mut key_cursor = state.key_cursor(start.clone()..past(&start));
    let owners = match selection.owner {
        Some(owner) => vec![owner],
        None => owners(&mut key_cursor, &start)?,
    };
    let mut heads = Heads::new();
    for start in owners.into_iter().map(|owner| listing.prefix(owner, tag)) {
        push(&mut heads, key_cursor.seek(&[&start[..], &part.from].concat())?, start);
    }

    let (mut entries, mut reads) = (0, 0);
    let max_others = if selection.domain.is_none()
        && selection.among.is_none()
        && selection.words == Words::default()
    {
        (part.limit.min(MAX_READS) + 1) * OTHERS_AN_ITEM
    } else {
        MAX_OTHERS
    };
    while let Some(Reverse((cursor, start))) = heads.pop() {
        let whole = [&start[..], &cursor].concat();
        if let IndexedItem::Link(key) = IndexedItem::of(&whole)?
            && selection.includes_domain(key.domain)
            && let position = key.position()
            && let place = part.intervals.partition_point(|interval| interval.last < position)
            && part.intervals.get(place).is_some_and(|interval| interval.contains(position))
        {
            reads += 1;
            if let Some((record, entry)) = listing.read(state, &key, tag)?
                && entry == whole
                && let Some(link) = record.link()
                && selection.matches(&key, link)
            {
                let bytes = link.approximate_bytes();
                part.add(&cursor, Item::Record(key, record), bytes);
            }
        }
        entries += 1;
        push(&mut heads, key_cursor.after(&whole)?, start);
        if !heads.is_empty()
            && (part.is_full() || reads == MAX_READS || entries - reads == max_others)
        {
            part.gathered.horizon = Some(Cursor(cursor));
            break;
        }
    }
    Ok(())
}

fn push(heads: &mut Heads, found: Option<&[u8]>, start: Vec<u8>) {
    if let Some(cursor) = found.and_then(|entry| entry.strip_prefix(&start[..])) {
        heads.push(Reverse((cursor.to_vec(), start)));
    }
}

/// Returns the owners that have entries in `space`, at the cost of one seek each.
fn owners(key_cursor: &mut KeyCursor<'_>, space: &[u8]) -> Result<Vec<OwnerId>, Error> {
    let (mut owners, mut next) = (Vec::new(), space.to_vec());
    while let Some(entry) = key_cursor.seek(&next)? {
        let mut rest = &entry[space.len()..];
        let owner = read_number(&mut rest).and_then(|id| id.try_into().ok()).map(OwnerId);
        owners.push(owner.ok_or(Error::Damaged("an entry of the index has no owner"))?);
        next = past(&entry[..entry.len() - rest.len()]);
    }
    Ok(owners)
}

/// Returns the first key after all those that begin with `start`.
fn past(start: &[u8]) -> Vec<u8> {
    let last = start.iter().rposition(|byte| *byte < 0xff).expect("it starts with a letter");
    [&start[..last], &[start[last] + 1]].concat()
}
