//! Keeps a series of backups in one place up to date, once or continuously.

use std::{convert::Infallible, fmt, time::Duration};

use bytes::Bytes;
use jiff::Timestamp;
use terse_runtime::Backoff;
use tokio::time::{Instant, sleep, sleep_until};

use crate::add::{Added, Adder, Tip};
use crate::document::{self, Hex};
use crate::increment::Increment;
use crate::series::{self, Series};
use crate::unfinished::{UNFINISHED, Unfinished};
use crate::{Changelog, Error, Event, Run, Store, Summary, take, tidy};

/// A continuous backup begins an increment this often. With the time that one takes, this bounds
/// what a destroyed cluster loses.
const INCREMENT_EVERY: Duration = Duration::from_secs(2);

/// This often it tidies the place, tells the cluster, and records that nothing has changed.
const UPKEEP_EVERY: Duration = Duration::from_secs(60);

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(8));

/// Why a full backup is taken where an increment was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FullBecause {
    First,
    HistoryEnded,
    NoStartingPoint,
    OlderThanKeep,
    ClusterFull,
}

impl fmt::Display for FullBecause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::First => "there is no backup here yet",
            Self::HistoryEnded => "the cluster's history no longer reaches the last backup",
            Self::NoStartingPoint => "the last backup was taken while the cluster kept no history",
            Self::OlderThanKeep => "the last full backup is older than --keep",
            Self::ClusterFull => "the cluster takes no writes, which an increment needs",
        })
    }
}

/// What bringing a place up to date has done.
pub struct Extended {
    /// The place holds every change that was acknowledged before this time.
    pub began_at: Timestamp,
    pub increment: Option<Added>,
    pub full: Option<(FullBecause, Summary)>,
}

/// A series of backups of `source` in `place`.
pub struct Continuous<'a, S> {
    pub place: &'a Store,
    pub source: &'a S,
    /// How far back a restore must be able to go. Without it, nothing is removed.
    pub keep: Option<Duration>,
    pub run: &'a Run<'a>,
}

impl<S: Changelog> Continuous<'_, S> {
    /// Adds an increment, or a full backup if that is needed, and tidies the place.
    pub async fn extend(&self) -> Result<Extended, Error> {
        let (mut extended, _) = self.catch_up().await?;
        if extended.full.is_none()
            && let Some(summary) = self.take_full_if_due().await?
        {
            extended.began_at = summary.began_at;
            extended.full = Some((FullBecause::OlderThanKeep, summary));
        }
        self.tidy().await?;
        Ok(extended)
    }

    /// Keeps adding increments. Once it has added one, it tries again after any failure.
    pub async fn follow(&self) -> Result<Infallible, Error> {
        let (_, mut tip) = self.catch_up().await?;
        self.run.emit(Event::Following);
        loop {
            match tip {
                // A full backup may take hours, in which increments and merges go on.
                Some(tip) => tokio::select! {
                    () = self.add_until_gap(tip) => {}
                    () = self.periodically(async || self.take_full_if_due().await.map(drop)) => {}
                    () = self.periodically(async || self.tidy().await) => {}
                },
                None => {
                    _ = self.retry(async || self.source.close().await.map_err(Error::Cluster)).await
                }
            }
            self.warn_if_failed(self.tidy().await);
            (_, tip) = self.retry(async || self.catch_up().await).await;
        }
    }

    async fn add_until_gap(&self, mut tip: Tip) {
        let mut reported_at = Instant::now();
        loop {
            let (began, is_due) = (Instant::now(), reported_at.elapsed() >= UPKEEP_EVERY);
            if self.retry(async || self.adder().add(&mut tip, is_due).await).await.is_none() {
                return;
            }
            if is_due {
                if !self.retry(async || self.reaches(&tip).await).await {
                    return self.run.warn("files of the backup have disappeared".to_owned());
                }
                self.report(tip.began_at).await;
                reported_at = began;
            }
            sleep_until(began + INCREMENT_EVERY).await;
        }
    }

    /// Whether the place still holds a full backup and all increments up to `tip`.
    async fn reaches(&self, tip: &Tip) -> Result<bool, Error> {
        let stored = self.tip(&Series::list(self.place).await?).await?;
        Ok(stored.is_ok_and(|it| it.mark.chain == tip.mark.chain && it.began_at >= tip.began_at))
    }

    /// Does `work` once in each [`UPKEEP_EVERY`], whether or not it fails. It never returns.
    async fn periodically(&self, work: impl AsyncFn() -> Result<(), Error>) {
        loop {
            sleep(UPKEEP_EVERY).await;
            self.warn_if_failed(work().await);
        }
    }

    fn warn_if_failed(&self, outcome: Result<(), Error>) {
        outcome.unwrap_or_else(|error| self.run.warn(format!("{error}; trying again")));
    }

    async fn retry<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T, Error>) -> T {
        let mut failures = 0;
        loop {
            match attempt().await {
                Ok(done) => return done,
                Err(error) => self.warn_if_failed(Err(error)),
            }
            failures += 1;
            sleep(RETRY.delay(failures)).await;
        }
    }

    fn adder(&self) -> Adder<'_, S> {
        Adder { place: self.place, source: self.source, run: self.run }
    }

    /// Brings the place up to date. Also returns where to go on, unless the cluster could not say.
    async fn catch_up(&self) -> Result<(Extended, Option<Tip>), Error> {
        let series = Series::list(self.place).await?;
        let because = match self.tip(&series).await? {
            Err(because) => because,
            Ok(mut tip) => match self.adder().add(&mut tip, true).await {
                Ok(None) => FullBecause::HistoryEnded,
                Ok(increment) => {
                    self.report(tip.began_at).await;
                    let extended = Extended { began_at: tip.began_at, increment, full: None };
                    return Ok((extended, Some(tip)));
                }
                Err(Error::Cluster(_)) if matches!(self.source.begin().await, Ok((_, None))) => {
                    FullBecause::ClusterFull
                }
                Err(error) => return Err(error),
            },
        };
        let summary = self.take_full(&series, series.next_chain(), because).await?;
        let tip = self.tip(&Series::list(self.place).await?).await?.ok();
        let (began_at, full) = (summary.began_at, Some((because, summary)));
        Ok((Extended { began_at, increment: None, full }, tip))
    }

    /// Returns the end of the newest chain, or why there is none to go on from.
    async fn tip(&self, series: &Series) -> Result<Result<Tip, FullBecause>, Error> {
        let Some(full) = series.fulls.last() else { return Ok(Err(FullBecause::First)) };
        let manifest = &full.manifest;
        if manifest.cluster != Hex(self.source.cluster().0) {
            let (location, cluster) = (self.place.path(""), manifest.cluster.to_string());
            return Err(Error::OtherCluster { location, cluster });
        }
        let Some(mark) = manifest.mark else { return Ok(Err(FullBecause::NoStartingPoint)) };
        // Going on from before the newest full backup keeps the older ones' increments whole.
        let earlier = series.chain(mark.chain).into_iter().filter(|it| it.until <= mark.time());
        let whole = series.after(full).into_iter().take_while(|name| series.has(&name.with("zst")));
        let candidates = earlier.max_by_key(|name| name.end()).into_iter().chain(whole);
        // Going on from before an increment that has lost a file takes its changes again.
        for name in Vec::from_iter(candidates).iter().rev() {
            let increment = Increment::read(self.place, name).await?;
            if increment.files().all(|file| series.has(&file.name)) {
                return Ok(Ok(increment.into()));
            }
        }
        let (catalog, registry, rules, counters, base) = Default::default();
        Ok(Ok(Tip { began_at: manifest.began_at, mark, catalog, registry, rules, counters, base }))
    }

    async fn take_full(
        &self,
        series: &Series,
        chain: u32,
        because: FullBecause,
    ) -> Result<Summary, Error> {
        self.run.emit(Event::TakingFull(because.to_string()));
        let mut number = series.next_number();
        let begun =
            document::read::<Unfinished>(&series::store_of(self.place, number), UNFINISHED).await?;
        // One that was begun in another chain may have parts from before a rollback.
        number += u32::from(begun.and_then(|it| it.mark).is_some_and(|it| it.chain != chain));
        if number > 0 {
            self.place.create(&series::announcement(number), Bytes::new()).await?;
        }
        take::take_into(&series::store_of(self.place, number), self.source, chain, self.run).await
    }

    async fn take_full_if_due(&self) -> Result<Option<Summary>, Error> {
        let Some(keep) = self.keep else { return Ok(None) };
        let series = Series::list(self.place).await?;
        let newest = &series.newest(self.place).await?.manifest;
        match newest.mark.filter(|_| newest.began_at + keep < Timestamp::now()) {
            Some(mark) => {
                self.take_full(&series, mark.chain, FullBecause::OlderThanKeep).await.map(Some)
            }
            None => Ok(None),
        }
    }

    async fn tidy(&self) -> Result<(), Error> {
        tidy::tidy(self.place, self.keep, Timestamp::now(), self.run).await
    }

    async fn report(&self, began_at: Timestamp) {
        take::report(self.source, began_at, self.run).await;
    }
}
