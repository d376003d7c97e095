//! The indexes that are derived from a registry's entries, and the lookups that use them.

use std::{ops::Bound, sync::Arc};

use immutable_chunkmap::{map, set};
use smol_str::SmolStr;

use super::{Registry, entry::Entry};
use crate::{
    ApiKey, Domain, DomainId, HostName, Identity, KeyHash, KeyId, KeyLabel, Owner, OwnerId,
    OwnerName, Person, PersonId, Role, Webhook, WebhookId,
};

/// A change copies one chunk of this many items in each index.
const CHUNK: usize = 64;
type Map<K, V> = map::Map<K, V, CHUNK>;
type Set<K> = set::Set<K, CHUNK>;

#[derive(Clone, Default)]
pub(super) struct Indexes {
    pub owners: Map<OwnerId, Arc<Owner>>,
    /// Names are folded. Format 1 allowed owners whose names differ only by case.
    owners_by_name: Set<(SmolStr, OwnerId)>,
    owners_by_group: Map<(SmolStr, OwnerId), Role>,
    pub keys: Map<KeyId, Arc<ApiKey>>,
    keys_by_hash: Map<KeyHash, Arc<ApiKey>>,
    keys_by_owner: Set<(OwnerId, KeyId)>,
    admin_keys: Set<KeyId>,
    pub labels: Map<KeyId, Arc<KeyLabel>>,
    domains: Map<DomainId, Arc<Domain>>,
    pub hosts: Map<HostName, DomainId>,
    pub people: Map<PersonId, Arc<Person>>,
    people_by_identity: Set<(Identity, PersonId)>,
    webhooks: Map<WebhookId, Arc<Webhook>>,
}

impl Indexes {
    pub fn insert(&mut self, entry: &Entry) {
        match entry {
            Entry::Owner(owner) => {
                self.owners.insert_cow(owner.id, owner.clone());
                self.owners_by_name.insert_cow((owner.name.folded(), owner.id));
                for (group, role) in &owner.settings.groups {
                    self.owners_by_group.insert_cow((group.clone(), owner.id), *role);
                }
            }
            Entry::Key(key) => {
                self.keys.insert_cow(key.id, key.clone());
                self.keys_by_hash.insert_cow(key.hash, key.clone());
                self.keys_by_owner.insert_cow((key.owner, key.id));
                if key.role == Role::Admin {
                    self.admin_keys.insert_cow(key.id);
                }
            }
            Entry::Label(label) => _ = self.labels.insert_cow(label.id, label.clone()),
            Entry::Domain(domain) => _ = self.domains.insert_cow(domain.id, domain.clone()),
            Entry::Host(host) => _ = self.hosts.insert_cow(host.0.clone(), host.1),
            Entry::Person(person) => {
                self.people.insert_cow(person.id, person.clone());
                self.people_by_identity.insert_cow((person.identity, person.id));
            }
            Entry::Webhook(webhook) => _ = self.webhooks.insert_cow(webhook.id, webhook.clone()),
        }
    }

    pub fn remove(&mut self, entry: &Entry) {
        match entry {
            Entry::Owner(owner) => {
                self.owners.remove_cow(&owner.id);
                self.owners_by_name.remove_cow(&(owner.name.folded(), owner.id));
                for group in owner.settings.groups.keys() {
                    self.owners_by_group.remove_cow(&(group.clone(), owner.id));
                }
            }
            Entry::Key(key) => {
                self.keys.remove_cow(&key.id);
                // While a copy catches up, it may already have the same secret under a later ID.
                if self.keys_by_hash.get(&key.hash).is_some_and(|it| it.id == key.id) {
                    self.keys_by_hash.remove_cow(&key.hash);
                }
                self.keys_by_owner.remove_cow(&(key.owner, key.id));
                self.admin_keys.remove_cow(&key.id);
            }
            Entry::Label(label) => _ = self.labels.remove_cow(&label.id),
            Entry::Domain(domain) => _ = self.domains.remove_cow(&domain.id),
            Entry::Host(host) => _ = self.hosts.remove_cow(&host.0),
            Entry::Person(person) => {
                self.people.remove_cow(&person.id);
                self.people_by_identity.remove_cow(&(person.identity, person.id));
            }
            Entry::Webhook(webhook) => _ = self.webhooks.remove_cow(&webhook.id),
        }
    }
}

impl Registry {
    pub fn owner(&self, id: OwnerId) -> Option<&Owner> {
        self.indexes.owners.get(&id).map(|owner| &**owner)
    }

    pub fn owner_named(&self, name: &OwnerName) -> Option<&Owner> {
        self.owners_like(name).find(|owner| owner.name == *name)
    }

    /// Returns the owners that have this name in any case.
    pub fn owners_like(&self, name: &OwnerName) -> impl Iterator<Item = &Owner> + use<'_> {
        let folded = name.folded();
        let span = (folded.clone(), OwnerId(0))..=(folded, OwnerId(u32::MAX));
        self.indexes.owners_by_name.range(span).filter_map(|(_, id)| self.owner(*id))
    }

    /// Returns the owners in the order of their names, from the first or else after `after`.
    pub fn owners_after(&self, after: Option<&Owner>) -> impl Iterator<Item = &Owner> + use<'_> {
        let start = after.map_or(Bound::Unbounded, |it| Bound::Excluded((it.name.folded(), it.id)));
        let names = self.indexes.owners_by_name.range((start, Bound::Unbounded));
        names.filter_map(|(_, id)| self.owner(*id))
    }

    /// Returns the owners in which a group of the identity provider has a role.
    pub fn roles_of_group(&self, group: &str) -> impl Iterator<Item = (&Owner, Role)> + use<'_> {
        let span = (SmolStr::from(group), OwnerId(0))..=(SmolStr::from(group), OwnerId(u32::MAX));
        let roles = self.indexes.owners_by_group.range(span);
        roles.filter_map(|((_, id), role)| Some((self.owner(*id)?, *role)))
    }

    pub fn is_disabled(&self, owner: OwnerId) -> bool {
        self.owner(owner).is_some_and(|owner| owner.settings.disabled)
    }

    pub fn key(&self, hash: KeyHash) -> Option<&Arc<ApiKey>> {
        self.indexes.keys_by_hash.get(&hash)
    }

    pub fn key_with_id(&self, id: KeyId) -> Option<&Arc<ApiKey>> {
        self.indexes.keys.get(&id)
    }

    /// Returns all keys, oldest first.
    pub fn keys(&self) -> impl Iterator<Item = &ApiKey> {
        self.indexes.keys.into_iter().map(|(_, key)| &**key)
    }

    /// Returns the keys of one owner or of all, newest first, from the newest or else after `after`.
    pub fn newest_keys(
        &self,
        owner: Option<OwnerId>,
        after: Option<KeyId>,
    ) -> Box<dyn Iterator<Item = &ApiKey> + '_> {
        let end = after.unwrap_or(KeyId(u64::MAX));
        match owner {
            None => Box::new(self.indexes.keys.range(..end).rev().map(|(_, key)| &**key)),
            Some(owner) => {
                let ids = self.indexes.keys_by_owner.range((owner, KeyId(0))..(owner, end));
                Box::new(ids.rev().filter_map(|(_, id)| Some(&**self.key_with_id(*id)?)))
            }
        }
    }

    pub fn admin_keys(&self) -> impl Iterator<Item = &ApiKey> {
        self.indexes.admin_keys.into_iter().filter_map(|id| Some(&**self.key_with_id(*id)?))
    }

    /// Returns the label of a key, which may have been revoked.
    pub fn key_label(&self, id: KeyId) -> Option<KeyLabel> {
        let revoked = || self.indexes.labels.get(&id).map(|label| KeyLabel::clone(label));
        self.key_with_id(id).map(|key| key.label()).or_else(revoked)
    }

    pub fn person(&self, id: PersonId) -> Option<&Person> {
        self.indexes.people.get(&id).map(|person| &**person)
    }

    pub fn person_with(&self, identity: Identity) -> Option<&Person> {
        let span = (identity, PersonId(0))..=(identity, PersonId(u32::MAX));
        self.person(self.indexes.people_by_identity.range(span).next()?.1)
    }

    pub fn webhook(&self, id: WebhookId) -> Option<&Webhook> {
        self.indexes.webhooks.get(&id).map(|webhook| &**webhook)
    }

    /// Returns the webhooks in the order of their IDs.
    pub fn webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.indexes.webhooks.into_iter().map(|(_, webhook)| &**webhook)
    }

    /// Whether the webhook exists and is to get events, which those of a disabled owner are not.
    pub fn is_receiving(&self, id: WebhookId) -> bool {
        self.webhook(id).is_some_and(|it| !it.owner.is_some_and(|owner| self.is_disabled(owner)))
    }

    pub fn domain(&self, id: DomainId) -> Option<&Domain> {
        self.indexes.domains.get(&id).map(|domain| &**domain)
    }

    /// Returns the domains from `first` on, oldest first, including retired ones.
    pub fn domains_from(&self, first: DomainId) -> impl Iterator<Item = &Domain> {
        self.indexes.domains.range(first..).map(|(_, domain)| &**domain)
    }

    pub fn default_domain(&self) -> &Domain {
        self.domain(DomainId::DEFAULT).expect("the default domain is never removed")
    }

    /// Returns the domain that has or had this host, which must be normalised like a [`HostName`].
    pub fn domain_at(&self, host: &str) -> Option<&Domain> {
        self.domain(*self.indexes.hosts.get(host)?)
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
        self.indexes.hosts.len() > 0
    }
}
