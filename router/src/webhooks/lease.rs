//! Chooses the router that sends changes to webhooks.
//!
//! The holder keeps rewriting one auxiliary record. Another router takes over once it has seen the
//! record unchanged for a while, so no two clocks are compared. If two routers both think that they
//! hold the lease, some events are only delivered twice.

use std::time::Duration;

use terse_model::RequestId;
use terse_protocol::{AuxBody, AuxId, AuxRecord};
use terse_runtime::task;
use tokio::time::{Instant, sleep};

use crate::links::Links;

const RENEW_EVERY: Duration = Duration::from_millis(1500);
const TAKE_OVER_AFTER: Duration = Duration::from_secs(5);

/// Runs `work` each time that this router gets the lease, until it loses it. It never returns.
pub(super) async fn while_held<F: Future<Output = ()>>(links: &Links, work: impl Fn() -> F) {
    loop {
        let written_by = task::idle(acquire(links)).await;
        tracing::info!("this router now sends the changes to webhooks");
        tokio::select! {
            () = keep(links, written_by) => {}
            () = work() => {}
        }
    }
}

async fn acquire(links: &Links) -> RequestId {
    let (mut holder, mut since) = (None, Instant::now());
    loop {
        if let Ok(found) = links.client.read_aux(AuxId::DISPATCHER).await {
            let found = found.map(|lease| lease.written_by);
            if found != holder {
                (holder, since) = (found, Instant::now());
            }
            if (holder.is_none() || since.elapsed() >= TAKE_OVER_AFTER)
                && let Some(own) = write(links, holder).await
            {
                return own;
            }
        }
        sleep(RENEW_EVERY / 2).await;
    }
}

/// Returns once the lease is lost, or a renewal has failed.
async fn keep(links: &Links, mut written_by: RequestId) {
    loop {
        sleep(RENEW_EVERY).await;
        let Some(renewed) = write(links, Some(written_by)).await else { return };
        written_by = renewed;
    }
}

async fn write(links: &Links, expected: Option<RequestId>) -> Option<RequestId> {
    let written_by = links.client.next_request();
    let lease = AuxRecord { written_by, until: None, body: AuxBody::Dispatcher(()) };
    let stored = links.swap(AuxId::DISPATCHER, expected, Some(lease)).await.ok()??;
    (stored.written_by == written_by).then_some(written_by)
}
