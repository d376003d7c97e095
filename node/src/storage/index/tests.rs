use tempfile::TempDir;
use terse_model::*;
use terse_protocol::*;
use terse_raft::{State, Storage};
use terse_wire::codec;

use super::{IndexedItem, list, of_record, sweep};
use crate::storage::keys;

struct Store(
    std::sync::Arc<State>,
    #[expect(dead_code, reason = "it is kept to be dropped")] TempDir,
);

fn record(owner: u32, created_at: i64, tags: &[&str]) -> Record {
    let url = Destination::parse("example.com", &DestinationRules::default()).unwrap();
    let mut link = Link::new(url, OwnerId(owner), WallTime(created_at));
    link.options.tags = tags.iter().map(|tag| Tag::parse(tag).unwrap()).collect();
    let (origin, version, created_by) = (Origin::Alias, Version::FIRST, RequestId(0));
    Record {
        provenance: Default::default(),
        origin,
        version,
        created_by,
        changed_by: None,
        revived_by: None,
        body: Body::Link(link),
        visits_used: 0,
    }
}

fn key(code: &str) -> Key {
    Key::on_default_domain(Code::parse(code).unwrap())
}

impl Store {
    fn new() -> Self {
        let data_dir = TempDir::new().unwrap();
        Storage::create(data_dir.path()).unwrap();
        Self(Storage::open(data_dir.path(), 64 << 20, 2).unwrap().state, data_dir)
    }

    /// As a snapshot does, it leaves the entries of what it replaces.
    fn put(&self, links: impl IntoIterator<Item = (Key, Record)>) {
        let mut records = Vec::new();
        for (key, record) in links {
            records.extend(of_record(&key, &record).into_iter().map(|entry| (entry, Vec::new())));
            records.push((keys::link(key.position(), &key), codec::encode(&record)));
        }
        self.0.store(records, Vec::new()).unwrap();
    }

    /// The codes, with `|` between pages.
    fn list(&self, interval: Interval, selection: &Selection, limit: usize) -> String {
        self.query(interval, Query::Links(selection.clone()), limit)
    }

    fn query(&self, interval: Interval, query: Query, limit: usize) -> String {
        let (mut after, mut pages) = (None, Vec::new());
        loop {
            let mut merge = Merge::default();
            merge.add(list::gather(&self.0, &[interval], &query, after.as_ref(), limit).unwrap());
            let items;
            (items, after) = merge.finish(limit);
            let code = |item| match item {
                Item::Record(key, _) => key.code.to_string(),
                other => panic!("{other:?}"),
            };
            pages.push(items.into_iter().map(code).collect::<String>());
            if after.is_none() {
                return pages.join("|");
            }
        }
    }
}

fn of(owner: Option<u32>, tag: Option<&str>) -> Selection {
    let tag = tag.map(|tag| Tag::parse(tag).unwrap());
    Selection { owner: owner.map(OwnerId), tag, ..Selection::default() }
}

#[test]
fn lists_are_newest_first_within_and_across_owners() {
    let store = Store::new();
    let links = [(127, "a", "x"), (128, "b", "x"), (127, "c", "y"), (0, "d", "x"), (127, "e", "x")];
    let link = |((owner, code, tag), time)| (key(code), record(owner, time, &[tag]));
    store.put(links.into_iter().zip(254..).map(link));
    let list = |owner, tag| store.list(Interval::RING, &of(owner, tag), 2);
    assert_eq!(list(None, None), "ed|cb|a");
    assert_eq!(list(None, Some("x")), "ed|ba");
    assert_eq!(list(Some(127), None), "ec|a");
    assert_eq!(list(Some(127), Some("x")), "ea");
    assert_eq!(list(Some(1), None), "");
}

#[test]
fn a_scan_lists_the_selected_links_by_position_and_bounds_its_work() {
    let (store, mut codes) = (Store::new(), Vec::from_iter(('a'..='z').map(String::from)));
    codes.sort_by_key(|code| key(code).position());
    let owner = |place| if [0, 1, 2, 24, 25].contains(&place) { 1 } else { 2 };
    store.put(codes.iter().zip(0..).map(|(code, place)| (key(code), record(owner(place), 5, &[]))));
    let scan = |limit| {
        let scan = RangeScan { selection: of(Some(1), None), last: key(&codes[24]).position() };
        store.query(Interval::RING, Query::RangeScan(scan), limit)
    };
    let [a, b, c, .., y, _] = &codes[..] else { unreachable!() };
    assert_eq!(scan(3), format!("{a}{b}{c}|{y}"));
    // The empty page in the middle passed as many links as one call may.
    assert_eq!(scan(1), format!("{a}|{b}|{c}||{y}|"));
}

#[test]
fn an_entry_that_has_outlived_its_link_is_not_listed() {
    let store = Store::new();
    store.put(["a", "b", "c"].map(|code| (key(code), record(1, 5, &["x"]))));
    let body = Body::Tombstone {
        owner: OwnerId(1),
        deleted_at: WallTime(6),
        blocked: false,
        former: Default::default(),
    };
    let deleted = Record { body, ..record(1, 5, &[]) };
    store.put([(key("a"), deleted), (key("b"), record(1, 5, &[])), (key("c"), record(2, 5, &[]))]);
    let list = |owner, tag| store.list(Interval::RING, &of(owner, tag), 9);
    assert_eq!([list(None, None), list(Some(1), None), list(None, Some("x"))], ["bc", "b", ""]);
}

#[test]
fn a_search_stops_at_its_budget_and_goes_on_from_there() {
    let store = Store::new();
    store.put((1..5000).map(|n| (key(&format!("hay{n}")), record(1, n, &[]))));
    store.put([(key("needle"), record(1, 0, &[]))]);
    let search = Selection { words: Words::parse("Needle").unwrap(), ..of(Some(1), None) };
    assert_eq!(store.list(Interval::RING, &search, 10), "|needle");
}

#[test]
fn a_plain_list_does_not_walk_through_a_batch_that_is_led_elsewhere() {
    let (store, (led, _)) = (Store::new(), Interval::RING.halves().unwrap());
    let keys = || (0..).map(|n| key(&format!("code{n}")));
    let own = keys().find(|key| led.contains(key.position())).unwrap();
    let batch = keys().filter(|key| !led.contains(key.position())).take(100);
    store.put(batch.map(|key| (key, record(1, 2, &[]))).chain([(own.clone(), record(1, 1, &[]))]));
    assert_eq!(store.list(led, &of(None, None), 4), format!("||{}", own.code));
    let search = Selection { words: Words::parse("code").unwrap(), ..of(None, None) };
    assert_eq!(store.list(led, &search, 4), own.code.to_string());
}

#[test]
fn a_sweep_takes_the_entries_of_unclaimed_positions_only() {
    let store = Store::new();
    let mut expiring = record(300, 1, &["x"]);
    let Body::Link(link) = &mut expiring.body else { unreachable!() };
    link.options.expires_at = Some(WallTime(9));
    let keys: Vec<_> = ('a'..='z').map(|letter| key(&letter.to_string())).collect();
    store.put(keys.iter().map(|key| (key.clone(), expiring.clone())));
    let (kept, _) = Interval::RING.halves().unwrap();
    let before = store.list(kept, &of(None, None), 99);

    let entries = || super::take(&store.0, &mut (b"i".to_vec()..b"j".to_vec()), 999).unwrap();
    assert_eq!(sweep::discard(&store.0, entries(), &[kept]).unwrap(), 3 * (26 - before.len()));
    assert!(
        entries().iter().all(|entry| kept.contains(IndexedItem::of(entry).unwrap().position()))
    );
    assert!(!before.is_empty() && store.list(Interval::RING, &of(None, None), 99) == before);
}
