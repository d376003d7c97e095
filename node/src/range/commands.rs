//! What each of a range's commands does. It is the same on every replica.

use serde::{Deserialize, Serialize};
use terse_model::{
    Action, Body, Effect, GroupId, Index, Interval, Item, Key, NodeId, Outcome, Position, Record,
    Write, lease::Change,
};
use terse_raft::{Batch, Error, Reply};
use terse_wire::{codec, planted};

use crate::{ids, keys};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Replies with a `Vec<Outcome>`.
    Write(Vec<Write>),
    /// Gives the upper half to `child`, if the range still holds `interval` and its members are
    /// not changing. Replies with `()`.
    Split { interval: Interval, child: GroupId },
    /// Stores what is absent of a backup's items. Replies with whether it owned them all.
    Load(Vec<Item>),
    /// A recovered range's first command: it gives up all after `last`, and begins a new feed.
    Secede { last: Position },
}

/// What a range knows of itself. It is stored with the applied index.
///
/// A split gives each side half of each count, without reading a key. Positions are hashes, so
/// that is nearly right, and the sum over all ranges stays exact.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub interval: Interval,
    /// The index of the feed's last entry.
    pub last_change: Index,
    /// Tombstones are not counted.
    pub links: u64,
    /// Tombstones are counted, since they are in the filter.
    pub chosen: u64,
    /// Of keys and values, before compression.
    pub bytes: u64,
}

impl Summary {
    pub fn empty(interval: Interval) -> Self {
        Self { interval, last_change: Index(0), links: 0, chosen: 0, bytes: 0 }
    }

    /// Takes `upper` away, with its share of the counts.
    fn divide(&mut self, upper: Interval, index: Index) -> Self {
        let whole = self.interval.width();
        let share = |count: &mut u64| {
            let share = (u128::from(*count) * upper.width() / whole) as u64;
            *count -= share;
            share
        };
        self.interval.last = Position(upper.first.0 - 1);
        Self {
            interval: upper,
            last_change: index,
            links: share(&mut self.links),
            chosen: share(&mut self.chosen),
            bytes: share(&mut self.bytes),
        }
    }
}

/// One command, being applied on `node`.
pub(super) struct Execution<'a, 'b> {
    pub node: NodeId,
    pub index: Index,
    pub batch: &'a mut Batch<'b>,
    pub summary: &'a mut Summary,
    pub changes: Vec<Change>,
}

impl Execution<'_, '_> {
    pub fn run(&mut self, command: Command) -> Result<Reply, Error> {
        Ok(match command {
            Command::Write(writes) => {
                let outcomes = writes.into_iter().map(|write| self.write(write));
                Box::new(outcomes.collect::<Result<Vec<_>, _>>()?)
            }
            Command::Split { interval, child } => {
                self.split(interval, child);
                Box::new(())
            }
            Command::Load(items) => Box::new(self.load(items)?),
            Command::Secede { last } => {
                if last < self.summary.interval.last {
                    let upper = Interval { first: Position(last.0 + 1), ..self.summary.interval };
                    self.summary.divide(upper, self.index);
                    self.batch.shed(keys::range_spans(upper));
                }
                self.summary.last_change = self.index;
                Box::new(())
            }
        })
    }

    fn write(&mut self, Write { key, request, mut action }: Write) -> Result<Outcome, Error> {
        let position = key.position();
        if !self.summary.interval.contains(position) {
            return Ok(Outcome::NotOwned);
        }
        let stored_key = keys::link(position, &key);
        let mut found: Option<Record> = self.batch.get(&stored_key)?;
        let former = found
            .as_ref()
            .map(|found| (links(found), (stored_key.len() + codec::encode(found).len()) as u64));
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
        match former {
            Some(former) => self.replace(key, stored_key, &record, former),
            None => self.insert(position, stored_key, &record),
        }
        Ok(Outcome::Done(record.version))
    }

    fn insert(&mut self, position: Position, stored_key: Vec<u8>, record: &Record) {
        self.summary.links += links(record);
        self.summary.bytes += self.batch.put(stored_key, record);
        if record.origin.is_chosen() {
            self.summary.chosen += 1;
            self.summary.bytes += self.batch.put(keys::chosen(position), &());
            self.changes.push(Change::Chosen(position));
        }
    }

    fn replace(&mut self, key: Key, stored_key: Vec<u8>, record: &Record, former: (u64, u64)) {
        let bytes = self.batch.put(stored_key, record);
        self.summary.links = (self.summary.links + links(record)).saturating_sub(former.0);
        self.summary.bytes = (self.summary.bytes + bytes).saturating_sub(former.1);
        self.changes.push(Change::Replaced(key));
    }

    fn split(&mut self, interval: Interval, child: GroupId) {
        let halves = interval.halves().filter(|_| interval == self.summary.interval);
        let (Some((_, upper)), Some(voters)) = (halves, self.batch.steady_voters()) else { return };
        let summary = self.summary.divide(upper, self.index);
        match voters.into_iter().find(|voter| voter.node == self.node.0) {
            Some(own) => self.batch.bear(ids::raft_group(child), own, self.index.0, &summary),
            // This replica has been removed, and is yet to hear of it.
            None => self.batch.shed(keys::range_spans(upper)),
        }
    }

    fn load(&mut self, items: Vec<Item>) -> Result<bool, Error> {
        if !items.iter().all(|item| self.summary.interval.contains(item.position())) {
            return Ok(false);
        }
        for Item::Record(key, record) in items {
            let position = key.position();
            let stored_key = keys::link(position, &key);
            if self.batch.get::<Record>(&stored_key)?.is_none() {
                self.insert(position, stored_key, &record);
            }
        }
        Ok(true)
    }
}

fn links(record: &Record) -> u64 {
    u64::from(matches!(record.body, Body::Link(_)))
}
