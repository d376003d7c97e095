//! The registry of owners, API keys, short domains and webhooks.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use terse_format::{Field, Variant};

use crate::{
    CaseRule, Destination, DomainId, HostName, KeyId, Length, OwnerId, RequestId, WallTime,
    Webhook, WebhookId,
};

const MAX_OWNERS: usize = 20_000;
const MAX_KEYS: usize = 20_000;
const MAX_HOSTS: usize = 2_000;
const MAX_WEBHOOKS: usize = 1_000;
const MAX_WEBHOOKS_OF_OWNER: usize = 10;

/// The labels of this many revoked keys are kept, the newest keys' first.
const MAX_REVOKED_LABELS: usize = 20_000;

/// This is far more commands than are applied while one is being retried.
const REMEMBERED_REQUESTS: usize = 1024;

/// The registry holds all owners, API keys and domains. Every node and router has a full copy, so
/// limits keep it to a few megabytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registry {
    /// An owner is never removed, since its links may remain.
    owners: BTreeMap<OwnerId, OwnerName>,
    keys: BTreeMap<KeyHash, ApiKey>,
    domains: BTreeMap<DomainId, Domain>,
    /// Every name that a domain has had. If one were forgotten, its printed links would resolve on
    /// the default domain.
    hosts: BTreeMap<HostName, DomainId>,
    /// The lowest IDs that have not been assigned.
    next_ids: (OwnerId, KeyId, DomainId),
    /// The latest requests, so that a retried command is not applied twice.
    applied: VecDeque<RequestId>,
    /// Links' histories go on naming a key after it is revoked.
    #[serde(with = "Field::<2>")]
    revoked: BTreeMap<KeyId, KeyLabel>,
    #[serde(with = "Field::<2>")]
    webhooks: BTreeMap<WebhookId, Webhook>,
    #[serde(skip)]
    labels: LabelIndex,
}

/// The labels of the keys in use, by ID. It is built when it is first needed after a change.
#[derive(Clone, Debug, Default)]
struct LabelIndex(OnceLock<Arc<BTreeMap<KeyId, KeyLabel>>>);

impl PartialEq for LabelIndex {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for LabelIndex {}

/// A key's label is what a link's history shows of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyLabel {
    pub owner: OwnerId,
    pub name: Option<String>,
}

/// An owner name is the unique name of an owner, in Unicode NFC.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OwnerName(SmolStr);
crate::text::impl_text!(OwnerName);

/// The error for a text that is not an owner name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be 1 to {} bytes of text, without control characters", OwnerName::MAX_BYTES)]
pub struct OwnerNameError;

impl OwnerName {
    pub const MAX_BYTES: usize = 96;
    pub const ADMIN: Self = Self(SmolStr::new_inline("admin"));
    pub const ANONYMOUS: Self = Self(SmolStr::new_inline("anonymous"));

    pub fn parse(text: &str) -> Result<Self, OwnerNameError> {
        let text = text.trim();
        let is_name =
            (1..=Self::MAX_BYTES).contains(&text.len()) && !text.contains(char::is_control);
        let normal = || unicode_normalization::UnicodeNormalization::nfc(text).collect();
        is_name.then(|| Self(normal())).ok_or(OwnerNameError)
    }
}

/// A key hash is the SHA-256 of an API key's secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyHash(pub [u8; 32]);

/// An `ApiKey` is the stored form of an API key, which does not include its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiKey {
    pub id: KeyId,
    pub hash: KeyHash,
    pub owner: OwnerId,
    pub role: Role,
    /// A label that says what the key is for, of at most [`ApiKey::MAX_NAME_BYTES`].
    pub name: Option<String>,
    pub created_at: WallTime,
}

impl ApiKey {
    pub const MAX_NAME_BYTES: usize = 64;

    pub fn label(&self) -> KeyLabel {
        KeyLabel { owner: self.owner, name: self.name.clone() }
    }
}

/// A role determines what an API key may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// May do anything, to any owner's links.
    Admin,
    /// May create, read and change its owner's links.
    Editor,
    /// May read its owner's links.
    Viewer,
}

/// A domain is a host name with its own namespace of codes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Domain {
    pub id: DomainId,
    /// The host in its short URLs. The default domain has none, and serves any unknown host.
    pub host: Option<HostName>,
    /// Whether it was deleted. Its links are kept but not served, and none can be added.
    pub retired: bool,
    pub settings: DomainSettings,
}

/// These are the settings that an admin can change on a domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DomainSettings {
    /// The URL that `/` redirects to.
    pub home: Option<Destination>,
    /// The URL that an unknown code redirects to. It may contain `{code}`, or `%7Bcode%7D` in its
    /// path.
    pub fallback: Option<Destination>,
    /// The length of generated codes.
    pub length: Option<Length>,
    /// The lifetime of links that are created without an expiry.
    pub lifetime: Option<Duration>,
    #[serde(with = "Field::<2>")]
    pub case: CaseRule,
}

impl DomainSettings {
    /// This limits each of `home` and `fallback`.
    pub const MAX_URL_BYTES: usize = 1024;
}

/// A registry command requests a change to the registry. The meta group applies it from its log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RegistryCommand {
    /// Adds a key, and its owner if that is new.
    AddKey {
        hash: KeyHash,
        owner: OwnerName,
        role: Role,
        name: Option<String>,
        now: WallTime,
    },
    RevokeKey(KeyId),
    /// Adds a domain, or restores the retired domain that had this host.
    AddDomain {
        host: HostName,
        settings: DomainSettings,
    },
    /// Replaces `from` with `to`, if `from` is still current. The domain keeps serving its former
    /// hosts.
    EditDomain {
        from: Box<Domain>,
        to: Box<Domain>,
    },
    /// Adds an owner without a key, for imported links.
    AddOwner(OwnerName),
    #[serde(with = "Variant::<2>")]
    AddWebhook(Box<Webhook>),
    #[serde(with = "Variant::<2>")]
    RemoveWebhook(WebhookId),
}

/// The reason why a registry command was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum RegistryError {
    #[error("there is no such key")]
    NoSuchKey,
    #[error("it is the last admin key; make another first")]
    LastAdminKey,
    #[error("a domain has this host, or had it and still answers to it")]
    HostTaken,
    #[error("the default domain cannot be deleted or given a host")]
    DefaultDomain,
    #[error("the domain changed meanwhile; try again")]
    Outdated,
    #[error("there are {MAX_OWNERS} owners, which is the limit")]
    TooManyOwners,
    #[error("there are {MAX_KEYS} keys, which is the limit")]
    TooManyKeys,
    #[error("domains have had {MAX_HOSTS} hosts, which is the limit")]
    TooManyHosts,
    #[error(
        "there may be {MAX_WEBHOOKS_OF_OWNER} webhooks for an owner, and {MAX_WEBHOOKS} in all"
    )]
    TooManyWebhooks,
}

/// A registry change is an effect of a command. Routers apply these to their copies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RegistryChange {
    Owner(OwnerId, OwnerName),
    Key(ApiKey),
    Revoked(KeyHash),
    Domain(Box<Domain>),
    /// Keeps the label of a revoked key.
    #[serde(with = "Variant::<2>")]
    Label((KeyId, KeyLabel)),
    /// Adds a webhook, or with `None` removes it.
    #[serde(with = "Variant::<2>")]
    Webhook((WebhookId, Option<Box<Webhook>>)),
}

impl Default for Registry {
    fn default() -> Self {
        let (id, settings) = (DomainId::DEFAULT, DomainSettings::default());
        let owners =
            [(OwnerId::ADMIN, OwnerName::ADMIN), (OwnerId::ANONYMOUS, OwnerName::ANONYMOUS)];
        Self {
            owners: owners.into(),
            keys: BTreeMap::new(),
            domains: [(id, Domain { id, host: None, retired: false, settings })].into(),
            hosts: BTreeMap::new(),
            next_ids: (OwnerId(2), KeyId(1), DomainId(1)),
            applied: VecDeque::new(),
            revoked: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            labels: LabelIndex::default(),
        }
    }
}

impl RegistryCommand {
    pub fn admin_key(hash: KeyHash, now: WallTime) -> Self {
        Self::AddKey { hash, owner: OwnerName::ADMIN, role: Role::Admin, name: None, now }
    }
}

impl Registry {
    pub fn owner(&self, id: OwnerId) -> Option<&OwnerName> {
        self.owners.get(&id)
    }

    pub fn owner_named(&self, name: &OwnerName) -> Option<OwnerId> {
        self.owners.iter().find(|(_, known)| *known == name).map(|(id, _)| *id)
    }

    pub fn key(&self, hash: KeyHash) -> Option<&ApiKey> {
        self.keys.get(&hash)
    }

    /// Returns the keys in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = &ApiKey> {
        self.keys.values()
    }

    /// Returns the label of a key, which may have been revoked.
    pub fn key_label(&self, id: KeyId) -> Option<&KeyLabel> {
        let index = || Arc::new(self.keys().map(|key| (key.id, key.label())).collect());
        self.labels.0.get_or_init(index).get(&id).or_else(|| self.revoked.get(&id))
    }

    pub fn webhook(&self, id: WebhookId) -> Option<&Webhook> {
        self.webhooks.get(&id)
    }

    /// Returns the webhooks in the order of their IDs.
    pub fn webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.webhooks.values()
    }

    pub fn domain(&self, id: DomainId) -> Option<&Domain> {
        self.domains.get(&id)
    }

    /// Returns all domains, including retired ones, with the default domain first.
    pub fn domains(&self) -> impl Iterator<Item = &Domain> {
        self.domains.values()
    }

    pub fn default_domain(&self) -> &Domain {
        self.domains.first_key_value().expect("the default domain is never removed").1
    }

    /// Returns the domain that has or had this host, which must be normalised like a [`HostName`].
    pub fn domain_at(&self, host: &str) -> Option<&Domain> {
        self.domain(*self.hosts.get(host)?)
    }

    /// Returns the domain that serves a visit to `host`, unless that is the default one. A domain
    /// also serves its host with `www.` before it, unless that is `base_host`, the default
    /// domain's.
    pub fn domain_serving(&self, host: &str, base_host: Option<&str>) -> Option<&Domain> {
        self.domain_at(host).or_else(|| {
            self.domain_at(host.strip_prefix("www.").filter(|_| base_host != Some(host))?)
        })
    }

    /// Whether there is any domain besides the default.
    pub fn has_hosts(&self) -> bool {
        !self.hosts.is_empty()
    }

    /// Skips the IDs that a lost, newer copy may have assigned, so that no new owner or domain
    /// inherits existing links.
    pub fn skip_ids(&mut self) {
        self.next_ids.0.0 += MAX_OWNERS as u32;
        self.next_ids.1.0 += MAX_KEYS as u64;
        self.next_ids.2.0 += MAX_HOSTS as u32;
    }

    /// Returns what turns `earlier`, an earlier state of this registry, into this one.
    pub fn changes_since(&self, earlier: &Self) -> Vec<RegistryChange> {
        let owners = self.owners.iter().filter(|(id, _)| earlier.owner(**id).is_none());
        let owners = owners.map(|(id, name)| RegistryChange::Owner(*id, name.clone()));
        let added = self.keys().filter(|key| earlier.key(key.hash).is_none());
        let revoked = earlier.keys().filter(|key| self.key(key.hash).is_none());
        let keys = added
            .cloned()
            .map(RegistryChange::Key)
            .chain(revoked.map(|key| RegistryChange::Revoked(key.hash)));
        // A domain is announced under each of its former hosts, and last in its current state.
        let hosts = self.hosts.iter().filter(|(host, _)| !earlier.hosts.contains_key(*host));
        let renamed =
            hosts.map(|(host, id)| Domain { host: Some(host.clone()), ..self.domains[id].clone() });
        let domains =
            renamed.chain(self.domains().cloned()).map(|it| RegistryChange::Domain(it.into()));
        let labels = self.revoked.iter().filter(|(id, _)| !earlier.revoked.contains_key(id));
        let labels = labels.map(|(id, label)| RegistryChange::Label((*id, label.clone())));
        let webhooks = (self.webhooks.keys().chain(earlier.webhooks.keys()))
            .filter(|id| self.webhook(**id) != earlier.webhook(**id))
            .map(|id| RegistryChange::Webhook((*id, self.webhook(*id).cloned().map(Box::new))));
        owners.chain(keys).chain(domains).chain(labels).chain(webhooks).collect()
    }

    /// Returns the keys of `other` that this registry knows to be revoked. It is current up to
    /// `as_of`, after which another history may have given the same IDs to other keys.
    pub fn revoked_among(&self, other: &Self, as_of: WallTime) -> Vec<KeyHash> {
        let was_known = |key: &&ApiKey| key.id < self.next_ids.1 && key.created_at <= as_of;
        let hashes = other.keys().filter(was_known).map(|key| key.hash);
        hashes.filter(|hash| !self.keys.contains_key(hash)).collect()
    }

    /// Executes a command and returns its changes. Repeating a request changes nothing more.
    pub fn apply_command(
        &mut self,
        request: RequestId,
        command: RegistryCommand,
    ) -> Result<Vec<RegistryChange>, RegistryError> {
        if self.applied.contains(&request) {
            return Ok(Vec::new());
        }
        let changes = self.decide(command)?;
        changes.iter().for_each(|change| self.apply_change(change));
        self.applied.push_front(request);
        self.applied.truncate(REMEMBERED_REQUESTS);
        Ok(changes)
    }

    pub fn apply_change(&mut self, change: &RegistryChange) {
        self.labels = LabelIndex::default();
        match change {
            RegistryChange::Label((id, label)) => {
                self.revoked.insert(*id, label.clone());
                if self.revoked.len() > MAX_REVOKED_LABELS {
                    self.revoked.pop_first();
                }
            }
            RegistryChange::Webhook((id, Some(webhook))) => {
                self.webhooks.insert(*id, Webhook::clone(webhook));
            }
            RegistryChange::Webhook((id, None)) => _ = self.webhooks.remove(id),
            RegistryChange::Owner(id, name) => {
                self.next_ids.0 = self.next_ids.0.max(OwnerId(id.0 + 1));
                self.owners.insert(*id, name.clone());
            }
            RegistryChange::Key(key) => {
                self.next_ids.1 = self.next_ids.1.max(KeyId(key.id.0 + 1));
                self.keys.insert(key.hash, key.clone());
            }
            RegistryChange::Revoked(hash) => _ = self.keys.remove(hash),
            RegistryChange::Domain(domain) => {
                self.next_ids.2 = self.next_ids.2.max(DomainId(domain.id.0 + 1));
                self.hosts.extend(domain.host.clone().map(|host| (host, domain.id)));
                self.domains.insert(domain.id, Domain::clone(domain));
            }
        }
    }

    fn decide(&self, command: RegistryCommand) -> Result<Vec<RegistryChange>, RegistryError> {
        Ok(match command {
            RegistryCommand::AddKey { hash, .. } if self.keys.contains_key(&hash) => Vec::new(),
            RegistryCommand::AddKey { hash, owner: owner_name, role, name, now } => {
                let (owner, new) = self.find_or_create_owner(owner_name)?;
                if self.keys.len() >= MAX_KEYS {
                    return Err(RegistryError::TooManyKeys);
                }
                let id = self.next_ids.1;
                let key =
                    RegistryChange::Key(ApiKey { id, hash, owner, role, name, created_at: now });
                new.into_iter().chain([key]).collect()
            }
            RegistryCommand::AddOwner(name) => Vec::from_iter(self.find_or_create_owner(name)?.1),
            RegistryCommand::AddWebhook(webhook) => {
                let of_owner = self.webhooks().filter(|it| it.owner == webhook.owner).count();
                if self.webhooks.len() >= MAX_WEBHOOKS || of_owner >= MAX_WEBHOOKS_OF_OWNER {
                    return Err(RegistryError::TooManyWebhooks);
                }
                vec![RegistryChange::Webhook((webhook.id, Some(webhook)))]
            }
            RegistryCommand::RemoveWebhook(id) => vec![RegistryChange::Webhook((id, None))],
            RegistryCommand::RevokeKey(id) => {
                let key = self.keys().find(|key| key.id == id).ok_or(RegistryError::NoSuchKey)?;
                if !self.keys().any(|other| other.id != id && other.role == Role::Admin) {
                    return Err(RegistryError::LastAdminKey);
                }
                vec![RegistryChange::Revoked(key.hash)]
            }
            RegistryCommand::AddDomain { host, settings } => {
                let retired = self.domain_at(host.as_str()).filter(|domain| domain.retired);
                let id = retired.map_or(self.next_ids.2, |domain| domain.id);
                self.put_domain(Domain { id, host: Some(host), retired: false, settings })?
            }
            RegistryCommand::EditDomain { from, to } => {
                if self.domain(to.id) != Some(&from) {
                    return Err(RegistryError::Outdated);
                }
                self.put_domain(*to)?
            }
        })
    }

    fn find_or_create_owner(
        &self,
        name: OwnerName,
    ) -> Result<(OwnerId, Option<RegistryChange>), RegistryError> {
        match self.owner_named(&name) {
            Some(known) => Ok((known, None)),
            None if self.owners.len() >= MAX_OWNERS => Err(RegistryError::TooManyOwners),
            None => Ok((self.next_ids.0, Some(RegistryChange::Owner(self.next_ids.0, name)))),
        }
    }

    fn put_domain(&self, domain: Domain) -> Result<Vec<RegistryChange>, RegistryError> {
        let is_default = domain.id == DomainId::DEFAULT;
        if is_default != domain.host.is_none() || (is_default && domain.retired) {
            return Err(RegistryError::DefaultDomain);
        }
        match domain.host.as_ref().map(|host| self.hosts.get(host)) {
            Some(Some(holder)) if *holder != domain.id => Err(RegistryError::HostTaken),
            Some(None) if self.hosts.len() >= MAX_HOSTS => Err(RegistryError::TooManyHosts),
            _ => Ok(vec![RegistryChange::Domain(domain.into())]),
        }
    }
}

#[cfg(test)]
mod tests;
