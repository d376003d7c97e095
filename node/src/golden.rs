//! The bytes of all that nodes store, and that they and routers send. Released lines of
//! `golden.txt` never change; new forms get new lines.

use serde::{Serialize, de::DeserializeOwned};
use terse_model::{lease::*, message::*, *};
use terse_wire::{ClusterId, codec};

use crate::{
    Wishes,
    admin::protocol::{self, Call, Hello, Order, Page},
    folder::Identity,
    keys,
    meta::{self, Edit, EditError},
    plan::Plan,
    range,
    report::{GroupReport, Members, Report},
};

fn line<T: Serialize + DeserializeOwned>(name: &str, value: T) -> String {
    let bytes = codec::encode(&value);
    assert_eq!(codec::encode(&codec::decode::<T>(&bytes).unwrap()), bytes, "{name}");
    format!("{name} {}\n", hex::encode(bytes))
}

/// With something in every field.
fn plan() -> Plan {
    let mut plan = Plan::sample(&["z"], 2, 1);
    plan.cluster = ClusterId([3; 16]);
    let Catalog { directory, ledger } = &mut plan.catalog;
    ledger.counters.advance(Length::DEFAULT, Id(1000));
    ledger.keys.push(ApiKey { hash: KeyHash([2; 32]), owner: OwnerId(5), role: Role::Admin });
    directory.dead.insert(NodeId(9));
    let to = Some(Seat { node: NodeId(6), serial: 7 });
    directory.steps.insert(GroupId(1), Step::Move { from: None, to, abandoned: true });
    directory.steps.insert(GroupId(2), Step::Split { child: GroupId(8) });
    plan
}

fn placement() -> [String; 8] {
    let Plan { cluster, catalog } = plan();
    let Directory { epoch, meta, ranges, nodes, .. } = catalog.directory.clone();
    let (group, node, seat) = (GroupId(14), nodes[0].id, meta.replicas[0]);
    let (store, interval) = (nodes[0].store, Interval { first: Position(17), last: Position(18) });
    let entry = Some(terse_raft::LogId { term: 19, leader: Default::default(), index: 20 });
    let members = Members { learners: vec![seat], ..Members::of(&[seat]) };
    let edits = vec![
        Edit::Join { store, address: "a:1".into(), zone: "z".into() },
        Edit::Announce(nodes[0].clone()),
        Edit::Stand { node, standing: Standing::Draining },
        Edit::Stand { node, standing: Standing::Leaving },
        Edit::Pronounce { node, dead: true },
        Edit::Forget(node),
        Edit::Move { group, from: Some(node), to: None },
        Edit::Split(group),
        Edit::Abandon(group),
        Edit::Finish { group, reached: true },
        Edit::Prefer { group, node },
        Edit::Pause(true),
        Edit::Replicas(3),
        Edit::AddKey(catalog.ledger.keys[0].clone()),
        Edit::EndRestore,
        Edit::BeginRecovery { lost: vec![node] },
        Edit::Redraw { meta, ranges, vanished: vec![group] },
    ];
    let order = |order| Call::Order { era: 1, group, order };
    let calls = [
        Call::Report { polled: true },
        Call::Learn(catalog.clone().into()),
        Call::Edit { expected: Some(epoch), edits: Vec::new() },
        order(Order::Change { since: entry, members: members.clone() }),
        order(Order::HandOver(seat)),
        order(Order::Split { interval, child: GroupId(15) }),
        Call::Page { range: group, interval },
        Call::Load { range: group, items: Vec::new() },
        Call::Secede { range: group, last: interval.last },
        Call::Refound(catalog.into()),
    ];
    let group = GroupReport {
        id: group,
        seat,
        interval: Some(interval),
        leads: true,
        in_step: vec![seat],
        members,
        members_since: None,
        last_entry: entry,
        links: 21,
        bytes: 22,
    };
    let report = Report {
        node,
        epoch,
        stored_bytes: 23,
        space: terse_raft::Space { free: 24, size: 25 },
        wishes: Wishes {
            range_size: Some(26),
            dead_after: Some(std::time::Duration::from_secs(27)),
        },
        groups: vec![group],
    };
    let hello = Hello {
        store,
        address: "a:1".into(),
        zone: "z".into(),
        cluster: Some(cluster),
        is_founder: true,
        is_member: false,
        has_join: true,
    };
    let too_few = EditError::TooFewNodes { nodes: 2, replicas: 3 };
    use protocol::Request::{Catalog, Member, Plan as Offer, Start};
    [
        line("edits", meta::Command::Edit { expected: Some(epoch), edits }),
        line("edit-errors", [EditError::Outdated, too_few, EditError::TooManyNodes]),
        line("phases", [Phase::Serving, Phase::Restoring { backup: 28 }, Phase::Recovering]),
        line(
            "admin-requests",
            [protocol::Request::Hello, Offer(plan().into()), Start(cluster), Catalog],
        ),
        line("admin-calls", calls.map(Member)),
        line("report", report),
        line("hello", hello),
        line("page", Page { last: interval.last, items: Vec::new() }),
    ]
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
        Change::Departed(node.id),
        Change::Placed(plan.catalog.directory.meta.clone()),
        Change::Redrawn(plan.catalog.directory.clone().into()),
        Change::KeyAdded(plan.catalog.ledger.keys[0].clone()),
    ];
    let entry = Entry { previous: Index(1), index, changes: changes.into() };
    let restart = CatchUp::Restart { position: index, catalog: Some(plan.catalog.clone().into()) };
    let read = |from| Read { range, key: key.clone(), from };
    let mut bloom = Bloom::for_codes(0);
    bloom.insert(Position(21));
    let (store, place) = (node.store, Some((plan.cluster, node.id)));

    let lines = [
        format!("link-key {}\n", hex::encode(keys::link(key.position(), &key))),
        format!("chosen-key {}\n", hex::encode(keys::chosen(key.position()))),
        line("plain-record", record(Origin::Generated, None, Body::Link(plain))),
        line("edited-record", record(Origin::Alias, Some(RequestId(11)), Body::Link(edited))),
        line("deleted-record", deleted.clone()),
        line("identity", Identity { store, plan: Some(plan.clone()), place }),
        line(
            "range-summary",
            range::Summary { interval, last_change: index, links: 2, chosen: 3, bytes: 4 },
        ),
        line(
            "range-commands",
            [
                range::Command::Write(writes.clone()),
                range::Command::Split { interval, child: range },
                range::Command::Load(vec![Item::Record(key.clone(), deleted.clone())]),
                range::Command::Secede { last: interval.last },
            ],
        ),
        line("meta-summary", meta::Summary { last_change: index }),
        line("grant", meta::Command::Grant { length, size: 23 }),
        line(
            "requests",
            [
                Request::Read(vec![read(Source::Applied(index)), read(Source::Leader)]),
                Request::Write { range, writes },
                Request::Renew { router, positions: vec![(range, Some(index))] },
                Request::Filter { range, position: index, max_bytes: 24 },
                Request::Grant { length, size: 23 },
                Request::Locate(interval.first),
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
                Refusal::NoReplica,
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
        line("digest", (Request::Digest(range), Digest { index, hash: 28 })),
    ];
    let actual = lines.concat() + &placement().concat();
    assert!(actual == include_str!("golden.txt"), "the bytes are now:\n{actual}");
}
