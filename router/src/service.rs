//! The service layer: it authenticates a caller, checks its permissions, and writes the audit log.
//!
//! The API and the console both call it with the types of [`terse_api`]. Each operation checks its
//! own [`Action`], so none can be reached unchecked, and records its subject in the [`Audit`]
//! before it changes anything. [`crate::links`] decides which links a caller may see.

mod action;
mod admin_changes;
mod audit;
mod cluster;
mod cursor;
mod domains;
mod history;
mod key_use;
mod keys;
mod links;
mod lists;
mod owners;
mod principal;
mod reports;
mod rules;
mod scanner;
mod session_store;
mod sessions;
mod stats;
mod subject;
mod transfer;
mod webhooks;

use std::{sync::Arc, time::Duration};

pub(crate) use action::{Action, Permission};
pub(crate) use audit::{Audit, AuditLog, Completion};
pub(crate) use cursor::Paging;
pub(crate) use domains::MAX_OFFERED_DOMAINS;
pub(crate) use keys::redact_keys;
pub use keys::{hash_key, new_key};
pub(crate) use links::{LinkRef, VersionedLink};
use parking_lot::Mutex;
pub use scanner::Scanner;
pub(crate) use session_store::{SESSION_LIFETIME, is_session_token};
use terse_api::Describer;
use terse_model::{BaseUrl, OwnerId, Registry};
use terse_protocol::{Actor, Author};

use self::{
    key_use::KeyUses,
    principal::{Principal, Proof, teams_of},
    session_store::{ENDED, SessionStore, StoredSession, Token},
};
pub(crate) use crate::links::ServiceError;
use crate::{
    clock,
    cluster::UnavailableReason,
    config::Settings,
    links::{Caller, Links},
    oidc::{Provider, ProviderError},
    request::{ClientAddress, Limits},
    telemetry::JsonLog,
};

/// How long after renewals began to fail a call still waits for the meta lease: two elections.
const LEASE_TIMEOUT: Duration = Duration::from_secs(3);

/// What a request says about its sender, before that is verified.
pub(crate) struct Requester<'a> {
    pub credentials: Credentials<'a>,
    pub client: ClientAddress,
    /// The host name by which the client addressed this router.
    pub host: &'a str,
}

/// The API key or the session token that a request presents, if any.
#[derive(Clone, Copy)]
pub(crate) enum Credentials<'a> {
    None,
    /// Not treated as `None`, or the caller could create a link that it cannot find again.
    Malformed,
    Key(&'a str),
}

/// The part of the service layer that all worker threads share.
pub(crate) struct SharedState {
    settings: Arc<Settings>,
    limits: Arc<Limits>,
    provider: Option<Provider>,
    key_uses: KeyUses,
}

impl SharedState {
    pub fn new(settings: Arc<Settings>, limits: Arc<Limits>, provider: Option<Provider>) -> Self {
        Self { settings, limits, provider, key_uses: KeyUses::default() }
    }
}

/// One worker thread's part of the service layer, which outlives requests.
pub(crate) struct ServiceState {
    shared: Arc<SharedState>,
    pub audit_log: AuditLog,
    /// `None` until the router has found its cluster. Only this thread takes the lock.
    links: Mutex<Option<Arc<Links>>>,
    /// The last API call's `Host` and its base URL, since nearly every call has the same.
    last_host: Mutex<Option<(String, Arc<BaseUrl>)>>,
}

impl ServiceState {
    pub fn new(shared: Arc<SharedState>, audit_log: Arc<JsonLog>) -> Self {
        let (links, last_host) = Default::default();
        Self { shared, audit_log: AuditLog::new(audit_log), links, last_host }
    }

    pub fn links(&self) -> Result<Arc<Links>, UnavailableReason> {
        self.links.lock().clone().ok_or(UnavailableReason::Starting)
    }

    pub fn provider(&self) -> Option<&Provider> {
        self.shared.provider.as_ref()
    }

    /// Returns the owner of a key as last known, without checking that the key is valid.
    pub fn owner_of(&self, credentials: Credentials<'_>) -> Option<OwnerId> {
        let Credentials::Key(secret) = credentials else { return None };
        Some(self.links().ok()?.cluster().registry.load().key(hash_key(secret))?.owner)
    }

    /// Checks the requester's key and its permission for `action`, before any body is read.
    pub async fn authenticate(
        &self,
        action: Action,
        Requester { credentials, client, host }: Requester<'_>,
        audit: Audit,
    ) -> Result<Service<'_>, ServiceError> {
        audit.set_action(action);
        let links = self.links()?;
        let needs_key = !action.permission().is_met_without_key(self.shared.settings.anonymous);
        let secret = match credentials {
            Credentials::Key(secret) => Some(secret),
            Credentials::None if !needs_key => None,
            Credentials::None | Credentials::Malformed => return Err(ServiceError::NoKey),
        };
        wait_until_current(&links).await?;
        let principal = match secret {
            None => Principal::anonymous(action, &links.cluster().registry.load())?,
            Some(secret) => match self.with_key(&links, secret, &audit) {
                Some(principal) => principal?,
                // Boxed, so that the future of a call with a key stays small.
                None => Box::pin(self.with_session(&links, secret, client, action, &audit)).await?,
            },
        };
        let registry = links.cluster().registry.load();
        if !matches!(principal.proof, Proof::Key(_)) {
            audit.set_owner(registry.owner(principal.owner));
        }
        let base_url = base_url(self, host, &registry);
        let service = Service { state: self, links, principal, client, base_url, audit };
        service.authorize(action)?;
        Ok(service)
    }

    /// Returns `None` unless `secret` is a key.
    fn with_key(
        &self,
        links: &Links,
        secret: &str,
        audit: &Audit,
    ) -> Option<Result<Principal, ServiceError>> {
        let (registry, now) = (links.cluster().registry.load(), clock::wall());
        let key = registry.key(hash_key(secret))?;
        audit.set_key(key.id);
        audit.set_owner(registry.owner(key.owner));
        Some(Principal::of_key(key, &registry, now).inspect(|_| {
            if links.cluster().version() >= owners::TEAMS {
                self.shared.key_uses.add(key.id, now);
            }
        }))
    }

    async fn with_session(
        &self,
        links: &Arc<Links>,
        secret: &str,
        client: ClientAddress,
        action: Action,
        audit: &Audit,
    ) -> Result<Principal, ServiceError> {
        let provider = self.provider().filter(|_| links.cluster().version() >= owners::TEAMS);
        let Some((token, provider)) = Token::parse(secret).zip(provider) else {
            self.shared.limits.miss(client.into())?;
            return Err(ServiceError::UnknownKey);
        };
        let stored = match action {
            // Signing out must not depend on the provider.
            Action::EndSession => SessionStore(links).read(token.id()).await?.ok_or(ENDED),
            _ => self.confirmed_session(links, secret).await,
        };
        let stored = match stored {
            Err(error @ ServiceError::Expired(_)) => {
                self.shared.limits.miss(client.into())?;
                return Err(error);
            }
            stored => stored?,
        };
        let registry = links.cluster().registry.load();
        registry
            .person(stored.session.person)
            .into_iter()
            .for_each(|it| audit.set_person(&it.name));
        let teams = teams_of(&stored.session.groups, &provider.settings.admin_groups, &registry);
        Principal::of_session((stored.id, &stored.session, stored.expires_at()), teams, action)
    }

    /// It runs as a task, since a check that is dropped half-way may lose the only refresh token.
    async fn confirmed_session(
        &self,
        links: &Arc<Links>,
        secret: &str,
    ) -> Result<StoredSession, ServiceError> {
        let (links, shared, secret) = (links.clone(), self.shared.clone(), secret.to_owned());
        let confirm = tokio::spawn(async move {
            let (token, provider) =
                Token::parse(&secret).zip(shared.provider.as_ref()).ok_or(ENDED)?;
            SessionStore(&links).confirmed(token, provider).await
        });
        confirm.await.map_err(|_| UnavailableReason::Starting)?
    }

    /// Serves new requests from `links`, and returns the future that drives its cluster client.
    pub fn switch_to(&self, links: Links) -> impl Future<Output = ()> + use<> {
        let (links, shared) = (Arc::new(links), self.shared.clone());
        *self.links.lock() = Some(links.clone());
        async move { _ = tokio::join!(links.client.run(), shared.key_uses.write(&links)) }
    }
}

/// The operations of the API, on behalf of one authenticated caller for one request.
pub(crate) struct Service<'a> {
    state: &'a ServiceState,
    links: Arc<Links>,
    principal: Principal,
    client: ClientAddress,
    /// The default domain's URL.
    base_url: Arc<BaseUrl>,
    audit: Audit,
}

impl Service<'_> {
    /// Checks the key or session again after a wait that the caller can prolong, in case it has
    /// ended.
    pub async fn reauthenticate(&self) -> Result<(), ServiceError> {
        wait_until_current(&self.links).await?;
        match self.principal.proof {
            Proof::None => Ok(()),
            Proof::Key(hash) => self.with_registry(|registry| {
                let key = registry.key(hash).ok_or(ServiceError::UnknownKey)?;
                Principal::of_key(key, registry, clock::wall()).map(drop)
            }),
            Proof::Session(id) => {
                Box::pin(SessionStore(&self.links).read(id)).await?.ok_or(ENDED)?;
                let is_disabled = self.with_registry(|registry| registry.is_disabled(self.owner()));
                if is_disabled { Err(principal::OWNER_DISABLED) } else { Ok(()) }
            }
        }
    }

    pub fn owner(&self) -> OwnerId {
        self.principal.owner
    }

    pub fn keeps_history(&self) -> bool {
        self.links.keeps_history()
    }

    /// Whether the caller has presented a key or a session.
    pub fn is_known(&self) -> bool {
        self.principal.proof != Proof::None
    }

    pub fn authorize(&self, action: Action) -> Result<(), ServiceError> {
        self.audit.set_action(action);
        self.principal.authorize(action, self.state.shared.settings.anonymous)
    }

    /// Counts links that are about to be created against the rate limits.
    fn limit_creates(&self, links: usize) -> Result<(), ServiceError> {
        let actor = Some(self.principal.actor).filter(|actor| *actor != Actor::Anonymous);
        Ok(self.state.shared.limits.create(
            actor,
            self.client,
            links.try_into().unwrap_or(u32::MAX),
        )?)
    }

    /// Counts a change that the audit record will keep, so that no team can push the others' out.
    fn limit_audited_change(&self) -> Result<(), ServiceError> {
        if self.principal.role == terse_model::Role::Admin {
            return Ok(());
        }
        Ok(self.state.shared.limits.change_settings(self.owner())?)
    }

    fn caller(&self) -> Caller<'_> {
        let (principal, settings) = (&self.principal, &self.state.shared.settings);
        Caller {
            owner: principal.owner,
            role: principal.role,
            domains: principal.domains.as_deref(),
            author: Author { actor: principal.actor, operation: None },
            base_url: &self.base_url,
            allow_private: settings.allow_private,
            is_restoring: false,
            queue_for_scanner: settings.scan,
        }
    }

    fn with_registry<T>(&self, look: impl FnOnce(&Registry) -> T) -> T {
        look(&self.links.cluster().registry.load())
    }

    fn describe<T>(&self, describe: impl FnOnce(Describer<'_>) -> T) -> T {
        self.with_registry(|registry| describe(Describer { registry, base_url: &self.base_url }))
    }
}

impl From<ProviderError> for ServiceError {
    fn from(error: ProviderError) -> Self {
        Self::Provider {
            is_outage: matches!(error, ProviderError::Outage(_)),
            detail: error.to_string(),
        }
    }
}

/// Waits for the meta lease, without which a revoked key or a new block rule could be missed.
async fn wait_until_current(links: &Links) -> Result<(), UnavailableReason> {
    if links.cluster().has_fresh_catalog(clock::now()) {
        return Ok(());
    }
    links.client.nodes.check_majority(&links.cluster().meta, true)?;
    if links.cluster().wait_until_current(LEASE_TIMEOUT).await {
        Ok(())
    } else {
        Err(UnavailableReason::NoLeader)
    }
}

fn base_url(state: &ServiceState, host: &str, registry: &Registry) -> Arc<BaseUrl> {
    let settings = &state.shared.settings;
    let mut last = state.last_host.lock();
    last.take_if(|(last_host, _)| last_host != host);
    let (_, url) = last.get_or_insert_with(|| {
        let url = settings.base_url.clone().unwrap_or_else(|| settings.ports.public_url(host));
        (host.to_owned(), Arc::new(url))
    });
    // The default domain's links cannot be reached under another domain's name.
    if settings.base_url.is_none() && registry.domain_serving(url.host(), None).is_some() {
        return Arc::new(settings.ports.public_url(""));
    }
    url.clone()
}
