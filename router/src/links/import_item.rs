//! Validates one item of an import.

use terse_api::{FieldError, LinkPatch, PortableLink};
use terse_model::{Code, DomainId, Link, Options, Origin, OwnerId, PasswordHash, Role, WallTime};
use terse_protocol::{Body, Former, Record};

use super::{
    Caller, Links, ServiceError,
    options::{Changes, MAX_COUNT},
    password,
    validate::Naming,
};
use crate::clock;

/// An item of an import that has passed validation, and is ready to be written.
pub(super) struct ImportItem {
    /// The link as it is stored if its code is free.
    pub link: Link,
    pub domain: DomainId,
    pub naming: Naming,
    /// Tells this item from others that have no code and the same destination.
    pub import_key: String,
    pub visits_used: u64,
    /// The fields that were given, which are applied to a link that the item overwrites.
    changes: Changes,
    owner: Option<OwnerId>,
    created_at: Option<WallTime>,
    /// Whether it describes a whole link, as a row of an export does.
    is_whole: bool,
    /// Whether its link has a password that it does not give.
    pub lacks_password: bool,
}

impl ImportItem {
    /// Returns the link to store under a code that has none.
    pub fn as_new(&self) -> Result<Link, FieldError> {
        self.check_password(self.link.clone())
    }

    fn check_password(&self, link: Link) -> Result<Link, FieldError> {
        if self.lacks_password && link.options.password.is_none() {
            let cause = "is missing, and without it this protected link would be open to all";
            return Err(FieldError::new("password", cause));
        }
        Ok(link)
    }

    /// Whether `record` is the tombstone of a link with this destination.
    pub fn brings_back(&self, record: &Record) -> bool {
        let own = Former::of(&self.link.destination);
        matches!(record.body, Body::Tombstone { former, .. } if former == own)
    }

    /// Whether `present` was changed after the time that this item gives for its link. Another
    /// product's row says nothing about a link that was created here.
    pub fn is_older_than(&self, present: &Link) -> bool {
        let own = self.link.updated_at.or(self.created_at);
        let theirs = present.updated_at.or(self.is_whole.then_some(present.created_at));
        // A spreadsheet drops the milliseconds.
        let latest =
            |time: WallTime| if time.0 % 1000 == 0 { WallTime(time.0 + 999) } else { time };
        own.zip(theirs).is_some_and(|(own, theirs)| latest(own) < theirs)
    }

    /// Returns `present` with the given fields applied, or `None` if nothing changes. Its imported
    /// clicks stay, since the clicks in an export of this very link include them.
    pub fn applied_to(
        &self,
        caller: Caller<'_>,
        present: &Link,
        visits_used: u64,
    ) -> Result<Option<Link>, FieldError> {
        let (mut link, now) = (present.clone(), clock::wall());
        if self.is_whole {
            let imported_clicks = present.options.imported_clicks;
            link.options = Options { imported_clicks, ..Options::default() };
        }
        self.changes.apply(&mut link, None, now)?;
        link.destination = self.link.destination.clone();
        link.owner = self.owner.unwrap_or(present.owner);
        link.created_at = self.created_at.unwrap_or(present.created_at);
        let kept =
            present.options.password.as_ref().filter(|_| !self.is_whole || self.lacks_password);
        link.options.password = self.link.options.password.as_ref().or(kept).cloned();
        link.options.blocked |= present.options.blocked && caller.role != Role::Admin;
        super::options::check_consistency(&link)?;
        let link = self.check_password(link)?;
        let updated_at = Some(now.max(present.changed_at()));
        Ok((link != *present || self.visits_used > visits_used)
            .then_some(Link { updated_at, ..link }))
    }
}

impl Links {
    /// Validates an item. `owner` is the owner that it names, which the caller has checked.
    pub(super) async fn validate_import(
        &self,
        caller: Caller<'_>,
        mut given: PortableLink,
        owner: Option<OwnerId>,
    ) -> Result<ImportItem, ServiceError> {
        let is_restoring = given.code.is_some() && given.created_at.is_some();
        let caller = Caller { is_restoring, ..caller };
        let destination = self.destination(caller, "url", &given.url)?;
        // The domain's default lifetime is not applied: imported links are already published.
        let domain = self.active_domain(caller, given.domain.as_deref())?;
        let created_at = given.created_at.map(WallTime::from);
        let now = clock::wall();
        let mut link =
            Link::new(destination, owner.unwrap_or(caller.owner), created_at.unwrap_or(now));
        link.updated_at = given.updated_at.map(WallTime::from);
        link.options.imported_clicks = count("clicks", given.clicks)?;
        let visits_used = count("visits_used", given.visits_used)?;
        let naming = match given.code.as_deref() {
            // Another product's chosen names may be shorter than a new alias.
            Some(code) => {
                let code = Code::parse(code).map_err(|error| FieldError::new("code", error))?;
                let origin =
                    if given.is_alias == Some(true) { Origin::Alias } else { Origin::Imported };
                let mut chosen = self.validate_chosen_code("code", domain.case, code, origin)?;
                if caller.role == Role::Admin && owner.is_some() && created_at.is_some() {
                    chosen.ignore_neighbours();
                }
                Naming::Chosen(chosen)
            }
            None => Naming::Generated(domain.shape(None)?),
        };
        let (domain, import_key) = (domain.id, given.import_key.take().unwrap_or_default());
        let (mut hash, is_whole) = (hash_of(&given)?, given.is_exported());
        let lacks_password =
            given.protected == Some(true) && given.password.is_none() && hash.is_none();
        let changes = self.validate_patch(caller, patch_of(given))?;
        changes.apply(&mut link, None, now)?;
        if let Some(Some(password)) = &changes.patch.password {
            hash = Some(self.passwords.hash(caller.owner, password, rand::random()).await?);
        }
        link.options.password = hash;
        super::options::check_consistency(&link)?;
        Ok(ImportItem {
            link,
            domain,
            naming,
            import_key,
            visits_used,
            changes,
            owner,
            created_at,
            is_whole,
            lacks_password,
        })
    }
}

fn count(field: &str, count: Option<u64>) -> Result<u64, FieldError> {
    let too_large = || FieldError::new(field, format_args!("must be at most {MAX_COUNT}"));
    Some(count.unwrap_or(0)).filter(|count| *count <= MAX_COUNT).ok_or_else(too_large)
}

fn hash_of(given: &PortableLink) -> Result<Option<PasswordHash>, FieldError> {
    match given.password_hash.as_deref().map(password::adopt) {
        Some(None) => Err(FieldError::new(
            "password_hash",
            "must be an argon2id hash with at most m=19456,t=2,p=1; give the password instead",
        )),
        hash => Ok(hash.flatten()),
    }
}

/// Converts an item to a patch that sets the given fields and clears none.
fn patch_of(given: PortableLink) -> LinkPatch {
    let mut patch = LinkPatch::default();
    (patch.starts_at, patch.expires_at) = (given.starts_at.map(Some), given.expires_at.map(Some));
    (patch.title, patch.fallback_url) = (given.title.map(Some), given.fallback_url.map(Some));
    (patch.max_visits, patch.password) = (given.max_visits.map(Some), given.password.map(Some));
    (patch.redirect, patch.forward_query) = (given.redirect, given.forward_query);
    patch.forward_path = given.forward_path;
    (patch.disabled, patch.blocked) = (given.disabled, given.blocked);
    patch.tags = Some(given.tags).filter(|tags| !tags.is_empty());
    patch.targets = Some(given.targets).filter(|targets| !targets.is_empty());
    patch
}
