//! A range's state machine, and reads of its state. All but [`Machine::read`] block.

use std::{ops::ControlFlow, sync::Arc};

use arc_swap::ArcSwap;
use parking_lot::{RwLock, RwLockReadGuard};
use terse_model::{GroupId, Index, Interval, Key, NodeId, Position};
use terse_protocol::{
    AuxKind, Bloom, Cursor, Item, ListPart, Query,
    admin::Page,
    message::{FilterReply, RpcError},
};
use terse_raft::{Batch, Committed, Error, KeyRange, Reply, State, StateSnapshot};
use terse_wire::codec;
use tokio::sync::Notify;

use super::{commands::Command, execution::Execution};
use crate::{
    replica::{ReadError, clicks, publisher::Publisher, summary::Summary},
    storage::{ids, index, keys},
};

/// A page of a backup ends with the position at which one kind of item reaches this size.
const PAGE_BYTES: usize = 1 << 20;

/// The state machine of one range.
pub(crate) struct Machine {
    group: GroupId,
    node: NodeId,
    state: Arc<State>,
    pub publisher: Arc<Publisher>,
    /// It is updated after the stored state, which is therefore never older than it is. Only the
    /// interval shrinks ahead of the commit.
    applied: ArcSwap<Applied>,
    /// Scans hold it for reading, and the installation or deletion of the state waits for them.
    scans: RwLock<()>,
    /// It is notified when the interval shrinks, which may create a replica or make room for one.
    shrunk: Arc<Notify>,
}

/// What a replica has applied, and whether its state may be read.
#[derive(Clone, Copy)]
struct Applied {
    /// It is `None` while the replica is empty.
    index: Option<Index>,
    summary: Summary,
    /// How many snapshots have been installed since the replica started.
    installs: u64,
    /// While a snapshot is installed, the fields above may not describe the state.
    is_installing: bool,
    is_deleted: bool,
}

impl Applied {
    /// Fails unless the state is complete and has reached `wanted`.
    fn check(&self, wanted: Index) -> Result<(), RpcError> {
        if self.is_deleted {
            Err(RpcError::NoReplica)
        } else if self.is_installing || self.index < Some(wanted) {
            Err(RpcError::NotReady)
        } else {
            Ok(())
        }
    }
}

fn read_applied(state: &State, group: GroupId) -> Result<(Option<Index>, Summary), Error> {
    let (applied, summary) = state.summary(ids::raft_group(group))?;
    Ok((applied.map(Index), summary))
}

impl Machine {
    pub fn load(
        group: GroupId,
        node: NodeId,
        state: Arc<State>,
        shrunk: Arc<Notify>,
    ) -> Result<Self, Error> {
        let (index, summary) = read_applied(&state, group)?;
        let publisher = Arc::new(Publisher::new(group, summary.last_change));
        let applied =
            Applied { index, summary, installs: 0, is_installing: false, is_deleted: false };
        let (applied, scans) = (ArcSwap::from_pointee(applied), RwLock::default());
        Ok(Self { group, node, state, publisher, applied, scans, shrunk })
    }

    /// The summary of an empty replica holds only the interval that it reserves.
    pub fn summary(&self) -> Summary {
        self.applied.load().summary
    }

    pub fn interval(&self) -> Interval {
        self.summary().interval
    }

    pub fn is_empty(&self) -> bool {
        self.applied.load().index.is_none()
    }

    fn update(&self, change: impl Fn(&mut Applied)) {
        self.applied.rcu(|applied| {
            let mut applied = **applied;
            change(&mut applied);
            applied
        });
    }

    /// Refuses all further reads, which would take deleted keys for absent links.
    pub fn refuse_reads(&self) {
        let _no_scans = self.scans.write();
        self.update(|applied| applied.is_deleted = true);
    }

    /// While the returned guard is held, the state is complete and has reached `applied`.
    fn reading(&self, applied: Index) -> Result<RwLockReadGuard<'_, ()>, RpcError> {
        let scanning = self.scans.try_read().ok_or(RpcError::NotReady)?;
        self.applied.load().check(applied).map(|()| scanning)
    }

    /// Has `get` read the record of `key`, from a state that has reached `applied`. It takes no
    /// lock, and blocks only if `get` does.
    pub fn read<T>(
        &self,
        key: &Key,
        applied: Index,
        get: impl FnOnce(&State, &[u8]) -> Result<T, Error>,
    ) -> Result<T, ReadError> {
        let (position, before) = (key.position(), self.applied.load());
        before.check(applied)?;
        let record = get(&self.state, &keys::link(position, key))?;
        // The result counts only if the state was neither replaced nor deleted meanwhile.
        let after = self.applied.load();
        after.check(applied)?;
        if after.installs != before.installs {
            return Err(RpcError::NotReady.into());
        }
        // Ownership is checked last: an interval only shrinks, so it held the key during the read.
        Ok(after.summary.interval.contains(position).then_some(record).ok_or(RpcError::NotOwned)?)
    }

    /// Runs `read` on a snapshot of the state in which the range holds `position`. `read` is also
    /// given an interval that the range has had; its first position never changes.
    pub fn read_snapshot<T>(
        &self,
        position: Position,
        read: impl FnOnce(&StateSnapshot<'_>, Interval) -> Result<T, Error>,
    ) -> Result<T, ReadError> {
        let _readable = self.reading(Index(0))?;
        // The snapshot comes first: an interval only shrinks, so what it holds now it held then.
        let (view, owned) = (self.state.snapshot(), self.interval());
        if !owned.contains(position) {
            return Err(RpcError::NotOwned.into());
        }
        Ok(read(&view, owned)?)
    }

    /// Builds a Bloom filter of the range's chosen codes, unless it would exceed `max_bytes`.
    pub fn filter(&self, applied: Index, max_bytes: u64) -> Result<FilterReply, ReadError> {
        let _readable = self.reading(applied)?;
        let mut codes = self.summary().chosen;
        // Encoded, a word of the filter can take 9 bytes.
        while Bloom::bytes_for(codes) <= max_bytes.min(codec::MAX_BYTES as u64 * 7 / 8) {
            let mut bloom = Bloom::for_codes(std::mem::take(&mut codes));
            self.state.scan(keys::chosen_span(self.interval()), |key, _| {
                bloom.insert(position_of(key)?);
                codes += 1;
                Ok(ControlFlow::Continue(()))
            })?;
            // After a split, the count in the summary may have been too low.
            if !bloom.is_full() {
                return Ok(FilterReply::Filter { bloom, interval: self.interval() });
            }
        }
        Ok(FilterReply::TooLarge)
    }

    /// Returns the first items of `wanted`, for a backup.
    pub fn page(&self, wanted: Interval) -> Result<Page, ReadError> {
        self.read_snapshot(wanted.first, |view, owned| page(view, owned, wanted))
    }
}

fn page(view: &StateSnapshot<'_>, owned: Interval, wanted: Interval) -> Result<Page, Error> {
    let mut page = Page { last: wanted.last.min(owned.last), items: Vec::new() };
    for span in keys::item_spans(Interval { last: page.last, ..wanted }) {
        let mut bytes = 0;
        view.scan_uncached(span, |key, value| {
            let position = position_of(key)?;
            if position > page.last {
                return Ok(ControlFlow::Break(()));
            }
            bytes += key.len() + value.len();
            if bytes >= PAGE_BYTES {
                page.last = position;
            }
            page.items.extend(keys::item(key, value)?);
            Ok(ControlFlow::Continue(()))
        })?;
    }
    let rollups;
    (rollups, page.last) =
        clicks::page(view, owned, Interval { last: page.last, ..wanted }, PAGE_BYTES)?;
    page.items.extend(rollups);
    // A restore must not bring back a session that was ended.
    let is_session =
        |item: &_| matches!(item, Item::AuxRecord(id, _) if id.kind == AuxKind::Session(()));
    page.items.retain(|item| item.position() <= page.last && !is_session(item));
    page.items.sort_by_cached_key(Item::position);
    Ok(page)
}

/// Reads this node's part of a list. Each of `ranges` has passed its read barrier, or has an error.
pub(crate) fn gather(
    state: &State,
    ranges: &[(GroupId, Result<Arc<Machine>, RpcError>)],
    query: &Query,
    after: Option<&Cursor>,
    limit: usize,
) -> Result<ListPart, Error> {
    let (mut readable, mut refused) = (Vec::new(), Vec::new());
    for (id, machine) in ranges {
        let machine = machine.as_ref().map_err(|error| *error);
        match machine.and_then(|machine| Ok((machine, machine.reading(Index(0))?))) {
            Ok(locked) => readable.push(locked),
            Err(error) => refused.push((*id, error)),
        }
    }
    let owned = || readable.iter().map(|(machine, _)| (machine.group, machine.interval()));
    let mut intervals: Vec<_> = owned().map(|(_, interval)| interval).collect();
    intervals.sort_by_key(|interval| interval.first);
    let mut part = index::list::gather(state, &intervals, query, after, limit)?;
    // The intervals are read again. They only shrink, so what is left was owned throughout.
    let covered: Vec<_> = owned().collect();
    part.items.retain(|(_, item)| covered.iter().any(|(_, owned)| owned.contains(item.position())));
    Ok(ListPart { covered, refused, ..part })
}

fn position_of(key: &[u8]) -> Result<Position, Error> {
    keys::position_of(key).ok_or(Error::Damaged("a key is too short"))
}

impl terse_raft::Machine for Machine {
    fn apply(&self, commands: Vec<Committed>, mut batch: Batch<'_>) -> Result<Vec<Reply>, Error> {
        let Applied { index: Some(_), summary: before, .. } = **self.applied.load() else {
            return Err(Error::Damaged("an empty replica was given entries"));
        };
        let (mut summary, mut replies, mut feed) = (before, Vec::new(), Vec::new());
        for Committed { index, command } in commands {
            let mut execution = Execution::new(self.node, Index(index), &mut batch, &mut summary);
            replies.push(execution.run(codec::decode(&command)?)?);
            if !execution.changes.is_empty() {
                feed.push((Index(index), execution.changes));
                summary.last_change = Index(index);
            }
        }
        let applied = Index(batch.last_index());
        let (old, new) = (before.interval, summary.interval);
        assert!(new.first == old.first && new.last <= old.last, "a range only loses its upper end");
        assert!(summary.clock.closed >= before.clock.closed, "the range's clock went back");
        assert!(summary.last_change <= applied, "the feed is ahead of the log");
        // Reads must see the smaller interval before the commit, since after it another replica may
        // change or delete the keys that were cut off.
        if new != old {
            self.update(|it| it.summary.interval = new);
        }
        batch.commit(&summary)?;
        self.update(|it| (it.index, it.summary) = (Some(applied), summary));
        feed.into_iter().for_each(|(index, changes)| self.publisher.publish(index, changes));
        if new != old {
            self.shrunk.notify_one();
        }
        Ok(replies)
    }

    fn is_heavy(&self, command: &[u8]) -> bool {
        Command::is_roll_up(command)
    }

    fn key_ranges(&self, summary: &[u8]) -> Result<Vec<KeyRange>, Error> {
        Ok(keys::range_spans(codec::decode::<Summary>(summary)?.interval))
    }

    fn admits(&self, summary: &[u8]) -> bool {
        let offered = codec::decode::<Summary>(summary);
        offered.is_ok_and(|offered| self.interval().covers(offered.interval))
    }

    fn derive(&self, key: &[u8], value: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        Ok(keys::item(key, value)?.as_ref().map(index::of_item).unwrap_or_default())
    }

    fn install(&self, replace: &dyn Fn() -> Result<(), Error>) -> Result<(), Error> {
        let _no_scans = self.scans.write();
        self.update(|it| it.is_installing = true);
        replace()?;
        let (index, summary) = read_applied(&self.state, self.group)?;
        self.update(|it| {
            *it =
                Applied { index, summary, installs: it.installs + 1, is_installing: false, ..*it };
        });
        self.publisher.restart(summary.last_change);
        self.shrunk.notify_one();
        Ok(())
    }
}
