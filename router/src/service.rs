//! The service layer: it authenticates a caller, checks its permissions, and writes the audit log.
//!
//! The API and the console both call it with the types of [`terse_api`]. Each operation checks its
//! own [`Action`], so none can be reached unchecked, and records its subject in the [`Audit`]
//! before it changes anything. [`crate::links`] decides which links a caller may see.

mod action;
mod audit;
mod cluster;
mod cursor;
mod domains;
mod history;
mod keys;
mod links;
mod lists;
mod reports;
mod rules;
mod scanner;
mod stats;
mod subject;
mod transfer;
mod webhooks;

use std::{sync::Arc, time::Duration};

pub(crate) use action::{Action, Permission};
pub(crate) use audit::{Audit, AuditLog, Completion};
pub(crate) use cursor::Paging;
pub(crate) use keys::redact_keys;
pub use keys::{hash_key, new_key};
pub(crate) use links::{LinkRef, VersionedLink};
use parking_lot::Mutex;
pub use scanner::Scanner;
use terse_api::Describer;
use terse_model::{BaseUrl, KeyHash, KeyId, OwnerId, Registry, Role};
use terse_protocol::{Actor, Author};

pub(crate) use crate::links::ServiceError;
use crate::{
    clock,
    cluster::UnavailableReason,
    config::Settings,
    links::{Caller, Links},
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

/// The API key that a request presents, if any.
#[derive(Clone, Copy)]
pub(crate) enum Credentials<'a> {
    None,
    /// Not treated as `None`, or the caller could create a link that it cannot find again.
    Malformed,
    Key(&'a str),
}

/// One worker thread's part of the service layer, which outlives requests.
pub(crate) struct ServiceState {
    settings: Arc<Settings>,
    limits: Arc<Limits>,
    pub audit_log: AuditLog,
    /// `None` until the router has found its cluster. Only this thread takes the lock.
    links: Mutex<Option<Arc<Links>>>,
    /// The last API call's `Host` and its base URL, since nearly every call has the same.
    last_host: Mutex<Option<(String, Arc<BaseUrl>)>>,
}

impl ServiceState {
    pub fn new(settings: Arc<Settings>, limits: Arc<Limits>, audit_log: Arc<JsonLog>) -> Self {
        let (links, last_host) = Default::default();
        Self { settings, limits, audit_log: AuditLog::new(audit_log), links, last_host }
    }

    pub fn links(&self) -> Result<Arc<Links>, UnavailableReason> {
        self.links.lock().clone().ok_or(UnavailableReason::Starting)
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
        let hash = match credentials {
            Credentials::Key(secret) => Some(hash_key(secret)),
            Credentials::None
                if action.permission().is_met_without_key(self.settings.anonymous) =>
            {
                None
            }
            Credentials::None | Credentials::Malformed => return Err(ServiceError::NoKey),
        };
        wait_until_current(&links).await?;
        let registry = links.cluster().registry.load();
        let (key, owner, role) = match hash.map(|hash| registry.key(hash)) {
            None => (None, OwnerId::ANONYMOUS, Role::Editor),
            Some(Some(key)) => (Some(key.id), key.owner, key.role),
            Some(None) => {
                self.limits.miss(client.into())?;
                return Err(ServiceError::UnknownKey);
            }
        };
        audit.set_caller(key, registry.owner(owner));
        let base_url = base_url(self, host, &registry);
        let service =
            Service { state: self, links, key, hash, owner, role, client, base_url, audit };
        service.authorize(action)?;
        Ok(service)
    }

    /// Serves new requests from `links`, and returns the future that drives its cluster client.
    pub fn switch_to(&self, links: Links) -> impl Future<Output = ()> + use<> {
        let links = Arc::new(links);
        *self.links.lock() = Some(links.clone());
        async move { links.client.run().await }
    }
}

/// The operations of the API, on behalf of one authenticated caller for one request.
pub(crate) struct Service<'a> {
    state: &'a ServiceState,
    links: Arc<Links>,
    /// `None` for a caller without a key, whose owner is `anonymous`.
    key: Option<KeyId>,
    hash: Option<KeyHash>,
    owner: OwnerId,
    role: Role,
    client: ClientAddress,
    /// The default domain's URL.
    base_url: Arc<BaseUrl>,
    audit: Audit,
}

impl Service<'_> {
    /// Checks the key again after a wait that the caller can prolong, in case it was revoked.
    pub async fn reauthenticate(&self) -> Result<(), ServiceError> {
        wait_until_current(&self.links).await?;
        let is_known = |hash| self.with_registry(|registry| registry.key(hash).is_some());
        if self.hash.is_none_or(is_known) { Ok(()) } else { Err(ServiceError::UnknownKey) }
    }

    pub fn owner(&self) -> OwnerId {
        self.owner
    }

    pub fn keeps_history(&self) -> bool {
        self.links.keeps_history()
    }

    pub fn has_api_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn authorize(&self, action: Action) -> Result<(), ServiceError> {
        self.audit.set_action(action);
        match (self.key, action.permission()) {
            (None, permission) if permission.is_met_without_key(self.state.settings.anonymous) => {
                Ok(())
            }
            (None, _) => Err(ServiceError::NoKey),
            (Some(_), permission) if permission.is_met_by(self.role) => Ok(()),
            (Some(_), Permission::Admin) => {
                Err(ServiceError::Forbidden("this takes an admin's key"))
            }
            (Some(_), _) => Err(ServiceError::Forbidden(
                "a viewer's key cannot change anything, or see webhooks",
            )),
        }
    }

    fn caller(&self) -> Caller<'_> {
        Caller {
            owner: self.owner,
            role: self.role,
            author: Author {
                actor: self.key.map_or(Actor::Anonymous, Actor::Key),
                operation: None,
            },
            base_url: &self.base_url,
            allow_private: self.state.settings.allow_private,
            is_restoring: false,
            queue_for_scanner: self.state.settings.scan,
        }
    }

    fn with_registry<T>(&self, look: impl FnOnce(&Registry) -> T) -> T {
        look(&self.links.cluster().registry.load())
    }

    fn describe<T>(&self, describe: impl FnOnce(Describer<'_>) -> T) -> T {
        self.with_registry(|registry| describe(Describer { registry, base_url: &self.base_url }))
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
    let settings = &state.settings;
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
