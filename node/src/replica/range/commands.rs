//! A range's commands and their effects, which must be the same on every replica.

use serde::{Deserialize, Serialize};
use terse_format::Variant;
use terse_model::{GroupId, Interval, Position, WallTime};
use terse_protocol::{
    AuxRecord, Item, Op, PastVersion, Record,
    changelog::HybridTime,
    clicks::{self, Day, Retention, Subject, Tally},
    upgrade::clicks::Batch as ChunkBatch,
};
use terse_raft::{Error, Reply, StateRead};

use super::execution::Execution;
use crate::{
    clicks::buffer::BufferId,
    history::changelog,
    replica::summary::Summary,
    storage::{
        history_keys::{self, Log},
        ids, keys,
    },
    upgrade::{self, inbox::Schedule},
};

/// The payload of an entry in a range's Raft log.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Takes the place of [`Self::TimedWrite`] while the cluster's version is 1.
    Write(Vec<Op>),
    /// Gives the upper half to `child`, if the range still holds `interval` and its members are
    /// not changing. Replies with `()`.
    Split { interval: Interval, child: GroupId },
    /// Stores those of a backup's items that are absent. Replies with whether it owned them all.
    Load(Vec<Item>),
    /// Begins a recovered range: drops all positions after `last`, and starts a new feed.
    ForceNewRange { last: Position },
    /// Stores clicks, if any, in format 1's inbox, and rolls up what is due there. Replies with the
    /// `Interval`.
    ClickChunks { batch: Option<ChunkBatch>, schedule: Schedule },
    /// Prunes those of the rollups that are past retention. Replies with `()`.
    Prune { rollups: Vec<(Subject, Day)>, kept: Retention },
    /// Stores a router's clicks, which reached the leader at that time. Replies with the `Interval`.
    #[serde(with = "Variant::<2>")]
    Clicks((clicks::Batch, WallTime)),
    /// Flushes one buffer of the inbox. Replies with `()`.
    #[serde(with = "Variant::<2>")]
    FlushClicks(BufferId),
    /// Replies with a `Vec<Outcome>`. The first such command starts the range's history.
    #[serde(with = "Variant::<2>")]
    TimedWrite(TimedWrite),
    /// Removes the entries of a log up to this time. Replies with `()`.
    #[serde(with = "Variant::<2>")]
    TrimChangelog((Log, HybridTime)),
    /// Counts some of the links from before cluster version 2. Replies with `()`.
    #[serde(with = "Variant::<2>")]
    CountLinks(u32),
}

/// A timed write advances the range's clock, and then applies ops, of which there may be none.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TimedWrite {
    /// The leader's wall clock.
    pub now: WallTime,
    pub close: HybridTime,
    pub ops: Vec<Op>,
}

impl Command {
    /// Whether an encoded command only flushes or rolls up clicks. It does not decode a long one.
    pub fn is_roll_up(encoded: &[u8]) -> bool {
        const MAX_BYTES: usize = 64;
        encoded.len() <= MAX_BYTES
            && matches!(
                terse_wire::codec::decode(encoded),
                Ok(Self::FlushClicks(_) | Self::ClickChunks { batch: None, .. })
            )
    }
}

impl Execution<'_, '_> {
    pub fn run(&mut self, command: Command) -> Result<Reply, Error> {
        let reply = self.execute(command)?;
        self.store_link_counts()?;
        let Summary { interval, clock, .. } = self.summary;
        std::mem::take(&mut self.changelog).append(self.batch, interval.first, clock);
        Ok(reply)
    }

    fn execute(&mut self, command: Command) -> Result<Reply, Error> {
        Ok(match command {
            Command::Write(ops) => Box::new(self.apply_ops(ops)?),
            Command::TimedWrite(TimedWrite { now, close, ops }) => {
                self.summary.clock.advance(now, close);
                Box::new(self.apply_ops(ops)?)
            }
            Command::TrimChangelog((log, last)) => {
                Box::new(changelog::trim(self.batch, log, self.summary.interval.first, last)?)
            }
            Command::CountLinks(era) => Box::new(self.count_links(era)?),
            Command::Split { interval, child } => {
                self.split(interval, child)?;
                Box::new(())
            }
            Command::Load(items) => Box::new(self.load(items)?),
            Command::ForceNewRange { last } => {
                if last < self.summary.interval.last {
                    let upper = Interval { first: Position(last.0 + 1), ..self.summary.interval };
                    self.cut_off(upper)?;
                    self.batch.delete_ranges(keys::range_spans(upper));
                }
                self.summary.last_change = self.index;
                Box::new(())
            }
            Command::ClickChunks { batch, schedule } => {
                let index = self.index;
                upgrade::inbox::receive(&mut self.inbox(), batch, schedule, index)?;
                Box::new(self.summary.interval)
            }
            Command::Clicks((batch, now)) => {
                let index = self.index;
                self.inbox().receive(batch, now, index)?;
                Box::new(self.summary.interval)
            }
            Command::FlushClicks(buffer) => Box::new(self.inbox().flush(buffer)?),
            Command::Prune { rollups, kept } => {
                let mut tally = Tally::default();
                for (subject, day) in rollups {
                    if self.summary.interval.contains(subject.position()) {
                        self.rollups(&subject).prune(day, kept, &mut tally)?;
                    }
                }
                Box::new(())
            }
        })
    }

    /// Removes `upper` from this range, and returns the summary of that part.
    fn cut_off(&mut self, upper: Interval) -> Result<Summary, Error> {
        let inbox = &mut self.inbox();
        let inbox_bytes = upgrade::inbox::cut_off(inbox, upper)? + inbox.cut_off(upper)?;
        Ok(self.summary.divide(upper, self.index, inbox_bytes))
    }

    fn split(&mut self, interval: Interval, child: GroupId) -> Result<(), Error> {
        let halves = interval.halves().filter(|_| interval == self.summary.interval);
        let (Some((_, upper)), Some(voters)) = (halves, self.batch.stable_voters()) else {
            return Ok(());
        };
        let summary = self.cut_off(upper)?;
        match voters.into_iter().find(|voter| voter.node == self.node.0) {
            Some(own) => {
                self.batch.create_child_group(ids::raft_group(child), own, self.index.0, &summary)
            }
            // This replica has been removed from the group, so it gets no replica of the child.
            None => self.batch.delete_ranges(keys::range_spans(upper)),
        }
        Ok(())
    }

    fn load(&mut self, items: Vec<Item>) -> Result<bool, Error> {
        if !items.iter().all(|item| self.summary.interval.contains(item.position())) {
            return Ok(false);
        }
        for item in items {
            match item {
                Item::Record(key, record) => {
                    let stored_key = keys::link(key.position(), &key);
                    if self.batch.get::<Record>(&stored_key)?.is_none() {
                        self.count_write(&key, None, &record);
                        self.store(&key, stored_key, None, &record);
                    }
                }
                Item::AuxRecord(id, aux_record) => {
                    if self.batch.get::<AuxRecord>(&keys::aux(id))?.is_none() {
                        self.store_aux(id, None, Some(&aux_record));
                    }
                }
                Item::PastVersion((key, past)) => {
                    let stored_key = history_keys::past(&key, past.record.version);
                    if self.batch.get::<PastVersion>(&stored_key)?.is_none() {
                        self.store_past(&key, &past);
                    }
                }
                Item::Rollup(subject, rollup) => self.rollups(&subject).load(&rollup)?,
                Item::Rule(_) | Item::LinkCount(_) => return Ok(false),
            }
        }
        Ok(true)
    }
}
