//! Builds the responses about versions, changes and webhooks.

use terse_model::{EventKind, Key, OwnerId, Version, WallTime};
use terse_protocol::{
    Attribution, Authors, Deliveries, Record, Verb,
    changelog::{LinkChange, Logged},
};

use super::describe::{Describer, convert_enum, owner_name};
use crate::{
    Actor, Change, Event, Link, LinkAction, LinkVersion, OperationId, Skipped, Webhook,
    WebhookState,
};

impl Describer<'_> {
    pub fn version(&self, key: &Key, record: &Record) -> LinkVersion {
        self.version_of(key, record.version, record.attribution(), Some(record))
    }

    fn version_of(
        &self,
        key: &Key,
        version: Version,
        Attribution { verb, at, author }: Attribution,
        record: Option<&Record>,
    ) -> LinkVersion {
        LinkVersion {
            version: version.0,
            at: at.timestamp(),
            by: self.actor(author.actor),
            action: verb.into(),
            operation: author.operation.map(OperationId::from),
            link: record.and_then(|record| {
                let link = self.link(key, record.link()?, record.visits_left());
                Some(self.with_authors(link, Authors::of(record)))
            }),
        }
    }

    /// Describes a change to a reader of one owner's links, or of everybody's.
    pub fn change(
        &self,
        Logged { at, change, .. }: &Logged<LinkChange>,
        record: Option<&Record>,
        reader: Option<OwnerId>,
    ) -> Change {
        let (key, kind) = (&change.id.key, change.kind_for(reader));
        let attribution = Attribution { verb: change.verb, at: *at, author: change.author };
        let record = record.filter(|_| kind != EventKind::Deleted);
        let (code, domain, short_url) = self.names(key);
        let version = self.version_of(key, change.id.version, attribution, record);
        Change { event: kind.into(), code, domain, short_url, version }
    }

    pub fn skipped(&self, key: &Key, reason: String) -> Skipped {
        let (code, domain, short_url) = self.names(key);
        Skipped { code, domain, short_url, reason }
    }

    pub fn with_authors(&self, link: Link, Authors { creator, last }: Authors) -> Link {
        Link { created_by: self.actor(creator), updated_by: self.actor(last), ..link }
    }

    pub(super) fn actor(&self, actor: terse_protocol::Actor) -> Option<Actor> {
        use terse_protocol::Actor::*;
        let plain = |kind: &str| Actor { kind: kind.into(), key_id: None, name: None, owner: None };
        Some(match actor {
            Unknown => return None,
            Key(id) => {
                let label = self.registry.key_label(id);
                let owner = label.as_ref().map(|label| owner_name(self.registry, label.owner));
                let (key_id, name) = (Some(id.to_string()), label.and_then(|label| label.name));
                Actor { key_id, name, owner, ..plain("key") }
            }
            Person(id) => Actor {
                name: self.registry.person(id).map(|it| it.name.clone()),
                ..plain("person")
            },
            Operator => plain("operator"),
            Anonymous => plain("anonymous"),
            Scanner => plain("scanner"),
            Expiry => plain("expiry"),
        })
    }

    /// Describes a webhook by the worse of the states of its changes and of its clicks.
    pub fn webhook(&self, webhook: &terse_model::Webhook, states: &[Deliveries]) -> Webhook {
        let failure = states.iter().filter_map(|it| it.failure.as_ref()).min_by_key(|it| it.since);
        let latest = |time: fn(&Deliveries) -> Option<WallTime>| {
            states.iter().filter_map(time).max().map(WallTime::timestamp)
        };
        Webhook {
            id: webhook.id.to_string(),
            url: without_password(&webhook.url),
            events: webhook.events.iter().map(|kind| Event::from(*kind)).collect(),
            owner: webhook.owner.map(|owner| owner_name(self.registry, owner)),
            created_at: webhook.created_at.timestamp(),
            state: match failure {
                _ if webhook.owner.is_some_and(|it| self.registry.is_disabled(it)) => {
                    WebhookState::Paused
                }
                Some(_) => WebhookState::Failing,
                None => WebhookState::Active,
            },
            failures: failure.map_or(0, |it| it.count),
            last_error: failure.map(|it| it.cause.clone()),
            failing_since: failure.map(|it| it.since.timestamp()),
            next_attempt_at: failure.map(|it| it.retry_at.timestamp()),
            last_delivered_at: latest(|it| it.delivered_at),
            missed_changes_at: latest(|it| it.missed_at),
        }
    }
}

impl From<terse_protocol::OperationId> for OperationId {
    fn from(id: terse_protocol::OperationId) -> Self {
        Self(id.to_bytes())
    }
}

impl From<OperationId> for terse_protocol::OperationId {
    fn from(id: OperationId) -> Self {
        Self::from_bytes(id.0)
    }
}

convert_enum!(EventKind, Event: Created, Updated, Deleted, Clicked);
convert_enum!(
    Verb, LinkAction: Create, Edit, Disable, Enable, Block, Unblock, Delete, Erase, Import, Overwrite, Undo, Transfer
);

/// Hides a URL's password, since all editors of an owner can list its webhooks.
fn without_password(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else { return text.to_owned() };
    url.set_password(url.password().map(|_| "hidden")).ok();
    url.into()
}
