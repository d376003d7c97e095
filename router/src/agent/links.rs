//! One link, or a batch of new ones.

use http::StatusCode;
use terse_model::{
    Code, Key, Version,
    api::{self, FieldError, LinkPatch, NewLink},
};

use super::{
    Action, Agent, Ending, Refusal,
    subject::{Subject, fields_of, name_of, origin_of},
};
use crate::links::{Created, Stored};

/// A link, as a caller names it.
#[derive(Clone, Copy)]
pub(crate) struct Address<'a> {
    pub domain: Option<&'a str>,
    pub code: &'a str,
}

/// A link, with the version that a change may name.
pub(crate) struct Tagged {
    pub link: api::Link,
    pub version: Version,
}

impl Agent<'_> {
    /// Also says whether the link is new, and not reused or replayed.
    pub async fn create_link(
        &self,
        new: NewLink,
        idempotency_key: Option<&str>,
    ) -> Result<(Tagged, bool), Refusal> {
        self.permit(Action::CreateLink)?;
        if idempotency_key.is_some() && !self.has_key() {
            // All callers without a key are one owner, and would be given each other's links.
            return Err(Refusal::Forbidden("`Idempotency-Key` takes an API key"));
        }
        self.shared.limits.create(self.key, self.client, 1)?;
        self.audit.begin(self.alias_of(&new).map(Subject::link));
        let Created { stored, is_new } =
            self.session.create(self.caller(), new, idempotency_key).await?;
        let (link, origin) = (self.name(&stored.key), Some(origin_of(&stored.link.destination)));
        self.audit.about([Subject::Link { link, origin, fields: Vec::new() }]);
        Ok((self.tagged(&stored), is_new))
    }

    /// A result for each link, in order.
    pub async fn create_batch(
        &self,
        links: Vec<Result<NewLink, FieldError>>,
        idempotency_key: Option<&str>,
    ) -> Result<Vec<Result<api::Link, Refusal>>, Refusal> {
        self.permit(Action::CreateBatch)?;
        let count = links.iter().flatten().count();
        self.shared.limits.create(self.key, self.client, count.try_into().unwrap_or(u32::MAX))?;
        self.audit.begin([Subject::Count { count }]);
        let results = self.session.create_batch(self.caller(), links, idempotency_key).await?;

        let (mut made, mut found) = (Vec::new(), Vec::new());
        let results = self.describe(|describe| {
            let result = |(item, result)| match result {
                Ok(Created { stored, is_new }) => {
                    let names = if is_new { &mut made } else { &mut found };
                    names.push(name_of(&stored.key, describe.registry));
                    Ok(describe.link(&stored.key, &stored.link, stored.visits_left()))
                }
                Err(error) => {
                    let refusal = Refusal::from(error);
                    self.audit.settle([Subject::Item { item }], &refusal.ending());
                    Err(refusal)
                }
            };
            results.into_iter().enumerate().map(result).collect()
        });
        self.audit.settle(Subject::links("create", made), &Ending::of(StatusCode::CREATED));
        self.audit.settle(Subject::links("reuse", found), &Ending::of(StatusCode::OK));
        self.audit.leave_to_parts();
        Ok(results)
    }

    pub async fn read_link(&self, address: Address<'_>) -> Result<Tagged, Refusal> {
        self.permit(Action::ReadLink)?;
        self.find(address).await
    }

    /// What the link's QR code holds.
    pub async fn short_url(&self, address: Address<'_>) -> Result<String, Refusal> {
        self.permit(Action::DrawQr)?;
        Ok(self.find(address).await?.link.short_url)
    }

    /// `versions` are those that the change may start from, or `None` for any.
    pub async fn edit_link(
        &self,
        address: Address<'_>,
        patch: LinkPatch,
        versions: Option<&[Version]>,
    ) -> Result<Tagged, Refusal> {
        self.permit(Action::EditLink)?;
        let key = self.key_of(address)?;
        let (link, fields, sets_url) = (self.name(&key), fields_of(&patch), patch.url.is_some());
        self.audit.begin([Subject::Link {
            link: link.clone(),
            origin: None,
            fields: fields.clone(),
        }]);
        let stored = self.session.edit(self.caller(), key, patch, versions).await?;
        let origin = sets_url.then(|| origin_of(&stored.link.destination));
        self.audit.about([Subject::Link { link, origin, fields }]);
        Ok(self.tagged(&stored))
    }

    pub async fn delete_link(
        &self,
        address: Address<'_>,
        versions: Option<&[Version]>,
    ) -> Result<(), Refusal> {
        self.permit(Action::DeleteLink)?;
        let key = self.key_of(address)?;
        self.audit.begin([Subject::link(self.name(&key))]);
        Ok(self.session.delete(self.caller(), key, versions).await?)
    }

    async fn find(&self, address: Address<'_>) -> Result<Tagged, Refusal> {
        let key = self.key_of(address)?;
        self.audit.about([Subject::link(self.name(&key))]);
        Ok(self.tagged(&self.session.get(self.caller(), key).await?))
    }

    /// What cannot be a code names no link.
    pub(super) fn key_of(&self, Address { domain, code }: Address<'_>) -> Result<Key, Refusal> {
        let domain = self.session.domain_named(self.caller(), domain)?;
        Ok(Key { domain, code: Code::parse(code).map_err(|_| Refusal::NO_LINK)? })
    }

    pub(super) fn name(&self, key: &Key) -> String {
        self.with_registry(|registry| name_of(key, registry))
    }

    fn alias_of(&self, new: &NewLink) -> Option<String> {
        let address = Address { domain: new.domain.as_deref(), code: new.alias.as_deref()? };
        Some(self.name(&self.key_of(address).ok()?))
    }

    fn tagged(&self, stored: &Stored) -> Tagged {
        let link = self.describe(|it| it.link(&stored.key, &stored.link, stored.visits_left()));
        Tagged { link, version: stored.version }
    }
}
