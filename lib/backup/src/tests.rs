//! Backups of clusters that live in memory, to real folders.

mod damage;
mod golden;
mod increments;
mod restoring;
mod taking;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tempfile::TempDir;
use terse_model::{
    Cipher, CipherKey, Destination, DestinationRules, Interval, Key, Length, Link, Origin, OwnerId,
    Position, RequestId, Shape, Version, WallTime,
};
use terse_protocol::{BackedUpCatalog, Body, Item, Record};
use terse_wire::ClusterId;

use crate::{
    Backup, Cause, Checked, Closed, Error, Event, Location, Margin, Page, Plan, Run, Source, Store,
    Summary, Target,
};

/// Few, so that a part has several blocks.
const PAGE_ITEMS: usize = 7;

struct Memory {
    id: ClusterId,
    catalog: RefCell<BackedUpCatalog>,
    items: RefCell<BTreeMap<(Position, String), Item>>,
    /// Pages and loads that succeed before all fail.
    calls_left: Cell<usize>,
    /// Whether a link is created before each page.
    is_busy: bool,
    is_open: Cell<bool>,
}

impl Memory {
    fn empty(catalog: &BackedUpCatalog) -> Memory {
        Memory {
            id: ClusterId::random(),
            catalog: RefCell::new(catalog.clone()),
            items: RefCell::default(),
            calls_left: Cell::new(usize::MAX),
            is_busy: false,
            is_open: Cell::new(false),
        }
    }

    fn with_links(count: usize) -> Memory {
        let cipher_key = CipherKey(rand::random());
        let memory = Memory::empty(&BackedUpCatalog::new(cipher_key));
        (0..count).for_each(|_| memory.create());
        memory
    }

    fn create(&self) {
        let mut catalog = self.catalog.borrow_mut();
        let id = catalog.counters.grant(Length::DEFAULT, 1).unwrap().start;
        let code = Cipher::new(&catalog.cipher_key).code(Shape::mixed_case(Length::DEFAULT), id);
        let record = record(Origin::Generated, link(&format!("https://example.com/{}", id.0)));
        self.put(Item::Record(Key::on_default_domain(code), record));
    }

    fn put(&self, item: Item) {
        let name = match &item {
            Item::Record(key, _) => format!("{key:?}"),
            Item::PastVersion((key, past)) => format!("{key:?} {:?}", past.record.version),
            Item::AuxRecord(id, _) => format!("{id:?}"),
            Item::Rule(rule) => rule.pattern.to_string(),
            Item::LinkCount(_) => unreachable!("no page has one"),
            Item::Rollup(subject, rollup) => format!("{subject:?} {:?}", rollup.day),
        };
        self.items.borrow_mut().insert((item.position(), name), item);
    }

    fn all(&self) -> Vec<Item> {
        self.items.borrow().values().cloned().collect()
    }

    fn next_id(&self, chars: u64) -> u64 {
        self.catalog.borrow().counters.next(Length::new(chars).unwrap()).0
    }

    /// Returns how many IDs from `start` on it will never grant.
    fn used_from(&self, start: u64, chars: u64) -> u64 {
        let catalog = self.catalog.borrow();
        let used = catalog.counters.used(Length::new(chars).unwrap()).find(terse_model::Id(start));
        used.map_or(0, |block| block.end.0 - start)
    }

    async fn call(&self) -> Result<(), Cause> {
        tokio::task::yield_now().await;
        self.calls_left.set(self.calls_left.get().checked_sub(1).ok_or("the cluster is down")?);
        Ok(())
    }
}

fn link(url: &str) -> Link {
    let destination = Destination::parse(url, &DestinationRules::default()).unwrap();
    Link::new(destination, OwnerId::ADMIN, WallTime(1_790_000_000_000))
}

fn record(origin: Origin, link: Link) -> Record {
    let (version, body) = (Version::FIRST, Body::Link(link));
    Record {
        provenance: Default::default(),
        origin,
        version,
        created_by: RequestId(7),
        changed_by: None,
        revived_by: None,
        visits_used: 0,
        body,
    }
}

impl Source for Memory {
    fn cluster(&self) -> ClusterId {
        self.id
    }

    async fn begin(&self) -> Result<(u64, Option<Closed>), Cause> {
        Ok((0, None))
    }

    async fn page(&self, interval: Interval) -> Result<Page, Cause> {
        self.call().await?;
        if self.is_busy {
            self.create();
        }
        let all = self.items.borrow();
        let inside = all.iter().filter(|((position, _), _)| interval.contains(*position));
        let items: Vec<_> = inside.take(PAGE_ITEMS).map(|(_, item)| item.clone()).collect();
        Ok(Page { last: items.get(PAGE_ITEMS - 1).map_or(interval.last, Item::position), items })
    }

    async fn backed_up(&self) -> Result<BackedUpCatalog, Cause> {
        Ok(self.catalog.borrow().clone())
    }
}

impl Target for Memory {
    fn cluster(&self) -> ClusterId {
        self.id
    }

    fn backed_up(&self) -> BackedUpCatalog {
        self.catalog.borrow().clone()
    }

    async fn load(&self, items: Vec<Item>) -> Result<(), Cause> {
        self.call().await?;
        items.into_iter().for_each(|item| self.put(item));
        Ok(())
    }

    async fn finish(&self) -> Result<(), Cause> {
        self.is_open.set(true);
        Ok(())
    }
}

/// A place for a backup, and all that runs on it have said.
struct Site {
    folder: PathBuf,
    store: Store,
    events: RefCell<Vec<Event>>,
    _parent: TempDir,
}

impl Site {
    fn new() -> Site {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join("backups/today");
        let store = Store::open(Location::Folder(folder.clone()), []).unwrap();
        Site { folder, store, events: RefCell::default(), _parent: parent }
    }

    async fn of(source: &Memory) -> Site {
        let site = Site::new();
        site.take(source).await.unwrap();
        site
    }

    async fn run<T>(&self, work: impl AsyncFnOnce(&Run) -> T) -> T {
        self.events.take();
        let listener = |event| self.events.borrow_mut().push(event);
        work(&Run::new(NonZeroUsize::new(3).unwrap(), None, &listener)).await
    }

    async fn take(&self, source: &impl Source) -> Result<Summary, Error> {
        self.run(async |run| crate::take(&self.store, source, run).await).await
    }

    async fn check(&self) -> Result<Summary, Error> {
        self.run(async |run| Ok(checked(&self.store, run).await?.0.summary())).await
    }

    /// Begins a new cluster, as the nodes would.
    async fn begin(&self, margin: Margin, now: Timestamp) -> Memory {
        let backup = self.run(async |run| checked(&self.store, run).await).await.unwrap();
        Memory::empty(&Plan::new(&backup, margin, now).await.unwrap().catalog)
    }

    async fn load(&self, target: &Memory, margin: Margin, now: Timestamp) -> Result<(), Error> {
        let backup = self.run(async |run| checked(&self.store, run).await).await?;
        let plan = Plan::new(&backup, margin, now).await?;
        self.run(async |run| plan.execute(target, run).await).await
    }

    async fn restore_at(&self, margin: Margin, now: Timestamp) -> Memory {
        let target = self.begin(margin, now).await;
        self.load(&target, margin, now).await.unwrap();
        assert!(target.is_open.get());
        target
    }

    async fn restore(&self) -> Memory {
        self.restore_at(Margin::ByAge, Timestamp::now()).await
    }

    /// The files of a subfolder that end in `ending`, in order.
    fn files(&self, folder: &str, ending: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.join(folder)).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.is_file() && path.to_str().unwrap().ends_with(ending));
        paths.sort();
        paths
    }

    fn warnings(&self) -> Vec<String> {
        let warning = |event: &Event| match event {
            Event::Warning(text) => Some(text.clone()),
            _ => None,
        };
        self.events.borrow().iter().filter_map(warning).collect()
    }

    /// The parts that the last run did not do again.
    fn resumed(&self) -> Option<usize> {
        self.events.borrow().iter().find_map(|event| match event {
            Event::Resumed { done, .. } => Some(*done),
            _ => None,
        })
    }

    /// Asserts that the last run's progress added up to the whole ring and all items.
    fn assert_progress(&self, expected: usize) {
        let (mut whole, mut count) = (0.0, 0);
        for event in self.events.borrow().iter() {
            if let Event::Advanced { share, links: items } = event {
                (whole, count) = (whole + share, count + items);
            }
        }
        assert!((whole - 1.0_f64).abs() < 1e-9, "{whole}");
        assert_eq!(count, expected as u64);
    }
}

async fn checked<'a>(store: &'a Store, run: &Run<'_>) -> Result<Checked<'a>, Error> {
    crate::check(Backup::open(store, None, run).await?, run).await
}

fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn assert_names(error: &Error, path: &Path) {
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error} lacks {path:?}");
}
