//! Builds the responses about owners, sessions and the changes that admins have made.

use serde::Serialize;
use serde_json::{Map, Value};
use terse_model::{OwnerId, Role, RuleChange, WallTime, registry::Entry};
use terse_protocol::{
    AuxId,
    audit::{AuditEntry, AuditedChange},
};

use super::describe::{Describer, owner_name};
use crate::{AuditEvent, AuditKind, FieldChange, Me, Owner, RuleAction, Session, Team};

/// The fields that an audit event leaves out, since they are its subject or follow from it.
const IMPLIED_FIELDS: [&str; 4] = ["id", "owner", "created_at", "base_url"];

impl Describer<'_> {
    /// Describes an owner, except for its links, which are counted separately.
    pub fn owner(&self, terse_model::Owner { name, settings, .. }: &terse_model::Owner) -> Owner {
        Owner {
            name: name.to_string(),
            disabled: settings.disabled,
            links: None,
            max_links: settings.max_links,
            time_zone: settings.time_zone.as_ref().map(ToString::to_string),
            groups: settings
                .groups
                .iter()
                .map(|(it, role)| (it.to_string(), (*role).into()))
                .collect(),
        }
    }

    /// Describes a caller that acts as `owner`. `teams` are a person's.
    pub fn me(
        &self,
        actor: terse_protocol::Actor,
        (owner, role): (OwnerId, Role),
        teams: &[(OwnerId, Role)],
        expires_at: Option<WallTime>,
    ) -> Me {
        let key = match actor {
            terse_protocol::Actor::Key(id) => self.registry.key_with_id(id),
            _ => None,
        };
        let team =
            |(id, role)| Team { owner: owner_name(self.registry, id), role: Role::into(role) };
        let (Team { owner, role }, actor) = (team((owner, role)), self.actor(actor));
        let (key_id, name) = actor.map(|actor| (actor.key_id, actor.name)).unwrap_or_default();
        Me {
            owner,
            role,
            person: name.filter(|_| key_id.is_none()),
            key_id: key_id.unwrap_or_default(),
            domains: key.and_then(|key| self.key(key).domains),
            teams: teams.iter().copied().map(team).collect(),
            expires_at: expires_at.map(WallTime::timestamp),
        }
    }

    pub fn session(&self, id: AuxId, session: &terse_protocol::Session, end: WallTime) -> Session {
        let person = self.registry.person(session.person);
        Session {
            id: format!("{:032x}", id.hash()),
            person: person.map_or_else(|| format!("#{}", session.person), |it| it.name.clone()),
            client: if session.is_for_command_line { "cli" } else { "console" }.to_owned(),
            created_at: session.created_at.timestamp(),
            checked_at: session.checked_at.timestamp(),
            expires_at: end.timestamp(),
        }
    }

    pub fn audit_event(&self, AuditEntry { by, change }: &AuditEntry) -> AuditEvent {
        let (at, by) = (by.at.timestamp(), self.actor(by.actor));
        let is_retired = |entry: &Entry| matches!(entry, Entry::Domain(domain) if domain.retired);
        let (action, entry, fields) = match change {
            AuditedChange::Rules(rules) => return rules_event(rules, at, by),
            AuditedChange::Removed(entry) => ("delete", entry, self.changed_fields(None, entry)),
            AuditedChange::Edited { to, .. } if is_retired(to) => ("delete", to, Vec::new()),
            AuditedChange::Edited { from, to } if !is_retired(from) => {
                ("edit", to, self.changed_fields(Some(from), to))
            }
            AuditedChange::Added(entry) | AuditedChange::Edited { to: entry, .. } => {
                ("create", entry, self.changed_fields(None, entry))
            }
        };
        let (kind, subject, owner) = match entry {
            Entry::Key(key) => (AuditKind::Key, key.id.to_string(), Some(key.owner)),
            Entry::Owner(owner) => (AuditKind::Owner, owner.name.to_string(), Some(owner.id)),
            Entry::Domain(domain) => (AuditKind::Domain, self.domain(domain).host, None),
            other => unreachable!("{other:?} is not audited"),
        };
        let mut fields = fields;
        // An owner's name and a domain's host are the subject, unless the host has changed.
        let is_subject = |it: &FieldChange| it.from.is_none() && it.to.as_ref() == Some(&subject);
        fields.retain(|field| kind == AuditKind::Key || !is_subject(field));
        let owner = owner.map(|owner| owner_name(self.registry, owner));
        AuditEvent { at, by, kind, action: action.to_owned(), subject, owner, fields }
    }

    fn changed_fields(&self, from: Option<&Entry>, to: &Entry) -> Vec<FieldChange> {
        let before = from.map(|from| self.fields(from)).unwrap_or_default();
        let change = |(name, to): (String, Value)| {
            let (from, to) = (before.get(&name).and_then(text), text(&to));
            (from != to && !IMPLIED_FIELDS.contains(&&*name)).then_some(FieldChange {
                name,
                from,
                to,
            })
        };
        let is_worth_showing = |(_, value): &(String, Value)| from.is_some() || *value != false;
        self.fields(to).into_iter().filter(is_worth_showing).filter_map(change).collect()
    }

    fn fields(&self, entry: &Entry) -> Map<String, Value> {
        fn object(value: impl Serialize) -> Map<String, Value> {
            serde_json::to_value(value).and_then(serde_json::from_value).expect("it is an object")
        }
        match entry {
            Entry::Key(key) => object(self.key(key)),
            Entry::Owner(owner) => object(self.owner(owner)),
            Entry::Domain(domain) => object(self.domain(domain)),
            _ => Map::new(),
        }
    }
}

fn rules_event(rules: &[RuleChange], at: jiff::Timestamp, by: Option<crate::Actor>) -> AuditEvent {
    let field = |rule: &RuleChange| FieldChange {
        name: rule.pattern.to_string(),
        from: None,
        to: rule.action.map(|action| RuleAction::from(action).to_string()),
    };
    let is_removal = rules.iter().all(|rule| rule.action.is_none());
    let action = if is_removal { "delete" } else { "create" }.to_owned();
    let (subject, fields) = (rules.len().to_string(), rules.iter().map(field).collect());
    AuditEvent { at, by, kind: AuditKind::Rule, action, subject, owner: None, fields }
}

/// Returns a field's value as text, or `None` if it is not set.
fn text(value: &Value) -> Option<String> {
    let plain = |value: &Value| text(value).unwrap_or_default();
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(items) if items.is_empty() => Some("nobody".to_owned()),
        Value::Array(items) => Some(Vec::from_iter(items.iter().map(plain)).join(", ")),
        Value::Object(pairs) => {
            let pairs = pairs.iter().map(|(name, value)| format!("{name}={}", plain(value)));
            Some(Vec::from_iter(pairs).join(", ")).filter(|text| !text.is_empty())
        }
        other => Some(other.to_string()),
    }
}
