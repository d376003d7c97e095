//! Builds the responses about versions, changes and webhooks.

use terse_model::{EventKind, Key, OwnerId, Version, WallTime};
use terse_protocol::{
    Attribution, Deliveries, Record, Verb,
    changelog::{LinkChange, Logged},
};

use super::describe::{Describer, convert_enum, owner_name};
use crate::{
    Actor, Change, Event, LinkAction, LinkVersion, OperationId, Skipped, Webhook, WebhookState,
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
            link: record.and_then(|it| Some(self.link(key, it.link()?, it.visits_left()))),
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

    fn actor(&self, actor: terse_protocol::Actor) -> Option<Actor> {
        use terse_protocol::Actor::*;
        let (kind, id) = match actor {
            Unknown => return None,
            Key(id) => ("key", Some(id)),
            Anonymous => ("anonymous", None),
            Scanner => ("scanner", None),
            Expiry => ("expiry", None),
        };
        let label = id.and_then(|id| self.registry.key_label(id));
        Some(Actor {
            kind: kind.to_owned(),
            key_id: id.map(|id| id.to_string()),
            name: label.and_then(|label| label.name.clone()),
            owner: label.map(|label| owner_name(self.registry, label.owner)),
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
            state: failure.map_or(WebhookState::Active, |_| WebhookState::Failing),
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
    Verb, LinkAction: Create, Edit, Disable, Enable, Block, Unblock, Delete, Erase, Import, Overwrite, Undo
);

/// Hides a URL's password, since all editors of an owner can list its webhooks.
fn without_password(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else { return text.to_owned() };
    url.set_password(url.password().map(|_| "hidden")).ok();
    url.into()
}
