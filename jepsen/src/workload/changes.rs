//! A consumer of `GET /changes`, which takes each page from another router.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use rand::Rng;
use rand::rngs::StdRng;
use terse_client::{Change, ChangeQuery, Link, LinkQuery, MAX_PAGE};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::read_back::retry;
use super::{Balancer, Load};
use crate::history::{ChangesRead, LinkState, SeenChange};

/// Small pages end within the entries of the changelog.
const PAGE_CHANGES: std::ops::Range<usize> = 1..40;

/// Each read of new changes writes to every range, of which a run may have dozens.
const PAUSE: Duration = Duration::from_millis(500);

/// A `Consumer` holds its cursor, and all that it has read.
#[derive(Default)]
pub(super) struct Consumer {
    cursor: Option<String>,
    changes: Vec<SeenChange>,
    /// A refusal other than a transient one, after which nothing more is read.
    refusal: Option<String>,
}

/// Starts a consumer, which reads until the load stops.
pub(super) fn start(load: &Arc<Load>, mut rng: StdRng) -> Arc<Mutex<Consumer>> {
    let consumer = Arc::<Mutex<Consumer>>::default();
    let own = consumer.clone();
    load.spawn_until_stopped(|load| async move {
        for router in 0.. {
            let limit = rng.random_range(PAGE_CHANGES);
            if !own.lock().await.read(&load.routers, router, limit).await.unwrap_or(false) {
                sleep(PAUSE).await;
            }
        }
    });
    consumer
}

impl Consumer {
    /// Reads one page, and returns whether there may be more.
    async fn read(&mut self, routers: &Balancer, router: usize, limit: usize) -> Result<bool> {
        let (cursor, limit) = (self.cursor.clone(), Some(limit));
        let query = ChangeQuery { cursor, limit, ..ChangeQuery::default() };
        let page = routers.route(router).http.changes(&query).await.inspect_err(|error| {
            if error.status().is_some_and(|status| ![429, 503].contains(&status)) {
                self.refusal = Some(error.to_string());
            }
        })?;
        let seen = |Change { code, domain, version, .. }| SeenChange {
            name: name(domain, code),
            version: version.version,
            state: version.link.map(|link| state(link).1),
        };
        self.changes.extend(page.changes.into_iter().map(seen));
        self.cursor = Some(page.next);
        Ok(page.more)
    }

    /// Reads the remaining changes, and lists all links. The cluster must have healed.
    pub async fn finish(&mut self, routers: &Balancer) -> Result<ChangesRead> {
        let mut attempts = 0;
        // A write in doubt may still take effect, so the list counts only if no change follows it.
        loop {
            while retry(async || self.read(routers, 0, MAX_PAGE).await).await? {}
            let (http, seen) = (&routers.route(1).http, self.changes.len());
            let links = retry(async || Ok(http.links(&LinkQuery::default()).all().await?)).await?;
            while retry(async || self.read(routers, 0, MAX_PAGE).await).await? {}
            attempts += 1;
            if let Some(refusal) = &self.refusal {
                bail!("a page of changes was refused: {refusal}");
            }
            if self.changes.len() == seen || attempts == 3 {
                let changes = std::mem::take(&mut self.changes);
                return Ok(ChangesRead { changes, links: links.into_iter().map(state).collect() });
            }
        }
    }
}

fn name(domain: Option<String>, code: String) -> String {
    domain.map(|host| format!("{host}/{code}")).unwrap_or(code)
}

fn state(Link { code, domain, url, disabled, .. }: Link) -> (String, LinkState) {
    (name(domain, code), LinkState { url, disabled })
}
