//! Sends one webhook's clicks from this router, in batches.

use std::time::Duration;

use bytes::Bytes;
use terse_model::{WallTime, Webhook};
use terse_protocol::AuxId;
use tokio::time::{Instant, sleep};

use super::{receiver::Deliverers, state::StoredState};
use crate::{
    clicks::{ClickBatch, ClickQueues},
    clock,
    links::Links,
};

/// While deliveries succeed, the state is saved this often at most.
const SAVE_EVERY: Duration = Duration::from_secs(60);

/// Sends the webhook's clicks. It never returns.
pub(super) async fn send(
    links: &Links,
    deliverers: &Deliverers,
    queues: &ClickQueues,
    webhook: Webhook,
) {
    let queue = queues.open(webhook.id);
    let mut state = StoredState::wait_for(links, AuxId::of_clicks(webhook.id)).await;
    let mut saved_at = None::<Instant>;
    loop {
        let batch = queue.next_batch().await;
        let (id, json) =
            (format!("msg_{:032x}", rand::random::<u128>()), payload(&batch, clock::wall()));
        while let Err(cause) = deliverers.deliver(&webhook, &id, json.clone()).await {
            let pause = state.record_failure(cause);
            state.save(links).await;
            saved_at = None;
            sleep(pause).await;
            if batch.is_too_old() {
                break;
            }
        }
        if !batch.is_too_old() {
            batch.count_as_sent();
            state.record_success();
        }
        if saved_at.is_none_or(|at| at.elapsed() >= SAVE_EVERY) {
            state.save(links).await;
            saved_at = Some(Instant::now());
        }
    }
}

fn payload(batch: &ClickBatch, now: WallTime) -> Bytes {
    let start =
        format!(r#"{{"type":"link.clicked","timestamp":"{}","data":{{"clicks":["#, now.timestamp());
    let mut json = start.into_bytes();
    json.extend(batch.lines().collect::<Vec<_>>().join(&b','));
    json.extend(b"]}}");
    json.into()
}
