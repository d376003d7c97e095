//! The bytes of all that nodes store, and that they and routers send. Released lines of
//! `golden.txt` never change; new forms get new lines.

use serde::{Serialize, de::DeserializeOwned};
use terse_model::{lease::*, message::*, *};
use terse_wire::{ClusterId, codec};

use crate::{
    admin::protocol::{self, GroupReport, Hello, Report},
    folder::Identity,
    keys, meta,
    plan::{Founder, Plan, StoreId},
    range,
};

fn line<T: Serialize + DeserializeOwned>(name: &str, value: T) -> String {
    let bytes = codec::encode(&value);
    assert_eq!(codec::encode(&codec::decode::<T>(&bytes).unwrap()), bytes, "{name}");
    format!("{name} {}\n", hex::encode(bytes))
}

fn plan() -> Plan {
    let founder = Founder { store: StoreId([1; 16]), address: "a:1".into(), zone: "z".into() };
    let mut plan = Plan::new(vec![founder], 2, 1, KeyHash([2; 32]));
    plan.cluster = ClusterId([3; 16]);
    plan.catalog.cipher_key = CipherKey([4; 32]);
    plan.catalog.counters.advance(Length::DEFAULT, Id(1000));
    plan
}

#[test]
fn formats_are_unchanged() {
    let key = Key { domain: DomainId(300), code: Code::parse("café").unwrap() };
    let destination = Destination::parse("https://example.com/", &DestinationRules::default());
    let plain = Link::new(destination.unwrap(), OwnerId(5), WallTime(1_800_000_000_000));
    let mut edited = plain.clone();
    edited.updated_at = Some(WallTime(6));
    edited.set_disabled(true);
    edited.set_expires_at(Some(WallTime(7)));
    let tombstone = Body::Tombstone { owner: OwnerId(5), deleted_at: WallTime(8) };
    let record = |origin, changed_by, body| Record {
        origin,
        version: Version(9),
        created_by: RequestId(10),
        changed_by,
        body,
    };
    let deleted = record(Origin::Alias, Some(RequestId(11)), tombstone.clone());
    let writes: Vec<_> = [
        Action::Create { origin: Origin::Generated, link: plain.clone() },
        Action::Replace { expected: Version(12), body: tombstone },
        Action::Confirm,
    ]
    .map(|action| Write { key: key.clone(), request: RequestId(13), action })
    .into();

    let (range, router, index, length) = (GroupId(14), RouterId(15), Index(16), Length::DEFAULT);
    let (plan, interval) = (plan(), Interval { first: Position(17), last: Position(18) });
    let node = plan.catalog.directory.nodes[0].clone();
    let changes = [
        Change::Replaced(key.clone()),
        Change::Chosen(Position(19)),
        Change::Granted { length, next: Id(20) },
        Change::Announced(node.clone()),
    ];
    let entry = Entry { previous: Index(1), index, changes: changes.into() };
    let restart = CatchUp::Restart { position: index, catalog: Some(plan.catalog.clone().into()) };
    let read = |from| Read { range, key: key.clone(), from };
    let mut bloom = Bloom::for_codes(0);
    bloom.insert(Position(21));
    let groups = vec![GroupReport { id: range, leads: true, in_step: vec![node.id], links: 22 }];
    let store = StoreId([1; 16]);

    let lines = [
        format!("link-key {}\n", hex::encode(keys::link(key.position(), &key))),
        format!("chosen-key {}\n", hex::encode(keys::chosen(key.position()))),
        line("plain-record", record(Origin::Generated, None, Body::Link(plain))),
        line("edited-record", record(Origin::Alias, Some(RequestId(11)), Body::Link(edited))),
        line("deleted-record", deleted.clone()),
        line("identity", Identity { store, plan: Some(plan.clone()), started: true }),
        line(
            "range-summary",
            range::Summary { interval, epoch: 1, last_change: index, links: 2, chosen: 3 },
        ),
        line("range-command", range::Command::Write(writes.clone())),
        line("meta-summary", meta::Summary { last_change: index }),
        line(
            "meta-commands",
            [meta::Command::Grant { length, size: 23 }, meta::Command::Announce(node.clone())],
        ),
        line(
            "requests",
            [
                Request::Read(vec![read(Source::Applied(index)), read(Source::Leader)]),
                Request::Write { range, writes },
                Request::Renew { router, positions: vec![(range, Some(index))] },
                Request::Filter { range, position: index, max_bytes: 24 },
                Request::Grant { length, size: 23 },
                Request::Announce(node.clone()),
                Request::Catalog,
            ],
        ),
        line(
            "outcomes",
            [
                Outcome::Done(Version(9)),
                Outcome::Conflict(None),
                Outcome::Overtaken(deleted.into()),
                Outcome::NotOwned,
            ],
        ),
        line(
            "refusals",
            [
                Refusal::NotLeader { leader: Some(node.id) },
                Refusal::NotOwned,
                Refusal::Behind,
                Refusal::Busy,
                Refusal::Unknown,
                Refusal::Broken,
                Refusal::NoRoom,
                Refusal::DiskFull,
            ],
        ),
        line(
            "renewals",
            [CatchUp::Entries(vec![entry.clone()]), restart].map(|catch_up| Renewal {
                catch_up,
                interval,
                leased: true,
            }),
        ),
        line("filters", [FilterReply::Filter { bloom, interval }, FilterReply::TooLarge]),
        line("block", Block { start: Id(25), end: Id(26) }),
        line("push", Push::Feed { group: range, entry }),
        line("ack", Ack::Feed { router, group: range, position: index }),
        line(
            "admin-requests",
            [
                protocol::Request::Hello,
                protocol::Request::Plan(None),
                protocol::Request::Start(plan.cluster),
                protocol::Request::Directory,
                protocol::Request::Report,
            ],
        ),
        line("report", Report { node: node.id, bytes: 27, groups }),
        line(
            "hello",
            Hello {
                store,
                address: "a:1".into(),
                zone: "z".into(),
                cluster: Some(plan.cluster),
                node: Some(node),
            },
        ),
        line("digest", (Request::Digest(range), Digest { index, hash: 28 })),
    ];
    let actual = lines.concat();
    assert!(actual == include_str!("golden.txt"), "the bytes are now:\n{actual}");
}
