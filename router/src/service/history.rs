//! The history of links, undo, and the changes to all links.

use std::time::Duration;

use http::StatusCode;
use terse_api::{self as api, ChangePage, ChangeQuery, FieldError, UndoStep, VersionPage};
use terse_model::Version;
use terse_protocol::{
    Author, OperationId,
    changelog::{ChangeCursor, Gap, HybridTime, Place},
};

use super::{
    Action, LinkRef, Paging, Service, ServiceError, VersionedLink, cursor::List, subject::Subject,
};
use crate::{
    clock,
    links::{Caller, Changes, Links, PageSize, UndoPage, Undone},
};

/// The text of the links in a page of changes.
const PAGE_BYTES: usize = 2 << 20;

/// How often a reader without a cursor moves its start past entries that have just been trimmed.
const MAX_RESTARTS: usize = 3;

/// A step of an undo goes on to its next page until it has taken this long, or has this many links
/// to write to the audit log.
const STEP_TIME: Duration = Duration::from_secs(2);
const STEP_LINKS: usize = 2000;

impl Service<'_> {
    pub async fn read_history(
        &self,
        address: LinkRef<'_>,
        paging: &Paging,
    ) -> Result<VersionPage, ServiceError> {
        self.authorize(Action::ReadHistory)?;
        let key = self.key_of(address).await?;
        self.audit.set_subjects([Subject::link(self.name(&key))]);
        let records = self.links.history(self.caller(), &key).await?;
        let (records, next) =
            List::Versions.page(records.iter().map(|it| (!it.version.0, it)), paging)?;
        let versions = self.describe(|it| records.iter().map(|at| it.version(&key, at)).collect());
        Ok(VersionPage::new(versions, next))
    }

    /// `versions` are those that the change may start from, or `None` for any.
    pub async fn undo_link(
        &self,
        address: LinkRef<'_>,
        undo: api::Undo,
        versions: Option<&[Version]>,
    ) -> Result<VersionedLink, ServiceError> {
        self.authorize(Action::UndoLink)?;
        let key = self.key_of(address).await?;
        self.audit.begin([Subject::link(self.name(&key))]);
        let stored = self.links.undo(self.caller(), key, undo.to.map(Version), versions).await?;
        Ok(self.versioned(&stored, self.clicks(&stored).await))
    }

    pub async fn erase_link(
        &self,
        address: LinkRef<'_>,
        versions: Option<&[Version]>,
    ) -> Result<(), ServiceError> {
        self.authorize(Action::EraseLink)?;
        let key = self.key_of(address).await?;
        self.audit.begin([Subject::link(self.name(&key))]);
        self.links.erase(self.caller(), key, versions).await
    }

    /// Issues an ID for the calls of one bulk change or import. Nothing is stored until it is used.
    pub fn create_operation(&self) -> Result<api::OperationId, ServiceError> {
        self.authorize(Action::CreateOperation)?;
        self.links.check_version("operation", Links::HISTORY)?;
        Ok(new_operation().into())
    }

    /// Returns the caller of changes that are part of the `given` operation, or of a new one. A
    /// cluster that keeps no history has no operations.
    pub(super) fn caller_in(&self, given: Option<OperationId>) -> Caller<'_> {
        let caller = self.caller();
        let operation = self.links.keeps_history().then(|| given.unwrap_or_else(new_operation));
        Caller { author: Author { operation, ..caller.author }, ..caller }
    }

    pub async fn undo_operation(
        &self,
        id: &str,
        api::UndoOperation { cursor }: api::UndoOperation,
    ) -> Result<UndoStep, ServiceError> {
        self.authorize(Action::UndoOperation)?;
        let unknown = || ServiceError::NotFound("no operation with this ID has changed a link");
        let id: api::OperationId = id.parse().map_err(|_| unknown())?;
        let start = List::Undo.decode::<(OperationId, OperationId, Place)>(cursor.as_deref())?;
        if start.is_some_and(|(undone, ..)| undone != id.into()) {
            return Err(FieldError::new("cursor", "is from the undo of another operation").into());
        }
        let own = start.map_or_else(new_operation, |(_, own, _)| own);
        self.audit.begin([Subject::Operation { operation: id }]);

        let (mut step, mut links_seen) = (UndoStep::new(own.into()), 0);
        let (mut next, end) =
            (Some(start.map(|it| it.2).unwrap_or_default()), clock::now() + STEP_TIME);
        while let Some(after) = next.filter(|_| links_seen < STEP_LINKS && clock::now() < end) {
            let page = self.links.undo_operation(self.caller_in(Some(own)), id.into(), after).await;
            let page = page.map_err(|it| if step.undone > 0 { it.after_a_change() } else { it })?;
            links_seen += page.links.len();
            next = self.count(page, &mut step)?;
        }
        if start.is_none() && next.is_none() && links_seen == 0 {
            return Err(unknown());
        }
        step.next = next.map(|place| List::Undo.encode(&(OperationId::from(id), own, place)));
        Ok(step)
    }

    /// Adds a page's links to `step` and to the audit log, and returns where the next page begins.
    fn count(&self, page: UndoPage, step: &mut UndoStep) -> Result<Option<Place>, ServiceError> {
        let mut names = Vec::new();
        for (key, undone) in page.links {
            match undone {
                Undone::Yes => names.push(self.name(&key)),
                Undone::Unchanged => step.unchanged += 1,
                Undone::Skipped(why) => {
                    step.skipped.push(self.describe(|it| it.skipped(&key, why)))
                }
            }
        }
        step.undone += names.len() as u64;
        self.audit.record_links("undo", names, StatusCode::OK);
        page.next
    }

    pub async fn read_changes(&self, query: ChangeQuery) -> Result<ChangePage, ServiceError> {
        self.authorize(Action::ReadChanges)?;
        self.links.check_version("changes", Links::HISTORY)?;
        let (owner, lineage) = (self.selected_owner(&query.owner)?, self.links.cluster().lineage());
        let limit = Paging { limit: query.limit, cursor: None }.limit()?;
        let cursor = |place| List::Changes.encode(&ChangeCursor { lineage, place });
        if query.cursor.as_deref() == Some(ChangeQuery::NOW) {
            let end = self.links.client.end_of_changes().await?;
            return Ok(ChangePage::new(Vec::new(), cursor(end), false));
        }
        let start = List::Changes.decode::<ChangeCursor>(query.cursor.as_deref())?;
        if start.is_some_and(|start| start.lineage != lineage) {
            return Err(ServiceError::Gone(
                "cursor: is from another cluster, or from before a recovery; export the links again",
            ));
        }
        if start.is_some() && query.since.is_some() {
            return Err(FieldError::new("since", "cannot be given with a cursor").into());
        }
        let since = query.since.map(|time| Place::end_of_any(HybridTime::before(time.into())));
        let (mut after, mut restarts) = (start.map(|it| it.place).or(since).unwrap_or_default(), 0);
        let size = PageSize { changes: limit, bytes: PAGE_BYTES };
        let Changes { changes, next, has_more } = loop {
            match self.links.changes(after, owner, size).await? {
                Ok(changes) => break changes,
                Err(Gap::Trimmed(nearest) | Gap::RolledBack(nearest))
                    if start.is_none() && restarts < MAX_RESTARTS =>
                {
                    (after, restarts) = (nearest, restarts + 1);
                }
                Err(Gap::Trimmed(_)) => {
                    return Err(ServiceError::Gone(
                        "cursor: is too old, as the changes after it are no longer kept; export the links again",
                    ));
                }
                Err(Gap::RolledBack(_)) => {
                    return Err(ServiceError::Gone(
                        "cursor: follows changes that the cluster has lost, as it was rolled back; export the links again",
                    ));
                }
            }
        };
        let changes = self.describe(|describe| {
            let change =
                |(logged, record): &(_, Option<_>)| describe.change(logged, record.as_ref(), owner);
            let reached =
                changes.iter().filter(|(it, _)| self.caller().reaches(it.change.id.key.domain));
            reached.map(change).collect()
        });
        Ok(ChangePage::new(changes, cursor(next), has_more))
    }
}

fn new_operation() -> OperationId {
    OperationId { issued_at: clock::wall(), random: rand::random() }
}
