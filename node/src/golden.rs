//! The bytes of all that nodes store, and that they and routers send. Released lines of
//! `golden.txt` never change; new forms get new lines.

mod history;
mod teams;

use serde::{Serialize, de::DeserializeOwned};
use terse_admin::request::{self, BootstrapPlan, Hello};
use terse_model::{registry::upgrade::InlineChange, *};
use terse_protocol::{
    admin::{Call, GroupOp, Page},
    edit::{Edit, EditError},
    lease::*,
    message::*,
    report::{
        ClusterSettings, DiskSpace, LogId, Members, NodeReport, ReplicaReport, ReportDetails,
    },
    *,
};
use terse_wire::{ClusterId, codec};

use crate::{
    replica::{meta, range, summary::Summary},
    storage::{Identity, index, keys},
};

fn line<T: Serialize + DeserializeOwned>(name: &str, value: T) -> String {
    let bytes = codec::encode(&value);
    assert_eq!(codec::encode(&codec::decode::<T>(&bytes).unwrap()), bytes, "{name}");
    format!("{name} {}\n", hex::encode(bytes))
}

/// Returns a line as it is on a connection between releases of format 2.
fn line_in_format_2<T: Serialize + DeserializeOwned>(name: &str, value: T) -> String {
    let encode = |value: &T| {
        let mut bytes = Vec::new();
        codec::encode_as(Format(2), value, &mut bytes).unwrap();
        hex::encode(bytes)
    };
    let text = encode(&value);
    assert_eq!(encode(&codec::decode(&hex::decode(&text).unwrap()).unwrap()), text, "{name}");
    format!("{name} {text}\n")
}

fn url() -> Destination {
    Destination::parse("https://example.com/", &DestinationRules::default()).unwrap()
}

fn amendments() -> [RegistryCommand; 4] {
    let (owner, name) = (OwnerName::parse("o").unwrap(), Some("n".to_owned()));
    let (length, lifetime) = (Some(Length::DEFAULT), Some(std::time::Duration::from_secs(29)));
    let (home, fallback, case) = (Some(url()), Some(url()), CaseRule::Exact);
    let settings = DomainSettings { home, fallback, length, lifetime, case, owners: None };
    let domain = || Box::new(Registry::default().default_domain().clone());
    [
        RegistryCommand::AddKey {
            hash: KeyHash([2; 32]),
            owner,
            role: Role::Viewer,
            name,
            now: WallTime(3),
            limits: KeyLimits::default(),
        },
        RegistryCommand::AddDomain { host: HostName::parse("a.b").unwrap(), settings },
        RegistryCommand::RevokeKey(KeyId(30)),
        RegistryCommand::EditDomain { from: domain(), to: domain() },
    ]
}

fn every_option() -> Options {
    let target = Target {
        destination: url(),
        devices: Device::ALL.into(),
        countries: Vec::from_iter(Country::parse("DE")),
        languages: Vec::from_iter(Language::parse("de")),
        weight: Some(31),
    };
    Options {
        disabled: true,
        expires_at: Some(WallTime(7)),
        starts_at: Some(WallTime(5)),
        title: Some("t".into()),
        tags: vec![Tag::parse("g").unwrap()],
        max_visits: Some(32),
        password: Some(PasswordHash("p".into())),
        redirect: Redirect::Permanent,
        forward_query: true,
        forward_path: false,
        fallback: Some(url()),
        targets: vec![target],
        blocked: true,
        imported_clicks: 0,
    }
}

/// All that goes with owners, domains, aux records, lists and rules.
fn platform(key: &Key, record: &Record) -> Vec<String> {
    let (stamp, made_at, group) = (RequestId(33), WallTime(34), GroupId(14));
    let (origin, tombstone) = (Origin::Alias, Some(Version(35)));
    let intent = Some(WriteIntent {
        key: key.clone(),
        origin,
        request: stamp,
        created_at: made_at,
        tombstone,
    });
    let reasons = vec!["r".to_owned()];
    let (first_at, last_at) = (WallTime(36), WallTime(37));
    let aux_records = [
        AuxBody::Claim(Claim { fingerprint: [5; 16], intent }),
        AuxBody::Report(terse_protocol::Report {
            key: key.clone(),
            count: 2,
            first_at,
            last_at,
            reasons,
        }),
        AuxBody::Scan { key: key.clone(), due: made_at },
    ]
    .map(|body| AuxRecord { written_by: stamp, until: Some(made_at), body });
    let ids =
        [AuxKind::Claim, AuxKind::Report, AuxKind::Scan].map(|kind| AuxId::of_link(kind, key));
    let rule = Rule { pattern: Pattern::parse("a.b/c").unwrap(), action: RuleAction::Allow };
    let items = [Item::AuxRecord(ids[0], aux_records[0].clone()), Item::Rule(rule.clone())];
    let selection = Selection {
        owner: Some(OwnerId(5)),
        tag: Tag::parse("g").ok(),
        domain: Some(key.domain),
        words: Words::parse("w").unwrap(),
        among: None,
    };
    let cursor = Cursor(vec![38]);
    let gather = |query| Request::List {
        ranges: vec![group],
        query,
        after: Some(cursor.clone()),
        limit: 39,
        wait_for_leases: true,
    };
    let after = Some(rule.pattern.clone());
    let requests = [
        gather(Query::Links(selection)),
        gather(Query::AuxRecords(AuxKind::Scan)),
        Request::ChangeRegistry {
            request: stamp,
            command: RegistryCommand::RevokeKey(KeyId(30)),
            by: None,
        },
        Request::SetRules(vec![rule.clone().into()], None),
        Request::Rules { after: after.clone(), limit: 40, from: ReadFrom::Leader },
    ];
    let gathered = ListPart {
        covered: vec![(group, Interval::RING)],
        refused: vec![(group, RpcError::Busy)],
        items: vec![(cursor.clone(), items[1].clone())],
        horizon: Some(cursor),
    };
    let (mut registry, mut changes) =
        (Registry::default(), vec![Change::RuleChanged(rule.clone().into())]);
    for (command, request) in amendments().into_iter().take(2).zip(1..) {
        let update =
            registry.apply_command(RequestId(request), command, Format::FIRST).unwrap().unwrap();
        changes.extend(
            update.changes.iter().filter_map(InlineChange::of).map(Change::InlineRegistryChanged),
        );
    }
    changes.push(Change::InlineRegistryChanged(InlineChange::Revoked(KeyHash([2; 32]))));
    let entries = [index::of_record(key, record), index::of_aux(ids[0], &aux_records[0])].concat();
    let stored = ids.map(keys::aux).into_iter().chain([keys::rule(&rule.pattern)]);
    let hex = |keys: Vec<Vec<u8>>| keys.iter().map(hex::encode).collect::<Vec<_>>().join(" ");
    let swap = CompareAndSwap {
        id: ids[0],
        expected: Some(stamp),
        aux_record: Some(aux_records[2].clone()),
    };
    vec![
        format!("index-keys {}\n", hex(entries)),
        format!("note-and-rule-keys {}\n", hex(stored.collect())),
        line("swap", (Op::CompareAndSwap(swap.into()), Outcome::AuxRecord(None))),
        line("notes", aux_records),
        line("items", items),
        line("amendments", amendments()),
        line("amend-errors", [RegistryError::NoSuchKey, RegistryError::TooManyHosts]),
        line("roles", [Role::Admin, Role::Editor, Role::Viewer]),
        line("redirects", [301, 302, 307, 308].map(Redirect::from_status)),
        line("platform-requests", requests),
        line("platform-changes", changes),
        line("gathered", gathered),
        line("compact", Call::Compact),
        line("advance", Edit::Advance { length: Length::DEFAULT, next: terse_model::Id(300) }),
        line("rule-calls", [Call::Rules(after), Call::SetRules(vec![rule.clone().into()])]),
        line("set-rules", meta::Command::SetRules(vec![rule.clone().into()], None)),
        line(
            "rule-replies",
            (RulePage { rules: vec![rule], total: 41 }, RuleCounts { changed: 42, total: 43 }),
        ),
    ]
}

/// With something in every field.
fn plan() -> BootstrapPlan {
    let mut plan =
        BootstrapPlan { cluster: ClusterId([3; 16]), catalog: Catalog::sample(&["z"], 2, 1) };
    let Catalog { directory, backed_up } = &mut plan.catalog;
    backed_up.counters.advance(Length::DEFAULT, Id(1000));
    amendments().into_iter().take(2).zip(1..).for_each(|(command, request)| {
        std::sync::Arc::make_mut(&mut backed_up.registry)
            .apply_command(RequestId(request), command, Format::FIRST)
            .unwrap();
    });
    directory.version = Format::FIRST;
    directory.dead.insert(NodeId(9));
    let to = Some(ReplicaId { node: NodeId(6), serial: 7 });
    directory.steps.insert(GroupId(1), Step::Move { from: None, to, abandon_requested: true });
    directory.steps.insert(GroupId(2), Step::Split { child: GroupId(8) });
    plan
}

fn placement() -> [String; 8] {
    let BootstrapPlan { cluster, catalog } = plan();
    let Directory { epoch, meta, ranges, nodes, .. } = catalog.directory.clone();
    let (group, node, replica_id) = (GroupId(14), nodes[0].id, meta.replicas[0]);
    let (store, interval) = (nodes[0].folder, Interval { first: Position(17), last: Position(18) });
    let entry =
        Some(LogId { term: 19, leader: ReplicaId { node: NodeId(0), serial: 0 }, index: 20 });
    let members = Members { learners: vec![replica_id], ..Members::of(&[replica_id]) };
    let edits = vec![
        Edit::Join { folder: store, address: "a:1".into(), zone: "z".into() },
        Edit::UpdateNode(nodes[0].clone()),
        Edit::SetDesiredState { node, desired_state: DesiredState::Draining },
        Edit::SetDesiredState { node, desired_state: DesiredState::Leaving },
        Edit::SetDead { node, dead: true },
        Edit::RemoveNode(node),
        Edit::Move { group, from: Some(node), to: None },
        Edit::Split(group),
        Edit::Abandon(group),
        Edit::Finish { group, completed: true },
        Edit::PreferLeader { group, node },
        Edit::Pause(true),
        Edit::Replicas(3),
        Edit::ChangeRegistry {
            request: RequestId(29),
            command: RegistryCommand::RevokeKey(KeyId(30)),
            by: None,
        },
        Edit::EndRestore,
        Edit::BeginRecovery { lost: vec![node] },
        Edit::EndRecovery { meta, ranges, vanished: vec![group] },
    ];
    let op = |op| Call::GroupOp { era: 1, group, op };
    let calls = [
        Call::Report { from_safe_leader: true },
        Call::UpdateCatalog(catalog.clone().into()),
        Call::Edit { expected: Some(epoch), edits: Vec::new() },
        op(GroupOp::SetMembers { expected: entry, members: members.clone() }),
        op(GroupOp::TransferLeader(replica_id)),
        op(GroupOp::Split { interval, child: GroupId(15) }),
        Call::Page { range: group, interval },
        Call::Load { range: group, items: Vec::new() },
        Call::ForceNewRange { range: group, last: interval.last },
        Call::ForceNewMeta(catalog.into(), Vec::new()),
    ];
    let group = ReplicaReport {
        group,
        replica_id,
        interval: Some(interval),
        leads: true,
        up_to_date: vec![replica_id],
        members,
        members_since: None,
        last_entry: entry,
        links: 21,
        bytes: 22,
    };
    let report = NodeReport {
        node,
        epoch,
        stored_bytes: 23,
        space: DiskSpace { free: 24, size: 25 },
        cluster_settings: ClusterSettings {
            range_size: Some(26),
            dead_after: Some(std::time::Duration::from_secs(27)),
        },
        replicas: vec![group],
        details: Default::default(),
    };
    let hello = Hello {
        folder: store,
        address: "a:1".into(),
        zone: "z".into(),
        cluster: Some(cluster),
        has_plan: true,
        is_member: false,
        has_join: true,
    };
    let too_few = EditError::TooFewNodes { nodes: 2, replicas: 3 };
    use request::Request::{Call as Wrapped, Catalog, Plan as Offer, Start};
    [
        line("edits", meta::Command::Edit { expected: Some(epoch), edits }),
        line("edit-errors", [EditError::Outdated, too_few, EditError::TooManyNodes]),
        line("phases", [Phase::Serving, Phase::Restoring { backup: 28 }, Phase::Recovering]),
        line(
            "admin-requests",
            [request::Request::Hello, Offer(plan().into()), Start(cluster), Catalog],
        ),
        line("admin-calls", calls.map(Wrapped)),
        line("report", report),
        line("hello", hello),
        line("page", Page { last: interval.last, items: Vec::new() }),
    ]
}

fn clicks(key: &Key) -> Vec<String> {
    use terse_protocol::clicks::*;

    use crate::{
        clicks::{
            buffer::{Buffer, BufferId, Size},
            sequences::LastSequence,
        },
        storage::click_keys as keys,
        upgrade::inbox::{PendingCells, PendingChunks, Schedule, StoredChunk},
    };
    let (owner, range, router, hour) = (OwnerId(5), GroupId(14), RouterId(15), Hour(500_003));
    let subjects = [
        Subject::Link(key.clone(), Incarnation::FIRST),
        Subject::Link(key.clone(), Incarnation::begun_by(RequestId(8))),
        Subject::Owner(owner),
        Subject::Tag(owner, Tag::parse("g").unwrap()),
    ];
    let (browser, system) = (Browser::named("Firefox").unwrap(), System::named("iOS").unwrap());
    let software = Software { browser, system, form: Form::named("tablet").unwrap() };
    let click = |hash, referrer| Click {
        visitor: Visitor::of(hash),
        software,
        country: Country::parse("DE"),
        referrer,
    };
    let clicks = [click(u64::MAX / 3, Some("a.b")), click(1, None)];
    let (name, at) = (subjects[1].name(), Second::of(hour.start()));
    let times = Times { first: Second(at.0 + 1000), last: Second(at.0 + 1002) };
    let counts = Counts { day: at.day(), times, clicks: 2, bots: 3 };
    let segment = |name: &[u8], add: &dyn Fn(&mut SegmentBuilder)| {
        let mut builder = SegmentBuilder::default();
        builder.row(Name(name).position().unwrap(), Name(name));
        add(&mut builder);
        builder.finish().unwrap()
    };
    let format_1 = |segment: &Segment| {
        let batch = Batch { router, number: 45, segments: vec![segment.clone()] };
        upgrade::clicks::Batch::try_from(&batch).unwrap().chunks[0].entries.to_vec()
    };
    let single = segment(&name, &|builder| builder.add_clicks(counts, &clicks));
    let (mut tally, mut entries) = (Tally::default(), format_1(&single));
    upgrade::clicks::entries(hour, &entries).for_each(|it| it.unwrap().add_to(&mut tally).unwrap());
    tally.add_link(key, Incarnation::FIRST, 2);
    tally.add_link(key, Incarnation(8), 1);
    let point = Point { start: hour, clicks: 2, bots: 3 };
    let kept = Retention { hours: Day(41), days: Day(42) };
    let stats_reply = StatsReply { series: vec![point], kept, ..tally.stats_reply() };
    let rollup = Rollup { day: hour.day(), tally: tally.take(), total: Some(43) };
    let summed = segment(&subjects[2].name(), &|builder| builder.add_tally(counts, &rollup.tally));
    entries.extend(format_1(&summed));
    let merged = terse_protocol::clicks::Merge::new([&single, &single, &summed], Interval::RING)
        .take_all()
        .unwrap();
    let reader = SegmentReader::open(&merged).unwrap();
    for entry in reader.rows(Interval::RING).flat_map(|row| reader.entries(row.unwrap())) {
        entry.unwrap().add_to(&mut tally).unwrap();
    }
    let by_quarter = tally.take();
    for n in 0..20_000u64 {
        tally.add(&click(xxhash_rust::xxh3::xxh3_64(&n.to_le_bytes()), None));
    }
    let dense = xxhash_rust::xxh3::xxh3_64(&tally.take());

    let chunk =
        upgrade::clicks::Chunk { within: Cell(44).interval(), hour, entries: entries.into() };
    let batch = upgrade::clicks::Batch { router, number: 45, chunks: vec![chunk.clone()] };
    let place = chunk.within;
    let (now, period) = (WallTime(46), std::time::Duration::from_secs(47));
    let schedule = Schedule { now, period, full_bytes: 1, full_chunks: 2, rollup_bytes: 3 };
    let heads = subjects.iter().map(|it| keys::head(it.position(), Name(&it.name())));
    let others = [
        keys::day(&keys::head(key.position(), Name(&name)), hour.day()),
        keys::chunk(place.first, 48),
        keys::hottest(place.first),
        keys::pending(place),
        keys::sequence(place, router),
    ];
    let stored: Vec<_> = heads.chain(others).map(hex::encode).collect();
    let pending = PendingCells(
        [(Cell(44), PendingChunks { count: 49, bytes: 50, since: WallTime(51) })].into(),
    );
    let subject = subjects[3].clone();
    let stats_request =
        StatsRequest { subject: subject.clone(), first: Day(1), last: Day(2), hourly: true };
    let requests = [
        Request::ClickChunks { range, batch: batch.clone() },
        Request::Stats { range, stats_request },
        Request::Totals(subjects.map(|subject| (range, subject)).into()),
        Request::Hottest { range, limit: 52 },
    ];
    let commands = [
        range::Command::ClickChunks { batch: Some(batch), schedule },
        range::Command::Prune { rollups: vec![(subject.clone(), hour.day())], kept },
    ];
    let (id, size) = (BufferId { start: place.first, level: 2 }, Size { segments: 68, bytes: 69 });
    let segments = Batch { router, number: 45, segments: vec![merged] };
    vec![
        format!("click-keys {}\n", stored.join(" ")),
        format!("hash-of-dense-tally {dense:x}\n"),
        line("click-requests", requests),
        line("click-commands", commands),
        line("rollup", Item::Rollup(subject, rollup)),
        line("piles", pending),
        line::<StoredChunk>("waiting-chunk", (chunk.hour, chunk.entries)),
        line("mark", LastSequence { number: 45, index: Index(16), hour }),
        line("figures", stats_reply),
        format!("2-click-keys {} {}\n", hex::encode(id.key()), hex::encode(id.segment_key(70))),
        line("2-click-request", Request::Clicks((range, segments.clone()))),
        line(
            "2-click-commands",
            [range::Command::Clicks((segments, now)), range::Command::FlushClicks(id)],
        ),
        line("2-click-buffer", Buffer { id, all: size, settled: Size::default(), since: now }),
        line("2-tally", by_quarter),
    ]
}

fn imports() -> Vec<String> {
    let mut link = Link::new(url(), OwnerId(5), WallTime(6));
    link.options.imported_clicks = 53;
    let import =
        Action::Import { origin: Origin::Imported, over: Some(Version(54)), link, visits_used: 55 };
    vec![line("import", (import, RegistryCommand::ImportOwner(OwnerName::ADMIN)))]
}

fn status() -> Vec<String> {
    use terse_protocol::status::{NodeState::*, StepKind::*, *};
    let (a, b) = (|| "a:1".to_owned(), || "b:2".to_owned());
    let step = |kind| StepStatus { range: 1, kind, from: Some(a()), to: Some(b()) };
    let node = |state| NodeStatus {
        id: 2,
        addr: a(),
        zone: "z".into(),
        state,
        replicas: 3,
        leaders: 4,
        bytes: 5,
        disk_used: Some(6),
        disk_free: Some(7),
        release: None,
    };
    let (start, end) = ("0".into(), "f".into());
    let range = RangeStatus {
        id: 8,
        start,
        end,
        leader: Some(a()),
        replicas: vec![b()],
        links: Some(9),
        bytes: Some(10),
    };
    let status = Status {
        cluster: "c".into(),
        settled: true,
        problems: vec!["p".into()],
        replicas: 11,
        paused: false,
        steps: [Split, Move, Add, Remove, Undo].map(step).into(),
        nodes: [Up, Down, Dead, Draining, Drained, Leaving].map(node).into(),
        meta: GroupStatus { leader: Some(a()), replicas: vec![b()] },
        ranges: vec![range],
        ids: vec![IdSpace { length: 12, capacity: 13, left: 14 }],
        version: Format::FIRST,
        routers: Vec::new(),
    };
    vec![line("status", (Request::Status, status))]
}

/// What format 2 has added.
fn format_2() -> Vec<String> {
    use line_in_format_2 as line;
    let (length, block) = (Length::DEFAULT, Block { start: Id(56), end: Id(57) });
    let start = ColdStart { saved_at: WallTime(58), now: WallTime(59), seed: 60 };
    let lost = LostChanges { granted: vec![(length, block)], revoked: vec![KeyHash([2; 32])] };
    let mut catalog = plan().catalog;
    let unused_node = catalog.directory.next_ids.node;
    let upgrade = Edit::Upgrade { version: Format(2), unused_node, seed: 61, now: WallTime(62) };
    let edits = vec![upgrade, Edit::Reinstate(lost.clone())];
    // Replicas must agree on what these do, too.
    edit::apply(&mut catalog, None, edits.clone()).unwrap();
    catalog.backed_up.counters.grant(length, 63);
    edit::apply(&mut catalog, None, vec![Edit::Resume(start)]).unwrap();
    let router = terse_protocol::status::RouterStatus {
        id: "i".into(),
        addr: "a:1".into(),
        release: Some("r".into()),
        format: Format(2),
    };
    let health = ReportDetails {
        release: Some("r".into()),
        format: Format(2),
        uptime: Some(std::time::Duration::from_secs(64)),
        routers: vec![router],
        is_disk_full: true,
        is_rolled_back: false,
        diverged: [NodeId(65)].into(),
        snapshot_progress: 66,
        avoided: [NodeId(67)].into(),
        registry: catalog.backed_up.registry.revision(),
    };
    let key = Key::on_default_domain(Code::parse("c").unwrap());
    let batch_claim = BatchClaim {
        fingerprint: [3; 16],
        created_at: WallTime(68),
        first_request: RequestId(69),
        items: vec![BatchItem::Separate, BatchItem::Generated(key), BatchItem::Alias(Position(70))],
    };
    let scan = RangeScan { selection: Selection::default(), last: Position(71) };
    vec![
        line("2-batch-claim", AuxBody::BatchClaim(batch_claim)),
        line("2-range-scan", Query::RangeScan(scan)),
        line("2-edits", (edits, Edit::Resume(start), EditError::NeedsUpgrade(Format(2)))),
        line("2-adopt", meta::Command::Adopt((catalog.into(), start))),
        line("2-granted", Change::granted(length, block)),
        line("2-reinstate", Request::Reinstate(lost)),
        line("2-admin-calls", [Call::Require(Format(2)), Call::Revocations(())]),
        line("2-report", NodeReport { details: health, ..NodeReport::default() }),
        line("2-forward-path", Options { forward_path: true, ..Options::default() }),
        line(
            "2-case-rules",
            [CaseRule::Folded, CaseRule::ExactThenFolded]
                .map(|case| DomainSettings { case, ..DomainSettings::default() }),
        ),
    ]
}

#[test]
fn only_an_upgrade_may_come_before_its_version() {
    let start = ColdStart { saved_at: WallTime(1), now: WallTime(2), seed: 3 };
    let upgrade =
        Edit::Upgrade { version: Format(2), unused_node: NodeId(4), seed: 5, now: WallTime(6) };
    let versions = [Edit::Pause(true), upgrade, Edit::Resume(start)]
        .map(|edit| meta::required_version(&edit).0);
    assert_eq!(versions, [1, 1, 2]);
}

#[test]
fn formats_are_unchanged() {
    let key = Key { domain: DomainId(300), code: Code::parse("café").unwrap() };
    let plain = Link::new(url(), OwnerId(5), WallTime(1_800_000_000_000));
    let mut edited = plain.clone();
    edited.updated_at = Some(WallTime(6));
    edited.options = every_option();
    let tombstone = Body::Tombstone {
        owner: OwnerId(5),
        deleted_at: WallTime(8),
        blocked: true,
        former: Default::default(),
    };
    let record = |origin, changed_by, body| Record {
        provenance: Default::default(),
        origin,
        version: Version(9),
        created_by: RequestId(10),
        changed_by,
        revived_by: changed_by.map(|_| RequestId(8)),
        body,
        visits_used: 0,
    };
    let edited =
        Record { visits_used: 4, ..record(Origin::Alias, Some(RequestId(11)), Body::Link(edited)) };
    let deleted = record(Origin::Alias, Some(RequestId(11)), tombstone.clone());
    let writes: Vec<_> = [
        Action::Create { origin: Origin::Generated, link: plain.clone() },
        Action::Replace { expected: Version(12), body: tombstone },
        Action::Confirm,
        Action::Visit { expected: Version(12) },
    ]
    .map(|action| {
        Op::Write(Write {
            author: None,
            key: key.clone(),
            request: RequestId(13),
            action,
            queue_for_scanner: true,
        })
    })
    .into();

    let (range, router, index, length) = (GroupId(14), RouterId(15), Index(16), Length::DEFAULT);
    let (plan, interval) = (plan(), Interval { first: Position(17), last: Position(18) });
    let node = plan.catalog.directory.nodes[0].clone();
    let changes = [
        Change::Replaced(key.clone()),
        Change::Chosen(Position(19)),
        Change::Granted { length, start: Id(0), end: Id(20) },
        Change::NodeUpdated(node.clone()),
        Change::NodeRemoved(node.id),
        Change::RangeUpdated(plan.catalog.directory.meta.clone()),
        Change::DirectoryReplaced(plan.catalog.directory.clone().into()),
    ];
    let entry = Entry { previous: Index(1), index, changes: changes.into() };
    let restart =
        CatchUp::Restart { feed_index: index, catalog: Some(plan.catalog.clone().into()) };
    let read = |from| Read { range, key: key.clone(), from };
    let mut bloom = Bloom::for_codes(0);
    bloom.insert(Position(21));
    let (store, place) = (node.folder, Some((plan.cluster, node.id)));

    let lines = [
        format!("link-key {}\n", hex::encode(keys::link(key.position(), &key))),
        format!("chosen-key {}\n", hex::encode(keys::chosen(key.position()))),
        line("plain-record", record(Origin::Generated, None, Body::Link(plain))),
        line("edited-record", edited.clone()),
        line("deleted-record", deleted.clone()),
        line("identity", Identity { folder: store, plan: Some(plan.clone()), membership: place }),
        line(
            "range-summary",
            Summary {
                interval,
                last_change: index,
                links: 2,
                chosen: 3,
                bytes: 4,
                inbox_bytes: 5,
                clock: Default::default(),
                counted_to: Default::default(),
                counted_in_era: 0,
            },
        ),
        line(
            "range-commands",
            [
                range::Command::Write(writes.clone()),
                range::Command::Split { interval, child: range },
                range::Command::Load(vec![Item::Record(key.clone(), deleted.clone())]),
                range::Command::ForceNewRange { last: interval.last },
            ],
        ),
        line(
            "meta-summary",
            meta::Summary {
                last_change: index,
                rules: 5,
                last_rule_change: Index(0),
                audit_entries: 0,
            },
        ),
        line("grant", meta::Command::Grant { length, size: 23 }),
        line(
            "requests",
            [
                Request::Read(vec![read(ReadFrom::Applied(index)), read(ReadFrom::Leader)]),
                Request::Write { range, ops: writes },
                Request::Renew { router, feed_indexes: vec![(range, Some(index))] },
                Request::Filter { range, feed_index: index, max_bytes: 24 },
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
                Outcome::Superseded(deleted.into()),
                Outcome::NotOwned,
            ],
        ),
        line(
            "refusals",
            [
                RpcError::NotLeader { leader: Some(node.id) },
                RpcError::NoReplica,
                RpcError::NotOwned,
                RpcError::NotReady,
                RpcError::Busy,
                RpcError::Unknown,
                RpcError::Broken,
                RpcError::GroupDiskFull,
                RpcError::DiskFull,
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
        line("ack", Ack::Feed { router, group: range, feed_index: index }),
        line("digest", (Request::Digest(range), Digest { index, hash: 28 })),
    ];
    let actual = [
        lines.into(),
        placement().into(),
        platform(&key, &edited),
        clicks(&key),
        imports(),
        status(),
        format_2(),
        history::lines(),
        teams::lines(),
    ]
    .concat()
    .concat();
    assert!(actual == include_str!("golden.txt"), "the bytes are now:\n{actual}");
}
