//! Reads all of a cluster's data, and fills a new cluster. `terse-backup` owns the backup's format.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use terse_model::{Interval, Registry, Rule, Rules, TooManyRules};
use terse_protocol::{
    BackedUpCatalog, Catalog, Item, Phase,
    admin::{Call, Page},
    edit::Edit,
    message::{RuleCounts, RulePage},
};
use terse_wire::{Secret, codec};

use crate::{
    AdminClient, Error,
    init::{self, NewCluster},
};

/// How long to wait for a leader. A long copy should outlast the restart of a majority.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(120);

/// A restored range starts at half of the default `--range-size`.
const RESTORED_RANGE_BYTES: u64 = 32 << 30;

/// The size of the items in one log entry, give or take one item.
const ENTRY_BYTES: usize = 512 << 10;

/// An export reads a running cluster's items page by page, in the order of their positions.
pub struct Export {
    pub client: AdminClient,
    /// The rules, by position. They are too many for the catalog, so they are exported as items.
    rules: Mutex<Arc<Vec<Rule>>>,
}

impl Export {
    pub async fn open(client: AdminClient) -> Result<Self, Error> {
        client.refresh().await;
        match client.catalog().directory.phase {
            Phase::Serving => Ok(Self { client, rules: Mutex::default() }),
            Phase::Restoring { .. } => Err(Error::Restoring),
            Phase::Recovering => Err(Error::Recovering),
        }
    }

    /// Prepares for reading pages. Returns the approximate uncompressed size of all items.
    pub async fn begin(&self) -> Result<u64, Error> {
        let (view, _) = self.client.fetch_view().await;
        let ranges = view.directory.ranges.ranges().iter();
        let bytes = ranges.filter_map(|r| view.replicas(r.id).map(|r| r.bytes).max()).sum();
        *self.rules.lock() = self.rules().await?.into();
        Ok(bytes)
    }

    /// Reads all rules, and sorts them by position.
    pub async fn rules(&self) -> Result<Vec<Rule>, Error> {
        let mut rules = Vec::<Rule>::new();
        loop {
            let call = &Call::Rules(rules.last().map(|rule| rule.pattern.clone()));
            let page = self.client.call_meta::<RulePage>(TIMEOUT, call).await?.rules;
            if page.is_empty() {
                rules.sort_by_cached_key(|rule| rule.pattern.position());
                return Ok(rules);
            }
            rules.extend(page);
        }
    }

    /// Returns about the first megabyte of `interval`, with every change acknowledged before the
    /// call.
    pub async fn page(&self, interval: Interval) -> Result<Page, Error> {
        let attempt = |catalog: Arc<Catalog>| async move {
            let range = catalog.directory.ranges.locate(interval.first);
            self.client.call_leader(range, &Call::Page { range: range.id, interval }).await
        };
        let mut page: Page = self.client.retry(TIMEOUT, attempt).await?;
        let rules = self.rules.lock().clone();
        let rules =
            &rules[rules.partition_point(|rule| rule.pattern.position() < interval.first)..];
        if let Some(rule) = rules.get(Rules::MAX_AT_ONCE) {
            page.last = page.last.min(rule.pattern.position());
            page.items.retain(|item| item.position() <= page.last);
        }
        let rules = rules.iter().take_while(|rule| rule.pattern.position() <= page.last);
        page.items.extend(rules.cloned().map(Item::Rule));
        page.items.sort_by_cached_key(Item::position);
        Ok(page)
    }

    /// Returns the catalog to back up. Its counters are past every ID granted before the call.
    pub async fn backed_up(&self) -> Result<BackedUpCatalog, Error> {
        self.client.read_whole_catalog(TIMEOUT).await?;
        Ok(self.client.catalog().backed_up.clone())
    }
}

/// A restore in progress. Its cluster turns routers away until [`Self::finish`].
pub struct Restore {
    pub client: AdminClient,
}

impl Restore {
    /// Makes a cluster of empty nodes, or finds the one that an earlier run began.
    ///
    /// `backup` is the backup's ID, so that only its own restore can be resumed. `bytes` is its
    /// size, as in [`Export::begin`].
    pub async fn begin(
        secret: &Secret,
        mut new: NewCluster,
        backup: u128,
        bytes: u64,
        backed_up: BackedUpCatalog,
    ) -> Result<Self, Error> {
        new.ranges
            .get_or_insert(init::default_ranges(new.nodes.len(), bytes / RESTORED_RANGE_BYTES));
        let registry = backed_up.registry.clone();
        let (client, _) =
            init::bootstrap(secret, new, backed_up, Phase::Restoring { backup }).await?;
        if registry.is_separate() {
            for update in registry.updates_since(&Registry::absent()) {
                client.edit_within(TIMEOUT, None, vec![Edit::AdoptRegistry(update)]).await?;
            }
        }
        Ok(Self { client })
    }

    /// Returns once a majority has the items on disk. An item may be loaded twice.
    pub async fn load(&self, items: Vec<Item>) -> Result<(), Error> {
        // Nothing splits or moves during a restore.
        let catalog = self.client.catalog();
        let (mut rules, mut others) = (Vec::new(), Vec::with_capacity(items.len()));
        for item in items {
            match item {
                Item::Rule(rule) => rules.push(rule.into()),
                other => others.push(other),
            }
        }
        for changes in rules.chunks(Rules::MAX_AT_ONCE) {
            let call = Call::SetRules(changes.to_vec());
            self.client.call_meta::<Result<RuleCounts, TooManyRules>>(TIMEOUT, &call).await??;
        }
        let mut items = others.into_iter().peekable();
        while let Some(first) = items.peek() {
            let range = catalog.directory.ranges.locate(first.position());
            let mut bytes = 0;
            let mut fits = |item: &Item| {
                let fits = bytes < ENTRY_BYTES && range.interval.contains(item.position());
                bytes += codec::encode(item).len();
                fits
            };
            let entry = std::iter::from_fn(|| items.next_if(&mut fits)).collect();
            let call = Call::Load { range: range.id, items: entry };
            self.client.retry(TIMEOUT, |_| self.client.call_leader::<()>(range, &call)).await?;
        }
        Ok(())
    }

    /// Opens the cluster to routers.
    pub async fn finish(&self) -> Result<(), Error> {
        self.client.edit_within(TIMEOUT, None, vec![Edit::EndRestore]).await
    }
}
