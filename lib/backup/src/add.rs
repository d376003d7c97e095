//! Takes increments from a cluster.
//!
//! The changelog names what has changed in the order of time. Its keys are collected and sorted by
//! position, and only then are their contents fetched, in the order in which they are written.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use terse_model::{Format, Registry};
use terse_protocol::{
    BackedUpCatalog, Counters, VersionId,
    changelog::{ChangesPage, Gap, HybridTime, Logged, Place, Touched},
};
use terse_wire::codec;

use crate::document::{self, Hex};
use crate::file::File;
use crate::increment::{Increment, file::UpdateWriter, name::Name};
use crate::manifest::Mark;
use crate::registry::{Base, RegistryFiles};
use crate::update::Update;
use crate::{Cause, Changelog, Error, Run, Store};

/// A longer span becomes several increments, each with about this many keys of each log in memory.
const MAX_KEYS: usize = 1 << 20;
const PAGE_KEYS: usize = 1 << 17;

/// The keys whose contents are fetched together.
const KEYS_AT_ONCE: usize = 2048;

/// The end of a chain, from which the next increment goes on.
#[derive(Clone)]
pub(crate) struct Tip {
    pub began_at: Timestamp,
    pub mark: Mark,
    /// The last increment's files, which the next one shares if nothing in them has changed.
    pub catalog: Option<File>,
    pub registry: Option<RegistryFiles>,
    pub rules: Option<File>,
    pub counters: String,
    pub base: Option<Base>,
}

impl From<Increment> for Tip {
    fn from(
        Increment { began_at, mark, catalog, registry, rules, counters, .. }: Increment,
    ) -> Self {
        Self { began_at, mark, catalog: Some(catalog), registry, rules, counters, base: None }
    }
}

/// What adding to a backup has written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Added {
    /// The number of versions of links.
    pub changes: u64,
    pub bytes: u64,
}

/// Takes increments from `source` into `place`.
pub(crate) struct Adder<'a, S> {
    pub place: &'a Store,
    pub source: &'a S,
    pub run: &'a Run<'a>,
}

/// Something whose content an increment needs.
enum Wanted {
    Version(VersionId),
    Other(Touched),
}

impl<S: Changelog> Adder<'_, S> {
    /// Adds all changes that were acknowledged before the call, and moves `tip` past them. Without
    /// `even_if_idle`, it writes nothing if nothing has changed. Returns `None` if the cluster no
    /// longer has all changes after `tip`.
    pub(crate) async fn add(
        &self,
        tip: &mut Tip,
        even_if_idle: bool,
    ) -> Result<Option<Added>, Error> {
        let began_at = now_in_millis().max(tip.began_at + jiff::SignedDuration::from_millis(1));
        let end = self.source.close().await.map_err(Error::Cluster)?;
        if end.era != tip.mark.era || end.time.0 < tip.mark.time() {
            return Ok(None);
        }
        let mut added = Added::default();
        loop {
            let Some((wanted, until)) = self.read_logs(tip.mark.time(), end.time).await? else {
                return Ok(None);
            };
            let is_last = until == end.time;
            let cut_at =
                Timestamp::from_millisecond(until.0.cast_signed() / 1000).unwrap_or(began_at);
            let began_at = if is_last { began_at } else { cut_at.clamp(tip.began_at, began_at) };
            let mark = Mark::new(tip.mark.chain, crate::Closed { time: until, ..end });
            if wanted.is_empty() && !even_if_idle && is_last && self.is_unchanged(tip, mark).await?
            {
                return Ok(Some(added));
            }
            *tip = self.write(tip, began_at, mark, wanted, &mut added).await?;
            if is_last {
                return Ok(Some(added));
            }
        }
    }

    /// Returns what has changed after `after`, sorted by position, and the time that this reaches.
    async fn read_logs(
        &self,
        after: u64,
        until: HybridTime,
    ) -> Result<Option<(Vec<Wanted>, HybridTime)>, Error> {
        let after = HybridTime(after);
        if after == until {
            return Ok(Some((Vec::new(), until)));
        }
        let links = read_log(after, until, |at| self.source.link_changes(at, until, PAGE_KEYS));
        let others = read_log(after, until, |at| self.source.touched(at, until, PAGE_KEYS));
        let (Some((links, links_end)), Some((others, others_end))) =
            tokio::try_join!(links, others)?
        else {
            return Ok(None);
        };
        let until = links_end.min(others_end);
        let links = links.into_iter().filter(|it| it.place.time <= until);
        let others = others.into_iter().filter(|it| it.place.time <= until).map(|it| it.change);
        let mut wanted = Vec::from_iter(links.map(|it| Wanted::Version(it.change.id)));
        wanted.extend(distinct(others.collect()).into_iter().map(Wanted::Other));
        wanted.sort_by_cached_key(|wanted| match wanted {
            Wanted::Version(id) => id.key.position(),
            Wanted::Other(touched) => touched.position(),
        });
        Ok(Some((wanted, until)))
    }

    async fn is_unchanged(&self, tip: &Tip, mark: Mark) -> Result<bool, Error> {
        let (catalog, counters, registry) = self.catalog().await?;
        let has_catalog = tip.catalog.as_ref().is_some_and(|it| it.sha256 == Hex::sha256(&catalog));
        let has_registry =
            tip.registry.as_ref().map_or(!registry.is_separate(), |it| it.holds(&registry));
        Ok(has_catalog && has_registry && counters == tip.counters && mark.rules == tip.mark.rules)
    }

    /// Returns the encoded catalog without its counters, then those, and its registry.
    async fn catalog(&self) -> Result<(Vec<u8>, String, Arc<Registry>), Error> {
        let catalog = self.source.backed_up().await.map_err(Error::Cluster)?;
        let counters = hex::encode(codec::encode(&catalog.counters));
        let rest = BackedUpCatalog { counters: Counters::default(), ..catalog };
        Ok((codec::encode(&rest), counters, rest.registry))
    }

    async fn write(
        &self,
        tip: &Tip,
        began_at: Timestamp,
        mark: Mark,
        wanted: Vec<Wanted>,
        added: &mut Added,
    ) -> Result<Tip, Error> {
        let (chain, after, until) = (mark.chain, tip.mark.time(), mark.time());
        let name = Name {
            began_at,
            chain,
            level: 0,
            after,
            until,
            written_at: began_at,
            run: rand::random(),
        };
        let file_name = name.with("zst");
        let mut writer = UpdateWriter::create(self.place, &file_name).await?;
        let fetches = stream::iter(wanted.chunks(KEYS_AT_ONCE)).map(|part| self.fetch(part));
        let mut fetches = fetches.buffered(self.run.parallel.get());
        while let Some(updates) = fetches.try_next().await? {
            let (before, started) = (writer.update_bytes, self.run.throttle.wait().await);
            writer.write(updates).await?;
            self.run.throttle.charge(writer.update_bytes - before, started);
        }
        let (versions, update_bytes) = (writer.versions, writer.update_bytes);
        // The catalog is read last, so that its counters cover every code in the updates.
        let (updates, (catalog, counters, registry)) =
            tokio::try_join!(writer.finish(), self.catalog())?;
        let catalog = match tip.catalog.clone().filter(|it| it.sha256 == Hex::sha256(&catalog)) {
            Some(shared) => shared,
            None => File::create(self.place, name.with("ledger"), catalog).await?,
        };
        let mut base = tip.base.clone();
        let registry = match tip.registry.clone().filter(|it| it.holds(&registry)) {
            None if registry.is_separate() => {
                let name = name.with("registry");
                Some(RegistryFiles::write(self.place, name, &registry, &mut base).await?)
            }
            shared => shared,
        };
        let rules = if mark.rules == tip.mark.rules {
            tip.rules.clone()
        } else {
            let rules = self.source.rules().await.map_err(Error::Cluster)?;
            Some(crate::rules::write(self.place, name.with("rules"), &rules).await?)
        };
        let cluster = Hex(self.source.cluster().0);
        let increment = Increment {
            cluster,
            began_at,
            mark,
            versions,
            update_bytes,
            updates,
            catalog,
            registry,
            counters,
            rules,
        };
        document::create(self.place, &name.document(), Format(2), &increment).await?;
        let is_new =
            |file: &&File| Name::parse(&file.name).is_some_and(|(it, _)| it.run == name.run);
        added.bytes += increment.files().filter(is_new).map(|file| file.bytes).sum::<u64>();
        added.changes += versions;
        Ok(Tip { base, ..increment.into() })
    }

    /// Returns the updates for `wanted`, in the order of their positions.
    async fn fetch(&self, wanted: &[Wanted]) -> Result<Vec<Update>, Error> {
        let (mut ids, mut others) = (Vec::new(), Vec::new());
        for wanted in wanted {
            match wanted {
                Wanted::Version(id) => ids.push(id.clone()),
                Wanted::Other(touched) => others.push(touched.clone()),
            }
        }
        let fetched = tokio::try_join!(self.source.versions(&ids), self.source.current(&others));
        let (records, items) = fetched.map_err(Error::Cluster)?;
        // A version that is gone was erased or is very old, and a later one follows it.
        let versions = ids.into_iter().zip(records);
        let versions = versions.filter_map(|(id, it)| Some(Update::Version(id.key, it?.into())));
        let others = others.into_iter().zip(items).filter_map(|(it, items)| Update::of(it, items));
        let mut updates = Vec::from_iter(versions.chain(others));
        updates.sort_by_cached_key(Update::position);
        Ok(updates)
    }
}

/// Names hold times to the millisecond.
fn now_in_millis() -> Timestamp {
    terse_model::WallTime::from(Timestamp::now()).timestamp()
}

/// Reads one log up to `until`, or up to an earlier time if it has too many keys. Returns the keys
/// and that time, or `None` at a gap.
async fn read_log<T, F: Future<Output = Result<Result<ChangesPage<T>, Gap>, Cause>>>(
    after: HybridTime,
    until: HybridTime,
    read: impl Fn(Place) -> F,
) -> Result<Option<(Vec<Logged<T>>, HybridTime)>, Error> {
    let (mut changes, mut place) = (Vec::new(), Place::end_of(after));
    loop {
        let Ok(page) = read(place).await.map_err(Error::Cluster)? else { return Ok(None) };
        let has_more = page.has_more();
        place = page.next;
        changes.extend(page.changes);
        if !has_more {
            return Ok(Some((changes, until)));
        }
        let last_whole = changes.iter().map(|it| it.place.time).rfind(|time| *time < place.time);
        if let Some(time) = last_whole.filter(|_| changes.len() >= MAX_KEYS) {
            return Ok(Some((changes, time)));
        }
    }
}

/// Leaves one of each. For a subject's rollups, that is the one with the earliest day.
fn distinct(mut all: Vec<Touched>) -> Vec<Touched> {
    all.sort_by_cached_key(|touched| match touched {
        Touched::Record(_) => (touched.position(), 0, 0),
        Touched::AuxRecord(_) => (touched.position(), 1, 0),
        Touched::Rollups(_, day) => (touched.position(), 2, day.0),
    });
    all.dedup_by(|later, earlier| match (&*later, &*earlier) {
        (Touched::Rollups(subject, _), Touched::Rollups(same, _)) => subject == same,
        _ => later == earlier,
    });
    all
}
