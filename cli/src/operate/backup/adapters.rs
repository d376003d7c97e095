//! Implements the backup crate's traits with the admin client.

use jiff::Timestamp;
use terse_admin::{Error, Export, Restore};
use terse_backup::{Cause, Changelog, Closed, Page, Source, Target};
use terse_model::{Interval, Rule};
use terse_protocol::changelog::{ChangesPage, Gap, HybridTime, LinkChange, Place, Touched};
use terse_protocol::{BackedUpCatalog, Item, Record, VersionId};
use terse_wire::ClusterId;

/// A running cluster that a backup reads.
pub struct ClusterSource(pub Export);

impl Source for ClusterSource {
    fn cluster(&self) -> ClusterId {
        self.0.client.cluster
    }

    async fn begin(&self) -> Result<(u64, Option<Closed>), Cause> {
        // A cluster whose disks are full cannot close a time, and must still be backed up.
        let closed = match self.0.close().await {
            Err(Error::Declined { .. } | Error::Refused(_)) => None,
            closed => Some(closed?),
        };
        Ok((self.0.begin().await?, closed))
    }

    async fn page(&self, interval: Interval) -> Result<Page, Cause> {
        Ok(self.0.page(interval).await?)
    }

    async fn backed_up(&self) -> Result<BackedUpCatalog, Cause> {
        Ok(self.0.backed_up().await?)
    }

    async fn record_backup(&self, time: Timestamp) -> Result<(), Cause> {
        Ok(self.0.record_backup(time.into()).await?)
    }
}

impl Changelog for ClusterSource {
    async fn close(&self) -> Result<Closed, Cause> {
        Ok(self.0.close().await?)
    }

    async fn link_changes(
        &self,
        after: Place,
        until: HybridTime,
        limit: usize,
    ) -> Result<Result<ChangesPage<LinkChange>, Gap>, Cause> {
        Ok(self.0.link_changes(after, until, limit).await?)
    }

    async fn touched(
        &self,
        after: Place,
        until: HybridTime,
        limit: usize,
    ) -> Result<Result<ChangesPage<Touched>, Gap>, Cause> {
        Ok(self.0.touched(after, until, limit).await?)
    }

    async fn versions(&self, wanted: &[VersionId]) -> Result<Vec<Option<Record>>, Cause> {
        Ok(self.0.versions(wanted).await?)
    }

    async fn current(&self, wanted: &[Touched]) -> Result<Vec<Vec<Item>>, Cause> {
        Ok(self.0.current(wanted).await?)
    }

    async fn rules(&self) -> Result<Vec<Rule>, Cause> {
        Ok(self.0.rules().await?)
    }
}

/// A new cluster that a restore fills.
pub struct ClusterTarget(pub Restore);

impl Target for ClusterTarget {
    fn cluster(&self) -> ClusterId {
        self.0.client.cluster
    }

    fn backed_up(&self) -> BackedUpCatalog {
        self.0.client.catalog().backed_up.clone()
    }

    async fn load(&self, items: Vec<Item>) -> Result<(), Cause> {
        Ok(self.0.load(items).await?)
    }

    async fn finish(&self) -> Result<(), Cause> {
        Ok(self.0.finish().await?)
    }
}
