//! Edits and deletes: read, change, then compare and set.

use terse_model::{Action, Body, Code, Key, Link, Moment, Version, Write, api::LinkPatch};

use super::{Caller, LinkError, PATIENCE, Stored, Written, after, stored};
use crate::{
    clock,
    cluster::{Cause, Unavailable},
    worker::Session,
};

/// The versions that a change may start from. `None` allows any.
type Precondition<'a> = Option<&'a [Version]>;

impl Session {
    pub async fn edit(
        &self,
        caller: Caller<'_>,
        code: Code,
        patch: LinkPatch,
        precondition: Precondition<'_>,
    ) -> Result<Stored, LinkError> {
        let destination = patch.url.as_deref().map(|url| caller.destination(url)).transpose()?;
        let now = clock::wall();
        let expiry = patch.expires_at.map(|time| time.map(Into::into));
        let expiry = expiry.or(patch.expires_in.map(|span| Some(after(now, span))));
        let edited = |mut link: Link| {
            if let Some(destination) = &destination {
                link.destination.clone_from(destination);
            }
            if let Some(expiry) = expiry {
                link.set_expires_at(expiry);
            }
            if let Some(disabled) = patch.disabled {
                link.set_disabled(disabled);
            }
            // Another router's clock may be ahead of this one's.
            link.updated_at = Some(now.max(link.updated_at.unwrap_or(link.created_at)));
            link
        };
        let (before, version) =
            self.replace(code, precondition, |link| Body::Link(edited(link))).await?;
        Ok(Stored { link: edited(before.link), version, code: before.code })
    }

    pub async fn delete(
        &self,
        code: Code,
        precondition: Precondition<'_>,
    ) -> Result<(), LinkError> {
        let tombstone =
            |link: Link| Body::Tombstone { owner: link.owner, deleted_at: clock::wall() };
        self.replace(code, precondition, tombstone).await.map(drop)
    }

    /// Returns the link that was replaced, and the new version.
    async fn replace(
        &self,
        code: Code,
        precondition: Precondition<'_>,
        change: impl Fn(Link) -> Body,
    ) -> Result<(Stored, Version), LinkError> {
        let key = Key::on_default_domain(code);
        let deadline = clock::now() + PATIENCE;
        let allowed =
            |link: &Stored| precondition.is_none_or(|versions| versions.contains(&link.version));
        let check = |found| Some(stored(&key, found)?).filter(allowed).ok_or(LinkError::Outdated);

        let mut current = match check(self.read(&key, deadline).await?) {
            Ok(current) => current,
            Err(LinkError::NotFound) => return Err(LinkError::NotFound),
            // The caller may be retrying, and take this refusal to mean that its change is done.
            Err(refusal) => {
                let confirmed = self.write_one(&key, Action::Confirm, deadline).await;
                confirmed.map_err(|unavailable| unavailable.cause)?;
                return Err(refusal);
            }
        };
        while clock::now() < deadline {
            let action =
                Action::Replace { expected: current.version, body: change(current.link.clone()) };
            match self.write_one(&key, action, deadline).await? {
                Written::Done(version) => return Ok((current, version)),
                Written::Refused(found) => current = check(found)?,
            }
        }
        Err(Cause::Contended.into())
    }

    async fn write_one(
        &self,
        key: &Key,
        action: Action,
        deadline: Moment,
    ) -> Result<Written, Unavailable> {
        let write = Write { key: key.clone(), request: self.next_request(), action };
        let mut results =
            self.write(self.cluster().ranges.get(key.position()), vec![write], deadline).await;
        results.pop().expect("a result for each write")
    }
}
