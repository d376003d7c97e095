use std::{collections::BTreeMap, ops::ControlFlow, time::Duration};

use proptest::prelude::*;
use tempfile::TempDir;
use terse_model::*;
use terse_protocol::{
    clicks::{
        Batch, Cell, Click, Counts, Day, Hour, Incarnation, Merge, Name, Retention, Second,
        Segment, SegmentBuilder, StatsReply, StatsRequest, Subject, Times, Visitor,
    },
    upgrade::clicks::{Batch as ChunkBatch, Chunk},
    *,
};
use terse_raft::{State, Storage};

use crate::{
    clicks::{buffer::Buffer, inbox::Inbox, prune},
    replica::{
        clicks as read,
        range::{Command, Execution},
        summary::Summary,
    },
    storage::click_keys,
    upgrade::inbox::Schedule,
};

const PERIOD: Duration = Duration::from_secs(600);
const TODAY: u16 = 20_000;

/// A range's commands and reads, without Raft.
struct Range {
    state: std::sync::Arc<State>,
    summary: Summary,
    now: WallTime,
    index: u64,
    _folder: TempDir,
}

fn key(code: &str) -> Key {
    Key::on_default_domain(Code::parse(code).unwrap())
}

fn link(code: &str) -> Subject {
    Subject::Link(key(code), Incarnation::FIRST)
}

fn body() -> Link {
    let url = Destination::parse("example.com", &DestinationRules::default()).unwrap();
    Link::new(url, OwnerId(1), WallTime(0))
}

fn hour(days_ago: u16, hour: u32) -> Hour {
    Hour(Day(TODAY - days_ago).first_hour().0 + hour)
}

fn segment(subject: &Subject, hour: Hour, clicks: u64) -> Segment {
    let visitor = |n: u64| Visitor::of(n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let (software, referrer) = (Default::default(), Some("news.example"));
    let click = |n| Click { visitor: visitor(n), software, country: None, referrer };
    let (times, mut builder) = (Times::at(Second::of(hour.start())), SegmentBuilder::default());
    builder.row(subject.position(), Name(&subject.name()));
    let counts = Counts { day: hour.day(), times, clicks, bots: 1 };
    builder.add_clicks(counts, &Vec::from_iter((1..=clicks).map(click)));
    builder.finish().unwrap()
}

fn merged(subjects: &[Subject], clicks: u64) -> Segment {
    let each: Vec<_> = subjects.iter().map(|it| segment(it, hour(0, 0), clicks)).collect();
    Merge::new(&each, Interval::RING).take_all().unwrap()
}

/// Returns owners whose positions begin with that many zero bits.
fn owners(zeros: u32, count: usize) -> Vec<Subject> {
    let all = (0..).map(|n| Subject::Owner(OwnerId(n)));
    all.filter(|it| it.position().0.leading_zeros() >= zeros).take(count).collect()
}

impl Range {
    fn with(codes: &[&str]) -> Self {
        let data_dir = TempDir::new().unwrap();
        Storage::create(data_dir.path()).unwrap();
        let state = Storage::open(data_dir.path(), 64 << 20, 2).unwrap().state;
        let summary = Summary::empty(Interval::RING);
        let mut range = Self { state, summary, now: WallTime(0), index: 0, _folder: data_dir };
        for code in codes {
            range.write(code, Action::Create { origin: Origin::Alias, link: body() });
        }
        range
    }

    fn run(&mut self, command: Command) {
        self.index += 1;
        let (index, summary) = (Index(self.index), &mut self.summary);
        self.state.test_batch(crate::storage::ids::raft_group(GroupId(1)), |mut batch| {
            Execution::new(NodeId(1), index, &mut batch, summary).run(command).unwrap();
            batch.commit(summary).unwrap();
        });
    }

    fn write(&mut self, code: &str, action: Action) -> RequestId {
        let request = RequestId(100 + self.index);
        let write =
            Write { author: None, key: key(code), request, action, queue_for_scanner: false };
        self.run(Command::Write(vec![Op::Write(write)]));
        request
    }

    fn send(&mut self, router: u64, number: u64, segments: Vec<Segment>) {
        self.run(Command::Clicks((Batch { router: RouterId(router), number, segments }, self.now)));
    }

    /// Sends the batch as a router does before the upgrade.
    fn send_chunks(&mut self, router: u64, number: u64, segments: Vec<Segment>) {
        let batch = Batch { router: RouterId(router), number, segments };
        let batch = Some((&batch).try_into().unwrap());
        self.run(Command::ClickChunks { batch, schedule: Schedule::new(self.now, PERIOD) });
    }

    fn click(&mut self, subject: &Subject, hour: Hour, clicks: u64) {
        self.send(0, self.index + 1, vec![segment(subject, hour, clicks)]);
    }

    fn buffers(&self) -> Vec<Buffer> {
        Buffer::list(&self.state.snapshot(), self.summary.interval).unwrap()
    }

    /// Flushes each buffer that is due once, and returns how many there were.
    fn flush(&mut self) -> usize {
        let mut due = self.buffers();
        due.retain(|buffer| buffer.is_due(self.now, PERIOD));
        due.iter().map(|buffer| self.run(Command::FlushClicks(buffer.id))).count()
    }

    fn roll_up(&mut self) {
        self.now = self.now + PERIOD;
        let schedule = Schedule::new(self.now, PERIOD);
        self.run(Command::ClickChunks { batch: None, schedule });
        while self.flush() > 0 {}
        assert_eq!(self.summary.inbox_bytes, 0);
    }

    fn totals(&self, subjects: &[Subject]) -> Vec<u64> {
        let subjects = Vec::from_iter(subjects);
        read::totals(&self.state.snapshot(), self.summary.interval, &subjects).unwrap()
    }

    fn prune(&mut self, kept: Retention) -> usize {
        let mut rest = click_keys::rollup_span(self.summary.interval);
        let rollups = prune::next_overdue(&self.state, &mut rest, kept).unwrap();
        assert!(rest.is_empty());
        let count = rollups.len();
        self.run(Command::Prune { rollups, kept });
        count
    }

    fn ask(&self, subject: &Subject, first: Day, hourly: bool, kept: Retention) -> StatsReply {
        let stats_request =
            StatsRequest { subject: subject.clone(), first, last: Day::LAST, hourly };
        read::stats(&self.state.snapshot(), self.summary.interval, &stats_request, kept).unwrap()
    }

    fn all_time(&self, subject: &Subject) -> StatsReply {
        let stats_reply = self.ask(subject, Day::ARCHIVE, true, Retention::default());
        assert_eq!(self.totals(std::slice::from_ref(subject)), [stats_reply.clicks]);
        stats_reply
    }

    fn rollup_bytes(&self) -> u64 {
        let mut bytes = 0;
        let add = |key: &[u8], value: &[u8]| {
            bytes += key.len() + value.len();
            Ok(ControlFlow::Continue(()))
        };
        self.state.scan(click_keys::rollup_span(Interval::RING), add).unwrap();
        bytes as u64
    }

    /// As a backup and a restore do, in pages as small as can be.
    fn copy_into(&self, other: &mut Self) {
        let mut next = Some(0);
        while let Some(first) = next.map(Position) {
            let wanted = Interval { first, ..Interval::RING };
            let (mut items, last) =
                read::page(&self.state.snapshot(), Interval::RING, wanted, 1).unwrap();
            items.retain(|item| item.position() <= last);
            other.run(Command::Load(items.clone()));
            other.run(Command::Load(items));
            next = last.0.checked_add(1);
        }
    }
}

#[test]
fn a_batch_counts_once_and_a_late_one_not_at_all() {
    let (mut range, subject) = (Range::with(&["abc"]), link("abc"));
    for (router, number, total) in [(1, 5, 1), (1, 5, 1), (2, 5, 2), (1, 4, 2), (1, 9, 3)] {
        // A batch that is resent across the upgrade arrives in both forms.
        let mut forms = [Range::send_chunks, Range::send];
        forms.rotate_left(router as usize % 2);
        for send in forms {
            send(&mut range, router, number, vec![segment(&subject, hour(0, 0), 1)]);
            assert_eq!(range.all_time(&subject).clicks, total);
        }
    }
}

#[test]
fn a_delete_takes_all_clicks_and_the_alias_starts_again_without_them() {
    let (mut range, first) = (Range::with(&["abc"]), link("abc"));
    range.click(&first, hour(1, 0), 2);
    range.click(&first, hour(0, 0), 3);
    range.roll_up();
    let (owner, deleted_at) = (OwnerId(1), WallTime(0));
    let tombstone =
        Body::Tombstone { owner, deleted_at, blocked: false, former: Default::default() };
    range.write("abc", Action::Replace { expected: Version::FIRST, body: tombstone });
    assert_eq!(range.rollup_bytes(), 0);
    assert_eq!(read::hottest(&range.state.snapshot(), Interval::RING, 1).unwrap(), []);

    let expected = Version(Version::FIRST.0 + 1);
    let revival = range.write("abc", Action::Replace { expected, body: Body::Link(body()) });
    let second = Subject::Link(key("abc"), Incarnation::begun_by(revival));
    range.click(&first, hour(0, 0), 4);
    range.click(&second, hour(0, 0), 1);
    range.roll_up();
    assert_eq!([&first, &second].map(|subject| range.all_time(subject).clicks), [0, 1]);
}

#[test]
fn a_cut_through_buffers_loses_nothing_and_keeps_the_sequences_on_both_sides() {
    let (mut range, mut subjects) = (Range::with(&[]), owners(8, 600));
    subjects.sort_by_key(Subject::position);
    // The clicks wait on three levels.
    for (number, flushes) in [(1, 2), (2, 1), (3, 0)] {
        range.send(1, number, vec![merged(&subjects, 1)]);
        for level in 0..flushes {
            let id = range.buffers().iter().find(|it| it.id.level == level).unwrap().id;
            range.run(Command::FlushClicks(id));
        }
    }
    assert_eq!((range.rollup_bytes(), range.buffers().len()), (0, 18));
    let (below, above) = subjects.split_at(250);
    let upper = Interval { first: above[0].position(), ..Interval::RING };
    let lower = Interval { last: Position(upper.first.0 - 1), ..Interval::RING };
    let given = range.state.test_batch(crate::storage::ids::raft_group(GroupId(1)), |mut batch| {
        let Summary { interval, inbox_bytes, bytes, .. } = &mut range.summary;
        let inbox = &mut Inbox {
            batch: &mut batch,
            range: *interval,
            inbox_bytes,
            bytes,
            touched: &mut Vec::new(),
        };
        let given = inbox.cut_off(upper).unwrap();
        batch.commit(&()).unwrap();
        given
    });
    for (side, inbox_bytes, own) in
        [(lower, range.summary.inbox_bytes, below), (upper, given, above)]
    {
        (range.summary.interval, range.summary.inbox_bytes) = (side, inbox_bytes);
        assert_eq!(range.buffers().iter().map(|it| it.all.bytes).sum::<u64>(), inbox_bytes);
        for (number, total) in [(3, 3), (4, 4)] {
            range.send(1, number, vec![merged(&subjects, 1)]);
            assert_eq!(range.totals(own), vec![total; own.len()]);
        }
        range.roll_up();
    }
    range.summary.interval = Interval::RING;
    assert_eq!(range.totals(&subjects), vec![4; subjects.len()]);
}

#[test]
fn many_subjects_move_down_before_they_are_rolled_up_and_copying_finds_them_anywhere() {
    let (mut range, subjects) = (Range::with(&[]), owners(4, 700));
    range.send(1, 1, vec![merged(&subjects, 2)]);
    assert_eq!(range.flush(), 0);
    range.now = range.now + PERIOD;
    assert_eq!((range.flush(), range.rollup_bytes()), (1, 0));
    range.send(1, 2, vec![merged(&subjects[..50], 3)]);
    let totals = [vec![5; 50], vec![2; 650]].concat();
    let mut copy = Range::with(&[]);
    range.copy_into(&mut copy);
    assert_eq!([range.totals(&subjects), copy.totals(&subjects)], [totals.clone(), totals.clone()]);
    // The buffers below have the age of their clicks, and the new one is not due.
    assert_eq!((range.flush(), range.buffers().len()), (16, 1));
    assert_eq!(range.totals(&subjects), totals);
}

#[test]
fn a_buffer_stays_bounded_without_the_leaders_flushes() {
    let (mut range, subject) = (Range::with(&["abc"]), link("abc"));
    let large = segment(&subject, hour(0, 0), 8000);
    let (mut most_segments, mut most_bytes) = (0, 0);
    for step in 0..500 {
        let sent = if step < 400 { segment(&subject, hour(0, 0), 20) } else { large.clone() };
        range.send(1, step + 1, vec![sent]);
        let size = range.buffers().first().map(|buffer| buffer.all).unwrap_or_default();
        most_segments = most_segments.max(if step < 400 { size.segments } else { 0 });
        most_bytes = most_bytes.max(size.bytes);
        assert_eq!(size.bytes, range.summary.inbox_bytes);
    }
    assert!(most_segments < 20 && (3 << 20..4 << 20).contains(&most_bytes));
    assert_eq!((range.flush(), range.all_time(&subject).clicks), (1, 808_000));
}

#[test]
fn a_malformed_segment_stops_nothing_and_the_hottest_links_include_the_inbox() {
    let (mut range, subject) = (Range::with(&["abc", "def"]), link("abc"));
    let malformed = Segment { bytes: vec![200].into(), ..segment(&subject, hour(0, 0), 1) };
    range.send(1, 1, vec![malformed]);
    range.click(&subject, hour(0, 0), 7);
    assert_eq!(range.all_time(&subject).clicks, 7);
    range.roll_up();
    range.click(&link("def"), hour(0, 0), 3);
    range.send_chunks(1, 2, vec![segment(&link("def"), hour(0, 0), 1)]);
    let hottest = |limit| read::hottest(&range.state.snapshot(), Interval::RING, limit).unwrap();
    assert_eq!(hottest(5), [(7, key("abc")), (6, key("def"))]);
    assert_eq!(hottest(1), [(7, key("abc"))]);
}

#[test]
fn each_part_of_a_crowded_cell_adds_to_its_hottest_links() {
    let code_in = |part: u64| {
        let mut codes = (0..).map(|n| format!("code{n}"));
        codes.find(|code| key(code).position().0 >> 48 == part).unwrap()
    };
    let codes = [code_in(0), code_in(1)];
    let mut range = Range::with(&[&codes[0], &codes[1]]);
    let mut subjects = owners(12, 520);
    subjects.extend(codes.iter().map(|code| link(code)));
    range.send(1, 1, vec![merged(&subjects, 2)]);
    range.roll_up();
    let hottest = read::hottest(&range.state.snapshot(), Interval::RING, 5).unwrap();
    assert!(codes.iter().all(|code| hottest.contains(&(2, key(code)))), "{hottest:?}");
}

#[test]
fn a_command_that_only_rolls_up_is_told_by_its_bytes() {
    let schedule = Schedule::new(WallTime(1 << 44), PERIOD);
    let id = crate::clicks::buffer::BufferId { start: Position(u64::MAX), level: 4 };
    let commands = [
        Command::FlushClicks(id),
        Command::ClickChunks { batch: None, schedule },
        Command::Write(Vec::new()),
    ];
    let is_roll_up = commands.map(|it| Command::is_roll_up(&terse_wire::codec::encode(&it)));
    assert_eq!(is_roll_up, [true, true, false]);
}

/// Replicas of both releases apply format 1's commands side by side. The hash is that of the state
/// which the logic of format 1 left, with malformed entries, floods of referrers and a split.
#[test]
fn format_1_commands_keep_their_effects() {
    let codes: Vec<_> = (0..40).map(|n| format!("code{n}")).collect();
    let mut range = Range::with(&Vec::from_iter(codes[5..].iter().map(String::as_str)));
    let mut count = 0u64;
    let mut random = |below: u64| {
        count += 1;
        xxhash_rust::xxh3::xxh3_64(&count.to_le_bytes()) % below
    };
    for step in 0..600 {
        let subject = match random(4) {
            0 => Subject::Owner(OwnerId(1)),
            _ => link(&codes[random(40) as usize]),
        };
        let (name, clicks, mut detail) = (subject.name(), random(120), Vec::new());
        for _ in 0..clicks + random(30) / 29 - u64::from(clicks > 0) * (random(30) / 29) {
            let host = format!("site{}.example", random(30) * random(30));
            let bits = random(1 << 38) | random(677) << 38 | 1 << 20;
            detail
                .extend([&bits.to_le_bytes()[..6], &[host.len() as u8], host.as_bytes()].concat());
        }
        let mut entries =
            [&[name.len() as u8], &name[..], &[clicks as u8, random(3) as u8]].concat();
        varint::push_number(&mut entries, 2 * detail.len() as u64);
        entries.extend(detail);
        let (within, hour) = (Cell::of(subject.position()).interval(), hour(random(6) as u16, 5));
        let chunks = vec![Chunk { within, hour, entries: entries.into() }];
        let batch = Some(ChunkBatch { router: RouterId(random(3)), number: step / 2, chunks });
        range.now = range.now + PERIOD / 50;
        range.run(Command::ClickChunks { batch, schedule: Schedule::new(range.now, PERIOD) });
        match step {
            200 => _ = range.prune(Retention { hours: Day(TODAY - 2), days: Day(TODAY - 4) }),
            300 => {
                let body = Body::Tombstone {
                    owner: OwnerId(1),
                    deleted_at: range.now,
                    blocked: false,
                    former: Default::default(),
                };
                range.write("code7", Action::Replace { expected: Version::FIRST, body });
            }
            400 => range.run(Command::ForceNewRange { last: Position(u64::MAX / 5 * 4) }),
            _ => {}
        }
    }
    let mut stored = terse_wire::codec::encode(&range.summary);
    let add = |key: &[u8], value: &[u8]| {
        stored.extend([key, value].concat());
        Ok(ControlFlow::Continue(()))
    };
    range.state.scan(vec![b'u']..vec![u8::MAX], add).unwrap();
    assert_eq!(
        (stored.len(), xxhash_rust::xxh3::xxh3_64(&stored)),
        (250_477, 5_914_206_297_123_915_101)
    );
}

#[test]
fn no_one_clock_brings_pruning_forward() {
    let (mut range, now) = (Range::with(&["abc"]), hour(3, 0).start());
    let agreed = |range: &Range| prune::agreed_time(&range.state, Interval::RING, now).unwrap();
    assert_eq!(agreed(&range), None);
    range.click(&link("abc"), hour(5, 0), 1);
    assert_eq!(agreed(&range), Some(hour(5, 0).start()));
    range.click(&link("abc"), hour(0, 0), 1);
    assert_eq!(agreed(&range), Some(now));
}

#[test]
fn a_longer_retention_does_not_claim_hours_that_are_gone() {
    let (mut range, subject) = (Range::with(&["abc"]), link("abc"));
    range.click(&subject, hour(5, 7), 2);
    range.click(&subject, hour(1, 7), 3);
    range.roll_up();
    assert_eq!(range.prune(Retention { hours: Day(TODAY - 2), days: Day(1) }), 1);
    let StatsReply { clicks, kept, series, .. } = range.all_time(&subject);
    assert_eq!((clicks, kept.hours, series.len()), (5, Day(TODAY - 4), 1));
}

#[derive(Clone, Debug)]
enum Step {
    Click { subject: usize, days_ago: u16, hour: u32, clicks: u64, is_format_1: bool },
    RollUp,
    Prune,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let click = (0..3usize, 0..8u16, 0..3u32, 0..4u64, any::<bool>()).prop_map(
        |(subject, days_ago, hour, clicks, is_format_1)| Step::Click {
            subject,
            days_ago,
            hour,
            clicks,
            is_format_1,
        },
    );
    prop::collection::vec(
        prop_oneof![5 => click, 2 => Just(Step::RollUp), 1 => Just(Step::Prune)],
        0..40,
    )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]

    #[test]
    fn rolling_up_pruning_and_copying_change_no_answer(steps in steps()) {
        let subjects = [link("abc"), link("def"), Subject::Owner(OwnerId(1))];
        let kept = Retention { hours: Day(TODAY - 2), days: Day(TODAY - 4) };
        let (mut range, mut copy) = (Range::with(&["abc", "def"]), Range::with(&["abc", "def"]));
        let (of_links, mut sent) = (range.summary.bytes, vec![Vec::new(); subjects.len()]);
        for step in steps {
            match step {
                Step::Click { subject, days_ago, hour: of_day, clicks, is_format_1 } => {
                    let send = if is_format_1 { Range::send_chunks } else { Range::send };
                    let (number, at) = (range.index + 1, hour(days_ago, of_day));
                    send(&mut range, 0, number, vec![segment(&subjects[subject], at, clicks)]);
                    sent[subject].push((hour(days_ago, of_day), clicks));
                }
                Step::RollUp => range.roll_up(),
                Step::Prune => {
                    range.prune(kept);
                    prop_assert_eq!(range.prune(kept), 0);
                }
            }
        }
        prop_assert_eq!(range.summary.bytes, of_links + range.rollup_bytes());
        range.copy_into(&mut copy);
        for (subject, sent) in subjects.iter().zip(sent) {
            prop_assert_eq!(range.all_time(subject), copy.all_time(subject));
            let all = range.all_time(subject);
            prop_assert_eq!(all.clicks, sent.iter().map(|it| it.1).sum::<u64>());
            prop_assert_eq!(all.bots, sent.len() as u64);
            prop_assert_eq!(all.visitors, sent.iter().map(|it| it.1).max().unwrap_or(0));
            for (hourly, first) in [(true, kept.hours), (false, kept.days)] {
                let mut expected = BTreeMap::new();
                for (hour, clicks) in sent.iter().filter(|(hour, _)| hour.day() >= first) {
                    let start = if hourly { *hour } else { hour.day().first_hour() };
                    *expected.entry(start).or_default() += clicks;
                }
                let stats_reply = range.ask(subject, first, hourly, kept);
                prop_assert_eq!(stats_reply.clicks, expected.values().sum::<u64>());
                let series = stats_reply.series.iter().map(|point| (point.start, point.clicks));
                prop_assert_eq!(series.collect::<BTreeMap<_, _>>(), expected);
            }
        }
    }
}
