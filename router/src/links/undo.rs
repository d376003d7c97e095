//! Reads a link's history, and brings back an earlier version.
//!
//! An undo is one more write: it reads the history, and writes the earlier link at the current
//! version. It is thus linearizable with all other writes, and can itself be undone.

use futures_util::future::join_all;
use terse_api::{FieldError, MAX_BATCH};
use terse_model::{Domain, Key, Link, Role, Version};
use terse_protocol::{
    Action, Authors, Body, OperationId, Record, Undo, VersionId,
    changelog::{ChangeFilter, LinkChange, Place},
    clicks::Incarnation,
};

use super::{
    Caller, Links, ServiceError, StoredLink,
    change::{Precondition, is_allowed},
    operation::Operation,
};
use crate::clock;

/// The links whose histories one step holds at a time.
const LINKS_AT_ONCE: usize = 128;

/// What undoing an operation did to one link.
pub(crate) enum Undone {
    Yes,
    /// The link is already as it was before the operation.
    Unchanged,
    Skipped(String),
}

/// One page of undoing an operation. Repeating it does no harm.
pub(crate) struct UndoPage {
    pub links: Vec<(Key, Undone)>,
    /// The next page's start, unless this was the last. After an error the page must be repeated.
    pub next: Result<Option<Place>, ServiceError>,
}

impl Caller<'_> {
    /// Returns the versions that it may see, of which there is at least the current one. The history
    /// of a link goes with it to a new owner, but not that of an earlier link under its alias.
    fn see_history(&self, mut records: Vec<Record>) -> Result<Vec<Record>, ServiceError> {
        let current = records.first().filter(|current| self.may_see(current.owner()));
        let incarnation = Incarnation::of(current.ok_or(ServiceError::NO_LINK)?);
        records.retain(|it| self.may_see(it.owner()) || Incarnation::of(it) == incarnation);
        Ok(records)
    }
}

impl Links {
    /// Returns a link's versions, newest first.
    pub async fn history(
        &self,
        caller: Caller<'_>,
        key: &Key,
    ) -> Result<Vec<Record>, ServiceError> {
        self.check_version("history", Self::HISTORY)?;
        caller.see_history(self.client.history(key).await?)
    }

    /// Makes a link what it was at version `to`, or else at its previous version.
    pub async fn undo(
        &self,
        caller: Caller<'_>,
        key: Key,
        to: Option<Version>,
        precondition: Precondition<'_>,
    ) -> Result<StoredLink, ServiceError> {
        let operation = Operation::new(self, caller.author);
        loop {
            let records = self.history(caller, &key).await?;
            let current = &records[0];
            if !is_allowed(precondition, current.version) {
                return Err(operation.confirm(&key, ServiceError::Outdated).await);
            }
            let wanted = match wanted_version(&records, to) {
                Ok(wanted) => wanted,
                Err(error) => return Err(operation.confirm(&key, error).await),
            };
            let undo = self.undo_to(caller, &key, &records, wanted)?;
            let Body::Link(link) = undo.body.clone() else {
                unreachable!("it is a link's version")
            };
            let (incarnation, visits_used) = (Incarnation::of(wanted), undo.visits_used);
            if operation.undo(caller, &key, current, undo).await? {
                let (version, origin) = (current.version.next(), current.origin);
                let authors = Authors { creator: wanted.creator(), last: caller.author.actor };
                return Ok(StoredLink {
                    key,
                    version,
                    link,
                    origin,
                    visits_used,
                    incarnation,
                    authors,
                });
            }
        }
    }

    /// Returns the write that brings back `wanted`, which is a link, under today's rules. `records`
    /// begin with the current one, and include the last one of that link.
    fn undo_to(
        &self,
        caller: Caller<'_>,
        key: &Key,
        records: &[Record],
        wanted: &Record,
    ) -> Result<Undo, ServiceError> {
        let (current, is_admin) = (&records[0], caller.role == Role::Admin);
        let mut link = wanted.link().expect("the caller has checked").clone();
        if current.is_blocked() && current.link().is_none() && !is_admin {
            return Err(ServiceError::Forbidden("only an admin may bring back a blocked link"));
        }
        let would_unblock = current.is_blocked() && !link.options.blocked;
        link.options.blocked |= current.is_blocked();
        if would_unblock && current.link().is_some_and(|present| is_alike(present, &link)) {
            return Err(ServiceError::Forbidden(
                "an undo cannot lift a block; an admin may unblock",
            ));
        }
        if !is_admin && link.owner != current.owner() {
            link.owner = current.owner();
            if current.link().is_some_and(|present| is_alike(present, &link)) {
                let detail = "only an admin can undo a transfer; transfer the link back instead";
                return Err(ServiceError::Forbidden(detail));
            }
        }
        let registry = self.cluster().registry.load();
        if !matches!(registry.domain(key.domain), Some(Domain { retired: false, .. })) {
            return Err(FieldError::new("domain", "has been deleted").into());
        }
        for url in link.destinations() {
            self.destination(Caller { is_restoring: true, ..caller }, "url", url.as_str())?;
        }
        link.updated_at = Some(clock::wall().max(current.attribution().at));
        let (expected, revived_by) = (current.version, wanted.revived_by);
        let visits_used = visits_used(records, wanted);
        Ok(Undo {
            expected,
            body: Body::Link(link),
            creator: wanted.creator(),
            revived_by,
            visits_used,
        })
    }

    /// Undoes the next page of an operation's changes to the links that the caller may see.
    pub async fn undo_operation(
        &self,
        caller: Caller<'_>,
        id: OperationId,
        after: Place,
    ) -> Result<UndoPage, ServiceError> {
        self.check_version("operation", Self::HISTORY)?;
        let owner = (caller.role != Role::Admin).then_some(caller.owner);
        let filter = ChangeFilter { owner, operation: Some(id) };
        let page = self.client.changes(after, filter, MAX_BATCH).await?.map_err(|_| {
            ServiceError::Gone("the operation is older than the history that the cluster keeps")
        })?;
        let next = Ok(page.has_more().then_some(page.next));
        let mut undone = UndoPage { links: Vec::new(), next };
        let changes = page.changes.into_iter().map(|logged| logged.change);
        let changes = Vec::from_iter(changes.filter(|change| caller.reaches(change.id.key.domain)));
        for changes in changes.chunks(LINKS_AT_ONCE) {
            if let Err(error) = self.undo_changes(caller, changes, &mut undone.links).await {
                undone.next = Err(error.after_a_change());
                break;
            }
        }
        Ok(undone)
    }

    async fn undo_changes(
        &self,
        caller: Caller<'_>,
        changes: &[LinkChange],
        undone: &mut Vec<(Key, Undone)>,
    ) -> Result<(), ServiceError> {
        let previous = |LinkChange { id, .. }: &LinkChange| VersionId {
            key: id.key.clone(),
            version: Version(id.version.0 - 1),
        };
        let previous = self.client.versions(&Vec::from_iter(changes.iter().map(previous))).await?;
        let operation = &Operation::for_batch(self, caller.author);
        let each = changes.iter().zip(previous).map(|(change, before)| async move {
            let operation_of = |record: &Record| record.attribution().author.operation;
            // If the operation wrote the link twice in a row, its first change undoes both.
            if before.as_ref().and_then(operation_of) == change.author.operation {
                return Ok(None);
            }
            match operation.undo_change(caller, change, before).await {
                Err(error @ ServiceError::Unavailable(_)) => Err(error),
                other => Ok(Some(other.unwrap_or_else(|it| Undone::Skipped(it.to_string())))),
            }
        });
        let mut outcome = Ok(());
        for (change, result) in changes.iter().zip(join_all(each.collect::<Vec<_>>()).await) {
            match result {
                Ok(done) => undone.extend(done.map(|done| (change.id.key.clone(), done))),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}

impl Operation<'_> {
    /// Puts back `before`, the record that `change` replaced, unless the link was changed since.
    async fn undo_change(
        &self,
        caller: Caller<'_>,
        LinkChange { id, author, owner_before, .. }: &LinkChange,
        before: Option<Record>,
    ) -> Result<Undone, ServiceError> {
        loop {
            let current = self.read(&id.key).await?.filter(|it| caller.may_see(it.owner()));
            let current = current.ok_or(ServiceError::conflict("it has another owner now"))?;
            let wanted = match &before {
                _ if owner_before.is_none() => None,
                Some(before) => Some(before),
                None if current.is_erased() => return Err(ServiceError::conflict("it was erased")),
                None => {
                    return Err(ServiceError::conflict("its earlier version is no longer kept"));
                }
            };
            match (current.link(), wanted.and_then(Record::link)) {
                (None, None) => return Ok(Undone::Unchanged),
                (Some(now), Some(then)) if is_alike(now, then) => return Ok(Undone::Unchanged),
                _ => {}
            }
            if current.version != id.version {
                let records = self.links.client.history(&id.key).await?;
                let mut since = records.iter().take_while(|it| it.version > id.version);
                if !since.all(|it| it.attribution().author.operation == author.operation) {
                    return Err(ServiceError::conflict("it was changed after the operation"));
                }
            }
            let undo = match (wanted, current.link()) {
                (Some(wanted), _) => {
                    self.links.undo_to(caller, &id.key, std::slice::from_ref(&current), wanted)?
                }
                (None, link) => {
                    let link = link.expect("it would be unchanged");
                    let mut body = Body::tombstone(link, clock::wall());
                    // The operation has replaced a tombstone, whose code keeps its owner and block.
                    if let (Body::Tombstone { owner, blocked, .. }, Some(old)) =
                        (&mut body, &before)
                    {
                        (*owner, *blocked) = (old.owner(), *blocked || old.is_blocked());
                    }
                    // A former owner must not get the history of the link that is deleted here.
                    let last = before
                        .as_ref()
                        .filter(|old| old.owner() != current.owner())
                        .unwrap_or(&current);
                    let (expected, revived_by) = (current.version, last.revived_by);
                    Undo { expected, body, creator: last.creator(), revived_by, visits_used: 0 }
                }
            };
            if self.undo(caller, &id.key, &current, undo).await? {
                return Ok(Undone::Yes);
            }
        }
    }

    /// Writes an undo. Returns false if another write has replaced `current` first.
    async fn undo(
        &self,
        caller: Caller<'_>,
        key: &Key,
        current: &Record,
        undo: Undo,
    ) -> Result<bool, ServiceError> {
        self.check_time()?;
        let _permit = match &undo.body {
            Body::Link(link) if current.link().is_none_or(|it| it.owner != link.owner) => {
                self.admit(caller, link.owner, key.domain).await?
            }
            _ => None,
        };
        let scan = caller.queue_for_scanner && undo.body.has_new_destination(current.link());
        Ok(self.write(key, self.next_request(), Action::Undo(undo), scan).await?.is_ok())
    }
}

/// Returns the version that an undo asks for, if it is kept and is a link.
fn wanted_version(records: &[Record], to: Option<Version>) -> Result<&Record, ServiceError> {
    let current = &records[0];
    if current.is_erased() {
        return Err(ServiceError::Gone("the link was erased, which cannot be undone"));
    }
    if to.is_some_and(|to| !(Version::FIRST..=current.version).contains(&to)) {
        let cause = format!("must be a version from 1 to {}", current.version);
        return Err(FieldError::new("to", cause).into());
    }
    let version = to.unwrap_or(Version(current.version.0 - 1));
    let conflict = match records.iter().find(|it| it.version == version) {
        Some(wanted) if wanted.link().is_some() => return Ok(wanted),
        Some(_) => {
            format!("version {version} is a deletion; delete the link, or name another version")
        }
        None if version < Version::FIRST => "the link has never been changed".to_owned(),
        None if current.link().is_none() && to.is_none() => {
            return Err(ServiceError::Gone(
                "the link is no longer kept; import it from a backup or an export",
            ));
        }
        None => format!("version {version} is no longer kept"),
    };
    Err(ServiceError::Conflict(conflict))
}

/// Returns the visits used of `wanted`'s link, and of later links that an import has made from it.
fn visits_used(records: &[Record], wanted: &Record) -> u64 {
    let mut same_link = vec![wanted];
    for record in records.iter().rev().filter(|it| it.version > wanted.version) {
        let continues =
            |it: &&Record| it.revived_by == record.revived_by || it.leads_where(&record.body);
        if same_link.iter().any(continues) {
            same_link.push(record);
        }
    }
    same_link.iter().map(|it| it.visits_used).fold(0, u64::max)
}

/// Whether two links differ in nothing but the time of their last edit.
fn is_alike(one: &Link, other: &Link) -> bool {
    *one == Link { updated_at: one.updated_at, ..other.clone() }
}
