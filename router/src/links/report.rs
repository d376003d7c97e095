//! Stores visitors' abuse reports: one auxiliary record per link, however often it is reported.

use std::time::Duration;

use terse_model::{Key, RequestId};
use terse_protocol::{AuxBody, AuxId, AuxKind, AuxRecord, Cursor, Item, Query, Report};

use super::{Links, ServiceError, StoredLink, operation::Operation};
use crate::{
    clock,
    cluster::{OPERATION_TIMEOUT, Unavailable},
};

/// How long a record is kept after its last report. This bounds a queue that nobody reads.
const KEPT_FOR: Duration = Duration::from_hours(90 * 24);

impl Links {
    pub async fn report(&self, key: Key, reason: &str) -> Result<(), ServiceError> {
        let found = self.client.read(&key, clock::now() + OPERATION_TIMEOUT).await?;
        let stored = StoredLink::of(key.clone(), found)?;
        let (written_by, now) = (self.client.next_request(), clock::wall());
        if stored.link.options.starts_at > Some(now) {
            return Err(ServiceError::NO_LINK);
        }
        let added = |found: Option<AuxRecord>| {
            let mut report = match found.map(|aux| aux.body) {
                Some(AuxBody::Report(report)) => report,
                _ => Report::new(key.clone(), now),
            };
            report.add(reason, now);
            let body = AuxBody::Report(report);
            Some(AuxRecord { written_by, until: Some(now + KEPT_FOR), body })
        };
        self.update_report(&key, added).await
    }

    /// Lists the open reports. The caller must be an admin, as for [`Self::dismiss`].
    pub async fn reports(
        &self,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<(Vec<Report>, Option<Cursor>), ServiceError> {
        let (items, next) =
            self.client.gather(&Query::AuxRecords(AuxKind::Report), after, limit, false, 0).await?;
        let reports = items.into_iter().filter_map(|item| match item {
            Item::AuxRecord(_, AuxRecord { body: AuxBody::Report(report), .. }) => Some(report),
            _ => None,
        });
        Ok((reports.collect(), next))
    }

    pub async fn dismiss(&self, key: Key) -> Result<(), ServiceError> {
        self.update_report(&key, |_| None).await
    }

    async fn update_report(
        &self,
        key: &Key,
        change: impl Fn(Option<AuxRecord>) -> Option<AuxRecord>,
    ) -> Result<(), ServiceError> {
        let (id, operation) =
            (AuxId::of_link(AuxKind::Report, key), Operation::without_author(self));
        // The first attempt assumes that there is no record. A failed swap returns the record.
        let mut found = None::<AuxRecord>;
        loop {
            operation.check_time()?;
            let (expected, wanted) = (found.as_ref().map(|aux| aux.written_by), change(found));
            found = operation.swap(id, expected, wanted.clone()).await?;
            if found == wanted {
                return Ok(());
            }
        }
    }

    /// Makes a compare-and-swap of any auxiliary record. Returns the record stored afterwards.
    pub async fn swap(
        &self,
        id: AuxId,
        expected: Option<RequestId>,
        aux: Option<AuxRecord>,
    ) -> Result<Option<AuxRecord>, Unavailable> {
        Operation::without_author(self).swap(id, expected, aux).await
    }
}
