//! Increments that the tests write themselves, so that their times can be chosen.

use jiff::SignedDuration;
use terse_model::{Code, Format};
use terse_protocol::{Attribution, Provenance, changelog::HybridTime};
use terse_wire::codec;

use super::*;
use crate::document::{self, Hex};
use crate::file::File;
use crate::increment::{Increment, file::UpdateWriter, name::Name};
use crate::manifest::{MANIFEST, Manifest, Mark};
use crate::replay::replay;
use crate::series::Series;
use crate::update::Update;

fn key() -> Key {
    Key::on_default_domain(Code::parse("sale").unwrap())
}

/// A version of one link, written by the request `writer`, which its URL ends with.
fn version(number: u64, writer: u128, at: Timestamp) -> Record {
    let mut record = record(Origin::Alias, link(&format!("https://example.com/{writer}")));
    (record.version, record.changed_by) = (Version(number), Some(RequestId(writer as _)));
    let attribution = Attribution { at: at.into(), ..record.attribution() };
    Record { provenance: Provenance::Other((attribution, record.creator()).into()), ..record }
}

fn current(items: &[Item]) -> Option<&Record> {
    items.iter().find_map(|item| match item {
        Item::Record(own, record) if *own == key() => Some(record),
        _ => None,
    })
}

/// Takes a full backup that began at `start`, and adds an increment with one edit at each of `times`.
async fn site_with_edits(start: Timestamp, times: &[Timestamp]) -> Site {
    let source = Memory::with_links(20);
    let site = Site::of(&source).await;
    let mark = |time: u64| {
        let closed = Closed { era: 0, time: HybridTime(time), rules: Default::default() };
        Mark::new(0, closed)
    };
    let manifest: Manifest = document::read(&site.store, MANIFEST).await.unwrap().unwrap();
    let manifest =
        Manifest { began_at: start, finished_at: start, mark: Some(mark(0)), ..manifest };
    site.store.remove(MANIFEST).await.unwrap();
    document::create(&site.store, MANIFEST, Format(2), &manifest).await.unwrap();

    let mut catalog = None;
    for (after, &began_at) in (0..).zip(times) {
        let name = Name {
            began_at,
            chain: 0,
            level: 0,
            after,
            until: after + 1,
            written_at: began_at,
            run: 1,
        };
        let file_name = name.with("zst");
        let mut writer = UpdateWriter::create(&site.store, &file_name).await.unwrap();
        let edit = version(after + 1, after.into(), began_at);
        writer.write(vec![Update::Version(key(), edit.into())]).await.unwrap();
        let own = source.catalog.borrow().clone();
        if catalog.is_none() {
            let file = File::create(&site.store, name.with("ledger"), codec::encode(&own));
            catalog = Some(file.await.unwrap());
        }
        let increment = Increment {
            cluster: Hex(source.id.0),
            began_at,
            mark: mark(after + 1),
            versions: 1,
            registry: Default::default(),
            update_bytes: writer.update_bytes,
            updates: writer.finish().await.unwrap(),
            catalog: catalog.clone().unwrap(),
            counters: hex::encode(codec::encode(&own.counters)),
            rules: None,
        };
        document::create(&site.store, &name.document(), Format(2), &increment).await.unwrap();
    }
    site
}

async fn items_at(site: &Site, at: Timestamp) -> Vec<Item> {
    let all = RefCell::new(Vec::new());
    let read = async |run: &Run<'_>| {
        let backup = Backup::open(&site.store, Some(at), run).await?;
        let take = async |items| {
            all.borrow_mut().extend(items);
            Ok(())
        };
        backup.read(Interval::RING, run, take).await
    };
    site.run(read).await.unwrap();
    let mut all = all.into_inner();
    all.sort_by_key(Item::position);
    all
}

#[tokio::test]
async fn merging_leaves_few_increments_and_every_moment_can_still_be_restored() {
    let start: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
    let day = 86_400;
    // Several in one minute, one hour and one day, and then in the current day, hour and minute.
    let seconds =
        [2, 4, 70, 4000, day + 2, day + 70, day + 3602, day + 3604, day + 3662, day + 3664];
    let times = seconds.map(|second| start + SignedDuration::from_secs(second));
    let site = site_with_edits(start, &times).await;
    let mut expected = Vec::new();
    for (number, at) in (1..).zip(times) {
        let items = items_at(&site, at).await;
        assert_eq!(current(&items).unwrap().version, Version(number));
        expected.push(items);
    }

    let last = times[times.len() - 1];
    for (now, levels, documents) in [
        // The merged ones stay for a while, for a restore that is reading them.
        (last, &[3, 2, 1, 0, 0][..], 10 + 5),
        (last + SignedDuration::from_hours(72), &[3, 3], 12),
        (last + SignedDuration::from_hours(79), &[3, 3], 2),
    ] {
        site.run(async |run| crate::tidy::tidy(&site.store, None, now, run).await).await.unwrap();
        let series = Series::list(&site.store).await.unwrap();
        let needed = series.after(&series.fulls[0]);
        assert_eq!(Vec::from_iter(needed.iter().map(|name| name.level)), levels);
        assert_eq!(site.files("increments", ".json").len(), documents);
        for (at, expected) in times.into_iter().zip(&expected) {
            assert_eq!(&items_at(&site, at).await, expected, "at {at}");
        }
    }
}

#[test]
fn a_version_that_is_written_again_after_a_rollback_replaces_those_that_were_lost() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let versions = [version(1, 1, at(1)), version(2, 2, at(2)), version(3, 3, at(3))];
    let again = version(2, 4, at(4));
    let updates = versions.iter().chain([&again]);
    let updates = Vec::from_iter(updates.map(|it| Update::Version(key(), it.clone().into())));
    let replayed = |at: Option<Timestamp>| replay(Vec::new(), updates.clone(), at.map(Into::into));
    assert_eq!(current(&replayed(None)), Some(&again));
    assert_eq!(replayed(None).len(), 2);
    assert_eq!(current(&replayed(Some(at(3)))), Some(&versions[0]));
    let reserved = replayed(Some(at(0)));
    assert_eq!((reserved.len(), current(&reserved).unwrap().link()), (1, None));
}
