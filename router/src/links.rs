//! Operations on links, whatever the caller's protocol, and the rules on who may see a link. The
//! service layer has already checked the caller's role, and narrowed its lists to its own links.
//!
//! [`lookup`] is the read path of a visit. A create is checked by [`validate`], may store a
//! [`claim`] or a [`batch_claim`] if it must be idempotent, and is written by [`create`].

mod admission;
mod batch_claim;
mod change;
mod changes;
mod chosen;
mod claim;
mod create;
mod error;
mod import;
mod import_item;
mod list;
mod lookup;
mod operation;
mod options;
mod password;
mod report;
mod undo;
mod upgrade;
mod validate;
mod warm;

use std::{sync::Arc, time::Duration};

pub(crate) use change::{BulkChange, Step, VisitUsed};
pub(crate) use changes::{Changes, PageSize};
pub(crate) use create::Created;
pub(crate) use error::ServiceError;
pub(crate) use import::ImportedItem;
pub(crate) use lookup::LEASE_TIMEOUT;
pub(crate) use options::MAX_COUNT;
use parking_lot::Mutex;
pub(crate) use password::Passwords;
use terse_model::{BaseUrl, DomainId, Format, Key, Link, Origin, OwnerId, Role, Version};
use terse_protocol::{Actor, Author, Authors, Body, Record, clicks::Incarnation};
pub(crate) use undo::{UndoPage, Undone};
pub(crate) use warm::warm_cache;

use crate::{
    clock,
    cluster::{Cluster, ClusterClient, LocalCache, OPERATION_TIMEOUT},
};

/// The reads that batches and imports may have in progress. It is a quarter of one node's queue, so
/// that they cannot shut out visits and other owners' calls.
const MAX_BATCH_READS: usize = 1024;

/// One thread's access to the links of one [`Cluster`]. Each submodule adds its operations.
pub(crate) struct Links {
    pub client: ClusterClient,
    /// Only the owning thread takes this lock.
    local_cache: Mutex<LocalCache>,
    /// How long after a lease has lapsed its range's links are still served, marked stale.
    pub stale_for: Duration,
    pub passwords: Arc<Passwords>,
    batch_reads: tokio::sync::Semaphore,
}

/// The caller of an operation, and the settings that decide which destinations it may use.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub owner: OwnerId,
    pub role: Role,
    /// The only domains whose links it reaches.
    pub domains: Option<&'a [DomainId]>,
    /// What the history of a link records of the caller's changes.
    pub author: Author,
    /// The default domain's URL.
    pub base_url: &'a BaseUrl,
    pub allow_private: bool,
    /// Whether the caller restores an existing link, whose destinations may predate some checks.
    pub is_restoring: bool,
    /// Whether new destinations are queued for the scanner.
    pub queue_for_scanner: bool,
}

/// A link with its key and the metadata that its range stores beside it.
#[derive(Clone)]
pub(crate) struct StoredLink {
    pub key: Key,
    pub version: Version,
    pub link: Link,
    pub origin: Origin,
    pub visits_used: u64,
    pub incarnation: Incarnation,
    pub authors: Authors,
}

impl Caller<'_> {
    pub fn reaches(&self, domain: DomainId) -> bool {
        self.domains.is_none_or(|domains| domains.contains(&domain))
    }

    pub fn check_domain(&self, domain: DomainId) -> Result<DomainId, ServiceError> {
        let error = ServiceError::Forbidden(
            "domain: must name one of those that the key is limited to, as /me and `terse whoami` list them",
        );
        self.reaches(domain).then_some(domain).ok_or(error)
    }

    /// Returns what a version that it writes now records of it.
    fn actor(&self, links: &Links) -> Actor {
        if links.keeps_history() { self.author.actor } else { Actor::Unknown }
    }

    fn may_see(&self, owner: OwnerId) -> bool {
        self.role == Role::Admin || self.owner == owner
    }

    /// Whether it may put another link in the place of `tombstone`. A generated code is never issued
    /// twice, not even as an alias.
    fn may_revive(&self, tombstone: &Record) -> bool {
        tombstone.origin.is_chosen() && self.may_replace(tombstone)
    }

    fn may_replace(&self, tombstone: &Record) -> bool {
        self.role == Role::Admin || (self.owner == tombstone.owner() && !tombstone.is_blocked())
    }

    /// Returns the link in `record`, or `NotFound` if this caller may not see it.
    fn see(&self, key: &Key, record: Option<Record>) -> Result<StoredLink, ServiceError> {
        StoredLink::of(key.clone(), record.filter(|record| self.may_see(record.owner())))
    }
}

impl StoredLink {
    fn of(key: Key, record: Option<Record>) -> Result<Self, ServiceError> {
        let record = record.ok_or(ServiceError::NO_LINK)?;
        let (incarnation, authors) = (Incarnation::of(&record), Authors::of(&record));
        match record {
            Record { body: Body::Link(link), version, origin, visits_used, .. } => {
                Ok(Self { key, version, link, origin, visits_used, incarnation, authors })
            }
            Record { body: Body::Tombstone { .. }, .. } => Err(ServiceError::Deleted),
        }
    }

    /// Returns `None` unless the link has a visit limit.
    pub fn visits_left(&self) -> Option<u64> {
        Some(self.link.options.max_visits?.saturating_sub(self.visits_used))
    }
}

impl Links {
    /// The first cluster version that keeps history.
    pub const HISTORY: Format = Format(2);

    pub fn keeps_history(&self) -> bool {
        self.cluster().version() >= Self::HISTORY
    }

    pub fn new(cluster: Arc<Cluster>, stale_for: Duration, passwords: Arc<Passwords>) -> Self {
        let client = ClusterClient::new(cluster);
        let batch_reads = tokio::sync::Semaphore::new(MAX_BATCH_READS);
        Self { client, local_cache: Mutex::default(), stale_for, passwords, batch_reads }
    }

    /// Returns a `Links` for background work, which accepts no stale answer and checks no password.
    pub fn for_background(cluster: Arc<Cluster>) -> Self {
        Self::new(cluster, Duration::ZERO, Arc::default())
    }

    pub fn cluster(&self) -> &Cluster {
        self.client.cluster()
    }

    pub async fn get(&self, caller: Caller<'_>, key: Key) -> Result<StoredLink, ServiceError> {
        caller.see(&key, self.client.read(&key, clock::now() + OPERATION_TIMEOUT).await?)
    }
}
