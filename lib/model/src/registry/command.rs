//! The commands that change a registry, and the rules that they must keep.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use terse_format::{Field, Format, Variant};

use super::{
    Registry, RegistryUpdate,
    entry::{
        Entry,
        RegistryChange::{self, Put, Remove},
    },
};
use crate::{
    ApiKey, Domain, DomainId, DomainSettings, HostName, Identity, KeyHash, KeyId, KeyLimits, Owner,
    OwnerName, OwnerSettings, Person, RequestId, Role, WallTime, Webhook, WebhookId,
};

pub(super) const MAX_OWNERS: usize = 100_000;
pub(super) const MAX_KEYS: usize = 1_000_000;
pub(super) const MAX_HOSTS: usize = 50_000;
pub(super) const MAX_PEOPLE: usize = 1_000_000;
const MAX_WEBHOOKS: usize = 1_000;
const MAX_WEBHOOKS_OF_OWNER: usize = 10;

/// The labels of this many revoked keys are kept, the newest keys' first.
const MAX_REVOKED_LABELS: usize = 200_000;

/// This is far more commands than are applied while one is being retried.
const REMEMBERED_REQUESTS: usize = 1024;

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
        #[serde(with = "Field::<2>")]
        limits: KeyLimits,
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
    /// Adds the owner of imported links, unless it exists. Its name may differ from another's only
    /// by case, since an export can have both.
    ImportOwner(OwnerName),
    #[serde(with = "Variant::<2>")]
    AddWebhook(Box<Webhook>),
    #[serde(with = "Variant::<2>")]
    RemoveWebhook(WebhookId),
    #[serde(with = "Variant::<2>")]
    AddOwner((OwnerName, OwnerSettings)),
    /// Gives an owner other settings, if it is still as it is given.
    #[serde(with = "Variant::<2>")]
    EditOwner((Owner, OwnerSettings)),
    /// Revokes those of the keys that exist.
    #[serde(with = "Variant::<2>")]
    RevokeKeys(Vec<KeyId>),
    /// Adds a person, or records their new name.
    #[serde(with = "Variant::<2>")]
    PutPerson((Identity, String)),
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
    #[error("it was changed meanwhile; try again")]
    Outdated,
    #[error("there may be {MAX_OWNERS} owners, or 20000 until `terse cluster upgrade`")]
    TooManyOwners,
    #[error("there may be {MAX_KEYS} keys, or 20000 until `terse cluster upgrade`")]
    TooManyKeys,
    #[error("domains may have had {MAX_HOSTS} hosts, or 2000 until `terse cluster upgrade`")]
    TooManyHosts,
    #[error(
        "there may be {MAX_WEBHOOKS_OF_OWNER} webhooks for an owner, and {MAX_WEBHOOKS} in all"
    )]
    TooManyWebhooks,
    #[error("an owner has this name, or one that differs from it only by case")]
    NameTaken,
    #[error("{MAX_PEOPLE} people have signed in, which is the limit")]
    TooManyPeople,
}

impl RegistryCommand {
    pub fn admin_key(hash: KeyHash, now: WallTime) -> Self {
        let (owner, limits) = (OwnerName::ADMIN, KeyLimits::default());
        Self::AddKey { hash, owner, role: Role::Admin, name: None, now, limits }
    }
}

type Decision = Result<Vec<RegistryChange>, RegistryError>;

impl Registry {
    /// Executes a command in a cluster of this version. Returns `None` if it changes no entry, as
    /// when its request is repeated.
    pub fn apply_command(
        &mut self,
        request: RequestId,
        command: RegistryCommand,
        version: Format,
    ) -> Result<Option<RegistryUpdate>, RegistryError> {
        if self.applied.contains(&request) {
            return Ok(None);
        }
        let changes = match version {
            Format::FIRST => self.decide_in_format_1(command)?,
            _ => self.decide(command)?,
        };
        if changes.is_empty() && version > Format::FIRST {
            return Ok(None);
        }
        let applied = Arc::make_mut(&mut self.applied);
        applied.push_front(request);
        applied.truncate(REMEMBERED_REQUESTS);
        Ok(Some(self.commit(changes, version)))
    }

    pub(super) fn decide(&self, command: RegistryCommand) -> Decision {
        Ok(match command {
            RegistryCommand::AddKey { hash, .. } if self.key(hash).is_some() => Vec::new(),
            RegistryCommand::AddKey { hash, owner: owner_name, role, name, now, limits } => {
                let (owner, mut changes) = match self.owner_named(&owner_name) {
                    Some(owner) => (owner.id, Vec::new()),
                    None => (self.head.next_owner, self.add_owner(owner_name, <_>::default())?),
                };
                if self.indexes.keys.len() >= MAX_KEYS {
                    return Err(RegistryError::TooManyKeys);
                }
                let id = self.head.next_key;
                let key = ApiKey { id, hash, owner, role, name, created_at: now, limits };
                changes.push(Put(Entry::Key(key.into())));
                changes
            }
            RegistryCommand::RevokeKey(id) => {
                self.key_with_id(id).ok_or(RegistryError::NoSuchKey)?;
                self.revoke_keys(&[id])?
            }
            RegistryCommand::RevokeKeys(ids) => self.revoke_keys(&ids)?,
            RegistryCommand::ImportOwner(name) if self.owner_named(&name).is_some() => Vec::new(),
            RegistryCommand::ImportOwner(name) => self.new_owner(name, <_>::default())?,
            RegistryCommand::AddOwner((name, settings)) => self.add_owner(name, settings)?,
            RegistryCommand::EditOwner((from, _)) if self.owner(from.id) != Some(&from) => {
                return Err(RegistryError::Outdated);
            }
            RegistryCommand::EditOwner((from, settings)) => {
                vec![Put(Entry::Owner(Owner { settings, ..from }.into()))]
            }
            RegistryCommand::AddDomain { host, settings } => {
                let retired = self.domain_at(host.as_str()).filter(|domain| domain.retired);
                let id = retired.map_or(self.head.next_domain, |domain| domain.id);
                self.put_domain(Domain { id, host: Some(host), retired: false, settings })?
            }
            RegistryCommand::EditDomain { from, to } if self.domain(to.id) != Some(&from) => {
                return Err(RegistryError::Outdated);
            }
            RegistryCommand::EditDomain { to, .. } => self.put_domain(*to)?,
            RegistryCommand::AddWebhook(webhook) => {
                let of_owner = self.webhooks().filter(|it| it.owner == webhook.owner).count();
                if self.webhooks().count() >= MAX_WEBHOOKS || of_owner >= MAX_WEBHOOKS_OF_OWNER {
                    return Err(RegistryError::TooManyWebhooks);
                }
                vec![Put(Entry::Webhook(webhook.into()))]
            }
            RegistryCommand::RemoveWebhook(id) => {
                Vec::from_iter(self.webhook(id).map(|it| Remove(Entry::Webhook(it.clone().into()))))
            }
            RegistryCommand::PutPerson((identity, name)) => {
                let id = match self.person_with(identity) {
                    Some(known) => known.id,
                    None if self.indexes.people.len() < MAX_PEOPLE => self.head.next_person,
                    None => return Err(RegistryError::TooManyPeople),
                };
                vec![Put(Entry::Person(Person { id, identity, name }.into()))]
            }
        })
    }

    fn add_owner(&self, name: OwnerName, settings: OwnerSettings) -> Decision {
        match self.owners_like(&name).next() {
            Some(_) => Err(RegistryError::NameTaken),
            None => self.new_owner(name, settings),
        }
    }

    pub(super) fn new_owner(&self, name: OwnerName, settings: OwnerSettings) -> Decision {
        if self.indexes.owners.len() >= MAX_OWNERS {
            return Err(RegistryError::TooManyOwners);
        }
        let id = self.head.next_owner;
        Ok(vec![Put(Entry::Owner(Owner { id, name, settings }.into()))])
    }

    fn revoke_keys(&self, ids: &[KeyId]) -> Decision {
        let keys = Vec::from_iter(ids.iter().filter_map(|id| self.key_with_id(*id)));
        if keys.iter().any(|key| key.role == Role::Admin)
            && self.admin_keys().all(|key| ids.contains(&key.id))
        {
            return Err(RegistryError::LastAdminKey);
        }
        let labels = &self.indexes.labels;
        let excess = (labels.len() + keys.len()).saturating_sub(MAX_REVOKED_LABELS);
        let oldest =
            labels.into_iter().take(excess).map(|(_, it)| Remove(Entry::Label(it.clone())));
        let revoke = |key: &Arc<ApiKey>| {
            [Remove(Entry::Key(key.clone())), Put(Entry::Label(key.label().into()))]
        };
        Ok(keys.into_iter().flat_map(revoke).chain(oldest).collect())
    }

    fn put_domain(&self, domain: Domain) -> Decision {
        let is_default = domain.id == DomainId::DEFAULT;
        if is_default != domain.host.is_none() || (is_default && domain.retired) {
            return Err(RegistryError::DefaultDomain);
        }
        let hosts = &self.indexes.hosts;
        let new_host = match domain.host.as_ref().map(|host| (host, hosts.get(host))) {
            Some((_, Some(holder))) if *holder != domain.id => {
                return Err(RegistryError::HostTaken);
            }
            Some((_, None)) if hosts.len() >= MAX_HOSTS => return Err(RegistryError::TooManyHosts),
            Some((host, None)) => Some(Entry::Host((host.clone(), domain.id).into())),
            _ => None,
        };
        Ok([Entry::Domain(domain.into())].into_iter().chain(new_host).map(Put).collect())
    }
}
