//! Follows the end of the changelog, so that a webhook reads it only when its owner has changes.

use std::{collections::HashMap, time::Duration};

use terse_model::OwnerId;
use terse_protocol::changelog::{ChangeFilter, Place};
use terse_runtime::task;
use tokio::{sync::watch, time::sleep};

use crate::links::Links;

const POLL_EVERY: Duration = Duration::from_millis(250);

/// A poll asks every range, and may write to each, so a large cluster is polled less often.
const POLL_PER_RANGE: Duration = Duration::from_millis(2);

/// A page holds only keys, so it can be large.
const PAGE_CHANGES: usize = 10_000;

/// What a tail has seen of the changes after `began` and up to `reached`.
#[derive(Default)]
struct Seen {
    began: Place,
    reached: Place,
    /// The place of each owner's last change, and under `None` that of anybody's.
    last_changes: HashMap<Option<OwnerId>, Place>,
}

/// A tail of the changelog. It is empty until its first read.
#[derive(Default)]
pub(super) struct Tail(watch::Sender<Option<Seen>>);

impl Tail {
    /// Keeps the tail up to date. It never returns.
    pub async fn follow(&self, links: &Links) {
        loop {
            if let Ok(began) = links.client.end_of_changes().await {
                self.0.send_replace(Some(Seen { began, reached: began, ..Seen::default() }));
                self.follow_from(links, began).await;
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Returns if the changelog has a gap.
    async fn follow_from(&self, links: &Links, mut after: Place) {
        loop {
            match links.client.changes(after, ChangeFilter::default(), PAGE_CHANGES).await {
                Ok(Err(_)) => return,
                Ok(Ok(page)) if page.next > after => {
                    after = page.next;
                    self.0.send_modify(|seen| {
                        let seen = seen.as_mut().expect("the tail has begun");
                        seen.reached = page.next;
                        for logged in &page.changes {
                            let owners =
                                [None, Some(logged.change.owner), logged.change.owner_before];
                            seen.last_changes.extend(owners.map(|owner| (owner, logged.place)));
                        }
                    });
                    if page.has_more() {
                        continue;
                    }
                }
                _ => {}
            }
            let ranges = links.cluster().ranges.all().len() as u32;
            task::idle(sleep(POLL_EVERY.max(POLL_PER_RANGE * ranges))).await;
        }
    }

    /// Waits until `owner` may have a change after `cursor`. Meanwhile it moves the cursor past the
    /// changes of others.
    pub async fn wait_for_change(&self, owner: Option<OwnerId>, cursor: &mut Place) {
        let has_change = |seen: &Option<Seen>| {
            let Some(Seen { began, reached, last_changes }) = seen else { return false };
            if *cursor < *began || last_changes.get(&owner).is_some_and(|last| *last > *cursor) {
                return true;
            }
            *cursor = (*reached).max(*cursor);
            false
        };
        self.0.subscribe().wait_for(has_change).await.ok();
    }
}
