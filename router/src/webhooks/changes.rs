//! Sends one webhook's changes.

use std::{collections::BTreeSet, time::Duration};

use futures_util::future::join_all;
use serde_json::json;
use terse_api::Describer;
use terse_model::{BaseUrl, Webhook};
use terse_protocol::{
    AuxId, Record,
    changelog::{Gap, HybridTime, LinkChange, Logged, Place},
};
use tokio::time::{sleep, timeout};

use super::{receiver::Deliverers, state::StoredState, tail::Tail};
use crate::{
    clock,
    links::{Links, PageSize},
};

/// The requests that one webhook has in flight. The changes of one link are sent one at a time.
const LANES: u64 = 8;

/// A page is read again after a failure, so this bounds how long an erased link is held here.
const PAGE: PageSize = PageSize { changes: 128, bytes: 256 << 10 };

/// A page is also read again after this long, so that a slow receiver's progress is saved.
const PAGE_TIME: Duration = Duration::from_secs(30);

/// An idle webhook's cursor is saved this often, so that the next router has little to read.
const SAVE_EVERY: Duration = Duration::from_secs(600);

/// The pause after the cluster did not answer.
const RETRY_AFTER: Duration = Duration::from_secs(1);

type Change = (Logged<LinkChange>, Option<Record>);

/// Sends the webhook's changes. It never returns.
pub(super) async fn send(
    links: &Links,
    deliverers: &Deliverers,
    base_url: &BaseUrl,
    tail: &Tail,
    webhook: Webhook,
) {
    let state = StoredState::wait_for(links, AuxId::of_changes(webhook.id)).await;
    let cursor = state.deliveries.cursor.unwrap_or(Place::end_of(HybridTime(webhook.starts_after)));
    let target = Target { links, deliverers, base_url, webhook };
    let mut sender = Sender { target, state, cursor, delivered: BTreeSet::new() };
    loop {
        let pause = sender.send_page().await;
        sender.state.deliveries.cursor = Some(sender.cursor);
        sender.state.save(links).await;
        sleep(pause).await;
        let owner = sender.target.webhook.owner;
        timeout(SAVE_EVERY, tail.wait_for_change(owner, &mut sender.cursor)).await.ok();
    }
}

/// A webhook, with what is needed to describe a change and deliver it.
struct Target<'a> {
    links: &'a Links,
    deliverers: &'a Deliverers,
    base_url: &'a BaseUrl,
    webhook: Webhook,
}

struct Sender<'a> {
    target: Target<'a>,
    state: StoredState,
    cursor: Place,
    /// The changes after the cursor that the receiver has accepted.
    delivered: BTreeSet<Place>,
}

impl Sender<'_> {
    /// Sends the next page, or some of it. Returns how long to wait before going on.
    async fn send_page(&mut self) -> Duration {
        let Target { links, webhook, .. } = &self.target;
        let mut page = match links.changes(self.cursor, webhook.owner, PAGE).await {
            Ok(Ok(page)) => page,
            Ok(Err(Gap::Trimmed(place) | Gap::RolledBack(place))) => {
                tracing::warn!(webhook = %webhook.id, "a webhook skips changes that are gone");
                (self.cursor, self.state.deliveries.missed_at) = (place, Some(clock::wall()));
                self.delivered.clear();
                return Duration::ZERO;
            }
            Err(_) => return RETRY_AFTER,
        };
        page.changes.retain(|(logged, _)| {
            webhook.wants(logged.change.kind_for(webhook.owner))
                && !self.delivered.contains(&logged.place)
        });
        // A receiver that is failing gets one request, and not one in each lane.
        let due = if self.state.is_failing() { 1 } else { usize::MAX };
        let lane = |lane| {
            let is_own = move |(it, _): &&Change| it.change.id.key.position().0 % LANES == lane;
            self.target.send_in_order(page.changes.iter().take(due).filter(is_own))
        };
        let (mut failure, mut accepted) = (None, 0);
        for (places, outcome) in join_all((0..LANES).map(lane).collect::<Vec<_>>()).await {
            accepted += places.len();
            self.delivered.extend(places);
            failure = failure.or(outcome.err());
        }
        let is_left = |(logged, _): &&Change| !self.delivered.contains(&logged.place);
        let first_left = page.changes.iter().find(is_left).map(|(logged, _)| logged.place);
        self.cursor = match first_left {
            None => page.next,
            Some(left) => self.delivered.range(..left).next_back().copied().unwrap_or(self.cursor),
        };
        self.delivered.retain(|place| *place > self.cursor);
        if accepted > 0 {
            self.state.record_success();
        }
        failure.map_or(Duration::ZERO, |cause| self.state.record_failure(cause))
    }
}

impl Target<'_> {
    /// Returns the places of the changes that were accepted, and why the next one was not.
    async fn send_in_order(
        &self,
        changes: impl Iterator<Item = &Change>,
    ) -> (Vec<Place>, Result<(), String>) {
        let (mut accepted, end) = (Vec::new(), clock::now() + PAGE_TIME);
        for (logged, record) in changes.take_while(|_| clock::now() < end) {
            if let Err(cause) = self.deliver(logged, record.as_ref()).await {
                return (accepted, Err(cause));
            }
            accepted.push(logged.place);
        }
        (accepted, Ok(()))
    }

    async fn deliver(
        &self,
        logged: &Logged<LinkChange>,
        record: Option<&Record>,
    ) -> Result<(), String> {
        let registry = self.links.cluster().registry.load_full();
        let describer = Describer { registry: &registry, base_url: self.base_url };
        let change = describer.change(logged, record, self.webhook.owner);
        let json = json!({"type": change.event, "timestamp": change.version.at, "data": change});
        let Place { time, range, index } = logged.place;
        let id = format!("msg_{:016x}{:016x}{range}{index:x}", self.webhook.id.0, time.0);
        self.deliverers.deliver(&self.webhook, &id, json.to_string().into()).await
    }
}
