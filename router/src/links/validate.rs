//! Validates a request for a new link.

use std::time::Duration;

use terse_api::{FieldError, LinkPatch, NewLink, Reuse};
use terse_model::{
    CaseRule, Code, Domain, DomainId, Key, Length, Link, Origin, OwnerId, Shape, WallTime,
};
use terse_protocol::{AuxId, Record};

use super::{
    Caller, Links, ServiceError,
    chosen::ChosenCode,
    claim::{self, Fingerprint},
    options,
};
use crate::clock;

/// A request for a new link that has passed validation, and is ready to be written.
pub(super) struct ValidatedLink {
    /// The link, without the times that depend on when it is created.
    link: Link,
    lifetime: Option<Duration>,
    pub domain: DomainId,
    pub naming: Naming,
    /// For `reuse`: the ID of the claim on identical links, and the greatest age that is accepted.
    pub reuse: Option<(AuxId, Duration)>,
    /// The fingerprint of the whole request. It is computed only if that has an idempotency key.
    pub fingerprint: Fingerprint,
}

/// How a new link gets its code.
pub(super) enum Naming {
    Generated(Shape),
    Chosen(ChosenCode),
}

/// A domain that accepts new links, with its defaults for them.
pub(super) struct ActiveDomain {
    pub id: DomainId,
    pub lifetime: Option<Duration>,
    pub case: CaseRule,
    length: Option<Length>,
}

impl ActiveDomain {
    /// Returns the shape of a generated code that asks for this length, or for none.
    pub fn shape(&self, length: Option<Length>) -> Result<Shape, FieldError> {
        let alphabet = self.case.alphabet();
        Shape::new(alphabet, length.or(self.length).unwrap_or(alphabet.default_length()))
            .map_err(|error| FieldError::new("length", error))
    }
}

impl ValidatedLink {
    pub fn to_link(&self, time: WallTime) -> Link {
        let mut link = Link { created_at: time, ..self.link.clone() };
        link.options.expires_at = self.expiry(time);
        link
    }

    /// Returns the link's key, unless its code is generated.
    pub fn chosen_key(&self) -> Option<Key> {
        let Naming::Chosen(chosen) = &self.naming else { return None };
        Some(Key { domain: self.domain, code: chosen.code.clone() })
    }

    pub fn has_password(&self) -> bool {
        self.link.options.password.is_some()
    }

    /// Whether a link that was created at this time is too old for `reuse`, or has expired.
    pub fn has_outlived(&self, created_at: WallTime) -> bool {
        let ends = [self.reuse.map(|(_, window)| created_at + window), self.expiry(created_at)];
        ends.into_iter().flatten().any(|end| end <= clock::wall())
    }

    /// Whether `reuse` may answer with this link.
    pub fn is_met_by(&self, link: &Link, record: &Record) -> bool {
        self.reuse.is_some()
            && *link == self.to_link(link.created_at)
            && !self.has_outlived(link.created_at)
            && record.visits_left() != Some(0)
    }

    pub fn expiry(&self, created_at: WallTime) -> Option<WallTime> {
        self.link.options.expires_at.or(self.lifetime.map(|span| created_at + span))
    }
}

impl Links {
    pub(super) fn active_domain(
        &self,
        caller: Caller<'_>,
        name: Option<&str>,
    ) -> Result<ActiveDomain, ServiceError> {
        let id = caller.check_domain(self.domain_named(caller, name)?)?;
        match self.cluster().registry.load().domain(id) {
            Some(Domain { retired: false, settings, .. }) => Ok(ActiveDomain {
                id,
                lifetime: settings.lifetime,
                case: settings.case,
                length: settings.length,
            }),
            _ => Err(FieldError::new("domain", "has been deleted").into()),
        }
    }

    pub(super) async fn validate(
        &self,
        caller: Caller<'_>,
        new: NewLink,
        is_idempotent: bool,
    ) -> Result<ValidatedLink, ServiceError> {
        if caller.owner == OwnerId::ANONYMOUS && new != NewLink::new(&*new.url) {
            return Err(ServiceError::Forbidden("without a key, a link may have only a url"));
        }
        let destination = self.destination(caller, "url", &new.url)?;
        let domain = self.active_domain(caller, new.domain.as_deref())?;
        let alias = new.alias.as_deref().map(Code::alias).transpose();
        let alias = alias.map_err(|error| FieldError::new("alias", error))?;
        let validate = |code| self.validate_chosen_code("alias", domain.case, code, Origin::Alias);
        let alias = alias.map(validate).transpose()?;
        let length = new.length.map(Length::new).transpose();
        let length = length.map_err(|error| FieldError::new("length", error))?;
        let reuse = new.reuse.map(|reuse| match reuse {
            Reuse::Within(window) => window,
            _ => Duration::MAX,
        });
        let changes = self.validate_patch(caller, patch_of(new))?;

        let mut link = Link::new(destination, caller.owner, WallTime(0));
        let now = clock::wall();
        changes.apply(&mut link, None, now)?;
        let expires_in = changes.patch.expires_in;
        link.options.expires_at.take_if(|_| expires_in.is_some());

        // Claims cover the request and not the domain's defaults, which may change before a retry.
        let needs_claim = is_idempotent || reuse.is_some();
        let code = alias.as_ref().map(|it| &it.code);
        let hash_request =
            |link: &Link| claim::fingerprint_request(domain.id, code, length, expires_in, link);
        if let Some(Some(password)) = &changes.patch.password {
            // The request's hash is the salt, so that a retry gets the same password hash. The
            // fingerprint covers that slow hash, so it gives no fast way to test passwords.
            let salt = if needs_claim { hash_request(&link) } else { rand::random() };
            link.options.password = Some(self.passwords.hash(caller.owner, password, salt).await?);
        }
        let request_hash = if needs_claim { hash_request(&link) } else { Fingerprint::default() };
        let lifetime = expires_in.or(domain.lifetime);
        // A link that starts later has the domain's lifetime from then on.
        if let (None, Some(start), Some(span)) = (expires_in, link.options.starts_at, lifetime) {
            link.options.expires_at.get_or_insert(start + span);
        }
        options::check_consistency(&link)?;
        let naming = match alias {
            Some(alias) => Naming::Chosen(alias),
            None => Naming::Generated(domain.shape(length)?),
        };
        let fingerprint = is_idempotent.then(|| claim::fingerprint(&(request_hash, reuse)));
        Ok(ValidatedLink {
            link,
            lifetime,
            domain: domain.id,
            naming,
            reuse: reuse.map(|window| (claim::id_for(request_hash), window)),
            fingerprint: fingerprint.unwrap_or_default(),
        })
    }
}

fn patch_of(new: NewLink) -> LinkPatch {
    let mut patch = LinkPatch::default();
    (patch.expires_at, patch.expires_in) = (new.expires_at.map(Some), new.expires_in);
    (patch.starts_at, patch.disabled) = (Some(new.starts_at), new.disabled);
    (patch.title, patch.tags) = (Some(new.title), Some(new.tags));
    (patch.max_visits, patch.password) = (Some(new.max_visits), Some(new.password));
    (patch.redirect, patch.forward_query) = (new.redirect, new.forward_query);
    patch.forward_path = new.forward_path;
    (patch.fallback_url, patch.targets) = (Some(new.fallback_url), Some(new.targets));
    patch
}
