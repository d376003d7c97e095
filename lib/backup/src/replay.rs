//! Applies updates to a full backup's items, and takes links back to an earlier time.
//!
//! Everything about one link lies at its position, so each position is decided on its own.

use std::collections::BTreeMap;

use terse_model::{Key, Position, Version, WallTime};
use terse_protocol::{
    Attribution, Author, AuxBody, AuxId, AuxRecord, Body, Item, MAX_PAST_VERSIONS, PastVersion,
    Record, Verb,
    clicks::{Day, Incarnation, Rollup, Subject},
};

use crate::update::Update;

/// Returns the items after `updates`, with the links as they were `at` that time, if one is given.
/// Both lists are in the order of their positions, and the updates then in the order of time.
pub(crate) fn replay(items: Vec<Item>, updates: Vec<Update>, at: Option<WallTime>) -> Vec<Item> {
    if updates.is_empty() && at.is_none() {
        return items;
    }
    let mut result = Vec::with_capacity(items.len());
    let mut items = items.into_iter().map(|item| (item.position(), item)).peekable();
    let mut updates = updates.into_iter().map(|update| (update.position(), update)).peekable();
    loop {
        let next = items.peek().map(|it| it.0).into_iter().chain(updates.peek().map(|it| it.0));
        let Some(position): Option<Position> = next.min() else { return result };
        let start = result.len();
        result.extend(std::iter::from_fn(|| Some(items.next_if(|it| it.0 == position)?.1)));
        let is_later = |item: &Item| matches!(item, Item::Record(_, it) if !is_made_by(it, at));
        if updates.peek().is_some_and(|it| it.0 == position) || result[start..].iter().any(is_later)
        {
            let mut state = State::default();
            result.drain(start..).for_each(|item| state.insert(item));
            std::iter::from_fn(|| updates.next_if(|it| it.0 == position))
                .for_each(|it| state.apply(it.1));
            state.finish(at, &mut result);
        }
    }
}

fn is_made_by(record: &Record, time: Option<WallTime>) -> bool {
    time.is_none_or(|time| record.attribution().at <= time)
}

/// All that is known of one position.
#[derive(Default)]
struct State {
    links: BTreeMap<Key, BTreeMap<Version, Record>>,
    aux_records: Vec<(AuxId, AuxRecord)>,
    rollups: Vec<(Subject, BTreeMap<Day, Rollup>)>,
    rules: Vec<Item>,
}

impl State {
    fn insert(&mut self, item: Item) {
        match item {
            Item::Record(key, record) | Item::PastVersion((key, PastVersion { record, .. })) => {
                self.links.entry(key).or_default().insert(record.version, record);
            }
            Item::AuxRecord(id, aux) => self.aux_records.push((id, aux)),
            Item::Rollup(subject, rollup) => _ = self.days(subject).insert(rollup.day, rollup),
            rule @ Item::Rule(_) => self.rules.push(rule),
            Item::LinkCount(_) => {}
        }
    }

    fn days(&mut self, subject: Subject) -> &mut BTreeMap<Day, Rollup> {
        let index = self.rollups.iter().position(|(known, _)| *known == subject);
        let index = index.unwrap_or_else(|| {
            self.rollups.push((subject, BTreeMap::new()));
            self.rollups.len() - 1
        });
        &mut self.rollups[index].1
    }

    fn apply(&mut self, update: Update) {
        match update {
            Update::Version(key, mut record) => {
                let (versions, version) = (self.links.entry(key).or_default(), record.version);
                let writers = |it: &Record| (it.created_by, it.changed_by);
                match versions.get(&version) {
                    Some(known) if writers(known) == writers(&record) => {
                        record.visits_used = record.visits_used.max(known.visits_used);
                    }
                    // The cluster was rolled back, and has written this version again.
                    Some(_) => drop(versions.split_off(&version)),
                    None => {}
                }
                versions.insert(version, *record);
            }
            Update::AuxRecord(id, aux) => {
                self.aux_records.retain(|(known, _)| *known != id);
                self.aux_records.extend(aux.map(|aux| (id, aux)));
            }
            Update::Rollups(subject, first, rollups) => {
                let days = self.days(subject);
                days.split_off(&first);
                days.values_mut().for_each(|earlier| earlier.total = None);
                days.extend(rollups.into_iter().map(|rollup| (rollup.day, rollup)));
            }
        }
    }

    fn finish(self, at: Option<WallTime>, items: &mut Vec<Item>) {
        let links = BTreeMap::from_iter(
            self.links
                .into_iter()
                .map(|(key, versions)| (key, kept_versions(versions.into_values().collect(), at))),
        );
        let versions_of = |key: &Key| links.get(key).map_or(&[][..], Vec::as_slice);
        for (subject, days) in self.rollups {
            if let Subject::Link(key, own) = &subject
                && !versions_of(key).iter().any(|it| Incarnation::of_link(it) == Some(*own))
            {
                continue;
            }
            items.extend(days.into_values().map(|rollup| Item::Rollup(subject.clone(), rollup)));
        }
        for (id, aux) in self.aux_records {
            let is_orphan = matches!(&aux.body, AuxBody::Report(report)
                if versions_of(&report.key).last().is_none_or(Record::is_erased));
            items.extend((!is_orphan).then_some(Item::AuxRecord(id, aux)));
        }
        for (key, mut versions) in links {
            let past = versions.windows(2).map(|pair| PastVersion::new(pair[0].clone(), &pair[1]));
            items.extend(past.map(|past| Item::PastVersion((key.clone(), past))));
            items.extend(versions.pop().map(|current| Item::Record(key, current)));
        }
        items.extend(self.rules);
    }
}

/// Returns the versions of one link that a cluster should have, oldest first.
fn kept_versions(mut versions: Vec<Record>, at: Option<WallTime>) -> Vec<Record> {
    versions.drain(..versions.iter().rposition(Record::is_erased).unwrap_or(0));
    let current = match versions.iter().rposition(|record| is_made_by(record, at)) {
        Some(current) => current,
        None if versions[0].version == Version::FIRST => {
            return Vec::from_iter(reservation(&versions[0], &versions[versions.len() - 1]));
        }
        // The link was erased later, or its history does not reach back. Its code must stay taken.
        None => 0,
    };
    let later = versions.split_off(current + 1);
    let current = &mut versions[current];
    let same_link = later.iter().filter(|it| it.revived_by == current.revived_by);
    current.visits_used = same_link.map(|it| it.visits_used).fold(current.visits_used, u64::max);
    let oldest = current.version.0.saturating_sub(MAX_PAST_VERSIONS);
    versions.retain(|record| record.version.0 >= oldest);
    versions
}

/// Returns the tombstone that keeps a chosen code for its owner, though its link was made too late
/// to be restored. As after the undo of an import, a plain import brings the link back.
fn reservation(first: &Record, last: &Record) -> Option<Record> {
    let (at, author) = (first.attribution().at, Author::default());
    let body = last.link().map_or(last.body.clone(), |link| Body::tombstone(link, at));
    let mut tombstone = Record { body, ..last.clone() };
    tombstone.attribute(Attribution { verb: Verb::Undo, at, author }, last.creator(), Some(last));
    first.origin.is_chosen().then_some(tombstone)
}
