//! The bytes of the separate registry, sessions and the audit record, which format 2 has added.

use terse_model::registry::RegistryUpdate;
use terse_protocol::audit::{AuditEntry, AuditedChange, Signature};

use super::{line_in_format_2 as line, *};

pub(super) fn lines() -> Vec<String> {
    let (at, name) = (WallTime(87), OwnerName::parse("o").unwrap());
    let settings = OwnerSettings {
        disabled: true,
        max_links: Some(88),
        time_zone: Some("UTC".into()),
        groups: [("g".into(), Role::Manager)].into(),
    };
    let limits = KeyLimits { expires_at: Some(at), domains: Some([DomainId(1)].into()) };
    let (hash, role) = (KeyHash([7; 32]), Role::Editor);
    let reserved =
        DomainSettings { owners: Some(vec![OwnerId::ADMIN]), ..DomainSettings::default() };
    let webhook = Webhook {
        id: WebhookId(84),
        owner: Some(OwnerId(5)),
        url: "u".into(),
        events: vec![EventKind::Created, EventKind::Clicked],
        secret: WebhookSecret([6; 32]),
        created_at: at,
        starts_after: 85,
    };
    let mut registry = Registry::default();
    let admin = registry.owner(OwnerId::ADMIN).unwrap().clone();
    let commands = vec![
        RegistryCommand::AddOwner((name.clone(), settings.clone())),
        RegistryCommand::EditOwner((admin, settings)),
        RegistryCommand::AddKey { hash, owner: name, role, name: None, now: at, limits },
        RegistryCommand::RevokeKeys(vec![KeyId(1)]),
        RegistryCommand::AddDomain { host: HostName::parse("a.b").unwrap(), settings: reserved },
        RegistryCommand::PutPerson((
            terse_model::Identity(*[8; 32].first_chunk().unwrap()),
            "p".into(),
        )),
        RegistryCommand::AddWebhook(webhook.into()),
    ];
    let (by, mut audit) = (Signature { actor: Actor::Person(PersonId(89)), at }, Vec::new());
    let apply = |(command, request)| {
        let before = registry.clone();
        let update =
            registry.apply_command(RequestId(request), command, Format(2)).unwrap().unwrap();
        let changes = AuditedChange::all_of(&[Change::RegistryUpdated(update.clone())], &before);
        audit.extend(changes.into_iter().map(|change| AuditEntry { by, change }));
        update
    };
    let updates: Vec<RegistryUpdate> = commands.clone().into_iter().zip(90..).map(apply).collect();
    let session = Session {
        person: PersonId(89),
        groups: vec!["g".into()],
        owner: OwnerId(5),
        is_for_command_line: true,
        created_at: at,
        checked_at: WallTime(98),
        checking_until: Some(WallTime(99)),
        provider_tokens: vec![100],
    };
    let aux_keys =
        [AuxId::of_session(101), AuxId::of_key_use(KeyId(102))].map(keys::aux).map(hex::encode);
    let selection = Selection { among: Some([DomainId(1)].into()), ..Selection::default() };
    let shards =
        registry.shards_since(None).into_iter().map(|(id, entries)| (id, entries.to_vec()));
    vec![
        format!("2-team-keys {}\n", aux_keys.join(" ")),
        line("2-stored-registry", (registry.stored_head(), Vec::from_iter(shards))),
        line("2-registry-commands", commands),
        line("2-registry-adopt", Edit::AdoptRegistry(updates[0].clone())),
        line(
            "2-registry-updates",
            Vec::from_iter(updates.into_iter().map(Change::RegistryUpdated)),
        ),
        line("2-audit", (Request::Audit(103), audit)),
        line(
            "2-signed-rules",
            (Request::SetRules(Vec::new(), Some(by)), Actor::Operator, Verb::Transfer),
        ),
        line("2-sessions", [AuxBody::Session(session.into()), AuxBody::KeyUse(at)]),
        line(
            "2-link-counts",
            (Query::LinkCounts(vec![OwnerId(5)]), Item::LinkCount((Position(104), OwnerId(5), -1))),
        ),
        line("2-selection", selection),
    ]
}
