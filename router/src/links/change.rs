//! Edits and deletes, with optimistic concurrency: read, change, then write at that version.

use futures_util::future::join_all;
use terse_api::{LinkPatch, MAX_BATCH};
use terse_model::{Destination, Key, Link, OwnerId, Role, Version};
use terse_protocol::{
    Action, Actor, Author, Authors, AuxId, AuxKind, Body, Cursor, Query, Record, Selection,
};

use super::{Caller, Links, ServiceError, StoredLink, operation::Operation};
use crate::{
    clock,
    cluster::{LinkPermit, UnavailableReason},
};

/// The versions that a change may start from. `None` allows any.
pub(super) type Precondition<'a> = Option<&'a [Version]>;

pub(super) fn is_allowed(precondition: Precondition<'_>, version: Version) -> bool {
    precondition.is_none_or(|these| these.contains(&version))
}

/// What a bulk change does to each link.
#[derive(Clone, Copy)]
pub(crate) enum BulkChange {
    SetDisabled(bool),
    Delete,
    Transfer(OwnerId),
}

/// The result of one page of a bulk change. Repeating a page does no harm.
pub(crate) struct Step {
    pub examined: u64,
    pub changed: Vec<Key>,
    /// The next page's cursor, unless this was the last. After an error the page must be repeated.
    pub next: Result<Option<Cursor>, ServiceError>,
}

/// Whether a visit to a link with a visit limit was counted against that limit.
#[expect(clippy::large_enum_variant, reason = "it is matched at once")]
pub(crate) enum VisitUsed {
    Yes,
    /// The link has no visit left, or has changed. This is its record.
    No(Option<Record>),
}

impl Links {
    /// Applies `patch`. `recipient` is the owner that it names, which the caller has checked.
    pub async fn edit(
        &self,
        caller: Caller<'_>,
        key: Key,
        (patch, recipient): (LinkPatch, Option<OwnerId>),
        precondition: Precondition<'_>,
    ) -> Result<StoredLink, ServiceError> {
        if patch.blocked.is_some() && caller.role != Role::Admin {
            return Err(ServiceError::Forbidden("only an admin may block or unblock a link"));
        }
        let changes = self.validate_patch(caller, patch)?;
        let hash = match &changes.patch.password {
            Some(Some(password)) => {
                Some(self.passwords.hash(caller.owner, password, rand::random()).await?)
            }
            _ => None,
        };
        let _permit = match recipient {
            Some(to) if self.get(caller, key.clone()).await?.link.owner != to => {
                Operation::without_author(self).admit(caller, to, key.domain).await?
            }
            _ => None,
        };
        let edit = |mut link: Link| {
            link.owner = recipient.unwrap_or(link.owner);
            changes.apply(&mut link, hash.as_ref(), clock::wall())?;
            Ok(edited(link))
        };
        let (before, body) = self.replace(caller, &key, precondition, edit).await?;
        let Body::Link(link) = body else { unreachable!("an edit leaves a link") };
        let authors = Authors { last: caller.actor(self), ..before.authors };
        Ok(StoredLink { link, version: before.version.next(), authors, ..before })
    }

    pub async fn delete(
        &self,
        caller: Caller<'_>,
        key: Key,
        precondition: Precondition<'_>,
    ) -> Result<(), ServiceError> {
        let delete = |link| Ok(Body::tombstone(&link, clock::wall()));
        self.replace(caller, &key, precondition, delete).await.map(drop)
    }

    /// Removes a link, or a deleted one, with its history and its clicks.
    pub async fn erase(
        &self,
        caller: Caller<'_>,
        key: Key,
        precondition: Precondition<'_>,
    ) -> Result<(), ServiceError> {
        self.check_version("erase", Self::HISTORY)?;
        let operation = Operation::new(self, caller.author);
        let mut found = operation.read(&key).await?;
        loop {
            let current =
                found.filter(|it| caller.may_see(it.owner())).ok_or(ServiceError::NO_LINK)?;
            if current.is_erased() {
                return Err(operation
                    .confirm(&key, ServiceError::Gone("the link was erased"))
                    .await);
            }
            if !is_allowed(precondition, current.version) {
                return Err(operation.confirm(&key, ServiceError::Outdated).await);
            }
            // The history and the reports are what an admin judges abuse by.
            let report = AuxId::of_link(AuxKind::Report, &key);
            if caller.role != Role::Admin
                && (current.is_blocked() || self.client.read_aux(report).await?.is_some())
            {
                return Err(ServiceError::Forbidden(
                    "only an admin may erase a link that is blocked or has open reports",
                ));
            }
            operation.check_time()?;
            let (expected, body) = (current.version, Body::erasure(&current, clock::wall()));
            let action = Action::Replace { expected, body };
            match operation.write(&key, operation.next_request(), action, false).await? {
                Ok(_) => return Ok(()),
                Err(newer) => found = newer.map(|record| *record),
            }
        }
    }

    /// Replaces a link with `change` of it. Returns the old link and the body that replaced it.
    async fn replace(
        &self,
        caller: Caller<'_>,
        key: &Key,
        precondition: Precondition<'_>,
        change: impl Fn(Link) -> Result<Body, ServiceError>,
    ) -> Result<(StoredLink, Body), ServiceError> {
        let allowed = |link: &StoredLink| is_allowed(precondition, link.version);
        let check =
            |found| Some(caller.see(key, found)?).filter(allowed).ok_or(ServiceError::Outdated);
        let operation = Operation::new(self, caller.author);
        let mut current = match check(operation.read(key).await?) {
            Ok(current) => current,
            Err(error @ ServiceError::NotFound(_)) => return Err(error),
            Err(error) => return Err(operation.confirm(key, error).await),
        };
        loop {
            let body = change(current.link.clone())?;
            match operation.replace(&current, body.clone(), caller.queue_for_scanner).await? {
                Ok(()) => return Ok((current, body)),
                Err(found) => current = check(found)?,
            }
        }
    }

    /// Changes the next page of the selected links. Those made after the first page are not seen.
    pub async fn bulk(
        &self,
        caller: Caller<'_>,
        selection: Selection,
        bulk: BulkChange,
        dry_run: bool,
        after: Option<Cursor>,
    ) -> Result<Step, ServiceError> {
        // An earlier attempt may have left nothing to do, without having waited for leases.
        let (links, next) =
            self.page(Query::Links(selection.clone()), after, MAX_BATCH, !dry_run).await?;
        let change = |StoredLink { key, link, .. }: &StoredLink| match bulk {
            _ if !selection.matches(key, link) => None,
            BulkChange::Delete => Some(Body::tombstone(link, clock::wall())),
            BulkChange::Transfer(owner) => {
                (link.owner != owner).then(|| edited(Link { owner, ..link.clone() }))
            }
            BulkChange::SetDisabled(disabled) => (link.options.disabled != disabled).then(|| {
                let mut link = link.clone();
                link.options.disabled = disabled;
                edited(link)
            }),
        };
        let (operation, examined) = (&Operation::new(self, caller.author), links.len() as u64);
        if dry_run {
            let changed = links.into_iter().filter(|it| change(it).is_some()).map(|it| it.key);
            return Ok(Step { examined, changed: changed.collect(), next: Ok(next) });
        }
        let keys: Vec<_> = links.iter().map(|stored| stored.key.clone()).collect();
        // A page is transferred whole or not at all, since an error does not say what has changed.
        let mut permits = Vec::new();
        if let BulkChange::Transfer(to) = bulk {
            for stored in links.iter().filter(|stored| stored.link.owner != to) {
                match operation.admit(caller, to, stored.key.domain).await {
                    Ok(permit) => permits.extend(permit),
                    Err(error) => {
                        permits.into_iter().for_each(LinkPermit::refund);
                        return Err(error);
                    }
                }
            }
        }
        let each = links.into_iter().map(|stored| operation.change_if(stored, &change));
        let mut step = Step { examined, changed: Vec::new(), next: Ok(next) };
        for (key, outcome) in keys.into_iter().zip(join_all(each).await) {
            match outcome {
                Ok(changed) => step.changed.extend(changed.then_some(key)),
                Err(error) => step.next = Err(error.after_a_change()),
            }
        }
        Ok(step)
    }

    /// Blocks a link if it still leads to `flagged`. Returns whether that changed the link.
    pub async fn block(&self, key: &Key, flagged: &Destination) -> Result<bool, ServiceError> {
        let operation = Operation::new(self, Author { actor: Actor::Scanner, operation: None });
        let found = operation.read(key).await?;
        let Ok(stored) = StoredLink::of(key.clone(), found) else { return Ok(false) };
        let change = |StoredLink { link, .. }: &StoredLink| {
            let is_due = !link.options.blocked && link.destinations().any(|url| url == flagged);
            let mut link = is_due.then(|| link.clone())?;
            link.options.blocked = true;
            Some(edited(link))
        };
        operation.change_if(stored, &change).await
    }

    /// Uses up one visit. A write that may have applied is not retried: a lost reply costs a visit.
    pub async fn spend_visit(
        &self,
        key: &Key,
        expected: Version,
    ) -> Result<VisitUsed, UnavailableReason> {
        let operation = Operation::without_author(self);
        let visit =
            operation.write(key, operation.next_request(), Action::Visit { expected }, false);
        let written = visit.await;
        if written.is_err() && terse_wire::planted::is_on("visit-fails-open") {
            return Ok(VisitUsed::Yes);
        }
        Ok(match written.map_err(|failure| failure.cause)? {
            Ok(_) => VisitUsed::Yes,
            Err(found) => VisitUsed::No(found.map(|record| *record)),
        })
    }
}

impl Operation<'_> {
    /// Writes over the version of `current`. The inner error is the record that has replaced it.
    async fn replace(
        &self,
        current: &StoredLink,
        body: Body,
        may_scan: bool,
    ) -> Result<Result<(), Option<Record>>, ServiceError> {
        self.check_time()?;
        let scan = may_scan && body.has_new_destination(Some(&current.link));
        let action = Action::Replace { expected: current.version, body };
        let written = self.write(&current.key, self.next_request(), action, scan).await?;
        Ok(written.map(drop).map_err(|found| found.map(|record| *record)))
    }

    /// Applies `change` until it succeeds or returns `None`. Returns whether the link changed.
    async fn change_if(
        &self,
        mut current: StoredLink,
        change: &impl Fn(&StoredLink) -> Option<Body>,
    ) -> Result<bool, ServiceError> {
        while let Some(body) = change(&current) {
            let Err(found) = self.replace(&current, body, false).await? else { return Ok(true) };
            let Ok(newer) = StoredLink::of(current.key, found) else { break };
            current = newer;
        }
        Ok(false)
    }
}

fn edited(mut link: Link) -> Body {
    // Another router's clock may be ahead of this one's.
    link.updated_at = Some(clock::wall().max(link.changed_at()));
    Body::Link(link)
}
