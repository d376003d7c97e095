//! Reads the past from the nodes: links' versions, and the changelog.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use terse_model::{Key, MonotonicTime, Position};
use terse_protocol::{
    AuxId, AuxRecord, Item, Record, VersionId,
    changelog::{
        ChangeFilter, ChangesPage, Gap, HistoryRequest, LinkChange, LogPage, LogReader, Place,
        Touched,
    },
    message::Request,
};

use super::{ClusterClient, OPERATION_TIMEOUT};
use crate::{
    clock,
    cluster::{Group, UnavailableReason},
};

impl ClusterClient {
    /// Returns a link's record and its past versions, newest first. The read is linearizable.
    pub async fn history(&self, key: &Key) -> Result<Vec<Record>, UnavailableReason> {
        let request = |range| Request::History((range, HistoryRequest::History(key.clone())));
        self.ask_owner(key.position(), request, clock::now() + OPERATION_TIMEOUT).await
    }

    /// Reads an auxiliary record without the write that a compare-and-swap takes.
    pub async fn read_aux(&self, id: AuxId) -> Result<Option<AuxRecord>, UnavailableReason> {
        Ok(self.read_aux_records(&[id]).await?.pop().flatten())
    }

    pub async fn read_aux_records(
        &self,
        ids: &[AuxId],
    ) -> Result<Vec<Option<AuxRecord>>, UnavailableReason> {
        let wanted = Vec::from_iter(ids.iter().copied().map(Touched::AuxRecord));
        let found = self.read_each(&wanted, Touched::position, HistoryRequest::Current).await?;
        let record = |mut items: Vec<Item>| match items.pop()? {
            Item::AuxRecord(_, record) => Some(record),
            _ => None,
        };
        Ok(found.into_iter().map(record).collect())
    }

    /// Returns each of these versions, or `None` for one that is not kept.
    pub async fn versions(
        &self,
        wanted: &[VersionId],
    ) -> Result<Vec<Option<Record>>, UnavailableReason> {
        self.read_each(wanted, |id| id.key.position(), HistoryRequest::Versions).await
    }

    /// Returns the answer about each of `wanted`, in one call to each range if they fit.
    async fn read_each<W: Clone, A: Clone + DeserializeOwned>(
        &self,
        wanted: &[W],
        position: fn(&W) -> Position,
        request: fn(Vec<W>) -> HistoryRequest,
    ) -> Result<Vec<A>, UnavailableReason> {
        let deadline = clock::now() + OPERATION_TIMEOUT;
        let mut found: Vec<Option<A>> = vec![None; wanted.len()];
        loop {
            let mut by_range = BTreeMap::<_, (Arc<Group>, Vec<usize>)>::new();
            for index in (0..wanted.len()).filter(|index| found[*index].is_none()) {
                let range = self.cluster().ranges.get(position(&wanted[index]));
                by_range.entry(range.id).or_insert((range, Vec::new())).1.push(index);
            }
            if by_range.is_empty() {
                return Ok(found.into_iter().flatten().collect());
            }
            let ask = |(range, indexes): (Arc<Group>, Vec<usize>)| async move {
                let part = Vec::from_iter(indexes.iter().map(|index| wanted[*index].clone()));
                // A split takes the upper end of a range.
                let last = part.iter().map(position).max().expect("it has one");
                let request = Request::History((range.id, request(part)));
                let answers: Option<Vec<_>> =
                    self.ask_range(&range, last, &request, deadline).await?;
                Ok::<_, UnavailableReason>(indexes.into_iter().zip(answers.unwrap_or_default()))
            };
            let replies = try_join_all(by_range.into_values().map(ask).collect::<Vec<_>>()).await?;
            replies.into_iter().flatten().for_each(|(index, answer)| found[index] = Some(answer));
        }
    }

    /// Reads up to `limit` changes that follow `after`.
    pub async fn changes(
        &self,
        after: Place,
        filter: ChangeFilter,
        limit: usize,
    ) -> Result<Result<ChangesPage<LinkChange>, Gap>, UnavailableReason> {
        let deadline = clock::now() + OPERATION_TIMEOUT;
        let starts = Vec::from_iter(self.cluster().ranges.all().iter().map(|range| range.first));
        let mut reader = LogReader::new(&starts, after, limit);
        if let Some(operation) = filter.operation {
            reader = reader.not_before(operation.issued_at);
        }
        while let queries = reader.queries()
            && !queries.is_empty()
        {
            let ask = |(first, query)| {
                self.read_log(first, HistoryRequest::Changes(query, filter), deadline)
            };
            let pages = try_join_all(queries.into_iter().map(ask)).await?;
            pages.into_iter().for_each(|page| reader.add(page));
        }
        Ok(reader.finish())
    }

    /// Returns the place after all changes that have been acknowledged.
    pub async fn end_of_changes(&self) -> Result<Place, UnavailableReason> {
        Ok(match self.changes(Place::default(), ChangeFilter::default(), 0).await? {
            Ok(page) => Place::end_of(page.until),
            Err(gap) => unreachable!("a reader of no changes met {gap:?}"),
        })
    }

    /// Asks the range that begins at `first`, which this router may have yet to hear of.
    async fn read_log<T: DeserializeOwned>(
        &self,
        first: Position,
        request: HistoryRequest,
        deadline: MonotonicTime,
    ) -> Result<LogPage<T>, UnavailableReason> {
        loop {
            let range = self.cluster().ranges.get(first);
            if range.first != first {
                self.cluster().suspect_split(&range, first);
                self.nodes.pause_before_retry(&range, false, deadline).await?;
                continue;
            }
            let request = Request::History((range.id, request.clone()));
            if let Some(page) = self.ask_range(&range, first, &request, deadline).await? {
                return Ok(page);
            }
        }
    }
}
