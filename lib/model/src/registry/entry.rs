//! The entries that a registry consists of.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    ApiKey, Domain, DomainId, HostName, KeyId, KeyLabel, Owner, OwnerId, Person, PersonId, Webhook,
    WebhookId,
};

/// An entry is one record of the registry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    Owner(Arc<Owner>),
    Domain(Arc<Domain>),
    /// A name that a domain has or had. If one were forgotten, its printed links would resolve on
    /// the default domain.
    Host(Arc<(HostName, DomainId)>),
    Key(Arc<ApiKey>),
    /// What is kept of a revoked key.
    Label(Arc<KeyLabel>),
    Person(Arc<Person>),
    Webhook(Arc<Webhook>),
}

/// An entry ID is the primary key of an entry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EntryId<'a> {
    Owner(OwnerId),
    Domain(DomainId),
    Host(&'a HostName),
    Key(KeyId),
    Label(KeyId),
    Person(PersonId),
    Webhook(WebhookId),
}

impl Entry {
    pub(super) fn id(&self) -> EntryId<'_> {
        match self {
            Self::Owner(owner) => EntryId::Owner(owner.id),
            Self::Domain(domain) => EntryId::Domain(domain.id),
            Self::Host(host) => EntryId::Host(&host.0),
            Self::Key(key) => EntryId::Key(key.id),
            Self::Label(label) => EntryId::Label(label.id),
            Self::Person(person) => EntryId::Person(person.id),
            Self::Webhook(webhook) => EntryId::Webhook(webhook.id),
        }
    }
}

/// A registry change is what a command does to one entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RegistryChange {
    /// Adds the entry, or replaces the one with its ID.
    Put(Entry),
    Remove(Entry),
}

impl RegistryChange {
    pub fn entry(&self) -> &Entry {
        match self {
            Self::Put(entry) | Self::Remove(entry) => entry,
        }
    }
}
