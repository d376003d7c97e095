//! A range's state machine, and reads of its state. All of it blocks.

use std::{ops::ControlFlow, sync::Arc};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use terse_model::{
    Action, Bloom, Body, Effect, GroupId, Index, Interval, Key, Outcome, Record, Write,
    lease::Change,
    message::{FilterReply, ReadReply, Refusal},
};
use terse_raft::{Batch, Committed, Error, Reply, Span, State};
use terse_wire::{codec, planted};

use crate::{keys, publisher::Publisher};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Replies with a `Vec<Outcome>`.
    Write(Vec<Write>),
}

/// What a range knows of itself. It is stored with the applied index.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub interval: Interval,
    /// As in [`terse_model::Range`].
    pub epoch: u64,
    /// The index of the feed's last entry.
    pub last_change: Index,
    /// Tombstones are not counted.
    pub links: u64,
    /// Tombstones are counted, since they are in the filter.
    pub chosen: u64,
}

impl Summary {
    pub fn empty(interval: Interval) -> Self {
        Self { interval, epoch: 0, last_change: Index(0), links: 0, chosen: 0 }
    }
}

pub(crate) struct Machine {
    group: terse_raft::GroupId,
    state: State,
    pub publisher: Arc<Publisher>,
    /// The applied index and summary. They are set after the state, which is never older.
    current: Mutex<(Index, Summary)>,
    /// Held for writing while a snapshot is installed, when `current` may not describe the state.
    installing: RwLock<()>,
}

impl Machine {
    pub fn load(id: GroupId, state: State) -> Result<Self, Error> {
        let group = terse_raft::GroupId(id.0);
        let (applied, summary) = state.summary::<Summary>(group)?;
        let publisher = Arc::new(Publisher::new(id, summary.last_change));
        let current = Mutex::new((Index(applied), summary));
        Ok(Self { group, state, publisher, current, installing: RwLock::new(()) })
    }

    pub fn summary(&self) -> Summary {
        self.current.lock().1
    }

    pub fn read(&self, key: &Key, applied: Index) -> Result<ReadReply, Error> {
        let position = key.position();
        let Some(_whole) = self.installing.try_read() else { return Ok(Err(Refusal::Behind)) };
        if self.current.lock().0 < applied {
            return Ok(Err(Refusal::Behind));
        }
        let record = self.state.get(&keys::link(position, key))?;
        // Checked last: an interval only shrinks, so the key was owned while it was read.
        Ok(self.summary().interval.contains(position).then_some(record).ok_or(Refusal::NotOwned))
    }

    pub fn filter(
        &self,
        applied: Index,
        max_bytes: u64,
    ) -> Result<Result<FilterReply, Refusal>, Error> {
        let Some(_whole) = self.installing.try_read() else { return Ok(Err(Refusal::Behind)) };
        let (index, summary) = *self.current.lock();
        if index < applied {
            return Ok(Err(Refusal::Behind));
        }
        // Encoded, a word of the filter can take 9 bytes.
        if Bloom::bytes_for(summary.chosen) > max_bytes.min(codec::MAX_BYTES as u64 * 7 / 8) {
            return Ok(Ok(FilterReply::TooLarge));
        }
        let mut bloom = Bloom::for_codes(summary.chosen);
        self.state.scan(keys::chosen_span(summary.interval), |key, _| {
            bloom.insert(keys::position_of(key).ok_or(Error::Damaged("a key is too short"))?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(Ok(FilterReply::Filter { bloom, interval: self.summary().interval }))
    }
}

fn execute(
    Write { key, request, mut action }: Write,
    batch: &mut Batch<'_>,
    summary: &mut Summary,
    changes: &mut Vec<Change>,
) -> Result<Outcome, Error> {
    let position = key.position();
    if !summary.interval.contains(position) {
        return Ok(Outcome::NotOwned);
    }
    let stored_key = keys::link(position, &key);
    let mut found: Option<Record> = batch.get(&stored_key)?;
    let links = |record: &Record| u64::from(matches!(record.body, Body::Link(_)));
    let links_before = found.as_ref().map(links);
    if planted::is_on("retry-applied-twice")
        && let (Action::Replace { expected, .. }, Some(found)) = (&mut action, &mut found)
        && found.changed_by.take_if(|earlier| *earlier == request).is_some()
    {
        *expected = found.version;
    }
    let record = match action.effect(request, found) {
        Effect::Keep(outcome) => return Ok(outcome),
        Effect::Store(record) => record,
    };
    summary.links = summary.links + links(&record) - links_before.unwrap_or(0);
    if links_before.is_some() {
        changes.push(Change::Replaced(key));
    } else if record.origin.is_chosen() {
        summary.chosen += 1;
        batch.put(keys::chosen(position), &());
        changes.push(Change::Chosen(position));
    }
    batch.put(stored_key, &record);
    Ok(Outcome::Done(record.version))
}

impl terse_raft::Machine for Machine {
    fn apply(&self, commands: Vec<Committed>, mut batch: Batch<'_>) -> Result<Vec<Reply>, Error> {
        let mut summary = self.summary();
        let (mut replies, mut feed) = (Vec::<Reply>::new(), Vec::new());
        for Committed { index, command } in commands {
            let Command::Write(writes) = codec::decode(&command)?;
            let mut changes = Vec::new();
            let run = |write| execute(write, &mut batch, &mut summary, &mut changes);
            replies.push(Box::new(writes.into_iter().map(run).collect::<Result<Vec<_>, _>>()?));
            if !changes.is_empty() {
                summary.last_change = Index(index);
                feed.push((Index(index), changes));
            }
        }
        let applied = Index(batch.last_index());
        batch.commit(&summary)?;
        *self.current.lock() = (applied, summary);
        feed.into_iter().for_each(|(index, changes)| self.publisher.publish(index, changes));
        Ok(replies)
    }

    fn spans(&self, summary: &[u8]) -> Result<Vec<Span>, Error> {
        Ok(keys::range_spans(codec::decode::<Summary>(summary)?.interval))
    }

    fn install(&self, replace: &dyn Fn() -> Result<(), Error>) -> Result<(), Error> {
        let _no_reads = self.installing.write();
        replace()?;
        let (applied, summary) = self.state.summary::<Summary>(self.group)?;
        *self.current.lock() = (Index(applied), summary);
        self.publisher.restart(summary.last_change);
        Ok(())
    }
}
