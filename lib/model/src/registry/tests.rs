use std::{
    cell::RefCell,
    convert::Infallible,
    pin::pin,
    task::{Context, Poll, Waker},
};

use proptest::prelude::*;
use terse_format::codec;

use super::{upgrade::InlineChange, *};
use crate::{DomainSettings, HostName, OwnerSettings, Role};

/// A registry, and a router's copy that hears only of its changes.
#[derive(Clone)]
struct Pair {
    registry: Registry,
    copy: Registry,
    requests: u64,
    version: Format,
}

impl Default for Pair {
    fn default() -> Self {
        let (registry, copy, requests) = Default::default();
        Self { registry, copy, requests, version: Format::NEWEST }
    }
}

impl Pair {
    fn apply_command(&mut self, command: RegistryCommand) -> Result<(), RegistryError> {
        self.requests += 1;
        match self.registry.apply_command(RequestId(self.requests), command, self.version)? {
            Some(update) if self.version > Format::FIRST => self.copy.apply_update(&update),
            update => (update.iter().flat_map(|it| &it.changes).filter_map(InlineChange::of))
                .for_each(|change| change.apply_to(&mut self.copy)),
        }
        assert_alike(&self.copy, &self.registry);
        Ok(())
    }

    fn edit(&mut self, id: u32, change: impl Fn(&mut Domain)) -> Result<(), RegistryError> {
        let from = Box::new(self.registry.domain(DomainId(id)).unwrap().clone());
        let mut to = from.clone();
        change(&mut to);
        self.apply_command(RegistryCommand::EditDomain { from, to })
    }
}

/// Compares the entries, and also what the indexes make of them.
fn assert_alike(copy: &Registry, original: &Registry) {
    assert_eq!(Registry { applied: original.applied.clone(), ..copy.clone() }, *original);
    assert!(copy.keys().eq(original.keys()));
    assert!(copy.owners_after(None).eq(original.owners_after(None)));
    assert!(copy.admin_keys().eq(original.admin_keys()));
    for byte in 0..=u8::MAX {
        assert_eq!(copy.key(KeyHash([byte; 32])), original.key(KeyHash([byte; 32])));
    }
}

fn name(text: &str) -> OwnerName {
    OwnerName::parse(text).unwrap()
}

fn key_with_hash(hash: [u8; 32], owner: &str, role: Role) -> RegistryCommand {
    let (hash, owner, limits) = (KeyHash(hash), name(owner), <_>::default());
    RegistryCommand::AddKey { hash, owner, role, name: None, now: WallTime(0), limits }
}

fn key(byte: u8, owner: &str, role: Role) -> RegistryCommand {
    key_with_hash([byte; 32], owner, role)
}

/// Has `copy` fetch from `source`, which is called for each part.
fn fetch(copy: &Registry, source: impl Fn() -> Registry) -> Registry {
    let ask = |digests| {
        let part = codec::encode(&source().part_for(&digests));
        async move { Ok::<_, Infallible>(codec::decode(&part).unwrap()) }
    };
    match pin!(copy.fetch(ask)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(fetched)) => fetched,
        Poll::Pending => panic!("nothing waits"),
    }
}

fn host(name: &str) -> HostName {
    HostName::parse(name).unwrap()
}

fn domain(name: &str) -> RegistryCommand {
    RegistryCommand::AddDomain { host: host(name), settings: DomainSettings::default() }
}

#[test]
fn keys_share_their_owner_and_the_last_admin_key_stays() {
    let mut pair = Pair::default();
    pair.apply_command(key(1, "admin", Role::Admin)).unwrap();
    pair.apply_command(key(2, "sales", Role::Editor)).unwrap();
    pair.apply_command(key(3, "sales", Role::Viewer)).unwrap();
    let owners: Vec<_> = pair.registry.keys().map(|key| key.owner.0).collect();
    assert_eq!(owners, [0, 2, 2]);
    assert_eq!(
        pair.apply_command(RegistryCommand::RevokeKey(KeyId(1))),
        Err(RegistryError::LastAdminKey)
    );
    assert_eq!(pair.apply_command(RegistryCommand::RevokeKey(KeyId(2))), Ok(()));
    assert_eq!(
        pair.apply_command(RegistryCommand::RevokeKey(KeyId(2))),
        Err(RegistryError::NoSuchKey)
    );

    assert_eq!(pair.registry.key_label(KeyId(2)).map(|label| label.owner), Some(OwnerId(2)));

    let late_retry = key(2, "sales", Role::Editor);
    assert_eq!(pair.registry.apply_command(RequestId(2), late_retry, pair.version), Ok(None));
    assert_eq!(pair.registry.key(KeyHash([2; 32])), None);
}

#[test]
fn a_host_names_one_domain_for_ever() {
    let mut pair = Pair::default();
    pair.apply_command(domain("a.example")).unwrap();
    assert_eq!(pair.apply_command(domain("a.example")), Err(RegistryError::HostTaken));
    pair.edit(1, |domain| domain.host = Some(host("b.example"))).unwrap();
    assert_eq!(pair.apply_command(domain("a.example")), Err(RegistryError::HostTaken));
    pair.edit(1, |domain| domain.retired = true).unwrap();
    pair.apply_command(domain("c.example")).unwrap();
    assert_eq!(pair.edit(2, |d| d.host = Some(host("b.example"))), Err(RegistryError::HostTaken));
    pair.apply_command(domain("b.example")).unwrap();
    let found = |name| pair.registry.domain_at(name).map(|domain| (domain.id.0, domain.retired));
    assert_eq!(
        ["a.example", "b.example", "c.example", "d.example"].map(found),
        [Some((1, false)), Some((1, false)), Some((2, false)), None]
    );
    assert_eq!(pair.edit(0, |domain| domain.retired = true), Err(RegistryError::DefaultDomain));
}

#[test]
fn www_before_a_host_is_that_host_unless_another_domain_has_the_name() {
    let mut pair = Pair::default();
    for name in ["a.example", "b.example", "www.b.example"] {
        pair.apply_command(domain(name)).unwrap();
    }
    let serving = |name, base| pair.registry.domain_serving(name, base).map(|domain| domain.id.0);
    assert_eq!(serving("www.a.example", None), Some(1));
    assert_eq!(serving("www.a.example", Some("sho.rt")), Some(1));
    assert_eq!(serving("www.a.example", Some("www.a.example")), None);
    assert_eq!(serving("www.b.example", None), Some(3));
    assert_eq!(serving("www.sho.rt", Some("sho.rt")), None);
}

#[test]
fn a_name_in_another_case_is_refused_from_version_2_on_except_in_an_import() {
    let mut pair = Pair { version: Format::FIRST, ..Pair::default() };
    pair.apply_command(key(1, "straße", Role::Editor)).unwrap();
    pair.apply_command(key(2, "Straße", Role::Editor)).unwrap();
    pair.version = Format(2);
    pair.apply_command(key(3, "Straße", Role::Editor)).unwrap();
    assert_eq!(pair.apply_command(key(4, "STRASSE", Role::Editor)), Err(RegistryError::NameTaken));
    let add = RegistryCommand::AddOwner((name("Admin"), OwnerSettings::default()));
    assert_eq!(pair.apply_command(add), Err(RegistryError::NameTaken));
    pair.apply_command(RegistryCommand::ImportOwner(name("STRASSE"))).unwrap();
    let owners: Vec<_> = pair.registry.keys().map(|key| key.owner.0).collect();
    assert_eq!((owners, pair.registry.owners_like(&name("strasse")).count()), (vec![2, 3, 3], 3));
}

#[test]
fn only_a_registry_of_format_1_is_encoded_with_its_catalog() {
    let mut pair = Pair { version: Format::FIRST, ..Pair::default() };
    let decoded = |pair: &Pair| codec::decode::<Registry>(&codec::encode(&pair.registry)).unwrap();
    pair.apply_command(domain("a.example")).unwrap();
    assert_eq!(decoded(&pair), pair.registry);
    pair.version = Format(2);
    pair.apply_command(domain("b.example")).unwrap();
    assert_eq!(decoded(&pair), Registry::absent());
}

#[test]
fn a_large_registry_is_fetched_in_parts_while_it_changes_and_then_only_where_it_differs() {
    let source = RefCell::new((Registry::default(), 0u64));
    let add_key = || {
        let (registry, count) = &mut *source.borrow_mut();
        *count += 1;
        let hash = [count.to_le_bytes(); 4].concat().try_into().unwrap();
        let changes = registry.decide(key_with_hash(hash, "sales", Role::Editor)).unwrap();
        registry.commit(changes, Format::NEWEST);
        registry.clone()
    };
    (0..30_000).for_each(|_| _ = add_key());
    let copy = fetch(&Registry::absent(), add_key);
    let (registry, count) = source.borrow().clone();
    assert!(count > 30_001, "it took one part");
    assert_alike(&copy, &registry);
    assert_eq!(add_key().shards_since(Some(&copy)).len(), 1);
    let keys = copy.newest_keys(Some(OwnerId(2)), Some(KeyId(20_000))).map(|key| key.id.0);
    assert!(keys.eq((1..20_000).rev()));
}

fn commands() -> impl Strategy<Value = Vec<RegistryCommand>> {
    let roles = prop::sample::select(&[Role::Admin, Role::Editor][..]);
    let command = prop_oneof![
        (0..12u8, "[a-c]", roles).prop_map(|(byte, owner, role)| key(byte, &owner, role)),
        (1..12u64).prop_map(|id| RegistryCommand::RevokeKey(KeyId(id))),
        "[a-d]".prop_map(|host| domain(&host)),
    ];
    prop::collection::vec(command, 0..20)
}

proptest! {
    /// As after a rollback, the two have given the same IDs to different things.
    #[test]
    fn a_copy_becomes_like_one_with_another_history(
        common in commands(),
        ours in commands(),
        theirs in commands(),
    ) {
        let after = |mut pair: Pair, commands: Vec<_>| {
            commands.into_iter().for_each(|command| _ = pair.apply_command(command));
            pair
        };
        let common = after(Pair::default(), common);
        let (ours, theirs) = (after(common.clone(), ours).registry, after(common, theirs).registry);
        assert_alike(&fetch(&ours, || theirs.clone()), &theirs);

        let mut updated = ours.clone();
        theirs.updates_since(&ours).iter().for_each(|update| updated.apply_update(update));
        assert_alike(&Registry { head: theirs.head, ..updated }, &theirs);

        let entries = theirs.shards_since(None).into_iter().flat_map(|(_, it)| it.to_vec());
        assert_alike(&Registry::from_stored(theirs.stored_head(), entries.collect()), &theirs);
    }
}
