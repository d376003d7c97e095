//! Chooses what to read from a place for one point in time, and reads it as a single set of items.

use std::{cell::RefCell, sync::Arc};

use jiff::Timestamp;
use terse_model::{
    Interval, Position, WallTime,
    registry::{Entry, RegistryChange},
};
use terse_protocol::{BackedUpCatalog, Item};
use terse_wire::codec;

use crate::document::Hex;
use crate::increment::{Increment, file::UpdateMerger, name::Name};
use crate::manifest::Part;
use crate::replay::replay;
use crate::run::Progress;
use crate::series::{Full, Series};
use crate::update::Update;
use crate::{Corruption, Error, Run, Store, Summary, part, rules};

/// A full backup with the increments that follow it.
pub struct Backup<'a> {
    pub(crate) place: &'a Store,
    pub(crate) full: Full,
    pub(crate) increments: Vec<Increment>,
    /// The time to which links are taken back.
    at: Option<Timestamp>,
    /// The newest catalog in the place, without the keys and webhooks that were made after `at`.
    pub catalog: BackedUpCatalog,
    /// The time at which that catalog was current.
    pub(crate) newest_at: Timestamp,
    /// The rules by position, if they have changed since the full backup.
    rules: Option<Vec<Item>>,
    /// The links whose erasure only other files show, by position.
    erasures: Vec<Update>,
}

impl<'a> Backup<'a> {
    /// Opens the newest state in `place`, or that with the links as they were `at` an earlier time.
    pub async fn open(
        place: &'a Store,
        at: Option<Timestamp>,
        run: &Run<'_>,
    ) -> Result<Self, Error> {
        let mut series = Series::list(place).await?;
        let newest = series.newest(place).await?;
        let read = async |names: Vec<Name>| {
            run.each(names, async |_, name| Increment::read(place, &name).await).await
        };
        let (cut_off, whole_until) = (series.cut_off(newest), series.complete_until(newest));
        if let Some(first) = cut_off.first() {
            let gap = place.damaged(&first.document(), Corruption::AfterGap(whole_until));
            at.ok_or(gap)?;
            run.warn(
                "an increment is missing, so links that were erased in it will be back".into(),
            );
        }
        let last = cut_off.last().copied().or(series.after(newest).pop());
        let newest_at = last.map_or(whole_until, |last| last.began_at.max(whole_until));
        let last = read(Vec::from_iter(last)).await?.pop();
        let mut catalog = read_catalog(place, newest, last.as_ref()).await?;
        let index = at.map_or(Ok(series.fulls.len() - 1), |at| choose(&series, at))?;
        let increments = read(series.after(&series.fulls[index])).await?;

        // Erasures count even if they are in none of those files.
        let mut erasures = read_erasures(place, None, &read(cut_off).await?, run).await?;
        let mut covering = &series.fulls[index];
        for later in &series.fulls[index + 1..] {
            let chain = |full: &Full| full.manifest.mark.map(|mark| mark.chain);
            if chain(later) != chain(covering)
                || series.complete_until(covering) < later.manifest.finished_at
            {
                let increments = read(series.after(later)).await?;
                erasures.extend(read_erasures(place, Some(later), &increments, run).await?);
                covering = later;
            }
        }
        erasures.sort_by_key(Update::position);
        let rules = match increments.last().and_then(|last| last.rules.as_ref()) {
            Some(file) => Some(rules::read(place, file).await?),
            None => None,
        };
        at.into_iter().for_each(|at| take_back(&mut catalog, at.into()));
        let full = series.fulls.swap_remove(index);
        Ok(Self { place, full, increments, at, catalog, newest_at, rules, erasures })
    }

    pub fn summary(&self) -> Summary {
        let mut summary = self.full.manifest.summary();
        for increment in &self.increments {
            summary.began_at = summary.began_at.max(increment.began_at);
            summary.changes += increment.versions;
            summary.bytes += increment.updates.file.bytes;
        }
        let finished_at = summary.finished_at.max(summary.began_at);
        Summary { finished_at, increments: self.increments.len(), at: self.at, ..summary }
    }

    /// Identifies what a restore would load, so that only the same restore can be resumed.
    pub fn id(&self) -> u128 {
        let (id, last) = (self.full.manifest.id.0, self.increments.last());
        if last.is_none() && self.at.is_none() {
            return u128::from_be_bytes(id);
        }
        let described = format!("{id:?} {:?} {:?}", last.map(|it| it.began_at), self.at);
        u128::from_be_bytes(
            *Hex::sha256(described.as_bytes()).0.first_chunk().expect("it is longer"),
        )
    }

    /// Returns the size of its items before compression, at most.
    pub fn item_bytes(&self) -> u64 {
        let parts = self.full.manifest.parts.iter().map(|part| part.item_bytes);
        parts.chain(self.increments.iter().map(|it| it.update_bytes)).sum()
    }

    /// Passes the items of every part that overlaps `wanted` to `take`, a few at a time. All items of
    /// one position come together.
    pub async fn read(
        &self,
        wanted: Interval,
        run: &Run<'_>,
        take: impl AsyncFn(Vec<Item>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let parts = self.full.manifest.parts.iter().filter(|it| it.interval().overlaps(wanted));
        let read = async |_, part| self.read_part(part, Progress::SILENT, &take).await;
        run.each(parts, read).await.map(drop)
    }

    /// Passes a part's items to `take`, with the increments applied.
    pub(crate) async fn read_part(
        &self,
        part: &Part,
        progress: Progress<'_>,
        take: impl AsyncFn(Vec<Item>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (interval, files) = (part.interval(), self.increments.iter().map(|it| &it.updates));
        let (mut merger, mut next) =
            (UpdateMerger::new(self.place, files, interval), Some(interval.first));
        let mut advance = async |mut items: Vec<Item>, last: Position| {
            while let Some(first) = next.filter(|first| *first <= last) {
                let (updates, reached) = merger.next(last).await?;
                let rest = items.split_off(items.partition_point(|it| it.position() <= reached));
                let within = Interval { first, last: reached };
                let replayed = self.replay(std::mem::replace(&mut items, rest), updates, within);
                next = reached.0.checked_add(1).map(Position);
                if !replayed.is_empty() {
                    take(replayed).await?;
                }
            }
            Ok(())
        };
        let block = async |items: Vec<Item>, _| {
            let last = items.last().expect("an empty block is not passed on").position();
            advance(items, last).await
        };
        part::read(&self.full.store, part, progress, block).await?;
        advance(Vec::new(), interval.last).await
    }

    fn replay(
        &self,
        mut items: Vec<Item>,
        mut updates: Vec<Update>,
        within: Interval,
    ) -> Vec<Item> {
        if let Some(rules) = &self.rules {
            items.retain(|item| !matches!(item, Item::Rule(_)));
            items.extend_from_slice(part_of(rules, within, Item::position));
            items.sort_by_cached_key(Item::position);
        }
        if let erasures @ [_, ..] = part_of(&self.erasures, within, Update::position) {
            updates.extend_from_slice(erasures);
            updates.sort_by_cached_key(Update::position);
        }
        replay(items, updates, self.at.map(WallTime::from))
    }
}

fn part_of<T>(sorted: &[T], interval: Interval, position: fn(&T) -> Position) -> &[T] {
    let start = sorted.partition_point(|it| position(it) < interval.first);
    &sorted[start..sorted.partition_point(|it| position(it) <= interval.last)]
}

/// Returns the index of the newest full backup from which the state `at` that time follows.
fn choose(series: &Series, at: Timestamp) -> Result<usize, Error> {
    let span = |full: &Full| (full.manifest.began_at, series.complete_until(full));
    let holds = |full: &Full| matches!(span(full), (first, last) if (first..=last).contains(&at));
    series.fulls.iter().rposition(holds).ok_or_else(|| {
        let mut spans = Vec::from_iter(series.fulls.iter().map(span));
        spans.dedup_by(|later, earlier| {
            later.0 <= earlier.1 && {
                earlier.1 = earlier.1.max(later.1);
                true
            }
        });
        let spans = spans.iter().map(|(first, last)| format!("from {first:.3} to {last:.3}"));
        Error::NotCovered { at, spans: Vec::from_iter(spans).join(", and ") }
    })
}

async fn read_catalog(
    place: &Store,
    full: &Full,
    last: Option<&Increment>,
) -> Result<BackedUpCatalog, Error> {
    let mut catalog: BackedUpCatalog = full.manifest.catalog.decode(&full.store).await?;
    let mut registry = full.manifest.registry.as_ref().map(|files| (files, &full.store));
    if let Some(last) = last {
        let counters = hex::decode(&last.counters).ok().and_then(|it| codec::decode(&it).ok());
        let damaged = || place.damaged(&last.updates.file.name, Corruption::Checksum);
        catalog.counters.merge(counters.ok_or_else(damaged)?);
        // A full backup's catalog is read at its end, which an increment may precede.
        if last.began_at >= full.manifest.finished_at {
            catalog.registry = last.catalog.decode::<BackedUpCatalog>(place).await?.registry;
            registry = last.registry.as_ref().map(|files| (files, place));
        }
    }
    if let Some((files, store)) = registry {
        catalog.registry = files.read(store).await?;
    }
    Ok(catalog)
}

/// Removes the keys and webhooks that were made after `at`. Owners and domains stay, since their IDs
/// and hosts must never be given to others.
fn take_back(catalog: &mut BackedUpCatalog, at: WallTime) {
    let registry = &catalog.registry;
    let keys = registry.keys().filter(|key| key.created_at > at);
    let webhooks = registry.webhooks().filter(|webhook| webhook.created_at > at);
    let keys = keys.map(|key| Entry::Key(key.clone().into()));
    let webhooks = webhooks.map(|webhook| Entry::Webhook(webhook.clone().into()));
    for removal in Vec::from_iter(keys.chain(webhooks).map(RegistryChange::Remove)) {
        Arc::make_mut(&mut catalog.registry).apply_change(&removal);
    }
}

/// Returns the erasures in a full backup and in some increments.
async fn read_erasures(
    place: &Store,
    full: Option<&Full>,
    increments: &[Increment],
    run: &Run<'_>,
) -> Result<Vec<Update>, Error> {
    let erasures = RefCell::new(Vec::new());
    let erasure = |item| match item {
        Item::Record(key, record)
        | Item::PastVersion((key, terse_protocol::PastVersion { record, .. })) => {
            record.is_erased().then(|| Update::Version(key, record.into()))
        }
        _ => None,
    };
    let collect = async |items: Vec<Item>, _| {
        erasures.borrow_mut().extend(items.into_iter().filter_map(erasure));
        Ok(())
    };
    if let Some(Full { store, manifest, .. }) = full {
        let read = async |_, part| part::read(store, part, Progress::SILENT, &collect).await;
        run.each(&manifest.parts, read).await?;
    }
    for increment in increments {
        let is_erasure =
            |it: &Update| matches!(it, Update::Version(_, record) if record.is_erased());
        let collect =
            |updates: Vec<_>| erasures.borrow_mut().extend(updates.into_iter().filter(is_erasure));
        increment.updates.check(place, collect).await?;
    }
    Ok(erasures.into_inner())
}
