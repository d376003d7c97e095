//! The bytes of history, the changelog and webhooks, which format 2 has added.

use terse_protocol::changelog::*;

use super::*;
use crate::storage::history_keys::{self, Log};

pub(super) fn lines() -> Vec<String> {
    let (key, at) = (Key::on_default_domain(Code::parse("c").unwrap()), WallTime(72));
    let operation = OperationId { issued_at: at, random: 73 };
    let author = Author { actor: Actor::Key(KeyId(74)), operation: Some(operation) };
    let link = Link::new(url(), OwnerId(5), at);
    let (origin, expected) = (Origin::Generated, Version::FIRST);
    let written = |action: Action, found: Option<&Record>, verb, author| {
        let Effect::Store(mut record) = action.effect(RequestId(75), found.cloned()) else {
            panic!()
        };
        record.attribute(Attribution { verb, at, author }, author.actor, found);
        record
    };
    let create = Action::Create { origin, link: link.clone() };
    let created = written(create, None, Verb::Create, Author { operation: None, ..author });
    let delete = Action::Replace { expected, body: Body::tombstone(&link, at) };
    let deleted = written(delete, Some(&created), Verb::Delete, author);
    let past = PastVersion::new(created.clone(), &deleted);
    let undo = Undo {
        expected,
        body: Body::erasure(&deleted, at),
        creator: author.actor,
        revived_by: None,
        visits_used: 76,
    };
    let ops = [Action::Undo(undo), Action::Forget(expected)].map(|action| {
        let (author, key, request) = (Some(author), key.clone(), RequestId(77));
        Op::Write(Write { author, key, request, action, queue_for_scanner: false })
    });
    let (time, id) = (HybridTime(78), VersionId { key: key.clone(), version: expected });
    let (owner, owner_before, verb) = (OwnerId(5), Some(OwnerId(6)), Verb::Undo);
    let change = LinkChange { id, verb, author, owner_before, owner, is_deletion: true };
    let touched = [
        Touched::Record(key.clone()),
        Touched::AuxRecord(AuxId::DISPATCHER),
        Touched::Rollups(clicks::Subject::Owner(owner), clicks::Day(79)),
    ];
    let (place, range) = (Place { time, range: Position(80), index: 81 }, Position(82));
    let failure = DeliveryFailure { count: 83, since: at, cause: "f".into(), retry_at: at };
    let deliveries = Deliveries {
        cursor: Some(place),
        delivered_at: Some(at),
        missed_at: None,
        failure: Some(failure),
    };
    let stored_keys = [
        history_keys::past(&key, expected),
        history_keys::timed(&Log::Links.key(range), time),
        history_keys::timed(&Log::Touched.key(range), time),
        history_keys::timed(&history_keys::operation(range, operation), time),
        keys::aux(AuxId::of_clicks(WebhookId(84))),
    ];
    let stored_keys = stored_keys.into_iter().chain(index::of_past(&key, &past)).map(hex::encode);
    let write = range::TimedWrite { now: at, close: time, ops: ops.into() };
    let clock = RangeClock { closed: time, wall: at };
    vec![
        format!("2-history-keys {}\n", Vec::from_iter(stored_keys).join(" ")),
        line("2-records", [created, deleted]),
        line("2-past-version", Item::PastVersion((key, past))),
        line("2-timed-write", range::Command::TimedWrite(write)),
        line(
            "2-trim",
            (range::Command::TrimChangelog((Log::Touched, time)), Trimmed { place, at }),
        ),
        line("2-changelog", (at, vec![change], touched)),
        line("2-range-summary", Summary { clock, ..Summary::empty(Interval::RING) }),
        line("2-webhook-state", [AuxBody::Deliveries(deliveries), AuxBody::Dispatcher(())]),
        line("2-backed-up", Edit::BackedUp(at)),
    ]
}
