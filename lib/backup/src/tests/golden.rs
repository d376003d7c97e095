//! `golden/1` is a backup of format 1 that has been restored once. It is never written again:
//! whatever changes, it must restore. A new format gets a folder beside it.

use terse_model::{
    Code, DomainId, HostName, Id, KeyHash, Pattern, RegistryCommand, Rule, RuleAction,
};
use terse_protocol::{
    AuxBody, AuxId, AuxKind, AuxRecord,
    clicks::{Click, Day, Incarnation, Rollup, Subject, Tally, Visitor},
};

use super::*;
use crate::document::Hex;

impl Site {
    pub(super) fn golden() -> Site {
        let (site, golden) = (Site::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("golden/1"));
        for folder in ["", "data", "restores"] {
            fs::create_dir_all(site.folder.join(folder)).unwrap();
            for entry in fs::read_dir(golden.join(folder)).unwrap().map(Result::unwrap) {
                if entry.path().is_file() {
                    fs::copy(entry.path(), site.folder.join(folder).join(entry.file_name()))
                        .unwrap();
                }
            }
        }
        site
    }
}

fn contents() -> Memory {
    let hash = KeyHash(Hex::sha256(b"the-golden-admin-key").0);
    let mut catalog = BackedUpCatalog::new(CipherKey([7; 32]));
    let registry = std::sync::Arc::make_mut(&mut catalog.registry);
    let (host, settings) = (HostName::parse("go.example").unwrap(), Default::default());
    registry
        .apply_command(
            RequestId(1),
            RegistryCommand::admin_key(hash, WallTime(1_790_000_000_000)),
            terse_model::Format::FIRST,
        )
        .unwrap();
    registry
        .apply_command(
            RequestId(2),
            RegistryCommand::AddDomain { host, settings },
            terse_model::Format::FIRST,
        )
        .unwrap();
    let memory = Memory::empty(&catalog);
    (0..20).for_each(|_| memory.create());
    memory.catalog.borrow_mut().counters.advance(Length::new(4).unwrap(), Id(300));

    let alias = |domain, code, record| {
        let key = Key { domain: DomainId(domain), code: Code::parse(code).unwrap() };
        memory.put(Item::Record(key, record));
    };
    let changed = |body| {
        let first = record(Origin::Alias, link("https://example.com/"));
        Record { version: Version(3), changed_by: Some(RequestId(u64::MAX)), body, ..first }
    };
    let mut paused = link("https://example.com/paused");
    paused.updated_at = Some(WallTime(1_790_000_001_000));
    paused.options.disabled = true;
    paused.options.expires_at = Some(WallTime(4_000_000_000_000));
    let pattern = Pattern::parse("bad.example").unwrap();
    memory.put(Item::Rule(Rule { pattern, action: RuleAction::Block }));
    let key = Key::on_default_domain(Code::parse("paused").unwrap());
    let id = AuxId::of_link(AuxKind::Scan, &key);
    let body = AuxBody::Scan { key, due: WallTime(0) };
    memory.put(Item::AuxRecord(id, AuxRecord { written_by: RequestId(3), until: None, body }));
    let subject =
        Subject::Link(Key::on_default_domain(Code::parse("café").unwrap()), Incarnation::FIRST);
    let (visitor, software, mut tally) =
        (Visitor::of(1 << 40), Default::default(), Tally::default());
    tally.add(&Click { visitor, software, country: None, referrer: Some("news.example") });
    memory.put(Item::Rollup(
        subject,
        Rollup { day: Day(20_717), tally: tally.take(), total: Some(1) },
    ));
    let deleted_at = WallTime(1_790_000_002_000);
    alias(0, "café", record(Origin::Alias, link("https://example.com/menu?day=1#soup")));
    alias(9, "café", record(Origin::Alias, link("https://example.org/")));
    alias(0, "paused", changed(Body::Link(paused)));
    alias(
        0,
        "deleted",
        changed(Body::Tombstone {
            owner: OwnerId(5),
            deleted_at,
            blocked: false,
            former: Default::default(),
        }),
    );
    memory
}

#[tokio::test]
async fn format_1_restores() {
    let (site, expected) = (Site::golden(), contents());
    assert_eq!(site.check().await.unwrap().links, 24);
    let target = site.restore_at(Margin::Exactly(5), Timestamp::now()).await;
    assert_eq!(target.all(), expected.all());
    // Its marker is of a restore that skipped 1,000.
    assert_eq!([0, 1020].map(|start| target.used_from(start, 7)), [25, 5]);
    assert_eq!([0, 1300].map(|start| target.used_from(start, 4)), [305, 5]);
    let (restored, expected) = (target.catalog.into_inner(), expected.catalog.into_inner());
    for length in Length::ALL {
        assert_eq!(restored.counters.granted(length), expected.counters.granted(length));
    }
    assert_eq!(restored, BackedUpCatalog { counters: restored.counters.clone(), ..expected });
}
