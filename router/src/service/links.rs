//! Operations on a single link, and the creation of a batch.

use http::StatusCode;
use terse_api::{self as api, FieldError, LinkPatch, NewLink};
use terse_model::{CaseRule, Code, DomainId, Key, Version};

use super::{
    Action, Service, ServiceError,
    subject::{Subject, fields_of, name_of, url_origin_of},
};
use crate::links::{Created, StoredLink};

/// A link's domain and code, as a caller gives them.
#[derive(Clone, Copy)]
pub(crate) struct LinkRef<'a> {
    pub domain: Option<&'a str>,
    pub code: &'a str,
}

/// A link with its version, which the API sends as the ETag.
pub(crate) struct VersionedLink {
    pub link: api::Link,
    pub version: Version,
}

impl Service<'_> {
    /// Creates a link. Also returns whether it is new, as opposed to reused or replayed.
    pub async fn create_link(
        &self,
        new: NewLink,
        idempotency_key: Option<&str>,
    ) -> Result<(VersionedLink, bool), ServiceError> {
        self.authorize(Action::CreateLink)?;
        if idempotency_key.is_some() && !self.is_known() {
            // All callers without a key are one owner, and would be given each other's links.
            return Err(ServiceError::Forbidden("`Idempotency-Key` takes an API key"));
        }
        self.limit_creates(1)?;
        self.audit.begin(self.alias_of(&new).map(Subject::link));
        let Created { stored, is_new } =
            self.links.create(self.caller(), new, idempotency_key).await?;
        let (link, origin) =
            (self.name(&stored.key), Some(url_origin_of(&stored.link.destination)));
        self.audit.set_subjects([Subject::Link { link, origin, fields: Vec::new() }]);
        let clicks = if is_new { Some(0) } else { self.clicks(&stored).await };
        Ok((self.versioned(&stored, clicks), is_new))
    }

    pub async fn create_batch(
        &self,
        links: Vec<Result<NewLink, FieldError>>,
        idempotency_key: Option<&str>,
    ) -> Result<Vec<Result<api::Link, ServiceError>>, ServiceError> {
        self.authorize(Action::CreateBatch)?;
        let count = links.iter().flatten().count();
        self.limit_creates(count)?;
        self.audit.begin([Subject::Count { count }]);
        let results = self.links.create_batch(self.caller(), links, idempotency_key).await?;

        let old = results.iter().flatten().filter(|it| !it.is_new).map(|it| it.stored.subject());
        let mut totals = self.totals(old.collect()).await.into_iter();
        let (mut made, mut found) = (Vec::new(), Vec::new());
        let result = |(item, result)| match result {
            Ok(Created { stored, is_new }) => {
                let names = if is_new { &mut made } else { &mut found };
                names.push(self.name(&stored.key));
                Ok(self.show(&stored, if is_new { Some(0) } else { totals.next().flatten() }))
            }
            Err(error) => Err(self.audit.record_failure(item, error)),
        };
        let results = results.into_iter().enumerate().map(result).collect();
        self.audit.record_links("create", made, StatusCode::CREATED);
        self.audit.record_links("reuse", found, StatusCode::OK);
        self.audit.omit_request_line();
        Ok(results)
    }

    pub async fn read_link(&self, address: LinkRef<'_>) -> Result<VersionedLink, ServiceError> {
        self.authorize(Action::ReadLink)?;
        let stored = self.find(address).await?;
        Ok(self.versioned(&stored, self.clicks(&stored).await))
    }

    /// Returns a link's short URL, which its QR code holds.
    pub async fn short_url(&self, address: LinkRef<'_>) -> Result<String, ServiceError> {
        self.authorize(Action::DrawQr)?;
        Ok(self.show(&self.find(address).await?, None).short_url)
    }

    /// `versions` are those that the change may start from, or `None` for any.
    pub async fn edit_link(
        &self,
        address: LinkRef<'_>,
        patch: LinkPatch,
        versions: Option<&[Version]>,
    ) -> Result<VersionedLink, ServiceError> {
        self.authorize(Action::EditLink)?;
        let key = self.key_of(address).await?;
        let (link, fields, sets_url) = (self.name(&key), fields_of(&patch), patch.url.is_some());
        let subject =
            |origin| [Subject::Link { link: link.clone(), origin, fields: fields.clone() }];
        self.audit.begin(subject(None));
        let recipient = patch.owner.as_deref().map(|it| self.recipient("owner", it)).transpose()?;
        let stored = self.links.edit(self.caller(), key, (patch, recipient), versions).await?;
        let origin = sets_url.then(|| url_origin_of(&stored.link.destination));
        self.audit.set_subjects(subject(origin));
        Ok(self.versioned(&stored, self.clicks(&stored).await))
    }

    pub async fn delete_link(
        &self,
        address: LinkRef<'_>,
        versions: Option<&[Version]>,
    ) -> Result<(), ServiceError> {
        self.authorize(Action::DeleteLink)?;
        let key = self.key_of(address).await?;
        self.audit.begin([Subject::link(self.name(&key))]);
        self.links.delete(self.caller(), key, versions).await
    }

    pub(super) async fn find(&self, address: LinkRef<'_>) -> Result<StoredLink, ServiceError> {
        let key = self.key_of(address).await?;
        self.audit.set_subjects([Subject::link(self.name(&key))]);
        self.links.get(self.caller(), key).await
    }

    /// Reads a link that something else refers to, and that may have been deleted since.
    pub(super) async fn find_if_any(&self, key: Key) -> Result<Option<StoredLink>, ServiceError> {
        match self.links.get(self.caller(), key).await {
            Err(ServiceError::NotFound(_) | ServiceError::Deleted) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Resolves a reference to a key. Text that cannot be a code gives "not found".
    pub(super) async fn key_of(
        &self,
        LinkRef { domain, code }: LinkRef<'_>,
    ) -> Result<Key, ServiceError> {
        let domain = self.caller().check_domain(self.links.domain_named(self.caller(), domain)?)?;
        self.key_on(domain, Code::parse(code).map_err(|_| ServiceError::NO_LINK)?).await
    }

    /// Returns the key under which the domain keeps this code. Unlike a visit, it never guesses.
    pub(super) async fn key_on(&self, domain: DomainId, code: Code) -> Result<Key, ServiceError> {
        let (case, exact) = (self.case_of(domain), Key { domain, code: code.clone() });
        let stored = Key { domain, code: case.stored(code).map_err(|_| ServiceError::NO_LINK)? };
        let is_older = case == CaseRule::ExactThenFolded
            && exact != stored
            && self.links.look_up(&exact, false, false).await?.0.is_some();
        Ok(if is_older { exact } else { stored })
    }

    fn case_of(&self, domain: DomainId) -> CaseRule {
        self.with_registry(|registry| {
            registry.domain(domain).map(|it| it.settings.case).unwrap_or_default()
        })
    }

    pub(super) fn name(&self, key: &Key) -> String {
        self.with_registry(|registry| name_of(key, registry))
    }

    fn alias_of(&self, new: &NewLink) -> Option<String> {
        let code = Code::parse(new.alias.as_deref()?).ok()?;
        let domain = self.links.domain_named(self.caller(), new.domain.as_deref()).ok()?;
        Some(self.name(&Key { domain, code: self.case_of(domain).stored(code).ok()? }))
    }

    pub(super) fn versioned(&self, stored: &StoredLink, clicks: Option<u64>) -> VersionedLink {
        VersionedLink { link: self.show(stored, clicks), version: stored.version }
    }
}
