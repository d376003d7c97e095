//! Everything that changes a subject's rollups. The *head* is the rollup of its latest day.

use std::{cmp::Reverse, ops::ControlFlow};

use bytes::Bytes;
use terse_model::{Interval, Position};
use terse_protocol::{
    Record,
    changelog::Touched,
    clicks::{Day, Name, Retention, Rollup, SegmentReader, Subject, Tally, Unrolled, hottest},
};
use terse_raft::{Batch, Error, StateRead};
use terse_runtime::Pacer;
use terse_wire::codec;

use super::{damaged, skip};
use crate::{
    history::versions,
    storage::{
        click_keys,
        keys::{self, stored_bytes},
    },
};

/// The hottest links kept per cell, 131,072 in all. Replicas must agree on it: it is in the format.
const HOTTEST_LINKS: usize = 32;

/// A batch of this many reads shares most lookups in RocksDB's indexes, in little memory.
const READS_AT_ONCE: usize = 128;

/// An entry of the inbox, with its subject.
pub(crate) struct Waiting<'a> {
    pub position: Position,
    pub name: Name<'a>,
    pub entry: Box<dyn Unrolled + 'a>,
}

impl<'a> Waiting<'a> {
    /// Returns the entries of a segment that a merge has made, and has thereby checked.
    pub fn all_in(reader: &'a SegmentReader<'_>) -> impl Iterator<Item = Self> {
        reader.rows(Interval::RING).flatten().flat_map(move |row| {
            let waiting =
                move |it| Self { position: row.position, name: row.name, entry: Box::new(it) };
            reader.entries(row).flatten().map(waiting)
        })
    }

    pub fn add_to(&self, tally: &mut Tally) {
        self.entry.add_to(tally).unwrap_or_else(|error| skip(&error));
    }
}

/// The result of rolling up entries of one cell, which is yet to be written.
#[derive(Default)]
pub(crate) struct RolledUp {
    /// The new rollups, with their keys.
    pub rollups: Vec<(Vec<u8>, Rollup)>,
    replaced_bytes: u64,
    touched: Vec<Touched>,
    /// The list of the links with the most clicks in the entries.
    hottest: Bytes,
}

/// Adds entries to the stored rollups, and returns those without writing them.
pub(crate) fn roll_up(
    state: &impl StateRead,
    entries: &[Waiting<'_>],
    tally: &mut Tally,
    pacer: &mut Pacer,
) -> Result<RolledUp, Error> {
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|it| (it.position, it.name, it.entry.day()));
    let subjects: Vec<_> = entries.chunk_by(|a, b| a.name == b.name).collect();
    let (mut rolled_up, mut links) = (RolledUp::default(), Vec::new());
    for subjects in subjects.chunks(READS_AT_ONCE) {
        let head_key = |first: &Waiting| click_keys::head(first.position, first.name);
        let head_keys: Vec<_> = subjects.iter().map(|own| head_key(own[0])).collect();
        let heads: Vec<Option<Rollup>> = state.get_many(&head_keys)?;
        // A head goes with its link's last version, so only a first click needs the link to be read.
        let firsts = subjects.iter().zip(&heads).filter(|(_, head)| head.is_none());
        let mut exist = exist(state, firsts.map(|(own, _)| own[0].name))?.into_iter();
        for ((own, key), head) in subjects.iter().zip(head_keys).zip(heads) {
            pacer.pause();
            if head.is_some() || exist.next() == Some(true) {
                rolled_up.add(state, key, head, own, tally)?;
                let name = own[0].name;
                let clicks: u64 = own.iter().map(|it| it.entry.clicks()).sum();
                // One click says little of whether another will follow.
                links.extend((clicks > 1 && name.is_link()).then_some((Reverse(clicks), name)));
            }
        }
    }
    Ok(RolledUp { hottest: hottest_of(links), ..rolled_up })
}

fn hottest_of(mut links: Vec<(Reverse<u64>, Name<'_>)>) -> Bytes {
    links.sort_unstable();
    let links = links.into_iter().take(HOTTEST_LINKS).map(|(Reverse(clicks), name)| (name, clicks));
    hottest::write(links).into()
}

impl RolledUp {
    /// Keeps the cell's hottest links that lie outside the `part` of it that was rolled up.
    pub fn keep_hottest_outside(
        &mut self,
        part: Interval,
        state: &impl StateRead,
        cell_start: Position,
    ) -> Result<(), Error> {
        let former: Bytes = state.get(&click_keys::hottest(cell_start))?.unwrap_or_default();
        let is_outside = |name: Name<'_>| name.position().is_ok_and(|it| !part.contains(it));
        let kept = hottest::read(&former).filter(|(name, _)| is_outside(*name));
        let links = kept.chain(hottest::read(&self.hottest));
        self.hottest = hottest_of(links.map(|(name, clicks)| (Reverse(clicks), name)).collect());
        Ok(())
    }

    /// Writes the rollups and their cell's hottest links, and updates the range's count of `bytes`.
    pub fn store(
        self,
        batch: &mut Batch<'_>,
        cell_start: Position,
        bytes: &mut u64,
        touched: &mut Vec<Touched>,
    ) {
        touched.extend(self.touched);
        metrics::counter!("terse_rollups_written_total").increment(self.rollups.len() as u64);
        for (key, rollup) in self.rollups {
            *bytes += batch.put(key, &rollup);
        }
        *bytes = bytes.saturating_sub(self.replaced_bytes);
        if self.hottest.is_empty() {
            batch.delete(click_keys::hottest(cell_start));
        } else {
            batch.put(click_keys::hottest(cell_start), &self.hottest);
        }
    }

    /// Adds one subject's entries, which are in the order of their days.
    fn add(
        &mut self,
        state: &impl StateRead,
        head_key: Vec<u8>,
        mut head: Option<Rollup>,
        entries: &[&Waiting<'_>],
        tally: &mut Tally,
    ) -> Result<(), Error> {
        self.replaced_bytes += head.as_ref().map_or(0, |head| stored_bytes(&head_key, head));
        let first_written = self.rollups.len();
        let mut total = head.as_ref().and_then(|head| head.total).unwrap_or(0);
        for of_day in entries.chunk_by(|a, b| a.entry.day() == b.entry.day()) {
            let day = of_day[0].entry.day();
            let is_before_head = head.as_ref().is_some_and(|head| day < head.day);
            let day_key = is_before_head.then(|| click_keys::day(&head_key, day));
            let former = match &day_key {
                Some(key) => {
                    state.get(key)?.inspect(|it| self.replaced_bytes += stored_bytes(key, it))
                }
                None => head.take_if(|head| head.day == day),
            };
            former.map_or(Ok(()), |former| tally.merge(&former.tally)).map_err(damaged)?;
            let before = tally.clicks;
            of_day.iter().for_each(|it| it.add_to(tally));
            total = total.saturating_add(tally.clicks - before);
            let rollup = Rollup { day, tally: tally.take(), total: None };
            let earlier = match day_key {
                Some(key) => Some((key, rollup)),
                None => head.replace(rollup).map(|old| (click_keys::day(&head_key, old.day), old)),
            };
            self.rollups.extend(earlier.map(|(key, old)| (key, Rollup { total: None, ..old })));
        }
        self.rollups.extend(head.map(|head| (head_key, Rollup { total: Some(total), ..head })));
        let first_day = self.rollups[first_written..].iter().map(|(_, it)| it.day).min();
        let subject = entries[0].name.subject().ok();
        self.touched.extend(subject.zip(first_day).map(|(it, day)| Touched::Rollups(it, day)));
        Ok(())
    }
}

/// Returns for each name whether it is an owner, a tag, or a link that exists or can be brought back.
fn exist<'a>(
    state: &impl StateRead,
    names: impl Iterator<Item = Name<'a>>,
) -> Result<Vec<bool>, Error> {
    let subjects: Vec<_> = names.map(|name| name.subject().inspect_err(skip).ok()).collect();
    let links = subjects.iter().filter_map(|subject| match subject {
        Some(Subject::Link(key, _)) => Some(keys::link(key.position(), key)),
        _ => None,
    });
    let mut records = state.get_many::<Record>(&Vec::from_iter(links))?.into_iter();
    let exists = |subject: &Option<Subject>| match subject {
        Some(Subject::Link(key, incarnation)) => match records.next().flatten() {
            Some(record) => versions::has_incarnation(state, key, &record, *incarnation),
            None => Ok(false),
        },
        other => Ok(other.is_some()),
    };
    subjects.iter().map(exists).collect()
}

/// Returns a subject's rollups from day `first` on.
pub(crate) fn since(
    state: &impl StateRead,
    subject: &Subject,
    first: Day,
) -> Result<Vec<Rollup>, Error> {
    let head_key = click_keys::head(subject.position(), Name(&subject.name()));
    let Some(head) = state.get::<Rollup>(&head_key)? else { return Ok(Vec::new()) };
    let mut rollups =
        if first < head.day { before_head(state, &head_key, first)? } else { Vec::new() };
    rollups.push(head);
    Ok(rollups)
}

fn before_head(state: &impl StateRead, head_key: &[u8], first: Day) -> Result<Vec<Rollup>, Error> {
    let mut rollups = Vec::new();
    state.scan(click_keys::days(head_key, first, Day::LAST), |_, value| {
        rollups.push(codec::decode(value)?);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(rollups)
}

/// Whether a rollup holds anything that is past retention.
pub(crate) fn is_overdue(rollup: &Rollup, kept: Retention) -> Result<bool, Error> {
    let has_hours = || Tally::points(&rollup.tally, rollup.day, true).map(|it| !it.is_empty());
    Ok(rollup.day != Day::ARCHIVE
        && (rollup.day < kept.days || (rollup.day < kept.hours && has_hours().map_err(damaged)?)))
}

/// One subject's rollups, opened for the duration of one command.
pub(crate) struct SubjectRollups<'a, 'b> {
    batch: &'a mut Batch<'b>,
    /// The range's count of bytes.
    bytes: &'a mut u64,
    head: Vec<u8>,
}

impl<'a, 'b> SubjectRollups<'a, 'b> {
    pub fn of(subject: &Subject, batch: &'a mut Batch<'b>, bytes: &'a mut u64) -> Self {
        Self { batch, bytes, head: click_keys::head(subject.position(), Name(&subject.name())) }
    }

    fn key(&self, rollup: &Rollup) -> Vec<u8> {
        if rollup.total.is_some() {
            self.head.clone()
        } else {
            click_keys::day(&self.head, rollup.day)
        }
    }

    fn put(&mut self, rollup: &Rollup) {
        *self.bytes += self.batch.put(self.key(rollup), rollup);
    }

    fn remove(&mut self, rollup: &Rollup) {
        let key = self.key(rollup);
        *self.bytes = self.bytes.saturating_sub(stored_bytes(&key, rollup));
        self.batch.delete(key);
    }

    fn before_head(&self) -> Result<Vec<Rollup>, Error> {
        before_head(self.batch, &self.head, Day::ARCHIVE)
    }

    /// Stores a rollup from a backup, unless a retry has stored it already.
    pub fn load(mut self, rollup: &Rollup) -> Result<(), Error> {
        if self.batch.get::<Rollup>(&self.key(rollup))?.is_none() {
            self.put(rollup);
        }
        Ok(())
    }

    pub fn erase(mut self, range: Interval) -> Result<(), Error> {
        if let Some(head) = self.batch.get(&self.head)? {
            self.before_head()?.iter().chain([&head]).for_each(|rollup| self.remove(rollup));
            self.remove_from_hottest(range)?;
        }
        Ok(())
    }

    fn remove_from_hottest(&mut self, range: Interval) -> Result<(), Error> {
        let name = click_keys::name_of(&self.head)?;
        let position = name.position().map_err(damaged)?;
        let key = click_keys::hottest(click_keys::cell_start(range, position));
        let list: Bytes = self.batch.get(&key)?.unwrap_or_default();
        let others = hottest::write(hottest::read(&list).filter(|(other, _)| *other != name));
        if others.len() < list.len() {
            self.batch.put(key, &Bytes::from(others));
        }
        Ok(())
    }

    /// Forgets the hours of `day`, or adds it to the archive, if that is due.
    pub fn prune(mut self, day: Day, kept: Retention, tally: &mut Tally) -> Result<(), Error> {
        let found = match self.batch.get::<Rollup>(&self.head)? {
            Some(head) if head.day == day => Some(head),
            _ => self.batch.get(&click_keys::day(&self.head, day))?,
        };
        let Some(rollup) = found else { return Ok(()) };
        if !is_overdue(&rollup, kept)? {
            return Ok(());
        }
        let (day, others) = match rollup.total {
            _ if day >= kept.days => (day, Vec::new()),
            Some(_) => (Day::ARCHIVE, self.before_head()?),
            None => {
                let archive = self.batch.get(&click_keys::day(&self.head, Day::ARCHIVE))?;
                (Day::ARCHIVE, Vec::from_iter(archive))
            }
        };
        for part in others.iter().chain([&rollup]) {
            tally.merge(&part.tally).map_err(damaged)?;
            self.remove(part);
        }
        tally.forget_hours();
        self.put(&Rollup { day, tally: tally.take(), total: rollup.total });
        Ok(())
    }
}
