//! Reads what has changed in a cluster, for incremental backups.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use terse_model::{Format, Index, Position, WallTime};
use terse_protocol::{
    Catalog, Item, Record, VersionId,
    admin::Call,
    changelog::{
        ChangeFilter, ChangesPage, Closed, Gap, HistoryRequest, HybridTime, LinkChange, LogPage,
        LogQuery, LogReader, Place, Touched,
    },
    edit::{Edit, EditError},
};

use crate::{
    Error,
    copy::{Export, TIMEOUT},
};

/// Replies share one queue for each node, and one that does not fit is asked for again.
const CALLS_AT_ONCE: usize = 16;

/// The first cluster version that has a changelog.
const CHANGELOG: Format = Format(2);

impl Export {
    /// Fails unless the cluster keeps a changelog.
    pub fn check_changelog(&self) -> Result<(), Error> {
        let has_one = self.client.catalog().directory.version >= CHANGELOG;
        if has_one { Ok(()) } else { Err(EditError::NeedsUpgrade(CHANGELOG).into()) }
    }

    /// Closes a time that is after every change acknowledged before the call.
    pub async fn close(&self) -> Result<Closed, Error> {
        self.check_changelog()?;
        let ask = |query| HistoryRequest::Changes(query, ChangeFilter::default());
        let clocks =
            self.read_log::<LinkChange>(LogReader::new(&self.starts(), Place::default(), 0), ask);
        let rules = self.client.call_meta::<Index>(TIMEOUT, &Call::LastRuleChange(()));
        let (page, rules) = tokio::try_join!(clocks, rules)?;
        let time = page.expect("a reader of no changes meets no gap").until;
        Ok(Closed { era: self.client.catalog().directory.epoch.era, time, rules })
    }

    pub async fn link_changes(
        &self,
        after: Place,
        until: HybridTime,
        limit: usize,
    ) -> Result<Result<ChangesPage<LinkChange>, Gap>, Error> {
        let reader = LogReader::new(&self.starts(), after, limit).until(until);
        self.read_log(reader, |query| HistoryRequest::Changes(query, ChangeFilter::default())).await
    }

    pub async fn touched(
        &self,
        after: Place,
        until: HybridTime,
        limit: usize,
    ) -> Result<Result<ChangesPage<Touched>, Gap>, Error> {
        let reader = LogReader::new(&self.starts(), after, limit).until(until);
        self.read_log(reader, HistoryRequest::Touched).await
    }

    /// Returns each of these versions, which are sorted by position, if it is still kept.
    pub async fn versions(&self, wanted: &[VersionId]) -> Result<Vec<Option<Record>>, Error> {
        self.read_each(wanted, |id| id.key.position(), HistoryRequest::Versions).await
    }

    /// Returns what is now stored under each of these, which are sorted by position.
    pub async fn current(&self, wanted: &[Touched]) -> Result<Vec<Vec<Item>>, Error> {
        self.read_each(wanted, Touched::position, HistoryRequest::Current).await
    }

    /// Tells the cluster that a backup holds all that it acknowledged before `time`.
    pub async fn record_backup(&self, time: WallTime) -> Result<(), Error> {
        match self.check_changelog() {
            Ok(()) => self.client.edit(vec![Edit::BackedUp(time)]).await,
            Err(_) => Ok(()),
        }
    }

    fn starts(&self) -> Vec<Position> {
        self.client.catalog().directory.ranges.ranges().iter().map(|it| it.interval.first).collect()
    }

    async fn read_log<T: DeserializeOwned>(
        &self,
        mut reader: LogReader<T>,
        request: impl Fn(LogQuery) -> HistoryRequest,
    ) -> Result<Result<ChangesPage<T>, Gap>, Error> {
        let request = &request;
        let ask = |(first, query): (Position, LogQuery)| {
            self.client.retry(TIMEOUT, move |catalog: Arc<Catalog>| async move {
                let range = catalog.directory.ranges.locate(first);
                // The directory has yet to learn of a split.
                if range.interval.first != first {
                    return Err(Error::NoLeader(range.id));
                }
                let call = Call::History((range.id, request(query)));
                self.client.call_leader::<LogPage<T>>(range, &call).await
            })
        };
        while let queries = reader.queries()
            && !queries.is_empty()
        {
            let mut pages = stream::iter(queries).map(ask).buffer_unordered(CALLS_AT_ONCE);
            while let Some(page) = pages.try_next().await? {
                reader.add(page);
            }
        }
        Ok(reader.finish())
    }

    async fn read_each<W: Clone, A: DeserializeOwned>(
        &self,
        wanted: &[W],
        position: fn(&W) -> Position,
        request: fn(Vec<W>) -> HistoryRequest,
    ) -> Result<Vec<A>, Error> {
        let catalog = self.client.catalog();
        let range_of = |wanted: &W| catalog.directory.ranges.locate(position(wanted)).id;
        let read = |part: &[W]| {
            let all = part.to_vec();
            async move {
                let mut answers = Vec::<A>::with_capacity(all.len());
                while answers.len() < all.len() {
                    let rest = &all[answers.len()..];
                    let attempt = |catalog: Arc<Catalog>| async move {
                        let range = catalog.directory.ranges.locate(position(&rest[0]));
                        let own = rest.partition_point(|it| position(it) <= range.interval.last);
                        let call = Call::History((range.id, request(rest[..own].to_vec())));
                        self.client.call_leader::<Vec<A>>(range, &call).await
                    };
                    answers.extend(self.client.retry(TIMEOUT, attempt).await?);
                }
                Ok::<_, Error>(answers)
            }
        };
        let parts = stream::iter(wanted.chunk_by(|a, b| range_of(a) == range_of(b)));
        parts.map(read).buffered(CALLS_AT_ONCE).try_concat().await
    }
}
