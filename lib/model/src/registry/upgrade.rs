//! The registry of format 1, which is one value inside the catalog. While a cluster's version is 1,
//! replicas of both releases must decide each command alike.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};
use terse_format::Format;

use super::{
    Registry, RegistryCommand, RegistryError, Revision,
    entry::{
        Entry,
        RegistryChange::{self, Put, Remove},
    },
};
use crate::{
    ApiKey, Domain, DomainId, HostName, KeyHash, KeyId, Owner, OwnerId, OwnerName, RequestId,
};

const MAX_OWNERS: usize = 20_000;
const MAX_KEYS: usize = 20_000;
const MAX_HOSTS: usize = 2_000;

/// The layout of a registry of revision [`Revision::INLINE`].
#[derive(Serialize, Deserialize)]
struct Inline {
    owners: BTreeMap<OwnerId, OwnerName>,
    keys: BTreeMap<KeyHash, ApiKey>,
    domains: BTreeMap<DomainId, Domain>,
    hosts: BTreeMap<HostName, DomainId>,
    next_ids: (OwnerId, KeyId, DomainId),
    applied: VecDeque<RequestId>,
}

impl From<&Registry> for Inline {
    fn from(registry: &Registry) -> Self {
        let (indexes, head) = (&registry.indexes, registry.head);
        let domains = registry.domains_from(DomainId::DEFAULT);
        Self {
            owners: indexes.owners.into_iter().map(|(id, it)| (*id, it.name.clone())).collect(),
            keys: registry.keys().map(|key| (key.hash, key.clone())).collect(),
            domains: domains.map(|domain| (domain.id, domain.clone())).collect(),
            hosts: indexes.hosts.into_iter().map(|(host, id)| (host.clone(), *id)).collect(),
            next_ids: (head.next_owner, head.next_key, head.next_domain),
            applied: VecDeque::clone(&registry.applied),
        }
    }
}

impl From<Inline> for Registry {
    fn from(Inline { owners, keys, domains, hosts, next_ids, applied }: Inline) -> Self {
        let owner = |(id, name)| Entry::Owner(Owner { id, name, settings: <_>::default() }.into());
        let mut registry = Self { applied: applied.into(), ..Self::default() };
        (owners.into_iter().map(owner))
            .chain(keys.into_values().map(|key| Entry::Key(key.into())))
            .chain(domains.into_values().map(|domain| Entry::Domain(domain.into())))
            .chain(hosts.into_iter().map(|host| Entry::Host(host.into())))
            .for_each(|entry| registry.apply_change(&Put(entry)));
        (registry.head.next_owner, registry.head.next_key, registry.head.next_domain) = next_ids;
        registry
    }
}

/// A registry is encoded with its catalog only if it has revision [`Revision::INLINE`]. Any other is
/// left out, and decodes as [`Registry::absent`].
impl Serialize for Registry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.revision() == Revision::INLINE).then(|| Inline::from(self)) {
            inline if Format(2).is_in_use() => inline.serialize(serializer),
            Some(inline) => inline.serialize(serializer),
            None => Err(S::Error::custom("the registry needs format 2")),
        }
    }
}

impl<'de> Deserialize<'de> for Registry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if Format(2).is_in_use() {
            Ok(Option::<Inline>::deserialize(deserializer)?.map_or_else(Self::absent, Self::from))
        } else {
            Inline::deserialize(deserializer).map(Self::from)
        }
    }
}

/// A change to the registry as the feed of a cluster of version 1 carries it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InlineChange {
    Owner(Owner),
    Key(ApiKey),
    Revoked(KeyHash),
    /// It also adds the domain's host.
    Domain(Box<Domain>),
}

impl InlineChange {
    pub fn of(change: &RegistryChange) -> Option<Self> {
        Some(match change {
            Put(Entry::Owner(owner)) => Self::Owner(Owner::clone(owner)),
            Put(Entry::Key(key)) => Self::Key(ApiKey::clone(key)),
            Remove(Entry::Key(key)) => Self::Revoked(key.hash),
            Put(Entry::Domain(domain)) => Self::Domain(Domain::clone(domain).into()),
            _ => return None,
        })
    }

    pub fn apply_to(&self, registry: &mut Registry) {
        let entry = match self.clone() {
            Self::Revoked(hash) => return registry.revoke(&[hash]),
            Self::Owner(owner) => Entry::Owner(owner.into()),
            Self::Key(key) => Entry::Key(key.into()),
            Self::Domain(domain) => {
                if let Some(host) = domain.host.clone() {
                    registry.apply_change(&Put(Entry::Host((host, domain.id).into())));
                }
                Entry::Domain(domain.into())
            }
        };
        registry.apply_change(&Put(entry));
    }
}

impl Registry {
    /// Format 1 has lower limits, tells names apart by case, keeps no labels, and revokes no key at
    /// all unless another admin key exists.
    pub(super) fn decide_in_format_1(
        &self,
        command: RegistryCommand,
    ) -> Result<Vec<RegistryChange>, RegistryError> {
        let changes = match &command {
            RegistryCommand::AddKey { hash, owner, .. }
                if self.key(*hash).is_none() && self.owner_named(owner).is_none() =>
            {
                let (mut changes, mut next) =
                    (self.new_owner(owner.clone(), <_>::default())?, self.clone());
                next.apply_change(&changes[0]);
                changes.extend(next.decide(command)?);
                changes
            }
            &RegistryCommand::RevokeKey(id) => {
                let key = self.key_with_id(id).ok_or(RegistryError::NoSuchKey)?;
                self.admin_keys().find(|it| it.id != id).ok_or(RegistryError::LastAdminKey)?;
                self.revocations(&[key.hash])
            }
            _ => self.decide(command)?,
        };
        let indexes = &self.indexes;
        let excess = changes.iter().find_map(|change| match change {
            Put(Entry::Owner(_)) if indexes.owners.len() >= MAX_OWNERS => {
                Some(RegistryError::TooManyOwners)
            }
            Put(Entry::Key(_)) if indexes.keys.len() >= MAX_KEYS => {
                Some(RegistryError::TooManyKeys)
            }
            Put(Entry::Host(_)) if indexes.hosts.len() >= MAX_HOSTS => {
                Some(RegistryError::TooManyHosts)
            }
            _ => None,
        });
        excess.map_or(Ok(changes), Err)
    }

    pub(super) fn skip_ids_of_format_1(&mut self) {
        self.head.next_owner.0 += MAX_OWNERS as u32;
        self.head.next_key.0 += MAX_KEYS as u64;
        self.head.next_domain.0 += MAX_HOSTS as u32;
    }
}
