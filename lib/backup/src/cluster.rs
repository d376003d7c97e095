//! The interfaces through which backups read and write a cluster. Calls may be concurrent.

use jiff::Timestamp;
use terse_model::{Interval, Rule};
use terse_protocol::{
    BackedUpCatalog, Item, Record, VersionId,
    admin::Page,
    changelog::{ChangesPage, Closed, Gap, HybridTime, LinkChange, Place, Touched},
};
use terse_wire::ClusterId;

use crate::Cause;

/// A source is a running cluster to back up.
pub trait Source {
    fn cluster(&self) -> ClusterId;

    /// Prepares for reading pages. Returns the approximate uncompressed size of its items, counting
    /// one replica, and the point from which increments can go on, if there is one.
    fn begin(&self) -> impl Future<Output = Result<(u64, Option<Closed>), Cause>>;

    /// Reads the first items of `interval`, with every change that was acknowledged before the
    /// call.
    fn page(&self, interval: Interval) -> impl Future<Output = Result<Page, Cause>>;

    /// Reads the catalog, with every block of IDs that was granted before the call.
    fn backed_up(&self) -> impl Future<Output = Result<BackedUpCatalog, Cause>>;

    /// Tells the cluster that a backup holds all that it acknowledged before `time`.
    fn record_backup(&self, _time: Timestamp) -> impl Future<Output = Result<(), Cause>> {
        async { Ok(()) }
    }
}

/// A source whose changes can be read. Lists of keys are sorted by position.
pub trait Changelog: Source {
    /// Closes a time that is after every change acknowledged before the call.
    fn close(&self) -> impl Future<Output = Result<Closed, Cause>>;

    fn link_changes(
        &self,
        after: Place,
        until: HybridTime,
        limit: usize,
    ) -> impl Future<Output = Result<Result<ChangesPage<LinkChange>, Gap>, Cause>>;

    fn touched(
        &self,
        after: Place,
        until: HybridTime,
        limit: usize,
    ) -> impl Future<Output = Result<Result<ChangesPage<Touched>, Gap>, Cause>>;

    /// Returns each of these versions, if it is still kept.
    fn versions(
        &self,
        wanted: &[VersionId],
    ) -> impl Future<Output = Result<Vec<Option<Record>>, Cause>>;

    /// Returns what is now stored under each of these.
    fn current(&self, wanted: &[Touched]) -> impl Future<Output = Result<Vec<Vec<Item>>, Cause>>;

    /// Returns all rules, sorted by position.
    fn rules(&self) -> impl Future<Output = Result<Vec<Rule>, Cause>>;
}

/// A target is a new cluster to restore into. It serves no routers yet.
pub trait Target {
    fn cluster(&self) -> ClusterId;

    /// Returns the catalog that the cluster was initialised with, perhaps by an earlier run.
    fn backed_up(&self) -> BackedUpCatalog;

    /// Stores items, and returns once they are durable. The call may be repeated.
    fn load(&self, items: Vec<Item>) -> impl Future<Output = Result<(), Cause>>;

    /// Ends the restore, so that the cluster starts to serve routers.
    fn finish(&self) -> impl Future<Output = Result<(), Cause>>;
}
